//! All that a stream holds besides its tiles' bytes.

use super::bits::{Bits, History, expect, malformed};
use crate::codec::backend::{Coding, mode};
use crate::codec::exact::{exponent, power_of_two};
use crate::codec::grid::{Block, Grid, Triple, volume};
use crate::codec::learned::Record;
use crate::codec::mapping::{Mapping, class, test};
use crate::codec::model::Model;
use crate::field::{MAX_COMPONENTS, MAX_VALUES};
use crate::{Bound, Dtype, Field, Options, Result};

/// A constant tile's level is a multiple of one over this.
pub const LEVEL_UNITS: f32 = 16.0;

/// The field, and what was asked.
#[derive(Clone, Debug)]
pub struct Header {
    pub dtype: Dtype,
    pub dimensions: usize,
    pub grid: Grid,
    pub components: usize,
    pub fortran_order: bool,
    pub bound: Bound,
    pub fill: Option<f64>,
}

#[derive(Clone, Debug, Default)]
pub struct Directory {
    pub header: Header,
    /// Whether the chunks hold the values as they were. Only the checksums follow then.
    pub verbatim: bool,
    pub mappings: Vec<Mapping>,
    /// Each component's largest error, if it was measured.
    pub errors: Vec<f64>,
    pub model: Model,
    pub learned: Option<Record>,
    /// By chunk, then component, then tile.
    pub tiles: Vec<Coding>,
    pub checksums: Vec<u32>,
}

impl Default for Header {
    fn default() -> Self {
        let grid = Grid::new([1; 3], [0, 1, 2]);
        Self {
            dtype: Dtype::F32,
            dimensions: 1,
            grid,
            components: 1,
            fortran_order: false,
            bound: Bound::Lossless,
            fill: None,
        }
    }
}

impl Header {
    pub fn new(field: &Field, grid: Grid, options: &Options) -> Self {
        let steps = field.shape().iter().zip(field.layout().strides()).filter(|&(&n, _)| n > 1);
        let steps: Vec<_> = steps.map(|(_, stride)| stride.unsigned_abs()).collect();
        Self {
            dtype: field.dtype(),
            dimensions: field.shape().len(),
            grid,
            components: field.components(),
            fortran_order: steps.len() > 1 && steps.is_sorted(),
            bound: options.bound,
            fill: options.fill,
        }
    }

    pub fn field_bytes(&self) -> usize {
        volume(self.grid.shape) * self.components * self.dtype.size()
    }

    pub fn shape(&self) -> &[usize] {
        &self.grid.shape[..self.dimensions]
    }

    /// The bytes of one component's values in a block.
    pub fn bytes_in(&self, block: Block) -> usize {
        self.grid.cells_in(block) * self.dtype.size()
    }

    fn transfer(&mut self, bits: &mut Bits) -> Result<()> {
        self.dtype = if bits.flag(self.dtype == Dtype::F64)? { Dtype::F64 } else { Dtype::F32 };
        self.fortran_order = bits.flag(self.fortran_order)?;
        self.dimensions = bits.count(self.dimensions - 1, 2)? + 1;
        self.components = bits.count(self.components - 1, MAX_COMPONENTS - 1)? + 1;
        let (mut shape, mut axes): (Triple, Triple) = (self.grid.shape, self.grid.axes);
        for extent in &mut shape[..self.dimensions] {
            *extent = bits.golomb(*extent as u64 - 1, 6)? as usize + 1;
        }
        let values = shape.iter().try_fold(self.components as u64, |values, &n| values.checked_mul(n as u64));
        expect(values.is_some_and(|values| values <= MAX_VALUES), "it claims more than 2^40 values")?;
        for axis in &mut axes {
            *axis = bits.fixed(*axis as u64, 2)? as usize;
        }
        expect((0..3).all(|a| axes.contains(&a)), "its axes are no permutation")?;
        self.grid = Grid::new(shape, axes);

        let (kind, number) = match self.bound {
            Bound::Lossless => (0, 0),
            Bound::Absolute(value) => (1, value.to_bits()),
            Bound::Relative(value) => (2, value.to_bits()),
            Bound::Pointwise(value) => (3, value.to_bits()),
            Bound::Psnr(value) => (4, value.to_bits()),
            Bound::Ratio(value) => (5, value.to_bits()),
            Bound::Size(bytes) => (6, bytes),
        };
        let kind = bits.fixed(kind, 3)? as usize;
        let number = bits.fixed(number, if kind == 0 { 0 } else { 64 })?;
        let value = f64::from_bits(number);
        use Bound::*;
        let bounds =
            [Lossless, Absolute(value), Relative(value), Pointwise(value), Psnr(value), Ratio(value), Size(number)];
        self.bound = *bounds.get(kind).ok_or_else(|| malformed("its kind of bound is unknown"))?;
        self.fill = bits.flag(self.fill.is_some())?.then(|| bits.double(self.fill.unwrap_or(0.0))).transpose()?;
        Ok(())
    }
}

