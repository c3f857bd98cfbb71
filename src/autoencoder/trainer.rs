//! The training loop. With several ranks, every call that changes the trainer is collective.

use super::examples::{Example, Examples, Scaling, constants_from, moments};
use super::learner::{Learner, Pass};
use super::{Kind, Terms, Training};
use crate::codec::Range;
use crate::comm::{Comm, Reduction};
use crate::device::{FloatMode, Memory, Processor};
use crate::error::require;
use crate::nn::networks::{Architecture, Constants, LATENT_CELL, Model};
use crate::nn::{Archive, Engine, Normalisation, average_over};
use crate::{Bound, Compressor, Error, ErrorKind, Execution, Field, Options, Region, Result, StreamInfo};

/// The largest box of a snapshot that is kept in one piece, along each axis.
const BOX: usize = 128;

pub struct Trainer {
    training: Training,
    execution: Execution,
    comm: Comm,
    compressor: Compressor,
    examples: Examples,
    /// Whether any rank has an example.
    has_examples: bool,
    engine: Option<Engine>,
    learner: Option<Learner>,
    /// A saved state, until the first snapshot shows which device it belongs on.
    saved: Option<Archive>,
    failure: Option<Error>,
}

impl Trainer {
    /// Ranks train one model together, and must give the same settings.
    pub fn new(training: Training, execution: Execution, comm: Comm) -> Result<Self> {
        let compressor = comm.agree(training.check().and_then(|()| Compressor::new(execution)))?;
        let own = format!(
            "{:?}",
            Training {
                memory_limit: None,
                loss: super::Loss { stencil: Default::default(), ..training.loss },
                ..training
            }
        );
        require!(
            comm.all_gather(&own)?.iter().all(|other| *other == own),
            "the ranks differ in their training settings"
        );
        let (examples, engine, learner, saved, failure) = Default::default();
        Ok(Self {
            training,
            execution,
            comm,
            compressor,
            examples,
            has_examples: false,
            engine,
            learner,
            saved,
            failure,
        })
    }

    pub fn training(&self) -> &Training {
        &self.training
    }

    /// The steps taken, over all restarts.
    pub fn steps(&self) -> u64 {
        let saved = || {
            self.saved.as_ref().and_then(|saved| saved.get::<u64>("adam.steps", &[1]).ok()).map_or(0, |steps| steps[0])
        };
        self.learner.as_ref().map_or_else(saved, |learner| learner.now.adam.steps())
    }

    /// The recent loss, over the mean squared error without a network.
    pub fn relative_loss(&self) -> f64 {
        let saved = || Some(self.saved.as_ref()?.get::<f32>("losses", &[2]).ok()?[1]);
        let loss = self.learner.as_ref().map(|learner| learner.now.losses[1]).or_else(saved);
        loss.filter(|_| self.steps() > 0).map_or(1.0, f64::from)
    }

    /// The most memory that tensors have taken.
    pub fn peak_bytes(&self) -> usize {
        self.engine.as_ref().map_or(0, Engine::peak_bytes)
    }

    /// Whether there is anything to train on. Boxes with missing cells, and uniform ones, are passed over.
    pub fn has_examples(&self) -> bool {
        self.has_examples
    }

    /// Why training has stopped, if it has blown up.
    pub fn failure(&self) -> Option<&Error> {
        self.failure.as_ref()
    }

    /// Keeps a copy of a snapshot on its own device, where training then runs. Each rank gives its own block.
    pub fn add(&mut self, snapshot: &Field) -> Result<()> {
        self.add_boxes(snapshot, |extents| {
            let side = extents.map(|n| n.div_ceil(n.div_ceil(BOX)));
            let starts = [0, 1, 2]
                .map(|axis| (0..extents[axis]).step_by(side[axis]).map(move |i| i.min(extents[axis] - side[axis])));
            let [first, second, third] = starts.map(Vec::from_iter);
            let corners = ndarray::indices([first.len(), second.len(), third.len()]).into_iter();
            corners.map(|(i, j, k)| Region::new(&[first[i], second[j], third[k]], &side)).collect()
        })
    }

    /// As [`Self::add`], for one box at random, so that the cost does not grow with the field.
    pub(super) fn add_sample(&mut self, snapshot: &Field) -> Result<()> {
        let (mut random, most) = (self.random(), self.training.crop.max(BOX / 2));
        self.add_boxes(snapshot, |extents| {
            let side = extents.map(|n| n.min(most));
            vec![Region::new(&[0, 1, 2].map(|axis| random.usize(..=extents[axis] - side[axis])), &side)]
        })
    }

