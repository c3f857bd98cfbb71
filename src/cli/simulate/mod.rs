//! `eddypack simulate`.

mod checkpoints;
mod riemann;
mod turbulence;

use std::path::{Path, PathBuf};

use eddypack::{Error, Result};

use super::array::Array;
use super::plot::{self, Cut, Panel, Slice};
use super::report::Reporter;

#[derive(clap::Subcommand)]
pub enum Flow {
    /// Compressible Euler flow from a Riemann problem or your own field; start it with mpirun for several ranks
    Riemann(Box<riemann::Arguments>),
    /// Incompressible isotropic turbulence, on the CPU
    Turbulence(turbulence::Arguments),
}

pub fn run(flow: Flow, reporter: Reporter) -> Result<()> {
    match flow {
        Flow::Riemann(arguments) => riemann::run(*arguments, reporter),
        Flow::Turbulence(arguments) => turbulence::run(arguments, reporter),
    }
}

/// What a run leaves behind.
#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
struct Output {
    /// Write the flow as .npy, with its components first
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Draw a slice of each component
    #[arg(long, value_name = "PNG")]
    plot: Option<PathBuf>,
    /// The plane to draw, such as y or z=40 [default: the middle of the shortest axis]
    #[arg(long, value_name = "PLANE", requires = "plot")]
    slice: Option<Cut>,
}

impl Output {
    /// Fails before a long run, rather than after it, if its results could not be saved.
    fn check(&self, shape: [usize; 3]) -> Result<()> {
        if self.out.is_some() && self.out == self.plot {
            return Err(Error::invalid("--out and --plot name the same file"));
        }
        self.out.as_deref().map(super::array_file::check_name).transpose()?;
        self.slice.map(|cut| cut.within(&shape)).transpose()?;
        self.out.iter().chain(&self.plot).try_for_each(|path| super::files::check_writable(path))
    }

    fn is_wanted(&self) -> bool {
        self.out.is_some() || self.plot.is_some()
    }

    /// For one snapshot of several.
    fn numbered(&self, index: u32) -> Self {
        let numbered = |path: &Path| {
            let mut name = path.file_stem().unwrap_or_default().to_owned();
            name.push(format!("_{index:04}"));
            name.extend(path.extension().into_iter().flat_map(|extension| [".".as_ref(), extension]));
            path.with_file_name(name)
        };
        Self { out: self.out.as_deref().map(numbered), plot: self.plot.as_deref().map(numbered), slice: self.slice }
    }

    fn write(&self, flow: &Array, title: &str, names: &[&str], extra: Option<Panel>) -> Result<()> {
        self.out.iter().try_for_each(|path| super::array_file::write(path, flow))?;
        let Some(path) = &self.plot else { return Ok(()) };
        let slice = |(component, name)| Slice::of(name, flow, component, self.slice.unwrap_or_default(), None);
        let slices = names.iter().copied().enumerate().map(|named| slice(named).map(Panel::Slice));
        let panels = slices.chain(extra.map(Ok)).collect::<Result<Vec<_>>>()?;
        plot::write(path, title, panels.len().div_ceil(2), &panels)
    }
}

fn duration(text: &str) -> Result<f64, String> {
    text.parse().ok().filter(|time: &f64| time.is_finite() && *time >= 0.0).ok_or("expected a time of 0 or more".into())
}
