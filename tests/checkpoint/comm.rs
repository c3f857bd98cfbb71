use std::process::Command;

use eddypack::comm::{Comm, Incoming, Launch, Outgoing, Reduction};
use eddypack::{Error, ErrorKind, Result};

use crate::common;
use crate::support::on_ranks;

fn exercise(comm: &Comm) {
    let (rank, size) = (comm.rank(), comm.size());
    let n = size as i64;
    assert_eq!(comm.reduced(Reduction::Sum, rank as i64 - 1).unwrap(), n * (n - 1) / 2 - n);
    assert_eq!(comm.reduced(Reduction::Min, 0.5 - rank as f64).unwrap(), 1.5 - n as f64);
    assert_eq!(comm.reduced(Reduction::Max, if rank == 0 { u64::MAX } else { 1 }).unwrap(), u64::MAX);
    assert_eq!(comm.reduced(Reduction::Sum, u64::MAX).unwrap(), (size as u64).wrapping_neg());
    comm.reduce::<f64>(Reduction::Sum, &mut []).unwrap();
    assert!(comm.any(rank == size - 1).unwrap() && !comm.any(false).unwrap());

    assert_eq!(comm.broadcast_bytes(size - 1, vec![rank as u8; rank]).unwrap(), vec![size as u8 - 1; size - 1]);
    let parts: Vec<_> = (0..size).filter(|_| rank == 0).map(|rank| vec![7; rank]).collect();
    assert_eq!(comm.gather_bytes(&vec![7; rank]).unwrap(), parts);
    assert_eq!(comm.all_gather(&rank).unwrap(), Vec::from_iter(0..size));
    assert_eq!(comm.on_root(|| Err::<(), _>(Error::corrupt("no"))).unwrap_err().kind(), ErrorKind::Corrupt);

    let outcome: Result<_> = if rank >= size / 2 { Err(Error::invalid(format!("fault {rank}"))) } else { Ok(()) };
    assert!(comm.agree(outcome).unwrap_err().to_string().ends_with(&format!("fault {}", size / 2)));
    assert_eq!(comm.agree(Ok(rank)).unwrap(), rank);

    let half = comm.split(rank % 2).unwrap();
    assert_eq!(half.all_gather(&rank).unwrap(), Vec::from_iter((rank % 2..size).step_by(2)));
    assert_eq!(comm.node().unwrap().size(), size);

    let (next, previous, mut received) = ((rank + 1) % size, (rank + size - 1) % size, vec![0; 100_000]);
    let (sent, before) = (vec![rank as u8; received.len()], comm.traffic());
    let receives = &mut [Incoming { from: previous, tag: 3, bytes: &mut received }];
    assert_eq!(comm.exchange(&[Outgoing { to: next, tag: 3, bytes: &sent }], receives, || 5).unwrap(), 5);
    assert!(received.iter().all(|&byte| byte == previous as u8));
    assert_eq!(comm.traffic().bytes_sent - before.bytes_sent, 100_000);
}

#[test]
fn collectives_agree_among_threads() {
    [1, 2, 5].into_iter().for_each(|ranks| _ = on_ranks(ranks, ranks, exercise));
    assert_eq!(on_ranks(5, 2, |comm| comm.node().unwrap().size()), [2, 2, 2, 2, 1]);
}

#[test]
fn a_thread_that_leaves_fails_the_others_instead_of_hanging_them() {
    let outcomes = on_ranks(3, 3, |comm| (comm.rank() != 1).then(|| comm.barrier().unwrap_err().kind()));
    assert_eq!(outcomes, [Some(ErrorKind::Mpi), None, Some(ErrorKind::Mpi)]);
}

#[test]
fn a_communicator_before_mpi_init_is_an_error() {
    assert_eq!(Comm::from_fortran(0).err().map(|error| error.kind()), Some(ErrorKind::Mpi));
}

#[test]
fn collectives_agree_under_mpirun() {
    let Some(mut mpirun): Option<Command> = common::mpirun(3) else { return };
    mpirun.arg(std::env::current_exe().unwrap()).args(["--ignored", "--exact", "comm::one_rank_of_mpirun"]);
    let output = mpirun.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    assert_eq!(String::from_utf8_lossy(&output.stdout).matches("1 passed").count(), 3);
}

#[test]
#[ignore = "collectives_agree_under_mpirun starts it"]
fn one_rank_of_mpirun() {
    let launch = Launch::start().unwrap();
    assert_eq!(launch.world().size(), 3);
    exercise(launch.world());
}
