//! `eddypack train sweep`: the paper's table 1, over λ and β, and its comparison with the baseline.

use std::fmt::Write;
use std::path::PathBuf;
use std::time::Instant;

use eddypack::autoencoder::{Kind, Loss, Metrics, Trainer, Training, round_trip};
use eddypack::comm::Comm;
use eddypack::device::{Cpu, Processor};
use eddypack::physics::{Physics, Stencil};
use eddypack::solver::{Turbulence, TurbulenceSetup};
use eddypack::{Dtype, Error, Result};

use super::network::train;
use crate::cli::arguments::Resources;
use crate::cli::array::{Array, Form};
use crate::cli::files::write_whole;
use crate::cli::plot::{self, Curves, Panel};
use crate::cli::report::Reporter;

/// The paper's 1300, 566 and 200 snapshots.
const DATA_SHARES: [f64; 3] = [1.0, 566.0 / 1300.0, 200.0 / 1300.0];
/// The snapshots of one flow, and the time between them.
const SNAPSHOTS_PER_FLOW: usize = 4;
const INTERVAL: f64 = 0.25;

#[derive(clap::Args)]
pub struct Arguments {
    /// Cells along each axis; the paper has 128
    #[arg(long, default_value = "32")]
    n: usize,
    /// Training snapshots; the paper has 1300
    #[arg(long, default_value = "52", value_name = "COUNT", value_parser = clap::value_parser!(u32).range(1..))]
    snapshots: u32,
    /// Steps of each run; the paper has 16250
    #[arg(long, default_value = "100", value_name = "N")]
    steps: u64,
    /// Snapshots in each step; the paper has 12
    #[arg(long, default_value = "1", value_name = "N")]
    batch: usize,
    /// The learning rate; the paper's long runs have 1e-4
    #[arg(long, default_value = "3e-4")]
    rate: f32,
    /// Start an autoencoder from random weights alone, as the paper does, with no interpolating path
    #[arg(long)]
    random_start: bool,
    /// The values to try for λ, and then for β
    #[arg(long, default_value = "0.01,0.1,1,10", value_delimiter = ',')]
    weights: Vec<f64>,
    /// Keep every model in this directory, with a picture of the losses
    #[arg(long, value_name = "DIRECTORY")]
    out: Option<PathBuf>,
    #[command(flatten)]
    resources: Resources,
}

#[derive(serde::Serialize)]
struct Row {
    name: String,
    snapshots: usize,
    steps: u64,
    seconds: f64,
    diverged: bool,
    /// On a flow that training has not seen; none if no step was sound.
    #[serde(flatten)]
    metrics: Option<Metrics>,
}

