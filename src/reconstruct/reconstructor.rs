//! The handle that samples, trains and reconstructs.

use std::cell::RefCell;
use std::path::Path;

use super::access::{Group, Levels, Mask};
use super::classical::Interpolation;
use super::steered::{Apprentice, Estimate, Problem, fit};
use super::team::{Block, Team};
use super::variables::Units;
use super::work::Worker;
use super::{Method, Model, Progress, Sampling, Setup, Steering, paper};
use crate::comm::{Comm, Reduction};
use crate::device::{Cpu, FloatMode, Memory, Processor};
use crate::error::require;
use crate::nn::{Allowance, Engine};
use crate::{Error, Field, FieldMut, Result};

const MAX_PASSES: usize = 16;

/// Works on fields where they lie, and keeps its scratch memory from call to call.
///
/// Methods that take fields are collective: they fail on all ranks or on none. They take one time level, or two that
/// are `dt` apart.
pub struct Reconstructor {
    setup: Setup,
    comm: Comm,
    /// For the memory of the last call's fields.
    worker: Option<Worker>,
    model: Model,
    apprentice: Option<Apprentice>,
    progress: RefCell<Option<crate::codec::Progress>>,
    losses: RefCell<Vec<f32>>,
}

impl Reconstructor {
    /// Collective.
    pub fn new(setup: Setup, comm: &Comm) -> Result<Self> {
        let _mode = FloatMode::enter();
        comm.agree(setup.check_gas())?;
        Ok(Self {
            setup,
            comm: comm.duplicate()?,
            worker: None,
            model: Model::pretrained(),
            apprentice: None,
            progress: None.into(),
            losses: RefCell::default(),
        })
    }

    pub fn setup(&self) -> &Setup {
        &self.setup
    }

    pub fn model(&self) -> &Model {
        &self.model
    }

    /// Every rank must set the same model.
    pub fn set_model(&mut self, model: Model) {
        (self.model, self.apprentice) = (model, None);
    }

    /// Collective: rank 0 reads a model file for all.
    pub fn load_model(&mut self, path: &Path) -> Result<()> {
        let _mode = FloatMode::enter();
        let read = if self.comm.is_root() { Model::read(path).map(|model| model.to_bytes()) } else { Ok(Vec::new()) };
        let bytes = self.comm.broadcast_bytes(0, self.comm.agree(read)?)?;
        self.set_model(self.comm.agree(Model::from_bytes(&bytes))?);
        Ok(())
    }

    /// Collective: rank 0 writes the model file.
    pub fn save_model(&self, path: &Path) -> Result<()> {
        self.comm.on_root(|| self.model.write(path))
    }

    /// The reconstructor's own ranks, on a channel of their own.
    pub fn comm(&self) -> &Comm {
        &self.comm
    }

    /// Methods that train report the share of their steps that is done.
    pub fn set_progress(&mut self, progress: Option<crate::codec::Progress>) {
        self.progress = progress.into();
    }

    /// Each epoch's data loss, if the last reconstruction trained one of the paper's networks.
    pub fn losses(&self) -> Vec<f32> {
        self.losses.borrow().clone()
    }

    fn report(&self, share: f64) {
        self.progress.borrow_mut().iter_mut().for_each(|progress| progress(share));
    }

    /// The most scratch memory that has been held, in the memory of the last call's fields.
    pub fn peak_bytes(&self) -> usize {
        self.worker.as_ref().map_or(0, |worker| worker.0.peak_bytes())
    }

    /// Copies a field, with NaN in the cells that the sampling leaves out.
    pub fn sample(&mut self, full: &Field, sparse: &mut FieldMut, sampling: &Sampling) -> Result<()> {
        let _mode = FloatMode::enter();
        let prepared = sampling.check().and_then(|()| {
            require!(full.addresses()[0] != sparse.view().addresses()[0], "the sample needs an array of its own");
            self.adopt(Memory::of(sparse.view())?)?;
            Ok((Block::new(self.setup.start, full.shape())?, format!("{sampling:?}")))
        });
        Team::run(&self.comm, prepared, |team| {
            let worker = self.worker();
            worker.0.processor().copy_field(full, sparse)?;
            let unknown =
                worker.upload(&Mask::new(team.own.cells(), sampling.choose(team.own, team.whole))?.unknown)?;
            for group in Group::all(sparse.view(), team.own) {
                group.scatter(worker, &unknown, &[[f64::NAN; 5]])?;
            }
            worker.0.processor().synchronise()
        })
    }

