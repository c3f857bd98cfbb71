//! The compressor's work around a model: finding it, coding a latent, and leaving it out where it does not help.

use std::collections::HashMap;
use std::sync::Arc;

use super::aid::Latents;
use super::{Aid, Record, UseModel};
use crate::codec::format::bits::expect;
use crate::codec::format::{self, Directory};
use crate::codec::grid::{Grid, Triple, positions};
use crate::codec::{Bound, Codec, Compressor, Options, StreamInfo};
use crate::device::{Execution, Memory, Processor, Stream};
use crate::nn::networks::{Loaded, Model, ModelId};
use crate::nn::{Engine, Tensor};
use crate::{Error, ErrorKind, Field, FieldMut, Region, Result};

/// The models that a compressor knows, and the last one that it put on a device.
#[derive(Default)]
pub struct Library {
    added: HashMap<ModelId, Model>,
    engine: Option<(Stream, Engine)>,
    loaded: Option<Arc<Loaded>>,
}

impl Library {
    fn load(&mut self, model: &Model, memory: Memory, execution: &Execution) -> Result<Arc<Loaded>> {
        let suits =
            |(stream, engine): &(Stream, Engine)| (*stream, engine.processor().memory()) == (execution.stream, memory);
        let engine = match self.engine.take().filter(suits) {
            Some((_, engine)) => engine,
            None => {
                self.loaded = None;
                Engine::new(Processor::beside(memory, execution)?, execution.scratch_limit)
            }
        };
        let engine = &self.engine.insert((execution.stream, engine)).1;
        let kept = self.loaded.take().filter(|loaded| loaded.model() == model);
        Ok(self.loaded.insert(kept.map_or_else(|| Loaded::new(model, engine).map(Arc::new), Ok)?).clone())
    }

    fn find(&self, record: &Record) -> Result<Model> {
        if record.decoder.is_empty() {
            let missing = || {
                Error::new(
                    ErrorKind::NotFound,
                    format!("the stream needs model {}, which was kept apart: give its file", record.id),
                )
            };
            return self.added.get(&record.id).cloned().ok_or_else(missing);
        }
        let known = self.loaded.as_ref().map(|loaded| loaded.model().clone()).filter(|model| model.id() == record.id);
        let model = known.map_or_else(|| Model::unpack(&record.decoder), Ok)?;
        expect(model.id() == record.id, "its model is not the one that it names").map(|()| model)
    }
}

impl Compressor {
    /// Lets later calls read streams that only name this model.
    pub fn add_model(&mut self, model: Model) {
        self.library.added.insert(model.id(), model);
    }

    /// The better of the streams with and without the model.
    pub(in crate::codec) fn compress_with_model(
        &mut self,
        field: &Field,
        options: &Options,
        using: &UseModel,
    ) -> Result<Vec<u8>> {
        let (model, grid) = (&using.model, Grid::for_layout(field.layout()));
        model.check_compresses(field)?;
        let plain = Options { model: None, ..options.clone() };
        if grid.flat() || matches!(options.bound, Bound::Lossless | Bound::Pointwise(_)) {
            return self.compress(field, &plain);
        }
        let loaded = self.library.load(model, Memory::of(field)?, &self.execution())?;
        let decoder = if using.apart { Vec::new() } else { model.packed_decoder()?.to_vec() };
        let mut record = Record { id: model.id(), decoder, ..Record::default() };
        // A fit with a model differs from one without, and both are kept.
        let mut aided = Options {
            name: options.name.as_ref().map(|name| format!("{name}\0{}", model.architecture().name())),
            ..plain.clone()
        };
        let aid = if model.architecture().is_refiner() {
            aided.codec = aided.codec.or(using.always.then_some(Codec::Transform));
            Aid::Refiner { loaded, record }
        } else {
            // No decoded value leaves its component's range, so such a bound needs nothing but the latent.
            record.alone = matches!(options.bound, Bound::Relative(1.0..)) && options.ranges.is_none();
            record.latent = self.code_latent(&loaded, field, &grid, options.fill)?;
            aided.codec = Some(Codec::Predictor);
            self.with_latent(loaded, record, &grid)?
        };
        let settled = using.always || aid.stands_alone();
        let with = self.compress_aided(field, &aided, Some(Arc::new(aid)));
        if settled {
            return with;
        }
        let without = self.compress(field, &plain)?;
        let sized = matches!(options.bound, Bound::Size(_) | Bound::Ratio(_));
        let with = match with {
            // The model alone may be larger than the size asked for.
            Err(error) if sized && error.kind() == ErrorKind::InvalidArgument => return Ok(without),
            with => with?,
        };
        let cost = |stream: &[u8]| {
            StreamInfo::read(stream).map(|info| if sized { info.max_error() } else { stream.len() as f64 })
        };
        tracing::debug!(with = with.len(), without = without.len(), "tried {model:?}");
        Ok(if cost(&with)? < cost(&without)? { with } else { without })
    }

