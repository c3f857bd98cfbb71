use eddypack::checkpoint::{Array, ArrayMut, Checkpointer, Settings, ValueType, Variable};
use eddypack::comm::Comm;
use eddypack::{Bound, ErrorKind, Region};
use ndarray::{Array3, ShapeBuilder, s};
use tempfile::tempdir;

use crate::common;
use crate::support::*;

/// Cuts the grid at random into boxes, and deals them to ranks at random.
fn deal(random: &mut fastrand::Rng, ranks: usize, share_faces: bool) -> Vec<(usize, Region)> {
    let mut boxes = vec![Region::whole(&GRID)];
    for _ in 0..random.usize(0..12) {
        let (index, axis) = (random.usize(..boxes.len()), random.usize(..3));
        let mut upper = boxes[index].clone();
        if upper.shape[axis] >= 4 {
            let cut = random.usize(2..upper.shape[axis] - 1);
            boxes[index].shape[axis] = cut + usize::from(share_faces && random.u8(..8) > 0);
            (upper.start[axis], upper.shape[axis]) = (upper.start[axis] + cut, upper.shape[axis] - cut);
            boxes.push(upper);
        }
    }
    boxes.into_iter().map(|region| (random.usize(..ranks), region)).collect()
}

fn ghosted(region: &Region, step: i64) -> Array3<f64> {
    let mut array = Array3::from_elem([region.shape[0] + 4, region.shape[1], region.shape[2] + 2].f(), -7.0);
    array.slice_mut(s![2..region.shape[0] + 2, .., 1..region.shape[2] + 1]).assign(&values(region, step));
    array
}

#[test]
fn any_boxes_restart_into_any_other_ghosted_boxes() {
    for seed in 0..40 {
        let (directory, mut random) = (tempdir().unwrap(), fastrand::Rng::with_seed(seed));
        for writing in [true, false] {
            let ranks = random.usize(1..7);
            let boxes = deal(&mut random, ranks, seed % 2 == 1);
            on_ranks(ranks, random.usize(1..4), |comm| {
                let own: Vec<_> = boxes.iter().filter(|(rank, _)| *rank == comm.rank()).map(|(_, b)| b).collect();
                let mut arrays: Vec<_> =
                    own.iter().map(|region| ghosted(region, if writing { 5 } else { 0 })).collect();
                let mut checkpoints = Checkpointer::open(comm, directory.path(), every(1)).unwrap();
                for (region, array) in own.iter().zip(&arrays) {
                    let inner = Array::new(array.view()).unwrap().without_halo(&[2, 0, 1]).unwrap();
                    checkpoints.register("u", &inner, Variable::part(&GRID, &region.start, Bound::Lossless)).unwrap();
                }
                if writing {
                    let arrays: Vec<_> = arrays.iter().map(|array| Array::new(array.view()).unwrap()).collect();
                    checkpoints.step(5, 0.5, &arrays).unwrap();
                } else {
                    let mut views: Vec<_> = arrays.iter_mut().map(|a| ArrayMut::new(a.view_mut()).unwrap()).collect();
                    assert_eq!(checkpoints.restart(None, &mut views).unwrap().unwrap().step, 5);
                    assert!(own.iter().zip(&arrays).all(|(region, array)| *array == ghosted(region, 5)), "seed {seed}");
                }
                checkpoints.close().unwrap();
            });
        }
    }
}

#[test]
fn the_latest_is_the_last_committed_even_if_its_step_is_lower() {
    let directory = tempdir().unwrap();
    // More ranks than planes, so some have no cells.
    on_ranks(15, 4, |comm| {
        let mut job = Job::new(comm, directory.path(), every(2));
        assert!(job.restart(None).unwrap().is_none());
        job.run(1..=6);
    });
    on_ranks(2, 2, |comm| {
        let mut job = Job::new(comm, directory.path(), every(2));
        assert_eq!(job.restart(Some("step-2")).unwrap().unwrap().ranks, 15);
        job.run(2..=4);
    });
    let mut job = Job::new(&Comm::single(), directory.path(), every(2));
    assert_eq!(job.restart(None).unwrap().unwrap().name, "000004-step-4");
    assert_eq!(job.restart(Some("000003-step-6/")).unwrap().unwrap().time, 0.1 * 6.0);
}

#[test]
fn a_name_cannot_lead_out_of_the_directory() {
    let parent = tempdir().unwrap();
    Job::new(&Comm::single(), parent.path(), every(1)).run([1]);
    let mut job = Job::new(&Comm::single(), &parent.path().join("inner"), every(1));
    for name in ["../000001-step-1", parent.path().join("000001-step-1").to_str().unwrap(), "..", "step-1"] {
        assert_same_error(&[job.restart(Some(name)).unwrap_err()], ErrorKind::NotFound, "has no checkpoint");
    }
}

