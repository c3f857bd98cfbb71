//! `eddypack simulate riemann`.

use std::path::PathBuf;
use std::time::Instant;

use clap::ValueEnum;
use eddypack::comm::{Comm, Launch};
use eddypack::solver::{Boundary, Euler, EulerSetup, Octants, TimeStep, riemann_case};
use eddypack::{Dtype, Error, Result};

use super::checkpoints;
use crate::cli::arguments::Resources;
use crate::cli::array::{Array, Form};
use crate::cli::array_file::{self, ArrayFormat};
use crate::cli::files::about;
use crate::cli::progress;
use crate::cli::report::{Reporter, extents};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("start").args(["case", "octants", "initial"]).required(true))]
pub struct Arguments {
    /// A built-in problem, 1 to 6
    #[arg(long)]
    case: Option<usize>,
    /// Your own problem: RHO,U,V,W,P for each of the eight octants, with colons between them
    #[arg(long, value_name = "STATES", value_parser = octants, allow_hyphen_values = true)]
    octants: Option<Octants>,
    /// Your own initial field: a .npy file of rho, u, v, w and p as [5, x, y, z]
    #[arg(long, value_name = "FILE", conflicts_with_all = ["n", "dtype"])]
    initial: Option<PathBuf>,
    /// Cells along every axis, or along each, such as 256,64,1
    #[arg(long, default_value = "64", value_parser = grid)]
    n: [usize; 3],
    /// The time to stop at [default: 0.25, or none with --steps]
    #[arg(long, value_parser = super::duration, allow_hyphen_values = true)]
    time: Option<f64>,
    /// The step to stop at
    #[arg(long)]
    steps: Option<u64>,
    /// The share of a cell that the fastest wave crosses in a step
    #[arg(long, default_value = "0.45")]
    cfl: f64,
    /// A fixed step, in place of --cfl
    #[arg(long, conflicts_with = "cfl")]
    dt: Option<f64>,
    /// One kind for all faces, one for each axis, or one for each end of each axis
    #[arg(long, value_enum, value_delimiter = ',', default_value = "zero-gradient", value_name = "KINDS")]
    boundary: Vec<BoundaryName>,
    /// The ratio of specific heats
    #[arg(long, default_value = "1.4")]
    gamma: f64,
    #[arg(long, value_enum, default_value = "f32")]
    dtype: Precision,
    #[command(flatten)]
    output: super::Output,
    #[command(flatten)]
    checkpoints: checkpoints::Arguments,
    #[command(flatten)]
    resources: Resources,
}

#[derive(Clone, Copy, ValueEnum)]
enum BoundaryName {
    ZeroGradient,
    Periodic,
    Reflecting,
}

#[derive(Clone, Copy, ValueEnum)]
enum Precision {
    F32,
    F64,
}

#[derive(serde::Serialize)]
struct Report {
    shape: [usize; 3],
    dtype: Dtype,
    ranks: usize,
    steps: u64,
    time: f64,
    /// Of the steps and their checkpoints.
    seconds: f64,
    seconds_per_step: f64,
    checkpoints: Option<checkpoints::Report>,
}

pub fn run(arguments: Arguments, reporter: Reporter) -> Result<()> {
    let launch = Launch::start()?;
    let world = launch.world();
    let mut solver = arguments.start(world)?;
    world.on_root(|| arguments.output.check(solver.setup().domain.shape))?;
    let problem = arguments.problem(solver.setup());
    let mut checkpoints = arguments.checkpoints.open(&mut solver, &problem, arguments.resources)?;

    let end = arguments.time.unwrap_or(if arguments.steps.is_some() { f64::INFINITY } else { 0.25 });
    let (last_step, first_step, start) = (arguments.steps.unwrap_or(u64::MAX), solver.steps(), Instant::now());
    let mut progress = world.is_root().then(|| progress::bar("simulating"));
    while solver.time() < end && solver.steps() < last_step {
        solver.step_towards(end)?;
        if let Some(progress) = &mut progress {
            progress((solver.time() / end).max(solver.steps() as f64 / last_step as f64));
        }
        if !checkpoints.as_mut().map_or(Ok(true), |checkpoints| checkpoints.after_step(&solver))? {
            break;
        }
    }
    let seconds = start.elapsed().as_secs_f64();
    drop(progress);
    let checkpoints = checkpoints.map(|checkpoints| checkpoints.finish(&mut solver)).transpose()?;
    arguments.save(&mut solver, world)?;

    let (shape, dtype, ranks) = (solver.setup().domain.shape, solver.setup().dtype, world.size());
    let (steps, time) = (solver.steps(), solver.time());
    let seconds_per_step = seconds / (steps - first_step).max(1) as f64;
    let (grid, pace) = (extents(&shape), 1e3 * seconds_per_step);
    let text = format!("{grid} {dtype}: time {time:.6} after {steps} steps, {seconds:.2} s, {pace:.2} ms a step");
    let text = checkpoints.iter().fold(text, |text, checkpoints| format!("{text}\n{checkpoints}"));
    let report = Report { shape, dtype, ranks, steps, time, seconds, seconds_per_step, checkpoints };
    world.on_root(|| reporter.print(&report, text))
}

