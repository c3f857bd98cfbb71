//! Strides, ghost cells, regions and previews.

use eddypack::codec::Source;
use eddypack::{Bound, Codec, Dtype, ErrorKind, Field, FieldMut, Layout, Region, StreamInfo};
use ndarray::{Array, ArrayD, Axis, ShapeBuilder, Slice, s};

use crate::fields::*;

#[test]
fn ghosted_interleaved_and_reversed_arrays_are_used_in_place() {
    let (field, options) = (flow::<f64>(&[3, 20, 35, 40]), Bound::Absolute(1e-3).into());
    let stream = round_trip(&field, &options);
    let expected = decompress::<f64>(&stream);

    // Ghost cells hold values that would ruin the range if they were read.
    let mut interleaved = Array::from_elem((24, 39, 44, 3), 1e15).permuted_axes([3, 0, 1, 2]);
    let interior = s![.., 2..22, 2..37;-1, 2..42];
    interleaved.slice_mut(interior).assign(&field);
    assert_eq!(compressor().compress(&Field::new(interleaved.slice(interior)).unwrap(), &options).unwrap(), stream);

    let mut fortran = Array::from_elem((3, 24, 39, 44).f(), -5.0);
    compressor().decompress(&stream, &mut FieldMut::new(fortran.slice_mut(interior)).unwrap()).unwrap();
    assert_eq!(fortran.slice(interior).into_dyn(), expected);
    fortran.slice_mut(interior).fill(-5.0);
    assert!(fortran.iter().all(|&value| value == -5.0), "a ghost cell was written");

    let apart: Vec<_> = field.outer_iter().map(|component| component.to_owned()).collect();
    let views: Vec<_> = apart.iter().map(|component| component.view()).collect();
    assert_eq!(compressor().compress(&Field::from_components(&views).unwrap(), &options).unwrap(), stream);
}

#[test]
fn layouts_in_which_cells_share_memory_are_refused() {
    for (shape, strides) in [([4, 4], [3, 1]), ([4, 4], [0, 1]), ([2, 2], [-1, 1])] {
        assert!(Layout::new(Dtype::F32, &shape, &strides).unwrap_err().to_string().contains("overlap"));
    }
    let (values, layout) = ([0f32; 64], Layout::new(Dtype::F32, &[4, 4], &[8, 2]).unwrap());
    let components = |stride| unsafe { Field::from_strided(layout, values.as_ptr().cast(), 2, stride) };
    assert!(components(1).is_ok() && components(32).is_ok());
    assert!([0, 2, 8, 30].iter().all(|&stride| components(stride).unwrap_err().to_string().contains("overlap")));
    assert!(Layout::c_order(Dtype::F32, &[1 << 20, 1 << 20, 2]).unwrap_err().to_string().contains("limit"));
}

fn region_of(stream: &[u8], components: usize, region: &Region) -> eddypack::Result<ArrayD<f32>> {
    let mut part = blank(components, &region.shape);
    compressor().decompress_region(stream, region, &mut FieldMut::stacked(part.view_mut())?)?;
    Ok(part)
}

