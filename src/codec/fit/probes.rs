//! Picks the cells to sample. The same field always gets the same ones.

use std::ops::Range;

use crate::codec::backend::{Column, Probe, Tile};
use crate::codec::grid::{LANES, per_axis};
use crate::codec::model::Offset;

/// The indices of the tiles that have a mode, and pass a test.
pub fn tiles_in(tiles: &[Tile], mode: u32, usable: impl Fn(&Tile) -> bool) -> Vec<u32> {
    (0..).zip(tiles).filter(|(_, tile)| tile.coding.mode == mode && usable(tile)).map(|(index, _)| index).collect()
}

/// An endless, fixed sequence of random numbers.
pub fn numbers(seed: usize) -> impl Iterator<Item = u64> {
    let mut random = fastrand::Rng::with_seed(seed as u64);
    std::iter::repeat_with(move || random.u64(..))
}

/// The cell that a random number picks among some tiles of one height, in the box that `within` gives for its tile.
pub fn pick(number: u64, tiles: &[u32], height: usize, within: impl Fn(u32) -> [Range<usize>; 3]) -> Probe {
    let part = |nth: usize, n: usize| ((number >> (16 * nth)) as u16 as usize * n) >> 16;
    let tile = tiles[part(3, tiles.len())];
    let ranges = within(tile);
    let [z, y, x] = per_axis(|a| ranges[a].start + part(a, ranges[a].len()));
    Probe { tile, cell: ((z * height + y) * LANES + x) as u32 }
}

/// `count` cells of the tiles that have a mode, all of whose neighbours at `offsets` lie in the tile.
/// There are none if no tile has the usual height and is large enough.
pub fn surrounded(tiles: &[Tile], mode: u32, height: usize, offsets: &[Offset], count: usize) -> Vec<Probe> {
    let reach =
        |a: usize, sign: i32| offsets.iter().map(|offset| (sign * offset[a]).max(0) as usize).max().unwrap_or(0);
    let (before, after) = (per_axis(|a| reach(a, -1)), per_axis(|a| reach(a, 1)));
    let within = |tile: &Tile| per_axis(|a| before[a]..tile.extents()[a].saturating_sub(after[a]));
    let usable = tiles_in(tiles, mode, |tile| tile.extents()[1] == height && !within(tile).iter().any(Range::is_empty));
    let numbers = numbers(0).take(if usable.is_empty() { 0 } else { count });
    numbers.map(|number| pick(number, &usable, height, |tile| within(&tiles[tile as usize]))).collect()
}

pub fn column(plane: u32, [z, y, x]: Offset, height: usize, relative: bool) -> Column {
    Column { plane, offset: (z * height as i32 + y) * LANES as i32 + x, relative: relative.into() }
}
