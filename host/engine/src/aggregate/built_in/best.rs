//! `first` and `last`, and `min` and `max` of rows that may be retracted.

use std::cmp::Ordering;

use arrow_array::ArrayRef;
use wasmill_api::guest::CallError;
use wasmill_api::{ColumnType, Fault, Field};
use wasmill_state::{Encoder, Small, decode};

use super::members::SetFold;
use super::stored::{read_bytes, write_bytes};
use super::{Fold, Rows, for_each_value};
use crate::aggregate::blobs::Blobs;
use crate::aggregate::sets::{Set, Sets};
use crate::aggregate::sortable::{self, TIME_BYTES};

/// The value whose spelling sorts first or last.
pub(super) struct Best {
    /// How a better one compares with a worse.
    pub wanted: Ordering,
    pub argument: ColumnType,
    /// It is spelled as its row's time and then as it is encoded, rather than so that it sorts.
    pub by_time: bool,
}

impl Best {
    fn offer(&self, best: &mut Option<Small>, spelled: &[u8]) {
        if best.as_deref().is_none_or(|best| spelled.cmp(best) == self.wanted) {
            best.get_or_insert_default().assign(spelled);
        }
    }
}

impl Fold for Best {
    type State = Option<Small>;

    /// For `first` and `last` of inserts. Rows of one time are in order of arrival.
    fn add(&self, states: &mut [Self::State], argument: Option<&ArrayRef>, rows: &Rows<'_>) -> Result<(), CallError> {
        let Some(column) = argument else { return Ok(()) };
        let known = |best: &Self::State| (best.as_deref().and_then(sortable::read_time), None);
        let mut leaders: Vec<(Option<i64>, Option<usize>)> = states.iter().map(known).collect();
        for_each_value(&mut leaders, column.nulls(), rows.cells, |leader, row| {
            if leader.0.is_none_or(|time| (rows.times[row] >= time) == self.wanted.is_gt()) {
                *leader = (Some(rows.times[row]), Some(row));
            }
        });
        let (mut spell, mut spelled) = (self.speller(column, rows.times), Vec::new());
        for (best, row) in states.iter_mut().zip(leaders).filter_map(|(best, (_, row))| Some((best, row?))) {
            spelled.clear();
            spell(row, &mut spelled);
            best.get_or_insert_default().assign(&spelled);
        }
        Ok(())
    }

    fn absorb(&self, state: &mut Self::State, rest: &mut &[u8]) -> Option<()> {
        read_bytes(rest).map(|stored| stored.into_iter().for_each(|spelled| self.offer(state, spelled)))
    }

    fn write(&self, state: &Self::State, out: &mut Vec<u8>) {
        write_bytes(state.as_deref(), out);
    }

    fn finish(&self, states: &[Self::State], field: &Field) -> Result<ArrayRef, CallError> {
        let mut encoded = Blobs::with_capacity(states.len());
        for best in states {
            encoded.push_with(|out| match best.as_deref() {
                None => out.push(0),
                Some(spelled) if self.by_time => out.extend_from_slice(spelled.get(TIME_BYTES..).unwrap_or_default()),
                Some(spelled) => sortable::encode(self.argument, spelled, out),
            });
        }
        Ok(decode(std::slice::from_ref(field), encoded.iter())?.remove(0))
    }
}

impl SetFold for Best {
    fn speller<'a>(&self, column: &'a ArrayRef, times: &'a [i64]) -> impl FnMut(usize, &mut Vec<u8>) {
        let (encoder, mut encoded) = (Encoder::values(std::slice::from_ref(column)), Vec::new());
        move |row, out| {
            if self.by_time {
                out.extend(sortable::time(times[row]));
                encoder.append(row, out);
            } else {
                encoder.encode(row, &mut encoded);
                sortable::spell(self.argument, &encoded, out);
            }
        }
    }

    fn turn(
        &self,
        best: &mut Self::State,
        value: &[u8],
        came: bool,
        set: Set<'_>,
        sets: &mut Sets,
    ) -> Result<(), Fault> {
        if came {
            self.offer(best, value);
        } else if best.as_deref() == Some(value) {
            *best = sets.next_value(set, value, self.wanted.is_gt())?;
        }
        Ok(())
    }
}