    fn code_latent(&mut self, loaded: &Loaded, field: &Field, grid: &Grid, fill: Option<f64>) -> Result<Vec<u8>> {
        let (latents, channels) = (Latents::new(grid), loaded.model().architecture().decoder_inputs());
        let fill = fill.map(|fill| field.dtype().pick(f64::from(fill as f32), fill));
        let mut latent = loaded.engine().output(&latents.shape(channels))?;
        for part in positions(latents.chunks()).map(|chunk| latents.of_chunk(chunk, channels)) {
            let own = loaded.encode(&field.region(&Region::new(&part.start, &part.shape))?, fill)?;
            latent.paste(&part.latent_start, &own, &[0; 5], &part.latent_shape)?;
        }
        self.compress(
            &latent.field()?,
            &Options { codec: Some(Codec::Predictor), ..Options::new(Bound::Absolute(0.5)) },
        )
    }

    fn with_latent(&mut self, loaded: Arc<Loaded>, record: Record, grid: &Grid) -> Result<Aid> {
        let shape = Latents::new(grid).shape(loaded.model().architecture().decoder_inputs());
        let info = StreamInfo::read(&record.latent)?;
        expect(
            info.model.is_none() && info.shape == shape[1..4] && info.components.len() == shape[4],
            "its latent does not suit it",
        )?;
        let mut latent: Tensor = loaded.engine().output(&shape)?;
        self.decompress(&record.latent, &mut latent.field_mut()?)?;
        Ok(Aid::Autoencoder { loaded, record, latent, last_decoded: Default::default() })
    }

    /// What decoding a stream into this memory needs.
    pub(in crate::codec) fn aid_for(&mut self, directory: &Directory, memory: Memory) -> Result<Option<Aid>> {
        let Some(record) = directory.learned.clone() else { return Ok(None) };
        let (model, header) = (self.library.find(&record)?, &directory.header);
        let (architecture, loaded) = (model.architecture(), self.library.load(&model, memory, &self.execution())?);
        expect(architecture.components() == header.components && !header.grid.flat(), "its model does not suit it")?;
        if architecture.is_refiner() {
            Ok(Some(Aid::Refiner { loaded, record }))
        } else {
            self.with_latent(loaded, record, &header.grid).map(Some)
        }
    }

    /// What a refiner of this coarsening is given: the transform's decoded field, before any correction. If the
    /// field is free of divergence, this returns the axis along which each component points.
    pub(crate) fn approximate(
        &mut self,
        field: &Field,
        options: &Options,
        coarsening: f32,
        decoded: &mut FieldMut,
    ) -> Result<Option<Triple>> {
        let options = Options { codec: Some(Codec::Transform), ..options.clone() };
        let stream = self.compress_aided(field, &options, Some(Arc::new(Aid::Bare { coarsening })))?;
        self.read((&stream).into(), None, 1, decoded.view(), Some(Aid::Bare { coarsening }))?;
        let (Directory { header, model, .. }, _) = format::open(&(&stream).into())?;
        Ok(model
            .transform
            .and_then(|transform| transform.solenoidal)
            .map(|flow| flow.axes.map(|axis| header.grid.axes[axis])))
    }
}
