//! Every refusal names its cause and leaves every file as it was.

use std::process::Command;

use crate::workspace::{Workspace, npy};

#[test]
fn bad_options() {
    let (workspace, _) = Workspace::with_field(&[4, 5, 6]);
    workspace.run("compress in.npy a.eddy --lossless");
    for (line, cause) in [
        ("compress in.npy a.eddy", "--rel"),
        ("compress in.npy a.eddy --abs 1 --rel 1", "cannot be used with"),
        ("compress in.npy a.eddy --abs -1e-3", "not negative"),
        ("compress in.npy a.eddy --rel nan", "NaN"),
        ("compress in.npy a.eddy --size 3", "bytes"),
        ("compress in.npy a.eddy --lossless --threads 0", "thread count"),
        ("compress in.npy a.eddy --lossless --shape 6,5,4", "--shape contradicts"),
        ("compress missing.npy a.eddy --lossless", "missing.npy: No such file"),
        ("compress . a.eddy --lossless", "Is a directory"),
        ("compress in.npy . --lossless", "Is a directory"),
        ("compress in.npy nowhere/a.eddy --lossless", "no directory"),
        ("decompress a.eddy out.npy --region 0:2,0:2", "one range for each axis of 4x5x6"),
        ("decompress a.eddy out.npy --region 0:5,:,:", "not inside"),
        ("decompress a.eddy out.npy --region 3:1,:,:", "empty"),
        ("decompress a.eddy out.npy --region 0:4:2,:,:", "START:END"),
        ("decompress a.eddy out.npy --preview 3", "2, 4, 8"),
    ] {
        workspace.refuses(line, cause);
    }
}

#[test]
fn no_slip_replaces_an_original() {
    let (workspace, _) = Workspace::with_field(&[4, 5, 6]);
    workspace.write("other.npy", workspace.read("in.npy"));
    workspace.write("a.raw", [0; 16]);
    workspace.run("compress in.npy a.eddy --lossless");
    workspace.run("compress in.npy b.eddy --lossless");
    workspace.refuses("compress a.raw ./a.raw --rel 0.1 --shape 4 --dtype f32", "both the input and the output");
    workspace.refuses("compress in.npy other.npy --rel 0.1", "holds an array");
    workspace.refuses("compress in.npy a.raw --rel 0.1", "holds an array");
    workspace.refuses("train reconstruction in.npy --flows 1 --size 16 --steps 1", "holds an array");
    workspace.refuses("compare in.npy a.eddy --plot other.npy", "holds an array");
    workspace.refuses("decompress a.eddy b.eddy", "holds a stream");
}

#[test]
fn no_output_goes_by_the_name_of_another_format() {
    let (workspace, _) = Workspace::with_field(&[4, 5, 6]);
    workspace.run("compress in.npy a.eddy --lossless");
    workspace.write("results.h5", "a month's work");
    for line in [
        "compress in.npy results.h5 --lossless",
        "decompress a.eddy results.h5",
        "decompress a.eddy a.VTK",
        "simulate riemann --case 2 --n 8 --out flow.vti",
        "sample in.npy sparse.nc --known 0.5",
        "reconstruct in.npy out.npy --uncertainty errors.csv",
    ] {
        workspace.refuses(line, "this command writes");
    }
}

#[test]
fn the_first_of_several_streams_does_not_pass_for_the_file() {
    let (workspace, _) = Workspace::with_field(&[4, 5, 6]);
    workspace.run("compress in.npy a.eddy --lossless");
    workspace.write("two.eddy", workspace.read("a.eddy").repeat(2));
    for line in ["decompress two.eddy out.npy", "info two.eddy", "verify two.eddy", "compare in.npy two.eddy"] {
        workspace.refuses(line, "other bytes follow");
    }
}

