//! What a stream says about itself.

use std::ffi::c_void;

use super::arguments::{count, output, write_growable};
use super::field::{EDDY_C_ORDER, EDDY_FORTRAN_ORDER, dtype_code, eddy_dtype, eddy_order, per_axis};
use super::options::{eddy_bound, eddy_range};
use super::status::{eddy_status, guard};
use crate::codec::Source;
use crate::device::Stream;
use crate::error::require;
use crate::{Result, StreamInfo};

/// A stream's description.
#[repr(C)]
pub struct eddy_info {
    pub size: usize,
    pub format_version: i32,
    pub dtype: eddy_dtype,
    pub dimensions: i32,
    pub components: i32,
    pub shape: [i64; 3],
    /// The extents of a chunk, the smallest part that decodes alone.
    pub chunk_shape: [i64; 3],
    /// The order that the field had in memory. Decoding is quickest into the same.
    pub order: eddy_order,
    pub has_fill: bool,
    pub fill: f64,
    /// The bound as it was asked for.
    pub bound: eddy_bound,
    /// No decoded value of any component is further than this from its original.
    pub max_error: f64,
    /// The length of the stream, which may be less than that of the buffer holding it.
    pub stream_bytes: i64,
    /// The size of the decoded values.
    pub field_bytes: i64,
}

pub(super) unsafe fn source<'a>(stream: *const c_void, bytes: usize, cuda_stream: Stream) -> Result<Source<'a>> {
    require!(!stream.is_null(), "`stream` is null");
    require!(bytes <= isize::MAX as usize, "`bytes` is {bytes}, which no buffer has");
    Ok(unsafe { Source::from_raw(stream.cast(), bytes, cuda_stream) })
}

/// Reads a stream's description without decoding it. Set `info->size` first. A stream in device memory is read on
/// the legacy default stream.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_read_info(stream: *const c_void, bytes: usize, info: *mut eddy_info) -> eddy_status {
    guard(|| {
        let read = StreamInfo::read(unsafe { source(stream, bytes, Stream::default()) }?)?;
        let description = eddy_info {
            size: 0,
            format_version: read.version.into(),
            dtype: dtype_code(read.dtype),
            dimensions: read.shape.len() as i32,
            components: read.components.len() as i32,
            shape: per_axis(&read.shape),
            chunk_shape: per_axis(&read.chunk_shape),
            order: if read.fortran_order { EDDY_FORTRAN_ORDER } else { EDDY_C_ORDER },
            has_fill: read.fill.is_some(),
            fill: read.fill.unwrap_or(0.0),
            bound: read.bound.into(),
            max_error: read.max_error(),
            stream_bytes: read.stream_bytes as i64,
            field_bytes: read.field_bytes() as i64,
        };
        unsafe { write_growable(info, description, "info") }
    })
}

/// Reads what a stream records of one component, counted from zero. The range is NaN if it records none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn eddy_read_component_info(
    stream: *const c_void,
    bytes: usize,
    component: i32,
    range: *mut eddy_range,
    max_error: *mut f64,
) -> eddy_status {
    guard(|| {
        let (range, max_error) = unsafe { (output(range, "range")?, output(max_error, "max_error")?) };
        let components = StreamInfo::read(unsafe { source(stream, bytes, Stream::default()) }?)?.components;
        let index = count(component, "component")?;
        require!(index < components.len(), "the stream has only {} components", components.len());
        range.write(components[index].range.into());
        max_error.write(components[index].max_error);
        Ok(())
    })
}