#[test]
fn regions_and_previews_hold_what_a_full_decode_gives() {
    let mut random = fastrand::Rng::with_seed(2);
    for shape in [&[2, 150, 20, 140][..], &[1, 1100, 70], &[2, 70_001], &[1, 64, 64, 32]] {
        for options in
            CODECS.map(|codec| with_codec(Bound::Relative(1e-2), codec)).into_iter().chain([Bound::Lossless.into()])
        {
            let stream = compress(&if shape[0] == 2 { masked::<f32>(shape) } else { flow(shape) }, &options);
            let whole = decompress::<f32>(&stream);
            let start: Vec<_> = shape[1..].iter().map(|&n| random.usize(..n)).collect();
            let extents: Vec<_> = shape[1..].iter().zip(&start).map(|(n, start)| random.usize(1..=n - start)).collect();
            let part = region_of(&stream, shape[0], &Region::new(&start, &extents)).unwrap();
            let within = |axis: Axis| {
                axis.0.checked_sub(1).map_or(Slice::from(..), |a| Slice::from(start[a]..start[a] + extents[a]))
            };
            assert_eq!(
                bits(part.view()),
                bits(whole.slice_each_axis(|axis| within(axis.axis))),
                "{shape:?} {options:?}"
            );
            for factor in [2, 4, 8] {
                let mut preview = blank::<f32>(shape[0], &StreamInfo::read(&stream).unwrap().preview_shape(factor));
                compressor().preview(&stream, factor, &mut FieldMut::stacked(preview.view_mut()).unwrap()).unwrap();
                let kept = whole
                    .slice_each_axis(|axis| Slice::new(0, None, if axis.axis.0 == 0 { 1 } else { factor as isize }));
                assert_eq!(bits(preview.view()), bits(kept), "{shape:?} {options:?} by {factor}");
            }
        }
    }
}

#[test]
fn a_region_of_a_velocity_holds_what_a_full_decode_gives() {
    let stream = compress(&solenoidal([40, 36, 70]), &with_codec(Bound::Relative(1e-2), Codec::Transform));
    let part = region_of(&stream, 3, &Region::new(&[19, 0, 22], &[1, 18, 2])).unwrap();
    assert_eq!(part, decompress::<f32>(&stream).slice(ndarray::s![.., 19..20, ..18, 22..24]).into_dyn());
}

#[test]
fn a_region_needs_only_its_own_chunks() {
    let mut stream =
        compress(&flow::<f32>(&[1, 256, 128, 128]), &with_codec(Bound::Relative(1e-2), Codec::Interpolation));
    assert_eq!(StreamInfo::read(&stream).unwrap().chunk_shape, [128; 3]);
    let (first, second) = (Region::new(&[0, 5, 5], &[128, 9, 9]), Region::new(&[127, 5, 5], &[2, 9, 9]));
    let before = region_of(&stream, 1, &first).unwrap();
    let late = stream.len() * 3 / 4;
    stream[late] ^= 1;
    assert_eq!(region_of(&stream, 1, &first).unwrap(), before);
    assert_eq!(region_of(&stream, 1, &second).unwrap_err().kind(), ErrorKind::Corrupt);

    let mut file = tempfile::tempfile().unwrap();
    std::io::Write::write_all(&mut file, &[b"other data", &stream[..]].concat()).unwrap();
    let mut part = blank::<f32>(1, &first.shape);
    let source = Source::in_file(&file, 10, stream.len() as u64);
    compressor().decompress_region(source, &first, &mut FieldMut::stacked(part.view_mut()).unwrap()).unwrap();
    assert_eq!(part, before);
}

#[test]
#[ignore = "takes a minute, and 17 GB of address space"]
fn fields_of_over_2_to_the_32_values_work() {
    let shape = [1040, 2048, 2048];
    let mut memory =
        memmap2::MmapOptions::new().len(4 * shape.iter().product::<usize>()).no_reserve_swap().map_anon().unwrap();
    let mut field =
        ndarray::ArrayViewMut3::from_shape(shape, bytemuck::cast_slice_mut::<u8, f32>(&mut memory)).unwrap();
    let corner = flow::<f32>(&[1, 12, 40, 40]);
    field.slice_mut(s![1028.., 2008.., 2008..]).assign(&corner.index_axis(Axis(0), 0));
    let options = Bound::Absolute(1e-3).into();
    let stream = compressor().compress(&Field::new(field.view()).unwrap(), &options).unwrap();
    check(&corner, &region_of(&stream, 1, &Region::new(&[1028, 2008, 2008], &[12, 40, 40])).unwrap(), &options);
    assert!(
        region_of(&stream, 1, &Region::new(&[4, 2008, 2008], &[12, 40, 40])).unwrap().iter().all(|&value| value == 0.0)
    );
}
