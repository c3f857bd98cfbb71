//! The optimiser.

use serde::{Deserialize, Serialize};

use super::eigenbases::Eigenbases;
use super::{Archive, Binary, Fold, KERNELS, Parameters, Tensor};
use crate::comm::{Comm, Reduction};
use crate::device::Processor;
use crate::device::cuda::{Launch, arguments};
use crate::error::require;
use crate::{Error, ErrorKind, Result};

/// Eigenbases are found anew after this many steps.
const REFRESH_STEPS: u64 = 10;

/// How the learning rate changes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Schedule {
    Constant,
    /// Rises over `warm_up` steps, stays level, and falls linearly to zero over the last `decay` share of `steps`.
    Trapezoid {
        warm_up: u64,
        steps: u64,
        decay: f32,
    },
    /// For a run of unknown length: rises over `warm_up` steps, and falls as the inverse square root after `level`.
    Open {
        warm_up: u64,
        level: u64,
    },
}

impl Schedule {
    /// The factor on the rate at a step, counted from zero.
    pub fn factor(self, step: u64) -> f32 {
        let rising = |warm_up: u64| ((step + 1) as f32 / warm_up.max(1) as f32).min(1.0);
        match self {
            Self::Constant => 1.0,
            Self::Trapezoid { warm_up, steps, decay } => {
                rising(warm_up).min(steps.saturating_sub(step) as f32 / (decay * steps as f32))
            }
            Self::Open { warm_up, level } => rising(warm_up).min((level as f32 / (step + 1) as f32).sqrt()),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct AdamSettings {
    pub rate: f32,
    pub betas: [f32; 2],
    pub epsilon: f32,
    /// A longer gradient is shortened to this norm.
    pub clip: Option<f32>,
    pub schedule: Schedule,
}

impl AdamSettings {
    /// PyTorch's defaults.
    pub fn new(rate: f32) -> Self {
        Self { rate, betas: [0.9, 0.999], epsilon: 1e-8, clip: None, schedule: Schedule::Constant }
    }
}

/// Kingma and Ba's optimiser. A clone costs little, and keeps the state that it had.
#[derive(Clone)]
pub struct Adam {
    pub settings: AdamSettings,
    steps: u64,
    /// The running means of the gradient and of its square.
    moments: Tensor,
    /// The coordinates of the moments, if not the weights' own.
    bases: Option<Eigenbases>,
}

/// `cuda/tensor.cu` mirrors this.
#[derive(Clone, Copy)]
#[repr(C)]
struct Update {
    shortening: f32,
    betas: [f32; 2],
    rate: f32,
    second_correction: f32,
    epsilon: f32,
}

impl Update {
    /// Returns the new values, and replaces the moments.
    fn apply(&self, old: &Tensor, gradient: &Tensor, earlier: &mut Tensor) -> Result<Tensor> {
        let (count, Self { betas, epsilon, .. }) = (old.count(), *self);
        let (mut new, mut moments) = (old.engine().output(&[count])?, old.engine().output(&[2, count])?);
        match old.engine().processor() {
            Processor::Cpu(cpu) => {
                let ((means, squares), earlier) = (moments.host_mut().split_at_mut(count), earlier.host());
                let (new, old, gradient) =
                    (&mut new.host_mut()[..count], &old.host()[..count], &gradient.host()[..count]);
                cpu.simd(
                    #[inline(always)]
                    || {
                        for i in 0..count {
                            let g = gradient[i] * self.shortening;
                            means[i] = betas[0] * earlier[i] + (1.0 - betas[0]) * g;
                            squares[i] = betas[1] * earlier[count + i] + (1.0 - betas[1]) * g * g;
                            let spread = (squares[i] * self.second_correction).sqrt() + epsilon;
                            new[i] = old[i] - self.rate * means[i] / spread;
                        }
                    },
                );
            }
            Processor::Gpu(gpu) => {
                let [a, b, c, d, e] = [old, gradient, &*earlier, &new, &moments].map(Tensor::address);
                let launch = Launch::linear(count.div_ceil(256), 256);
                // SAFETY: each tensor holds `count` values, or twice as many for moments.
                unsafe { gpu.launch(&KERNELS, c"adam", launch, arguments![a, b, c, d, e, count, *self])? };
            }
        }
        *earlier = moments;
        Ok(new)
    }
}

impl Adam {
    pub fn new(settings: AdamSettings, parameters: &Parameters) -> Result<Self> {
        require!(settings.rate.is_finite() && settings.rate > 0.0, "the learning rate must be positive and finite");
        let flat = parameters.flat();
        Ok(Self { settings, steps: 0, moments: flat.engine().zeros(&[2, flat.count()])?, bases: None })
    }

    /// Works in the eigenbases of each tensor's gradients, which suits a small network on smooth fields.
    pub fn in_eigenbases(settings: AdamSettings, parameters: &Parameters) -> Result<Self> {
        Ok(Self { bases: Some(Eigenbases::new(parameters)), ..Self::new(settings, parameters)? })
    }

    /// The steps taken so far.
    pub fn steps(&self) -> u64 {
        self.steps
    }

    /// Returns the gradient's norm. If that is not finite, it fails with [`ErrorKind::Diverged`] and changes nothing.
    pub fn step(&mut self, parameters: &mut Parameters, gradient: &Tensor) -> Result<f32> {
        let (old, AdamSettings { rate, betas, epsilon, clip, schedule }) = (parameters.flat(), self.settings);
        let count = old.count();
        require!([gradient.count(), self.moments.channels()] == [count; 2], "the gradient is of other parameters");
        old.check_beside(gradient).and(old.check_beside(&self.moments))?;
        let norm = gradient.fold_all(Fold::SumOfSquares)?.item()?.sqrt();
        if !norm.is_finite() {
            let message = format!("training diverged at step {}: the gradient is {norm}", self.steps + 1);
            return Err(Error::new(ErrorKind::Diverged, message));
        }
        let [first, second] = betas.map(|beta| (1.0 - f64::from(beta).powf((self.steps + 1) as f64)) as f32);
        let update = Update {
            shortening: clip.map_or(1.0, |clip| (clip / (norm + 1e-6)).min(1.0)),
            betas,
            rate: rate * schedule.factor(self.steps) / first,
            second_correction: 1.0 / second,
            epsilon,
        };
        let new = match &mut self.bases {
            None => update.apply(old, gradient, &mut self.moments)?,
            Some(bases) => {
                let upload = |values: Vec<f32>| old.engine().tensor(&[count], &values);
                let turned = upload(bases.observe(&gradient.to_vec()?))?;
                let change = update.apply(&old.engine().zeros(&[count])?, &turned, &mut self.moments)?;
                let change = upload(bases.turn_back(&change.to_vec()?))?;
                if self.steps < REFRESH_STEPS || self.steps.is_multiple_of(REFRESH_STEPS) {
                    // The mean squares stay: each belongs to a rank among the eigenvalues.
                    let moments = self.moments.to_vec()?;
                    let moments = [&bases.refresh(&moments[..count]), &moments[count..]].concat();
                    self.moments = old.engine().tensor(&[2, count], &moments)?;
                }
                old.combine(Binary::Add, &change)?
            }
        };
        self.steps += 1;
        parameters.set_flat(new).map(|()| norm)
    }

    /// Puts the state in the archive, under names that start with `name`.
    pub fn save(&self, name: &str, archive: &mut Archive) -> Result<()> {
        archive.insert(&format!("{name}.moments"), self.moments.shape(), &self.moments.to_vec()?);
        archive.insert(&format!("{name}.steps"), &[1], &[self.steps]);
        self.bases.iter().for_each(|bases| bases.save(&format!("{name}.bases"), archive));
        Ok(())
    }

    pub fn load(&mut self, name: &str, archive: &Archive) -> Result<()> {
        let shape = self.moments.shape();
        self.moments = self.moments.engine().tensor(shape, &archive.get(&format!("{name}.moments"), shape)?)?;
        self.steps = archive.get(&format!("{name}.steps"), &[1])?[0];
        self.bases.iter_mut().try_for_each(|bases| bases.load(&format!("{name}.bases"), archive))
    }
}

/// The mean of every rank's gradient. A rank that failed to find its own passes its error, which all then return.
pub fn average_over(comm: &Comm, gradient: Result<Tensor>) -> Result<Tensor> {
    if comm.size() == 1 {
        return gradient;
    }
    let (gradient, values) = comm.agree(gradient.and_then(|gradient| Ok((gradient.clone(), gradient.to_vec()?))))?;
    let mut sums: Vec<_> = values.into_iter().map(f64::from).collect();
    comm.reduce(Reduction::Sum, &mut sums)?;
    let values: Vec<_> = sums.into_iter().map(|sum| (sum / comm.size() as f64) as f32).collect();
    comm.agree(gradient.engine().tensor(gradient.shape(), &values))
}
