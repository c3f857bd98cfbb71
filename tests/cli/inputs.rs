//! Every way of saving an array gives the same field.

use std::io::Write;
use std::process::Stdio;

use serde_json::json;

use crate::workspace::{Workspace, largest_error, npy, smooth, transposed};

fn encoded(values: &[f32], dtype: &str) -> Vec<u8> {
    let encode = |&value: &f32| match dtype {
        "<f4" => value.to_le_bytes().to_vec(),
        ">f4" => value.to_be_bytes().to_vec(),
        "<f8" => f64::from(value).to_le_bytes().to_vec(),
        _ => f64::from(value).to_be_bytes().to_vec(),
    };
    values.iter().flat_map(encode).collect()
}

#[test]
fn npy_and_raw_files_in_any_order_and_byte_order_hold_the_same_field() {
    let workspace = Workspace::new();
    for shape in [&[37][..], &[5, 11], &[7, 5, 3], &[3, 4, 5, 6]] {
        let values = smooth(shape);
        let extents = shape.iter().map(usize::to_string).collect::<Vec<_>>().join(",");
        for (dtype, fortran) in ["<f4", ">f4", "<f8", ">f8"].into_iter().flat_map(|d| [(d, false), (d, true)]) {
            let stored = encoded(&if fortran { transposed(&values, shape) } else { values.clone() }, dtype);
            workspace.write("in.npy", npy(dtype, fortran, shape, &stored));
            workspace.write("in.raw", &stored);
            let bits = if dtype.ends_with('4') { 32 } else { 64 };
            let endian = if dtype.starts_with('<') { "little" } else { "big" };
            let order = if fortran { "F" } else { "C" };
            let raw = format!("--shape {extents} --dtype f{bits} --endian {endian} --order {order}");
            workspace.run("compress in.npy a.eddy --lossless");
            workspace.run(&format!("compress in.raw b.eddy --lossless {raw}"));
            assert_eq!(workspace.read("a.eddy"), workspace.read("b.eddy"), "{raw}");

            workspace.run("decompress a.eddy out.npy --order c");
            let (header, decoded) = workspace.read_npy("out.npy");
            let little = dtype.replace('>', "<");
            assert!(header.contains(&format!("'shape':({extents})")) && header.contains(&little), "{header}");
            assert_eq!(decoded, encoded(&values, &little), "{raw}");
        }
    }
}

#[test]
fn a_fortran_file_comes_back_in_its_own_order() {
    let (workspace, values) = (Workspace::new(), smooth(&[3, 6, 5, 4]));
    workspace.write("in.raw", encoded(&values, "<f4"));
    let report =
        workspace.run("compress in.raw a.eddy --lossless --shape 4x5x6x3 --dtype f32 --order f --components last");
    assert_eq!(report["shape"], json!([4, 5, 6]));
    workspace.run("decompress a.eddy out.raw --components last");
    assert!(workspace.read("out.raw") == workspace.read("in.raw"));
    workspace.run("decompress a.eddy out.npy --components last");
    let (header, _) = workspace.read_npy("out.npy");
    assert!(header.contains("'fortran_order':True") && header.contains("(4,5,6,3)"), "{header}");
}

#[test]
fn each_component_has_its_own_range() {
    let (workspace, wave) = (Workspace::new(), smooth(&[20, 30]));
    let values: Vec<_> = [1e3, 1e-3].iter().flat_map(|scale| wave.iter().map(move |value| scale * value)).collect();
    workspace.write("first.npy", npy("<f4", false, &[2, 20, 30], &encoded(&values, "<f4")));
    workspace.write("last.npy", npy("<f4", false, &[20, 30, 2], &encoded(&transposed(&values, &[2, 600]), "<f4")));
    for axis in ["first", "last"] {
        let report = workspace.run(&format!("compress {axis}.npy a.eddy --rel 1e-3 --components {axis}"));
        assert_eq!(report["shape"], json!([20, 30]));
        workspace.run("decompress a.eddy out.npy");
        assert!(largest_error(&values[600..], &workspace.read_f32("out.npy")[600..]) <= 2e-6);
    }
}

#[test]
fn components_that_seem_to_be_last_are_pointed_out() {
    let (workspace, _) = Workspace::with_field(&[20, 4, 5, 3]);
    let output = workspace.command("compress in.npy a.eddy --lossless").output().unwrap();
    assert!(output.status.success() && String::from_utf8_lossy(&output.stderr).contains("--components last"));
    workspace.run("compress in.npy a.eddy --lossless --components first");
}

#[test]
fn half_precision_is_widened_exactly() {
    let workspace = Workspace::new();
    let bits = [0x3c00u16, 0xc100, 0x0001, 0x7bff, 0x7c00];
    workspace.write("in.npy", npy(">f2", false, &[5], &bits.map(u16::to_be_bytes).concat()));
    workspace.run("compress in.npy a.eddy --lossless");
    workspace.run("decompress a.eddy out.npy");
    assert_eq!(workspace.read_f32("out.npy"), [1.0, -2.5, 1.0 / 16777216.0, 65504.0, f32::INFINITY]);
}

#[test]
fn a_version_2_header_may_leave_the_values_unaligned() {
    let (workspace, values) = (Workspace::new(), smooth(&[9]));
    let header = b"{'shape': (9,), 'fortran_order': False, 'descr': '<f4'} \n";
    let length = (header.len() as u32).to_le_bytes();
    assert_ne!(header.len() % 4, 0);
    workspace.write("in.npy", [b"\x93NUMPY\x02\x00", &length[..], header, &encoded(&values, "<f4")].concat());
    workspace.run("compress in.npy a.eddy --lossless");
    workspace.run("decompress a.eddy out.npy");
    assert_eq!(workspace.read_f32("out.npy"), values);
}

#[test]
fn input_may_come_through_a_pipe() {
    let (workspace, _) = Workspace::with_field(&[8, 9, 10]);
    let mut command = workspace.command("compress /dev/stdin piped.eddy --abs 1e-3");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(&workspace.read("in.npy")).unwrap();
    assert!(child.wait().unwrap().success());
    workspace.run("compress in.npy mapped.eddy --abs 1e-3");
    assert_eq!(workspace.read("piped.eddy"), workspace.read("mapped.eddy"));
}
