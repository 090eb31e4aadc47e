//! Feeds a task's gate from other machines, and starts the task's own barriers.
//!
//! What each channel has said about time and progress is stored with the inlet's position, as splits of
//! the first step, and is said again after a restart. Their names are part of the stored format.

use std::sync::Arc;
use std::task::Waker;

use wasmill_api::{Fault, SplitState};
use wasmill_checkpoint::INLET_SPLIT;
use wasmill_plan::Step;

use crate::control::{Mailbox, Order};
use crate::exchange::{ChannelSpec, Credit, Inbox, Message};
use crate::portion::{Inlet, Links};

/// What one channel has said so far.
#[derive(Clone, Copy)]
struct Heard {
    watermark: i64,
    idle: bool,
    loaded: bool,
    ended: bool,
}

impl Heard {
    const NOTHING: Self = Self { watermark: i64::MIN, idle: false, loaded: false, ended: false };

    fn stored_as(split: &SplitState) -> Self {
        let flag = |index: usize| split.position.as_ref().and_then(|flags| flags.get(index)) == Some(&1);
        Self { watermark: split.greatest_time, idle: flag(0), loaded: flag(1), ended: split.finished }
    }

    fn to_split(self, channel: usize) -> SplitState {
        let position = Some(vec![self.idle.into(), self.loaded.into()]);
        SplitState { name: split_name(channel), position, finished: self.ended, greatest_time: self.watermark }
    }

    fn repeated(self) -> impl Iterator<Item = Message> {
        let said = [
            (self.watermark > i64::MIN, Message::Watermark(self.watermark)),
            (self.idle, Message::Idle),
            (self.loaded, Message::Loaded),
            (self.ended, Message::End),
        ];
        said.into_iter().filter(|(was_said, _)| *was_said).map(|(_, message)| message)
    }

    /// Whether the message is news. A producer that restarts says again how far it has got.
    fn note(&mut self, message: &Message) -> Result<bool, Fault> {
        match message {
            Message::Rows(rows) if self.ended && !rows.is_table => {
                return Err(Fault::lasting(
                    "rows have arrived from a task that had ended, so its input has grown since; put that back, or \
                     start again with --fresh",
                ));
            }
            _ if self.ended => return Ok(false),
            Message::Rows(_) => self.idle = false,
            Message::Watermark(watermark) => (self.watermark, self.idle) = (self.watermark.max(*watermark), false),
            Message::Idle => self.idle = true,
            Message::Loaded => return Ok(!std::mem::replace(&mut self.loaded, true)),
            Message::End => self.ended = true,
            Message::Barrier(_) => return Ok(false),
        }
        Ok(true)
    }
}

fn split_name(channel: usize) -> String {
    format!("channel {channel}")
}

pub(super) struct Intake {
    inlet: Box<dyn Inlet>,
    inbox: Arc<Inbox>,
    /// Never heeded: the inlet is read only when the gate is empty.
    credit: Arc<Credit>,
    mailbox: Arc<Mailbox>,
    channels: Vec<(ChannelSpec, Heard)>,
}

impl Intake {
    pub fn open(
        links: &dyn Links,
        step: &Step,
        inbox: Arc<Inbox>,
        specs: &[ChannelSpec],
        restored: &[SplitState],
        mailbox: Arc<Mailbox>,
        waker: &Waker,
    ) -> Result<Self, Fault> {
        let stored = |name: &str| restored.iter().find(|split| split.name == name);
        let inputs: Vec<_> = specs.iter().map(|spec| &step.inputs[spec.edge.0]).collect();
        let inlet = links.inlet(&inputs, stored(INLET_SPLIT).and_then(|split| split.position.as_deref()), waker)?;
        let (credit, mut channels) = (Arc::new(Credit::new(Waker::noop().clone())), Vec::new());
        for (channel, &spec) in specs.iter().enumerate() {
            let heard = stored(&split_name(channel)).map_or(Heard::NOTHING, Heard::stored_as);
            heard.repeated().for_each(|message| _ = inbox.send(channel, message, &credit));
            channels.push((spec, heard));
        }
        Ok(Self { inlet, inbox, credit, mailbox, channels })
    }

    /// Puts the next barrier that is due behind what the gate holds, and returns the splits to store with it.
    pub fn start_barrier(&mut self) -> Option<Vec<SplitState>> {
        let barrier = loop {
            // A drain ends the sources, and reaches this task as the end of its channels.
            if let Order::Barrier(barrier) = self.mailbox.orders.lock().pop_front()? {
                break barrier;
            }
        };
        (0..self.channels.len())
            .for_each(|channel| _ = self.inbox.send(channel, Message::Barrier(barrier), &self.credit));
        let inlet = SplitState {
            name: INLET_SPLIT.into(),
            position: Some(self.inlet.position()),
            finished: self.channels.iter().all(|(spec, heard)| heard.loaded || !spec.bootstrap),
            greatest_time: i64::MIN,
        };
        let channels = self.channels.iter().enumerate().map(|(channel, (_, heard))| heard.to_split(channel));
        Some([inlet].into_iter().chain(channels).collect())
    }

    /// Gives the gate about `max_rows` rows, and returns whether anything had arrived.
    pub fn pull(&mut self, max_rows: usize) -> Result<bool, Fault> {
        let Some((channel, messages)) = self.inlet.next(max_rows)? else { return Ok(false) };
        for message in messages {
            if self.channels[channel].1.note(&message)? {
                self.inbox.send(channel, message, &self.credit);
            }
        }
        Ok(true)
    }
}
