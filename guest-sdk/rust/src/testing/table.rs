//! Rows as the harness holds them, and their conversion to and from columns.

use std::ops::Range;

use crate::bindings::wire::{self, Column};
use crate::builder::ColumnBuilder;
use crate::view::ColumnView;
use crate::{Change, ColumnType, Row, Timestamp, state};

/// The bytes of one value, or null. Those of a list or struct are its parts' cells, encoded as state is.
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
        write(cell, column_type, &mut builder, row);
        row += 1;
    }
    builder.finish(column_type, row)
}

fn write(cell: &Cell, column_type: ColumnType, builder: &mut ColumnBuilder, row: usize) {
    let Some(bytes) = cell else { return builder.set_null(row, column_type) };
    let parts = || state::from_bytes::<Vec<Cell>>(bytes).expect("`read` made the cell");
    match (column_type, column_type.width()) {
        (ColumnType::List(&item), _) => {
            builder.append_list(row, parts(), |cell, items, at| write(&cell, item, items, at))
        }
        (ColumnType::Struct(fields), _) => {
            for ((cell, &(_, field)), builder) in parts().iter().zip(fields).zip(builder.parts(fields.len())) {
                write(cell, field, builder, row);
            }
        }
        (_, None) => builder.append(row, bytes),
        (_, Some(1)) => builder.set_fixed(row, [bytes[0]]),
        (_, Some(4)) => builder.set_fixed::<4>(row, bytes.as_chunks().0[0]),
        (_, Some(8)) => builder.set_fixed::<8>(row, bytes.as_chunks().0[0]),
        (_, Some(_)) => builder.set_fixed::<16>(row, bytes.as_chunks().0[0]),
    }
}

/// The cells of one row.
pub(super) fn decode(columns: &[Column], types: impl Iterator<Item = ColumnType>, row: usize) -> Vec<Cell> {
    columns.iter().zip(types).map(|(column, column_type)| read(column, column_type, row)).collect()
}

fn read(buffers: &[Vec<u8>], column_type: ColumnType, row: usize) -> Cell {
    let view = ColumnView::new(buffers, column_type);
    let parts = |rows: Range<usize>| {
        let cells = |(_, part, first)| rows.clone().map(move |row| read(&buffers[first..], part, row));
        state::to_bytes(&column_type.parts().into_iter().flat_map(cells).collect::<Vec<Cell>>())
    };
    view.has_value(row).then(|| match (column_type, column_type.width()) {
        (ColumnType::List(_), _) => parts(view.range(row)),
        (ColumnType::Struct(_), _) => parts(row..row + 1),
        (_, None) => view.bytes(row).to_vec(),
        (_, Some(1)) => vec![u8::from(view.bit(row))],
        (_, Some(width)) => view.data()[row * width..][..width].to_vec(),
    })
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

/// The columns of an output that keeps the row: those of the only input, or of all that are not broadcast.
pub(super) fn kept_columns(feeds: &[Feed]) -> Result<Schema, String> {
    let mut kept = Schema::new();
    for (name, column_type) in
        feeds.iter().filter(|feed| feeds.len() == 1 || !feed.is_broadcast()).flat_map(|feed| &feed.schema)
    {
        let position = crate::layout::intern(&mut kept, name, *column_type);
        let earlier = kept[position].1;
        if earlier != *column_type {
            return Err(format!(
                "the operator keeps the row, but column {name:?} is {earlier} in one input and {column_type} in another"
            ));
        }
    }
    Ok(kept)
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
        let key: Schema = columns.iter().map(|name| self.schema[position(&self.schema, name)].clone()).collect();
        assert!(key.iter().all(|(_, column_type)| column_type.parts().is_empty()), "a list or struct is no key");
        Self { key, ..self }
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

    pub(super) fn is_broadcast(&self) -> bool {
        crate::layout::has_trait(&self.traits, "broadcast")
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
