//! A trained model, as files and streams hold it.

use std::fmt;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use sha2::{Digest, Sha256};

use super::architecture::{Architecture, Half};
use super::exact::ExactLayer;
use crate::nn::Archive;
use crate::{Error, Result};

/// More than the largest architecture needs.
const MOST_BYTES: usize = 64 << 20;

/// A refiner or an autoencoder, ready to compress with. Clones share it.
#[derive(Clone)]
pub struct Model(pub(super) Arc<Contents>);

pub(super) struct Contents {
    architecture: Architecture,
    pub constants: Constants,
    pub halves: [Vec<ExactLayer>; 2],
    id: ModelId,
    decoder: Vec<u8>,
    packed_decoder: OnceLock<Vec<u8>>,
}

/// Names a model in a stream: the first half of the SHA-256 of the file of its decoder alone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct ModelId(pub [u8; 16]);

/// The numbers around a network that are set from the data, not trained.
#[derive(Clone, Debug, PartialEq)]
pub struct Constants {
    /// A refiner's factor on the transform's step: a better decoder allows a coarser one.
    pub coarsening: f32,
    /// The unit of an autoencoder's field.
    pub deviation: f32,
    pub latent_step: f32,
    /// The unit of the moves that mend a refiner's misses, as a share of twice the bound.
    pub fix_step: f32,
    /// A refiner's factor on each feature, or the mean of each component of an autoencoder's field.
    pub per_channel: Vec<f32>,
}

impl Constants {
    pub fn save(&self, archive: &mut Archive) {
        let values = [&[self.coarsening, self.deviation, self.latent_step], &self.per_channel[..]].concat();
        archive.insert("constants", &[values.len()], &values);
        if self.fix_step != 1.0 {
            archive.insert("fix_step", &[1], &[self.fix_step]);
        }
    }

    pub fn load(architecture: Architecture, archive: &Archive) -> Result<Self> {
        let channels =
            if architecture.is_refiner() { architecture.decoder_inputs() } else { architecture.components() };
        let values: Vec<f32> = archive.get("constants", &[3 + channels])?;
        let fix_step = if archive.contains("fix_step") { archive.get("fix_step", &[1])?[0] } else { 1.0 };
        let sound = values.iter().all(|value| value.is_finite()) && values[..3].iter().all(|&value| value > 0.0);
        if !(sound && (1.0 / 1024.0..=1.0).contains(&fix_step)) {
            return Err(Error::corrupt("the model is damaged: its constants are out of range"));
        }
        Ok(Self {
            coarsening: values[0],
            deviation: values[1],
            latent_step: values[2],
            fix_step,
            per_channel: values[3..].to_vec(),
        })
    }
}

impl Model {
    pub(super) fn new(architecture: Architecture, constants: Constants, halves: [Vec<ExactLayer>; 2]) -> Result<Self> {
        for half in Half::BOTH {
            halves[half as usize]
                .iter()
                .zip(architecture.layers(half))
                .try_for_each(|(exact, layer)| exact.check(&layer))?;
        }
        let (id, decoder, packed_decoder) = Default::default();
        let mut contents = Contents { architecture, constants, halves, id, decoder, packed_decoder };
        contents.decoder = contents.archive(&[Half::Decoder]).to_bytes();
        contents.id.0.copy_from_slice(&Sha256::digest(&contents.decoder)[..16]);
        Ok(Self(Arc::new(contents)))
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let archive = Archive::from_bytes(bytes)?;
        let architecture: Architecture =
            archive.settings(if archive.kind() == "autoencoder" { "autoencoder" } else { "refiner" })?;
        architecture.check()?;
        let half = |half: Half| {
            let present = half == Half::Decoder || archive.contains(&half.name(0, "weights"));
            let layers = architecture.layers(half).into_iter().enumerate().filter(|_| present);
            layers.map(|(index, layer)| ExactLayer::load(&layer, half, index, &archive)).collect::<Result<_>>()
        };
        Self::new(architecture, Constants::load(architecture, &archive)?, [half(Half::Encoder)?, half(Half::Decoder)?])
    }

    /// An error names the file.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let bytes = std::fs::read(&path).map_err(Error::from);
        bytes.and_then(|bytes| Self::from_bytes(&bytes)).map_err(|error| error.context(path.as_ref().display()))
    }

    /// The file is complete and durable, or as it was.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<()> {
        crate::nn::write_durably(path.as_ref(), &self.to_bytes())
    }

    /// A safetensors file.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.0.archive(&Half::BOTH).to_bytes()
    }

    /// The file of the decoder alone, which is all that reading a stream needs.
    pub fn decoder_bytes(&self) -> &[u8] {
        &self.0.decoder
    }

    /// The decoder as a stream carries it.
    pub(crate) fn packed_decoder(&self) -> Result<&[u8]> {
        if self.0.packed_decoder.get().is_none() {
            let _ = self.0.packed_decoder.set(zstd::bulk::compress(&self.0.decoder, 3)?);
        }
        Ok(self.0.packed_decoder.get().expect("it has just been set"))
    }

    pub(crate) fn unpack(packed: &[u8]) -> Result<Self> {
        let bytes = zstd::bulk::decompress(packed, MOST_BYTES);
        Self::from_bytes(&bytes.map_err(|error| Error::corrupt(format!("the stream's model is damaged: {error}")))?)
    }

    pub fn id(&self) -> ModelId {
        self.0.id
    }

    pub fn architecture(&self) -> Architecture {
        self.0.architecture
    }

    pub fn constants(&self) -> &Constants {
        &self.0.constants
    }

    /// False for an autoencoder's decoder alone.
    pub fn can_compress(&self) -> bool {
        self.architecture().is_refiner() || !self.0.halves[Half::Encoder as usize].is_empty()
    }
}

impl Contents {
    fn archive(&self, halves: &[Half]) -> Archive {
        let mut archive = Archive::new(self.architecture.name(), &self.architecture);
        self.constants.save(&mut archive);
        for &half in halves {
            for (index, (exact, layer)) in
                self.halves[half as usize].iter().zip(self.architecture.layers(half)).enumerate()
            {
                exact.save(&layer, half, index, &mut archive);
            }
        }
        archive
    }
}

impl PartialEq for Model {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || (self.id(), &self.0.halves[0]) == (other.id(), &other.0.halves[0])
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} {}", self.architecture().name(), self.id())
    }
}

impl fmt::Display for ModelId {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{:032x}", u128::from_be_bytes(self.0))
    }
}

impl serde::Serialize for ModelId {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> serde::Deserialize<'de> for ModelId {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let number = u128::from_str_radix(&String::deserialize(deserializer)?, 16).map_err(serde::de::Error::custom)?;
        Ok(Self(number.to_be_bytes()))
    }
}
