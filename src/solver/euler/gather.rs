//! Brings the whole flow to one rank.

use super::Euler;
use super::ghosted::Ghosted;
use super::partition::Partition;
use crate::comm::{Incoming, Outgoing};
use crate::device::zeroed;
use crate::{Device, Error, Field, FieldMut, Layout, Region, Result};

impl Euler {
    /// Writes density, u, v, w and pressure of the whole grid into the field that rank 0 gives.
    pub fn gather_primitive(&mut self, mut whole: Option<&mut FieldMut>) -> Result<()> {
        let (domain, dtype, rank, ranks) = (self.setup.domain, self.setup.dtype, self.comm.rank(), self.comm.size());
        let senders = if rank == 0 { 0..ranks } else { rank..rank + 1 };
        let blocks = senders.map(|from| Ok((from, Partition::new(&domain, from, ranks)?.block)));
        let blocks = blocks.collect::<Result<Vec<_>>>()?;
        let prepared = self.primitive().map(drop).and_then(|()| {
            if self.setup.device == Device::Cpu {
                // Fresh pages take no memory until they are written, which makes room for the whole field.
                self.arrays[1] = Ghosted::new(self.processor(), dtype, self.partition.block.shape)?;
            }
            if rank == 0 {
                let whole = whole.as_ref().ok_or_else(|| Error::invalid("rank 0 must give a field to gather into"))?;
                super::check_state(whole.view(), &domain.shape, dtype)?;
            }
            zeroed::<f64>(blocks.iter().map(|(_, block)| 5 * block.shape[1] * block.shape[2]).fold(0, usize::max))
        });
        let (mut buffer, mut outcome) = (self.comm.agree(prepared)?, Ok(()));

        // A plane at a time keeps messages and the buffer small. A failed copy must not stop the messages.
        for (from, block, x) in blocks.iter().flat_map(|&(from, b)| (0..b.shape[0]).map(move |x| (from, b, x))) {
            let shape = [1, block.shape[1], block.shape[2]];
            let layout = Layout::c_order(dtype, &shape)?;
            let bytes = &mut bytemuck::cast_slice_mut(&mut buffer)[..5 * layout.cells() * dtype.size()];
            // SAFETY: the bytes hold the plane, and each field is used at once.
            let plane = |bytes: &mut [u8]| unsafe {
                Field::from_strided(layout, bytes.as_mut_ptr(), 5, layout.cells() as isize)
                    .map(|f| FieldMut::from_field(f))
            };
            if from == rank {
                let own = self.arrays[2].field().region(&Region::new(&[x, 0, 0], &shape));
                outcome = outcome.and_then(|()| self.processor().copy_field(&own?, &mut plane(bytes)?));
            } else {
                self.comm.exchange(&[], &mut [Incoming { from, tag: 0, bytes }], || ())?;
            }
            match whole.as_mut().filter(|_| rank == 0) {
                Some(whole) => {
                    let place = Region::new(&[block.start[0] + x, block.start[1], block.start[2]], &shape);
                    let processor = self.processor();
                    outcome =
                        outcome.and_then(|()| processor.copy_field(plane(bytes)?.view(), &mut whole.region(&place)?));
                }
                None => self.comm.exchange(&[Outgoing { to: 0, tag: 0, bytes }], &mut [], || ())?,
            }
        }
        self.comm.agree(outcome)
    }
}
