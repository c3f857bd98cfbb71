//! The checkpoints of `eddypack simulate riemann`.

use std::fmt::{self, Display};
use std::path::PathBuf;

use eddypack::checkpoint::{Checkpoint, Checkpointer, Outcome, Settings, Value, Variable};
use eddypack::comm::Reduction;
use eddypack::device::Processor;
use eddypack::physics::Physics;
use eddypack::solver::Euler;
use eddypack::{Bound, Error, Result};

use crate::cli::arguments::{Bounds, Resources};
use crate::cli::array::{Array, Form};
use crate::cli::checkpoint::decode_real;
use crate::cli::plot::{self, Cut, Panel, Slice};
use crate::cli::report::size;

/// Density, the three momenta and energy.
const FIELD: &str = "conserved";
const PROBLEM: &str = "problem";
const PICTURE: &str = "latest.png";

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Checkpoints", mut_group("Bounds", |group| group.requires("checkpoints")))]
pub struct Arguments {
    /// Save the state in this directory, without loss unless a bound is given
    #[arg(long, value_name = "DIR")]
    checkpoints: Option<PathBuf>,
    /// Save every N steps, as well as at the end
    #[arg(long, value_name = "N", requires = "checkpoints", value_parser = clap::value_parser!(u64).range(1..))]
    every: Option<u64>,
    /// Save every so many seconds
    #[arg(long, value_name = "SECONDS", requires = "checkpoints")]
    every_seconds: Option<f64>,
    /// Save and stop before this time limit
    #[arg(long, value_name = "SECONDS", requires = "checkpoints")]
    wall_seconds: Option<f64>,
    /// Delete all but the last K checkpoints
    #[arg(long, value_name = "K", requires = "checkpoints")]
    keep: Option<usize>,
    /// Continue from the latest checkpoint, if there is one, or from the one named, such as step-40
    #[arg(long, value_name = "NAME", requires = "checkpoints", num_args = 0..=1)]
    restart: Option<Option<String>>,
    /// A TOML file that overrides the schedule and the bound [default: eddypack.toml in DIR]
    #[arg(long, value_name = "FILE", requires = "checkpoints")]
    overrides: Option<PathBuf>,
    #[command(flatten)]
    bounds: Bounds,
}

pub struct Checkpoints {
    checkpointer: Checkpointer,
    directory: PathBuf,
    resources: Resources,
    /// The last step that is on disk or on its way there.
    saved_step: Option<u64>,
    report: Report,
}

#[derive(Default, serde::Serialize)]
pub struct Report {
    restarted_from: Option<String>,
    out_of_time: bool,
    written: u64,
    field_bytes: u64,
    stored_bytes: u64,
    /// How long rank 0's solver stood still.
    stall_seconds: f64,
    last: Option<Last>,
}

/// The last checkpoint, read back and compared with the solver's state.
#[derive(serde::Serialize)]
struct Last {
    ratio: f64,
    /// As a share of its component's range.
    max_error: f64,
    picture: String,
}

impl Arguments {
    /// Also restarts the solver, if that was asked for and `problem` is the one that was saved.
    pub fn open(&self, solver: &mut Euler, problem: &str, resources: Resources) -> Result<Option<Checkpoints>> {
        let Some(directory) = self.checkpoints.clone() else { return Ok(None) };
        let (bound, domain) = (self.bounds.bound()?.unwrap_or(Bound::Lossless), solver.setup().domain);
        let settings = Settings {
            every_steps: self.every,
            every_seconds: self.every_seconds,
            wall_seconds: self.wall_seconds,
            keep: self.keep,
            overrides: self.overrides.clone(),
            execution: resources.execution(),
            ..Settings::default()
        };
        let mut checkpointer = Checkpointer::open(solver.comm(), &directory, settings)?;
        let (spacing, origin) = (domain.spacing, domain.spacing.map(|spacing| 0.5 * spacing));
        let variable = Variable { spacing, origin, ..Variable::part(&domain.shape, &solver.region().start, bound) };
        checkpointer.register(FIELD, &solver.conserved().into(), variable)?;
        checkpointer.set_value(PROBLEM, problem)?;
        let mut run = Checkpoints { checkpointer, directory, resources, saved_step: None, report: Report::default() };
        self.restart.iter().try_for_each(|name| run.restart(name.as_deref(), solver, problem))?;
        Ok(Some(run))
    }
}

/// Room for this rank's state, beside the solver's own.
fn spare_state(solver: &Euler) -> Result<Array> {
    let gpu = if let Processor::Gpu(gpu) = solver.processor() { Some(gpu) } else { None };
    solver.comm().agree(Array::allocate(Form::new(solver.setup().dtype, &solver.region().shape, 5, None), gpu))
}

