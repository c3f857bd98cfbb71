//! A progress bar on standard error, shown only on a terminal and only for long work.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

const STEPS: u64 = 1000;
const QUIET_START: Duration = Duration::from_millis(300);

/// Returns a function that takes the share of the work that is done. The bar goes when it is dropped.
pub fn bar(label: impl Into<String>) -> eddypack::codec::Progress {
    let style = ProgressStyle::with_template("{prefix} {wide_bar} {percent}%, {eta} left").expect("a valid template");
    let bar = ProgressBar::new(STEPS).with_style(style).with_prefix(label.into()).with_finish(ProgressFinish::AndClear);
    Box::new(move |share| {
        if bar.elapsed() > QUIET_START {
            bar.set_position((share * STEPS as f64) as u64);
        }
    })
}
