//! Fits each stage of interpolation on the cells that the decoder will have, just before the stage is coded.

use super::solve::{self, Regression, Stakes};
use super::{Study, probes};
use crate::Result;
use crate::codec::backend::{Gram, Probe, Sampler, mode};
use crate::codec::batch::Batch;
use crate::codec::knob;
use crate::codec::model::Model;
use crate::codec::model::filter::Filter;
use crate::codec::model::interpolation::{CLUES, FITTED_LEVELS, Filters, INPUTS, SAMPLES_PER_PROBE};

/// Fits and codes a component that has been loaded. The coarsest levels have too few cells for filters of their own.
pub fn code(batch: &mut Batch, component: usize, study: &Study, model: &mut Model) -> Result<()> {
    model.interpolation.resize(component + 1, Filters::default());
    model.interpolation[component].0.resize(Filters::STAGES, Default::default());
    let tiles = probes::tiles_in(batch.tiles(component), mode::INTERPOLATION, |_| true);
    let (cells, dimensions) = (study.cells(batch, component, mode::INTERPOLATION), if batch.subject.grid.flat() { 2 } else { 3 });
    for (level, index) in batch.lattices.order(0) {
        let cells = cells / f64::from(1 << (dimensions * (level + 1)));
        if let Some(slot) = batch.lattices.slot(level, index).filter(|_| level < FITTED_LEVELS && cells > 200.0) {
            let samples = study.samples(cells / 4.0, 4096).next_multiple_of(SAMPLES_PER_PROBE);
            let probe = |number: u64| Probe { tile: tiles[(number >> 32) as usize % tiles.len()], cell: number as u32 };
            let probes: Vec<_> = probes::numbers().take(samples / SAMPLES_PER_PROBE).map(probe).collect();
            for part in 0..2 {
                let stage = batch.lattices.stage(level, index, &model.interpolation[component]);
                batch.backend.sample(&probes, Sampler::Stage(&batch.pass(component), &stage))?;
                model.interpolation[component].0[slot][part] = match part {
                    0 => filter(batch, samples, cells)?,
                    _ => clues(batch, samples)?,
                };
            }
        }
        batch.interpolate(component, model, level, index)?;
    }
    Ok(())
}

fn filter(batch: &mut Batch, samples: usize, cells: f64) -> Result<Filter> {
    let gram = solve::plain(INPUTS + 1, samples);
    let rough = solve::matrix(batch.backend, &Gram { spread: 1.0, floor: 0.5, samples: samples.div_ceil(2), ..gram })?;
    let Some(first) = Regression::new(rough) else { return Ok(Filter::default()) };
    let residual: Vec<_> = first.exact().into_iter().chain([-1.0]).map(|weight| weight as f32).collect();
    let weighted = solve::matrix(batch.backend, &Gram { filter: &residual, spread: knob(30, 0.02), floor: knob(31, 0.3), ..gram })?;
    let stakes = Stakes { samples, cells, floor: f64::from(knob(32, 0.2)) };
    Ok(Regression::new(weighted).map(|regression| regression.cheapest(stakes).0).unwrap_or_default())
}

/// The weights that turn a cell's clues into the size of its miss. None is negative, so that no scale is.
fn clues(batch: &mut Batch, samples: usize) -> Result<Filter> {
    // A miss's size varies about in proportion to its expected size, for which the nearby misses stand.
    let expected = [0.1, 0.04, 0.01, 0.0, 0.0, 0.0, 0.0];
    let gram = Gram { first: INPUTS + 1, filter: &expected, spread: knob(33, 0.05), floor: knob(34, 0.02), ..solve::plain(CLUES + 1, samples) };
    let gram = solve::matrix(batch.backend, &gram)?;
    let mut used: Vec<_> = (0..CLUES).collect();
    loop {
        let columns: Vec<_> = used.iter().chain([&CLUES]).map(|&clue| [(clue, 1.0)]).collect();
        let weights = Regression::new(solve::combined(&gram, &columns)).map(|regression| regression.exact()).unwrap_or_default();
        if weights.iter().all(|&weight| weight >= 0.0) {
            let weight = |clue: usize| used.iter().zip(&weights).find(|(used, _)| **used == clue).map_or(0.0, |(_, weight)| weight.sqrt());
            return Ok(Filter::rounded((0..CLUES).map(weight), 5));
        }
        used = used.into_iter().zip(weights).filter(|&(_, weight)| weight >= 0.0).map(|(clue, _)| clue).collect();
    }
}
