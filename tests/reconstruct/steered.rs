//! The steered recipe and the classical baselines, on one rank.

use eddypack::comm::Comm;
use eddypack::nn::{Allowance, Engine};
use eddypack::reconstruct::{
    Flow, Method, Model, Pattern, Pretraining, Sampling, Score, Setup, Stage, Steering, Variables,
};
use eddypack::solver::{Euler, EulerSetup};
use eddypack::{Device, Execution, Field};
use ndarray::{Array4, Array5, Axis, s};

use crate::flows::*;
use crate::gradients::{assert_close, cpu_engine, gpu_engine};

fn fixture() -> serde_json::Value {
    serde_json::from_str(include_str!("fixtures/steered.json")).unwrap()
}

fn plain() -> Setup {
    Setup { variables: Variables::Plain, ..Setup::default() }
}

fn levels_of(flow: &Flow) -> Array5<f32> {
    let [_, nx, ny, nz, _] = flow.0[0].field_shape().unwrap();
    let values = flow.0.each_ref().map(|level| level.to_vec().unwrap()).concat();
    Array5::from_shape_vec([2, nx, ny, nz, 5], values).unwrap().permuted_axes([0, 4, 1, 2, 3])
}

/// The error of each method on a tenth of the cells.
fn errors<const N: usize>(setup: Setup, truth: &Array5<f32>, methods: [Method; N]) -> [f64; N] {
    let mut reconstructor = alone(setup);
    let sparse = sampled(&mut reconstructor, truth, Sampling::default());
    let result = methods.map(|method| rebuilt(&mut reconstructor, method, &sparse).unwrap());
    result.map(|result| Score::new(&setup, &fields(&result), &fields(truth)).unwrap().all)
}

#[test]
fn the_recipe_gives_what_pytorch_gives() {
    let (sparse, mut reconstructor) = (masked(&flow([14; 3])), alone(Setup::default()));
    reconstructor
        .set_model(Model::from_bytes(&with_fixture_weights(&Model::pretrained().to_bytes()).to_bytes()).unwrap());
    let twice = Method::Steered { steering: Steering::Model, passes: 2 };
    for (name, method) in
        [("untrained", Steering::Untrained.into()), ("network", Method::default()), ("two passes", twice)]
    {
        let mut result = rebuilt(&mut reconstructor, method, &sparse).unwrap();
        result.lanes_mut(Axis(1)).into_iter().for_each(|mut cell| cell[4] /= 0.4 * cell[0]);
        assert_close(&result.into_iter().step_by(101).collect::<Vec<_>>(), &numbers(&fixture()[name]), 1e-5, name);
    }
}

/// The files in `golden` are never rewritten. The values are every 101st of the first release's result.
#[test]
fn a_model_of_format_1_gives_what_it_gave() {
    let (model, sparse) = (include_bytes!("golden/reconstruction-1.safetensors"), masked(&flow([14; 3])));
    for engine in [cpu_engine()].into_iter().chain(gpu_engine()) {
        let (mut reconstructor, mut levels) = (alone(Setup::default()), upload(&engine, &sparse));
        reconstructor.set_model(Model::from_bytes(model).unwrap());
        let mut fields: Vec<_> = levels.iter_mut().map(|level| level.field_mut().unwrap()).collect();
        reconstructor.reconstruct(&Method::default(), &mut fields, DT, None).unwrap();
        let found: Vec<_> = levels.iter().flat_map(|level| level.to_vec().unwrap()).step_by(101).collect();
        let expected = bytemuck::pod_collect_to_vec(include_bytes!("golden/reconstruction-1.f32"));
        assert_close(&found, &expected, 1e-4, "the result");
    }
}

#[test]
fn the_classical_baselines_have_scipys_errors() {
    let truth = flow([14; 3]);
    // SciPy breaks ties between equally near points in another way.
    for (name, method, tolerance) in [("kriging", Method::Kriging, 0.02), ("nearest", Method::Nearest, 0.08)] {
        let result = rebuilt(&mut alone(Setup::default()), method, &masked(&truth)).unwrap();
        let score = Score::new(&Setup::default(), &fields(&result), &fields(&truth)).unwrap();
        let found: Vec<_> = [score.all].into_iter().chain(score.components).map(|error| error as f32).collect();
        assert_close(&found, &numbers(&fixture()[name]), tolerance, name);
    }
}

