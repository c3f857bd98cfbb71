//! `eddypack compress`.

use std::path::PathBuf;
use std::time::Instant;

use eddypack::{Compressor, Error, Result, StreamInfo};

use super::arguments::{Bounds, Coding, Resources};
use super::array_file::{ArrayFormat, holds_array};
use super::files::{check_distinct, write_whole};
use super::inspect::Description;
use super::progress;
use super::report::{Reporter, size};

#[derive(clap::Args)]
#[command(mut_group("Bounds", |group| group.required(true)))]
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
    let Arguments { input, output, bounds, coding, format, resources } = arguments;
    let options = coding.options(bounds.bound()?.expect("clap requires a bound"));
    check_distinct(&input, &output)?;
    // `compress *.npy` on two files would otherwise destroy the second.
    if holds_array(&output) {
        return Err(Error::invalid(format!("{} holds an array, which the stream would replace", output.display())));
    }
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
    let text = format!(
        "{}: {}, {from} to {to}, ratio {:.2}, error at most {:.3e}, {seconds:.3} s",
        output.display(),
        stream.field(),
        stream.ratio,
        stream.max_error
    );
    reporter.print(&Report { stream, seconds }, text)
}
