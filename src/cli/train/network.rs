//! `eddypack train refiner`, `autoencoder` and `baseline`.

use std::path::{Path, PathBuf};
use std::time::Instant;

use eddypack::autoencoder::{Kind, Loss, Terms, Trainer, Training};
use eddypack::checkpoint::Checkpoint;
use eddypack::comm::Comm;
use eddypack::physics::Stencil;
use eddypack::{Error, ErrorKind, ModelId, Result};

use super::curve::Curve;
use crate::cli::arguments::{Bounds, Resources};
use crate::cli::array::Array;
use crate::cli::array_file::{ArrayFormat, check_spared};
use crate::cli::checkpoint::{decode_real, one_field};
use crate::cli::files::{about, check_distinct, check_writable, write_whole};
use crate::cli::report::{Reporter, size};

#[derive(clap::Args)]
pub struct Arguments {
    /// Three-dimensional fields of one component or three: arrays, checkpoints or directories of checkpoints
    #[arg(value_name = "SNAPSHOT", required = true)]
    snapshots: Vec<PathBuf>,
    /// Which field of a checkpoint, if it has several
    #[arg(long, value_name = "NAME")]
    field: Option<String>,
    /// The model file to write
    #[arg(long, value_name = "MODEL")]
    out: PathBuf,
    /// Draw the loss as a PNG picture
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
    /// Steps to take [default: 13000 for a refiner, about five minutes of two cores, and otherwise 4000]
    #[arg(long, value_name = "N")]
    steps: Option<u64>,
    /// The learning rate [default: 1.5e-3 for a refiner, and otherwise 1e-4]
    #[arg(long)]
    rate: Option<f32>,
    /// Start an autoencoder from random weights alone, as the paper does, with no interpolating path
    #[arg(long)]
    random_start: bool,
    /// Boxes in each step
    #[arg(long, default_value = "1", value_name = "N")]
    batch: usize,
    /// The cells along each axis of a box [default: 24 for a refiner, and otherwise 64]
    #[arg(long, value_name = "N")]
    crop: Option<usize>,
    /// A refiner's channels [default: 16]
    #[arg(long, value_name = "N")]
    width: Option<usize>,
    /// Gated or residual blocks [default: refiner 2, autoencoder 0, baseline 12]
    #[arg(long, value_name = "N")]
    blocks: Option<usize>,
    /// A refiner's factor on the transform's step [default: 1.1]
    #[arg(long, value_name = "X")]
    coarsening: Option<f32>,
    #[arg(long, default_value = "0")]
    seed: u64,
    /// A value that marks missing cells; boxes that hold one are passed over
    #[arg(long, value_name = "V", allow_hyphen_values = true)]
    fill: Option<f64>,
    #[command(flatten)]
    physics: PhysicsTerms,
    #[command(flatten)]
    bounds: Bounds,
    #[command(flatten)]
    format: ArrayFormat,
    #[command(flatten)]
    resources: Resources,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Physics")]
struct PhysicsTerms {
    /// The weight of the mean squared divergence
    #[arg(long, default_value = "0", value_name = "L", allow_hyphen_values = true)]
    lambda: f64,
    /// The weight of the squared error in enstrophy
    #[arg(long, default_value = "0", value_name = "B", allow_hyphen_values = true)]
    beta: f64,
    /// The cells' size: one number, or one for each axis [default: 2π over the longest extent]
    #[arg(long, value_name = "DX", value_delimiter = ',', allow_hyphen_values = true)]
    spacing: Vec<f64>,
    /// The order of the differences: 2, 4, 6 or 8
    #[arg(long, default_value = "2", value_name = "N")]
    stencil: usize,
    /// The components point along the last, middle and first axis, as for u[z][y][x]
    #[arg(long)]
    reversed_axes: bool,
    /// Penalise the divergence of the error, not that of the decoded field
    #[arg(long)]
    compressible: bool,
}

#[derive(serde::Serialize)]
struct Report {
    model: ModelId,
    steps: u64,
    seconds: f64,
    relative_loss: f64,
    peak_bytes: usize,
    losses: Vec<(f64, f64)>,
}

impl Arguments {
    fn training(&self, kind: Kind, shape: &[usize]) -> Result<Training> {
        let (usual, &PhysicsTerms { lambda, beta, compressible, .. }) = (Training::new(kind), &self.physics);
        let spacing = match self.physics.spacing[..] {
            [] => [std::f64::consts::TAU / shape.iter().copied().max().unwrap_or(1) as f64; 3],
            [all] => [all; 3],
            [a, b, c] => [a, b, c],
            _ => return Err(Error::invalid("--spacing takes one number or three")),
        };
        let axes = if self.physics.reversed_axes { [2, 1, 0] } else { [0, 1, 2] };
        let stencil = Stencil { order: self.physics.stencil, spacing, axes, fill: self.fill, ..Stencil::default() };
        Ok(Training {
            kind,
            bound: self.bounds.bound()?.unwrap_or(usual.bound),
            loss: Loss { lambda, beta, stencil, compressible },
            steps: self.steps.or(Some(if kind == Kind::Refiner { 13_000 } else { 4000 })),
            rate: self.rate.unwrap_or(usual.rate),
            batch: self.batch,
            crop: self.crop.unwrap_or(usual.crop),
            width: self.width.unwrap_or(usual.width),
            blocks: self.blocks.unwrap_or(usual.blocks),
            coarsening: self.coarsening.unwrap_or(usual.coarsening),
            random_start: self.random_start,
            seed: self.seed,
            memory_limit: self.resources.execution().scratch_limit,
        })
    }

