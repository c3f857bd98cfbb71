//! The schedule on a clock that the tests set.

#[allow(dead_code)]
#[path = "../../src/checkpoint/schedule.rs"]
mod source;

use eddypack::checkpoint::Settings;
use source::{Due, Schedule};

/// The steps that are saved if each takes `seconds`, and a write takes ten.
fn saved(settings: Settings, steps: impl Iterator<Item = i64>, seconds: f64) -> Vec<(i64, Due)> {
    let mut schedule = Schedule::new(&settings);
    let each = steps.map(|step| {
        let due = schedule.due(step, step as f64 * seconds, 10.0);
        schedule.passed(step, step as f64 * seconds, due);
        (step, due)
    });
    each.filter(|(_, due)| *due != Due::No).collect()
}

#[test]
fn a_multiple_that_is_stepped_over_is_saved_at_the_next_call() {
    let settings = Settings { every_steps: Some(10), ..Settings::default() };
    assert_eq!(saved(settings, (3..=30).step_by(3), 1.0), [12, 21, 30].map(|step| (step, Due::Yes)));
}

#[test]
fn the_clock_saves_at_intervals_and_once_before_the_limit() {
    let settings = Settings { every_seconds: Some(400.0), wall_seconds: Some(1000.0), ..Settings::default() };
    // Two steps, two writes and the margin come to 130 seconds.
    assert_eq!(saved(settings, 1..=33, 30.0), [(14, Due::Yes), (28, Due::Yes), (29, Due::BeforeTheLimit)]);
}
