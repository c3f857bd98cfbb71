//! No argument makes the library panic, so this has a log writer do it inside a call of the C ABI.

use std::ffi::{CStr, c_char, c_int};

const EDDY_INTERNAL_ERROR: c_int = 9;

unsafe extern "C" {
    fn eddy_refuse(message: *const c_char) -> c_int;
    fn eddy_last_error() -> *const c_char;
}

#[test]
fn a_panic_becomes_a_status_and_a_message() {
    let writer = || -> std::io::Sink { panic!("index {} out of range", 7) };
    let subscriber = tracing_subscriber::fmt().with_max_level(tracing::Level::DEBUG).with_writer(writer).finish();
    let status = tracing::subscriber::with_default(subscriber, || unsafe { eddy_refuse(c"logged".as_ptr()) });
    assert_eq!(status, EDDY_INTERNAL_ERROR);
    assert_eq!(unsafe { CStr::from_ptr(eddy_last_error()) }, c"internal error in eddypack: index 7 out of range");
}