#[test]
fn the_search_finds_the_nearest_point_and_the_first_of_equals() {
    for (shape, known, pattern) in [([20, 18, 16], 0.3, Pattern::Random), ([200, 9, 3], 0.02, Pattern::Clustered)] {
        let [_, ny, nz] = shape;
        let numbers = Array5::from_shape_fn([1, 1, shape[0], ny, nz], |(_, _, x, y, z)| ((x * ny + y) * nz + z) as f32);
        let mut reconstructor = alone(plain());
        let sparse = sampled(&mut reconstructor, &numbers, Sampling { known, pattern, seed: 2 });
        let points: Vec<_> = sparse.indexed_iter().filter(|(_, number)| !number.is_nan()).collect();
        for ((_, _, x, y, z), found) in rebuilt(&mut reconstructor, Method::Nearest, &sparse).unwrap().indexed_iter() {
            let square =
                |(_, _, a, b, c)| [x.abs_diff(a), y.abs_diff(b), z.abs_diff(c)].map(|d| d * d).iter().sum::<usize>();
            assert_eq!(found, points.iter().min_by_key(|(at, _)| square(*at)).unwrap().1);
        }
    }
}

#[test]
fn each_form_beats_kriging_on_a_riemann_problem() {
    let truth = levels_of(&Flow::riemann(6, &EulerSetup::new([28; 3]), &cpu_engine()).unwrap());
    let fitted = Steering::Fitted { steps: 200, seed: 0 }.into();
    let all =
        errors(Setup::default(), &truth, [Method::Kriging, Steering::Untrained.into(), fitted, Method::default()]);
    let [kriging, untrained, fitted, pretrained] = all;
    assert!(untrained < 0.6 * kriging && fitted < 0.9 * untrained && pretrained < 0.85 * untrained, "{all:?}");
}

#[test]
fn a_blast_wave_has_half_of_krigings_error() {
    let inside = |at: [usize; 3]| at.iter().map(|&i| (i as f32 - 15.5).powi(2)).sum::<f32>() < 64.0;
    let start = Array4::from_shape_fn([5, 32, 32, 32], |(c, x, y, z)| match inside([x, y, z]) {
        true => [1f32, 0.0, 0.0, 0.0, 1.0][c],
        false => [0.125, 0.0, 0.0, 0.0, 0.1][c],
    });
    let mut solver = Euler::new(&EulerSetup::new([32; 3]), &Comm::single()).unwrap();
    solver.set_primitive(&Field::new(start.view()).unwrap()).unwrap();
    let truth = levels_of(&Flow::ending_at(&mut solver, 0.12, &cpu_engine()).unwrap());
    let [kriging, pretrained] = errors(Setup::default(), &truth, [Method::Kriging, Method::default()]);
    assert!(pretrained < 0.5 * kriging, "{pretrained} against {kriging}");
}

#[test]
fn any_box_and_mask_keeps_its_known_cells_and_stays_positive() {
    let mut random = fastrand::Rng::with_seed(3);
    let shapes = [[40, 24, 9], [1, 70, 66], [5, 3, 400], [33, 34, 7], [2, 90, 40], [24, 24, 24]];
    let masks = [Pattern::Random, Pattern::Clustered, Pattern::Lines].into_iter().flat_map(|p| [(p, 0.04), (p, 0.5)]);
    for (shape, (pattern, known)) in shapes.into_iter().zip(masks).chain([([30; 3], (Pattern::Random, 0.01))]) {
        // Near-vacuum beside dense gas, in units far from 1.
        let mut truth = flow(shape).mapv(f64::from);
        truth.slice_mut(s![.., 0..;4, .., .., ..]).mapv_inplace(|x| 1e5 * x.powi(8));
        let mut reconstructor = alone(Setup::default());
        let sparse = sampled(&mut reconstructor, &truth, Sampling { known, pattern, seed: random.u64(..) });
        for steering in [Steering::Model, Steering::Untrained] {
            let result = rebuilt(&mut reconstructor, steering, &sparse).unwrap();
            assert!(
                result
                    .iter()
                    .zip(&sparse)
                    .all(|(found, given)| found.is_finite() && (given.is_nan() || found == given))
            );
            assert!(result.slice(s![.., 0..;4, .., .., ..]).iter().all(|&x| x > 0.0), "{shape:?} {pattern:?}");
        }
    }
}

