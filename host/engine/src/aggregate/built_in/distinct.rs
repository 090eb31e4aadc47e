//! `count(distinct)`, exactly, without ever reading a whole set.
//!
//! Where windows share spans, a value that comes into one span is new only to the windows that hold neither of its
//! *neighbours*: the nearest spans before and after that have it too. So an accumulator counts its values by their
//! neighbours, and a merged one leaves out those with a neighbour inside it.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array};
use wasmill_api::guest::CallError;
use wasmill_api::{ColumnType, Fault, Field};
use wasmill_state::Encoder;

use super::members::SetFold;
use super::stored::{Stored, read_count, write_count};
use super::{Fold, Rows};
use crate::aggregate::sets::{NO_NEIGHBOURS, Set, Sets};
use crate::aggregate::sortable;

pub(super) struct Distinct {
    pub argument: ColumnType,
    /// See [`super::Usage::reach`].
    pub reach: i64,
}

/// Each count is of the values that came less those that left, so it may be negative.
#[derive(Default)]
pub(super) struct Counts {
    /// Of values without neighbours.
    alone: i64,
    /// The first and last span whose values these are, if spans are shared.
    spans: Option<(i64, i64)>,
    by_neighbours: Vec<((i64, i64), i64)>,
}

impl Counts {
    /// The counts of values whose neighbours both lie outside.
    fn unshared(&self) -> impl Iterator<Item = ((i64, i64), i64)> {
        let is_outside = |(before, after)| self.spans.is_none_or(|(first, last)| before < first && last < after);
        self.by_neighbours.iter().copied().filter(move |&(neighbours, _)| is_outside(neighbours))
    }
}

impl Fold for Distinct {
    type State = Counts;

    fn add(&self, _: &mut [Counts], _: Option<&ArrayRef>, _: &Rows<'_>) -> Result<(), CallError> {
        unreachable!("a distinct count is told which values come and go")
    }

    fn absorb(&self, counts: &mut Counts, rest: &mut &[u8]) -> Option<()> {
        counts.alone += read_count(rest)? as i64;
        if self.reach > 0 {
            let (first, last) = (i64::read(rest)?, i64::read(rest)?);
            counts.spans = Some(counts.spans.map_or((first, last), |own| (own.0.min(first), own.1.max(last))));
            for _ in 0..read_count(rest)? {
                counts.by_neighbours.push(((i64::read(rest)?, i64::read(rest)?), read_count(rest)? as i64));
            }
        }
        Some(())
    }

    fn write(&self, counts: &Counts, out: &mut Vec<u8>) {
        write_count(counts.alone as u64, out);
        let Some((first, last)) = counts.spans else { return };
        let mut unshared = Vec::from_iter(counts.unshared());
        unshared.sort_unstable();
        unshared.dedup_by(|next, kept| (next.0 == kept.0).then(|| kept.1 += next.1).is_some());
        unshared.retain(|&(_, count)| count != 0);
        [first, last].into_iter().for_each(|span| span.write(out));
        write_count(unshared.len() as u64, out);
        for ((before, after), count) in unshared {
            [before, after].into_iter().for_each(|span| span.write(out));
            write_count(count as u64, out);
        }
    }

    fn finish(&self, states: &[Counts], _: &Field) -> Result<ArrayRef, CallError> {
        let total = |counts: &Counts| counts.alone + counts.unshared().map(|(_, count)| count).sum::<i64>();
        Ok(Arc::new(Int64Array::from_iter_values(states.iter().map(total))))
    }
}

impl SetFold for Distinct {
    fn speller<'a>(&self, column: &'a ArrayRef, _: &'a [i64]) -> impl FnMut(usize, &mut Vec<u8>) {
        let (encoder, mut encoded) = (Encoder::keys(std::slice::from_ref(column)), Vec::new());
        move |row, out| {
            encoder.encode(row, &mut encoded);
            sortable::spell(self.argument, &encoded, out);
        }
    }

    /// A session keeps the name that it began with, since it may grow back over one that has closed.
    fn span(&self, counts: &mut Counts, start: i64) -> i64 {
        if self.reach > 0 { counts.spans.get_or_insert((start, start)).1 } else { start }
    }

    fn turn(&self, counts: &mut Counts, value: &[u8], came: bool, set: Set<'_>, sets: &mut Sets) -> Result<(), Fault> {
        let change = if came { 1 } else { -1 };
        match if self.reach > 0 { sets.note_place(set, value, came, self.reach)? } else { NO_NEIGHBOURS } {
            NO_NEIGHBOURS => counts.alone += change,
            neighbours => counts.by_neighbours.push((neighbours, change)),
        }
        Ok(())
    }
}
