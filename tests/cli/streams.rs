//! Each option reaches the library, and each report tells the truth.

use std::os::unix::fs::{FileTypeExt, PermissionsExt, symlink};

use ndarray::{ArrayView3, s};
use serde_json::json;

use crate::common;
use crate::workspace::{Workspace, largest_error, npy, smooth};

const SHAPE: [usize; 3] = [24, 35, 41];

#[test]
fn every_kind_of_bound_is_met_and_recorded() {
    let (workspace, values) = Workspace::with_field(&SHAPE);
    // The values lie from 1 to 3.
    for (option, recorded, most_error, most_bytes) in [
        ("--abs 1e-3", json!({"absolute": 1e-3}), 1e-3, 20_000),
        ("--rel 1e-3", json!({"relative": 1e-3}), 2e-3, 20_000),
        ("--pointwise 1e-3", json!({"pointwise": 1e-3}), 3e-3, 20_000),
        ("--lossless", json!("lossless"), 0.0, 130_000),
        ("--psnr 80", json!({"psnr": 80.0}), 2e-3, 30_000),
        ("--size 5k", json!({"size": 5000}), 0.1, 5000),
        ("--ratio 40", json!({"ratio": 40.0}), 0.1, values.len() * 4 / 40),
    ] {
        let report = workspace.run(&format!("compress in.npy a.eddy {option}"));
        workspace.run("decompress a.eddy out.npy");
        let (error, bytes) = (largest_error(&values, &workspace.read_f32("out.npy")), workspace.read("a.eddy").len());
        assert!(error <= most_error && bytes <= most_bytes, "{option}: error {error}, {bytes} bytes");
        for report in [report, workspace.run("info a.eddy"), workspace.run("verify a.eddy")] {
            assert_eq!((&report["bound"], &report["stream_bytes"]), (&recorded, &json!(bytes)));
            assert!(error <= report["max_error"].as_f64().unwrap(), "{option}: {error} in {report}");
        }
        assert!(workspace.text("info a.eddy").contains(option.trim_end_matches('k')));
    }
}

#[test]
fn a_codec_can_be_forced() {
    let (workspace, _) = Workspace::with_field(&[32, 32, 32]);
    for codec in ["predictor", "interpolation", "transform"] {
        let report = workspace.run(&format!("compress in.npy a.eddy --rel 1e-3 --effort best --codec {codec}"));
        assert_eq!(report["tiles"][codec], 1, "{report}");
    }
}

#[test]
fn a_negative_fill_value_comes_back_and_leaves_the_range_alone() {
    let (workspace, mut values) = (Workspace::new(), smooth(&SHAPE));
    values.iter_mut().step_by(7).for_each(|value| *value = -999.9);
    workspace.write("in.npy", npy("<f4", false, &SHAPE, bytemuck::cast_slice(&values)));
    workspace.run("compress in.npy a.eddy --rel 1e-3 --fill -999.9");
    workspace.run("decompress a.eddy out.npy");
    let decoded = workspace.read_f32("out.npy");
    assert!(decoded.iter().step_by(7).all(|&value| value == -999.9));
    assert!(largest_error(&values, &decoded) <= 2e-3);
}

#[test]
fn regions_and_previews_are_slices_of_the_whole() {
    let (workspace, _) = Workspace::with_field(&SHAPE);
    workspace.run("compress in.npy a.eddy --rel 1e-3");
    workspace.run("decompress a.eddy out.npy");
    let whole = workspace.read_f32("out.npy");
    let whole = ArrayView3::from_shape(SHAPE, &whole).unwrap();
    for (option, expected) in [
        ("--region 3:9,:,30:", whole.slice(s![3..9, .., 30..])),
        ("--region :2,34,0:41", whole.slice(s![..2, 34..35, ..])),
        ("--preview 4", whole.slice(s![..;4, ..;4, ..;4])),
    ] {
        assert_eq!(workspace.run(&format!("decompress a.eddy out.npy {option}"))["shape"], json!(expected.shape()));
        assert!(workspace.read_f32("out.npy").iter().eq(expected), "{option}");
    }
}

fn assert_same_results(resources: &str) {
    let (workspace, _) = Workspace::with_field(&[2, 12, 35, 41]);
    for (name, resources) in [("a", "--threads 1"), ("b", resources)] {
        workspace.run(&format!("compress in.npy {name}.eddy --rel 1e-3 {resources}"));
        workspace.run(&format!("decompress {name}.eddy {name}.npy {resources}"));
    }
    assert!(workspace.read("a.eddy") == workspace.read("b.eddy") && workspace.read("a.npy") == workspace.read("b.npy"));
    let report = workspace.run(&format!("bench --n 20 --abs 1e-3 --repeats 1 {resources}"));
    let error = report["results"][0]["measured_errors"][0].as_f64().unwrap();
    assert!(error > 0.0 && error <= 1e-3, "{report}");
}

#[test]
fn threads_change_no_byte() {
    assert_same_results("--threads 3");
}

#[test]
fn the_gpu_changes_no_byte() {
    if common::gpu().is_some() {
        assert_same_results("--device cuda");
    }
}

#[test]
fn bench_reports_the_stream_that_compress_writes() {
    let (workspace, values) = Workspace::with_field(&SHAPE);
    workspace.run("compress in.npy a.eddy --rel 1e-3");
    workspace.run("decompress a.eddy out.npy");
    let result = &workspace.run("bench in.npy --repeats 1")["results"][1];
    assert_eq!(result["stream_bytes"], workspace.read("a.eddy").len());
    let error = largest_error(&values, &workspace.read_f32("out.npy"));
    assert!((result["measured_errors"][0].as_f64().unwrap() - error).abs() < 1e-15);
}

#[test]
fn an_output_keeps_its_link_and_permissions_and_a_pipe_stays_a_pipe() {
    let (workspace, _) = Workspace::with_field(&[9]);
    workspace.write("real.eddy", "");
    std::fs::set_permissions(workspace.path("real.eddy"), PermissionsExt::from_mode(0o600)).unwrap();
    symlink("real.eddy", workspace.path("link.eddy")).unwrap();
    workspace.run("compress in.npy link.eddy --lossless");
    workspace.run("verify real.eddy");
    assert_eq!(workspace.path("real.eddy").metadata().unwrap().permissions().mode() & 0o777, 0o600);

    let pipe = workspace.path("pipe");
    assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    let reader = std::thread::spawn(move || std::fs::read(pipe).unwrap());
    workspace.run("compress in.npy pipe --lossless");
    assert!(workspace.path("pipe").metadata().unwrap().file_type().is_fifo());
    assert_eq!(reader.join().unwrap(), workspace.read("real.eddy"));
}

#[test]
fn standard_output_carries_the_stream_alone() {
    let (workspace, _) = Workspace::with_field(&[9]);
    workspace.run("compress in.npy a.eddy --lossless");
    let output = workspace.command("compress in.npy /dev/stdout --lossless").output().unwrap();
    assert_eq!(output.stdout, workspace.read("a.eddy"));
}

#[test]
fn the_environment_turns_on_tracing() {
    let (workspace, _) = Workspace::with_field(&SHAPE);
    let output = workspace.command("compress in.npy a.eddy --rel 1e-3").env("EDDYPACK_LOG", "debug").output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("DEBUG"), "{output:?}");
}
