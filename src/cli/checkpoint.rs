//! Checkpoints as the input of `info`, `verify`, `decompress` and `compare`.

use std::fmt::{self, Display};
use std::path::Path;

use eddypack::checkpoint::{self, ArrayMut, Checkpoint, Manifest, Value, ValueType};
use eddypack::{Bound, Error, Region, Result};
use serde::Serialize;
use serde_json::json;

use super::arguments::{Resources, bound_as_option};
use super::array::{Array, Form};
use super::report::{Reporter, extents, size};

pub fn info(path: &Path, reporter: Reporter) -> Result<()> {
    let report = Report::of(&Checkpoint::open(path)?, Checkpoint::paths(path)?.len());
    reporter.print(&report, &report)
}

pub fn verify(path: &Path, reporter: Reporter) -> Result<()> {
    let mut checkpoint = Checkpoint::open(path)?;
    checkpoint.verify()?;
    let report = Report::of(&checkpoint, Checkpoint::paths(path)?.len());
    let (path, step, bytes) = (&report.path, report.step, size(report.stored_bytes));
    reporter.print(&report, format_args!("{path}: intact, step {step}, {} field(s), {bytes}", report.fields.len()))
}

/// The field that was named, or else the only one.
pub fn one_field(checkpoint: &Checkpoint, named: Option<&String>) -> Result<String> {
    let names: Vec<_> = checkpoint.manifest().fields.keys().cloned().collect();
    named.or(names.first().filter(|_| names.len() == 1)).cloned().ok_or_else(|| {
        let path = checkpoint.path().display();
        Error::invalid(format!("{path} has {} fields: choose with --field from: {}", names.len(), names.join(", ")))
    })
}

/// Decodes a box into a flat host array. Its values are in the order of `form`, but each has the field's own type.
pub fn decode(from: &mut Checkpoint, name: &str, start: &[usize], form: &Form, resources: Resources) -> Result<Array> {
    let value_type = from.description(name)?.value_type;
    let flat = Form::new(form.dtype, &[form.values()? * value_type.parts()], 1, None);
    let mut storage = Array::allocate(flat, resources.gpu()?.as_ref())?;
    let first = storage.field_mut()?.view().addresses()[0];
    // SAFETY: the storage holds as many values as the form has, each of all its parts, and nothing else uses it.
    let mut array = unsafe {
        let real = form.field(std::ptr::with_exposed_provenance(first))?;
        let spread =
            |address: &usize| std::ptr::with_exposed_provenance(first + (address - first) * value_type.parts());
        let pointers: Vec<_> = real.addresses().iter().map(spread).collect();
        let array =
            checkpoint::Array::from_pointers(value_type, real.shape(), real.layout().strides(), &pointers, [0; 3]);
        ArrayMut::from_array(array?)
    };
    from.read(name, start, &mut array, resources.execution())?;
    storage.on(None)
}

/// All of a real field.
pub fn decode_real(checkpoint: &mut Checkpoint, name: &str, resources: Resources) -> Result<Array> {
    let field = checkpoint.description(name)?.clone();
    if !matches!(field.value_type, ValueType::F32 | ValueType::F64) {
        return Err(Error::invalid(format!("field `{name}` holds {}, not real values", field.value_type)));
    }
    let form = Form::new(field.value_type.carrier(), &field.shape, field.components, None);
    Ok(decode(checkpoint, name, &Region::whole(&field.shape).start, &form, resources)?.reshaped(form))
}

/// Numbers as people read them, where the manifest has their bits.
#[derive(Serialize)]
struct Report {
    path: String,
    /// In the directory that was given.
    checkpoints: usize,
    version: u64,
    step: i64,
    time: f64,
    ranks: usize,
    data_files: usize,
    field_bytes: u64,
    stored_bytes: u64,
    ratio: f64,
    fields: Vec<FieldReport>,
    values: serde_json::Map<String, serde_json::Value>,
}

#[derive(Serialize)]
struct FieldReport {
    name: String,
    dtype: ValueType,
    components: usize,
    shape: Vec<usize>,
    bound: Bound,
    fill: Option<f64>,
    spacing: [f64; 3],
    origin: [f64; 3],
    non_finite: bool,
    stored_bytes: u64,
    ratio: f64,
}

impl Report {
    fn of(checkpoint: &Checkpoint, checkpoints: usize) -> Self {
        let manifest @ Manifest { version, step, time, ranks, .. } = checkpoint.manifest();
        let fields = manifest.fields.iter().map(|(name, saved)| FieldReport {
            name: name.clone(),
            dtype: saved.description.value_type,
            components: saved.description.components,
            shape: saved.description.shape.clone(),
            bound: saved.description.bound,
            fill: saved.description.fill.map(|fill| fill.0),
            spacing: saved.description.spacing.map(|spacing| spacing.0),
            origin: saved.description.origin.map(|origin| origin.0),
            non_finite: saved.non_finite,
            stored_bytes: saved.stored_bytes,
            ratio: saved.ratio(),
        });
        let plain = |value: &Value| match value {
            Value::Real(real) if real.0.is_finite() => json!(real.0),
            Value::Real(real) => json!(real.0.to_string()),
            Value::Integer(integer) => json!(integer),
            Value::Text(text) => json!(text),
        };
        let (field_bytes, stored_bytes) = (manifest.field_bytes(), manifest.stored_bytes());
        Self {
            path: checkpoint.path().display().to_string(),
            checkpoints,
            version: *version,
            step: *step,
            time: time.0,
            ranks: *ranks,
            data_files: manifest.data_files(),
            field_bytes,
            stored_bytes,
            ratio: field_bytes as f64 / stored_bytes as f64,
            fields: fields.collect(),
            values: manifest.values.iter().map(|(name, value)| (name.clone(), plain(value))).collect(),
        }
    }
}

impl Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "checkpoint {}", self.path)?;
        if self.checkpoints > 1 {
            write!(f, ", the latest of {}", self.checkpoints)?;
        }
        writeln!(f, "\nstep       {}, time {}", self.step, self.time)?;
        writeln!(f, "writers    {} rank(s), in {} data file(s)", self.ranks, self.data_files)?;
        writeln!(f, "size       {} from {}, ratio {:.2}", size(self.stored_bytes), size(self.field_bytes), self.ratio)?;
        for FieldReport { name, dtype, components, shape, bound, non_finite, ratio, .. } in &self.fields {
            let (grid, bound) = (extents(shape), bound_as_option(*bound));
            let warning = if *non_finite { ", has NaN or infinity" } else { "" };
            writeln!(
                f,
                "field      {name}: {components} component(s) of {grid} {dtype}, {bound}, ratio {ratio:.2}{warning}"
            )?;
        }
        self.values.iter().try_for_each(|(name, value)| writeln!(f, "value      {name} = {value}"))?;
        write!(f, "format     version {}", self.version)
    }
}
