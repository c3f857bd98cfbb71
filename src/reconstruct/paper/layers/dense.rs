//! Dense layers, with PyTorch's names and first values.

use crate::Result;
use crate::nn::{Init, Initialiser, Parameter, Unary, Var, Variables};

const RELU: Unary = Unary::Leaky(0.0);

pub struct Linear {
    pub weight: Parameter,
    bias: Option<Parameter>,
}

impl Linear {
    pub fn new(weights: &mut Initialiser, name: &str, [inputs, outputs]: [usize; 2], biased: bool) -> Self {
        let weight = weights.add(format!("{name}.weight"), &[outputs, inputs], Init::fan_in(inputs));
        Self { weight, bias: biased.then(|| weights.add(format!("{name}.bias"), &[outputs], Init::fan_in(inputs))) }
    }

    pub fn apply(&self, v: &Variables, x: &Var) -> Result<Var> {
        x.linear(&v[self.weight], self.bias.map(|bias| &v[bias]))
    }
}

/// Keeps only its result, which the next layer keeps anyway.
pub fn relu(x: &Var) -> Result<Var> {
    let y = x.value().map(RELU)?;
    Ok(Var::separable(&[x], y.clone(), move |gradient, _| y.slope(RELU, gradient)))
}

/// Dense layers with ReLU between them.
pub struct Mlp(Vec<Linear>);

impl Mlp {
    pub fn new(weights: &mut Initialiser, name: &str, widths: &[usize], biased: bool) -> Self {
        let layer = |(k, ends): (usize, &[usize])| {
            Linear::new(weights, &format!("{name}.{}", 2 * k), [ends[0], ends[1]], biased)
        };
        Self(widths.windows(2).enumerate().map(layer).collect())
    }

    pub fn apply(&self, v: &Variables, x: &Var) -> Result<Var> {
        match &self.0[..] {
            [Linear { weight: first, bias: None }, Linear { weight: second, bias: None }] => {
                pair(x, &v[*first], &v[*second])
            }
            layers => layers[1..].iter().try_fold(layers[0].apply(v, x)?, |h, layer| layer.apply(v, &relu(&h)?)),
        }
    }
}

/// Two layers whose hidden values are found again for the gradient: keeping them would take a fifth more memory.
fn pair(x: &Var, first: &Var, second: &Var) -> Result<Var> {
    let [input, into, out] = [x, first, second].map(|operand| operand.value().clone());
    let output = input.product(&into, [false, true])?.map(RELU)?.product(&out, [false, true])?;
    Ok(Var::custom(&[x, first, second], output, move |gradient, _| {
        let hidden = input.product(&into, [false, true])?.map(RELU)?;
        let by_out = gradient.product(&hidden, [true, false])?;
        let by_hidden = hidden.slope(RELU, &gradient.product(&out, [false, false])?)?;
        drop(hidden);
        Ok([by_hidden.product(&into, [false, false])?, by_hidden.product(&input, [true, false])?, by_out]
            .map(Some)
            .into())
    }))
}
