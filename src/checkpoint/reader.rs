//! Reads one checkpoint, on one process.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::directory::{self, MANIFEST, at, data_file, open_part, read_manifest};
use super::index::Index;
use super::manifest::{Extent, Piece, parse};
use super::packing::{Integers, unpack};
use super::refiners::read_model;
use super::snapshot::Coders;
use super::{ArrayMut, Description, Manifest, Value};
use crate::codec::Source;
use crate::device::{Memory, zeroed};
use crate::error::require;
use crate::{Error, ErrorKind, Execution, Field, FieldMut, Region, Result};

/// A committed checkpoint. It reads a node's index when it first needs it, and only the chunks that are asked for.
pub struct Checkpoint {
    path: PathBuf,
    manifest: Manifest,
    indexes: HashMap<usize, Index>,
}

impl Checkpoint {
    /// Whether the path is a checkpoint, rather than a directory of them.
    pub(super) fn is_one(path: &Path) -> bool {
        path.join(MANIFEST).is_file() || path.join(data_file(0)).is_file()
    }

    /// The checkpoint at this path, or all in this directory with the latest first. Fails if there is none.
    pub fn paths(path: &Path) -> Result<Vec<PathBuf>> {
        let paths: Vec<_> = directory::list(path)?.iter().map(|name| name.committed(path)).collect();
        match paths.is_empty() {
            false => Ok(paths),
            true if Self::is_one(path) => Ok(vec![path.to_owned()]),
            true => Err(Error::new(ErrorKind::NotFound, format!("{} holds no checkpoint", path.display()))),
        }
    }

    /// Opens a checkpoint, or the latest in a directory of them.
    pub fn open(path: &Path) -> Result<Self> {
        let path = Self::paths(path)?.swap_remove(0);
        read_manifest(&path).map(|manifest| Self::new(path, manifest))
    }

