use std::fs;

use eddypack::checkpoint::{Array, Checkpoint, Checkpointer, Settings, Variable};
use eddypack::comm::Comm;
use eddypack::{Bound, ErrorKind, Region};
use tempfile::tempdir;

use crate::support::*;

#[test]
fn boxes_that_do_not_tile_the_grid_are_refused_with_a_cell() {
    let cases = [
        ([(0, 4), (4, 3), (8, 4)], "no rank holds cell [7, 0, 0]"),
        ([(0, 4), (4, 4), (8, 3)], "no rank holds cell [11, 0, 0]"),
        // The gap is as large as the shared face.
        ([(0, 5), (4, 3), (8, 4)], "no rank holds cell [7, 0, 0]"),
        ([(0, 6), (4, 4), (8, 4)], "ranks 0 and 1 overlap"),
        ([(0, 12); 3], "ranks 0 and 1 overlap"),
    ];
    for (slabs, cause) in cases {
        let directory = tempdir().unwrap();
        let errors = on_ranks(3, 2, |comm| {
            let (start, planes) = slabs[comm.rank()];
            let region = Region::new(&[start, 0, 0], &[planes, GRID[1], GRID[2]]);
            Job::with(comm, directory.path(), every(1), region, Bound::Lossless).step(1).unwrap_err()
        });
        assert_same_error(&errors, ErrorKind::InvalidArgument, cause);
        assert!(listing(directory.path()).is_empty());
    }
}

#[test]
fn ranks_that_disagree_all_hear_of_it() {
    let directory = tempdir().unwrap();
    for odd in [1, 2] {
        let errors = on_ranks(4, 2, |comm| {
            let bound = Bound::Relative(if comm.rank() == odd { 0.1 } else { 0.2 });
            Job::with(comm, directory.path(), every(9), slab(1, comm.rank(), 4), bound).step(1).unwrap_err()
        });
        assert_same_error(&errors, ErrorKind::InvalidArgument, "gives bound Relative(0.1)");
    }
    let errors =
        on_ranks(2, 2, |comm| Job::new(comm, directory.path(), every(9)).step(comm.rank() as i64).unwrap_err());
    assert_same_error(&errors, ErrorKind::InvalidArgument, "disagree on the step");
}

#[test]
fn a_second_job_may_read_but_not_write() {
    let directory = tempdir().unwrap();
    let mut first = Job::new(&Comm::single(), directory.path(), every(1));
    first.step(1).and_then(|_| first.checkpoints.wait()).unwrap();
    let errors = on_ranks(3, 3, |comm| Checkpointer::open(comm, directory.path(), every(1)).err().unwrap());
    assert_same_error(&errors, ErrorKind::Busy, "another job");
    let mut reader = Job::new(&Comm::single(), directory.path(), Settings { read_only: true, ..every(1) });
    assert_eq!(reader.restart(None).unwrap().unwrap().step, 1);
    assert_same_error(&[reader.step(2).unwrap_err()], ErrorKind::InvalidArgument, "read-only");
}

#[test]
fn a_damaged_checkpoint_is_passed_over_named_and_never_counted_as_kept() {
    type Damage = fn(Vec<u8>) -> Option<Vec<u8>>;
    let damages: [Damage; 4] = [
        |_| None,
        |bytes| Some(bytes[..bytes.len() / 2].to_vec()),
        |bytes| Some(vec![0; bytes.len()]),
        |mut bytes| {
            let middle = bytes.len() / 2;
            bytes[middle] ^= 4;
            Some(bytes)
        },
    ];
    for (file, damage) in ["manifest", "node-1.data"].into_iter().flat_map(|file| damages.map(|damage| (file, damage)))
    {
        let directory = tempdir().unwrap();
        on_ranks(4, 2, |comm| Job::new(comm, directory.path(), every(1)).run(1..=2));
        let path = directory.path().join("000002-step-2").join(file);
        damage(fs::read(&path).unwrap())
            .map_or_else(|| fs::remove_file(&path), |bytes| fs::write(&path, bytes))
            .unwrap();
        let errors = on_ranks(3, 3, |comm| {
            let mut job = Job::new(comm, directory.path(), Settings { keep: Some(2), ..every(1) });
            assert_eq!(job.restart(Some("step-2")).unwrap_err().kind(), ErrorKind::Corrupt);
            let mut restart = job.restart(None).unwrap().unwrap();
            assert_eq!((restart.step, restart.skipped.len()), (1, 1));
            job.run([2]);
            restart.skipped.remove(0)
        });
        assert_same_error(&errors, ErrorKind::Corrupt, &format!("000002-step-2/{file}"));
        assert_eq!(listing(directory.path()), ["000001-step-1", "000002-step-2", "000003-step-2"]);
    }
}

#[test]
fn a_flip_in_any_byte_is_noticed_and_never_taken_for_a_fresh_start() {
    let directory = tempdir().unwrap();
    let mut checkpoints = Checkpointer::open(&Comm::single(), directory.path(), every(1)).unwrap();
    let mut u = values(&Region::whole(&[3, 4, 5]), 0);
    checkpoints.register("u", &Array::new(u.view()).unwrap(), Variable::whole(Bound::Relative(1e-2))).unwrap();
    checkpoints.set_bytes("seed", vec![1, 2, 3]).unwrap();
    checkpoints.step(1, 0.0, &[Array::new(u.view()).unwrap()]).and_then(|_| checkpoints.wait()).unwrap();
    for file in ["manifest", "node-0.data"] {
        let path = directory.path().join("000001-step-1").join(file);
        let (whole, file) = (fs::read(&path).unwrap(), fs::File::options().write(true).open(&path).unwrap());
        let put = |at: usize, byte| std::os::unix::fs::FileExt::write_all_at(&file, &[byte], at as u64).unwrap();
        for (at, &byte) in whole.iter().enumerate() {
            put(at, byte ^ 1 << (at % 8));
            let verified = Checkpoint::open(directory.path()).and_then(|mut checkpoint| checkpoint.verify());
            let restarted =
                checkpoints.restart(None, &mut [eddypack::checkpoint::ArrayMut::new(u.view_mut()).unwrap()]);
            let kinds = [verified.err(), restarted.err()].map(|error| error.map(|error| error.kind()));
            assert_eq!(kinds, [Some(ErrorKind::Corrupt); 2], "byte {at} of {path:?}");
            put(at, byte);
        }
    }
}

#[test]
fn a_failed_commit_is_reported_by_the_next_call_and_the_run_can_go_on() {
    let directory = tempdir().unwrap();
    let errors = on_ranks(3, 2, |comm| {
        let mut job = Job::new(comm, directory.path(), Settings { keep: Some(1), ..every(1) });
        job.step(1).and_then(|_| job.checkpoints.wait()).unwrap();
        comm.on_root(|| Ok(fs::write(directory.path().join("000002-step-2"), "in the way")?)).unwrap();
        job.step(2).unwrap();
        let error = job.step(3).unwrap_err();
        assert_eq!(job.restart(Some("step-1")).unwrap().unwrap().step, 1);
        job.run([4]);
        error
    });
    assert_same_error(&errors, ErrorKind::Io, "the checkpoint of step 2 was not saved");
    assert_eq!(listing(directory.path()), ["000003-step-4"]);
}
