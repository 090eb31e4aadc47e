//! Merges a task's channels into one stream: coalesces rows, combines watermarks, aligns barriers.

use std::sync::Arc;

use super::frontier::Frontier;
use super::{Inbox, Message, Rows};
use crate::batch::Batch;
use crate::fault::Fault;
use crate::feed::Latch;

/// Coalescing stops at this size, however few the rows.
const COALESCED_BYTES: usize = 1 << 20;

/// One in this many receives keeps to strict turns, so that a channel which is ahead is never starved.
const FAIR_EVERY: u32 = 4;

/// What the receiver knows of one channel.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ChannelSpec {
    pub input: usize,
    pub timed: bool,
    pub bootstrap: bool,
}

/// The receiving end of all of a task's channels.
pub(crate) struct Gate {
    inbox: Arc<Inbox>,
    specs: Vec<ChannelSpec>,
    frontier: Frontier,
    batch_rows: usize,
    receives: u32,
    barriers: usize,
    unloaded: usize,
    unended: usize,
    unloaded_bootstraps: usize,
    /// Holds back the sources of the step's other inputs.
    latch: Option<Arc<Latch>>,
}

impl Gate {
    pub fn new(
        inbox: Arc<Inbox>,
        specs: Vec<ChannelSpec>,
        restored_watermark: i64,
        batch_rows: usize,
        latch: Option<Arc<Latch>>,
    ) -> Self {
        Self {
            inbox,
            frontier: Frontier::new(specs.iter().map(|spec| spec.timed), restored_watermark),
            batch_rows,
            receives: 0,
            barriers: 0,
            unloaded: specs.len(),
            unended: specs.len(),
            unloaded_bootstraps: specs.iter().filter(|spec| spec.bootstrap).count(),
            specs,
            latch,
        }
    }

    /// Gives `deliver` what comes next, each with its input: at most one batch, then what ended it.
    /// Returns whether there was anything.
    pub fn receive(&mut self, mut deliver: impl FnMut(usize, Message)) -> Result<bool, Fault> {
        let inbox = self.inbox.clone();
        let mut queues = inbox.lock();
        let (mut parts, mut input, mut rows, mut bytes) = (Vec::<Rows>::new(), 0, 0, 0);
        let mut signals = Vec::new();
        self.receives = (self.receives + 1) % FAIR_EVERY;
        if self.receives > 0 {
            // Under backpressure this keeps senders together in event time, and so open windows few.
            queues.reorder(|second, first| self.frontier.lags(second, first));
        }
        let before = self.frontier.status();
        // Rows are never joined across a change of the watermark, which would make late rows on time.
        while let Some((channel, next)) =
            queues.peek().filter(|_| signals.is_empty() && self.frontier.status() == before)
        {
            if let (Message::Rows(next), Some(first)) = (next, parts.first()) {
                // Copying a batch that is large already would cost more than it saves.
                let is_small = |rows: usize| rows < self.batch_rows.div_ceil(4);
                let fits = is_small(first.batch.rows) && is_small(next.batch.rows) && rows < self.batch_rows / 2;
                if !fits
                    || bytes >= COALESCED_BYTES
                    || first.is_table
                    || next.is_table
                    || self.specs[channel].input != input
                {
                    break;
                }
            }
            match queues.pop() {
                Some(Message::Rows(part)) => {
                    self.frontier.rows(channel);
                    (input, rows, bytes) =
                        (self.specs[channel].input, rows + part.batch.rows, bytes + part.batch.bytes());
                    parts.push(part);
                }
                Some(Message::Barrier(barrier)) => {
                    self.barriers = (self.barriers + 1) % self.specs.len();
                    if self.barriers == 0 {
                        queues.release();
                        signals.push(Message::Barrier(barrier));
                    }
                }
                Some(other) => signals.extend(self.note(channel, other)),
                None => break,
            }
        }
        drop(queues);

        let (watermark, idle) = self.frontier.status();
        // A watermark that says nothing new still tells the next task that this one is no longer idle.
        let woke = before.1 && !idle;
        let time = [
            (watermark > before.0 || woke).then_some(Message::Watermark(watermark)),
            (idle && self.frontier.status() != before).then_some(Message::Idle),
        ];
        let mut delivered = false;
        for message in coalesce(parts)?.into_iter().chain(time.into_iter().flatten()).chain(signals) {
            deliver(input, message);
            delivered = true;
        }
        Ok(delivered)
    }

    /// Takes one channel's word on time or progress, and returns the task's own if that follows.
    fn note(&mut self, channel: usize, message: Message) -> Option<Message> {
        match message {
            Message::Watermark(watermark) => self.frontier.advance(channel, watermark),
            Message::Idle => self.frontier.idle(channel),
            Message::Loaded => {
                self.unloaded_bootstraps -= usize::from(self.specs[channel].bootstrap);
                if let Some(latch) = self.latch.take_if(|_| self.unloaded_bootstraps == 0) {
                    latch.count_down();
                }
                self.unloaded -= 1;
                return (self.unloaded == 0).then_some(message);
            }
            Message::End => {
                self.frontier.advance(channel, i64::MAX);
                self.unended -= 1;
                return (self.unended == 0).then_some(message);
            }
            Message::Rows(_) | Message::Barrier(_) => unreachable!("the caller handles these"),
        }
        None
    }
}

fn coalesce(mut parts: Vec<Rows>) -> Result<Option<Message>, Fault> {
    if parts.len() <= 1 {
        return Ok(parts.pop().map(Message::Rows));
    }
    let read_at = parts.iter().filter_map(|part| part.read_at).min();
    let batches: Vec<Batch> = parts.into_iter().map(|part| part.batch).collect();
    Ok(Some(Message::Rows(Rows::new(Batch::concat(&batches)?, read_at))))
}
