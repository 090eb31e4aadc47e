//! Aggregates that need each of their values. Those are entries of [`Sets`], and the accumulator only sums them up,
//! so a row costs the same however many there are.

use arrow_array::ArrayRef;
use hashbrown::HashTable;
use wasmill_api::guest::CallError;
use wasmill_api::{Fault, Field};

use super::{Fold, Folding, Rows, States, tally};
use crate::aggregate::blobs::Blobs;
use crate::aggregate::sets::{Set, Sets, Tag};

/// A [`Fold`] whose state follows the values that come and go. Its `add` is not used.
pub(super) trait SetFold: Fold {
    /// What appends a row's value as the set holds it.
    fn speller<'a>(&self, column: &'a ArrayRef, times: &'a [i64]) -> impl FnMut(usize, &mut Vec<u8>);

    /// Which span's set takes the values of an accumulator whose span now starts at `start`.
    fn span(&self, _state: &mut Self::State, start: i64) -> i64 {
        start
    }

    /// A value has come into the set, or left it.
    fn turn(
        &self,
        state: &mut Self::State,
        value: &[u8],
        came: bool,
        set: Set<'_>,
        sets: &mut Sets,
    ) -> Result<(), Fault>;
}

/// One distinct value of one cell, and how many rows have it before and after a call.
struct Member {
    cell: u32,
    before: u64,
    after: u64,
}

/// A [`SetFold`] with the states and values of one call.
pub(super) struct Members<F: Fold> {
    states: States<F>,
    tag: Tag,
    retracts: bool,
    /// For each cell.
    spans: Vec<i64>,
    list: Vec<Member>,
    /// Beside `list`.
    values: Blobs,
    index: HashTable<u32>,
}

impl<F: SetFold> Members<F> {
    pub fn new(fold: F, tag: Tag, retracts: bool) -> Self {
        let (spans, list, values, index) = Default::default();
        Self { states: States(fold, Vec::new()), tag, retracts, spans, list, values, index }
    }
}

fn set_of<'a>(cell: u32, spans: &[i64], tag: Tag, rows: &Rows<'a>) -> Set<'a> {
    Set { key: rows.keys.get(rows.homes[cell as usize].0 as usize), span: spans[cell as usize], tag }
}

impl<F: SetFold> Folding for Members<F> {
    fn load(&mut self, rests: &mut [&[u8]], targets: &[u32], count: usize) -> Option<()> {
        self.states.load(rests, targets, count)
    }

    /// Looks up each distinct value once, and changes no set.
    fn add(&mut self, argument: Option<&ArrayRef>, rows: &Rows<'_>, sets: &mut Sets) -> Result<(), CallError> {
        let Self { states: States(fold, states), tag, spans, list, values, index, .. } = self;
        spans.clear();
        spans.extend(states.iter_mut().zip(rows.homes).map(|(state, &(_, start))| fold.span(state, start)));
        list.clear();
        values.truncate(0);
        index.clear();
        let Some(column) = argument else { return Ok(()) };
        let mut spell = fold.speller(column, rows.times);
        let hash = |cell: u32, value: &[u8]| rows.keys.hasher().hash(&cell.to_le_bytes(), value);
        rows.try_for_each(column.nulls(), |row, cell, retracts| {
            values.push_with(|out| spell(row, out));
            let (cell, new, value) = (cell as u32, list.len(), values.get(list.len()));
            let is_same = |&at: &u32| list[at as usize].cell == cell && values.get(at as usize) == value;
            let rehash = |&at: &u32| hash(list[at as usize].cell, values.get(at as usize));
            let at = *index.entry(hash(cell, value), is_same, rehash).or_insert(new as u32).get() as usize;
            if at == new {
                let set = set_of(cell, spans, *tag, rows);
                sets.check_length(set.key, value, "an aggregate's value", row).map_err(CallError::Failed)?;
                let before = sets.count(set, value)?;
                list.push(Member { cell, before, after: before });
            } else {
                values.truncate(new);
            }
            tally(&mut list[at].after, row, retracts)
        })
    }

    fn commit(&mut self, rows: &Rows<'_>, sets: &mut Sets) -> Result<(), Fault> {
        let States(fold, states) = &mut self.states;
        for (&Member { cell, before, after }, value) in self.list.iter().zip(self.values.iter()) {
            // A value that can never leave is written once.
            let after = if self.retracts { after } else { 1 };
            if after == before {
                continue;
            }
            let set = set_of(cell, &self.spans, self.tag, rows);
            sets.set_count(set, value, after);
            if before == 0 || after == 0 {
                fold.turn(&mut states[cell as usize], value, before == 0, set, sets)?;
            }
        }
        Ok(())
    }

    fn write(&self, cell: usize, out: &mut Vec<u8>) {
        self.states.write(cell, out);
    }

    fn finish(&self, field: &Field) -> Result<ArrayRef, CallError> {
        self.states.finish(field)
    }
}
