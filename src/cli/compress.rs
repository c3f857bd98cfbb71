//! `eddypack compress`.

use std::path::PathBuf;
use std::time::Instant;

use eddypack::{Bound, Compressor, Error, Model, Options, Result, StreamInfo, UseModel};

use super::arguments::{Bounds, Coding, Resources};
use super::array_file::{ArrayFormat, check_spared};
use super::files::{check_distinct, check_format, write_whole};
use super::inspect::Description;
use super::progress;
use super::report::{Reporter, size};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("goal").args(Bounds::NAMES).arg("model").multiple(true).required(true))]
pub struct Arguments {
    /// A .npy file, or a raw one with --shape and --dtype
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// The stream to write
    #[arg(value_name = "OUT")]
    output: PathBuf,
    #[command(flatten)]
    bounds: Bounds,
    #[command(flatten)]
    coding: Coding,
    /// A trained model, which is left out where it does not help; with no bound, an autoencoder keeps only its latent
    #[arg(long, value_name = "MODEL")]
    model: Option<PathBuf>,
    /// Name the model in the stream, in place of carrying its decoder
    #[arg(long, requires = "model")]
    model_apart: bool,
    /// Use the model even where it does not help
    #[arg(long, requires = "model")]
    model_always: bool,
    #[command(flatten)]
    format: ArrayFormat,
    #[command(flatten)]
    resources: Resources,
}

#[derive(serde::Serialize)]
struct Report {
    #[serde(flatten)]
    stream: Description,
    seconds: f64,
}

pub fn run(arguments: Arguments, reporter: Reporter) -> Result<()> {
    let Arguments { input, output, bounds, coding, model, model_apart, model_always, format, resources } = arguments;
    model.iter().try_for_each(|model| check_distinct(model, &output))?;
    let model = model.map(Model::read).transpose()?;
    let latent_alone = model.as_ref().filter(|model| !model.architecture().is_refiner()).map(|_| Bound::Relative(1.0));
    let bound = bounds
        .bound()?
        .or(latent_alone)
        .ok_or_else(|| Error::invalid("a refiner needs a bound, such as --rel 1e-2"))?;
    let model = model.map(|model| UseModel { model, apart: model_apart, always: model_always });
    let options = Options { model, ..coding.options(bound) };
    check_distinct(&input, &output)?;
    check_format(&output, "an eddypack stream")?;
    // `compress *.npy` on two files would otherwise destroy the second.
    check_spared(&output, "stream")?;
    let array = format.read(&input)?.on(resources.gpu()?.as_ref())?;

    let mut compressor = Compressor::new(resources.execution())?;
    compressor.set_progress(Some(progress::bar("compressing")));
    let start = Instant::now();
    let stream = compressor.compress(&array.field()?, &options)?;
    let seconds = start.elapsed().as_secs_f64();
    compressor.set_progress(None);
    tracing::debug!(seconds, bytes = stream.len(), "compressed {}", input.display());
    write_whole(&output, |file| Ok(file.write_all(&stream)?))?;

    let stream = Description::from(StreamInfo::read(&stream)?);
    let (from, to) = (size(stream.field_bytes), size(stream.info.stream_bytes));
    let note = match (&options.model, stream.info.model) {
        (Some(_), None) => "; the model does not help, and is left out",
        _ => "",
    };
    let text = format!(
        "{}: {}, {from} to {to}, ratio {:.2}, error at most {:.3e}, {seconds:.3} s{note}",
        output.display(),
        stream.field(),
        stream.ratio,
        stream.max_error
    );
    reporter.print(&Report { stream, seconds }, text)
}
