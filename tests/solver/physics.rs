//! Derivatives, spectra and error statistics.

use std::f64::consts::TAU;

use eddypack::physics::{Physics, Quantity, Stencil};
use eddypack::{Element, Execution, Field, FieldMut};
use ndarray::{Array1, Array3, Array4, Axis, ShapeBuilder, s};

use crate::arrays::{OnGpu, bits, field, field_mut, largest_difference, one_thread, to_host};
use crate::common;

const VISCOSITY: f64 = 0.3;
const QUANTITIES: [(Quantity, usize); 4] = [
    (Quantity::Divergence, 1),
    (Quantity::Vorticity, 3),
    (Quantity::Enstrophy, 1),
    (Quantity::Dissipation { viscosity: VISCOSITY }, 1),
];
/// Each component is one plane wave.
const WAVES: [[f64; 3]; 3] = [[1.0, 1.0, -1.0], [-1.0, 2.0, 1.0], [1.0, -1.0, 2.0]];

/// All six results, one after another.
fn derive_all<T: Element>(execution: Execution, velocity: &Field, stencil: &Stencil) -> Array4<T> {
    let &[x, y, z] = velocity.shape() else { panic!("three axes") };
    let parts = QUANTITIES.map(|(quantity, components)| {
        let mut output = Array4::from_elem([components, x, y, z], T::from_f64(0.0));
        Physics::new(execution).derive(quantity, velocity, stencil, &mut field_mut(&mut output)).unwrap();
        output
    });
    ndarray::concatenate(Axis(0), &parts.each_ref().map(|part| part.view())).unwrap()
}

/// A velocity in a box of side 2π, and its exact results.
fn waves(shape: [usize; 3]) -> (Array4<f64>, Array4<f64>) {
    let phase = |c: usize, cell: [usize; 3]| {
        (0..3).map(|a| WAVES[c][a] * TAU * cell[a] as f64 / shape[a] as f64).sum::<f64>() + c as f64
    };
    let velocity = Array4::from_shape_fn([3, shape[0], shape[1], shape[2]], |(c, x, y, z)| phase(c, [x, y, z]).sin());
    let exact = Array4::from_shape_fn([6, shape[0], shape[1], shape[2]], |(k, x, y, z)| {
        let g = [0, 1, 2].map(|c| WAVES[c].map(|wavenumber| wavenumber * phase(c, [x, y, z]).cos()));
        let [a, b, c] = [g[2][1] - g[1][2], g[0][2] - g[2][0], g[1][0] - g[0][1]];
        let strain: f64 = (0..9).map(|i| ((g[i / 3][i % 3] + g[i % 3][i / 3]) / 2.0).powi(2)).sum();
        [g[0][0] + g[1][1] + g[2][2], a, b, c, (a * a + b * b + c * c) / 2.0, 2.0 * VISCOSITY * strain][k]
    });
    (velocity, exact)
}

/// Noise, with a NaN, an infinity, a usual fill value and -999.9.
fn masked_noise<T: Element>(shape: [usize; 4], seed: u64) -> Array4<T> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut values = Array4::from_shape_simple_fn(shape, || T::from_f64(random.f64() - 0.3));
    for (index, special) in [f64::NAN, f64::NEG_INFINITY, 1e35, -999.9].into_iter().enumerate() {
        let place = (index * 2 + 1) * values.len() / 9;
        values.as_slice_mut().unwrap()[place] = T::from_f64(special);
    }
    values
}

#[test]
fn each_periodic_stencil_converges_at_its_order() {
    let grids = [[24, 30, 36], [48, 60, 72]].map(|shape| (shape, waves(shape)));
    for order in [2, 4, 6, 8] {
        let [coarse, fine] = grids.each_ref().map(|(shape, (velocity, exact))| {
            let stencil = Stencil { spacing: shape.map(|n| TAU / n as f64), ..Stencil::periodic_box(1, order) };
            largest_difference(&derive_all::<f64>(one_thread(), &field(velocity), &stencil), exact)
        });
        assert!(((coarse / fine).log2() - order as f64).abs() < 0.2, "order {order}: {coarse} {fine}");
    }
}

