//! Training the steering network on stored examples. Ranks keep their own examples and average their gradients.

use super::cell::{CellTask, Gradient, Learn};
use super::examples::{Examples, FOLDS};
use super::model::{Model, untrained};
use super::problem::Problem;
use crate::Result;
use crate::device::Processor;
use crate::nn::{Adam, AdamSettings, Allowance, Budget, Fold, Parameters, Schedule, Tensor, average_over};
use crate::reconstruct::access::Levels;
use crate::reconstruct::sampling::hash;
use crate::reconstruct::team::Team;
use crate::reconstruct::work::{Address, Worker};
use crate::reconstruct::{Sampling, Setup};

const BATCH: usize = 256;
const FITTING_EXAMPLES: usize = 40_000;

pub(super) struct Trainer {
    pub parameters: Parameters,
    pub examples: Examples,
    adam: Adam,
    seed: u64,
}

impl Trainer {
    /// Starts afresh, for a known number of steps.
    pub fn new(worker: &Worker, rank: usize, capacity: usize, steps: u64, seed: u64) -> Result<Self> {
        let schedule = Schedule::Trapezoid { warm_up: 20, steps, decay: 0.7 };
        Self::resume(untrained(&worker.0, seed)?, (0.01, schedule), capacity, hash(seed, rank as u64))
    }

    fn resume(parameters: Parameters, (rate, schedule): (f32, Schedule), capacity: usize, seed: u64) -> Result<Self> {
        let settings = AdamSettings { rate, betas: [0.9, 0.98], epsilon: 1e-9, clip: Some(0.1), schedule };
        let examples = Examples::new(&Worker(parameters.flat().engine().clone()), capacity, seed)?;
        Ok(Self { adam: Adam::new(settings, &parameters)?, parameters, examples, seed })
    }

    /// The gradient of the next batch's loss, followed by that loss.
    fn gradient(&self, batch: usize) -> Result<Tensor> {
        let (engine, values) = (self.parameters.flat().engine(), size_of::<Gradient>() / 4);
        if self.examples.count() == 0 {
            return engine.zeros(&[1, values]);
        }
        let run = if matches!(engine.processor(), Processor::Cpu(_)) { batch / 16 } else { 1 };
        let gradients = engine.output(&[batch / run, values])?;
        let learn = Learn {
            examples: self.examples.store.at(),
            weights: Address::from(self.parameters.flat()).cast(),
            gradients: Address::from(&gradients).cast(),
            example_count: self.examples.count() as u64,
            seed: hash(self.seed, self.adam.steps()),
            run,
            share: 1.0 / batch as f32,
        };
        // SAFETY: there is room for the gradient of each run.
        unsafe { learn.launch(&Worker(engine.clone()), batch / run)? };
        gradients.fold(Fold::Sum, 0)
    }

    /// Gives the loss, which is the squared error over that of the first guess.
    pub fn step(&mut self, team: &Team) -> Result<Tensor> {
        let (own, count) = (self.gradient(BATCH)?, self.parameters.flat().count());
        let gradient = team.agreed(average_over(team.agree()?, Ok(own)))?;
        self.adam.step(&mut self.parameters, &gradient.part(0, &[count])?)?;
        gradient.part(count, &[1])
    }
}

/// Trains a network on a problem's known points alone.
pub fn fit(
    worker: &Worker,
    team: &Team,
    problem: &Problem,
    (steps, seed): (u64, u64),
    report: impl Fn(f64),
) -> Result<Parameters> {
    let ranks = team.blocks.len();
    let count = (FITTING_EXAMPLES / ranks).min(problem.points.len() * 4).div_ceil(FOLDS).max(1);
    let mut trainer = Trainer::new(worker, team.rank(), count * FOLDS, steps, seed)?;
    trainer.examples.add_own(worker, team, problem, seed, count)?;
    for step in 0..steps {
        report(step as f64 / steps as f64);
        trainer.step(team)?;
    }
    Ok(trainer.parameters)
}

/// What training in situ has done so far.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Progress {
    pub steps: u64,
    pub snapshots: u64,
    pub seconds: f64,
    /// A running mean of the squared error, over that of the recipe's first guess.
    pub loss: f64,
}

/// A model that goes on learning from a running simulation.
pub struct Apprentice {
    trainer: Trainer,
    budget: Budget,
    pub allowance: Allowance,
    pub progress: Progress,
}

