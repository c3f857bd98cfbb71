//! A job whose every value follows from its cell and its step.

use std::path::Path;

use eddypack::checkpoint::{Array, ArrayMut, Checkpointer, Outcome, Restart, Settings, Variable};
use eddypack::comm::Comm;
use eddypack::{Bound, Error, ErrorKind, Execution, Region, Result};
use ndarray::Array3;

pub const GRID: [usize; 3] = [12, 10, 14];

/// Runs `work` on each rank, and gives what they return.
pub fn on_ranks<T: Send>(ranks: usize, ranks_per_node: usize, work: impl Fn(&Comm) -> T + Sync) -> Vec<T> {
    let work: &(dyn Fn(&Comm) -> T + Sync) = &work;
    std::thread::scope(|scope| {
        let start = |comm| scope.spawn(move || work(&comm));
        let threads: Vec<_> = Comm::threads(ranks, ranks_per_node).into_iter().map(start).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

pub fn every(steps: u64) -> Settings {
    let execution = Execution { threads: Some(1), ..Execution::default() };
    Settings { every_steps: Some(steps), execution, ..Settings::default() }
}

/// Made with exact arithmetic, so that it is the same on every machine.
pub fn values(region: &Region, step: i64) -> Array3<f64> {
    let value = |(x, y, z): (usize, usize, usize)| {
        let [x, y, z] = [x + region.start[0], y + region.start[1], z + region.start[2]].map(|i| i as f64);
        step as f64 + x * x / 3.0 - y * z / 7.0 + 1.0 / (1.0 + x + y + z)
    };
    Array3::from_shape_fn([region.shape[0], region.shape[1], region.shape[2]], value)
}

/// One of `parts` slabs along an axis. It may be empty.
pub fn slab(axis: usize, part: usize, parts: usize) -> Region {
    let (mut region, edge) = (Region::whole(&GRID), |part| GRID[axis] * part / parts);
    (region.start[axis], region.shape[axis]) = (edge(part), edge(part + 1) - edge(part));
    region
}

/// The field `u`, with one box on this rank.
pub struct Job {
    pub checkpoints: Checkpointer,
    pub region: Region,
    pub u: Array3<f64>,
}

impl Job {
    pub fn new(comm: &Comm, directory: &Path, settings: Settings) -> Self {
        let region = slab(0, comm.rank(), comm.size());
        Self::with(comm, directory, settings, region, Bound::Lossless)
    }

    pub fn with(comm: &Comm, directory: &Path, settings: Settings, region: Region, bound: Bound) -> Self {
        let (mut checkpoints, u) = (Checkpointer::open(comm, directory, settings).unwrap(), values(&region, -1));
        checkpoints.register("u", &Array::new(u.view()).unwrap(), Variable::part(&GRID, &region.start, bound)).unwrap();
        Self { checkpoints, region, u }
    }

    /// Every step has a new allocation.
    pub fn step(&mut self, step: i64) -> Result<Outcome> {
        self.u = values(&self.region, step);
        self.save(step)
    }

    pub fn save(&mut self, step: i64) -> Result<Outcome> {
        self.checkpoints.step(step, 0.1 * step as f64, &[Array::new(self.u.view())?])
    }

    pub fn run(mut self, steps: impl IntoIterator<Item = i64>) {
        steps.into_iter().for_each(|step| _ = self.step(step).unwrap());
        self.checkpoints.close().unwrap();
    }

    /// Also checks that the values are those of the step.
    pub fn restart(&mut self, name: Option<&str>) -> Result<Option<Restart>> {
        let restart = self.checkpoints.restart(name, &mut [ArrayMut::new(self.u.view_mut())?])?;
        assert_eq!(self.u, values(&self.region, restart.as_ref().map_or(-1, |restart| restart.step)));
        Ok(restart)
    }
}

/// The directories in a directory.
pub fn listing(directory: &Path) -> Vec<String> {
    let entries = std::fs::read_dir(directory).unwrap().flatten().filter(|entry| entry.path().is_dir());
    let mut names: Vec<_> = entries.map(|entry| entry.file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[track_caller]
pub fn assert_same_error(errors: &[Error], kind: ErrorKind, cause: &str) {
    let message = errors[0].to_string();
    assert!(message.contains(cause), "{message:?} should mention {cause:?}");
    assert!(errors.iter().all(|error| error.kind() == kind && error.to_string() == message), "{errors:?}");
}
