//! The recipe from the first guess to the result.

use super::attention::{first_guess, length};
use super::balance::{Deliver, Selection, balances};
use super::cell::{Audience, CellTask, Refine, Uncertainty};
use super::halo::{self, Senders};
use super::nodes::{HALO, Nodes};
use super::problem::{Point, Problem, count_points};
use crate::Result;
use crate::nn::Tensor;
use crate::reconstruct::access::Group;
use crate::reconstruct::team::{Block, Team};
use crate::reconstruct::tree::Tree;
use crate::reconstruct::variables::{State, moments};
use crate::reconstruct::work::{Address, Array, Worker};

/// How far the solver's flux balance of a cell reaches.
const STENCIL: i32 = 3;

/// The present estimate of every cell of a rank.
pub struct Estimate<'a> {
    pub(super) worker: &'a Worker,
    pub(super) team: &'a Team<'a>,
    pub(super) problem: &'a Problem,
    points: Array<Point>,
    /// The rank's block and its halo, which `states` covers.
    frame: Block,
    states: Array<State>,
}

/// The features of an estimate.
pub(super) struct Graph {
    pub nodes: Nodes,
    senders: Senders,
}

impl Graph {
    pub fn audience(&self, cells: &Array<u32>) -> Audience {
        let Senders { records, tree } = &self.senders;
        let (record_count, group_count) = (records.len(), tree.len());
        let (grids, cells) = (self.nodes.grids, cells.at());
        Audience { grids, cells, records: records.at(), tree: tree.at(), record_count, group_count }
    }
}

impl<'a> Estimate<'a> {
    pub fn guess(worker: &'a Worker, team: &'a Team, problem: &'a Problem) -> Result<Self> {
        let frame = team.own.grown([HALO; 3]).overlap(&team.whole);
        let (points, states) = (worker.upload(&problem.points)?, worker.array(frame.cells())?);
        first_guess(worker, team, (problem, &points), frame, &states)?;
        Ok(Self { worker, team, problem, points, frame, states })
    }

    fn select(&self, cells: &Array<u32>) -> Selection {
        let (own, units) = (self.team.own, self.problem.units);
        Selection { states: self.states.at(), cells: cells.at(), own, frame: self.frame, units }
    }

    pub(super) fn graph(&self) -> Result<Graph> {
        let Self { worker, team, problem, .. } = *self;
        halo::fill(worker, team, &self.states, self.frame, HALO)?;
        let nodes = Nodes::new(worker, &self.states, team.own, self.frame)?;
        // A GPU is still busy with all that, while the host builds the tree.
        let known: Vec<_> = problem.points.iter().map(|point| point.cell).collect();
        let tree = Tree::of_cells(team.own, &known);
        let expected = problem.step.filter(|_| problem.changes).map(|step| {
            // SAFETY: the points are cells of the block.
            unsafe { balances(worker, self.select(&worker.upload(&known)?), known.len(), step.narrowness) }
        });
        let records = nodes.records(worker, &self.points, expected.transpose()?.as_ref())?;
        Ok(Graph { nodes, senders: Senders::new(worker, team, records, &tree)? })
    }

    /// One pass over the unknown cells, with a model's weights or untrained.
    pub fn refine(&mut self, unknown: &Array<u32>, weights: Option<&Tensor>, uncertainty: Option<Group>) -> Result<()> {
        let (graph, uncertainty) = (self.graph()?, uncertainty.map(|to| self.uncertainty(to)).transpose()?);
        let refine = Refine {
            audience: graph.audience(unknown),
            weights: weights.map_or(Address::NULL, |weights| Address::from(weights).cast()),
            uncertainty: uncertainty.unwrap_or_default(),
            estimates_uncertainty: uncertainty.is_some().into(),
        };
        // SAFETY: a cell reads no other cell's state, only features that were made from them before.
        unsafe { refine.launch(self.worker, unknown.len()) }
    }

    fn uncertainty(&self, to: Group) -> Result<Uncertainty> {
        let Problem { points, units, .. } = self.problem;
        let deviations = moments(self.team, &points.iter().map(|point| point.given).collect::<Vec<_>>())?.1;
        let longest = self.team.whole.shape.into_iter().fold(1, i32::max) as f32;
        let distances = [(2.0 * length(self.team, count_points(self.team, points.len())?)).min(8.0), longest / 2.0];
        Ok(Uncertainty { to, scales: units.their_scales(), variances: deviations.map(|d| (d * d) as f32), distances })
    }

    /// Writes the unknown cells. The problem must have a step if there is a `later` level.
    pub fn deliver(&self, unknown: &Array<u32>, first: Group, later: Option<Group>) -> Result<()> {
        let (of, count) = (self.select(unknown), unknown.len());
        // SAFETY: these are cells of the block.
        unsafe { self.worker.each(count, Deliver { of, to: first, balances: Address::NULL, step: 0.0 })? };
        let Some((to, step)) = later.zip(self.problem.step) else { return Ok(()) };
        halo::fill(self.worker, self.team, &self.states, self.frame, STENCIL)?;
        // SAFETY: as above.
        unsafe {
            let balances = balances(self.worker, of, count, step.narrowness)?;
            self.worker.each(count, Deliver { of, to, balances: balances.at(), step: step.length })
        }
    }
}
