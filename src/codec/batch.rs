//! The order in which kernels run on a batch of blocks. Encoding, decoding and fitting all go through here.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use super::backend::{Backend, Cells, Coding, Kernel, Pass, Room, Tile, mode};
use super::grid::{Block, Grid, LANES, Triple, volume};
use super::learned::Aid;
use super::mapping::Mapping;
use super::model::interpolation::{LEVELS, Lattices};
use super::model::transform::{Bases, Matrices, Solenoidal};
use super::model::{Model, predictor};
use crate::Result;

/// A model, with the forms of it that kernels take and that are slow to derive.
#[derive(Clone, Default)]
pub struct Prepared {
    pub model: Model,
    weights: HashMap<usize, Arc<predictor::Weights>>,
    transforms: Option<Transforms>,
}

#[derive(Clone)]
struct Transforms {
    forward: Arc<Matrices>,
    inverse: Arc<Matrices>,
    /// For the second and third component of a field that is free of divergence.
    integrating: Option<[Arc<Matrices>; 2]>,
}

impl Prepared {
    const KEPT_WEIGHTS: usize = 16;

    pub fn new(model: Model) -> Self {
        Self { model, ..Self::default() }
    }

    /// Drops the derived forms, which are a hundred times the model's size.
    pub fn shrink(&mut self) {
        (self.weights, self.transforms) = Default::default();
    }

    /// The model, to be changed.
    pub fn edit(&mut self) -> &mut Model {
        self.shrink();
        &mut self.model
    }

    pub fn solenoidal(&self) -> Option<&Solenoidal> {
        self.model.transform.as_ref()?.solenoidal.as_ref()
    }

    /// For changes to the gains and projections, on which nothing here depends.
    pub fn solenoidal_mut(&mut self) -> Option<&mut Solenoidal> {
        self.model.transform.as_mut()?.solenoidal.as_mut()
    }

    fn weights(&mut self, subject: &Subject, component: usize) -> Arc<predictor::Weights> {
        if self.weights.len() > Self::KEPT_WEIGHTS {
            self.weights.clear();
        }
        // Components without filters all have the same weights.
        let filters = &self.model.predictor;
        let derive = || {
            predictor::Weights::new(
                filters.get(component).map_or(&[], Vec::as_slice),
                subject.grid.tile,
                subject.references(component),
            )
            .into()
        };
        self.weights.entry(component.min(filters.len())).or_insert_with(derive).clone()
    }

    fn transforms(&mut self, grid: &Grid) -> Option<&Transforms> {
        let transform = self.model.transform.as_ref()?;
        Some(self.transforms.get_or_insert_with(|| {
            let bases: Bases = transform.bases(grid.cube());
            let integrating =
                transform.solenoidal.as_ref().map(|flow| [1, 2].map(|c| bases.integrating(flow.axes[c]).into()));
            Transforms { forward: bases.forward().into(), inverse: bases.inverse().into(), integrating }
        }))
    }
}

/// The field that batches work on, and what they must have room for.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub grid: &'a Grid,
    pub cells: &'a [Cells],
    /// Empty for a verbatim stream.
    pub mappings: &'a [Mapping],
    pub encoding: bool,
    pub has_classes: bool,
    pub interpolated: bool,
    /// Whether the three components are coded together, because the last step mixes them.
    pub solenoidal: bool,
    pub aid: Option<&'a Aid>,
}

impl Subject<'_> {
    fn members(&self) -> usize {
        if self.solenoidal || self.aid.is_some_and(Aid::refines) { self.cells.len() } else { 1 }
    }

    fn is_guided(&self) -> bool {
        self.aid.is_some_and(Aid::guides)
    }

    /// How many planes the predictor may refer to: an autoencoder's field, then the components before.
    pub fn references(&self, component: usize) -> usize {
        (component + usize::from(self.is_guided())).min(2)
    }

    fn value_planes(&self) -> u32 {
        if self.is_guided() { 3 } else { self.cells.len().min(3) as u32 }
    }

    /// The components whose coders are open at once.
    pub fn bands(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        let members = self.members();
        (0..self.cells.len()).step_by(members).map(move |first| first..first + members)
    }

    /// For `blocks` blocks of at most these extents, with `tiles` tiles in all.
    pub fn room(&self, blocks: usize, extents: Triple, tiles: usize) -> Room {
        let (grid, components) = (self.grid, self.cells.len());
        let extra = if components > 1 || self.is_guided() { 2 } else { self.interpolated.into() };
        let detailed = self.mappings.iter().any(Mapping::needs_details);
        let records =
            grid.rows() * (5 + 4 * usize::from(self.has_classes) + 16 * usize::from(detailed)) / 4 + 4 * LANES;
        Room {
            encoding: self.encoding.into(),
            tiles: tiles as u32,
            blocks: blocks as u32,
            members: self.members() as u32,
            planes: if self.mappings.is_empty() { 0 } else { self.value_planes() + extra },
            rows: grid.rows() as u32,
            tile: grid.tile.map(|n| n as u32),
            cube: grid.cube().map(|n| n as u32),
            flat: grid.flat().into(),
            has_classes: self.has_classes.into(),
            lattices: if self.interpolated { Lattices::new(grid, extents).floats as u32 } else { 0 },
            records: if self.mappings.is_empty() { 2 * grid.rows() } else { records } as u32,
        }
    }

    /// How many chunks to take at a time, so that scratch memory stays within `budget`; zero if not even one does.
    pub fn chunks_per_batch(&self, backend: &dyn Backend, budget: usize) -> usize {
        let chunk = self.grid.chunk;
        (budget / self.room(1, chunk, volume(chunk)).bytes().max(1)).min(backend.appetite().div_ceil(volume(chunk)))
    }
}

