//! `eddypack compare`.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use eddypack::checkpoint::Checkpoint;
use eddypack::physics::{ErrorStatistics, FlowStatistics, Physics, Stencil};
use eddypack::{Dtype, Error, Field, Result, StreamInfo};

use super::arguments::Resources;
use super::array::{Array, Form};
use super::array_file::ArrayFormat;
use super::checkpoint;
use super::decompress::decoder;
use super::files::{Contents, about, check_distinct, only_stream, starts_like};
use super::plot::{self, Curves, Cut, Panel, Slice};
use super::report::{Reporter, extents};

#[derive(clap::Args)]
pub struct Arguments {
    /// The original: an array, a stream, a checkpoint, or a directory of checkpoints for the latest
    #[arg(value_name = "A")]
    original: PathBuf,
    /// What became of it: any of the same
    #[arg(value_name = "B")]
    decoded: PathBuf,
    /// A checkpoint's field [default: the only one]
    #[arg(long, value_name = "NAME")]
    field: Option<String>,
    /// The model of a stream that only names it
    #[arg(long, value_name = "MODEL")]
    model: Option<PathBuf>,
    /// A value that marks missing cells [default: a stream's own]
    #[arg(long, value_name = "V", allow_hyphen_values = true)]
    fill: Option<f64>,
    /// Draw slices of A, B and the error, and their spectra
    #[arg(long, value_name = "PNG")]
    plot: Option<PathBuf>,
    /// The plane to draw, such as y or z=40 [default: the middle of the shortest axis]
    #[arg(long, value_name = "PLANE", requires = "plot")]
    slice: Option<Cut>,
    /// The component to draw [default: the one with the lowest PSNR]
    #[arg(long, value_name = "INDEX", requires = "plot")]
    show: Option<usize>,
    #[command(flatten)]
    flow: Flow,
    #[command(flatten)]
    format: ArrayFormat,
    #[command(flatten)]
    resources: Resources,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Velocity")]
struct Flow {
    /// The components that are a velocity, such as 1,2,3 [default: all, if there is one for each of 2 or 3 axes]
    #[arg(long, value_name = "INDICES", value_delimiter = ',')]
    velocity: Option<Vec<usize>>,
    /// The axis that each points along: 2,1,0 for u, v, w stored as [z, y, x] [default: 0,1,2]
    #[arg(long, value_delimiter = ',')]
    axes: Vec<usize>,
    /// The distance between cells: one number, or one for each axis
    #[arg(long, value_name = "DX", value_delimiter = ',', default_value = "1", allow_hyphen_values = true)]
    spacing: Vec<f64>,
    /// The periodic axes, as in --periodic=0,1; all of them if none is named
    #[arg(long, value_name = "AXES", value_delimiter = ',', num_args = 0.., require_equals = true)]
    periodic: Option<Vec<usize>>,
    /// The order of the differences: 2, 4, 6 or 8
    #[arg(long, value_name = "ORDER", default_value = "4")]
    stencil: usize,
    /// The kinematic viscosity, for the dissipation
    #[arg(long, value_name = "NU", default_value = "1")]
    viscosity: f64,
}

#[derive(serde::Serialize)]
struct Report {
    shape: Vec<usize>,
    /// Of B, if it is compressed.
    ratio: Option<f64>,
    components: Vec<ErrorStatistics>,
    velocity: Option<Velocity>,
}

#[derive(serde::Serialize)]
struct Velocity {
    components: Vec<usize>,
    original: FlowStatistics,
    decoded: FlowStatistics,
}

/// What a compressed input says about itself.
struct Stored {
    ratio: f64,
    fill: Option<f64>,
}

pub fn run(arguments: Arguments, reporter: Reporter) -> Result<()> {
    if let Some(plot) = &arguments.plot {
        check_distinct(&arguments.original, plot).and(check_distinct(&arguments.decoded, plot))?;
    }
    let ((original, first), (decoded, second)) =
        (arguments.load(&arguments.original)?, arguments.load(&arguments.decoded)?);
    let [original, decoded] = arguments.matched([original, decoded])?;
    let fill = arguments.fill.or([&second, &first].into_iter().flatten().find_map(|stored| stored.fill));
    let (gpu, mut physics) = (arguments.resources.gpu()?, Physics::new(arguments.resources.execution()));
    let (original, decoded) = (original.on(gpu.as_ref())?, decoded.on(gpu.as_ref())?);

    let (a, b) = (original.field()?, decoded.field()?);
    let stencil = arguments.flow.stencil(a.shape().len(), fill)?;
    let velocity = arguments.flow.components(&a).map(|components| {
        let mut statistics =
            |field: &Field| physics.flow_statistics(&field.select(&components)?, &stencil, arguments.flow.viscosity);
        Ok::<_, Error>(Velocity { original: statistics(&a)?, decoded: statistics(&b)?, components })
    });
    let (velocity, components) = (velocity.transpose()?, physics.errors(&a, &b, fill)?);
    let report = Report { shape: a.shape().to_vec(), ratio: second.map(|stored| stored.ratio), components, velocity };
    if let Some(path) = &arguments.plot {
        arguments.draw(path, &mut physics, [&original.on(None)?, &decoded.on(None)?], &stencil, &report)?;
    }
    reporter.print(&report, &report)
}

impl Arguments {
    fn load(&self, path: &Path) -> Result<(Array, Option<Stored>)> {
        if path.is_dir() {
            let mut saved = Checkpoint::open(path)?;
            let name = checkpoint::one_field(&saved, self.field.as_ref())?;
            let (array, field) =
                (checkpoint::decode_real(&mut saved, &name, self.resources)?, &saved.manifest().fields[&name]);
            return Ok((array, Some(Stored { ratio: field.ratio(), fill: field.description.fill.map(|fill| fill.0) })));
        }
        if !starts_like(path, StreamInfo::has_magic) {
            return Ok((self.format.read(path)?, None));
        }
        about(path, || {
            let stream = &Contents::of(path)?[..];
            let info = only_stream(stream)?;
            let mut array = Array::allocate(Form::of_stream(&info, &info.shape, None), None)?;
            decoder(self.resources, self.model.as_deref())?.decompress(stream, &mut array.field_mut()?)?;
            Ok((array, Some(Stored { ratio: info.ratio(), fill: info.fill })))
        })
    }