/// Collective. Gives rank 0 the whole primitive state.
pub fn gather(solver: &mut Euler) -> Result<Option<Array>> {
    let (form, world) = (Form::new(solver.setup().dtype, &solver.setup().domain.shape, 5, None), solver.comm());
    let mut whole = world.agree(world.is_root().then(|| Array::allocate(form, None)).transpose())?;
    solver.gather_primitive(whole.as_mut().map(Array::field_mut).transpose()?.as_mut())?;
    Ok(whole)
}

impl Arguments {
    fn start(&self, world: &Comm) -> Result<Euler> {
        let initial = world.agree(self.initial.as_ref().map(|path| ArrayFormat::default().read(path)).transpose())?;
        let mut solver = Euler::new(&self.setup(initial.as_ref())?, world)?;
        match (initial, &self.initial) {
            (Some(array), Some(path)) => {
                about(path, || solver.set_primitive(&array.field()?.region(&solver.region())?))
            }
            _ => solver.set_octants(&self.octants.map_or_else(|| riemann_case(self.case.unwrap_or(0)), Ok)?),
        }?;
        Ok(solver)
    }

    /// What a restart must not change.
    fn problem(&self, setup: &EulerSetup) -> String {
        let start = match (self.case, self.octants) {
            (Some(case), _) => format!("case {case}"),
            (_, Some(octants)) => format!("octants {octants:?}"),
            _ => "an initial field".into(),
        };
        let ends = setup.domain.boundaries.as_flattened().iter().map(|boundary| format!("{boundary:?}"));
        let ends: Vec<_> = ends.collect();
        let shown = if ends.iter().all(|end| *end == ends[0]) { &ends[..1] } else { &ends[..] };
        format!("{start}, gamma {}, boundaries {}", self.gamma, shown.join(","))
    }

    fn setup(&self, initial: Option<&Array>) -> Result<EulerSetup> {
        let (shape, dtype) = match (initial.map(Array::form), self.dtype) {
            (None, Precision::F32) => (self.n, Dtype::F32),
            (None, Precision::F64) => (self.n, Dtype::F64),
            (Some(form), _) => match form.extents[..] {
                [5, x, y, z] => ([x, y, z], form.dtype),
                _ => return Err(Error::invalid(format!("--initial must be [5, x, y, z], not {:?}", form.extents))),
            },
        };
        let (time_step, count) = (self.dt.map_or(TimeStep::Cfl(self.cfl), TimeStep::Fixed), self.boundary.len());
        let (device, execution) = (self.resources.device(), self.resources.execution());
        let mut setup = EulerSetup { time_step, dtype, device, execution, ..EulerSetup::new(shape) };
        if ![1, 3, 6].contains(&count) {
            return Err(Error::invalid(format!("--boundary takes 1, 3 or 6 kinds, not {count}")));
        }
        for (face, boundary) in setup.domain.boundaries.as_flattened_mut().iter_mut().enumerate() {
            *boundary = match self.boundary[face * count / 6] {
                BoundaryName::ZeroGradient => Boundary::ZeroGradient,
                BoundaryName::Periodic => Boundary::Periodic,
                BoundaryName::Reflecting => Boundary::Reflecting,
            };
        }
        setup.domain.gamma = self.gamma;
        Ok(setup)
    }

    fn save(&self, solver: &mut Euler, world: &Comm) -> Result<()> {
        if !self.output.is_wanted() {
            return Ok(());
        }
        let whole = gather(solver)?;
        let (title, names) =
            (format!("Euler flow at time {:.4}", solver.time()), ["density", "u", "v", "w", "pressure"]);
        world.agree(whole.map_or(Ok(()), |whole| self.output.write(&whole, &title, &names, None)))
    }
}

fn grid(text: &str) -> Result<[usize; 3], String> {
    match array_file::shape(text).as_deref() {
        Ok(&[n]) => Ok([n; 3]),
        Ok(&[x, y, z]) => Ok([x, y, z]),
        _ => Err("expected one number of cells, or three".into()),
    }
}

fn octants(text: &str) -> Result<Octants, String> {
    let state =
        |text: &str| text.split(',').map(|n| n.trim().parse().ok()).collect::<Option<Vec<_>>>()?.try_into().ok();
    let states = text.split(':').map(state).collect::<Option<Vec<[f64; 5]>>>();
    states.and_then(|states| states.try_into().ok()).ok_or("expected eight of RHO,U,V,W,P with colons between".into())
}
