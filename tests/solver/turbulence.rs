//! The turbulence solver.

use std::f64::consts::TAU;

use eddypack::Execution;
use eddypack::physics::{Physics, Stencil};
use eddypack::solver::{Turbulence, TurbulenceSetup, Viscosity};
use ndarray::{Array4, s};

use crate::arrays::{bits, field, fixture, largest_difference, one_thread, to_host};

fn setup(n: usize, viscosity: Viscosity) -> TurbulenceSetup {
    TurbulenceSetup { viscosity, execution: one_thread(), ..TurbulenceSetup::new(n) }
}

fn start(setup: &TurbulenceSetup, velocity: impl Fn([f64; 3]) -> [f64; 3]) -> Turbulence {
    let n = setup.n;
    let grid = Array4::from_shape_fn([3, n, n, n], |(c, x, y, z)| {
        velocity([x, y, z].map(|i| TAU * i as f64 / n as f64))[c] as f32
    });
    Turbulence::from_velocity(setup, &field(&grid)).unwrap()
}

#[test]
fn the_taylor_green_vortex_follows_its_series_in_time() {
    let vortex = |[x, y, z]: [f64; 3]| [x.sin() * y.cos() * z.cos(), -x.cos() * y.sin() * z.cos(), 0.0];
    for re in [20.0f64, 100.0, 1600.0] {
        let mut flow = start(&setup(32, Viscosity::Kinematic(1.0 / re)), vortex);
        assert!((flow.statistics().energy - 0.125).abs() < 1e-7);
        for t in [0.1, 0.25, 0.5] {
            flow.advance_to(t).unwrap();
            // Taylor and Green (1937): the mean squared vorticity, to the fourth power of time.
            let terms = [
                1.0,
                -6.0 / re,
                5.0 / 48.0 + 18.0 / re.powi(2),
                -(5.0 / 3.0 + 36.0 / re.powi(2)) / re,
                50.0 / 6336.0 + 1835.0 / 144.0 / re.powi(2) + 54.0 / re.powi(4),
            ];
            let series = |power: fn(i32, f64) -> f64| (0..).zip(terms).map(|(k, term)| term * power(k, t)).sum::<f64>();
            let dissipation = 0.75 / re * series(|k, t| t.powi(k));
            let energy = 0.125 - 0.75 / re * series(|k, t| t.powi(k + 1) / f64::from(k + 1));
            let found = flow.statistics();
            assert!(
                (found.dissipation / dissipation - 1.0).abs() < 0.02 * t.powi(5) + 2e-6,
                "{re} {t}: {found:?} {dissipation}"
            );
            assert!((found.energy - energy).abs() < 2e-6, "{re} {t}: {found:?} {energy}");
        }
    }
}

#[test]
fn decaying_and_forced_flows_agree_with_an_independent_solver() {
    let velocity = |[x, y, z]: [f64; 3]| {
        let u = (y + 2.0 * z).sin() + (3.0 * x - y).cos();
        [u, (z - x).cos() + 0.5 * (4.0 * z).sin(), (2.0 * x + y + 1.0).sin() * z.cos()]
    };
    let expected = fixture("turbulence");
    for (forced, expected) in [false, true].into_iter().zip(expected.chunks(expected.len() / 2)) {
        let mut flow = start(&TurbulenceSetup { forced, ..setup(20, Viscosity::Kinematic(0.02)) }, velocity);
        (1..=10).for_each(|step| flow.step_towards(0.04 * f64::from(step)).unwrap());
        let found = to_host::<f32>(&flow.velocity().unwrap());
        let difference = largest_difference(&found.flatten().slice(s![..;37]), expected);
        assert!(difference < 1e-5, "forced {forced}: {difference}");
    }
}

#[test]
fn a_developed_flow_has_its_reynolds_number_and_true_statistics() {
    // Past 64 cells, the flow is refined on the way.
    let mut flow = Turbulence::develop(&setup(66, Viscosity::Reynolds(20.0)), 1, |_| ()).unwrap();
    let (before, spectrum) = (flow.statistics(), flow.spectrum());
    assert!((before.re_lambda - 20.0).abs() < 1e-9 && (before.u_rms - 1.0).abs() < 1e-4, "{before:?}");
    assert!((spectrum.iter().sum::<f64>() - before.energy).abs() < 1e-9);

    let (mut physics, velocity) = (Physics::new(one_thread()), flow.velocity().unwrap());
    let measured = physics.flow_statistics(&velocity, &Stencil::periodic_box(66, 8), before.viscosity).unwrap();
    assert!(
        (measured.dissipation / before.dissipation - 1.0).abs() < 1e-3 && measured.divergence < 5e-3,
        "{measured:?}"
    );
    let shells = physics.spectrum(&velocity, [true; 3], None).unwrap();
    assert!(shells.iter().zip(&spectrum).all(|(a, b)| (a - b).abs() < 1e-4 * b + 1e-12), "{shells:?} {spectrum:?}");

    flow.advance_to(0.02).unwrap();
    let after = flow.statistics();
    let lost = 0.02 * (before.dissipation + after.dissipation) / 2.0;
    assert!(((before.energy - after.energy) / lost - 1.0).abs() < 1e-3, "{before:?} {after:?}");
}

#[test]
fn only_the_seed_changes_the_flow() {
    let [first, threaded, other] = [(1, 1), (1, 3), (2, 1)].map(|(seed, threads)| {
        let execution = Execution { threads: Some(threads), ..Execution::default() };
        let mut flow =
            Turbulence::develop(&TurbulenceSetup { execution, ..TurbulenceSetup::new(14) }, seed, |_| ()).unwrap();
        bits(&to_host::<f32>(&flow.velocity().unwrap()))
    });
    assert!(first == threaded && first != other);
}

#[test]
fn bad_settings_and_velocities_are_refused() {
    let mut grid = Array4::<f32>::zeros([3, 8, 8, 8]);
    let refusal = |setup, grid: &Array4<f32>| {
        Turbulence::from_velocity(&setup, &field(grid)).and_then(|mut flow| flow.step()).unwrap_err().to_string()
    };
    assert!(refusal(setup(9, Viscosity::Resolved), &grid).contains("even"));
    assert!(refusal(setup(10, Viscosity::Resolved), &grid).contains("[8, 8, 8]"));
    assert!(refusal(setup(8, Viscosity::Kinematic(-1.0)), &grid).contains("viscosity"));
    assert!(refusal(setup(8, Viscosity::Reynolds(50.0)), &grid).contains("no Reynolds number"));
    grid[[1, 2, 3, 4]] = 1e30;
    assert!(refusal(setup(8, Viscosity::Resolved), &grid).contains("blew up in step 1"));
    grid[[1, 2, 3, 4]] = f32::NAN;
    assert!(refusal(setup(8, Viscosity::Resolved), &grid).contains("cell [2, 3, 4]"));
}
