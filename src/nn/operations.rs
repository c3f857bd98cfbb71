//! The operations on tensors, with their gradients.

use super::{Binary, Fold, Tensor, Unary, Var};
use crate::Result;

impl Var {
    pub fn map(&self, function: Unary) -> Result<Self> {
        let x = self.value().clone();
        Ok(Self::separable(&[self], x.map(function)?, move |gradient, _| x.slope(function, gradient)))
    }

    pub fn scale(&self, factor: f32) -> Result<Self> {
        let function = Unary::Affine(factor, 0.0);
        Ok(Self::separable(&[self], self.value().map(function)?, move |gradient, _| gradient.map(function)))
    }

    /// Like `sub`, `mul` and `div`, this broadcasts as NumPy does.
    pub fn add(&self, other: &Self) -> Result<Self> {
        self.add_or_sub(Binary::Add, other)
    }

    pub fn sub(&self, other: &Self) -> Result<Self> {
        self.add_or_sub(Binary::Sub, other)
    }

    fn add_or_sub(&self, function: Binary, other: &Self) -> Result<Self> {
        let shapes = [self, other].map(|operand| operand.shape().to_vec());
        Ok(Self::separable(&[self, other], self.value().combine(function, other.value())?, move |gradient, input| {
            let share = gradient.sum_to(&shapes[input])?;
            if input == 1 && function == Binary::Sub { share.map(Unary::Affine(-1.0, 0.0)) } else { Ok(share) }
        }))
    }

    pub fn mul(&self, other: &Self) -> Result<Self> {
        let operands = [self, other].map(|operand| operand.value().clone());
        Ok(Self::separable(&[self, other], operands[0].combine(Binary::Mul, &operands[1])?, move |gradient, input| {
            gradient.combine(Binary::Mul, &operands[1 - input])?.sum_to(operands[input].shape())
        }))
    }

    pub fn div(&self, other: &Self) -> Result<Self> {
        let (shape, divisor) = (self.shape().to_vec(), other.value().clone());
        let quotient = self.value().combine(Binary::Div, &divisor)?;
        Ok(Self::separable(&[self, other], quotient.clone(), move |gradient, input| {
            let share = gradient.combine(Binary::Div, &divisor)?;
            match input {
                0 => share.sum_to(&shape),
                _ => share.combine(Binary::Mul, &quotient)?.sum_to(divisor.shape())?.map(Unary::Affine(-1.0, 0.0)),
            }
        }))
    }

    /// The axis stays, with one entry.
    pub fn sum_axis(&self, axis: usize) -> Result<Self> {
        let shape = self.shape().to_vec();
        Ok(Self::separable(&[self], self.value().fold(Fold::Sum, axis)?, move |gradient, _| gradient.broadcast(&shape)))
    }

    pub fn mean_axis(&self, axis: usize) -> Result<Self> {
        self.sum_axis(axis)?.scale(1.0 / self.shape()[axis] as f32)
    }

    pub fn sum(&self) -> Result<Self> {
        self.reshape(&[self.value().count()])?.sum_axis(0)
    }

    pub fn mean(&self) -> Result<Self> {
        self.reshape(&[self.value().count()])?.mean_axis(0)
    }

    pub fn mean_square(&self) -> Result<Self> {
        let (x, share) = (self.value().clone(), 1.0 / self.value().count() as f32);
        let mean = x.fold_all(Fold::SumOfSquares)?.map(Unary::Affine(share, 0.0))?;
        Ok(Self::separable(&[self], mean, move |gradient, _| {
            x.combine(Binary::Mul, &gradient.map(Unary::Affine(2.0 * share, 0.0))?)
        }))
    }

    pub fn reshape(&self, shape: &[usize]) -> Result<Self> {
        Ok(Self::separable(&[self], self.value().reshape(shape)?, |gradient, _| Ok(gradient.clone())))
    }

    /// `length` entries of an axis.
    pub fn narrow(&self, axis: usize, start: usize, length: usize) -> Result<Self> {
        let whole = self.value().around(axis)?;
        Ok(Self::separable(&[self], self.value().narrow(axis, start, length)?, move |gradient, _| {
            let (mut padded, part) = (gradient.engine().zeros(&whole)?, [whole[0], length, whole[2]]);
            padded.paste(&[0, start, 0], &gradient.reshape(&part)?, &[0; 3], &part).map(|()| padded)
        }))
    }

    pub fn concat(parts: &[&Self], axis: usize) -> Result<Self> {
        let joined = Tensor::concat(&parts.iter().map(|part| part.value()).collect::<Vec<_>>(), axis)?;
        let lengths: Vec<_> = parts.iter().map(|part| part.shape()[axis]).collect();
        Ok(Self::separable(parts, joined, move |gradient, input| {
            gradient.narrow(axis, lengths[..input].iter().sum(), lengths[input])
        }))
    }

    /// `[..., inputs]` times `[inputs, outputs]`.
    pub fn matmul(&self, weights: &Self) -> Result<Self> {
        self.times(weights, false)
    }

    /// A dense layer with PyTorch's layout: weights of `[outputs, inputs]`.
    pub fn linear(&self, weights: &Self, bias: Option<&Self>) -> Result<Self> {
        let product = self.times(weights, true)?;
        bias.map_or(Ok(product.clone()), |bias| product.add(bias))
    }

    fn times(&self, weights: &Self, transposed: bool) -> Result<Self> {
        let (x, w) = (self.value().clone(), weights.value().clone());
        let product = x.product(&w, [false, transposed])?;
        let product =
            product.reshape(&[&x.shape()[..x.shape().len().saturating_sub(1)], &[product.channels()]].concat())?;
        Ok(Self::separable(&[self, weights], product, move |gradient, input| match (input, transposed) {
            (0, _) => gradient.product(&w, [false, !transposed]),
            (_, false) => x.product(gradient, [true, false]),
            (_, true) => gradient.product(&x, [true, false]),
        }))
    }
}