#[test]
fn each_bounded_stencil_is_exact_for_polynomials_of_its_order() {
    let (shape, spacing) = ([9, 14, 43], [0.2, -0.1, 0.05]);
    for order in [2, 4, 6, 8] {
        let place = |axis: usize, cell: [usize; 3]| cell[axis] as f64 * spacing[axis] - 0.7;
        let velocity = Array4::from_shape_fn([3, 9, 14, 43], |(c, x, y, z)| place(c, [x, y, z]).powi(order));
        let slopes = |cell| (0..3).map(|axis| f64::from(order) * place(axis, cell).powi(order - 1)).sum();
        let exact = Array3::from_shape_fn(shape, |cell| slopes(cell.into()));
        let stencil = Stencil { order: order as usize, spacing, ..Stencil::default() };
        let found = derive_all::<f64>(one_thread(), &field(&velocity), &stencil);
        assert!(largest_difference(&found.index_axis(Axis(0), 0), &exact) < 1e-9, "order {order}");
    }
}

#[test]
fn a_plane_rotation_has_its_vorticity_on_any_grid() {
    for (x, y) in [(2, 2), (3, 40), (21, 5)] {
        // Stored as [y][x], with y falling.
        let velocity = Array3::from_shape_fn([2, y, x], |(c, j, i)| [0.5 * j as f32, 0.25 * i as f32][c]);
        let stencil = Stencil { order: 8, spacing: [-0.5, 0.25, 1.0], axes: [1, 0, 2], ..Stencil::default() };
        let (mut physics, velocity) = (Physics::new(one_thread()), Field::stacked(velocity.view()).unwrap());
        let mut vorticity = ndarray::Array2::<f32>::zeros([y, x]);
        physics
            .derive(Quantity::Vorticity, &velocity, &stencil, &mut FieldMut::new(vorticity.view_mut()).unwrap())
            .unwrap();
        assert!(vorticity.iter().all(|value| (value - 2.0).abs() < 1e-4), "{vorticity}");
        let means = physics.flow_statistics(&velocity, &stencil, 1.0).unwrap();
        assert!(
            (means.enstrophy - 2.0).abs() < 1e-4 && means.dissipation < 1e-8 && means.divergence == 0.0,
            "{means:?}"
        );
    }
}

#[test]
fn a_masked_cell_spoils_only_the_stencils_that_touch_it() {
    let (stencil, (velocity, _)) = (Stencil { fill: Some(-999.9), ..Stencil::periodic_box(20, 4) }, waves([20; 3]));
    let clean = velocity.mapv(|value| value as f32);
    for special in [f32::NAN, f32::INFINITY, 1e20, -999.9] {
        let (mut holed, mut expected) = (clean.clone(), derive_all::<f32>(one_thread(), &field(&clean), &stencil));
        holed[[1, 0, 7, 19]] = special;
        for reach in 18..23 {
            for [x, y, z] in [[reach % 20, 7, 19], [0, (7 + reach) % 20, 19], [0, 7, (19 + reach) % 20]] {
                expected.slice_mut(s![.., x, y, z]).fill(f32::NAN);
            }
        }
        assert!(bits(&derive_all::<f32>(one_thread(), &field(&holed), &stencil)) == bits(&expected), "{special}");
        let means = Physics::new(one_thread()).flow_statistics(&field(&holed), &stencil, VISCOSITY).unwrap();
        let sum: f64 =
            expected.index_axis(Axis(0), 5).iter().filter(|value| !value.is_nan()).map(|&value| f64::from(value)).sum();
        assert!(means.cells == 8000 - 13 && (means.dissipation - sum / 7987.0).abs() < 1e-12, "{means:?}");
    }
}

