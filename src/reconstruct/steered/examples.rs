//! A store of training examples: single cells, drawn more often near fronts.

use super::cell::{CellTask, Collect, Edges, Lesson};
use super::estimate::Estimate;
use super::problem::{Point, Problem};
use crate::Result;
use crate::comm::Reduction;
use crate::reconstruct::access::{Levels, Mask};
use crate::reconstruct::sampling::uniform;
use crate::reconstruct::team::Team;
use crate::reconstruct::variables::State;
use crate::reconstruct::work::{Array, Worker};
use crate::reconstruct::{Sampling, Setup};

/// The cells that are looked at for each one that is drawn.
const CANDIDATES: usize = 32;
/// Added to each cell's steepness, so that smooth regions are drawn too.
const LEAST_CHANCE: f32 = 0.003;
/// Added to a snapshot's mean squared target, so that an easy one does not weigh too much.
const LEAST_ERROR: f64 = 3e-4;
pub const FOLDS: usize = 10;

/// Once it is full, new examples replace the oldest.
pub struct Examples {
    pub store: Array<Edges>,
    added: usize,
    random: fastrand::Rng,
}

impl Examples {
    pub fn new(worker: &Worker, capacity: usize, seed: u64) -> Result<Self> {
        Ok(Self { store: worker.array(capacity)?, added: 0, random: fastrand::Rng::with_seed(seed) })
    }

    pub fn count(&self) -> usize {
        self.added.min(self.store.len())
    }

    /// Samples a complete flow, and draws `count` of the cells that the sample leaves out.
    pub fn add_snapshot(
        &mut self,
        (worker, team, setup): (&Worker, &Team, &Setup),
        levels: Levels,
        sampling: &Sampling,
        count: usize,
    ) -> Result<()> {
        let mask = Mask::new(team.own.cells(), sampling.choose(team.own, team.whole))?;
        let problem = Problem::observe(worker, team, setup, &mask.known, levels)?;
        self.draw(&Estimate::guess(worker, team, &problem)?, &mask.unknown, count, |cells| {
            let values = levels.0.gather(worker, &worker.upload(cells)?)?;
            let states = setup.variables.states(setup.gamma, team, cells, &values)?;
            Ok(states.into_iter().map(|state| problem.units.ours(state).map(|value| value as f32)).collect())
        })
    }

    /// Hides each tenth of the known points in turn, from the first guess too, and draws `count` of the hidden ones.
    pub fn add_own(&mut self, worker: &Worker, team: &Team, problem: &Problem, seed: u64, count: usize) -> Result<()> {
        let across = across_sensors(team, problem)?;
        for fold in 0..FOLDS {
            let (hidden, points): (Vec<Point>, _) = problem.points.iter().partition(|point| {
                let at = team.own.position(point.cell);
                (uniform(seed, [0, 1, 2].map(|a| at[a] * across[a])) * FOLDS as f64) as usize == fold
            });
            if team.reduced(Reduction::Sum, [points.len() as f64])?[0] < super::cell::K as f64 {
                continue;
            }
            let scored: Vec<_> = hidden.iter().map(|point| point.cell).collect();
            self.draw(&Estimate::guess(worker, team, &Problem { points, ..*problem })?, &scored, count, |cells| {
                Ok(cells.iter().map(|&cell| hidden[scored.partition_point(|&other| other < cell)].state).collect())
            })?;
        }
        Ok(())
    }

    fn draw(
        &mut self,
        estimate: &Estimate,
        scored: &[u32],
        count: usize,
        truth: impl FnOnce(&[u32]) -> Result<Vec<State>>,
    ) -> Result<()> {
        let (worker, graph) = (estimate.worker, estimate.graph()?);
        let candidates: Vec<_> = scored.iter().copied().step_by(scored.len() / (CANDIDATES * count) + 1).collect();
        let probes = graph.nodes.probe(worker, &candidates)?;
        let chances: Vec<_> = probes.iter().map(|probe| f64::from(probe[5].sqrt() + LEAST_CHANCE)).collect();
        // Evenly spaced draws along the chances repeat a cell only where its chance calls for that.
        let (spacing, mut drawn) = (chances.iter().sum::<f64>() / count as f64, Vec::with_capacity(count));
        let mut ahead = spacing * self.random.f64();
        for (index, chance) in chances.iter().enumerate() {
            ahead -= chance;
            while ahead < 0.0 && drawn.len() < count {
                drawn.push(index);
                ahead += spacing;
            }
        }

        let (cells, mean_chance) =
            (drawn.iter().map(|&i| candidates[i]), spacing * count as f64 / chances.len() as f64);
        let cells: Vec<_> = cells.collect();
        let lesson = |(&i, truth): (&usize, State)| Lesson {
            target: std::array::from_fn(|c| truth[c] - probes[i][c]),
            weight: (mean_chance / chances[i]) as f32,
        };
        let mut lessons: Vec<_> = drawn.iter().zip(truth(&cells)?).map(lesson).collect();
        let error = lessons.iter().map(|l| f64::from(l.weight * l.target.iter().map(|t| t * t).sum::<f32>())).sum();
        let [error, total] = estimate.team.reduced(Reduction::Sum, [error, lessons.len() as f64])?;
        lessons.iter_mut().for_each(|lesson| lesson.weight /= (error / total + LEAST_ERROR) as f32);

        let mut done = 0;
        while done < cells.len() {
            let place = self.added % self.store.len();
            let part = done..cells.len().min(done + self.store.len() - place);
            let (cells, lessons) = (worker.upload(&cells[part.clone()])?, worker.upload(&lessons[part.clone()])?);
            let (audience, examples) = (graph.audience(&cells), self.store.at().skip(place));
            // SAFETY: the part fits the store from this place on.
            unsafe { Collect { audience, lessons: lessons.at(), examples }.launch(worker, part.len())? };
            (done, self.added) = (part.end, self.added + part.len());
        }
        Ok(())
    }
}

/// 0 for each axis along which the points form lines, and 1 for the others. Such lines must be hidden whole, or the
/// network would learn to lean on neighbours that no unknown cell has.
fn across_sensors(team: &Team, problem: &Problem) -> Result<[i32; 3]> {
    let (points, mut counts) = (&problem.points, [[0.0; 2]; 3]);
    for (point, axis) in points.iter().flat_map(|point| (0..3).map(move |axis| (point, axis))) {
        let mut next = team.own.position(point.cell);
        next[axis] += 1;
        if team.own.contains(next) {
            let known = points.binary_search_by_key(&team.own.index(next), |point| point.cell as usize).is_ok();
            counts[axis][usize::from(known)] += 1.0;
        }
    }
    let counts: [[f64; 2]; 3] = bytemuck::cast(team.reduced::<6>(Reduction::Sum, bytemuck::cast(counts))?);
    let across = counts.map(|[gaps, followed]| i32::from(followed <= 9.0 * gaps));
    Ok(if (0..3).any(|a| across[a] == 1 && team.whole.shape[a] > 1) { across } else { [1; 3] })
}
