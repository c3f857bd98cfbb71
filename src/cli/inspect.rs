//! `eddypack info` and `eddypack verify`.

use std::fmt::{self, Display};
use std::path::PathBuf;

use eddypack::codec::TileCounts;
use eddypack::{Compressor, Execution, Result, StreamInfo};

use super::arguments::bound_as_option;
use super::checkpoint;
use super::files::{Contents, about, only_stream};
use super::progress;
use super::report::{Reporter, extents, size};

/// The text lists this many components, and JSON all of them.
const LISTED_COMPONENTS: usize = 16;

#[derive(clap::Args)]
pub struct Arguments {
    /// A stream, a checkpoint, or a directory of checkpoints for the latest
    file: PathBuf,
}

pub fn info(Arguments { file }: Arguments, reporter: Reporter) -> Result<()> {
    if file.is_dir() {
        return checkpoint::info(&file, reporter);
    }
    let description = Description::from(about(&file, || only_stream(&Contents::of(&file)?))?);
    reporter.print(&description, &description)
}

pub fn verify(Arguments { file }: Arguments, reporter: Reporter) -> Result<()> {
    if file.is_dir() {
        return checkpoint::verify(&file, reporter);
    }
    let info = about(&file, || {
        let (stream, mut compressor) = (Contents::of(&file)?, Compressor::new(Execution::default())?);
        compressor.set_progress(Some(progress::bar("verifying")));
        only_stream(&stream).and_then(|_| compressor.verify(&*stream))
    })?;
    let description = Description::from(info);
    reporter.print(&description, format_args!("{}: intact, {}", file.display(), description.field()))
}

/// What a stream says about itself, and what follows from that.
#[derive(serde::Serialize)]
pub struct Description {
    #[serde(flatten)]
    pub info: StreamInfo,
    pub field_bytes: u64,
    pub ratio: f64,
    pub max_error: f64,
}

impl From<StreamInfo> for Description {
    fn from(info: StreamInfo) -> Self {
        Self { field_bytes: info.field_bytes(), ratio: info.ratio(), max_error: info.max_error(), info }
    }
}

impl Description {
    /// Such as `3 components of 48x48x14 f32`.
    pub fn field(&self) -> String {
        let cells = format!("{} {}", extents(&self.info.shape), self.info.dtype);
        match self.info.components.len() {
            1 => cells,
            components => format!("{components} components of {cells}"),
        }
    }
}

impl Display for Description {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let info = &self.info;
        writeln!(f, "field      {}, {} order", self.field(), if info.fortran_order { "Fortran" } else { "C" })?;
        writeln!(f, "size       {} from {}, ratio {:.2}", size(info.stream_bytes), size(self.field_bytes), self.ratio)?;
        writeln!(f, "bound      {}", bound_as_option(info.bound))?;
        if let Some(fill) = info.fill {
            writeln!(f, "fill       {fill:e}")?;
        }
        for (index, component) in info.components.iter().enumerate().take(LISTED_COMPONENTS) {
            let range = component.range.map(|range| format!("from {:.6e} to {:.6e}, ", range.min, range.max));
            let label = format!("values {index}");
            writeln!(f, "{label:10} {}error at most {:.3e}", range.unwrap_or_default(), component.max_error)?;
        }
        if info.components.len() > LISTED_COMPONENTS {
            writeln!(f, "           and {} more, which --json lists", info.components.len() - LISTED_COMPONENTS)?;
        }
        if let Some(model) = info.model {
            let place = if model.decoder_bytes > 0 {
                format!("carried in {}", size(model.decoder_bytes))
            } else {
                "kept apart".into()
            };
            writeln!(f, "model      {}, {place}", model.id)?;
        }
        writeln!(f, "chunks     {} of {}", info.chunks, extents(&info.chunk_shape))?;
        let TileCounts { constant, predictor, interpolation, transform, stored, .. } = info.tiles;
        write!(f, "tiles      {predictor} predictor, {interpolation} interpolation, {transform} transform, ")?;
        write!(f, "{constant} constant, {stored} stored\nformat     version {}", info.version)
    }
}
