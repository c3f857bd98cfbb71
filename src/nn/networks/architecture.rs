//! The layers of each network, and the one loop that runs them.

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::error::require;
use crate::nn::{Activation, Convolution, Var};

/// The cells along each axis of an autoencoder's field for each cell of its latent.
pub const LATENT_CELL: usize = 8;
/// A refiner's output, times this, is its correction in quantiser steps.
pub const CORRECTION_GAIN: f32 = 0.2;
const LEAKY: Activation = Activation::Leaky(0.2);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Architecture {
    /// Corrects the transform's decoded field. Each block multiplies two convolutions, as the flow's equations do.
    Refiner { components: usize, width: usize, blocks: usize },
    /// The paper's network has three components and no residual blocks; its baseline has one and twelve.
    Autoencoder { components: usize, residual_blocks: usize },
}

/// A refiner has only a decoder.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Half {
    Encoder,
    Decoder,
}

impl Half {
    pub const BOTH: [Self; 2] = [Self::Encoder, Self::Decoder];

    /// The name of a layer's tensor in a file.
    pub(super) fn name(self, layer: usize, tensor: &str) -> String {
        format!("{}.{layer}.{tensor}", ["encoder", "decoder"][self as usize])
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Layer {
    pub convolution: Convolution,
    pub inputs: usize,
    pub outputs: usize,
    pub has_bias: bool,
    /// The layer whose input is added to this one's result.
    pub skip: Option<usize>,
}

impl Layer {
    pub fn weight_shape(&self) -> [usize; 5] {
        self.convolution.weight_shape(self.inputs, self.outputs)
    }

    /// The terms in each sum.
    pub fn fan_in(&self) -> usize {
        self.convolution.size.pow(3) * self.inputs
    }
}

impl Architecture {
    pub fn components(self) -> usize {
        let (Self::Refiner { components, .. } | Self::Autoencoder { components, .. }) = self;
        components
    }

    pub fn is_refiner(self) -> bool {
        matches!(self, Self::Refiner { .. })
    }

    pub fn name(self) -> &'static str {
        if self.is_refiner() { "refiner" } else { "autoencoder" }
    }

    /// The channels that the decoder takes: a refiner's features, or an autoencoder's latent.
    pub fn decoder_inputs(self) -> usize {
        if self.is_refiner() { 5 * self.components() + 1 } else { 8 * self.components() }
    }

    pub fn check(self) -> Result<()> {
        let (components, name) = (self.components(), self.name());
        require!(components == 1 || components == 3, "the {name} takes one component or three, not {components}");
        let (width, blocks) = match self {
            Self::Refiner { width, blocks, .. } => (width, blocks),
            Self::Autoencoder { residual_blocks, .. } => (1, residual_blocks),
        };
        require!((1..=128).contains(&width), "a network's width is 1 to 128, not {width}");
        require!(blocks <= 16, "a network has up to 16 blocks, not {blocks}");
        Ok(())
    }

    pub(super) fn layers(self, half: Half) -> Vec<Layer> {
        let mut stack = Stack { layers: Vec::new(), channels: self.decoder_inputs(), has_bias: self.is_refiner() };
        let plain = Convolution::new(5);
        let leaky = Convolution { activation: LEAKY, ..plain };
        let (down, up) = (Convolution { stride: 2, ..leaky }, Convolution { stride: 2, transposed: true, ..leaky });
        let (components, c) = (self.components(), 4 * self.components());
        match (self, half) {
            (Self::Refiner { .. }, Half::Encoder) => {}
            (Self::Refiner { width, blocks, .. }, Half::Decoder) => {
                stack.push([(Convolution::new(3), width)]);
                let spread = Convolution { activation: Activation::Gate(3.0), ..Convolution::new(3) };
                (0..blocks)
                    .for_each(|_| stack.skip(|stack| stack.push([(spread, 2 * width), (Convolution::new(1), width)])));
                stack.push([(Convolution::new(3), components)]);
            }
            (Self::Autoencoder { residual_blocks, .. }, Half::Encoder) => {
                stack.channels = components;
                stack.push([(leaky, c)]);
                stack.trunk(residual_blocks);
                stack.push([(down, c), (leaky, 2 * c), (down, 2 * c), (leaky, 4 * c), (down, 4 * c), (leaky, 4 * c)]);
                stack.push([(plain, 2 * c)]);
            }
            (Self::Autoencoder { residual_blocks, .. }, Half::Decoder) => {
                stack.push([(plain, 4 * c)]);
                stack.push([(leaky, 4 * c), (up, 4 * c), (leaky, 2 * c), (up, 2 * c), (leaky, c), (up, c)]);
                stack.trunk(residual_blocks);
                stack.push([(plain, components)]);
            }
        }
        stack.layers
    }
}

struct Stack {
    layers: Vec<Layer>,
    channels: usize,
    has_bias: bool,
}

impl Stack {
    fn push<const N: usize>(&mut self, layers: [(Convolution, usize); N]) {
        for (convolution, outputs) in layers {
            self.layers.push(Layer {
                convolution,
                inputs: self.channels,
                outputs,
                has_bias: self.has_bias,
                skip: None,
            });
            self.channels = if matches!(convolution.activation, Activation::Gate(_)) { outputs / 2 } else { outputs };
        }
    }

    fn skip(&mut self, build: impl FnOnce(&mut Self)) {
        let first = self.layers.len();
        build(self);
        self.layers.last_mut().expect("a skip spans a layer").skip = Some(first);
    }

    fn trunk(&mut self, residual_blocks: usize) {
        let (plain, channels) = (Convolution::new(5), self.channels);
        let rectified = Convolution { activation: Activation::Leaky(0.0), ..plain };
        self.skip(|stack| {
            (0..residual_blocks)
                .for_each(|_| stack.skip(|stack| stack.push([(rectified, channels), (plain, channels)])));
            stack.push([(plain, channels)]);
        });
    }
}

/// `apply` takes a layer's index, its input, and what to add to its result.
pub(super) fn run(
    layers: &[Layer],
    mut x: Var,
    mut apply: impl FnMut(usize, &Var, Option<&Var>) -> Result<Var>,
) -> Result<Var> {
    let mut skipping: Vec<Option<Var>> = vec![None; layers.len()];
    for (index, layer) in layers.iter().enumerate() {
        for (later, slot) in layers.iter().zip(&mut skipping) {
            if later.skip == Some(index) {
                *slot = Some(x.clone());
            }
        }
        x = apply(index, &x, layer.skip.and(skipping[index].take()).as_ref())?;
    }
    Ok(x)
}
