//! Models, streams and training states that every later release must open. The files in `golden` are never rewritten.

use std::path::{Path, PathBuf};

use eddypack::autoencoder::{Loss, Trainer, Training, round_trip};
use eddypack::checkpoint::{ArrayMut, Checkpoint};
use eddypack::comm::Comm;
use eddypack::nn::networks::{Architecture, Constants, Loaded, Network};
use eddypack::nn::{Engine, Tensor};
use eddypack::{Bound, Execution, Model, StreamInfo};
use ndarray::Array4;

use crate::compression::{compressor, reader_of, with};
use crate::flows::*;
use crate::gradients::*;
use crate::networks::pattern;
use crate::operations::engines;

fn path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/learn/golden").join(name)
}

/// With `EDDYPACK_ADD_GOLDEN` set, this first makes a file that does not exist.
fn stored(name: &str, make: impl FnOnce() -> Vec<u8>) -> Vec<u8> {
    if std::env::var_os("EDDYPACK_ADD_GOLDEN").is_some() && !path(name).exists() {
        std::fs::write(path(name), make()).unwrap();
    }
    std::fs::read(path(name)).unwrap()
}

/// For files that are mostly zeros.
fn stored_packed(name: &str, make: impl FnOnce() -> Vec<u8>) -> Vec<u8> {
    zstd::decode_all(&stored(name, || zstd::encode_all(&make()[..], 19).unwrap())[..]).unwrap()
}

fn checksum(tensor: &Tensor) -> String {
    format!("{:08x}", crc32fast::hash(bytemuck::cast_slice(&tensor.to_vec().unwrap())))
}

#[track_caller]
fn assert_stored(name: &str, found: String) {
    assert_eq!(String::from_utf8(stored(name, || format!("{found}\n").into())).unwrap().trim_end(), found, "{name}");
}

/// Smooth, with a little noise, and without a maths library.
fn field(engine: &Engine, components: usize) -> Tensor {
    let wave = |x: usize| (x % 24) as f32 * (24 - x % 24) as f32 / 72.0 - 1.0;
    // A stream of the baseline must have room for its decoder.
    let length = if components == 1 { 131 } else { 19 };
    let noise = pattern(9 * 8 * length * components, 0, 0.03);
    let values = ndarray::indices([9, 8, length, components]).into_iter().zip(noise);
    let values = values.map(|((i, j, k, c), noise)| wave(i + 2 * j + 7 * c) * wave(k + j + 5 * c) + noise);
    engine.tensor(&[1, 9, 8, length, components], &values.collect::<Vec<_>>()).unwrap()
}

/// One weight in a hundred is set beside the interpolating ones, so that the file packs small.
fn sparse_autoencoder(name: &str, components: usize, residual_blocks: usize) -> Model {
    let bytes = stored_packed(name, || {
        let (architecture, engine) = (Architecture::Autoencoder { components, residual_blocks }, cpu_engine());
        let ((network, mut parameters), mut random) =
            (Network::new(architecture, 0, &engine).unwrap(), fastrand::Rng::with_seed(1));
        network.start_interpolating(&mut parameters).unwrap();
        let thin = |&weight: &f32| match random.usize(..100) {
            0 => weight + 0.04 * (random.f32() - 0.5),
            _ if weight.abs() > 0.05 => weight,
            _ => 0.0,
        };
        let weights: Vec<_> = parameters.flat().host().iter().map(thin).collect();
        parameters.set_flat(engine.tensor(&[weights.len()], &weights).unwrap()).unwrap();
        let per_channel = [0.1, -0.05, 0.2][..components].to_vec();
        let constants = Constants { coarsening: 1.0, deviation: 0.7, latent_step: 1.0, fix_step: 1.0, per_channel };
        network.freeze(&parameters, constants, &vec![2.0; network.input_channels()]).unwrap().to_bytes()
    });
    Model::from_bytes(&bytes).unwrap()
}

/// Checks `name.eddy` against its field, and its decode on each device against `name.crc`.
fn open_stream(name: &str, model: &Model, bound: Bound, apart: bool) -> StreamInfo {
    let original = field(&cpu_engine(), model.architecture().components());
    let stream = stored(&format!("{name}.eddy"), || {
        compressor().compress(&original.field().unwrap(), &with(model, bound, apart, true)).unwrap()
    });
    let info = StreamInfo::read(&stream).unwrap();
    assert_eq!(info.model.unwrap().id, model.id());
    for engine in engines() {
        let (mut reader, mut decoded) =
            (if apart { reader_of(model) } else { compressor() }, engine.zeros(original.shape()).unwrap());
        reader.decompress(&stream, &mut decoded.field_mut().unwrap()).unwrap();
        let errors = decoded.to_vec().unwrap().into_iter().zip(original.host()).map(|(a, b)| (a - b).abs());
        assert!(errors.fold(0.0, f32::max) <= info.max_error() as f32, "{name}");
        assert_stored(&format!("{name}.crc"), checksum(&decoded));
    }
    info
}

