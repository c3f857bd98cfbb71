//! `eddypack ablate`: the paper's ablations and comparisons, on its six Riemann problems.

use std::fmt::Write;
use std::path::PathBuf;
use std::time::Instant;

use eddypack::comm::Comm;
use eddypack::device::Gpu;
use eddypack::nn::Engine;
use eddypack::reconstruct::paper::{Global, Local, Network, Parts, Training};
use eddypack::reconstruct::{Flow, Method, Reconstructor, Score, Setup, Steering};
use eddypack::solver::EulerSetup;
use eddypack::{Dtype, Result};
use ndarray::Array2;

use super::levels::Levels;
use super::method::TrainingOptions;
use super::sample::Choice;
use crate::cli::arguments::Resources;
use crate::cli::array::{Array, Form};
use crate::cli::files::{about, write_whole};
use crate::cli::plot::{self, Colours, Curves, Panel, Slice};
use crate::cli::progress;
use crate::cli::report::Reporter;

/// The pixels across a picture of a slice.
const SLICE_PIXELS: usize = 256;

#[derive(clap::Args)]
pub struct Arguments {
    /// Where to write results.json, and the pictures of each study
    #[arg(value_name = "DIRECTORY")]
    directory: PathBuf,
    /// Cells along each axis
    #[arg(long, value_name = "N", default_value_t = 64, value_parser = clap::value_parser!(u16).range(4..=1024))]
    size: u16,
    /// Epochs of each of the paper's networks [default: 5000]
    #[arg(long, value_name = "N")]
    epochs: Option<u64>,
    /// The Riemann problems
    #[arg(long, value_delimiter = ',', default_value = "1,2,3,4,5,6", value_parser = clap::value_parser!(u8).range(1..=6))]
    cases: Vec<u8>,
    /// What to compare
    #[arg(long, value_enum, value_delimiter = ',', default_value = "local,global,passing,projection,baselines,recipe")]
    studies: Vec<Study>,
    #[command(flatten)]
    choice: Choice,
    #[command(flatten)]
    training: TrainingOptions,
    #[command(flatten)]
    resources: Resources,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Study {
    /// The four layers that pass messages (the paper's figure 6)
    Local,
    /// The three layers for global context (figure 7)
    Global,
    /// Guided and dense message passing for each lambda (figures 8 and 9)
    Passing,
    /// The masked projection and feature propagation (figures 10 and 11)
    Projection,
    /// GraphGPS and the four networks of appendix D (figure 12)
    Baselines,
    /// The steered recipe's three forms, and the classical interpolations
    Recipe,
}

impl Study {
    fn methods(self, training: Training) -> Vec<(String, Method)> {
        let (usual, paper) = (Parts::default(), |network| Method::Paper(Training { network, ..training }));
        let gps = |parts| paper(Network::GraphGps(parts));
        let named = |all: &[(&str, Method)]| all.iter().map(|&(name, method)| (name.to_string(), method)).collect();
        let passing = [("guided", true), ("dense", false)];
        match self {
            Self::Local => named(
                &[("SA-GAT", Local::ShockAwareGat), ("GAT", Local::Gat), ("GCN", Local::Gcn), ("SAGE", Local::Sage)]
                    .map(|(name, local)| (name, gps(Parts { local, ..usual }))),
            ),
            Self::Global => named(
                &[("Mamba-2", Global::Mamba2), ("Exphormer", Global::Exphormer), ("linear", Global::LinearTransformer)]
                    .map(|(name, global)| (name, gps(Parts { global, ..usual }))),
            ),
            Self::Passing => [3, 2, 1]
                .into_iter()
                .flat_map(|reach| {
                    passing.map(|(name, guided)| {
                        (format!("{name}, lambda {reach}"), gps(Parts { reach, guided, ..usual }))
                    })
                })
                .collect(),
            Self::Projection => [("masked", true), ("unmasked", false)]
                .into_iter()
                .flat_map(|(how, masked)| {
                    passing.map(|(name, guided)| (format!("{how}, {name}"), gps(Parts { masked, guided, ..usual })))
                })
                .collect(),
            Self::Baselines => named(&[
                ("GraphGPS", gps(usual)),
                ("CNN", paper(Network::Cnn)),
                ("GAT stack", paper(Network::Gat)),
                ("autoencoder", paper(Network::Autoencoder)),
                ("transformer", paper(Network::Transformer)),
            ]),
            Self::Recipe => named(&[
                ("nearest", Method::Nearest),
                ("kriging", Method::Kriging),
                ("untrained", Steering::Untrained.into()),
                ("fitted", Steering::Fitted { steps: Steering::FITTING_STEPS, seed: training.seed }.into()),
                ("pretrained", Steering::Model.into()),
            ]),
        }
    }
}

/// One method on one case.
#[derive(Clone, serde::Serialize)]
struct Run {
    study: String,
    method: String,
    case: u8,
    /// None if the training diverged.
    error: Option<Score>,
    seconds: f64,
    scratch_bytes: usize,
    #[serde(skip)]
    losses: Vec<f32>,
    #[serde(skip)]
    slice: Array2<f64>,
}

/// A case's truth, and the runs on it so far. Several studies share the main configuration.
struct Case {
    number: u8,
    truth: Levels,
    runs: Vec<(Method, Run)>,
}

impl Case {
    fn solve(number: u8, arguments: &Arguments) -> Result<Self> {
        let (shape, resources) = ([arguments.size.into(); 3], arguments.resources);
        let (device, execution) = (resources.device(), resources.execution());
        let engine = Engine::cpu(&execution)?;
        let flow = Flow::riemann(number.into(), &EulerSetup { device, execution, ..EulerSetup::new(shape) }, &engine)?;
        let copy = |level| {
            let mut array = Array::allocate(Form::new(Dtype::F32, &shape, 5, None), None)?;
            engine.processor().copy_field(level, &mut array.field_mut()?).map(|()| array)
        };
        Ok(Self { number, truth: Levels(flow.fields()?.iter().map(copy).collect::<Result<_>>()?), runs: Vec::new() })
    }

