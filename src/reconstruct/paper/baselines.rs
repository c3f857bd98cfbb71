//! The choice of network, and those of the paper's appendix D.

use super::graph_gps::{GraphGps, Inputs, Site};
use super::layers::WIDTH;
use super::layers::dense::{Mlp, relu};
use super::layers::graph::FIELDS;
use super::layers::local::LocalLayer;
use super::{Global, Local, Network, Parts};
use crate::Result;
use crate::nn::{Convolution, Init, Initialiser, Parameter, Var, Variables};

const CNN_WIDTHS: [usize; 13] = [5, 16, 32, 64, 64, 64, 64, 64, 64, 64, 32, 16, 5];
/// The first of these layers' results is added to the second's.
const CNN_SKIP: [usize; 2] = [2, 8];
const GAT_LAYERS: usize = 10;
const AUTOENCODER_WIDTHS: [usize; 11] = [FIELDS, 512, 256, 128, 64, 32, 64, 128, 256, 512, FIELDS];

pub enum Architecture {
    GraphGps(Box<GraphGps>),
    Cnn(Vec<[Parameter; 2]>, [usize; 3]),
    Gat(Vec<LocalLayer>),
    Autoencoder(Mlp),
}

impl Architecture {
    pub fn new(w: &mut Initialiser, site: &Site, network: Network) -> Result<Self> {
        Ok(match network {
            Network::GraphGps(parts) => Self::GraphGps(GraphGps::new(w, site, parts, true)?.into()),
            Network::Transformer => {
                let parts = Parts { global: Global::LinearTransformer, masked: false, ..Parts::default() };
                Self::GraphGps(GraphGps::new(w, site, parts, false)?.into())
            }
            Network::Cnn => {
                let layer = |(k, ends): (usize, &[usize])| {
                    let init = Init::Normal((4.0 / (27 * (ends[0] + ends[1])) as f32).sqrt());
                    let weight =
                        w.add(format!("layers.{k}.weight"), &Convolution::new(3).weight_shape(ends[0], ends[1]), init);
                    [weight, w.add(format!("layers.{k}.bias"), &ends[1..], Init::Constant(0.0))]
                };
                Self::Cnn(CNN_WIDTHS.windows(2).enumerate().map(layer).collect(), site.own.extents())
            }
            Network::Gat => {
                let width = |k| if k % GAT_LAYERS == 0 { FIELDS } else { WIDTH };
                let layer = |k| LocalLayer::new(w, &format!("layers.{k}"), Local::Gat, [width(k), width(k + 1)]);
                Self::Gat((0..GAT_LAYERS).map(layer).collect())
            }
            Network::Autoencoder => Self::Autoencoder(Mlp::new(w, "layers", &AUTOENCODER_WIDTHS, true)),
        })
    }

    /// Both time levels at each node, before density and energy are made positive.
    pub fn apply(&self, v: &Variables, inputs: &Inputs) -> Result<Var> {
        match self {
            Self::GraphGps(network) => network.apply(v, inputs),
            Self::Autoencoder(mlp) => mlp.apply(v, inputs.field),
            Self::Gat(layers) => {
                let apply = |layer: &LocalLayer, h: &Var| layer.apply(v, h, inputs.graph, inputs.shock_features);
                layers[1..].iter().try_fold(apply(&layers[0], inputs.field)?, |h, layer| apply(layer, &relu(&h)?))
            }
            Self::Cnn(layers, [nx, ny, nz]) => {
                let level =
                    |k: usize| cnn(v, layers, inputs.field.narrow(1, 5 * k, 5)?.reshape(&[1, *nx, *ny, *nz, 5])?);
                Var::concat(&[&level(0)?, &level(1)?], 4)?.reshape(inputs.field.shape())
            }
        }
    }
}

fn cnn(v: &Variables, layers: &[[Parameter; 2]], mut x: Var) -> Result<Var> {
    let mut skipped = x.clone();
    for (index, &[weight, bias]) in layers.iter().enumerate() {
        // The faces are repeated, and then the layer of zeros around them is cut off with them.
        for axis in 1..4 {
            x = Var::concat(&[&x.narrow(axis, 0, 1)?, &x, &x.narrow(axis, x.shape()[axis] - 1, 1)?], axis)?;
        }
        x = x.convolve(Convolution::new(3), &v[weight], Some(&v[bias]), None)?;
        x = (1..4).try_fold(x, |x, axis| x.narrow(axis, 1, x.shape()[axis] - 2))?;
        if index + 1 < layers.len() {
            x = relu(&x)?;
        }
        if index == CNN_SKIP[0] {
            skipped = x.clone();
        } else if index == CNN_SKIP[1] {
            x = x.add(&skipped)?;
        }
    }
    Ok(x)
}
