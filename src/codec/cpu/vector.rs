//! Rows of floats and words with operators, made of an [`Isa`]'s instructions. Words wrap.

use std::marker::PhantomData;
use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Not, Shl, Shr, Sub};

use bytemuck::{Pod, cast};

use super::isa::{GROUP, Group, Isa};
use super::lanes::lanes;
use crate::codec::grid::LANES;

/// `G` groups of eight lanes; by default, a row.
#[derive(Clone, Copy)]
pub struct Vector<S, T, const G: usize = { LANES / GROUP }> {
    isa: S,
    pub groups: [Group; G],
    lane: PhantomData<T>,
}

pub type Floats<S, const G: usize = { LANES / GROUP }> = Vector<S, f32, G>;
/// Also signed integers, and masks.
pub type Ints<S, const G: usize = { LANES / GROUP }> = Vector<S, u32, G>;

/// A vector, or one value for all its lanes.
pub trait Operand<V>: Copy {
    fn group(self, index: usize) -> Group;
}

impl<S: Isa, T: Copy, const G: usize> Operand<Self> for Vector<S, T, G> {
    #[inline(always)]
    fn group(self, index: usize) -> Group {
        self.groups[index]
    }
}

macro_rules! scalar_operands {
    ($($type:ty),*) => {$(
        impl<S, const G: usize> Operand<Vector<S, $type, G>> for $type {
            #[inline(always)]
            fn group(self, _: usize) -> Group {
                [cast(self); GROUP]
            }
        }
    )*};
}
scalar_operands!(f32, u32);

/// Applies an instruction to each group of its operands.
macro_rules! each {
    ($first:ident.$instruction:ident($($operand:ident),*)) => {
        Vector::new($first.isa, lanes!(|g| $first.isa.$instruction($first.groups[g], $($operand.group(g)),*)))
    };
}

macro_rules! operators {
    ($($vector:ident $operator:ident $method:ident $instruction:ident,)*) => {$(
        impl<S: Isa, const G: usize, O: Operand<Self>> $operator<O> for $vector<S, G> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: O) -> Self {
                each!(self.$instruction(other))
            }
        }
    )*};
}

operators! {
    Floats Add add add_floats, Floats Sub sub sub_floats, Floats Mul mul mul_floats, Floats Div div div_floats,
    Ints Add add add_words, Ints Sub sub sub_words, Ints Mul mul mul_words,
    Ints BitAnd bitand both, Ints BitOr bitor either, Ints BitXor bitxor differing,
    Ints Shl shl shift_left, Ints Shr shr shift_right,
}

impl<S: Isa, const G: usize> Not for Ints<S, G> {
    type Output = Self;

    #[inline(always)]
    fn not(self) -> Self {
        self ^ u32::MAX
    }
}

