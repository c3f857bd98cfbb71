//! What is fitted to a field and stored in its stream, and the form in which kernels take it.

pub mod filter;
pub mod interpolation;
pub mod predictor;
pub mod tables;
pub mod transform;

use super::format::bits::Bits;
use super::grid::Grid;
use super::texture::STYLES;
use crate::Result;

/// A neighbour's position, as (z, y, x).
pub type Offset = [i32; 3];

pub const fn radius2([z, y, x]: Offset) -> i32 {
    z * z + y * y + x * x
}

/// The offsets up to `reach` along each axis, nearest first.
pub fn ball(reach: i32) -> Vec<Offset> {
    let side = 2 * reach as usize + 1;
    let mut offsets: Vec<_> = super::grid::positions([side; 3]).map(|at| at.map(|i| i as i32 - reach)).collect();
    offsets.sort_by_key(|&offset| radius2(offset));
    offsets
}

/// The empty model works too: it has Lorenzo's predictor, linear interpolation and geometric tables.
#[derive(Clone, Debug, Default)]
pub struct Model {
    pub tables: tables::TableCodes,
    /// By component, then style. A style past the last has the filters of the first.
    pub predictor: Vec<Vec<predictor::Filters>>,
    /// By component.
    pub interpolation: Vec<interpolation::Filters>,
    pub transform: Option<transform::Transform>,
}

impl Model {
    pub fn transfer(&mut self, bits: &mut Bits, grid: &Grid, components: usize) -> Result<()> {
        self.tables.transfer(bits)?;
        bits.list(&mut self.predictor, components, |bits, styles| {
            bits.list(styles, STYLES, |bits, filters| filters.transfer(bits))
        })?;
        bits.list(&mut self.interpolation, components, |bits, filters| filters.transfer(bits))?;
        if bits.flag(self.transform.is_some())? {
            self.transform.get_or_insert_default().transfer(bits, grid, components)?;
        }
        Ok(())
    }

    /// The bits that it takes in a stream.
    pub fn bits(&mut self, grid: &Grid, components: usize) -> Result<f64> {
        Ok(8.0 * Bits::write(|bits| self.transfer(bits, grid, components))?.len() as f64)
    }
}
