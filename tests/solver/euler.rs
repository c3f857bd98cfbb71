//! The Euler solver's accuracy and robustness, on one rank.

use std::f64::consts::TAU;

use eddypack::comm::Comm;
use eddypack::solver::{Boundary, Euler, EulerSetup, TimeStep, riemann_case};
use eddypack::{Dtype, Element, ErrorKind};
use ndarray::{Array4, Axis, s};

use crate::arrays::{bits, field, fixture, largest_difference, one_thread, started, to_host};
use crate::exact_riemann::{self, State};

pub fn setup(shape: [usize; 3]) -> EulerSetup {
    EulerSetup { execution: one_thread(), ..EulerSetup::new(shape) }
}

/// A flow along one axis, a few cells thick, from the state at each cell's centre.
pub fn tube<T: Element>(axis: usize, n: usize, state: impl Fn(f64) -> State) -> (EulerSetup, Array4<T>) {
    let mut shape = [2, 1, 3];
    shape[axis] = n;
    let primitive = Array4::from_shape_fn([5, shape[0], shape[1], shape[2]], |(c, x, y, z)| {
        let [density, velocity, pressure] = state(([x, y, z][axis] as f64 + 0.5) / n as f64);
        let mut all = [density, 0.0, 0.0, 0.0, pressure];
        all[1 + axis] = velocity;
        T::from_f64(all[c])
    });
    (setup(shape), primitive)
}

/// A rough flow with no symmetry.
pub fn random_flow<T: Element>([x, y, z]: [usize; 3], seed: u64) -> Array4<T> {
    let mut random = fastrand::Rng::with_seed(seed);
    Array4::from_shape_fn([5, x, y, z], |(c, ..)| T::from_f64(random.f64() + if c % 4 == 0 { 0.5 } else { -0.5 }))
}

/// The mean error of the density along a tube.
fn density_error<T: Element>(solver: &mut Euler, axis: usize, exact: impl Fn(f64) -> f64) -> f64 {
    let density = to_host::<T>(&solver.primitive().unwrap()).index_axis_move(Axis(0), 0);
    let centre = |index: usize| (index as f64 + 0.5) / density.len_of(Axis(axis)) as f64;
    let errors =
        density.indexed_iter().map(|((x, y, z), &found)| (found.into() - exact(centre([x, y, z][axis]))).abs());
    errors.sum::<f64>() / density.len() as f64
}

fn shock_tube_error<T: Element>(axis: usize, n: usize, [left, right]: [State; 2], time: f64) -> f64 {
    let (setup, start) = tube::<T>(axis, n, |x| if x < 0.5 { left } else { right });
    let mut solver = started(&setup, &start);
    solver.advance_to(time).unwrap();
    assert_eq!(solver.time(), time);
    density_error::<T>(&mut solver, axis, |x| exact_riemann::density(left, right, (x - 0.5) / time))
}

#[test]
fn shock_tubes_converge_to_their_exact_solutions_along_each_axis() {
    for (name, states, time, most) in [
        ("Sod", [[1.0, 0.0, 1.0], [0.125, 0.0, 0.1]], 0.2, 3e-3),
        ("Lax", [[0.445, 0.698, 3.528], [0.5, 0.0, 0.571]], 0.13, 1.2e-2),
        ("123", [[1.0, -2.0, 0.4], [1.0, 2.0, 0.4]], 0.15, 6e-3),
        ("Sod in SI units", [[1.0, 0.0, 1e5], [0.125, 0.0, 1e4]], 6e-4, 3e-3),
    ] {
        for axis in 0..3 {
            let single = shock_tube_error::<f32>(axis, 200, states, time);
            let [double, finer] = [200, 400].map(|n| shock_tube_error::<f64>(axis, n, states, time));
            assert!(
                single < most && double < most && finer < 0.7 * double,
                "{name}, {axis}: {single} {double} {finer}"
            );
        }
    }
}

#[test]
fn a_smooth_wave_converges_at_fifth_order() {
    for axis in 0..3 {
        let [coarse, fine] = [40, 80].map(|n| {
            let half_cell = TAU / 2.0 / n as f64;
            let mean = |x: f64| 1.0 + 0.2 * (TAU * x).sin() * half_cell.sin() / half_cell;
            let (mut setup, start) = tube::<f64>(axis, n, |x| [mean(x), 1.0, 1.0]);
            (setup.domain.boundaries, setup.time_step) = ([[Boundary::Periodic; 2]; 3], TimeStep::Fixed(2.5e-4));
            let mut solver = started(&setup, &start);
            solver.advance_to(0.1).unwrap();
            assert_eq!(solver.steps(), 400);
            density_error::<f64>(&mut solver, axis, |x| mean(x - 0.1))
        });
        assert!((coarse / fine).log2() > 4.9, "errors {coarse} and {fine} along axis {axis}");
    }
}

