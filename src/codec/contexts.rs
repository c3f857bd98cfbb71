//! The row coder's contexts, and the record of one coded symbol. `cuda/codec/contexts.cuh` mirrors this.
//!
//! A record is `context << 22 | token << 18 | count << 14 | bits`: one of 16 tokens under the context's table,
//! then `count` raw bits. Kernels name a context by a record that has only `context` and `count`.

pub const TOKENS: usize = 16;
/// Frequencies add up to `2^PRECISION`.
pub const PRECISION: u32 = 15;
pub const MAX_RAW_BITS: u32 = 14;
pub const CONTEXT_SHIFT: u32 = 22;
pub const TOKEN_SHIFT: u32 = 18;
pub const COUNT_SHIFT: u32 = 14;
/// The context of a lane that has nothing to code.
pub const IDLE: u32 = 0;
/// Four levels to an octave, from a scale of zero; level 32 is a scale of one.
pub const LEVELS: u32 = 104;
/// Below this level, a prediction's fraction says which way its value will round.
pub const LEANING_LEVELS: u32 = 36;

/// Neighbouring contexts, whose tables resemble each other.
#[derive(Clone, Copy, Debug)]
pub struct Family {
    pub first: u32,
    pub count: u32,
    /// Whether the contexts are levels of a scale, and if not, the mean token that is assumed without a table.
    pub prior: Prior,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Prior {
    Levels,
    Mean(f64),
}

impl Family {
    const fn next(self, count: u32, prior: Prior) -> Self {
        Self { first: self.first + self.count, count, prior }
    }

    /// A context whose values keep `raw` low bits out of the token.
    #[inline(always)]
    pub const fn at(self, index: u32, raw: u32) -> u32 {
        (self.first + index) << CONTEXT_SHIFT | raw << COUNT_SHIFT
    }
}

pub const ESCAPE: Family = Family { first: 1, count: 1, prior: Prior::Mean(3.0) };
pub const CLASS: Family = ESCAPE.next(64, Prior::Mean(0.1));
pub const DETAIL_ROW: Family = CLASS.next(1, Prior::Mean(0.1));
pub const DETAIL_KIND: Family = DETAIL_ROW.next(64, Prior::Mean(0.5));
pub const DETAIL_OFFSET: Family = DETAIL_KIND.next(12, Prior::Mean(2.0));
pub const MISS: Family = DETAIL_OFFSET.next(LEVELS, Prior::Levels);
pub const LEANING_MISS: [Family; 4] = {
    let first = MISS.next(LEANING_LEVELS, Prior::Levels);
    let second = first.next(LEANING_LEVELS, Prior::Levels);
    let third = second.next(LEANING_LEVELS, Prior::Levels);
    [first, second, third, third.next(LEANING_LEVELS, Prior::Levels)]
};
pub const STAGE_ROW: Family = LEANING_MISS[3].next(24, Prior::Mean(0.5));
pub const STAGE_MISS: Family = STAGE_ROW.next(LEVELS, Prior::Levels);
pub const EXTENT: Family = STAGE_MISS.next(2, Prior::Mean(3.0));
pub const COEFFICIENT: Family = EXTENT.next(LEVELS, Prior::Levels);
pub const FIX_COUNT: Family = COEFFICIENT.next(1, Prior::Mean(4.0));
pub const FIX_GAP: Family = FIX_COUNT.next(LEVELS, Prior::Levels);
pub const FIX_MOVE: Family = FIX_GAP.next(1, Prior::Mean(0.05));
pub const CONTEXTS: usize = (FIX_MOVE.first + 1) as usize;

pub const FAMILIES: [Family; 17] = {
    let [a, b, c, d] = LEANING_MISS;
    [
        ESCAPE,
        CLASS,
        DETAIL_ROW,
        DETAIL_KIND,
        DETAIL_OFFSET,
        MISS,
        a,
        b,
        c,
        d,
        STAGE_ROW,
        STAGE_MISS,
        EXTENT,
        COEFFICIENT,
        FIX_COUNT,
        FIX_GAP,
        FIX_MOVE,
    ]
};

/// A scale's level is read from the bits of a float, so that every device agrees: of the scale plus `FLOOR`, and
/// at most `CEILING`.
pub const FLOOR: f32 = 1.0 / 256.0;
pub const CEILING: f32 = 262143.0;

/// The scale in the middle of a level.
pub fn scale_of(level: u32) -> f64 {
    f64::from(f32::from_bits(FLOOR.to_bits() + (level << 21) + (1 << 20)) - FLOOR)
}

/// Low bits that bypass the table, so that a level's usual values fit the tokens.
#[inline(always)]
pub fn raw_bits(level: u32) -> u32 {
    (level >> 2).saturating_sub(8).min(MAX_RAW_BITS)
}
