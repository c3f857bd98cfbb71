//! `eddypack train reconstruction`.

use std::path::PathBuf;
use std::time::Instant;

use eddypack::Result;
use eddypack::comm::Launch;
use eddypack::reconstruct::{Pretraining, Stage};

use crate::cli::arguments::Resources;
use crate::cli::array_file::check_spared;
use crate::cli::files::{check_writable, write_whole};
use crate::cli::progress;
use crate::cli::report::Reporter;

/// The steps whose losses make up the reported one.
const REPORTED_STEPS: u64 = 200;

#[derive(clap::Args)]
pub struct Arguments {
    /// The model file to write
    #[arg(value_name = "MODEL")]
    output: PathBuf,
    /// Random Riemann problems to solve; each gives two snapshots
    #[arg(long, value_name = "N", default_value_t = Pretraining::default().flows)]
    flows: usize,
    /// Their cells along each axis
    #[arg(long, value_name = "N", default_value_t = Pretraining::default().size)]
    size: usize,
    /// Steps of 256 cells on each rank
    #[arg(long, value_name = "N", default_value_t = Pretraining::default().steps)]
    steps: u64,
    /// Seeds the flows, the masks and the weights
    #[arg(long, default_value_t = Pretraining::default().seed)]
    seed: u64,
    #[command(flatten)]
    resources: Resources,
}

pub fn run(arguments: Arguments, reporter: Reporter) -> Result<()> {
    let Arguments { output, flows, size, steps, seed, resources } = arguments;
    let (launch, start) = (Launch::start()?, Instant::now());
    let (world, mut loss) = (launch.world(), 0.0);
    // The other kinds of model take a snapshot in this place.
    world.on_root(|| check_spared(&output, "model").and(check_writable(&output)))?;
    let mut bar = world.is_root().then(|| progress::bar("training"));
    let model =
        Pretraining { flows, size, steps, seed }.run(world, resources.device(), resources.execution(), |stage| {
            let share = match stage {
                Stage::Flows(solved) => solved as f64 / flows as f64,
                Stage::Steps(taken, last) => {
                    loss += (f64::from(last) - loss) / taken.min(REPORTED_STEPS) as f64;
                    1.0 + taken as f64 / steps as f64
                }
            };
            bar.iter_mut().for_each(|bar| bar(share / 2.0));
        })?;
    drop(bar);
    world.on_root(|| {
        write_whole(&output, |file| Ok(file.write_all(&model.to_bytes())?))?;
        let seconds = start.elapsed().as_secs_f64();
        let text = format!("{}: {steps} steps, loss {loss:.4}, {seconds:.1} s", output.display());
        reporter.print(&serde_json::json!({ "steps": steps, "loss": loss, "seconds": seconds }), text)
    })
}
