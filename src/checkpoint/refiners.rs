//! Refiners that train as the solver steps, and serve its checkpoints once they are good enough.
//!
//! Each checkpoint holds the models that it needs. A model that an earlier one has too is a hard link, so the
//! directory stores it once, and it goes with the last checkpoint that needs it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::Description;
use super::directory::{self, at, open_part, warn};
use super::registry::{Descriptions, Held};
use super::snapshot::{Coders, Snapshot};
use crate::autoencoder::{InSitu, Kind, Training};
use crate::comm::Comm;
use crate::device::{Memory, Stream};
use crate::nn::networks::LATENT_CELL;
use crate::nn::{Allowance, write_durably};
use crate::{Bound, Error, Execution, Field, Layout, Model, ModelId, Result};

/// For each field.
const MEMORY_LIMIT: usize = 256 << 20;
/// A model is used once it has taken this many steps, and removes this share of the error.
const FEWEST_STEPS: u64 = 50;
const USEFUL_LOSS: f64 = 0.97;
/// A model is replaced once training has doubled, or gone on for this many steps.
const MOST_STEPS: u64 = 5000;

pub struct Refiners {
    share: Option<f64>,
    directory: PathBuf,
    execution: Execution,
    fields: BTreeMap<String, Refiner>,
}

struct Refiner {
    description: Description,
    /// None once it has failed.
    in_situ: Option<InSitu>,
    /// With the steps that it had taken.
    model: Option<(Model, u64)>,
    /// Whether a checkpoint's size has counted the model.
    counted: bool,
}

fn can_refine(field: &Description) -> bool {
    let is_bounded = matches!(field.bound, Bound::Absolute(bound) | Bound::Relative(bound) if bound > 0.0);
    let is_real = !field.value_type.is_integer() && field.value_type.parts() == 1;
    is_bounded && is_real && [1, 3].contains(&field.components) && is_thick(&field.shape)
}

fn is_thick(shape: &[usize]) -> bool {
    shape.len() == 3 && shape.iter().all(|&n| n >= LATENT_CELL)
}

impl Refiners {
    pub fn new(share: Option<f64>, directory: &Path, execution: Execution) -> Self {
        // The solver may swap its stream at any step, so training has one that outlives them all.
        let execution = Execution { stream: Stream::default(), ..execution };
        Self { share, directory: directory.to_owned(), execution, fields: BTreeMap::new() }
    }

    pub fn are_wanted(&self) -> bool {
        !self.fields.is_empty()
    }

    fn state_path(&self, name: &str) -> PathBuf {
        self.directory.join(format!("training-{:08x}.state", crc32fast::hash(name.as_bytes())))
    }

    /// Collective. Keeps the trainers of fields that are as they were, and resumes or starts the others.
    pub fn follow(&mut self, world: &Comm, fields: &Descriptions) -> Result<()> {
        let Some(share) = self.share else { return Ok(()) };
        self.fields.retain(|name, refiner| fields.get(name) == Some(&refiner.description));
        let wanted: Vec<_> = fields.iter().filter(|(_, field)| can_refine(field)).collect();
        for &(name, description) in &wanted {
            if self.fields.contains_key(name) {
                continue;
            }
            let mut training =
                Training { bound: description.bound, memory_limit: Some(MEMORY_LIMIT), ..Training::new(Kind::Refiner) };
            training.loss.stencil.fill = description.fill.map(|fill| fill.0);
            let mut in_situ = InSitu::new(training, Allowance::Share(0.0), self.execution, world.duplicate()?)?;
            if let Some(error) = in_situ.resume(&self.state_path(name)).err().filter(|_| world.is_root()) {
                warn(format_args!("the refiner of `{name}` starts afresh: {error}"));
            }
            let refiner =
                Refiner { description: description.clone(), in_situ: Some(in_situ), model: None, counted: false };
            self.fields.insert(name.clone(), refiner);
        }
        let mut trainers = self.fields.values_mut().filter_map(|refiner| refiner.in_situ.as_mut());
        trainers.try_for_each(|in_situ| in_situ.set_allowance(Allowance::Share(share / wanted.len() as f64)))
    }

