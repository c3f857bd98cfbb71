//! `eddypack bench`: the wall time of each call, from memory to memory on one device.

use std::fmt::Write;
use std::path::PathBuf;
use std::time::Instant;

use eddypack::codec::{Destination, Source, max_stream_bytes};
use eddypack::device::{Cpu, Gpu, Stream};
use eddypack::{Bound, Compressor, Dtype, Element, Options, Result, StreamInfo};
use ndarray::Zip;

use super::arguments::{Bounds, Coding, Resources, bound_as_option};
use super::array::{Array, Form};
use super::array_file::{ArrayFormat, shape};
use super::inspect::Description;
use super::progress;
use super::report::{Reporter, extents};

const DEFAULT_BOUNDS: [Bound; 3] = [Bound::Relative(1e-2), Bound::Relative(1e-3), Bound::Relative(1e-4)];

#[derive(clap::Args)]
#[command(after_help = "Without a bound, this runs --rel 1e-2, 1e-3 and 1e-4.")]
pub struct Arguments {
    /// Arrays to compress [default: a built-in field]
    files: Vec<PathBuf>,
    /// The extents of the built-in field; one number means a cube
    #[arg(long, value_name = "SHAPE", default_value = "128", value_parser = shape, conflicts_with = "files")]
    n: ::std::vec::Vec<usize>,
    /// Time each call this often, and keep the fastest
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    repeats: u32,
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
    device: &'static str,
    threads: usize,
    results: Vec<Measurement>,
}

#[derive(serde::Serialize)]
struct Measurement {
    input: String,
    #[serde(flatten)]
    stream: Description,
    /// For each component, from the decoded values. Infinite, which JSON has as null, if a NaN came or went.
    measured_errors: Vec<f64>,
    /// On a new compressor: with the fit, the scratch memory and the loading of kernels.
    first_compress: Time,
    /// With the fit reused.
    compress: Time,
    decompress: Time,
}

#[derive(Clone, Copy, serde::Serialize)]
struct Time {
    seconds: f64,
    /// Summed over threads. A busy machine disturbs this less.
    cpu_seconds: f64,
}

pub fn run(arguments: Arguments, reporter: Reporter) -> Result<()> {
    let gpu = arguments.resources.gpu()?;
    let bounds = arguments.bounds.bound()?.map_or(DEFAULT_BOUNDS.to_vec(), |bound| vec![bound]);
    let (inputs, mut results) = (arguments.files.len().max(1), Vec::new());
    let mut progress = progress::bar("timing");
    for index in 0..inputs {
        let (name, mut array) = match arguments.files.get(index) {
            Some(path) => (path.display().to_string(), arguments.format.read(path)?),
            None => built_in(&arguments.n)?,
        };
        for &bound in &bounds {
            let measurement;
            (measurement, array) = arguments.measure(&name, array, bound, gpu.as_ref())?;
            results.push(measurement);
            progress(results.len() as f64 / (inputs * bounds.len()) as f64);
        }
    }
    drop(progress);
    let threads = Cpu::new(&arguments.resources.execution())?.threads();
    let report = Report { device: if gpu.is_some() { "cuda" } else { "cpu" }, threads, results };
    reporter.print(&report, report.table())
}

impl Arguments {
    /// Gives the array back, on the host.
    fn measure(&self, name: &str, array: Array, bound: Bound, gpu: Option<&Gpu>) -> Result<(Measurement, Array)> {
        let array = array.on(gpu)?;
        let field = array.field()?;
        let options = Options { name: Some(name.into()), ..self.coding.options(bound) };
        let capacity = max_stream_bytes(field.bytes());
        let mut room = Array::allocate(Form::new(Dtype::F64, &[capacity.div_ceil(8)], 1, None), gpu)?;
        let room = std::ptr::with_exposed_provenance_mut::<u8>(room.field_mut()?.view().addresses()[0]);
        // SAFETY: the shadowed array keeps `capacity` bytes alive, and one call at a time uses them.
        let compress = |compressor: &mut Compressor| {
            compressor.compress_into(&field, &options, unsafe { Destination::from_raw(room, capacity) })
        };
        let stream = unsafe { || Source::from_raw(room, capacity, Stream::default()) };

        let new = || Compressor::new(self.resources.execution());
        let mut compressor = new()?;
        compress(&mut compressor)?;
        let first_compress = self.fastest(|| compress(&mut new()?).map(drop))?;
        let mut decoded = Array::allocate(array.form().clone(), gpu)?;
        compressor.decompress(stream(), &mut decoded.field_mut()?)?;
        let decompress = self.fastest(|| compressor.decompress(stream(), &mut decoded.field_mut()?))?;
        let stream = StreamInfo::read(stream())?.into();
        let compress = self.fastest(|| compress(&mut compressor).map(drop))?;

        let (array, decoded) = (array.on(None)?, decoded.on(None)?);
        let measured_errors = match array.form().dtype {
            Dtype::F32 => largest_errors::<f32>(&array, &decoded),
            Dtype::F64 => largest_errors::<f64>(&array, &decoded),
        };
        Ok((Measurement { input: name.into(), stream, measured_errors, first_compress, compress, decompress }, array))
    }

