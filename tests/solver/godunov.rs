//! The Godunov residual and its gradient.

use eddypack::solver::{Boundary, Domain, Godunov};
use eddypack::{Element, Execution, Field};
use ndarray::{Array4, ShapeBuilder};

use crate::arrays::{OnGpu, bits, field, field_mut, fixture, largest_difference, one_thread, to_host};
use crate::common;

const STEP: f64 = 0.01;

/// Rough conserved states, with momenta up to `speed`.
fn levels<T: Element>(count: usize, [x, y, z]: [usize; 3], speed: f64) -> Vec<Array4<T>> {
    let mut index = (0..).map(f64::from);
    let mut level = |_| {
        Array4::from_shape_fn([5, x, y, z], |(c, ..)| {
            let wave = (0.37 * index.next().unwrap().powi(2)).sin();
            let energy = 3.0 + 3.0 * (speed * speed - 0.16);
            T::from_f64([1.0 + 0.4 * wave, speed * wave, speed * wave, speed * wave, energy + 0.4 * wave][c])
        })
    };
    (0..count).map(&mut level).collect()
}

fn fields<T: Element>(arrays: &[Array4<T>]) -> Vec<Field<'_>> {
    arrays.iter().map(field).collect()
}

fn residuals<T: Element>(godunov: &mut Godunov, levels: &[Array4<T>]) -> Vec<Array4<T>> {
    let mut residuals = levels[1..].to_vec();
    godunov.residuals(&fields(levels), &mut residuals.iter_mut().map(field_mut).collect::<Vec<_>>()).unwrap();
    residuals
}

/// The residuals, and then the gradients of half their sum of squares.
fn evaluate<T: Element>(godunov: &mut Godunov, levels: &[Array4<T>]) -> Vec<Array4<T>> {
    let (residuals, mut gradients) = (residuals(godunov, levels), levels.to_vec());
    let mut outputs: Vec<_> = gradients.iter_mut().map(field_mut).collect();
    godunov.gradients(&fields(levels), &fields(&residuals), &mut outputs).unwrap();
    [residuals, gradients].concat()
}

fn domains() -> impl Iterator<Item = Domain> {
    use Boundary::*;
    [[3, 4, 37], [1, 2, 16], [2, 3, 1]].into_iter().enumerate().map(|(turn, shape)| {
        let mut boundaries = [[Periodic; 2], [Reflecting, ZeroGradient], [ZeroGradient, Reflecting]];
        boundaries.rotate_left(turn);
        Domain { boundaries, spacing: [0.02, 0.03, 0.01], gamma: 1.6, ..Domain::new(shape) }
    })
}

#[test]
fn both_agree_with_an_independent_implementation() {
    let found =
        evaluate(&mut Godunov::new(&Domain::new([4; 3]), STEP, one_thread()).unwrap(), &levels::<f64>(2, [4; 3], 0.4));
    for (found, expected) in found.iter().zip(fixture("godunov").chunks(5 * 64)) {
        assert!(largest_difference(found, expected) < 1e-8);
    }
}

#[test]
fn the_gradient_matches_finite_differences() {
    // The faster flow has supersonic faces.
    for (domain, speed) in domains().flat_map(|domain| [(domain, 0.4), (domain, 4.0)]) {
        let (mut godunov, mut levels) =
            (Godunov::new(&domain, STEP, one_thread()).unwrap(), levels::<f64>(3, domain.shape, speed));
        let gradients = evaluate(&mut godunov, &levels).split_off(2);
        for (level, gradient) in gradients.iter().enumerate() {
            let largest = gradient.fold(0.0, |peak: f64, value| peak.max(value.abs()));
            for (cell, expected) in gradient.indexed_iter().step_by(7) {
                let (value, nudge) = (levels[level][cell], 1e-6);
                let [up, down, _] = [nudge, -nudge, 0.0].map(|shift| {
                    levels[level][cell] = value + shift;
                    residuals(&mut godunov, &levels)
                });
                let change: f64 = up.iter().zip(&down).map(|(up, down)| ((up + down) * (up - down)).sum() / 2.0).sum();
                let found = change / (2.0 * nudge);
                assert!((found - expected).abs() < 1e-7 * largest, "{domain:?} {level} {cell:?}: {found} {expected}");
            }
        }
    }
}

#[test]
fn layout_threads_and_simd_change_no_bit() {
    for domain in domains() {
        let levels = levels::<f32>(2, domain.shape, 1.0);
        let expected = evaluate(&mut Godunov::new(&domain, STEP, one_thread()).unwrap(), &levels);
        let turned: Vec<_> =
            levels.iter().map(|level| Array4::from_shape_fn(level.raw_dim().f(), |cell| level[cell])).collect();
        let execution = Execution { threads: Some(2), baseline_simd: true, ..Execution::default() };
        let found = evaluate(&mut Godunov::new(&domain, STEP, execution).unwrap(), &turned);
        assert!(found.iter().map(bits).eq(expected.iter().map(bits)));
    }
}

#[test]
fn the_gpu_gives_the_bits_of_the_cpu() {
    fn check<T: Element>(gpu: &eddypack::device::Gpu, domain: &Domain) {
        let (mut godunov, levels) =
            (Godunov::new(domain, STEP, one_thread()).unwrap(), levels::<T>(3, domain.shape, 2.0));
        let copies = |count| levels[..count].iter().map(|level| OnGpu::new(gpu, level)).collect::<Vec<_>>();
        let (states, mut residuals, mut gradients) = (copies(3), copies(2), copies(3));
        let states: Vec<_> = states.iter().map(OnGpu::field).collect();
        godunov.residuals(&states, &mut residuals.iter_mut().map(OnGpu::field_mut).collect::<Vec<_>>()).unwrap();
        let weights: Vec<_> = residuals.iter().map(OnGpu::field).collect();
        godunov
            .gradients(&states, &weights, &mut gradients.iter_mut().map(OnGpu::field_mut).collect::<Vec<_>>())
            .unwrap();
        let found = residuals.iter().chain(&gradients).map(|array| bits(&to_host::<T>(&array.field())));
        assert!(found.eq(evaluate(&mut godunov, &levels).iter().map(bits)), "{domain:?}");
    }
    let Some(gpu) = common::gpu() else { return };
    for domain in domains() {
        check::<f32>(&gpu, &domain);
        check::<f64>(&gpu, &domain);
    }
}

#[test]
fn fields_that_do_not_fit_are_refused() {
    let mut godunov = Godunov::new(&Domain::new([2; 3]), STEP, one_thread()).unwrap();
    let (good, mut wide) = (levels::<f32>(3, [2; 3], 0.4), Array4::<f32>::zeros([5, 2, 2, 3]));
    for (count, cause) in [(1, "at least two"), (3, "2 residuals"), (2, "[2, 2, 3]")] {
        let error = godunov.residuals(&fields(&good[..count]), &mut [field_mut(&mut wide)]).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}
