use eddypack::nn::{Engine, Fold, Unary, Var};
use eddypack::{ErrorKind, Execution};
use ndarray::{Array2, Array3, Axis};

use crate::gradients::*;

pub fn engines() -> impl Iterator<Item = Engine> {
    [cpu_engine()].into_iter().chain(gpu_engine())
}

#[test]
fn maps_have_their_values_and_gradients() {
    type Plain = fn(f32) -> f32;
    let cases: [(Unary, Plain); 5] = [
        (Unary::Affine(2.0, -1.0), |x| 2.0 * x - 1.0),
        (Unary::Leaky(0.2), |x| x.max(0.2 * x)),
        (Unary::Clamp(-0.5, 0.7), |x| x.clamp(-0.5, 0.7)),
        (Unary::Square, |x| x * x),
        (Unary::Exp, f32::exp),
    ];
    for (function, plain) in cases {
        let found = noisy(&cpu_engine(), &[5, 301], 3).map(function).unwrap().to_vec().unwrap();
        assert_close(&found, &noise(1505, 3).into_iter().map(plain).collect::<Vec<_>>(), 1e-6, "values");
        check(&[&[5, 301]], 1e-5, |x| x[0].map(function));
    }
    check(&[&[40]], 1e-5, |x| x[0].map(Unary::Affine(1.0, 2.0))?.map(Unary::Sqrt));
}

#[test]
fn arithmetic_broadcasts() {
    let shapes: [[&[usize]; 2]; 4] =
        [[&[4, 5, 6], &[4, 5, 6]], [&[4, 5, 6], &[6]], [&[4, 1, 6], &[5, 1]], [&[1], &[3, 2]]];
    for shapes in shapes {
        check(&shapes, 1e-5, |x| x[0].add(&x[1])?.mul(&x[0].sub(&x[1])?));
        check(&shapes, 1e-5, |x| x[0].div(&x[1].map(Unary::Affine(1.0, 3.0))?));
    }
    for engine in engines() {
        let [column, row] = [(&[2, 1][..], &[1.0, 2.0][..]), (&[3], &[10.0, 20.0, 30.0])]
            .map(|(shape, values)| Var::from(engine.tensor(shape, values).unwrap()));
        assert_eq!(column.add(&row).unwrap().value().to_vec().unwrap(), [11.0, 21.0, 31.0, 12.0, 22.0, 32.0]);
        let error = row.add(&column.reshape(&[2]).unwrap()).err().unwrap();
        assert_eq!(error.to_string(), "shapes [3] and [2] do not broadcast");
    }
}

#[test]
fn folds_match_ndarray() {
    for engine in engines() {
        for shape in [[1, 20_000, 1], [3, 700, 37], [500, 7, 1], [2, 5000, 3], [1, 3, 900]] {
            let array = Array3::from_shape_vec(shape, noise(shape.iter().product(), 1)).unwrap().mapv(f64::from);
            let expected = [
                (Fold::Sum, array.sum_axis(Axis(1))),
                (Fold::SumOfSquares, array.pow2().sum_axis(Axis(1))),
                (Fold::Peak, array.fold_axis(Axis(1), 0.0, |peak: &f64, x| peak.max(x.abs()))),
            ];
            for (fold, expected) in expected {
                let found = noisy(&engine, &shape, 1).fold(fold, 1).unwrap().to_vec().unwrap();
                assert_close(&found, &expected.iter().map(|&x| x as f32).collect::<Vec<_>>(), 1e-5, "a fold");
            }
        }
    }
    check(&[&[3, 4, 5]], 1e-5, |x| x[0].mean_axis(1)?.add(&x[0].mean_square()?)?.add(&x[0].mean()?));
}

#[test]
fn parts_are_cut_and_joined() {
    check(&[&[3, 6, 2], &[3, 1, 2]], 1e-6, |x| Var::concat(&[&x[0].narrow(1, 2, 3)?, &x[1], &x[0]], 1));
    for engine in engines() {
        let counting = engine.tensor(&[2, 3, 4], &(0..24u8).map(f32::from).collect::<Vec<_>>()).unwrap();
        assert_eq!(counting.crop(&[1, 1, 2], &[1, 2, 2]).unwrap().to_vec().unwrap(), [18.0, 19.0, 22.0, 23.0]);
        assert!(counting.crop(&[1, 2, 2], &[1, 2, 2]).is_err());
    }
}

#[test]
fn products_match_ndarray() {
    for engine in engines() {
        for [m, k, n] in [[130, 33, 70], [5, 1500, 8], [600, 1, 1]] {
            let matrix =
                |rows, columns, seed| Array2::from_shape_vec([rows, columns], noise(rows * columns, seed)).unwrap();
            let found = noisy(&engine, &[m, k], 1).product(&noisy(&engine, &[k, n], 2), [false; 2]).unwrap();
            let expected: Vec<_> = matrix(m, k, 1).dot(&matrix(k, n, 2)).iter().copied().collect();
            assert_close(&found.to_vec().unwrap(), &expected, 1e-5, "a product");
        }
    }
    check(&[&[2, 300, 9], &[9, 5]], 1e-5, |x| x[0].matmul(&x[1]));
    check(&[&[40, 9], &[5, 9], &[5]], 1e-5, |x| x[0].linear(&x[1], Some(&x[2])));
}

#[test]
fn memory_is_reused_and_capped() {
    let engine = Engine::cpu(&Execution { scratch_limit: Some(10_000), ..Execution::default() }).unwrap();
    let kept = engine.zeros(&[1000]).unwrap();
    (0..10).for_each(|_| drop(kept.map(Unary::Exp).unwrap()));
    assert_eq!(engine.peak_bytes(), 8000);
    assert_eq!(engine.zeros(&[1501]).err().unwrap().kind(), ErrorKind::OutOfMemory);
    engine.zeros(&[1500]).unwrap();
    assert_eq!(engine.peak_bytes(), 10_000);
}
