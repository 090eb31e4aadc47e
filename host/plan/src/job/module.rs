//! Reads a step's module, with its config and what it is allowed.

use std::collections::BTreeMap;
use std::path::PathBuf;

use wasmill_api::config::{Checked, Name, Node, Place, Table, is_variable_name};
use wasmill_api::{Text, quoted};

use super::keys;
use crate::{Limits, ModuleSpec};

const MAX_GRANTS: usize = 256;

pub(crate) struct DeclaredModule {
    pub spec: ModuleSpec,
    /// The module's path, which stands for the module in messages.
    pub path: Name,
    /// The only columns that it may see.
    pub reads: Option<Vec<Name>>,
    pub reads_place: Place,
}

pub(super) fn read(step: Table) -> Checked<DeclaredModule> {
    let path = step.need("module")?.name()?;
    let config = step.read("config", config)?;
    let spec = ModuleSpec {
        path: PathBuf::from(&path.text),
        sha256: step.read("sha256", sha256)?,
        config: config.unwrap_or_else(|| serde_json::Map::new().into()),
        limits: step.read("limits", limits)?.unwrap_or_default(),
        folders: step.read("folders", |node| grants(node, folder))?.unwrap_or_default(),
        variables: step.read("variables", |node| grants(node, variable))?.unwrap_or_default(),
    };
    let reads_place = step.get("reads").map_or(path.place, |node| node.place);
    Ok(DeclaredModule { spec, path, reads: step.read("reads", Node::names)?, reads_place })
}

pub(super) fn config(node: &Node) -> Checked<serde_json::Value> {
    node.entries().and_then(|_| node.json())
}

fn sha256(node: &Node) -> Checked<String> {
    let digest = node.string()?;
    if digest.len() != 64 || !digest.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Err(node.must_be("64 hexadecimal digits"));
    }
    Ok(digest.to_ascii_lowercase())
}

pub(super) fn limits(node: &Node) -> Checked<Limits> {
    let table = node.table(&[keys::LIMITS])?;
    let mut limits = Limits::default();
    table.update("memory", &mut limits.memory_bytes, |node| node.size(64 << 10..=64 << 30))?;
    table.update("call-time", &mut limits.call_time, Node::period)?;
    table.update("open-time", &mut limits.open_time, Node::period)?;
    table.update("output", &mut limits.output_bytes, |node| node.size(1..=1 << 30))?;
    Ok(limits)
}

fn grants<T>(node: &Node, grant: fn(&Node) -> Checked<T>) -> Checked<BTreeMap<String, T>> {
    let entries = node.entries()?;
    if entries.len() > MAX_GRANTS {
        return Err(node.must_be(format!("a table of at most {MAX_GRANTS} entries")));
    }
    entries.iter().map(|entry| Ok((entry.key.to_string(), grant(entry)?))).collect()
}

fn folder(entry: &Node) -> Checked<PathBuf> {
    if entry.key.is_empty() || entry.key.contains('\0') {
        return Err(entry.key_place.flaw(format!("{} cannot be a folder's path in the guest", quoted(&entry.key))));
    }
    Ok(entry.name()?.text.into())
}

fn variable(entry: &Node) -> Checked<Text> {
    if !is_variable_name(&entry.key) {
        let flaw = entry.key_place.flaw(format!("{} cannot be the name of a variable", quoted(&entry.key)));
        return Err(flaw.hint("use ASCII letters, digits and `_`, and do not start with a digit"));
    }
    entry.text()
}
