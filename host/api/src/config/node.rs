//! A job as a tree of values.

#![expect(missing_docs, reason = "the names say it")]

use std::rc::Rc;

use super::{Checked, Flaw, Place, Table};
use crate::quoted;

/// A value, with the key that it stands under. The items of a list share the list's key.
#[derive(Clone)]
pub struct Node {
    pub key: Rc<str>,
    pub key_place: Place,
    pub place: Place,
    pub value: Value,
    /// The text of a variable or an override. It has no type, so it is read as the key demands.
    pub untyped: Option<String>,
}

#[derive(Clone)]
pub enum Value {
    String(String),
    Integer(i64),
    Float(f64),
    Bool(bool),
    List(Vec<Node>),
    Table(Vec<Node>),
    /// A flaw only once it is read: an override may replace it, and `locate` reads few keys.
    Unusable(Flaw),
}

pub fn is_variable_name(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

impl Node {
    pub fn new(key: Rc<str>, place: Place, value: Value) -> Self {
        Self { key, key_place: place, place, value, untyped: None }
    }
}

/// A name, and where it was written. It displays in quotes.
#[derive(Clone, Debug, derive_more::Display)]
#[display("{}", quoted(text))]
pub struct Name {
    pub text: String,
    pub place: Place,
}

const MAX_NAME_CHARS: usize = 64;

/// The most columns of one stream.
pub const MAX_COLUMNS: usize = 4096;

/// The bound on a size that has no smaller one.
pub const MAX_BYTES: u64 = 1 << 40;

/// Whether `name` may name a step, an input, an output or a folder.
pub fn is_plain_name(name: &str) -> bool {
    (1..=MAX_NAME_CHARS).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_'))
}

pub fn plain_name_rule() -> String {
    format!("use 1 to {MAX_NAME_CHARS} ASCII letters, digits, `-` and `_`")
}

/// The key of `node`, as the name of a column.
pub fn column_name(node: &Node) -> Checked<Name> {
    if node.key.is_empty() {
        return Err(node.key_place.flaw("a column needs a name"));
    }
    Ok(Table(node).name())
}
