//! Every device, SIMD width, thread count and batch size writes the same bytes and decodes the same bits.

use eddypack::codec::{Destination, Source, max_stream_bytes};
use eddypack::device::{Gpu, Stream, cuda::Buffer};
use eddypack::{Bound, Codec, Compressor, Element, ErrorKind, Execution, Field, FieldMut, Options, Region, StreamInfo};
use ndarray::{ArrayD, IxDyn, s};
use proptest::prelude::*;

use crate::bounds::{cases, seeded};
use crate::common;
use crate::fields::*;

/// A copy of an array on the GPU, with the same layout.
pub struct OnGpu<T> {
    host: ArrayD<T>,
    buffer: Buffer,
}

impl<T: Element> OnGpu<T> {
    pub fn new(gpu: &Gpu, host: &ArrayD<T>) -> Self {
        Self { host: host.clone(), buffer: gpu.upload(host.as_slice_memory_order().unwrap()).unwrap() }
    }

    pub fn field(&self) -> FieldMut<'_> {
        let (layout, first) = (*Field::stacked(self.host.view()).unwrap().layout(), self.buffer.address() as *const u8);
        unsafe {
            FieldMut::from_field(
                Field::from_strided(layout, first, self.host.shape()[0], self.host.strides()[0]).unwrap(),
            )
        }
    }

    pub fn fetch(mut self, gpu: &Gpu) -> ArrayD<T> {
        self.host.as_slice_memory_order_mut().unwrap().copy_from_slice(&self.buffer.to_vec(gpu).unwrap());
        self.host
    }
}

fn agree<T: Element>(gpu: &Gpu, on_gpu: &mut Compressor, field: &ArrayD<T>, options: &Options) -> StreamInfo {
    let stream = compress(field, options);
    let other = on_gpu.compress(OnGpu::new(gpu, field).field().view(), options).unwrap();
    assert!(stream == other, "streams of {} and {} bytes differ under {options:?}", stream.len(), other.len());
    let target = OnGpu::new(gpu, &field.mapv(|_| T::from_f64(1.0)));
    on_gpu.decompress(&stream, &mut target.field()).unwrap();
    assert!(
        bits(target.fetch(gpu).view()) == bits(decompress::<T>(&stream).view()),
        "decodes differ under {options:?}"
    );
    StreamInfo::read(&stream).unwrap()
}

#[test]
fn the_gpu_agrees_on_any_field() {
    let Some(gpu) = common::gpu() else { return };
    let on_gpu = std::cell::RefCell::new(compressor());
    proptest!(seeded(60), |(case in cases(6_000))| {
        match case.double {
            true => agree(&gpu, &mut on_gpu.borrow_mut(), &case.field::<f64>(), &case.options),
            false => agree(&gpu, &mut on_gpu.borrow_mut(), &case.field::<f32>(), &case.options),
        };
    });
}

#[test]
fn the_gpu_agrees_across_tiles_and_references() {
    let Some(gpu) = common::gpu() else { return };
    let (on_gpu, bound) = (&mut compressor(), Bound::Relative(1e-3));
    assert!(
        agree(&gpu, on_gpu, &flow::<f32>(&[3, 9, 35, 63]), &with_codec(bound, Codec::Predictor)).tiles.predictor > 0
    );
    assert!(
        agree(&gpu, on_gpu, &masked::<f32>(&[2, 33, 9, 37]), &with_codec(bound, Codec::Interpolation))
            .tiles
            .interpolation
            > 0
    );
    assert!(agree(&gpu, on_gpu, &solenoidal([35, 33, 37]), &with_codec(bound, Codec::Transform)).tiles.transform > 0);
    agree(&gpu, on_gpu, &flow::<f32>(&[1, 20, 20, 20]), &Bound::Psnr(60.0).into());
}

#[test]
fn the_gpu_agrees_where_tiles_differ_in_texture() {
    let Some(gpu) = common::gpu() else { return };
    let waves = flow::<f32>(&[1, 160, 40, 32]);
    // Most tiles are constant; one stretch varies along every axis, and others not along y or z.
    let mut field = ArrayD::zeros(IxDyn(&[1, 160, 128, 32]));
    field.slice_mut(s![.., ..32, ..32, ..]).assign(&waves.slice(s![.., ..32, ..32, ..]));
    field.slice_mut(s![.., 64..96, 64..96, ..]).assign(&waves.slice(s![.., ..32, ..1, ..]));
    field.slice_mut(s![.., 128.., 96.., ..]).assign(&waves.slice(s![.., ..1, ..32, ..]));
    assert!(
        agree(&gpu, &mut compressor(), &field, &with_codec(Bound::Relative(1e-3), Codec::Predictor)).tiles.constant > 0
    );
}

#[test]
fn the_gpu_agrees_where_few_tiles_of_a_chunk_are_interpolated() {
    let Some(gpu) = common::gpu() else { return };
    let mut field = ArrayD::from_elem(IxDyn(&[1, 3, 100, 100]), 1f32);
    field.slice_mut(s![.., .., 25..50, ..25]).assign(&flow(&[1, 3, 25, 25]));
    let options = with_codec(Bound::Relative(1e-3), Codec::Interpolation);
    assert_eq!(agree(&gpu, &mut compressor(), &field, &options).tiles.interpolation, 1);
    round_trip(&field, &options);
}

