//! What the encoder learns from one pass over a field: each component's mapping, and which tiles are constant or masked.

use std::sync::Arc;

use bytemuck::Zeroable;

use super::backend::{Backend, Cells, Coding, Tile, mode};
use super::batch::Subject;
use super::format::LEVEL_UNITS;
use super::grid::{Block, Grid, volume};
use super::learned::Aid;
use super::mapping::{Mapping, Survey, Tolerance, class};
use super::texture::{GROUPS, Texture};
use crate::{Dtype, Field, Region, Result};

/// Tiles are surveyed this many at a time, to keep their list short.
const SURVEY_TILES: usize = 1 << 14;

/// A field, surveyed.
pub struct Surveyed {
    pub grid: Grid,
    pub dtype: Dtype,
    pub cells: Vec<Cells>,
    /// As the field's type holds it; NaN if there is none.
    pub fill: f64,
    /// By component, then by index in the field.
    tiles: Vec<Vec<Survey>>,
    pub totals: Vec<Survey>,
    pub aid: Option<Arc<Aid>>,
}

/// Where each component lies.
pub fn cells_of(grid: &Grid, field: &Field, region: &Region, shift: u32) -> Vec<Cells> {
    (0..field.components()).map(|component| Cells::new(grid, field, component, region, shift)).collect()
}

/// What a kernel finds in each tile, by component and then by index in the field.
fn each_tile<T: Zeroable + Clone>(
    grid: &Grid,
    components: usize,
    mut kernel: impl FnMut(usize, &[Tile]) -> Result<Vec<T>>,
) -> Result<Vec<Vec<T>>> {
    let mut all = vec![vec![T::zeroed(); volume(grid.tiles())]; components];
    for chunks in grid.chunks().collect::<Vec<_>>().chunks(SURVEY_TILES.div_ceil(volume(grid.chunk))) {
        let (tiles, indices) = Tile::list(grid, chunks);
        for (component, own) in all.iter_mut().enumerate() {
            indices.iter().zip(kernel(component, &tiles)?).for_each(|(&index, found)| own[index] = found);
        }
    }
    Ok(all)
}

impl Surveyed {
    pub fn new(backend: &mut dyn Backend, field: &Field, fill: Option<f64>, thorough: bool) -> Result<Self> {
        let (grid, dtype) = (Grid::for_layout(field.layout()), field.dtype());
        let cells = cells_of(&grid, field, &Region::whole(field.shape()), 0);
        let fill = fill.map_or(f64::NAN, |fill| if dtype == Dtype::F32 { f64::from(fill as f32) } else { fill });
        let tiles =
            each_tile(&grid, cells.len(), |component, tiles| backend.survey(tiles, &cells[component], fill, thorough))?;
        let totals = tiles.iter().map(|tiles| tiles.iter().fold(Survey::EMPTY, Survey::merge)).collect();
        Ok(Self { grid, dtype, cells, fill, tiles, totals, aid: None })
    }
}

/// The mode of each group of tiles, and whether tiles of each style have their own filters.
#[derive(Clone, Copy, Debug)]
pub struct Modes {
    pub by_group: [u32; GROUPS],
    pub styled: bool,
}

impl Modes {
    pub fn all(mode: u32) -> Self {
        Self { by_group: [mode; GROUPS], styled: false }
    }

    pub fn depend_on_texture(&self) -> bool {
        self.styled || self.by_group != [self.by_group[0]; GROUPS]
    }
}

/// A surveyed field, under a tolerance for each component.
pub struct Plan<'a> {
    pub field: &'a Surveyed,
    pub mappings: Vec<Mapping>,
    pub has_classes: bool,
    /// By index in the field; empty until the field is examined.
    textures: Vec<Texture>,
}

impl<'a> Plan<'a> {
    pub fn new(field: &'a Surveyed, tolerances: &[Tolerance]) -> Self {
        let mappings = field
            .totals
            .iter()
            .zip(tolerances)
            .map(|(total, &tolerance)| Mapping::plan(total, tolerance, field.dtype, field.fill));
        let mut plan = Self { field, mappings: mappings.collect(), has_classes: false, textures: Vec::new() };
        plan.has_classes = plan.mappings.iter().zip(&field.totals).any(|(mapping, total)| classes(mapping, total).1);
        plan
    }

    /// The same, but with exact zeros masked, if enough tiles have them beside other values for that to matter.
    /// Models store land and walls as zeros, whose edges no smooth predictor can follow.
    pub fn masking_zeros(&self) -> Option<Self> {
        let varied = self.field.tiles.iter().flatten().filter(|tile| tile.min < tile.max);
        let (all, with_zeros) = varied.fold((0, 0), |(all, with), tile| (all + 1, with + tile.has_zero));
        let masked = |(mapping, total): (&Mapping, &Survey)| Mapping {
            masks_zero: mapping.masks_zero | total.has_zero,
            ..*mapping
        };
        let mappings: Vec<_> = self.mappings.iter().zip(&self.field.totals).map(masked).collect();
        let changed = mappings.iter().zip(&self.mappings).any(|(new, old)| new.masks_zero != old.masks_zero);
        (changed && 3 * with_zeros > all).then_some(Self {
            field: self.field,
            mappings,
            has_classes: true,
            textures: self.textures.clone(),
        })
    }

