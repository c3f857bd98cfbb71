//! Instructions on eight lanes, in plain Rust and in AVX2, with the same bits from both.
//!
//! The compiler's own vectorisation of whole kernels often falls back to single lanes, at two or three times the cost.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;

use bytemuck::cast;
#[cfg(target_arch = "x86_64")]
use pulp::x86::V3;

use super::lanes::lanes;

pub const GROUP: usize = 8;
pub type Group = [u32; GROUP];

/// For any processor. AArch64's compiler turns it into NEON.
#[derive(Clone, Copy)]
pub struct Portable;

/// Runs an expression with the best instructions, which it may name. Only code that is inlined into it benefits.
macro_rules! simd {
    ($cpu:expr, |$isa:pat_param| $kernel:expr) => {
        match $cpu.avx2() {
            #[cfg(target_arch = "x86_64")]
            Some(avx2) => $crate::codec::cpu::isa::with_avx2(
                avx2,
                #[inline(always)]
                || {
                    let $isa = avx2;
                    $kernel
                },
            ),
            _ => {
                let $isa = $crate::codec::cpu::isa::Portable;
                $kernel
            }
        }
    };
}
pub(super) use simd;

/// The bound makes a closure one that is called once. Any other would be called through a shim, without AVX2.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub fn with_avx2<R>(avx2: V3, kernel: impl FnOnce() -> R) -> R {
    avx2.vectorize(kernel)
}

fn mask(holds: bool) -> u32 {
    u32::from(holds).wrapping_neg()
}

macro_rules! instructions {
    ($($name:ident($($operand:ident: $type:ty),+) = $lane:expr, $avx2:expr;)*) => {
        /// A comparison gives a mask: all ones where it holds, and zero elsewhere.
        pub trait Isa: Shuffles {$(
            // Few x86-64 run these, so they are built small and soon.
            #[cfg_attr(target_arch = "x86_64", inline(never))]
            #[cfg_attr(not(target_arch = "x86_64"), inline(always))]
            fn $name(self, $($operand: Group),+) -> Group {
                lanes!(|lane| {
                    $(let $operand: $type = cast($operand[lane]);)+
                    cast($lane)
                })
            }
        )*}

        #[cfg(target_arch = "x86_64")]
        impl Isa for V3 {$(
            #[inline(always)]
            fn $name(self, $($operand: Group),+) -> Group {
                $(let $operand = cast($operand);)+
                // SAFETY: a `V3` proves that the processor has the instruction.
                cast(unsafe { $avx2 })
            }
        )*}
    };
}

instructions! {
    add_floats(a: f32, b: f32) = a + b, _mm256_add_ps(a, b);
    sub_floats(a: f32, b: f32) = a - b, _mm256_sub_ps(a, b);
    mul_floats(a: f32, b: f32) = a * b, _mm256_mul_ps(a, b);
    div_floats(a: f32, b: f32) = a / b, _mm256_div_ps(a, b);
    fused(a: f32, b: f32, c: f32) = a.mul_add(b, c), _mm256_fmadd_ps(a, b, c);
    min_floats(a: f32, b: f32) = if a < b { a } else { b }, _mm256_min_ps(a, b);
    max_floats(a: f32, b: f32) = if a > b { a } else { b }, _mm256_max_ps(a, b);
    root(a: f32) = a.sqrt(), _mm256_sqrt_ps(a);
    nearest(a: f32) = a.round_ties_even(), _mm256_round_ps::<{ _MM_FROUND_NINT | _MM_FROUND_NO_EXC }>(a);
    ceiling(a: f32) = a.ceil(), _mm256_ceil_ps(a);
    less_floats(a: f32, b: f32) = mask(a < b), _mm256_cmp_ps::<_CMP_LT_OQ>(a, b);
    equal_floats(a: f32, b: f32) = mask(a == b), _mm256_cmp_ps::<_CMP_EQ_OQ>(a, b);
    // The two differ where the float does not fit.
    to_integers(a: f32) = a as i32, _mm256_cvttps_epi32(a);
    to_floats(a: i32) = a as f32, _mm256_cvtepi32_ps(a);

    add_words(a: u32, b: u32) = a.wrapping_add(b), _mm256_add_epi32(a, b);
    sub_words(a: u32, b: u32) = a.wrapping_sub(b), _mm256_sub_epi32(a, b);
    mul_words(a: u32, b: u32) = a.wrapping_mul(b), _mm256_mullo_epi32(a, b);
    min_words(a: u32, b: u32) = a.min(b), _mm256_min_epu32(a, b);
    max_words(a: u32, b: u32) = a.max(b), _mm256_max_epu32(a, b);
    less_integers(a: i32, b: i32) = mask(a < b), _mm256_cmpgt_epi32(b, a);
    equal_words(a: u32, b: u32) = mask(a == b), _mm256_cmpeq_epi32(a, b);
    both(a: u32, b: u32) = a & b, _mm256_and_si256(a, b);
    either(a: u32, b: u32) = a | b, _mm256_or_si256(a, b);
    differing(a: u32, b: u32) = a ^ b, _mm256_xor_si256(a, b);
    shift_left(a: u32, b: u32) = a.unbounded_shl(b), _mm256_sllv_epi32(a, b);
    shift_right(a: u32, b: u32) = a.unbounded_shr(b), _mm256_srlv_epi32(a, b);
    choose(mask: i32, a: u32, b: u32) = if mask < 0 { a } else { b }, _mm256_blendv_ps(b, a, mask);
}

