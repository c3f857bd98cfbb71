//! The Euler solver gives the same bits, and the same errors, however its work is shared.

use eddypack::comm::Comm;
use eddypack::solver::{Boundary, Euler, EulerSetup, TimeStep, riemann_case};
use eddypack::{Device, Element, Execution, Result};
use ndarray::Array4;

use crate::arrays::{bits, field, field_mut, started, to_host};
use crate::common;
use crate::euler::{explosion, random_flow, setup};

/// Runs `work` on a thread for each rank.
fn on_ranks<R: Send>(ranks: usize, work: impl Fn(&Comm) -> R + Sync) -> Vec<R> {
    std::thread::scope(|scope| {
        let work = &work;
        let threads: Vec<_> =
            Comm::threads(ranks, 2).into_iter().map(|comm| scope.spawn(move || work(&comm))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

/// The time after a few steps, and the bits of the whole flow.
fn run<T: Element>(
    setup: &EulerSetup,
    ranks: usize,
    start: impl Fn(&mut Euler) -> Result<()> + Sync,
) -> (f64, Array4<u64>) {
    let [x, y, z] = setup.domain.shape;
    let mut results = on_ranks(ranks, |comm| {
        let mut solver = Euler::new(&EulerSetup { dtype: T::DTYPE, ..*setup }, comm).unwrap();
        start(&mut solver).unwrap();
        (0..3).for_each(|_| solver.step().unwrap());
        let mut whole = Array4::from_elem([5, x, y, z], T::from_f64(0.0));
        solver.gather_primitive(comm.is_root().then(|| field_mut(&mut whole)).as_mut()).unwrap();
        (solver.time(), bits(&whole))
    });
    results.swap_remove(0)
}

fn run_random<T: Element>(setup: &EulerSetup, ranks: usize) -> (f64, Array4<u64>) {
    let start = random_flow::<T>(setup.domain.shape, 5);
    run::<T>(setup, ranks, |solver| solver.set_primitive(&field(&start).region(&solver.region())?))
}

fn mixed_boundaries(shape: [usize; 3], turn: usize) -> EulerSetup {
    use Boundary::*;
    let mut setup = setup(shape);
    setup.domain.boundaries = [[Periodic; 2], [Reflecting, ZeroGradient], [ZeroGradient, Reflecting]];
    setup.domain.boundaries.rotate_left(turn % 3);
    setup.domain.spacing = [0.1, 0.08, 0.13];
    setup
}

#[test]
fn any_number_of_ranks_gives_the_same_bits() {
    for (turn, shape) in [[21, 22, 23], [3, 40, 5], [1, 2, 150], [9, 7, 38]].into_iter().enumerate() {
        let setup = mixed_boundaries(shape, turn);
        let expected = run_random::<f32>(&setup, 1);
        for ranks in [2, 3, 4, 7, 12] {
            assert!(run_random::<f32>(&setup, ranks) == expected, "{shape:?} on {ranks} ranks");
        }
    }
    for octants in [riemann_case(5).unwrap(), explosion(5.0)] {
        let run = |ranks| run::<f64>(&setup([13, 12, 11]), ranks, |solver| solver.set_octants(&octants));
        assert!(run(1) == run(6) && run(1) == run(27));
    }
}

#[test]
fn threads_and_simd_change_no_bit() {
    let setup = mixed_boundaries([35, 18, 131], 0);
    let threaded = Execution { threads: Some(3), ..setup.execution };
    for execution in [threaded, Execution { baseline_simd: true, ..threaded }] {
        assert!(run_random::<f32>(&EulerSetup { execution, ..setup }, 1) == run_random::<f32>(&setup, 1));
    }
}

#[test]
fn the_gpu_gives_the_bits_of_the_cpu() {
    let Some(_) = common::gpu() else { return };
    let on_gpu = |setup| EulerSetup { device: Device::Cuda, ..setup };
    for (turn, (shape, ranks)) in
        [([18, 9, 33], 1), ([2, 16, 64], 1), ([7, 7, 1], 4), ([3, 2, 70], 2)].into_iter().enumerate()
    {
        let setup = mixed_boundaries(shape, turn);
        assert!(run_random::<f32>(&on_gpu(setup), ranks) == run_random::<f32>(&setup, 1), "{shape:?} in f32");
        assert!(run_random::<f64>(&on_gpu(setup), ranks) == run_random::<f64>(&setup, 1), "{shape:?} in f64");
    }
    let near_vacuum = |setup| run::<f32>(&setup, 1, |solver| solver.set_octants(&explosion(5.0)));
    assert!(near_vacuum(on_gpu(setup([6; 3]))) == near_vacuum(setup([6; 3])));

    let unstable = EulerSetup { time_step: TimeStep::Fixed(0.2), ..setup([5, 6, 7]) };
    let failure = |setup| started(&setup, &random_flow::<f32>([5, 6, 7], 6)).advance_to(9.0).map_err(|e| e.to_string());
    assert_eq!(failure(on_gpu(unstable)).unwrap_err(), failure(unstable).unwrap_err());
}

#[test]
fn a_state_moves_between_the_devices() {
    let Some(_) = common::gpu() else { return };
    let mut host = started(&setup([4, 5, 6]), &random_flow::<f32>([4, 5, 6], 7));
    let mut device = Euler::new(&EulerSetup { device: Device::Cuda, ..*host.setup() }, &Comm::single()).unwrap();
    let before = bits(&to_host::<f32>(&host.conserved()));
    device.restore(&host.conserved(), 0, 0.0).unwrap();
    host.step().unwrap();
    host.restore(&device.conserved(), 0, 0.0).unwrap();
    assert_eq!(bits(&to_host::<f32>(&host.conserved())), before);
}

#[test]
fn every_rank_gets_the_same_error() {
    let fails = |ranks, cause: &str, work: &(dyn Fn(&Comm) -> Result<()> + Sync)| {
        let errors = on_ranks(ranks, |comm| work(comm).unwrap_err().to_string());
        assert!(errors.iter().all(|error| *error == errors[0]) && errors[0].contains(cause), "{errors:?}");
        errors[0].clone()
    };
    fails(5, "[8, 8, 8] cells is too small for 5 ranks", &|comm| Euler::new(&setup([8; 3]), comm).map(drop));
    fails(2, "differ", &|comm| Euler::new(&setup([8 + comm.rank(); 3]), comm).map(drop));

    let start = |comm: &Comm, setup: EulerSetup, flow: &Array4<f32>| {
        let mut solver = Euler::new(&setup, comm)?;
        solver.set_primitive(&field(flow).region(&solver.region())?)?;
        solver.advance_to(9.0)
    };
    let (good, mut bad) = (random_flow([8; 3], 8), random_flow([8; 3], 8));
    bad[[4, 6, 5, 7]] = -1.0;
    fails(4, "cell [6, 5, 7]", &|comm| start(comm, setup([8; 3]), &bad));
    let unstable = EulerSetup { time_step: TimeStep::Fixed(0.1), ..setup([8; 3]) };
    let [alone, shared] = [1, 8].map(|ranks| fails(ranks, "blew up in step", &|comm| start(comm, unstable, &good)));
    assert_eq!(alone, shared);
    fails(2, "on rank 1", &|comm| {
        let wrong = Array4::<f32>::ones([5, 4 + comm.rank(), 8, 8]);
        Euler::new(&setup([8; 3]), comm)?.set_primitive(&field(&wrong))
    });
}