    /// Trains the model further on complete fields, for as long as the allowance permits. It learns to reconstruct
    /// them from samples like this one.
    pub fn train(&mut self, levels: &[Field], dt: f64, sampling: &Sampling, allowance: Allowance) -> Result<Progress> {
        let _mode = FloatMode::enter();
        let prepared = sampling.check().and_then(|()| self.prepare(levels, None, dt, &(sampling, allowance)));
        let Self { setup, comm, worker, model, apprentice, .. } = self;
        Team::run(comm, prepared, |team| {
            let worker = worker.as_ref().expect("it is prepared");
            if team.agree()?.any(apprentice.is_none())? {
                *apprentice = Some(Apprentice::new(worker, team.rank(), model, allowance)?);
            }
            let apprentice = apprentice.as_mut().expect("it was just made");
            apprentice.allow(allowance)?;
            *model = apprentice.study((worker, team, setup), &linked_groups(levels, dt, team), sampling)?;
            Ok(apprentice.progress)
        })
    }

    /// Fills in the cells that are NaN, and leaves the others as they are.
    ///
    /// `uncertainty` gets an estimate of each value's standard error at the first level, which is 0 at known cells.
    pub fn reconstruct(
        &mut self,
        method: &Method,
        levels: &mut [FieldMut],
        dt: f64,
        uncertainty: Option<&mut FieldMut>,
    ) -> Result<()> {
        let _mode = FloatMode::enter();
        let levels: Vec<_> = levels.iter().map(|level| level.view().clone()).collect();
        let uncertainty = uncertainty.map(|field| field.view());
        self.losses.take();
        let prepared = self.prepare(&levels, uncertainty, dt, &(method, uncertainty.is_some()));
        Team::run(&self.comm, prepared, |team| {
            let (worker, groups) = (self.worker(), levels.iter().flat_map(|level| Group::all(level, team.own)));
            let groups: Vec<_> = groups.collect();
            let mask = Mask::find(worker, team, &groups)?;
            require!(
                team.reduced(Reduction::Sum, [mask.known.len() as f64])? != [0.0],
                "no cell is known: all are NaN"
            );
            match *method {
                Method::Steered { steering, passes } => {
                    let errors = uncertainty.map_or(Vec::new(), |field| Group::all(field, team.own));
                    self.steer(team, &mask, &linked_groups(&levels, dt, team), &errors, (steering, passes))?;
                }
                _ if uncertainty.is_some() => {
                    return Err(Error::invalid("only the steered recipe estimates its uncertainty"));
                }
                Method::Paper(training) => {
                    paper::reconstruct((worker, team, &self.setup), &training, &mask, (&groups, dt), |loss| {
                        self.losses.borrow_mut().push(loss);
                        self.report(self.losses.borrow().len() as f64 / training.epochs as f64);
                    })?
                }
                Method::Nearest | Method::Kriging => self.interpolate(team, &mask, &groups, method)?,
            }
            worker.0.processor().synchronise()
        })
    }

    fn steer(
        &self,
        team: &Team,
        mask: &Mask,
        groups: &[Levels],
        errors: &[Group],
        (steering, passes): (Steering, usize),
    ) -> Result<()> {
        require!((1..=MAX_PASSES).contains(&passes), "the recipe makes 1 to {MAX_PASSES} passes, not {passes}");
        let (worker, unknown) = (self.worker(), self.worker().upload(&mask.unknown)?);
        let mut weights = (steering == Steering::Model).then(|| self.model.on(&worker.0)).transpose()?;
        let mut pending: Vec<_> =
            groups.iter().enumerate().map(|(index, &levels)| (levels, errors.get(index))).collect();
        while let Some(((first, later), errors)) = pending.pop() {
            let problem = Problem::observe(worker, team, &self.setup, &mask.known, (first, later))?;
            if let Steering::Fitted { steps, seed } = steering {
                weights = Some(fit(worker, team, &problem, (steps, seed), |share| self.report(share))?);
            }
            let mut estimate = Estimate::guess(worker, team, &problem)?;
            for pass in 1..=passes {
                estimate.refine(
                    &unknown,
                    weights.as_ref().map(|w| w.flat()),
                    errors.copied().filter(|_| pass == passes),
                )?;
            }
            estimate.deliver(&unknown, first, later.map(|(group, _)| group))?;
            if let Some(errors) = errors {
                errors.scatter(worker, &worker.upload(&mask.known)?, &[[0.0; 5]])?;
            }
            // A level that does not follow from the first is a problem of its own.
            pending.extend(later.filter(|_| problem.step.is_none()).map(|(group, _)| ((group, None), None)));
        }
        Ok(())
    }

