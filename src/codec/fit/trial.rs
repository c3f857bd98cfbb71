//! Runs one codec on a sample of blocks, to count its symbols and, the first time, to fit it.

use super::{Study, interpolation, predictor, solenoidal, transform};
use crate::Result;
use crate::codec::backend::{Backend, Counts, mode};
use crate::codec::batch::{Batch, Prepared, until_it_fits};
use crate::codec::grid::Block;
use crate::codec::learned::Aid;
use crate::codec::model::transform::{STEP_UNITS, Transform};
use crate::codec::plan::{Modes, Plan};
use crate::codec::texture::GROUPS;

/// The transform's step, at which a few cells in a hundred need a fix.
const FIRST_STEP: f32 = 1.22;

pub struct Trial<'a> {
    pub plan: &'a Plan<'a>,
    pub blocks: &'a [Block],
    pub mode: u32,
    pub styled: bool,
}

impl Trial<'_> {
    fn start<'a>(&'a self, backend: &'a mut dyn Backend, solenoidal: bool) -> Result<Batch<'a>> {
        Batch::start(backend, self.plan.subject(self.mode == mode::INTERPOLATION, solenoidal), self.blocks)
    }

    fn open(&self, batch: &mut Batch, band: std::ops::Range<usize>) -> Result<()> {
        let indices = batch.indices.clone();
        batch.open(band, |component, index, tile| {
            self.plan.describe(component, indices[index], &Modes { styled: self.styled, ..Modes::all(self.mode) }, tile)
        })
    }

    /// Each group's counts. With a study, the codec's part of the model is fitted on the way.
    pub fn run(
        &self,
        backend: &mut dyn Backend,
        prepared: &mut Prepared,
        study: Option<&Study>,
    ) -> Result<Vec<Counts>> {
        if let Some(study) = study.filter(|_| self.mode == mode::TRANSFORM) {
            prepared.edit().transform = Some(self.bases(backend, study)?);
        }
        until_it_fits(|| {
            let mut counts: Vec<Counts> = bytemuck::zeroed_vec(GROUPS);
            let mut experience = interpolation::Experience::default();
            let mut batch = self.start(backend, prepared.solenoidal().is_some())?;
            for band in batch.subject.bands() {
                self.open(&mut batch, band.clone())?;
                match study {
                    Some(study) => band
                        .into_iter()
                        .try_for_each(|component| fit(&mut batch, component, study, &mut experience, prepared))?,
                    None => batch.code(prepared, 0)?,
                }
                batch.finish(false)?;
                if !batch.backend.count(&mut counts)? {
                    return Ok(None);
                }
            }
            Ok(Some(counts))
        })
    }

    /// The parts of the transform's fit that all components share.
    fn bases(&self, backend: &mut dyn Backend, study: &Study) -> Result<Transform> {
        let mut batch = self.start(backend, false)?;
        let mut lines = transform::Lines::new(&batch);
        for component in 0..self.plan.components() {
            self.open(&mut batch, component..component + 1)?;
            batch.load(component)?;
            lines.add(&mut batch, component, study)?;
        }
        let coarsening = self.plan.field.aid.as_deref().map_or(1.0, Aid::coarsening);
        Ok(Transform {
            directions: lines.directions(),
            steps: vec![(FIRST_STEP * coarsening * STEP_UNITS) as usize; self.plan.components()],
            solenoidal: if self.plan.may_be_solenoidal() { solenoidal::detect(&mut batch)? } else { None },
        })
    }
}

/// Does what [`Batch::code`] does for one component, fitting each step just before it runs.
fn fit(
    batch: &mut Batch,
    component: usize,
    study: &Study,
    experience: &mut interpolation::Experience,
    prepared: &mut Prepared,
) -> Result<()> {
    batch.load(component)?;
    if batch.uses(component, mode::PREDICTOR) {
        let styles = 1 + batch.tiles(component).iter().map(|tile| tile.coding.style).max().unwrap_or(0);
        let filters = (0..styles)
            .map(|style| predictor::filters(batch, component, [style, styles], study))
            .collect::<Result<_>>()?;
        let model = prepared.edit();
        model.predictor.resize(model.predictor.len().max(component + 1), Vec::new());
        model.predictor[component] = filters;
        batch.predict(component, prepared)?;
    }
    if batch.uses(component, mode::INTERPOLATION) {
        interpolation::code(batch, component, study, experience, prepared.edit())?;
    }
    if batch.uses(component, mode::TRANSFORM) {
        batch.analyse(component, prepared)?;
        if let Some(flow) = prepared.solenoidal_mut().filter(|_| component > 0) {
            flow.gains[component - 1] = solenoidal::gains(batch, component, study)?;
        }
        batch.synthesise(component, prepared)?;
    }
    if let Some(flow) =
        prepared.solenoidal_mut().filter(|_| component == 2 && (0..3).any(|c| batch.uses(c, mode::TRANSFORM)))
    {
        batch.find_divergence(flow)?;
        for component in 0..3 {
            flow.projections[component] = solenoidal::projection(batch, component, flow, study)?;
            batch.project(component, flow)?;
        }
    }
    Ok(())
}