fn stencils() -> impl Iterator<Item = ([usize; 4], Stencil)> {
    [([3, 9, 12, 41], 8), ([3, 2, 1, 37], 6), ([2, 11, 5, 3], 2), ([3, 6, 35, 7], 4)].into_iter().enumerate().map(
        |(k, (shape, order))| {
            let periodic = [k % 2 == 0, k > 1, k % 3 == 0];
            (
                shape,
                Stencil {
                    order,
                    spacing: [0.3, -0.2, 0.7],
                    periodic,
                    axes: [k % 3, (k + 2) % 3, (k + 1) % 3],
                    fill: Some(-999.9),
                },
            )
        },
    )
}

#[test]
fn layout_threads_and_simd_change_no_bit() {
    for (shape, stencil) in stencils() {
        for velocity in [masked_noise::<f32>(shape, 1), masked_noise::<f32>(shape, 1).mapv(f32::sin)] {
            let mut turned = Array4::zeros(shape.f());
            turned.invert_axis(Axis(2));
            turned.assign(&velocity);
            let execution = Execution { threads: Some(2), baseline_simd: true, ..Execution::default() };
            let expected = derive_all::<f32>(one_thread(), &field(&velocity), &stencil);
            assert!(bits(&derive_all::<f32>(execution, &field(&turned), &stencil)) == bits(&expected), "{stencil:?}");
        }
    }
}

#[test]
fn the_gpu_agrees_with_the_cpu() {
    fn check<T: Element>(gpu: &eddypack::device::Gpu, shape: [usize; 4], stencil: &Stencil) {
        let (mut physics, [velocity, other]) =
            (Physics::new(one_thread()), [1, 2].map(|seed| masked_noise::<T>(shape, seed)));
        let (copy, expected) = (OnGpu::new(gpu, &velocity), derive_all::<T>(one_thread(), &field(&velocity), stencil));
        let mut first = 0;
        for (quantity, components) in QUANTITIES {
            let expected = expected.slice(s![first..first + components, .., .., ..]).to_owned();
            let mut output = OnGpu::new(gpu, &expected.mapv(|_| T::from_f64(7.0)));
            physics.derive(quantity, &copy.field(), stencil, &mut output.field_mut()).unwrap();
            assert!(bits(&to_host::<T>(&output.field())) == bits(&expected), "{quantity:?} {stencil:?}");
            first += components;
        }
        let close = |a: f64, b: f64| (a - b).abs() <= 1e-12 * a.abs();
        let [a, b] =
            [field(&velocity), copy.field()].map(|field| physics.flow_statistics(&field, stencil, 2.0).unwrap());
        assert!(a.cells == b.cells && close(a.divergence, b.divergence), "{a:?} {b:?}");
        assert!(close(a.enstrophy, b.enstrophy) && close(a.dissipation, b.dissipation), "{a:?} {b:?}");

        let expected = physics.errors(&field(&velocity), &field(&other), stencil.fill).unwrap();
        let found = physics.errors(&copy.field(), &OnGpu::new(gpu, &other).field(), stencil.fill).unwrap();
        for (a, b) in expected.iter().zip(&found) {
            assert_eq!((a.cells, a.masked, a.range, a.max_error), (b.cells, b.masked, b.range, b.max_error));
            assert!(close(a.mse, b.mse) && (a.mean_error - b.mean_error).abs() < 1e-14, "{a:?} {b:?}");
        }
        let zeros = OnGpu::new(gpu, &other.mapv(|_| T::from_f64(0.0)));
        let found = physics.errors(&copy.field(), &zeros.field(), stencil.fill).unwrap();
        assert_eq!(found.iter().map(|errors| errors.mismatched).sum::<u64>(), 4);
    }
    let Some(gpu) = common::gpu() else { return };
    for (shape, stencil) in stencils() {
        check::<f32>(&gpu, shape, &stencil);
        check::<f64>(&gpu, shape, &stencil);
    }
}

