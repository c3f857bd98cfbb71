//! The 5,051 weights of the steering network, and their files.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::cell::{CELL_OUTPUTS, EDGE_OUTPUTS, WIDTH};
use crate::nn::{Archive, Engine, Init, Initialiser, Parameters, write_durably};
use crate::{Error, Execution, Result};

const KIND: &str = "reconstruction";
/// Far more than any model of eddypack's, so that a file of something else is refused quickly.
const MAX_FILE_BYTES: u64 = 1 << 27;
/// The network's outputs that are coordinates. They enter squared, so zero would be a saddle point.
const COORDINATES: usize = 9;

/// A trained steering network.
#[derive(Clone, Debug, PartialEq)]
pub struct Model(Archive);

impl Model {
    /// The model that `eddypack train reconstruction` makes with its defaults.
    pub fn pretrained() -> Self {
        Self::from_bytes(include_bytes!("../../../models/reconstruction.safetensors"))
            .expect("the shipped model is valid")
    }

    /// Reads a model file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let model = Self(Archive::from_bytes(bytes)?);
        model.0.settings::<serde::de::IgnoredAny>(KIND)?;
        model.on(&Engine::cpu(&Execution { threads: Some(1), ..Execution::default() })?).map(|_| model)
    }

    pub fn read(path: &Path) -> Result<Self> {
        let mut bytes = Vec::new();
        let read = File::open(path).and_then(|file| file.take(MAX_FILE_BYTES).read_to_end(&mut bytes));
        read.map_err(Error::from).and_then(|_| Self::from_bytes(&bytes)).map_err(|error| error.context(path.display()))
    }

    /// Replaces the file in one step.
    pub fn write(&self, path: &Path) -> Result<()> {
        write_durably(path, &self.to_bytes())
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        self.0.to_bytes()
    }

    /// `origin` tells readers of the file how the model was made.
    pub(super) fn of(parameters: &Parameters, origin: &impl serde::Serialize) -> Result<Self> {
        let mut archive = Archive::new(KIND, origin);
        parameters.save(&mut archive).map(|()| Self(archive))
    }

    pub(crate) fn on(&self, engine: &Engine) -> Result<Parameters> {
        let mut parameters = untrained(engine, 0)?;
        parameters.load(&self.0).map(|()| parameters)
    }
}

/// Weights in the order of [`Weights`](super::cell::Weights), with heads that barely steer.
pub fn untrained(engine: &Engine, seed: u64) -> Result<Parameters> {
    let (mut weights, hidden, zero) = (Initialiser::new(seed), Init::fan_in(WIDTH), Init::Constant(0.0));
    for (name, biased) in [("embed", true), ("own", true), ("pooled", false), ("out", false)] {
        weights.add(format!("{name}.weight"), &[WIDTH, WIDTH], hidden);
        if biased {
            weights.add(format!("{name}.bias"), &[WIDTH], hidden);
        }
    }
    let edge = weights.add("edge.weight", &[EDGE_OUTPUTS, WIDTH], Init::Normal(0.003));
    weights.values_mut(edge)[COORDINATES * WIDTH..].fill(0.0);
    weights.add("edge.bias", &[EDGE_OUTPUTS], zero);
    weights.add("cell.weight", &[CELL_OUTPUTS, WIDTH], zero);
    weights.add("cell.bias", &[CELL_OUTPUTS], zero);
    weights.finish(engine)
}
