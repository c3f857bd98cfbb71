//! Lossless storage for what the codecs do not take: opaque bytes, indexes and integers.

use crate::device::{Processor, zeroed};
use crate::{Dtype, Error, Field, FieldMut, Layout, Result};

/// Integer arrays are cut into blocks of at most this many values, which decode alone.
pub const BLOCK_VALUES: usize = 1 << 18;
const LEVEL: i32 = 1;

pub fn pack(bytes: &[u8]) -> Result<Vec<u8>> {
    let mut packed = zeroed(zstd::zstd_safe::compress_bound(bytes.len()))?;
    let length = zstd::bulk::compress_to_buffer(bytes, &mut packed[..], LEVEL)?;
    packed.truncate(length);
    packed.shrink_to_fit();
    Ok(packed)
}

pub fn unpack(packed: &[u8]) -> Result<Vec<u8>> {
    let damaged = || Error::corrupt("it is damaged: a Zstandard frame does not decode");
    let length = zstd::zstd_safe::get_frame_content_size(packed).ok().flatten().ok_or_else(damaged)?;
    let mut bytes = zeroed(length as usize)?;
    zstd::bulk::decompress_to_buffer(packed, &mut bytes[..]).map_err(|_| damaged())?;
    Ok(bytes)
}

/// Integers in host memory: each component in turn, in C order.
pub struct Integers {
    layout: Layout,
    components: usize,
    /// Words keep the values aligned.
    words: Vec<u64>,
}

impl Integers {
    fn zeros(carrier: Dtype, shape: &[usize], components: usize) -> Result<Self> {
        let layout = Layout::c_order(carrier, shape)?;
        Ok(Self { layout, components, words: zeroed((layout.cells() * components * carrier.size()).div_ceil(8))? })
    }

    pub fn field(&mut self) -> Result<FieldMut<'_>> {
        let (first, stride) = (self.words.as_mut_ptr().cast_const().cast(), self.layout.cells() as isize);
        // SAFETY: the words hold every value, and are borrowed with the field.
        unsafe { Field::from_strided(self.layout, first, self.components, stride).map(|f| FieldMut::from_field(f)) }
    }

    /// The bytes, and how many values they hold.
    fn bytes(&mut self) -> (&mut [u8], usize) {
        let values = self.layout.cells() * self.components;
        (&mut bytemuck::cast_slice_mut(&mut self.words)[..values * self.layout.dtype().size()], values)
    }

    /// Groups the bytes by significance, so that the high ones, which seldom change, cost next to nothing.
    pub fn pack(processor: &Processor, field: &Field) -> Result<Vec<u8>> {
        let mut integers = Self::zeros(field.dtype(), field.shape(), field.components())?;
        processor.copy_field(field, &mut integers.field()?)?;
        let (bytes, values) = integers.bytes();
        pack(&transposed(bytes, values)?)
    }

    pub fn unpack(packed: &[u8], carrier: Dtype, shape: &[usize], components: usize) -> Result<Self> {
        let planes = unpack(packed)?;
        if planes.len() as u128 != shape.iter().product::<usize>() as u128 * (components * carrier.size()) as u128 {
            return Err(Error::corrupt("it is damaged: a block of integers has the wrong length"));
        }
        let mut integers = Self::zeros(carrier, shape, components)?;
        integers.bytes().0.copy_from_slice(&transposed(&planes, carrier.size())?);
        Ok(integers)
    }
}

fn transposed(bytes: &[u8], rows: usize) -> Result<Vec<u8>> {
    let (mut result, columns) = (zeroed(bytes.len())?, bytes.len() / rows);
    for (column, line) in result.chunks_exact_mut(rows).enumerate() {
        line.iter_mut().zip(bytes[column..].iter().step_by(columns)).for_each(|(to, &from)| *to = from);
    }
    Ok(result)
}