    pub(super) fn new(path: PathBuf, manifest: Manifest) -> Self {
        Self { path, manifest, indexes: HashMap::new() }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    pub fn description(&self, name: &str) -> Result<&Description> {
        let fields = &self.manifest.fields;
        fields.get(name).map(|field| &field.description).ok_or_else(|| {
            let known = fields.keys().cloned().collect::<Vec<_>>().join(", ");
            self.lacks(format_args!("field `{name}`; its fields are: {known}"))
        })
    }

    pub fn value(&self, name: &str) -> Result<&Value> {
        self.manifest.values.get(name).ok_or_else(|| self.lacks(format_args!("value named `{name}`")))
    }

    fn lacks(&self, what: std::fmt::Arguments) -> Error {
        Error::new(ErrorKind::NotFound, format!("{} has no {what}", self.path.display()))
    }

    /// Fills an array with the box of a field that begins at `start`.
    pub fn read(&mut self, name: &str, start: &[usize], array: &mut ArrayMut, execution: Execution) -> Result<()> {
        let (field, array) = (self.description(name)?, &array.0);
        require!(
            (field.value_type, field.components) == (array.value_type, array.components),
            "field `{name}` has {}, but the array has {} of {}",
            field.form(),
            array.components,
            array.value_type
        );
        let Some(cells) = &array.carrier else { return Ok(()) };
        // SAFETY: the array is borrowed mutably.
        unsafe { self.fill(&mut Coders::new(execution)?, name, &Region::new(start, &array.shape), cells) }
    }

    /// # Safety
    /// As for [`FieldMut::from_field`].
    pub(super) unsafe fn fill(&mut self, coders: &mut Coders, name: &str, region: &Region, to: &Field) -> Result<()> {
        let field = self.description(name)?.clone();
        region.check_within(&field.shape)?;
        if let Some(id) = self.manifest.fields[name].model {
            coders.compressor.add_model(read_model(&self.path, id)?);
        }
        let (wanted, mut filled) = (region.in_three_dimensions(), 0);
        // Every reader takes the pieces in one order, so all get the same value for a node that boxes share.
        for node in 0..self.manifest.files.len() {
            if self.manifest.files[node].hull.as_ref().and_then(|hull| hull.intersection(&wanted)).is_none() {
                continue;
            }
            self.each_piece(node, Some((name, region)), |file, piece| {
                let Some(stored) = &piece.region else { return Ok(()) };
                stored.check_within(&field.shape).map_err(|error| Error::corrupt(format!("it is damaged: {error}")))?;
                let Some(common) = stored.intersection(region) else { return Ok(()) };
                let (part, cells) = (common.within(stored), to.region(&common.within(region))?);
                // SAFETY: these are some of the cells that the caller vouches for.
                let mut cells = unsafe { FieldMut::from_field(cells) };
                filled += common.cells();
                if !field.value_type.is_integer() {
                    let stream = Source::in_file(file, piece.extent.offset, piece.extent.bytes);
                    let decoded = coders.compressor.decompress_region(stream, &part, &mut cells);
                    // Damage can look like something else, such as a newer format.
                    return decoded.or_else(|error| read(file, piece.extent).and(Err(error)));
                }
                let (packed, carrier) = (read(file, piece.extent)?, field.value_type.carrier());
                let mut integers = Integers::unpack(&packed, carrier, &stored.shape, field.components)?;
                let processor = coders.processors.beside(Memory::of(to)?)?;
                processor.copy_field(&integers.field()?.view().region(&part)?, &mut cells)
            })?;
        }
        let incomplete = || Error::corrupt(format!("{}: field `{name}` lacks some cells", self.path.display()));
        (filled >= region.cells()).then_some(()).ok_or_else(incomplete)
    }

    /// The opaque bytes that a rank saved under this name.
    pub fn bytes(&mut self, name: &str, rank: usize) -> Result<Vec<u8>> {
        let mut found = None;
        self.each_opaque(rank, |file, piece| {
            if piece.name == name {
                found = Some(unpack(&read(file, piece.extent)?)?);
            }
            Ok(())
        })?;
        found.ok_or_else(|| self.lacks(format_args!("bytes named `{name}` from rank {rank}")))
    }

    pub(super) fn verify_opaque(&mut self, rank: usize) -> Result<()> {
        self.each_opaque(rank, |file, piece| read(file, piece.extent).map(drop))
    }

    /// Checks the checksum of every byte.
    pub fn verify(&mut self) -> Result<()> {
        self.manifest
            .fields
            .values()
            .filter_map(|field| field.model)
            .try_for_each(|id| read_model(&self.path, id).map(drop))?;
        (0..self.manifest.files.len())
            .try_for_each(|node| self.each_piece(node, None, |f, p| read(f, p.extent).map(drop)))
    }

    fn each_opaque(&mut self, rank: usize, mut visit: impl FnMut(&File, &Piece) -> Result<()>) -> Result<()> {
        for node in 0..self.manifest.files.len() {
            if self.manifest.files[node].ranks.is_some_and(|[low, high]| (low..=high).contains(&rank)) {
                let is_wanted = |piece: &Piece| piece.rank == rank && piece.region.is_none();
                self.each_piece(node, None, |file, piece| if is_wanted(piece) { visit(file, piece) } else { Ok(()) })?;
            }
        }
        Ok(())
    }

    /// Visits all, or those that touch a box of a field. Files are not kept open, as there may be more nodes than
    /// a process has descriptors.
    fn each_piece(
        &mut self,
        node: usize,
        touching: Option<(&str, &Region)>,
        mut visit: impl FnMut(&File, &Piece) -> Result<()>,
    ) -> Result<()> {
        let (path, index) = (self.path.join(data_file(node)), self.manifest.files[node].index);
        let mut visit_all = || {
            let file = open_part(&path)?;
            let length = file.metadata()?.len();
            if length != index.end() {
                return Err(Error::corrupt(format!("it is damaged: it has {length} bytes, not {}", index.end())));
            }
            let listed = match self.indexes.entry(node) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(Index::new(parse(&unpack(&read(&file, index)?)?)?)),
            };
            let pieces = touching.map_or_else(|| listed.all(), |(name, region)| listed.touching(name, region));
            pieces.into_iter().try_for_each(|piece| {
                let inside = piece.extent.end() <= index.offset;
                let outcome =
                    if inside { visit(&file, piece) } else { Err(Error::corrupt("it lies outside the file")) };
                outcome.map_err(|error| error.context(format!("`{}` from rank {}", piece.name, piece.rank)))
            })
        };
        at(&path, visit_all())
    }
}

fn read(file: &File, extent: Extent) -> Result<Vec<u8>> {
    let mut bytes = zeroed(extent.bytes as usize)?;
    file.read_exact_at(&mut bytes, extent.offset)?;
    let is_sound = Extent::of(&bytes, extent.offset) == extent;
    is_sound.then_some(bytes).ok_or_else(|| Error::corrupt("it is damaged: a checksum does not match"))
}
