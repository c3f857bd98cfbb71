//! Mamba-2 over the nodes in a given order: expansion 2, heads of 16 channels, a state of 16 and a convolution of 4.

use std::ffi::CStr;

use super::dense::Linear;
use super::norm::GatedNorm;
use super::scan::{CHUNK, SIDE, Sequence, State, Vector, Vectors};
use super::{KERNELS, STRIP, WIDTH, add_scaled, at, dot, exp, run, silu};
use crate::Result;
use crate::device::cuda::Module;
use crate::nn::{Fold, Init, Initialiser, Parameter, Tensor, Var, Variables};
use crate::reconstruct::work::{Address, Array, Task};

pub const INNER: usize = 2 * WIDTH;
pub const HEADS: usize = INNER / SIDE;
/// The channels that are convolved: x, b and c. Each head's step length follows them.
pub const STEPS: usize = INNER + 2 * SIDE;
pub const ACTIVE: usize = STEPS + HEADS;
/// The gate, and then those.
pub const PROJECTED: usize = INNER + ACTIVE;
const TAPS: usize = 4;

pub struct Mamba {
    project: Linear,
    /// The taps with their bias, the steps' bias, the rates' logarithms, the skips, the norm's gain, and the output.
    rest: [Parameter; 6],
}

impl Mamba {
    pub fn new(weights: &mut Initialiser, name: &str) -> Self {
        let project = Linear::new(weights, &format!("{name}.project"), [WIDTH, PROJECTED], false);
        let out = Linear::new(weights, &format!("{name}.out"), [INNER, WIDTH], false).weight;
        let mut add = |part, shape: &[usize], init| weights.add(format!("{name}.{part}"), shape, init);
        let (uniform, one) = (Init::Uniform(0.5), Init::Constant(1.0));
        let [taps, step_bias] = [add("taps", &[TAPS + 1, STEPS], uniform), add("step_bias", &[HEADS], uniform)];
        let [log_rate, skip] = [add("log_rate", &[HEADS], uniform), add("skip", &[HEADS, 1], one)];
        let rest = [taps, step_bias, log_rate, skip, add("norm.weight", &[INNER], one), out];
        weights.values_mut(step_bias).iter_mut().for_each(|x| *x = (1e-3 * 100f32.powf(*x + 0.5)).exp_m1().ln());
        weights.values_mut(log_rate).iter_mut().for_each(|x| *x = (1.0 + 15.0 * (*x + 0.5)).ln());
        Self { project, rest }
    }

    pub fn apply(&self, v: &Variables, h: &Var, order: Array<u32>) -> Result<Var> {
        let (projected, rest) = (self.project.apply(v, h)?, self.rest.map(|parameter| &v[parameter]));
        let pass =
            Pass { projected: projected.value().clone(), order, weights: rest.map(|weights| weights.value().clone()) };
        let [_, _, _, skips, _, out] = &pass.weights;
        let active = pass.activate()?;
        let ([x, b, c], sequence) = (columns(&active), pass.sequence(&active, false));
        let carries = sequence.carries(&active, x, b)?;
        let y = sequence.outputs(&carries, false, [x, b, c], at(skips))?;
        let output = pass.norm(&y).forward()?.product(out, [false, true])?;
        let inputs: Vec<_> = [&projected].into_iter().chain(rest).collect();
        Ok(Var::custom(&inputs, output, move |gradient, _| Ok(pass.backward(&y, &carries, gradient)?.map(Some).into())))
    }
}

fn columns(active: &Tensor) -> [Vectors; 3] {
    [Vectors::new(active, 0, SIDE), Vectors::new(active, INNER, 0), Vectors::new(active, INNER + SIDE, 0)]
}

/// The inputs of one application. What is cheap to find again from them is not kept.
struct Pass {
    projected: Tensor,
    order: Array<u32>,
    weights: [Tensor; 6],
}

impl Pass {
    fn nodes(&self) -> usize {
        self.projected.shape()[0]
    }

    fn convolution(&self) -> Convolution {
        let [taps, step_bias, ..] = &self.weights;
        Convolution {
            projected: at(&self.projected),
            order: self.order.at(),
            taps: at(taps),
            step_bias: at(step_bias),
            length: self.nodes(),
        }
    }