pub struct Batch<'a> {
    pub backend: &'a mut dyn Backend,
    pub subject: Subject<'a>,
    /// Each tile's index in the field.
    pub indices: Vec<usize>,
    pub lattices: Lattices,
    /// The tiles of the open band's components; at first, those of no component.
    tiles: Vec<Tile>,
    band: Range<usize>,
}

impl<'a> Batch<'a> {
    pub fn start(backend: &'a mut dyn Backend, subject: Subject<'a>, blocks: &[Block]) -> Result<Self> {
        let (tiles, indices) = Tile::list(subject.grid, blocks);
        let extents = [0, 1, 2].map(|a| blocks.iter().map(|block| block.tiles[a]).max().unwrap_or(1));
        backend.reserve(&subject.room(blocks.len(), extents, tiles.len()))?;
        Ok(Self { backend, subject, indices, lattices: Lattices::new(subject.grid, extents), tiles, band: 0..0 })
    }

    /// Opens the next band. `describe` sets the coding, and for a decoder the address, of a component's nth tile.
    pub fn open(&mut self, band: Range<usize>, mut describe: impl FnMut(usize, usize, &mut Tile)) -> Result<()> {
        let count = self.indices.len();
        let mut tiles = self.tiles.split_off(self.tiles.len() - count);
        self.tiles.clear();
        for component in band.clone() {
            for (index, tile) in tiles.iter_mut().enumerate() {
                let before = if component > 0 { tile.coding } else { Coding::default() };
                describe(component, index, tile);
                tile.follows =
                    if component > 0 && before.mode == tile.coding.mode { (tile.follows + 1).min(2) } else { 0 };
                tile.follows_mixed = before.mixed;
            }
            for block in tiles.chunk_by_mut(|a, b| a.block == b.block) {
                mark_needed_levels(block, self.subject.grid.tile);
            }
            self.tiles.extend(&tiles);
        }
        self.band = band;
        self.backend.open(&self.tiles)
    }

    pub fn tiles(&self, component: usize) -> &[Tile] {
        &self.tiles[(component - self.band.start) * self.indices.len()..][..self.indices.len()]
    }

    pub fn uses(&self, component: usize, mode: u32) -> bool {
        self.tiles(component).iter().any(|tile| tile.coding.mode == mode)
    }

    pub fn pass(&self, component: usize) -> Pass {
        let (components, c) = (self.subject.cells.len(), component as u32);
        let values = self.subject.value_planes();
        Pass {
            cells: self.subject.cells[component],
            mapping: self.subject.mappings.get(component).copied().unwrap_or_default(),
            member: (component - self.band.start) as u32,
            // Planes take turns. Those that a field has no use for are named, but never touched.
            values: match self.subject.is_guided() {
                true => [c % 2, 2, if c > 0 { (c + 1) % 2 } else { 4 }],
                false => [0, 1, 2].map(|back| if back <= c { (c - back) % 3 } else { 4 }),
            },
            extra: [values + (c + 1) % 2, values + c % 2],
            followed: (component + 1 < components).into(),
            unused: 0,
        }
    }

    pub fn run(&mut self, component: usize, kernel: Kernel) -> Result<()> {
        self.backend.run(&self.pass(component), kernel)
    }

    pub fn load(&mut self, component: usize) -> Result<()> {
        self.run(component, Kernel::Load)?;
        if self.tiles(component).iter().any(|tile| tile.coding.mixed != 0) {
            self.run(component, Kernel::Classes)?;
        }
        self.load_guide(component)
    }

    pub fn predict(&mut self, component: usize, prepared: &mut Prepared) -> Result<()> {
        self.run(component, Kernel::Predict(prepared.weights(&self.subject, component)))
    }

    pub fn interpolate(&mut self, component: usize, model: &Model, level: u32, index: usize) -> Result<()> {
        let none = Default::default();
        let stage = self.lattices.stage(level, index, model.interpolation.get(component).unwrap_or(&none));
        self.run(component, Kernel::Interpolate(stage.into()))
    }

    fn steps(&self) -> [f64; 3] {
        [0, 1, 2].map(|c| self.subject.mappings[c].step)
    }

