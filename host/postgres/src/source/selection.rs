//! The columns that a source reads of its table, and what it gives.

use std::sync::Arc;

use wasmill_api::{Fault, SourceColumn, SourceSpec, quoted};
use wasmill_formats::ReadOptions;
use wasmill_formats::value::BatchBuilder;

use super::position::{Key, Known, Position};
use crate::catalog::{Attribute, Relation};
use crate::connection::{Error, identifier, literal};

/// What a source makes of its table's changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gives {
    /// Upserts, truncates and the names of unchanged values, for a normalizer.
    Table,
    /// Upserts alone.
    Upserts,
    /// The whole row before and after each.
    Changelog,
}

pub struct Selection {
    pub relation: Arc<Relation>,
    /// After pruning.
    pub columns: Vec<SourceColumn>,
    /// The table's column for each of those.
    pub attributes: Vec<Attribute>,
    /// The table's key, which need not be among them.
    pub key: Vec<Attribute>,
    pub gives: Gives,
}

impl Selection {
    pub fn new(relation: Arc<Relation>, spec: &SourceSpec) -> Result<Self, Fault> {
        let gives = match &spec.upsert {
            Some(upserts) if upserts.is_normalized => Gives::Table,
            Some(_) => Gives::Upserts,
            None => Gives::Changelog,
        };
        Self::of(relation, spec.columns.clone(), gives)
    }

    pub fn of(relation: Arc<Relation>, columns: Vec<SourceColumn>, gives: Gives) -> Result<Self, Fault> {
        let attribute = |column: &SourceColumn| {
            let missing =
                || Fault::refused(format!("{} has no column {}", relation.name, quoted(column.name_in_data())));
            relation.column(column.name_in_data()).cloned().ok_or_else(missing)
        };
        let attributes = columns.iter().map(attribute).collect::<Result<_, _>>()?;
        let key = relation.unique_key.iter().map(|&at| relation.columns[at].clone()).collect();
        let selection = Self { relation, columns, attributes, key, gives };
        selection.builder().map(|_| selection)
    }

    pub fn builder(&self) -> Result<BatchBuilder, Fault> {
        BatchBuilder::new(&self.columns, &ReadOptions::default())
    }

    /// The table as `FROM` names it. Tables that inherit from it are not part of it, but partitions are.
    pub fn rows(&self) -> String {
        format!("{}{}", if self.relation.kind == b'r' { "ONLY " } else { "" }, self.relation.name)
    }

    /// The key's columns, in SQL.
    pub fn key_columns(&self) -> String {
        Vec::from_iter(self.key.iter().map(|column| identifier(&column.name))).join(", ")
    }

    /// The values of a key in SQL, which compare as the table's own do.
    pub fn key_values(&self, key: &Key) -> String {
        self.as_key(key.iter().map(|value| literal(value)))
    }

    /// Likewise, for expressions that give their text.
    pub fn as_key(&self, texts: impl Iterator<Item = String>) -> String {
        let cast = |(column, text): (&Attribute, String)| {
            let collation = column.collation.as_ref().map(|name| format!(" COLLATE {name}")).unwrap_or_default();
            format!("{text}::{}{collation}", column.type_name)
        };
        Vec::from_iter(self.key.iter().zip(texts).map(cast)).join(", ")
    }

    /// Stops a job that was planned with this column.
    pub fn gone(&self, column: &Attribute) -> Error {
        Error::lasting(format!(
            "column {} of {} has been dropped or renamed; run the job again, to go on with the present columns",
            quoted(&column.name),
            self.relation.name
        ))
    }

    /// Notes its columns in a position, or refuses one whose rows they would misread.
    pub fn adopt(&self, position: &mut Position) -> Result<(), Fault> {
        let table = &self.relation.name;
        let order = Vec::from_iter(self.key.iter().map(|column| column.number));
        if let Some(scan) = &mut position.scan {
            if scan.last.is_some() && scan.order != order {
                let message = format!("the key of {table} has changed during its snapshot; start over with --fresh");
                return Err(Fault::refused(message));
            }
            scan.order = order;
        }
        let read = || self.attributes.iter().zip(self.columns.iter().map(|column| &column.field.name));
        for (attribute, field) in read().chain(self.key.iter().map(|column| (column, &column.name))) {
            let Some(known) = position.columns.iter().find(|known| known.number == attribute.number) else {
                let known = Known { number: attribute.number, name: attribute.name.clone(), field: field.clone() };
                Arc::make_mut(&mut position.columns).push(known);
                continue;
            };
            // A normalizer goes by names, and would have null in every stored row.
            let is_kept = read().any(|(other, field)| other.number == known.number && *field == known.field);
            if self.gives != Gives::Changelog && known.name != attribute.name && !is_kept {
                return Err(Fault::refused(format!(
                    "column {} of {table} is now {}, but the job's state has it under its old name. Keep that name with \
                     `columns.{} = {{ type = \"{}\", from = {:?} }}` and `other-columns = true`, or start over with --fresh",
                    quoted(&known.name),
                    quoted(&attribute.name),
                    known.field,
                    attribute.column_type,
                    attribute.name
                )));
            }
        }
        Ok(())
    }
}
