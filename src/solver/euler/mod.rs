//! The compressible Euler equations by finite volumes: WENO5, HLLC and SSP-RK3.

mod cases;
mod gather;
mod ghosted;
mod godunov;
mod halo;
pub(crate) mod kernels;
mod partition;
mod setup;

pub use cases::{Octants, riemann_case};
use ghosted::Ghosted;
pub use godunov::Godunov;
use halo::Halo;
use kernels::{Conversion, Kernels, Numbering, Pointwise, Stage, Survey};
use partition::Partition;
pub use setup::{Boundary, Domain, EulerSetup, TimeStep};

use crate::comm::{Comm, Reduction};
use crate::device::{Cpu, FloatMode, Gpu, Processor, Transfer, View};
use crate::error::require;
use crate::{Device, Dtype, Error, ErrorKind, Field, FieldMut, Region, Result};

/// For each stage, the array that it reads, the one that it writes, and its weight against the step's start.
const STAGES: [(usize, usize, f64); 3] = [(0, 1, 1.0), (1, 2, 0.25), (2, 1, 2.0 / 3.0)];
/// How often a step that fails even with first-order faces is halved, under a CFL number.
const HALVINGS: i32 = 6;

/// One rank's part of a flow. Its results have the same bits on any device, thread count and number of ranks.
///
/// Methods that take `&mut self` are collective, unless they say otherwise. They fail on all ranks or on none, and a
/// failure leaves the state as it was.
pub struct Euler {
    setup: EulerSetup,
    comm: Comm,
    partition: Partition,
    kernels: Kernels,
    halo: Halo,
    /// The state, and two arrays for a step's stages. A new state is made in the second and swapped in.
    arrays: [Ghosted; 3],
    /// The state's highest wave rate, once there is a state.
    rate: Option<f64>,
    steps: u64,
    time: f64,
}

impl Euler {
    /// Shares the grid among the ranks of `comm`. The solver has no state until one is set.
    pub fn new(setup: &EulerSetup, comm: &Comm) -> Result<Self> {
        let _mode = FloatMode::enter();
        let (own, rank_on_node) = (comm.duplicate()?, comm.node()?.rank());
        let settings = format!("{:?}", (setup.domain, setup.time_step, setup.dtype));
        let shared = comm.on_root(|| Ok(settings.clone()))?;
        comm.agree((|| {
            setup.check()?;
            require!(settings == shared, "the solver's settings differ from those of rank 0");
            let partition = Partition::new(&setup.domain, comm.rank(), comm.size())?;
            let processor = match setup.device {
                Device::Cpu => Processor::Cpu(Cpu::new(&setup.execution)?),
                Device::Cuda => Processor::Gpu(Gpu::for_rank(rank_on_node, setup.execution.stream)?),
            };
            let array = || Ghosted::new(&processor, setup.dtype, partition.block.shape);
            let arrays = [array()?, array()?, array()?];
            let halo = Halo::new(&processor, setup.dtype, &partition, setup.domain.boundaries)?;
            let kernels = Kernels::new(processor, setup.dtype)?;
            Ok(Self { setup: *setup, comm: own, partition, kernels, halo, arrays, rate: None, steps: 0, time: 0.0 })
        })())
    }

    pub fn setup(&self) -> &EulerSetup {
        &self.setup
    }

    /// The ranks that share the grid.
    pub fn comm(&self) -> &Comm {
        &self.comm
    }

    /// Where the state lives, and so what can copy it.
    pub fn processor(&self) -> &Processor {
        &self.kernels.processor
    }

    /// This rank's box in the whole grid.
    pub fn region(&self) -> Region {
        Region::new(&self.partition.block.start, &self.partition.block.shape)
    }

    pub fn steps(&self) -> u64 {
        self.steps
    }

    pub fn time(&self) -> f64 {
        self.time
    }

