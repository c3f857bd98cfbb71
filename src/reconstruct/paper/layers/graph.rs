//! The grid as a graph, and the stencils that pass messages along it. Nothing is stored for an edge.

use std::ffi::CStr;
use std::rc::Rc;

use super::{KERNELS, WIDTH, add_scaled, at, at_or_null, dot, exp, run};
use crate::Result;
use crate::device::cuda::Module;
use crate::error::require;
use crate::nn::{Fold, Tensor, Var};
use crate::reconstruct::team::Block;
use crate::reconstruct::work::{Address, Array, Task, Worker};

/// The channels of the model's output: five fields at two time levels.
pub const FIELDS: usize = 10;
/// Each layer holds about twenty times 64 values for each node.
const MAX_DEPTH: u8 = 63;
const NEGATIVE_SLOPE: f32 = 0.2;

/// Who hears whom in one layer. A neighbour outside the grid is the nearest cell inside it.
#[derive(Clone)]
pub struct Graph {
    /// The first layer in which each node may send.
    depths: Rc<Array<u8>>,
    stencil: Stencil,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Stencil {
    depths: Address<u8>,
    block: Block,
    /// The most axes along which a neighbour differs: the paper's lambda.
    reach: u32,
    layer: u32,
}

impl Stencil {
    /// Calls `visit` with each node of the cube around this one, and how many of its neighbours are that node. The
    /// count is the same both ways.
    #[inline(always)]
    fn around(&self, node: usize, mut visit: impl FnMut(usize, f32)) {
        let (at, shape) = (self.block.position(node as u32), self.block.shape);
        let ends = [0, 1, 2].map(|a| [at[a] == 0, at[a] + 1 == shape[a]].map(i32::from));
        for dx in ends[0][0] - 1..2 - ends[0][1] {
            for dy in ends[1][0] - 1..2 - ends[1][1] {
                for dz in ends[2][0] - 1..2 - ends[2][1] {
                    // The ways to get there by 0 to 3 steps, counting those that a face stops.
                    let mut ways = [1, 0, 0, 0];
                    for (step, ends) in [dx, dy, dz].into_iter().zip(ends) {
                        let (stay, go) = if step == 0 { (1, ends[0] + ends[1]) } else { (0, 1) };
                        ways = [
                            stay * ways[0],
                            stay * ways[1] + go * ways[0],
                            stay * ways[2] + go * ways[1],
                            stay * ways[3] + go * ways[2],
                        ];
                    }
                    let count = ways[1] + i32::from(self.reach > 1) * ways[2] + i32::from(self.reach > 2) * ways[3];
                    visit(
                        node.wrapping_add_signed(((dx * shape[1] + dy) as isize) * shape[2] as isize + dz as isize),
                        count as f32,
                    );
                }
            }
        }
    }

    /// How many messages a receiver gets from a sender that is `count` of its neighbours. A node always hears itself.
    #[inline(always)]
    unsafe fn messages(&self, receiver: usize, sender: usize, count: f32) -> f32 {
        let sends = u32::from(unsafe { self.depths.read(sender) }) <= self.layer;
        f32::from(sends) * count + f32::from(receiver == sender)
    }
}

impl Graph {
    /// The graph in which all nodes send, and the last layer of guided message passing in which some begin to.
    pub fn new(worker: &Worker, shape: [i32; 3], known: &[u32], reach: u32) -> Result<(Self, u8)> {
        let block = Block { start: [0; 3], shape };
        let mut stencil = Stencil { depths: Address::NULL, block, reach, layer: u32::MAX };
        let (mut depths, mut front, mut depth) = (vec![u8::MAX; block.cells()], known.to_vec(), 0);
        known.iter().for_each(|&node| depths[node as usize] = 0);
        loop {
            for node in std::mem::take(&mut front) {
                stencil.around(node as usize, |other, count| {
                    if count > 0.0 && depths[other] == u8::MAX {
                        depths[other] = depth + 1;
                        front.push(other as u32);
                    }
                });
            }
            if front.is_empty() {
                break;
            }
            depth += 1;
            require!(depth <= MAX_DEPTH, "some cells are more than {MAX_DEPTH} steps from any known cell");
        }
        let depths = Rc::new(worker.upload(&depths)?);
        stencil.depths = depths.at();
        Ok((Self { depths, stencil }, depth))
    }

