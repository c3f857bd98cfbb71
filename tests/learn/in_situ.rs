use eddypack::autoencoder::{InSitu, Kind, Loss, Trainer, Training};
use eddypack::comm::Comm;
use eddypack::nn::Allowance;
use eddypack::{Bound, ErrorKind, Execution, Field};
use ndarray::{Array4, s};

use crate::flows::*;
use crate::gradients::*;

fn flow() -> Field<'static> {
    Field::new(FLOWS[0].view()).unwrap()
}

#[test]
fn a_restart_changes_nothing() {
    let training = Training { steps: Some(8), ..small_refiner() };
    let mut first = trainer(training.clone(), &flow());
    assert!(first.model().unwrap().is_none());
    (0..4).for_each(|_| assert!(first.step().is_ok()));
    let mut second =
        Trainer::new(training.clone(), Execution { threads: Some(1), ..Execution::default() }, Comm::single()).unwrap();
    second.restore(&first.state().unwrap().unwrap()).unwrap();
    assert_eq!((second.steps(), second.model().unwrap()), (4, first.model().unwrap()));
    second.add(&flow()).unwrap();
    (0..4).for_each(|_| assert!(second.step().is_ok()));
    assert_eq!(second.model().unwrap().unwrap(), trained(training.clone(), 8, &flow()));

    let mut other = trainer(Training { width: 4, ..training }, &flow());
    assert!(other.restore(&first.state().unwrap().unwrap()).unwrap_err().to_string().contains("width: 8"));
}

#[test]
fn a_blow_up_keeps_the_last_good_weights() {
    let training = Training { rate: 30.0, ..small_refiner() };
    let mut in_situ = InSitu::new(training, Allowance::PerCall(60.0), Execution::default(), Comm::single()).unwrap();
    let error = in_situ.offer(&flow()).unwrap_err();
    assert!(error.kind() == ErrorKind::Diverged && error.to_string().contains("are kept"), "{error}");
    let progress = in_situ.offer(&flow()).unwrap();
    assert!(progress.stopped && progress.relative_loss < 2.0, "{progress:?}");
}

#[test]
fn ranks_train_one_model_even_if_one_has_nothing_to_give() {
    let directory = tempfile::tempdir().unwrap();
    let (path, missing) = (&directory.path().join("state"), &Array4::from_elem([3, 24, 48, 48], f32::NAN));
    let train = move |comm: Comm| {
        let block = if comm.rank() < 2 {
            FLOWS[0].slice(s![.., 24 * comm.rank()..24 * comm.rank() + 24, .., ..])
        } else {
            missing.view()
        };
        let (training, block) = (Training { steps: Some(40), ..small_refiner() }, Field::new(block).unwrap());
        let mut in_situ = InSitu::new(
            training,
            Allowance::PerCall(0.05),
            Execution { threads: Some(1), ..Execution::default() },
            comm,
        )
        .unwrap();
        assert!(!in_situ.resume(path).unwrap());
        while !in_situ.offer(&block).unwrap().stopped {}
        in_situ.save(path).unwrap();
        assert!(in_situ.progress().relative_loss < 1.0);
        in_situ.trainer().model().unwrap().unwrap()
    };
    let models: Vec<_> = std::thread::scope(|scope| {
        let ranks: Vec<_> = Comm::threads(3, 3).into_iter().map(|comm| scope.spawn(move || train(comm))).collect();
        ranks.into_iter().map(|rank| rank.join().unwrap()).collect()
    });
    assert!(models.iter().all(|model| *model == models[0]));
    let mut alone = InSitu::new(small_refiner(), Allowance::default(), Execution::default(), Comm::single()).unwrap();
    assert!(alone.resume(path).unwrap());
    assert_eq!((alone.progress().steps, alone.trainer().model().unwrap().as_ref()), (40, Some(&models[0])));
}

