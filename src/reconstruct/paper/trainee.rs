//! Section 3.4 of the paper: one pass over the whole grid in each epoch, and then a step of each of two optimisers.

use std::cell::RefCell;
use std::rc::Rc;

use super::baselines::Architecture;
use super::graph_gps::{Inputs, Site};
use super::layers::graph::{FIELDS, Graph};
use super::physics::{godunov_loss, shock_features};
use super::{Losses, Network, Parts, Training};
use crate::comm::Reduction;
use crate::device::zeroed;
use crate::error::require;
use crate::nn::{Adam, AdamSettings, Binary, Engine, Initialiser, Parameters, Tensor, Unary, Var, average_over};
use crate::reconstruct::access::{Group, Mask};
use crate::reconstruct::sampling::hash;
use crate::reconstruct::team::{Block, Team};
use crate::reconstruct::variables::Units;
use crate::reconstruct::work::Worker;
use crate::reconstruct::{Setup, Variables};
use crate::solver::{Domain, Godunov};
use crate::{ErrorKind, Execution, Result};

const PROPAGATION_STEPS: usize = 500;

/// A flow's known cells, in units in which its values are of order 1.
pub struct Observations {
    pub domain: Domain,
    pub dt: f64,
    /// The numbers of the known cells, with the last axis fastest.
    pub cells: Vec<u32>,
    /// Density, u, v, w and specific internal energy at each of them, at two time levels.
    pub states: Vec<[[f32; 5]; 2]>,
}

/// The result of one pass.
pub struct Evaluation {
    /// `[nodes, 10]`.
    pub field: Tensor,
    pub data_loss: Tensor,
    pub data_gradient: Tensor,
    /// The Godunov loss and its gradient, if the training is as written.
    pub godunov: Option<[Tensor; 2]>,
}

/// A network in training on one block of cells.
pub struct Trainee {
    /// Named as in PyTorch.
    pub parameters: Parameters,
    training: Training,
    architecture: Architecture,
    optimisers: [Adam; 2],
    graph: Graph,
    godunov: Rc<RefCell<Godunov>>,
    shape: [usize; 3],
    input: Var,
    mask: Var,
    known: usize,
    shock_features: Var,
}

impl Trainee {
    /// For a grid that one rank holds whole.
    pub fn new(
        engine: &Engine,
        training: &Training,
        observations: &Observations,
        execution: Execution,
    ) -> Result<Self> {
        let block = Block::new([0; 3], &observations.domain.shape)?;
        Self::on_block(&Worker(engine.clone()), training, observations, execution, [block; 2], Ok)
    }

    /// `deepest` turns this block's need for layers into that of all blocks.
    fn on_block(
        worker: &Worker,
        training: &Training,
        Observations { domain, dt, cells, states }: &Observations,
        execution: Execution,
        [own, whole]: [Block; 2],
        deepest: impl FnOnce(usize) -> Result<usize>,
    ) -> Result<Self> {
        let (engine, nodes) = (&worker.0, own.cells());
        let parts = if let Network::GraphGps(parts) = training.network {
            parts
        } else {
            Parts { masked: false, ..Parts::default() }
        };
        require!((1..=3).contains(&parts.reach), "lambda must be 1, 2 or 3, not {}", parts.reach);
        require!(!cells.is_empty(), "the paper's networks need a known cell in every rank's block");
        require!(
            cells.len() == states.len() && cells.iter().all(|&c| (c as usize) < nodes),
            "the cells do not suit the grid"
        );
        let (graph, depth) = Graph::new(worker, own.shape, cells, parts.reach)?;

        let (mut values, mut mask) = (zeroed::<[[f32; 5]; 2]>(nodes)?, zeroed(nodes)?);
        for (&cell, &state) in cells.iter().zip(states) {
            (values[cell as usize], mask[cell as usize]) = (state, 1.0);
        }
        let (sparse, mask) =
            (engine.tensor(&[nodes, FIELDS], bytemuck::cast_slice(&values))?, engine.tensor(&[nodes, 1], &mask)?);
        let (mut input, unknown) = (sparse.clone(), mask.map(Unary::Affine(-1.0, 1.0))?);
        for _ in 0..if parts.masked { 0 } else { PROPAGATION_STEPS } {
            input = graph.mean(&input)?.combine(Binary::Mul, &unknown)?.combine(Binary::Add, &sparse)?;
        }

        let mut weights = Initialiser::new(training.seed);
        let site = Site { worker, own, whole, depth: deepest(depth.into())?, seed: !training.seed };
        let (architecture, parameters) =
            (Architecture::new(&mut weights, &site, training.network)?, weights.finish(engine)?);
        let adam = Adam::new(AdamSettings::new(training.rate), &parameters)?;
        Ok(Self {
            parameters,
            training: *training,
            architecture,
            optimisers: [adam.clone(), adam],
            graph,
            godunov: Rc::new(Godunov::new(domain, *dt, execution)?.into()),
            shape: own.extents(),
            input: input.into(),
            mask: mask.into(),
            known: cells.len(),
            shock_features: engine.zeros(&[nodes, 3])?.map(Unary::Affine(0.0, 1.0))?.into(),
        })
    }

