//! The unit of data: Arrow columns, with each row's event time and change kind beside them.

use arrow_array::{Array, ArrayRef, UInt32Array};
use arrow_buffer::{ArrowNativeType, ScalarBuffer};
use serde::{Deserialize, Serialize};

use crate::{Fault, Values};

/// The change kinds, as they are stored in [`Batch::changes`].
pub mod change {
    /// A new row.
    pub const INSERT: u8 = 0;
    /// Retracts the old value of an updated row.
    pub const UPDATE_BEFORE: u8 = 1;
    /// The new value of an updated row.
    pub const UPDATE_AFTER: u8 = 2;
    /// Retracts a row.
    pub const DELETE: u8 = 3;
    /// Removes every row. Only a normalizer gets it.
    pub const TRUNCATE: u8 = 4;
    /// A delete that has only its key, and may repeat the one before it. Only a normalizer gets it.
    pub const TOMBSTONE: u8 = 5;
    /// No row, but the key of the one that comes next. Its other columns are null, except those in which that row
    /// keeps its stored values. The retraction of its old key may come between them. Only a normalizer gets it.
    pub const KEPT: u8 = 6;
    /// How each of the other kinds is spelled for users.
    pub const NAMES: [&str; 4] = ["insert", "update-before", "update-after", "delete"];
}

/// Rows of one stream. The plan has the schema, so a batch does not repeat it.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    /// The number of rows. Pruning may leave a batch with rows but no columns.
    pub rows: usize,
    /// Each has `rows` values, of the type that [`crate::arrow_type`] gives.
    pub columns: Vec<ArrayRef>,
    /// Event times in microseconds, if the stream has them.
    pub times: Option<ScalarBuffer<i64>>,
    /// Kinds from [`change`]. Absent when all rows are inserts.
    pub changes: Option<ScalarBuffer<u8>>,
}

impl Batch {
    /// Inserts without event time.
    pub fn new(rows: usize, columns: Vec<ArrayRef>) -> Self {
        Self { rows, columns, times: None, changes: None }
    }

    /// A run of rows that shares this batch's memory.
    pub fn slice(&self, start: usize, rows: usize) -> Self {
        Self {
            rows,
            columns: self.columns.iter().map(|column| column.slice(start, rows)).collect(),
            times: self.times.as_ref().map(|times| times.slice(start, rows)),
            changes: self.changes.as_ref().map(|changes| changes.slice(start, rows)),
        }
    }

    /// The same rows with only these columns.
    pub fn project(&self, columns: &[usize]) -> Self {
        Self {
            rows: self.rows,
            columns: columns.iter().map(|&column| self.columns[column].clone()).collect(),
            times: self.times.clone(),
            changes: self.changes.clone(),
        }
    }

    /// A copy of the rows at `indices`, which must be in range.
    pub fn take(&self, indices: &ScalarBuffer<u32>) -> Result<Self, Fault> {
        Ok(Self {
            rows: indices.len(),
            columns: self.columns.iter().map(|column| take_column(column, indices)).collect::<Result<_, _>>()?,
            times: self.times.as_ref().map(|times| gather(times, indices)),
            changes: self.changes.as_ref().map(|changes| gather(changes, indices)),
        })
    }

    /// The rows of `parts`, which are at least one and of one stream.
    pub fn concat(parts: &[Self]) -> Result<Self, Fault> {
        let first = &parts[0];
        let rows = parts.iter().map(|part| part.rows).sum();
        let column = |index: usize| {
            let arrays: Vec<&dyn Array> = parts.iter().map(|part| part.columns[index].as_ref()).collect();
            arrow_select::concat::concat(&arrays)
        };
        let times = first.times.is_some().then(|| {
            let mut times = Vec::with_capacity(rows);
            parts.iter().filter_map(|part| part.times.as_ref()).for_each(|part| times.extend_from_slice(part));
            times.into()
        });
        let changes = parts.iter().any(|part| part.changes.is_some()).then(|| {
            parts.iter().flat_map(|part| (0..part.rows).map(|row| part.change(row))).collect::<ScalarBuffer<u8>>()
        });
        Ok(Self { rows, columns: (0..first.columns.len()).map(column).collect::<Result<_, _>>()?, times, changes })
    }

    /// The change kind of one row.
    pub fn change(&self, row: usize) -> u8 {
        self.changes.as_ref().map_or(change::INSERT, |changes| changes[row])
    }

    /// The size of the rows. Never zero, so that credit bounds a stream without columns too.
    pub fn bytes(&self) -> usize {
        let beside = if self.times.is_some() { 9 } else { 1 };
        self.columns.iter().map(|column| Values::of(column).bytes()).sum::<usize>() + self.rows * beside + 1
    }
}

/// A copy of the values at `indices`, which must be in range.
pub fn take_column(column: &ArrayRef, indices: &ScalarBuffer<u32>) -> Result<ArrayRef, Fault> {
    Ok(arrow_select::take::take(column, &UInt32Array::new(indices.clone(), None), None)?)
}

/// As [`take_column`], for bare values.
pub fn gather<T: ArrowNativeType>(values: &[T], indices: &[u32]) -> ScalarBuffer<T> {
    indices.iter().map(|&index| values[index as usize]).collect::<Vec<T>>().into()
}

/// The change kinds of a stream.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Changes {
    /// Inserts alone.
    #[default]
    InsertOnly,
    /// Updates may lack their before-image, and deletes may hold only the primary key.
    Upsert,
    /// Every update and delete retracts the whole old row.
    Retract,
}

impl Changes {
    /// As a plan shows it.
    pub fn name(self) -> &'static str {
        match self {
            Self::InsertOnly => "insert-only",
            Self::Upsert => "upserts",
            Self::Retract => "changelog",
        }
    }
}