    fn add_boxes(&mut self, snapshot: &Field, choose: impl FnOnce([usize; 3]) -> Vec<Region>) -> Result<()> {
        let _mode = FloatMode::enter();
        let admitted = self.admit(snapshot);
        let (engine, own) = self.comm.agree(admitted)?;
        let architecture = self.training.architecture(snapshot.components());
        let components = self.comm.all_gather(&snapshot.components())?;
        require!(
            components.iter().all(|&count| count == components[0]),
            "the ranks' fields have {components:?} components"
        );
        let ranges = self.ranges_over_ranks(&own)?;
        let largest = ranges.iter().fold(0.0, |largest, range| f64::max(largest, range.max - range.min));
        if !(largest > 0.0 && largest.is_finite()) {
            return Ok(());
        }
        let boxes = choose(std::array::from_fn(|axis| snapshot.shape()[axis]));
        let offsets = std::array::from_fn(|c| ranges.get(c).map_or(0.0, |range| 0.5 * range.min + 0.5 * range.max));
        let fill = self.training.loss.stencil.fill;
        let centred =
            Normalisation { offsets, factor: 1.0 / largest, fill: fill.unwrap_or(f64::NAN), missing: f64::NAN };
        if let Some(saved) = self.saved.take() {
            self.learner = Some(self.comm.agree(Learner::load(&self.training, &saved, &engine))?);
        }
        let trained = self.learner.as_ref().map_or(architecture, |learner| learner.network.architecture());
        require!(
            trained == architecture,
            "the model is for {} component(s), but the field has {}",
            trained.components(),
            components[0]
        );
        let mut constants = self.learner.as_ref().map(|learner| learner.constants.clone());
        let scaling = if self.training.kind == Kind::Refiner {
            let bounds = self.bounds(snapshot, &ranges);
            let bounds = self.comm.agree(bounds)?;
            let step = 2.0 * bounds.iter().sum::<f64>() / bounds.len() as f64;
            Scaling {
                normalisation: Normalisation { factor: 1.0 / step, ..centred },
                bounds: bounds.iter().map(|bound| bound / step).collect(),
            }
        } else {
            if constants.is_none() {
                let mut sums =
                    self.comm.agree(snapshot.region(&boxes[0]).and_then(|part| moments(&part, centred, &engine)))?;
                self.comm.reduce(Reduction::Sum, &mut sums)?;
                constants = Some(constants_from(&sums, centred, architecture.components()));
            }
            Scaling {
                normalisation: constants.as_ref().map_or(centred, |constants| constants.normalisation(fill)),
                bounds: Vec::new(),
            }
        };
        let room = self.training.memory_limit.map_or(usize::MAX, |limit| limit / 4);
        let added = boxes.iter().try_for_each(|region| {
            let example =
                Example::new(&snapshot.region(region)?, &scaling, &self.training, &engine, &mut self.compressor)?;
            example.into_iter().for_each(|example| self.examples.push(example, room));
            Ok(())
        });
        self.comm.agree(added)?;
        let any = self.comm.any(!self.examples.is_empty())?;
        if any && self.learner.is_none() {
            let constants = constants.map_or_else(|| self.refiner_constants(architecture), Ok)?;
            self.learner = Some(self.comm.agree(Learner::new(&self.training, architecture, constants, &engine))?);
        }
        self.has_examples = any;
        Ok(())
    }

    /// Checks a snapshot, and finds its engine and its ranges.
    fn admit(&mut self, snapshot: &Field) -> Result<(Engine, Vec<Option<Range>>)> {
        let (shape, components, loss) = (snapshot.shape(), snapshot.components(), &self.training.loss);
        self.training.architecture(components).check()?;
        require!(components <= 3, "training takes up to three components, not {components}");
        require!(components == 3 || !loss.has_physics(), "lambda and beta need three components, not {components}");
        let least = LATENT_CELL.max(if loss.has_physics() { loss.stencil.order + 1 } else { 0 });
        require!(
            shape.len() == 3 && shape.iter().all(|&n| n >= least),
            "training needs three axes of {least} cells or more, not {shape:?}"
        );
        let memory = Memory::of(snapshot)?;
        let engine = match &self.engine {
            Some(engine) => engine,
            None => {
                self.engine.insert(Engine::new(Processor::beside(memory, &self.execution)?, self.training.memory_limit))
            }
        };
        require!(engine.processor().memory() == memory, "every snapshot must lie in the same kind of memory");
        let summaries = self.compressor.summarise(snapshot, loss.stencil.fill)?;
        Ok((engine.clone(), summaries.iter().map(|summary| summary.range).collect()))
    }

    fn ranges_over_ranks(&self, own: &[Option<Range>]) -> Result<Vec<Range>> {
        let mut ends: Vec<_> =
            own.iter().flat_map(|range| range.map_or([f64::MIN; 2], |range| [-range.min, range.max])).collect();
        self.comm.reduce(Reduction::Max, &mut ends)?;
        Ok(ends
            .chunks(2)
            .map(
                |ends| {
                    if ends[1] > f64::MIN {
                        Range { min: -ends[0], max: ends[1] }
                    } else {
                        Range { min: 0.0, max: 0.0 }
                    }
                },
            )
            .collect())
    }

