//! What sinks share on their way from batches to bytes.

mod container;
mod intake;
mod records;

use serde::Serialize;
use wasmill_api::config::{Checked, Key, Kind, Table};
use wasmill_api::{Field, SinkAbilities, SinkInput, Takes, arrow_field};

pub use self::container::*;
pub use self::intake::*;
pub use self::records::*;
use crate::{FORMATS, Format};

/// The key of every sink that has a format.
pub const ENCODING: &[Key] = &[Key("format", Kind::Named(writable), "How rows are spelled")];

fn writable() -> Vec<&'static str> {
    FORMATS.iter().filter(|it| it.writer.is_some() || it.encoder.is_some()).flat_map(|it| it.names()).collect()
}

/// A compression format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Compression {
    /// gzip.
    Gzip,
    /// Zstandard.
    Zstd,
}

impl Format {
    /// That of a sink which writes files or a stream.
    pub fn of_sink(step: Table) -> Checked<Self> {
        let format = step.read("format", |node| Self::read(node, |it| it.writer.is_some()))?.unwrap_or(Self::JSONL);
        format.check_keys(step).map(|()| format)
    }

    /// Refuses the keys of a sink that do not go with it.
    pub fn check_keys(self, step: Table) -> Checked<()> {
        let why = match self.sole_column {
            _ if self.has_changes => "whose events say what changed",
            Some(_) => "which has one column",
            None => return Ok(()),
        };
        step.forbid(&["change-column"], &format!("to `{}`, {why}", self.name))
    }

    /// Refuses columns that it cannot hold.
    pub fn check_input(self, SinkInput { name, schema, .. }: &SinkInput<'_>) -> Checked<()> {
        if schema.is_empty() {
            return Err(name.place.flaw(format!("sink {name} has no column to write")));
        }
        if self.sole_column.is_some() && self.writer.is_some() && schema.len() > 1 {
            let flaw = name.place.flaw(format!("sink {name} writes `{}`, so it needs exactly one column", self.name));
            return Err(flaw.hint("choose it with `select`"));
        }
        Ok(())
    }

    /// Those of a sink that only spells its rows.
    pub fn sink_abilities(self) -> SinkAbilities {
        let takes =
            if self.has_changes { Takes::Changes } else { Takes::InsertsUnless("`format = \"debezium-json\"`") };
        SinkAbilities { takes, rejects_rows: true, ..SinkAbilities::default() }
    }
}

/// Any column may hold nulls.
pub fn arrow_schema(columns: &[Field]) -> arrow_schema::Schema {
    arrow_schema::Schema::new(columns.iter().map(arrow_field).collect::<Vec<_>>())
}
