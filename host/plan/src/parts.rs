//! The parts of a nested value that are in use.

use std::collections::BTreeMap;

use wasmill_api::{ColumnType, Field};

/// Some fields of a struct, or of the structs in a list.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Parts {
    /// All of it.
    Whole,
    /// These parts of these fields.
    Fields(BTreeMap<String, Parts>),
}

impl Parts {
    /// No part.
    pub const NONE: Self = Self::Fields(BTreeMap::new());

    /// Those that a type has.
    pub fn of(column_type: ColumnType) -> Self {
        match column_type {
            ColumnType::List(item) => Self::of(*item),
            ColumnType::Struct(fields) => {
                Self::Fields(fields.iter().map(|field| (field.name.clone(), Self::of(field.column_type))).collect())
            }
            _ => Self::Whole,
        }
    }

    /// These parts, of the field `name` of a struct around them.
    pub fn within(self, name: &str) -> Self {
        Self::Fields([(name.to_owned(), self)].into())
    }

    /// Adds those of `other`.
    pub fn add(&mut self, other: &Self) {
        match (&mut *self, other) {
            (Self::Fields(own), Self::Fields(others)) => {
                others.iter().for_each(|(name, parts)| own.entry(name.clone()).or_insert(Self::NONE).add(parts));
            }
            _ => *self = Self::Whole,
        }
    }

    /// The type with these parts alone. A struct of which none is wanted keeps its first field.
    pub fn narrow(&self, column_type: ColumnType) -> ColumnType {
        let narrowed = match (self, column_type) {
            (Self::Fields(_), ColumnType::List(item)) => ColumnType::list(self.narrow(*item)),
            (Self::Fields(wanted), ColumnType::Struct(fields)) => {
                let with = |field: &Field, parts: &Self| Field::new(&field.name, parts.narrow(field.column_type));
                let kept =
                    Vec::from_iter(fields.iter().filter_map(|field| Some(with(field, wanted.get(&field.name)?))));
                ColumnType::structure(if kept.is_empty() { vec![with(&fields[0], &Self::NONE)] } else { kept })
            }
            _ => Ok(column_type),
        };
        narrowed.expect("a part of a type is within the limits")
    }
}
