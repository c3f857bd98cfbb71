//! Fits the codecs that stand a chance, and gives each chunk to the one that codes its sample smallest.

use super::Study;
use super::sample::{self, Sample};
use super::trial::Trial;
use crate::Effort;
use crate::Result;
use crate::codec::backend::{Backend, Counts, mode};
use crate::codec::batch::Prepared;
use crate::codec::grid::{Block, volume};
use crate::codec::knob;
use crate::codec::model::Model;
use crate::codec::model::tables::TableCodes;
use crate::codec::plan::Plan;
use crate::codec::session::Session;

/// Interpolation is slow to fit, and has not been seen to win above this many bits for each value.
const INTERPOLATED_BITS: f64 = 1.8;
/// A second codec must save this share of the sample for chunks to be tried one by one.
const WORTH_MIXING: f64 = 0.015;

/// A codec that has been fitted to the sample.
struct Candidate {
    mode: u32,
    prepared: Prepared,
    counts: Vec<Counts>,
    /// The bits of each block of the sample, and the sample's share of those of the model.
    bits: Vec<f64>,
    model_bits: f64,
}

fn total<'a>(counts: impl IntoIterator<Item = &'a Counts>) -> Box<Counts> {
    let mut total: Box<Counts> = bytemuck::zeroed_box();
    for counts in counts {
        total
            .as_flattened_mut()
            .iter_mut()
            .zip(counts.as_flattened())
            .for_each(|(sum, count)| *sum = sum.saturating_add(*count));
    }
    total
}

impl Candidate {
    fn new(backend: &mut dyn Backend, plan: &Plan, sample: &Sample, study: Option<&Study>, mode: u32) -> Result<Self> {
        let mut prepared = Prepared::default();
        let counts = Trial { plan, blocks: &sample.blocks, mode }.run(backend, &mut prepared, study)?;
        prepared.model.tables = TableCodes::fit(&total(&counts), sample.scale);
        let model_bits = prepared.model.bits(&plan.field.grid, plan.components())? / sample.scale;
        let mut candidate = Self { mode, prepared, counts, bits: Vec::new(), model_bits };
        candidate.bits = candidate.price(plan, &sample.blocks, &candidate.counts);
        tracing::debug!(mode, bits = ?candidate.bits, model_bits, "fitted a codec");
        if knob(63, 0.0) > 0.0 {
            eprintln!("mode {mode} {:.0} model {model_bits:.0} {:.0?}", candidate.cost(), candidate.bits);
        }
        Ok(candidate)
    }

    fn price(&self, plan: &Plan, blocks: &[Block], counts: &[Counts]) -> Vec<f64> {
        let (tables, grid) = (self.prepared.model.tables.expand(), &plan.field.grid);
        let price = |(block, counts): (&Block, &Counts)| {
            // A block has more of its cells at a face than a chunk has, and interpolation does badly there.
            let cut = (0..3)
                .filter(|&a| block.tiles[a] < grid.chunk[a])
                .map(|a| 1.0 / block.tiles[a] as f64 - 1.0 / grid.chunk[a] as f64);
            tables.bits(counts)
                / if self.mode == mode::INTERPOLATION { 1.0 + f64::from(knob(52, 0.1)) * cut.sum::<f64>() } else { 1.0 }
        };
        blocks.iter().zip(counts).map(price).collect()
    }

    fn cost(&self) -> f64 {
        self.model_bits + self.bits.iter().sum::<f64>()
    }
}

/// Whether the second plan, which masks zeros, beats the first. Lorenzo's predictor is judge enough.
pub fn masking_pays(backend: &mut dyn Backend, plans: [&Plan; 2], sample: &Sample) -> Result<bool> {
    let [plain, masking] = plans.map(|plan| Candidate::new(backend, plan, sample, None, mode::PREDICTOR));
    Ok(masking?.cost() < plain?.cost())
}

