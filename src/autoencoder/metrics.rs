//! The paper's measures of a decoded field, and its heatmaps.

use crate::device::{FloatMode, Memory, Processor};
use crate::error::require;
use crate::nn::networks::{Loaded, Model};
use crate::nn::{Engine, Normalisation, Tensor};
use crate::physics::{Physics, Stencil};
use crate::{Execution, Field, Result};

/// The four columns of the paper's table 1.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub struct Metrics {
    pub mse: f64,
    /// The mean square of the decoded field's.
    pub divergence: f64,
    /// The squared error in the mean of |curl u|².
    pub enstrophy_loss: f64,
    pub dissipation: f64,
    pub true_dissipation: f64,
}

impl Metrics {
    pub fn of(
        truth: &Field,
        decoded: &Field,
        stencil: &Stencil,
        viscosity: f64,
        physics: &mut Physics,
    ) -> Result<Self> {
        let [wanted, found] = [truth, decoded].map(|field| physics.flow_statistics(field, stencil, viscosity));
        let (wanted, found, errors) = (wanted?, found?, physics.errors(truth, decoded, stencil.fill)?);
        Ok(Self {
            mse: errors.iter().map(|error| error.mse).sum::<f64>() / errors.len() as f64,
            divergence: found.divergence.powi(2),
            enstrophy_loss: (2.0 * (found.enstrophy - wanted.enstrophy)).powi(2),
            dissipation: found.dissipation,
            true_dissipation: wanted.dissipation,
        })
    }
}

/// A field and what an autoencoder makes of it, each `[1, axis 0, axis 1, axis 2, components]`.
pub struct Explanation {
    pub original: Tensor,
    pub decoded: Tensor,
    /// Grad-CAM for each component.
    pub heatmaps: Tensor,
}

/// Takes the whole field at once. A model of one component takes each in turn.
pub fn explain(model: &Model, field: &Field, execution: &Execution) -> Result<Explanation> {
    let (loaded, latents) = encode(model, field, execution)?;
    let unchanged = Normalisation { offsets: Default::default(), factor: 1.0, fill: f64::NAN, missing: f64::NAN };
    Ok(Explanation {
        original: loaded.engine().load(field, std::array::from_fn(|axis| field.shape()[axis]), unchanged)?,
        decoded: join(field, &latents, |latent| loaded.decode(latent))?,
        heatmaps: join(field, &latents, |latent| loaded.heatmaps(latent))?,
    })
}

/// [`Explanation::decoded`] alone.
pub fn round_trip(model: &Model, field: &Field, execution: &Execution) -> Result<Tensor> {
    let (loaded, latents) = encode(model, field, execution)?;
    join(field, &latents, |latent| loaded.decode(latent))
}

fn encode(model: &Model, field: &Field, execution: &Execution) -> Result<(Loaded, Vec<Tensor>)> {
    let _mode = FloatMode::enter();
    require!(field.components() <= 3, "a network takes up to three components, not {}", field.components());
    let loaded =
        Loaded::new(model, &Engine::new(Processor::beside(Memory::of(field)?, execution)?, execution.scratch_limit))?;
    let latents = field.addresses().chunks(model.architecture().components()).map(|addresses| {
        let pointers: Vec<_> = addresses.iter().map(|&address| std::ptr::with_exposed_provenance(address)).collect();
        // SAFETY: these are some of the field's components.
        loaded.encode(&unsafe { Field::from_pointers(*field.layout(), &pointers)? }, None)
    });
    let latents = latents.collect::<Result<_>>()?;
    Ok((loaded, latents))
}

fn join(field: &Field, latents: &[Tensor], decode: impl Fn(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
    let (_mode, parts) = (FloatMode::enter(), latents.iter().map(decode).collect::<Result<Vec<_>>>()?);
    let joined = Tensor::concat(&parts.iter().collect::<Vec<_>>(), 4)?;
    joined.crop(&[0; 5], &[&[1], field.shape(), &[field.components()]].concat())
}
