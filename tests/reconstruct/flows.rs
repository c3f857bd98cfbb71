//! The flows, masks and weights that the fixtures were made with, and ways to run on them.
//!
//! The fixtures hold the results of an independent PyTorch implementation of each method.

use eddypack::comm::Comm;
use eddypack::nn::{Archive, Engine, Tensor};
use eddypack::reconstruct::{Method, Reconstructor, Sampling, Setup};
use eddypack::{Element, Execution, Field, FieldMut, Result};
use ndarray::{Array4, Array5, Axis};

pub const DT: f64 = 5e-4;

/// Between -1 and 1.
pub fn noise(name: &str, count: usize) -> Vec<f32> {
    let scramble = |x: u32| (x ^ x >> 16).wrapping_mul(0x45d9f3b);
    let bits = (0..count as u32)
        .map(|i| scramble(scramble(i.wrapping_mul(0x9e3779b1).wrapping_add(crc32fast::hash(name.as_bytes())))));
    bits.map(|x| ((x ^ x >> 16) >> 8) as f32 / (1 << 23) as f32 - 1.0).collect()
}

/// An oblique front over a wave: `[level, component, x, y, z]` of density, velocity and specific internal energy.
pub fn states([nx, ny, nz]: [usize; 3]) -> Array5<f32> {
    Array5::from_shape_fn([2, 5, nx, ny, nz], |(level, c, x, y, z)| {
        let ([x, y, z], t) = ([x, y, z].map(|i| (i as f64 + 0.5) / nx.max(ny).max(nz) as f64), level as f64 * DT);
        let (front, wave) = ((10.0 * (x + 0.5 * y - 0.3 * z - 0.6 - t)).tanh(), (4.0 * y + 3.0 * z - 2.0 * t).sin());
        [1.0 + 0.4 * front, 0.3 * front + 0.1 * wave, 0.2 * wave, 0.1 * front * wave, 2.5 + 0.6 * front + 0.2 * wave][c]
            as f32
    })
}

/// The same flow, with pressure as its last component.
pub fn flow(shape: [usize; 3]) -> Array5<f32> {
    let mut flow = states(shape);
    flow.lanes_mut(Axis(1)).into_iter().for_each(|mut cell| cell[4] *= 0.4 * cell[0]);
    flow
}

/// The fixtures' mask, with 15% of the cells known.
pub fn known(cells: usize) -> Vec<bool> {
    noise("mask", cells).into_iter().map(|x| x < -0.7).collect()
}

pub fn masked(full: &Array5<f32>) -> Array5<f32> {
    let (mut sparse, known) = (full.clone(), known(full.shape()[2..].iter().product()));
    sparse.iter_mut().zip(known.iter().cycle()).filter(|(_, known)| !**known).for_each(|(value, _)| *value = f32::NAN);
    sparse
}

/// The names, shapes and values of an archive's tensors, in the order of the names.
pub fn tensors(bytes: &[u8]) -> Vec<(String, Vec<usize>, Vec<f32>)> {
    let all = safetensors::SafeTensors::deserialize(bytes).unwrap().tensors().into_iter();
    let mut all: Vec<_> =
        all.map(|(name, t)| (name, t.shape().to_vec(), bytemuck::pod_collect_to_vec(t.data()))).collect();
    all.sort_by(|a, b| a.0.cmp(&b.0));
    all
}

/// An archive of the same tensors, with the fixtures' weights. They give outputs near 1.
pub fn with_fixture_weights(bytes: &[u8]) -> Archive {
    let mut archive = Archive::new("reconstruction", &());
    for (name, shape, values) in tensors(bytes) {
        let last = name.rsplit('.').next().unwrap();
        let is_output = |outputs| [5, 10].contains(&outputs) && last != "virtual";
        let matrix =
            |outputs, inputs: usize| ((3.0 / inputs as f32).sqrt() * if is_output(outputs) { 0.1 } else { 1.0 }, 0.0);
        let (scale, offset) = match (last, &shape[..]) {
            ("step_bias", _) => (1.0, -3.0),
            ("log_rate", _) => (1.0, 1.0),
            ("taps", _) => (0.5, 0.0),
            _ if name.starts_with("edge.") || name.starts_with("cell.") => (0.02, 0.0),
            ("skip", _) | (_, [_]) => (0.1, f32::from(last != "bias" || is_output(shape[0]))),
            (_, &[_, _, _, inputs, outputs]) => matrix(outputs, 14 * inputs),
            _ => matrix(shape[0], shape[1]),
        };
        archive.insert(
            &name,
            &shape,
            &noise(&name, values.len()).iter().map(|u| scale * u + offset).collect::<Vec<_>>(),
        );
    }
    archive
}

pub fn numbers(list: &serde_json::Value) -> Vec<f32> {
    serde_json::from_value(list.clone()).unwrap()
}

pub fn one_thread() -> Setup {
    Setup { execution: Execution { threads: Some(1), ..Execution::default() }, ..Setup::default() }
}

pub fn alone(setup: Setup) -> Reconstructor {
    Reconstructor::new(setup, &Comm::single()).unwrap()
}

pub fn fields<T: Element>(levels: &Array5<T>) -> Vec<Field<'_>> {
    levels.outer_iter().map(|level| Field::new(level).unwrap()).collect()
}

pub fn fields_mut<T: Element>(levels: &mut Array5<T>) -> Vec<FieldMut<'_>> {
    levels.outer_iter_mut().map(|level| FieldMut::new(level).unwrap()).collect()
}

pub fn sampled<T: Element>(reconstructor: &mut Reconstructor, full: &Array5<T>, sampling: Sampling) -> Array5<T> {
    let mut sparse = full.clone();
    for (full, mut sparse) in fields(full).iter().zip(fields_mut(&mut sparse)) {
        reconstructor.sample(full, &mut sparse, &sampling).unwrap();
    }
    sparse
}

pub fn rebuilt<T: Element>(
    reconstructor: &mut Reconstructor,
    method: impl Into<Method>,
    sparse: &Array5<T>,
) -> Result<Array5<T>> {
    let mut levels = sparse.clone();
    reconstructor.reconstruct(&method.into(), &mut fields_mut(&mut levels), DT, None).map(|()| levels)
}

/// The result of the default method, and its uncertainty.
pub fn with_uncertainty(reconstructor: &mut Reconstructor, sparse: &Array5<f32>) -> (Array5<f32>, Array4<f32>) {
    let (mut levels, mut errors) = (sparse.clone(), sparse.index_axis(Axis(0), 0).to_owned());
    let mut into = FieldMut::new(errors.view_mut()).unwrap();
    reconstructor.reconstruct(&Method::default(), &mut fields_mut(&mut levels), DT, Some(&mut into)).unwrap();
    (levels, errors)
}

/// Each level as a tensor in an engine's memory.
pub fn upload(engine: &Engine, levels: &Array5<f32>) -> Vec<Tensor> {
    let (_, components, nx, ny, nz) = levels.dim();
    let values = levels.outer_iter().map(|level| level.permuted_axes([1, 2, 3, 0]).iter().copied().collect::<Vec<_>>());
    values.map(|values| engine.tensor(&[1, nx, ny, nz, components], &values).unwrap()).collect()
}

pub fn flat<T: Copy, D: ndarray::Dimension>(array: &ndarray::Array<T, D>) -> Vec<T> {
    array.iter().copied().collect()
}

/// The root mean square of the difference.
pub fn distance(a: &Array5<f32>, b: &Array5<f32>) -> f32 {
    (a - b).pow2().mean().unwrap().sqrt()
}
