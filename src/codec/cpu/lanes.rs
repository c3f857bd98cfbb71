//! Rows of any type, in a form that the compiler turns into SIMD instructions. Kernels that see only floats and words
//! use `vector` instead.

use crate::codec::grid::LANES;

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

/// A loop of up to 12 turns, written out so that the index is a constant.
macro_rules! unrolled {
    ($index:ident < $end:expr, $body:block) => {
        const { assert!($end <= 12) };
        unrolled!($index < $end, $body, 0 1 2 3 4 5 6 7 8 9 10 11);
    };
    ($index:ident < $end:expr, $body:block, $($turn:literal)*) => {$(
        if let Some($index) = (0..$end).nth($turn) $body
    )*};
}
pub(super) use unrolled;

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

/// Keeps a value in memory. The compiler then builds it from whole vectors, where it might have juggled single lanes.
#[inline(always)]
pub fn pinned<T>(value: &T) -> &T {
    std::hint::black_box(value)
}

/// Hides what a place holds. The compiler would store a choice between that and a new value with a mask, which is slow.
#[inline(always)]
pub fn forgotten<T>(place: &mut T) -> &mut T {
    std::hint::black_box(place)
}

/// A bit for each lane where the word is not zero.
#[inline(always)]
pub fn ballot(words: &Words) -> u32 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 has SSE2.
    unsafe {
        use std::arch::x86_64::*;
        let mut zeros = 0;
        for (half, words) in pinned(words).as_chunks::<16>().0.iter().enumerate() {
            let [a, b, c, d]: [__m128i; 4] = bytemuck::cast(*words);
            let bytes = _mm_packs_epi16(_mm_packs_epi32(a, b), _mm_packs_epi32(c, d));
            zeros |= (_mm_movemask_epi8(_mm_cmpeq_epi8(bytes, _mm_setzero_si128())) as u32) << (16 * half);
        }
        !zeros
    }
    #[cfg(not(target_arch = "x86_64"))]
    words.iter().enumerate().fold(0, |mask, (lane, &word)| mask | u32::from(word != 0) << lane)
}

/// A bit for each lane where a condition holds.
macro_rules! lanes_where {
    (|$lane:ident| $condition:expr) => {
        $crate::codec::cpu::lanes::ballot(&$crate::codec::cpu::lanes::lanes!(
            |$lane| u32::from($condition).wrapping_neg()
        ))
    };
}
pub(super) use lanes_where;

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

/// Asks for the cache line at an address, which need not be valid.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    // SAFETY: a prefetch cannot fault.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast());
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("prfm pldl2keep, [{}]", in(reg) address.addr(), options(nomem, nostack, preserves_flags));
    }
}
