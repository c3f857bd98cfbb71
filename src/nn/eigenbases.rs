//! The coordinates in which Adam becomes SOAP (Vyas et al., 2024): along each axis of a weight tensor, the
//! eigenvectors of its gradients' covariance. Neighbouring cells of a smooth field are so alike that, in the weights'
//! own coordinates, Adam takes thousands of steps to learn from their differences.
//!
//! This runs on the host and in a fixed order, so that ranks with one gradient keep one set of weights.

use nalgebra::DMatrix;

use super::{Archive, Parameters};
use crate::Result;

/// The share of a covariance that one step replaces.
const FORGETTING: f32 = 0.01;

#[derive(Clone)]
pub(super) struct Eigenbases {
    /// For each tensor, its size and its axes.
    tensors: Vec<(usize, Vec<Axis>)>,
}

#[derive(Clone)]
struct Axis {
    covariance: DMatrix<f32>,
    /// As columns, the strongest first.
    vectors: DMatrix<f32>,
}

impl Eigenbases {
    pub fn new(parameters: &Parameters) -> Self {
        let axis = |n: usize| Axis { covariance: DMatrix::zeros(n, n), vectors: DMatrix::identity(n, n) };
        let tensors = parameters.shapes().map(|shape| {
            // All of a kernel's taps count as one axis.
            let (taps, channels) = shape.split_at(shape.len().saturating_sub(2));
            let extents: Vec<usize> = [&[taps.iter().product()], channels].concat();
            (shape.iter().product(), extents.into_iter().rev().filter(|&n| n > 1).map(axis).collect())
        });
        Self { tensors: tensors.collect() }
    }

    /// Replaces each tensor once for each axis, from the last. `change` takes it as a matrix with a column for
    /// each line along the axis.
    fn along_axes(&mut self, mut values: &[f32], change: impl Fn(&mut Axis, DMatrix<f32>) -> DMatrix<f32>) -> Vec<f32> {
        let mut result = Vec::with_capacity(values.len());
        for (count, axes) in &mut self.tensors {
            let mut own = values.split_off(..*count).expect("a value for each parameter").to_vec();
            for axis in axes {
                let n = axis.vectors.nrows();
                // Transposing brings the next axis to the front.
                own = change(axis, DMatrix::from_vec(n, *count / n, own).transpose()).data.into();
            }
            result.extend(own);
        }
        result
    }

    /// A gradient in these coordinates. It counts toward the next ones.
    pub fn observe(&mut self, gradient: &[f32]) -> Vec<f32> {
        self.along_axes(gradient, |axis, lines| {
            axis.covariance.gemm_tr(FORGETTING, &lines, &lines, 1.0 - FORGETTING);
            lines * &axis.vectors
        })
    }

    /// From these coordinates to the weights' own.
    pub fn turn_back(&mut self, values: &[f32]) -> Vec<f32> {
        self.along_axes(values, |axis, lines| lines * axis.vectors.transpose())
    }

    /// Finds the eigenvectors anew, and takes `values` from the old coordinates to the new.
    pub fn refresh(&mut self, values: &[f32]) -> Vec<f32> {
        self.along_axes(values, |axis, lines| {
            let Some(eigen) = axis.covariance.clone().cast::<f64>().try_symmetric_eigen(f64::EPSILON, 10_000) else {
                return lines;
            };
            let mut order: Vec<_> = (0..eigen.eigenvalues.len()).collect();
            order.sort_by(|&a, &b| eigen.eigenvalues[b].total_cmp(&eigen.eigenvalues[a]));
            let old = std::mem::replace(&mut axis.vectors, eigen.eigenvectors.select_columns(&order).cast());
            lines * old.transpose() * &axis.vectors
        })
    }

    fn matrices(&mut self) -> impl Iterator<Item = &mut DMatrix<f32>> {
        self.tensors.iter_mut().flat_map(|(_, axes)| axes).flat_map(|axis| [&mut axis.covariance, &mut axis.vectors])
    }

    pub fn save(&self, name: &str, archive: &mut Archive) {
        let values: Vec<_> = self.clone().matrices().flat_map(|matrix| matrix.iter().copied()).collect();
        archive.insert(name, &[values.len()], &values);
    }

    pub fn load(&mut self, name: &str, archive: &Archive) -> Result<()> {
        let values: Vec<f32> = archive.get(name, &[self.matrices().map(|matrix| matrix.len()).sum()])?;
        self.matrices().flat_map(|matrix| matrix.iter_mut()).zip(values).for_each(|(to, value)| *to = value);
        Ok(())
    }
}
