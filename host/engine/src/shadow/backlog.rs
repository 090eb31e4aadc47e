//! What the two copies have yet to be fed, and which key groups they still follow.
//!
//! Those are always the first so many, so that a subtask's share is one range or nothing.

use std::collections::VecDeque;
use std::ops::Range;

use arrow_buffer::ScalarBuffer;
use wasmill_api::Fault;
use wasmill_plan::Input;
use wasmill_state::{Encoder, KeyGroups};

use super::intake::{Event, Item};

/// The key groups that a shadow follows.
#[derive(Clone, Copy)]
pub(super) struct Coverage {
    pub groups: KeyGroups,
    pub parallelism: usize,
    pub followed: u32,
}

impl Coverage {
    /// Empty if the subtask is left out.
    pub fn of(self, subtask: usize) -> Range<u32> {
        let owned = self.groups.owned_by(subtask, self.parallelism);
        owned.start..owned.end.min(self.followed)
    }
}

pub(super) struct Backlog {
    pub coverage: Coverage,
    inputs: Vec<Input>,
    /// Each with its serial number.
    items: VecDeque<(u64, Item)>,
    bytes: usize,
    serial: u64,
}

impl Backlog {
    pub fn new(inputs: Vec<Input>, coverage: Coverage) -> Self {
        Self { coverage, inputs, items: VecDeque::new(), bytes: 0, serial: 0 }
    }

    pub fn push(&mut self, item: Item) -> Result<(), Fault> {
        if let (Some((_, last @ Item { event: Event::Tick, .. })), Event::Tick) = (self.items.back_mut(), &item.event) {
            last.now = item.now;
        } else if let Some(item) = self.sift(self.serial, &item, self.coverage)? {
            self.bytes += item.bytes();
            self.items.push_back((self.serial, item));
        }
        self.serial += 1;
        Ok(())
    }

    pub fn pop(&mut self) -> Option<Item> {
        let (_, item) = self.items.pop_front()?;
        self.bytes -= item.bytes();
        Some(item)
    }

    /// Follows no more than the first `followed` groups from now on.
    pub fn narrow(&mut self, followed: u32) -> Result<(), Fault> {
        if followed < self.coverage.followed {
            self.keep(followed, self.sifted(followed)?);
        }
        Ok(())
    }

    /// Halves the groups until it fits. Returns false, instead of leaving no rows to compare.
    pub fn shed_to(&mut self, limit_bytes: usize) -> Result<bool, Fault> {
        while self.bytes > limit_bytes {
            let followed = self.coverage.followed / 2;
            let items = self.sifted(followed)?;
            let is_sampled =
                |item: &Item| matches!(item.event, Event::Rows { input, .. } if !self.inputs[input].broadcast);
            if !items.iter().any(|(_, item)| is_sampled(item)) {
                return Ok(false);
            }
            self.keep(followed, items);
        }
        Ok(true)
    }

    fn keep(&mut self, followed: u32, items: VecDeque<(u64, Item)>) {
        self.bytes = items.iter().map(|(_, item)| item.bytes()).sum();
        (self.coverage.followed, self.items) = (followed, items);
    }

    fn sifted(&self, followed: u32) -> Result<VecDeque<(u64, Item)>, Fault> {
        let mut kept = VecDeque::new();
        for (serial, item) in &self.items {
            kept.extend(self.sift(*serial, item, Coverage { followed, ..self.coverage })?.map(|item| (*serial, item)));
        }
        Ok(kept)
    }

    /// The part of an item that `coverage` has.
    fn sift(&self, serial: u64, item: &Item, coverage: Coverage) -> Result<Option<Item>, Fault> {
        let owned = coverage.groups.owned_by(item.subtask, coverage.parallelism);
        let kept = coverage.of(item.subtask);
        let event = match &item.event {
            Event::Rows { input, batch } if kept != owned && !kept.is_empty() && !self.inputs[*input].broadcast => {
                let spec = &self.inputs[*input];
                let mut groups = Vec::new();
                if spec.keyed {
                    let keys = batch.project(&spec.key).columns;
                    Encoder::keys(&keys).map_hashes(batch.rows, &mut groups, |hash| coverage.groups.group(hash));
                } else {
                    // Rows without a key write no state, so any sample will do. The hash breaks up periods.
                    let turn = xxhash_rust::xxh3::xxh3_64(&serial.to_le_bytes()) % owned.len() as u64;
                    groups.resize(batch.rows, owned.start + turn as u32);
                }
                let rows: ScalarBuffer<u32> =
                    (0..).zip(groups).filter(|(_, group)| kept.contains(group)).map(|(row, _)| row).collect();
                if rows.is_empty() {
                    return Ok(None);
                }
                Event::Rows { input: *input, batch: batch.take(&rows)? }
            }
            _ if kept.is_empty() => return Ok(None),
            event => event.clone(),
        };
        Ok(Some(Item { event, ..*item }))
    }
}
