use eddypack::autoencoder::Loss;
use eddypack::nn::networks::{Architecture, CORRECTION_GAIN, Half, Network, features};
use eddypack::nn::{Engine, Var};
use eddypack::physics::{Physics, Stencil};

use crate::gradients::*;

/// What PyTorch finds, in double precision, for weights and fields that follow [`pattern`].
#[derive(serde::Deserialize)]
struct Oracle {
    parameters: usize,
    loss: f32,
    output: Vec<f32>,
    gradient_norms: Vec<f32>,
    gradient: Vec<f32>,
}

pub fn pattern(count: usize, first: usize, size: f32) -> Vec<f32> {
    (first..first + count).map(|i| size * (((i * i * 31 + i * 7919) % 2003) as f32 / 1001.0 - 1.0)).collect()
}

fn check_network(name: &str, architecture: Architecture, shape: [usize; 5], engine: &Engine, tolerance: f64) {
    let oracles: serde_json::Value = serde_json::from_str(include_str!("pytorch.json")).unwrap();
    let oracle: Oracle = serde_json::from_value(oracles[name].clone()).unwrap();
    let (network, mut parameters) = Network::new(architecture, 0, engine).unwrap();
    assert_eq!(parameters.flat().count(), oracle.parameters);
    parameters.set_flat(engine.tensor(&[oracle.parameters], &pattern(oracle.parameters, 0, 0.05)).unwrap()).unwrap();
    let field = |first, size| Var::from(engine.tensor(&shape, &pattern(shape.iter().product(), first, size)).unwrap());
    let (x, variables) = (field(0, 1.0), parameters.variables());
    let run = |half, x| network.run(half, &variables, x, |_| Ok(())).unwrap();
    let (truth, decoded) = if architecture.is_refiner() {
        let correction = run(Half::Decoder, features(x.value(), None).unwrap().into());
        (x.add(&field(5000, 0.1)).unwrap(), correction.scale(CORRECTION_GAIN).unwrap().add(&x).unwrap())
    } else {
        (x.clone(), run(Half::Decoder, run(Half::Encoder, x)))
    };
    let stencil = Stencil { order: 2, spacing: [0.5; 3], ..Stencil::default() };
    let loss =
        if shape[4] == 3 { Loss { lambda: 0.1, beta: 0.01, stencil, compressible: false } } else { Loss::default() };
    let (loss, terms) = loss.between(truth.value(), &decoded, 1.0).unwrap();
    let gradient = variables.gradient(&loss).unwrap().to_vec().unwrap();
    let twelve = |values: &[f32]| values.iter().step_by(values.len() / 12).take(12).copied().collect::<Vec<_>>();
    let norms = gradient
        .chunks(gradient.len().div_ceil(12))
        .map(|part| part.iter().map(|&g| f64::from(g * g)).sum::<f64>().sqrt() as f32);
    assert_close(&[loss.value().item().unwrap(), terms.total as f32], &[oracle.loss; 2], tolerance, "the loss");
    assert_close(&twelve(&decoded.value().to_vec().unwrap()), &oracle.output, tolerance, "the output");
    assert_close(&norms.collect::<Vec<_>>(), &oracle.gradient_norms, tolerance, "the gradient's norms");
    assert_close(&twelve(&gradient), &oracle.gradient, 10.0 * tolerance, "the gradient");
}

#[test]
fn networks_and_their_losses_match_pytorch() {
    for (engine, tolerance) in [(cpu_engine(), 2e-4)].into_iter().chain(gpu_engine().map(|gpu| (gpu, 3e-2))) {
        let autoencoder = |components, residual_blocks| Architecture::Autoencoder { components, residual_blocks };
        check_network(
            "refiner",
            Architecture::Refiner { components: 3, width: 16, blocks: 2 },
            [2, 7, 6, 9, 3],
            &engine,
            tolerance,
        );
        check_network("autoencoder", autoencoder(3, 0), [1, 16, 8, 24, 3], &engine, tolerance);
        if tolerance < 1e-3 {
            check_network("baseline", autoencoder(1, 12), [1, 16, 8, 24, 1], &engine, tolerance);
        }
    }
}

#[test]
fn every_form_of_the_loss_has_its_gradient() {
    for (order, axes, compressible) in [(2, [0, 1, 2], false), (4, [2, 1, 0], true), (8, [1, 2, 0], false)] {
        let stencil = Stencil { order, spacing: [0.5, -0.7, 1.1], axes, ..Stencil::default() };
        let (loss, shape) =
            (Loss { lambda: 2.0, beta: 0.5, stencil, compressible }, [2, order + 2, order + 1, order + 3, 3]);
        check_at(&[(&shape, noise(shape.iter().product(), 1))], 0.1, 1e-4, |x| {
            Ok(loss.between(&noisy(x[0].value().engine(), &shape, 9), &x[0], 1.5)?.0)
        });
    }
}

#[test]
fn the_loss_uses_the_derivatives_of_the_physics_module() {
    // Zeros near the ends make every way of treating them agree.
    let (engine, n) = (cpu_engine(), 24);
    let mut velocity = engine.zeros(&[1, n, n, n, 3]).unwrap();
    velocity.paste(&[0, 8, 8, 8, 0], &noisy(&engine, &[1, 8, 8, 8, 3], 1), &[0; 5], &[1, 8, 8, 8, 3]).unwrap();
    for order in [2, 4, 6, 8] {
        let stencil = Stencil { order, spacing: [0.5, 0.7, 1.1], axes: [2, 0, 1], periodic: [true; 3], fill: None };
        let flow = Physics::new(Default::default()).flow_statistics(&velocity.field().unwrap(), &stencil, 1.0).unwrap();
        let loss = Loss { lambda: 1.0, beta: 1.0, stencil, compressible: false };
        let terms = loss.between(&engine.zeros(velocity.shape()).unwrap(), &velocity.clone().into(), 1.0).unwrap().1;
        let share = ((n - order) as f64 / n as f64).powi(3);
        let found = [terms.divergence * share, terms.enstrophy.sqrt() * share].map(|x| x as f32);
        assert_close(&found, &[flow.divergence.powi(2), 2.0 * flow.enstrophy].map(|x| x as f32), 1e-4, "the terms");
    }
}
