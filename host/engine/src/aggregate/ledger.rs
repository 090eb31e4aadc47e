//! Remembers when each row of a changelog was counted.
//!
//! A retraction has the time of the change that caused it, but must undo its row at that row's time.

use wasmill_api::guest::{CallError, Failure};
use wasmill_api::{Batch, Fault};
use wasmill_state::Encoder;

use super::blobs::Blobs;
use super::built_in::is_retraction;
use super::sets::{ROWS, Set, Sets};

/// A step may take only some of the rows that were entered, so this bounds what is entered in vain.
const ENTERED_AT_ONCE: usize = 1024;

/// The rows that were last entered.
#[derive(Default)]
pub(crate) struct Ledger {
    /// The key and then the identity of each.
    names: Blobs,
    /// The time of each, and whether it is a retraction.
    rows: Vec<(i64, bool)>,
}

/// What came of entering the first rows of a batch.
pub(crate) enum Entered {
    /// At least one, where each retraction has the time of its row.
    Rows(Batch),
    /// The very first retracts a row that is not known.
    Unknown,
}

impl Ledger {
    /// Enters some of the first rows, which `identity` tells apart. It stops after one at or before `until`.
    pub fn enter(
        &mut self,
        batch: &Batch,
        [key, identity]: [&[usize]; 2],
        until: i64,
        sets: &mut Sets,
    ) -> Result<Entered, CallError> {
        self.names.truncate(0);
        self.rows.clear();
        let (key, identity) = (batch.project(key).columns, batch.project(identity).columns);
        let (keys, identities) = (Encoder::keys(&key), Encoder::values(&identity));
        let times = batch.times.as_ref().expect("the planner asks for a ledger only where rows have times");
        let mut too_long: Option<Failure> = None;
        for (row, &time) in times.iter().enumerate().take(ENTERED_AT_ONCE) {
            self.names.push_with(|out| keys.append(row, out));
            self.names.push_with(|out| identities.append(row, out));
            let (key, name) = (self.names.get(2 * row), self.names.get(2 * row + 1));
            too_long = sets.check_length(key, name, "a row that may be retracted", row).err();
            let (set, retracts) = (Set { key, span: time, tag: ROWS }, is_retraction(batch.change(row)));
            let time = match () {
                () if too_long.is_some() => None,
                () if retracts => counted_at(set, name, sets)?,
                () => Some(time),
            };
            let Some(time) = time else { break };
            sets.count_row(Set { span: time, ..set }, name, !retracts)?;
            self.rows.push((time, retracts));
            if time <= until {
                break;
            }
        }
        if self.rows.is_empty() {
            return too_long.map_or(Ok(Entered::Unknown), |failure| Err(CallError::Failed(failure)));
        }
        let times = Some(self.rows.iter().map(|&(time, _)| time).collect());
        Ok(Entered::Rows(Batch { times, ..batch.slice(0, self.rows.len()) }))
    }

    /// Takes back the rows that were entered but not counted: those from `taken` on, and the `skipped` before them.
    pub fn withdraw(&mut self, taken: usize, skipped: &[u32], sets: &mut Sets) -> Result<(), Fault> {
        for row in skipped.iter().map(|&row| row as usize).chain(taken..self.rows.len()).rev() {
            let (span, retracts) = self.rows[row];
            sets.count_row(
                Set { key: self.names.get(2 * row), span, tag: ROWS },
                self.names.get(2 * row + 1),
                retracts,
            )?;
        }
        self.rows.clear();
        Ok(())
    }
}

/// Of equal rows, a retraction takes back the latest that is not after it, or else the earliest.
fn counted_at(set: Set<'_>, name: &[u8], sets: &mut Sets) -> Result<Option<i64>, Fault> {
    match sets.nearest_span(set, name, i64::MIN, set.span.saturating_add(1), true)? {
        None => sets.nearest_span(set, name, set.span, i64::MAX, false),
        found => Ok(found),
    }
}
