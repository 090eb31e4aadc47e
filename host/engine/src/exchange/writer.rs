//! The sending end of one edge in one task.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use arrow_buffer::ScalarBuffer;
use wasmill_plan::Route;
use wasmill_state::KeyGroups;

use super::{Credit, Inbox, Message, Rows};
use crate::batch::Batch;
use crate::fault::Fault;
use crate::keys::Encoder;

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

/// Divides batches by the owners of their keys, keeping the order of each owner's rows.
#[derive(Debug)]
pub struct Partitioner {
    key: Vec<usize>,
    groups: KeyGroups,
    owners: Arc<[u16]>,
    consumers: usize,
    row_owners: Vec<u16>,
}

impl Partitioner {
    /// Partitions by the columns `key` among `consumers` subtasks.
    pub fn new(key: Vec<usize>, groups: KeyGroups, consumers: usize) -> Self {
        let owners = (0..groups.count()).map(|group| groups.owner(group, consumers) as u16).collect();
        Self { key, groups, owners, consumers, row_owners: Vec::new() }
    }

    /// Gives `send` each consumer that has rows, and those rows.
    pub fn split(&mut self, batch: Batch, mut send: impl FnMut(usize, Batch)) -> Result<(), Fault> {
        if self.consumers == 1 {
            send(0, batch);
            return Ok(());
        }
        let (key_columns, groups, owners) = (batch.project(&self.key).columns, self.groups, &self.owners[..]);
        Encoder::keys(&key_columns)
            .map_hashes(batch.rows, &mut self.row_owners, |hash| owners[groups.group(hash) as usize]);

        let (order, ends) = sort_by_owner(&self.row_owners, self.consumers);
        let mut start = 0;
        for (consumer, end) in ends.into_iter().enumerate() {
            match end as usize - start {
                0 => {}
                rows if rows == batch.rows => send(consumer, batch.clone()),
                // Copied, not sliced, so that a slow consumer holds no memory but its own.
                rows => send(consumer, batch.take(&order.slice(start, rows))?),
            }
            start = end as usize;
        }
        Ok(())
    }
}

/// A stable counting sort: the rows in order of owner, and where each owner's end.
fn sort_by_owner(row_owners: &[u16], consumers: usize) -> (ScalarBuffer<u32>, Vec<u32>) {
    let mut cursors = vec![0u32; consumers];
    row_owners.iter().for_each(|&owner| cursors[usize::from(owner)] += 1);
    let mut start = 0;
    for cursor in &mut cursors {
        start += std::mem::replace(cursor, start);
    }
    let mut order = vec![0u32; row_owners.len()];
    for (row, &owner) in row_owners.iter().enumerate() {
        let cursor = &mut cursors[usize::from(owner)];
        order[*cursor as usize] = row as u32;
        *cursor += 1;
    }
    (order.into(), cursors)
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
            partitioner.key.clone_from(key);
        }
    }

    /// Returns the longest that any consumer will take over its part.
    pub fn send(&mut self, message: Message) -> Result<Duration, Fault> {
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
            (Message::Rows(Rows { batch, read_at, .. }), Routing::ByKey(partitioner)) => {
                partitioner.split(batch, |consumer, part| send(consumer, Message::Rows(Rows::new(part, read_at))))?;
            }
            (message, _) => (0..consumers).for_each(|consumer| send(consumer, message.clone())),
        }
        Ok(longest)
    }
}
