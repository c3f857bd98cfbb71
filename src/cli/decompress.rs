//! `eddypack decompress`.

use std::path::PathBuf;
use std::time::Instant;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use eddypack::{Compressor, Error, Region, Result, StreamInfo};

use super::arguments::Resources;
use super::array::{Array, ComponentAxis, Form};
use super::array_file::{self, AxisOrder};
use super::files::{Contents, about, check_distinct, starts_like};
use super::progress;
use super::report::{Reporter, extents, size};

#[derive(clap::Args)]
pub struct Arguments {
    /// A stream
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// The array to write: .npy, or bare values if the name ends in .raw, .bin, .dat, .f32 or .f64
    #[arg(value_name = "OUT")]
    output: PathBuf,
    /// Decode only a box: START:END for each axis, from zero and without END, such as 0:64,:,100:
    #[arg(long, value_name = "RANGES", value_delimiter = ',', value_parser = axis_range, action = clap::ArgAction::Set)]
    region: Option<Vec<AxisRange>>,
    /// Decode every second, fourth or eighth cell along each axis
    #[arg(long, value_name = "FACTOR", conflicts_with = "region")]
    #[arg(value_parser = PossibleValuesParser::new(["2", "4", "8"]).try_map(|text| text.parse::<usize>()))]
    preview: Option<usize>,
    /// Which axis of the output is fastest [default: as in the original]
    #[arg(long, value_enum, ignore_case = true)]
    order: Option<AxisOrder>,
    /// The output's axis of components [default: the first, if there are several]
    #[arg(long, value_enum, value_name = "AXIS")]
    components: Option<ComponentAxis>,
    #[command(flatten)]
    resources: Resources,
}

#[derive(Clone, Copy)]
struct AxisRange {
    start: usize,
    end: Option<usize>,
}

#[derive(serde::Serialize)]
struct Report<'a> {
    dtype: eddypack::Dtype,
    /// Of the array that was written, with its axis of components.
    shape: &'a [usize],
    fortran_order: bool,
    bytes: usize,
    seconds: f64,
}

pub fn run(arguments: Arguments, reporter: Reporter) -> Result<()> {
    let Arguments { input, output, .. } = &arguments;
    check_distinct(input, output)?;
    // `decompress *.eddy` on two files would otherwise destroy the second.
    if starts_like(output, StreamInfo::has_magic) {
        return Err(Error::invalid(format!("{} holds a stream, which the array would replace", output.display())));
    }
    let start = Instant::now();
    let array = about(input, || arguments.decode(&Contents::of(input)?))?;
    let seconds = start.elapsed().as_secs_f64();
    array_file::write(output, &array)?;

    let Form { dtype, extents: shape, fortran_order, .. } = array.form();
    let bytes = array.bytes().len();
    let text = format!("{}: {} {dtype}, {}, {seconds:.3} s", output.display(), extents(shape), size(bytes as u64));
    reporter.print(&Report { dtype: *dtype, shape, fortran_order: *fortran_order, bytes, seconds }, text)
}

impl Arguments {
    fn decode(&self, stream: &[u8]) -> Result<Array> {
        let info = StreamInfo::read(stream)?;
        let region = self.region(&info.shape)?;
        let shape = self.preview.map_or(region.shape.clone(), |factor| info.preview_shape(factor));
        let mut form = Form::of_stream(&info, &shape, self.components);
        form.fortran_order = self.order.map_or(form.fortran_order, |order| order == AxisOrder::Fortran);
        let mut array = Array::allocate(form, self.resources.gpu()?.as_ref())?;

        let mut compressor = Compressor::new(self.resources.execution())?;
        compressor.set_progress(Some(progress::bar("decompressing")));
        match self.preview {
            Some(factor) => compressor.preview(stream, factor, &mut array.field_mut()?),
            None => compressor.decompress_region(stream, &region, &mut array.field_mut()?),
        }?;
        array.on(None)
    }

    fn region(&self, shape: &[usize]) -> Result<Region> {
        let Some(ranges) = &self.region else { return Ok(Region::whole(shape)) };
        if ranges.len() != shape.len() {
            return Err(Error::invalid(format!("--region needs one range for each axis of {}", extents(shape))));
        }
        let extent = |(range, &all): (&AxisRange, &usize)| range.end.unwrap_or(all).saturating_sub(range.start);
        let start = ranges.iter().map(|range| range.start).collect();
        let region = Region { start, shape: ranges.iter().zip(shape).map(extent).collect() };
        region.check_within(shape).map(|()| region)
    }
}

/// `START:END` with either left out, or one index.
fn axis_range(text: &str) -> Result<AxisRange, String> {
    let index =
        |text: &str| text.trim().parse::<usize>().map_err(|_| "expected START:END, such as 0:64 or :".to_string());
    let optional = |text: &str| (!text.trim().is_empty()).then(|| index(text)).transpose();
    match text.split_once(':') {
        Some((start, end)) => Ok(AxisRange { start: optional(start)?.unwrap_or(0), end: optional(end)? }),
        None => index(text).map(|start| AxisRange { start, end: Some(start.saturating_add(1)) }),
    }
}
