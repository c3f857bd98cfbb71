//! Trained models in the codecs. A refiner corrects the transform before its misses are mended, and an autoencoder's
//! decoded field is a reference for the predictor. Either way the bound is enforced after the network has run.

mod aid;
mod entry;
mod planes;

pub(super) use aid::Aid;
pub(super) use entry::Library;

use super::format::bits::Bits;
use crate::Result;
use crate::nn::networks::{Model, ModelId};

/// A model to compress with.
#[derive(Clone, Debug, PartialEq)]
pub struct UseModel {
    pub model: Model,
    /// The stream only names the model. Reading it then needs [`Compressor::add_model`](super::Compressor::add_model).
    pub apart: bool,
    /// Keeps the model even where the stream would be smaller without it.
    pub always: bool,
}

impl From<Model> for UseModel {
    fn from(model: Model) -> Self {
        Self { model, apart: false, always: false }
    }
}

/// The model that a stream needs.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct ModelInfo {
    pub id: ModelId,
    /// The decoder's share of the stream; zero if it is kept apart.
    pub decoder_bytes: u64,
    /// An autoencoder's latent; zero for a refiner.
    pub latent_bytes: u64,
}

/// What a directory says about its model.
#[derive(Clone, Debug, Default)]
pub struct Record {
    id: ModelId,
    /// Whether constant tiles take an autoencoder's decoded field, with no predictor after it.
    alone: bool,
    /// Empty if the model is kept apart.
    decoder: Vec<u8>,
    /// A stream of its own; empty for a refiner.
    latent: Vec<u8>,
}

impl Record {
    pub(super) fn transfer(record: &mut Option<Self>, bits: &mut Bits) -> Result<()> {
        if !bits.flag(record.is_some())? {
            return Ok(());
        }
        let record = record.get_or_insert_default();
        let byte = |bits: &mut Bits, byte: &mut u8| bits.fixed((*byte).into(), 8).map(|read| *byte = read as u8);
        record.id.0.iter_mut().try_for_each(|own| byte(bits, own))?;
        record.alone = bits.flag(record.alone)?;
        [&mut record.decoder, &mut record.latent].into_iter().try_for_each(|bytes| bits.list(bytes, usize::MAX, byte))
    }

    pub(super) fn info(&self) -> ModelInfo {
        ModelInfo { id: self.id, decoder_bytes: self.decoder.len() as u64, latent_bytes: self.latent.len() as u64 }
    }
}
