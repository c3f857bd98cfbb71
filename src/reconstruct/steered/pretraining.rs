//! Training on random Riemann problems, with masks of every kind.

use fastrand::Rng;
use nalgebra::{Quaternion, UnitQuaternion, Vector3};
use ndarray::Array4;

use super::model::Model;
use super::training::Trainer;
use crate::comm::Comm;
use crate::device::{Cpu, FloatMode, Gpu, Memory, Processor};
use crate::error::require;
use crate::nn::Engine;
use crate::reconstruct::access::Group;
use crate::reconstruct::flows::Flow;
use crate::reconstruct::sampling::hash;
use crate::reconstruct::team::{Block, Team};
use crate::reconstruct::work::Worker;
use crate::reconstruct::{Pattern, Sampling, Setup, Variables};
use crate::solver::{Euler, EulerSetup};
use crate::{Device, ErrorKind, Execution, Field, Result};

const EXAMPLES_PER_SNAPSHOT: usize = 2000;
/// The most memory that examples take is 8,448 bytes times this.
const MAX_EXAMPLES: usize = 1 << 21;

/// How a model is trained from nothing. The defaults make the shipped one.
#[derive(Clone, Copy, Debug, serde::Serialize)]
pub struct Pretraining {
    /// Each gives two snapshots.
    pub flows: usize,
    /// Cells along each axis.
    pub size: usize,
    pub steps: u64,
    pub seed: u64,
}

impl Default for Pretraining {
    fn default() -> Self {
        Self { flows: 64, size: 48, steps: 12_000, seed: 1 }
    }
}

/// How far pretraining has come.
#[derive(Clone, Copy, Debug)]
pub enum Stage {
    /// So many flows are solved.
    Flows(usize),
    /// So many steps are taken, and the last had this loss.
    Steps(u64, f32),
}

impl Pretraining {
    /// Collective: the ranks share out the flows, and all get the model.
    pub fn run(
        &self,
        comm: &Comm,
        device: Device,
        execution: Execution,
        mut report: impl FnMut(Stage),
    ) -> Result<Model> {
        let _mode = FloatMode::enter();
        let Self { flows, size, steps, seed } = *self;
        let (rank, ranks) = (comm.rank(), comm.size());
        let prepared = Block::new([rank, 0, 0], &[1]).map(|block| (block, format!("{self:?}")));
        let rank_on_node = comm.node()?.rank();
        Team::run(comm, prepared, |team| {
            let capacity = flows.div_ceil(ranks).saturating_mul(2 * EXAMPLES_PER_SNAPSHOT);
            require!(flows >= ranks && capacity <= MAX_EXAMPLES, "each rank needs 1 to 524 flows, of {flows} in all");
            require!((24..=256).contains(&size), "the flows must have 24 to 256 cells along an axis, not {size}");
            require!(steps > 0, "training needs at least one step");
            let processor = match device {
                Device::Cpu => Processor::Cpu(Cpu::new(&execution)?),
                Device::Cuda => Processor::Gpu(Gpu::for_rank(rank_on_node, execution.stream)?),
            };
            // The solvers take the thread's current GPU.
            let _current = if let Processor::Gpu(gpu) = &processor { Some(gpu.enter()?) } else { None };
            let worker = Worker(Engine::new(processor, execution.scratch_limit));
            let mut trainer = Trainer::new(&worker, rank, capacity, steps, seed)?;
            for flow in (rank..flows).step_by(ranks) {
                self.add_flow(&worker, &mut trainer, execution, Rng::with_seed(hash(seed, flow as u64)))?;
                report(Stage::Flows(flows.min(flow - rank + ranks)));
            }
            for step in 1..=steps {
                report(Stage::Steps(step, trainer.step(team)?.item()?));
            }
            Model::of(&trainer.parameters, self)
        })
    }

