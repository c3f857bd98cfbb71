//! What a user asks of a training run.

use super::Loss;
use crate::error::require;
use crate::nn::networks::{Architecture, LATENT_CELL};
use crate::nn::{AdamSettings, Schedule};
use crate::{Bound, Result};

/// Which network to train.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    /// Follows the transform's decoder, and raises its ratio.
    #[default]
    Refiner,
    /// The paper's network.
    Autoencoder,
    /// The paper's baseline, which takes one component at a time.
    Baseline,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Training {
    pub kind: Kind,
    /// The bound that a refiner will be used with.
    pub bound: Bound,
    pub loss: Loss,
    /// The learning rate falls to zero over this many steps. Without it, training can go on for ever.
    pub steps: Option<u64>,
    pub rate: f32,
    /// Each step takes `batch` boxes of up to `crop` cells along each axis, on every rank.
    pub batch: usize,
    pub crop: usize,
    /// A refiner's channels.
    pub width: usize,
    /// A refiner's gated blocks, or an autoencoder's residual blocks at each end.
    pub blocks: usize,
    /// A refiner's factor on the transform's step.
    pub coarsening: f32,
    /// Starts an autoencoder from random weights alone, as the paper does, with no interpolating path among them.
    pub random_start: bool,
    pub seed: u64,
    /// A cap on the memory of tensors. Snapshots get a quarter of it, and the oldest make way.
    pub memory_limit: Option<usize>,
}

impl Training {
    pub fn new(kind: Kind) -> Self {
        let (rate, crop, blocks) = match kind {
            Kind::Refiner => (1.5e-3, 24, 2),
            Kind::Autoencoder => (1e-4, 64, 0),
            Kind::Baseline => (1e-4, 64, 12),
        };
        let (bound, loss) = (Bound::Relative(1e-2), Loss::default());
        Self {
            kind,
            bound,
            loss,
            steps: None,
            rate,
            batch: 1,
            crop,
            width: 16,
            blocks,
            coarsening: 1.1,
            random_start: false,
            seed: 0,
            memory_limit: None,
        }
    }

    pub fn check(&self) -> Result<()> {
        let Self { batch, crop, coarsening, rate, .. } = *self;
        self.bound.check().and(self.loss.check()).and(self.architecture(3).check())?;
        let lossy =
            !matches!(self.bound, Bound::Lossless | Bound::Pointwise(_) | Bound::Absolute(0.0) | Bound::Relative(0.0));
        require!(lossy || self.kind != Kind::Refiner, "a refiner cannot serve a lossless or pointwise bound");
        require!(
            !(self.kind == Kind::Baseline && self.loss.has_physics()),
            "the baseline sees one component, so it has no lambda or beta"
        );
        require!(rate.is_finite() && rate > 0.0, "the learning rate must be positive and finite, not {rate}");
        require!(self.steps != Some(0), "training needs at least one step");
        require!((1..=1024).contains(&batch), "a batch has 1 to 1024 samples, not {batch}");
        require!(
            (LATENT_CELL..=1024).contains(&crop),
            "a crop has {LATENT_CELL} to 1024 cells along each axis, not {crop}"
        );
        require!((0.25..=4.0).contains(&coarsening), "the coarsening is 0.25 to 4, not {coarsening}");
        Ok(())
    }

    /// For fields of this many components.
    pub(super) fn architecture(&self, components: usize) -> Architecture {
        match self.kind {
            Kind::Refiner => Architecture::Refiner { components, width: self.width, blocks: self.blocks },
            Kind::Autoencoder => Architecture::Autoencoder { components, residual_blocks: self.blocks },
            Kind::Baseline => Architecture::Autoencoder { components: 1, residual_blocks: self.blocks },
        }
    }

    pub(super) fn optimiser(&self) -> AdamSettings {
        let schedule = match self.steps {
            Some(steps) => Schedule::Trapezoid { warm_up: (steps / 20).min(200), steps, decay: 2.0 / 3.0 },
            None => Schedule::Open { warm_up: 20, level: 800 },
        };
        AdamSettings { betas: [0.9, 0.99], clip: Some(1.0), schedule, ..AdamSettings::new(self.rate) }
    }
}
