//! Matrix products in `f32`.

use super::{Fold, KERNELS, Tensor};
use crate::Result;
use crate::device::Processor;
use crate::device::cuda::{Launch, arguments};
use crate::error::require;

/// The rows and columns of a GPU block's results.
const TILE: [usize; 2] = [128, 64];
const ROWS_PER_TASK: usize = 512;

/// `cuda/nn/matmul.cuh` mirrors this.
#[derive(Clone, Copy)]
#[repr(C)]
struct Matrix {
    address: usize,
    extents: [usize; 2],
    strides: [usize; 2],
}

impl Matrix {
    fn of(tensor: &Tensor, transposed: bool) -> Self {
        let columns = tensor.channels();
        let mut matrix =
            Self { address: tensor.address(), extents: [tensor.count() / columns, columns], strides: [columns, 1] };
        if transposed {
            matrix.extents.reverse();
            matrix.strides.reverse();
        }
        matrix
    }

    fn at(&self, row: usize, column: usize) -> *const f32 {
        std::ptr::with_exposed_provenance(self.address + 4 * (row * self.strides[0] + column * self.strides[1]))
    }
}

impl Tensor {
    /// The product of two matrices, either of them transposed first. All axes but the last count as rows.
    pub fn product(&self, other: &Self, transposed: [bool; 2]) -> Result<Self> {
        self.check_beside(other)?;
        let (a, b) = (Matrix::of(self, transposed[0]), Matrix::of(other, transposed[1]));
        let ([rows, depth], columns) = (a.extents, b.extents[1]);
        require!(depth == b.extents[0], "cannot multiply matrices of {:?} and {:?}", a.extents, b.extents);
        // A weight's gradient is a small matrix of long sums, which are split to give every core work.
        let tiles = rows.div_ceil(TILE[0]) * columns.div_ceil(TILE[1]);
        let piece = depth.div_ceil((256 / tiles).max(1)).max(512).next_multiple_of(16);
        let pieces = depth.div_ceil(piece);
        let mut result = self.engine().output(&[pieces, rows, columns])?;
        match self.engine().processor() {
            Processor::Cpu(cpu) => {
                let layers = result.host_mut().chunks_mut(rows * columns).zip((0..).step_by(piece));
                let tasks = layers.flat_map(|(layer, k)| {
                    layer
                        .chunks_mut(ROWS_PER_TASK * columns)
                        .zip((0..).step_by(ROWS_PER_TASK))
                        .map(move |task| (task, k))
                });
                let ([ra, ca], [rb, cb]) = (a.strides.map(|s| s as isize), b.strides.map(|s| s as isize));
                cpu.map(tasks, |((out, row), k)| {
                    let (m, n, length, c) = (out.len() / columns, columns, piece.min(depth - k), out.as_mut_ptr());
                    // SAFETY: the three blocks lie inside their tensors.
                    unsafe {
                        matrixmultiply::sgemm(
                            m,
                            length,
                            n,
                            1.0,
                            a.at(row, k),
                            ra,
                            ca,
                            b.at(k, 0),
                            rb,
                            cb,
                            0.0,
                            c,
                            n as isize,
                            1,
                        )
                    }
                });
            }
            Processor::Gpu(gpu) => {
                let blocks = [rows.div_ceil(TILE[0]), columns.div_ceil(TILE[1]), pieces];
                let (launch, to) = (Launch { blocks, ..Launch::linear(0, 128) }, result.address());
                // SAFETY: the matrices describe their tensors.
                unsafe { gpu.launch(&KERNELS, c"product", launch, arguments![a, b, to, piece])? };
            }
        }
        if pieces == 1 { result } else { result.fold(Fold::Sum, 0)? }.reshape(&[rows, columns])
    }
}
