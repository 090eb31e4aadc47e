//! The requests that have no answer yet. Each stays until its writer has its refused rows, so that a checkpoint
//! holds every row that is neither delivered nor in `errors`.

use std::collections::BTreeMap;
use std::task::Waker;

use tokio::sync::mpsc::UnboundedSender;
use wasmill_api::{Fault, Reject, Verdicts};

use super::parcel::{Parcel, Stored, digest};

/// A request takes no more rows once it is this large.
const REQUEST_BYTES: usize = 1 << 20;
/// A subtask is full with this much, if that keeps all lanes busy.
const FULL_BYTES: usize = 8 << 20;
/// Or with so many requests for each that may be under way.
const FULL_REQUESTS_EACH: usize = 16;

/// A request's subtask and number. No number is used twice.
pub(super) type Ticket = (usize, u64);

#[derive(Default)]
pub(super) struct Ledger {
    concurrency: usize,
    most_rows: usize,
    /// Differs between runs and steps.
    salt: u128,
    /// The checkpoint that was restored.
    pub origin: u64,
    lanes: Vec<UnboundedSender<Ticket>>,
    accounts: BTreeMap<usize, Account>,
    last_number: u64,
    /// Why each request that is being tried again has last failed.
    pub failing: BTreeMap<Ticket, String>,
    pub fault: Option<Fault>,
}

#[derive(Default)]
struct Account {
    /// Each with its lane.
    requests: BTreeMap<u64, (usize, Parcel)>,
    bytes: usize,
    /// By lane, the request that may still take rows: it has been neither sent nor stored.
    growing: BTreeMap<usize, u64>,
    /// What its next row follows. It comes back to each value only when rows are given again.
    cursor: Option<u128>,
    refused: Vec<(u64, Vec<Reject>)>,
    /// The rows that have been answered since the writer last asked.
    answered_rows: u64,
    has_news: bool,
    waker: Option<Waker>,
}

impl Account {
    fn remove(&mut self, number: u64) {
        self.bytes -= self.requests.remove(&number).map_or(0, |(_, parcel)| parcel.lines.len());
    }

    fn is_full(&self, concurrency: usize) -> bool {
        let requests = self.requests.len();
        requests >= FULL_REQUESTS_EACH * concurrency || (self.bytes >= FULL_BYTES && requests > concurrency)
    }

    fn tell(&mut self) {
        self.has_news = true;
        self.waker.iter().for_each(Waker::wake_by_ref);
    }
}

fn first_cursor(subtask: usize, origin: u64) -> u128 {
    digest([subtask as u128, origin.into()])
}

/// A row, as a line of JSON.
pub(super) struct Line<'a> {
    pub text: &'a [u8],
    pub digest: u128,
    pub lane: usize,
}

impl Ledger {
    /// Forgets all of an earlier start.
    pub fn reset(&mut self, concurrency: usize, most_rows: usize, salt: u128, lanes: Vec<UnboundedSender<Ticket>>) {
        *self = Self { concurrency, most_rows, salt, lanes, last_number: self.last_number, ..Self::default() };
    }

    /// Gives the requests to `heir`, and returns those whose lanes are not known, in order.
    pub fn restore(&mut self, stored: Vec<Stored>, heir: usize) -> Vec<Ticket> {
        let (count, mut strays) = (self.lanes.len(), Vec::new());
        for entry in stored {
            match entry {
                Stored::Cursor { subtask, cursor } => self.accounts.entry(subtask).or_default().cursor = Some(cursor),
                Stored::Request { lane, lanes, parcel } => {
                    // A stray is stored as one again.
                    let lane = if lanes == count { Some(lane) } else { (count == 1).then_some(0) };
                    let account = self.accounts.entry(heir).or_default();
                    (self.last_number, account.bytes) = (self.last_number + 1, account.bytes + parcel.lines.len());
                    account.requests.insert(self.last_number, (lane.unwrap_or(count), parcel));
                    match lane {
                        Some(lane) => drop(self.lanes[lane].send((heir, self.last_number))),
                        None => strays.push((heir, self.last_number)),
                    }
                }
            }
        }
        strays
    }

