use std::fs;

use eddypack::checkpoint::{Array, ArrayMut, Checkpoint, Outcome, Settings};
use eddypack::comm::Comm;
use eddypack::{Bound, ErrorKind};
use ndarray::{Array3, s};
use tempfile::tempdir;

use crate::support::*;

#[test]
fn every_nth_step_is_saved_and_nothing_is_deleted() {
    let directory = tempdir().unwrap();
    on_ranks(5, 2, |comm| Job::new(comm, directory.path(), every(3)).run(1..=10));
    assert_eq!(listing(directory.path()), ["000001-step-3", "000002-step-6", "000003-step-9"]);
    // A manifest, and a file for each of three nodes.
    assert_eq!(fs::read_dir(directory.path().join("000003-step-9")).unwrap().count(), 4);
}

#[test]
fn one_ranks_request_saves_on_all_and_dropping_waits() {
    let directory = tempdir().unwrap();
    on_ranks(3, 3, |comm| {
        let mut job = Job::new(comm, directory.path(), every(100));
        assert!(!job.checkpoints.due(1).unwrap());
        if comm.rank() == 2 {
            job.checkpoints.request();
        }
        assert_eq!([1, 2, 3].map(|step| job.step(step).unwrap()), [Outcome::NotDue, Outcome::Saved, Outcome::NotDue]);
    });
    assert_eq!(listing(directory.path()), ["000001-step-2"]);
}

#[test]
fn steps_alone_commit_a_checkpoint() {
    let directory = tempdir().unwrap();
    on_ranks(2, 1, |comm| {
        let mut job = Job::new(comm, directory.path(), every(1 << 40));
        let is_committed =
            |step| job.save(step).and_then(|_| comm.any(Checkpoint::open(directory.path()).is_ok())).unwrap();
        assert!((0..10_000_000).any(is_committed));
    });
}

#[test]
fn the_checkpoint_before_the_time_limit_is_durable_on_return() {
    let directory = tempdir().unwrap();
    on_ranks(2, 2, |comm| {
        let mut job = Job::new(comm, directory.path(), Settings { wall_seconds: Some(1e-9), ..every(100) });
        assert_eq!(job.step(1).unwrap(), Outcome::OutOfTime);
        assert_eq!(listing(directory.path()), ["000001-step-1"]);
    });
}

#[test]
fn a_relative_bound_is_a_share_of_the_global_range() {
    let directory = tempdir().unwrap();
    let errors = on_ranks(6, 6, |comm| {
        let mut job = Job::with(comm, directory.path(), every(1), slab(0, comm.rank(), 6), Bound::Relative(1e-3));
        job.u = values(&job.region, 0) + 1000.0 * comm.rank() as f64;
        job.save(1).unwrap();
        let mut read = job.u.clone();
        job.checkpoints.restart(None, &mut [eddypack::checkpoint::ArrayMut::new(read.view_mut()).unwrap()]).unwrap();
        (read - &job.u).iter().fold(0.0, |most, error| error.abs().max(most))
    });
    // The range is over 5000 in all, but under 30 on any rank.
    assert!(errors.iter().all(|&error| 0.03 < error && error < 5.06), "{errors:?}");
}

#[test]
fn an_array_that_has_changed_is_refused_on_every_rank_at_once() {
    let directory = tempdir().unwrap();
    let errors = on_ranks(3, 3, |comm| {
        let mut job = Job::new(comm, directory.path(), every(100));
        let (narrow, single) = (job.u.slice(s![.., 1.., ..]), Array3::<f32>::zeros(job.u.dim()));
        let wrong = [vec![Array::new(narrow).unwrap()], vec![Array::new(single.view()).unwrap()], vec![]];
        let right = [Array::new(job.u.view()).unwrap()];
        wrong.map(|wrong| job.checkpoints.step(1, 0.0, if comm.rank() == 1 { &wrong } else { &right }).unwrap_err())
    });
    for (case, cause) in ["shape [4, 9, 14]", "1 of f32", "0 were given"].into_iter().enumerate() {
        let errors: Vec<_> = errors.iter().map(|errors| errors[case].clone()).collect();
        assert_same_error(&errors, ErrorKind::InvalidArgument, cause);
    }
}

