//! Gathering the rows of one output during a call.

use std::marker::PhantomData;

use crate::bindings::wire::{Failure, Rows};
use crate::builder::{Cells, ColumnBuilder};
use crate::call::Call;
use crate::error::failure;
use crate::field::FieldSpec;
use crate::view::{index_at, rises_by};
use crate::{Change, Keeps, Row, Timestamp};

/// A side output of rows `R`, from [`Setup::side_output`](crate::Setup::side_output).
pub struct Side<R> {
    pub(crate) index: usize,
    pub(crate) row: PhantomData<fn(R)>,
}

/// A row that was just emitted. It has the time and change kind of its cause unless they are set here.
pub struct Emitted<'a> {
    pub(crate) marks: &'a mut Vec<Marked>,
    pub(crate) output: usize,
    pub(crate) row: usize,
}

impl Emitted<'_> {
    /// Sets the row's event time.
    pub fn at(self, time: Timestamp) -> Self {
        self.mark(Mark::Time(time))
    }

    /// Sets the row's change kind. Its output must be declared a changelog.
    pub fn change(self, change: Change) -> Self {
        self.mark(Mark::Change(change))
    }

    fn mark(self, mark: Mark) -> Self {
        self.marks.push(Marked { output: self.output, row: self.row, mark });
        self
    }
}

enum Mark {
    Time(Timestamp),
    Change(Change),
}

/// A time or change kind that a row set. They are kept apart, so that other rows pay nothing for them.
pub(crate) struct Marked {
    output: usize,
    row: usize,
    mark: Mark,
}

/// The rows emitted to one output, in columns `C`.
pub(crate) struct Writer<C> {
    columns: C,
    parents: Cells,
    count: usize,
}

impl<C: AsMut<[ColumnBuilder]>> Writer<C> {
    #[inline(always)]
    pub fn new(columns: C, capacity: usize) -> Self {
        Self { columns, parents: Cells::zeroed(capacity * 4), count: 0 }
    }

    /// Whether one more row fits. After this test the compiler drops the growing from the next `write`.
    #[inline(always)]
    pub fn has_room(&mut self, fields: &[FieldSpec]) -> bool {
        let mut columns = self.columns.as_mut().iter().zip(fields);
        self.parents.has_room(self.count, 4)
            && columns.all(|(column, field)| column.has_room(self.count, field.column_type))
    }

    pub fn make_room(&mut self, fields: &[FieldSpec]) {
        self.parents.make_room(self.count, 4);
        for (column, field) in self.columns.as_mut().iter_mut().zip(fields) {
            column.make_room(self.count, field.column_type);
        }
    }

    /// Gives the row's index.
    #[inline(always)]
    pub fn write<'r>(&mut self, row: &impl Row<'r>, parent: usize, keep: bool) -> usize {
        let index = self.count;
        row.write(self.columns.as_mut(), index, keep);
        self.parents.set_index(index, parent);
        self.count = index + usize::from(keep);
        index
    }

    /// `None` if nothing was emitted.
    pub fn finish(mut self, output: usize, call: &Call<'_>, marks: &[Marked]) -> Result<Option<Rows>, Failure> {
        let count = self.count;
        if count == 0 {
            return Ok(None);
        }
        let builders = self.columns.as_mut().iter_mut().map(std::mem::take);
        let types = &call.layout.outputs[output].types;
        let mut rows = Rows {
            output: output as u32,
            count: count as u32,
            parents: self.parents.finish(count * 4),
            columns: builders.zip(types).map(|(builder, &column_type)| builder.finish(column_type, count)).collect(),
            times: Vec::new(),
            changes: Vec::new(),
        };
        if call.keyed.count == 0 && call.layout.outputs[output].keeps == Keeps::Key {
            let parent = index_at(rows.parents.as_chunks().0, 0);
            return Err(failure(Some(parent), "a row without a key cannot emit to an output that keeps the key"));
        }
        apply_marks(&mut rows, call, marks)?;
        if count == call.count && rises_by(&rows.parents, 1) {
            rows.parents = Vec::new();
        }
        Ok(Some(rows))
    }
}

/// Once one row sets its time or change kind, all must cross with one: the others take their parents'.
fn apply_marks(rows: &mut Rows, call: &Call<'_>, marks: &[Marked]) -> Result<(), Failure> {
    let (output, parents) = (rows.output as usize, rows.parents.as_chunks().0);
    let each_parent = || (0..parents.len()).map(|row| index_at(parents, row));
    let mut times = Vec::new();
    for marked in marks.iter().filter(|marked| marked.output == output) {
        match marked.mark {
            Mark::Time(time) => {
                if times.is_empty() {
                    times = each_parent().map(|parent| call.time(parent)).collect();
                }
                times[marked.row] = Some(time);
            }
            Mark::Change(_) if !call.layout.outputs[output].is_changelog => {
                let reason = "a row sets its change kind, but its output is not declared a changelog";
                return Err(failure(Some(index_at(parents, marked.row)), reason));
            }
            Mark::Change(change) => {
                if rows.changes.is_empty() {
                    rows.changes = each_parent().map(|parent| Change::of_row(call.changes, parent) as u8).collect();
                }
                rows.changes[marked.row] = change as u8;
            }
        }
    }
    for (time, parent) in times.into_iter().zip(each_parent()) {
        let reason = "only some rows set their time; set it on all, or declare `setup.reads_time()`";
        rows.times.extend(time.ok_or_else(|| failure(Some(parent), reason))?.0.to_le_bytes());
    }
    Ok(())
}
