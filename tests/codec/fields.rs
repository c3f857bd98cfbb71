//! Fields made from formulas, and the checks that every round trip must pass.

use eddypack::codec::is_special;
use eddypack::{Bound, Codec, Compressor, Element, Execution, Field, FieldMut, Options, StreamInfo};
use ndarray::{ArrayD, ArrayViewD, Axis, Dimension, IxDyn};

pub const CODECS: [Codec; 3] = [Codec::Predictor, Codec::Interpolation, Codec::Transform];

pub fn compressor() -> Compressor {
    Compressor::new(Execution::default()).unwrap()
}

pub fn with_codec(bound: Bound, codec: Codec) -> Options {
    Options { codec: Some(codec), ..Options::new(bound) }
}

/// A wave of period 2 pi made of IEEE operations alone, so that fields have the same bits on every machine.
fn wave(phase: f64) -> f64 {
    let x = (phase / std::f64::consts::TAU).rem_euclid(1.0) * 2.0 - 1.0;
    x * (1.0 - x * x) * (3.125 - x * x * (2.03 - 0.45 * x * x))
}

/// Waves, a front and a little noise. The first axis holds the components.
pub fn flow<T: Element>(shape: &[usize]) -> ArrayD<T> {
    let mut random = fastrand::Rng::with_seed(7);
    ArrayD::from_shape_fn(shape, |index| {
        let [c, x, y, z] = [0, 1, 2, 3].map(|axis| index.slice().get(axis).map_or(0.0, |&i| i as f64));
        let smooth =
            wave(0.21 * x + 0.13 * y + c) * wave(0.17 * z + 0.05 * x + 1.0) + 0.3 * wave(0.4 * y - 0.3 * z + 0.02 * x);
        let front = if x + 0.6 * y + 0.3 * z > 25.0 { 1.5 } else { 0.0 };
        T::from_f64((1.0 + c) * (smooth + front + 1e-3 * random.f64()) + 2.0 * c)
    })
}

/// Three components without divergence: the one along each axis does not vary along it, up to a shared wave.
pub fn solenoidal(shape: [usize; 3]) -> ArrayD<f32> {
    let mut random = fastrand::Rng::with_seed(3);
    let modes: Vec<_> = (0..24).map(|_| [(); 7].map(|()| random.f64() - 0.5)).collect();
    ArrayD::from_shape_fn(IxDyn(&[3, shape[0], shape[1], shape[2]]), |index| {
        let (c, at) = (index[0], [1, 2, 3].map(|axis| index[axis] as f64));
        let term = |mode: &[f64; 7]| {
            let (k, a) = (&mode[..3], &mode[3..6]);
            (k[(c + 1) % 3] * a[(c + 2) % 3] - k[(c + 2) % 3] * a[(c + 1) % 3])
                * wave(k[0] * at[0] + k[1] * at[1] + k[2] * at[2] + 9.0 * mode[6])
        };
        modes.iter().map(term).sum::<f64>() as f32
    })
}

/// A flow with land, a few NaNs and infinities, and zeros.
pub fn masked<T: Element>(shape: &[usize]) -> ArrayD<T> {
    let mut field = flow::<T>(shape);
    for (nth, (index, value)) in field.indexed_iter_mut().enumerate() {
        let (first, last) = (index[1], index[index.ndim() - 1]);
        *value = match nth % 997 {
            _ if 2 * first + last < 19 => T::from_f64(1e35),
            _ if first > 12 && last % 16 < 5 => T::from_f64(0.0),
            5 => T::with_bits(T::from_f64(f64::NAN).bits() | nth as u64 & 0xff),
            6 => T::from_f64(f64::NEG_INFINITY),
            7 => T::from_f64(-0.0),
            _ => *value,
        };
    }
    field
}

pub fn compress<T: Element>(field: &ArrayD<T>, options: &Options) -> Vec<u8> {
    compressor().compress(&Field::stacked(field.view()).unwrap(), options).unwrap()
}

pub fn blank<T: Element>(components: usize, shape: &[usize]) -> ArrayD<T> {
    ArrayD::from_elem([&[components], shape].concat(), T::from_f64(-77.0))
}

pub fn decompress<T: Element>(stream: &[u8]) -> ArrayD<T> {
    let info = StreamInfo::read(stream).unwrap();
    let mut field = blank(info.components.len(), &info.shape);
    compressor().decompress(stream, &mut FieldMut::stacked(field.view_mut()).unwrap()).unwrap();
    field
}

pub fn bits<T: Element>(field: ArrayViewD<T>) -> Vec<u64> {
    field.iter().map(|value| value.bits()).collect()
}

/// Whether `|a - b| <= bound` in exact arithmetic, by Knuth's error-free sum.
fn within(a: f64, b: f64, bound: f64) -> bool {
    let difference = a - b;
    let virtual_b = a - difference;
    let lost = (a - (difference + virtual_b)) + (virtual_b - b);
    difference.abs() < bound || difference.abs() == bound && (lost == 0.0 || (lost < 0.0) != (difference < 0.0))
}

/// Checks every promise about decoded values, without help from the stream.
pub fn check<T: Element>(original: &ArrayD<T>, decoded: &ArrayD<T>, options: &Options) {
    let fill = options.fill.map_or(f64::NAN, |fill| T::from_f64(fill).into());
    for (original, decoded) in original.axis_iter(Axis(0)).zip(decoded.axis_iter(Axis(0))) {
        let ordinary = original.iter().map(|&value| value.into()).filter(|&value| !is_special(value, fill));
        let (min, max) = ordinary
            .fold((f64::INFINITY, f64::NEG_INFINITY), |(min, max), value: f64| (min.min(value), max.max(value)));
        for (nth, (&a, &b)) in original.iter().zip(&decoded).enumerate() {
            let (was, is): (f64, f64) = (a.into(), b.into());
            let kept = match options.bound {
                _ if is_special(was, fill) => a.bits() == b.bits(),
                _ if !(min..=max).contains(&is) || is == fill => false,
                Bound::Absolute(bound) => within(was, is, bound),
                Bound::Relative(share) => within(was, is, 2.0 * (share * (0.5 * max - 0.5 * min))),
                Bound::Pointwise(share) => {
                    within(was, is, share * was.abs()) && (was < 0.0, was > 0.0) == (is < 0.0, is > 0.0)
                }
                Bound::Lossless => a.bits() == b.bits(),
                Bound::Psnr(_) | Bound::Size(_) | Bound::Ratio(_) => true,
            };
            assert!(kept, "cell {nth}: {a:?} became {b:?} under {options:?}");
        }
    }
}

/// Compresses, decodes and checks. Returns the stream.
pub fn round_trip<T: Element>(field: &ArrayD<T>, options: &Options) -> Vec<u8> {
    let (stream, bytes) = (compress(field, options), field.len() * size_of::<T>());
    assert!(stream.len() <= bytes + bytes / 100 + 512, "{bytes} bytes became {}", stream.len());
    check(field, &decompress(&stream), options);
    stream
}