#[test]
fn a_checkpoint_of_another_grid_is_refused_rather_than_skipped() {
    let directory = tempdir().unwrap();
    Job::new(&Comm::single(), directory.path(), every(1)).run([1]);
    for (name, kind, cause) in
        [("u", ErrorKind::InvalidArgument, "[4, 4, 4]"), ("v", ErrorKind::NotFound, "fields are: u")]
    {
        let settings = Settings { read_only: true, ..every(1) };
        let mut checkpoints = Checkpointer::open(&Comm::single(), directory.path(), settings).unwrap();
        let mut array = Array3::<f64>::zeros([4; 3]);
        checkpoints.register(name, &Array::new(array.view()).unwrap(), Variable::whole(Bound::Lossless)).unwrap();
        let error = checkpoints.restart(None, &mut [ArrayMut::new(array.view_mut()).unwrap()]).unwrap_err();
        assert_same_error(&[error], kind, cause);
    }
}

#[test]
fn values_that_do_not_compress_keep_every_bit() {
    let mut random = fastrand::Rng::with_seed(2);
    for shape in [[1, 1, 3], [4, 5, 6], [20, 30, 40]] {
        let (directory, saved) = (tempdir().unwrap(), Array3::from_shape_fn(shape, |_| f32::from_bits(random.u32(..))));
        let mut checkpoints = Checkpointer::open(&Comm::single(), directory.path(), every(1)).unwrap();
        let (array, mut restored) = (Array::new(saved.view()).unwrap(), Array3::<f32>::zeros(shape));
        checkpoints.register("noise", &array, Variable::whole(Bound::Lossless)).unwrap();
        checkpoints.step(0, 0.0, &[array]).unwrap();
        checkpoints.restart(None, &mut [ArrayMut::new(restored.view_mut()).unwrap()]).unwrap();
        assert_eq!(restored.mapv(f32::to_bits), saved.mapv(f32::to_bits));
    }
}

#[test]
fn integers_in_several_blocks_keep_every_bit() {
    let (directory, mut random) = (tempdir().unwrap(), fastrand::Rng::with_seed(1));
    // Taken as reals, some of these are signalling NaNs or subnormal.
    let saved = Array3::from_shape_fn([70, 80, 60], |_| random.i32(..));
    let mut checkpoints = Checkpointer::open(&Comm::single(), directory.path(), every(1)).unwrap();
    let array = Array::new(saved.view()).unwrap();
    assert!(checkpoints.register("n", &array, Variable::whole(Bound::Relative(0.1))).is_err());
    checkpoints.register("n", &array, Variable::whole(Bound::Lossless)).unwrap();
    checkpoints.step(0, 0.0, &[array]).unwrap();
    checkpoints.unregister_all();
    let mut part = Array3::<i32>::zeros([9, 50, 7].f());
    let variable = Variable::part(saved.shape(), &[30, 20, 10], Bound::Lossless);
    checkpoints.register("n", &Array::new(part.view()).unwrap(), variable).unwrap();
    checkpoints.restart(None, &mut [ArrayMut::new(part.view_mut()).unwrap()]).unwrap();
    assert_eq!(part, saved.slice(s![30..39, 20..70, 10..17]));
}

#[test]
fn ghosted_device_arrays_give_the_files_and_the_values_that_host_arrays_do() {
    let Some(gpu) = common::gpu() else { return };
    for value_type in [ValueType::F64, ValueType::C32, ValueType::I64] {
        let cell = |i: usize| bytemuck::cast([(i as f32 * 0.01).sin(), 1.0 + (i as f32 * 0.02).cos()]);
        let (host, blank): (Vec<u64>, _) = ((0..6 * 8 * 34).map(cell).collect(), vec![0u64; 6 * 8 * 34]);
        let (device, target) = (gpu.upload(&host).unwrap(), gpu.upload(&blank).unwrap());
        let array = |address: usize| unsafe {
            let whole = Array::from_pointers(value_type, &[6, 8, 34], &[272, 34, 1], &[address as *const u8], [0; 3]);
            whole.unwrap().without_halo(&[1; 3]).unwrap()
        };
        let directory = tempdir().unwrap();
        let mut checkpoints = Checkpointer::open(&Comm::single(), directory.path(), every(1)).unwrap();
        checkpoints.register("u", &array(device.address()), Variable::whole(Bound::Lossless)).unwrap();
        checkpoints.step(1, 0.0, &[array(device.address())]).unwrap();
        checkpoints.restart(None, &mut [unsafe { ArrayMut::from_array(array(target.address())) }]).unwrap();
        let is_inner =
            |i: usize| (1..5).contains(&(i / 272)) && (1..7).contains(&(i / 34 % 8)) && (1..33).contains(&(i % 34));
        let expected: Vec<_> = host.iter().enumerate().map(|(i, &value)| if is_inner(i) { value } else { 0 }).collect();
        assert!(target.to_vec::<u64>(&gpu).unwrap() == expected, "{value_type}");
        checkpoints.step(2, 0.0, &[array(host.as_ptr() as usize)]).unwrap();
        checkpoints.close().unwrap();
        let data = |name: &str| std::fs::read(directory.path().join(name).join("node-0.data")).unwrap();
        assert!(data("000001-step-1") == data("000002-step-2"), "{value_type}");
    }
}
