//! How far a reconstruction is from the truth.

use super::access::Group;
use super::team::Block;
use super::work::{Worker, shares};
use super::{Setup, Variables};
use crate::device::{FloatMode, Memory, Processor};
use crate::error::require;
use crate::nn::Engine;
use crate::{Field, Result};

/// Relative L2 errors over all cells and time levels. For a gas they are of density, u, v, w and the specific internal
/// energy, as in the paper.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Score {
    pub all: f64,
    pub components: Vec<f64>,
}

impl Score {
    pub fn new(setup: &Setup, levels: &[Field], truth: &[Field]) -> Result<Self> {
        let _mode = FloatMode::enter();
        require!(!levels.is_empty(), "there is no time level to score");
        let describe =
            |all: &[Field]| format!("{:?}", all.iter().map(|f| (f.components(), f.shape())).collect::<Vec<_>>());
        let (found, expected) = (describe(levels), describe(truth));
        require!(found == expected, "the truth has the components and shapes {expected}, but the result has {found}");
        let (block, components) = (setup.check(levels)?, levels[0].components());
        let mut sums = vec![[0.0; 2]; components.next_multiple_of(5)];
        for (level, truth) in levels.iter().zip(truth) {
            let reader = |field| -> Result<_> {
                let worker = Worker(Engine::new(Processor::beside(Memory::of(field)?, &setup.execution)?, None));
                Ok((worker, Group::all(field, Block { start: [0; 3], ..block })))
            };
            let readers = [reader(level)?, reader(truth)?];
            for (part, group) in shares(block.cells(), 1 << 18)
                .flat_map(|p| (0..sums.len() / 5).map(move |g| (p.clone(), g)))
                .collect::<Vec<_>>()
            {
                let cells: Vec<_> = part.map(|cell| cell as u32).collect();
                let [found, expected] =
                    readers.each_ref().map(|(worker, groups)| groups[group].gather(worker, &worker.upload(&cells)?));
                for pair in found?.into_iter().zip(expected?) {
                    let [found, expected] =
                        <[_; 2]>::from(pair).map(|values| Variables::to_state(setup.variables, values, setup.gamma));
                    for (c, sum) in sums[5 * group..][..5].iter_mut().enumerate() {
                        *sum = [sum[0] + (found[c] - expected[c]).powi(2), sum[1] + expected[c].powi(2)];
                    }
                }
            }
        }
        let total = sums.iter().fold([0.0; 2], |total, sum| [total[0] + sum[0], total[1] + sum[1]]);
        require!(total[1].is_finite(), "the truth has values that are not finite");
        let relative = |&[error, size]: &[f64; 2]| if error == 0.0 { 0.0 } else { (error / size).sqrt() };
        Ok(Self { all: relative(&total), components: sums[..components].iter().map(relative).collect() })
    }
}
