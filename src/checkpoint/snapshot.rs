//! A rank's share of a checkpoint, compressed into host memory so that its arrays may change again.

use std::collections::{BTreeMap, BTreeSet};

use super::manifest::{Extent, Piece};
use super::packing::{self, BLOCK_VALUES, Integers};
use super::registry::{Descriptions, Held};
use super::{Description, SavedField};
use crate::codec::Range;
use crate::comm::{Comm, Reduction};
use crate::device::{Memory, Processors, Stream};
use crate::{Bound, Compressor, Effort, Execution, Model, Options, Region, Result, StreamInfo, UseModel};

/// What turns arrays into bytes and back, on whichever device holds them.
pub struct Coders {
    pub compressor: Compressor,
    pub processors: Processors,
    execution: Execution,
}

impl Coders {
    pub fn new(execution: Execution) -> Result<Self> {
        Ok(Self { compressor: Compressor::new(execution)?, processors: Processors::new(execution), execution })
    }

    pub fn set_stream(&mut self, stream: Stream) {
        self.execution.stream = stream;
        self.compressor.set_stream(stream);
        self.processors = Processors::new(self.execution);
    }
}

#[derive(Default)]
pub struct Snapshot {
    /// Offsets count from the start of this rank's bytes.
    pub pieces: Vec<Piece>,
    pub payloads: Vec<Vec<u8>>,
    /// Over all ranks.
    pub fields: BTreeMap<String, SavedField>,
    /// Those that any rank has used.
    pub models: Vec<Model>,
}

/// The highest value, the lowest negated, and 1 if any is not finite: maxima all, so one reduction serves.
type Extremes = [f64; 3];

impl Snapshot {
    /// Collective.
    pub fn take(
        world: &Comm,
        coders: &mut Coders,
        effort: Effort,
        fields: &Descriptions,
        held: &[Held],
        opaque: &BTreeMap<String, Vec<u8>>,
        models: &BTreeMap<String, Model>,
    ) -> Result<Self> {
        let extremes = global_extremes(world, &mut coders.compressor, fields, held)?;
        let (mut snapshot, mut refined) = (Self::default(), BTreeSet::new());
        let mut compress = || {
            for (index, (slot, field)) in held.iter().enumerate() {
                let (name, description) = (&slot.name, &fields[&slot.name]);
                if description.value_type.is_integer() {
                    let processor = coders.processors.beside(Memory::of(field)?)?;
                    for block in slot.region.blocks(BLOCK_VALUES / field.components()) {
                        let packed = Integers::pack(&processor, &field.region(&block.within(&slot.region))?)?;
                        snapshot.push(name, world.rank(), Some(block), packed);
                    }
                    continue;
                }
                let options = options(description, &slot.region, &extremes[name]);
                let model = models.get(name).map(|model| UseModel { apart: true, ..model.clone().into() });
                let options = Options { effort, model, name: Some(format!("{index} {name}")), ..options };
                let stream = coders.compressor.compress(field, &options);
                let stream = stream.map_err(|error| error.context(format!("field `{name}`")))?;
                if options.model.is_some() && StreamInfo::read(&stream)?.model.is_some() {
                    refined.insert(name);
                }
                snapshot.push(name, world.rank(), Some(slot.region.clone()), stream);
            }
            opaque.iter().try_for_each(|(name, bytes)| {
                packing::pack(bytes).map(|packed| snapshot.push(name, world.rank(), None, packed))
            })
        };
        world.agree(compress())?;

        let stored = |name: String| snapshot.pieces.iter().filter(move |p| p.name == name && p.region.is_some());
        let mut sizes: Vec<u64> =
            fields.keys().map(|name| stored(name.clone()).map(|p| p.extent.bytes).sum()).collect();
        world.reduce(Reduction::Sum, &mut sizes)?;
        for ((name, description), stored_bytes) in fields.clone().into_iter().zip(sizes) {
            let non_finite = extremes[&name].iter().any(|&[.., non_finite]| non_finite > 0.0);
            let model = match models.get(&name) {
                Some(model) if world.any(refined.contains(&name))? => Some(model),
                _ => None,
            };
            snapshot.models.extend(model.cloned());
            let model = model.map(Model::id);
            snapshot.fields.insert(name, SavedField { description, non_finite, stored_bytes, model, model_bytes: 0 });
        }
        Ok(snapshot)
    }

    fn push(&mut self, name: &str, rank: usize, region: Option<Region>, payload: Vec<u8>) {
        let extent = Extent::of(&payload, self.pieces.last().map_or(0, |last| last.extent.end()));
        self.pieces.push(Piece { name: name.to_owned(), rank, region, extent });
        self.payloads.push(payload);
    }
}

/// Collective. Has an entry for each real component of each field.
fn global_extremes<'f>(
    world: &Comm,
    compressor: &mut Compressor,
    fields: &'f Descriptions,
    held: &[Held],
) -> Result<BTreeMap<&'f String, Vec<Extremes>>> {
    let nothing = [f64::MIN, f64::MIN, 0.0];
    let mut extremes: BTreeMap<_, _> = fields.iter().map(|(name, f)| (name, vec![nothing; f.carriers()])).collect();
    let mut reals = held.iter().filter(|(slot, _)| !slot.description.value_type.is_integer());
    world.agree(reals.try_for_each(|(slot, field)| {
        let summaries = compressor.summarise(field, slot.description.fill.map(|fill| fill.0));
        let summaries = summaries.map_err(|error| error.context(format!("field `{}`", slot.name)))?;
        for (known, summary) in extremes.get_mut(&slot.name).into_iter().flatten().zip(summaries) {
            let Range { min, max } = summary.range.unwrap_or(Range { min: f64::MAX, max: f64::MIN });
            *known = [known[0].max(max), known[1].max(-min), known[2].max(summary.non_finite.into())];
        }
        Ok(())
    }))?;
    let mut flat: Vec<_> = extremes.values().flatten().copied().collect();
    world.reduce(Reduction::Max, flat.as_flattened_mut())?;
    extremes.values_mut().flatten().zip(flat).for_each(|(own, global)| *own = global);
    Ok(extremes)
}

/// Carries a whole field's bound over to one of its boxes.
fn options(field: &Description, region: &Region, extremes: &[Extremes]) -> Options {
    let bound = match field.bound {
        Bound::Size(bytes) => {
            let share = u128::from(bytes) * region.cells() as u128 / Region::whole(&field.shape).cells() as u128;
            Bound::Size(share as u64)
        }
        bound => bound,
    };
    let range = |&[max, negated, _]: &Extremes| {
        if -negated <= max { Range { min: -negated, max } } else { Range { min: 0.0, max: 0.0 } }
    };
    let ranges = matches!(bound, Bound::Relative(_) | Bound::Psnr(_)).then(|| extremes.iter().map(range).collect());
    Options { fill: field.fill.map(|fill| fill.0), ranges, ..Options::new(bound) }
}
