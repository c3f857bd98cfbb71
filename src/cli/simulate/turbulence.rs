//! `eddypack simulate turbulence`.

use eddypack::device::{Cpu, Processor};
use eddypack::solver::{Turbulence, TurbulenceSetup, TurbulenceStatistics, Viscosity};
use eddypack::{Dtype, Execution, Result};

use crate::cli::array::{Array, Form};
use crate::cli::plot::{Curves, Panel};
use crate::cli::progress;
use crate::cli::report::Reporter;

/// Below this product of the highest wavenumber and the Kolmogorov length, energy piles up in the finest modes.
const RESOLVED: f64 = 0.9;

#[derive(clap::Args)]
pub struct Arguments {
    /// Cells along each axis
    #[arg(long, default_value = "128")]
    n: usize,
    #[arg(long, default_value = "0")]
    seed: u64,
    /// The Taylor-scale Reynolds number at time 0 [default: what the grid just resolves]
    #[arg(long, value_name = "RE")]
    reynolds: Option<f64>,
    /// The kinematic viscosity, in place of --reynolds
    #[arg(long, value_name = "NU", conflicts_with = "reynolds")]
    viscosity: Option<f64>,
    /// Keep the energy constant after time 0, where the flow would start to decay
    #[arg(long)]
    forced: bool,
    /// The time of the first snapshot [default: 0.2, and less above n = 128]
    #[arg(long, value_parser = super::duration, allow_hyphen_values = true)]
    time: Option<f64>,
    /// How many snapshots to take; several are numbered, as in FILE_0000.npy
    #[arg(long, default_value = "1", value_name = "COUNT", value_parser = clap::value_parser!(u32).range(1..))]
    snapshots: u32,
    /// The time between snapshots
    #[arg(long, default_value = "0.1", value_parser = super::duration, requires = "snapshots")]
    interval: f64,
    /// CPU threads [default: the cores that the process was given]
    #[arg(long, value_name = "N")]
    threads: Option<usize>,
    #[command(flatten)]
    output: super::Output,
}

#[derive(serde::Serialize)]
struct Report {
    file: Option<String>,
    time: f64,
    steps: u64,
    #[serde(flatten)]
    statistics: TurbulenceStatistics,
    spectrum: Vec<f64>,
}

pub fn run(arguments: Arguments, reporter: Reporter) -> Result<()> {
    let Arguments { n, forced, threads, .. } = arguments;
    arguments.output.check([n; 3])?;
    let viscosity = arguments.reynolds.map(Viscosity::Reynolds).or(arguments.viscosity.map(Viscosity::Kinematic));
    let execution = Execution { threads, ..Execution::default() };
    let setup = TurbulenceSetup { n, viscosity: viscosity.unwrap_or_default(), forced, execution };
    let mut flow = Turbulence::develop(&setup, arguments.seed, progress::bar("developing"))?;
    let resolution = flow.statistics().kmax_eta;
    if resolution < RESOLVED {
        eprintln!("eddypack: warning: kmax η is {resolution:.2}, so the smallest eddies are not resolved: raise --n");
    }

    let first = arguments.time.unwrap_or(0.2 * 128.0 / n.max(128) as f64);
    for index in 0..arguments.snapshots {
        let (start, end) = (flow.time(), first + f64::from(index) * arguments.interval);
        let mut progress = progress::bar("simulating");
        while flow.time() < end {
            flow.step_towards(end)?;
            progress((flow.time() - start) / (end - start));
        }
        drop(progress);
        let numbered = (arguments.snapshots > 1).then(|| arguments.output.numbered(index));
        let (output, spectrum) = (numbered.as_ref().unwrap_or(&arguments.output), flow.spectrum());
        let statistics @ TurbulenceStatistics { re_lambda, dissipation, u_rms, kmax_eta, .. } = flow.statistics();
        let text = format!(
            "time {end:.4}: Re_λ {re_lambda:.1}, dissipation {dissipation:.4}, u_rms {u_rms:.4}, kmax η {kmax_eta:.2}"
        );
        if output.is_wanted() {
            let mut array = Array::allocate(Form::new(Dtype::F32, &[n; 3], 3, None), None)?;
            Processor::Cpu(Cpu::new(&execution)?).copy_field(&flow.velocity()?, &mut array.field_mut()?)?;
            let curves = Curves::spectra("kinetic energy spectrum", &[("flow", &spectrum)]);
            output.write(&array, &format!("Turbulence at {text}"), &["u", "v", "w"], Some(Panel::Curves(curves)))?;
        }
        let file = output.out.as_ref().map(|file| file.display().to_string());
        reporter.print(&Report { file, time: end, steps: flow.steps(), statistics, spectrum }, text)?;
    }
    Ok(())
}