    fn read_checkpoint(&self, path: &Path) -> Result<Array> {
        let mut checkpoint = Checkpoint::open(path)?;
        let name = one_field(&checkpoint, self.field.as_ref())?;
        decode_real(&mut checkpoint, &name, self.resources)
    }

    fn trainer(&self, kind: Kind) -> Result<Trainer> {
        let (gpu, mut trainer) = (self.resources.gpu()?, None);
        let each = |path: &PathBuf| if path.is_dir() { Checkpoint::paths(path) } else { Ok(vec![path.clone()]) };
        for path in &self.snapshots.iter().map(each).collect::<Result<Vec<_>>>()?.concat() {
            let array =
                if path.is_dir() { self.read_checkpoint(path) } else { self.format.read(path) }?.on(gpu.as_ref())?;
            let trainer = match &mut trainer {
                Some(trainer) => trainer,
                None => {
                    let training = self.training(kind, array.field()?.shape())?;
                    trainer.insert(Trainer::new(training, self.resources.execution(), Comm::single())?)
                }
            };
            about(path, || trainer.add(&array.field()?))?;
        }
        Ok(trainer.expect("clap requires a snapshot"))
    }
}

/// Takes all the trainer's steps, unless it blows up first.
pub fn train(trainer: &mut Trainer, label: &str) -> Result<Curve> {
    let Training { steps, loss, .. } = *trainer.training();
    let mut curve = Curve::new(label, steps.unwrap_or(0));
    for _ in 0..steps.unwrap_or(0) {
        match trainer.step() {
            Err(error) if error.kind() == ErrorKind::Diverged => break,
            outcome => {
                let Terms { total, mse, divergence, enstrophy } = outcome?;
                let parts = [
                    ("total", total),
                    ("error²", mse),
                    ("λ divergence²", loss.lambda * divergence),
                    ("β enstrophy²", loss.beta * enstrophy),
                ];
                curve.record(&parts[..if loss.lambda + loss.beta > 0.0 { 4 } else { 1 }]);
            }
        }
    }
    Ok(curve)
}

pub fn run(kind: Kind, arguments: Arguments, reporter: Reporter) -> Result<()> {
    let out = &arguments.out;
    for (output, kind) in [(out, "model")].into_iter().chain(arguments.plot.iter().map(|plot| (plot, "picture"))) {
        arguments.snapshots.iter().try_for_each(|snapshot| check_distinct(snapshot, output))?;
        // Found out now, these cost no training time. `--out *.npy` would otherwise destroy a snapshot.
        check_spared(output, kind)?;
        check_writable(output)?;
    }
    let start = Instant::now();
    let mut trainer = arguments.trainer(kind)?;
    let curve = train(&mut trainer, "training")?;
    let (model, seconds) = (trainer.model()?, start.elapsed().as_secs_f64());
    if let Some(model) = &model {
        write_whole(out, |file| Ok(file.write_all(&model.to_bytes())?))?;
    }
    if let Some(path) = &arguments.plot {
        curve.plot(path, &out.display().to_string())?;
    }
    let (None, Some(model)) = (trainer.failure(), &model) else {
        let failure = trainer.failure().expect("only a failure leaves no model").clone();
        return Err(if model.is_some() { failure.context(out.display()) } else { failure });
    };
    let (steps, relative_loss, bytes) = (trainer.steps(), trainer.relative_loss(), size(model.to_bytes().len() as u64));
    let text = format!(
        "{}: {model:?}, {bytes}, {steps} steps in {seconds:.1} s, loss {relative_loss:.3} of the error without a network",
        out.display()
    );
    let report = Report {
        model: model.id(),
        steps,
        seconds,
        relative_loss,
        peak_bytes: trainer.peak_bytes(),
        losses: curve.points(),
    };
    reporter.print(&report, text)
}
