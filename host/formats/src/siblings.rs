//! What the readers of one source know of each other's files.

use std::collections::{BTreeSet, HashSet};
use std::fmt::Arguments;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use wasmill_api::{ColumnType, Fault, Field, SourceColumn};

use crate::names::quote;

/// Tells whether one of the source's files has all of these columns.
pub type Search = Box<dyn Fn(Vec<SourceColumn>) -> Result<bool, Fault> + Send + Sync>;

/// By default there is no other file.
#[derive(Default)]
pub struct Siblings {
    search: Option<Search>,
    /// Each column, and whether a file is known to have it.
    columns: Vec<(SourceColumn, AtomicBool)>,
    /// Names that a file is known to have beside one of the columns.
    neighbours: Mutex<HashSet<String>>,
    warned: Mutex<HashSet<String>>,
}

impl Siblings {
    pub fn new(columns: &[SourceColumn], search: Search) -> Self {
        // Whatever a file holds can be read as JSON, so only the name is looked for.
        let by_name = |column: &SourceColumn| SourceColumn { from: column.from.clone(), ..any(&column.field.name) };
        let columns = columns.iter().map(|column| (by_name(column), AtomicBool::new(false))).collect();
        Self { search: Some(search), columns, ..Self::default() }
    }

    /// Takes note of which columns a file has. One that it lacks is null there if another file has it, and otherwise
    /// is taken for a slip: the fault is then what `lacks` says of that column.
    pub fn admit(
        &self,
        file: &str,
        has: impl IntoIterator<Item = bool>,
        lacks: impl Fn(usize) -> String,
    ) -> Result<(), Fault> {
        for (index, has) in has.into_iter().enumerate() {
            let known = self.columns.get(index);
            if !has {
                let Some((column, found)) = known else { return Err(Fault::lasting(lacks(index))) };
                if !found.load(Relaxed) && !self.any_has(vec![column.clone()])? {
                    return Err(Fault::lasting(lacks(index)));
                }
                let name = quote(column.name_in_data());
                self.warn_once(&name, format_args!("{file} has no column {name}, which is null in each such file"));
            }
            known.iter().for_each(|(_, found)| found.store(true, Relaxed));
        }
        Ok(())
    }

    /// Takes note of a struct's field that a file lacks. It may be by evolution or by a slip.
    pub fn admit_without(&self, file: &str, field: Option<String>) {
        if let Some(field) = field {
            self.warn_once(&field, format_args!("{file} has no field {field}, which is null in each such file"));
        }
    }

    /// Whether a file has `name` beside the first column.
    pub fn is_neighbour(&self, name: &str) -> Result<bool, Fault> {
        let Some((first, _)) = self.columns.first() else { return Ok(false) };
        let is_known = self.neighbours.lock().contains(name);
        let is_neighbour = is_known || self.any_has(vec![first.clone(), any(name)])?;
        self.neighbours.lock().extend(is_neighbour.then(|| name.to_owned()));
        Ok(is_neighbour)
    }

    fn any_has(&self, columns: Vec<SourceColumn>) -> Result<bool, Fault> {
        self.search.as_ref().map_or(Ok(false), |search| search(columns))
    }

    /// A source's files tend to be alike, so the first that calls for a warning stands for all.
    #[cold]
    pub fn warn_once(&self, topic: &str, warning: Arguments<'_>) {
        // A run checks its first file before it reads it, through a source of its own.
        static GIVEN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
        let mut warned = self.warned.lock();
        if !warned.contains(topic) {
            warned.insert(topic.to_owned());
            if GIVEN.lock().insert(warning.to_string()) {
                tracing::warn!("{warning}");
            }
        }
    }
}

fn any(name: &str) -> SourceColumn {
    Field::new(name, ColumnType::Json).into()
}
