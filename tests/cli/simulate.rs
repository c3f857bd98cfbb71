//! `eddypack simulate`.

use crate::common;
use crate::workspace::{Workspace, npy};

/// Density, u, v, w and pressure of the second case's first two octants.
const OCTANTS: [[f32; 5]; 2] = [[0.5065, 0.0, 0.0, 0.0, 0.35], [1.1, 0.8939, 0.0, 0.0, 1.1]];

#[test]
fn a_riemann_problem_is_written_with_its_components_first() {
    let workspace = Workspace::new();
    workspace.run("simulate riemann --case 2 --n 4,6,8 --time 0 --out start.npy");
    assert!(workspace.read_npy("start.npy").0.contains("'shape':(5,4,6,8)"));
    let values = workspace.read_f32("start.npy");
    for (state, cell) in OCTANTS.iter().zip([191, 47]) {
        assert!((0..5).all(|c| (values[192 * c + cell] - state[c]).abs() < 1e-6));
    }
    let report =
        workspace.run("simulate riemann --case 2 --n 8 --dtype f64 --dt 0.01 --time 0.095 --out a.npy --plot a.png");
    assert_eq!((report["steps"].as_u64(), report["time"].as_f64()), (Some(10), Some(0.095)));
    assert!(workspace.read_npy("a.npy").0.contains("<f8") && workspace.read("a.png").starts_with(b"\x89PNG"));
}

#[test]
fn octants_and_an_initial_field_start_the_same_flow() {
    let (workspace, octants) = (Workspace::new(), ["1,-0.5,0,0,1:0.25,0,0,0,0.5"; 4].join(":"));
    let options = "--steps 4 --boundary reflecting,periodic,zero-gradient --gamma 1.5 --cfl 0.3";
    workspace.run(&format!("simulate riemann --octants {octants} --n 8 --gamma 1.5 --time 0 --out start.npy"));
    workspace.run(&format!("simulate riemann --octants {octants} --n 8 {options} --out a.npy"));
    workspace.run(&format!("simulate riemann --initial start.npy {options} --out b.npy"));
    assert!(
        workspace.read("a.npy") == workspace.read("b.npy") && workspace.read("a.npy") != workspace.read("start.npy")
    );
}

#[test]
fn mpi_ranks_write_the_file_of_one() {
    let (workspace, run) = (Workspace::new(), "simulate riemann --case 4 --n 10,9,12 --steps 3 --boundary periodic");
    if !cfg!(feature = "mpi") {
        return common::skip("this build has no MPI");
    }
    let mpirun = |ranks: &str, options: &str| {
        let mut command = std::process::Command::new("mpirun");
        command.args(["--oversubscribe", "-n", ranks, env!("CARGO_BIN_EXE_eddypack")]).current_dir(workspace.path(""));
        command.args(format!("{run} {options}").split(' ')).env("PTXSIM_DEVICES", "2");
        command
    };
    workspace.run(&format!("{run} --out one.npy"));
    for (ranks, device) in [("4", "cpu")].into_iter().chain(common::gpu().map(|_| ("3", "cuda"))) {
        let output = mpirun(ranks, &format!("--device {device} --out many.npy --json")).output().unwrap();
        let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
        assert!(
            report["ranks"].as_u64() == ranks.parse().ok() && workspace.read("one.npy") == workspace.read("many.npy")
        );
    }
    workspace.refuses_command(mpirun("2", "--dt 0.5 --out many.npy"), "blew up in step 1");
}

#[test]
fn a_series_of_snapshots_decays() {
    let workspace = Workspace::new();
    let line =
        "simulate turbulence --n 24 --reynolds 12 --time 0 --snapshots 3 --interval 0.25 --out t.npy --plot t.png";
    let text = workspace.text(&format!("{line} --json"));
    let reports: Vec<serde_json::Value> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!((reports[0]["re_lambda"].as_f64().unwrap() - 12.0).abs() < 1e-6 && reports[2]["time"] == 0.5);
    let energies = [0, 1, 2].map(|index| {
        let values = workspace.read_f32(&format!("t_000{index}.npy"));
        let energy = values.iter().map(|&u| f64::from(u * u)).sum::<f64>() / 2.0 / 24f64.powi(3);
        assert!((energy - reports[index]["energy"].as_f64().unwrap()).abs() < 1e-5);
        energy
    });
    assert!(energies[0] > energies[1] && energies[1] > energies[2] && workspace.path("t_0002.png").exists());
}

#[test]
fn mistakes_are_named_before_the_run() {
    let workspace = Workspace::new();
    workspace.write("flat.npy", npy("<f4", false, &[2, 2], &[0; 16]));
    workspace.write("empty.npy", npy("<f4", false, &[5, 1, 1, 2], &[0; 40]));
    for (line, cause) in [
        ("riemann", "--case"),
        ("riemann --case 7", "1 to 6"),
        ("riemann --case 1 --n 0", "no cells"),
        ("riemann --case 1 --n 99999", "limit"),
        ("riemann --case 1 --time -1", "0 or more"),
        ("riemann --case 1 --boundary periodic,reflecting", "1, 3 or 6"),
        ("riemann --case 1 --time 1e9 --out nowhere/a.npy", "nowhere/a.npy"),
        ("riemann --case 1 --time 1e9 --plot a.png --slice y=64", "64 cells"),
        ("riemann --octants 1,0,0,0,1", "eight"),
        ("riemann --initial flat.npy", "[5, x, y, z]"),
        ("riemann --initial empty.npy", "cell [0, 0, 0]"),
        ("turbulence --n 33", "even"),
        ("turbulence --n 512 --out .", "directory"),
    ] {
        workspace.refuses(&format!("simulate {line}"), cause);
    }
}
