//! The physics-augmented GraphGPS of Cassia and Kerswell (2025), its variants, and the networks that it is compared
//! with. Each is trained on one flow's known points, for that flow alone.

mod baselines;
mod encoding;
mod graph_gps;
mod layers;
mod physics;
mod trainee;

pub(super) use trainee::reconstruct;
pub use trainee::{Evaluation, Observations, Trainee};

/// The layer that passes messages between neighbours.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Local {
    /// Graph attention that also sees the gradients of density and pressure, and the compression.
    #[default]
    ShockAwareGat,
    Gat,
    Gcn,
    Sage,
}

/// The layer through which all nodes hear each other.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Global {
    #[default]
    Mamba2,
    LinearTransformer,
    Exphormer,
}

/// The parts of a GraphGPS. The defaults are the paper's main configuration.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parts {
    pub local: Local,
    pub global: Global,
    /// The paper's lambda: 1, 2 or 3 for 6, 18 or 26 neighbours.
    pub reach: u32,
    /// A node sends only once it has heard from a known one. Otherwise message passing is dense.
    pub guided: bool,
    /// Unknown nodes start at zero. Otherwise feature propagation fills them first.
    pub masked: bool,
}

impl Default for Parts {
    fn default() -> Self {
        Self { local: Local::default(), global: Global::default(), reach: 3, guided: true, masked: true }
    }
}

/// GraphGPS, or a baseline of the paper's appendix D.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Network {
    GraphGps(Parts),
    Cnn,
    Gat,
    Autoencoder,
    Transformer,
}

/// What the first of the two optimisers descends. The second always has the data loss.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Losses {
    /// The Godunov loss, as the paper says.
    #[default]
    AsWritten,
    /// The data loss too, as in the authors' code.
    AsReleased,
}

/// A network and its training. The defaults are the paper's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Training {
    pub network: Network,
    pub losses: Losses,
    pub epochs: u64,
    pub rate: f32,
    pub seed: u64,
}

impl Default for Training {
    fn default() -> Self {
        Self {
            network: Network::GraphGps(Parts::default()),
            losses: Losses::default(),
            epochs: 5000,
            rate: 1e-4,
            seed: 0,
        }
    }
}