#[test]
fn errors_leave_out_masked_cells_and_count_those_that_changed() {
    let errors = |original: &[f32], decoded: &[f32]| {
        let [a, b] = [original, decoded].map(|values| Field::new(ndarray::aview1(values)).unwrap());
        Physics::new(one_thread()).errors(&a, &b, Some(-999.9)).unwrap()[0]
    };
    let original = [1.0, f32::NAN, 11.0, 1e35, 4.0, -999.9, 6.0];
    let found = errors(&original, &[1.5, f32::NAN, 10.0, 1e35, 4.0, -999.9, 6.0]);
    assert_eq!((found.cells, found.masked, found.mismatched), (4, 3, 0));
    assert_eq!((found.max_error, found.mean_error, found.mse), (1.0, -0.125, 0.3125));
    assert!((found.psnr - 10.0 * 320f64.log10()).abs() < 1e-12);
    assert_eq!(errors(&original, &original).psnr, f64::INFINITY);

    let found = errors(&original, &[f32::NAN, 0.0, 11.0, -999.9, 4.0, -999.9, 6.0]);
    assert_eq!((found.cells, found.masked, found.mismatched, found.max_error), (3, 1, 3, f64::INFINITY));
    assert_eq!(errors(&[f32::NAN], &[f32::NAN]).range, None);

    let long = Array4::from_shape_fn([1, 7, 101, 199], |(_, x, y, z)| (x + y + z) as f64);
    let shifted = Array4::from_shape_fn(long.raw_dim().f(), |cell| long[cell] + 0.5);
    let found = Physics::new(Execution::default()).errors(&field(&long), &field(&shifted), None).unwrap()[0];
    assert_eq!((found.mean_error, found.mse, found.range.unwrap().max), (0.5, 0.25, 304.0));
}

#[test]
fn a_wave_has_its_energy_in_its_shell() {
    let mut physics = Physics::new(one_thread());
    // Two waves along a half-length axis count as four.
    let wave = Array4::from_shape_fn([1, 12, 24, 5], |(_, x, y, _)| {
        1e9 + 2.0 * (TAU * (2 * x) as f64 / 12.0 + TAU * (3 * y) as f64 / 24.0).sin()
    });
    let shells = physics.spectrum(&field(&wave), [true; 3], None).unwrap();
    assert!((shells[5] - 1.0).abs() < 1e-5 && (shells.iter().sum::<f64>() - 1.0).abs() < 1e-5, "{shells:?}");

    // Without the window, the jump between the ends would leak into every shell.
    let broken = Array1::from_shape_fn(200, |i| (TAU * 10.4 * i as f64 / 200.0).sin());
    let shells = physics.spectrum(&Field::new(broken.view()).unwrap(), [false; 3], None).unwrap();
    assert!((shells[8..14].iter().sum::<f64>() - 0.25).abs() < 1e-3 && shells[60] < 1e-10, "{shells:?}");
}

#[test]
fn bad_arguments_are_refused() {
    let refusal = |components, outputs, stencil| {
        let (velocity, mut output) =
            (Array4::<f32>::zeros([components, 4, 4, 4]), Array4::<f32>::zeros([outputs, 4, 4, 4]));
        let outcome = Physics::new(one_thread()).derive(
            Quantity::Vorticity,
            &field(&velocity),
            &stencil,
            &mut field_mut(&mut output),
        );
        outcome.unwrap_err().to_string()
    };
    let usual = Stencil::default();
    assert!(refusal(5, 3, usual).contains("2 or 3 components"));
    assert!(refusal(3, 2, usual).contains("needs 3 components"));
    assert!(refusal(3, 3, Stencil { order: 3, ..usual }).contains("order"));
    assert!(refusal(3, 3, Stencil { axes: [0, 0, 1], ..usual }).contains("axes"));
    assert!(refusal(3, 3, Stencil { spacing: [1.0, 0.0, 1.0], ..usual }).contains("spacing"));
}
