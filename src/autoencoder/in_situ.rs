//! Training inside a running simulation.

use std::path::Path;

use super::{Trainer, Training};
use crate::comm::Comm;
use crate::nn::{Allowance, Budget, write_durably};
use crate::{Execution, Field, Result};

/// Inside a simulation, memory always has a cap.
const DEFAULT_MEMORY: usize = 1 << 30;
/// A new box of the field is taken after this many steps, so that taking it costs little beside them.
const STEPS_PER_SAMPLE: u64 = 16;

/// A trainer with a time budget.
pub struct InSitu {
    trainer: Trainer,
    budget: Budget,
    comm: Comm,
    sampled_at: Option<u64>,
}

/// How training stands.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub struct Progress {
    /// Over all restarts.
    pub steps: u64,
    /// The recent loss, over the mean squared error without a network.
    pub relative_loss: f64,
    /// Since this run began.
    pub seconds: f64,
    /// The most memory that tensors have taken.
    pub peak_bytes: usize,
    /// Whether training has blown up, or taken all its steps.
    pub stopped: bool,
}

impl InSitu {
    /// Collective. Memory is capped at 1 GiB unless `training` has a cap of its own.
    pub fn new(training: Training, allowance: Allowance, execution: Execution, comm: Comm) -> Result<Self> {
        let budget = comm.agree(Budget::new(allowance))?;
        let training = Training { memory_limit: training.memory_limit.or(Some(DEFAULT_MEMORY)), ..training };
        Ok(Self { trainer: Trainer::new(training, execution, comm.duplicate()?)?, budget, comm, sampled_at: None })
    }

    /// Trains on this rank's block for as long as the budget allows, which may be not at all. Collective.
    ///
    /// If the loss blows up, this fails once, with [`ErrorKind::Diverged`](crate::ErrorKind::Diverged). Later calls do
    /// nothing, and the last good model stays.
    pub fn offer(&mut self, field: &Field) -> Result<Progress> {
        self.offer_after(field, || Ok(()))
    }

    /// As [`Self::offer`], calling `wait` before the field is read.
    pub(crate) fn offer_after(&mut self, field: &Field, mut wait: impl FnMut() -> Result<()>) -> Result<Progress> {
        if !self.progress().stopped {
            let (trainer, sampled_at, mut sampled) = (&mut self.trainer, &mut self.sampled_at, false);
            self.budget.spend_while(&self.comm, || {
                let due =
                    !trainer.has_examples() || sampled_at.is_none_or(|step| trainer.steps() >= step + STEPS_PER_SAMPLE);
                if due && !std::mem::replace(&mut sampled, true) {
                    self.comm.agree(wait())?;
                    trainer.add_sample(field)?;
                    *sampled_at = Some(trainer.steps());
                }
                if trainer.has_examples() {
                    trainer.step()?;
                }
                Ok(trainer.has_examples() && !is_finished(trainer))
            })?;
        }
        Ok(self.progress())
    }

    pub fn set_allowance(&mut self, allowance: Allowance) -> Result<()> {
        self.budget.set_allowance(allowance)
    }

    pub fn progress(&self) -> Progress {
        let (trainer, seconds) = (&self.trainer, self.budget.spent());
        let stopped = trainer.failure().is_some() || is_finished(trainer);
        Progress {
            steps: trainer.steps(),
            relative_loss: trainer.relative_loss(),
            seconds,
            peak_bytes: trainer.peak_bytes(),
            stopped,
        }
    }

    pub(crate) fn comm(&self) -> &Comm {
        &self.comm
    }

    /// Has the model, and the state to save.
    pub fn trainer(&self) -> &Trainer {
        &self.trainer
    }

    /// Rank 0 writes the [`Trainer::state`], if there is one yet. Collective.
    pub fn save(&self, path: &Path) -> Result<()> {
        self.comm.on_root(|| self.trainer.state()?.map_or(Ok(()), |state| write_durably(path, &state)))
    }

    /// Goes on from what [`Self::save`] wrote. Returns false if there is no such file. Collective.
    pub fn resume(&mut self, path: &Path) -> Result<bool> {
        let mut state = Vec::new();
        let mut resume = || {
            let found = self.comm.on_root(|| {
                let found = path.try_exists()?;
                state = if found { std::fs::read(path)? } else { Vec::new() };
                Ok(found)
            })?;
            if found {
                self.trainer.restore(&self.comm.broadcast_bytes(0, std::mem::take(&mut state))?)?;
            }
            Ok(found)
        };
        resume().map_err(|error: crate::Error| error.context(path.display()))
    }

    /// As [`Trainer::restore`].
    pub fn restore(&mut self, state: &[u8]) -> Result<()> {
        self.trainer.restore(state)
    }
}

fn is_finished(trainer: &Trainer) -> bool {
    trainer.training().steps.is_some_and(|steps| trainer.steps() >= steps)
}