    /// Turns the values into coefficients, and guesses those of a later component from the earlier ones' divergence.
    pub fn analyse(&mut self, component: usize, prepared: &mut Prepared) -> Result<()> {
        if let Some(flow) = prepared.solenoidal().filter(|_| component > 0) {
            self.run(component, Kernel::Divergence(flow.divergence(component, component, self.steps())))?;
        }
        let Some(transforms) = prepared.transforms(self.subject.grid) else { return Ok(()) };
        if let Some(integrating) = transforms.integrating.as_ref().filter(|_| component > 0) {
            self.run(component, Kernel::Analyse { guess: true, matrices: integrating[component - 1].clone() })?;
        }
        if self.subject.encoding {
            self.run(component, Kernel::Analyse { guess: false, matrices: transforms.forward.clone() })?;
        }
        Ok(())
    }

    /// Codes the coefficients, and turns them back into values.
    pub fn synthesise(&mut self, component: usize, prepared: &mut Prepared) -> Result<()> {
        let Some(transform) = &prepared.model.transform else { return Ok(()) };
        let gains =
            prepared.solenoidal().filter(|_| component > 0).map(|flow| flow.gains(component, self.subject.grid.cube()));
        self.run(component, Kernel::Coefficients { step: transform.step(component), gains: gains.map(Arc::new) })?;
        let transforms = prepared.transforms(self.subject.grid);
        transforms.map_or(Ok(()), |transforms| self.run(component, Kernel::Synthesise(transforms.inverse.clone())))
    }

    /// Puts the divergence of all three components, in the steps of the last, in the last one's second extra plane.
    pub fn find_divergence(&mut self, flow: &Solenoidal) -> Result<()> {
        self.run(2, Kernel::Divergence(flow.divergence(3, 2, self.steps())))
    }

    /// Takes what [`Self::find_divergence`] found out of a component, since it can only be error.
    pub fn project(&mut self, component: usize, flow: &Solenoidal) -> Result<()> {
        let pass = Pass { extra: self.pass(2).extra, ..self.pass(component) };
        self.backend.run(&pass, Kernel::Project(flow.projection(component, self.steps()).into()))
    }

    /// Codes the open band into its planes. Interpolation stops at the level `finest`.
    pub fn code(&mut self, prepared: &mut Prepared, finest: u32) -> Result<()> {
        for component in self.band.clone() {
            self.load(component)?;
            if self.uses(component, mode::PREDICTOR) {
                self.predict(component, prepared)?;
            }
            if self.uses(component, mode::INTERPOLATION) {
                self.lattices
                    .order(finest)
                    .try_for_each(|(level, index)| self.interpolate(component, &prepared.model, level, index))?;
            }
            if self.uses(component, mode::TRANSFORM) {
                self.analyse(component, prepared)?;
                self.synthesise(component, prepared)?;
            }
        }
        if let Some(flow) = prepared.solenoidal().filter(|_| self.band.clone().any(|c| self.uses(c, mode::TRANSFORM))) {
            self.find_divergence(flow)?;
            (0..3).try_for_each(|component| self.project(component, flow))?;
        }
        Ok(())
    }

    /// Brings every cell of the open band within its bound, and when decoding writes it to the field.
    pub fn finish(&mut self, measure: bool) -> Result<()> {
        if !self.apply_model(self.band.clone())? {
            return self.band.clone().try_for_each(|component| self.run(component, Kernel::Store));
        }
        for component in self.band.clone() {
            if self.uses(component, mode::TRANSFORM) {
                self.run(component, Kernel::Fix { step: self.subject.aid.map_or(1.0, Aid::fix_step) })?;
            }
            if !self.subject.encoding {
                self.run(component, Kernel::Store)?;
            }
            if self.subject.encoding || self.tiles(component).iter().any(|tile| tile.coding.has_detail != 0) {
                self.run(component, Kernel::Detail { measure })?;
            }
        }
        Ok(())
    }
}

/// Interpolation reads the other tiles of its block too, but its two finest levels reach only those next to it.
fn mark_needed_levels(block: &mut [Tile], whole: Triple) {
    let interpolated = |tile: &Tile| tile.coding.mode == mode::INTERPOLATION;
    let readers: Vec<_> = block.iter().filter(|tile| interpolated(tile)).map(|tile| tile.offset).collect();
    for tile in block {
        let is_beside = |reader: &[u32; 3]| (0..3).all(|a| reader[a].abs_diff(tile.offset[a]) as usize <= whole[a]);
        tile.finest_needed = match readers.is_empty() {
            true => LEVELS,
            false if interpolated(tile) || readers.iter().any(is_beside) => 0,
            false => 2,
        };
    }
}

/// Runs a batch again for as long as the device finds that its coders need more room.
pub fn until_it_fits<T>(mut attempt: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    loop {
        if let Some(result) = attempt()? {
            return Ok(result);
        }
    }
}
