//! The bound holds at every cell, whatever the shape and the values.

use eddypack::{Bound, Codec, Effort, Element, Options, StreamInfo};
use ndarray::{ArrayD, IxDyn};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::fields::*;

/// A field and options, from a few numbers that can shrink.
#[derive(Clone, Debug)]
pub struct Case {
    shape: Vec<usize>,
    /// The order of the axes in memory, components included.
    order: Vec<usize>,
    values: usize,
    seed: u64,
    pub double: bool,
    pub options: Options,
}

pub fn cases(most_cells: usize) -> impl Strategy<Value = Case> {
    let extent = prop_oneof![1..6usize, 1..70usize, proptest::sample::select(vec![31, 32, 33, 37, 64, 67, 1031, 2053])];
    let shape = (1..5usize, proptest::collection::vec(extent, 1..=3)).prop_map(move |(components, mut shape)| {
        while shape.iter().product::<usize>() * components > most_cells {
            *shape.iter_mut().max().unwrap() /= 2;
        }
        [vec![components], shape].concat()
    });
    let size =
        prop_oneof![4 => -7.0..0.5f64, 1 => -20.0..-7.0f64, 1 => -330.0..308.0f64].prop_map(|power| 10f64.powf(power));
    let bound = (0..7, size).prop_map(|(kind, size)| {
        let binary = Bound::Absolute(size.log2().round().exp2().min(1e300));
        [
            Bound::Absolute(size),
            binary,
            Bound::Relative(size),
            Bound::Relative(size),
            Bound::Pointwise(size),
            Bound::Lossless,
            Bound::Absolute(0.0),
        ][kind as usize]
    });
    let codec = proptest::option::weighted(0.8, proptest::sample::select(CODECS.to_vec()));
    let effort = proptest::sample::select(vec![Effort::Fastest, Effort::Balanced, Effort::Balanced, Effort::Best]);
    let options =
        (bound, codec, effort, proptest::option::weighted(0.2, proptest::sample::select(vec![0.0, -999.0, 1.0])));
    let options =
        options.prop_map(|(bound, codec, effort, fill)| Options { codec, effort, fill, ..Options::new(bound) });
    let ordered = shape.prop_flat_map(|shape| (Just((0..shape.len()).collect::<Vec<_>>()).prop_shuffle(), Just(shape)));
    (ordered, 0..14usize, any::<u64>(), any::<bool>(), options).prop_map(
        |((order, shape), values, seed, double, options)| Case { shape, order, values, seed, double, options },
    )
}

pub fn seeded(cases: u32) -> Config {
    let cases = std::env::var("PROPTEST_CASES").map_or(cases, |count| count.parse().unwrap());
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, max_shrink_iters: 100, ..Config::default() }
}

impl Case {
    pub fn field<T: Element>(&self) -> ArrayD<T> {
        let mut random = fastrand::Rng::with_seed(self.seed);
        let edge = if let Bound::Absolute(bound) = self.options.bound { bound } else { 0.125 };
        let (least, most) = (T::with_bits(1).into(), T::with_bits(T::from_f64(f64::INFINITY).bits() - 2).into());
        let values = if self.values == 0 { masked::<T>(&self.shape) } else { flow::<T>(&self.shape) }.mapv(|value| {
            let smooth: f64 = value.into();
            match self.values {
                1 => T::with_bits(random.u64(..)),
                2 => T::from_f64(random.f64() - 0.5),
                3 => T::from_f64(0.7),
                4 => T::from_f64(smooth * 1e3 * least),
                5 => T::from_f64(if random.u8(..) < 2 { 3e18 } else { 1e-9 * smooth }),
                6 => T::from_f64((9.0 * smooth).round() * edge),
                7 => T::from_f64(300.0 + smooth),
                8 => T::from_f64((4.0 * smooth).exp()),
                9 => T::from_f64(smooth / 32.0 * most),
                10 => T::from_f64(if random.u8(..) < 9 { -999.0 } else { f64::from(smooth as f32) }),
                11 => T::from_f64(smooth.max(0.0) * smooth.signum()),
                _ => value,
            }
        });
        let mut stored =
            ArrayD::from_elem(IxDyn(&self.order.iter().map(|&axis| self.shape[axis]).collect::<Vec<_>>()), T::zeroed());
        stored.assign(&values.view().permuted_axes(self.order.clone()));
        stored.permuted_axes(
            (0..self.order.len()).map(|axis| self.order.iter().position(|&a| a == axis).unwrap()).collect::<Vec<_>>(),
        )
    }
}

proptest! {
    #![proptest_config(seeded(700))]

    #[test]
    fn any_field_meets_any_bound(case in cases(60_000)) {
        match case.double {
            true => round_trip(&case.field::<f64>(), &case.options),
            false => round_trip(&case.field::<f32>(), &case.options),
        };
    }
}

#[test]
fn usual_fill_values_are_no_part_of_the_range() {
    for fill in [1e35, 9.97e36, 9.969209968386869e36, 2f64.powi(100), -1e34, 1e20, f64::NAN] {
        let original = flow::<f32>(&[1, 20, 30, 40]).mapv(|value| if value > 2.0 { fill as f32 } else { value });
        let decoded = decompress::<f32>(&compress(&original, &Bound::Relative(1e-3).into()));
        for (a, b) in original.iter().zip(&decoded) {
            assert!(if a.abs() < 10.0 { (a - b).abs() < 3.4e-3 } else { a.to_bits() == b.to_bits() }, "{a} became {b}");
        }
    }
}

#[test]
fn large_real_values_are_not_taken_for_fill_values() {
    let masses = flow::<f64>(&[1, 32, 32, 32]).mapv(|value| 2e33 * (3.0 + value));
    let stream = round_trip(&masses, &Bound::Relative(1e-3).into());
    assert!(StreamInfo::read(&stream).unwrap().ratio() > 15.0);
}

#[test]
fn the_predictor_leaves_its_own_output_unchanged() {
    for bound in [0.3, 1e-2, 1e-4, 1e-5] {
        let options = with_codec(Bound::Absolute(bound), Codec::Predictor);
        let once = decompress::<f32>(&compress(&masked::<f32>(&[2, 21, 40, 33]), &options));
        assert_eq!(bits(once.view()), bits(decompress::<f32>(&compress(&once, &options)).view()), "at {bound}");
    }
}

#[test]
fn many_tiny_components_stay_within_the_size_limit() {
    let mut random = fastrand::Rng::with_seed(1);
    for cells in [1, 17, 33] {
        round_trip(
            &ArrayD::from_shape_simple_fn(IxDyn(&[400, cells]), || f32::from_bits(random.u32(..))),
            &Bound::Lossless.into(),
        );
    }
}