    /// x, b, c and the step lengths, in the order of the scan.
    fn activate(&self) -> Result<Tensor> {
        let active = self.projected.engine().output(&[self.nodes(), ACTIVE])?;
        // SAFETY: every tensor has a row for each node.
        unsafe {
            run(
                &active,
                self.nodes().div_ceil(STRIP),
                Activate { convolution: self.convolution(), active: at(&active) },
            )?
        };
        Ok(active)
    }

    fn sequence(&self, active: &Tensor, backwards: bool) -> Sequence {
        Sequence {
            active: at(active),
            log_rates: at(&self.weights[2]),
            length: self.nodes() as u32,
            backwards: backwards.into(),
        }
    }

    fn norm<'a>(&'a self, y: &'a Tensor) -> GatedNorm<'a> {
        GatedNorm { y, projected: &self.projected, order: self.order.at(), gain: &self.weights[4] }
    }

    fn backward(&self, y: &Tensor, carries: &Tensor, gradient: &Tensor) -> Result<[Tensor; 7]> {
        let ([_, _, _, skips, _, out], engine, nodes) = (&self.weights, y.engine(), self.nodes());
        let (by_out, by_projected) =
            (gradient.product(&self.norm(y).forward()?, [true, false])?, engine.output(self.projected.shape())?);
        let (by_y, by_gain) = self.norm(y).backward(&gradient.product(out, [false, false])?, &by_projected)?;

        let (active, by_active) = (self.activate()?, engine.output(&[nodes, ACTIVE])?);
        let ([x, b, c], dy, none) = (columns(&active), Vectors::new(&by_y, 0, SIDE), Address::NULL);
        let (forwards, backwards) = (self.sequence(&active, false), self.sequence(&active, true));
        let returned = backwards.carries(&active, dy, c)?;
        // One at a time, since each is as large as `y`.
        for (sequence, carries, vectors, column) in
            [(backwards, &returned, [c, dy, x], INNER), (forwards, carries, [b, x, dy], INNER + SIDE)]
        {
            let by_head = sequence.outputs(carries, true, vectors, none)?;
            // SAFETY: every tensor has a row for each node.
            unsafe {
                run(
                    y,
                    nodes * SIDE,
                    JoinHeads { sequence, by_head: at(&by_head), into: at::<f32>(&by_active).skip(column) },
                )?
            };
        }
        let (by_scaled, chunks) = (backwards.outputs(&returned, false, [dy, c, b], none)?, nodes.div_ceil(CHUNK));
        let head_shares = engine.output(&[chunks, 2 * HEADS])?;
        let steps = StepsBack {
            sequence: backwards,
            skips: at(skips),
            y: at(y),
            by_y: at(&by_y),
            by_scaled: at(&by_scaled),
            carries: at(carries),
            returned: at(&returned),
            by_active: at(&by_active),
            shares: at(&head_shares),
        };
        let (strips, convolution) = (nodes.div_ceil(STRIP), self.convolution());
        let shares = engine.output(&[strips, (TAPS + 1) * STEPS + HEADS])?;
        // SAFETY: every tensor has a row for each node, chunk or strip.
        unsafe {
            run(y, chunks * HEADS, steps)?;
            run(
                y,
                strips,
                ActivateBack {
                    convolution,
                    by_active: at(&by_active),
                    by_projected: at(&by_projected),
                    shares: at(&shares),
                },
            )?;
        }
        let (taps, heads) = (shares.fold(Fold::Sum, 0)?, head_shares.fold(Fold::Sum, 0)?);
        let [by_taps, by_step_bias] = [taps.part(0, &[TAPS + 1, STEPS])?, taps.part((TAPS + 1) * STEPS, &[HEADS])?];
        Ok([
            by_projected,
            by_taps,
            by_step_bias,
            heads.part(0, &[HEADS])?,
            heads.part(HEADS, &[HEADS])?,
            by_gain,
            by_out,
        ])
    }
}

/// A row of the projection.
#[repr(C)]
struct Projected {
    gate: [f32; INNER],
    convolved: [f32; STEPS],
    steps: [f32; HEADS],
}

