//! Fits the codecs that stand a chance, and gives each group of tiles to the one that codes its sample smallest.

use super::Study;
use super::sample::Sample;
use super::trial::Trial;
use crate::codec::backend::{Backend, Counts, mode};
use crate::codec::batch::Prepared;
use crate::codec::grid::volume;
use crate::codec::model::Model;
use crate::codec::model::tables::TableCodes;
use crate::codec::plan::{Modes, Plan};
use crate::codec::session::Session;
use crate::codec::texture::{GROUPS, Texture};
use crate::{Effort, Result};

/// Interpolation is slow to fit, and has not been seen to win above these bits for each value: in general, where the
/// transform is well ahead of the predictor, and where it is far ahead.
const INTERPOLATED_BITS: [f64; 3] = [1.8, 0.5, SPARSE_BITS];
/// It wins by not feeding on rounding errors, so this share of the predictor's bits must be in tiles that have many,
/// unless there are hardly any bits.
const NOISY_SHARE: f64 = 0.1;
const SPARSE_BITS: f64 = 0.15;
/// Below these, interpolation is also tried without filters, and the transform with coarser steps.
const UNFITTED_BITS: f64 = 0.3;
const COARSENED_BITS: f64 = 0.8;
/// The share that interpolation's bits grow by for each face that a tile gains.
const FACE_COST: f64 = 0.1;
/// A second codec must save this share of the stream to be worth its time.
const WORTH_MIXING: f64 = 0.005;

/// A codec that has been fitted to the sample.
struct Candidate {
    mode: u32,
    prepared: Prepared,
    counts: Vec<Counts>,
    /// About the bits of each group of the field's tiles.
    bits: [f64; GROUPS],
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
    /// Tries a codec with a model, which a study first fits.
    fn new(
        backend: &mut dyn Backend,
        trial: &Trial,
        sample: &Sample,
        study: Option<&Study>,
        model: Model,
    ) -> Result<Self> {
        let (mut prepared, grid) = (Prepared::new(model), &trial.plan.field.grid);
        let counts = trial.run(backend, &mut prepared, study)?;
        prepared.model.tables = TableCodes::fit(&total(&counts), sample.scale);
        let (tables, model_bits) =
            (prepared.model.tables.expand(), prepared.model.bits(grid, trial.plan.components())?);
        // A block has more of its cells at a face than a chunk has, and interpolation does badly there.
        let cut = (0..3).map(|a| {
            1.0 / sample.blocks.iter().map(|block| block.tiles[a]).max().unwrap_or(1) as f64
                - 1.0 / grid.chunk[a] as f64
        });
        let handicap = if trial.mode == mode::INTERPOLATION { 1.0 + FACE_COST * cut.sum::<f64>() } else { 1.0 };
        let bits = std::array::from_fn(|group| match sample.masses.map(|masses| masses[group]) {
            [_, 0.0] => 0.0,
            [field, sampled] => tables.bits(&counts[group]) * field / sampled / handicap,
        });
        tracing::debug!(trial.mode, ?bits, model_bits, "tried a codec");
        Ok(Self { mode: trial.mode, prepared, counts, bits, model_bits })
    }

    fn cost(&self) -> f64 {
        self.model_bits + self.bits.iter().sum::<f64>()
    }
}

/// Whether the second plan, which masks zeros, beats the first. Lorenzo's predictor is judge enough.
pub fn masking_pays(backend: &mut dyn Backend, plans: [&Plan; 2], sample: &Sample) -> Result<bool> {
    let [plain, masking] = plans.map(|plan| {
        let trial = Trial { plan, blocks: &sample.blocks, mode: mode::PREDICTOR, styled: false };
        Candidate::new(backend, &trial, sample, None, Model::default())
    });
    Ok(masking?.cost() < plain?.cost())
}

pub fn choose(
    session: &mut Session,
    plan: &Plan,
    sample: &Sample,
    study: &Study,
    forced: Option<u32>,
) -> Result<(Prepared, Modes)> {
    let mut candidates = fit_candidates(session, plan, sample, study, forced)?;
    // The cheapest codec alone, or with the first, which is the predictor, wherever that is cheaper.
    let cost = |(index, mixed): (usize, bool)| {
        let (first, own) = (&candidates[0], &candidates[index]);
        let least = first.bits.iter().zip(&own.bits).map(|(a, b)| a.min(*b)).sum::<f64>();
        if mixed { (1.0 + WORTH_MIXING) * (first.model_bits + own.model_bits + least) } else { own.cost() }
    };
    let ways = (0..candidates.len()).flat_map(|index| [(index, false), (index, true)]);
    let (index, mixed) = ways.min_by(|&a, &b| cost(a).total_cmp(&cost(b))).unwrap_or_default();
    let (own, first) = (candidates.swap_remove(index), candidates.first().filter(|_| mixed));

    let winner = |group: usize| first.filter(|first| first.bits[group] <= own.bits[group]).unwrap_or(&own);
    // A group that the sample lacks goes the way of the nearest that it has.
    let nearest = |group: usize| {
        (0..GROUPS)
            .filter(|&other| sample.masses[1][other] > 0.0)
            .min_by_key(|&other| (Texture::is_directed(other) != Texture::is_directed(group), other.abs_diff(group)))
    };
    let by_group: [u32; GROUPS] = std::array::from_fn(|group| winner(nearest(group).unwrap_or(group)).mode);
    let tables = TableCodes::fit(&total((0..GROUPS).map(|group| &winner(group).counts[group])), sample.scale);
    let mut model = Model { tables, ..own.prepared.model };
    if let Some(first) = first {
        model.predictor.clone_from(&first.prepared.model.predictor);
    }
    Ok((Prepared::new(model), Modes { by_group, styled: sample.styled && by_group.contains(&mode::PREDICTOR) }))
}

