//! `eddypack decompress`.

use std::path::{Path, PathBuf};
use std::time::Instant;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use eddypack::checkpoint::{Checkpoint, Description, ValueType};
use eddypack::{Compressor, Dtype, Error, Region, Result, StreamInfo};

use super::arguments::Resources;
use super::array::{Array, ComponentAxis, Form};
use super::array_file::{self, AxisOrder};
use super::files::{Contents, about, check_distinct, check_format, only_stream, starts_like};
use super::report::{Reporter, extents, size};
use super::{checkpoint, progress, vti};

#[derive(clap::Args)]
pub struct Arguments {
    /// A stream, a checkpoint, or a directory of checkpoints for the latest
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// The array to write: .npy, .vti for ParaView, or bare values if the name ends in .raw, .bin, .dat, .f32 or .f64
    #[arg(value_name = "OUT")]
    output: PathBuf,
    /// A checkpoint's field; .vti takes several [default: the only one, or all for .vti]
    #[arg(long, value_name = "NAME")]
    field: Vec<String>,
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
    /// The model of a stream that only names it
    #[arg(long, value_name = "MODEL")]
    model: Option<PathBuf>,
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
    dtype: ValueType,
    /// Of the array that was written, with its axis of components.
    shape: &'a [usize],
    fortran_order: bool,
    bytes: usize,
    seconds: f64,
}

pub fn run(arguments: Arguments, reporter: Reporter) -> Result<()> {
    let Arguments { input, output, .. } = &arguments;
    arguments.model.iter().chain([input]).try_for_each(|input| check_distinct(input, output))?;
    // `decompress *.eddy` on two files would otherwise destroy the second.
    if starts_like(output, StreamInfo::has_magic) {
        return Err(Error::invalid(format!("{} holds a stream, which the array would replace", output.display())));
    }
    if !vti::is_named(output) {
        check_format(output, ".npy, .vti or raw values")?;
    }
    let start = Instant::now();
    let decoded = if input.is_dir() {
        arguments.decode_checkpoint(&mut Checkpoint::open(input)?)?
    } else {
        about(input, || arguments.decode_stream(&Contents::of(input)?))?
    };
    let seconds = start.elapsed().as_secs_f64();
    let Part { value_type: dtype, form, values, .. } = &decoded.parts[0];
    if vti::is_named(output) {
        let arrays = decoded.parts.iter().map(|part| (&*part.name, part.value_type, part.values.bytes())).collect();
        vti::Image { arrays, ..decoded.grid }.write(output)?;
    } else {
        array_file::write_values(output, form, *dtype, values.bytes())?;
    }

    let (shape, bytes) = (&form.extents, decoded.parts.iter().map(|part| part.values.bytes().len()).sum());
    let more = if decoded.parts.len() > 1 { format!(" and {} more", decoded.parts.len() - 1) } else { String::new() };
    let text =
        format!("{}: {} {dtype}{more}, {}, {seconds:.3} s", output.display(), extents(shape), size(bytes as u64));
    reporter.print(&Report { dtype: *dtype, shape, fortran_order: form.fortran_order, bytes, seconds }, text)
}

/// A compressor that knows the model, if there is one.
pub fn decoder(resources: Resources, model: Option<&Path>) -> Result<Compressor> {
    let mut compressor = Compressor::new(resources.execution())?;
    if let Some(path) = model {
        compressor.add_model(eddypack::Model::read(path)?);
    }
    Ok(compressor)
}

/// One or more fields on a grid.
struct Decoded {
    grid: vti::Image<'static>,
    parts: Vec<Part>,
}

struct Part {
    name: String,
    value_type: ValueType,
    form: Form,
    values: Array,
}

impl Arguments {
    fn form(&self, dtype: Dtype, shape: &[usize], components: usize, fortran_order: bool) -> Form {
        if vti::is_named(&self.output) {
            return vti::form(dtype, shape, components);
        }
        let fortran_order = self.order.map_or(fortran_order, |order| order == AxisOrder::Fortran);
        Form { fortran_order, ..Form::new(dtype, shape, components, self.components) }
    }

    fn decode_stream(&self, stream: &[u8]) -> Result<Decoded> {
        if !self.field.is_empty() {
            return Err(Error::invalid("--field is for checkpoints, but this is a stream"));
        }
        let info = only_stream(stream)?;
        let region = self.region(&info.shape)?;
        let shape = self.preview.map_or(region.shape.clone(), |factor| info.preview_shape(factor));
        let form = self.form(info.dtype, &shape, info.components.len(), info.fortran_order);
        let mut array = Array::allocate(form.clone(), self.resources.gpu()?.as_ref())?;

        let mut compressor = decoder(self.resources, self.model.as_deref())?;
        compressor.set_progress(Some(progress::bar("decompressing")));
        match self.preview {
            Some(factor) => compressor.preview(stream, factor, &mut array.field_mut()?),
            None => compressor.decompress_region(stream, &region, &mut array.field_mut()?),
        }?;
        let (region, spacing) = (Region { shape, ..region }, [self.preview.unwrap_or(1) as f64; 3]);
        let part = Part { name: "values".into(), value_type: info.dtype.into(), form, values: array.on(None)? };
        let grid = vti::Image { region, spacing, origin: [0.0; 3], time: None, arrays: Vec::new() };
        Ok(Decoded { grid, parts: vec![part] })
    }

    fn decode_checkpoint(&self, saved: &mut Checkpoint) -> Result<Decoded> {
        if self.preview.is_some() {
            return Err(Error::invalid("--preview is for streams: decode part of a checkpoint with --region"));
        }
        let (takes_several, all) = (vti::is_named(&self.output), &saved.manifest().fields);
        let names = match &self.field[..] {
            [] if takes_several && !all.is_empty() => all.keys().cloned().collect(),
            [_, _, ..] if takes_several => self.field.clone(),
            [_, _, ..] => return Err(Error::invalid("only .vti holds several fields: give --field once")),
            named => vec![checkpoint::one_field(saved, named.first())?],
        };
        let grid_of = |field: &Description| (field.shape.clone(), field.spacing, field.origin);
        let grid @ (_, spacing, origin) = &grid_of(saved.description(&names[0])?);
        let (region, mut parts) = (self.region(&grid.0)?, Vec::new());
        for name in &names {
            let field = saved.description(name)?.clone();
            if grid_of(&field) != *grid {
                let first = &names[0];
                return Err(Error::invalid(format!(
                    "`{first}` and `{name}` lie on different grids, in shape, spacing or origin: choose with --field"
                )));
            }
            let form = self.form(field.value_type.carrier(), &region.shape, field.components, false);
            let values = checkpoint::decode(saved, name, &region.start, &form, self.resources)?;
            parts.push(Part { name: name.clone(), value_type: field.value_type, form, values });
        }
        let ([spacing, origin], time) = ([spacing, origin].map(|v| v.map(|x| x.0)), Some(saved.manifest().time.0));
        Ok(Decoded { grid: vti::Image { region, spacing, origin, time, arrays: Vec::new() }, parts })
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
