//! When a checkpoint is due. Times are seconds since `open`.

use super::Settings;

/// The share of a time limit that is left for the job's start and end, and the most seconds that it comes to.
const MARGIN: (f64, f64) = (0.05, 300.0);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Due {
    No,
    Yes,
    BeforeTheLimit,
}

pub struct Schedule {
    every_steps: Option<u64>,
    every_seconds: Option<f64>,
    wall_seconds: Option<f64>,
    /// The step of the last call, or of the restart.
    last_step: Option<i64>,
    last_call: Option<f64>,
    last_saved: f64,
    longest_step: f64,
}

impl Schedule {
    pub fn new(settings: &Settings) -> Self {
        let Settings { every_steps, every_seconds, wall_seconds, .. } = *settings;
        let (last_step, last_call) = (None, None);
        Self { every_steps, every_seconds, wall_seconds, last_step, last_call, last_saved: 0.0, longest_step: 0.0 }
    }

    pub fn due(&self, step: i64, now: f64, longest_write: f64) -> Due {
        let longest_step = self.longest_step.max(now - self.last_call.unwrap_or(now));
        let needed = |limit: f64| 2.0 * (longest_step + longest_write) + (MARGIN.0 * limit).min(MARGIN.1);
        if self.wall_seconds.is_some_and(|limit| now + needed(limit) >= limit) {
            return Due::BeforeTheLimit;
        }
        let last = self.last_step.map_or(i128::from(step) - 1, i128::from);
        let by_step =
            self.every_steps.map(i128::from).is_some_and(|n| last.div_euclid(n) != i128::from(step).div_euclid(n));
        let by_time = self.every_seconds.is_some_and(|seconds| now - self.last_saved >= seconds);
        if by_step || by_time { Due::Yes } else { Due::No }
    }

    /// Notes a step that was dealt with as `due` asked.
    pub fn passed(&mut self, step: i64, now: f64, due: Due) {
        self.longest_step = self.longest_step.max(now - self.last_call.unwrap_or(now));
        (self.last_step, self.last_call) = (Some(step), Some(now));
        if due != Due::No {
            self.last_saved = now;
        }
        if due == Due::BeforeTheLimit {
            self.wall_seconds = None;
        }
    }

    /// The step that was just read needs no saving.
    pub fn restarted(&mut self, step: i64) {
        self.last_step = Some(step);
    }
}
