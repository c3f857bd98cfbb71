//! What describes the fields to reconstruct, and the choice of method.

use super::Variables;
use super::paper::Training;
use super::team::Block;
use crate::error::require;
use crate::{Execution, Field, Result};

/// The fields that a [`Reconstructor`](super::Reconstructor) works on. All but `start` and `execution` must be the same
/// on every rank.
#[derive(Clone, Copy, Debug)]
pub struct Setup {
    pub variables: Variables,
    /// The ratio of specific heats.
    pub gamma: f64,
    /// The sides of a cell, which only matter with two time levels. By default the grid's longest side is 1.
    pub spacing: Option<[f64; 3]>,
    /// This rank's first cell in the whole grid. The ranks' blocks must fill a box.
    pub start: [usize; 3],
    pub execution: Execution,
}

impl Default for Setup {
    fn default() -> Self {
        Self {
            variables: Variables::default(),
            gamma: 1.4,
            spacing: None,
            start: [0; 3],
            execution: Execution::default(),
        }
    }
}

impl Setup {
    pub(super) fn spacing(&self, whole: Block) -> [f64; 3] {
        self.spacing.unwrap_or([1.0 / f64::from(whole.shape.into_iter().fold(1, i32::max)); 3])
    }

    pub(super) fn check_gas(&self) -> Result<()> {
        let Self { gamma, spacing, .. } = *self;
        require!(gamma.is_finite() && gamma > 1.0, "gamma must be greater than 1, not {gamma}");
        let spacing = spacing.unwrap_or([1.0; 3]);
        require!(spacing.iter().all(|&dx| dx.is_normal() && dx > 0.0), "spacings must be positive, not {spacing:?}");
        Ok(())
    }

    /// The block that these fields cover, if they suit the setup and each other.
    pub(super) fn check(&self, fields: &[Field]) -> Result<Block> {
        let (components, shape) = (fields[0].components(), fields[0].shape());
        require!(
            self.variables == Variables::Plain || components == 5,
            "a gas has 5 components, but the field has {components}: other fields have plain variables"
        );
        for other in fields {
            let (count, extents) = (other.components(), other.shape());
            require!(
                (count, extents) == (components, shape),
                "one field has {components} components of {shape:?} cells, but another has {count} of {extents:?}"
            );
        }
        Block::new(self.start, shape)
    }
}

/// A way to reconstruct.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Method {
    /// Steered kriging attention. A second pass takes about 7% off the error.
    Steered { steering: Steering, passes: usize },
    /// The value of the nearest known point.
    Nearest,
    /// Local ordinary kriging of the 64 nearest known points.
    Kriging,
    /// One of the paper's networks, trained on the known points. It needs a gas at two time levels.
    Paper(Training),
}

/// Where the steered recipe's network comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Steering {
    /// The reconstructor's model, which is the shipped one until another is set or trained.
    Model,
    /// There is no network.
    Untrained,
    /// A new network is fitted to the known points alone.
    Fitted { steps: u64, seed: u64 },
}

impl Steering {
    pub const FITTING_STEPS: u64 = 800;
}

impl From<Steering> for Method {
    fn from(steering: Steering) -> Self {
        Self::Steered { steering, passes: 1 }
    }
}

impl Default for Method {
    fn default() -> Self {
        Steering::Model.into()
    }
}