    /// Each component's absolute bound.
    fn bounds(&mut self, snapshot: &Field, ranges: &[Range]) -> Result<Vec<f64>> {
        match self.training.bound {
            Bound::Absolute(bound) => Ok(vec![bound; ranges.len()]),
            Bound::Relative(share) => Ok(ranges.iter().map(|range| share * (range.max - range.min)).collect()),
            bound => {
                let options = Options {
                    fill: self.training.loss.stencil.fill,
                    ranges: Some(ranges.to_vec()),
                    ..Options::new(bound)
                };
                let info = StreamInfo::read(&self.compressor.compress(snapshot, &options)?)?;
                Ok(info.components.iter().map(|component| component.max_error).collect())
            }
        }
    }

    /// Scales each feature to a mean square of one.
    fn refiner_constants(&self, architecture: Architecture) -> Result<Constants> {
        let own =
            self.examples.newest().map_or(Ok(vec![0.0; architecture.decoder_inputs()]), Example::feature_energies);
        let mut energies = self.comm.agree(own)?;
        self.comm.reduce(Reduction::Sum, &mut energies)?;
        // The last feature is one, so it counts the ranks.
        let per_channel =
            energies.iter().map(|energy| (energy / energies[energies.len() - 1]).max(1e-4).powf(-0.5) as f32).collect();
        Ok(Constants {
            coarsening: self.training.coarsening,
            deviation: 1.0,
            latent_step: 1.0,
            fix_step: 1.0,
            per_channel,
        })
    }

    /// Depends only on the seed, the rank and the step, so that a restart changes nothing.
    fn random(&self) -> fastrand::Rng {
        fastrand::Rng::with_seed(
            fastrand::Rng::with_seed(self.training.seed ^ (self.comm.rank() as u64) << 40 ^ self.steps() << 8).u64(..),
        )
    }

    /// Takes one step, and returns its loss. If training blows up, it goes back to the last good weights, and this
    /// and every later step fail with [`ErrorKind::Diverged`].
    pub fn step(&mut self) -> Result<Terms> {
        let (_mode, mut random) = (FloatMode::enter(), self.random());
        self.failure.clone().map_or(Ok(()), Err)?;
        let Some(learner) = self.learner.as_mut().filter(|_| self.has_examples) else {
            return Err(Error::invalid(
                "there is nothing to train on: the snapshots are uniform, or have missing cells throughout",
            ));
        };
        let own = match self.examples.is_empty() {
            true => learner.idle(),
            false => self
                .examples
                .draw(&self.training, &mut random)
                .and_then(|batch| learner.differentiate(&self.training, &batch)),
        };
        let Pass { gradient, mut sums, mut peaks } = self.comm.agree(own)?;
        self.comm.reduce(Reduction::Sum, &mut sums)?;
        self.comm.reduce(Reduction::Max, &mut peaks)?;
        let [_, relative, total, mse, divergence, enstrophy] = sums.map(|sum| sum / sums[0]);
        let gradient = average_over(&self.comm, Ok(gradient))?;
        match self.comm.agree(learner.advance(&gradient, relative, &peaks)) {
            Err(error) if error.kind() == ErrorKind::Diverged => {
                learner.now = learner.good.clone();
                let message = format!(
                    "{error}; the weights of step {} are kept: try a lower rate, lambda or beta",
                    learner.now.adam.steps()
                );
                Err(self.failure.insert(Error::new(ErrorKind::Diverged, message)).clone())
            }
            outcome => outcome.map(|()| Terms { total, mse, divergence, enstrophy }),
        }
    }

    /// The network as it is now, in integers; none before the first step. Not collective.
    pub fn model(&self) -> Result<Option<Model>> {
        let _mode = FloatMode::enter();
        let restored = self
            .saved
            .as_ref()
            .map(|saved| Learner::load(&self.training, saved, &Engine::cpu(&self.execution)?))
            .transpose()?;
        let learner = restored.as_ref().or(self.learner.as_ref()).filter(|learner| learner.now.adam.steps() > 0);
        learner
            .map(|learner| {
                learner.network.freeze(&learner.now.parameters, learner.constants.clone(), &learner.now.peaks)
            })
            .transpose()
    }

    /// All that training needs to go on, other than snapshots; none before the first. Not collective.
    pub fn state(&self) -> Result<Option<Vec<u8>>> {
        let saved = self.saved.clone().map(Ok).or_else(|| self.learner.as_ref().map(Learner::save));
        Ok(saved.transpose()?.map(|archive| archive.to_bytes()))
    }

    /// Goes on from a [`Self::state`] of the same network, saved on any device and number of ranks.
    pub fn restore(&mut self, state: &[u8]) -> Result<()> {
        let checked = Archive::from_bytes(state)
            .and_then(|saved| Learner::load(&self.training, &saved, &Engine::cpu(&self.execution)?).map(|_| saved));
        self.saved = Some(self.comm.agree(checked)?);
        (self.learner, self.failure, self.examples, self.has_examples) = Default::default();
        Ok(())
    }
}
