//! A network in training: its weights and optimiser, and the last state in which it was sound.

use super::examples::Example;
use super::{Kind, Training};
use crate::error::require;
use crate::nn::networks::{Architecture, CORRECTION_GAIN, Constants, Half, Network, features};
use crate::nn::{Adam, Archive, Engine, Fold, Parameters, Tensor, Var};
use crate::{Error, ErrorKind, Result};

/// The kind of [`Archive`] that holds a trainer's state.
const STATE: &str = "training";
/// Training has blown up once its loss is this many times the larger of its first and an untrained network's error.
const BLOW_UP: f64 = 1000.0;
/// Each move that mends a miss is a spike in the derivatives, and the usual ones would undo all that λ gains. In steps
/// of this size, a cell ends just inside its bound.
const GENTLE_FIX_STEP: f32 = 1.0 / 32.0;

pub(super) struct Learner {
    pub network: Network,
    pub constants: Constants,
    pub now: State,
    /// The last state whose loss was in line with those before it.
    pub good: State,
}

#[derive(Clone)]
pub(super) struct State {
    pub parameters: Parameters,
    pub adam: Adam,
    /// The recent largest value in each layer's input channels, which sets their scales as integers.
    pub peaks: Vec<f32>,
    /// The first loss and a running mean, both over an untrained network's error.
    pub losses: [f32; 2],
}

/// One rank's share of a step.
pub(super) struct Pass {
    pub gradient: Tensor,
    /// One, the relative loss, and the four [`Terms`](super::Terms).
    pub sums: [f64; 6],
    /// Empty on most steps.
    pub peaks: Vec<f64>,
}

impl Learner {
    pub fn new(
        training: &Training,
        architecture: Architecture,
        mut constants: Constants,
        engine: &Engine,
    ) -> Result<Self> {
        let (network, mut parameters) = Network::new(architecture, training.seed, engine)?;
        if !architecture.is_refiner() && !training.random_start {
            network.start_interpolating(&mut parameters)?;
        }
        // An autoencoder has the paper's optimiser, and too many weights to turn on the host.
        let optimiser = if architecture.is_refiner() { Adam::in_eigenbases } else { Adam::new };
        if architecture.is_refiner() {
            constants.fix_step = if training.loss.has_physics() { GENTLE_FIX_STEP } else { 1.0 };
        }
        let (adam, peaks) = (optimiser(training.optimiser(), &parameters)?, vec![0.0; network.input_channels()]);
        let now = State { parameters, adam, peaks, losses: [0.0; 2] };
        Ok(Self { network, constants, good: now.clone(), now })
    }

    pub fn save(&self) -> Result<Archive> {
        let mut archive = Archive::new(STATE, &self.network.architecture());
        self.constants.save(&mut archive);
        archive.insert("peaks", &[self.now.peaks.len()], &self.now.peaks);
        archive.insert("losses", &[2], &self.now.losses);
        self.now.parameters.save(&mut archive).and(self.now.adam.save("adam", &mut archive)).map(|()| archive)
    }

    pub fn load(training: &Training, archive: &Archive, engine: &Engine) -> Result<Self> {
        let architecture: Architecture = archive.settings(STATE)?;
        let wanted = training.architecture(architecture.components());
        require!(architecture == wanted, "the saved training state is of {architecture:?}, not {wanted:?}");
        let mut learner = Self::new(training, architecture, Constants::load(architecture, archive)?, engine)?;
        let now = &mut learner.now;
        now.parameters.load(archive).and(now.adam.load("adam", archive))?;
        now.peaks = archive.get("peaks", &[now.peaks.len()])?;
        now.losses.copy_from_slice(&archive.get("losses", &[2])?);
        learner.good = learner.now.clone();
        Ok(learner)
    }

    /// Peaks change quickly only at first.
    fn watches_peaks(&self) -> bool {
        self.now.adam.steps() < 64 || self.now.adam.steps().is_multiple_of(4)
    }

    /// The share of a rank that has nothing to train on.
    pub fn idle(&self) -> Result<Pass> {
        let (flat, peaks) = (self.now.parameters.flat(), if self.watches_peaks() { self.now.peaks.len() } else { 0 });
        Ok(Pass { gradient: flat.engine().zeros(flat.shape())?, sums: [0.0; 6], peaks: vec![0.0; peaks] })
    }

    pub fn differentiate(&self, training: &Training, batch: &Example) -> Result<Pass> {
        let (variables, given, mut peaks) =
            (self.now.parameters.variables(), Var::from(batch.given.clone()), Vec::new());
        let mut run = |half, x| {
            self.network.run(half, &variables, x, |input| {
                peaks.extend(self.watches_peaks().then(|| input.fold_channels(Fold::Peak)).transpose()?);
                Ok(())
            })
        };
        let decoded = if training.kind == Kind::Refiner {
            let scales = &self.constants.per_channel;
            let features = features(&batch.given, Some(&batch.given.engine().tensor(&[scales.len()], scales)?))?;
            run(Half::Decoder, features.into())?.scale(CORRECTION_GAIN)?.add(&given)?
        } else {
            run(Half::Encoder, given).and_then(|latent| run(Half::Decoder, latent))?
        };
        let (loss, terms) = training.loss.between(&batch.truth, &decoded, batch.unit)?;
        let relative = terms.total / (batch.untrained * batch.unit * batch.unit);
        let peaks = if peaks.is_empty() {
            Vec::new()
        } else {
            Tensor::concat(&peaks.iter().collect::<Vec<_>>(), 0)?.to_vec()?
        };
        Ok(Pass {
            gradient: variables.gradient(&loss.scale(batch.untrained.recip() as f32)?)?,
            sums: [1.0, relative, terms.total, terms.mse, terms.divergence, terms.enstrophy],
            peaks: peaks.into_iter().map(f64::from).collect(),
        })
    }

    /// `loss` and `peaks` are those of the weights before the step.
    pub fn advance(&mut self, gradient: &Tensor, loss: f64, peaks: &[f64]) -> Result<()> {
        let now = &mut self.now;
        if now.adam.steps() == 0 {
            (now.losses, self.good.losses) = ([loss as f32; 2], [loss as f32; 2]);
        }
        if loss.is_nan() || loss > BLOW_UP * f64::from(now.losses[0].max(1.0)) {
            let message = format!(
                "training diverged at step {}: the loss is {loss:.3e} times an untrained network's error",
                now.adam.steps() + 1
            );
            return Err(Error::new(ErrorKind::Diverged, message));
        }
        now.peaks.iter_mut().zip(peaks).for_each(|(kept, &peak)| *kept = (0.98 * *kept).max(peak as f32));
        now.losses[1] += 0.05 * (loss as f32 - now.losses[1]);
        // The usual loss may creep up as the flow changes, but may not leap.
        if loss as f32 <= 2.0 * self.good.losses[1] {
            self.good = now.clone();
        }
        now.adam.step(&mut now.parameters, gradient).map(drop)
    }
}
