//! Incompressible isotropic turbulence in a periodic box of side 2π: pseudo-spectral in the rotational form, with
//! the two-thirds rule and RK4, in `f32`.

mod modes;
mod setup;
mod transform;

use modes::Modes;
use ndarray::Array4;
use num_complex::Complex32;
pub use setup::{TurbulenceSetup, TurbulenceStatistics, Viscosity};
use transform::Transform;

use crate::device::{Cpu, FloatMode, Processor, zeroed};
use crate::error::require;
use crate::{Error, ErrorKind, Field, FieldMut, Result};

/// A flow is first forced on a grid no finer than this, which is then doubled.
const COARSEST: usize = 64;
/// The squared wavenumbers that forcing feeds.
const FORCED: std::ops::RangeInclusive<i32> = 1..=6;
/// The step times the highest wavenumber and speed, and times the fastest viscous decay. RK4 is stable to 2.78.
const ADVECTIVE_LIMIT: f64 = 1.6;
const VISCOUS_LIMIT: f64 = 2.0;
/// For each RK4 stage, its weight, and the share of the step at which the next is taken.
const STAGES: [(f64, f64); 4] = [(1.0 / 6.0, 0.5), (1.0 / 3.0, 0.5), (1.0 / 3.0, 1.0), (1.0 / 6.0, 0.0)];

/// A flow, held as its Fourier modes. Its results do not depend on the thread count.
pub struct Turbulence {
    cpu: Cpu,
    modes: Modes,
    transform: Transform,
    velocity: Vec<Complex32>,
    /// RK4's running sum, and the velocity at its next stage.
    sum: Vec<Complex32>,
    stage: Vec<Complex32>,
    /// Allocated when it is first asked for.
    grid: Option<Array4<f32>>,
    moments: Moments,
    viscosity: f64,
    forced: bool,
    steps: u64,
    time: f64,
}

/// Mean squares of the velocity, of its forced part and of the vorticity.
#[derive(Clone, Copy, Default)]
struct Moments {
    velocity: f64,
    forced: f64,
    vorticity: f64,
}

impl Turbulence {
    /// Forces a random flow of unit `u_rms` to a steady state, on ever finer grids. The time then starts at zero.
    /// `progress` is given the share of the work that is done.
    pub fn develop(setup: &TurbulenceSetup, seed: u64, mut progress: impl FnMut(f64)) -> Result<Self> {
        let _mode = FloatMode::enter();
        setup.check()?;
        let sizes = std::iter::successors(Some(setup.n.min(COARSEST)), |&n| (n < setup.n).then(|| setup.n.min(2 * n)));
        let duration = |n: usize| if n <= COARSEST { 4.0 } else { 2.0 * (128.0 / n as f64).powf(1.5) };
        let cost = |n: usize| duration(n) * (n as f64).powi(4);
        let (total, mut done): (f64, f64) = (sizes.clone().map(cost).sum(), 0.0);

        let mut flow = Self::random(&Cpu::new(&setup.execution)?, setup.n.min(COARSEST), seed)?;
        for n in sizes {
            if n > flow.modes.n {
                let finer = Modes::new(n);
                flow = Self::new(&flow.cpu, finer, flow.modes.refine(&flow.velocity, &finer)?)?;
            }
            flow.forced = true;
            while flow.time < duration(n) {
                flow.tune_viscosity(setup);
                flow.step_towards(duration(n))?;
                progress((done + cost(n) * flow.time / duration(n)) / total);
            }
            done += cost(n);
        }
        flow.tune_viscosity(setup);
        Ok(Self { forced: setup.forced, steps: 0, time: 0.0, ..flow })
    }

    /// Starts from three `f32` components of `n`³ cells, without their divergence and the modes that are dropped.
    pub fn from_velocity(setup: &TurbulenceSetup, velocity: &Field) -> Result<Self> {
        let _mode = FloatMode::enter();
        setup.check()?;
        let (cpu, mut grid) = (Cpu::new(&setup.execution)?, empty_grid(setup.n)?);
        Processor::Cpu(cpu.clone()).copy_field(velocity, &mut FieldMut::new(grid.view_mut())?)?;
        if let Some(((component, x, y, z), value)) = grid.indexed_iter().find(|(_, value)| !value.is_finite()) {
            let why = format!("component {component} of the velocity is {value} in cell {:?}", [x, y, z]);
            return Err(Error::new(ErrorKind::Unphysical, why));
        }
        let mut flow = Self::from_grid(&cpu, &grid)?;
        flow.tune_viscosity(setup);
        require!(flow.viscosity.is_finite(), "a flow without vorticity has no Reynolds number");
        Ok(Self { forced: setup.forced, grid: Some(grid), ..flow })
    }