impl Isa for Portable {}

/// Where a slot lies among the ends of its table's tokens.
pub struct Found {
    pub tokens: Group,
    /// The slot's place in the token's stretch, and that stretch's length.
    pub places: Group,
    pub frequencies: Group,
}

/// Instructions that work across lanes.
pub trait Shuffles: Copy {
    /// Each lane's highest bit.
    #[inline(always)]
    fn signs(self, group: Group) -> u32 {
        (0..GROUP).fold(0, |bits, lane| bits | (group[lane] >> 31) << lane)
    }

    #[inline]
    fn permute(self, group: Group, from: Group) -> Group {
        lanes!(|lane| group[from[lane] as usize % GROUP])
    }

    /// Slots are below 2^15, and the last end of each table is 2^15.
    #[inline]
    fn find(self, ends: [&[u16; 16]; GROUP], slots: Group) -> Found {
        let tokens: Group = lanes!(|i| ends[i].iter().map(|&end| u32::from(u32::from(end) <= slots[i])).sum());
        let start =
            |i: usize, token: u32| token.checked_sub(1).map_or(0, |before| ends[i][before as usize % 16].into());
        let places = lanes!(|i| slots[i] - start(i, tokens[i]));
        Found { tokens, places, frequencies: lanes!(|i| start(i, tokens[i] + 1) - start(i, tokens[i])) }
    }
}

impl Shuffles for Portable {}

// SAFETY, in each method: a `V3` proves that the processor has the instructions.
#[cfg(target_arch = "x86_64")]
impl Shuffles for V3 {
    #[inline(always)]
    fn signs(self, group: Group) -> u32 {
        unsafe { _mm256_movemask_ps(cast(group)) as u32 }
    }

    #[inline(always)]
    fn permute(self, group: Group, from: Group) -> Group {
        cast(unsafe { _mm256_permutevar8x32_epi32(cast(group), cast(from)) })
    }

    /// Transposes the tables, so that each lane meets its own ends, two at a time. As 16-bit differences from the
    /// slot, the nearest end below is then the least, and the nearest above the greatest.
    #[inline(always)]
    fn find(self, ends: [&[u16; 16]; GROUP], slots: Group) -> Found {
        unsafe {
            let slots = _mm256_or_si256(cast(slots), _mm256_slli_epi32::<16>(cast(slots)));
            let (mut least, mut greatest, mut counts) = (slots, _mm256_setzero_si256(), _mm256_set1_epi16(8));
            for half in 0..2 {
                let part = |lane: usize| ends[lane].as_ptr().add(8 * half).cast();
                let [a, b, c, d]: [__m256i; 4] = lanes!(|lane| _mm256_loadu2_m128i(part(lane + 4), part(lane)));
                let (low, high) = (_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b));
                let (later_low, later_high) = (_mm256_unpacklo_epi32(c, d), _mm256_unpackhi_epi32(c, d));
                for (first, later) in [(low, later_low), (high, later_high)] {
                    let a = _mm256_sub_epi16(slots, _mm256_unpacklo_epi64(first, later));
                    let b = _mm256_sub_epi16(slots, _mm256_unpackhi_epi64(first, later));
                    least = _mm256_min_epu16(least, _mm256_min_epu16(a, b));
                    greatest = _mm256_max_epu16(greatest, _mm256_max_epu16(a, b));
                    let above = _mm256_add_epi16(_mm256_srai_epi16::<15>(a), _mm256_srai_epi16::<15>(b));
                    counts = _mm256_add_epi16(counts, above);
                }
            }
            let least = _mm256_min_epu16(least, _mm256_srli_epi32::<16>(least));
            let greatest = _mm256_srli_epi32::<16>(_mm256_max_epu16(greatest, _mm256_slli_epi32::<16>(greatest)));
            let tokens = _mm256_madd_epi16(counts, _mm256_set1_epi16(1));
            Found { tokens: cast(tokens), places: cast(least), frequencies: cast(_mm256_sub_epi16(least, greatest)) }
        }
    }
}
