//! Files of one time level, or of two along a leading axis.

use std::path::Path;

use eddypack::device::Gpu;
use eddypack::{Element, Error, Field, FieldMut, Result};
use ndarray::{ArrayViewMutD, Axis, IxDyn, ShapeBuilder};

use crate::cli::array::{Array, Form};
use crate::cli::array_file::{self, ArrayFormat};
use crate::cli::files::about;
use crate::cli::report::extents;

/// Writable copies of a file's levels.
pub struct Levels(pub Vec<Array>);

/// A host array whose values `fill` writes, by the axes that NumPy would show.
fn built<T: Element>(form: Form, fill: impl FnOnce(ArrayViewMutD<T>)) -> Result<Array> {
    let shape = IxDyn(&form.extents).set_f(form.fortran_order);
    Array::filled(form, |values| fill(ArrayViewMutD::from_shape(shape, values).expect("as many values as cells")))
}

fn split<T: Element>(whole: &Array, form: &Form, count: usize) -> Result<Vec<Array>> {
    let all = whole.values::<T>();
    let level = |index| if count == 1 { all.view() } else { all.index_axis(Axis(0), index) };
    (0..count).map(|index| built(form.clone(), |mut values| values.assign(&level(index)))).collect()
}

fn stack<T: Element>(levels: &[Array]) -> Result<Array> {
    let form = levels[0].form();
    built::<T>(Form { extents: [&[levels.len()], &form.extents[..]].concat(), ..form.clone() }, |mut whole| {
        whole.outer_iter_mut().zip(levels).for_each(|(mut values, level)| values.assign(&level.values::<T>()));
    })
}

impl Levels {
    /// An array of five axes has two levels whatever `two` says.
    pub fn read(format: &ArrayFormat, path: &Path, two: bool) -> Result<Self> {
        let whole = format.read_any(path)?;
        about(path, || {
            let all = &whole.form().extents;
            let count = if two || all.len() == 5 { 2 } else { 1 };
            if count == 2 && all.first() != Some(&2) {
                let shape = extents(all);
                return Err(Error::invalid(format!("two time levels need a leading axis of two, not shape {shape}")));
            }
            let form = format.form(whole.form(), &all[count - 1..])?;
            let levels = Self(form.dtype.pick(split::<f32> as fn(&_, &_, _) -> _, split::<f64>)(&whole, &form, count)?);
            levels.fields().map(drop).map(|()| levels)
        })
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        match &self.0[..] {
            [only] => array_file::write(path, only),
            both => {
                array_file::write(path, &both[0].form().dtype.pick(stack::<f32> as fn(&_) -> _, stack::<f64>)(both)?)
            }
        }
    }

    /// Moves the levels to a GPU, or with None to the host.
    pub fn on(self, gpu: Option<&Gpu>) -> Result<Self> {
        self.0.into_iter().map(|level| level.on(gpu)).collect::<Result<_>>().map(Self)
    }

    /// Room for as many levels of the same form.
    pub fn like(&self, gpu: Option<&Gpu>) -> Result<Self> {
        self.0.iter().map(|level| Array::allocate(level.form().clone(), gpu)).collect::<Result<_>>().map(Self)
    }

    pub fn fields(&self) -> Result<Vec<Field<'_>>> {
        self.0.iter().map(Array::field).collect()
    }

    pub fn fields_mut(&mut self) -> Result<Vec<FieldMut<'_>>> {
        self.0.iter_mut().map(Array::field_mut).collect()
    }

    /// The share of the first level's values that are not NaN. The levels must be on the host.
    pub fn known_share(&self) -> f64 {
        fn share<T: Element>(level: &Array) -> f64 {
            let values = level.values::<T>();
            values.iter().filter(|&&value| !value.into().is_nan()).count() as f64 / values.len() as f64
        }
        self.0[0].form().dtype.pick(share::<f32> as fn(&_) -> _, share::<f64>)(&self.0[0])
    }
}