impl Directory {
    pub(super) fn transfer(&mut self, bits: &mut Bits) -> Result<()> {
        self.header.transfer(bits)?;
        let Header { dtype, components, ref grid, .. } = self.header;
        self.verbatim = bits.flag(self.verbatim)?;
        if !self.verbatim {
            bits.items(&mut self.mappings, components, |bits, mapping| transfer_mapping(bits, mapping, dtype))?;
            let measured = if bits.flag(!self.errors.is_empty())? { components } else { 0 };
            bits.items(&mut self.errors, measured, |bits, error| bits.double(*error).map(|read| *error = read))?;
            self.model.transfer(bits, grid, components)?;
            Record::transfer(&mut self.learned, bits)?;
            let mut earlier = Earlier::default();
            bits.items(&mut self.tiles, volume(grid.tiles()) * components, |bits, tile| earlier.transfer(bits, tile))?;
            let transformed = self.tiles.iter().any(|tile| tile.mode == mode::TRANSFORM);
            expect(!transformed || self.model.transform.is_some(), "it has no basis for its transform")?;
        }
        bits.items(&mut self.checksums, grid.chunk_count(), |bits, sum| {
            bits.fixed((*sum).into(), 32).map(|read| *sum = read as u32)
        })
    }

    /// Each chunk, with its tiles' codings by component. A verbatim stream has none.
    pub fn chunks(&self) -> impl Iterator<Item = (Block, &[Coding])> {
        let mut rest = &self.tiles[..];
        self.header.grid.chunks().map(move |block| {
            (block, rest.split_off(..volume(block.tiles) * self.header.components).unwrap_or_default())
        })
    }

    /// The length of each chunk.
    pub fn chunk_bytes(&self) -> impl Iterator<Item = u64> {
        self.chunks().map(|(block, tiles)| match self.verbatim {
            true => (self.header.bytes_in(block) * self.header.components) as u64,
            false => tiles.iter().map(|tile| u64::from(tile.bytes)).sum(),
        })
    }
}

fn transfer_mapping(bits: &mut Bits, mapping: &mut Mapping, dtype: Dtype) -> Result<()> {
    let width = 8 * dtype.size() as u32;
    for end in [&mut mapping.min, &mut mapping.max] {
        *end = match dtype {
            Dtype::F32 => f32::from_bits(bits.fixed((*end as f32).to_bits().into(), 32)? as u32).into(),
            Dtype::F64 => bits.double(*end)?,
        };
    }
    mapping.test = bits.count(mapping.test as usize, test::SAME_BITS as usize)? as u32;
    mapping.logarithmic = bits.fixed(mapping.logarithmic.into(), 1)? as u32;
    mapping.masks_zero = bits.fixed(mapping.masks_zero.into(), 1)? as u32;
    mapping.step = bits.double(mapping.step)?;
    let half = 0.5 * mapping.step;
    mapping.bound = if bits.flag(mapping.bound == half)? { half } else { bits.double(mapping.bound)? };
    let size = bits.golomb(mapping.base.abs() as u64, 6)? as f64;
    mapping.base = if bits.flag(mapping.base < 0.0)? { -size } else { size };
    let is_binary = mapping.grain.to_bits() << 12 == 0;
    mapping.grain = match bits.fixed(if is_binary { (exponent(mapping.grain) + 1023) as u64 } else { 2047 }, 11)? {
        2047 => {
            let octaves = bits.count((exponent(mapping.step) - exponent(mapping.grain)) as usize, 64)?;
            mapping.step * power_of_two(-(octaves as i32))
        }
        biased => power_of_two(biased as i32 - 1023),
    };
    mapping.shift = bits.count(mapping.shift as usize, 52)? as u32;
    mapping.reach = (2048 - bits.count(2048 - (4096.0 * mapping.reach) as usize, 2048)?) as f32 / 4096.0;
    if bits.flag(mapping.specials != [0; 2])? {
        for special in &mut mapping.specials {
            *special = bits.fixed(*special, width)?;
        }
    }
    Ok(())
}

/// What earlier tiles lead the next one's code to expect.
#[derive(Default)]
struct Earlier {
    kind: u64,
    level: i32,
    levels: History,
    ways_log2: u32,
    words: [History; 2],
}

impl Earlier {
    fn transfer(&mut self, bits: &mut Bits, tile: &mut Coding) -> Result<()> {
        let kind = u64::from(tile.style << 6 | tile.class << 3 | tile.mixed << 2 | tile.mode);
        if !bits.flag(kind == self.kind)? {
            self.kind = bits.fixed(kind, 8)?;
        }
        let kind = self.kind as u32;
        (tile.style, tile.class, tile.mixed, tile.mode) = (kind >> 6, kind >> 3 & 7, kind >> 2 & 1, kind & 3);
        expect(tile.class <= class::OTHER_SPECIAL.into(), "a tile's class is unknown")?;
        let constant = tile.mode == mode::CONSTANT;
        if constant {
            let change = bits.signed(((tile.level * LEVEL_UNITS) as i32).wrapping_sub(self.level), &mut self.levels)?;
            self.level = self.level.wrapping_add(change);
            tile.level = self.level as f32 / LEVEL_UNITS;
        }
        let words = bits.adaptive(tile.bytes / 2, &mut self.words[usize::from(constant)])?;
        expect(words < 1 << 22, "a tile is too long")?;
        tile.bytes = 2 * words;
        if words > 0 {
            tile.has_detail = bits.fixed(tile.has_detail.into(), 1)? as u32;
            let change = bits.signed(tile.ways_log2 as i32 - self.ways_log2 as i32, &mut History::default())?;
            self.ways_log2 = self.ways_log2.wrapping_add_signed(change);
            tile.ways_log2 = self.ways_log2;
            expect(tile.ways_log2 <= 5 && words >= 2 << tile.ways_log2, "a tile's coder states do not fit")?;
        }
        Ok(())
    }
}