    /// Fails unless the shapes agree, and widens an `f32` array if the other is `f64`.
    fn matched(&self, arrays: [Array; 2]) -> Result<[Array; 2]> {
        let (a, b) = (arrays[0].field()?, arrays[1].field()?);
        if (a.shape(), a.components()) != (b.shape(), b.components()) {
            let (first, second) = (self.original.display(), self.decoded.display());
            return Err(Error::invalid(format!("{first} has {a}, but {second} has {b}")));
        }
        let same = a.dtype() == b.dtype();
        let widened = |array: Array| match array.form().dtype {
            Dtype::F32 if !same => Array::filled(array.form().clone(), |wide: &mut [f64]| {
                wide.iter_mut()
                    .zip(bytemuck::cast_slice::<_, f32>(array.bytes()))
                    .for_each(|(to, &from)| *to = from.into());
            }),
            _ => Ok(array),
        };
        let [original, decoded] = arrays.map(widened);
        Ok([original?, decoded?])
    }

    fn draw(
        &self,
        path: &Path,
        physics: &mut Physics,
        arrays: [&Array; 2],
        stencil: &Stencil,
        report: &Report,
    ) -> Result<()> {
        let psnr = |&component: &usize| report.components[component].psnr;
        let worst = (0..report.components.len()).min_by(|a, b| psnr(a).total_cmp(&psnr(b)));
        let component = self.show.or(worst).unwrap_or(0);
        arrays[0].field()?.select(&[component])?;
        let slice = |title, array| Slice::of(title, array, component, self.slice.unwrap_or_default(), stencil.fill);
        let original = slice("original", arrays[0])?;
        let decoded = Slice { colours: original.colours, ..slice("decoded", arrays[1])? };
        let error = decoded.minus(&original, "error");

        let (title, components) = match &report.velocity {
            Some(velocity) => ("kinetic energy spectrum", velocity.components.clone()),
            None => ("energy spectrum", vec![component]),
        };
        let [before, after] =
            arrays.map(|array| physics.spectrum(&array.field()?.select(&components)?, stencil.periodic, stencil.fill));
        let spectra = Curves::spectra(title, &[("original", &before?), ("decoded", &after?)]);

        let ratio = report.ratio.map_or(String::new(), |ratio| format!(", ratio {ratio:.1}"));
        let name = self.decoded.file_name().unwrap_or_default().display();
        let title = format!("{name}, component {component}: PSNR {:.1} dB{ratio}", psnr(&component));
        plot::write(
            path,
            &title,
            2,
            &[Panel::Slice(original), Panel::Slice(decoded), Panel::Slice(error), Panel::Curves(spectra)],
        )
    }
}

impl Flow {
    fn components(&self, field: &Field) -> Option<Vec<usize>> {
        let count = field.components();
        self.velocity.clone().or((count > 1 && count == field.shape().len()).then(|| (0..count).collect()))
    }