#[test]
fn memory_stays_under_its_cap() {
    let start = |limit| {
        let training = Training { memory_limit: Some(limit), steps: Some(100), ..small_refiner() };
        InSitu::new(training, Allowance::PerCall(0.02), Execution::default(), Comm::single()).unwrap()
    };
    let mut in_situ = start(20 << 20);
    while !in_situ.offer(&flow()).unwrap().stopped {}
    assert!((1 << 20..=20 << 20).contains(&in_situ.progress().peak_bytes));
    assert_eq!(start(1 << 20).offer(&flow()).unwrap_err().kind(), ErrorKind::OutOfMemory);
}

#[test]
fn units_and_a_mean_flow_do_not_matter() {
    let moving = FLOWS[0].mapv(|u| 1e9 + 1024.0 * f64::from(u));
    for training in [small_refiner(), Training { crop: 16, blocks: 0, ..Training::new(Kind::Baseline) }] {
        let losses = [(flow(), 1.0), (Field::new(moving.view()).unwrap(), 1024.0)].map(|(field, unit): (_, f64)| {
            let mut trainer = trainer(training.clone(), &field);
            (0..5).map(|_| (trainer.step().unwrap().mse / unit.powi(2)) as f32).collect::<Vec<_>>()
        });
        assert_close(&losses[1], &losses[0], 0.03, "the losses");
    }
}

#[test]
fn what_cannot_be_trained_is_refused() {
    let refusal = |training: Training, field: &Field| {
        let outcome = Trainer::new(training, Execution::default(), Comm::single())
            .and_then(|mut trainer| trainer.add(field).and_then(|()| trainer.step()));
        outcome.unwrap_err().to_string()
    };
    let (uniform, lambda) = (Array4::<f32>::ones([3, 9, 9, 9]), |lambda| Loss { lambda, ..Loss::default() });
    let cases = [
        (small_refiner(), Field::new(uniform.view()), "nothing to train on"),
        (small_refiner(), Field::new(FLOWS[0].slice(s![..2, .., .., ..])), "one component or three"),
        (small_refiner(), Field::new(FLOWS[0].slice(s![0, 0, .., ..])), "three axes"),
        (Training { bound: Bound::Lossless, ..small_refiner() }, Ok(flow()), "lossless"),
        (Training { loss: lambda(-1.0), ..small_refiner() }, Ok(flow()), "lambda must be"),
        (
            Training { loss: lambda(1.0), ..small_refiner() },
            Field::new(FLOWS[0].slice(s![0, .., .., ..])),
            "need three components",
        ),
    ];
    for (training, field, expected) in cases {
        let message = refusal(training, &field.unwrap());
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn training_on_the_gpu_follows_the_cpu() {
    let Some(gpu) = gpu_engine() else { return };
    let loss = Loss { lambda: 0.1, beta: 0.1, ..Loss::default() };
    for training in [Training { loss, ..small_refiner() }, Training { blocks: 0, ..Training::new(Kind::Baseline) }] {
        let [expected, found] = [&cpu_engine(), &gpu].map(|engine| {
            let mut trainer =
                trainer(training.clone(), &crate::compression::on(engine, [3, 8, 16, 16]).field().unwrap());
            let losses: Vec<_> = (0..3).map(|_| trainer.step().unwrap().total as f32).collect();
            assert!(trainer.model().unwrap().is_some());
            losses
        });
        assert_close(&found, &expected, 1e-3, "the losses");
    }
}

#[test]
fn an_autoencoder_starts_by_interpolating_and_learns() {
    let corner = FLOWS[0].slice(s![.., ..16, ..16, ..16]);
    for kind in [Kind::Autoencoder, Kind::Baseline] {
        let field =
            Field::new(if kind == Kind::Baseline { corner.slice(s![..1, .., .., ..]) } else { corner }).unwrap();
        let mut trainer = trainer(Training::new(kind), &field);
        let first = trainer.step().unwrap().mse;
        assert!(trainer.relative_loss() < 0.9, "{}", trainer.relative_loss());
        let last = (0..15).map(|_| trainer.step().unwrap().mse).last().unwrap();
        assert!(last < 0.97 * first, "{kind:?}: from {first} to {last}");
    }
}