    /// The graph of one layer of guided message passing.
    pub fn guided(&self, layer: usize) -> Self {
        Self { stencil: Stencil { layer: layer as u32, ..self.stencil }, depths: self.depths.clone() }
    }

    /// A weighted sum of the values that each node hears, plus a bias. With each node's two `scores`, as a sender and
    /// as a receiver, the weights are a softmax; without, they are 1 over the root of both nodes' degrees.
    pub fn aggregate(&self, values: &Var, scores: Option<&Var>, bias: &Var) -> Result<Var> {
        let (graph, v, kept_scores) = (self.clone(), values.value().clone(), scores.map(|s| s.value().clone()));
        let (nodes, rule) = (v.shape()[0], if scores.is_some() { Rule::Attention } else { Rule::Degrees });
        let (norms, output) = (v.engine().output(&[nodes])?, v.engine().output(v.shape())?);
        let weighing =
            Weighing { stencil: self.stencil, scores: at_or_null(kept_scores.as_ref()), norms: at(&norms), rule };
        // SAFETY: every tensor has a row for each node.
        unsafe { run(&v, nodes, weighing)? };
        Gather { bias: at(bias.value()), ..Gather::new(weighing, &v, Some(&output)) }.launch(&v)?;
        let inputs: Vec<_> = [values, bias].into_iter().chain(scores).collect();
        Ok(Var::custom(&inputs, output, move |gradient, _| {
            let (_kept, engine) = ((&graph, &norms), v.engine());
            let (by_values, expected) = (engine.output(v.shape())?, engine.output(&[nodes])?);
            let by_scores = kept_scores.as_ref().map(|scores| engine.output(scores.shape())).transpose()?;
            let mut back = Gather { transposed: 1, ..Gather::new(weighing, gradient, Some(&by_values)) };
            if let Some(by_scores) = &by_scores {
                (back.own, back.expected, back.by_scores) = (at(&v), at(&expected), at(by_scores));
                Gather { values: at(&v), own: at(gradient), output: Address::NULL, transposed: 0, ..back }
                    .launch(&v)?;
            }
            back.launch(&v)?;
            Ok(vec![Some(by_values), Some(gradient.fold_channels(Fold::Sum)?), by_scores])
        }))
    }

    /// The mean of each node's neighbours.
    pub fn mean(&self, values: &Tensor) -> Result<Tensor> {
        let weighing =
            Weighing { stencil: self.stencil, scores: Address::NULL, norms: Address::NULL, rule: Rule::Mean };
        let output = values.engine().output(values.shape())?;
        Gather::new(weighing, values, Some(&output)).launch(values).map(|()| output)
    }

    /// The largest of the values that each node hears, in each of [`WIDTH`] channels.
    pub fn maximum(&self, values: &Var) -> Result<Var> {
        let (graph, v) = (self.clone(), values.value().clone());
        let (peaks, ties) = (v.engine().output(v.shape())?, v.engine().output(v.shape())?);
        let task = move |graph: &Self, v: &Tensor, peaks: &Tensor, ties: &Tensor, gradient: Option<&Tensor>, output| {
            let task = Maximum {
                stencil: graph.stencil,
                values: at(v),
                peaks: at(peaks),
                ties: at(ties),
                gradient: at_or_null(gradient),
                output,
            };
            // SAFETY: every tensor has a row for each node.
            unsafe { run(v, v.shape()[0], task) }
        };
        task(&graph, &v, &peaks, &ties, None, Address::NULL)?;
        Ok(Var::separable(&[values], peaks.clone(), move |gradient, _| {
            let by_values = v.engine().output(v.shape())?;
            task(&graph, &v, &peaks, &ties, Some(gradient), at(&by_values)).map(|()| by_values)
        }))
    }
}

#[derive(Clone, Copy, PartialEq)]
#[repr(u32)]
enum Rule {
    Attention,
    Degrees,
    Mean,
}

/// As a task, this finds each node's norm: the logarithm of its softmax's sum, or 1 over the root of its degree.
#[derive(Clone, Copy)]
#[repr(C)]
struct Weighing {
    stencil: Stencil,
    scores: Address<[f32; 2]>,
    norms: Address<f32>,
    rule: Rule,
}

impl Weighing {
    /// An edge's logit, and the slope of the activation there.
    #[inline(always)]
    unsafe fn logit(&self, receiver: usize, sender: usize) -> (f32, f32) {
        let sum = unsafe { self.scores.read(sender)[0] + self.scores.read(receiver)[1] };
        let slope = if sum > 0.0 { 1.0 } else { NEGATIVE_SLOPE };
        (slope * sum, slope)
    }

