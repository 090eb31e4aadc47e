//! What an operator may say about its outputs and states.

use crate::bindings::wire;
use crate::{Clock, Span};

/// What the host adds to each output row from the row or timer that caused it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keeps {
    /// Every column. Not for an operator with timers or several inputs.
    Row,
    /// The key columns.
    Key,
    /// No column.
    Nothing,
}

/// How an output is shaped.
///
/// By default it keeps the row if it can, else the key if there is one, and each of its rows has
/// the change kind of the row that caused it.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct OutputOptions {
    pub(crate) keeps: Option<Keeps>,
    pub(crate) primary_key: Vec<String>,
    pub(crate) changes: Option<&'static str>,
    pub(crate) renames: Vec<(String, String)>,
}

impl OutputOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets what the host adds to each row.
    pub fn keeps(self, keeps: Keeps) -> Self {
        Self { keeps: Some(keeps), ..self }
    }

    /// Names the columns that identify a row.
    pub fn primary_key(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { primary_key: columns.into_iter().map(Into::into).collect(), ..self }
    }

    /// Makes every row an insert, whatever caused it.
    pub fn insert_only(self) -> Self {
        Self { changes: Some("insert-only"), ..self }
    }

    /// Lets rows set their change kinds, with [`Emitted::change`](crate::Emitted::change).
    pub fn changelog(self) -> Self {
        Self { changes: Some("changelog"), ..self }
    }

    /// Writes `field` to a column of another name, such as one from the config.
    pub fn rename(mut self, field: &str, column: &str) -> Self {
        self.renames.push((field.to_owned(), column.to_owned()));
        self
    }
}

/// How a state is stored. By default it has version 1 and never expires.
#[derive(Clone, Debug)]
#[must_use]
pub struct StateOptions {
    version: u32,
    reads_versions: Vec<u32>,
    ttl: Option<(Span, Clock)>,
}

impl Default for StateOptions {
    fn default() -> Self {
        Self { version: 1, reads_versions: Vec::new(), ttl: None }
    }
}

impl StateOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Numbers the layout of the values. Raise it whenever their bytes or meaning change.
    pub fn version(self, version: u32) -> Self {
        Self { version, ..self }
    }

    /// Names another version whose values this one decodes as they are.
    pub fn also_reads(mut self, version: u32) -> Self {
        self.reads_versions.push(version);
        self
    }

    /// Forgets a value, or an entry of a collection, this long after it was last written.
    pub fn ttl(self, ttl: Span, clock: Clock) -> Self {
        Self { ttl: Some((ttl, clock)), ..self }
    }

    pub(crate) fn declare(self, name: &str, kind: &str) -> wire::State {
        let on_event_time = matches!(self.ttl, Some((_, Clock::Event)));
        wire::State {
            name: name.to_owned(),
            kind: kind.to_owned(),
            version: self.version,
            reads_versions: self.reads_versions,
            migrates_versions: Vec::new(),
            ttl_micros: self.ttl.map(|(ttl, _)| ttl.0),
            traits: on_event_time.then(|| "event-time-ttl".to_owned()).into_iter().collect(),
        }
    }
}
