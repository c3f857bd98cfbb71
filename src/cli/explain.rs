//! `eddypack explain`.

use std::path::PathBuf;

use eddypack::autoencoder::{Explanation, explain};
use eddypack::{Dtype, Model, Result};

use super::arguments::Resources;
use super::array::{Array, ComponentAxis, Form};
use super::array_file::{self, ArrayFormat};
use super::files::check_distinct;
use super::plot::{self, Cut, Panel, Slice};
use super::report::Reporter;

#[derive(clap::Args)]
pub struct Arguments {
    /// A three-dimensional field
    #[arg(value_name = "SNAPSHOT")]
    input: PathBuf,
    /// The PNG picture to write
    #[arg(value_name = "PICTURE")]
    picture: PathBuf,
    /// An autoencoder or its baseline; each one given adds a column of heatmaps
    #[arg(long, value_name = "MODEL", required = true)]
    model: Vec<PathBuf>,
    /// The plane to show, such as z or z=40 [default: the middle of the shortest axis]
    #[arg(long, value_name = "PLANE")]
    slice: Option<Cut>,
    /// Also save the first model's whole heatmaps, as an array with its components last
    #[arg(long, value_name = "FILE")]
    heatmaps: Option<PathBuf>,
    #[command(flatten)]
    format: ArrayFormat,
    #[command(flatten)]
    resources: Resources,
}

pub fn run(arguments: Arguments, reporter: Reporter) -> Result<()> {
    let Arguments { input, picture, model: paths, slice, format, resources, .. } = &arguments;
    for output in [picture].into_iter().chain(&arguments.heatmaps) {
        paths.iter().chain([input]).try_for_each(|input| check_distinct(input, output))?;
    }
    arguments.heatmaps.as_deref().map(array_file::check_name).transpose()?;
    let array = format.read(input)?.on(resources.gpu()?.as_ref())?;
    let (field, mut columns) = (array.field()?, Vec::new());
    let on_host = |tensor: &eddypack::nn::Tensor| {
        let (values, form) =
            (tensor.to_vec()?, Form::new(Dtype::F32, field.shape(), field.components(), Some(ComponentAxis::Last)));
        Array::filled(form, |to: &mut [f32]| to.copy_from_slice(&values))
    };
    for path in paths {
        let explained = explain(&Model::read(path)?, &field, &resources.execution());
        let Explanation { original, decoded, heatmaps } = explained.map_err(|error| error.context(path.display()))?;
        if columns.is_empty() {
            columns.extend([("original".into(), on_host(&original)?), ("decoded".into(), on_host(&decoded)?)]);
        }
        columns.push((format!("heat, {}", path.file_stem().unwrap_or_default().display()), on_host(&heatmaps)?));
    }
    let mut panels = Vec::new();
    for (component, name) in ["u", "v", "w"].into_iter().enumerate().take(field.components()) {
        for (title, array) in &columns {
            panels.push(Panel::Slice(Slice::of(
                &format!("{name} {title}"),
                array,
                component,
                slice.unwrap_or_default(),
                None,
            )?));
        }
    }
    plot::write(picture, &format!("Grad-CAM on {}", input.display()), columns.len(), &panels)?;
    arguments.heatmaps.iter().try_for_each(|path| array_file::write(path, &columns[2].1))?;
    reporter.print(&serde_json::json!({ "picture": picture.display().to_string() }), picture.display())
}
