use eddypack::comm::Comm;
use eddypack::nn::*;
use eddypack::{Error, ErrorKind};

use crate::gradients::*;
use crate::operations::engines;

fn three_weights(engine: &Engine) -> (Parameter, Parameters) {
    let mut initialiser = Initialiser::new(0);
    let weights = initialiser.add("w", &[3], Init::Normal(1.0));
    initialiser.values_mut(weights).copy_from_slice(&[1.0, -2.0, 0.5]);
    (weights, initialiser.finish(engine).unwrap())
}

#[test]
fn adam_follows_pytorch_across_a_restart() {
    let schedule = Schedule::Trapezoid { warm_up: 2, steps: 10, decay: 0.7 };
    let settings = AdamSettings { clip: Some(4.0), schedule, ..AdamSettings::new(0.1) };
    for engine in engines() {
        let mut saved = None;
        for _ in 0..2 {
            let (weights, mut parameters) = three_weights(&engine);
            let mut adam = Adam::new(settings, &parameters).unwrap();
            if let Some(archive) = &saved {
                parameters.load(archive).and(adam.load("adam", archive)).unwrap();
            }
            for _ in 0..5 {
                let variables = parameters.variables();
                let loss = variables[weights].map(Unary::Square).unwrap().sum().unwrap();
                adam.step(&mut parameters, &variables.gradient(&loss).unwrap()).unwrap();
            }
            let mut archive = Archive::new("test", &());
            parameters.save(&mut archive).and(adam.save("adam", &mut archive)).unwrap();
            saved = Some(Archive::from_bytes(&archive.to_bytes()).unwrap());
        }
        assert_close(&saved.unwrap().get("w", &[3]).unwrap(), &ADAM_ORACLE, 1e-5, "the weights");
    }
}

#[test]
fn eigenbases_learn_from_inputs_that_are_nearly_alike() {
    for engine in engines() {
        let common = noisy(&engine, &[64, 1], 1).map(Unary::Affine(10.0, 0.0)).unwrap();
        let inputs = Var::from(noisy(&engine, &[64, 6], 2).combine(Binary::Add, &common).unwrap());
        let wanted = inputs.matmul(&noisy(&engine, &[6, 4], 3).into()).unwrap();
        let [plain, turned] = [Adam::new, Adam::in_eigenbases].map(|optimiser| {
            let mut initialiser = Initialiser::new(0);
            let weights = initialiser.add("w", &[6, 4], Init::Constant(0.0));
            let (mut parameters, mut last) = (initialiser.finish(&engine).unwrap(), 0.0);
            let schedule = Schedule::Trapezoid { warm_up: 5, steps: 150, decay: 0.7 };
            let settings = AdamSettings { schedule, betas: [0.8, 0.8], ..AdamSettings::new(0.05) };
            let mut adam = optimiser(settings, &parameters).unwrap();
            for _ in 0..150 {
                let variables = parameters.variables();
                let loss = inputs.matmul(&variables[weights]).unwrap().sub(&wanted).unwrap().mean_square().unwrap();
                adam.step(&mut parameters, &variables.gradient(&loss).unwrap()).unwrap();
                last = loss.value().item().unwrap();
            }
            last
        });
        assert!(turned < plain / 10.0, "{turned} against {plain}");
    }
}

#[test]
fn a_gradient_that_is_not_finite_changes_nothing() {
    let engine = cpu_engine();
    let (_, mut parameters) = three_weights(&engine);
    let mut adam = Adam::new(AdamSettings::new(0.1), &parameters).unwrap();
    let error = adam.step(&mut parameters, &engine.tensor(&[3], &[0.0, f32::NAN, 1.0]).unwrap()).unwrap_err();
    assert_eq!((error.kind(), adam.steps(), parameters.flat().host()), (ErrorKind::Diverged, 0, &[1.0, -2.0, 0.5][..]));
}

#[test]
fn no_damage_to_a_model_file_goes_unseen() {
    let mut archive = Archive::new("test", &[1, 2]);
    archive.insert("a", &[2], &[1.0f32, 2.0]);
    archive.insert("b", &[1, 3], &[1i8, 2, 3]);
    let bytes = archive.to_bytes();
    assert_eq!(Archive::from_bytes(&bytes).unwrap().settings::<[u8; 2]>("test").unwrap(), [1, 2]);
    assert!(archive.settings::<[u8; 2]>("other").is_err() && archive.get::<f32>("a", &[3]).is_err());
    for index in 0..bytes.len() {
        assert_eq!(Archive::from_bytes(&bytes[..index]).unwrap_err().kind(), ErrorKind::Corrupt);
        for bit in 0..8 {
            let mut flipped = bytes.clone();
            flipped[index] ^= 1 << bit;
            let read = Archive::from_bytes(&flipped);
            assert!(read.and_then(|read| read.get::<f32>("a", &[2]).and(read.get::<i8>("b", &[1, 3]))).is_err());
        }
    }
}

#[test]
fn ranks_share_gradients_failures_and_step_counts() {
    let outcomes = std::thread::scope(|scope| {
        let ranks = Comm::threads(3, 3).into_iter().map(|comm| {
            scope.spawn(move || {
                let own = cpu_engine().tensor(&[2], &[comm.rank() as f32, 3.0]);
                assert_eq!(average_over(&comm, own.clone()).unwrap().host(), [1.0, 3.0]);
                let failing = if comm.rank() == 1 { Err(Error::invalid("no data")) } else { own };
                assert!(average_over(&comm, failing).err().unwrap().to_string().contains("no data"));
                let mut budget = Budget::new(Allowance::PerCall(0.002 * (comm.rank() + 1) as f64)).unwrap();
                budget.spend(&comm, || Ok(())).unwrap()
            })
        });
        ranks.collect::<Vec<_>>().into_iter().map(|rank| rank.join().unwrap()).collect::<Vec<_>>()
    });
    assert!(outcomes[0] > 0 && outcomes.iter().all(|&steps| steps == outcomes[0]));
}

#[test]
fn a_step_longer_than_its_allowance_is_paid_back() {
    let (mut budget, comm) = (Budget::new(Allowance::PerCall(0.001)).unwrap(), Comm::single());
    let sleep = || {
        std::thread::sleep(std::time::Duration::from_millis(20));
        Ok(())
    };
    assert_eq!((0..15).map(|_| budget.spend(&comm, sleep).unwrap()).sum::<usize>(), 1);
}

/// From `torch.optim.Adam` with `clip_grad_norm_`.
const ADAM_ORACLE: [f32; 3] = [0.366562, -1.353573, -0.071928];