    /// An edge's weight, and that times the activation's slope.
    #[inline(always)]
    unsafe fn weights(&self, receiver: usize, sender: usize, count: f32) -> (f32, f32) {
        let messages = unsafe { self.stencil.messages(receiver, sender, count) };
        match self.rule {
            Rule::Mean => (count / [6.0, 18.0, 26.0][self.stencil.reach as usize - 1], 0.0),
            Rule::Degrees => (messages * unsafe { self.norms.read(receiver) * self.norms.read(sender) }, 0.0),
            Rule::Attention => {
                let (logit, slope) = unsafe { self.logit(receiver, sender) };
                let weight = messages * exp(logit - unsafe { self.norms.read(receiver) });
                (weight, weight * slope)
            }
        }
    }
}

impl Task for Weighing {
    const KERNEL: (&Module, &CStr) = (&KERNELS, c"weigh_nodes");
    const SHARE: usize = 512;
    const THREADS: usize = 32;

    #[inline(always)]
    unsafe fn at(&self, node: usize) {
        let (mut messages, mut logits, mut count) = ([0.0; 32], [f32::MIN; 32], 0);
        self.stencil.around(
            node,
            #[inline(always)]
            |sender, times| {
                messages[count] = unsafe { self.stencil.messages(node, sender, times) };
                if self.rule == Rule::Attention && messages[count] > 0.0 {
                    logits[count] = unsafe { self.logit(node, sender).0 };
                }
                count += 1;
            },
        );
        let peak = logits.iter().copied().fold(f32::MIN, f32::max);
        for logit in &mut logits {
            *logit = exp(*logit - peak);
        }
        let total = dot(&messages, &logits);
        unsafe {
            *self.norms.get(node) = if self.rule == Rule::Attention { peak + total.ln() } else { total.sqrt().recip() }
        };
    }
}

/// Sums over each node's senders or, transposed, over its receivers.
///
/// The scores' gradient needs no product for each edge. A second sum, with the weights times their slopes, is multiplied
/// once by the node's `own` row: the output's gradient at a receiver, or the values at a sender.
#[derive(Clone, Copy)]
#[repr(C)]
struct Gather {
    weighing: Weighing,
    values: Address<f32>,
    output: Address<f32>,
    bias: Address<f32>,
    own: Address<f32>,
    /// Each receiver's product of its sum and the output's gradient. The transposed pass reads what the other wrote.
    expected: Address<f32>,
    by_scores: Address<[f32; 2]>,
    channels: u32,
    transposed: u32,
}

impl Gather {
    fn new(weighing: Weighing, values: &Tensor, output: Option<&Tensor>) -> Self {
        assert!([WIDTH, FIELDS].contains(&values.channels()));
        let (channels, none) = (values.channels() as u32, Address::NULL);
        let (values, output) = (at(values), at_or_null(output));
        Self {
            weighing,
            values,
            output,
            bias: none,
            own: none,
            expected: none,
            by_scores: none.cast(),
            channels,
            transposed: 0,
        }
    }

    fn launch(self, beside: &Tensor) -> Result<()> {
        // SAFETY: every tensor has a row for each node.
        unsafe { run(beside, beside.shape()[0], self) }
    }

