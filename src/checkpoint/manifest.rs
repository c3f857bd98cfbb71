//! What a checkpoint says about itself: its manifest, and the index of each node's file.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::ValueType;
use crate::error::require;
use crate::field::MAX_COMPONENTS;
use crate::{Bound, Error, ErrorKind, Layout, Region, Result};

const MAGIC: &str = "eddypack checkpoint ";
const VERSION: u64 = 1;

/// A number that is stored and compared as its bits.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Exact(pub f64);

impl PartialEq for Exact {
    fn eq(&self, other: &Self) -> bool {
        self.0.to_bits() == other.0.to_bits()
    }
}

impl From<Exact> for String {
    fn from(number: Exact) -> Self {
        format!("{:016x}", number.0.to_bits())
    }
}

impl TryFrom<String> for Exact {
    type Error = std::num::ParseIntError;

    fn try_from(digits: String) -> Result<Self, Self::Error> {
        u64::from_str_radix(&digits, 16).map(|bits| Self(f64::from_bits(bits)))
    }
}

/// One of the user's named values.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Value {
    Real(Exact),
    Integer(i64),
    Text(String),
}

impl From<f64> for Value {
    fn from(value: f64) -> Self {
        Self::Real(Exact(value))
    }
}

impl From<i64> for Value {
    fn from(value: i64) -> Self {
        Self::Integer(value)
    }
}

impl From<&str> for Value {
    fn from(value: &str) -> Self {
        Self::Text(value.to_owned())
    }
}

impl std::fmt::Display for Value {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Real(value) => write!(f, "{:?}", value.0),
            Self::Integer(value) => write!(f, "{value}"),
            Self::Text(value) => write!(f, "{value:?}"),
        }
    }
}

/// What all ranks must agree on about a field.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Description {
    #[serde(rename = "type")]
    pub value_type: ValueType,
    pub components: usize,
    pub shape: Vec<usize>,
    #[serde(with = "exact_bound")]
    pub bound: Bound,
    pub fill: Option<Exact>,
    pub spacing: [Exact; 3],
    pub origin: [Exact; 3],
}

impl Description {
    /// The size of the whole field's values.
    pub fn bytes(&self) -> u64 {
        let cell = (self.components * self.value_type.size()) as u64;
        cell.saturating_mul(Region::whole(&self.shape).cells() as u64)
    }

    /// How many real components carry the field.
    pub fn carriers(&self) -> usize {
        self.components * self.value_type.parts()
    }

    /// The type, components and shape, in words.
    pub fn form(&self) -> String {
        format!("{} component(s) of {} on a grid of {:?}", self.components, self.value_type, self.shape)
    }

    pub(super) fn check(&self) -> Result<()> {
        require!((1..=MAX_COMPONENTS).contains(&self.components), "a field has 1 to 2^20 components");
        let is_exact = self.bound == Bound::Lossless;
        require!(is_exact || !self.value_type.is_integer(), "integers are stored without loss, and take no bound");
        Layout::c_order(self.value_type.carrier(), &self.shape).and(self.bound.check())
    }
}

mod exact_bound {
    use serde::{Deserializer, Serializer};

    use super::*;

    #[derive(Serialize, Deserialize)]
    #[serde(rename_all = "lowercase")]
    enum Stored {
        Lossless,
        Absolute(Exact),
        Relative(Exact),
        Pointwise(Exact),
        Psnr(Exact),
        Ratio(Exact),
        Size(u64),
    }

    pub fn serialize<S: Serializer>(bound: &Bound, serializer: S) -> Result<S::Ok, S::Error> {
        let stored = match *bound {
            Bound::Lossless => Stored::Lossless,
            Bound::Absolute(value) => Stored::Absolute(Exact(value)),
            Bound::Relative(value) => Stored::Relative(Exact(value)),
            Bound::Pointwise(value) => Stored::Pointwise(Exact(value)),
            Bound::Psnr(value) => Stored::Psnr(Exact(value)),
            Bound::Ratio(value) => Stored::Ratio(Exact(value)),
            Bound::Size(bytes) => Stored::Size(bytes),
        };
        stored.serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Bound, D::Error> {
        Ok(match Stored::deserialize(deserializer)? {
            Stored::Lossless => Bound::Lossless,
            Stored::Absolute(value) => Bound::Absolute(value.0),
            Stored::Relative(value) => Bound::Relative(value.0),
            Stored::Pointwise(value) => Bound::Pointwise(value.0),
            Stored::Psnr(value) => Bound::Psnr(value.0),
            Stored::Ratio(value) => Bound::Ratio(value.0),
            Stored::Size(bytes) => Bound::Size(bytes),
        })
    }
}

/// A field as it was saved.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SavedField {
    #[serde(flatten)]
    pub description: Description,
    /// Whether it held a NaN or an infinity, other than its fill value.
    pub non_finite: bool,
    pub stored_bytes: u64,
    /// The model that its streams name, whose file lies beside the manifest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<crate::ModelId>,
    /// The model's part of `stored_bytes`: zero unless this is the first checkpoint to need it.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub model_bytes: u64,
}

