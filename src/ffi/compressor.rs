//! Compression and decompression.

use std::ffi::c_void;
use std::sync::{Mutex, MutexGuard};

use super::arguments::{count, counts, create, destroy, input, lock, output, outputs, slice};
use super::field::{self, eddy_field};
use super::model::eddy_model;
use super::options::{self, eddy_execution, eddy_options, eddy_range};
use super::status::{eddy_status, guard};
use super::stream::source;
use crate::codec::{Destination, Source, max_stream_bytes};
use crate::device::Stream;
use crate::error::require;
use crate::{Compressor, ErrorKind, Field, FieldMut, Region, Result};

/// Keeps threads, scratch memory and the fits of named fields between calls. It works on the device that holds
/// the field, and has finished its work on the CUDA stream when a call returns.
pub struct eddy_compressor(Mutex<State>);

struct State {
    compressor: Compressor,
    cuda_stream: Stream,
}

unsafe fn state<'a>(compressor: *mut eddy_compressor) -> Result<MutexGuard<'a, State>> {
    lock(&unsafe { input(compressor, "compressor") }?.0)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_compressor_create(
    execution: *const eddy_execution,
    compressor: *mut *mut eddy_compressor,
) -> eddy_status {
    let make = || {
        let execution = unsafe { options::execution(execution) }?;
        Ok(eddy_compressor(State { compressor: Compressor::new(execution)?, cuda_stream: execution.stream }.into()))
    };
    unsafe { create(compressor, "compressor", make) }
}

/// Accepts NULL. No other thread may be using the compressor.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_compressor_destroy(compressor: *mut eddy_compressor) -> eddy_status {
    unsafe { destroy(compressor) }
}

/// Queues later calls' device work on this cudaStream_t or CUstream.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_compressor_set_stream(
    compressor: *mut eddy_compressor,
    cuda_stream: *mut c_void,
) -> eddy_status {
    guard(|| {
        let (mut state, stream) = unsafe { (state(compressor)?, Stream::from_raw(cuda_stream)) };
        state.cuda_stream = stream;
        state.compressor.set_stream(stream);
        Ok(())
    })
}

/// Lets later calls read streams that only name this model. The compressor keeps its own reference.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_compressor_add_model(
    compressor: *mut eddy_compressor,
    model: *const eddy_model,
) -> eddy_status {
    guard(|| {
        unsafe { state(compressor)?.compressor.add_model(input(model, "model")?.0.clone()) };
        Ok(())
    })
}

/// A capacity that holds this field's stream, whatever its values and bound.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_max_stream_bytes(field: *const eddy_field, capacity: *mut usize) -> eddy_status {
    guard(|| {
        unsafe { output(capacity, "capacity")?.write(max_stream_bytes(field::field(field, "field")?.bytes())) };
        Ok(())
    })
}

/// Compresses a field into `stream`, and sets `bytes` to the stream's length. With EDDY_BUFFER_TOO_SMALL, it sets
/// `bytes` to the capacity needed. After any failure the buffer's contents are undefined.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_compress(
    compressor: *mut eddy_compressor,
    field: *const eddy_field,
    options: *const eddy_options,
    stream: *mut c_void,
    capacity: usize,
    bytes: *mut usize,
) -> eddy_status {
    guard(|| {
        let (field, bytes) = unsafe { (field::field(field, "field")?, output(bytes, "bytes")?) };
        let options = unsafe { options::options(options, field.components()) }?;
        require!(!stream.is_null() || capacity == 0, "`stream` is null");
        require!(capacity <= isize::MAX as usize, "`capacity` is {capacity}, which no buffer has");
        require_apart(&field, stream, capacity)?;
        let stream = if stream.is_null() { std::ptr::dangling_mut() } else { stream.cast() };
        let destination = unsafe { Destination::from_raw(stream, capacity) };
        let outcome = unsafe { state(compressor) }?.compressor.compress_into(&field, &options, destination);
        if let Ok(length) | Err(ErrorKind::BufferTooSmall { needed: length }) =
            outcome.as_ref().copied().map_err(|error| error.kind())
        {
            bytes.write(length);
        }
        outcome.map(drop)
    })
}