#[test]
fn units_variables_and_layout_do_not_matter() {
    let sparse = masked(&flow([15, 12, 10]));
    let expected = rebuilt(&mut alone(Setup::default()), Steering::Model, &sparse).unwrap();
    // Conserved, in f64 and Fortran order, with a thousand times the density and 300 times the speed.
    let convert = |levels: &Array5<f32>| {
        let mut levels = levels.mapv(f64::from).reversed_axes().as_standard_layout().into_owned().reversed_axes();
        for mut cell in levels.lanes_mut(Axis(1)) {
            let (density, velocity) = (1e3 * cell[0], [1, 2, 3].map(|c| 300.0 * cell[c]));
            let energy = 9e7 * cell[4] / 0.4 + 0.5 * density * velocity.iter().map(|u| u * u).sum::<f64>();
            cell.assign(&ndarray::arr1(&[
                density,
                density * velocity[0],
                density * velocity[1],
                density * velocity[2],
                energy,
            ]));
        }
        levels
    };
    let setup = Setup { variables: Variables::Conserved, spacing: Some([300.0 / 15.0; 3]), ..one_thread() };
    let found = rebuilt(&mut alone(setup), Steering::Model, &convert(&sparse)).unwrap();
    assert!(
        Score::new(&setup, &fields(&found), &fields(&convert(&expected))).unwrap().components.iter().all(|&e| e < 1e-4)
    );
}

#[test]
fn threads_change_nothing_and_simd_only_rounding() {
    let sparse = masked(&flow([18, 12, 11]));
    let run = |threads, baseline_simd| {
        let setup =
            Setup { execution: Execution { threads, baseline_simd, ..Execution::default() }, ..Setup::default() };
        rebuilt(&mut alone(setup), Steering::Model, &sparse).unwrap()
    };
    assert_eq!(run(Some(1), false), run(Some(3), false));
    assert!(distance(&run(Some(1), true), &run(Some(1), false)) < 1e-5);
}

#[test]
fn plain_fields_of_any_number_of_components_beat_kriging() {
    let truth = flow([26, 24, 20]).into_shape_with_order([1, 10, 26, 24, 20]).unwrap();
    for components in [1, 7] {
        let truth = truth.slice(s![.., ..components, .., .., ..]).mapv(|x| 1e-9 * x);
        let [kriging, pretrained] = errors(plain(), &truth, [Method::Kriging, Method::default()]);
        assert!(pretrained < kriging, "{components} components: {pretrained} against {kriging}");
    }
    let uniform = Array5::from_elem([1, 2, 12, 12, 12], -3.0);
    assert!(errors(plain(), &uniform, [Method::default()])[0] < 1e-6);
}

#[test]
fn levels_far_apart_in_time_are_rebuilt_each_from_its_own_points() {
    let mut truth = flow([14; 3]);
    truth.slice_mut(s![1, 1..4, .., .., ..]).mapv_inplace(|u| -u);
    let (sparse, mut reconstructor) = (masked(&truth), alone(Setup::default()));
    let mut both = sparse.clone();
    reconstructor.reconstruct(&Method::default(), &mut fields_mut(&mut both), 0.5, None).unwrap();
    let later =
        rebuilt(&mut reconstructor, Steering::Model, &sparse.slice(s![1.., .., .., .., ..]).to_owned()).unwrap();
    assert_eq!(both.slice(s![1.., .., .., .., ..]), later);
}

