//! Trains the networks that compress, from snapshots or inside a running simulation. `docs/autoencoder.md` is the guide.

mod derivatives;
mod examples;
mod in_situ;
mod learner;
mod loss;
mod metrics;
mod settings;
mod trainer;

pub use in_situ::{InSitu, Progress};
pub use loss::{Loss, Terms};
pub use metrics::{Explanation, Metrics, explain, round_trip};
pub use settings::{Kind, Training};
pub use trainer::Trainer;
