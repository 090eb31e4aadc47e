//! The sending end of one edge in one task.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use wasmill_api::{Fault, change};
use wasmill_plan::Route;
use wasmill_state::KeyGroups;

use super::bin::Deck;
use super::partition::Shares;
use super::{Credit, Inbox, Message, Partitioner, Rows};

/// A bin is filled under its inbox's lock, so the rows of a larger batch travel on their own.
const MOST_BINNED_BYTES: usize = 16 << 20;

/// The consumers to which one producer has channels.
pub(crate) fn consumers_of(route: &Route, producer: usize, producers: usize, consumers: usize) -> Range<usize> {
    let first = producer * consumers / producers;
    let share = first..((producer + 1) * consumers / producers).max(first + 1);
    match route {
        // Forward feeds only the first of its share. The others still need watermarks and barriers.
        Route::Chained | Route::Forward | Route::Rescale => share,
        Route::Rebalance | Route::Broadcast | Route::Hash(_) => 0..consumers,
    }
}

enum Routing {
    First,
    InTurn { next: usize },
    All,
    ByKey(Partitioner),
}

/// Routes one task's messages on one edge.
pub(crate) struct Writer {
    routing: Routing,
    /// Each consumer's inbox, and this producer's channel in it.
    channels: Vec<(Arc<Inbox>, usize)>,
    credit: Arc<Credit>,
}

impl Writer {
    pub fn new(
        route: &Route,
        groups: KeyGroups,
        producer: usize,
        channels: Vec<(Arc<Inbox>, usize)>,
        credit: Arc<Credit>,
    ) -> Self {
        let routing = match route {
            Route::Chained | Route::Forward => Routing::First,
            Route::Rebalance | Route::Rescale => Routing::InTurn { next: producer % channels.len() },
            Route::Broadcast => Routing::All,
            Route::Hash(key) => Routing::ByKey(Partitioner::new(key.clone(), groups, channels.len())),
        };
        Self { routing, channels, credit }
    }

    /// Follows the key's columns to their new places.
    pub fn reroute(&mut self, route: &Route) {
        if let (Routing::ByKey(partitioner), Route::Hash(key)) = (&mut self.routing, route) {
            partitioner.rekey(key);
        }
    }

    /// Returns the longest that any consumer will take over its part.
    pub fn send(&mut self, message: Message) -> Result<Duration, Fault> {
        if let (Message::Rows(rows), Routing::ByKey(partitioner)) = (&message, &mut self.routing) {
            if let Some(changes) = rows.batch.changes.as_ref().filter(|kinds| kinds.contains(&change::TRUNCATE)) {
                return self.send_truncating(rows, changes);
            }
            let shares = partitioner.shares(&rows.batch);
            return self.deal(rows, &shares);
        }
        let mut longest = Duration::ZERO;
        let mut send = |consumer: usize, message| {
            let (inbox, channel) = &self.channels[consumer];
            longest = longest.max(inbox.send(*channel, message, &self.credit));
        };
        let consumers = self.channels.len();
        match (message, &mut self.routing) {
            (message @ Message::Rows(_), Routing::First) => send(0, message),
            (Message::Rows(rows), Routing::InTurn { next }) => {
                // Even one batch is shared out, or a small input would keep a slow step on one core.
                let piece_rows = rows.batch.rows.div_ceil(consumers);
                for start in (0..rows.batch.rows).step_by(piece_rows.max(1)) {
                    let end = rows.batch.rows.min(start + piece_rows);
                    let whole = end - start == rows.batch.rows;
                    let piece = if whole {
                        rows.batch.clone()
                    } else {
                        rows.batch.take(&(start as u32..end as u32).collect())?
                    };
                    send(*next, rows.with(piece));
                    *next = (*next + 1) % consumers;
                }
            }
            (message, _) => (0..consumers).for_each(|consumer| send(consumer, message.clone())),
        }
        Ok(longest)
    }

    /// A truncate is for every key, so each consumer gets it, in its place among the rows.
    #[cold]
    fn send_truncating(&mut self, rows: &Rows, changes: &[u8]) -> Result<Duration, Fault> {
        let (mut start, mut longest) = (0, Duration::ZERO);
        for run in changes.chunk_by(|a, b| (*a == change::TRUNCATE) == (*b == change::TRUNCATE)) {
            let part = rows.with(rows.batch.slice(start, run.len()));
            start += run.len();
            if run[0] == change::TRUNCATE {
                self.channels.iter().for_each(|(inbox, channel)| _ = inbox.send(*channel, part.clone(), &self.credit));
            } else {
                longest = longest.max(self.send(part)?);
            }
        }
        Ok(longest)
    }

    fn deal(&self, rows: &Rows, shares: &Shares) -> Result<Duration, Fault> {
        let deck = (rows.batch.bytes() <= MOST_BINNED_BYTES).then(|| Deck::new(rows));
        let mut longest = Duration::ZERO;
        for (consumer, range) in shares.iter() {
            let (inbox, channel) = &self.channels[consumer];
            let picked = deck.as_ref().zip(shares.order.get(range.clone()));
            let time = match picked.and_then(|(deck, picked)| inbox.put_in_bin(*channel, deck, picked, &self.credit)) {
                Some(time) => time,
                None => {
                    let part = Rows::new(shares.take(&rows.batch, range)?, rows.read_at);
                    inbox.send(*channel, Message::Rows(part), &self.credit)
                }
            };
            longest = longest.max(time);
        }
        Ok(longest)
    }
}
