//! What writers and commits tell each other, from one start to the next.

use std::collections::VecDeque;
use std::task::Waker;
use std::time::{Duration, Instant};

use wasmill_api::Verdicts;

use super::ledger::{Marker, Refusal};

/// Rows that a foreign key has refused wait until no rows have come for so long, but no longer than the second.
const QUIET: Duration = Duration::from_secs(2);
const LONGEST_WAIT: Duration = Duration::from_secs(5 * 60);

#[derive(Default)]
pub struct Progress {
    /// See [`wasmill_api::parcel::Position::writer`].
    pub writer: u64,
    /// The next barrier needs a commit even without rows, to delete the earlier output or to end a wait.
    pub must_commit: bool,
    /// The latest barrier that has rows to commit, if they have yet to be.
    uncommitted: Option<u64>,
    /// The last barrier has passed, so no writer takes anything more.
    is_closed: bool,
    /// The refused rows that are next to go to `errors`.
    page: VecDeque<Refusal>,
    /// The number of the last refused row that has been read, and of the last that there is.
    read: u64,
    refused: u64,
    /// When the unread ones began to wait for later commits, and when the last of those had rows.
    wait: Option<(Instant, Instant)>,
    wakers: Vec<Waker>,
}

impl Progress {
    pub fn new(writer: u64, must_commit: bool) -> Self {
        Self { writer, must_commit, ..Self::default() }
    }

    pub fn verdicts(&self) -> Verdicts {
        match self.page.is_empty() {
            false => Verdicts::Ready,
            true if self.uncommitted.is_some() || self.read < self.refused => Verdicts::Awaited,
            true => Verdicts::Given,
        }
    }

    pub fn take(&mut self, most: usize, waker: &Waker) -> Vec<Refusal> {
        if !self.wakers.iter().any(|known| known.will_wake(waker)) {
            self.wakers.push(waker.clone());
        }
        self.page.drain(..most.min(self.page.len())).collect()
    }

    /// `staged` is the barrier, if a writer had rows for it.
    pub fn note_barrier(&mut self, staged: Option<u64>, is_last: bool) {
        (self.uncommitted, self.is_closed) = (self.uncommitted.max(staged), is_last);
    }

    /// The number after which the next page of refused rows starts, if one is wanted.
    pub fn wanted_page(&self, marker: Marker) -> Option<u64> {
        (self.page.is_empty() && self.read < marker.refused).then_some(self.read)
    }

    /// Whether the unread refused rows wait for a further commit, after one that `has_rows` or not.
    pub fn waits(&mut self, has_rows: bool) -> bool {
        let now = Instant::now();
        let (began, busy) = self.wait.get_or_insert((now, now));
        if has_rows {
            *busy = now;
        }
        let waits = now - *busy < QUIET && now - *began < LONGEST_WAIT;
        self.must_commit |= waits;
        waits
    }

    /// The rows up to the barrier `through` are committed. Returns whether refused rows are left for another start.
    pub fn note_commit(&mut self, through: Option<u64>, marker: Marker, page: Option<Vec<Refusal>>) -> bool {
        self.uncommitted.take_if(|staged| Some(*staged) <= through);
        self.refused = marker.refused;
        if let Some(page) = page {
            self.read = page.last().map_or(marker.refused, |last| last.number);
            (self.page, self.wait) = (page.into(), None);
        }
        self.wakers.iter().for_each(Waker::wake_by_ref);
        self.is_closed && self.verdicts() != Verdicts::Given
    }
}
