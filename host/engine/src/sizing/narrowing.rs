//! Finds the row that makes a call fail.
//!
//! A failed call changes nothing, so its rows can be tried again in smaller calls. When the guest
//! does not name the row they are tried one at a time: a small call costs microseconds, whereas
//! each step of a bisection could cost a whole time limit.

use wasmill_api::Fault;
use wasmill_api::guest::{CallError, Failure};

/// How many calls stay at a size that is known to fit before larger ones are tried again.
const CAUTIOUS_CALLS: u32 = 100;

/// Chooses the size of each call on a queue of rows, from how the earlier ones went.
#[derive(Debug)]
pub(crate) struct Narrowing {
    limit: usize,
    cautious_calls: u32,
    search: Search,
}

#[derive(Debug)]
enum Search {
    None,
    /// The guest blamed the row after these.
    Blamed {
        before: usize,
        failure: Failure,
    },
    /// One of the next rows, of a call of `failed` rows, may be guilty.
    Suspects {
        left: usize,
        failed: usize,
    },
}

impl Default for Narrowing {
    fn default() -> Self {
        Self { limit: usize::MAX, cautious_calls: 0, search: Search::None }
    }
}

/// The rows of a call, and its result.
type Tried = (usize, Result<(), CallError>);

/// What came of one attempt.
pub(crate) enum Narrowed {
    /// A call on so many rows succeeded.
    Took(usize),
    /// The very next row is to blame for this.
    Guilty(Failure),
    /// Nothing was taken, and the next attempt will differ.
    Again,
}

impl Narrowing {
    /// Lets `call` try some of the next `available` rows of the owner's queue. It is given the most that it may, and
    /// says how many it tried and with what result, unless it was not ready.
    #[inline]
    pub fn attempt<Owner>(
        owner: &mut Owner,
        own: impl Fn(&mut Owner) -> &mut Self,
        available: usize,
        call: impl FnOnce(&mut Owner, usize) -> Result<Option<Tried>, Fault>,
    ) -> Result<Narrowed, Fault> {
        let limit = match own(owner).next(available) {
            Ok(limit) => limit,
            Err(failure) => return Ok(Narrowed::Guilty(failure)),
        };
        Ok(match call(owner, limit)? {
            None => Narrowed::Again,
            Some((rows, Ok(()))) => {
                own(owner).succeeded(rows);
                Narrowed::Took(rows)
            }
            Some((rows, Err(CallError::Failed(failure)))) => {
                own(owner).failed(rows, failure).map_or(Narrowed::Again, Narrowed::Guilty)
            }
            Some((_, Err(CallError::Fatal(fault)))) => return Err(fault),
        })
    }

    /// How many of the next `available` rows to call with, or why the very next one is guilty.
    fn next(&mut self, available: usize) -> Result<usize, Failure> {
        match std::mem::replace(&mut self.search, Search::None) {
            Search::Blamed { before: 0, failure } => Err(failure),
            search => {
                let limit = match search {
                    Search::None => self.limit,
                    Search::Blamed { before, .. } => before,
                    Search::Suspects { .. } => 1,
                };
                self.search = search;
                Ok(limit.min(available))
            }
        }
    }

    /// A call on the next `rows` rows succeeded.
    fn succeeded(&mut self, rows: usize) {
        match &mut self.search {
            Search::None if self.cautious_calls > 0 => self.cautious_calls -= 1,
            Search::None => self.limit = self.limit.saturating_mul(2),
            Search::Blamed { before, .. } => *before -= rows,
            Search::Suspects { left: 1, failed } => {
                // No row is guilty: there were too many at once.
                self.limit = (*failed / 2).max(1);
                self.cautious_calls = CAUTIOUS_CALLS;
                self.search = Search::None;
            }
            Search::Suspects { left, .. } => *left -= 1,
        }
    }

    /// A call on the next `rows` rows failed. Returns the failure if the first of them is guilty.
    fn failed(&mut self, rows: usize, failure: Failure) -> Option<Failure> {
        // Where failures are dense, large calls would copy the same rows in again and again.
        self.limit = self.limit.min(failure.row.unwrap_or(0) * 2 + 16);
        self.search = Search::None;
        match failure.row {
            _ if rows == 1 => return Some(failure),
            Some(0) => return Some(failure),
            Some(before) => self.search = Search::Blamed { before, failure },
            None => self.search = Search::Suspects { left: rows, failed: rows },
        }
        None
    }

    /// The queue has been put in another order.
    pub fn forget_search(&mut self) {
        self.search = Search::None;
    }

    /// For a queue that a successful call may reorder, as timers do: a blamed position is tried
    /// again, alone, not taken on trust.
    pub fn distrust(&mut self) {
        if let Search::Blamed { before: 0, .. } = self.search {
            self.search = Search::Suspects { left: 1, failed: self.limit };
        }
    }
}