/// The expected bits come from NumPy, following the steps in `docs/autoencoder.md`.
#[test]
fn a_refiner_of_format_1_keeps_its_hash_and_its_bits() {
    let model = Model::read(path("refiner-1.safetensors")).unwrap();
    assert_eq!(model.id().to_string(), "695e4508a218fa3b32a952923b052244");
    for engine in engines() {
        let field = engine.tensor(&[1, 5, 4, 6, 3], &pattern(360, 0, 1.0)).unwrap();
        let correction = Loaded::new(&model, &engine).unwrap().correction(&field).unwrap();
        assert!(
            bytemuck::cast_slice::<f32, u8>(&correction.to_vec().unwrap()) == include_bytes!("golden/correction-1.f32")
        );
    }
}

#[test]
fn autoencoders_of_format_1_and_their_streams_open() {
    for (name, components, residual_blocks) in [("autoencoder-1", 3, 0), ("baseline-1", 1, 2)] {
        let model = sparse_autoencoder(&format!("{name}.safetensors.zst"), components, residual_blocks);
        for engine in engines() {
            let through = round_trip(&model, &field(&engine, components).field().unwrap(), &Execution::default());
            assert_stored(&format!("{name}.crc"), format!("{} {}", model.id(), checksum(&through.unwrap())));
        }
        // The smaller decoder travels in its streams.
        let apart = components == 3;
        let bounded = open_stream(&format!("{name}-bounded"), &model, Bound::Absolute(0.01), apart);
        assert!(bounded.tiles.predictor > 0 && bounded.max_error() <= 0.01);
        assert_eq!(open_stream(&format!("{name}-latent"), &model, Bound::Relative(1.0), apart).tiles.predictor, 0);
    }
}

#[test]
fn a_training_state_of_format_1_goes_on_and_gives_its_model() {
    let loss = Loss { lambda: 0.1, ..Loss::default() };
    let training = Training { width: 2, crop: 8, loss, ..small_refiner() };
    let state = stored("training-1.state", || {
        let mut trainer = trainer(training.clone(), &field(&cpu_engine(), 3).field().unwrap());
        (0..30).for_each(|_| assert!(trainer.step().is_ok()));
        trainer.state().unwrap().unwrap()
    });
    let restored = || {
        let mut trainer = Trainer::new(training.clone(), Execution::default(), Comm::single()).unwrap();
        trainer.restore(&state).map(|()| trainer).unwrap()
    };
    let model = stored("physics-refiner-1.safetensors", || restored().model().unwrap().unwrap().to_bytes());
    let model = Model::from_bytes(&model).unwrap();
    assert!(model.constants().fix_step < 1.0);
    assert!(open_stream("physics-refiner-1", &model, Bound::Absolute(0.02), false).tiles.transform > 0);
    for engine in engines() {
        let mut trainer = restored();
        trainer.add(&field(&engine, 3).field().unwrap()).unwrap();
        assert!(trainer.state().unwrap().unwrap() == state && trainer.model().unwrap().unwrap() == model);
        assert!(trainer.step().unwrap().total > 0.0 && trainer.steps() == 31);
    }
}

#[test]
fn a_checkpoint_of_version_1_finds_its_model() {
    let mut checkpoint = Checkpoint::open(&path("checkpoint-1")).unwrap();
    checkpoint.verify().unwrap();
    assert!(checkpoint.manifest().fields["velocity"].model.is_some());
    let mut velocity = Array4::<f32>::zeros([3, 48, 48, 48]);
    let mut target = ArrayMut::new(velocity.view_mut()).unwrap();
    checkpoint.read("velocity", &[0; 3], &mut target, Execution::default()).unwrap();
    let values = cpu_engine().tensor(&[velocity.len()], velocity.as_slice().unwrap()).unwrap();
    assert_stored("checkpoint-1.crc", checksum(&values));
    for engine in engines().skip(1) {
        let mut decoded = engine.zeros(&[1, 48, 48, 48, 3]).unwrap();
        let mut field = decoded.field_mut().unwrap();
        checkpoint.read("velocity", &[0; 3], &mut (&mut field).into(), Execution::default()).unwrap();
        assert!(decoded.to_vec().unwrap().iter().eq(velocity.view().permuted_axes([1, 2, 3, 0])));
    }
}
