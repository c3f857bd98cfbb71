//! Attention along a fixed expander graph, and through virtual nodes that attend to every node.

use std::ffi::CStr;
use std::rc::Rc;

use super::dense::Linear;
use super::linear_attention::HEAD;
use super::order::shuffles;
use super::{KERNELS, STRIP, WIDTH, add_scaled, at, dot, exp, run};
use crate::Result;
use crate::device::cuda::Module;
use crate::nn::{Fold, Init, Initialiser, Parameter, Unary, Var, Variables};
use crate::reconstruct::sampling::hash;
use crate::reconstruct::work::{Address, Array, Task, Worker};

const HEADS: usize = WIDTH / HEAD;
/// Five permutations and their inverses, so a node's senders are also its receivers.
const DEGREE: usize = 10;
const HUBS: usize = 5;
const LARGEST_SCORE: f32 = 5.0;
/// 1 over the root of [`HEAD`].
const SCORE_SCALE: f32 = 0.5;

type Head = [f32; HEAD];

pub struct Exphormer {
    hubs: Parameter,
    qkv: Linear,
    edges: Rc<Array<u32>>,
}

impl Exphormer {
    pub fn new(weights: &mut Initialiser, name: &str, worker: &Worker, nodes: usize, seed: u64) -> Result<Self> {
        let seeds: Vec<_> = (0..DEGREE as u64 / 2).map(|k| hash(seed, k)).collect();
        Ok(Self {
            hubs: weights.add(format!("{name}.virtual"), &[HUBS, WIDTH], Init::Normal(1.0)),
            qkv: Linear::new(weights, &format!("{name}.qkv"), [WIDTH, 3 * WIDTH], false),
            edges: shuffles(worker, nodes, &seeds)?.into(),
        })
    }

    pub fn apply(&self, v: &Variables, h: &Var) -> Result<Var> {
        let (qkv, hubs, nodes) = (self.qkv.apply(v, h)?, self.qkv.apply(v, &v[self.hubs])?, h.shape()[0]);
        let by_head =
            |rows: &Var, part: usize| rows.narrow(1, part * WIDTH, WIDTH)?.reshape(&[rows.shape()[0], HEADS, HEAD]);
        let (keys, values, mut heard) = (by_head(&qkv, 1)?, by_head(&qkv, 2)?, Vec::new());
        for hub in 0..HUBS {
            let hub = hubs.narrow(0, hub, 1)?;
            let scores = keys.mul(&by_head(&hub, 0)?)?.sum_axis(2)?.scale(SCORE_SCALE)?;
            let weights = scores.map(Unary::Clamp(-LARGEST_SCORE, LARGEST_SCORE))?.map(Unary::Exp)?;
            let value = weights.mul(&values)?.sum_axis(0)?.div(&weights.sum_axis(0)?)?;
            heard.push(Var::concat(&[&by_head(&hub, 1)?, &value], 2)?);
        }
        let hubs = Var::concat(&heard.iter().collect::<Vec<_>>(), 0)?;

        let (edges, [rows, hub_rows]) = (self.edges.clone(), [&qkv, &hubs].map(|operand| operand.value().clone()));
        let (output, totals) = (rows.engine().output(&[nodes, WIDTH])?, rows.engine().output(&[nodes, HEADS])?);
        let attend = Attend {
            qkv: at(&rows),
            hubs: at(&hub_rows),
            edges: edges.at(),
            output: at(&output),
            totals: at(&totals),
            nodes,
        };
        // SAFETY: every tensor has a row for each node.
        unsafe { run(&rows, nodes * HEADS, attend)? };
        Ok(Var::custom(&[&qkv, &hubs], output.clone(), move |gradient, _| {
            let (_kept, strips) = ((&edges, &output, &totals), nodes.div_ceil(STRIP));
            let (by_qkv, shares) =
                (rows.engine().output(rows.shape())?, rows.engine().output(&[strips, hub_rows.count()])?);
            let back = AttendBack { attend, gradient: at(gradient), by_qkv: at(&by_qkv), shares: at(&shares) };
            // SAFETY: every tensor has a row for each node, or for each strip.
            unsafe { run(&rows, strips * HEADS, back)? };
            Ok(vec![Some(by_qkv), Some(shares.fold(Fold::Sum, 0)?)])
        }))
    }
}

/// An item is one head of one node.
#[derive(Clone, Copy)]
#[repr(C)]
struct Attend {
    qkv: Address<[[Head; HEADS]; 3]>,
    /// Each head's key and value.
    hubs: Address<[[Head; 2]; HEADS]>,
    edges: Address<u32>,
    output: Address<Head>,
    totals: Address<f32>,
    nodes: usize,
}

