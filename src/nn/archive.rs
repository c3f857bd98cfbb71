//! Model files: safetensors, with a format version, a kind, settings and a checksum in the metadata.

use std::collections::{BTreeMap, HashMap};
use std::fs::{File, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use bytemuck::Pod;
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Error, ErrorKind, Result};

const FORMAT: u32 = 1;
/// All our metadata is under one key, since the order of several would vary from run to run.
const KEY: &str = "eddypack";

/// The contents of a model file. The same contents always give the same bytes.
#[derive(Clone, Debug, PartialEq)]
pub struct Archive {
    kind: String,
    /// JSON.
    settings: String,
    tensors: BTreeMap<String, Stored>,
}

#[derive(Clone, Debug, PartialEq)]
struct Stored {
    dtype: Dtype,
    shape: Vec<usize>,
    bytes: Vec<u8>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Label {
    format: u32,
    kind: String,
    settings: String,
    crc32: u32,
}

/// A type that an [`Archive`] holds.
pub trait Storable: Pod {
    const DTYPE: Dtype;
}

impl Storable for f32 {
    const DTYPE: Dtype = Dtype::F32;
}

impl Storable for i8 {
    const DTYPE: Dtype = Dtype::I8;
}

impl Storable for u64 {
    const DTYPE: Dtype = Dtype::U64;
}

fn damaged(why: impl std::fmt::Display) -> Error {
    Error::corrupt(format!("the model is damaged, or not one of eddypack's: {why}"))
}

/// Writes under a temporary name, and renames the file into place once it is on the disk.
pub(crate) fn write_durably(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || {
        let target = std::path::absolute(path)?;
        let directory = target.parent().unwrap_or(&target);
        let mut file = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(directory)?;
        file.write_all(bytes).and_then(|()| file.as_file().sync_all())?;
        file.persist(&target)?;
        File::open(directory)?.sync_all()
    };
    write().map_err(|error| Error::from(error).context(path.display()))
}

impl Archive {
    /// `settings` is whatever is needed to build the network again.
    pub fn new(kind: &str, settings: &impl Serialize) -> Self {
        let settings = serde_json::to_string(settings).expect("settings are plain data");
        Self { kind: kind.into(), settings, tensors: BTreeMap::new() }
    }

    pub fn kind(&self) -> &str {
        &self.kind
    }

    /// Fails unless the archive is of this kind.
    pub fn settings<T: DeserializeOwned>(&self, kind: &str) -> Result<T> {
        crate::error::require!(self.kind == kind, "the model is of kind {:?}, where {kind:?} is needed", self.kind);
        serde_json::from_str(&self.settings).map_err(damaged)
    }

    pub fn insert<T: Storable>(&mut self, name: &str, shape: &[usize], values: &[T]) {
        assert_eq!(shape.iter().product::<usize>(), values.len(), "the shape of {name}");
        let stored = Stored { dtype: T::DTYPE, shape: shape.to_vec(), bytes: bytemuck::cast_slice(values).to_vec() };
        self.tensors.insert(name.into(), stored);
    }

    pub fn contains(&self, name: &str) -> bool {
        self.tensors.contains_key(name)
    }

    pub fn get<T: Storable>(&self, name: &str, shape: &[usize]) -> Result<Vec<T>> {
        match self.tensors.get(name) {
            Some(stored) if stored.dtype == T::DTYPE && stored.shape == shape => {
                Ok(bytemuck::pod_collect_to_vec(&stored.bytes))
            }
            Some(Stored { dtype, shape: found, .. }) => {
                Err(damaged(format!("{name} is {dtype:?} {found:?}, not {:?} {shape:?}", T::DTYPE)))
            }
            None => Err(damaged(format!("it has no tensor {name}"))),
        }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let label =
            Label { format: FORMAT, kind: self.kind.clone(), settings: self.settings.clone(), crc32: self.checksum() };
        let metadata = HashMap::from([(KEY.into(), serde_json::to_string(&label).expect("a label is plain data"))]);
        let views = self.tensors.iter().map(|(name, stored)| {
            (name, TensorView::new(stored.dtype, stored.shape.clone(), &stored.bytes).expect("checked on insertion"))
        });
        safetensors::serialize(views, Some(metadata)).expect("the tensors are well formed")
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let (_, header) = SafeTensors::read_metadata(bytes).map_err(damaged)?;
        let label = header.metadata().as_ref().and_then(|metadata| metadata.get(KEY));
        let label: Label = serde_json::from_str(label.ok_or_else(|| damaged("it has no label"))?).map_err(damaged)?;
        if label.format > FORMAT {
            let message = format!("the model has format {}, and this release reads up to {FORMAT}", label.format);
            return Err(Error::new(ErrorKind::NewerFormat, message));
        }
        let tensors = SafeTensors::deserialize(bytes).map_err(damaged)?.tensors().into_iter().map(|(name, view)| {
            (name, Stored { dtype: view.dtype(), shape: view.shape().to_vec(), bytes: view.data().to_vec() })
        });
        let archive = Self { kind: label.kind, settings: label.settings, tensors: tensors.collect() };
        let intact = label.format == FORMAT && archive.checksum() == label.crc32;
        if intact { Ok(archive) } else { Err(damaged("its checksum does not match")) }
    }

    /// Of the kind, the settings, then each tensor's name and bytes in the order of the names.
    fn checksum(&self) -> u32 {
        let mut hasher = crc32fast::Hasher::new();
        let tensors = self.tensors.iter().flat_map(|(name, stored)| [name.as_bytes(), &stored.bytes]);
        [self.kind.as_bytes(), self.settings.as_bytes()]
            .into_iter()
            .chain(tensors)
            .for_each(|part| hasher.update(part));
        hasher.finalize()
    }
}
