//! A network in floating point, for training.

use super::architecture::{Architecture, Half, Layer, run};
use super::exact::ExactLayer;
use super::{Constants, Model};
use crate::Result;
use crate::nn::{Activation, Engine, Init, Initialiser, Parameter, Parameters, Tensor, Var, Variables};

/// An architecture, and where each layer's weights lie among the parameters.
#[derive(Clone)]
pub struct Network {
    architecture: Architecture,
    layers: [Vec<Layer>; 2],
    weights: [Vec<(Parameter, Option<Parameter>)>; 2],
}

impl Network {
    pub fn new(architecture: Architecture, seed: u64, engine: &Engine) -> Result<(Self, Parameters)> {
        architecture.check()?;
        let (mut initialiser, layers) = (Initialiser::new(seed), Half::BOTH.map(|half| architecture.layers(half)));
        let weights = Half::BOTH.map(|half| {
            let layers = &layers[half as usize];
            let declare = |(index, layer): (usize, &Layer)| {
                let init = match architecture.is_refiner() {
                    // A refiner starts as no correction, so it starts no worse.
                    true if index + 1 == layers.len() => Init::Constant(0.0),
                    true => Init::fan_in(layer.fan_in()),
                    false => Init::glorot(layer.fan_in(), layer.fan_in() / layer.inputs * layer.outputs),
                };
                let weights = initialiser.add(half.name(index, "weights"), &layer.weight_shape(), init);
                (weights, layer.has_bias.then(|| initialiser.add(half.name(index, "bias"), &[layer.outputs], init)))
            };
            layers.iter().enumerate().map(declare).collect()
        });
        Ok((Self { architecture, layers, weights }, initialiser.finish(engine)?))
    }

    /// Makes an autoencoder start as a smoothing, a sampling and an interpolation. From random weights alone almost
    /// no signal gets through its depth, and the first thousands of steps go to finding one.
    pub fn start_interpolating(&self, parameters: &mut Parameters) -> Result<()> {
        let (components, engine) = (self.architecture.components(), parameters.flat().engine().clone());
        // What a component less its negative comes to, so far.
        let (mut tensors, mut difference) = (Vec::new(), 1.0);
        for (layers, weights) in self.layers.iter().zip(&self.weights) {
            for (layer, &(weights, _)) in layers.iter().zip(weights) {
                let mut values = parameters.get(weights).to_vec()?;

                for (index, value) in values.iter_mut().enumerate() {
                    let [input, output] = layer.channels_at(index);
                    if output < 2 * components && layer.convolution.activation != Activation::Leaky(0.0) {
                        *value = if layer.skip.is_some() {
                            0.0
                        } else {
                            path_weight(layer, components, index, input, output) / difference
                        };
                    }
                }
                difference = match (layer.convolution.activation, layer.skip) {
                    (Activation::Leaky(slope), _) if slope > 0.0 => 1.0 + slope,
                    (Activation::None, None) => 2.0,
                    _ => difference,
                };
                tensors.extend(values);
            }
        }
        parameters.set_flat(engine.tensor(&[tensors.len()], &tensors)?)
    }

    pub fn architecture(&self) -> Architecture {
        self.architecture
    }

    /// The input channels of all layers together.
    pub fn input_channels(&self) -> usize {
        self.layers.iter().flatten().map(|layer| layer.inputs).sum()
    }

    /// `observe` sees each layer's input.
    pub fn run(
        &self,
        half: Half,
        variables: &Variables,
        x: Var,
        mut observe: impl FnMut(&Tensor) -> Result<()>,
    ) -> Result<Var> {
        let layers = &self.layers[half as usize];
        run(layers, x, |index, x, residual| {
            observe(x.value())?;
            let (weights, bias) = self.weights[half as usize][index];
            x.convolve(layers[index].convolution, &variables[weights], bias.map(|bias| &variables[bias]), residual)
        })
    }

    /// Rounds the network to integers. `peaks` has the largest value seen in each of [`Self::input_channels`].
    pub fn freeze(&self, parameters: &Parameters, mut constants: Constants, mut peaks: &[f32]) -> Result<Model> {
        /// The latent's steps from zero to its peak: rounding then adds well under 1% to its variance.
        const LATENT_LEVELS: f32 = 48.0;
        let mut halves = [Vec::new(), Vec::new()];
        for ((layers, weights), exact) in self.layers.iter().zip(&self.weights).zip(&mut halves) {
            // The decoder comes last, so its first input is what stays.
            let latent = peaks.iter().take(self.architecture.decoder_inputs());
            constants.latent_step = latent.fold(1e-20, |peak: f32, &other| peak.max(other)) / LATENT_LEVELS;
            for (layer, &(weights, bias)) in layers.iter().zip(weights) {
                let bias = bias.map_or(Ok(vec![0.0; layer.outputs]), |bias| parameters.get(bias).to_vec())?;
                let own =
                    peaks.split_off(..layer.inputs).ok_or_else(|| crate::Error::invalid("there are too few peaks"))?;
                exact.push(ExactLayer::round(layer, &parameters.get(weights).to_vec()?, bias, own));
            }
        }
        Model::new(self.architecture, constants, halves)
    }
}

/// The first channels carry each component and its negative through the leaky units, whose difference is linear.
fn path_weight(layer: &Layer, components: usize, index: usize, input: usize, output: usize) -> f32 {
    if input >= 2 * components || input % components != output % components {
        return 0.0;
    }
    let taps = match (layer.convolution.stride, layer.convolution.transposed) {
        (1, _) => [0.0, 0.0, 1.0, 0.0, 0.0],
        (_, false) => [0.0, 0.125, 0.75, 0.125, 0.0],
        (_, true) => [0.0, 0.5, 1.0, 0.5, 0.0],
    };
    let tap = index / (layer.inputs * layer.outputs);
    let sign = if (input < components) == (output < components) { 1.0 } else { -1.0 };
    sign * taps[tap / 25] * taps[tap / 5 % 5] * taps[tap % 5]
}
