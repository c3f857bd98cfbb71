//! Fills ghost cells: from the boundary conditions, or from other ranks.

use super::Boundary;
use super::ghosted::GHOSTS;
use super::partition::Partition;
use crate::comm::{Comm, Incoming, Outgoing};
use crate::device::{Allocation, Processor, Transfer, View};
use crate::{Dtype, Result};

pub struct Halo {
    processor: Processor,
    dtype: Dtype,
    shape: [usize; 3],
    /// The faces whose ghosts this rank fills by itself.
    conditions: Vec<(Face, Boundary)>,
    links: Vec<Link>,
}

#[derive(Clone, Copy)]
struct Face {
    axis: usize,
    upper: bool,
}

/// A face shared with another rank, and its layers on their way out and in.
struct Link {
    face: Face,
    rank: usize,
    bytes: usize,
    buffers: [Allocation; 2],
}

impl Face {
    fn tag(self, upper: bool) -> u8 {
        2 * self.axis as u8 + u8::from(upper)
    }

    fn layers(self, mut shape: [usize; 3], count: usize) -> [usize; 3] {
        shape[self.axis] = count;
        shape
    }
}

impl Halo {
    pub fn new(processor: &Processor, dtype: Dtype, partition: &Partition, ends: [[Boundary; 2]; 3]) -> Result<Self> {
        let (shape, mut conditions, mut links) = (partition.block.shape, Vec::new(), Vec::new());
        for (axis, side) in (0..6).map(|face| (face / 2, face % 2)) {
            let face = Face { axis, upper: side == 1 };
            let Some(rank) = partition.neighbours[axis][side] else {
                conditions.push((face, ends[axis][side]));
                continue;
            };
            let bytes = 5 * face.layers(shape, GHOSTS).iter().product::<usize>() * dtype.size();
            let buffers = [processor.allocate_shared(bytes)?, processor.allocate_shared(bytes)?];
            links.push(Link { face, rank, bytes, buffers });
        }
        Ok(Self { processor: processor.clone(), dtype, shape, conditions, links })
    }

    /// Fills the ghosts of `state`, and runs `interior` while messages travel. Whatever fails here, the neighbours
    /// get their messages.
    ///
    /// # Safety
    /// `state` must be the view of a `Ghosted` array of this rank.
    pub unsafe fn fill(&mut self, comm: &Comm, state: View, interior: impl FnOnce() -> Result<()>) -> Result<()> {
        let local = || unsafe { self.apply_conditions(state) }.and_then(|()| interior());
        if self.links.is_empty() {
            return local();
        }
        let packed = unsafe { self.move_layers(state, false) }.and_then(|()| self.processor.synchronise());
        let (mut sends, mut receives) = (Vec::new(), Vec::new());
        for Link { face, rank, bytes, buffers } in &self.links {
            // SAFETY: the buffers are host memory, and no kernel uses them until the exchange is over.
            let [out, into] = buffers.each_ref().map(|buffer| unsafe {
                std::slice::from_raw_parts_mut(std::ptr::with_exposed_provenance_mut(buffer.address()), *bytes)
            });
            sends.push(Outgoing { to: *rank, tag: face.tag(face.upper), bytes: out });
            receives.push(Incoming { from: *rank, tag: face.tag(!face.upper), bytes: into });
        }
        comm.exchange(&sends, &mut receives, || packed.and_then(|()| local()))??;
        unsafe { self.move_layers(state, true) }
    }

    /// Packs the outermost layers of cells or, `inward`, unpacks the ghosts.
    unsafe fn move_layers(&self, state: View, inward: bool) -> Result<()> {
        self.links.iter().try_for_each(|Link { face, buffers, .. }| {
            let (shape, n, depth) = (face.layers(self.shape, GHOSTS), self.shape[face.axis] as isize, GHOSTS as isize);
            let packed = View::packed(buffers[usize::from(inward)].address(), shape, self.dtype.size());
            let (from, to) = match inward {
                false => (self.layer(state, *face, if face.upper { n - depth } else { 0 }, 1), packed),
                true => (packed, self.layer(state, *face, if face.upper { n } else { -depth }, 1)),
            };
            unsafe { self.processor.transfer(self.dtype, Transfer { from, to, shape, components: 5, negated: 0 }) }
        })
    }

    unsafe fn apply_conditions(&self, state: View) -> Result<()> {
        // On an axis thinner than the ghosts, each layer may need the one before it at the other end.
        for depth in 0..GHOSTS as isize {
            for &(face, boundary) in &self.conditions {
                let n = self.shape[face.axis] as isize;
                let thin = n < GHOSTS as isize;
                if depth > 0 && !thin {
                    continue;
                }
                let (edge, outward) = if face.upper { (n - 1, 1) } else { (0, -1) };
                let ghost = edge + outward * (depth + 1);
                let (source, step, negated) = match boundary {
                    Boundary::ZeroGradient => (edge, 0, 0),
                    Boundary::Periodic => (ghost - outward * n, outward, 0),
                    Boundary::Reflecting => (edge - outward * depth, -outward, 2 << face.axis),
                };
                let (from, to) = (self.layer(state, face, source, step), self.layer(state, face, ghost, outward));
                let shape = face.layers(self.shape, if thin { 1 } else { GHOSTS });
                unsafe { self.processor.transfer(self.dtype, Transfer { from, to, shape, components: 5, negated })? };
            }
        }
        Ok(())
    }

    /// The layers parallel to a face from index `first` on, `step` apart.
    fn layer(&self, state: View, face: Face, first: isize, step: isize) -> View {
        let mut cell = [0; 3];
        cell[face.axis] = first;
        let mut view = state.shifted(cell, self.dtype.size());
        view.strides[face.axis] *= step;
        view
    }
}
