//! Everything that the recipe may see: the known points, in its own units.

use super::cell::K;
use super::nodes::state_change;
use crate::Result;
use crate::comm::Reduction;
use crate::error::require;
use crate::reconstruct::Setup;
use crate::reconstruct::access::{Group, Levels};
use crate::reconstruct::team::Team;
use crate::reconstruct::variables::{State, Units, Variables};
use crate::reconstruct::work::Worker;

/// Past this CFL number, one step of the solver is no guide to the second time level.
const LONGEST_STEP: f64 = 0.5;
/// Below it, the difference between two levels is mostly their rounding.
const SHORTEST_STEP: f64 = 1e-5;

/// What is known at one cell. `cuda/steered/nodes.cuh` has the same layout.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Point {
    pub cell: u32,
    pub state: State,
    /// The state's rate of change, times the time in which a unit speed crosses a cell.
    pub change: State,
    /// The caller's variables, in our units.
    pub given: [f32; 5],
}

/// How two time levels are linked.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Step {
    /// The time between them, in that in which a unit speed crosses the shortest side of a cell.
    pub length: f32,
    /// That side over each of the three.
    pub narrowness: [f32; 3],
}

#[derive(Clone)]
pub struct Problem {
    pub units: Units,
    /// This rank's points.
    pub points: Vec<Point>,
    /// None with one level, or with two that are too far apart to be linked.
    pub step: Option<Step>,
    /// Whether the points' changes are given.
    pub changes: bool,
}

/// The number of known points on all ranks, if that is enough.
pub fn count_points(team: &Team, own: usize) -> Result<usize> {
    let count = team.reduced(Reduction::Sum, [own as f64])?[0] as usize;
    require!(count >= K, "only {count} cells are known, and the steered recipe needs at least {K}");
    Ok(count)
}

impl Problem {
    /// `later` is the second level, and the time from the first.
    pub fn observe(worker: &Worker, team: &Team, setup: &Setup, known: &[u32], (first, later): Levels) -> Result<Self> {
        count_points(team, known.len())?;
        let (Setup { variables, gamma, .. }, cells) = (*setup, worker.upload(known)?);
        let read = |group: Group| variables.states(gamma, team, known, &group.gather(worker, &cells)?);
        let states = read(first)?;
        let units = Units::fit(team, variables, gamma, &states)?;
        let point = |(&cell, &state)| {
            let state = units.ours(state);
            let [state, given] = [state, variables.of_state(state, gamma)].map(|values| values.map(|v| v as f32));
            Point { cell, state, change: [0.0; 5], given }
        };
        let mut problem =
            Self { units, points: known.iter().zip(&states).map(point).collect(), step: None, changes: false };
        let Some((second, dt)) = later.filter(|_| variables != Variables::Plain) else { return Ok(problem) };

        let spacing = setup.spacing(team.whole);
        let shortest = spacing.into_iter().fold(f64::INFINITY, f64::min);
        let speed = |s: &[f64; 5]| s[1].abs().max(s[2].abs()).max(s[3].abs()) + (gamma * (gamma - 1.0) * s[4]).sqrt();
        let [fastest] = team.reduced(Reduction::Max, [states.iter().map(speed).fold(0.0, f64::max)])?;
        let (courant, length) = (fastest * dt / shortest, units.scale[1] * dt / shortest);
        let later = read(second)?;
        if courant <= LONGEST_STEP {
            problem.step = Some(Step { length: length as f32, narrowness: spacing.map(|dx| (shortest / dx) as f32) });
            problem.changes = courant >= SHORTEST_STEP;
        }
        if problem.changes {
            for (point, levels) in problem.points.iter_mut().zip(states.into_iter().zip(later)) {
                let [before, after] =
                    <[_; 2]>::from(levels).map(|s| Variables::Conserved.of_state(units.ours(s), gamma));
                point.change =
                    state_change(point.state, std::array::from_fn(|c| ((after[c] - before[c]) / length) as f32));
            }
        }
        Ok(problem)
    }
}
