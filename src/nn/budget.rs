//! Keeps training inside a simulation to the time that the user allows.

use std::time::Instant;

use crate::Result;
use crate::comm::{Comm, Reduction};
use crate::error::require;

/// How much time training may take.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Allowance {
    /// Seconds for each call.
    PerCall(f64),
    /// Seconds for each second that passes between calls.
    Share(f64),
}

impl Default for Allowance {
    fn default() -> Self {
        Self::Share(0.05)
    }
}

/// An account of time. What one call overspends, later calls save, so the allowance holds over a run even when a
/// step takes longer than a call is given.
#[derive(Clone, Debug)]
pub struct Budget {
    allowance: Allowance,
    credit: f64,
    /// What the next step is expected to take.
    step_seconds: f64,
    spent: f64,
    left_at: Instant,
}

impl Budget {
    pub fn new(allowance: Allowance) -> Result<Self> {
        let mut budget = Self { allowance, credit: 0.0, step_seconds: 0.0, spent: 0.0, left_at: Instant::now() };
        budget.set_allowance(allowance).map(|()| budget)
    }

    /// The account stays as it stands.
    pub fn set_allowance(&mut self, allowance: Allowance) -> Result<()> {
        let (Allowance::PerCall(amount) | Allowance::Share(amount)) = allowance;
        require!(amount.is_finite() && amount >= 0.0, "a time budget must be finite and not negative, not {amount}");
        self.allowance = allowance;
        Ok(())
    }

    /// Seconds spent so far.
    pub fn spent(&self) -> f64 {
        self.spent
    }

    /// Counts the time of other work, such as taking a snapshot, against the account.
    pub fn charge<R>(&mut self, work: impl FnOnce() -> R) -> R {
        let start = Instant::now();
        let (result, taken) = (work(), start.elapsed());
        self.credit -= taken.as_secs_f64();
        self.spent += taken.as_secs_f64();
        self.left_at += taken;
        result
    }

    /// Runs `step` for as long as every rank has time, and returns how often. Collective: all ranks take the same
    /// number of steps. `step` must wait for its device, as [`Adam::step`](super::Adam::step) does.
    pub fn spend(&mut self, comm: &Comm, mut step: impl FnMut() -> Result<()>) -> Result<usize> {
        self.spend_while(comm, || step().map(|()| true))
    }

    /// As [`Self::spend`], until `step` returns false, which it must on every rank at once. Time left then is lost.
    pub fn spend_while(&mut self, comm: &Comm, mut step: impl FnMut() -> Result<bool>) -> Result<usize> {
        self.credit += match self.allowance {
            Allowance::PerCall(seconds) => seconds,
            Allowance::Share(share) => share * self.left_at.elapsed().as_secs_f64(),
        };
        self.left_at = Instant::now();
        let mut steps = 0;
        // Waiting for slower ranks to arrive is the simulation's time, not training's.
        let mut spare = comm.reduced(Reduction::Min, self.credit - self.step_seconds / 2.0)?;
        while spare > 0.0 {
            let before = self.spent;
            let goes_on = self.charge(&mut step)?;
            let taken = self.spent - before;
            self.step_seconds = if self.step_seconds == 0.0 { taken } else { 0.7 * self.step_seconds + 0.3 * taken };
            steps += 1;
            if !goes_on {
                self.credit = self.credit.min(0.0);
            }
            let own = self.credit - self.step_seconds / 2.0;
            spare = self.charge(|| comm.reduced(Reduction::Min, own))?;
        }
        Ok(steps)
    }
}