pub fn run(arguments: Arguments, reporter: Reporter) -> Result<()> {
    let Arguments { n, steps, batch, ref out, .. } = arguments;
    let (execution, stencil) = (arguments.resources.execution(), Stencil::periodic_box(n, 2));
    let all = arguments.snapshots as usize;
    let mut runs = vec![("plain".to_string(), Kind::Autoencoder, [0.0; 2], all)];
    runs.extend(
        arguments.weights.iter().map(|&weight| (format!("lambda={weight}"), Kind::Autoencoder, [weight, 0.0], all)),
    );
    runs.extend(
        arguments.weights.iter().map(|&weight| (format!("beta={weight}"), Kind::Autoencoder, [0.0, weight], all)),
    );
    let counts = DATA_SHARES.map(|share| (share * all as f64).ceil() as usize);
    runs.extend(counts[1..].iter().map(|&count| (format!("plain-{count}"), Kind::Autoencoder, [0.0; 2], count)));
    runs.extend(counts.map(|count| (format!("baseline-{count}"), Kind::Baseline, [0.0; 2], count)));
    let training = |kind, [lambda, beta]: [f64; 2]| {
        let (usual, loss) = (Training::new(kind), Loss { lambda, beta, stencil, compressible: false });
        Training {
            loss,
            steps: Some(steps),
            batch,
            crop: n,
            random_start: arguments.random_start,
            rate: arguments.rate,
            ..usual
        }
    };
    runs.iter().try_for_each(|&(_, kind, weights, _)| training(kind, weights).check())?;
    out.iter()
        .try_for_each(|out| std::fs::create_dir_all(out).map_err(|error| Error::from(error).context(out.display())))?;

    let (unseen, viscosity) = simulate(&arguments, 0, 1)?;
    let (snapshots, unseen) = (simulate(&arguments, 1, all)?.0, unseen[0].field()?);
    let (mut rows, mut series, mut physics) = (Vec::new(), Vec::new(), Physics::new(execution));
    for (name, kind, weights, count) in runs {
        let mut trainer = Trainer::new(training(kind, weights), execution, Comm::single())?;
        snapshots[..count].iter().try_for_each(|snapshot| trainer.add(&snapshot.field()?))?;
        let start = Instant::now();
        let curve = train(&mut trainer, &name)?;
        let (seconds, model) = (start.elapsed().as_secs_f64(), trainer.model()?);
        let measure = |model| {
            Metrics::of(&unseen, &round_trip(model, &unseen, &execution)?.field()?, &stencil, viscosity, &mut physics)
        };
        let metrics = model.as_ref().map(measure).transpose()?;
        if let (Some(out), Some(model)) = (out, &model) {
            write_whole(&out.join(format!("{name}.safetensors")), |file| Ok(file.write_all(&model.to_bytes())?))?;
        }
        if weights == [0.0; 2] && count == all {
            series.push((
                name.clone(),
                curve.points().into_iter().map(|(step, loss)| (step * seconds / steps as f64, loss)).collect(),
            ));
        }
        rows.push(Row {
            name,
            snapshots: count,
            steps: trainer.steps(),
            seconds,
            diverged: trainer.failure().is_some(),
            metrics,
        });
    }
    if let Some(out) = out {
        let curves =
            Curves { title: "training loss".into(), x_label: "seconds", y_label: "loss", logarithmic_x: false, series };
        plot::write(&out.join("losses.png"), "The autoencoder and its baseline", 1, &[Panel::Curves(curves)])?;
    }
    reporter.print(&rows, table(&rows))
}

/// Snapshots of decaying flows with seeds from `first_seed` on, and their viscosity.
fn simulate(arguments: &Arguments, first_seed: u64, count: usize) -> Result<(Vec<Array>, f64)> {
    let (execution, gpu) = (arguments.resources.execution(), arguments.resources.gpu()?);
    let (setup, cpu) =
        (TurbulenceSetup { execution, ..TurbulenceSetup::new(arguments.n) }, Processor::Cpu(Cpu::new(&execution)?));
    let (mut snapshots, mut viscosity, mut bar) = (Vec::new(), 0.0, crate::cli::progress::bar("simulating"));
    for seed in (first_seed..).take(count.div_ceil(SNAPSHOTS_PER_FLOW)) {
        let mut flow = Turbulence::develop(&setup, seed, |_| {})?;
        viscosity = flow.statistics().viscosity;
        for index in 0..SNAPSHOTS_PER_FLOW.min(count - snapshots.len()) {
            flow.advance_to(INTERVAL * (index + 1) as f64)?;
            let mut array = Array::allocate(Form::new(Dtype::F32, &[setup.n; 3], 3, None), None)?;
            cpu.copy_field(&flow.velocity()?, &mut array.field_mut()?)?;
            snapshots.push(array.on(gpu.as_ref())?);
            bar(snapshots.len() as f64 / count as f64);
        }
    }
    Ok((snapshots, viscosity))
}

fn table(rows: &[Row]) -> String {
    let mut text =
        "model          snapshots  steps  seconds       MSE  divergence²  enstrophy loss  dissipation\n".to_string();
    for Row { name, snapshots, steps, seconds, diverged, metrics } in rows {
        let measured =
            metrics.map_or(String::new(), |Metrics { mse, divergence, enstrophy_loss, dissipation, .. }| {
                format!("{mse:10.4}{divergence:13.3e}{enstrophy_loss:16.3e}{dissipation:13.4}")
            });
        let note = if *diverged { "  diverged" } else { "" };
        let _ = writeln!(text, "{name:14}{snapshots:10}{steps:7}{seconds:9.1}{measured}{note}");
    }
    let truth = rows.iter().find_map(|row| row.metrics).map_or(f64::NAN, |metrics| metrics.true_dissipation);
    text + &format!("The true dissipation is {truth:.4}.")
}