    #[inline(always)]
    unsafe fn node<const N: usize>(&self, node: usize) {
        let (mut others, mut weights, mut count, mut offset) = ([0; 27], [[0.0; 27]; 2], 0, 0.0);
        let transposed = self.transposed != 0;
        self.weighing.stencil.around(
            node,
            #[inline(always)]
            |other, times| {
                let (receiver, sender) = if transposed { (other, node) } else { (node, other) };
                let (weight, sloped) = unsafe { self.weighing.weights(receiver, sender, times) };
                (others[count], weights[0][count], weights[1][count]) = (other, weight, sloped);
                offset +=
                    sloped * if transposed && !self.own.is_null() { unsafe { self.expected.read(other) } } else { 1.0 };
                count += usize::from(weight != 0.0);
            },
        );
        let sum = {
            #[inline(always)]
            |weights: &[f32; 27], mut sums: [f32; N]| {
                for (&other, &weight) in others[..count].iter().zip(weights) {
                    add_scaled(&mut sums, weight, unsafe { &self.values.cast::<[f32; N]>().skip(other).slice(1)[0] });
                }
                sums
            }
        };
        let sums = sum(&weights[0], if self.bias.is_null() { [0.0; N] } else { unsafe { self.bias.cast().read(0) } });
        if !self.output.is_null() {
            unsafe { *self.output.cast().get(node) = sums };
        }
        if !self.own.is_null() {
            let own = unsafe { self.own.cast::<[f32; N]>().read(node) };
            if !transposed {
                unsafe { *self.expected.get(node) = dot(&own, &sums) };
                offset *= dot(&own, &sums);
            }
            unsafe {
                self.by_scores.get(node)[usize::from(!transposed)] = dot(&own, &sum(&weights[1], [0.0; N])) - offset
            };
        }
    }
}

impl Task for Gather {
    const KERNEL: (&Module, &CStr) = (&KERNELS, c"gather_messages");
    const SHARE: usize = 256;
    const THREADS: usize = 32;

    #[inline(always)]
    unsafe fn at(&self, node: usize) {
        unsafe { if self.channels as usize == WIDTH { self.node::<WIDTH>(node) } else { self.node::<FIELDS>(node) } }
    }
}

/// Finds the peaks and how many messages reach each. Given their gradient, it shares that evenly among those messages.
#[repr(C)]
struct Maximum {
    stencil: Stencil,
    values: Address<[f32; WIDTH]>,
    peaks: Address<[f32; WIDTH]>,
    ties: Address<[f32; WIDTH]>,
    gradient: Address<[f32; WIDTH]>,
    output: Address<[f32; WIDTH]>,
}

impl Task for Maximum {
    const KERNEL: (&Module, &CStr) = (&KERNELS, c"largest_messages");
    const SHARE: usize = 256;
    const THREADS: usize = 32;

    #[inline(always)]
    unsafe fn at(&self, node: usize) {
        let (mut peaks, mut sums) = (unsafe { self.values.read(node) }, [0.0; WIDTH]);
        self.stencil.around(
            node,
            #[inline(always)]
            |other, times| unsafe {
                if self.gradient.is_null() {
                    let (messages, values) = (self.stencil.messages(node, other, times), self.values.read(other));
                    for c in 0..if messages > 0.0 { WIDTH } else { 0 } {
                        let peak = peaks[c].max(values[c]);
                        sums[c] = f32::from(peaks[c] == peak) * sums[c] + f32::from(values[c] == peak) * messages;
                        peaks[c] = peak;
                    }
                } else {
                    let messages = self.stencil.messages(other, node, times);
                    let [theirs, ties, gradient] =
                        [self.peaks.read(other), self.ties.read(other), self.gradient.read(other)];
                    for c in 0..WIDTH {
                        sums[c] += if peaks[c] == theirs[c] { messages * gradient[c] / ties[c] } else { 0.0 };
                    }
                }
            },
        );
        if self.gradient.is_null() {
            unsafe { (*self.peaks.get(node), *self.ties.get(node)) = (peaks, sums) };
        } else {
            unsafe { *self.output.get(node) = sums };
        }
    }
}
