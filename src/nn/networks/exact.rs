//! A layer in integers, small enough that no sum is ever rounded: the order of the terms cannot matter.

use super::architecture::{Half, Layer};
use crate::nn::Archive;
use crate::{Error, Result};

/// Every integer up to this is an `f32`.
const EXACT_SUM: f32 = 16_777_216.0;
/// Room for inputs larger than any seen in training.
const HEADROOM: f32 = 1.5;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct ExactLayer {
    /// What turns each input channel into integers.
    pub scales: Vec<f32>,
    pub weights: Vec<i8>,
    pub gains: Vec<f32>,
    pub bias: Vec<f32>,
}

impl Layer {
    /// The largest input. Long sums leave it fewer bits, so that their weights keep some.
    pub fn input_limit(&self) -> f32 {
        match self.fan_in() {
            ..=600 => 1024.0,
            601..=2000 => 512.0,
            _ => 256.0,
        }
    }

    /// The input and output channel of the weight at an index.
    pub fn channels_at(&self, index: usize) -> [usize; 2] {
        match self.convolution.transposed {
            true => [index % self.inputs, index / self.inputs % self.outputs],
            false => [index / self.outputs % self.inputs, index % self.outputs],
        }
    }

    /// For each output, how far its largest possible sum goes toward [`EXACT_SUM`].
    fn loads(&self, weights: impl Iterator<Item = f64>) -> Vec<f64> {
        let mut sums = vec![0.0; self.outputs];
        weights.enumerate().for_each(|(index, weight)| sums[self.channels_at(index)[1]] += weight.abs());
        sums.into_iter().map(|sum| sum * f64::from(self.input_limit() / EXACT_SUM)).collect()
    }
}

impl ExactLayer {
    pub fn round(layer: &Layer, weights: &[f32], bias: Vec<f32>, peaks: &[f32]) -> Self {
        let floor = 1e-4 * peaks.iter().fold(1e-12, |peak: f32, &other| peak.max(other));
        let scales: Vec<_> = peaks.iter().map(|peak| layer.input_limit() / (HEADROOM * peak.max(floor))).collect();
        let scaled: Vec<_> = weights.iter().enumerate().map(|(i, w)| w / scales[layer.channels_at(i)[0]]).collect();
        let mut gains: Vec<_> =
            layer.loads(scaled.iter().map(|&w| w.into())).into_iter().map(|load| load as f32).collect();
        for (index, weight) in scaled.iter().enumerate() {
            let gain = &mut gains[layer.channels_at(index)[1]];
            *gain = gain.max(weight.abs() / 127.0).max(1e-30);
        }
        loop {
            let rounded = scaled.iter().enumerate().map(|(i, w)| (w / gains[layer.channels_at(i)[1]]).round() as i8);
            let weights: Vec<_> = rounded.collect();
            let loads = layer.loads(weights.iter().map(|&w| w.into()));
            if loads.iter().all(|&load| load <= 1.0) {
                return Self { scales, weights, gains, bias };
            }
            gains.iter_mut().zip(loads).filter(|(_, load)| *load > 1.0).for_each(|(gain, _)| *gain *= 1.01);
        }
    }

    /// Fails unless every device must get the same result from this layer.
    pub fn check(&self, layer: &Layer) -> Result<()> {
        let finite = [&self.scales, &self.gains, &self.bias].into_iter().flatten().all(|value| value.is_finite());
        let exact = layer.loads(self.weights.iter().map(|&w| w.into())).iter().all(|&load| load <= 1.0);
        if finite && exact { Ok(()) } else { Err(Error::corrupt("the model is damaged: its weights are out of range")) }
    }

    pub fn save(&self, layer: &Layer, half: Half, index: usize, archive: &mut Archive) {
        archive.insert(&half.name(index, "weights"), &layer.weight_shape(), &self.weights);
        let factors = [&self.scales[..], &self.gains, &self.bias].concat();
        archive.insert(&half.name(index, "factors"), &[factors.len()], &factors);
    }

    pub fn load(layer: &Layer, half: Half, index: usize, archive: &Archive) -> Result<Self> {
        let mut scales = archive.get(&half.name(index, "factors"), &[layer.inputs + 2 * layer.outputs])?;
        let mut gains = scales.split_off(layer.inputs);
        let bias = gains.split_off(layer.outputs);
        Ok(Self { scales, weights: archive.get(&half.name(index, "weights"), &layer.weight_shape())?, gains, bias })
    }
}