#[repr(C)]
struct Active {
    convolved: [f32; STEPS],
    steps: [f32; HEADS],
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Convolution {
    projected: Address<Projected>,
    order: Address<u32>,
    taps: Address<[f32; STEPS]>,
    step_bias: Address<[f32; HEADS]>,
    length: usize,
}

impl Convolution {
    #[inline(always)]
    unsafe fn row(&self, step: usize) -> &Projected {
        unsafe { &self.projected.skip(self.order.read(step) as usize).slice(1)[0] }
    }

    #[inline(always)]
    unsafe fn sums(&self, step: usize) -> [f32; STEPS] {
        let taps = unsafe { self.taps.slice(TAPS + 1) };
        let mut sums = taps[TAPS];
        for lag in 0..TAPS.min(step + 1) {
            let (input, taps) = (unsafe { &self.row(step - lag).convolved }, &taps[TAPS - 1 - lag]);
            (0..STEPS).for_each(|c| sums[c] += taps[c] * input[c]);
        }
        sums
    }

    #[inline(always)]
    unsafe fn raw_steps(&self, step: usize) -> [f32; HEADS] {
        let mut raw = unsafe { self.step_bias.read(0) };
        add_scaled(&mut raw, 1.0, unsafe { &self.row(step).steps });
        raw
    }
}

/// An item is a strip of steps.
#[repr(C)]
struct Activate {
    convolution: Convolution,
    active: Address<Active>,
}

impl Task for Activate {
    const KERNEL: (&Module, &CStr) = (&KERNELS, c"activate_steps");
    const SHARE: usize = 8;
    const THREADS: usize = ACTIVE;

    #[inline(always)]
    unsafe fn at(&self, strip: usize) {
        for step in strip * STRIP..self.convolution.length.min((strip + 1) * STRIP) {
            let (active, sums) = unsafe { (self.active.get(step), self.convolution.sums(step)) };
            for (value, sum) in active.convolved.iter_mut().zip(sums) {
                *value = silu(sum).0;
            }
            active.steps = unsafe { self.convolution.raw_steps(step) }.map(|x| x.max(0.0) + exp(-x.abs()).ln_1p());
        }
    }
}

#[repr(C)]
struct ActivateBack {
    convolution: Convolution,
    by_active: Address<Active>,
    by_projected: Address<Projected>,
    /// Each strip's share of the gradients of the taps, their bias and the steps' bias.
    shares: Address<Shares>,
}

impl Task for ActivateBack {
    const KERNEL: (&Module, &CStr) = (&KERNELS, c"activate_steps_back");
    const SHARE: usize = 8;
    const THREADS: usize = ACTIVE;

    #[inline(always)]
    unsafe fn at(&self, strip: usize) {
        let (convolution, taps) = (&self.convolution, unsafe { self.convolution.taps.slice(TAPS) });
        let (first, end) = (strip * STRIP, convolution.length.min((strip + 1) * STRIP));
        let (mut by_taps, mut by_step_bias) = ([[0.0; STEPS]; TAPS + 1], [0.0; HEADS]);
        // The gradients of the sums of this step and the three after it, each at its step's remainder.
        let mut by_sums = [[0.0; STEPS]; TAPS];
        for step in (first..convolution.length.min(end + TAPS - 1)).rev() {
            let (given, sums) = unsafe { (&self.by_active.skip(step).slice(1)[0], convolution.sums(step)) };
            (0..STEPS).for_each(|c| by_sums[step % TAPS][c] = given.convolved[c] * silu(sums[c]).1);
            if step >= end {
                continue;
            }
            let (input, mut by_input) = (unsafe { &convolution.row(step).convolved }, [0.0; STEPS]);
            for lag in 0..TAPS {
                let (later, tap) = (&by_sums[(step + lag) % TAPS], TAPS - 1 - lag);
                for c in 0..STEPS {
                    by_input[c] += taps[tap][c] * later[c];
                    by_taps[tap][c] += input[c] * later[c];
                }
            }
            add_scaled(&mut by_taps[TAPS], 1.0, &by_sums[step % TAPS]);
            let (raw, into) =
                unsafe { (convolution.raw_steps(step), self.by_projected.get(convolution.order.read(step) as usize)) };
            (into.convolved, into.steps) = (by_input, std::array::from_fn(|h| given.steps[h] / (1.0 + exp(-raw[h]))));
            add_scaled(&mut by_step_bias, 1.0, &into.steps);
        }
        unsafe { *self.shares.get(strip) = Shares(by_taps, by_step_bias) };
    }
}

#[repr(C)]
struct Shares([[f32; STEPS]; TAPS + 1], [f32; HEADS]);

/// Sums the heads' gradients of b or c. An item is one value of one step.
#[repr(C)]
struct JoinHeads {
    /// Backwards for b, whose gradients still lack the step lengths.
    sequence: Sequence,
    by_head: Address<f32>,
    into: Address<f32>,
}

impl Task for JoinHeads {
    const KERNEL: (&Module, &CStr) = (&KERNELS, c"join_heads");

