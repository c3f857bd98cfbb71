//! `eddypack reconstruct`, and the commands that go with it.

pub mod ablate;
mod levels;
mod method;
pub mod sample;

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::time::Instant;

use eddypack::comm::Comm;
use eddypack::reconstruct::{Reconstructor, Score, Setup, Variables};
use eddypack::{Error, Result};
use levels::Levels;
use method::MethodOptions;

use super::arguments::Resources;
use super::array::Array;
use super::array_file::{self, ArrayFormat};
use super::files::{check_distinct, check_writable};
use super::plot::{self, Cut, Panel, Slice};
use super::report::Reporter;

const GAS_NAMES: [&str; 5] = ["rho", "u", "v", "w", "e"];

#[derive(clap::Args)]
pub struct Arguments {
    /// A .npy file, or a raw one with --shape and --dtype, with NaN in its unknown cells
    #[arg(value_name = "SPARSE")]
    input: PathBuf,
    /// The complete array to write
    #[arg(value_name = "OUT")]
    output: PathBuf,
    /// Also write each value's estimated standard error
    #[arg(long, value_name = "FILE")]
    uncertainty: Option<PathBuf>,
    /// Report the error against this complete array
    #[arg(long, value_name = "FULL")]
    truth: Option<PathBuf>,
    /// Draw a slice of the first component
    #[arg(long, value_name = "PNG")]
    plot: Option<PathBuf>,
    /// The plane to draw, such as z or z=40 [default: the middle of the shortest axis]
    #[arg(long, value_name = "AXIS[=INDEX]", requires = "plot")]
    slice: Option<Cut>,
    #[command(flatten)]
    flow: FlowOptions,
    #[command(flatten)]
    method: MethodOptions,
    #[command(flatten)]
    format: ArrayFormat,
    #[command(flatten)]
    resources: Resources,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Flow")]
struct FlowOptions {
    /// What the components are [default: primitive if there are five, and otherwise plain]
    #[arg(long, value_enum)]
    variables: Option<VariablesName>,
    /// The first axis holds two time levels, this far apart
    #[arg(long, allow_hyphen_values = true)]
    dt: Option<f64>,
    /// The sides of a cell, one for all axes or one for each [default: the longest side of the grid is 1]
    #[arg(long, value_name = "DX[,DY,DZ]", value_delimiter = ',', requires = "dt", allow_hyphen_values = true)]
    spacing: Vec<f64>,
    /// The ratio of specific heats
    #[arg(long, default_value_t = 1.4)]
    gamma: f64,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum VariablesName {
    /// Any quantities
    Plain,
    /// Density, u, v, w and pressure
    Primitive,
    /// Density, momentum and total energy
    Conserved,
}

impl FlowOptions {
    fn setup(&self, components: usize, resources: Resources) -> Result<Setup> {
        let name =
            self.variables.unwrap_or(if components == 5 { VariablesName::Primitive } else { VariablesName::Plain });
        let spacing = match self.spacing[..] {
            [] => None,
            [side] => Some([side; 3]),
            [dx, dy, dz] => Some([dx, dy, dz]),
            _ => return Err(Error::invalid("--spacing takes one value or three")),
        };
        let variables = [Variables::Plain, Variables::Primitive, Variables::Conserved][name as usize];
        Ok(Setup { variables, gamma: self.gamma, spacing, execution: resources.execution(), ..Setup::default() })
    }
}

#[derive(serde::Serialize)]
struct Report {
    known: f64,
    seconds: f64,
    scratch_bytes: usize,
    error: Option<Score>,
}

pub fn run(arguments: Arguments, reporter: Reporter) -> Result<()> {
    let Arguments { input, output, uncertainty, truth, plot, slice, flow, method, format, resources } = arguments;
    let outputs: Vec<_> = [Some(&output), uncertainty.as_ref(), plot.as_ref()].into_iter().flatten().collect();
    for (index, written) in outputs.iter().enumerate() {
        for other in [&input].into_iter().chain(&truth).chain(&method.model).chain(outputs[..index].iter().copied()) {
            check_distinct(other, written)?;
        }
        check_writable(written)?;
    }
    uncertainty.iter().chain([&output]).try_for_each(|path| array_file::check_name(path))?;
    let sparse = Levels::read(&format, &input, flow.dt.is_some())?;
    if sparse.0.len() == 2 && flow.dt.is_none() {
        return Err(Error::invalid("the array has two time levels: give the time between them with --dt"));
    }
    let truth = truth.map(|path| Levels::read(&format, &path, flow.dt.is_some())).transpose()?;
    let setup = flow.setup(sparse.fields()?[0].components(), resources)?;
    // Whatever is wrong with the truth or the slice shows before the work is done.
    truth.as_ref().map(|truth| Score::new(&setup, &sparse.fields()?, &truth.fields()?)).transpose()?;
    let (cut, known) = (slice.unwrap_or_default(), sparse.known_share());
    let given = plot.as_ref().map(|_| Slice::of("known cells", &sparse.0[0], 0, cut, None)).transpose()?;

    let mut reconstructor = Reconstructor::new(setup, &Comm::single())?;
    method.model.as_ref().map(|path| reconstructor.load_model(path)).transpose()?;
    reconstructor.set_progress(Some(super::progress::bar("training")));
    let gpu = resources.gpu()?;
    let mut errors =
        uncertainty.as_ref().map(|_| Array::allocate(sparse.0[0].form().clone(), gpu.as_ref())).transpose()?;
    let (mut levels, start) = (sparse.on(gpu.as_ref())?, Instant::now());
    let mut error_field = errors.as_mut().map(Array::field_mut).transpose()?;
    reconstructor.reconstruct(
        &method.method()?,
        &mut levels.fields_mut()?,
        flow.dt.unwrap_or(0.0),
        error_field.as_mut(),
    )?;
    let (seconds, scratch_bytes) = (start.elapsed().as_secs_f64(), reconstructor.peak_bytes());
    drop(reconstructor);

    let (levels, errors) = (levels.on(None)?, errors.map(|errors| errors.on(None)).transpose()?);
    levels.write(&output)?;
    uncertainty.zip(errors.as_ref()).map(|(path, errors)| array_file::write(&path, errors)).transpose()?;
    if let Some((path, given)) = plot.zip(given) {
        draw(&path, cut, given, &levels, truth.as_ref(), errors.as_ref())?;
    }
    let error = truth.map(|truth| Score::new(&setup, &levels.fields()?, &truth.fields()?)).transpose()?;
    let mut text = format!("{}: rebuilt from {:.2}% of its cells in {seconds:.2} s", output.display(), 100.0 * known);
    if let Some(score) = &error {
        let name =
            |c: usize| if setup.variables == Variables::Plain { format!("component {c}") } else { GAS_NAMES[c].into() };
        let each: Vec<_> =
            score.components.iter().enumerate().map(|(c, e)| format!("{} {:.2}%", name(c), 100.0 * e)).collect();
        let _ = write!(text, "\nrelative L2 error {:.3}% ({})", 100.0 * score.all, each.join(", "));
    }
    reporter.print(&Report { known, seconds, scratch_bytes, error }, text)
}

fn draw(
    path: &Path,
    cut: Cut,
    given: Slice,
    result: &Levels,
    truth: Option<&Levels>,
    errors: Option<&Array>,
) -> Result<()> {
    let slice = |title, array| Slice::of(title, array, 0, cut, None);
    let result = slice("reconstruction", &result.0[0])?;
    let (colours, mut others) = (result.colours, Vec::new());
    if let Some(truth) = truth {
        let truth = Slice { colours, ..slice("truth", &truth.0[0])? };
        let error = result.minus(&truth, "error");
        others.extend([truth, error]);
    }
    others.extend(errors.map(|errors| slice("uncertainty", errors)).transpose()?);
    let panels: Vec<_> = [Slice { colours, ..given }, result].into_iter().chain(others).map(Panel::Slice).collect();
    plot::write(path, "The first component", if panels.len() == 4 { 2 } else { 3 }, &panels)
}