/// The model, and each chunk's mode.
pub fn choose(
    session: &mut Session,
    plan: &Plan,
    sample: &Sample,
    study: &Study,
    forced: Option<u32>,
) -> Result<(Prepared, Vec<u32>)> {
    let mut candidates = fit_candidates(session, plan, sample, study, forced)?;
    // The cheapest codec alone, or the cheapest pair if each block may have either.
    let cost = |[a, b]: [usize; 2]| match [&candidates[a], &candidates[b]] {
        [alone, _] if a == b => alone.cost(),
        [a, b] => {
            (1.0 + WORTH_MIXING)
                * (a.model_bits + b.model_bits + a.bits.iter().zip(&b.bits).map(|(a, b)| a.min(*b)).sum::<f64>())
        }
    };
    let mixable = plan.field.grid.chunk_count() > 1;
    let pairs = (0..candidates.len()).flat_map(|a| (0..=a).map(move |b| [a, b])).filter(|[a, b]| a == b || mixable);
    let pair = pairs.min_by(|&a, &b| cost(a).total_cmp(&cost(b))).unwrap_or_default();
    let mut kept = (0..).map(|index| pair.contains(&index));
    candidates.retain(|_| kept.next().unwrap_or(false));

    let (modes, counts) = match &mut candidates[..] {
        [first, second] => compare(session.backend, plan, study.effort, [first, second])?,
        _ => (vec![candidates[0].mode; plan.field.grid.chunk_count()], Vec::new()),
    };
    candidates.retain(|candidate| modes.contains(&candidate.mode));
    let mut model = Model::default();
    let counts = total(candidates.iter().flat_map(|candidate| &candidate.counts).chain(&counts));
    for Candidate { prepared: Prepared { model: part, .. }, .. } in candidates {
        model.absorb(part);
    }
    model.tables = TableCodes::fit(&counts, sample.scale);
    Ok((Prepared::new(model), modes))
}

fn fit_candidates(
    session: &mut Session,
    plan: &Plan,
    sample: &Sample,
    study: &Study,
    forced: Option<u32>,
) -> Result<Vec<Candidate>> {
    let affordable = session.chunks_per_batch(&plan.subject(true, plan.may_be_solenoidal())).is_ok();
    session.chunks_per_batch(&plan.subject(forced == Some(mode::INTERPOLATION), false))?;
    let mut fit = |mode: u32| Candidate::new(session.backend, plan, sample, Some(study), mode);
    if forced.is_some() || plan.mappings.iter().all(|mapping| mapping.reach == 0.0) {
        return Ok(vec![fit(forced.unwrap_or(mode::PREDICTOR))?]);
    }
    let mut candidates = vec![fit(mode::PREDICTOR)?, fit(mode::TRANSFORM)?];
    let values = sample.blocks.iter().map(|&block| plan.field.grid.cells_in(block)).sum::<usize>() * plan.components();
    let [predicted, transformed] = [0, 1].map(|index| candidates[index].cost() / values as f64);
    if affordable
        && (study.effort == Effort::Best || predicted.min(transformed * f64::from(knob(53, 2.0))) < INTERPOLATED_BITS)
    {
        candidates.push(fit(mode::INTERPOLATION)?);
    }
    Ok(candidates)
}

/// Tries two codecs on blocks of every chunk. Returns each chunk's mode, and the winners' counts.
fn compare(
    backend: &mut dyn Backend,
    plan: &Plan,
    effort: Effort,
    mut rivals: [&mut Candidate; 2],
) -> Result<(Vec<u32>, Vec<Counts>)> {
    let (grid, each) = (&plan.field.grid, if effort == Effort::Best { 4 } else { knob(54, 1.0) as usize });
    let mut tried = Vec::new();
    for (index, chunk) in grid.chunks().enumerate() {
        tried.extend(
            sample::spread(&sample::candidates(plan, chunk, effort), each, index + 1).map(|(block, _)| (index, block)),
        );
    }
    let largest = tried.iter().map(|(_, block)| volume(block.tiles)).max().unwrap_or(1);
    let (mut leads, mut counts) = (vec![0.0; grid.chunk_count()], total([]));
    for part in tried.chunks(volume(grid.chunk) / largest) {
        let blocks: Vec<_> = part.iter().map(|&(_, block)| block).collect();
        for (rival, sign) in rivals.iter_mut().zip([-1.0, 1.0]) {
            let found = Trial { plan, blocks: &blocks, mode: rival.mode }.run(backend, &mut rival.prepared, None)?;
            part.iter()
                .zip(rival.price(plan, &blocks, &found))
                .for_each(|((chunk, _), bits)| leads[*chunk] += sign * bits);
            counts = total(found.iter().chain([&*counts]));
        }
    }
    Ok((leads.into_iter().map(|lead| rivals[usize::from(lead < 0.0)].mode).collect(), vec![*counts]))
}