    pub fn evaluate(&self) -> Result<Evaluation> {
        let (v, seed) = (self.parameters.variables(), hash(self.training.seed, self.optimisers[1].steps()));
        let inputs = Inputs {
            field: &self.input,
            mask: &self.mask,
            graph: &self.graph,
            shock_features: &self.shock_features,
            seed,
        };
        let field = positive(&self.architecture.apply(&v, &inputs)?)?;
        let share = field.shape()[0] as f32 / self.known as f32;
        let data_loss = field.sub(&self.input)?.mul(&self.mask)?.mean_square()?.scale(share)?;
        let godunov = (self.training.losses == Losses::AsWritten).then(|| -> Result<_> {
            let loss = godunov_loss(&self.godunov, &[self.level(&field, 0)?, self.level(&field, 1)?])?;
            Ok([loss.value().clone(), v.gradient(&loss)?])
        });
        let (godunov, data_gradient) = (godunov.transpose()?, v.gradient(&data_loss)?);
        Ok(Evaluation { field: field.value().clone(), data_loss: data_loss.value().clone(), data_gradient, godunov })
    }

    pub fn step(&mut self, evaluation: &Evaluation) -> Result<()> {
        let first = evaluation.godunov.as_ref().map_or(&evaluation.data_gradient, |[_, gradient]| gradient);
        match self.optimisers[0].step(&mut self.parameters, first) {
            // An early field can be so far from a flow that its fluxes overflow. The data loss leads out of that.
            Err(error) if error.kind() == ErrorKind::Diverged => {}
            outcome => outcome.map(drop)?,
        }
        self.optimisers[1].step(&mut self.parameters, &evaluation.data_gradient)?;
        self.shock_features = shock_features(self.level(&evaluation.field.clone().into(), 0)?.value())?.into();
        Ok(())
    }

    fn level(&self, field: &Var, level: usize) -> Result<Var> {
        let [nx, ny, nz] = self.shape;
        field.narrow(1, 5 * level, 5)?.reshape(&[1, nx, ny, nz, 5])
    }
}

/// The absolute values of density and energy.
fn positive(field: &Var) -> Result<Var> {
    let bounded = [1.0, 0.0, 0.0, 0.0, 1.0].repeat(2);
    let bounded = field.value().engine().tensor(&[FIELDS], &bounded)?.into();
    field.add(&field.map(Unary::Leaky(-1.0))?.sub(field)?.mul(&bounded)?)
}

/// Trains one network on all ranks' blocks, and writes its last epoch's result into the unknown cells. `report` gets
/// each epoch's data loss.
pub fn reconstruct(
    (worker, team, setup): (&Worker, &Team, &Setup),
    training: &Training,
    mask: &Mask,
    (groups, dt): (&[Group], f64),
    mut report: impl FnMut(f32),
) -> Result<()> {
    let Setup { variables, gamma, execution, .. } = *setup;
    require!(variables != Variables::Plain && groups.len() == 2, "the paper's networks need a gas at two time levels");
    require!(training.epochs > 0, "training needs at least one epoch");
    let known = worker.upload(&mask.known)?;
    let read = |group: Group| variables.states(gamma, team, &mask.known, &group.gather(worker, &known)?);
    let (before, after) = (read(groups[0])?, read(groups[1])?);
    let units = Units::fit(team, variables, gamma, &before)?.roughly();
    let spacing = setup.spacing(team.whole);
    let length = (0..3).map(|a| spacing[a] * f64::from(team.whole.shape[a])).fold(0.0, f64::max);
    let observations = Observations {
        domain: Domain { spacing: spacing.map(|dx| dx / length), gamma, ..Domain::new(team.own.extents()) },
        dt: dt * units.scale[1] / length,
        cells: mask.known.clone(),
        states: before.into_iter().zip(after).map(|(a, b)| [a, b].map(|s| units.ours(s).map(|x| x as f32))).collect(),
    };
    let deepest = |depth| Ok(team.reduced(Reduction::Max, [depth as f64])?[0] as usize);
    let mut trainee = Trainee::on_block(worker, training, &observations, execution, [team.own, team.whole], deepest)?;
    let mut field = trainee.input.value().clone();
    for _ in 0..training.epochs {
        let mut evaluation = trainee.evaluate()?;
        let Evaluation { data_loss, data_gradient, godunov, .. } = &mut evaluation;
        for tensor in [data_loss, data_gradient].into_iter().chain(godunov.as_mut().map(|[_, gradient]| gradient)) {
            *tensor = team.agreed(average_over(team.agree()?, Ok(tensor.clone())))?;
        }
        trainee.step(&evaluation)?;
        report(evaluation.data_loss.item()?);
        field = evaluation.field;
    }
    let (field, unknown) = (field.to_vec()?, worker.upload(&mask.unknown)?);
    for (level, group) in groups.iter().enumerate() {
        let value = |&cell: &u32| units.theirs(units.admissible(field.as_chunks().0[2 * cell as usize + level]));
        group.scatter(worker, &unknown, &mask.unknown.iter().map(value).collect::<Vec<_>>())?;
    }
    Ok(())
}
