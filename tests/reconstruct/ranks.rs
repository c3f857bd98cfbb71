//! Several ranks, as threads of one process.

use std::ops::Range;

use eddypack::comm::Comm;
use eddypack::nn::Allowance;
use eddypack::reconstruct::paper::Training;
use eddypack::reconstruct::{Method, Pattern, Reconstructor, Sampling, Setup, Steering};
use ndarray::{Array5, s};

use crate::flows::*;
use crate::gradients::{assert_close, gpu_engine};

type Part = [Range<usize>; 3];

fn cut(whole: &Array5<f32>, [x, y, z]: Part) -> Array5<f32> {
    whole.slice(s![.., .., x, y, z]).to_owned()
}

/// Runs `work` on each rank's part of an array.
fn on_ranks<T: Send>(
    parts: &[Part],
    whole: &Array5<f32>,
    work: impl Fn(&mut Reconstructor, Array5<f32>) -> T + Sync,
) -> Vec<T> {
    std::thread::scope(|scope| {
        let start = |(comm, part): (Comm, &Part)| {
            let (setup, own, work) = (
                Setup { start: part.each_ref().map(|cells| cells.start), ..one_thread() },
                cut(whole, part.clone()),
                &work,
            );
            scope.spawn(move || work(&mut Reconstructor::new(setup, &comm).unwrap(), own))
        };
        let ranks: Vec<_> = Comm::threads(parts.len(), 1).into_iter().zip(parts).map(start).collect();
        ranks.into_iter().map(|rank| rank.join().unwrap()).collect()
    })
}

const HALVES: [Part; 2] = [[0..7, 0..12, 0..10], [7..16, 0..12, 0..10]];

#[test]
fn the_result_does_not_depend_on_how_the_grid_is_shared() {
    // Not a Cartesian decomposition, and one block is thinner than any stencil.
    let parts = [
        [0..30, 0..14, 0..5],
        [0..30, 0..14, 5..12],
        [30..31, 0..14, 0..12],
        [31..64, 0..6, 0..12],
        [31..64, 6..14, 0..12],
    ];
    let truth = flow([64, 14, 12]);
    for (pattern, void) in [(Pattern::Random, 64), (Pattern::Lines, 64), (Pattern::Random, 22)] {
        let sampling = Sampling { pattern, ..Sampling::default() };
        let run = |reconstructor: &mut Reconstructor, own: Array5<f32>| {
            let mut sparse = sampled(reconstructor, &own, sampling);
            let first_unknown = usize::saturating_sub(void, reconstructor.setup().start[0]).min(own.shape()[2]);
            sparse.slice_mut(s![.., .., first_unknown.., .., ..]).fill(f32::NAN);
            with_uncertainty(reconstructor, &sparse)
        };
        let (expected, errors) = run(&mut alone(Setup::default()), truth.clone());
        for (part, (found, own_errors)) in parts.iter().zip(on_ranks(&parts, &truth, run)) {
            assert_close(
                &flat(&found),
                &flat(&cut(&expected, part.clone())),
                if void < 64 { 1e-3 } else { 2e-6 },
                "the result",
            );
            let errors = cut(&errors.clone().insert_axis(ndarray::Axis(0)), part.clone());
            assert_close(&flat(&own_errors), &flat(&errors), 2e-3, "the uncertainty");
        }
    }
}

#[test]
fn ranks_on_gpus_give_what_one_cpu_gives() {
    let Some(_) = gpu_engine() else { return };
    let (parts, sparse) = ([[0..5, 0..7, 0..6], [5..9, 0..7, 0..6]], masked(&flow([9, 7, 6])));
    let expected = rebuilt(&mut alone(Setup::default()), Steering::Untrained, &sparse).unwrap();
    let results = on_ranks(&parts, &sparse, |reconstructor, own| {
        let mut levels = upload(&gpu_engine().unwrap(), &own);
        let mut fields: Vec<_> = levels.iter_mut().map(|level| level.field_mut().unwrap()).collect();
        reconstructor.reconstruct(&Steering::Untrained.into(), &mut fields, DT, None).unwrap();
        levels.iter().flat_map(|level| level.to_vec().unwrap()).collect::<Vec<_>>()
    });
    for (part, found) in parts.into_iter().zip(results) {
        assert_close(&found, &flat(&cut(&expected, part).permuted_axes([0, 2, 3, 4, 1])), 1e-5, "the result");
    }
}

#[test]
fn ranks_train_one_model() {
    let models = on_ranks(&HALVES, &flow([16, 12, 10]), |reconstructor, own| {
        while reconstructor.train(&fields(&own), DT, &Sampling::default(), Allowance::PerCall(0.02)).unwrap().steps < 3
        {
        }
        reconstructor.model().clone()
    });
    assert!(models[0] == models[1] && models[0] != *alone(Setup::default()).model());
}

#[test]
fn ranks_fit_the_recipe_and_the_papers_model_together() {
    let truth = flow([16, 12, 10]);
    let losses = on_ranks(&HALVES, &truth, |reconstructor, own| {
        let sparse = sampled(reconstructor, &own, Sampling::default());
        let fitted = rebuilt(reconstructor, Steering::Fitted { steps: 10, seed: 0 }, &sparse).unwrap();
        assert!(distance(&fitted, &own) < 0.05);
        let result =
            rebuilt(reconstructor, Method::Paper(Training { epochs: 3, ..Training::default() }), &sparse).unwrap();
        assert!(result.iter().all(|x| x.is_finite()));
        reconstructor.losses()
    });
    assert!(losses[0] == losses[1] && losses[0][2] < losses[0][0], "{losses:?}");
}

#[test]
fn a_failure_on_one_rank_is_returned_on_all() {
    let mut sparse = masked(&flow([16, 12, 10]));
    sparse.slice_mut(s![.., .., 9, 1, 2]).fill(-1.0);
    let message = |reconstructor: &mut _, own: Array5<f32>| {
        rebuilt(reconstructor, Steering::Model, &own).unwrap_err().to_string()
    };
    let gap = [HALVES[0].clone(), [8..16, 0..12, 0..10]];
    let overlap = [HALVES[0].clone(), HALVES[0].clone()];
    for (parts, expected) in
        [(HALVES, "on rank 1: cell [9, 1, 2] has the density -1"), (gap, "gaps"), (overlap, "overlap")]
    {
        let messages = on_ranks(&parts, &sparse, message);
        assert!(messages.iter().all(|message| message.contains(expected)), "{messages:?}");
    }
    let messages = on_ranks(&HALVES, &sparse, |reconstructor, own| {
        let steering = [Steering::Model, Steering::Untrained][reconstructor.comm().rank()];
        rebuilt(reconstructor, steering, &own).unwrap_err().to_string()
    });
    assert!(messages.iter().all(|message| message.contains("differ from those of rank 0")), "{messages:?}");
}
