//! The paper's figure 2. Without local layers, it is the transformer of appendix D.

use super::encoding::{EIGENVECTORS, laplacian};
use super::layers::WIDTH;
use super::layers::dense::{Linear, Mlp, relu};
use super::layers::exphormer::Exphormer;
use super::layers::graph::{FIELDS, Graph};
use super::layers::linear_attention::LinearAttention;
use super::layers::local::LocalLayer;
use super::layers::mamba::Mamba;
use super::layers::norm::LayerNorm;
use super::layers::order::shuffles;
use super::{Global, Parts};
use crate::Result;
use crate::nn::{Initialiser, Var, Variables};
use crate::reconstruct::sampling::hash;
use crate::reconstruct::team::Block;
use crate::reconstruct::work::Worker;

const ENCODING_CHANNELS: usize = 8;
const LEAST_LAYERS: usize = 5;

/// What a network is built on.
pub struct Site<'a> {
    pub worker: &'a Worker,
    pub own: Block,
    pub whole: Block,
    /// The last layer in which some node begins to send.
    pub depth: usize,
    pub seed: u64,
}

/// What a network sees in one epoch.
pub struct Inputs<'a> {
    pub field: &'a Var,
    pub mask: &'a Var,
    pub graph: &'a Graph,
    pub shock_features: &'a Var,
    /// Seeds this epoch's orders of the nodes.
    pub seed: u64,
}

enum Context {
    Mamba(Mamba),
    Linear(LinearAttention),
    Exphormer(Exphormer),
}

struct Layer {
    before: Mlp,
    after: Mlp,
    mix: Mlp,
    context: Context,
    /// After the global layer, after its mixing, and of the sum of both branches.
    norms: [LayerNorm; 3],
    local: Option<([LocalLayer; 2], LayerNorm)>,
}

enum Head {
    Local([LocalLayer; 2]),
    Dense(Mlp),
}

pub struct GraphGps {
    parts: Parts,
    project: Linear,
    project_encoding: Linear,
    encoding: Var,
    layers: Vec<Layer>,
    head: Head,
}

impl GraphGps {
    pub fn new(weights: &mut Initialiser, site: &Site, parts: Parts, passes_messages: bool) -> Result<Self> {
        let (nodes, w) = (site.own.cells(), weights);
        let project = Linear::new(w, "project", [FIELDS, WIDTH - ENCODING_CHANNELS], true);
        let project_encoding = Linear::new(w, "project_pe", [EIGENVECTORS, ENCODING_CHANNELS], true);
        let local = |w: &mut _, name: &str, last| {
            [(0, WIDTH), (1, last)]
                .map(|(k, outputs)| LocalLayer::new(w, &format!("{name}.{k}"), parts.local, [WIDTH, outputs]))
        };
        let mut layers = Vec::new();
        for index in 0..LEAST_LAYERS.max(site.depth + 1) {
            let name = |part: &str| format!("layers.{index}.{part}");
            let [before, after, mix] = [("before", 2 * WIDTH), ("after", 2 * WIDTH), ("mix", WIDTH)]
                .map(|(part, hidden)| Mlp::new(w, &name(part), &[WIDTH, hidden, WIDTH], false));
            let context = match parts.global {
                Global::Mamba2 => Context::Mamba(Mamba::new(w, &name("context"))),
                Global::LinearTransformer => Context::Linear(LinearAttention::new(w, &name("context"))),
                Global::Exphormer => Context::Exphormer(Exphormer::new(
                    w,
                    &name("context"),
                    site.worker,
                    nodes,
                    hash(site.seed, index as u64),
                )?),
            };
            let norms = [0, 1, 3].map(|k| LayerNorm::new(w, &name(&format!("norms.{k}"))));
            let local = passes_messages.then(|| (local(w, &name("local"), WIDTH), LayerNorm::new(w, &name("norms.2"))));
            layers.push(Layer { before, after, mix, context, norms, local });
        }
        let head = match passes_messages {
            true => Head::Local(local(w, "head", FIELDS)),
            false => Head::Dense(Mlp::new(w, "head", &[WIDTH, WIDTH / 2, WIDTH / 4, FIELDS], true)),
        };
        let encoding = site.worker.0.tensor(&[nodes, EIGENVECTORS], &laplacian(site.own, site.whole)?)?.into();
        Ok(Self { parts, project, project_encoding, encoding, layers, head })
    }

    pub fn apply(&self, v: &Variables, inputs: &Inputs) -> Result<Var> {
        let projected = self.project.apply(v, inputs.field)?;
        let projected = if self.parts.masked { projected.mul(inputs.mask)? } else { projected };
        let mut h = Var::concat(&[&projected, &self.project_encoding.apply(v, &self.encoding)?], 1)?;
        for (index, layer) in self.layers.iter().enumerate() {
            let graph = if self.parts.guided { &inputs.graph.guided(index) } else { inputs.graph };
            h = layer.apply(v, &h, &Inputs { graph, seed: hash(inputs.seed, index as u64), ..*inputs })?;
        }
        match &self.head {
            Head::Local(layers) => {
                layers.iter().try_fold(h, |h, layer| layer.apply(v, &h, inputs.graph, inputs.shock_features))
            }
            Head::Dense(mlp) => mlp.apply(v, &h),
        }
    }
}

impl Layer {
    fn apply(&self, v: &Variables, h: &Var, inputs: &Inputs) -> Result<Var> {
        let h = self.before.apply(v, h)?;
        let heard = match &self.context {
            Context::Mamba(mamba) => {
                mamba.apply(v, &h, shuffles(&Worker(h.value().engine().clone()), h.shape()[0], &[inputs.seed])?)
            }
            Context::Linear(attention) => attention.apply(v, &h),
            Context::Exphormer(attention) => attention.apply(v, &h),
        };
        let far = self.norms[0].apply(v, &h, Some(&heard?))?;
        let far = self.norms[1].apply(v, &far, Some(&self.mix.apply(v, &far)?))?;
        let Some(([first, second], norm)) = &self.local else {
            return self.after.apply(v, &self.norms[2].apply(v, &far, None)?);
        };
        let near = norm.apply(v, &h, Some(&first.apply(v, &h, inputs.graph, inputs.shock_features)?))?;
        let both = relu(&self.after.apply(v, &self.norms[2].apply(v, &near, Some(&far))?)?)?;
        second.apply(v, &both, inputs.graph, inputs.shock_features)
    }
}
