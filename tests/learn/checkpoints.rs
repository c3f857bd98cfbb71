use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use eddypack::checkpoint::{Array, ArrayMut, Checkpoint, Checkpointer, Settings, Variable};
use eddypack::comm::Comm;
use eddypack::{Bound, ErrorKind, Execution};
use ndarray::Array4;

use crate::flows::FLOWS;

const BOUND: f32 = 0.06;

fn open(comm: &Comm, directory: &Path, train: f64) -> Checkpointer {
    let execution = Execution { threads: Some(1), ..Execution::default() };
    Checkpointer::open(
        comm,
        directory,
        Settings { keep: Some(2), train: Some(train), execution, ..Settings::default() },
    )
    .unwrap()
}

fn register(checkpoints: &mut Checkpointer) -> Array<'static> {
    let array = Array::new(FLOWS[0].view()).unwrap();
    checkpoints.register("velocity", &array, Variable::whole(Bound::Absolute(BOUND.into()))).unwrap();
    array
}

fn model_in(checkpoint: &Path) -> Option<PathBuf> {
    let id = Checkpoint::open(checkpoint).unwrap().manifest().fields["velocity"].model?;
    Some(checkpoint.join(format!("model-{id}.safetensors")))
}

#[test]
fn the_hook_trains_a_refiner_and_stores_it_once() {
    let directory = tempfile::tempdir().unwrap();
    let directory = directory.path();
    let latest = || Checkpoint::paths(directory).unwrap();
    // The second rank has no cells.
    let solve = |comm: Comm| {
        let mut checkpoints = open(&comm, directory, 5.0);
        let arrays = Vec::from_iter(comm.is_root().then(|| register(&mut checkpoints)));
        for step in 0.. {
            checkpoints.request();
            checkpoints.step(step, 0.0, &arrays).and_then(|_| checkpoints.wait()).unwrap();
            if comm.on_root(|| Ok(model_in(&latest()[0]).is_some())).unwrap() {
                break;
            }
            assert!(step < 2000, "no model has helped");
        }
    };
    std::thread::scope(|scope| Comm::threads(2, 2).into_iter().for_each(|comm| drop(scope.spawn(move || solve(comm)))));

    // A new job has next to no time to train, so its model comes from the saved state.
    let mut checkpoints = open(&Comm::single(), directory, 1e-9);
    let (array, mut restored) = (register(&mut checkpoints), Array4::<f32>::zeros(FLOWS[0].raw_dim()));
    let step = checkpoints.restart(None, &mut [ArrayMut::new(restored.view_mut()).unwrap()]).unwrap().unwrap().step;
    assert!(restored.iter().zip(&FLOWS[0]).all(|(a, b)| (a - b).abs() <= BOUND));
    for step in step + 1..step + 3 {
        checkpoints.request();
        checkpoints.step(step, 0.0, std::slice::from_ref(&array)).unwrap();
    }
    checkpoints.close().unwrap();
    let [second, first] = &latest()[..] else { panic!("two checkpoints are kept, not {:?}", latest()) };
    let [model, link] = [first, second].map(|checkpoint| model_in(checkpoint).unwrap());
    assert_eq!(model.metadata().unwrap().ino(), link.metadata().unwrap().ino());
    let counted = [first, second].map(|path| Checkpoint::open(path).unwrap().manifest().fields["velocity"].model_bytes);
    assert_eq!(counted, [model.metadata().unwrap().len(), 0]);

    let trained = crate::command_line::run(directory, "train refiner . --out m --steps 2 --width 4");
    assert_eq!(trained["steps"], 2, "{trained}");

    std::fs::remove_file(&link).unwrap();
    let error = Checkpoint::open(second).unwrap().verify().unwrap_err();
    assert!(error.kind() == ErrorKind::Corrupt && error.to_string().contains(link.to_str().unwrap()));
}
