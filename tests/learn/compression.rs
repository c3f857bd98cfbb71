use eddypack::autoencoder::{Kind, Training, explain, round_trip};
use eddypack::nn::networks::Loaded;
use eddypack::nn::{Engine, Unary};
use eddypack::{
    Bound, Codec, Compressor, ErrorKind, Execution, Field, FieldMut, Model, Options, Region, StreamInfo, UseModel,
};
use ndarray::{Array4, ArrayView4, ShapeBuilder, s};

use crate::flows::*;
use crate::gradients::*;

pub fn compressor() -> Compressor {
    Compressor::new(Execution::default()).unwrap()
}

/// Reads with one thread, whatever wrote.
pub fn reader_of(model: &Model) -> Compressor {
    let mut reader = Compressor::new(Execution { threads: Some(1), ..Execution::default() }).unwrap();
    reader.add_model(model.clone());
    reader
}

pub fn with(model: &Model, bound: Bound, apart: bool, always: bool) -> Options {
    Options { model: Some(UseModel { model: model.clone(), apart, always }), ..Options::new(bound) }
}

fn compress(array: ArrayView4<f32>, options: &Options) -> Vec<u8> {
    compressor().compress(&Field::new(array).unwrap(), options).unwrap()
}

fn decode_within(model: &Model, stream: &[u8], original: ArrayView4<f32>, bound: f32) -> Array4<f32> {
    let mut decoded = Array4::<f32>::zeros(original.raw_dim());
    reader_of(model).decompress(stream, &mut FieldMut::new(decoded.view_mut()).unwrap()).unwrap();
    assert!(decoded.iter().zip(original).all(|(a, b)| a.to_bits() == b.to_bits() || (a - b).abs() <= bound));
    decoded
}

fn mse(a: ArrayView4<f32>, b: ArrayView4<f32>) -> f32 {
    (&a - &b).pow2().mean().unwrap()
}

#[test]
fn a_refiner_raises_the_ratio_of_a_flow_that_it_has_not_seen() {
    let (flow, bound) = (FLOWS[1].view(), Bound::Relative(1e-2));
    let (plain, refined) = (compress(flow, &bound.into()), compress(flow, &with(&REFINER, bound, true, false)));
    assert!((refined.len() as f64) < 0.98 * plain.len() as f64, "{} against {}", refined.len(), plain.len());

    let (mut reader, mut decoded) = (compressor(), Array4::<f32>::zeros(flow.raw_dim()));
    let error = reader.decompress(&refined, &mut FieldMut::new(decoded.view_mut()).unwrap()).unwrap_err();
    assert!(error.kind() == ErrorKind::NotFound && error.to_string().contains(&REFINER.id().to_string()));
    reader.add_model(Model::from_bytes(&REFINER.to_bytes()).unwrap());
    reader.decompress(&refined, &mut FieldMut::new(decoded.view_mut()).unwrap()).unwrap();

    let carried = compress(flow, &with(&REFINER, bound, false, true));
    let info = StreamInfo::read(&carried).unwrap();
    assert_eq!(decode_within(&AUTOENCODER, &carried, flow, info.max_error() as f32), decoded);
    assert!(info.model.unwrap().id == REFINER.id() && carried.len() > refined.len() + 2000);
}

#[test]
fn mending_the_misses_keeps_what_lambda_gains() {
    let flow = FLOWS[1].view();
    for bound in [Bound::Relative(1e-2), Bound::Ratio(100.0)] {
        let [plain, refined] = [bound.into(), with(&PHYSICS_REFINER, bound, true, true)].map(|options| {
            let stream = compress(flow, &options);
            let most = StreamInfo::read(&stream).unwrap().max_error() as f32;
            let decoded = decode_within(&PHYSICS_REFINER, &stream, flow, most * 1.000001);
            let divergence = &decoded.slice(s![0, 2.., 1..47, 1..47]) - &decoded.slice(s![0, ..46, 1..47, 1..47])
                + (&decoded.slice(s![1, 1..47, 2.., 1..47]) - &decoded.slice(s![1, 1..47, ..46, 1..47]))
                + (&decoded.slice(s![2, 1..47, 1..47, 2..]) - &decoded.slice(s![2, 1..47, 1..47, ..46]));
            divergence.pow2().sum()
        });
        assert!(refined < plain / 5.0, "{bound:?}: {refined} against {plain}");
    }
}