    pub fn components(&self) -> usize {
        self.mappings.len()
    }

    /// Whether the components could be those of a velocity that the transform codes together.
    pub fn may_be_solenoidal(&self) -> bool {
        let plain = |mapping: &Mapping| mapping.logarithmic == 0 && mapping.reach > 0.0;
        self.components() == 3 && !self.field.grid.flat() && !self.has_classes && self.mappings.iter().all(plain)
    }

    pub fn subject(&self, interpolated: bool, solenoidal: bool) -> Subject<'_> {
        let (grid, cells, mappings) = (&self.field.grid, &self.field.cells, &self.mappings);
        Subject {
            grid,
            cells,
            mappings,
            encoding: true,
            has_classes: self.has_classes,
            interpolated,
            solenoidal,
            aid: self.field.aid.as_deref(),
        }
    }

    /// Finds each tile's texture, unless that has been done.
    pub fn examine(&mut self, backend: &mut dyn Backend) -> Result<()> {
        let Surveyed { grid, cells, .. } = self.field;
        if self.textures.is_empty() {
            let found =
                each_tile(grid, cells.len(), |c, tiles| backend.roughness(tiles, &cells[c], &self.mappings[c]))?;
            let busy = |coding: Coding| coding.mode != mode::CONSTANT || coding.mixed != 0;
            let texture = |tile: usize| {
                let texture = Texture::of(found.iter().map(|component| component[tile]), grid.flat());
                // What the glance missed still costs something.
                let unseen = (0..cells.len())
                    .filter(|&c| busy(self.coding(c, tile, mode::PREDICTOR)) || self.mappings[c].needs_details())
                    .count();
                Texture { mass: texture.mass + unseen as f64, ..texture }
            };
            self.textures = (0..volume(grid.tiles())).map(texture).collect();
        }
        Ok(())
    }

    pub fn textures_in(&self, block: Block) -> impl Iterator<Item = Texture> {
        block.each_tile().map(|tile| self.textures[self.field.grid.tile_index(tile.first)])
    }

    /// Sets how the tile at an index in the field is to be coded.
    pub fn describe(&self, component: usize, index: usize, modes: &Modes, tile: &mut Tile) {
        let Texture { style, group, .. } = self.textures.get(index).copied().unwrap_or_default();
        (tile.coding, tile.group) = (self.coding(component, index, modes.by_group[group as usize]), group);
        if modes.styled && tile.coding.mode == mode::PREDICTOR {
            tile.coding.style = style;
        }
    }

    fn coding(&self, component: usize, tile: usize, wanted: u32) -> Coding {
        let (mapping, survey) = (&self.mappings[component], &self.field.tiles[component][tile]);
        let (class, mixed) = classes(mapping, survey);
        let mode = if mapping.reach > 0.0 { wanted } else { mode::PREDICTOR };
        let logarithmic = mapping.logarithmic != 0;
        let ends = if logarithmic { [survey.smallest, survey.max.max(-survey.min)] } else { [survey.min, survey.max] };
        let [low, high] = ends.map(|end| mapping.place(end, logarithmic, mode == mode::PREDICTOR));
        let level = match () {
            () if ends[0] > ends[1] || class >= class::ZERO => Some(0.0),
            () if high - low > 0.25 => None,
            () => Some((0.5 * (low + high) * LEVEL_UNITS).round_ties_even() / LEVEL_UNITS),
        };
        let mode = if level.is_some() { mode::CONSTANT } else { mode };
        Coding {
            mode,
            class: class.into(),
            mixed: mixed.into(),
            level: level.unwrap_or(0.0) + 0.0,
            ..Coding::default()
        }
    }
}

/// The first class that some cells have, and whether they have any other.
fn classes(mapping: &Mapping, survey: &Survey) -> (u8, bool) {
    let logarithmic = mapping.logarithmic != 0;
    let present = [
        survey.max > 0.0 || survey.min < 0.0 && !logarithmic || survey.has_zero != 0 && mapping.masks_zero == 0,
        survey.min < 0.0 && logarithmic,
        survey.has_zero != 0 && mapping.masks_zero != 0,
        survey.has_special() && survey.specials[0] == mapping.specials[0],
        survey.has_special() && survey.specials[1] != mapping.specials[0],
    ];
    let first = present.iter().position(|&present| present).map_or(class::ORDINARY, |class| class as u8);
    (first, present.iter().filter(|&&present| present).count() > 1)
}