#[test]
fn the_six_cases_agree_with_an_independent_solver() {
    let expected = fixture("riemann");
    for (case, expected) in (1..=6).zip(expected.chunks(expected.len() / 6)) {
        for dtype in [Dtype::F32, Dtype::F64] {
            let mut solver = Euler::new(&EulerSetup { dtype, ..setup([16; 3]) }, &Comm::single()).unwrap();
            solver.set_octants(&riemann_case(case).unwrap()).unwrap();
            solver.advance_to(0.25).unwrap();
            let primitive = solver.primitive().unwrap();
            let found =
                if dtype == Dtype::F32 { to_host::<f32>(&primitive).mapv(f64::from) } else { to_host(&primitive) };
            let difference = largest_difference(&found.flatten().slice(s![..;37]), expected);
            assert!(difference < dtype.pick(1e-4, 1e-12), "case {case} in {dtype}: {difference}");
        }
    }
}

fn totals(solver: &Euler) -> Vec<f64> {
    to_host::<f64>(&solver.conserved()).outer_iter().map(|component| component.mean().unwrap()).collect()
}

#[test]
fn closed_domains_conserve_to_round_off() {
    for (boundary, conserved) in [(Boundary::Periodic, &[0, 1, 2, 3, 4][..]), (Boundary::Reflecting, &[0, 4])] {
        for shape in [[9, 20, 35], [2, 7, 1], [1, 2, 140]] {
            let mut setup = setup(shape);
            (setup.domain.boundaries, setup.domain.spacing) = ([[boundary; 2]; 3], [0.1, 0.07, 0.2]);
            let mut solver = started(&setup, &random_flow::<f64>(shape, 1));
            let before = totals(&solver);
            (0..30).for_each(|_| solver.step().unwrap());
            let after = totals(&solver);
            assert!(conserved.iter().all(|&c| (after[c] - before[c]).abs() < 1e-14), "{shape:?}: {before:?} {after:?}");
        }
    }
}

#[test]
fn a_wall_acts_as_a_mirror() {
    for (axis, n) in [(0, 6), (1, 2), (2, 1), (2, 9)] {
        let mut shape = [5, 4, 7];
        shape[axis] = n;
        let half = random_flow::<f64>(shape, 2);
        let mut image = half.clone();
        image.invert_axis(Axis(1 + axis));
        image.index_axis_mut(Axis(0), 1 + axis).mapv_inplace(|velocity| -velocity);
        let whole = ndarray::concatenate![Axis(1 + axis), half, image];
        let [walled, mirrored] =
            [(half, Boundary::Reflecting), (whole, Boundary::Periodic)].map(|(start, boundary)| {
                let mut setup = setup(start.shape()[1..].try_into().unwrap());
                (setup.domain.boundaries[axis], setup.domain.spacing) = ([boundary; 2], [0.1; 3]);
                let mut solver = started(&setup, &start);
                solver.advance_to(0.1).unwrap();
                to_host::<f64>(&solver.conserved()).slice_axis(Axis(1 + axis), (..n).into()).to_owned()
            });
        assert!(largest_difference(&walled, &mirrored) < 1e-12, "{n} cells along axis {axis}");
    }
}

/// Every octant flies away from the centre, fast enough to leave a vacuum.
pub fn explosion(speed: f64) -> [[f64; 5]; 8] {
    let (x, y) = ([1.0, -1.0, -1.0, 1.0], [1.0, 1.0, -1.0, -1.0]);
    std::array::from_fn(|k| [1.0, speed * x[k % 4], speed * y[k % 4], if k < 4 { speed } else { -speed }, 0.4])
}

