//! Small flows, and models trained on them once for all tests.

use std::sync::LazyLock;

use eddypack::autoencoder::{Kind, Loss, Trainer, Training};
use eddypack::comm::Comm;
use eddypack::device::{Cpu, Processor};
use eddypack::physics::Stencil;
use eddypack::solver::{Turbulence, TurbulenceSetup};
use eddypack::{Execution, Field, FieldMut, Model};
use ndarray::Array4;

/// Two turbulent flows of 48³ cells: one to train on, and one that training never sees.
pub static FLOWS: LazyLock<[Array4<f32>; 2]> = LazyLock::new(|| {
    [1, 2].map(|seed| {
        let mut flow = Turbulence::develop(&TurbulenceSetup::new(48), seed, |_| {}).unwrap();
        let (mut velocity, cpu) =
            (Array4::zeros([3, 48, 48, 48]), Processor::Cpu(Cpu::new(&Execution::default()).unwrap()));
        cpu.copy_field(&flow.velocity().unwrap(), &mut FieldMut::new(velocity.view_mut()).unwrap()).unwrap();
        velocity
    })
});

pub fn small_refiner() -> Training {
    Training { width: 8, blocks: 1, crop: 16, rate: 6e-3, ..Training::new(Kind::Refiner) }
}

pub fn trainer(training: Training, field: &Field) -> Trainer {
    let mut trainer = Trainer::new(training, Execution::default(), Comm::single()).unwrap();
    trainer.add(field).unwrap();
    trainer
}

pub fn trained(training: Training, steps: u64, field: &Field) -> Model {
    let mut trainer = trainer(Training { steps: Some(steps), ..training }, field);
    (0..steps).for_each(|_| assert!(trainer.step().unwrap().total > 0.0));
    trainer.model().unwrap().unwrap()
}

pub static REFINER: LazyLock<Model> =
    LazyLock::new(|| trained(small_refiner(), 600, &Field::new(FLOWS[0].view()).unwrap()));

pub static PHYSICS_REFINER: LazyLock<Model> = LazyLock::new(|| {
    let loss = Loss { lambda: 0.2, stencil: Stencil::periodic_box(48, 2), ..Loss::default() };
    trained(Training { loss, ..small_refiner() }, 400, &Field::new(FLOWS[0].view()).unwrap())
});

/// For one component, since that has a ninth of the weights.
pub static AUTOENCODER: LazyLock<Model> = LazyLock::new(|| {
    let training = Training { crop: 32, blocks: 0, ..Training::new(Kind::Baseline) };
    trained(training, 30, &Field::new(FLOWS[0].view()).unwrap())
});
