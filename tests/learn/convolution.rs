use eddypack::Execution;
use eddypack::nn::{Activation, Convolution, Engine, Rounding, Stages, Unary};
use ndarray::{Array5, indices};

use crate::gradients::*;

/// Size, stride, transposed, the input's shape, outputs.
const CASES: [(usize, usize, bool, [usize; 5], usize); 8] = [
    (3, 1, false, [2, 5, 9, 18, 16], 32),
    (1, 1, false, [1, 3, 4, 17, 20], 7),
    (5, 1, false, [1, 6, 3, 7, 3], 12),
    (5, 2, false, [1, 9, 6, 35, 12], 24),
    (3, 2, false, [1, 1, 5, 4, 2], 3),
    (5, 2, true, [2, 3, 2, 5, 24], 5),
    (3, 2, true, [1, 5, 1, 17, 4], 40),
    (3, 1, true, [1, 2, 3, 4, 5], 2),
];

fn by_definition(convolution: Convolution, x: &Array5<f32>, weights: &Array5<f32>, outputs: usize) -> Vec<f32> {
    let (Convolution { size, stride, transposed, .. }, (batch, a, b, c, inputs)) = (convolution, x.dim());
    let to = [a, b, c].map(|n| if transposed { n * stride } else { n.div_ceil(stride) });
    let (coarse, fine) = if transposed { ([a, b, c], to) } else { (to, [a, b, c]) };
    let mut y = Array5::zeros([batch, to[0], to[1], to[2], outputs]);
    for (n, i, j, k) in indices([batch, coarse[0], coarse[1], coarse[2]]) {
        for (p, q, r) in indices([size; 3]) {
            let [u, v, w] = [(i, p), (j, q), (k, r)].map(|(cell, tap)| (stride * cell + tap).wrapping_sub(size / 2));
            for (input, output) in
                indices([inputs, outputs]).into_iter().filter(|_| u < fine[0] && v < fine[1] && w < fine[2])
            {
                if transposed {
                    y[[n, u, v, w, output]] += x[[n, i, j, k, input]] * weights[[p, q, r, output, input]];
                } else {
                    y[[n, i, j, k, output]] += x[[n, u, v, w, input]] * weights[[p, q, r, input, output]];
                }
            }
        }
    }
    y.into_iter().collect()
}

#[test]
fn convolutions_follow_their_definition_and_have_both_gradients() {
    for (size, stride, transposed, shape, outputs) in CASES {
        let convolution = Convolution { stride, transposed, ..Convolution::new(size) };
        let (engine, kernel) = (cpu_engine(), convolution.weight_shape(shape[4], outputs));
        let found = noisy(&engine, &shape, 1).convolve(convolution, &noisy(&engine, &kernel, 2), Stages::default());
        let array =
            |shape: [usize; 5], seed| Array5::from_shape_vec(shape, noise(shape.iter().product(), seed)).unwrap();
        let expected = by_definition(convolution, &array(shape, 1), &array(kernel, 2), outputs);
        assert_close(&found.unwrap().to_vec().unwrap(), &expected, 1e-5, &format!("{convolution:?}"));
        check(&[&shape, &kernel, &[outputs]], 5e-3, |x| x[0].convolve(convolution, &x[1], Some(&x[2]), None));
    }
}

#[test]
fn fused_activations_have_gradients() {
    for (activation, results) in [(Activation::Leaky(0.2), 6), (Activation::Gate(3.0), 3), (Activation::None, 6)] {
        let convolution = Convolution { activation, ..Convolution::new(3) };
        // Rounding to bfloat16 moves a few sums across a kink.
        check(&[&[1, 3, 4, 5, 2], &[3, 3, 3, 2, 6], &[6], &[1, 3, 4, 5, results]], 6e-2, |x| {
            x[0].convolve(convolution, &x[1], Some(&x[2]), Some(&x[3]))
        });
    }
}

#[test]
fn rounded_convolutions_give_the_same_bits_everywhere() {
    let baseline = Engine::cpu(&Execution { baseline_simd: true, threads: Some(1), ..Execution::default() }).unwrap();
    let others: Vec<_> = [baseline].into_iter().chain(gpu_engine()).collect();
    for (size, stride, transposed, shape, outputs) in CASES {
        let activation = if outputs % 8 == 0 { Activation::Gate(3.0) } else { Activation::Leaky(0.2) };
        let convolution = Convolution { size, stride, transposed, activation };
        let bits = |engine: &Engine| {
            // Operands of one sign, so that sums come as near to 2^24 as they may.
            let most = (16384 / (size.pow(3) * shape[4])).min(127) as f32;
            let weights = noisy(engine, &convolution.weight_shape(shape[4], outputs), 2);
            let weights = weights.map(Unary::Affine(0.1 * most, 0.9 * most)).unwrap().map(Unary::Round).unwrap();
            let scales = noisy(engine, &[shape[4]], 3).map(Unary::Affine(50.0, 600.0)).unwrap();
            let gains = noisy(engine, &[outputs], 4).map(Unary::Affine(1e-6, 0.0)).unwrap();
            let bias = noisy(engine, &[outputs], 5);
            let rounding = Some(Rounding { scales: &scales, limit: 1024.0 });
            let stages = Stages { rounding, gains: Some(&gains), bias: Some(&bias), residual: None };
            let x = noisy(engine, &shape, 1).map(Unary::Affine(1.0, 1.2)).unwrap();
            let values = x.convolve(convolution, &weights, stages).unwrap().to_vec().unwrap();
            values.into_iter().map(f32::to_bits).collect::<Vec<_>>()
        };
        let expected = bits(&cpu_engine());
        others.iter().for_each(|engine| assert!(bits(engine) == expected, "{convolution:?}"));
    }
}