/// An edge's weight before the softmax's division, and that weight's derivative by the product of query and key.
#[inline(always)]
fn weight(query: &Head, key: &Head) -> (f32, f32) {
    let score = SCORE_SCALE * dot(query, key);
    let weight = exp(score.clamp(-LARGEST_SCORE, LARGEST_SCORE));
    (weight, f32::from(score.abs() <= LARGEST_SCORE) * SCORE_SCALE * weight)
}

impl Attend {
    #[inline(always)]
    unsafe fn part(&self, node: usize, part: usize, head: usize) -> Head {
        unsafe { self.qkv.skip(node).cast::<Head>().read(part * HEADS + head) }
    }

    #[inline(always)]
    unsafe fn neighbour(&self, node: usize, edge: usize) -> usize {
        unsafe { self.edges.read(edge * self.nodes + node) as usize }
    }

    /// The key and value of a node's neighbours, and then of the hubs.
    #[inline(always)]
    unsafe fn sender(&self, node: usize, head: usize, edge: usize) -> [Head; 2] {
        unsafe {
            match edge.checked_sub(DEGREE) {
                Some(hub) => self.hubs.skip(hub).cast().read(head),
                None => [1, 2].map(|part| self.part(self.neighbour(node, edge), part, head)),
            }
        }
    }
}

impl Task for Attend {
    const KERNEL: (&Module, &CStr) = (&KERNELS, c"expander_attention");

    #[inline(always)]
    unsafe fn at(&self, item: usize) {
        let (node, head, mut sums, mut total) = (item / HEADS, item % HEADS, [0.0; HEAD], 0.0);
        for edge in 0..DEGREE + HUBS {
            let [key, value] = unsafe { self.sender(node, head, edge) };
            let weight = weight(&unsafe { self.part(node, 0, head) }, &key).0;
            add_scaled(&mut sums, weight, &value);
            total += weight;
        }
        unsafe { (*self.output.get(item), *self.totals.get(item)) = (sums.map(|sum| sum / total), total) };
    }
}

/// An item is one head of a strip of nodes.
#[repr(C)]
struct AttendBack {
    attend: Attend,
    gradient: Address<Head>,
    by_qkv: Address<Head>,
    /// Each strip's share of the hubs' gradient.
    shares: Address<[Head; 2]>,
}

impl AttendBack {
    /// Adds what one receiver makes of a message to the gradients of its key and value, and gives that of its score.
    #[inline(always)]
    unsafe fn edge(&self, receiver: usize, head: usize, [key, value]: [Head; 2], by_sender: &mut [Head; 2]) -> f32 {
        let (attend, item) = (&self.attend, receiver * HEADS + head);
        let (query, gradient) = unsafe { (attend.part(receiver, 0, head), self.gradient.read(item)) };
        let ((weight, slope), total) = (weight(&query, &key), unsafe { attend.totals.read(item) });
        let by_score = slope / total * (dot(&gradient, &value) - dot(&gradient, &unsafe { attend.output.read(item) }));
        add_scaled(&mut by_sender[0], by_score, &query);
        add_scaled(&mut by_sender[1], weight / total, &gradient);
        by_score
    }
}

impl Task for AttendBack {
    const KERNEL: (&Module, &CStr) = (&KERNELS, c"expander_attention_back");
    const SHARE: usize = 4 * HEADS;

    #[inline(always)]
    unsafe fn at(&self, item: usize) {
        let (attend, strip, head) = (&self.attend, item / HEADS, item % HEADS);
        // Only the hubs' entries are used.
        let mut by_senders = [[[0.0; HEAD]; 2]; DEGREE + HUBS];
        for node in strip * STRIP..attend.nodes.min((strip + 1) * STRIP) {
            let (mut by_query, mut by_own) = ([0.0; HEAD], [[0.0; HEAD]; 2]);
            let own = [1, 2].map(|part| unsafe { attend.part(node, part, head) });
            for (edge, by_sender) in by_senders.iter_mut().enumerate() {
                let sender = unsafe { attend.sender(node, head, edge) };
                add_scaled(&mut by_query, unsafe { self.edge(node, head, sender, by_sender) }, &sender[0]);
                if edge < DEGREE {
                    unsafe { self.edge(attend.neighbour(node, edge), head, own, &mut by_own) };
                }
            }
            for (part, gradient) in [by_query, by_own[0], by_own[1]].into_iter().enumerate() {
                unsafe { *self.by_qkv.get((3 * node + part) * HEADS + head) = gradient };
            }
        }
        for (hub, &share) in by_senders[DEGREE..].iter().enumerate() {
            unsafe { *self.shares.get((strip * HUBS + hub) * HEADS + head) = share };
        }
    }
}
