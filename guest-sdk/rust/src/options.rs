//! What an operator may say about its outputs and states.

use crate::bindings::wire;
use crate::describe::Held;
use crate::migrate::Migration;
use crate::{Clock, Result, Span, State};

/// What the host adds to each output row from the row or timer that caused it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Keeps {
    /// Every column. With several inputs, those of all that are not broadcast. Not for an operator with timers.
    Row,
    /// The key columns.
    Key,
    /// No column.
    Nothing,
}

/// How an output is shaped.
///
/// By default it keeps the row if there is one input and no timers, else the key if there is one.
/// Each of its rows has the change kind of the row that caused it.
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
    migrations: Vec<Migration>,
    ttl: Option<(Span, Clock)>,
}

impl Default for StateOptions {
    fn default() -> Self {
        Self { version: 1, reads_versions: Vec::new(), migrations: Vec::new(), ttl: None }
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

    /// Turns each stored value of `version`, decoded as an `Old`, into the state's present type.
    /// The result must depend on that value alone. An error fails the job.
    pub fn migrates<Old: State, New: State>(
        mut self,
        version: u32,
        convert: impl Fn(Old) -> Result<New> + 'static,
    ) -> Self {
        self.migrations.push(Migration::new(version, convert));
        self
    }

    /// Forgets a value, or an entry of a collection, this long after it was last written.
    pub fn ttl(self, ttl: Span, clock: Clock) -> Self {
        Self { ttl: Some((ttl, clock)), ..self }
    }

    /// The manifest's entry for a state, and its migrations. Only a collection has a `key_layout`.
    pub(crate) fn declare(
        self,
        name: &str,
        kind: &str,
        Held { name: holds, layout }: Held,
        key_layout: Option<String>,
    ) -> Result<(wire::State, Vec<Migration>)> {
        if self.ttl.is_some_and(|(ttl, _)| ttl.0 <= 0) {
            return Err(format!("the time to live of state {name:?} must be above zero").into());
        }
        let mut migrates_versions = Vec::new();
        for &Migration { from_version, gives, .. } in &self.migrations {
            let problem = if gives != holds {
                format!("gives a `{gives}`, but the state holds a `{holds}`")
            } else if from_version == self.version {
                "is from the state's own version; raise that with `version`".into()
            } else if self.reads_versions.contains(&from_version) || migrates_versions.contains(&from_version) {
                "is not the only way declared to read that version".into()
            } else {
                migrates_versions.push(from_version);
                continue;
            };
            return Err(format!("the migration of state {name:?} from version {from_version} {problem}").into());
        }
        let on_event_time = matches!(self.ttl, Some((_, Clock::Event)));
        let mut traits = Vec::from_iter(on_event_time.then(|| "event-time-ttl".to_owned()));
        traits.push(format!("layout:{layout}"));
        traits.extend(key_layout.map(|keys| format!("key-layout:{keys}")));
        traits.extend(self.migrations.iter().map(|old| format!("layout-{}:{}", old.from_version, old.takes)));
        let state = wire::State {
            name: name.to_owned(),
            kind: kind.to_owned(),
            version: self.version,
            reads_versions: self.reads_versions,
            migrates_versions,
            ttl_micros: self.ttl.map(|(ttl, _)| ttl.0),
            traits,
        };
        Ok((state, self.migrations))
    }
}
