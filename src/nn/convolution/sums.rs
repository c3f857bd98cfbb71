//! The CPU's one register-blocked kernel, which serves both directions of a convolution and the weights' gradient.

use pulp::Simd;
#[cfg(target_arch = "x86_64")]
use pulp::{cast, f32x8, x86::V3};

use crate::device::Cpu;

/// For each row and channel, adds `scalars[row + run + k * scalar_step] * vectors[channel, k]` over every run and
/// `k < length`, where `vectors` goes on from run to run.
pub struct Sums<'a> {
    pub scalars: &'a [f32],
    pub rows: &'a [usize],
    pub runs: &'a [usize],
    pub length: usize,
    pub scalar_step: usize,
    pub vectors: &'a [f32],
    /// The steps in `vectors` from one `k`, and from one block of channels, to the next.
    pub vector_steps: [usize; 2],
    pub blocking: Blocking,
    /// `[rows, blocking.padded]`.
    pub totals: &'a mut [f32],
}

/// What is done with the 32-bit words that [`Sums`] multiplies.
trait Products<S: Simd>: Copy {
    fn add(self, simd: S, a: S::f32s, b: S::f32s, sums: S::f32s) -> S::f32s;
    fn floats_of(self, sums: S::f32s) -> S::f32s;
}

#[derive(Clone, Copy)]
struct Floats;

impl<S: Simd> Products<S> for Floats {
    #[inline(always)]
    fn add(self, simd: S, a: S::f32s, b: S::f32s, sums: S::f32s) -> S::f32s {
        simd.mul_add_e_f32s(a, b, sums)
    }

    #[inline(always)]
    fn floats_of(self, sums: S::f32s) -> S::f32s {
        sums
    }
}

/// Each word is two 16-bit integers, so an instruction does twice the work.
#[cfg(target_arch = "x86_64")]
impl Products<Self> for V3 {
    #[inline(always)]
    fn add(self, _: Self, a: f32x8, b: f32x8, sums: f32x8) -> f32x8 {
        cast(self.wrapping_add_i32x8(cast(sums), self.multiply_wrapping_add_adjacent_i16x16(cast(a), cast(b))))
    }

    #[inline(always)]
    fn floats_of(self, sums: f32x8) -> f32x8 {
        self.convert_i32x8_to_f32x8(cast(sums))
    }
}

/// Whether operands can be pairs of 16-bit integers. AVX-512 is as fast with floats.
pub fn can_pair(cpu: &Cpu) -> bool {
    match cpu.arch() {
        #[cfg(target_arch = "x86_64")]
        pulp::Arch::V3(_) => true,
        _ => false,
    }
}

/// How channels are shared among SIMD registers.
#[derive(Clone, Copy)]
pub struct Blocking {
    registers: usize,
    pub width: usize,
    pub padded: usize,
}

impl Blocking {
    pub fn new(cpu: &Cpu, channels: usize) -> Self {
        struct Lanes;
        impl pulp::WithSimd for Lanes {
            type Output = usize;

            fn with_simd<S: Simd>(self, _: S) -> usize {
                S::F32_LANES
            }
        }
        let lanes = cpu.arch().dispatch(Lanes);
        let needed = channels.div_ceil(lanes);
        let registers = [2, 3].into_iter().find(|registers| needed.is_multiple_of(*registers)).unwrap_or(1);
        Self { registers, width: registers * lanes, padded: needed * lanes }
    }
}

impl pulp::WithSimd for Sums<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        self.add_blocks(simd, Floats)
    }
}

impl Sums<'_> {
    /// If `paired`, each word of the operands is two 16-bit integers, which needs [`can_pair`].
    pub fn run(self, cpu: &Cpu, paired: bool) {
        match (cpu.arch(), paired) {
            #[cfg(target_arch = "x86_64")]
            (pulp::Arch::V3(simd), true) => simd.vectorize(
                #[inline(always)]
                || self.add_blocks(simd, simd),
            ),
            (arch, _) => arch.dispatch(self),
        }
    }

    #[inline(always)]
    fn add_blocks<S: Simd>(self, simd: S, products: impl Products<S>) {
        match self.blocking.registers {
            1 => self.add::<S, 8, 1>(simd, products),
            2 => self.add::<S, 6, 2>(simd, products),
            _ => self.add::<S, 4, 3>(simd, products),
        }
    }

    #[inline(always)]
    fn add<S: Simd, const ROWS: usize, const REGISTERS: usize>(self, simd: S, products: impl Products<S>) {
        let Blocking { width, padded, .. } = self.blocking;
        let [step, block_step] = self.vector_steps;
        let furthest = |offsets: &[usize]| offsets.iter().copied().max().unwrap_or(0);
        assert!(furthest(self.rows) + furthest(self.runs) + (self.length - 1) * self.scalar_step < self.scalars.len());
        let last = (padded / width - 1) * block_step + (self.runs.len() * self.length - 1) * step;
        assert!(last + width <= self.vectors.len() && self.rows.len() * padded <= self.totals.len());
        for block in 0..padded / width {
            for (group, rows) in self.rows.chunks(ROWS).enumerate() {
                let mut sums = [[simd.splat_f32s(0.0); REGISTERS]; ROWS];
                // SAFETY: the assertions above cover every access.
                unsafe {
                    let mut starts = [self.scalars.as_ptr(); ROWS];
                    for (start, &row) in starts.iter_mut().zip(rows) {
                        *start = start.add(row);
                    }
                    let mut vectors = self.vectors.as_ptr().add(block * block_step);
                    for &run in self.runs {
                        let mut at = run;
                        for _ in 0..self.length {
                            let loaded = vectors.cast::<[S::f32s; REGISTERS]>().read_unaligned();
                            for row in 0..ROWS {
                                let scalar = simd.splat_f32s(*starts[row].add(at));
                                for i in 0..REGISTERS {
                                    sums[row][i] = products.add(simd, scalar, loaded[i], sums[row][i]);
                                }
                            }
                            (at, vectors) = (at + self.scalar_step, vectors.wrapping_add(step));
                        }
                    }
                    let totals = self.totals.as_mut_ptr().add(group * ROWS * padded + block * width);
                    for (row, sums) in sums.into_iter().enumerate() {
                        if row < rows.len() {
                            for (i, sum) in sums.into_iter().enumerate() {
                                let total = totals.add(row * padded).cast::<S::f32s>().add(i);
                                total.write_unaligned(simd.add_f32s(total.read_unaligned(), products.floats_of(sum)));
                            }
                        }
                    }
                }
            }
        }
    }
}
