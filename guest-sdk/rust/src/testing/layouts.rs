//! The plain cases of the host's comparison of layouts. It refuses less than the host does.

use crate::Result;
use crate::bindings::wire::State;

/// Refuses `new` if it would misread what `old` wrote under its own version.
pub(super) fn check(old: &State, new: &State) -> Result {
    let is_migrated = new.migrates_versions.contains(&old.version);
    if !is_migrated && new.version != old.version && !new.reads_versions.contains(&old.version) {
        // It is refused for its version.
        return Ok(());
    }
    let values = if is_migrated { format!("layout-{}", old.version) } else { "layout".to_owned() };
    for (what, stored, wanted) in [("values", "layout", &*values), ("keys", "key-layout", "key-layout")] {
        if let Some((stored, wanted)) = declared(old, stored).zip(declared(new, wanted))
            && differ(stored, wanted, old.version == new.version)
        {
            let state = format!("the {what} of version {} of state {:?}", old.version, old.name);
            return Err(format!("the new module would read {state} as `{wanted}`, not as `{stored}`").into());
        }
    }
    Ok(())
}

/// A layout, without its default.
fn declared<'a>(state: &'a State, name: &str) -> Option<&'a str> {
    state.traits.iter().find_map(|text| text.strip_prefix(name)?.strip_prefix(':')?.split(" = ").next())
}

fn differ(stored: &str, wanted: &str, is_same_version: bool) -> bool {
    let [old, new] = [stored, wanted].map(|layout| Words::of(layout, is_same_version));
    if old.types.iter().chain(&new.types).any(|&word| word == "opaque" || word == "array") {
        return false;
    }
    // A tuple may stand for a struct, and another version may rename fields that stay in place.
    let is_renamed = is_same_version && old.names.len() == new.names.len() && old.names != new.names;
    let is_reordered = old.names != new.names && sorted(&old.names) == sorted(&new.names);
    old.types != new.types || is_renamed || is_reordered
}

fn sorted(names: &[String]) -> Vec<&String> {
    let mut names = Vec::from_iter(names);
    names.sort();
    names
}

/// A layout's fields and types in order, without their grouping.
#[derive(Default)]
struct Words<'a> {
    names: Vec<String>,
    types: Vec<&'a str>,
}

impl<'a> Words<'a> {
    /// Unless `is_exact`, types with the same bytes get the same word.
    fn of(layout: &'a str, is_exact: bool) -> Self {
        let mut words = Self::default();
        for word in layout.split(['<', '>', ',', ' ']) {
            match word {
                "" | "struct" | "tuple" => {}
                _ if word.ends_with(':') => words.names.push(word.replace('_', "").to_lowercase()),
                // A decimal's precision may change. Its scale is the next word.
                _ if word.starts_with("decimal") => words.types.push(if is_exact { "decimal" } else { "int128" }),
                _ if is_exact => words.types.push(word),
                _ if word.ends_with(')') => {}
                "timestamp" | "duration" => words.types.push("int64"),
                "date" => words.types.push("int32"),
                "string" | "json" => words.types.push("bytes"),
                "set" | "map" => words.types.push("list"),
                _ => words.types.push(word),
            }
        }
        words
    }
}
