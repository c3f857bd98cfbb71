//! Reading and writing chosen cells of the caller's fields, where they lie. The kernels' twins are in `cuda/sparse.cu`.

use std::ffi::CStr;

use super::team::{Block, Team};
use super::work::{Address, Array, Task, Worker};
use crate::device::View;
use crate::device::cuda::{Module, module};
use crate::error::require;
use crate::{Dtype, Field, Result};

static KERNELS: Module = module!("sparse");
const HAS_NAN: u8 = 1;
const HAS_NUMBER: u8 = 2;

/// Up to five components of a field.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Group {
    view: View,
    block: Block,
    components: u32,
    double: u32,
}

/// A group at the first time level and, if there is one, at the second with the time between them.
pub type Levels = (Group, Option<(Group, f64)>);

impl Group {
    pub fn all(field: &Field, block: Block) -> Vec<Self> {
        let strides = [0, 1, 2].map(|axis| field.layout().strides().get(axis).copied().unwrap_or(0));
        let group = |first| Self {
            view: View { strides, ..View::of(field, first) },
            block: Block { start: [0; 3], ..block },
            components: (field.components() - first).min(5) as u32,
            double: (field.dtype() == Dtype::F64).into(),
        };
        (0..field.components()).step_by(5).map(group).collect()
    }

    pub fn first_component(self) -> Self {
        Self { components: 1, ..self }
    }

    #[inline(always)]
    unsafe fn read(&self, cell: u32) -> [f64; 5] {
        let (at, mut values) = (self.block.position(cell).map(|i| i as isize), [0.0; 5]);
        for (c, value) in values[..self.components as usize].iter_mut().enumerate() {
            *value =
                unsafe { if self.double != 0 { *self.view.at(c, at) } else { (*self.view.at::<f32>(c, at)).into() } };
        }
        values
    }

    #[inline(always)]
    pub unsafe fn write(&self, cell: u32, values: [f64; 5]) {
        let at = self.block.position(cell).map(|i| i as isize);
        for (c, &value) in values[..self.components as usize].iter().enumerate() {
            unsafe { if self.double != 0 { *self.view.at(c, at) = value } else { *self.view.at(c, at) = value as f32 } }
        }
    }

    /// Brings some cells' values to the host.
    pub fn gather(self, worker: &Worker, cells: &Array<u32>) -> Result<Vec<[f64; 5]>> {
        let values = worker.array(cells.len())?;
        // SAFETY: a `Group` is only used during the call that borrows its field, and lists hold cells of the block.
        unsafe {
            worker.each(cells.len(), Move { group: self, cells: cells.at(), values: values.at(), step: 1, write: 0 })?
        };
        values.to_vec()
    }

    /// Writes a value for each of the cells, or one for them all. The field must be writable.
    pub fn scatter(self, worker: &Worker, cells: &Array<u32>, values: &[[f64; 5]]) -> Result<()> {
        assert!(values.len() == 1 || values.len() == cells.len());
        let (step, values) = ((values.len() > 1).into(), worker.upload(values)?);
        // SAFETY: as in `gather`.
        unsafe {
            worker.each(cells.len(), Move { group: self, cells: cells.at(), values: values.at(), step, write: 1 })
        }
    }
}

#[repr(C)]
struct Move {
    group: Group,
    cells: Address<u32>,
    values: Address<[f64; 5]>,
    step: u32,
    write: u32,
}

impl Task for Move {
    const KERNEL: (&Module, &CStr) = (&KERNELS, c"move_cells");

    #[inline(always)]
    unsafe fn at(&self, index: usize) {
        let (cell, place) = (unsafe { self.cells.read(index) }, index * self.step as usize);
        match self.write {
            0 => unsafe { *self.values.get(place) = self.group.read(cell) },
            _ => unsafe { self.group.write(cell, self.values.read(place)) },
        }
    }
}

#[repr(C)]
struct Mark {
    group: Group,
    marks: Address<u8>,
}

impl Task for Mark {
    const KERNEL: (&Module, &CStr) = (&KERNELS, c"mark_cells");

    #[inline(always)]
    unsafe fn at(&self, cell: usize) {
        for value in &unsafe { self.group.read(cell as u32) }[..self.group.components as usize] {
            unsafe { *self.marks.get(cell) |= if value.is_nan() { HAS_NAN } else { HAS_NUMBER } };
        }
    }
}

/// The numbers of a block's cells, in order.
#[derive(Clone)]
pub struct Mask {
    pub known: Vec<u32>,
    pub unknown: Vec<u32>,
}

impl Mask {
    pub fn new(cells: usize, kept: impl Iterator<Item = bool>) -> Result<Self> {
        let (mut known, mut unknown) = (crate::device::zeroed(cells)?, crate::device::zeroed(cells)?);
        let mut count = 0;
        // Without a branch, which a random mask would defeat.
        for (cell, kept) in kept.enumerate() {
            (known[count], unknown[cell - count]) = (cell as u32, cell as u32);
            count += usize::from(kept);
        }
        known.truncate(count);
        unknown.truncate(cells - count);
        Ok(Self { known, unknown })
    }

    /// A cell is unknown if it is NaN in every group.
    pub fn find<'a>(worker: &Worker, team: &Team, groups: impl IntoIterator<Item = &'a Group>) -> Result<Self> {
        let marks = worker.zeros::<u8>(team.own.cells())?;
        for &group in groups {
            // SAFETY: there is a mark for each of the group's cells.
            unsafe { worker.each(marks.len(), Mark { group, marks: marks.at() })? };
        }
        let marks = marks.to_vec()?;
        require!(
            !marks.contains(&(HAS_NAN | HAS_NUMBER)),
            "cell {:?} is NaN in only some of its components or time levels: a cell must be known in all or in none",
            team.own.position(marks.iter().take_while(|&&mark| mark != HAS_NAN | HAS_NUMBER).count() as u32)
        );
        Self::new(marks.len(), marks.iter().map(|&mark| mark == HAS_NUMBER))
    }
}
