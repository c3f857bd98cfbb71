//! A model on a device. Everything here gives the same bits on every device.

use super::architecture::{Half, LATENT_CELL, Layer, run};
use super::exact::ExactLayer;
use super::{Model, features};
use crate::device::FloatMode;
use crate::error::require;
use crate::nn::{Binary, Engine, Fold, Normalisation, Rounding, Stages, Tensor, Unary, Var};
use crate::{Field, Result};

/// A latent's integers stay within this.
const LATENT_LIMIT: f32 = 1024.0;

pub struct Loaded {
    model: Model,
    engine: Engine,
    layers: [Vec<Layer>; 2],
    /// Each layer's scales, weights, gains and bias.
    tensors: [Vec<[Tensor; 4]>; 2],
    per_channel: Tensor,
}

impl Loaded {
    pub fn new(model: &Model, engine: &Engine) -> Result<Self> {
        let layers = Half::BOTH.map(|half| model.architecture().layers(half));
        let vector = |values: &[f32]| engine.tensor(&[values.len()], values);
        let upload = |(exact, layer): (&ExactLayer, &Layer)| {
            let weights: Vec<_> = exact.weights.iter().map(|&weight| f32::from(weight)).collect();
            let weights = engine.tensor(&layer.weight_shape(), &weights)?;
            Ok([vector(&exact.scales)?, weights, vector(&exact.gains)?, vector(&exact.bias)?])
        };
        let [encoder, decoder] =
            [0, 1].map(|half| model.0.halves[half].iter().zip(&layers[half]).map(upload).collect::<Result<_>>());
        let per_channel = vector(&model.constants().per_channel)?;
        Ok(Self { model: model.clone(), engine: engine.clone(), layers, tensors: [encoder?, decoder?], per_channel })
    }

    pub fn model(&self) -> &Model {
        &self.model
    }

    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// Runs the first `count` layers.
    fn run(&self, half: Half, count: usize, x: Tensor) -> Result<Tensor> {
        let (_mode, layers) = (FloatMode::enter(), &self.layers[half as usize]);
        let result = run(&layers[..count.min(layers.len())], x.into(), |index, x, residual| {
            let [scales, weights, gains, bias] = &self.tensors[half as usize][index];
            let rounding = Some(Rounding { scales, limit: layers[index].input_limit() });
            let stages = Stages { rounding, gains: Some(gains), bias: Some(bias), residual: residual.map(Var::value) };
            x.value().convolve(layers[index].convolution, weights, stages).map(Var::from)
        });
        Ok(result?.value().clone())
    }

    /// A refiner's output for a decoded field in quantiser steps. If memory is limited, it takes a slab at a time,
    /// with enough planes on either side that the result is the same.
    pub fn correction(&self, decoded: &Tensor) -> Result<Tensor> {
        require!(self.model.architecture().is_refiner(), "the model is not a refiner");
        let (shape, layers) = (decoded.field_shape()?, &self.layers[Half::Decoder as usize]);
        let whole = |x: &Tensor| self.run(Half::Decoder, usize::MAX, features(x, Some(&self.per_channel))?);
        let reach = 2 + layers.iter().map(|layer| layer.convolution.size / 2).sum::<usize>();
        // A layer's input, its padded copy, its result and a skip.
        let channels = 4 * layers.iter().map(|layer| layer.inputs).max().unwrap_or(0) + 2 * shape[4];
        let plane_bytes = 4 * channels * (shape[2] + 2) * (shape[3] + 2);
        let planes = self.engine.spare_bytes().saturating_sub(4 * decoded.count()) / plane_bytes;
        if planes >= shape[1] + 2 {
            return whole(decoded);
        }
        let (mut result, thickness) = (self.engine.output(&shape)?, planes.saturating_sub(2 * reach + 2).max(1));
        for first in (0..shape[1]).step_by(thickness) {
            let (start, end) = (first.saturating_sub(reach), shape[1].min(first + thickness + reach));
            let (slab, mut kept) = (whole(&decoded.narrow(1, start, end - start)?)?, shape);
            kept[1] = thickness.min(shape[1] - first);
            result.paste(&[0, first, 0, 0, 0], &slab, &[0, first - start, 0, 0, 0], &kept)?;
        }
        Ok(result)
    }

