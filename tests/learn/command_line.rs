use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::flows::FLOWS;

const RAW: &str = "flow.f32 --shape 3,48,48,48 --dtype f32";

/// The command's JSON, which has an `error` exactly if it failed.
pub fn run(directory: &Path, line: &str) -> Value {
    let mut command = Command::new(env!("CARGO_BIN_EXE_eddypack"));
    let output = command.current_dir(directory).args(line.split(' ')).arg("--json").output().unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{line}: {output:?}"));
    assert_eq!(output.status.success(), report.get("error").is_none(), "{line}");
    report
}

#[track_caller]
fn assert_refused(directory: &Path, line: &str, cause: &str) {
    let report = run(directory, line);
    assert!(report["error"].as_str().is_some_and(|error| error.contains(cause)), "{line}: {report}");
}

fn with_flow() -> tempfile::TempDir {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("flow.f32"), bytemuck::cast_slice(FLOWS[0].as_slice().unwrap())).unwrap();
    directory
}

fn is_png(path: impl AsRef<Path>) -> bool {
    std::fs::read(path).unwrap().starts_with(b"\x89PNG")
}

#[test]
fn a_refiner_is_trained_and_used() {
    let directory = with_flow();
    let here = directory.path();
    let small = "--width 8 --blocks 1 --crop 12";
    let trained = run(
        here,
        &format!("train refiner {RAW} --out m --steps 20 --lambda 0.01 --beta 0.001 {small} --plot loss.png"),
    );
    assert!(trained["steps"] == 20 && is_png(here.join("loss.png")), "{trained}");
    let stream = run(here, &format!("compress {RAW} s --rel 1e-2 --model m --model-apart --model-always"));
    assert_eq!(stream["model"]["id"], trained["model"]);
    assert_refused(here, "decompress s back.npy", trained["model"].as_str().unwrap());
    assert_eq!(run(here, "decompress s back.npy --model m")["shape"], serde_json::json!([3, 48, 48, 48]));
    assert_eq!(run(here, "compare back.npy s --model m")["components"][0]["max_error"], 0.0);

    assert_refused(here, &format!("compress {RAW} s --model m"), "needs a bound");
    assert_refused(here, &format!("compress {RAW} m --rel 1e-2 --model m"), "both the input and the output");
    assert_refused(here, &format!("compress {RAW} s --rel 1e-2 --model loss.png"), "loss.png: the model is damaged");
    assert_refused(here, &format!("train refiner {RAW} --out back.npy"), "holds an array");
    assert_refused(here, &format!("train refiner {RAW} --out no/m"), "no directory");
    assert_refused(here, &format!("train refiner {RAW} --out m --steps 20 --rate 30 {small}"), "diverged");
    assert_refused(here, &format!("explain {RAW} heat.png --model m"), "needs an autoencoder");
}

#[test]
fn the_sweep_gives_models_that_can_be_explained() {
    let directory = with_flow();
    let rows = run(directory.path(), "train sweep --n 8 --snapshots 5 --steps 2 --weights 0.1 --out models");
    let names: Vec<_> = rows.as_array().unwrap().iter().map(|row| row["name"].as_str().unwrap()).collect();
    assert_eq!(
        names,
        ["plain", "lambda=0.1", "beta=0.1", "plain-3", "plain-1", "baseline-5", "baseline-3", "baseline-1"]
    );
    assert!(rows.as_array().unwrap().iter().all(|row| row["mse"].as_f64().unwrap() > 0.0));
    run(directory.path(), &format!("explain {RAW} heat.png --model models/plain.safetensors --slice x=3"));
    assert!(is_png(directory.path().join("heat.png")) && is_png(directory.path().join("models/losses.png")));
}
