//! Finds out whether a three-component field is free of divergence, and fits what the transform makes of that.

use super::solve::{self, Regression, Stakes};
use super::{Study, probes};
use crate::Result;
use crate::codec::backend::{Gram, Kernel, Pass, Sampler, mode};
use crate::codec::batch::Batch;
use crate::codec::grid::{per_axis, positions};
use crate::codec::model::Offset;
use crate::codec::model::filter::Filter;
use crate::codec::model::transform::{BANDS, DIFFERENCES, Solenoidal, band, projection_offsets};

/// A field counts as free of divergence if two components' derivatives leave less than this of the third's energy.
const UNEXPLAINED: f64 = 0.2;
const ORDERS: [[usize; 3]; 6] = [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]];

/// Tries each way to pair components with axes, and lets a regression find the spacing. All three must be loaded.
pub fn detect(batch: &mut Batch) -> Result<Option<Solenoidal>> {
    let (height, weights) = (batch.subject.grid.tile[1], DIFFERENCES[DIFFERENCES.len() - 1]);
    let along = |axis: usize| [1, 2, 3, 4, -1, -2, -3, -4].map(|step| per_axis(|a| if a == axis { step } else { 0 }));
    let offsets: Vec<Offset> = (0..3).flat_map(along).collect();
    let probes = probes::surrounded(batch.tiles(2), mode::TRANSFORM, height, &offsets, 1024);
    if probes.is_empty() {
        return Ok(None);
    }
    let columns: Vec<_> = (0..3)
        .flat_map(|plane| offsets.iter().map(move |&offset| probes::column(plane, offset, height, true)))
        .collect();
    batch.backend.sample(&probes, Sampler::Planes(&columns))?;
    let gram = solve::matrix(batch.backend, &solve::plain(columns.len(), probes.len()))?;
    let derivative = |c: usize, axis: usize| -> [_; 8] {
        std::array::from_fn(|tap| (24 * c + 8 * axis + tap, [1.0, -1.0][tap / 4] * f64::from(weights[tap % 4])))
    };
    let fits = ORDERS.into_iter().filter_map(|axes| {
        let regression = Regression::new(solve::combined(&gram, &per_axis(|c| derivative(c, axes[c]))))?;
        Some((regression.left(2) / regression.left(0), axes, regression.exact()))
    });
    let best = fits.min_by(|a, b| a.0.total_cmp(&b.0)).filter(|best| best.0 < UNEXPLAINED);
    Ok(best.map(|(unexplained, axes, weights)| {
        let steps = per_axis(|c| batch.subject.mappings[c].step);
        let factors = per_axis(|c| (weights.get(c).map_or(1.0, |weight| -weight) * steps[2] / steps[c]) as f32);
        tracing::debug!(unexplained, ?axes, ?factors, "the field is free of divergence");
        Solenoidal { axes, factors, ..Solenoidal::default() }
    }))
}

/// How much of the guess to believe in each band. The component and its guess must have been analysed.
pub fn gains(batch: &mut Batch, component: usize, study: &Study) -> Result<Filter> {
    let (cube, pass) = (batch.subject.grid.cube(), batch.pass(component));
    let tiles = probes::tiles_in(batch.tiles(component), mode::TRANSFORM, |_| true);
    let samples = study.samples(study.cells(batch.tiles(component), mode::TRANSFORM) / 4096.0, 384);
    let members = cube.map(|n| -> [_; BANDS] {
        let start = |wanted: usize| (0..n).find(|&k| band(k, n) >= wanted).unwrap_or(n - 1);
        std::array::from_fn(|b| start(b)..if b + 1 < BANDS { start(b + 1).max(start(b) + 1) } else { n })
    });
    let bands = positions([BANDS; 3]).flat_map(|bands| std::iter::repeat_n(bands, samples)).zip(probes::numbers(0));
    let probes = bands
        .map(|(bands, number)| probes::pick(number, &tiles, cube[1], |_| per_axis(|a| members[a][bands[a]].clone())));
    let columns = [pass.extra[1], pass.values[0]].map(|plane| probes::column(plane, [0; 3], cube[1], false));
    batch.backend.sample(&probes.collect::<Vec<_>>(), Sampler::Planes(&columns))?;
    let sums = batch.backend.gram(&Gram { runs: BANDS.pow(3), ..solve::plain(2, samples) })?;
    let gain = |&[guesses, _, products, _]: &[f64; 4]| (products / (guesses + 0.01 * samples as f64)).clamp(-2.0, 2.0);
    Ok(Filter::rounded(sums.as_chunks().0.iter().map(gain), 5))
}

/// The filter that best predicts a component's error from the decoded field's divergence, which must have been found.
pub fn projection(batch: &mut Batch, component: usize, flow: &Solenoidal, study: &Study) -> Result<Filter> {
    let (height, pass, [originals, divergence]) =
        (batch.subject.grid.tile[1], batch.pass(component), batch.pass(2).extra);
    let offsets: Vec<_> =
        projection_offsets(flow.axes[component]).into_iter().flat_map(|o| [o, o.map(|i| -i)]).collect();
    let cells = study.cells(batch.tiles(component), mode::TRANSFORM);
    let probes = probes::surrounded(
        batch.tiles(component),
        mode::TRANSFORM,
        height,
        &offsets,
        study.samples(cells / 64.0, 8192),
    );
    if probes.is_empty() {
        return Ok(Filter::default());
    }
    batch.backend.run(&Pass { values: [originals, 4, 4], ..pass }, Kernel::Load)?;
    let neighbours = offsets.iter().map(|&offset| probes::column(divergence, offset, height, false));
    let columns: Vec<_> = neighbours
        .chain([originals, pass.values[0]].map(|plane| probes::column(plane, [0; 3], height, false)))
        .collect();
    batch.backend.sample(&probes, Sampler::Planes(&columns))?;
    let gram = solve::matrix(batch.backend, &solve::plain(columns.len(), probes.len()))?;
    let units = f64::from(flow.divergence(3, component, per_axis(|c| batch.subject.mappings[c].step)).factors[2]);
    let pair = |first: usize| {
        let scale = if first < offsets.len() { units } else { 1.0 };
        [(first, scale), (first + 1, -scale)]
    };
    let regression =
        Regression::new(solve::combined(&gram, &(0..columns.len()).step_by(2).map(pair).collect::<Vec<_>>()));
    let stakes = Stakes { samples: probes.len(), cells: 0.2 * cells, floor: 1e-3 };
    Ok(regression.map(|regression| regression.cheapest(stakes).0).unwrap_or_default())
}
