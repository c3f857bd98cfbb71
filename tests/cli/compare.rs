//! `eddypack compare`.

use serde_json::Value;

use crate::common;
use crate::workspace::{Workspace, largest_error, npy, smooth};

const SHAPE: [usize; 4] = [3, 12, 17, 22];

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

#[test]
fn a_stream_compares_as_its_decoded_array_does() {
    let (workspace, values) = Workspace::with_field(&SHAPE);
    workspace.run("compress in.npy a.eddy --abs 1e-2");
    workspace.run("decompress a.eddy out.npy --order fortran");
    workspace.run("decompress a.eddy plain.npy");
    let report = workspace.run("compare in.npy a.eddy");
    let errors = report["components"].as_array().unwrap().iter().map(|errors| number(&errors["max_error"]));
    assert_eq!(errors.fold(0.0, f64::max), largest_error(&values, &workspace.read_f32("plain.npy")));
    assert!(
        (number(&report["ratio"]) * workspace.read("a.eddy").len() as f64 - 4.0 * values.len() as f64).abs() < 1e-6
    );
    assert_eq!(workspace.run("compare in.npy out.npy")["components"], report["components"]);
    assert_eq!(workspace.run("compare a.eddy out.npy")["components"][2]["max_error"], 0.0);
    if common::gpu().is_some() {
        let on_gpu = workspace.run("compare in.npy a.eddy --device cuda --plot a.png");
        assert_eq!(on_gpu["components"][1]["max_error"], report["components"][1]["max_error"]);
    }
}

#[test]
fn a_scaled_shear_reports_its_known_losses() {
    let workspace = Workspace::new();
    // The second component is the index along the last axis, and B is a tenth weaker.
    let shear: Vec<f64> = (0..3 * 64).map(|i| if i / 64 == 1 { f64::from(i % 4) } else { 0.0 }).collect();
    let weaker: Vec<f32> = shear.iter().map(|&value| 0.9 * value as f32).collect();
    workspace.write("a.npy", npy("<f8", false, &[3, 4, 4, 4], bytemuck::cast_slice(&shear)));
    workspace.write("b.npy", npy("<f4", false, &[3, 4, 4, 4], bytemuck::cast_slice(&weaker)));
    let report = workspace.run("compare a.npy b.npy --spacing 1,1,0.5 --viscosity 0.1");
    let (errors, flow) = (&report["components"][1], &report["velocity"]);
    for (found, expected) in [
        (&errors["max_error"], 0.3),
        (&errors["mean_error"], -0.15),
        (&errors["mse"], 0.035),
        (&flow["original"]["divergence"], 0.0),
        (&flow["original"]["enstrophy"], 2.0),
        (&flow["decoded"]["dissipation"], 0.324),
    ] {
        assert!((number(found) - expected).abs() < 1e-6, "{expected} in {report}");
    }
    let turned = workspace.run("compare a.npy b.npy --velocity 2,0,1");
    assert_eq!(turned["velocity"], {
        let mut flow = workspace.run("compare a.npy b.npy --axes 1,2,0")["velocity"].take();
        flow["components"] = serde_json::json!([2, 0, 1]);
        flow
    });
    assert!((number(&turned["velocity"]["original"]["divergence"]) - 1.0).abs() < 1e-9);
    assert!(workspace.text("compare a.npy b.npy --periodic --stencil 2").contains("-19.000%"));
}

#[test]
fn any_field_can_be_drawn() {
    let workspace = Workspace::new();
    let changes: [fn(f64) -> f64; 6] =
        [|v| v, |_| 0.0, |_| f64::NAN, |v| (v - 2.0) * 1.7e308, |v| v * 1e-310, |v| 1e9 + v * 1e-7];
    for (change, shape) in changes.into_iter().zip([&SHAPE[..], &[1], &[9, 1], &[300], &[2, 900], &[5, 1, 7]]) {
        let values: Vec<f64> = smooth(shape).into_iter().map(|value| change(value.into())).collect();
        let other: Vec<f64> = values.iter().rev().copied().collect();
        workspace.write("a.npy", npy("<f8", false, shape, bytemuck::cast_slice(&values)));
        workspace.write("b.npy", npy("<f8", false, shape, bytemuck::cast_slice(&other)));
        workspace.run("compare a.npy b.npy --plot a.png");
        let mut reader = png::Decoder::new(std::io::Cursor::new(workspace.read("a.png"))).read_info().unwrap();
        let mut pixels = vec![0; reader.output_buffer_size().unwrap()];
        reader.next_frame(&mut pixels).unwrap();
        assert!(pixels.iter().filter(|&&byte| byte < 250).count() > pixels.len() / 20, "{shape:?} is nearly blank");
    }
}

#[test]
fn mistakes_are_named() {
    let (workspace, _) = Workspace::with_field(&SHAPE);
    workspace.write("small.npy", npy("<f4", false, &[2, 2], &[0; 16]));
    for (options, cause) in [
        ("small.npy", "small.npy has 1 component of [2, 2]"),
        ("missing.npy", "missing.npy"),
        ("in.npy --plot in.npy", "both the input and the output"),
        ("in.npy --plot a.png --show 3", "no component 3"),
        ("in.npy --plot a.png --slice z=22", "22 cells"),
        ("in.npy --velocity 0,0,1", "named twice"),
        ("in.npy --stencil 5", "2, 4, 6 or 8"),
        ("in.npy --periodic=3", "axis 3"),
        ("in.npy --spacing 1,2", "--spacing"),
    ] {
        workspace.refuses(&format!("compare in.npy {options}"), cause);
    }
}
