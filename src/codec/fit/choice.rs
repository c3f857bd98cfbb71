//! Fits the codecs that stand a chance, and gives each group of tiles to the one that codes its sample smallest.

use super::Study;
use super::sample::Sample;
use super::trial::Trial;
use crate::codec::backend::{Backend, Counts, mode};
use crate::codec::batch::Prepared;
use crate::codec::knob;
use crate::codec::model::Model;
use crate::codec::model::tables::TableCodes;
use crate::codec::plan::{Modes, Plan};
use crate::codec::session::Session;
use crate::codec::texture::{GROUPS, Texture};
use crate::{Effort, Result};

/// Interpolation is slow to fit, and has not been seen to win above this many bits for each value.
const INTERPOLATED_BITS: f64 = 1.8;
/// A second codec must save this share of the stream to be worth its time.
const WORTH_MIXING: f64 = 0.005;

/// A codec that has been fitted to the sample.
struct Candidate {
    mode: u32,
    prepared: Prepared,
    counts: Vec<Counts>,
    /// About the bits of each group of the field's tiles, which are infinite where the codec was not tried.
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
    /// Tries a codec on the groups that have it in `modes`. The others keep the model that it starts from.
    fn new(
        backend: &mut dyn Backend,
        trial: &Trial,
        sample: &Sample,
        study: Option<&Study>,
        model: Model,
    ) -> Result<Self> {
        let (mut prepared, grid) = (Prepared::new(model), &trial.plan.field.grid);
        let inherited = prepared.model.bits(grid, trial.plan.components())?;
        let mut counts = trial.run(backend, &mut prepared, study)?;
        let tried = |group: usize| trial.modes.by_group[group] == trial.mode;
        (0..GROUPS).filter(|&group| !tried(group)).for_each(|group| counts[group].as_flattened_mut().fill(0));
        prepared.model.tables = TableCodes::fit(&total(&counts), sample.scale);
        let (tables, model_bits) =
            (prepared.model.tables.expand(), prepared.model.bits(grid, trial.plan.components())? - inherited);
        // A block has more of its cells at a face than a chunk has, and interpolation does badly there.
        let cut = (0..3).map(|a| {
            1.0 / sample.blocks.iter().map(|block| block.tiles[a]).max().unwrap_or(1) as f64
                - 1.0 / grid.chunk[a] as f64
        });
        let handicap =
            if trial.mode == mode::INTERPOLATION { 1.0 + f64::from(knob(52, 0.1)) * cut.sum::<f64>() } else { 1.0 };
        let bits = std::array::from_fn(|group| match sample.masses.map(|masses| masses[group]) {
            [_, 0.0] => 0.0,
            [field, sampled] if tried(group) => tables.bits(&counts[group]) * field / sampled / handicap,
            _ => f64::INFINITY,
        });
        tracing::debug!(trial.mode, ?bits, model_bits, "tried a codec");
        if knob(63, 0.0) > 0.0 {
            eprintln!("mode {} model {model_bits:.0} {:.0?} {:.0?}", trial.mode, bits, sample.masses);
        }
        Ok(Self { mode: trial.mode, prepared, counts, bits, model_bits })
    }

    fn cost(&self) -> f64 {
        self.model_bits + self.bits.iter().sum::<f64>()
    }
}

/// Whether the second plan, which masks zeros, beats the first. Lorenzo's predictor is judge enough.
pub fn masking_pays(backend: &mut dyn Backend, plans: [&Plan; 2], sample: &Sample) -> Result<bool> {
    let [plain, masking] = plans.map(|plan| {
        let trial = Trial { plan, blocks: &sample.blocks, mode: mode::PREDICTOR, modes: Modes::all(mode::PREDICTOR) };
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
    if !by_group.contains(&mode::PREDICTOR) && plan.mappings.iter().all(|mapping| mapping.reach > 0.0) {
        model.predictor.clear();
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
    let affordable = session.chunks_per_batch(&plan.subject(true, plan.may_be_solenoidal())).is_ok();
    session.chunks_per_batch(&plan.subject(forced == Some(mode::INTERPOLATION), false))?;
    let trial = |mode: u32| Trial {
        plan,
        blocks: &sample.blocks,
        mode,
        modes: Modes { styled: sample.styled, ..Modes::all(mode) },
    };
    let first = Candidate::new(
        session.backend,
        &trial(forced.unwrap_or(mode::PREDICTOR)),
        sample,
        Some(study),
        Model::default(),
    )?;
    if forced.is_some() || plan.mappings.iter().all(|mapping| mapping.reach == 0.0) {
        return Ok(vec![first]);
    }
    // Where only some tiles have a direction, the predictor is best on those, and they would spoil the others' fit.
    let contested =
        |group: usize| !(sample.styled && Texture::is_directed(group) && group % 4 < knob(56, 3.0) as usize);
    let mut rival = |mode: u32| {
        let mut trial = trial(mode);
        trial.modes.by_group = std::array::from_fn(|group| if contested(group) { mode } else { mode::PREDICTOR });
        Candidate::new(
            session.backend,
            &trial,
            sample,
            Some(study),
            Model { predictor: first.prepared.model.predictor.clone(), ..Model::default() },
        )
    };
    let transform = rival(mode::TRANSFORM)?;
    let at_stake = |candidate: &Candidate| {
        (0..GROUPS).filter(|&group| contested(group)).map(|group| candidate.bits[group]).sum::<f64>()
    };
    let tiles = plan
        .field
        .grid
        .chunks()
        .flat_map(|chunk| plan.textures_in(chunk))
        .filter(|texture| contested(texture.group as usize));
    let values = (tiles.count() * plan.field.grid.tile.iter().product::<usize>() * plan.components()) as f64;
    let promising = at_stake(&first).min(f64::from(knob(53, 2.0)) * at_stake(&transform)) < INTERPOLATED_BITS * values;
    let interpolation =
        (affordable && (promising || study.effort == Effort::Best)).then(|| rival(mode::INTERPOLATION)).transpose()?;
    Ok([first, transform].into_iter().chain(interpolation).collect())
}
