//! Checks gradients against finite differences, and the GPU against the CPU.
//! Include it with `#[path = "../common/gradients.rs"] mod gradients;`, beside `common`.

#![allow(dead_code)]

use eddypack::device::Processor;
use eddypack::nn::{Engine, Tensor, Var};
use eddypack::{Execution, Result};

pub fn cpu_engine() -> Engine {
    Engine::cpu(&Execution::default()).unwrap()
}

pub fn gpu_engine() -> Option<Engine> {
    crate::common::gpu().map(|gpu| Engine::new(Processor::Gpu(gpu), None))
}

/// Between -1 and 1.
pub fn noise(count: usize, seed: u64) -> Vec<f32> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..count).map(|_| 2.0 * random.f32() - 1.0).collect()
}

pub fn noisy(engine: &Engine, shape: &[usize], seed: u64) -> Tensor {
    engine.tensor(shape, &noise(shape.iter().product(), seed)).unwrap()
}

/// The norm of the difference is within `tolerance` of that of `expected`.
#[track_caller]
pub fn assert_close(found: &[f32], expected: &[f32], tolerance: f64, what: &str) {
    assert_eq!(found.len(), expected.len(), "{what}");
    let error = found.iter().zip(expected).map(|(a, b)| f64::from(a - b).powi(2)).sum::<f64>().sqrt();
    let size = expected.iter().map(|&b| f64::from(b).powi(2)).sum::<f64>().sqrt();
    assert!(error <= tolerance * size, "{what}: off by {error:e} in {size:e}");
}

/// Checks `function` on noise of these shapes: each input's gradient against central differences on the CPU, and
/// the GPU's result and gradients against the CPU's, within `gpu_tolerance`.
#[track_caller]
pub fn check(shapes: &[&[usize]], gpu_tolerance: f64, function: impl Fn(&[Var]) -> Result<Var>) {
    let inputs: Vec<_> =
        shapes.iter().zip(1..).map(|(shape, seed)| (*shape, noise(shape.iter().product(), seed))).collect();
    check_at(&inputs, 1e-3, gpu_tolerance, function);
}

/// As [`check`], at given inputs and with a given step for the differences.
#[track_caller]
pub fn check_at(
    inputs: &[(&[usize], Vec<f32>)],
    step: f32,
    gpu_tolerance: f64,
    function: impl Fn(&[Var]) -> Result<Var>,
) {
    // The result, then each gradient of its product with fixed noise.
    let differentiate = |engine: &Engine| {
        let vars: Vec<_> = inputs.iter().map(|(shape, x)| Var::variable(engine.tensor(shape, x).unwrap())).collect();
        let result = function(&vars).unwrap();
        let loss = result.mul(&noisy(engine, result.shape(), 0).into()).unwrap().sum().unwrap();
        let gradients = loss.gradients(&vars.iter().collect::<Vec<_>>()).unwrap();
        [result.value()].into_iter().chain(&gradients).map(|tensor| tensor.to_vec().unwrap()).collect::<Vec<_>>()
    };
    let cpu = cpu_engine();
    let exact = differentiate(&cpu);
    let weights = noise(exact[0].len(), 0);
    for (input, gradient) in exact[1..].iter().enumerate() {
        let loss_at = |index: usize, shift: f32| {
            let shifted = inputs.iter().enumerate().map(|(other, (shape, values))| {
                let mut values = values.clone();
                if other == input {
                    values[index] += shift;
                }
                Var::from(cpu.tensor(shape, &values).unwrap())
            });
            let result = function(&shifted.collect::<Vec<_>>()).unwrap().value().to_vec().unwrap();
            result.iter().zip(&weights).map(|(&y, &w)| f64::from(y) * f64::from(w)).sum::<f64>()
        };
        let indices = fastrand::Rng::with_seed(7).choose_multiple(0..gradient.len(), 16);
        let difference = |&i: &usize| ((loss_at(i, step) - loss_at(i, -step)) / f64::from(2.0 * step)) as f32;
        let found: Vec<_> = indices.iter().map(|&i| gradient[i]).collect();
        let expected: Vec<_> = indices.iter().map(difference).collect();
        assert_close(&found, &expected, 1e-2, &format!("the gradient of input {input}"));
    }
    if let Some(gpu) = gpu_engine() {
        for (index, (found, expected)) in differentiate(&gpu).iter().zip(&exact).enumerate() {
            assert_close(found, expected, gpu_tolerance, &format!("tensor {index} of the GPU's result and gradients"));
        }
    }
}
