//! A node's pieces, found by place, so that restarting many boxes does not try every pair.

use std::collections::HashMap;

use super::manifest::Piece;
use crate::Region;

pub struct Index {
    pieces: Vec<Piece>,
    fields: HashMap<String, Boxes>,
}

/// One field's pieces along its first axis.
#[derive(Default)]
struct Boxes {
    /// Each one's first cell and its place among the pieces, in rising order.
    starts: Vec<(usize, usize)>,
    thickest: usize,
}

impl Index {
    pub fn new(pieces: Vec<Piece>) -> Self {
        let mut fields = HashMap::<_, Boxes>::new();
        for (place, piece) in pieces.iter().enumerate() {
            let Some(region) = &piece.region else { continue };
            let (Some(&start), Some(&extent)) = (region.start.first(), region.shape.first()) else { continue };
            let boxes = fields.entry(piece.name.clone()).or_default();
            boxes.starts.push((start, place));
            boxes.thickest = boxes.thickest.max(extent);
        }
        fields.values_mut().for_each(|boxes| boxes.starts.sort_unstable());
        Self { pieces, fields }
    }

    pub fn all(&self) -> Vec<&Piece> {
        self.pieces.iter().collect()
    }

    /// A field's pieces that have a cell of the region, in the order that they were written.
    pub fn touching(&self, name: &str, region: &Region) -> Vec<&Piece> {
        let Some(Boxes { starts, thickest }) = self.fields.get(name) else { return Vec::new() };
        let before = |cell: usize| starts.partition_point(|&(start, _)| start < cell);
        let near =
            &starts[before(region.start[0].saturating_sub(*thickest))..before(region.start[0] + region.shape[0])];
        let touches = |&place: &usize| self.pieces[place].region.as_ref().is_some_and(|stored| stored.overlaps(region));
        let mut places: Vec<_> = near.iter().map(|&(_, place)| place).filter(touches).collect();
        places.sort_unstable();
        places.into_iter().map(|place| &self.pieces[place]).collect()
    }
}
