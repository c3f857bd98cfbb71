//! The command line: one module for each subcommand, and the parts that they share.

mod arguments;
mod array;
mod array_file;
mod bench;
mod checkpoint;
mod compare;
mod compress;
mod decompress;
mod explain;
mod files;
mod inspect;
mod plot;
mod progress;
mod reconstruct;
mod report;
mod simulate;
mod train;
mod vti;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use eddypack::Result;
use report::Reporter;

/// Error-bounded compression and checkpoints for simulation fields, on CPUs and GPUs
#[derive(Parser)]
#[command(name = "eddypack", version, long_version = long_version())]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print the result as JSON
    #[arg(long, global = true, display_order = 1000)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Compress a .npy or raw array within a bound
    Compress(compress::Arguments),
    /// Decode a stream or a checkpoint, a box of it or a coarse preview
    Decompress(decompress::Arguments),
    /// Describe a stream or a checkpoint without decoding it
    Info(inspect::Arguments),
    /// Check every checksum of a stream or a checkpoint
    Verify(inspect::Arguments),
    /// Show what a field lost against its original
    Compare(Box<compare::Arguments>),
    /// Run a built-in flow solver
    #[command(subcommand)]
    Simulate(simulate::Flow),
    /// Time compression and decompression
    Bench(bench::Arguments),
    /// Keep a share of an array's cells, and make the others NaN
    Sample(reconstruct::sample::Arguments),
    /// Fill in the NaN cells of an array from the others
    Reconstruct(Box<reconstruct::Arguments>),
    /// Rerun the ablations and comparisons of the GraphGPS paper
    Ablate(Box<reconstruct::ablate::Arguments>),
    /// Train a model
    #[command(subcommand)]
    Train(train::Subject),
    /// Draw an autoencoder's Grad-CAM heatmaps
    Explain(explain::Arguments),
}

impl Command {
    fn run(self, reporter: Reporter) -> Result<()> {
        match self {
            Self::Compress(arguments) => compress::run(arguments, reporter),
            Self::Decompress(arguments) => decompress::run(arguments, reporter),
            Self::Info(arguments) => inspect::info(arguments, reporter),
            Self::Verify(arguments) => inspect::verify(arguments, reporter),
            Self::Compare(arguments) => compare::run(*arguments, reporter),
            Self::Simulate(flow) => simulate::run(flow, reporter),
            Self::Bench(arguments) => bench::run(arguments, reporter),
            Self::Sample(arguments) => reconstruct::sample::run(arguments, reporter),
            Self::Reconstruct(arguments) => reconstruct::run(*arguments, reporter),
            Self::Ablate(arguments) => reconstruct::ablate::run(*arguments, reporter),
            Self::Train(subject) => train::run(subject, reporter),
            Self::Explain(arguments) => explain::run(arguments, reporter),
        }
    }
}

fn long_version() -> &'static str {
    let answer = |has: bool| if has { "yes" } else { "no" };
    let (cuda, mpi) = (answer(env!("EDDYPACK_HAS_KERNELS") == "true"), answer(cfg!(feature = "mpi")));
    format!("{}\nCUDA kernels: {cuda}\nMPI: {mpi}", env!("CARGO_PKG_VERSION")).leak()
}

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    eddypack::log_from_environment();
    let reporter = Reporter { json: cli.json };
    match cli.command.run(reporter) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            reporter.fail(&error);
            ExitCode::FAILURE
        }
    }
}
