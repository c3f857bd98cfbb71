//! Finite differences on a uniform grid.

use crate::Result;
use crate::error::require;

const MAX_TAPS: usize = 9;

/// How a velocity is differentiated.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stencil {
    /// The order of accuracy: 2, 4, 6 or 8. An axis that is not periodic has at most one less than its cells.
    pub order: usize,
    /// For each of the field's axes. A negative spacing is for a coordinate that falls as the index rises.
    pub spacing: [f64; 3],
    /// For each of the field's axes. Near the ends of any other, differences are one-sided and of the same order.
    pub periodic: [bool; 3],
    /// The field's axis along which each component points: `[2, 1, 0]` for u, v and w stored as `[z][y][x]`.
    pub axes: [usize; 3],
    /// A value that marks missing cells, besides the usual ones.
    pub fill: Option<f64>,
}

impl Default for Stencil {
    fn default() -> Self {
        Self { order: 4, spacing: [1.0; 3], periodic: [false; 3], axes: [0, 1, 2], fill: None }
    }
}

impl Stencil {
    /// For `n`³ cells in a periodic box of side 2π, as the turbulence solver has.
    pub fn periodic_box(n: usize, order: usize) -> Self {
        Self { order, spacing: [std::f64::consts::TAU / n as f64; 3], periodic: [true; 3], ..Self::default() }
    }

    pub(crate) fn check(&self) -> Result<()> {
        let Self { order, spacing, axes, .. } = self;
        require!([2, 4, 6, 8].contains(order), "a stencil's order is 2, 4, 6 or 8, not {order}");
        require!(spacing.iter().all(|dx| dx.is_normal()), "spacings must be finite and not zero, not {spacing:?}");
        require!(
            (0..3).all(|axis| axes.contains(&axis)),
            "the components' axes {axes:?} are not 0, 1 and 2 in any order"
        );
        Ok(())
    }

    /// The differences along one of the field's axes, which has `cells` cells.
    pub(crate) fn along(&self, axis: usize, cells: usize) -> Differences {
        let periodic = self.periodic[axis] && cells > 1;
        let taps = if periodic { self.order + 1 } else { cells.min(self.order + 1) };
        // The derivative of the polynomial through the taps, in barycentric form.
        let binomial = |j: usize| (0..j).fold(1.0, |product, i| -product * (taps - 1 - i) as f64 / (i + 1) as f64);
        let mut weights = [[0.0; MAX_TAPS]; MAX_TAPS];
        for (own, tap) in (0..taps * taps).map(|index| (index / taps, index % taps)).filter(|(own, tap)| own != tap) {
            weights[own][tap] = binomial(tap) / binomial(own) / (own as f64 - tap as f64) / self.spacing[axis];
        }
        Differences { cells: cells as isize, taps: taps as isize, periodic: periodic.into(), weights }
    }
}

/// The derivative at a cell is the sum, over a window of taps, of each weight times the tap's excess over the cell.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(crate) struct Differences {
    pub cells: isize,
    pub taps: isize,
    pub periodic: isize,
    /// By the cell's own place in the window, and then by tap.
    pub weights: [[f64; MAX_TAPS]; MAX_TAPS],
}

impl Differences {
    /// The place of cell `index` in its window.
    #[inline(always)]
    pub fn place(&self, index: isize) -> isize {
        let middle = self.taps / 2;
        if self.periodic != 0 { middle } else { index - (index - middle).min(self.cells - self.taps).max(0) }
    }

    /// The cell under a tap of the window of cell `index`.
    #[inline(always)]
    pub fn cell(&self, index: isize, tap: isize) -> isize {
        let cell = index - self.place(index) + tap;
        if (0..self.cells).contains(&cell) { cell } else { cell.rem_euclid(self.cells) }
    }
}
