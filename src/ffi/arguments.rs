//! The only place that dereferences a caller's pointers. `name` is the argument's name in the header.

use std::ffi::{CStr, c_char, c_void};
use std::mem::MaybeUninit;
use std::path::Path;
use std::sync::{Mutex, MutexGuard};

use bytemuck::Zeroable;

use super::status::{eddy_status, guard};
use crate::error::require;
use crate::{Error, ErrorKind, Result};

/// No growable struct will come near this, so a larger `size` was never set.
const MAX_STRUCT_BYTES: usize = 4096;

fn null(name: &str) -> Error {
    Error::invalid(format!("`{name}` is null"))
}

pub(super) unsafe fn input<'a, T>(pointer: *const T, name: &str) -> Result<&'a T> {
    unsafe { pointer.as_ref() }.ok_or_else(|| null(name))
}

/// Take this before the work and write it after, so that a null output fails with nothing done.
pub(super) unsafe fn output<'a, T>(pointer: *mut T, name: &str) -> Result<&'a mut MaybeUninit<T>> {
    unsafe { pointer.cast::<MaybeUninit<T>>().as_mut() }.ok_or_else(|| null(name))
}

/// As [`output`], for `count` host values.
pub(super) unsafe fn outputs<'a, T>(pointer: *mut T, count: usize, name: &str) -> Result<&'a mut [MaybeUninit<T>]> {
    unsafe { output(pointer, name).map(|_| std::slice::from_raw_parts_mut(pointer.cast(), count)) }
}

/// Host values. The pointer may be null if there are none.
pub(super) unsafe fn slice<'a, T>(pointer: *const T, count: usize, name: &str) -> Result<&'a [T]> {
    if count == 0 {
        return Ok(&[]);
    }
    require!(count <= isize::MAX as usize / size_of::<T>(), "`{name}` cannot have {count} entries");
    unsafe { input(pointer, name).map(|_| std::slice::from_raw_parts(pointer, count)) }
}

pub(super) unsafe fn optional_text<'a>(pointer: *const c_char, name: &str) -> Result<Option<&'a str>> {
    let text = (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) }.to_str());
    text.transpose().map_err(|_| Error::invalid(format!("`{name}` is not UTF-8")))
}

pub(super) unsafe fn text<'a>(pointer: *const c_char, name: &str) -> Result<&'a str> {
    unsafe { optional_text(pointer, name) }?.ok_or_else(|| null(name))
}

pub(super) unsafe fn path_at<'a>(path: *const c_char) -> Result<&'a Path> {
    unsafe { text(path, "path") }.map(Path::new)
}

/// Copies bytes to the caller, and sets their length also if they do not fit.
pub(super) unsafe fn hand_over(found: &[u8], to: *mut c_void, capacity: usize, bytes: *mut usize) -> Result<()> {
    let needed = *unsafe { output(bytes, "bytes") }?.write(found.len());
    if needed > capacity {
        let message = format!("{needed} bytes do not fit in a buffer of {capacity}");
        return Err(Error::new(ErrorKind::BufferTooSmall { needed }, message));
    }
    if needed > 0 {
        unsafe { outputs(to.cast::<u8>(), needed, "data") }?.iter_mut().zip(found).for_each(|(to, &b)| _ = to.write(b));
    }
    Ok(())
}

/// Counts are signed in the ABI, so that Fortran can pass them and a negative one is caught.
pub(super) fn count(value: impl Into<i64>, name: &str) -> Result<usize> {
    let value = value.into();
    usize::try_from(value).map_err(|_| Error::invalid(format!("`{name}` must not be negative, but it is {value}")))
}

pub(super) fn counts(values: &[i64], name: &str) -> Result<Vec<usize>> {
    values.iter().map(|&value| count(value, name)).collect()
}

/// The `size` at the start of a growable struct.
unsafe fn struct_size<T>(pointer: *const T, name: &str) -> Result<usize> {
    let size = *unsafe { input(pointer.cast::<usize>(), name) }?;
    require!(
        (size_of::<usize>()..=MAX_STRUCT_BYTES).contains(&size) && size % align_of::<T>() == 0,
        "`{name}->size` is {size}: set it to the struct's sizeof"
    );
    Ok(size)
}

/// Reads a struct that starts with its `size`, from a caller built against an older or newer header. Members that
/// the caller lacks are zero, and null is all zeros. `T` must not end in padding, which a later member could take.
pub(super) unsafe fn growable<T: Zeroable>(pointer: *const T, name: &str) -> Result<T> {
    let mut value = T::zeroed();
    if !pointer.is_null() {
        let size = unsafe { struct_size(pointer, name) }?;
        let known = size.min(size_of::<T>());
        let newer = unsafe { slice(pointer.cast::<u8>().add(known), size - known, name) }?;
        require!(newer.iter().all(|&byte| byte == 0), "`{name}` sets a member that needs a newer release of eddypack");
        unsafe { pointer.cast::<u8>().copy_to_nonoverlapping((&raw mut value).cast(), known) };
    }
    Ok(value)
}

/// Writes as much of a growable struct as the caller has room for, and leaves its `size` alone.
pub(super) unsafe fn write_growable<T>(pointer: *mut T, value: T, name: &str) -> Result<()> {
    let size = unsafe { struct_size(pointer, name) }?;
    unsafe {
        pointer.cast::<u8>().write_bytes(0, size);
        pointer.cast::<u8>().copy_from_nonoverlapping((&raw const value).cast(), size.min(size_of::<T>()));
        pointer.cast::<usize>().write(size);
    }
    Ok(())
}

/// The entry point of an `eddy_*_create`.
pub(super) unsafe fn create<T>(handle: *mut *mut T, name: &str, make: impl FnOnce() -> Result<T>) -> eddy_status {
    guard(|| {
        unsafe { output(handle, name) }?.write(Box::into_raw(Box::new(make()?)));
        Ok(())
    })
}

/// The entry point of an `eddy_*_destroy`. Null is accepted.
pub(super) unsafe fn destroy<T>(handle: *mut T) -> eddy_status {
    guard(|| {
        drop((!handle.is_null()).then(|| unsafe { Box::from_raw(handle) }));
        Ok(())
    })
}

/// Waits for a handle's turn.
pub(super) fn lock<T>(state: &Mutex<T>) -> Result<MutexGuard<'_, T>> {
    state.lock().map_err(|_| Error::new(ErrorKind::Internal, "an earlier internal error left this handle unusable"))
}
