//! A model at work on one field, and where it steps into a batch.

use std::sync::{Arc, Mutex, PoisonError};

use super::Record;
use super::planes::{Exchange, Way};
use crate::Result;
use crate::codec::backend::{Tile, mode};
use crate::codec::batch::Batch;
use crate::codec::grid::{Grid, Triple, per_axis};
use crate::nn::Tensor;
use crate::nn::networks::{CORRECTION_GAIN, LATENT_CELL, Loaded};

pub enum Aid {
    /// The transform as a refiner would find it: with a coarser step, and decoded without corrections.
    Bare {
        coarsening: f32,
    },
    Refiner {
        loaded: Arc<Loaded>,
        record: Record,
    },
    Autoencoder {
        loaded: Arc<Loaded>,
        record: Record,
        latent: Tensor,
        last_decoded: Mutex<Option<(Triple, Tensor)>>,
    },
}

/// Each chunk has a latent of its own, and they lie side by side. Positions are along the field's own axes.
pub struct Latents {
    field: Triple,
    chunk: Triple,
}

/// A box in a field, and the box in the latent that stands for it, as a tensor counts.
pub struct LatentBox {
    pub start: Triple,
    pub shape: Triple,
    pub latent_start: [usize; 5],
    pub latent_shape: [usize; 5],
}

impl Latents {
    pub fn new(grid: &Grid) -> Self {
        Self { field: grid.shape, chunk: grid.chunk_shape() }
    }

    pub fn chunks(&self) -> Triple {
        per_axis(|a| self.field[a].div_ceil(self.chunk[a]))
    }

    pub fn of_chunk(&self, chunk: Triple, channels: usize) -> LatentBox {
        let start = per_axis(|a| chunk[a] * self.chunk[a]);
        let shape = per_axis(|a| self.chunk[a].min(self.field[a] - start[a]));
        let ([i, j, k], [a, b, c]) =
            (per_axis(|a| chunk[a] * self.chunk[a].div_ceil(LATENT_CELL)), shape.map(|n| n.div_ceil(LATENT_CELL)));
        LatentBox { start, shape, latent_start: [0, i, j, k, 0], latent_shape: [1, a, b, c, channels] }
    }

    pub fn shape(&self, channels: usize) -> [usize; 5] {
        let last = self.of_chunk(self.chunks().map(|count| count - 1), channels);
        std::array::from_fn(|axis| last.latent_start[axis] + last.latent_shape[axis])
    }
}

impl Aid {
    pub fn record(&self) -> Option<&Record> {
        match self {
            Self::Bare { .. } => None,
            Self::Refiner { record, .. } | Self::Autoencoder { record, .. } => Some(record),
        }
    }

    /// The factor on the transform's step.
    pub fn coarsening(&self) -> f32 {
        match self {
            Self::Bare { coarsening } => *coarsening,
            Self::Refiner { loaded, .. } => loaded.model().constants().coarsening,
            Self::Autoencoder { .. } => 1.0,
        }
    }

    /// The unit of the moves that mend the transform's misses, as a share of twice the bound.
    pub fn fix_step(&self) -> f32 {
        match self {
            Self::Refiner { loaded, .. } => loaded.model().constants().fix_step,
            _ => 1.0,
        }
    }

    pub fn refines(&self) -> bool {
        matches!(self, Self::Refiner { .. })
    }

    /// Whether the predictor's first reference is an autoencoder's decoded field.
    pub fn guides(&self) -> bool {
        matches!(self, Self::Autoencoder { record, .. } if !record.alone)
    }

    pub fn stands_alone(&self) -> bool {
        self.record().is_some_and(|record| record.alone)
    }
}

/// A value along each of the grid's axes, put in the order of the field's.
fn by_field_axis(grid: &Grid, values: Triple) -> Triple {
    let mut ordered = [0; 3];
    (0..3).for_each(|a| ordered[grid.axes[a]] = values[a]);
    ordered
}

