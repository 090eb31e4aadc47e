//! What is known of the rows on an edge.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use wasmill_api::config::{Checked, Flaw, Name};
use wasmill_api::{Changes, Field, Schema, listed, quoted, suggest};

use crate::job::Declared;
use crate::{Edge, Input, Origin, Output, Port};

/// A column on which the steps of a union disagree. It is a flaw only once something needs it.
#[derive(Clone)]
pub(super) struct Gap {
    pub column: Rc<str>,
    pub reason: Rc<str>,
}

impl Gap {
    pub fn explain(&self) -> String {
        format!("the steps of a union differ on column {}: {}", quoted(&self.column), self.reason)
    }
}

#[derive(Clone, Default)]
pub(super) struct Stream {
    pub schema: Schema,
    pub origins: Vec<Origin>,
    pub timed: bool,
    pub changes: Changes,
    pub primary_key: Vec<String>,
    pub gaps: Vec<Gap>,
}

/// Each column's index, by name.
pub(super) fn positions(schema: &[Field]) -> HashMap<&str, usize> {
    schema.iter().map(|field| field.name.as_str()).zip(0..).collect()
}

impl Stream {
    /// Inserts whose every column the step makes.
    pub fn made(schema: Schema) -> Self {
        Self { origins: (0..schema.len()).map(Origin::Made).collect(), schema, ..Self::default() }
    }

    /// Inserts that hold the step's key.
    pub fn of_key(key: Schema) -> Self {
        Self { origins: (0..key.len()).map(Origin::Key).collect(), schema: key, ..Self::default() }
    }

    pub fn output(&self, port: Port) -> Output {
        let Self { schema, origins, timed, changes, primary_key, .. } = self.clone();
        Output { port, schema, origins, timed, changes, primary_key }
    }

    /// As the only input of a step that the planner adds.
    pub fn keyed_input(&self, key: Vec<usize>, edges: Vec<Edge>) -> Input {
        let (name, schema, timed, changes) = ("input".to_owned(), self.schema.clone(), self.timed, self.changes);
        Input { name, schema, keyed: true, key, timed, changes, edges, ..Input::default() }
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.schema.iter().map(|field| field.name.as_str())
    }

    pub fn find(&self, name: &Name) -> Checked<usize> {
        self.names().position(|column| column == name.text).ok_or_else(|| self.lacks(name))
    }

    pub fn find_all(&self, names: &[Name]) -> Checked<Vec<usize>> {
        let positions = positions(&self.schema);
        names.iter().map(|name| positions.get(&*name.text).copied().ok_or_else(|| self.lacks(name))).collect()
    }

    pub fn gap(&self, column: &str) -> Option<&Gap> {
        self.gaps.iter().find(|gap| &*gap.column == column)
    }

    /// Why the stream has no such column.
    pub fn lacks(&self, name: &Name) -> Flaw {
        match self.gap(&name.text) {
            Some(gap) => name.place.flaw(gap.explain()).hint("give it one name and type in every step of the union"),
            None => {
                name.place.flaw(format!("unknown column {name}")).hint(suggest(&name.text, "columns", self.names()))
            }
        }
    }

    /// Adds the columns that the step makes. Each replaces one of the same name, in its place.
    pub fn add_made(&mut self, fields: &[Field]) {
        let made = positions(fields);
        if self.primary_key.iter().any(|column| made.contains_key(&**column)) {
            self.primary_key.clear();
        }
        self.gaps.retain(|gap| !made.contains_key(&*gap.column));
        let old = positions(&self.schema);
        let replaced: Vec<Option<usize>> = fields.iter().map(|field| old.get(&*field.name).copied()).collect();
        for (index, (field, replaced)) in fields.iter().zip(replaced).enumerate() {
            if let Some(column) = replaced {
                (self.schema[column], self.origins[column]) = (field.clone(), Origin::Made(index));
            } else {
                self.schema.push(field.clone());
                self.origins.push(Origin::Made(index));
            }
        }
    }

    /// Applies the step's `select`, then its `drop`. Gives the old index of each column that stays.
    pub fn narrow(&mut self, step: &Declared) -> Checked<Vec<usize>> {
        let mut kept = match &step.select {
            Some(names) => self.find_all(names)?,
            None if step.drop.is_empty() => return Ok((0..self.schema.len()).collect()),
            None => (0..self.schema.len()).collect(),
        };
        let known: HashSet<&str> = self.names().chain(self.gaps.iter().map(|gap| &*gap.column)).collect();
        if let Some(unknown) = step.drop.iter().find(|name| !known.contains(&*name.text)) {
            return Err(self.lacks(unknown));
        }
        let dropped: HashSet<&str> = step.drop.iter().map(|name| &*name.text).collect();
        kept.retain(|&column| !dropped.contains(&*self.schema[column].name));
        self.gaps.retain(|gap| step.select.is_none() && !dropped.contains(&*gap.column));
        self.schema = kept.iter().map(|&column| self.schema[column].clone()).collect();
        self.origins = kept.iter().map(|&column| self.origins[column]).collect();
        if !self.holds(&self.primary_key) {
            if self.changes == Changes::Upsert {
                return Err(upserts_without_key(step, &self.primary_key));
            }
            self.primary_key.clear();
        }
        Ok(kept)
    }

    pub fn holds(&self, columns: &[String]) -> bool {
        let positions = positions(&self.schema);
        columns.iter().all(|column| positions.contains_key(&**column))
    }
}

pub(super) fn upserts_without_key(step: &Declared, primary_key: &[String]) -> Flaw {
    let flaw = step.name.place.flaw(format!("{} leaves out the primary key of a stream of upserts", step.name));
    flaw.hint(format!("keep {}, or no reader can tell what a row replaces", listed(primary_key.iter().map(|it| &**it))))
}
