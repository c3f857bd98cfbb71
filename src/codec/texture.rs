//! Sorts tiles by a glance at a few of their rows, so that each sort can have its own codec and filters.
//! Flows with shocks are mostly uniform along some axis in places, and smooth in others.

use bytemuck::{Pod, Zeroable};

/// Tiles that vary alike in all directions, and those that vary least along z, y or x.
pub const STYLES: usize = 4;
/// Tiles without and with a direction, each in four degrees of noise.
pub const GROUPS: usize = 8;
/// A tile has a direction if its slopes along one axis are at most this share of those along the next.
const DIRECTED: f64 = 0.6;
/// The rows of a tile that are looked at.
pub const GLANCES: usize = 16;

/// The (z, y) of a row to look at. It has a row and a plane before it, if the tile has any.
#[inline(always)]
pub fn glanced_row(nth: usize, depth: usize, height: usize) -> [usize; 2] {
    [(depth, nth), (height, (7 * nth + 3) % GLANCES)].map(|(n, nth)| n.min(2) - 1 + (n - 1) * nth / GLANCES)
}

/// Sums over the cells that were looked at, in steps of the quantiser.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Roughness {
    /// The lengths in bits of Lorenzo's misses, and of the differences along all axes.
    pub miss_bits: u32,
    pub slope_bits: u32,
    /// Eight times the square roots of the differences along each axis.
    pub slopes: [u32; 3],
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Texture {
    pub style: u32,
    pub group: u32,
    /// In rough proportion to the bits that the tile will take.
    pub mass: f64,
}

impl Texture {
    /// From the roughness of each of a tile's components.
    pub fn of(components: impl Iterator<Item = Roughness>, flat: bool) -> Self {
        let (mut misses, mut all_slopes, mut slopes) = (0.0, 0.0, [0.0; 3]);
        for roughness in components {
            (misses, all_slopes) =
                (misses + f64::from(roughness.miss_bits), all_slopes + f64::from(roughness.slope_bits));
            slopes.iter_mut().zip(roughness.slopes).for_each(|(sum, slope)| *sum += f64::from(slope));
        }
        let mut axes: Vec<_> = (usize::from(flat)..3).collect();
        axes.sort_by(|&a, &b| slopes[a].total_cmp(&slopes[b]));
        let directed = slopes[axes[0]] <= DIRECTED * slopes[axes[1]];
        // Where rounding makes most of the misses, they are nearly as large as the slopes.
        let noise = [0.1, 0.2, 0.3].iter().filter(|&&share| misses > share * all_slopes).count() as u32;
        Self {
            style: if directed { 1 + axes[0] as u32 } else { 0 },
            group: 4 * u32::from(directed) + noise,
            mass: misses + 0.02 * all_slopes,
        }
    }

    pub fn is_noisy(group: usize) -> bool {
        group % (GROUPS / 2) >= 2
    }

    pub fn is_directed(group: usize) -> bool {
        group >= GROUPS / 2
    }
}
