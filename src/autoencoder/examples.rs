//! What training draws its batches from: boxes of snapshots, kept on the snapshots' device.

use std::collections::VecDeque;

use super::{Kind, Training};
use crate::codec::Range;
use crate::device::{Transfer, View};
use crate::nn::networks::{Constants, LATENT_CELL, features};
use crate::nn::{Binary, Engine, Fold, Normalisation, Tensor};
use crate::{Bound, Compressor, Dtype, Field, Options, Result};

/// One box, or a batch of crops.
pub(super) struct Example {
    pub truth: Tensor,
    /// What the network is given: the transform's decoded field, or the truth itself.
    pub given: Tensor,
    /// The size of the tensors' unit, in the field's.
    pub unit: f64,
    /// The mean squared error of a network that gives zeros, in the tensors' unit.
    pub untrained: f64,
    /// The components that change sign in a mirror across each axis, as bits; none if that is not known. A flow's
    /// mirror image is as good a flow, and without those a refiner learns one snapshot's errors by heart.
    mirrors: Option<[usize; 3]>,
}

/// How a snapshot's values become a network's.
pub(super) struct Scaling {
    pub normalisation: Normalisation,
    /// For a refiner, each component's bound in the tensors' unit.
    pub bounds: Vec<f64>,
}

impl Example {
    /// None if the box has missing cells, or nothing to learn from.
    pub fn new(
        field: &Field,
        scaling: &Scaling,
        training: &Training,
        engine: &Engine,
        compressor: &mut Compressor,
    ) -> Result<Option<Self>> {
        let shape = std::array::from_fn(|axis| field.shape()[axis]);
        let truth = engine.load(field, shape, scaling.normalisation)?;
        let mean_square =
            |x: &Tensor| Ok::<_, crate::Error>(f64::from(x.fold_all(Fold::SumOfSquares)?.item()?) / x.count() as f64);
        let (mut given, mut untrained, mut mirrors) = (truth.clone(), mean_square(&truth)?, None);
        if untrained.is_finite() && training.kind == Kind::Refiner {
            let ranges = scaling.bounds.iter().map(|&max| Range { min: 0.0, max }).collect();
            let options = Options { ranges: Some(ranges), ..Options::new(Bound::Relative(1.0)) };
            given = engine.output(truth.shape())?;
            let axes =
                compressor.approximate(&truth.field()?, &options, training.coarsening, &mut given.field_mut()?)?;
            let signs =
                |axes: [usize; 3]| [0, 1, 2].map(|axis| (0..3).map(|c| usize::from(axes[c] == axis) << c).sum());
            mirrors = if field.components() == 1 { Some([0; 3]) } else { axes.map(signs) };
            untrained = mean_square(&truth.combine(Binary::Sub, &given)?)?;
        }
        let unit = 1.0 / scaling.normalisation.factor;
        Ok((untrained.is_finite() && untrained > 1e-6).then_some(Self { truth, given, unit, untrained, mirrors }))
    }

    /// The mean square of each of a refiner's features.
    pub fn feature_energies(&self) -> Result<Vec<f64>> {
        let features = features(&self.given, None)?;
        let cells = (features.count() / features.channels()) as f64;
        Ok(features
            .fold_channels(Fold::SumOfSquares)?
            .to_vec()?
            .into_iter()
            .map(|sum| f64::from(sum) / cells)
            .collect())
    }
}

#[derive(Default)]
pub(super) struct Examples(VecDeque<Example>);

impl Examples {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn newest(&self) -> Option<&Example> {
        self.0.back()
    }

    /// Drops the oldest until all fit in `bytes`, but keeps the newest.
    pub fn push(&mut self, example: Example, bytes: usize) {
        self.0.push_back(example);
        let size = |example: &Example| {
            4 * example.truth.count() * if example.given.address() == example.truth.address() { 1 } else { 2 }
        };
        while self.0.len() > 1 && self.0.iter().map(size).sum::<usize>() > bytes {
            self.0.pop_front();
        }
    }

