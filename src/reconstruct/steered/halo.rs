//! What a rank needs of its neighbours: their cells next to its own, and the known points that its cells listen to.

use super::cell::K;
use super::nodes::Record;
use crate::device::{Transfer, View};
use crate::error::require;
use crate::reconstruct::team::{Block, Team};
use crate::reconstruct::tree::{Group, MAX_EXTENT, MAX_POINTS, Search, Tree};
use crate::reconstruct::variables::State;
use crate::reconstruct::work::{Array, Worker};
use crate::{Dtype, Result};

/// The spacing of the cells from which a rank judges how far its cells listen.
const PROBE_SPACING: i32 = 8;

/// Fills in the other ranks' cells within `depth` of this rank's. `states` covers `frame`.
pub fn fill(worker: &Worker, team: &Team, states: &Array<State>, frame: Block, depth: i32) -> Result<()> {
    if team.alone() {
        return Ok(());
    }
    let view = |array: &Array<State>, covered: Block, part: Block| {
        let ([_, ny, nz], first) = (covered.shape.map(|n| n as isize), array.at().skip(covered.index(part.start)));
        View {
            components: std::array::from_fn(|c| first.cast::<f32>().skip(c).raw()),
            strides: [ny * nz * 5, nz * 5, 5],
        }
    };
    let transfer = |from, to, part: Block| {
        let transfer = Transfer { from, to, shape: part.extents(), components: 5, negated: 0 };
        // SAFETY: the part lies inside both arrays.
        unsafe { worker.0.processor().transfer(Dtype::F32, transfer) }
    };
    let needed = |by: Block, of: Block| by.grown([depth; 3]).overlap(&of);
    let peers: Vec<_> = team.others().filter(|&(_, block)| needed(team.own, block).cells() > 0).collect();
    let sends = peers.iter().map(|&(rank, block)| {
        let part = needed(block, team.own);
        let packed = worker.array(part.cells())?;
        transfer(view(states, frame, part), view(&packed, part, part), part)?;
        Ok((rank, packed.to_vec()?))
    });
    let received = team.swap(&sends.collect::<Result<Vec<_>>>()?, &peers.iter().map(|p| p.0).collect::<Vec<_>>())?;
    for ((_, block), values) in peers.into_iter().zip(received) {
        let (part, packed) = (needed(team.own, block), worker.upload::<State>(&values)?);
        transfer(view(&packed, part, part), view(states, frame, part), part)?;
    }
    Ok(())
}

/// The known points that a rank's cells may listen to, in the order of their positions.
pub struct Senders {
    pub records: Array<Record<f32>>,
    pub tree: Array<Group>,
}

impl Senders {
    /// `records` and `tree` are of this rank's own points.
    pub fn new(worker: &Worker, team: &Team, records: Array<Record<f32>>, tree: &Tree) -> Result<Self> {
        if team.alone() {
            return Ok(Self { records, tree: worker.upload(&tree.groups)? });
        }
        let counts = team.agree()?.all_gather(&records.len())?;
        let reaches = team.agree()?.all_gather(&reach(team, tree, &counts))?;
        let heard = |rank: usize| team.blocks[rank].grown([reaches[rank]; 3]);
        let (mut records, place) = (records.to_vec()?, |record: &Record<f32>| record.position.map(|i| i as i32));
        let listeners = team.others().filter(|&(rank, _)| heard(rank).overlap(&team.own).cells() > 0);
        let wanted = |rank| records.iter().filter(|record| heard(rank).contains(place(record))).copied().collect();
        let sends: Vec<_> = listeners.map(|(rank, _)| (rank, wanted(rank))).collect();
        let sources = team.others().filter(|(_, block)| heard(team.rank()).overlap(block).cells() > 0);
        records.extend(team.swap(&sends, &sources.map(|(rank, _)| rank).collect::<Vec<_>>())?.into_iter().flatten());
        require!(records.len() <= MAX_POINTS, "a rank listens to more than 2^30 known points");
        records.sort_by_cached_key(place);
        let tree = Tree::new(&records.iter().map(place).collect::<Vec<_>>());
        Ok(Self { records: worker.upload(&records)?, tree: worker.upload(&tree.groups)? })
    }
}

/// A distance within which each of this rank's cells has enough known points.
fn reach(team: &Team, own_points: &Tree, counts: &[usize]) -> i32 {
    let own = team.own;
    let farthest = |block: &Block| {
        let span = |a: usize| f64::from((block.end()[a] - own.start[a]).max(own.end()[a] - block.start[a]));
        (0..3).map(|a| span(a).powi(2)).sum::<f64>().sqrt().ceil() as i32
    };
    let mut blocks: Vec<_> = team.blocks.iter().map(farthest).zip(counts).collect();
    blocks.sort_unstable();
    let mut total = 0;
    let whole_blocks = blocks.into_iter().find(|&(_, count)| {
        total += count;
        total >= K
    });
    let whole_blocks = whole_blocks.map_or(MAX_EXTENT as i32, |(distance, _)| distance);
    if counts[team.rank()] < K {
        return whole_blocks;
    }
    let probes = Block { start: [0; 3], shape: own.shape.map(|n| (n - 1) / PROBE_SPACING + 1) };
    let mut search = Search::new(&own_points.groups);
    let radius = |probe| {
        let at = probes.position(probe);
        search.nearest::<K>([0, 1, 2].map(|a| own.start[a] + at[a] * PROBE_SPACING + PROBE_SPACING / 2)).0
    };
    // Every cell is within the spacing of a probe.
    whole_blocks.min((0..probes.cells() as u32).map(radius).fold(0.0, f64::max).ceil() as i32 + PROBE_SPACING)
}
