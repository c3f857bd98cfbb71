//! Launches the tensor-core kernels of `cuda/convolution.cu`.

use super::{Activation, Plan, Stages, Taps};
use crate::Result;
use crate::device::Gpu;
use crate::device::cuda::{Launch, Module, arguments, module};
use crate::error::require;
use crate::nn::Tensor;

static KERNELS: Module = module!("convolution");
/// The cells of a block's tile.
const TILE: [usize; 3] = [4, 8, 16];
const THREADS: usize = 256;
/// The channels that one instruction sums over.
const CHUNK: usize = 16;
/// About twice the multiprocessors of the largest cards.
const BUSY_BLOCKS: usize = 264;

#[derive(Clone, Copy)]
#[repr(C)]
struct Geometry {
    batch: i32,
    from: [i32; 3],
    to: [i32; 3],
    tiles: [i32; 3],
    inputs: i32,
    outputs: i32,
    size: i32,
    input_step: i32,
    output_step: i32,
    taps: [Taps; 2],
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Fused {
    scales: usize,
    gains: usize,
    bias: usize,
    residual: usize,
    limit: f32,
    slope: f32,
    /// Zero for no gate.
    gate: f32,
}

impl Geometry {
    fn new(plan: &Plan) -> Result<Self> {
        let convolution = plan.convolution;
        let cells = plan.batch * plan.from.iter().product::<usize>().max(plan.to.iter().product());
        require!(cells < 1 << 31, "a convolution on the GPU takes under 2^31 cells, not {cells}");
        let (input_step, output_step) =
            if convolution.transposed { (1, convolution.stride) } else { (convolution.stride, 1) };
        Ok(Self {
            batch: plan.batch as i32,
            from: plan.from.map(|n| n as i32),
            to: plan.to.map(|n| n as i32),
            tiles: std::array::from_fn(|a| plan.to[a].div_ceil(output_step * TILE[a]) as i32),
            inputs: plan.inputs as i32,
            outputs: plan.outputs as i32,
            size: convolution.size as i32,
            input_step: input_step as i32,
            output_step: output_step as i32,
            taps: [0, convolution.stride - 1].map(|phase| convolution.taps(phase)),
        })
    }

    fn tile_count(&self) -> usize {
        (self.batch * self.tiles.iter().product::<i32>()) as usize
    }

    fn most_taps(&self) -> usize {
        self.taps[0].count.max(self.taps[1].count) as usize
    }
}

/// The shared memory of a tile with this many taps along each axis.
fn staged_bytes(taps: usize) -> usize {
    2 * CHUNK * (TILE.iter().map(|n| n + taps - 1).product::<usize>() + 8)
}

pub fn convolve(gpu: &Gpu, plan: &Plan, x: &Tensor, weights: &Tensor, stages: Stages, result: &Tensor) -> Result<()> {
    let geometry = Geometry::new(plan)?;
    let address = |tensor: Option<&Tensor>| tensor.map_or(0, Tensor::address);
    let (slope, gate) = match plan.convolution.activation {
        Activation::None => (1.0, 0.0),
        Activation::Leaky(slope) => (slope, 0.0),
        Activation::Gate(limit) => (1.0, limit),
    };
    let fused = Fused {
        scales: address(stages.rounding.map(|rounding| rounding.scales)),
        gains: address(stages.gains),
        bias: address(stages.bias),
        residual: address(stages.residual),
        limit: stages.rounding.map_or(0.0, |rounding| rounding.limit),
        slope,
        gate,
    };
    // Each block takes `width` groups of eight outputs.
    let needed = plan.outputs.div_ceil(8);
    let (width, kernel) = match needed {
        1 => (1, c"convolve_8"),
        2 => (2, c"convolve_16"),
        _ if needed.is_multiple_of(3) => (3, c"convolve_24"),
        _ => (4, c"convolve_32"),
    };
    let groups = needed.next_multiple_of(width);
    let fragments = plan.convolution.size.pow(3) * plan.inputs.div_ceil(CHUNK) * groups;
    let packed = x.engine().output(&[fragments, 64])?;
    let [x, weights, fragments_at, result] = [x, weights, &packed, result].map(Tensor::address);
    let (strides, groups_32) = (plan.weight_strides().map(|stride| stride as i32), groups as i32);
    let launch = Launch {
        blocks: [geometry.tile_count(), groups / width, geometry.output_step.pow(3) as usize],
        threads: [THREADS, 1, 1],
        shared_bytes: staged_bytes(geometry.most_taps()),
    };
    // SAFETY: `Plan::run` has checked every tensor's size against the plan.
    unsafe {
        let packing = arguments![geometry, weights, strides, gate, groups_32, fragments_at];
        gpu.launch(&KERNELS, c"pack_weights", Launch::linear(fragments.div_ceil(8), THREADS), packing)?;
        gpu.launch(&KERNELS, kernel, launch, arguments![geometry, fused, x, fragments_at, result])
    }
}

/// The weights' gradient, as parts to be summed along the first axis. `plan` is not transposed.
pub fn correlate(gpu: &Gpu, plan: &Plan, x: &Tensor, gradient: &Tensor) -> Result<Tensor> {
    let geometry = Geometry::new(plan)?;
    let (pairs, phases) = (plan.inputs.div_ceil(CHUNK) * plan.outputs.div_ceil(CHUNK), plan.convolution.stride.pow(3));
    let count = (BUSY_BLOCKS / (pairs * phases)).clamp(1, geometry.tile_count());
    let parts = x.engine().output(&[count, plan.convolution.size.pow(3) * plan.inputs * plan.outputs])?;
    let shared_bytes = staged_bytes(geometry.most_taps()) + staged_bytes(1);
    let launch = Launch { blocks: [count, pairs, phases], threads: [THREADS, 1, 1], shared_bytes };
    let kernel = if geometry.most_taps() > 3 { c"correlate_5" } else { c"correlate_3" };
    let [x, gradient, to] = [x, gradient, &parts].map(Tensor::address);
    // SAFETY: the tensors have the plan's extents.
    unsafe { gpu.launch(&KERNELS, kernel, launch, arguments![geometry, x, gradient, to]).map(|()| parts) }
}

pub fn gate(gpu: &Gpu, both: &Tensor, gradient: Option<&Tensor>, limit: f32, result: &Tensor) -> Result<()> {
    let (count, half) = (both.count() / 2, both.channels() / 2);
    let (both, gradient, result) = (both.address(), gradient.map_or(0, Tensor::address), result.address());
    let launch = Launch::linear(count.div_ceil(THREADS), THREADS);
    // SAFETY: the gradient has half of `both`'s channels, and the result those that the kernel then writes.
    unsafe { gpu.launch(&KERNELS, c"gate", launch, arguments![both, gradient, result, count, half, limit]) }
}
