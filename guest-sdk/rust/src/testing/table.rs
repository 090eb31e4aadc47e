//! Rows as the harness holds them, and their conversion to and from columns.

use crate::bindings::wire::{self, Column};
use crate::builder::ColumnBuilder;
use crate::view::ColumnView;
use crate::{Change, ColumnType, Row, Timestamp};

/// The bytes of one value, or null.
pub(super) type Cell = Option<Vec<u8>>;
pub(super) type Key = Vec<Cell>;
pub(super) type Schema = Vec<(String, ColumnType)>;

#[derive(Clone, Default)]
pub(super) struct Record {
    pub cells: Vec<Cell>,
    pub key: Key,
    pub time: Option<Timestamp>,
    pub change: Change,
}

pub(super) fn encode<'a>(column_type: ColumnType, cells: impl Iterator<Item = &'a Cell>) -> Column {
    let (mut builder, mut row) = (ColumnBuilder::default(), 0);
    for cell in cells {
        match (cell, column_type.width()) {
            (None, _) => builder.set_null(row, column_type),
            (Some(bytes), None) => builder.append(row, bytes),
            (Some(bytes), Some(1)) => builder.set_fixed(row, [bytes[0]]),
            (Some(bytes), Some(8)) => builder.set_fixed::<8>(row, bytes.as_chunks().0[0]),
            (Some(bytes), Some(_)) => builder.set_fixed::<16>(row, bytes.as_chunks().0[0]),
        }
        row += 1;
    }
    builder.finish(column_type, row)
}

/// The cells of one row.
pub(super) fn decode(columns: &[Column], types: impl Iterator<Item = ColumnType>, row: usize) -> Vec<Cell> {
    let cell = |(column, column_type): (&Column, ColumnType)| {
        let view = ColumnView::new(column, column_type);
        view.has_value(row).then(|| match column_type.width() {
            None => view.bytes(row).to_vec(),
            Some(1) => vec![u8::from(view.bit(row))],
            Some(width) => view.data()[row * width..][..width].to_vec(),
        })
    };
    columns.iter().zip(types).map(cell).collect()
}

pub(super) fn position(schema: &Schema, name: &str) -> usize {
    let found = schema.iter().position(|(other, _)| other == name);
    found.unwrap_or_else(|| panic!("there is no column {name:?} among {schema:?}"))
}

/// The named columns of some records.
pub(super) fn project(schema: &Schema, records: &[Record], wanted: &Schema) -> Vec<Column> {
    let column = |(name, column_type): &(String, ColumnType)| {
        let index = position(schema, name);
        encode(*column_type, records.iter().map(|record| &record.cells[index]))
    };
    wanted.iter().map(column).collect()
}

pub(super) fn schema_of<'a, R: Row<'a>>() -> Schema {
    R::FIELDS.iter().map(|field| (field.name.to_owned(), field.column_type)).collect()
}

/// One input of the step under test.
#[derive(Clone, Debug)]
#[must_use]
pub struct Feed {
    pub(super) name: String,
    pub(super) schema: Schema,
    pub(super) key: Schema,
    event_time: Option<usize>,
    traits: Vec<String>,
}

impl Feed {
    /// An input named `input`, whose columns are the fields of `R`.
    pub fn of<R: Row<'static>>() -> Self {
        Self {
            name: "input".to_owned(),
            schema: schema_of::<R>(),
            key: Vec::new(),
            event_time: None,
            traits: Vec::new(),
        }
    }

    /// Names it, for an operator with several inputs.
    pub fn named(self, name: &str) -> Self {
        Self { name: name.to_owned(), ..self }
    }

    /// Keys it by these columns.
    pub fn key_by(self, columns: &[&str]) -> Self {
        Self { key: columns.iter().map(|name| self.schema[position(&self.schema, name)].clone()).collect(), ..self }
    }

    /// Takes each row's event time from this column.
    pub fn event_time(self, column: &str) -> Self {
        let index = position(&self.schema, column);
        assert_eq!(self.schema[index].1, ColumnType::Timestamp, "event time must be a timestamp");
        Self { event_time: Some(index), ..self.with_trait("event-time") }
    }

    /// Lets its rows be other than inserts.
    pub fn changelog(self) -> Self {
        self.with_trait("changelog")
    }

    /// Makes it a broadcast input.
    pub fn broadcast(self) -> Self {
        self.with_trait("broadcast")
    }

    fn with_trait(mut self, name: &str) -> Self {
        self.traits.push(name.to_owned());
        self
    }

    pub(crate) fn describe(&self) -> wire::Input {
        let fields = |schema: &Schema| {
            schema.iter().map(|(name, kind)| wire::Field { name: name.clone(), type_: kind.to_string() }).collect()
        };
        let (name, traits) = (self.name.clone(), self.traits.clone());
        wire::Input { name, fields: fields(&self.schema), key: fields(&self.key), traits }
    }

    pub(super) fn record<'a, R: Row<'a>>(&self, change: Change, row: &R) -> Record {
        assert_eq!(schema_of::<R>(), self.schema, "these are not the rows of input {:?}", self.name);
        let is_allowed = change == Change::Insert || crate::layout::has_trait(&self.traits, "changelog");
        assert!(is_allowed, "input {:?} is not a changelog", self.name);
        let types = || self.schema.iter().map(|&(_, column_type)| column_type);
        let mut builders: Vec<_> = types().map(|_| ColumnBuilder::default()).collect();
        row.write(&mut builders, 0, true);
        let columns: Vec<_> =
            builders.into_iter().zip(types()).map(|(builder, kind)| builder.finish(kind, 1)).collect();
        let cells = decode(&columns, types(), 0);
        let key = self.key.iter().map(|(name, _)| cells[position(&self.schema, name)].clone()).collect();
        let time = self.event_time.map(|index| {
            let raw = cells[index].as_ref().expect("a source never gives a row whose event time is null");
            Timestamp(i64::from_le_bytes(raw.as_chunks().0[0]))
        });
        Record { cells, key, time, change }
    }
}
