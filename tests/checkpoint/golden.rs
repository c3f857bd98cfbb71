//! A stored checkpoint that every later release must open. Its files are never rewritten.

use std::path::{Path, PathBuf};

use eddypack::checkpoint::{Array, ArrayMut, Checkpoint, Checkpointer, Exact, Value, ValueType, Variable};
use eddypack::{Bound, Execution, Region};
use ndarray::Array3;
use rustfft::num_complex::Complex;

use crate::common;
use crate::support::*;

const SHAPE: [usize; 3] = [6, 5, 8];
const TIME: f64 = 0.1 + 0.2;
const ODD_NAME: &str = "../<n> & \"m\"";

fn stored() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/checkpoint/golden/version-1")
}

fn arrays(region: &Region) -> (Array3<f64>, Array3<Complex<f32>>, Array3<i64>) {
    let u = values(region, 7);
    (u.clone(), u.mapv(|u| Complex::new(u as f32, 1.0 / u as f32)), u.mapv(|u| (u * -1e12) as i64))
}

fn named_values() -> [(&'static str, Value); 5] {
    let nan = f64::from_bits(0xfff0_0000_0000_0123);
    let text = "größer\n\"quoted\"";
    [
        ("nan", nan.into()),
        ("zero", (-0.0).into()),
        ("tiny", 5e-324.into()),
        ("n", i64::MIN.into()),
        ("note", text.into()),
    ]
}

fn write(directory: &Path) {
    on_ranks(3, 2, |comm| {
        let region = Region::new(&[2 * comm.rank(), 0, 0], &[2, SHAPE[1], SHAPE[2]]);
        let (u, psi, n) = arrays(&region);
        let arrays = [Array::new(u.view()), Array::new(psi.view()), Array::new(n.view())].map(Result::unwrap);
        let mut checkpoints = Checkpointer::open(comm, directory, every(1)).unwrap();
        let fields = [("u", Bound::Absolute(1e-3)), ("psi", Bound::Lossless), (ODD_NAME, Bound::Lossless)];
        for ((name, bound), array) in fields.into_iter().zip(&arrays) {
            let part = Variable::part(&SHAPE, &region.start, bound);
            checkpoints
                .register(name, array, Variable { spacing: [0.1, 0.2, 0.3], origin: [-1.0; 3], ..part })
                .unwrap();
        }
        named_values().into_iter().for_each(|(name, value)| checkpoints.set_value(name, value).unwrap());
        checkpoints.set_bytes("seed", vec![9; comm.rank()]).unwrap();
        checkpoints.step(7, TIME, &arrays).unwrap();
        checkpoints.close().unwrap();
    });
}

fn check(directory: &Path) {
    let mut checkpoint = Checkpoint::open(directory).unwrap();
    checkpoint.verify().unwrap();
    let manifest = checkpoint.manifest();
    assert_eq!((manifest.step, manifest.time, manifest.ranks, manifest.data_files()), (7, Exact(TIME), 3, 2));
    assert_eq!(checkpoint.description("u").unwrap().spacing, [0.1, 0.2, 0.3].map(Exact));
    named_values().into_iter().for_each(|(name, value)| assert_eq!(*checkpoint.value(name).unwrap(), value));
    (0..3).for_each(|rank| assert_eq!(checkpoint.bytes("seed", rank).unwrap(), vec![9; rank]));

    let (mut u, mut psi, mut n) = (Array3::<f64>::zeros(SHAPE), Array3::default(SHAPE), Array3::zeros(SHAPE));
    let views = [ArrayMut::new(u.view_mut()), ArrayMut::new(psi.view_mut()), ArrayMut::new(n.view_mut())];
    for (name, view) in ["u", "psi", ODD_NAME].into_iter().zip(views) {
        checkpoint.read(name, &[0; 3], &mut view.unwrap(), Execution::default()).unwrap();
    }
    let expected = arrays(&Region::whole(&SHAPE));
    assert!((u - expected.0).iter().all(|error| error.abs() <= 1e-3));
    assert_eq!((psi, n), (expected.1, expected.2));
}

#[test]
fn every_kind_of_item_comes_back() {
    let directory = tempfile::tempdir().unwrap();
    write(directory.path());
    check(directory.path());
}

#[test]
fn the_stored_checkpoint_opens() {
    check(&stored());
}

#[test]
fn the_stored_checkpoint_opens_on_a_gpu() {
    let Some(gpu) = common::gpu() else { return };
    let (mut checkpoint, cells) = (Checkpoint::open(&stored()).unwrap(), SHAPE.iter().product());
    for (name, value_type) in [("u", ValueType::F64), ("psi", ValueType::C32), (ODD_NAME, ValueType::I64)] {
        let mut host = vec![0u64; cells];
        let device = gpu.upload(&host).unwrap();
        for address in [host.as_mut_ptr() as usize, device.address()] {
            let array = unsafe { Array::from_pointers(value_type, &SHAPE, &[40, 8, 1], &[address as _], [0; 3]) };
            let mut target = unsafe { ArrayMut::from_array(array.unwrap()) };
            checkpoint.read(name, &[0; 3], &mut target, Execution::default()).unwrap();
        }
        assert!(host != vec![0; cells] && device.to_vec::<u64>(&gpu).unwrap() == host, "{name}");
    }
}