#[test]
fn density_and_pressure_stay_positive_and_conserved_near_vacuum() {
    for (dtype, speed) in [(Dtype::F32, 2.0), (Dtype::F32, 5.0), (Dtype::F64, 5.0), (Dtype::F64, 30.0)] {
        let mut setup = EulerSetup { dtype, ..setup([24; 3]) };
        setup.domain.boundaries = [[Boundary::Periodic; 2]; 3];
        let mut solver = Euler::new(&setup, &Comm::single()).unwrap();
        solver.set_octants(&explosion(speed)).unwrap();
        solver.advance_to(0.2 / speed).unwrap_or_else(|error| panic!("speed {speed} in {dtype}: {error}"));
        assert!(solver.steps() < 100, "{} steps at speed {speed}", solver.steps());
        let primitive = solver.primitive().unwrap();
        let found = if dtype == Dtype::F32 { to_host::<f32>(&primitive).mapv(f64::from) } else { to_host(&primitive) };
        assert!(found.slice(s![..;4, .., .., ..]).iter().all(|&value| value > 0.0));
        assert!(found[[0, 12, 12, 12]] < 1e-2);
        assert!((found.index_axis(Axis(0), 0).mean().unwrap() - 1.0).abs() < dtype.pick(1e-6, 1e-13));
    }
}

#[test]
fn strong_blasts_and_deep_rarefactions_run_through() {
    for (states, time, most) in [
        ([[1.0, 0.0, 1000.0], [1.0, 0.0, 0.01]], 0.012, 0.05),
        ([[1.0, 0.0, 0.0667], [1e-3, 0.0, 6.7e-11]], 0.3, 4e-3),
        ([[1.0, -3.5, 0.4], [1.0, 3.5, 0.4]], 0.1, 6e-3),
    ] {
        let error = shock_tube_error::<f64>(2, 400, states, time);
        assert!(error < most, "{states:?}: {error}");
    }
}

#[test]
fn a_restored_run_continues_bit_for_bit() {
    let setup = setup([7, 9, 11]);
    let mut first = started(&setup, &random_flow::<f32>([7, 9, 11], 3));
    (0..3).for_each(|_| first.step().unwrap());
    let mut second = Euler::new(&setup, &Comm::single()).unwrap();
    second.restore(&first.conserved(), first.steps(), first.time()).unwrap();
    let [first, second] = [first, second].map(|mut solver| {
        solver.advance_to(0.2).unwrap();
        (solver.steps(), bits(&to_host::<f32>(&solver.conserved())))
    });
    assert_eq!(first, second);
}

#[test]
fn a_failure_names_its_cell_and_step_and_keeps_the_state() {
    let (shape, good) = ([5, 6, 20], random_flow::<f32>([5, 6, 20], 4));
    let mut solver = started(&EulerSetup { time_step: TimeStep::Fixed(0.5), ..setup(shape) }, &good);
    let before = bits(&to_host::<f32>(&solver.conserved()));
    for (component, value) in [(0, 0.0), (0, -1.0), (0, f32::INFINITY), (2, f32::NAN), (3, 1e30), (4, -1e-3)] {
        let mut bad = good.clone();
        (bad[[component, 3, 1, 17]], bad[[component, 4, 0, 0]]) = (value, value);
        let error = solver.set_primitive(&field(&bad)).unwrap_err();
        assert!(error.kind() == ErrorKind::Unphysical && error.to_string().contains("cell [3, 1, 17]"), "{error}");
    }
    let error = solver.step().unwrap_err().to_string();
    assert!(error.contains("blew up in step 1,") && error.contains("cell [0, 0, "), "{error}");
    assert_eq!((solver.steps(), bits(&to_host::<f32>(&solver.conserved()))), (0, before));
}

#[test]
fn bad_settings_are_refused() {
    let refusal = |change: fn(&mut EulerSetup)| {
        let mut setup = setup([4; 3]);
        change(&mut setup);
        Euler::new(&setup, &Comm::single()).and_then(|mut solver| solver.step()).unwrap_err().to_string()
    };
    assert!(refusal(|_| ()).contains("no state"));
    assert!(refusal(|setup| setup.domain.shape[1] = 0).contains("no cells"));
    assert!(refusal(|setup| setup.domain.shape = [1 << 20; 3]).contains("limit"));
    assert!(refusal(|setup| setup.domain.gamma = 1.0).contains("gamma"));
    assert!(refusal(|setup| setup.domain.spacing[2] = f64::NAN).contains("spacing"));
    assert!(refusal(|setup| setup.domain.boundaries[1][0] = Boundary::Periodic).contains("y axis"));
    assert!(refusal(|setup| setup.time_step = TimeStep::Cfl(1.5)).contains("CFL"));
    assert!(refusal(|setup| setup.time_step = TimeStep::Fixed(0.0)).contains("time step"));
}