    /// This rank's density, momentum and total energy, in place. A step moves them to other addresses.
    pub fn conserved(&self) -> Field<'_> {
        self.arrays[0].field()
    }

    /// This rank's density, u, v, w and pressure, in the solver's scratch memory. Not collective.
    pub fn primitive(&mut self) -> Result<Field<'_>> {
        let _mode = FloatMode::enter();
        self.rate()?;
        self.convert(0, 2, Conversion::ToPrimitive)?;
        self.processor().synchronise().map(|()| self.arrays[2].field())
    }

    /// Starts a Riemann problem: one uniform state in each octant of the grid.
    pub fn set_octants(&mut self, octants: &Octants) -> Result<()> {
        let _mode = FloatMode::enter();
        let filled = self.fill_octants(octants);
        self.adopt(filled, Conversion::ToConserved, 0, 0.0)
    }

    /// Starts from this rank's density, u, v, w and pressure, in host or device memory.
    pub fn set_primitive(&mut self, field: &Field) -> Result<()> {
        let filled = self.copy_in(field);
        self.adopt(filled, Conversion::ToConserved, 0, 0.0)
    }

    /// Continues from what [`Euler::conserved`] held after `steps` steps, exactly as that run did.
    pub fn restore(&mut self, conserved: &Field, steps: u64, time: f64) -> Result<()> {
        let filled = self.copy_in(conserved);
        self.adopt(filled, Conversion::None, steps, time)
    }

    /// As [`Euler::restore`], with `read` writing the conserved state straight into the solver's memory.
    pub fn restore_with(
        &mut self,
        steps: u64,
        time: f64,
        read: impl FnOnce(&mut FieldMut) -> Result<()>,
    ) -> Result<()> {
        // SAFETY: nothing else uses the spare array during this call.
        let filled = read(&mut unsafe { FieldMut::from_field(self.arrays[1].field()) });
        self.adopt(filled, Conversion::None, steps, time)
    }

    /// Takes one step.
    pub fn step(&mut self) -> Result<()> {
        self.step_towards(f64::INFINITY)
    }

    /// Steps until the time is exactly `time`, unless it is already later.
    pub fn advance_to(&mut self, time: f64) -> Result<()> {
        super::advance(self, time, |solver| solver.time, Self::step_towards)
    }

    /// Takes one step, shortened if it would pass `end`.
    pub fn step_towards(&mut self, end: f64) -> Result<()> {
        let _mode = FloatMode::enter();
        let (rate, left) = (self.rate()?, end - self.time);
        require!(left > 0.0, "cannot step from time {} to {end}", self.time);
        let (usual, halvings) = match self.setup.time_step {
            TimeStep::Cfl(cfl) => (cfl / rate, HALVINGS),
            TimeStep::Fixed(step) => (step, 0),
        };
        // Rounding in the sum of fixed steps must not leave a sliver for one more.
        let whole = if left <= usual * (1.0 + 1e-9) { left } else { usual };
        let guarded = (0..=halvings).map(|halved| (whole / 2f64.powi(halved), true));
        let mut unphysical = None;
        // Guarded faces cost more and smear strong waves, so only a step that fails without them has them.
        for (step, guarded) in [(whole, false)].into_iter().chain(guarded) {
            let surveys = self.attempt(step, guarded)?;
            unphysical = surveys.iter().find_map(Survey::first_unphysical);
            if unphysical.is_none() {
                let time = if step == left { end } else { self.time + step };
                if time == self.time {
                    let why = format!("step {} of length {step:e} does not advance the time {time}", self.steps + 1);
                    return Err(Error::new(ErrorKind::Unphysical, why));
                }
                self.commit(surveys[2], self.steps + 1, time);
                return Ok(());
            }
        }
        let doing = format!(
            "the flow blew up in step {}, at time {} and a CFL number of {:.3}",
            self.steps + 1,
            self.time,
            whole * rate
        );
        Err(self.unphysical(unphysical.unwrap_or_default()).context(doing))
    }

    fn rate(&self) -> Result<f64> {
        self.rate.ok_or_else(|| Error::invalid("the solver has no state yet: set its octants or its initial field"))
    }

    /// Leaves the next state in the spare array.
    fn attempt(&mut self, step: f64, guarded: bool) -> Result<[Survey; 3]> {
        let ((interior, rim), mut outcome) = (self.partition.interior_and_rim(), Ok(()));
        let inverse_spacing = self.setup.domain.inverse_spacing();
        for (slot, (from, to, weight)) in STAGES.into_iter().enumerate() {
            let stage = Stage {
                base: self.arrays[0].view,
                input: self.arrays[from].view,
                output: self.arrays[to].view,
                weight,
                courant: inverse_spacing.map(|inverse| step * inverse),
                inverse_spacing,
                gamma: self.setup.domain.gamma,
                guarded: guarded.into(),
                numbering: self.numbering(),
            };
            // SAFETY: the views are of our own arrays, which hold these blocks.
            let mut compute = |block| unsafe { self.kernels.stage(&stage, block, slot) };
            let filled = unsafe { self.halo.fill(&self.comm, stage.input, || compute(interior)) };
            // A rank that has failed keeps exchanging, or its neighbours would wait for ever.
            outcome = outcome.and(filled).and_then(|()| rim.iter().copied().try_for_each(compute));
        }
        self.survey_all(outcome)
    }

    fn survey_all(&mut self, outcome: Result<()>) -> Result<[Survey; 3]> {
        let mut surveys = self.comm.agree(outcome.and(self.kernels.take_surveys()))?;
        self.comm.reduce::<u64>(Reduction::Max, bytemuck::cast_slice_mut(&mut surveys))?;
        Ok(surveys)
    }

    /// Makes what was written to the spare array the state, if it is physical on all ranks.
    fn adopt(&mut self, filled: Result<()>, conversion: Conversion, steps: u64, time: f64) -> Result<()> {
        let _mode = FloatMode::enter();
        let converted = filled.and_then(|()| {
            require!(time.is_finite(), "the time must be finite, not {time}");
            self.convert(1, 1, conversion)
        });
        let [survey, ..] = self.survey_all(converted)?;
        if let Some(number) = survey.first_unphysical() {
            return Err(self.unphysical(number).context(format!("the state given for step {steps} is unphysical")));
        }
        self.commit(survey, steps, time);
        Ok(())
    }

    fn commit(&mut self, survey: Survey, steps: u64, time: f64) {
        self.arrays.swap(0, 1);
        (self.rate, self.steps, self.time) = (Some(survey.rate()), steps, time);
    }

    fn convert(&mut self, from: usize, to: usize, conversion: Conversion) -> Result<()> {
        let pass = Pointwise {
            input: self.arrays[from].view,
            output: self.arrays[to].view,
            shape: self.partition.block.shape,
            inverse_spacing: self.setup.domain.inverse_spacing(),
            gamma: self.setup.domain.gamma,
            conversion,
            numbering: self.numbering(),
        };
        // SAFETY: the views are of our own arrays.
        unsafe { self.kernels.pointwise(&pass) }
    }

    fn copy_in(&mut self, field: &Field) -> Result<()> {
        check_state(field, &self.partition.block.shape, self.setup.dtype)?;
        // SAFETY: nothing else uses the spare array during this call.
        let mut spare = unsafe { FieldMut::from_field(self.arrays[1].field()) };
        self.processor().copy_field(field, &mut spare)
    }

    fn fill_octants(&mut self, octants: &Octants) -> Result<()> {
        let (processor, dtype, own) = (self.processor(), self.setup.dtype, self.partition.block);
        let values = processor.allocate_shared(size_of::<Octants>())?;
        for (index, (state, halves)) in octants.iter().zip(cases::UPPER_HALVES).enumerate() {
            let address = values.address() + index * size_of_val(state);
            let from = View { strides: [0; 3], ..View::packed(address, [1; 3], dtype.size()) };
            let [start, end] = [0, 1].map(|end| {
                [0, 1, 2].map(|a| (self.setup.domain.shape[a] * (halves[a] + end) / 2).saturating_sub(own.start[a]))
            });
            let shape = [0, 1, 2].map(|a| end[a].min(own.shape[a]).saturating_sub(start[a]));
            let to = self.arrays[1].view.shifted(start.map(|i| i as isize), dtype.size());
            // SAFETY: `values` is host memory that outlives the wait, and the box is inside the spare array.
            unsafe {
                match dtype {
                    Dtype::F32 => from.at::<[f32; 5]>(0, [0; 3]).write(state.map(|value| value as f32)),
                    Dtype::F64 => from.at::<[f64; 5]>(0, [0; 3]).write(*state),
                }
                processor.transfer(dtype, Transfer { from, to, shape, components: 5, negated: 0 })?;
            }
        }
        processor.synchronise()
    }

    fn numbering(&self) -> Numbering {
        let ([_, ny, nz], [x, y, z]) = (self.setup.domain.shape, self.partition.block.start);
        Numbering { first: ((x * ny + y) * nz + z) as u64, strides: [(ny * nz) as u64, nz as u64] }
    }

    fn unphysical(&self, number: u64) -> Error {
        let [plane, row] = self.numbering().strides;
        let cell = [number / plane, number % plane / row, number % row];
        let why = format!("cell {cell:?} has no positive density and pressure, or a value that is not finite");
        Error::new(ErrorKind::Unphysical, why)
    }
}

fn check_state(field: &Field, shape: &[usize], dtype: Dtype) -> Result<()> {
    require!(
        (field.components(), field.shape(), field.dtype()) == (5, shape, dtype),
        "a state here has 5 components of {shape:?} {dtype} values, but the field has {field}"
    );
    Ok(())
}
