//! Finds columns by name, and puts users' text into messages.

use wasmill_engine::fault::{Reject, RejectKind};
use wasmill_plan::SourceColumn;

const MAX_QUOTED_BYTES: usize = 80;

/// The start of `text` in quotes, safe to print on a terminal.
pub fn quote(text: impl AsRef<[u8]>) -> String {
    let text = text.as_ref();
    let start = String::from_utf8_lossy(&text[..text.len().min(MAX_QUOTED_BYTES)]);
    format!("{start:?}{}", if text.len() > MAX_QUOTED_BYTES { "..." } else { "" })
}

/// A record that could not be decoded.
pub fn reject(error: String, location: String, raw: &[u8]) -> Reject {
    Reject { kind: RejectKind::Decode, error, location: Some(location), record: None, raw: Some(raw.to_vec()) }
}

/// What the data calls a column.
pub fn name_in_data(column: &SourceColumn) -> &str {
    column.from.as_deref().unwrap_or(&column.field.name)
}

/// The names that lead to a column in nested data. Only `from` is divided at dots.
pub fn path_in_data(column: &SourceColumn) -> Vec<&str> {
    column.from.as_ref().map_or_else(|| vec![&*column.field.name], |from| from.split('.').collect())
}

/// A name without its case, spaces, underscores and hyphens.
pub fn fold(name: &str) -> String {
    name.chars().filter(|&c| !c.is_whitespace() && c != '_' && c != '-').flat_map(char::to_lowercase).collect()
}

/// The places of `wanted` among `names`: those spelled exactly so, or else those that fold alike.
pub fn matches(wanted: &str, names: &[impl AsRef<str>]) -> Vec<usize> {
    let places = |fits: &dyn Fn(&str) -> bool| (0..names.len()).filter(|&at| fits(names[at].as_ref())).collect();
    let exact: Vec<usize> = places(&|name| name == wanted);
    let folded = fold(wanted);
    if exact.is_empty() && !folded.is_empty() { places(&|name| fold(name) == folded) } else { exact }
}

/// The one place of `wanted` among `names`.
pub fn find(wanted: &str, names: &[impl AsRef<str>]) -> Result<usize, String> {
    match matches(wanted, names)[..] {
        [place] => Ok(place),
        [first, second, ..] => {
            Err(format!("columns {} and {} are both named {}; rename one", first + 1, second + 1, quote(wanted)))
        }
        [] => {
            let folded = fold(wanted);
            let nearest = names.iter().map(AsRef::as_ref).min_by_key(|name| strsim::levenshtein(&fold(name), &folded));
            let nearest = nearest.map_or_else(String::new, |name| format!("; the nearest is {}", quote(name)));
            Err(format!("there is no column {}{nearest}. Correct `columns`, or set the column's `from`", quote(wanted)))
        }
    }
}
