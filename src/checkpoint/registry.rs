//! The boxes that this rank has registered, and the ranks' agreement on the fields that they make up.

use std::collections::BTreeMap;

use super::boxes::{FINGERPRINTS, check_tiling, fingerprints};
use super::overrides::Overrides;
use super::tree::Tree;
use super::{Array, Description, Exact, Variable};
use crate::comm::Reduction;
use crate::error::require;
use crate::{Error, Field, Region, Result};

const MAX_NAME_BYTES: usize = 255;

pub type Descriptions = BTreeMap<String, Description>;
/// Each field's description, and the first rank that gave it.
type Claims = BTreeMap<String, (usize, Description)>;

/// A registered box. It holds no address: each call brings the arrays as they are then.
pub struct Slot {
    pub name: String,
    pub region: Region,
    pub description: Description,
    halo: [usize; 3],
}

/// The cells of a slot, during one call.
pub type Held<'s, 'a> = (&'s Slot, Field<'a>);

#[derive(Default)]
pub struct Registry {
    pub slots: Vec<Slot>,
}

pub fn check_name(name: &str) -> Result<()> {
    let is_sound = (1..=MAX_NAME_BYTES).contains(&name.len()) && !name.contains(char::is_control);
    require!(is_sound, "a name has 1 to {MAX_NAME_BYTES} bytes and no control characters, unlike {name:.80?}");
    Ok(())
}

impl Registry {
    pub fn add(&mut self, name: &str, array: &Array, variable: Variable) -> Result<()> {
        check_name(name)?;
        let Variable { global_shape, start, bound, fill, spacing, origin } = variable;
        let description = Description {
            value_type: array.value_type,
            components: array.components,
            shape: if global_shape.is_empty() { array.shape.clone() } else { global_shape },
            bound,
            fill: fill.map(Exact),
            spacing: spacing.map(Exact),
            origin: origin.map(Exact),
        };
        let start = if start.is_empty() { vec![0; array.shape.len()] } else { start };
        let region = Region { start, shape: array.shape.clone() };
        let placed = if array.carrier.is_some() { region.check_within(&description.shape) } else { Ok(()) };
        let hint = "check its start, counted here from 0, its halo and its axis of components";
        let placed = placed.map_err(|error| Error::invalid(format!("{error}: {hint}")));
        description.check().and(placed).map_err(|error| error.context(format!("field `{name}`")))?;
        self.slots.push(Slot { name: name.to_owned(), region, description, halo: array.halo });
        Ok(())
    }

    /// Pairs each array that has cells with its slot.
    pub fn hold<'a>(&self, arrays: &[Array<'a>]) -> Result<Vec<Held<'_, 'a>>> {
        let (registered, given) = (self.slots.len(), arrays.len());
        require!(registered == given, "{registered} array(s) are registered, but {given} were given");
        let cells = |(slot, array)| Slot::interior(slot, array).map(|field| field.map(|field| (slot, field)));
        self.slots.iter().zip(arrays).map(cells).filter_map(Result::transpose).collect()
    }

    /// Collective. Gives every field that any rank has registered, once all describe it alike and their boxes tile it.
    pub fn agree(&self, tree: &Tree, overrides: &Overrides) -> Result<Descriptions> {
        let mut fields = self.descriptions(tree)?;
        let (world, mut sums) = (&tree.world, vec![[0u64; FINGERPRINTS]; fields.len()]);
        for (sums, (name, field)) in sums.iter_mut().zip(&fields) {
            for prints in self.boxes(name).map(|region| fingerprints(region, &field.shape)) {
                *sums = std::array::from_fn(|index| sums[index].wrapping_add(prints[index]));
            }
        }
        world.reduce(Reduction::Sum, sums.as_flattened_mut())?;
        for (sums, (name, field)) in sums.iter().zip(&fields) {
            let grid = Region::whole(&field.shape);
            if sums.contains(&fingerprints(&grid, &field.shape)[0]) {
                continue;
            }
            // Only a mistake, or faces that some neighbours share and others do not, bring every box to rank 0.
            let own: Vec<_> = self.boxes(name).map(|region| (world.rank(), region.clone())).collect();
            let all = world.gather(&own);
            let checked = world.on_root(|| check_tiling(&grid, &all?.iter().flatten().collect::<Vec<_>>()));
            checked.map_err(|error| error.context(format!("field `{name}`")))?;
        }
        overrides.apply(&mut fields).map(|()| fields)
    }

    fn descriptions(&self, tree: &Tree) -> Result<Descriptions> {
        let claim = |slot: &Slot| Claims::from([(slot.name.clone(), (tree.world.rank(), slot.description.clone()))]);
        let own = tree.world.agree(self.slots.iter().map(claim).try_fold(Claims::new(), merge))?;
        let all = tree.merge(own, merge);
        tree.world.on_root(|| Ok(all?.into_iter().map(|(name, (_, field))| (name, field)).collect()))
    }

    fn boxes(&self, name: &str) -> impl Iterator<Item = &Region> {
        self.slots.iter().filter(move |slot| slot.name == name).map(|slot| &slot.region).filter(|r| r.cells() > 0)
    }
}

fn merge(mut claims: Claims, more: Claims) -> Result<Claims> {
    for (name, (rank, field)) in more {
        let (first, known) = claims.entry(name.clone()).or_insert((rank, field.clone()));
        if *known != field {
            let aspects = |d: &Description| {
                let (spacing, origin) = (d.spacing.map(|x| x.0), d.origin.map(|x| x.0));
                let placement = format!("spacing {spacing:?} and origin {origin:?}");
                [d.form(), format!("bound {:?}", d.bound), placement, format!("fill {:?}", d.fill.map(|x| x.0))]
            };
            let (a, b) = aspects(known).into_iter().zip(aspects(&field)).find(|(a, b)| a != b).unwrap_or_default();
            let message =
                format!("ranks disagree on field `{name}`: rank {first} gives {a}, but rank {rank} gives {b}");
            return Err(Error::invalid(message));
        }
    }
    Ok(claims)
}

impl Slot {
    /// The array may come with or without the ghost cells that it was registered with.
    fn interior<'a>(&self, array: &Array<'a>) -> Result<Option<Field<'a>>> {
        let (Description { value_type, components, .. }, shape) = (&self.description, &self.region.shape);
        let halo = &self.halo[..shape.len()];
        let is_inner = array.shape == *shape || array.halo != [0; 3];
        let inner = if is_inner { Some(array.clone()) } else { array.without_halo(halo).ok() };
        let fits = |a: &Array| (a.value_type, a.components, &a.shape) == (*value_type, *components, shape);
        inner.filter(fits).map(|inner| inner.carrier).ok_or_else(|| {
            Error::invalid(format!(
                "field `{}` was registered as {components} component(s) of {value_type} with shape {shape:?} and halo \
                 {halo:?}, but the array in its place has {} of {} with shape {:?}",
                self.name, array.components, array.value_type, array.shape
            ))
        })
    }
}