macro_rules! methods {
    ($($(#[$doc:meta])* $method:ident($($operand:ident),*) -> $output:ty = $instruction:ident;)*) => {$(
        $(#[$doc])*
        #[inline(always)]
        pub fn $method(self, $($operand: impl Operand<Self>),*) -> $output {
            each!(self.$instruction($($operand),*))
        }
    )*};
}

impl<S: Isa, T: Pod, const G: usize> Vector<S, T, G> {
    #[inline(always)]
    pub fn new(isa: S, groups: [Group; G]) -> Self {
        Self { isa, groups, lane: PhantomData }
    }

    #[inline(always)]
    pub fn splat(isa: S, value: T) -> Self {
        Self::new(isa, [[cast(value); GROUP]; G])
    }

    /// From the start of `lanes`.
    #[inline(always)]
    pub fn load(isa: S, lanes: &[T]) -> Self {
        let lanes = bytemuck::cast_slice::<T, u32>(&lanes[..G * GROUP]).as_chunks().0;
        Self::new(isa, lanes!(|g| lanes[g]))
    }

    #[inline(always)]
    pub fn array<const N: usize>(self) -> [T; N] {
        cast(self.groups)
    }

    /// The same bits, as another type.
    #[inline(always)]
    pub fn bits<U: Pod>(self) -> Vector<S, U, G> {
        Vector::new(self.isa, self.groups)
    }

    /// These lanes where the mask holds, and `other` elsewhere.
    #[inline(always)]
    pub fn or_else(self, mask: Ints<S, G>, other: impl Operand<Self>) -> Self {
        each!(mask.choose(self, other))
    }

    /// Zero where the mask does not hold.
    #[inline(always)]
    pub fn only(self, mask: Ints<S, G>) -> Self {
        each!(mask.both(self))
    }

    #[inline(always)]
    pub fn reversed(self) -> Self {
        Self::new(self.isa, lanes!(|g| self.isa.permute(self.groups[G - 1 - g], [7, 6, 5, 4, 3, 2, 1, 0])))
    }

    /// The lane before each lane, and the lane after it. The two ends wrap around.
    #[inline(always)]
    pub fn neighbours(self) -> [Self; 2] {
        let within = Ints::<S, G>::indices(self.isa) & 7;
        let (before, after) = ((within + 7) & 7, (within + 1) & 7);
        let (up, down): (Self, Self) = (each!(self.permute(before)), each!(self.permute(after)));
        [
            Self::new(self.isa, lanes!(|g| up.groups[(g + G - 1) % G])).or_else(within.equal(0), up),
            Self::new(self.isa, lanes!(|g| down.groups[(g + 1) % G])).or_else(within.equal(7), down),
        ]
    }
}

impl<S: Isa, T: Pod> Vector<S, T> {
    #[inline(always)]
    pub fn joined(first: Vector<S, T, 2>, second: Vector<S, T, 2>) -> Self {
        Self::new(first.isa, cast([first.groups, second.groups]))
    }

    #[inline(always)]
    pub fn halves(self) -> [Vector<S, T, 2>; 2] {
        let [a, b, c, d] = self.groups;
        [Vector::new(self.isa, [a, b]), Vector::new(self.isa, [c, d])]
    }

    /// Every second lane, from lane 0 or 1.
    #[inline(always)]
    pub fn alternate(self, first: u32) -> Vector<S, T, 2> {
        let lane = Ints::<S, 1>::indices(self.isa);
        let (from, low) = (((lane << 1) + first).groups[0], lane.less(4).groups[0]);
        let picked: [Group; 4] = lanes!(|g| self.isa.permute(self.groups[g], from));
        Vector::new(self.isa, lanes!(|g| self.isa.choose(low, picked[2 * g], picked[2 * g + 1])))
    }

    /// Each lane twice.
    #[inline(always)]
    pub fn doubled(half: Vector<S, T, 2>) -> Self {
        let from = Ints::<S>::indices(half.isa) >> 1;
        Self::new(half.isa, lanes!(|g| half.isa.permute(half.groups[g / 2], from.groups[g])))
    }
}

impl<S: Isa, const G: usize> Floats<S, G> {
    methods! {
        mul_add(factor, term) -> Self = fused;
        /// `other` if either is NaN.
        min(other) -> Self = min_floats;
        max(other) -> Self = max_floats;
        sqrt() -> Self = root;
        /// Ties go to the even side.
        round() -> Self = nearest;
        ceil() -> Self = ceiling;
        less(other) -> Ints<S, G> = less_floats;
        equal(other) -> Ints<S, G> = equal_floats;
        /// Toward zero. The values must fit.
        to_ints() -> Ints<S, G> = to_integers;
    }

    /// NaN becomes `low`.
    #[inline(always)]
    pub fn clamp(self, low: f32, high: f32) -> Self {
        self.max(low).min(high)
    }

    /// Toward zero, within ±2^30.
    #[inline(always)]
    pub fn truncate(self) -> Ints<S, G> {
        self.clamp(-1073741824.0, 1073741824.0).to_ints()
    }

    #[inline(always)]
    pub fn abs(self) -> Self {
        (self.bits::<u32>() & u32::MAX >> 1).bits()
    }

    /// Sizes that are not negative, with these lanes' signs.
    #[inline(always)]
    pub fn signing(self, sizes: impl Operand<Self>) -> Self {
        let signs = self.bits::<u32>() & 1 << 31;
        each!(signs.either(sizes))
    }
}

impl<S: Isa, const G: usize> Ints<S, G> {
    methods! {
        min(other) -> Self = min_words;
        max(other) -> Self = max_words;
        /// As signed integers.
        less(other) -> Self = less_integers;
        equal(other) -> Self = equal_words;
        /// From signed integers.
        to_floats() -> Floats<S, G> = to_floats;
    }

    #[inline(always)]
    pub fn indices(isa: S) -> Self {
        Self::new(isa, lanes!(|g| lanes!(|lane| (g * GROUP + lane) as u32)))
    }

    /// A bit for each lane where a mask holds.
    #[inline(always)]
    pub fn ballot(self) -> u32 {
        let mut bits = 0;
        for g in 0..G {
            bits |= self.isa.signs(self.groups[g]) << (g * GROUP);
        }
        bits
    }

    #[inline(always)]
    pub fn sum(self) -> u32 {
        let mut sums = [0; GROUP];
        for group in self.groups {
            sums = self.isa.add_words(sums, group);
        }
        for distance in [4, 2, 1] {
            sums = self.isa.add_words(sums, self.isa.permute(sums, lanes!(|lane| lane as u32 ^ distance)));
        }
        sums[0]
    }

    /// Orders signed integers as 0, 1, -1, 2, -2 and so on.
    #[inline(always)]
    pub fn zigzag(self) -> Self {
        let negated = !self + 1;
        (negated << 1) ^ negated.less(0)
    }

    #[inline(always)]
    pub fn unzigzag(self) -> Self {
        !((self >> 1) ^ (self & 1).equal(1)) + 1
    }
}