#[test]
fn a_model_that_does_not_help_is_left_out() {
    let noise = Array4::from_shape_vec([3, 20, 20, 20], noise(24000, 1)).unwrap();
    for bound in [Bound::Absolute(0.01), Bound::Lossless, Bound::Pointwise(0.1), Bound::Ratio(30.0)] {
        assert_eq!(compress(noise.view(), &with(&REFINER, bound, false, false)), compress(noise.view(), &bound.into()));
    }
    let (one, bound) = (FLOWS[1].slice(s![..1, .., .., ..]), Bound::Relative(1e-3));
    assert_eq!(compress(one, &with(&AUTOENCODER, bound, false, false)), compress(one, &bound.into()));
}

/// Odd extents, the first axis fastest, missing cells and a uniform part.
fn awkward(components: usize) -> Array4<f32> {
    Array4::from_shape_fn([components, 37, 9, 43].f(), |(c, i, j, k)| match (i, j, k) {
        (3..6, 2, 30..) => f32::NAN,
        (_, _, ..22) if i > 17 => 0.25,
        _ => FLOWS[1][[c, i, j, k]],
    })
}

#[test]
fn the_bound_holds_on_awkward_fields() {
    let whole =
        trained(Training { crop: 8, ..Training::new(Kind::Autoencoder) }, 2, &Field::new(FLOWS[0].view()).unwrap());
    let scalar = trained(small_refiner(), 20, &Field::new(FLOWS[0].slice(s![0, .., .., ..])).unwrap());
    for model in [&REFINER, &PHYSICS_REFINER, &AUTOENCODER, &whole, &scalar] {
        let field = awkward(model.architecture().components());
        for bound in [0.3, 1e-2, 1e-5] {
            let stream = compress(field.view(), &with(model, Bound::Absolute(bound), true, true));
            assert!(StreamInfo::read(&stream).unwrap().model.is_some(), "{model:?} at {bound}");
            decode_within(model, &stream, field.view(), bound as f32);
        }
    }
}

#[test]
fn each_chunk_decodes_alone() {
    let long = Array4::from_shape_fn([1, 8, 33, 8500], |(c, i, j, k)| FLOWS[1][[c, i, j, k % 48]]);
    let stream = compress(long.view(), &with(&AUTOENCODER, Bound::Absolute(0.05), false, true));
    assert!(StreamInfo::read(&stream).unwrap().chunks > 1);
    let mut part = Array4::<f32>::zeros([1, 3, 4, 50]);
    compressor()
        .decompress_region(
            &stream,
            &Region::new(&[2, 29, 8450], &[3, 4, 50]),
            &mut FieldMut::new(part.view_mut()).unwrap(),
        )
        .unwrap();
    assert!(part.iter().zip(long.slice(s![.., 2..5, 29.., 8450..])).all(|(a, b)| (a - b).abs() <= 0.05));
}

#[test]
fn an_autoencoder_alone_stores_only_its_latent() {
    let flow = FLOWS[1].slice(s![..1, .., .., ..]);
    let stream = compress(flow, &with(&AUTOENCODER, Bound::Relative(1.0), false, false));
    let info = StreamInfo::read(&stream).unwrap();
    let model = info.model.unwrap();
    assert!(
        info.stream_bytes < model.decoder_bytes + model.latent_bytes + 200
            && 64 * model.latent_bytes < info.field_bytes() / 3
    );
    let decoded = decode_within(&REFINER, &stream, flow, info.max_error() as f32 * 1.000001);
    assert!(mse(decoded.view(), flow) < 0.6 * flow.var(0.0), "{} of {}", mse(decoded.view(), flow), flow.var(0.0));
    let direct = round_trip(&AUTOENCODER, &Field::new(flow).unwrap(), &Execution::default()).unwrap();
    assert_close(decoded.as_slice().unwrap(), direct.host(), 1e-2, "the codec's field");
}

#[test]
fn an_autoencoder_is_a_reference_for_the_predictor() {
    // The decoder's own output is the one field that it predicts well.
    let flow = FLOWS[1].slice(s![..1, .., .., ..]);
    let once = compress(flow, &with(&AUTOENCODER, Bound::Relative(1.0), false, false));
    let (field, bound) = (decode_within(&AUTOENCODER, &once, flow, 100.0), Bound::Absolute(1e-3));
    let guided = StreamInfo::read(&compress(field.view(), &with(&AUTOENCODER, bound, true, true))).unwrap();
    let plain = compress(field.view(), &Options { codec: Some(Codec::Predictor), ..Options::new(bound) });
    assert!(((guided.stream_bytes - guided.model.unwrap().latent_bytes) as f64) < 0.97 * plain.len() as f64);
}