    fn new(cpu: &Cpu, modes: Modes, velocity: Vec<Complex32>) -> Result<Self> {
        Ok(Self {
            cpu: cpu.clone(),
            modes,
            transform: Transform::new(cpu, modes)?,
            moments: Moments::of(cpu, modes, &velocity),
            velocity,
            sum: modes.allocate()?,
            stage: modes.allocate()?,
            grid: None,
            viscosity: 0.0,
            forced: false,
            steps: 0,
            time: 0.0,
        })
    }

    fn from_grid(cpu: &Cpu, grid: &Array4<f32>) -> Result<Self> {
        let modes = Modes::new(grid.dim().1);
        let mut flow = Self::new(cpu, modes, modes.allocate()?)?;
        flow.transform.start_from_grid(grid)?;
        flow.transform.finish(flow.velocity.chunks_mut(modes.slab()), |_, slab, found| slab.copy_from_slice(found))?;
        flow.moments = Moments::of(cpu, modes, &flow.velocity);
        Ok(flow)
    }

    /// White noise, filtered to peak among the forced modes.
    fn random(cpu: &Cpu, n: usize, seed: u64) -> Result<Self> {
        let (mut noise, mut random) = (empty_grid(n)?, fastrand::Rng::with_seed(seed));
        noise.iter_mut().for_each(|value| *value = random.f32() - 0.5);
        let mut flow = Self::from_grid(cpu, &noise)?;
        // Far smaller gains would leave subnormal numbers, which are slow.
        flow.filter(|k2| if k2 > 200 { 0.0 } else { f64::from(k2).sqrt() * (-f64::from(k2) / 6.0).exp() });
        let gain = (3.0 / flow.moments.velocity).sqrt();
        flow.filter(|_| gain);
        Ok(flow)
    }

    /// Multiplies each mode by a function of its squared wavenumber.
    fn filter(&mut self, gain: impl Fn(i32) -> f64 + Sync) {
        self.cpu.map(self.velocity.chunks_mut(self.modes.slab()).enumerate(), |(y, slab)| {
            self.modes.visit(y, slab.iter_mut(), |mode, k2, _| *mode *= gain(k2) as f32);
        });
        self.moments = Moments::of(&self.cpu, self.modes, &self.velocity);
    }

    /// On a coarser grid than `setup`'s, the Kolmogorov length stays the same share of a cell.
    fn tune_viscosity(&mut self, setup: &TurbulenceSetup) {
        let (coarseness, Moments { velocity, vorticity, .. }) = (setup.n as f64 / self.modes.n as f64, self.moments);
        self.viscosity = match setup.viscosity {
            Viscosity::Resolved => 0.0065 * (128.0 / self.modes.n as f64).powf(4.0 / 3.0),
            Viscosity::Kinematic(nu) => nu * coarseness.powf(4.0 / 3.0),
            Viscosity::Reynolds(re) => velocity / 3.0 * (15.0 / vorticity).sqrt() / re * coarseness.powf(2.0 / 3.0),
        };
    }

    pub fn steps(&self) -> u64 {
        self.steps
    }

    pub fn time(&self) -> f64 {
        self.time
    }

    pub fn statistics(&self) -> TurbulenceStatistics {
        let _mode = FloatMode::enter();
        let (viscosity, Moments { velocity, vorticity, .. }) = (self.viscosity, self.moments);
        let dissipation = viscosity * vorticity;
        TurbulenceStatistics {
            viscosity,
            energy: velocity / 2.0,
            u_rms: (velocity / 3.0).sqrt(),
            dissipation,
            re_lambda: velocity / 3.0 * (15.0 / (viscosity * dissipation)).sqrt(),
            kmax_eta: self.modes.n as f64 / 3.0 * (viscosity.powi(3) / dissipation).powf(0.25),
        }
    }

    /// The energy of the modes whose wavenumber rounds to 0, 1, 2 and so on.
    pub fn spectrum(&self) -> Vec<f64> {
        let _mode = FloatMode::enter();
        let shell = |k2: i32| f64::from(k2).sqrt().round() as usize;
        let mut energies = vec![0.0; shell(3 * (self.modes.half as i32 - 1).pow(2)) + 1];
        for (y, slab) in self.velocity.chunks(self.modes.slab()).enumerate() {
            self.modes.visit(y, slab.iter(), |mode, k2, copies| {
                energies[shell(k2)] += copies * f64::from(mode.norm_sqr()) / 2.0;
            });
        }
        energies
    }

