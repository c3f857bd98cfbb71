//! The options that choose a method of reconstruction.

use std::path::PathBuf;

use eddypack::reconstruct::paper::{Global, Local, Losses, Network, Parts, Training};
use eddypack::reconstruct::{Method, Steering};
use eddypack::{Error, Result};

#[derive(clap::Args)]
#[command(next_help_heading = "Method")]
pub struct MethodOptions {
    /// How to reconstruct
    #[arg(long, value_enum, default_value = "pretrained")]
    method: MethodName,
    /// A model from `eddypack train reconstruction`, or one trained in situ, in place of the shipped one
    #[arg(long, value_name = "FILE")]
    pub model: Option<PathBuf>,
    /// The steered recipe's passes over the cells [default: 1]
    #[arg(long, value_name = "N")]
    passes: Option<usize>,
    /// Steps of fitting, or epochs of the paper's networks [default: 800, or 5000]
    #[arg(long, visible_alias = "epochs", value_name = "N")]
    steps: Option<u64>,
    /// Seeds that training [default: 0]
    #[arg(long)]
    seed: Option<u64>,
    #[command(flatten)]
    training: TrainingOptions,
    #[command(flatten)]
    parts: PartOptions,
}

#[derive(clap::Args, Clone, Copy, Default, PartialEq)]
#[command(next_help_heading = "The paper's networks")]
pub struct TrainingOptions {
    /// The learning rate [default: 1e-4]
    #[arg(long, allow_hyphen_values = true)]
    rate: Option<f32>,
    /// Give both optimisers the data loss, as the authors' code does, and so leave out the Godunov loss
    #[arg(long)]
    as_released: bool,
}

impl TrainingOptions {
    pub fn training(self, network: Network, epochs: Option<u64>, seed: u64) -> Training {
        let (usual, losses) =
            (Training::default(), if self.as_released { Losses::AsReleased } else { Losses::AsWritten });
        Training {
            network,
            losses,
            epochs: epochs.unwrap_or(usual.epochs),
            rate: self.rate.unwrap_or(usual.rate),
            seed,
        }
    }
}

#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "GraphGPS")]
struct PartOptions {
    /// The layer that passes messages [default: sa-gat]
    #[arg(long, value_enum)]
    local: Option<LocalName>,
    /// The layer for global context [default: mamba2]
    #[arg(long, value_enum)]
    global: Option<GlobalName>,
    /// 1, 2 or 3 for 6, 18 or 26 neighbours [default: 3]
    #[arg(long)]
    lambda: Option<u32>,
    /// Dense message passing, in place of guided
    #[arg(long)]
    dense: bool,
    /// Feature propagation, in place of the masked projection
    #[arg(long)]
    unmasked: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum MethodName {
    /// The steered recipe with a trained model
    Pretrained,
    /// The steered recipe with no network
    Untrained,
    /// The steered recipe with a network that is fitted to the known cells alone
    Fitted,
    /// The nearest known cell
    Nearest,
    /// Local kriging of the 64 nearest known cells
    Kriging,
    /// The GraphGPS of Cassia and Kerswell
    Graphgps,
    /// Their convolutional baseline
    Cnn,
    /// Their graph attention baseline
    Gat,
    /// Their autoencoder baseline
    Autoencoder,
    /// Their linear transformer baseline
    Transformer,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum LocalName {
    SaGat,
    Gat,
    Gcn,
    Sage,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum GlobalName {
    Mamba2,
    Linear,
    Exphormer,
}

impl PartOptions {
    fn parts(&self) -> Parts {
        let usual = Parts::default();
        let local = |name| [Local::ShockAwareGat, Local::Gat, Local::Gcn, Local::Sage][name as usize];
        let global = |name| [Global::Mamba2, Global::LinearTransformer, Global::Exphormer][name as usize];
        let (local, global) = (self.local.map_or(usual.local, local), self.global.map_or(usual.global, global));
        Parts { local, global, reach: self.lambda.unwrap_or(usual.reach), guided: !self.dense, masked: !self.unmasked }
    }
}

impl MethodOptions {
    pub fn method(&self) -> Result<Method> {
        let (steps, seed) = (self.steps.unwrap_or(Steering::FITTING_STEPS), self.seed.unwrap_or(0));
        let steered = |steering| Method::Steered { steering, passes: self.passes.unwrap_or(1) };
        let paper = |network| Method::Paper(self.training.training(network, self.steps, seed));
        let method = match self.method {
            MethodName::Pretrained => steered(Steering::Model),
            MethodName::Untrained => steered(Steering::Untrained),
            MethodName::Fitted => steered(Steering::Fitted { steps, seed }),
            MethodName::Nearest => Method::Nearest,
            MethodName::Kriging => Method::Kriging,
            MethodName::Graphgps => paper(Network::GraphGps(self.parts.parts())),
            MethodName::Cnn => paper(Network::Cnn),
            MethodName::Gat => paper(Network::Gat),
            MethodName::Autoencoder => paper(Network::Autoencoder),
            MethodName::Transformer => paper(Network::Transformer),
        };
        let of_paper = matches!(method, Method::Paper(_));
        let idle = [
            ("--model", self.model.is_some() && self.method != MethodName::Pretrained),
            ("--passes", self.passes.is_some() && !matches!(method, Method::Steered { .. })),
            ("--steps or --seed", self.steps.or(self.seed).is_some() && self.method != MethodName::Fitted && !of_paper),
            ("--rate or --as-released", self.training != TrainingOptions::default() && !of_paper),
            ("the options of GraphGPS", self.parts != PartOptions::default() && self.method != MethodName::Graphgps),
        ];
        match idle.into_iter().find(|&(_, idle)| idle) {
            Some((option, _)) => Err(Error::invalid(format!("this --method has no use for {option}"))),
            None => Ok(method),
        }
    }
}
