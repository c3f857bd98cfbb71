//! Results on standard output, for people or for scripts.

use std::fmt::Display;
use std::io::{ErrorKind, Write, stderr, stdout};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use eddypack::{Error, Result};
use indicatif::DecimalBytes;
use serde::Serialize;

static OUTPUT_IS_TAKEN: AtomicBool = AtomicBool::new(false);

/// Sends later reports to standard error, because a file is being written to standard output.
pub fn leave_standard_output() {
    OUTPUT_IS_TAKEN.store(true, Relaxed);
}

#[derive(Clone, Copy)]
pub struct Reporter {
    pub json: bool,
}

impl Reporter {
    /// Prints a command's result: `value` as one line of JSON, or else `text`.
    pub fn print(self, value: &impl Serialize, text: impl Display) -> Result<()> {
        let line =
            if self.json { serde_json::to_string(value).map_err(std::io::Error::from)? } else { text.to_string() };
        let to: &mut dyn Write = if OUTPUT_IS_TAKEN.load(Relaxed) { &mut stderr() } else { &mut stdout() };
        match writeln!(to, "{line}") {
            // A reader such as `head` has seen all that it wants.
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
            outcome => Ok(outcome?),
        }
    }

    pub fn fail(self, error: &Error) {
        eprintln!("eddypack: {error}");
        if self.json {
            // The exit status and the line above tell of the failure even if this cannot be printed.
            let _ = self.print(&serde_json::json!({ "error": error.to_string() }), "");
        }
    }
}

/// Extents as people write them: `128x128x41`.
pub fn extents(shape: &[usize]) -> String {
    shape.iter().map(usize::to_string).collect::<Vec<_>>().join("x")
}

pub fn size(bytes: u64) -> impl Display {
    DecimalBytes(bytes)
}
