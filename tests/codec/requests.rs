//! Asking by PSNR or by size, ranges of a larger field, and fits that are kept by name.

use eddypack::codec::Range;
use eddypack::{Bound, Field, Options, StreamInfo};
use ndarray::{ArrayD, ArrayViewD};

use crate::fields::*;

fn errors<'a>(a: ArrayViewD<'a, f32>, b: ArrayViewD<'a, f32>) -> impl Iterator<Item = f64> + 'a {
    a.into_iter().zip(b).map(|(&a, &b)| (f64::from(a) - f64::from(b)).abs())
}

/// Returns the decoded field, after checking that the stream records each component's largest error.
fn decode_measured(field: &ArrayD<f32>, stream: &[u8]) -> ArrayD<f32> {
    let decoded = decompress::<f32>(stream);
    for ((a, b), info) in field.outer_iter().zip(decoded.outer_iter()).zip(StreamInfo::read(stream).unwrap().components)
    {
        assert_eq!(errors(a, b).fold(0.0, f64::max), info.max_error);
    }
    decoded
}

#[test]
fn a_psnr_is_reached_and_hardly_exceeded() {
    let field = flow::<f32>(&[2, 30, 40, 50]);
    for wanted in [30.0, 55.0, 90.0, 170.0] {
        let decoded = decode_measured(&field, &round_trip(&field, &Bound::Psnr(wanted).into()));
        for (a, b) in field.outer_iter().zip(decoded.outer_iter()) {
            let range =
                f64::from(a.fold(f32::MIN, |max, &v| max.max(v))) - f64::from(a.fold(f32::MAX, |min, &v| min.min(v)));
            let reached = 10.0
                * (range * range * a.len() as f64 / errors(a.view(), b).map(|error| error * error).sum::<f64>())
                    .log10();
            assert!(reached >= wanted && (reached < wanted + 1.0 || wanted > 140.0), "{reached} dB for {wanted}");
        }
    }
}

#[test]
fn a_psnr_is_reached_where_errors_cannot_be_squared() {
    let unit = flow::<f64>(&[1, 30, 40, 50]);
    let range = unit.fold(f64::MIN, |max, &v| max.max(v)) - unit.fold(f64::MAX, |min, &v| min.min(v));
    for scale in [1e-200, 1e200] {
        let decoded = decompress::<f64>(&round_trip(&(&unit * scale), &Bound::Psnr(40.0).into())) / scale;
        let reached = 10.0 * (range * range / (decoded - &unit).pow2().mean().unwrap()).log10();
        assert!((40.0..41.0).contains(&reached), "{reached} dB at a scale of {scale}");
    }
}

#[test]
fn a_size_is_nearly_filled_and_never_exceeded() {
    let field = flow::<f32>(&[2, 30, 40, 50]);
    for (bound, most) in [(Bound::Size(3000), 3000), (Bound::Ratio(20.0), 24_000), (Bound::Ratio(3.0), 160_000)] {
        let stream = round_trip(&field, &bound.into());
        decode_measured(&field, &stream);
        assert!(stream.len() <= most && stream.len() > most * 9 / 10, "{} bytes for {most}", stream.len());
    }
    assert_eq!(decompress::<f32>(&compress(&field, &Bound::Ratio(1.0).into())), field);
}

#[test]
fn a_named_field_meets_its_psnr_or_size_as_it_changes() {
    let (mut compressor, first) = (compressor(), flow::<f32>(&[1, 30, 40, 50]));
    let rougher = first.mapv(|value| value + 0.3 * (40.0 * value).sin());
    for bound in [Bound::Psnr(60.0), Bound::Size(20_000), Bound::Psnr(45.0)] {
        let options = Options { name: Some("u".into()), ..bound.into() };
        for field in [&first, &first.mapv(|value| 1.1 * value), &rougher, &first] {
            let stream = compressor.compress(&Field::stacked(field.view()).unwrap(), &options).unwrap();
            let squares = errors(field.view(), decode_measured(field, &stream).view()).map(|e| e * e).sum::<f64>();
            let range = f64::from(field.fold(f32::MIN, |a, &b| a.max(b)) - field.fold(f32::MAX, |a, &b| a.min(b)));
            let reached = 10.0 * (range * range * field.len() as f64 / squares).log10();
            match bound {
                Bound::Psnr(wanted) => assert!((wanted..wanted + 1.0).contains(&reached), "{reached} for {wanted}"),
                _ => assert!((18_000..=20_000).contains(&stream.len()), "{} bytes", stream.len()),
            }
        }
    }
}

#[test]
fn a_part_takes_its_relative_bound_from_the_whole() {
    let field = flow::<f32>(&[1, 20, 20, 20]);
    let stream = compress(
        &field,
        &Options { ranges: Some(vec![Range { min: -50.0, max: 50.0 }]), ..Bound::Relative(1e-3).into() },
    );
    let largest = errors(field.view(), decompress::<f32>(&stream).view()).fold(0.0, f64::max);
    assert!(largest > 0.05 && largest <= 0.1, "{largest}");
}

#[test]
fn a_named_field_keeps_its_fit_until_the_ratio_slips() {
    let (mut compressor, fresh) = (compressor(), Options::new(Bound::Absolute(1e-3)));
    let named = Options { name: Some("velocity".into()), ..fresh.clone() };
    let mut compress_named = |field: &ArrayD<f32>| {
        let stream = compressor.compress(&Field::stacked(field.view()).unwrap(), &named).unwrap();
        check(field, &decompress(&stream), &named);
        stream
    };
    let first = solenoidal([32, 32, 32]);
    // A flow that starts at rest must not be stuck with the fit of nothing.
    compress_named(&first.mapv(|_| 0.0));
    assert_eq!(compress_named(&first), compress(&first, &fresh));
    let next = first.mapv(|value| 1.01 * value);
    let (kept, own) = (compress_named(&next), compress(&next, &fresh));
    assert!(kept != own && kept.len() < own.len() * 21 / 20);
    for changed in [masked(&[3, 32, 32, 32]), flow(&[1, 9, 9])] {
        assert_eq!(compress_named(&changed), compress(&changed, &fresh));
    }
}