    fn interpolate(&self, team: &Team, mask: &Mask, groups: &[Group], method: &Method) -> Result<()> {
        require!(team.alone(), "the classical baselines run on one rank only");
        let (worker, Setup { variables, gamma, execution, .. }) = (self.worker(), self.setup);
        let (known, unknown) = (worker.upload(&mask.known)?, worker.upload(&mask.unknown)?);
        let states =
            groups.iter().map(|group| variables.states(gamma, team, &mask.known, &group.gather(worker, &known)?));
        let states = states.collect::<Result<Vec<_>>>()?;
        let [points, cells] =
            [&mask.known, &mask.unknown].map(|c| c.iter().map(|&c| team.own.position(c)).collect::<Vec<_>>());
        let interpolation = Interpolation { cpu: Cpu::new(&execution)?, points: &points, groups: &states };
        let results =
            if *method == Method::Nearest { interpolation.nearest(&cells) } else { interpolation.kriging(&cells) };
        for ((group, states), results) in groups.iter().zip(&states).zip(results?) {
            let units = Units::fit(team, variables, gamma, states)?;
            let values: Vec<_> =
                results.into_iter().map(|state| variables.of_state(units.floored(state), gamma)).collect();
            group.scatter(worker, &unknown, &values)?;
        }
        Ok(())
    }

    /// Checks a call's fields, and gives their block and what all ranks must agree on.
    fn prepare(
        &mut self,
        levels: &[Field],
        other: Option<&Field>,
        dt: f64,
        settings: &dyn std::fmt::Debug,
    ) -> Result<(Block, String)> {
        let count = levels.len();
        require!((1..=2).contains(&count), "there must be one time level or two, not {count}");
        require!(count == 1 || dt.is_normal() && dt > 0.0, "the time between two levels must be positive, not {dt}");
        let fields: Vec<_> = levels.iter().chain(other).cloned().collect();
        let (block, memory) = (self.setup.check(&fields)?, Memory::of(&fields[0])?);
        for (index, field) in fields.iter().enumerate() {
            require!(Memory::of(field)? == memory, "the fields lie in different kinds of memory");
            let apart = fields[..index].iter().all(|other| other.addresses()[0] != field.addresses()[0]);
            require!(apart, "the time levels and the uncertainty each need an array of their own");
        }
        self.adopt(memory)?;
        let (Setup { variables, gamma, spacing, .. }, components) = (self.setup, fields[0].components());
        let (dt, model) = ((count == 2).then_some(dt), crc32fast::hash(&self.model.to_bytes()));
        let gas = format!("gamma {gamma}, spacing {spacing:?}, dt {dt:?}");
        Ok((block, format!("{components} {variables:?} components, {gas}, model {model:08x}, {settings:?}")))
    }

    fn adopt(&mut self, memory: Memory) -> Result<()> {
        if self.worker.as_ref().is_none_or(|worker| worker.0.processor().memory() != memory) {
            let execution = &self.setup.execution;
            self.worker = Some(Worker(Engine::new(Processor::beside(memory, execution)?, execution.scratch_limit)));
            self.apprentice = None;
        }
        Ok(())
    }

    fn worker(&self) -> &Worker {
        self.worker.as_ref().expect("every call first adopts its fields' memory")
    }
}

/// Each group of the first level's components, with that of the second and the time between them.
fn linked_groups(levels: &[Field], dt: f64, team: &Team) -> Vec<Levels> {
    let mut later = levels.get(1).map_or(Vec::new(), |level| Group::all(level, team.own)).into_iter();
    Group::all(&levels[0], team.own).into_iter().map(|first| (first, later.next().map(|group| (group, dt)))).collect()
}
