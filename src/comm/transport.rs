//! What a way of moving bytes between ranks must provide.

use crate::Result;

/// How the ranks' values are combined.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reduction {
    Min,
    Max,
    Sum,
}

#[derive(Clone, Copy, Debug)]
pub enum NumberKind {
    F64,
    I64,
    U64,
}

/// `f64`, `i64` or `u64`.
pub trait Number: bytemuck::Pod {
    #[doc(hidden)]
    const KIND: NumberKind;
}

impl Number for f64 {
    const KIND: NumberKind = NumberKind::F64;
}

impl Number for i64 {
    const KIND: NumberKind = NumberKind::I64;
}

impl Number for u64 {
    const KIND: NumberKind = NumberKind::U64;
}

/// A message to one rank. The tag tells apart messages between the same two ranks.
#[derive(Debug)]
pub struct Outgoing<'a> {
    pub to: usize,
    pub tag: u8,
    pub bytes: &'a [u8],
}

/// Room for a message from one rank.
#[derive(Debug)]
pub struct Incoming<'a> {
    pub from: usize,
    pub tag: u8,
    pub bytes: &'a mut [u8],
}

/// The primitives behind [`super::Comm`]'s methods of the same names.
pub trait Transport: Send {
    fn rank(&self) -> usize;
    fn size(&self) -> usize;
    /// Splits by colour or, without one, by node.
    fn split(&self, colour: Option<usize>) -> Result<Box<dyn Transport>>;
    fn reduce(&self, reduction: Reduction, kind: NumberKind, words: &mut [u64]) -> Result<()>;
    fn broadcast(&self, from: usize, bytes: &mut Vec<u8>) -> Result<()>;
    fn gather(&self, bytes: &[u8]) -> Result<Vec<Vec<u8>>>;
    fn exchange(&self, sends: &[Outgoing], receives: &mut [Incoming], meanwhile: &mut dyn FnMut()) -> Result<()>;
}
