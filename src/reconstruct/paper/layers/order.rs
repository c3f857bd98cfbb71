//! Random orders of the nodes, made where they are used.

use std::ffi::CStr;

use super::KERNELS;
use crate::Result;
use crate::device::cuda::Module;
use crate::reconstruct::sampling::hash;
use crate::reconstruct::work::{Address, Array, Task, Worker};

/// For each seed, a permutation of the nodes and then its inverse.
pub fn shuffles(worker: &Worker, nodes: usize, seeds: &[u64]) -> Result<Array<u32>> {
    let (orders, bits) = (worker.array(2 * nodes * seeds.len())?, nodes.next_power_of_two().ilog2());
    for (index, &seed) in seeds.iter().enumerate() {
        let keys = [0, 1, 2, 3].map(|round| hash(seed, round) as u32);
        // SAFETY: a permutation writes each place once.
        unsafe {
            worker
                .each(nodes, Shuffle { order: orders.at().skip(2 * nodes * index), keys, nodes: nodes as u32, bits })?
        };
    }
    Ok(orders)
}

/// Scrambles numbers of `bits` bits one to one, again and again until the result is a node.
#[repr(C)]
struct Shuffle {
    order: Address<u32>,
    keys: [u32; 4],
    nodes: u32,
    bits: u32,
}

impl Task for Shuffle {
    const KERNEL: (&Module, &CStr) = (&KERNELS, c"shuffle_nodes");

    #[inline(always)]
    unsafe fn at(&self, place: usize) {
        let mut node = place as u32;
        loop {
            for key in self.keys {
                node = node.wrapping_mul(0x9e37_79b1).wrapping_add(key) & ((1 << self.bits) - 1);
                node ^= node >> (self.bits / 2 + 1);
            }
            if node < self.nodes {
                break;
            }
        }
        unsafe { (*self.order.get(place), *self.order.get((self.nodes + node) as usize)) = (node, place as u32) };
    }
}