    /// With `is_chained` a key depends on all earlier rows, and on where their requests began. Should a changelog come
    /// otherwise after a crash, a service then takes all from there on anew, and skips no change that sets a row right.
    pub fn add<'a>(&mut self, subtask: usize, lines: impl Iterator<Item = Line<'a>>, is_chained: bool) {
        let account = self.accounts.entry(subtask).or_default();
        let cursor = account.cursor.get_or_insert_with(|| first_cursor(subtask, self.origin));
        for line in lines {
            let begins_request = !account.growing.contains_key(&line.lane);
            let identity = digest([self.salt, *cursor, line.digest, (is_chained && begins_request).into()]);
            *cursor = if is_chained { identity } else { cursor.wrapping_add(1) };
            let number = *account.growing.entry(line.lane).or_insert_with(|| {
                self.last_number += 1;
                let _ = self.lanes[line.lane].send((subtask, self.last_number));
                self.last_number
            });
            let (_, parcel) = account.requests.entry(number).or_insert_with(|| (line.lane, Parcel::default()));
            parcel.push(line.text, identity);
            account.bytes += line.text.len();
            if parcel.rows >= self.most_rows || parcel.lines.len() >= REQUEST_BYTES {
                account.growing.remove(&line.lane);
            }
        }
    }

    /// A request's rows, to which none is added from now on.
    pub fn seal(&mut self, (subtask, number): Ticket) -> Option<Parcel> {
        let account = self.accounts.get_mut(&subtask)?;
        let (lane, parcel) = account.requests.get(&number)?;
        if account.growing.get(lane) == Some(&number) {
            account.growing.remove(lane);
        }
        Some(parcel.clone())
    }

    pub fn contains(&self, (subtask, number): Ticket) -> bool {
        self.accounts.get(&subtask).is_some_and(|account| account.requests.contains_key(&number))
    }

    /// All of a request's rows are delivered, but for `rejects`.
    pub fn settle(&mut self, (subtask, number): Ticket, rejects: Vec<Reject>) {
        let Some(account) = self.accounts.get_mut(&subtask) else { return };
        let Some((_, parcel)) = account.requests.get(&number) else { return };
        account.answered_rows += parcel.rows as u64;
        let was_full = account.is_full(self.concurrency);
        if rejects.is_empty() {
            account.remove(number);
        } else {
            account.refused.push((number, rejects));
        }
        if !account.refused.is_empty() || account.requests.is_empty() || was_full != account.is_full(self.concurrency) {
            account.tell();
        }
    }

    pub fn fail(&mut self, ticket: Ticket, fault: Fault) {
        if self.contains(ticket) {
            self.fault.get_or_insert(fault);
            self.accounts.values_mut().for_each(Account::tell);
        }
    }

    pub fn is_full(&self, subtask: usize) -> bool {
        self.accounts.get(&subtask).is_some_and(|account| account.is_full(self.concurrency))
    }

    pub fn verdicts(&self, subtask: usize) -> Verdicts {
        match self.accounts.get(&subtask) {
            Some(account) if account.has_news => Verdicts::Ready,
            Some(account) if !account.requests.is_empty() => Verdicts::Coming,
            _ => Verdicts::Given,
        }
    }

    /// The rows that have been refused, and among how many.
    pub fn take_verdicts(&mut self, subtask: usize, waker: &Waker) -> (Vec<Reject>, u64) {
        let account = self.accounts.entry(subtask).or_default();
        (account.has_news, account.waker) = (false, Some(waker.clone()));
        let refused = std::mem::take(&mut account.refused);
        refused.iter().for_each(|(number, _)| account.remove(*number));
        (refused.into_iter().flat_map(|(_, rejects)| rejects).collect(), std::mem::take(&mut account.answered_rows))
    }

    /// A subtask's part of a checkpoint. No row is given again after one that `closes`, so it needs no cursor.
    pub fn store(&mut self, subtask: usize, closes: bool) -> Vec<String> {
        let (account, count) = (self.accounts.entry(subtask).or_default(), self.lanes.len());
        account.growing.clear();
        let cursor = account.cursor.unwrap_or_else(|| first_cursor(subtask, self.origin));
        let cursor = (!closes).then(|| Stored::spell_cursor(subtask, cursor));
        let request = |(lane, parcel): &(usize, Parcel)| match *lane < count {
            true => Stored::spell_request(*lane, count, parcel),
            false => Stored::spell_request(0, 1, parcel),
        };
        cursor.into_iter().chain(account.requests.values().map(request)).collect()
    }
}
