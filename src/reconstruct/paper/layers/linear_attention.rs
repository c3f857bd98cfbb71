//! The linear transformer's attention, with the feature map ELU + 1.

use super::WIDTH;
use super::dense::{Linear, relu};
use crate::Result;
use crate::nn::{Initialiser, Unary, Var, Variables};

/// The channels of each of the 16 heads, here and in Exphormer.
pub const HEAD: usize = 4;

pub struct LinearAttention {
    qkv: Linear,
    out: Linear,
}

impl LinearAttention {
    pub fn new(weights: &mut Initialiser, name: &str) -> Self {
        let qkv = Linear::new(weights, &format!("{name}.qkv"), [WIDTH, 3 * WIDTH], true);
        Self { qkv, out: Linear::new(weights, &format!("{name}.out"), [WIDTH, WIDTH], true) }
    }

    /// All heads at once, as products with matrices that are zero outside each head's block.
    pub fn apply(&self, v: &Variables, h: &Var) -> Result<Var> {
        let (qkv, engine) = (self.qkv.apply(v, h)?, h.value().engine());
        let part = |k| qkv.narrow(1, k * WIDTH, WIDTH);
        let (queries, keys, values) = (elu_plus_one(&part(0)?)?, elu_plus_one(&part(1)?)?, part(2)?);
        let blocks: Vec<_> = (0..WIDTH * WIDTH).map(|i| f32::from(i / WIDTH / HEAD == i % WIDTH / HEAD)).collect();
        let blocks = Var::from(engine.tensor(&[WIDTH, WIDTH], &blocks)?);
        let attended = queries.matmul(&outer_sum(&keys, &values)?.mul(&blocks)?)?;
        let totals = queries.linear(&keys.sum_axis(0)?.mul(&blocks)?, Some(&engine.tensor(&[1], &[1e-6])?.into()))?;
        self.out.apply(v, &attended.div(&totals)?)
    }
}

fn elu_plus_one(x: &Var) -> Result<Var> {
    x.map(Unary::Clamp(f32::MIN, 0.0))?.map(Unary::Exp)?.add(&relu(x)?)
}

/// The sum over the nodes of the outer product of their two rows.
fn outer_sum(a: &Var, b: &Var) -> Result<Var> {
    let operands = [a, b].map(|operand| operand.value().clone());
    Ok(Var::separable(&[a, b], operands[0].product(&operands[1], [true, false])?, move |gradient, input| {
        operands[1 - input].product(gradient, [false, input == 0])
    }))
}
