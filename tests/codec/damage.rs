//! Bad streams and bad arguments get an error that names the cause, and change nothing.

use eddypack::{Bound, Compressor, ErrorKind, Execution, Field, FieldMut, Options, StreamInfo};
use ndarray::ArrayD;

use crate::common;
use crate::devices::OnGpu;
use crate::fields::*;

const PREAMBLE: usize = 22;

fn refusal(compressor: &mut Compressor, stream: &[u8], like: &ArrayD<f32>) -> eddypack::Error {
    let mut field = like.mapv(|_| 3f32);
    let error = compressor.decompress(stream, &mut FieldMut::stacked(field.view_mut()).unwrap()).unwrap_err();
    assert!(field.iter().all(|&value| value == 3.0), "the field was written despite: {error}");
    error
}

#[test]
fn every_truncation_and_every_damaged_byte_is_noticed() {
    let (field, mut compressor) = (flow::<f32>(&[2, 9, 10, 11]), compressor());
    let stream = compress(&field, &Bound::Relative(1e-2).into());
    for at in 0..stream.len() {
        assert!(refusal(&mut compressor, &stream[..at], &field).to_string().contains("truncated"));
        let mut damaged = stream.clone();
        damaged[at] ^= 1 << (at % 8);
        let expected = if (4..6).contains(&at) { ErrorKind::NewerFormat } else { ErrorKind::Corrupt };
        assert_eq!(refusal(&mut compressor, &damaged, &field).kind(), expected, "byte {at}");
        assert!(compressor.verify(&damaged).is_err());
    }
    assert_eq!(compressor.verify(&[&stream[..], b"padding"].concat()).unwrap().stream_bytes, stream.len() as u64);
}

fn chunk_bytes(stream: &[u8]) -> usize {
    stream[6..12].iter().rfold(0, |sum, &byte| sum << 8 | usize::from(byte))
}

/// Gives a changed stream of one chunk the checksums that it needs, as `docs/format.md` places them.
fn reseal(original: &[u8], stream: &mut [u8]) {
    let (chunk, last) = (PREAMBLE..PREAMBLE + chunk_bytes(original), stream.len() - 8);
    let tail = |stream: &[u8]| u64::from_le_bytes(stream[last..].try_into().unwrap());
    let shift =
        (25..=32).find(|shift| (tail(original) >> shift) as u32 == crc32fast::hash(&original[chunk.clone()])).unwrap();
    let sealed = tail(stream) & ((1 << shift) - 1) | u64::from(crc32fast::hash(&stream[chunk.clone()])) << shift;
    stream[last..].copy_from_slice(&sealed.to_le_bytes());
    let checksum = crc32fast::hash(&[&stream[..PREAMBLE - 4], &stream[chunk.end..]].concat());
    stream[PREAMBLE - 4..PREAMBLE].copy_from_slice(&checksum.to_le_bytes());
}

/// Streams whose checksums vouch for damage may decode to anything, but must stay within their memory and time.
fn fuzz(rounds: usize, mut decode: impl FnMut(&[u8], &ArrayD<f32>) -> eddypack::Result<()>) {
    let rounds = rounds * std::env::var("EDDYPACK_FUZZ").map_or(1, |factor| factor.parse().unwrap());
    let mut requests =
        CODECS.map(|codec| (masked::<f32>(&[3, 7, 34, 9]), with_codec(Bound::Relative(1e-3), codec))).to_vec();
    requests.push((solenoidal([10, 11, 35]), with_codec(Bound::Relative(1e-3), eddypack::Codec::Transform)));
    requests.extend([Bound::Lossless, Bound::Pointwise(1e-2)].map(|bound| (masked(&[2, 40, 33]), bound.into())));
    let (mut random, mut decoded) = (fastrand::Rng::with_seed(5), 0);
    for (field, options) in &requests {
        let original = compress(field, options);
        for round in 0..rounds {
            let (mut stream, directory) = (original.clone(), PREAMBLE + chunk_bytes(&original));
            for _ in 0..random.usize(1..4) {
                stream[random.usize(if round % 2 == 0 { PREAMBLE..directory } else { directory..original.len() })] ^=
                    1 << random.u32(..8);
            }
            reseal(&original, &mut stream);
            match decode(&stream, field) {
                Ok(()) => decoded += 1,
                Err(error) => {
                    assert!(matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::InvalidArgument), "{error}")
                }
            }
        }
    }
    assert!(decoded >= requests.len() * rounds / 2, "only {decoded} damaged streams reached the kernels");
}

