//! Fits each stage of interpolation on the cells that the decoder will have, just before the stage is coded.

use std::collections::HashMap;

use nalgebra::DMatrix;

use super::solve::{self, Regression, Stakes};
use super::{Study, probes};
use crate::Result;
use crate::codec::backend::{Gram, Probe, Sampler, mode};
use crate::codec::batch::Batch;
use crate::codec::model::Model;
use crate::codec::model::filter::Filter;
use crate::codec::model::interpolation::{CLUES, FITTED_LEVELS, Filters, INPUTS, MAX_TAPS, SAMPLES_PER_PROBE};

/// What is known of each stage from the components before. Misses cluster in few cells, so a stage's
/// own samples alone would be fitted too closely.
#[derive(Default)]
pub struct Experience(HashMap<(u32, usize), Lesson>);

/// How much an earlier component's sample counts beside one's own.
const TRUST: f64 = 0.7;

struct Lesson {
    gram: DMatrix<f64>,
    samples: f64,
    residual: Vec<f32>,
}

/// Fits and codes a component that has been loaded. The coarsest levels have too few cells for filters of their own.
pub fn code(
    batch: &mut Batch,
    component: usize,
    study: &Study,
    experience: &mut Experience,
    model: &mut Model,
) -> Result<()> {
    model.interpolation.resize(component + 1, Filters::default());
    model.interpolation[component].0.resize(Filters::STAGES, Default::default());
    let fitted = study.tiles(batch, component, |_| true);
    let tiles = probes::tiles_in(&fitted, mode::INTERPOLATION, |_| true);
    let (cells, dimensions) =
        (study.cells(&fitted, mode::INTERPOLATION), if batch.subject.grid.flat() { 2 } else { 3 });
    for (level, index) in batch.lattices.order(0) {
        let cells = cells / f64::from(1 << (dimensions * (level + 1)));
        if let Some(slot) = batch.lattices.slot(level, index).filter(|_| level < FITTED_LEVELS && cells > 200.0) {
            let samples =
                study.samples((cells / 4.0).min(cells / study.scale), 4096).next_multiple_of(SAMPLES_PER_PROBE);
            let probe = |number: u64| Probe { tile: tiles[(number >> 32) as usize % tiles.len()], cell: number as u32 };
            let probes: Vec<_> = probes::numbers(component).take(samples / SAMPLES_PER_PROBE).map(probe).collect();
            let sample = |batch: &mut Batch, filters: &Filters, probes: &[Probe]| {
                batch.backend.sample(
                    probes,
                    Sampler::Stage(&batch.pass(component), &batch.lattices.stage(level, index, filters)),
                )
            };
            let filters = &mut model.interpolation[component];
            sample(batch, filters, &probes)?;
            let earlier = experience.0.get(&(level, index));
            if let Some((filter, lesson)) = filter(batch, samples, cells, earlier)? {
                filters.0[slot] = [filter, Filter::rounded([0.0], 0)];
                experience.0.insert((level, index), lesson);
            }
            let probes = &probes[..probes.len().div_ceil(2)];
            sample(batch, filters, probes)?;
            filters.0[slot][1] = clues(batch, probes.len() * SAMPLES_PER_PROBE)?;
        }
        batch.interpolate(component, model, level, index)?;
    }
    Ok(())
}

fn filter(batch: &mut Batch, samples: usize, cells: f64, earlier: Option<&Lesson>) -> Result<Option<(Filter, Lesson)>> {
    let residual = |regression: &Regression| {
        regression.exact().into_iter().chain([-1.0]).map(|weight| weight as f32).collect::<Vec<_>>()
    };
    let plain = solve::plain(INPUTS + 1, samples);
    let first = match earlier {
        Some(lesson) => lesson.residual.clone(),
        None => Regression::new(solve::matrix(batch.backend, &Gram { spread: 1.0, floor: 0.5, ..plain })?)
            .as_ref()
            .map(residual)
            .unwrap_or_default(),
    };
    let mut gram = solve::matrix(batch.backend, &Gram { filter: &first, spread: 0.2, floor: 0.3, ..plain })?;
    let mut samples = samples as f64;
    if let Some(lesson) = earlier {
        // How the earlier components bear on this one is its own affair.
        let taps = ((2, 2), (MAX_TAPS + 1, MAX_TAPS + 1));
        gram.view_mut(taps.0, taps.1)
            .zip_apply(&lesson.gram.view(taps.0, taps.1), |own, earlier| *own += TRUST * earlier);
        samples += TRUST * lesson.samples;
    }
    let stakes = Stakes { samples: samples as usize, cells, floor: 0.6 };
    Ok(Regression::new(gram.clone())
        .map(|regression| (regression.cheapest(stakes).0, Lesson { gram, samples, residual: residual(&regression) })))
}

/// The weights that turn a cell's clues into the size of its miss. None is negative, so that no scale is.
fn clues(batch: &mut Batch, samples: usize) -> Result<Filter> {
    // A miss's size varies about in proportion to its expected size, for which the nearby misses stand.
    let expected = [0.1, 0.04, 0.01, 0.0, 0.0, 0.0, 0.0];
    let gram =
        Gram { first: INPUTS + 1, filter: &expected, spread: 0.2, floor: 0.2, ..solve::plain(CLUES + 1, samples) };
    let gram = solve::matrix(batch.backend, &gram)?;
    let mut used: Vec<_> = (0..CLUES).collect();
    loop {
        let columns: Vec<_> = used.iter().chain([&CLUES]).map(|&clue| [(clue, 1.0)]).collect();
        let weights =
            Regression::new(solve::combined(&gram, &columns)).map(|regression| regression.exact()).unwrap_or_default();
        if weights.iter().all(|&weight| weight >= 0.0) {
            let weight = |clue: usize| {
                used.iter().zip(&weights).find(|(used, _)| **used == clue).map_or(0.0, |(_, weight)| weight.sqrt())
            };
            return Ok(Filter::rounded((0..CLUES).map(weight), 5));
        }
        used = used.into_iter().zip(weights).filter(|&(_, weight)| weight >= 0.0).map(|(clue, _)| clue).collect();
    }
}
