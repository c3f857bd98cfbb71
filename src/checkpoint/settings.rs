//! What a solver asks of its checkpoints.

use std::path::PathBuf;

use crate::error::require;
use crate::{Bound, Effort, Execution, Result};

/// When checkpoints are written, and how many are kept. Rank 0's schedule holds for all.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// Saves at each multiple of this step, or at the first call after it.
    pub every_steps: Option<u64>,
    /// Saves once this much wall time has passed since the last time.
    pub every_seconds: Option<f64>,
    /// The job's time limit, counted from `open`. One checkpoint is made durable shortly before it.
    pub wall_seconds: Option<f64>,
    /// Deletes all but this many checkpoints. By default nothing is deleted.
    pub keep: Option<usize>,
    /// A TOML file that overrides the schedule and the bounds; by default `eddypack.toml` in the directory, if any.
    pub overrides: Option<PathBuf>,
    pub effort: Effort,
    /// Only restarts. The directory is not created or locked, so another job may be writing to it.
    pub read_only: bool,
    /// Trains a refiner for each field that can have one, for this many seconds in all for each second of the
    /// solver's, and uses it once it helps.
    pub train: Option<f64>,
    pub execution: Execution,
}

impl Settings {
    pub(super) fn check(&self) -> Result<()> {
        for (name, seconds) in [("every_seconds", self.every_seconds), ("wall_seconds", self.wall_seconds)] {
            let seconds = seconds.unwrap_or(1.0);
            require!(seconds > 0.0 && seconds.is_finite(), "`{name}` must be positive and finite, not {seconds}");
        }
        require!(self.every_steps != Some(0), "`every_steps` must be at least 1");
        let train = self.train.unwrap_or(1.0);
        require!(train > 0.0 && train.is_finite(), "`train` must be positive and finite, not {train}");
        require!(self.keep != Some(0), "`keep` must be at least 1");
        Ok(())
    }
}

/// Where an array lies in its field, and how the field is stored. All but `start` is the same on every rank.
#[derive(Clone, Debug, PartialEq)]
pub struct Variable {
    /// Empty if the array is the whole field.
    pub global_shape: Vec<usize>,
    /// The array's first cell that is no ghost, counting from zero. Empty means the grid's first.
    pub start: Vec<usize>,
    pub bound: Bound,
    /// A value that marks missing cells.
    pub fill: Option<f64>,
    pub spacing: [f64; 3],
    /// The position of the grid's first cell.
    pub origin: [f64; 3],
}

impl Variable {
    /// A field that lies in one array on one rank.
    pub fn whole(bound: Bound) -> Self {
        Self::part(&[], &[], bound)
    }

    /// One box of a larger field.
    pub fn part(global_shape: &[usize], start: &[usize], bound: Bound) -> Self {
        let (global_shape, start) = (global_shape.to_vec(), start.to_vec());
        Self { global_shape, start, bound, fill: None, spacing: [1.0; 3], origin: [0.0; 3] }
    }
}
