//! `sample`, `reconstruct`, `train reconstruction` and `ablate`, run as users run them.

use std::path::Path;
use std::process::Command;

use ndarray::{Array5, s};
use npyz::WriterBuilder;
use serde_json::Value;

use crate::flows::{flat, flow};

fn save(path: &Path, shape: &[u64], values: &Array5<f32>) {
    let file = std::fs::File::create(path).unwrap();
    let mut writer = npyz::WriteOptions::new().default_dtype().shape(shape).writer(file).begin_nd().unwrap();
    writer.extend(flat(values)).and_then(|()| writer.finish()).unwrap();
}

fn load(path: &Path) -> (Vec<u64>, Vec<f32>) {
    let file = npyz::NpyFile::new(std::fs::File::open(path).unwrap()).unwrap();
    (file.shape().to_vec(), file.into_vec().unwrap())
}

/// The command's report, which has an `error` that is text if it failed.
fn run(directory: &Path, line: &str) -> Value {
    let command = Command::new(env!("CARGO_BIN_EXE_eddypack"))
        .current_dir(directory)
        .arg("--json")
        .args(line.split(' '))
        .output();
    let output = command.unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{line}: {output:?}"));
    assert_eq!(output.status.success(), !report["error"].is_string(), "{line}");
    report
}

fn is_png(path: &Path) -> bool {
    std::fs::read(path).unwrap().starts_with(b"\x89PNG")
}

#[test]
fn a_flow_is_sampled_and_rebuilt() {
    let temporary = tempfile::tempdir().unwrap();
    let (here, truth) = (temporary.path(), flow([20, 18, 16]));
    save(&here.join("full.npy"), &[2, 5, 20, 18, 16], &truth);
    let known = run(here, "sample full.npy sparse.npy --known 0.2 --seed 1")["known"].as_f64().unwrap();
    assert!((0.18..0.22).contains(&known));
    let report =
        run(here, "reconstruct sparse.npy out.npy --dt 5e-4 --truth full.npy --plot out.png --uncertainty u.npy");
    assert!(report["error"]["all"].as_f64().unwrap() < 0.003, "{report}");
    let (sparse, out) = (load(&here.join("sparse.npy")), load(&here.join("out.npy")));
    assert!(out.0 == sparse.0 && out.1.iter().zip(&sparse.1).all(|(a, b)| a.is_finite() && (b.is_nan() || a == b)));
    assert!(is_png(&here.join("out.png")) && load(&here.join("u.npy")).0 == [5, 20, 18, 16]);

    assert_eq!(run(here, "train reconstruction m.safetensors --flows 1 --size 24 --steps 5")["steps"], 5);
    for options in ["--model m.safetensors", "--method graphgps --local gcn --global linear --as-released --epochs 1"] {
        let other = run(here, &format!("reconstruct sparse.npy out.npy --dt 5e-4 --truth full.npy {options}"));
        assert!(other["error"]["all"].as_f64().unwrap() > report["error"]["all"].as_f64().unwrap(), "{other}");
    }
    for (line, expected) in [
        ("reconstruct sparse.npy out.npy", "--dt"),
        ("reconstruct sparse.npy out.npy --dt -1", "must be positive"),
        ("reconstruct u.npy out.npy --dt 1", "leading axis of two"),
        ("reconstruct sparse.npy full.npy --dt 1 --truth full.npy", "both the input and the output"),
        ("reconstruct sparse.npy out.npy --dt 1 --model full.npy", "full.npy: the model is damaged"),
        ("reconstruct sparse.npy out.npy --dt 1 --method kriging --dense", "no use for"),
        ("sample full.npy sparse.npy --known 10", "at most 1"),
    ] {
        let report = run(here, line);
        assert!(report["error"].as_str().unwrap().contains(expected), "{line}: {report}");
    }
}

#[test]
fn a_plane_of_one_quantity_is_rebuilt() {
    let temporary = tempfile::tempdir().unwrap();
    let here = temporary.path();
    save(&here.join("full.npy"), &[60, 50], &flow([60, 50, 1]).slice_move(s![..1, ..1, .., .., ..]));
    run(here, "sample full.npy sparse.npy");
    let report = run(here, "reconstruct sparse.npy out.npy --truth full.npy --plot out.png");
    assert!(report["error"]["all"].as_f64().unwrap() < 0.01, "{report}");
}

#[test]
fn the_ablation_reports_and_draws_every_study() {
    let temporary = tempfile::tempdir().unwrap();
    let here = temporary.path();
    let runs = run(
        here,
        "ablate out --size 6 --epochs 2 --cases 6 --known 0.3 --studies local,global,passing,projection,baselines",
    );
    assert_eq!(runs.as_array().unwrap().len(), 4 + 3 + 6 + 4 + 5);
    assert!(runs.as_array().unwrap().iter().all(|run| run["error"]["all"].as_f64().unwrap() > 0.0));
    assert!(["local", "passing-loss", "baselines"].iter().all(|name| is_png(&here.join(format!("out/{name}.png")))));
    assert_eq!(serde_json::from_slice::<Value>(&std::fs::read(here.join("out/results.json")).unwrap()).unwrap(), runs);
}
