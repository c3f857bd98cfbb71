//! A training run's progress bar, and the picture of its loss.

use std::path::Path;

use eddypack::Result;
use eddypack::codec::Progress;

use crate::cli::plot::{self, Curves, Panel};
use crate::cli::progress;

/// The picture averages the steps into about this many points.
const POINTS: usize = 100;

pub struct Curve {
    bar: Progress,
    steps: u64,
    series: Vec<(&'static str, Vec<f64>)>,
}

impl Curve {
    pub fn new(label: impl Into<String>, steps: u64) -> Self {
        Self { bar: progress::bar(label), steps, series: Vec::new() }
    }

    /// Takes one step's loss, and any parts of it, by name.
    pub fn record(&mut self, losses: &[(&'static str, f64)]) {
        self.series.extend(losses.iter().skip(self.series.len()).map(|&(name, _)| (name, Vec::new())));
        self.series.iter_mut().zip(losses).for_each(|((_, values), &(_, loss))| values.push(loss));
        (self.bar)(self.series.first().map_or(0, |(_, values)| values.len()) as f64 / self.steps as f64);
    }

    /// The first loss, averaged into points of (step, loss).
    pub fn points(&self) -> Vec<(f64, f64)> {
        self.series.first().map_or(Vec::new(), |(_, values)| averaged(values))
    }

    pub fn plot(&self, path: &Path, title: &str) -> Result<()> {
        let used = self.series.iter().filter(|(_, values)| values.iter().any(|&value| value > 0.0));
        let series = used.map(|(name, values)| (name.to_string(), averaged(values))).collect();
        let curves =
            Curves { title: "training loss".into(), x_label: "step", y_label: "loss", logarithmic_x: false, series };
        plot::write(path, title, 1, &[Panel::Curves(curves)])
    }
}

fn averaged(values: &[f64]) -> Vec<(f64, f64)> {
    let run = values.len().div_ceil(POINTS).max(1);
    let point = |(index, part): (usize, &[f64])| {
        ((index * run + part.len()) as f64, part.iter().sum::<f64>() / part.len() as f64)
    };
    values.chunks(run).enumerate().map(point).collect()
}