impl Checkpoints {
    fn restart(&mut self, name: Option<&str>, solver: &mut Euler, problem: &str) -> Result<()> {
        let mut state = spare_state(solver)?;
        let Some(restart) = self.checkpointer.restart(name, &mut [(&mut state.field_mut()?).into()])? else {
            if solver.comm().is_root() {
                eprintln!("eddypack: {} holds no checkpoint, so the run starts afresh", self.directory.display());
            }
            return Ok(());
        };
        let saved = self.checkpointer.restored()?.value(PROBLEM)?;
        if *saved != Value::from(problem) {
            return Err(Error::invalid(format!("{} continues {saved}, not {problem:?}", restart.name)));
        }
        let restored = solver.restore(&state.field()?, restart.step as u64, restart.time);
        restored.map_err(|error| error.context(format!("restarting from {}", restart.name)))?;
        (self.saved_step, self.report.restarted_from) = (Some(solver.steps()), Some(restart.name));
        Ok(())
    }

    /// Whether there is time for another step.
    pub fn after_step(&mut self, solver: &Euler) -> Result<bool> {
        let outcome = self.checkpointer.step(solver.steps() as i64, solver.time(), &[solver.conserved().into()])?;
        if outcome != Outcome::NotDue {
            self.saved_step = Some(solver.steps());
        }
        self.report.out_of_time |= outcome == Outcome::OutOfTime;
        Ok(!self.report.out_of_time)
    }

    /// Saves the final state, and shows what that checkpoint has lost.
    pub fn finish(mut self, solver: &mut Euler) -> Result<Report> {
        if self.saved_step != Some(solver.steps()) {
            self.checkpointer.request();
            self.after_step(solver)?;
        }
        self.checkpointer.wait()?;
        let cost = self.checkpointer.statistics();
        let mut last = None;
        if cost.checkpoints > 0 {
            let mut checkpoint = solver.comm().agree(Checkpoint::open(&self.directory))?;
            let (ratio, picture) = (checkpoint.manifest().fields[FIELD].ratio(), self.directory.join(PICTURE));
            let max_error = self.max_error(&mut checkpoint, solver)?;
            let whole = super::riemann::gather(solver)?;
            let title =
                format!("Checkpoint of step {}: ratio {ratio:.1}, largest error {max_error:.1e}", solver.steps());
            solver.comm().agree(whole.map_or(Ok(()), |whole| {
                let density = |title, array: &Array| Slice::of(title, array, 0, Cut::default(), None);
                let original = density("density", &whole)?;
                let saved = density("as saved", &decode_real(&mut checkpoint, FIELD, self.resources)?)?;
                let error = saved.minus(&original, "error");
                let saved = Slice { colours: original.colours, ..saved };
                plot::write(&picture, &title, 3, &[original, saved, error].map(Panel::Slice))
            }))?;
            last = Some(Last { ratio, max_error, picture: picture.display().to_string() });
        }
        self.checkpointer.close()?;
        let (field_bytes, stored_bytes, stall_seconds) = (cost.field_bytes, cost.stored_bytes, cost.stall_seconds);
        Ok(Report { written: cost.checkpoints, field_bytes, stored_bytes, stall_seconds, last, ..self.report })
    }

    fn max_error(&self, checkpoint: &mut Checkpoint, solver: &Euler) -> Result<f64> {
        let (mut saved, execution) = (spare_state(solver)?, self.resources.execution());
        let mut compare = || {
            checkpoint.read(FIELD, &solver.region().start, &mut (&mut saved.field_mut()?).into(), execution)?;
            Physics::new(execution).errors(&solver.conserved(), &saved.field()?, None)
        };
        let errors = solver.comm().agree(compare())?.into_iter();
        let mut highest: Vec<_> = errors.map(|e| e.range.map_or([0.0; 3], |r| [e.max_error, r.max, -r.min])).collect();
        solver.comm().reduce(Reduction::Max, highest.as_flattened_mut())?;
        Ok(highest
            .iter()
            .filter(|[error, ..]| *error > 0.0)
            .map(|[error, max, low]| error / (max + low))
            .fold(0.0, f64::max))
    }
}

impl Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.restarted_from.iter().try_for_each(|name| writeln!(f, "restarted from {name}"))?;
        let Some(Last { ratio, max_error, picture }) = &self.last else {
            return f.write_str("no steps were left, so no checkpoint was written");
        };
        let (stored, raw) = (size(self.stored_bytes), size(self.field_bytes));
        writeln!(
            f,
            "{} checkpoint(s): {stored} from {raw}, stalling the solver for {:.3} s",
            self.written, self.stall_seconds
        )?;
        write!(f, "the last: ratio {ratio:.1}, largest error {max_error:.2e} of the range, picture in {picture}")?;
        if self.out_of_time { f.write_str("\nstopped before the time limit: continue with --restart") } else { Ok(()) }
    }
}