#[test]
fn unsuitable_models_are_refused_by_name() {
    let refusal = |model: &Model, field: ArrayView4<f32>| {
        compressor()
            .compress(&Field::new(field).unwrap(), &with(model, Bound::Relative(1e-2), false, false))
            .unwrap_err()
            .to_string()
    };
    let message = refusal(&REFINER, FLOWS[1].slice(s![..2, .., .., ..]));
    assert_eq!(message, format!("refiner {} was made for 3 component(s), but the field has 2", REFINER.id()));
    let decoder = Model::from_bytes(AUTOENCODER.decoder_bytes()).unwrap();
    assert_eq!(decoder.id(), AUTOENCODER.id());
    assert!(refusal(&decoder, FLOWS[1].slice(s![..1, .., .., ..])).contains("only a decoder"));

    let (file, mut bytes) = (tempfile::NamedTempFile::new().unwrap(), REFINER.to_bytes());
    *bytes.last_mut().unwrap() ^= 1;
    std::fs::write(&file, bytes).unwrap();
    let error = Model::read(&file).unwrap_err();
    assert!(error.kind() == ErrorKind::Corrupt && error.to_string().starts_with(file.path().to_str().unwrap()));
}

#[test]
fn inference_gives_the_same_bits_on_every_device_and_in_slabs() {
    let limited = |scratch_limit, baseline_simd| {
        Engine::cpu(&Execution { scratch_limit, baseline_simd, ..Execution::default() }).unwrap()
    };
    let run = |engine: &Engine, model: &Model| {
        let (loaded, components) = (Loaded::new(model, engine).unwrap(), model.architecture().components());
        let x = noisy(engine, &[1, 29, 8, 15, components], 1).map(Unary::Affine(3.0, 0.0)).unwrap();
        let result = match model.architecture().is_refiner() {
            true => loaded.correction(&x),
            false => loaded.decode(&loaded.encode(&x.field().unwrap(), None).unwrap()),
        };
        result.unwrap().to_vec().unwrap().into_iter().map(f32::to_bits).collect::<Vec<_>>()
    };
    for model in [&*REFINER, &AUTOENCODER] {
        let expected = run(&cpu_engine(), model);
        let slabs = model.architecture().is_refiner().then(|| limited(Some(1_000_000), false));
        for engine in [limited(None, true)].into_iter().chain(slabs).chain(gpu_engine()) {
            assert!(run(&engine, model) == expected, "{model:?}");
        }
    }
}

#[test]
fn heat_follows_the_decoded_component() {
    let flow = FLOWS[1].slice(s![.., ..24, ..21, ..24]);
    let explanation = explain(&AUTOENCODER, &Field::new(flow).unwrap(), &Execution::default()).unwrap();
    assert_eq!(explanation.heatmaps.shape(), [1, 24, 21, 24, 3]);
    // The score is linear in the last hidden layer, so the map is near the positive part of its own component.
    let mean = AUTOENCODER.constants().per_channel[0];
    let positive: Vec<_> = explanation.decoded.host().iter().map(|x| (x - mean).max(0.0)).collect();
    let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
    let heat = explanation.heatmaps.host();
    assert!(
        heat.iter().all(|&h| h >= 0.0)
            && dot(heat, &positive) > 0.9 * (dot(heat, heat) * dot(&positive, &positive)).sqrt()
    );
}

/// A copy of a box of the unseen flow, with its components interleaved.
pub fn on(engine: &Engine, [components, a, b, c]: [usize; 4]) -> eddypack::nn::Tensor {
    let values = FLOWS[1].slice(s![..components, ..a, ..b, ..c]).permuted_axes([1, 2, 3, 0]);
    engine.tensor(&[1, a, b, c, components], &values.iter().copied().collect::<Vec<_>>()).unwrap()
}

#[test]
fn the_gpu_writes_and_reads_the_same_streams() {
    let Some(gpu) = gpu_engine() else { return };
    for (model, share) in [(&REFINER, 1e-2), (&PHYSICS_REFINER, 1e-2), (&AUTOENCODER, 1e-3), (&AUTOENCODER, 1.0)] {
        let [on_cpu, on_gpu] = [&cpu_engine(), &gpu].map(|engine| {
            let (field, options) = (
                on(engine, [model.architecture().components(), 12, 15, 37]),
                with(model, Bound::Relative(share), true, true),
            );
            let (stream, mut decoded) = (
                compressor().compress(&field.field().unwrap(), &options).unwrap(),
                engine.zeros(field.shape()).unwrap(),
            );
            reader_of(model).decompress(&stream, &mut decoded.field_mut().unwrap()).unwrap();
            assert!(StreamInfo::read(&stream).unwrap().model.is_some());
            (stream, decoded.to_vec().unwrap())
        });
        assert!(on_cpu == on_gpu, "{model:?} at {share}");
    }
}