impl Apprentice {
    const EXAMPLES_PER_SNAPSHOT: usize = 2048;
    const SNAPSHOTS_KEPT: usize = 8;
    /// A snapshot costs about as much as a reconstruction, so it must be learnt from before the next is taken.
    const STEPS_PER_SNAPSHOT: u64 = 16;

    pub fn new(worker: &Worker, rank: usize, model: &Model, allowance: Allowance) -> Result<Self> {
        let (rates, capacity) =
            ((2e-3, Schedule::Open { warm_up: 20, level: 100 }), Self::SNAPSHOTS_KEPT * Self::EXAMPLES_PER_SNAPSHOT);
        let trainer = Trainer::resume(model.on(&worker.0)?, rates, capacity, rank as u64)?;
        Ok(Self { trainer, budget: Budget::new(allowance)?, allowance, progress: Progress::default() })
    }

    pub fn allow(&mut self, allowance: Allowance) -> Result<()> {
        if allowance != self.allowance {
            (self.budget, self.allowance) = (Budget::new(allowance)?, allowance);
        }
        Ok(())
    }

    /// Learns from complete time levels, given as their groups of components, for as long as the budget allows.
    pub fn study(
        &mut self,
        (worker, team, setup): (&Worker, &Team, &Setup),
        groups: &[Levels],
        sampling: &Sampling,
    ) -> Result<Model> {
        let Self { trainer, budget, progress, .. } = self;
        let (mut seen, spent) = (false, budget.spent());
        budget.spend(team.agree()?, || {
            team.together(|| {
                if !seen && progress.steps >= progress.snapshots * Self::STEPS_PER_SNAPSHOT {
                    let sampling = Sampling { seed: hash(sampling.seed, progress.snapshots), ..*sampling };
                    let levels = groups[progress.snapshots as usize % groups.len()];
                    trainer.examples.add_snapshot(
                        (worker, team, setup),
                        levels,
                        &sampling,
                        Self::EXAMPLES_PER_SNAPSHOT,
                    )?;
                    (seen, progress.snapshots) = (true, progress.snapshots + 1);
                }
                let loss = f64::from(trainer.step(team)?.item()?);
                progress.steps += 1;
                progress.loss += (loss - progress.loss) / progress.steps.min(32) as f64;
                Ok(())
            })
        })?;
        progress.seconds += budget.spent() - spent;
        Model::of(&trainer.parameters, &serde_json::json!({ "trained": "in situ", "steps": progress.steps }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::comm::Comm;
    use crate::nn::Engine;
    use crate::reconstruct::Flow;
    use crate::reconstruct::access::Group;
    use crate::reconstruct::team::Block;
    use crate::solver::EulerSetup;

    #[test]
    fn the_gradient_of_each_layer_matches_differences_of_the_loss() -> Result<()> {
        let (worker, setup) = (Worker(Engine::cpu(&crate::Execution::default())?), Setup::default());
        let (flow, block) = (Flow::riemann(2, &EulerSetup::new([16; 3]), &worker.0)?, Block::new([0; 3], &[16; 3])?);
        let [first, later] = flow.fields()?.map(|level| Group::all(&level, block)[0]);
        let mut trainer = Trainer::resume(Model::pretrained().on(&worker.0)?, (1.0, Schedule::Constant), 64, 0)?;
        Team::run(&Comm::single(), Ok((block, String::new())), |team| {
            trainer.examples.add_snapshot(
                (&worker, team, &setup),
                (first, Some((later, Flow::DT))),
                &Sampling::default(),
                64,
            )
        })?;
        let (weights, gradient, mut start) = (trainer.parameters.flat().to_vec()?, trainer.gradient(32)?.to_vec()?, 0);
        for count in [1024, 32, 1024, 32, 1024, 1024, 288, 32, 384, 22, 160, 5] {
            let layer = start..start + count;
            let slope = gradient[layer.clone()].iter().map(|g| g * g).sum::<f32>().sqrt();
            let mut loss_at = |distance: f32| -> Result<f32> {
                let mut moved = weights.clone();
                layer.clone().for_each(|i| moved[i] += distance * gradient[i] / slope);
                trainer.parameters.set_flat(worker.0.tensor(&[moved.len()], &moved)?)?;
                Ok(trainer.gradient(32)?.to_vec()?[moved.len()])
            };
            let difference = (loss_at(0.005)? - loss_at(-0.005)?) / 0.01;
            assert!((difference / slope - 1.0).abs() < 0.03, "weights {layer:?}: {slope} against {difference}");
            start = layer.end;
        }
        assert_eq!(start, weights.len());
        Ok(())
    }
}