#[test]
fn streams_and_regions_may_lie_in_device_memory() {
    let Some(gpu) = common::gpu() else { return };
    let (field, options) = (masked::<f32>(&[2, 10, 40, 20]), with_codec(Bound::Relative(1e-3), Codec::Predictor));
    let (stream, mut compressor) = (compress(&field, &options), compressor());
    let room = gpu.allocate(max_stream_bytes(4 * field.len()) + 1).unwrap();
    // An odd address, as a stream inside a larger message would have.
    let address = (room.address() + 1) as *mut u8;
    for source in [OnGpu::new(&gpu, &field).field().view(), &Field::stacked(field.view()).unwrap()] {
        let length = compressor
            .compress_into(source, &options, unsafe { Destination::from_raw(address, room.bytes() - 1) })
            .unwrap();
        assert_eq!(room.to_vec::<u8>(&gpu).unwrap()[1..=length], stream);
    }
    let (source, whole) =
        (unsafe { Source::from_raw(address, stream.len(), Stream::default()) }, decompress::<f32>(&stream));
    compressor.verify(source).unwrap();
    let part = OnGpu::new(&gpu, &blank::<f32>(2, &[3, 30, 7]));
    compressor.decompress_region(source, &Region::new(&[6, 5, 11], &[3, 30, 7]), &mut part.field()).unwrap();
    assert_eq!(bits(part.fetch(&gpu).view()), bits(whole.slice(s![.., 6..9, 5..35, 11..18]).into_dyn()));
    let preview = OnGpu::new(&gpu, &blank::<f32>(2, &[3, 10, 5]));
    compressor.preview(source, 4, &mut preview.field()).unwrap();
    assert_eq!(bits(preview.fetch(&gpu).view()), bits(whole.slice(s![.., ..;4, ..;4, ..;4]).into_dyn()));

    let (mut damaged, untouched) = (stream.clone(), OnGpu::new(&gpu, &blank::<f32>(2, &[10, 40, 20])));
    damaged[100] ^= 4;
    assert_eq!(compressor.decompress(&damaged, &mut untouched.field()).unwrap_err().kind(), ErrorKind::Corrupt);
    assert!(untouched.fetch(&gpu).iter().all(|&value| value == -77.0));
}

#[test]
fn threads_simd_and_batches_change_nothing() {
    let executions = [
        Execution { threads: Some(1), baseline_simd: true, ..Execution::default() },
        Execution { threads: Some(5), ..Execution::default() },
        Execution { threads: Some(16), scratch_limit: Some(64 << 20), ..Execution::default() },
    ];
    let mut requests =
        CODECS.map(|codec| (masked::<f32>(&[3, 20, 35, 33]), with_codec(Bound::Relative(1e-3), codec))).to_vec();
    requests.push((solenoidal([35, 33, 37]), with_codec(Bound::Relative(1e-3), Codec::Transform)));
    requests.extend([Bound::Lossless, Bound::Pointwise(1e-2)].map(|bound| (masked(&[2, 20, 35, 33]), bound.into())));
    requests.push((flow(&[1, 3_000_000]), Bound::Relative(1e-2).into()));
    for (field, options) in &requests {
        let stream = compress(field, options);
        let expected = bits(decompress::<f32>(&stream).view());
        for execution in &executions[usize::from(field.len() > 1 << 20)..] {
            let (mut compressor, mut decoded) = (Compressor::new(*execution).unwrap(), field.clone());
            assert!(
                compressor.compress(&Field::stacked(field.view()).unwrap(), options).unwrap() == stream,
                "{execution:?} {options:?}"
            );
            compressor.decompress(&stream, &mut FieldMut::stacked(decoded.view_mut()).unwrap()).unwrap();
            assert!(bits(decoded.view()) == expected, "{execution:?} {options:?}");
        }
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_host_that_flushes_to_zero_and_traps_changes_nothing() {
    /// Flush to zero, denormals as zero, rounding upward, and traps on invalid, division by zero and overflow.
    const HOSTILE: u32 = 0x8040 | 0x4000 | 0x1f80 & !0x0680;
    let swap = |new: u32| {
        let mut old = 0u32;
        unsafe { std::arch::asm!("stmxcsr [{}]", "ldmxcsr [{}]", in(reg) &raw mut old, in(reg) &raw const new) };
        old
    };
    let field = masked::<f32>(&[2, 20, 20, 20]).mapv(|value| if value.abs() < 1e3 { value * 1e-39 } else { value });
    for (options, threads) in [(Bound::Relative(1e-2).into(), 1), (Bound::Lossless.into(), 3)] {
        let (expected, mut decoded) = (compress(&field, &options), field.clone());
        let usual = swap(HOSTILE);
        let mut compressor = Compressor::new(Execution { threads: Some(threads), ..Execution::default() }).unwrap();
        let stream = compressor.compress(&Field::stacked(field.view()).unwrap(), &options).unwrap();
        compressor.decompress(&stream, &mut FieldMut::stacked(decoded.view_mut()).unwrap()).unwrap();
        assert_eq!(swap(usual) & !0x3f, HOSTILE, "the host's mode was not restored");
        assert!(stream == expected && bits(decoded.view()) == bits(decompress::<f32>(&expected).view()));
    }
}
