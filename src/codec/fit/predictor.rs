//! Fits the predictor's filters. One Gram matrix gives those for the inside of a tile and for its faces.

use nalgebra::DMatrix;

use super::solve::{self, Regression, Stakes};
use super::{Study, probes};
use crate::Result;
use crate::codec::backend::{Gram, Sampler, mode};
use crate::codec::batch::Batch;
use crate::codec::grid::volume;
use crate::codec::model::predictor::{Class, Filters, TAPS};

/// About the share of cells that lean on the filter and not on Lorenzo's predictor.
const SERVED: f64 = 0.5;
/// No filter pays for itself on fewer cells.
const FEWEST_CELLS: f64 = 100.0;

/// The filters for one of `styles` styles. The component must have been loaded.
pub fn filters(batch: &mut Batch, component: usize, [style, styles]: [u32; 2], study: &Study) -> Result<Filters> {
    let (tile, planes) = (batch.subject.grid.tile, batch.pass(component).values);
    let classes = Class::list(tile, batch.subject.references(component));
    let Some(fullest) = classes.last().filter(|class| !class.differences().is_empty()) else {
        return Ok(Filters::default());
    };
    let tiles = study.tiles(batch, component, |tile| tile.coding.style == style);
    let cells = study.cells(&tiles, mode::PREDICTOR);
    let taps: Vec<_> = (0..TAPS.len()).filter(|tap| fullest.present >> tap & 1 == 1).collect();
    let offsets: Vec<_> = taps.iter().map(|&tap| TAPS[tap].offset).collect();
    let probes = probes::surrounded(
        &tiles,
        mode::PREDICTOR,
        tile[1],
        &offsets,
        study.samples(cells / 32.0, if styles > 1 { 8192 } else { 16384 }),
    );
    if probes.is_empty() {
        return Ok(Filters::default());
    }
    let columns: Vec<_> =
        taps.iter().map(|&tap| probes::column(planes[TAPS[tap].source], TAPS[tap].offset, tile[1], true)).collect();
    batch.backend.sample(&probes, Sampler::Planes(&columns))?;

    // Every column is a difference from the cell itself, so a filter's residual is its weighted sum.
    let sampled = |weights: &[f64]| taps.iter().map(|&tap| weights[tap]).collect::<Vec<_>>();
    let regress = |gram: &DMatrix<f64>, class: &Class| {
        let column = |tap: usize| taps.binary_search(&tap).unwrap_or(0);
        let inputs = class.differences().into_iter().map(|[tap, first]| [(column(tap), 1.0), (column(first), -1.0)]);
        let target = [(column(class.base()?), -1.0), (0, 0.0)];
        Regression::new(solve::combined(gram, &inputs.chain([target]).collect::<Vec<_>>()))
    };
    // Rough cells count for less: at first by their neighbours' spread, then by the residual of a first filter.
    let samples = probes.len().div_ceil(4);
    let rough = solve::matrix(batch.backend, &Gram { spread: 1.0, floor: 0.5, ..solve::plain(taps.len(), samples) })?;
    let Some(first) = regress(&rough, fullest) else { return Ok(Filters::default()) };
    let filter: Vec<_> = sampled(&fullest.expand(first.exact())).into_iter().map(|weight| weight as f32).collect();
    let weighted = Gram { filter: &filter, spread: 0.1, floor: 0.3, ..solve::plain(taps.len(), probes.len()) };
    let gram = solve::matrix(batch.backend, &weighted)?;

    let mut earlier = Vec::new();
    let filters = classes.iter().map(|class| {
        let stakes = Stakes {
            samples: probes.len(),
            cells: SERVED * cells * class.cells as f64 / volume(tile) as f64,
            floor: 0.2,
        };
        let (filter, bits) = (stakes.cells > FEWEST_CELLS).then(|| regress(&gram, class))??.cheapest(stakes);
        if bits >= stakes.bits(solve::energy(&gram, &sampled(&class.inherited(&earlier)))) {
            return None;
        }
        earlier.push((class.present, class.expand(filter.weights())));
        Some(filter)
    });
    let filters: Vec<_> = filters.collect();
    Ok(if earlier.is_empty() { Filters::default() } else { Filters(filters) })
}