    /// Collective. Trains on each rank's largest box of each field. A failure only ends that field's training.
    pub fn train(&mut self, world: &Comm, coders: &mut Coders, held: &[Held]) {
        static MISSING: [f32; 3 * LATENT_CELL.pow(3)] = [f32::NAN; _];
        for (name, refiner) in &mut self.fields {
            let Some(in_situ) = &mut refiner.in_situ else { continue };
            let boxes = held.iter().filter(|(slot, field)| slot.name == *name && is_thick(field.shape()));
            let field = boxes.map(|(_, field)| field.clone()).max_by_key(Field::bytes).unwrap_or_else(|| {
                let layout = Layout::c_order(crate::Dtype::F32, &[LATENT_CELL; 3]).expect("a small cube");
                let (first, components) = (MISSING.as_ptr().cast(), refiner.description.components);
                // SAFETY: the array holds three such cubes.
                unsafe { Field::from_strided(layout, first, components, layout.cells() as isize) }
                    .expect("a valid field")
            });
            let outcome = in_situ.offer_after(&field, || coders.processors.beside(Memory::of(&field)?)?.synchronise());
            if let Err(error) = outcome {
                if world.is_root() {
                    warn(format_args!("the refiner of `{name}` has stopped training: {error}"));
                }
                refiner.in_situ = refiner.in_situ.take().filter(|in_situ| in_situ.progress().stopped);
            }
        }
    }

    /// Collective. Saves the training states, and gives each field's best model so far.
    pub fn models(&mut self, world: &Comm) -> Result<BTreeMap<String, Model>> {
        let paths: Vec<_> = self.fields.keys().map(|name| self.state_path(name)).collect();
        for ((name, refiner), path) in self.fields.iter_mut().zip(paths) {
            let Some(in_situ) = &refiner.in_situ else { continue };
            let (trainer, last) = (in_situ.trainer(), refiner.model.as_ref().map_or(0, |(_, steps)| *steps));
            let is_due = trainer.steps() >= FEWEST_STEPS.max(last + last.min(MOST_STEPS))
                && trainer.relative_loss() < USEFUL_LOSS;
            let mut bytes = Vec::new();
            let made = in_situ.save(&path).and(world.on_root(|| {
                bytes =
                    is_due.then(|| trainer.model()).transpose()?.flatten().map_or(Vec::new(), |model| model.to_bytes());
                Ok(!bytes.is_empty())
            }));
            match made {
                Ok(true) => {
                    let model = Model::from_bytes(&world.broadcast_bytes(0, bytes)?)?;
                    (refiner.model, refiner.counted) = (Some((model, trainer.steps())), false);
                }
                // The checkpoint matters more.
                Err(error) if world.is_root() => warn(format_args!("the refiner of `{name}` is not saved: {error}")),
                _ => {}
            }
        }
        Ok(self.fields.iter().filter_map(|(name, refiner)| Some((name.clone(), refiner.model.clone()?.0))).collect())
    }

    /// Adds each model to the size of the first checkpoint that needs it.
    pub fn count(&mut self, snapshot: &mut Snapshot) {
        for (name, field) in snapshot.fields.iter_mut().filter(|(_, field)| field.model.is_some()) {
            if let Some(Refiner { model: Some((model, _)), counted: counted @ false, .. }) = self.fields.get_mut(name) {
                field.model_bytes = model.decoder_bytes().len() as u64;
                field.stored_bytes += field.model_bytes;
                *counted = true;
            }
        }
    }
}

fn model_file(id: ModelId) -> String {
    format!("model-{id}.safetensors")
}

pub fn is_model_file(name: &str) -> bool {
    let id =
        name.strip_prefix("model-").and_then(|rest| u128::from_str_radix(rest.strip_suffix(".safetensors")?, 16).ok());
    id.is_some_and(|id| name == model_file(ModelId(id.to_be_bytes())))
}

/// Gives a checkpoint that is being written its model.
pub fn place(model: &Model, directory: &Path, partial: &Path) -> Result<()> {
    let (file, bytes) = (model_file(model.id()), model.decoder_bytes());
    let mut earlier = directory::list(directory)?.into_iter().map(|name| name.committed(directory).join(&file));
    let intact = earlier.find(|path| std::fs::read(path).is_ok_and(|found| found == bytes));
    match intact.map(|path| std::fs::hard_link(path, partial.join(&file))) {
        Some(Ok(())) => Ok(()),
        _ => write_durably(&partial.join(&file), bytes),
    }
}

pub fn read_model(checkpoint: &Path, id: ModelId) -> Result<Model> {
    let (path, mut bytes) = (checkpoint.join(model_file(id)), Vec::new());
    let read = open_part(&path).and_then(|mut file| Ok(std::io::Read::read_to_end(&mut file, &mut bytes)?));
    let check = |model: Model| if model.id() == id { Ok(model) } else { Err(Error::corrupt("it holds another model")) };
    at(&path, read.and_then(|_| Model::from_bytes(&bytes)).and_then(check))
}
