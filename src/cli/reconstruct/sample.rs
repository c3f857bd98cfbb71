//! `eddypack sample`.

use std::path::PathBuf;

use eddypack::Result;
use eddypack::comm::Comm;
use eddypack::reconstruct::{Pattern, Reconstructor, Sampling, Setup};

use super::levels::Levels;
use crate::cli::array_file::ArrayFormat;
use crate::cli::files::check_distinct;
use crate::cli::report::Reporter;

#[derive(clap::Args)]
pub struct Arguments {
    /// A .npy file, or a raw one with --shape and --dtype
    #[arg(value_name = "FULL")]
    input: PathBuf,
    /// The copy to write, with NaN in its unknown cells
    #[arg(value_name = "SPARSE")]
    output: PathBuf,
    #[command(flatten)]
    choice: Choice,
    /// The first axis holds two time levels, as it always does in an array of five axes
    #[arg(long)]
    two_levels: bool,
    #[command(flatten)]
    format: ArrayFormat,
}

/// Which cells are known.
#[derive(clap::Args, Clone, Copy)]
pub struct Choice {
    /// The share of the cells to keep
    #[arg(long, value_name = "SHARE", default_value_t = 0.1, allow_hyphen_values = true)]
    known: f64,
    /// How the known cells are spread
    #[arg(long, value_enum, default_value = "random")]
    pattern: PatternName,
    /// Seeds the random choices
    #[arg(long, default_value_t = 0)]
    pub seed: u64,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum PatternName {
    /// Each cell by the same chance
    Random,
    /// In a third of the cubes of 8 cells a side
    Clustered,
    /// Whole lines along the last axis
    Lines,
}

impl Choice {
    pub fn sampling(self) -> Sampling {
        let pattern = [Pattern::Random, Pattern::Clustered, Pattern::Lines][self.pattern as usize];
        Sampling { known: self.known, pattern, seed: self.seed }
    }

    pub fn apply(self, reconstructor: &mut Reconstructor, full: &Levels) -> Result<Levels> {
        let mut sparse = full.like(None)?;
        for (full, mut sparse) in full.fields()?.iter().zip(sparse.fields_mut()?) {
            reconstructor.sample(full, &mut sparse, &self.sampling())?;
        }
        Ok(sparse)
    }
}

pub fn run(arguments: Arguments, reporter: Reporter) -> Result<()> {
    let Arguments { input, output, choice, two_levels, format } = arguments;
    check_distinct(&input, &output)?;
    crate::cli::array_file::check_name(&output)?;
    let full = Levels::read(&format, &input, two_levels)?;
    let sparse = choice.apply(&mut Reconstructor::new(Setup::default(), &Comm::single())?, &full)?;
    sparse.write(&output)?;
    let known = sparse.known_share();
    let text = format!("{}: {:.2}% of the cells are known", output.display(), 100.0 * known);
    reporter.print(&serde_json::json!({ "known": known }), text)
}
