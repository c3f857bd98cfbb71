//! Streams that every later release must decode to the same bits. The files in `tests/golden` are never rewritten.

use std::path::PathBuf;

use eddypack::{Bound, Codec, Effort, Element, Model, Options, StreamInfo, UseModel};
use ndarray::ArrayD;

use crate::common;
use crate::devices::OnGpu;
use crate::fields::*;

/// Checks the stream `name.eddy` against its field, and its decode against the checksum in `name.crc`.
/// With `EDDYPACK_ADD_GOLDEN` set, it first writes those that do not exist.
fn open<T: Element>(name: &str, field: ArrayD<T>, options: Options) -> StreamInfo {
    let path = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/golden").join(name);
    let checksum =
        |decoded: &ArrayD<T>| format!("{:08x}\n", crc32fast::hash(bytemuck::cast_slice(decoded.as_slice().unwrap())));
    if std::env::var_os("EDDYPACK_ADD_GOLDEN").is_some() && !path.with_extension("eddy").exists() {
        let stream = compress(&field, &options);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path.with_extension("crc"), checksum(&decompress(&stream))).unwrap();
        std::fs::write(path.with_extension("eddy"), stream).unwrap();
    }
    let stream = std::fs::read(path.with_extension("eddy")).unwrap();
    let (decoded, expected) = (decompress::<T>(&stream), std::fs::read_to_string(path.with_extension("crc")).unwrap());
    check(&field, &decoded, &options);
    assert_eq!(checksum(&decoded), expected, "{name} on the CPU");
    if let Some(gpu) = common::gpu() {
        let target = OnGpu::new(&gpu, &field);
        compressor().decompress(&stream, &mut target.field()).unwrap();
        assert_eq!(checksum(&target.fetch(&gpu)), expected, "{name} on the GPU");
    }
    StreamInfo::read(&stream).unwrap()
}

#[test]
fn format_1_streams_open() {
    let by = |codec| with_codec(Bound::Relative(1e-3), codec);
    assert!(open("1-predictor", flow::<f32>(&[3, 12, 34, 25]), by(Codec::Predictor)).tiles.predictor > 0);
    assert!(open("1-interpolation", masked::<f32>(&[2, 17, 34, 25]), by(Codec::Interpolation)).tiles.interpolation > 0);
    assert!(open("1-transform", solenoidal([20, 35, 21]), by(Codec::Transform)).tiles.transform > 0);
    let model = Model::from_bytes(include_bytes!("../learn/golden/refiner-1.safetensors")).unwrap();
    let refined = Options { model: Some(UseModel { model, apart: false, always: true }), ..by(Codec::Transform) };
    assert!(open("1-refiner", solenoidal([12, 14, 13]), refined).model.is_some());
    open("1-transform-2d", flow::<f64>(&[1, 70, 45]), by(Codec::Transform));
    open("1-fastest-1d", flow::<f32>(&[1, 3001]), Options { effort: Effort::Fastest, ..Bound::Absolute(1e-2).into() });
    open("1-rewritable", masked::<f64>(&[1, 9, 8, 20]), Options { rewritable: true, ..Bound::Absolute(1e-8).into() });
    open("1-pointwise", masked::<f64>(&[1, 18, 9, 20]), Bound::Pointwise(1e-2).into());
    open("1-lossless", masked::<f64>(&[2, 18, 4, 20]), Bound::Lossless.into());
    assert!(open("1-verbatim", flow::<f32>(&[2, 3, 2]), Bound::Lossless.into()).tiles.stored > 0);
}