/// Decodes a stream into a field of the same type, shape and component count, in any layout.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_decompress(
    compressor: *mut eddy_compressor,
    stream: *const c_void,
    bytes: usize,
    field: *const eddy_field,
) -> eddy_status {
    unsafe {
        decode(compressor, stream, bytes, field, |compressor, stream, field| compressor.decompress(stream, field))
    }
}

/// Decodes the box that has the field's shape and begins at `start`, one zero-based index for each axis. It reads
/// only the chunks that the box touches.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_decompress_region(
    compressor: *mut eddy_compressor,
    stream: *const c_void,
    bytes: usize,
    start: *const i64,
    field: *const eddy_field,
) -> eddy_status {
    unsafe {
        decode(compressor, stream, bytes, field, |compressor, stream, field| {
            let shape = field.view().shape();
            let region = Region::new(&counts(slice(start, shape.len(), "start")?, "start")?, shape);
            compressor.decompress_region(stream, &region, field)
        })
    }
}

/// Decodes every second, fourth or eighth cell along each axis, from the first. Each of the field's extents is the
/// stream's divided by `factor`, rounded up.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_preview(
    compressor: *mut eddy_compressor,
    stream: *const c_void,
    bytes: usize,
    factor: i32,
    field: *const eddy_field,
) -> eddy_status {
    unsafe {
        decode(compressor, stream, bytes, field, |compressor, stream, field| {
            compressor.preview(stream, count(factor, "factor")?, field)
        })
    }
}

unsafe fn decode(
    compressor: *mut eddy_compressor,
    stream: *const c_void,
    bytes: usize,
    field: *const eddy_field,
    how: impl FnOnce(&mut Compressor, Source, &mut FieldMut) -> Result<()>,
) -> eddy_status {
    guard(|| {
        let (mut state, mut field) = unsafe { (state(compressor)?, field::field_mut(field, "field")?) };
        require_apart(field.view(), stream, bytes)?;
        let stream = unsafe { source(stream, bytes, state.cuda_stream) }?;
        how(&mut state.compressor, stream, &mut field)
    })
}

fn require_apart(field: &Field, stream: *const c_void, bytes: usize) -> Result<()> {
    let ((low, high), size) = (field.layout().span(), field.dtype().size() as isize);
    let apart = |first: &usize| {
        first.wrapping_add_signed((high + 1) * size) <= stream.addr()
            || first.wrapping_add_signed(low * size) >= stream.addr().saturating_add(bytes)
    };
    require!(field.addresses().iter().all(apart), "`stream` and `field` overlap in memory");
    Ok(())
}

/// Checks every checksum of a stream, without decoding it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_verify(
    compressor: *mut eddy_compressor,
    stream: *const c_void,
    bytes: usize,
) -> eddy_status {
    guard(|| {
        let mut state = unsafe { state(compressor) }?;
        let stream = unsafe { source(stream, bytes, state.cuda_stream) }?;
        state.compressor.verify(stream).map(drop)
    })
}

/// Finds the range of each component, as a relative bound would; NaN if it has no ordinary value. `fill` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_find_ranges(
    compressor: *mut eddy_compressor,
    field: *const eddy_field,
    fill: *const f64,
    ranges: *mut eddy_range,
) -> eddy_status {
    guard(|| {
        let (field, fill) = unsafe { (field::field(field, "field")?, fill.as_ref().copied()) };
        let ranges = unsafe { outputs(ranges, field.components(), "ranges") }?;
        for (range, summary) in ranges.iter_mut().zip(unsafe { state(compressor) }?.compressor.summarise(&field, fill)?)
        {
            range.write(summary.range.into());
        }
        Ok(())
    })
}
