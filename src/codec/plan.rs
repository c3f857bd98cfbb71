//! What the encoder learns from one pass over a field: each component's mapping, and which tiles are constant or masked.

use super::backend::{Backend, Cells, Coding, Tile, mode};
use super::batch::Subject;
use super::format::LEVEL_UNITS;
use super::grid::{Block, Grid, volume};
use super::mapping::{Mapping, Survey, Tolerance, class};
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
}

/// Where each component lies.
pub fn cells_of(grid: &Grid, field: &Field, region: &Region, shift: u32) -> Vec<Cells> {
    (0..field.components()).map(|component| Cells::new(grid, field, component, region, shift)).collect()
}

impl Surveyed {
    pub fn new(backend: &mut dyn Backend, field: &Field, fill: Option<f64>, thorough: bool) -> Result<Self> {
        let (grid, dtype) = (Grid::for_layout(field.layout()), field.dtype());
        let cells = cells_of(&grid, field, &Region::whole(field.shape()), 0);
        let fill = fill.map_or(f64::NAN, |fill| if dtype == Dtype::F32 { f64::from(fill as f32) } else { fill });
        let mut tiles = vec![vec![Survey::EMPTY; volume(grid.tiles())]; cells.len()];
        for chunks in grid.chunks().collect::<Vec<_>>().chunks(SURVEY_TILES.div_ceil(volume(grid.chunk))) {
            let (list, indices) = Tile::list(&grid, chunks);
            for (cells, surveys) in cells.iter().zip(&mut tiles) {
                indices
                    .iter()
                    .zip(backend.survey(&list, cells, fill, thorough)?)
                    .for_each(|(&index, found)| surveys[index] = found);
            }
        }
        let totals = tiles.iter().map(|tiles| tiles.iter().fold(Survey::EMPTY, Survey::merge)).collect();
        Ok(Self { grid, dtype, cells, fill, tiles, totals })
    }
}

/// A surveyed field, under a tolerance for each component.
pub struct Plan<'a> {
    pub field: &'a Surveyed,
    pub mappings: Vec<Mapping>,
    pub has_classes: bool,
}

impl<'a> Plan<'a> {
    pub fn new(field: &'a Surveyed, tolerances: &[Tolerance]) -> Self {
        let mappings = field
            .totals
            .iter()
            .zip(tolerances)
            .map(|(total, &tolerance)| Mapping::plan(total, tolerance, field.dtype, field.fill));
        let mut plan = Self { field, mappings: mappings.collect(), has_classes: false };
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
        (changed && 3 * with_zeros > all).then_some(Self { field: self.field, mappings, has_classes: true })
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
        Subject { grid, cells, mappings, encoding: true, has_classes: self.has_classes, interpolated, solenoidal }
    }

    /// How a tile is coded if `wanted` is its chunk's mode.
    pub fn coding(&self, component: usize, tile: usize, wanted: u32) -> Coding {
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

    /// How many of a block's tiles, over all components, have anything to code.
    pub fn busy_tiles(&self, block: Block) -> usize {
        let tiles = block.each_tile().map(|tile| self.field.grid.tile_index(tile.first));
        let busy = |coding: Coding| coding.mode != mode::CONSTANT || coding.mixed != 0;
        tiles.map(|tile| (0..self.components()).filter(|&c| busy(self.coding(c, tile, mode::PREDICTOR))).count()).sum()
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
