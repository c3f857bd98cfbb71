//! `eddypack train`.

mod reconstruction;

use eddypack::Result;

use super::report::Reporter;

#[derive(clap::Subcommand)]
pub enum Subject {
    /// The network that steers `eddypack reconstruct`, on random Riemann problems
    Reconstruction(reconstruction::Arguments),
}

pub fn run(subject: Subject, reporter: Reporter) -> Result<()> {
    match subject {
        Subject::Reconstruction(arguments) => reconstruction::run(arguments, reporter),
    }
}
