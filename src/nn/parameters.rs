//! A network's named weights, kept in one flat tensor so that a step is one kernel and one message.

use std::ops::Index;
use std::sync::Arc;

use super::{Archive, Engine, Tensor, Var};
use crate::Result;
use crate::error::require;

/// Names one of a network's weight tensors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parameter(usize);

/// How weights start.
#[derive(Clone, Copy, Debug)]
pub enum Init {
    Constant(f32),
    /// Between minus and plus this.
    Uniform(f32),
    /// With this standard deviation.
    Normal(f32),
}

impl Init {
    /// PyTorch's default for dense layers and convolutions.
    pub fn fan_in(inputs: usize) -> Self {
        Self::Uniform((inputs as f32).sqrt().recip())
    }

    pub fn glorot(inputs: usize, outputs: usize) -> Self {
        Self::Uniform((6.0 / (inputs + outputs) as f32).sqrt())
    }
}

struct Entry {
    name: String,
    shape: Vec<usize>,
    offset: usize,
}

/// Declares weights and draws their first values. A seed gives the same ones on every rank and device.
pub struct Initialiser {
    random: fastrand::Rng,
    entries: Vec<Entry>,
    values: Vec<f32>,
}

impl Initialiser {
    pub fn new(seed: u64) -> Self {
        Self { random: fastrand::Rng::with_seed(seed), entries: Vec::new(), values: Vec::new() }
    }

    pub fn add(&mut self, name: impl Into<String>, shape: &[usize], init: Init) -> Parameter {
        self.entries.push(Entry { name: name.into(), shape: shape.to_vec(), offset: self.values.len() });
        let random = &mut self.random;
        self.values.extend((0..shape.iter().product()).map(|_: usize| match init {
            Init::Constant(value) => value,
            Init::Uniform(limit) => limit * (2.0 * random.f32() - 1.0),
            Init::Normal(deviation) => {
                deviation * (-2.0 * (1.0 - random.f32()).ln()).sqrt() * (std::f32::consts::TAU * random.f32()).cos()
            }
        }));
        Parameter(self.entries.len() - 1)
    }

    /// The first values of a parameter, to be set by hand.
    pub fn values_mut(&mut self, parameter: Parameter) -> &mut [f32] {
        let entry = &self.entries[parameter.0];
        &mut self.values[entry.offset..][..entry.shape.iter().product()]
    }

    pub fn finish(self, engine: &Engine) -> Result<Parameters> {
        Ok(Parameters { entries: self.entries.into(), flat: engine.tensor(&[self.values.len()], &self.values)? })
    }
}

/// A clone costs nothing, and keeps the values that it had.
#[derive(Clone)]
pub struct Parameters {
    entries: Arc<[Entry]>,
    flat: Tensor,
}

impl Parameters {
    /// All values, in the order of their declaration and without gaps.
    pub fn flat(&self) -> &Tensor {
        &self.flat
    }

    pub fn set_flat(&mut self, flat: Tensor) -> Result<()> {
        self.flat = flat.reshape(self.flat.shape())?;
        Ok(())
    }

    pub(super) fn shapes(&self) -> impl Iterator<Item = &[usize]> {
        self.entries.iter().map(|entry| &entry.shape[..])
    }

    pub fn get(&self, parameter: Parameter) -> Tensor {
        let entry = &self.entries[parameter.0];
        self.flat.part(entry.offset, &entry.shape).expect("entries lie inside the flat tensor")
    }

    /// For a pass whose gradient is wanted.
    pub fn variables(&self) -> Variables {
        self.wrapped(Var::variable)
    }

    /// For a pass that records nothing.
    pub fn constants(&self) -> Variables {
        self.wrapped(Var::from)
    }

    fn wrapped(&self, wrap: fn(Tensor) -> Var) -> Variables {
        Variables((0..self.entries.len()).map(|index| wrap(self.get(Parameter(index)))).collect())
    }

    /// Puts each tensor in the archive under its name.
    pub fn save(&self, archive: &mut Archive) -> Result<()> {
        let values = self.flat.to_vec()?;
        for Entry { name, shape, offset } in self.entries.iter() {
            archive.insert(name, shape, &values[*offset..][..shape.iter().product()]);
        }
        Ok(())
    }

    /// Takes each tensor from the archive, where it must have the same shape.
    pub fn load(&mut self, archive: &Archive) -> Result<()> {
        let tensors = self.entries.iter().map(|entry| archive.get(&entry.name, &entry.shape));
        let values: Vec<f32> = tensors.collect::<Result<Vec<_>>>()?.concat();
        require!(values.iter().all(|value| value.is_finite()), "the model has weights that are not finite");
        self.set_flat(self.flat.engine().tensor(&[values.len()], &values)?)
    }
}

/// The weights of one pass, indexed by [`Parameter`].
pub struct Variables(Vec<Var>);

impl Variables {
    /// The gradient of a loss, laid out as [`Parameters::flat`]. It may be taken for several losses of one pass.
    pub fn gradient(&self, loss: &Var) -> Result<Tensor> {
        let gradients = loss.gradients(&self.0.iter().collect::<Vec<_>>())?;
        let flat =
            gradients.iter().map(|gradient| gradient.reshape(&[gradient.count()])).collect::<Result<Vec<_>>>()?;
        Tensor::concat(&flat.iter().collect::<Vec<_>>(), 0)
    }
}

impl Index<Parameter> for Variables {
    type Output = Var;

    fn index(&self, parameter: Parameter) -> &Var {
        &self.0[parameter.0]
    }
}
