//! The TOML file that changes a solver's schedule and bounds without recompiling it.

use std::collections::BTreeMap;
use std::path::Path;

use toml::{Table, Value};

use super::directory::at;
use super::registry::Descriptions;
use super::{Description, Settings};
use crate::error::require;
use crate::{Bound, Error, Result};

const DEFAULT_FILE: &str = "eddypack.toml";
const MAX_BYTES: u64 = 1 << 20;

/// The file's name and its text, which rank 0 reads for all.
pub fn read(directory: &Path, settings: &Settings) -> Result<(String, String)> {
    let path = settings.overrides.clone().unwrap_or_else(|| directory.join(DEFAULT_FILE));
    let text = || {
        require!(path.metadata()?.len() <= MAX_BYTES, "a file of overrides has at most 1 MiB");
        Ok::<_, Error>(std::fs::read_to_string(&path)?)
    };
    let is_wanted = settings.overrides.is_some() || path.exists();
    let text = if is_wanted { at(&path, text()) } else { refuse_misnamed(directory).map(|()| String::new()) }?;
    Ok((path.display().to_string(), text))
}

/// Settings under the name that Windows gave them must not go unread for a whole run.
fn refuse_misnamed(directory: &Path) -> Result<()> {
    for entry in std::fs::read_dir(directory).into_iter().flatten().flatten() {
        let name = entry.file_name().to_string_lossy().to_lowercase();
        require!(name.trim_end_matches(".txt") != DEFAULT_FILE, "{}: rename it {DEFAULT_FILE}", entry.path().display());
    }
    Ok(())
}

/// The bounds that the file gives, by the names that it uses.
#[derive(Default)]
pub struct Overrides {
    file: String,
    bounds: BTreeMap<String, Bound>,
}

impl Overrides {
    /// Changes the schedule at once, and keeps the bounds until the fields are known.
    pub fn parse(file: String, text: &str, settings: &mut Settings) -> Result<Self> {
        let mut bounds = BTreeMap::new();
        let mut parse = || {
            let unreadable = |error: toml::de::Error| Error::invalid(format!("{error}Write lines like `name = 1e-3`"));
            let table = text.parse().map_err(unreadable)?;
            for (key, value) in entries(&table)? {
                match key.as_str() {
                    "every_steps" => settings.every_steps = Some(count(&key, value)?).filter(|&n| n != 0),
                    "keep" => settings.keep = Some(count(&key, value)? as usize).filter(|&n| n != 0),
                    "every_seconds" => settings.every_seconds = Some(number(&key, value)?).filter(|&s| s != 0.0),
                    "wall_seconds" => settings.wall_seconds = Some(number(&key, value)?).filter(|&s| s != 0.0),
                    "train" => settings.train = Some(number(&key, value)?).filter(|&share| share != 0.0),
                    "fields" => {
                        for (name, keys) in value.as_table().ok_or_else(|| wrong(&key, "a table", value))? {
                            bounds.insert(name.clone(), bound(keys).map_err(|e| e.context(format!("field `{name}`")))?);
                        }
                    }
                    _ => {
                        return Err(unknown(
                            &key,
                            "every_steps, every_seconds, wall_seconds, keep, train and [fields.NAME]",
                        ));
                    }
                }
            }
            settings.check()
        };
        parse().map_err(|error| error.context(&file))?;
        Ok(Self { file, bounds })
    }

    /// A name stands for the field spelt just so or, failing that, for the only one that differs in case.
    pub fn apply(&self, fields: &mut Descriptions) -> Result<()> {
        let mut changed = Vec::new();
        for (name, &bound) in &self.bounds {
            let is_meant = |field: &&String| field.to_lowercase() == name.to_lowercase();
            let meant: Vec<_> = fields.keys().filter(is_meant).cloned().collect();
            let field = if meant.len() == 1 { meant[0].clone() } else { name.clone() };
            let (file, known) = (&self.file, fields.keys().cloned().collect::<Vec<_>>().join(", "));
            require!(fields.contains_key(&field), "{file}: there is no field `{name}`; the fields are: {known}");
            require!(!changed.contains(&field), "{file}: field `{field}` is given twice");
            let description = Description { bound, ..fields[&field].clone() };
            description.check().map_err(|error| error.context(format!("{file}: field `{name}`")))?;
            fields.insert(field.clone(), description);
            changed.push(field);
        }
        Ok(())
    }
}

/// A table by its keys in lower case, with underscores for hyphens.
fn entries(table: &Table) -> Result<BTreeMap<String, &Value>> {
    let mut entries = BTreeMap::new();
    for (key, value) in table {
        require!(entries.insert(key.to_lowercase().replace('-', "_"), value).is_none(), "`{key}` is given twice");
    }
    Ok(entries)
}

fn bound(keys: &Value) -> Result<Bound> {
    const KEYS: &str = "relative, absolute, pointwise, psnr, ratio and lossless";
    let keys = keys.as_table().ok_or_else(|| wrong("its entry", "a table, such as { relative = 1e-4 }", keys))?;
    let bound = |(key, value): (String, &Value)| match key.as_str() {
        "relative" => number(&key, value).map(Bound::Relative),
        "absolute" => number(&key, value).map(Bound::Absolute),
        "pointwise" => number(&key, value).map(Bound::Pointwise),
        "psnr" => number(&key, value).map(Bound::Psnr),
        "ratio" => number(&key, value).map(Bound::Ratio),
        "lossless" if value.as_bool() == Some(true) => Ok(Bound::Lossless),
        "lossless" => Err(wrong(&key, "true, or left out", value)),
        _ => Err(unknown(&key, &format!("{KEYS}; the schedule goes above the first [table]"))),
    };
    let bounds = entries(keys)?.into_iter().map(bound).collect::<Result<Vec<_>>>()?;
    require!(bounds.len() == 1, "give exactly one of {KEYS}");
    bounds[0].check().map(|()| bounds[0])
}

fn number(key: &str, value: &Value) -> Result<f64> {
    value.as_float().or(value.as_integer().map(|n| n as f64)).ok_or_else(|| wrong(key, "a number", value))
}

fn count(key: &str, value: &Value) -> Result<u64> {
    let whole = number(key, value).ok().filter(|n| *n >= 0.0 && n.fract() == 0.0);
    whole.map(|n| n as u64).ok_or_else(|| wrong(key, "a whole number, zero or more", value))
}

fn wrong(key: &str, wanted: &str, value: &Value) -> Error {
    Error::invalid(format!("{key} must be {wanted}, not the {} {value}", value.type_str()))
}

fn unknown(key: &str, known: &str) -> Error {
    Error::invalid(format!("unknown key `{key}`: the keys here are {known}"))
}
