//! Fits a model to a sample of a field, and chooses each chunk's codec. It gives the same result on every device.

mod interpolation;
mod predictor;
mod probes;
mod solenoidal;
mod solve;
mod transform;
mod trial;

use self::trial::Trial;
use super::backend::{Counts, mode};
use super::batch::{Batch, Prepared};
use super::grid::{Block, Grid, volume};
use super::model::Model;
use super::model::tables::{TableCodes, Tables};
use super::plan::Plan;
use super::session::Session;
use super::{Codec, Effort, Options};
use crate::Result;

/// What a fit may spend, and how far the sample falls short of the field.
struct Study {
    effort: Effort,
    /// The field's tiles with anything to code, over the sample's.
    scale: f64,
}

impl Study {
    /// About how many of the field's cells the sample's tiles of one mode stand for.
    fn cells(&self, batch: &Batch, component: usize, mode: u32) -> f64 {
        let tiles = batch.tiles(component).iter().filter(|tile| tile.coding.mode == mode);
        self.scale * tiles.map(|tile| f64::from(tile.cells)).sum::<f64>()
    }

    fn samples(&self, wanted: f64, most: usize) -> usize {
        let factor = if self.effort == Effort::Best { 4 } else { 1 } * super::knob(40, 1.0) as usize;
        factor * (wanted as usize).clamp(most / 8, most)
    }
}

pub struct Fit {
    pub prepared: Prepared,
    pub tables: Tables,
    /// Each chunk's mode.
    pub modes: Vec<u32>,
    /// The size of the first stream that was written with this fit.
    pub first_bytes: Option<f64>,
    occasion: Occasion,
}

/// What must stay the same for a fit to be used again.
#[derive(PartialEq)]
struct Occasion {
    grid: Grid,
    effort: Effort,
    codec: Option<Codec>,
    may_be_solenoidal: bool,
    /// For each component, whether it is on a logarithmic scale, and whether only the predictor can serve.
    kinds: Vec<[bool; 2]>,
}

impl Occasion {
    fn new(plan: &Plan, options: &Options) -> Self {
        let kinds = plan.mappings.iter().map(|mapping| [mapping.logarithmic != 0, mapping.reach == 0.0]).collect();
        let (grid, may_be_solenoidal) = (plan.field.grid.clone(), plan.may_be_solenoidal());
        Self { grid, effort: options.effort, codec: options.codec, may_be_solenoidal, kinds }
    }
}

fn total<'a>(counts: impl IntoIterator<Item = &'a Counts>) -> Box<Counts> {
    let mut total: Box<Counts> = bytemuck::zeroed_box();
    for counts in counts {
        total.as_flattened_mut().iter_mut().zip(counts.as_flattened()).for_each(|(sum, count)| *sum = sum.saturating_add(*count));
    }
    total
}

impl Fit {
    pub fn suits(&self, plan: &Plan, options: &Options) -> bool {
        self.occasion == Occasion::new(plan, options)
    }

    pub fn new(session: &mut Session, plan: &Plan, options: &Options) -> Result<Self> {
        let grid = &plan.field.grid;
        let wanted = match options.codec {
            Some(Codec::Interpolation) => mode::INTERPOLATION,
            Some(Codec::Transform) => mode::TRANSFORM,
            _ => mode::PREDICTOR,
        };
        let blocks: Vec<Block> = grid.chunks().collect();
        let mut prepared = Prepared::new(Model::default());
        if options.effort != Effort::Fastest {
            let study = Study { effort: options.effort, scale: 1.0 };
            let counts = Trial { plan, blocks: &blocks, mode: wanted }.run(session.backend, &mut prepared, Some(&study))?;
            prepared.edit().tables = TableCodes::fit(&total(&counts), 1.0);
            if super::knob(63, 0.0) > 0.0 {
                let all = total(&counts);
                let tables = prepared.model.tables.expand();
                let mut only = Model { tables: prepared.model.tables.clone(), ..Model::default() };
                eprint!("[model {} tables {}", prepared.model.bits(grid, plan.components())? / 8.0, only.bits(grid, 1)? / 8.0);
                eprint!(" raw {}", all[0][0] / 8);
                for family in super::contexts::FAMILIES {
                    let mut part: Box<Counts> = bytemuck::zeroed_box();
                    let range = family.first as usize..(family.first + family.count) as usize;
                    part[range.clone()].copy_from_slice(&all[range]);
                    eprint!(" {:.0}", tables.bits(&part) / 8.0);
                }
                eprintln!(" sum {:.0}] {}", tables.bits(&all) / 8.0, volume(grid.tiles()));
            }
        }
        let tables = prepared.model.tables.expand();
        Ok(Self { prepared, tables, modes: vec![wanted; grid.chunk_count()], first_bytes: None, occasion: Occasion::new(plan, options) })
    }
}
