//! Reverse-mode gradients. Each result records how to pass a gradient back to its inputs.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::{Binary, Tensor};
use crate::Result;
use crate::error::require;

/// A tensor, and the operations that led to it from variables. Work on constants alone records nothing.
#[derive(Clone)]
pub struct Var {
    value: Tensor,
    record: Option<Rc<Record>>,
}

type Backward = dyn Fn(&Tensor, &[bool]) -> Result<Vec<Option<Tensor>>>;

struct Record {
    /// Later than those of all its inputs.
    time: u64,
    /// With the shape of each; none for a constant.
    inputs: Vec<Option<(Rc<Record>, Vec<usize>)>>,
    backward: Box<Backward>,
}

impl From<Tensor> for Var {
    /// A constant.
    fn from(value: Tensor) -> Self {
        Self { value, record: None }
    }
}

impl Var {
    /// A value that gradients can be taken with respect to.
    pub fn variable(value: Tensor) -> Self {
        Self::recorded(value, Vec::new(), Box::new(|_, _| Ok(Vec::new())))
    }

    /// The result of any operation. `backward` takes the gradient of `output`, and whether each input needs its own,
    /// and returns those gradients in order. It may run more than once, and keeps alive only what it captures.
    pub fn custom(
        inputs: &[&Var],
        output: Tensor,
        backward: impl Fn(&Tensor, &[bool]) -> Result<Vec<Option<Tensor>>> + 'static,
    ) -> Self {
        if !inputs.iter().any(|input| input.needs_gradient()) {
            return output.into();
        }
        let inputs = inputs.iter().map(|input| Some((input.record.clone()?, input.shape().to_vec())));
        Self::recorded(output, inputs.collect(), Box::new(backward))
    }

    /// As [`Var::custom`], where `backward` gives the gradient of one input at a time, by its index.
    pub fn separable(
        inputs: &[&Var],
        output: Tensor,
        backward: impl Fn(&Tensor, usize) -> Result<Tensor> + 'static,
    ) -> Self {
        Self::custom(inputs, output, move |gradient, needed| {
            (0..needed.len()).map(|input| needed[input].then(|| backward(gradient, input)).transpose()).collect()
        })
    }

    fn recorded(value: Tensor, inputs: Vec<Option<(Rc<Record>, Vec<usize>)>>, backward: Box<Backward>) -> Self {
        static CLOCK: AtomicU64 = AtomicU64::new(0);
        Self { value, record: Some(Rc::new(Record { time: CLOCK.fetch_add(1, Ordering::Relaxed), inputs, backward })) }
    }

    pub fn value(&self) -> &Tensor {
        &self.value
    }

    pub fn shape(&self) -> &[usize] {
        self.value.shape()
    }

    pub fn needs_gradient(&self) -> bool {
        self.record.is_some()
    }

    /// The gradient of this single number with respect to each variable or intermediate result.
    pub fn gradients(&self, of: &[&Var]) -> Result<Vec<Tensor>> {
        require!(self.value.count() == 1, "only one number has gradients, not shape {:?}", self.shape());
        let engine = self.value.engine();
        let mut found = vec![None; of.len()];
        let mut pending = BTreeMap::new();
        if let Some(record) = &self.record {
            pending.insert(record.time, (record.clone(), engine.tensor(self.shape(), &[1.0])?));
        }
        while let Some((time, (record, gradient))) = pending.pop_last() {
            for (slot, wanted) in found.iter_mut().zip(of) {
                if wanted.record.as_ref().is_some_and(|wanted| wanted.time == time) {
                    *slot = Some(gradient.clone());
                }
            }
            let needed: Vec<_> = record.inputs.iter().map(Option::is_some).collect();
            for (input, share) in record.inputs.iter().zip((record.backward)(&gradient, &needed)?) {
                let (Some((input, shape)), Some(share)) = (input, share) else { continue };
                let share = share.reshape(shape)?;
                let total = match pending.remove(&input.time) {
                    Some((_, earlier)) => share.combine(Binary::Add, &earlier)?,
                    None => share,
                };
                pending.insert(input.time, (input.clone(), total));
            }
        }
        found.into_iter().zip(of).map(|(found, var)| found.map_or_else(|| engine.zeros(var.shape()), Ok)).collect()
    }
}