impl Batch<'_> {
    /// Each block's tiles of a component.
    fn blocks(&self, component: usize) -> Vec<Vec<Tile>> {
        self.tiles(component).chunk_by(|a, b| a.block == b.block).map(<[Tile]>::to_vec).collect()
    }

    /// Call this once a component is loaded.
    pub(in crate::codec) fn load_guide(&mut self, component: usize) -> Result<()> {
        match self.subject.aid {
            Some(aid) if aid.guides() => self.put_decoded(aid, component, self.pass(component).values[1], Way::Fill),
            _ => Ok(()),
        }
    }

    /// Call this before a band's corrections. Returns false if there are to be none.
    pub(in crate::codec) fn apply_model(&mut self, band: std::ops::Range<usize>) -> Result<bool> {
        match self.subject.aid {
            Some(Aid::Bare { .. }) => return Ok(self.subject.encoding),
            Some(Aid::Refiner { loaded, .. }) => self.refine(loaded)?,
            Some(aid) if aid.stands_alone() => band
                .into_iter()
                .try_for_each(|c| self.put_decoded(aid, c, self.pass(c).values[0], Way::FillConstants))?,
            _ => {}
        }
        Ok(true)
    }

    fn refine(&mut self, loaded: &Loaded) -> Result<()> {
        let (grid, mappings) = (self.subject.grid, self.subject.mappings);
        let (planes, components) = (self.backend.planes()?, mappings.len());
        // The network sees all components in one unit, the mean of their steps.
        let unit = mappings.iter().map(|mapping| mapping.step / components as f64).sum::<f64>();
        let blocks: Vec<_> = (0..components).map(|component| self.blocks(component)).collect();
        for block in 0..blocks[0].len() {
            if !blocks.iter().flat_map(|own| &own[block]).any(|tile| tile.coding.mode == mode::TRANSFORM) {
                continue;
            }
            let [a, b, c] = by_field_axis(grid, blocks[0][block][0].block_size.map(|n| n as usize));
            let exchange = |tensor: &Tensor, way: Way| {
                (0..components).try_for_each(|channel| {
                    let (plane, steps) = (planes[self.pass(channel).values[0] as usize], mappings[channel].step / unit);
                    let factor = if way == Way::Read { steps } else { f64::from(CORRECTION_GAIN) / steps };
                    Exchange { way, plane, tensor, corner: [0; 3], channel, factor, term: 0.0 }
                        .run(grid, &blocks[channel][block])
                })
            };
            let decoded = loaded.engine().output(&[1, a, b, c, components])?;
            exchange(&decoded, Way::Read)?;
            exchange(&loaded.correction(&decoded)?, Way::Add)?;
        }
        Ok(())
    }

    /// Puts an autoencoder's decoded component in a plane.
    fn put_decoded(&mut self, aid: &Aid, channel: usize, plane: u32, way: Way) -> Result<()> {
        let Aid::Autoencoder { loaded, latent, last_decoded, .. } = aid else { return Ok(()) };
        let (grid, mapping, latents) =
            (self.subject.grid, self.subject.mappings[channel], Latents::new(self.subject.grid));
        let (plane, mut last) =
            (self.backend.planes()?[plane as usize], last_decoded.lock().unwrap_or_else(PoisonError::into_inner));
        for tiles in self.blocks(channel) {
            let first = by_field_axis(grid, tiles[0].origin.map(|i| i as usize));
            let chunk = per_axis(|a| first[a] / latents.chunk[a]);
            let part = latents.of_chunk(chunk, latent.channels());
            let decoded = match last.take().filter(|(kept, _)| *kept == chunk) {
                Some((_, decoded)) => decoded,
                None => loaded.decode(&latent.crop(&part.latent_start, &part.latent_shape)?)?,
            };
            let (tensor, corner) = (&last.insert((chunk, decoded)).1, per_axis(|a| first[a] - part.start[a]));
            Exchange { way, plane, tensor, corner, channel, factor: 1.0 / mapping.step, term: -mapping.base }
                .run(grid, &tiles)?;
        }
        Ok(())
    }
}