#[test]
fn the_cpu_decoder_survives_damage_that_passes_the_checksums() {
    let mut compressor = Compressor::new(Execution { threads: Some(1), ..Execution::default() }).unwrap();
    fuzz(200, |stream, like| compressor.decompress(stream, &mut FieldMut::stacked(like.clone().view_mut())?));
}

#[test]
fn the_gpu_decoder_survives_damage_that_passes_the_checksums() {
    let Some(gpu) = common::gpu() else { return };
    let mut compressor = compressor();
    fuzz(4, |stream, like| compressor.decompress(stream, &mut OnGpu::new(&gpu, like).field()));
}

#[test]
fn a_header_that_claims_an_absurd_size_is_refused_at_once() {
    // f32, C order, three dimensions, one component; then the first extent, as a long Golomb code.
    for (zeros, cause) in [(45, "2^40"), (25, "damaged")] {
        let (start, two_ones, axes) = (0b111000u128, 1 | 1 << 7, 1 << 2 | 2 << 4);
        let bits = start | 1 << (6 + zeros) | (two_ones | axes << 14) << (13 + 2 * zeros);
        let directory = bits.to_le_bytes();
        let head = [&b"\x89EDY\x01\0"[..], &[0; 6], &[16, 0, 0, 0, 0, 0]].concat();
        let stream =
            [&head[..], &crc32fast::hash(&[&head[..], &directory].concat()).to_le_bytes(), &directory].concat();
        let error = StreamInfo::read(&stream).unwrap_err();
        assert!(error.kind() == ErrorKind::Corrupt && error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn bad_requests_name_their_cause() {
    let (field, mut compressor) = (flow::<f32>(&[2, 20, 20, 20]), compressor());
    let view = Field::stacked(field.view()).unwrap();
    let reversed =
        Options { ranges: Some(vec![eddypack::codec::Range { min: 1.0, max: 0.0 }; 2]), ..Bound::Relative(0.1).into() };
    for (options, cause) in [
        (Bound::Absolute(-1.0).into(), "negative"),
        (Bound::Relative(f64::NAN).into(), "NaN"),
        (reversed, "range"),
        (Bound::Size(9).into(), "9 bytes"),
    ] {
        let error = compressor.compress(&view, &options).unwrap_err();
        assert!(error.kind() == ErrorKind::InvalidArgument && error.to_string().contains(cause), "{error}");
    }
    let (stream, mut short) = (compress(&field, &Bound::Relative(1e-3).into()), [9; 100]);
    let error = compressor.compress_into(&view, &Bound::Relative(1e-3).into(), short[..].as_mut().into()).unwrap_err();
    assert_eq!((error.kind(), short), (ErrorKind::BufferTooSmall { needed: stream.len() }, [9; 100]));
    assert!(refusal(&mut compressor, &stream, &flow(&[2, 20, 20, 21])).to_string().contains("[20, 20, 21]"));

    let mut cramped = Compressor::new(Execution { scratch_limit: Some(1000), ..Execution::default() }).unwrap();
    let error = cramped.compress(&view, &Bound::Relative(1e-3).into()).unwrap_err();
    assert!(error.kind() == ErrorKind::OutOfMemory && error.to_string().contains("scratch"), "{error}");
}
