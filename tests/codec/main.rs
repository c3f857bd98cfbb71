//! The codecs, through the public interface.

#[path = "../common/mod.rs"]
mod common;

mod bounds;
mod damage;
mod devices;
mod fields;
mod golden;
mod layouts;
mod quality;
mod requests;
mod rewriting;
