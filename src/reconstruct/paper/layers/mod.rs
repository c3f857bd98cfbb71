//! The layers of the paper's model, as operations with gradients on `[nodes, channels]`. Their kernels' twins are in
//! `cuda/graphgps/`.

pub mod dense;
pub mod exphormer;
pub mod graph;
pub mod linear_attention;
pub mod local;
pub mod mamba;
pub mod norm;
pub mod order;
mod scan;

use crate::Result;
use crate::device::cuda::{Module, module};
use crate::nn::Tensor;
use crate::reconstruct::work::{Address, Task, Worker};

static KERNELS: Module = module!("graphgps");
/// The channels of a node.
pub const WIDTH: usize = 64;
/// The rows whose shares of a weight's gradient one item sums.
const STRIP: usize = 32;

fn at<T>(tensor: &Tensor) -> Address<T> {
    Address::from(tensor).cast()
}

fn at_or_null<T>(tensor: Option<&Tensor>) -> Address<T> {
    tensor.map_or(Address::NULL, at)
}

/// Queues a task where `beside` lies.
///
/// # Safety
/// As for [`Worker::each`].
unsafe fn run(beside: &Tensor, count: usize, task: impl Task) -> Result<()> {
    unsafe { Worker(beside.engine().clone()).each(count, task) }
}

/// The exponential, in a form that the compiler can put into SIMD instructions. It is within 3 parts in 10^7 from -87
/// to 87, and level outside.
#[inline(always)]
fn exp(x: f32) -> f32 {
    const ROUND: f32 = 12_582_912.0 + 127.0;
    let x = x.clamp(-87.0, 87.0);
    let biased = x * std::f32::consts::LOG2_E + ROUND;
    let rest = (x - (biased - ROUND) * 0.693_359_4) + (biased - ROUND) * 2.121_944_4e-4;
    let series = [120.0, 24.0, 6.0, 2.0, 1.0, 1.0].into_iter().fold(1.0 / 720.0, |sum, f: f32| sum * rest + f.recip());
    series * f32::from_bits(biased.to_bits() << 23)
}

/// SiLU and its derivative.
#[inline(always)]
fn silu(x: f32) -> (f32, f32) {
    let s = (1.0 + exp(-x)).recip();
    (x * s, s * (1.0 + x - x * s))
}

#[inline(always)]
fn dot<const N: usize>(a: &[f32; N], b: &[f32; N]) -> f32 {
    let mut sums = [0.0; 8];
    for (a, b) in a.chunks(8).zip(b.chunks(8)) {
        sums.iter_mut().zip(a.iter().zip(b)).for_each(|(sum, (a, b))| *sum += a * b);
    }
    sums.iter().sum()
}

/// Adds a multiple of `terms`.
#[inline(always)]
fn add_scaled<const N: usize>(sums: &mut [f32; N], factor: f32, terms: &[f32; N]) {
    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += factor * term);
}
