//! A directory to run the command in, and `.npy` files made and read without the command's own library.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;

pub struct Workspace(tempfile::TempDir);

impl Workspace {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// With `in.npy`, a smooth f32 field.
    pub fn with_field(shape: &[usize]) -> (Self, Vec<f32>) {
        let (workspace, values) = (Self::new(), smooth(shape));
        workspace.write("in.npy", npy("<f4", false, shape, bytemuck::cast_slice(&values)));
        (workspace, values)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.path(name), bytes).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    /// The header without its spaces, and the values.
    pub fn read_npy(&self, name: &str) -> (String, Vec<u8>) {
        let bytes = self.read(name);
        assert_eq!(&bytes[..8], b"\x93NUMPY\x01\x00");
        let (header, values) = bytes[10..].split_at(u16::from_le_bytes([bytes[8], bytes[9]]).into());
        (String::from_utf8_lossy(header).replace(' ', "").replace(",)", ")"), values.to_vec())
    }

    pub fn read_f32(&self, name: &str) -> Vec<f32> {
        bytemuck::pod_collect_to_vec(&self.read_npy(name).1)
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_eddypack"));
        command.args(line.split(' ')).current_dir(self.0.path()).env_remove("EDDYPACK_LOG");
        command
    }

    /// Runs a command that must succeed quietly, and returns what it prints.
    pub fn text(&self, line: &str) -> String {
        let output = self.command(line).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{line}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    pub fn run(&self, line: &str) -> Value {
        serde_json::from_str(&self.text(&format!("{line} --json"))).unwrap()
    }

    pub fn refuses(&self, line: &str, cause: &str) {
        self.refuses_command(self.command(line), cause);
    }

    /// The command must fail, name the cause, and change no file.
    pub fn refuses_command(&self, mut command: Command, cause: &str) {
        let before = self.files();
        let output = command.current_dir(self.0.path()).output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(matches!(output.status.code(), Some(1 | 2)), "{command:?}: {output:?}");
        assert!(message.contains(cause), "{command:?} should mention {cause:?}: {message}");
        assert!(before == self.files(), "{command:?} changed the directory");
    }

    fn files(&self) -> std::collections::BTreeMap<PathBuf, Option<Vec<u8>>> {
        let paths = fs::read_dir(self.0.path()).unwrap().map(|entry| entry.unwrap().path());
        paths.map(|path| (path.clone(), fs::read(path).ok())).collect()
    }
}

pub fn npy(dtype: &str, fortran_order: bool, shape: &[usize], values: &[u8]) -> Vec<u8> {
    let order = if fortran_order { "True" } else { "False" };
    let shape: String = shape.iter().map(|extent| format!("{extent}, ")).collect();
    let header = format!("{{'descr': '{dtype}', 'fortran_order': {order}, 'shape': ({shape}), }}");
    [b"\x93NUMPY\x01\x00\x76\x00", format!("{header:117}\n").as_bytes(), values].concat()
}

/// In C order.
pub fn smooth(shape: &[usize]) -> Vec<f32> {
    let phase = |cell: usize| {
        let axes = shape.iter().rev().zip([0.21, 0.13, 0.17, 1.0]);
        axes.fold((cell, 0.0), |(rest, phase), (extent, k)| (rest / extent, phase + k * (rest % extent) as f32)).1
    };
    (0..shape.iter().product()).map(|cell| 2.0 + phase(cell).sin()).collect()
}

/// The same values with the order of the axes reversed.
pub fn transposed(values: &[f32], shape: &[usize]) -> Vec<f32> {
    ndarray::ArrayView::from_shape(shape, values).unwrap().t().iter().copied().collect()
}

pub fn largest_error(original: &[f32], decoded: &[f32]) -> f64 {
    assert_eq!(original.len(), decoded.len());
    let errors = original.iter().zip(decoded).map(|(&a, &b)| (f64::from(a) - f64::from(b)).abs());
    errors.max_by(f64::total_cmp).unwrap()
}