fn is_zero(bytes: &u64) -> bool {
    *bytes == 0
}

impl SavedField {
    pub fn ratio(&self) -> f64 {
        self.description.bytes() as f64 / self.stored_bytes as f64
    }
}

/// A checkpoint's table of contents. It grows with the fields and the nodes, not with the ranks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    pub version: u64,
    pub step: i64,
    pub time: Exact,
    /// How many ranks wrote it.
    pub ranks: usize,
    pub fields: BTreeMap<String, SavedField>,
    pub values: BTreeMap<String, Value>,
    pub(super) files: Vec<NodeFile>,
}

/// Enough about a node's file to tell who needs it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NodeFile {
    /// The index ends the file.
    pub index: Extent,
    /// A box of three dimensions around all its cells.
    pub hull: Option<Region>,
    /// The lowest and highest rank that has opaque bytes in it.
    pub ranks: Option<[usize; 2]>,
}

/// Some of a file's bytes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Extent {
    pub offset: u64,
    pub bytes: u64,
    pub crc32: u32,
}

impl Extent {
    pub fn of(bytes: &[u8], offset: u64) -> Self {
        Self { offset, bytes: bytes.len() as u64, crc32: crc32fast::hash(bytes) }
    }

    pub fn end(&self) -> u64 {
        self.offset.saturating_add(self.bytes)
    }
}

/// An entry of a node's index.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Piece {
    pub name: String,
    pub rank: usize,
    /// A box of the field of that name, or none for the rank's opaque bytes.
    #[serde(rename = "box")]
    pub region: Option<Region>,
    #[serde(flatten)]
    pub extent: Extent,
}

impl Manifest {
    pub(super) fn new(step: i64, time: f64, ranks: usize, values: BTreeMap<String, Value>) -> Self {
        Self { version: VERSION, step, time: Exact(time), ranks, fields: BTreeMap::new(), values, files: Vec::new() }
    }

    /// How many data files there are: one for each node.
    pub fn data_files(&self) -> usize {
        self.files.len()
    }

    /// The size of the data files, and of the models that no earlier checkpoint had.
    pub fn stored_bytes(&self) -> u64 {
        let models = self.fields.values().map(|field| field.model_bytes);
        self.files.iter().map(|file| file.index.end()).chain(models).fold(0, u64::saturating_add)
    }

    /// The size of the fields' values.
    pub fn field_bytes(&self) -> u64 {
        self.fields.values().fold(0, |sum, field| field.description.bytes().saturating_add(sum))
    }

    pub(super) fn to_bytes(&self) -> Vec<u8> {
        let json = serde_json::to_string(self).expect("every key is text") + "\n";
        format!("{MAGIC}{:08x}\n{json}", crc32fast::hash(json.as_bytes())).into_bytes()
    }

    pub(super) fn from_bytes(bytes: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct AnyVersion {
            version: u64,
        }
        let (first_line, json) = bytes.split_at(bytes.len().min(MAGIC.len() + 9));
        if first_line != format!("{MAGIC}{:08x}\n", crc32fast::hash(json)).as_bytes() {
            return Err(Error::corrupt("it is damaged: its checksum does not match"));
        }
        let AnyVersion { version } = parse(json)?;
        if version > VERSION {
            let message = format!("it has format version {version}, but this release reads up to {VERSION}");
            return Err(Error::new(ErrorKind::NewerFormat, message));
        }
        let manifest: Self = parse(json)?;
        let is_box = |hull: &Region| hull.start.len() == 3 && hull.shape.len() == 3;
        let sound = manifest.fields.values().all(|field| field.description.check().is_ok())
            && manifest.files.iter().all(|file| file.hull.as_ref().is_none_or(is_box));
        sound.then_some(manifest).ok_or_else(|| Error::corrupt("it is damaged: it describes an impossible field"))
    }
}

pub fn parse<T: serde::de::DeserializeOwned>(json: &[u8]) -> Result<T> {
    serde_json::from_slice(json).map_err(|error| Error::corrupt(format!("it is damaged: {error}")))
}
