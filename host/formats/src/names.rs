//! Finds columns by name, and puts users' text into messages.

use std::cell::OnceCell;
use std::collections::HashMap;

use itertools::Itertools;
use wasmill_api::{Reject, RejectKind, SourceColumn};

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

/// The names that lead to a column in nested data. Only `from` is divided at dots.
pub fn path_in_data(column: &SourceColumn) -> Vec<&str> {
    column.from.as_ref().map_or_else(|| vec![&*column.field.name], |from| from.split('.').collect())
}

/// Refuses a column's name that a schema in this `language` cannot give to a field.
pub(crate) fn check_identifier(language: &str, name: &str) -> Result<(), String> {
    if name.starts_with(|first: char| first.is_ascii_digit())
        || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
    {
        return Err(format!(
            "{language} cannot name a field {name:?}: it takes ASCII letters, digits and `_`, with no digit first. \
             Rename the column, or leave it out with `drop`"
        ));
    }
    Ok(())
}

/// A name without its case, spaces, underscores and hyphens.
fn fold(name: &str) -> String {
    name.chars().filter(|&c| !c.is_whitespace() && c != '_' && c != '-').flat_map(char::to_lowercase).collect()
}

/// The names of a header or schema, in which many columns can be looked up.
pub struct Names<'a> {
    names: Vec<&'a str>,
    exact: HashMap<&'a str, Vec<usize>>,
    folded: OnceCell<HashMap<String, Vec<usize>>>,
}

impl<'a> Names<'a> {
    pub fn new<Name: AsRef<str> + ?Sized + 'a>(names: impl IntoIterator<Item = &'a Name>) -> Self {
        let names: Vec<&str> = names.into_iter().map(AsRef::as_ref).collect();
        Self { exact: names.iter().copied().zip(0..).into_group_map(), folded: OnceCell::new(), names }
    }

    /// The places of the names that are spelled exactly so, or else of those that fold alike.
    pub fn matches(&self, wanted: &str) -> &[usize] {
        let alike = || {
            let folded = self.folded.get_or_init(|| self.names.iter().map(|name| fold(name)).zip(0..).into_group_map());
            folded.get(&Some(fold(wanted)).filter(|wanted| !wanted.is_empty())?)
        };
        self.exact.get(wanted).or_else(alike).map_or(&[], Vec::as_slice)
    }

    /// The one place of `wanted`, if it has any.
    pub fn find(&self, wanted: &str) -> Result<Option<usize>, String> {
        match *self.matches(wanted) {
            [first, second, ..] => {
                Err(format!("columns {} and {} are both named {}; rename one", first + 1, second + 1, quote(wanted)))
            }
            ref places => Ok(places.first().copied()),
        }
    }

    /// The one place of `wanted`, which must be there.
    pub fn need(&self, wanted: &str) -> Result<usize, String> {
        self.find(wanted)?.ok_or_else(|| self.lacks(wanted))
    }

    /// The error for a name that is not there.
    pub fn lacks(&self, wanted: &str) -> String {
        let nearest = self.nearest(wanted);
        format!("there is no column {}{nearest}. Correct `columns`, or set the column's `from`", quote(wanted))
    }

    /// The end of a sentence that says that `wanted` is not there.
    pub fn nearest(&self, wanted: &str) -> String {
        let folded = fold(wanted);
        let nearest = self.names.iter().min_by_key(|name| strsim::levenshtein(&fold(name), &folded));
        nearest.map_or_else(String::new, |name| format!("; the nearest is {}", quote(name)))
    }
}
