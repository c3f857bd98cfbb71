//! `eddypack train`.

mod curve;
mod network;
mod reconstruction;
mod sweep;

use eddypack::Result;
use eddypack::autoencoder::Kind;

use super::report::Reporter;

#[derive(clap::Subcommand)]
pub enum Subject {
    /// The network that steers `eddypack reconstruct`, on random Riemann problems
    Reconstruction(reconstruction::Arguments),
    /// A small network after the transform's decoder, which raises its ratio
    Refiner(network::Arguments),
    /// The physics-driven convolutional autoencoder, at ratio 64
    Autoencoder(network::Arguments),
    /// The autoencoder's residual baseline, for one component at a time
    Baseline(network::Arguments),
    /// Rerun the autoencoder paper's tables on simulated turbulence
    Sweep(sweep::Arguments),
}

pub fn run(subject: Subject, reporter: Reporter) -> Result<()> {
    match subject {
        Subject::Reconstruction(arguments) => reconstruction::run(arguments, reporter),
        Subject::Refiner(arguments) => network::run(Kind::Refiner, arguments, reporter),
        Subject::Autoencoder(arguments) => network::run(Kind::Autoencoder, arguments, reporter),
        Subject::Baseline(arguments) => network::run(Kind::Baseline, arguments, reporter),
        Subject::Sweep(arguments) => sweep::run(arguments, reporter),
    }
}