    /// u, v and w at the points `2π (i, j, k) / n`, in the solver's own memory.
    pub fn velocity(&mut self) -> Result<Field<'_>> {
        let _mode = FloatMode::enter();
        let grid = self.grid.take().map_or_else(|| empty_grid(self.modes.n), Ok)?;
        let grid = self.grid.insert(grid);
        self.transform.write_grid(&self.velocity, grid)?;
        Field::new(grid.view())
    }

    /// Takes one step.
    pub fn step(&mut self) -> Result<()> {
        self.step_towards(f64::INFINITY)
    }

    /// Steps until the time is exactly `time`, unless it is already later.
    pub fn advance_to(&mut self, time: f64) -> Result<()> {
        super::advance(self, time, |solver| solver.time, Self::step_towards)
    }

    /// Takes one of the equal steps that reach `end`. A failure leaves the flow as it was.
    pub fn step_towards(&mut self, end: f64) -> Result<()> {
        let _mode = FloatMode::enter();
        let left = end - self.time;
        require!(left > 0.0, "cannot step from time {} to {end}", self.time);
        let (highest, speed) = (self.modes.n as f64 / 3.0, self.transform.start_advection(&self.velocity)?);
        let viscous = VISCOUS_LIMIT / (3.0 * highest * highest * self.viscosity);
        let longest = (ADVECTIVE_LIMIT / highest / f64::from(speed)).min(viscous);
        let step = if left.is_finite() { left / (left / longest).ceil() } else { longest };
        for index in 0..STAGES.len() {
            if index > 0 {
                self.transform.start_advection(&self.stage)?;
            }
            self.finish_stage(index, step)?;
        }
        let (before, after) = (self.moments, Moments::of(&self.cpu, self.modes, &self.sum));
        if !(after.vorticity.is_finite() && self.time + step > self.time) {
            let why = format!("the flow blew up in step {}, at time {}", self.steps + 1, self.time);
            return Err(Error::new(ErrorKind::Unphysical, why));
        }
        std::mem::swap(&mut self.velocity, &mut self.sum);
        (self.moments, self.steps) = (after, self.steps + 1);
        self.time = if step == left { end } else { self.time + step };
        if self.forced && after.forced > 0.0 {
            let gain = (1.0 + (before.velocity - after.velocity) / after.forced).max(0.0).sqrt();
            self.filter(|k2| if FORCED.contains(&k2) { gain } else { 1.0 });
        }
        Ok(())
    }

    /// Adds viscosity to the advection that was started, and takes it into the sum and the next stage.
    fn finish_stage(&mut self, index: usize, step: f64) -> Result<()> {
        let (modes, nu, cpu, size) = (self.modes, self.viscosity as f32, &self.cpu, self.modes.slab());
        let (weight, ahead) = ((STAGES[index].0 * step) as f32, (STAGES[index].1 * step) as f32);
        let slabs = self.velocity.chunks(size).zip(self.sum.chunks_mut(size).zip(self.stage.chunks_mut(size)));
        self.transform.finish(slabs, |y, (start, (sum, stage)), advection| {
            if index == 0 {
                sum.copy_from_slice(start);
                stage.copy_from_slice(start);
            }
            cpu.simd(
                #[inline(always)]
                move || {
                    let full = modes.full;
                    for (row, (sum, stage)) in sum.chunks_mut(full).zip(stage.chunks_mut(full)).enumerate() {
                        let (start, advection) = (&start[row * full..][..full], &advection[row * full..][..full]);
                        let (sum, stage) = (&mut sum[..full], &mut stage[..full]);
                        let across = modes.wavenumber(y).pow(2) + (row as i32 / 3).pow(2);
                        for x in 0..full {
                            let slope = advection[x] - stage[x] * (nu * (across + modes.wavenumber(x).pow(2)) as f32);
                            (sum[x], stage[x]) = (sum[x] + slope * weight, start[x] + slope * ahead);
                        }
                    }
                },
            );
        })
    }
}

impl Moments {
    fn of(cpu: &Cpu, modes: Modes, velocity: &[Complex32]) -> Self {
        let parts = cpu.map(velocity.chunks(modes.slab()).enumerate(), |(y, slab)| {
            let mut sum = Self::default();
            modes.visit(y, slab.iter(), |mode, k2, copies| {
                let square = copies * f64::from(mode.norm_sqr());
                let forced = if FORCED.contains(&k2) { square } else { 0.0 };
                sum = sum.plus(Self { velocity: square, forced, vorticity: square * f64::from(k2) });
            });
            sum
        });
        parts.into_iter().fold(Self::default(), Self::plus)
    }

    fn plus(self, other: Self) -> Self {
        let (velocity, forced) = (self.velocity + other.velocity, self.forced + other.forced);
        Self { velocity, forced, vorticity: self.vorticity + other.vorticity }
    }
}

fn empty_grid(n: usize) -> Result<Array4<f32>> {
    Ok(Array4::from_shape_vec([3, n, n, n], zeroed(3 * n * n * n)?).expect("a value for each cell"))
}