#[test]
fn opaque_bytes_from_an_earlier_step_are_not_saved() {
    let directory = tempdir().unwrap();
    let mut job = Job::new(&Comm::single(), directory.path(), every(2));
    job.checkpoints.set_bytes("particles", vec![1]).unwrap();
    job.step(1).unwrap();
    assert_same_error(&[job.step(2).unwrap_err()], ErrorKind::InvalidArgument, "`particles` are stale");
    job.checkpoints.set_bytes("particles", vec![3]).unwrap();
    job.run([3]);
    assert_eq!(Checkpoint::open(directory.path()).unwrap().bytes("particles", 0).unwrap(), [3]);
}

#[test]
fn keeping_two_also_keeps_the_last_before_nans_across_jobs() {
    let directory = tempdir().unwrap();
    for steps in [1..=6, 7..=8] {
        on_ranks(2, 2, |comm| {
            let mut job = Job::new(comm, directory.path(), Settings { keep: Some(2), ..every(1) });
            job.checkpoints.restart(None, &mut [ArrayMut::new(job.u.view_mut()).unwrap()]).unwrap();
            for step in steps.clone() {
                job.u[[0, 0, 0]] = if step > 3 && comm.rank() == 1 { f64::NAN } else { 0.0 };
                job.save(step).unwrap();
            }
        });
    }
    assert_eq!(listing(directory.path()), ["000003-step-3", "000007-step-7", "000008-step-8"]);
}

#[test]
fn a_job_deletes_only_its_own_history() {
    let cases = [
        (None, &["000001-step-100", "000002-step-200", "000004-step-2"][..]),
        (Some("step-100"), &["000002-step-200", "000004-step-2"]),
        (Some("step-200"), &["000004-step-2"]),
    ];
    for (restart_from, left) in cases {
        let directory = tempdir().unwrap();
        Job::new(&Comm::single(), directory.path(), every(1)).run([100, 200]);
        on_ranks(2, 2, |comm| {
            let mut job = Job::new(comm, directory.path(), Settings { keep: Some(1), ..every(1) });
            restart_from.inspect(|name| drop(job.restart(Some(name)).unwrap()));
            job.run([1, 2]);
        });
        assert_eq!(listing(directory.path()), left);
    }
}

#[test]
fn only_what_the_library_wrote_is_deleted() {
    let (directory, elsewhere) = (tempdir().unwrap(), tempdir().unwrap());
    let inside = |name: &str| directory.path().join(name);
    Job::new(&Comm::single(), elsewhere.path(), every(1)).run([1]);
    Job::new(&Comm::single(), directory.path(), every(1)).run(1..=3);
    for name in
        ["000001-step-1/notes.txt", "000004-step-4/manifest", "000005-step-5.partial/node-0.data", "mine/manifest"]
    {
        fs::create_dir_all(inside(name).parent().unwrap()).unwrap();
        fs::write(inside(name), "text").unwrap();
    }
    for name in ["000006-step-1", "000007-step-1.partial"] {
        std::os::unix::fs::symlink(elsewhere.path().join("000001-step-1"), inside(name)).unwrap();
    }
    let mut job = Job::new(&Comm::single(), directory.path(), Settings { keep: Some(1), ..every(1) });
    job.restart(None).unwrap();
    job.run([9]);
    let left = ["000001-step-1", "000004-step-4", "000006-step-1", "000007-step-1.partial", "000008-step-9", "mine"];
    assert_eq!(listing(directory.path()), left);
    for path in [elsewhere.path(), &inside("000001-step-1")] {
        Checkpoint::open(path).unwrap().verify().unwrap();
    }
}
