//! Ratios beside those of independent compressors, and errors without bias or seams.
//!
//! The sizes below are the smaller of SZ3 3.4.0's and SPERR 0.8.5's on these very flows, and those of zstd at
//! level 3 on shuffled bytes.

use std::sync::LazyLock;

use eddypack::comm::Comm;
use eddypack::physics::{Physics, Quantity, Stencil};
use eddypack::solver::{Euler, EulerSetup, Turbulence, TurbulenceSetup, riemann_case};
use eddypack::{Bound, Codec, Effort, Execution, Field, FieldMut, Options, StreamInfo};
use ndarray::{ArrayD, Axis, Dimension, s};

use crate::fields::*;

const BOUNDS: [f64; 3] = [1e-2, 1e-3, 1e-4];
const N: usize = 64;

fn owned(field: Field) -> ArrayD<f32> {
    decompress(&compressor().compress(&field, &Options { effort: Effort::Fastest, ..Bound::Lossless.into() }).unwrap())
}

static TURBULENCE: LazyLock<ArrayD<f32>> =
    LazyLock::new(|| owned(Turbulence::develop(&TurbulenceSetup::new(N), 1, |_| {}).unwrap().velocity().unwrap()));

static SHOCKS: LazyLock<ArrayD<f32>> = LazyLock::new(|| {
    let mut solver = Euler::new(&EulerSetup::new([N; 3]), &Comm::single()).unwrap();
    solver.set_octants(&riemann_case(4).unwrap()).unwrap();
    solver.advance_to(0.25).unwrap();
    owned(solver.primitive().unwrap())
});

#[test]
fn ratios_are_far_ahead_of_sz3_sperr_and_zstd() {
    for (field, peers, zstd) in
        [(&*TURBULENCE, [83677, 316317, 640602], 2505795), (&*SHOCKS, [52188, 169630, 382566], 2223205)]
    {
        for (bound, peer) in BOUNDS.into_iter().zip(peers) {
            let bytes = round_trip(field, &Bound::Relative(bound).into()).len();
            assert!(bytes * 14 < peer * 10, "{bytes} bytes against {peer} at {bound}");
        }
        assert!(round_trip(field, &Bound::Lossless.into()).len() * 12 < zstd * 10);
    }
}

#[test]
fn the_choice_is_as_good_as_the_best_codec() {
    for (field, bound) in [(&*TURBULENCE, 1e-3), (&*SHOCKS, 1e-1), (&*SHOCKS, 1e-3)] {
        let best = CODECS
            .map(|codec| compress(field, &with_codec(Bound::Relative(bound), codec)).len())
            .into_iter()
            .min()
            .unwrap();
        let chosen = compress(field, &Bound::Relative(bound).into()).len();
        assert!(chosen * 100 <= best * 102, "{chosen} bytes against {best} at {bound}");
    }
}

#[test]
fn a_lack_of_divergence_is_found_in_any_order_and_spacing() {
    let bytes = |field: &ArrayD<f32>| round_trip(field, &with_codec(Bound::Relative(1e-3), Codec::Transform)).len();
    let apart: usize = (0..3).map(|c| bytes(&TURBULENCE.select(Axis(0), &[c]))).sum();
    // Stretching an axis stretches the component along it.
    let mut stretched = TURBULENCE.select(Axis(0), &[2, 0, 1]);
    stretched.slice_mut(s![1, .., .., ..]).mapv_inplace(|value| -7.0 * value);
    for field in [TURBULENCE.clone(), stretched] {
        assert!(bytes(&field) * 110 < apart * 100, "{} bytes together, {apart} apart", bytes(&field));
    }
}

#[test]
fn errors_have_no_bias_and_vorticity_no_seams() {
    let vorticity = |velocity: &ArrayD<f32>| {
        let (mut curl, stencil) = (velocity.clone(), Stencil::periodic_box(N, 2));
        let (velocity, out) =
            (Field::stacked(velocity.view()).unwrap(), &mut FieldMut::stacked(curl.view_mut()).unwrap());
        Physics::new(Execution::default()).derive(Quantity::Vorticity, &velocity, &stencil, out).unwrap();
        curl
    };
    for (codec, bound) in CODECS.into_iter().flat_map(|codec| BOUNDS.map(|bound| (codec, bound))) {
        let stream = compress(&TURBULENCE, &with_codec(Bound::Relative(bound), codec));
        let error = decompress::<f32>(&stream) - &*TURBULENCE;
        let bias = error.mapv(f64::from).mean().unwrap() / StreamInfo::read(&stream).unwrap().max_error();
        assert!(bias.abs() < 0.01, "{codec:?} at {bound} has a bias of {bias} bounds");

        let mut sums = [(0.0, 0.0); 2];
        for (index, value) in vorticity(&error).indexed_iter() {
            let (squares, cells) = &mut sums[usize::from(index.slice()[1..].iter().any(|i| (i + 1) % 32 < 2))];
            (*squares, *cells) = (*squares + f64::from(value * value), *cells + 1.0);
        }
        let [inside, faces] = sums.map(|(squares, cells)| (squares / cells).sqrt());
        assert!(faces < 2.0 * inside, "{codec:?} at {bound}: {faces} at faces, {inside} inside");
    }
}

#[test]
fn empty_tiles_cost_almost_nothing() {
    let mut field = ArrayD::from_elem(&[1, 256, 128, 128][..], 1.5f32);
    field.slice_mut(s![.., ..32, ..32, ..32]).assign(&flow(&[1, 32, 32, 32]));
    let alone = compress(&flow::<f32>(&[1, 32, 32, 32]), &Bound::Absolute(1e-2).into()).len();
    let stream = round_trip(&field, &Bound::Absolute(1e-2).into());
    assert_eq!(StreamInfo::read(&stream).unwrap().tiles.constant, 127);
    assert!(stream.len() < alone + 127 + alone / 10, "{} bytes against {alone}", stream.len());
}
