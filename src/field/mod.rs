//! Strided views of a solver's arrays, in host or device memory.

mod element;
mod layout;
mod view;

pub use element::{Dtype, Element};
pub use layout::{Layout, MAX_COMPONENTS, MAX_VALUES, Region};
pub use view::{Field, FieldMut};