    /// An autoencoder's latent for a field, in integers. Missing cells count as the mean.
    pub fn encode(&self, field: &Field, fill: Option<f64>) -> Result<Tensor> {
        let (model, constants) = (&self.model, self.model.constants());
        require!(!model.architecture().is_refiner(), "this needs an autoencoder, and the model is a refiner");
        model.check_compresses(field)?;
        let shape = std::array::from_fn(|axis| field.shape().get(axis).map_or(1, |n| n.next_multiple_of(LATENT_CELL)));
        let normalisation = Normalisation { missing: 0.0, ..constants.normalisation(fill) };
        let latent = self.run(Half::Encoder, usize::MAX, self.engine.load(field, shape, normalisation)?)?;
        let steps = latent.map(Unary::Affine(1.0 / constants.latent_step, 0.0))?;
        // Adding zero turns -0 into 0.
        steps.map(Unary::Clamp(-LATENT_LIMIT, LATENT_LIMIT))?.map(Unary::Round)?.map(Unary::Affine(1.0, 0.0))
    }

    /// The field of a latent, with extents that are multiples of [`LATENT_CELL`].
    pub fn decode(&self, latent: &Tensor) -> Result<Tensor> {
        let field = self.run(Half::Decoder, usize::MAX, self.dequantised(latent)?)?;
        field.map(Unary::Affine(self.model.constants().deviation, 0.0))?.combine(Binary::Add, &self.per_channel)
    }

    fn dequantised(&self, latent: &Tensor) -> Result<Tensor> {
        latent.map(Unary::Affine(self.model.constants().latent_step, 0.0))
    }

    /// Grad-CAM (Selvaraju et al., 2020) on the last hidden layer, with each decoded component's mean as the score:
    /// the positive part of the layer's channels, summed with the means of their gradients as weights.
    pub fn heatmaps(&self, latent: &Tensor) -> Result<Tensor> {
        let last = self.layers[Half::Decoder as usize].len() - 1;
        let [scales, weights, gains, _] = &self.tensors[Half::Decoder as usize][last];
        let weights =
            weights.combine(Binary::Mul, gains)?.combine(Binary::Mul, &scales.reshape(&[scales.count(), 1])?)?;
        let hidden = Var::variable(self.run(Half::Decoder, last, self.dequantised(latent)?)?);
        let decoded =
            hidden.convolve(self.layers[Half::Decoder as usize][last].convolution, &weights.into(), None, None)?;
        let maps = (0..gains.count()).map(|component| {
            let gradient = decoded.narrow(4, component, 1)?.mean()?.gradients(&[&hidden])?.remove(0);
            hidden
                .value()
                .combine(Binary::Mul, &gradient.fold_channels(Fold::Sum)?)?
                .fold(Fold::Sum, 4)?
                .map(Unary::Leaky(0.0))
        });
        Tensor::concat(&maps.collect::<Result<Vec<_>>>()?.iter().collect::<Vec<_>>(), 4)
    }
}

impl super::Constants {
    /// What an autoencoder's field goes through. Missing cells become NaN.
    pub fn normalisation(&self, fill: Option<f64>) -> Normalisation {
        let offsets = std::array::from_fn(|component| self.per_channel[component % self.per_channel.len()].into());
        Normalisation {
            offsets,
            factor: 1.0 / f64::from(self.deviation),
            fill: fill.unwrap_or(f64::NAN),
            missing: f64::NAN,
        }
    }
}

impl Model {
    /// Fails, naming the model, unless it is for fields like this one.
    pub fn check_compresses(&self, field: &Field) -> Result<()> {
        let (made_for, given) = (self.architecture().components(), field.components());
        require!(made_for == given, "{self:?} was made for {made_for} component(s), but the field has {given}");
        require!(
            field.shape().len() == 3,
            "{self:?} was made for three-dimensional fields, not shape {:?}",
            field.shape()
        );
        require!(self.can_compress(), "{self:?} is only a decoder, which cannot compress");
        Ok(())
    }
}