    fn stencil(&self, dimensions: usize, fill: Option<f64>) -> Result<Stencil> {
        let mut stencil = Stencil { order: self.stencil, fill, ..Stencil::default() };
        match self.spacing[..] {
            [spacing] => stencil.spacing = [spacing; 3],
            _ if self.spacing.len() == dimensions => stencil.spacing[..dimensions].copy_from_slice(&self.spacing),
            _ => return Err(Error::invalid(format!("--spacing takes one number, or {dimensions}"))),
        }
        match self.axes[..] {
            [] => {}
            [a, b] => stencil.axes = [a, b, (0..3).rev().find(|&c| c != a && c != b).unwrap_or(2)],
            [a, b, c] => stencil.axes = [a, b, c],
            _ => return Err(Error::invalid("--axes takes one axis for each component of the velocity")),
        }
        if let Some(axes) = &self.periodic {
            if let Some(axis) = axes.iter().find(|&&axis| axis >= dimensions) {
                return Err(Error::invalid(format!(
                    "--periodic names axis {axis}, but the axes are 0 to {}",
                    dimensions - 1
                )));
            }
            stencil.periodic = [0, 1, 2].map(|axis| axes.is_empty() || axes.contains(&axis));
        }
        Ok(stencil)
    }
}

impl std::fmt::Display for Report {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} cells", extents(&self.shape))?;
        self.ratio.map_or(Ok(()), |ratio| write!(f, ", ratio {ratio:.2}"))?;
        f.write_str("\ncomponent   max error    of range         MSE   PSNR (dB)  mean error")?;
        for (index, errors) in self.components.iter().enumerate() {
            let ErrorStatistics { max_error, mse, psnr, mean_error, masked, mismatched, .. } = *errors;
            let range = errors.range.map_or(0.0, |range| range.max - range.min);
            let share = if max_error == 0.0 { 0.0 } else { max_error / range };
            let mut line =
                format!("\n{index:>9}{max_error:>12.3e}{share:>12.3e}{mse:>12.3e}{psnr:>12.2}{mean_error:>12.2e}");
            for (count, what) in [(masked, "masked"), (mismatched, "masked differently in A and B")] {
                if count > 0 {
                    write!(line, "  {count} {what}")?;
                }
            }
            f.write_str(&line)?;
        }
        let Some(Velocity { original: a, decoded: b, .. }) = &self.velocity else { return Ok(()) };
        f.write_str("\nvelocity            original     decoded      change")?;
        let rows = [
            ("rms divergence", a.divergence, b.divergence),
            ("enstrophy", a.enstrophy, b.enstrophy),
            ("dissipation", a.dissipation, b.dissipation),
        ];
        rows.into_iter().try_for_each(|(name, before, after)| {
            let change = if before == after { 0.0 } else { 100.0 * (after / before - 1.0) };
            write!(f, "\n{name:<16}{before:>12.4e}{after:>12.4e}{change:>+11.3}%")
        })
    }
}
