//! What a field's components mean, and the units in which the methods see them.

use super::team::Team;
use crate::Result;
use crate::comm::Reduction;
use crate::error::require;

/// A plain component is scaled to this standard deviation, which is typical of the flows that models are trained on.
const PLAIN_SPREAD: f64 = 0.3;

/// What a field's components are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(u32)]
pub enum Variables {
    /// Any number of quantities of any kind.
    Plain,
    /// Density, u, v, w and pressure of an ideal gas.
    #[default]
    Primitive,
    /// Density, momentum and total energy of an ideal gas.
    Conserved,
}

/// Density, velocity and specific internal energy, or five plain components.
pub type State = [f32; 5];

impl Variables {
    /// Density, velocity and specific internal energy.
    #[inline(always)]
    pub fn to_state(self, values: [f64; 5], gamma: f64) -> [f64; 5] {
        let [density, x, y, z, last] = values;
        match self {
            Self::Plain => values,
            Self::Primitive => [density, x, y, z, last / ((gamma - 1.0) * density)],
            Self::Conserved => {
                let [u, v, w, energy] = [x, y, z, last].map(|amount| amount * density.recip());
                [density, u, v, w, energy - 0.5 * (u * u + v * v + w * w)]
            }
        }
    }

    /// The inverse of [`Variables::to_state`].
    #[inline(always)]
    pub fn of_state(self, state: [f64; 5], gamma: f64) -> [f64; 5] {
        let [density, u, v, w, energy] = state;
        match self {
            Self::Plain => state,
            Self::Primitive => [density, u, v, w, (gamma - 1.0) * density * energy],
            Self::Conserved => [1.0, u, v, w, energy + 0.5 * (u * u + v * v + w * w)].map(|amount| density * amount),
        }
    }

    /// The states of some of a block's cells. Fails on any that no flow can have.
    pub(super) fn states(self, gamma: f64, team: &Team, cells: &[u32], values: &[[f64; 5]]) -> Result<Vec<[f64; 5]>> {
        let mut states = Vec::with_capacity(values.len());
        for (&cell, &values) in cells.iter().zip(values) {
            let (state, at) = (self.to_state(values, gamma), || team.own.position(cell));
            require!(values.iter().all(|value| value.is_finite()), "cell {:?} has a value that is not finite", at());
            if self != Self::Plain {
                require!(values[0] > 0.0, "cell {:?} has the density {}, which is not positive", at(), values[0]);
                require!(state[4] > 0.0, "cell {:?} has a pressure that is not positive", at());
            }
            states.push(state);
        }
        Ok(states)
    }
}

/// Between the caller's values and states of order 1. `cuda/sparse.cuh` has the same layout.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Units {
    /// A state in the caller's units is this, plus `scale` times ours.
    offset: [f64; 5],
    pub scale: [f64; 5],
    pub gamma: f64,
    /// The least density and energy of a result.
    floors: [f32; 2],
    pub variables: Variables,
}

impl Units {
    /// For a gas, the known points' mean density and mean pressure over density become 1.
    pub fn fit(team: &Team, variables: Variables, gamma: f64, states: &[[f64; 5]]) -> Result<Self> {
        let (mean, deviation) = moments(team, states)?;
        let (offset, scale, floors) = if variables == Variables::Plain {
            (mean, deviation.map(|spread| if spread > 0.0 { spread / PLAIN_SPREAD } else { 1.0 }), [0.0; 2])
        } else {
            let heat = (gamma - 1.0) * mean[4];
            let least = |c: usize| states.iter().map(|state| state[c]).fold(f64::INFINITY, f64::min);
            let floors = team.reduced(Reduction::Min, [least(0) / mean[0], least(4) / heat])?;
            let scale = [mean[0], heat.sqrt(), heat.sqrt(), heat.sqrt(), heat];
            ([0.0; 5], scale, floors.map(|least| (0.5 * least).clamp(1e-30, 0.01) as f32))
        };
        require!(scale.iter().all(|scale| scale.is_finite()), "the known values are too large: their squares overflow");
        Ok(Self { offset, scale, gamma, floors, variables })
    }

    /// The nearest powers of 16 for a gas, which leave values that are already of order 1 as they are.
    pub fn roughly(self) -> Self {
        let [density, heat] = [0, 4].map(|c| 16f64.powf((self.scale[c].log2() / 4.0).round()));
        let floors =
            [self.floors[0] * (self.scale[0] / density) as f32, self.floors[1] * (self.scale[4] / heat) as f32];
        Self { scale: [density, heat.sqrt(), heat.sqrt(), heat.sqrt(), heat], floors, ..self }
    }

    pub fn ours(&self, state: [f64; 5]) -> [f64; 5] {
        std::array::from_fn(|c| (state[c] - self.offset[c]) / self.scale[c])
    }

    /// The caller's values for one of our states.
    #[inline(always)]
    pub fn theirs(&self, state: State) -> [f64; 5] {
        let state = std::array::from_fn(|c| f64::from(state[c]) * self.scale[c] + self.offset[c]);
        self.variables.of_state(state, self.gamma)
    }

    /// The size of a unit of each of the caller's variables.
    pub fn their_scales(&self) -> [f64; 5] {
        let [density, speed, _, _, heat] = self.scale;
        match self.variables {
            Variables::Plain => self.scale,
            Variables::Primitive => [density, speed, speed, speed, density * heat],
            Variables::Conserved => [1.0, speed, speed, speed, heat].map(|unit| density * unit),
        }
    }

    /// As [`Units::admissible`], for a state in the caller's units.
    pub fn floored(&self, mut state: [f64; 5]) -> [f64; 5] {
        for (c, floor) in [0, 4].into_iter().zip(self.floors).filter(|_| self.variables != Variables::Plain) {
            state[c] = state[c].max(f64::from(floor) * self.scale[c]);
        }
        state
    }

    #[inline(always)]
    pub fn admissible(&self, mut state: State) -> State {
        if self.variables != Variables::Plain {
            (state[0], state[4]) = (state[0].max(self.floors[0]), state[4].max(self.floors[1]));
        }
        state
    }
}

/// The mean and standard deviation of each component, over all ranks.
pub fn moments<T: Into<f64> + Copy>(team: &Team, values: &[[T; 5]]) -> Result<([f64; 5], [f64; 5])> {
    let [count] = team.reduced(Reduction::Sum, [values.len() as f64])?;
    let mean_of = |term: &dyn Fn([f64; 5]) -> [f64; 5]| -> Result<[f64; 5]> {
        let add = |sums: [f64; 5], terms: [f64; 5]| std::array::from_fn(|c| sums[c] + terms[c]);
        let sums = values.iter().map(|value| term(value.map(Into::into))).fold([0.0; 5], add);
        Ok(team.reduced(Reduction::Sum, sums)?.map(|sum| sum / count))
    };
    let mean = mean_of(&|value| value)?;
    Ok((mean, mean_of(&|value| std::array::from_fn(|c| (value[c] - mean[c]).powi(2)))?.map(f64::sqrt)))
}
