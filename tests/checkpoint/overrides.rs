use eddypack::checkpoint::{Array, Checkpoint, Checkpointer, Variable};
use eddypack::comm::Comm;
use eddypack::{Bound, ErrorKind, Region, Result};
use tempfile::tempdir;

use crate::support::*;

/// The checkpoints that six steps leave, and the bound that they have.
fn run_with(file: &[u8]) -> Result<(Vec<String>, Bound)> {
    let (directory, u) = (tempdir().unwrap(), values(&Region::whole(&GRID), 0));
    std::fs::write(directory.path().join("eddypack.toml"), file).unwrap();
    let mut checkpoints = Checkpointer::open(&Comm::single(), directory.path(), every(1))?;
    checkpoints.register("u", &Array::new(u.view())?, Variable::whole(Bound::Lossless))?;
    (1..=6).try_for_each(|step| checkpoints.step(step, 0.0, &[Array::new(u.view())?]).map(drop))?;
    checkpoints.close()?;
    Ok((listing(directory.path()), Checkpoint::open(directory.path())?.description("u")?.bound))
}

#[test]
fn the_file_means_the_same_however_it_was_saved() {
    let clean = "every_steps = 2\nkeep = 2\n\n[fields.u]\nrelative = 1e-3\n";
    let variants = [
        clean.to_owned(),
        clean.replace('\n', "\r\n"),
        format!("\u{feff}{clean}"),
        clean.to_uppercase(),
        "# größer\n\tEvery-Steps=2.0 \nkeep = 2 # two\nfields.\"u\" = { relative = 0.001 }".to_owned(),
    ];
    for text in variants {
        let (names, bound) = run_with(text.as_bytes()).unwrap();
        assert!(names == ["000002-step-4", "000003-step-6"] && bound == Bound::Relative(1e-3), "{text:?}");
    }
}

#[test]
fn a_mistake_is_named_with_its_file() {
    let cases: [(&[u8], _); 11] = [
        (b"evry_steps = 2", "unknown key `evry_steps`"),
        (b"[fields.u]\nrelativ = 1e-3", "unknown key `relativ`"),
        (b"[fields.u]\nrelative = 1e-3\nkeep = 2", "above the first"),
        (b"[fields.v]\nrelative = 1e-3", "no field `v`; the fields are: u"),
        (b"[fields.u]\nrelative = 1e-3\nabsolute = 1", "exactly one"),
        (b"[fields.u]\nrelative = -1", "not negative"),
        (b"[fields.u]\nrelative = \"1e-3\"", "must be a number"),
        (b"[fields.u]\nrelative = 0,001", "line 2"),
        (b"keep = -1", "keep must be a whole number"),
        (b"keep = 1\nKEEP = 2", "given twice"),
        (b"every_seconds = nan", "positive and finite"),
    ];
    for (text, cause) in cases {
        let error = [run_with(text).unwrap_err()];
        [cause, "eddypack.toml"]
            .into_iter()
            .for_each(|cause| assert_same_error(&error, ErrorKind::InvalidArgument, cause));
    }
    assert_same_error(&[run_with(b"\xff\xfek\0").unwrap_err()], ErrorKind::Io, "UTF-8");
}

#[test]
fn a_file_with_nearly_the_right_name_is_not_passed_over() {
    for name in ["EddyPack.TOML", "eddypack.toml.txt"] {
        let directory = tempdir().unwrap();
        std::fs::write(directory.path().join(name), "every_steps = 2").unwrap();
        let error = Checkpointer::open(&Comm::single(), directory.path(), every(1)).err().unwrap();
        assert_same_error(&[error], ErrorKind::InvalidArgument, "rename it eddypack.toml");
    }
}
