//! Ranks grouped by node, so that no rank hears from more than its own node and one rank of each other.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Result;
use crate::comm::Comm;

pub struct Tree {
    pub world: Comm,
    pub node: Comm,
    /// The first rank of each node. The other ranks' group is never used.
    leaders: Comm,
    /// This node's place among the nodes.
    pub node_index: usize,
}

impl Tree {
    pub fn new(comm: &Comm) -> Result<Self> {
        let world = comm.duplicate()?;
        let node = world.node()?;
        let leaders = world.split(usize::from(!node.is_root()))?;
        let node_index = node.on_root(|| Ok(leaders.rank()))?;
        Ok(Self { world, node, leaders, node_index })
    }

    /// Gives rank 0 the value of each node's first rank, in order, and the others an empty list.
    pub fn gather_leaders<T: Serialize + DeserializeOwned>(&self, value: &T) -> Result<Vec<T>> {
        if self.node.is_root() { self.leaders.gather(value) } else { Ok(Vec::new()) }
    }

    /// Merges the ranks' values, first within each node. Only rank 0 gets the result.
    pub fn merge<T>(&self, value: T, merge: impl Fn(T, T) -> Result<T>) -> Result<T>
    where
        T: Serialize + DeserializeOwned + Default,
    {
        let of_node = self.node.gather(&value).and_then(|values| values.into_iter().try_fold(T::default(), &merge));
        self.gather_leaders(&of_node)?.into_iter().try_fold(T::default(), |merged, next| merge(merged, next?))
    }
}
