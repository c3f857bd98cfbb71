//! What the number of ranks costs, by count.

use eddypack::checkpoint::{Array, ArrayMut, Checkpointer, Variable};
use eddypack::{Bound, Region};

use crate::support::*;

#[derive(Debug)]
struct Cost {
    /// Calls and bytes, sent or received, on the busiest rank: for a step that saves, and for one that does not.
    saving: [u64; 2],
    idle: [u64; 2],
    /// The most bytes that saving costs a rank that leads no node.
    ordinary_bytes: u64,
    files: usize,
    manifest_bytes: u64,
}

/// Each rank has a box of 4x4x4 cells. The second checkpoint is counted, as the first also compares descriptions.
fn cost(ranks: [usize; 3], per_node: usize) -> Cost {
    let directory = tempfile::tempdir().unwrap();
    let counts = on_ranks(ranks.iter().product(), per_node, |comm| {
        let rank = comm.rank();
        let start = [rank / ranks[2] / ranks[1], rank / ranks[2] % ranks[1], rank % ranks[2]].map(|i| 4 * i);
        let mut u = values(&Region::new(&start, &[4; 3]), 0);
        let mut checkpoints = Checkpointer::open(comm, directory.path(), every(2)).unwrap();
        let variable = Variable::part(&ranks.map(|n| 4 * n), &start, Bound::Relative(1e-3));
        checkpoints.register("u", &Array::new(u.view()).unwrap(), variable).unwrap();
        let [_, idle, saving] = [0, 1, 2].map(|step| {
            let before = checkpoints.statistics().traffic;
            checkpoints.step(step, 0.0, &[Array::new(u.view()).unwrap()]).and_then(|_| checkpoints.wait()).unwrap();
            let after = checkpoints.statistics().traffic;
            let bytes = after.bytes_sent + after.bytes_received - before.bytes_sent - before.bytes_received;
            [after.messages - before.messages, bytes]
        });
        assert_eq!(checkpoints.restart(None, &mut [ArrayMut::new(u.view_mut()).unwrap()]).unwrap().unwrap().step, 2);
        (saving, idle)
    });
    let checkpoint = directory.path().join("000002-step-2");
    let ordinary = counts.iter().enumerate().filter(|(rank, _)| rank % per_node != 0);
    Cost {
        saving: counts.iter().map(|count| count.0).max().unwrap(),
        idle: counts.iter().map(|count| count.1).max().unwrap(),
        ordinary_bytes: ordinary.map(|(_, count)| count.0[1]).max().unwrap(),
        files: std::fs::read_dir(&checkpoint).unwrap().count(),
        manifest_bytes: checkpoint.join("manifest").metadata().unwrap().len(),
    }
}

#[test]
fn only_rank_0_pays_for_more_ranks_and_only_by_the_node() {
    let (few, many) = (cost([2, 2, 4], 8), cost([4, 8, 8], 8));
    assert_eq!((many.idle, many.saving[0], many.files), (few.idle, few.saving[0], 33));
    assert!(many.idle[0] == 1 && many.ordinary_bytes < few.ordinary_bytes + 16, "{few:?} {many:?}");
    let growth = [many.saving[1] - few.saving[1], many.manifest_bytes - few.manifest_bytes];
    assert!(growth.iter().all(|&bytes| bytes < 30 * 150), "{few:?} {many:?}");
}

#[test]
#[ignore = "starts 10,000 threads, for the figures in docs/performance.md"]
fn ten_thousand_ranks() {
    let cost = cost([20, 20, 25], 50);
    println!("{cost:?}");
    assert!(cost.files == 201 && cost.saving[0] < 25 && cost.saving[1] < 50_000 && cost.manifest_bytes < 30_000);
}
