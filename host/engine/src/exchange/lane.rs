//! The near end of a channel to a task on another machine.

use std::sync::Arc;
use std::task::Waker;

use wasmill_plan::{EdgeId, StepId};

use super::{ChannelSpec, Inbox, Message};
use crate::sizing::Tuning;

/// What a task sends to one consumer on one edge. It is bounded by credit in bytes, as any channel is.
pub struct Lane {
    /// The consumer's step.
    pub step: StepId,
    /// Which of its inputs.
    pub input: usize,
    /// Which of its subtasks.
    pub consumer: usize,
    /// This channel's number among those into the consumer.
    pub channel: usize,
    pub(crate) inbox: Arc<Inbox>,
    held_at: Option<u64>,
}

impl Lane {
    /// `channel` is its number at the subtask `consumer`. `sender` is woken for messages.
    pub(crate) fn new(
        step: StepId,
        edge: EdgeId,
        consumer: usize,
        channel: usize,
        budget_bytes: usize,
        tuning: &Tuning,
        sender: Waker,
    ) -> Self {
        let inbox = Inbox::new(
            &[ChannelSpec { edge, timed: false, bootstrap: false, ancestry: None }],
            budget_bytes,
            tuning,
            sender,
        );
        // No barrier waits behind these rows at their consumer, so their number need not be bounded.
        inbox.lock().allow(u32::MAX as usize, tuning.batch_rows);
        Self { step, input: edge.0, consumer, channel, inbox: Arc::new(inbox), held_at: None }
    }

    /// The next message that lies ahead of `barrier`. It is never a barrier: earlier ones are passed over.
    pub fn next_before(&mut self, barrier: u64) -> Option<Message> {
        let mut queues = self.inbox.lock();
        loop {
            if self.held_at.take_if(|held| *held < barrier).is_some() {
                queues.release();
            }
            if let Some((_, rows, debts)) = queues.pop_bin() {
                debts.into_iter().for_each(|(channel, load)| queues.repay(channel, load));
                return Some(Message::Rows(rows));
            }
            let (message, load) = queues.pop()?;
            queues.repay(0, load);
            match message {
                Message::Barrier(met) => self.held_at = Some(met.checkpoint),
                other => return Some(other),
            }
        }
    }

    /// Whether all that lies ahead of `barrier` has been taken.
    pub fn has_reached(&self, barrier: u64) -> bool {
        self.held_at == Some(barrier)
    }
}
