//! Fits a model to a sample of a field, and chooses each tile's codec. It gives the same result on every device.

mod choice;
mod interpolation;
mod predictor;
mod probes;
mod sample;
mod solenoidal;
mod solve;
mod transform;
mod trial;

use self::sample::Sample;
use super::backend::{Coding, Tile, mode};
use super::batch::{Batch, Prepared};
use super::grid::Grid;
use super::plan::{Modes, Plan};
use super::session::Session;
use super::texture::Texture;
use super::{Bound, Codec, Effort, Options};
use crate::Result;

/// What a fit may spend, and how far the sample falls short of the field.
#[derive(Clone, Copy)]
struct Study {
    effort: Effort,
    /// The field's mass over the sample's.
    scale: f64,
    /// Whether tiles with a direction are left out of the fit.
    undirected: bool,
}

impl Study {
    /// A component's tiles, with those that are left out of the fit made to look constant.
    fn tiles(&self, batch: &Batch, component: usize, wanted: impl Fn(&Tile) -> bool) -> Vec<Tile> {
        let counts = |tile: &Tile| wanted(tile) && !(self.undirected && Texture::is_directed(tile.group as usize));
        batch
            .tiles(component)
            .iter()
            .map(|tile| if counts(tile) { *tile } else { Tile { coding: Coding::default(), ..*tile } })
            .collect()
    }

    /// About how many of the field's cells the sample's tiles of one mode stand for.
    fn cells(&self, tiles: &[Tile], mode: u32) -> f64 {
        let tiles = tiles.iter().filter(|tile| tile.coding.mode == mode);
        self.scale * tiles.map(|tile| f64::from(tile.cells)).sum::<f64>()
    }

    fn samples(&self, wanted: f64, most: usize) -> usize {
        let factor = if self.effort == Effort::Best { 4 } else { 1 };
        factor * (wanted as usize).clamp(most / 8, most)
    }
}

pub struct Fit {
    pub prepared: Prepared,
    pub modes: Modes,
    pub masks_zeros: bool,
    /// The size of the first stream that was written with this fit.
    pub first_bytes: Option<f64>,
    /// The last PSNR or size that was asked for, and where the searches for it ended.
    pub found: Option<(Bound, Vec<f64>)>,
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

impl Fit {
    pub fn suits(&self, plan: &Plan, options: &Options) -> bool {
        self.occasion == Occasion::new(plan, options)
    }

    pub fn new(session: &mut Session, plan: &Plan, options: &Options) -> Result<Self> {
        let _span = tracing::debug_span!("fit").entered();
        let forced = options.codec.map(|codec| match codec {
            Codec::Predictor => mode::PREDICTOR,
            Codec::Interpolation => mode::INTERPOLATION,
            Codec::Transform => mode::TRANSFORM,
        });
        let (mut prepared, mut masks_zeros) = (Prepared::default(), false);
        let mut modes = Modes::all(forced.filter(|&mode| mode != mode::TRANSFORM).unwrap_or(mode::PREDICTOR));
        let sample = (options.effort != Effort::Fastest).then(|| Sample::new(plan, options.effort)).flatten();
        if let Some(sample) = sample {
            let masking = match plan.masking_zeros() {
                Some(masking) if choice::masking_pays(session.backend, [plan, &masking], &sample)? => Some(masking),
                _ => None,
            };
            masks_zeros = masking.is_some();
            let study = Study { effort: options.effort, scale: sample.scale, undirected: false };
            (prepared, modes) = choice::choose(session, masking.as_ref().unwrap_or(plan), &sample, &study, forced)?;
        }
        Ok(Self {
            prepared,
            modes,
            masks_zeros,
            first_bytes: None,
            found: None,
            occasion: Occasion::new(plan, options),
        })
    }
}