#[test]
fn the_uncertainty_has_the_size_of_the_error_and_grows_in_a_void() {
    let truth = flow([40, 20, 20]);
    let mut sparse = masked(&truth);
    sparse.slice_mut(s![.., .., 20.., .., ..]).fill(f32::NAN);
    let (result, errors) = with_uncertainty(&mut alone(Setup::default()), &sparse);
    assert!(errors.iter().zip(&sparse).all(|(&error, given)| error >= 0.0 && (given.is_nan() || error == 0.0)));
    let actual = (result - truth).index_axis_move(Axis(0), 0);
    let sizes = [0..18, 30..40]
        .map(|x| [&errors, &actual].map(|e| e.slice(s![.., x.clone(), .., ..]).pow2().mean().unwrap().sqrt()));
    assert!(sizes.iter().all(|[expected, found]| (0.2..5.0).contains(&(expected / found))), "{sizes:?}");
    assert!(sizes[1][0] > 5.0 * sizes[0][0], "{sizes:?}");
}

#[test]
fn training_in_situ_improves_on_the_shipped_model_and_can_be_saved() {
    let (truth, mut reconstructor) = (flow([20; 3]), alone(Setup::default()));
    let sparse = sampled(&mut reconstructor, &truth, Sampling::default());
    let before = rebuilt(&mut reconstructor, Steering::Model, &sparse).unwrap();
    let mut train =
        |seconds| reconstructor.train(&fields(&truth), DT, &Sampling::default(), Allowance::PerCall(seconds)).unwrap();
    assert_eq!(train(0.0).steps, 0);
    while train(0.02).steps < 80 {}
    let after = rebuilt(&mut reconstructor, Steering::Model, &sparse).unwrap();
    assert!(distance(&after, &truth) < 0.9 * distance(&before, &truth));

    let (directory, mut other) = (tempfile::tempdir().unwrap(), alone(Setup::default()));
    reconstructor.save_model(&directory.path().join("model")).unwrap();
    other.load_model(&directory.path().join("model")).unwrap();
    assert_eq!(rebuilt(&mut other, Steering::Model, &sparse).unwrap(), after);
}

#[test]
fn pretraining_lowers_its_loss() {
    let (pretraining, mut losses) = (Pretraining { flows: 2, size: 24, steps: 120, seed: 5 }, Vec::new());
    let record = |stage| losses.extend(if let Stage::Steps(_, loss) = stage { Some(loss) } else { None });
    let model = pretraining.run(&Comm::single(), Device::Cpu, Execution::default(), record).unwrap();
    assert_eq!(Model::from_bytes(&model.to_bytes()).unwrap(), model);
    assert!(losses[100..].iter().sum::<f32>() < 0.85 * losses[..20].iter().sum::<f32>(), "{losses:?}");
}

#[test]
fn the_gpu_gives_what_the_cpu_gives() {
    let Some(gpu) = gpu_engine() else { return };
    let run = |engine: &Engine, setup, truth: &Array5<f32>, known, steering: Steering| {
        let (mut reconstructor, full) = (alone(setup), upload(engine, truth));
        let (mut levels, mut errors) = (upload(engine, truth), upload(engine, truth).remove(0));
        let mut fields: Vec<_> = levels.iter_mut().map(|level| level.field_mut().unwrap()).collect();
        for (full, sparse) in full.iter().zip(&mut fields) {
            reconstructor.sample(&full.field().unwrap(), sparse, &Sampling { known, ..Sampling::default() }).unwrap();
        }
        reconstructor.reconstruct(&steering.into(), &mut fields, DT, Some(&mut errors.field_mut().unwrap())).unwrap();
        [levels.iter().flat_map(|level| level.to_vec().unwrap()).collect(), errors.to_vec().unwrap()]
    };
    // The long box has cells too far from their points to be steered, and the dense one a tree of three levels.
    let scalar = flow([13, 10, 9]).slice(s![..1, ..1, .., .., ..]).to_owned();
    for (setup, truth, known, steering) in [
        (Setup::default(), flow([70, 2, 3]), 0.2, Steering::Model),
        (plain(), scalar, 0.9, Steering::Untrained),
        (Setup::default(), flow([7, 6, 5]), 0.3, Steering::Fitted { steps: 2, seed: 1 }),
    ] {
        let [found, expected] = [&gpu, &cpu_engine()].map(|engine| run(engine, setup, &truth, known, steering));
        assert_close(&found[0], &expected[0], 1e-5, "the result");
        assert_close(&found[1], &expected[1], 1e-3, "the uncertainty");
    }
}
