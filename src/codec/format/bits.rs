//! Bit-level coding of a stream's directory. One description of each structure both writes and reads it:
//! every method takes the value to write, and returns the value that was written or read.

use bitstream_io::{BitRead, BitReader, BitWrite, BitWriter, LittleEndian};

use crate::{Error, Result};

pub enum Bits<'a> {
    Writing(BitWriter<&'a mut Vec<u8>, LittleEndian>),
    Reading(BitReader<&'a [u8], LittleEndian>),
}

pub fn malformed(what: &str) -> Error {
    Error::corrupt(format!("the stream is damaged: {what}"))
}

/// Fails unless something that a stream says is possible.
pub fn expect(possible: bool, what: &str) -> Result<()> {
    if possible { Ok(()) } else { Err(malformed(what)) }
}

/// The length of [`Bits::golomb`]'s code.
pub fn golomb_bits(value: u64, order: u32) -> u32 {
    2 * ((value >> order) + 1).ilog2() + 1 + order
}

impl<'a> Bits<'a> {
    pub fn write(describe: impl FnOnce(&mut Bits) -> Result<()>) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let mut bits = Bits::Writing(BitWriter::new(&mut bytes));
        describe(&mut bits)?;
        // Pushes out the last partial byte.
        bits.fixed(0, 7)?;
        Ok(bytes)
    }

    pub fn reader(bytes: &'a [u8]) -> Self {
        Self::Reading(BitReader::new(bytes))
    }

    pub fn fixed(&mut self, value: u64, count: u32) -> Result<u64> {
        match self {
            Self::Writing(writer) => {
                let value = if count < 64 { value & ((1 << count) - 1) } else { value };
                Ok(writer.write_var(count, value).map(|()| value)?)
            }
            Self::Reading(reader) => reader.read_var(count).map_err(|_| malformed("its directory ends too soon")),
        }
    }

    pub fn flag(&mut self, value: bool) -> Result<bool> {
        Ok(self.fixed(value.into(), 1)? == 1)
    }

    pub fn double(&mut self, value: f64) -> Result<f64> {
        self.fixed(value.to_bits(), 64).map(f64::from_bits)
    }

    /// An exponential Golomb code, for values below 2^56.
    pub fn golomb(&mut self, value: u64, order: u32) -> Result<u64> {
        let high = (value >> order) + 1;
        let mut length = 0;
        while !self.flag(length == high.ilog2())? {
            length += 1;
            expect(length + order <= 56, "a number is too long")?;
        }
        let high = 1 << length | self.fixed(high, length)?;
        Ok((high - 1) << order | self.fixed(value, order)?)
    }

    /// A count of at most `most`.
    pub fn count(&mut self, value: usize, most: usize) -> Result<usize> {
        let value = self.golomb(value as u64, 0)? as usize;
        expect(value <= most, "a count is too large").map(|()| value)
    }

    pub fn adaptive(&mut self, value: u32, history: &mut History) -> Result<u32> {
        let value = self.golomb(value.into(), history.order())?;
        let value = u32::try_from(value).map_err(|_| malformed("a number is too large"))?;
        history.add(value);
        Ok(value)
    }

    pub fn signed(&mut self, value: i32, history: &mut History) -> Result<i32> {
        self.adaptive(zigzag(value), history).map(unzigzag)
    }

    /// A list of at most `most` items. It grows as it is read, so a false length cannot claim memory.
    pub fn list<T: Default>(
        &mut self,
        items: &mut Vec<T>,
        most: usize,
        item: impl FnMut(&mut Self, &mut T) -> Result<()>,
    ) -> Result<()> {
        let length = self.count(items.len(), most)?;
        self.items(items, length, item)
    }

    /// A list whose length is known.
    pub fn items<T: Default>(
        &mut self,
        items: &mut Vec<T>,
        length: usize,
        mut item: impl FnMut(&mut Self, &mut T) -> Result<()>,
    ) -> Result<()> {
        (0..length).try_for_each(|index| {
            if index == items.len() {
                items.push(T::default());
            }
            item(self, &mut items[index])
        })
    }
}

/// A running mean of the lengths of recent numbers, in sixteenths of a bit, which picks their code.
#[derive(Clone, Copy, Default)]
pub struct History(u32);

impl History {
    /// Expects numbers of about this many bits.
    pub fn expecting(bits: u32) -> Self {
        Self(16 * bits)
    }

    fn order(self) -> u32 {
        self.0.saturating_sub(6) / 16
    }

    fn add(&mut self, value: u32) {
        self.0 = (3 * self.0 + 16 * (32 - value.leading_zeros())) / 4;
    }

    /// The bits that [`Bits::signed`] would spend on these.
    pub fn cost(mut self, values: impl IntoIterator<Item = i32>) -> u32 {
        let bits = values.into_iter().map(zigzag).map(|value| {
            let bits = golomb_bits(value.into(), self.order());
            self.add(value);
            bits
        });
        bits.sum()
    }
}

/// Orders integers as 0, 1, -1, 2, -2 and so on.
fn zigzag(value: i32) -> u32 {
    let negated = value.wrapping_neg();
    (negated << 1 ^ negated >> 31) as u32
}

fn unzigzag(code: u32) -> i32 {
    ((code >> 1) as i32 ^ -((code & 1) as i32)).wrapping_neg()
}