fn fit_candidates(
    session: &mut Session,
    plan: &Plan,
    sample: &Sample,
    study: &Study,
    forced: Option<u32>,
) -> Result<Vec<Candidate>> {
    let [can_interpolate, can_transform] = [plan.subject(true, false), plan.subject(false, plan.may_be_solenoidal())]
        .map(|subject| session.chunks_per_batch(&subject).is_ok());
    session.chunks_per_batch(
        &plan.subject(forced == Some(mode::INTERPOLATION), forced == Some(mode::TRANSFORM) && plan.may_be_solenoidal()),
    )?;
    let trial = |mode: u32| Trial { plan, blocks: &sample.blocks, mode, styled: sample.styled };
    // Where only some tiles have a direction, the predictor usually wins those, and they would spoil the others' fit.
    let [undirected, directed] =
        [0, 1].map(|half| sample.masses[1][half * GROUPS / 2..][..GROUPS / 2].iter().sum::<f64>());
    let rival = Study { undirected: forced.is_none() && sample.styled && undirected > directed, ..*study };
    let mut fit = |mode: u32, study: Option<&Study>, model: Model| {
        Candidate::new(session.backend, &trial(mode), sample, study, model)
    };

    let mut candidates = vec![fit(forced.unwrap_or(mode::PREDICTOR), Some(study), Model::default())?];
    let contested = forced.is_none() && plan.mappings.iter().any(|mapping| mapping.reach > 0.0);
    if contested && can_transform {
        candidates.push(fit(mode::TRANSFORM, Some(&rival), Model::default())?);
    }
    let tiles = plan.field.grid.chunks().flat_map(|chunk| plan.textures_in(chunk)).filter(|texture| texture.mass > 0.0);
    let busy = tiles.filter(|texture| !(rival.undirected && Texture::is_directed(texture.group as usize))).count();
    let values = (busy * volume(plan.field.grid.tile) * plan.components()) as f64;
    let rate = |candidate: &Candidate| {
        candidate.bits[..if rival.undirected { GROUPS / 2 } else { GROUPS }].iter().sum::<f64>() / values
    };
    let least = |candidates: &[Candidate]| candidates.iter().map(rate).fold(f64::INFINITY, f64::min);
    let thorough = study.effort == Effort::Best;
    let (predicted, best) = (rate(&candidates[0]), least(&candidates));
    let far_ahead = candidates.iter().any(|candidate| candidate.cost() < 0.55 * candidates[0].cost());
    let bits = &candidates[0].bits;
    let noisy = (0..GROUPS).filter(|&group| Texture::is_noisy(group)).map(|group| bits[group]).sum::<f64>();
    let promising = best < INTERPOLATED_BITS[usize::from(best < 0.75 * predicted) + usize::from(far_ahead)]
        && (noisy > NOISY_SHARE * bits.iter().sum::<f64>() || best < SPARSE_BITS);
    if contested && can_interpolate && (thorough || promising) {
        candidates.push(fit(mode::INTERPOLATION, Some(&rival), Model::default())?);
    }
    if candidates.iter().any(|candidate| candidate.mode == mode::INTERPOLATION)
        && (thorough || least(&candidates) < UNFITTED_BITS)
    {
        candidates.push(fit(mode::INTERPOLATION, None, Model::default())?);
    }
    // The fewer coefficients a field has, the coarser the step at which few cells miss.
    let least = least(&candidates);
    if let Some(best) =
        candidates.iter_mut().find(|candidate| candidate.mode == mode::TRANSFORM && rate(candidate) < 1.3 * least)
    {
        for _ in 0..if thorough || rate(best) < COARSENED_BITS { 6 } else { 0 } {
            let mut model = best.prepared.model.clone();
            model.transform.iter_mut().flat_map(|transform| &mut transform.steps).for_each(|step| *step += *step / 5);
            match fit(mode::TRANSFORM, None, model)? {
                coarser if coarser.cost() < best.cost() => *best = coarser,
                _ => break,
            }
        }
    }
    if forced.is_some() {
        candidates.sort_by(|a, b| a.cost().total_cmp(&b.cost()));
        candidates.truncate(1);
    }
    Ok(candidates)
}