#[test]
fn files_that_hold_no_field() {
    let workspace = Workspace::new();
    let whole = npy("<f4", false, &[4, 6], &[0; 96]);
    for (contents, options, cause) in [
        (vec![], "", "empty"),
        (vec![7; 96], "", "needs --shape and --dtype"),
        (b"PK\x03\x04".to_vec(), "", ".npz"),
        (whole[..40].to_vec(), "", "header is truncated"),
        (whole[..200].to_vec(), "", "take 96 bytes, but the file holds 72"),
        (whole.repeat(2), "", "more than one array"),
        (npy("<i4", false, &[24], &[0; 96]), "", "'<i4'"),
        (npy("<c8", false, &[12], &[0; 96]), "", "'<c8'"),
        (npy("|O", false, &[12], &[0; 96]), "", "not float16, float32 or float64"),
        (npy("<f4", false, &[], &[0; 4]), "", "0 axes"),
        (npy("<f4", false, &[1, 2, 2, 2, 3], &[0; 96]), "", "5 axes"),
        (npy("<f4", false, &[4, 0], &[]), "", "no cells"),
        (npy("<f4", false, &[1 << 30; 3], &[0; 96]), "", "past the limit"),
        (vec![0; 96], " --shape 4,6 --dtype f64", "take 192 bytes, but the file holds 96"),
        (vec![0; 96], " --shape 4,3 --dtype f32", "check --shape and --dtype"),
        (vec![0; 104], " --shape 4,6 --dtype f32", "record markers"),
        (vec![0; 96], " --shape 24 --dtype f32 --components first", "dimensions"),
    ] {
        workspace.write("in", contents);
        workspace.refuses(&format!("compress in a.eddy --lossless{options}"), cause);
    }
}

#[test]
fn damaged_streams() {
    let (workspace, _) = Workspace::with_field(&[20, 20, 20]);
    workspace.run("compress in.npy a.eddy --rel 1e-5");
    workspace.write("out.npy", "an earlier result");
    let stream = workspace.read("a.eddy");
    let mut flipped = stream.clone();
    flipped[stream.len() - 20] ^= 4;
    for (contents, cause) in [
        (stream[..stream.len() - 1].to_vec(), "truncated"),
        (flipped, "damaged"),
        (workspace.read("in.npy"), "not an eddypack stream"),
    ] {
        workspace.write("bad.eddy", contents);
        workspace.refuses("verify bad.eddy", cause);
        workspace.refuses("decompress bad.eddy out.npy", cause);
    }
    let output = workspace.command("info bad.eddy --json").output().unwrap();
    let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert!(report["error"].as_str().unwrap().starts_with("bad.eddy: "));
}

#[test]
fn a_write_that_fails_halfway_leaves_the_earlier_file() {
    let (workspace, _) = Workspace::with_field(&[40, 40, 40]);
    workspace.run("compress in.npy a.eddy --rel 1e-3");
    workspace.write("out.npy", "an earlier result");
    let mut shell = Command::new("sh");
    shell.args(["-c", "trap '' XFSZ; ulimit -f 100; exec \"$0\" decompress a.eddy out.npy"]);
    shell.arg(env!("CARGO_BIN_EXE_eddypack"));
    workspace.refuses_command(shell, "out.npy: File too large");
}

#[test]
fn no_gpu() {
    let (workspace, _) = Workspace::with_field(&[4, 5, 6]);
    let mut command = workspace.command("compress in.npy a.eddy --lossless --device cuda");
    command.env("CUDA_VISIBLE_DEVICES", "").env("PTXSIM_DEVICES", "0");
    workspace.refuses_command(command, "no GPU is available");
}

#[test]
fn gpu_memory_exhausted() {
    if crate::common::gpu().is_none() {
        return;
    }
    // The field fits in the simulator's memory, but not with its scratch. A real GPU has room for both.
    let (workspace, _) = Workspace::with_field(&[48, 64, 64]);
    let mut command = workspace.command("compress in.npy a.eddy --rel 1e-3 --device cuda");
    if command.env("PTXSIM_MEM_MB", "1").output().unwrap().status.success() {
        return crate::common::skip("this GPU's memory cannot be limited");
    }
    workspace.refuses_command(command, "GPU memory is exhausted");
}
