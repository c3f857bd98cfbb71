//! The paper's networks, against PyTorch with the same weights and the same orders of the nodes.

use eddypack::Execution;
use eddypack::nn::{Archive, Engine, Tensor};
use eddypack::reconstruct::paper::{Global, Local, Losses, Network, Observations, Parts, Trainee, Training};
use eddypack::solver::Domain;

use crate::flows::*;
use crate::gradients::{assert_close, cpu_engine, gpu_engine};

/// Between them, these have every part.
const VARIANTS: [(&str, Parts); 4] = [
    ("main", Parts { local: Local::ShockAwareGat, global: Global::Mamba2, reach: 3, guided: true, masked: true }),
    (
        "gat, linear, dense",
        Parts { local: Local::Gat, global: Global::LinearTransformer, reach: 3, guided: false, masked: true },
    ),
    ("gcn, exphormer, 1", Parts { local: Local::Gcn, global: Global::Exphormer, reach: 1, guided: true, masked: true }),
    ("sage, 2, unmasked", Parts { local: Local::Sage, global: Global::Mamba2, reach: 2, guided: true, masked: false }),
];

/// Values that are laid out as the trainee's parameters, as an archive.
fn archived(trainee: &Trainee, flat: &Tensor) -> Vec<u8> {
    let (mut parameters, mut archive) = (trainee.parameters.clone(), Archive::new("", &()));
    parameters.set_flat(flat.clone()).unwrap();
    parameters.save(&mut archive).unwrap();
    archive.to_bytes()
}

fn trainee(engine: &Engine, training: Training, shape: [usize; 3]) -> Trainee {
    let count = shape.iter().product();
    let (all, known) = (states(shape).into_shape_with_order([2, 5, count]).unwrap(), known(count));
    let cells: Vec<_> = (0..count as u32).filter(|&cell| known[cell as usize]).collect();
    let states =
        cells.iter().map(|&cell| [0, 1].map(|level| std::array::from_fn(|c| all[[level, c, cell as usize]]))).collect();
    let observations = Observations { domain: Domain::new(shape), dt: DT, cells, states };
    let mut trainee = Trainee::new(engine, &training, &observations, Execution::default()).unwrap();
    trainee.parameters.load(&with_fixture_weights(&archived(&trainee, trainee.parameters.flat()))).unwrap();
    trainee
}

fn of(network: Network) -> Training {
    Training { network, ..Training::default() }
}

fn norm(values: &[f32]) -> f32 {
    values.iter().map(|x| x * x).sum::<f32>().sqrt()
}

/// The second epoch is compared, so that the shock features count too. The first leaves the weights as they are.
#[test]
fn each_network_and_the_gradient_of_each_of_its_weights_is_pytorchs() {
    let fixture: serde_json::Value = serde_json::from_str(include_str!("fixtures/networks.json")).unwrap();
    let baselines = [
        ("cnn", Network::Cnn),
        ("gat", Network::Gat),
        ("autoencoder", Network::Autoencoder),
        ("transformer", Network::Transformer),
    ];
    for (name, network) in VARIANTS.map(|(name, parts)| (name, Network::GraphGps(parts))).into_iter().chain(baselines) {
        let mut trainee = trainee(&cpu_engine(), Training { rate: 1e-12, ..of(network) }, [6; 3]);
        trainee.step(&trainee.evaluate().unwrap()).unwrap();
        let pass = trainee.evaluate().unwrap();
        let field: Vec<_> = pass.field.to_vec().unwrap().into_iter().step_by(37).collect();
        assert_close(&field, &numbers(&fixture[name]["field"]), 1e-4, name);
        for (kind, [loss, gradient]) in
            [("data", [pass.data_loss, pass.data_gradient]), ("godunov", pass.godunov.unwrap())]
        {
            // The CNN treats both levels alike, so its residual is little more than their rounding.
            if (name, kind) == ("cnn", "godunov") {
                continue;
            }
            let (expected, gradients) = (numbers(&fixture[name][kind]), tensors(&archived(&trainee, &gradient)));
            assert_close(&[loss.item().unwrap()], &expected[..1], 1e-3, &format!("the {kind} loss of {name}"));
            assert_eq!(gradients.len(), expected.len() - 1, "{name}");
            let least = 1e-6 * norm(&gradient.to_vec().unwrap());
            // The fixture has each gradient's product with noise, whose usual size is half of the gradient's norm.
            for ((weight, _, values), expected) in gradients.iter().zip(&expected[1..]) {
                let found: f32 =
                    values.iter().zip(noise(&format!("along {weight}"), values.len())).map(|(a, b)| a * b).sum();
                assert!(
                    (found - expected).abs() <= 0.01 * norm(values) + least,
                    "{name}, {kind}, {weight}: {found}, not {expected}"
                );
            }
        }
    }
}

#[test]
fn the_main_configuration_has_the_stated_size() {
    assert_eq!(trainee(&cpu_engine(), Training::default(), [6; 3]).parameters.flat().count(), 399_992);
}

/// With `EDDYPACK_LONG_TESTS` set, this follows all 40 epochs.
#[test]
fn training_as_written_follows_pytorchs_loss_curves() {
    let fixture: serde_json::Value = serde_json::from_str(include_str!("fixtures/curve.json")).unwrap();
    let epochs = if std::env::var_os("EDDYPACK_LONG_TESTS").is_some() { 40 } else { 5 };
    let mut trainee = trainee(&cpu_engine(), Training::default(), [16; 3]);
    for (epoch, expected) in
        numbers(&fixture["data"]).into_iter().zip(numbers(&fixture["godunov"])).take(epochs).enumerate()
    {
        let pass = trainee.evaluate().unwrap();
        let found = [&pass.data_loss, &pass.godunov.as_ref().unwrap()[0]].map(|loss| loss.item().unwrap());
        println!("epoch {epoch}: {found:?} against {expected:?}");
        assert_close(&found[..1], &[expected.0], 0.01, &format!("the data loss of epoch {epoch}"));
        assert_close(&found[1..], &[expected.1], 0.01, &format!("the Godunov loss of epoch {epoch}"));
        trainee.step(&pass).unwrap();
    }
}

#[test]
fn the_gpu_gives_the_cpus_fields_and_gradients() {
    let Some(gpu) = gpu_engine() else { return };
    for (index, (name, parts)) in VARIANTS.into_iter().enumerate().filter(|&(index, _)| index != 1) {
        let losses = if index == 0 { Losses::AsWritten } else { Losses::AsReleased };
        let parts = if index == 3 { Parts { global: Global::LinearTransformer, ..parts } } else { parts };
        let [found, expected] = [&gpu, &cpu_engine()].map(|engine| {
            let trainee = trainee(engine, Training { losses, ..of(Network::GraphGps(parts)) }, [5, 4, 4]);
            let pass = trainee.evaluate().unwrap();
            let gradient = pass.godunov.map_or(pass.data_gradient, |[_, gradient]| gradient);
            (pass.field.to_vec().unwrap(), tensors(&archived(&trainee, &gradient)), norm(&gradient.to_vec().unwrap()))
        });
        assert_close(&found.0, &expected.0, 1e-4, name);
        for ((weight, _, found), (_, _, values)) in found.1.iter().zip(&expected.1) {
            let error = norm(&found.iter().zip(values).map(|(a, b)| a - b).collect::<Vec<_>>());
            assert!(
                error <= 0.01 * norm(values) + 1e-6 * expected.2,
                "{name}, {weight}: off by {error} in {}",
                norm(values)
            );
        }
    }
}
