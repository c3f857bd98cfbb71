//! Ranks as threads of one process. A group of one is how everything runs without MPI.

use std::any::Any;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use super::transport::{Incoming, NumberKind, Outgoing, Reduction, Transport};
use crate::error::require;
use crate::{Error, ErrorKind, Result};

pub struct Member {
    group: Arc<Group>,
    rank: usize,
    node: usize,
}

struct Group {
    size: usize,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// What the ranks have brought to the collective that is under way.
    arrived: BTreeMap<usize, Box<dyn Any + Send>>,
    /// How many collectives have finished, and the last one's result.
    finished: u64,
    result: Option<Arc<dyn Any + Send + Sync>>,
    /// Messages by sender, receiver and tag.
    mail: HashMap<(usize, usize, u8), VecDeque<Vec<u8>>>,
    departed: Vec<usize>,
}

pub fn group(ranks: usize, ranks_per_node: usize) -> Vec<Member> {
    let group = Group::new(ranks);
    (0..ranks).map(|rank| Member { group: group.clone(), rank, node: rank / ranks_per_node }).collect()
}

impl Group {
    fn new(size: usize) -> Arc<Self> {
        Arc::new(Self { size, state: Mutex::default(), changed: Condvar::new() })
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn wait_while(&self, pending: impl FnMut(&mut State) -> bool) -> MutexGuard<'_, State> {
        self.changed.wait_while(self.lock(), pending).unwrap_or_else(PoisonError::into_inner)
    }
}

impl Member {
    /// Waits for every rank's input. The last to arrive combines them, and all share the result.
    fn meet<I: Any + Send, R: Any + Send + Sync>(&self, input: I, combine: impl FnOnce(Vec<I>) -> R) -> Result<Arc<R>> {
        let mut state = self.group.lock();
        let round = state.finished;
        state.arrived.insert(self.rank, Box::new(input));
        if state.arrived.len() == self.group.size {
            let inputs = std::mem::take(&mut state.arrived).into_values().map(|i| i.downcast().ok().map(|i| *i));
            state.result = inputs.collect::<Option<_>>().map(|inputs| Arc::new(combine(inputs)) as _);
            state.finished += 1;
            self.group.changed.notify_all();
        }
        drop(state);
        let state = self.group.wait_while(|state| state.finished == round && state.departed.is_empty());
        if state.finished == round {
            return Err(has_left(state.departed[0]));
        }
        let result = state.result.clone().and_then(|result| result.downcast().ok());
        result.ok_or_else(|| Error::new(ErrorKind::Mpi, "the ranks made different collective calls"))
    }
}

impl Transport for Member {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.group.size
    }

    fn split(&self, colour: Option<usize>) -> Result<Box<dyn Transport>> {
        let colour = colour.unwrap_or(self.node);
        let groups = self.meet(colour, |colours| {
            let mut members = HashMap::<_, Vec<_>>::new();
            colours.into_iter().enumerate().for_each(|(rank, colour)| members.entry(colour).or_default().push(rank));
            members
                .into_iter()
                .map(|(colour, ranks)| (colour, (Group::new(ranks.len()), ranks)))
                .collect::<HashMap<_, _>>()
        })?;
        let (group, ranks) = &groups[&colour];
        Ok(Box::new(Self { group: group.clone(), rank: ranks.partition_point(|&r| r < self.rank), node: self.node }))
    }

    fn reduce(&self, reduction: Reduction, kind: NumberKind, words: &mut [u64]) -> Result<()> {
        let reduced = self.meet(words.to_vec(), |inputs| {
            let pairwise =
                |a: Vec<u64>, b: Vec<u64>| a.iter().zip(b).map(|(&a, b)| combine(reduction, kind, a, b)).collect();
            inputs.into_iter().reduce(pairwise).unwrap_or_default()
        })?;
        require!(reduced.len() == words.len(), "the ranks reduce different numbers of values");
        words.copy_from_slice(&reduced);
        Ok(())
    }

    fn broadcast(&self, from: usize, bytes: &mut Vec<u8>) -> Result<()> {
        *bytes = self.meet(std::mem::take(bytes), |mut inputs| inputs.swap_remove(from))?.to_vec();
        Ok(())
    }

    fn gather(&self, bytes: &[u8]) -> Result<Vec<Vec<u8>>> {
        let parts = self.meet(bytes.to_vec(), |inputs| inputs)?;
        Ok(if self.rank == 0 { parts.to_vec() } else { Vec::new() })
    }

    fn exchange(&self, sends: &[Outgoing], receives: &mut [Incoming], meanwhile: &mut dyn FnMut()) -> Result<()> {
        for send in sends {
            self.group.lock().mail.entry((self.rank, send.to, send.tag)).or_default().push_back(send.bytes.to_vec());
        }
        self.group.changed.notify_all();
        meanwhile();
        for Incoming { from, tag, bytes } in receives {
            let mut message = None;
            drop(self.group.wait_while(|state| {
                message = state.mail.get_mut(&(*from, self.rank, *tag)).and_then(VecDeque::pop_front);
                message.is_none() && *from != self.rank && !state.departed.contains(from)
            }));
            let message = message.ok_or_else(|| has_left(*from))?;
            require!(message.len() == bytes.len(), "rank {from} sent {} bytes, not {}", message.len(), bytes.len());
            bytes.copy_from_slice(&message);
        }
        Ok(())
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.group.lock().departed.push(self.rank);
        self.group.changed.notify_all();
    }
}

fn has_left(rank: usize) -> Error {
    Error::new(ErrorKind::Mpi, format!("rank {rank} has left without making the matching call"))
}

fn combine(reduction: Reduction, kind: NumberKind, a: u64, b: u64) -> u64 {
    let a_is_less = match kind {
        NumberKind::F64 => f64::from_bits(a) < f64::from_bits(b),
        NumberKind::I64 => (a as i64) < b as i64,
        NumberKind::U64 => a < b,
    };
    match (reduction, kind) {
        (Reduction::Sum, NumberKind::F64) => (f64::from_bits(a) + f64::from_bits(b)).to_bits(),
        (Reduction::Sum, _) => a.wrapping_add(b),
        _ if a_is_less == (reduction == Reduction::Min) => a,
        _ => b,
    }
}