    fn add_flow(&self, worker: &Worker, trainer: &mut Trainer, execution: Execution, mut random: Rng) -> Result<()> {
        let (alone, shape) = (Comm::single(), [self.size; 3]);
        let device = if worker.0.processor().memory() == Memory::Host { Device::Cpu } else { Device::Cuda };
        let mut solver = Euler::new(&EulerSetup { device, execution, ..EulerSetup::new(shape) }, &alone)?;
        solver.set_primitive(&Field::new(random_start(self.size, &mut random).view())?)?;
        for (shortest, longest) in [(0.12, 0.22), (0.06, 0.12)] {
            let time = solver.time() + between(&mut random, shortest, longest);
            let flow = match Flow::ending_at(&mut solver, time, &worker.0) {
                Err(error) if error.kind() == ErrorKind::Unphysical => return Ok(()),
                flow => flow?,
            };
            let (block, levels) = (Block::new([0; 3], &shape)?, flow.fields()?);
            let [first, later] = [0, 1].map(|level| Group::all(&levels[level], block)[0]);
            // One model serves two time levels, one, and fields of any other kind.
            let (variables, levels) = match random.u32(..20) {
                0 => (Variables::Plain, (first.first_component(), None)),
                1 => (Variables::Plain, (first, None)),
                2..5 => (Variables::Primitive, (first, None)),
                _ => (Variables::Primitive, (first, Some((later, Flow::DT)))),
            };
            let (setup, sampling) = (Setup { variables, ..Setup::default() }, random_sampling(&mut random));
            Team::run(&alone, Ok((block, String::new())), |team| {
                if sampling.choose(block, block).filter(|&known| known).count() < 2 * super::cell::K {
                    return Ok(());
                }
                trainer.examples.add_snapshot((worker, team, &setup), levels, &sampling, EXAMPLES_PER_SNAPSHOT)
            })?;
        }
        Ok(())
    }
}

fn between(random: &mut Rng, low: f64, high: f64) -> f64 {
    low + (high - low) * random.f64()
}

fn random_sampling(random: &mut Rng) -> Sampling {
    let known = if random.bool() { 0.1 } else { between(random, 0.01f64.ln(), 0.5f64.ln()).exp() };
    let pattern = [Pattern::Clustered, Pattern::Lines].get(random.usize(..12)).copied().unwrap_or_default();
    Sampling { known, pattern, seed: random.u64(..) }
}

/// Eight random states about a random centre. A fifth of the problems are rotated off the axes.
fn random_start(size: usize, random: &mut Rng) -> Array4<f32> {
    let states = random_octants(random);
    let mut signed = || between(random, -1.0, 1.0);
    let turn = UnitQuaternion::from_quaternion(Quaternion::new(signed(), signed(), signed(), signed()));
    let turn = if signed() < -0.6 { turn } else { UnitQuaternion::identity() };
    let centre = Vector3::from_fn(|_, _| 0.5 + 0.15 * signed());
    let turned = states.map(|[density, u, v, w, pressure]| {
        let velocity = turn * Vector3::new(u, v, w);
        [density, velocity.x, velocity.y, velocity.z, pressure]
    });
    Array4::from_shape_fn([5, size, size, size], |(c, x, y, z)| {
        let at = turn.inverse() * (Vector3::new(x, y, z).map(|i| (i as f64 + 0.5) / size as f64) - centre);
        turned[(0..3).map(|axis| usize::from(at[axis] > 0.0) << axis).sum::<usize>()][c] as f32
    })
}

/// Density, velocity and pressure. Bit `a` of an octant's number tells its side of axis `a`.
fn random_octants(random: &mut Rng) -> [[f64; 5]; 8] {
    let spreads = [(0.3, 0.8), (0.15, 0.7), (0.2, 0.7)].map(|(low, high)| between(random, low, high));
    let (drift, kind) = ([(); 3].map(|()| between(random, -1.0, 1.0)), random.f64());
    let mut states = [(); 8].map(|()| {
        let [density, u, v, w, pressure] = [0, 1, 1, 1, 2].map(|k| spreads[k] * between(random, -1.0, 1.0));
        [density.exp(), u + 0.3 * drift[0], v + 0.3 * drift[1], w + 0.3 * drift[2], pressure.exp()]
    });
    if kind < 0.25 {
        // Contacts and slip lines only.
        let moving = [(); 3].map(|()| f64::from(random.f64() > 0.15));
        for octant in 0..8 {
            states[octant][4] = 1.0;
            for axis in 0..3 {
                states[octant][1 + axis] = states[octant & !(1 << axis)][1 + axis] * moving[axis];
            }
        }
    } else if kind < 0.65 {
        // Two values for the pressure and for each component of the velocity.
        let (low, spread, drifting) = (between(random, 0.3, 0.7), between(random, 0.0, 0.5), f64::from(random.bool()));
        let speeds = [(); 3].map(|()| between(random, 0.4, 1.0) * if random.bool() { 1.0 } else { -1.0 });
        for state in &mut states {
            state[4] = if random.bool() { 1.0 } else { low };
            state[0] = state[4].powf(0.7) * between(random, -spread, spread).exp();
            for axis in 0..3 {
                state[1 + axis] = f64::from(random.bool()) * speeds[axis] + 0.4 * drifting * drift[axis];
            }
        }
    }
    states
}
