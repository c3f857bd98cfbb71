// What the manual's Rust snippets take for granted.
use eddypack::{comm::Comm, solver::*, *};

pub fn snippet(comm: Comm, mut compressor: Compressor, options: Options) -> Result<()> {
    {
        // SNIPPET
    }
    Ok(())
}
