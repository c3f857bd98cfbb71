//! Rows of lanes, in a form that the compiler turns into SIMD instructions.

use crate::Result;
use crate::codec::grid::LANES;
use crate::device::zeroed;

pub type Row = [f32; LANES];
pub type Words = [u32; LANES];

/// Builds an array lane by lane. Unlike `std::array::from_fn`, it is sure to be inlined.
macro_rules! lanes {
    (|$lane:ident| $value:expr) => {{
        let mut row = $crate::codec::cpu::lanes::blank();
        for ($lane, slot) in $crate::codec::cpu::lanes::each(&mut row) {
            *slot = $value;
        }
        row
    }};
}
pub(super) use lanes;

#[inline(always)]
pub fn blank<T: bytemuck::Zeroable + Copy, const N: usize>() -> [T; N] {
    [T::zeroed(); N]
}

#[inline(always)]
pub fn each<T, const N: usize>(row: &mut [T; N]) -> impl Iterator<Item = (usize, &mut T)> {
    row.iter_mut().enumerate()
}

/// Adds `weight` times `row` to `sums`, fused.
#[inline(always)]
pub fn add_scaled<const N: usize>(sums: &mut [f32; N], weight: f32, row: &[f32; N]) {
    for lane in 0..N {
        sums[lane] = weight.mul_add(row[lane], sums[lane]);
    }
}

/// A bit for each lane where the word is not zero.
#[inline(always)]
pub fn ballot(words: &Words) -> u32 {
    let mut mask = 0;
    for (lane, &word) in words.iter().enumerate() {
        mask |= if word != 0 { 1 << lane } else { 0 };
    }
    mask
}

/// The set bits of a mask, lowest first.
#[inline(always)]
pub fn set_bits(mut mask: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize % LANES);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

/// Truncates toward zero, within ±2^30. The language's own cast saturates in a way that does not vectorise.
#[inline(always)]
pub fn truncate(value: f32) -> i32 {
    // SAFETY: the clamped value is finite and fits.
    unsafe { crate::codec::exact::clamp(value, -1073741824.0, 1073741824.0).to_int_unchecked() }
}

/// Floats that start on a cache line.
#[derive(Default)]
pub struct Floats(Vec<f32>);

impl Floats {
    const LINE: usize = 16;

    pub fn new(count: usize) -> Self {
        Self(vec![0.0; count + Self::LINE])
    }

    /// Makes room for `count` floats, which are zero only if the room is new.
    pub fn reserve(&mut self, count: usize) -> Result<()> {
        if count > 0 && self.0.len() < count + Self::LINE {
            self.0 = Vec::new();
            self.0 = zeroed(count + Self::LINE)?;
        }
        Ok(())
    }

    fn skip(&self) -> usize {
        (self.0.as_ptr().addr().wrapping_neg() / 4 % Self::LINE).min(self.0.len())
    }

    pub fn rows<const N: usize>(&self) -> &[[f32; N]] {
        self.0[self.skip()..].as_chunks().0
    }

    pub fn rows_mut<const N: usize>(&mut self) -> &mut [[f32; N]] {
        let skip = self.skip();
        self.0[skip..].as_chunks_mut().0
    }
}