    pub fn draw(&self, training: &Training, random: &mut fastrand::Rng) -> Result<Example> {
        let chosen: Vec<_> = (0..training.batch).map(|_| &self.0[random.usize(..self.0.len())]).collect();
        let multiple = if training.kind == Kind::Refiner { 1 } else { LATENT_CELL };
        let mut shape = chosen[0].truth.field_shape()?;
        for (axis, extent) in shape.iter_mut().enumerate().take(4).skip(1) {
            *extent = chosen.iter().fold(training.crop, |most, example| most.min(example.truth.shape()[axis]))
                / multiple
                * multiple;
        }
        if training.kind == Kind::Baseline {
            shape[4] = 1;
        }
        let output = || chosen[0].truth.engine().output(&[&[chosen.len()], &shape[1..]].concat());
        let mut batch = Example { truth: output()?, given: output()?, unit: 0.0, untrained: 0.0, mirrors: None };
        for (sample, example) in chosen.iter().enumerate() {
            let start: Vec<_> =
                example.truth.shape().iter().zip(shape).map(|(whole, part)| random.usize(..=whole - part)).collect();
            let mirrored = [0, 1, 2].map(|axis| example.mirrors.filter(|_| random.bool()).map(|signs| signs[axis]));
            for (from, to) in [(&example.truth, &batch.truth), (&example.given, &batch.given)] {
                copy_mirrored(from, &start, mirrored, &to.part(sample * shape.iter().product::<usize>(), &shape)?)?;
            }
            batch.unit += example.unit / chosen.len() as f64;
            batch.untrained += example.untrained / chosen.len() as f64;
        }
        Ok(batch)
    }
}

/// Fills `to`, which nothing else is using, from the box at `start`. `mirrored` has the components to negate for
/// each axis that is reversed.
fn copy_mirrored(from: &Tensor, start: &[usize], mirrored: [Option<usize>; 3], to: &Tensor) -> Result<()> {
    let [_, a, b, c, components] = to.field_shape()?;
    let (shape, negated) = ([a, b, c], mirrored.iter().flatten().sum());
    let corner = [0, 1, 2].map(|axis| (start[axis + 1] + mirrored[axis].map_or(0, |_| shape[axis] - 1)) as isize);
    let mut view = View::of(&from.field()?, start[4]).shifted(corner, size_of::<f32>());
    view.strides.iter_mut().zip(mirrored).for_each(|(stride, mirrored)| *stride *= mirrored.map_or(1, |_| -1));
    let transfer = Transfer { from: view, to: View::of(&to.field()?, 0), shape, components, negated };
    // SAFETY: the box lies inside `from`, and tensors' memory is only reused by work that is queued later.
    unsafe { to.engine().processor().transfer(Dtype::F32, transfer) }
}

/// The sums from which an autoencoder's constants follow: cells, then each component's sum and sum of squares.
pub(super) fn moments(field: &Field, about: Normalisation, engine: &Engine) -> Result<Vec<f64>> {
    let values =
        engine.load(field, std::array::from_fn(|axis| field.shape()[axis]), Normalisation { missing: 0.0, ..about })?;
    let sums =
        [values.fold_channels(Fold::Sum)?.to_vec()?, values.fold_channels(Fold::SumOfSquares)?.to_vec()?].concat();
    Ok([field.layout().cells() as f64].into_iter().chain(sums.into_iter().map(f64::from)).collect())
}

/// For an autoencoder of `components` components, from the [`moments`] of all ranks.
pub(super) fn constants_from(moments: &[f64], about: Normalisation, components: usize) -> Constants {
    let (sums, squares) = moments[1..].split_at(moments.len() / 2);
    let means: Vec<_> = sums.iter().map(|sum| sum / moments[0]).collect();
    let variance = squares.iter().zip(&means).map(|(square, mean)| square / moments[0] - mean * mean).sum::<f64>()
        / means.len() as f64;
    let means: Vec<_> = means.iter().zip(about.offsets).map(|(mean, offset)| offset + mean / about.factor).collect();
    let shared =
        means.chunks(means.len() / components).map(|means| (means.iter().sum::<f64>() / means.len() as f64) as f32);
    let deviation = (variance.max(1e-6).sqrt() / about.factor) as f32;
    Constants { coarsening: 1.0, deviation, latent_step: 1.0, fix_step: 1.0, per_channel: shared.collect() }
}
