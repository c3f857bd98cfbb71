//! The layers that pass messages between neighbours.

use super::dense::Linear;
use super::graph::Graph;
use crate::Result;
use crate::nn::{Init, Initialiser, Parameter, Var, Variables};
use crate::reconstruct::paper::Local;

pub enum LocalLayer {
    /// GCN, or GAT with `attention`. The shock-aware GAT also scores three shock features through two more matrices.
    Weighted {
        weight: Parameter,
        bias: Parameter,
        attention: Option<Parameter>,
        shocks: Option<[Parameter; 2]>,
    },
    Sage {
        own: Linear,
        pooled: Linear,
    },
}

impl LocalLayer {
    pub fn new(weights: &mut Initialiser, name: &str, kind: Local, [inputs, outputs]: [usize; 2]) -> Self {
        if kind == Local::Sage {
            let mut linear = |part, biased| Linear::new(weights, &format!("{name}.{part}"), [inputs, outputs], biased);
            return Self::Sage { own: linear("own", false), pooled: linear("pooled", true) };
        }
        let bias = weights.add(format!("{name}.bias"), &[outputs], Init::Constant(0.0));
        let mut glorot =
            |part, rows, columns| weights.add(format!("{name}.{part}"), &[rows, columns], Init::glorot(columns, rows));
        Self::Weighted {
            weight: glorot("w", outputs, inputs),
            bias,
            attention: (kind != Local::Gcn).then(|| glorot("a", 2, outputs)),
            shocks: (kind == Local::ShockAwareGat).then(|| [glorot("wz", outputs, 3), glorot("b", 2, outputs)]),
        }
    }

    pub fn apply(&self, v: &Variables, h: &Var, graph: &Graph, shock_features: &Var) -> Result<Var> {
        match *self {
            Self::Sage { ref own, ref pooled } => own.apply(v, h)?.add(&pooled.apply(v, &graph.maximum(h)?)?),
            Self::Weighted { weight, bias, attention, shocks } => {
                let values = h.linear(&v[weight], None)?;
                let mut scores = attention.map(|attention| values.linear(&v[attention], None)).transpose()?;
                if let (Some(scores), Some([embed, attend])) = (&mut scores, shocks) {
                    *scores = scores.add(&shock_features.linear(&v[attend].matmul(&v[embed])?, None)?)?;
                }
                graph.aggregate(&values, scores.as_ref(), &v[bias])
            }
        }
    }
}
