//! Input that cannot be reconstructed gets an error that names the cause.

use eddypack::nn::Archive;
use eddypack::reconstruct::paper::Training;
use eddypack::reconstruct::{Method, Model, Setup, Steering};
use eddypack::{ErrorKind, Execution};
use ndarray::{Array5, s};

use crate::flows::*;

#[track_caller]
fn refused(method: Method, change: impl FnOnce(&mut Array5<f32>), expected: &str) {
    let mut sparse = masked(&flow([8; 3]));
    change(&mut sparse);
    let error = rebuilt(&mut alone(Setup::default()), method, &sparse).unwrap_err();
    assert!(error.kind() == ErrorKind::InvalidArgument && error.to_string().contains(expected), "{error}");
}

#[test]
fn bad_fields_are_refused() {
    let (usual, paper) = (Method::default(), Method::Paper(Training::default()));
    let set = |values: [f32; 5]| {
        move |sparse: &mut Array5<f32>| sparse.slice_mut(s![.., .., 1, 2, 3]).assign(&ndarray::arr1(&values))
    };
    for method in [usual, Method::Nearest, paper] {
        refused(method, |sparse| sparse.fill(f32::NAN), "no cell is known");
        refused(method, set([-1.0, 0.0, 0.0, 0.0, 1.0]), "cell [1, 2, 3] has the density -1");
        refused(method, set([1.0, 0.0, 0.0, 0.0, 0.0]), "pressure that is not positive");
        refused(method, set([1.0, f32::INFINITY, 0.0, 0.0, 1.0]), "not finite");
        refused(method, set([1.0, f32::NAN, 0.0, 0.0, 1.0]), "cell [1, 2, 3] is NaN in only some");
    }
    refused(usual, |sparse| sparse.slice_mut(s![.., .., 1.., .., ..]).fill(f32::NAN), "needs at least 32");
    refused(Method::Kriging, |sparse| sparse.slice_mut(s![.., .., 4.., .., ..]).fill(f32::NAN), "needs at least 64");
    refused(usual, |sparse| sparse.slice_collapse(s![.., ..3, .., .., ..]), "a gas has 5 components");
    refused(usual, |sparse| *sparse = Array5::ones([1, 5, 1, 1, 40_000]), "at most 32768 cells along an axis");
    refused(paper, |sparse| sparse.slice_collapse(s![..1, .., .., .., ..]), "two time levels");
    refused(Method::Steered { steering: Steering::Model, passes: 0 }, |_| {}, "1 to 16 passes");
}

#[test]
fn a_scratch_limit_is_kept() {
    let setup =
        Setup { execution: Execution { scratch_limit: Some(50_000), ..Execution::default() }, ..Setup::default() };
    let error = rebuilt(&mut alone(setup), Steering::Model, &masked(&flow([12; 3]))).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::OutOfMemory);
}

#[test]
fn bad_models_are_refused() {
    let message = |bytes: &[u8]| Model::from_bytes(bytes).unwrap_err().to_string();
    let good = Model::pretrained().to_bytes();
    let mut narrow = with_fixture_weights(&good);
    narrow.insert("own.weight", &[16, 32], &[0f32; 512]);
    assert!(message(&narrow.to_bytes()).contains("own.weight is F32 [16, 32], not F32 [32, 32]"));
    assert!(message(&Archive::new("autoencoder", &()).to_bytes()).contains("of kind \"autoencoder\""));
    assert!(message(&good[..good.len() - 1]).contains("damaged"));
}