    #[inline(always)]
    unsafe fn at(&self, item: usize) {
        let (step, entry, mut sum) = (item / SIDE, item % SIDE, 0.0);
        for head in 0..HEADS {
            let span = unsafe { self.sequence.active.read(step * ACTIVE + STEPS + head) };
            sum += unsafe { self.by_head.read(step * INNER + head * SIDE + entry) }
                * if self.sequence.backwards != 0 { span } else { 1.0 };
        }
        unsafe { *self.into.get(step * ACTIVE + entry) = sum };
    }
}

/// The gradients of x, the step lengths, the rates and the skips. An item is one head of one chunk.
///
/// The gradient of a step's logarithmic decay is a sum over all later steps, of what each reads less what it writes.
/// That of the steps after a chunk is the product of the two states that cross its end.
#[repr(C)]
struct StepsBack {
    sequence: Sequence,
    skips: Address<f32>,
    y: Address<Vector>,
    by_y: Address<Vector>,
    /// The gradient of x times its step's length.
    by_scaled: Address<Vector>,
    carries: Address<State>,
    returned: Address<State>,
    by_active: Address<f32>,
    shares: Address<f32>,
}

impl Task for StepsBack {
    const KERNEL: (&Module, &CStr) = (&KERNELS, c"steps_back");
    const SHARE: usize = 4 * HEADS;
    const THREADS: usize = SIDE;

    #[inline(always)]
    unsafe fn at(&self, item: usize) {
        let Sequence { active, log_rates, length, .. } = self.sequence;
        let (chunk, head, length) = (item / HEADS, item % HEADS, length as usize);
        let (rate, skip) = unsafe { (exp(log_rates.read(head)), self.skips.read(head)) };
        let (mut by_decay, mut by_rate, mut by_skip) = (0.0, 0.0, 0.0);
        if (chunk + 1) * CHUNK < length {
            let flat = Address::cast::<[f32; SIDE * SIDE]>;
            by_decay = unsafe { dot(&flat(self.carries).read(item + HEADS), &flat(self.returned).read(item)) };
        }
        for step in (chunk * CHUNK..length.min((chunk + 1) * CHUNK)).rev() {
            let (place, row) = (step * HEADS + head, step * ACTIVE);
            let (x, span): (Vector, _) =
                unsafe { (active.skip(row).cast().read(head), active.read(row + STEPS + head)) };
            let [mut y, by_y, by_scaled] =
                unsafe { [self.y.read(place), self.by_y.read(place), self.by_scaled.read(place)] };
            add_scaled(&mut y, -skip, &x);
            let written = dot(&x, &by_scaled);
            by_decay += dot(&by_y, &y) - span * written;
            (by_rate, by_skip) = (by_rate - span * rate * by_decay, by_skip + dot(&by_y, &x));
            let mut by_x = by_y.map(|d| skip * d);
            add_scaled(&mut by_x, span, &by_scaled);
            unsafe { *self.by_active.skip(row).cast().get(head) = by_x };
            unsafe { *self.by_active.get(row + STEPS + head) = written - rate * by_decay };
        }
        unsafe {
            (*self.shares.get(2 * chunk * HEADS + head), *self.shares.get((2 * chunk + 1) * HEADS + head)) =
                (by_rate, by_skip)
        };
    }
}