    fn run(&mut self, method: Method, name: &str, arguments: &Arguments, gpu: Option<&Gpu>) -> Result<Run> {
        if let Some((_, run)) = self.runs.iter().find(|(done, _)| *done == method) {
            return Ok(Run { method: name.into(), ..run.clone() });
        }
        let setup = Setup { execution: arguments.resources.execution(), ..Setup::default() };
        let sparse = arguments.choice.apply(&mut Reconstructor::new(setup, &Comm::single())?, &self.truth)?;
        let (mut levels, mut reconstructor) = (sparse.on(gpu)?, Reconstructor::new(setup, &Comm::single())?);
        reconstructor.set_progress(Some(progress::bar(format!("case {}, {name}", self.number))));
        let start = Instant::now();
        let diverged = match reconstructor.reconstruct(&method, &mut levels.fields_mut()?, Flow::DT, None) {
            Err(error) if error.kind() == eddypack::ErrorKind::Diverged => true,
            outcome => outcome.map(|()| false)?,
        };
        let (seconds, levels) = (start.elapsed().as_secs_f64(), levels.on(None)?);
        let run = Run {
            study: String::new(),
            method: name.into(),
            case: self.number,
            error: (!diverged).then(|| Score::new(&setup, &levels.fields()?, &self.truth.fields()?)).transpose()?,
            seconds,
            scratch_bytes: reconstructor.peak_bytes(),
            losses: reconstructor.losses(),
            slice: diagonal_slice(&levels.0[0]),
        };
        self.runs.push((method, run.clone()));
        Ok(run)
    }
}

/// The density on the plane through the cube's centre that is normal to (1, 1, 1): a hexagon, with NaN around it.
fn diagonal_slice(level: &Array) -> Array2<f64> {
    let (values, half) = (level.view::<f32>(), 0.5f64.sqrt());
    let (across, up) = ([half, -half, 0.0], [-1.0, -1.0, 2.0].map(|x| x / 6f64.sqrt()));
    Array2::from_shape_fn([SLICE_PIXELS; 2], |(i, j)| {
        let [a, b] = [i, j].map(|pixel| ((pixel as f64 + 0.5) / SLICE_PIXELS as f64 - 0.5) * 2.0 * half);
        let at = [0, 1, 2].map(|axis| 0.5 + a * across[axis] + b * up[axis]);
        let [x, y, z] = at.map(|x| (x * values.shape()[1] as f64) as usize);
        if at.iter().all(|x| (0.0..1.0).contains(x)) { values[[0, x, y, z]].into() } else { f64::NAN }
    })
}

fn percent(run: &Run) -> String {
    run.error.as_ref().map_or("diverged".into(), |score| format!("{:.2}%", 100.0 * score.all))
}

/// A row for each case, with the truth first.
fn draw(arguments: &Arguments, study: &str, cases: &[Case], runs: &[Run]) -> Result<()> {
    let (mut slices, mut curves) = (Vec::new(), Vec::new());
    for (case, runs) in cases.iter().zip(runs.chunks(runs.len() / cases.len())) {
        let truth = diagonal_slice(&case.truth.0[0]);
        let colours = Colours::Between(truth.fold(f64::MAX, |a, &b| a.min(b)), truth.fold(f64::MIN, |a, &b| a.max(b)));
        let panel = |title, values| {
            Panel::Slice(Slice { title, values, axes: ["along (1, -1, 0)", "along (-1, -1, 2)"], colours })
        };
        slices.push(panel(format!("case {}, truth", case.number), truth));
        slices.extend(runs.iter().map(|run| panel(format!("{}: {}", run.method, percent(run)), run.slice.clone())));
        let points =
            |run: &Run| run.losses.iter().zip(1..).map(|(&loss, epoch)| (f64::from(epoch), loss.into())).collect();
        let series = runs.iter().map(|run| (run.method.clone(), points(run))).collect();
        let title = format!("case {}", case.number);
        curves.push(Panel::Curves(Curves {
            title,
            x_label: "epoch",
            y_label: "data loss",
            logarithmic_x: false,
            series,
        }));
    }
    let title = "Density on the plane normal to (1, 1, 1), and the relative L2 error";
    plot::write(&arguments.directory.join(format!("{study}.png")), title, slices.len() / cases.len(), &slices)?;
    if runs.iter().all(|run| run.losses.is_empty()) {
        return Ok(());
    }
    plot::write(&arguments.directory.join(format!("{study}-loss.png")), "Convergence", 3, &curves)
}

/// A line for each method: its error on each case, and its mean time and largest memory.
fn tabulate(text: &mut String, study: &str, cases: &[Case], runs: &[Run]) {
    let (methods, heads) =
        (runs.len() / cases.len(), cases.iter().map(|case| format!("{:>9}", format!("case {}", case.number))));
    let _ = writeln!(text, "{study:<18}{}{:>10}{:>8}", heads.collect::<String>(), "seconds", "GB");
    for first in 0..methods {
        let own = || runs[first..].iter().step_by(methods);
        let errors: String = own().map(|run| format!("{:>9}", percent(run))).collect();
        let seconds = own().map(|run| run.seconds).sum::<f64>() / cases.len() as f64;
        let gigabytes = own().map(|run| run.scratch_bytes).max().unwrap_or(0) as f64 / 1e9;
        let _ = writeln!(text, "  {:<16}{errors}{seconds:>10.2}{gigabytes:>8.2}", runs[first].method);
    }
}

pub fn run(arguments: Arguments, reporter: Reporter) -> Result<()> {
    let (directory, gpu) = (&arguments.directory, arguments.resources.gpu()?);
    about(directory, || Ok(std::fs::create_dir_all(directory)?))?;
    let training = arguments.training.training(Training::default().network, arguments.epochs, arguments.choice.seed);
    let mut cases =
        arguments.cases.iter().map(|&number| Case::solve(number, &arguments)).collect::<Result<Vec<_>>>()?;
    let (mut runs, mut text) = (Vec::new(), String::new());
    for &study in &arguments.studies {
        let (first, name) = (runs.len(), format!("{study:?}").to_lowercase());
        for case in &mut cases {
            for (label, method) in study.methods(training) {
                runs.push(Run { study: name.clone(), ..case.run(method, &label, &arguments, gpu.as_ref())? });
            }
        }
        // A study can take hours, so each is saved as soon as it is done.
        write_whole(&directory.join("results.json"), |file| {
            Ok(serde_json::to_writer_pretty(file, &runs).map_err(std::io::Error::from)?)
        })?;
        draw(&arguments, &name, &cases, &runs[first..])?;
        tabulate(&mut text, &name, &cases, &runs[first..]);
    }
    reporter.print(&runs, text.trim_end())
}