    fn fastest(&self, mut call: impl FnMut() -> Result<()>) -> Result<Time> {
        let mut best = Time { seconds: f64::INFINITY, cpu_seconds: f64::INFINITY };
        for _ in 0..self.repeats {
            let (start, cpu_start) = (Instant::now(), cpu_seconds());
            call()?;
            best.seconds = best.seconds.min(start.elapsed().as_secs_f64());
            best.cpu_seconds = best.cpu_seconds.min(cpu_seconds() - cpu_start);
        }
        Ok(best)
    }
}

fn cpu_seconds() -> f64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` outlives the call.
    unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) };
    time.tv_sec as f64 + time.tv_nsec as f64 * 1e-9
}

fn largest_errors<T: Element>(original: &Array, decoded: &Array) -> Vec<f64> {
    let error = |a: T, b: T| if a.bits() == b.bits() { 0.0 } else { (a.into() - b.into()).abs().min(f64::INFINITY) };
    let (original, decoded) = (original.view::<T>(), decoded.view::<T>());
    let components = original.outer_iter().zip(decoded.outer_iter());
    components.map(|(a, b)| Zip::from(a).and(b).fold(0.0, |most: f64, &a, &b| most.max(error(a, b)))).collect()
}

/// Plane waves in random directions, with Kolmogorov's spectrum down to six cells: a stand-in for turbulence.
fn built_in(given: &[usize]) -> Result<(String, Array)> {
    const WAVES: usize = 96;
    let shape = if let &[n] = given { vec![n; 3] } else { given.to_vec() };
    eddypack::Layout::c_order(Dtype::F32, &shape)?;
    let (&row_length, outer) = shape.split_last().expect("at least one axis");
    let longest = *shape.iter().max().expect("at least one axis") as f64;
    let mut random = fastrand::Rng::with_seed(1);
    let waves = (0..WAVES).map(|wave| {
        let wavelength = longest * (6.0 / longest).powf(wave as f64 / WAVES as f64);
        let direction = [(); 3].map(|()| random.f64() - 0.5);
        let length = direction.iter().map(|d| d * d).sum::<f64>().sqrt();
        let k = direction.map(|d| d / length * std::f64::consts::TAU / wavelength);
        let (amplitude, phase) = ((wavelength / longest).cbrt(), random.f64() * std::f64::consts::TAU);
        let along = |part: fn(f64) -> f64| -> Vec<f32> {
            (0..row_length).map(|z| (amplitude * part(k[2] * z as f64 + phase)) as f32).collect()
        };
        (k, along(f64::sin), along(f64::cos))
    });
    let (waves, rows_in_plane): (Vec<_>, _) = (waves.collect(), outer.last().copied().unwrap_or(1));
    let array = Array::filled(Form::new(Dtype::F32, &shape, 1, None), |values: &mut [f32]| {
        for (index, row) in values.chunks_mut(row_length).enumerate() {
            let (x, y) = ((index / rows_in_plane) as f64, (index % rows_in_plane) as f64);
            for (k, sines, cosines) in &waves {
                let (sin, cos) = ((k[0] * x + k[1] * y) as f32).sin_cos();
                row.iter_mut().zip(sines.iter().zip(cosines)).for_each(|(value, (s, c))| *value += s * cos + c * sin);
            }
        }
    })?;
    Ok((format!("built-in {}", extents(&shape)), array))
}

impl Report {
    fn table(&self) -> String {
        let width = self.results.iter().map(|result| result.input.chars().count()).fold("input".len(), usize::max);
        let mut text = format!("{}, {} CPU threads; speeds in GB/s of the field\n", self.device, self.threads);
        text += &format!("{:width$}  {:16} {:>9} {:>10}", "input", "bound", "ratio", "max error");
        text += "  first call  fit reused  decompress";
        for result in &self.results {
            let (bound, stream) = (bound_as_option(result.stream.info.bound), &result.stream);
            let error = result.measured_errors.iter().copied().fold(0.0, f64::max);
            let _ = write!(text, "\n{:width$}  {bound:16} {:9.2} {error:10.3e}", result.input, stream.ratio);
            for time in [result.first_compress, result.compress, result.decompress] {
                let _ = write!(text, " {:11.3}", stream.field_bytes as f64 / time.seconds / 1e9);
            }
        }
        text
    }
}
