//! Tracing for hosts that cannot install a subscriber of their own.

use std::sync::Once;

use tracing_subscriber::filter::LevelFilter;

/// Sends events to standard error if `EDDYPACK_LOG` is set: to `error`, `warn`, `info`, `debug`, `trace` or `off`.
/// Any other value means `info`. The C ABI and the command line call this for themselves.
pub fn log_from_environment() {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| {
        let Some(setting) = std::env::var("EDDYPACK_LOG").ok().filter(|setting| !setting.is_empty()) else { return };
        // The library's own reading of "1" is errors only, where people mean "on".
        let level = setting.parse().ok().filter(|_| setting != "1").unwrap_or(LevelFilter::INFO);
        // This fails only if a Rust host has a subscriber already, which then gets the events.
        let _ = tracing_subscriber::fmt().with_max_level(level).with_writer(std::io::stderr).try_init();
    });
}
