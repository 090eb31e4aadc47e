//! Looks at a subtask now and then, for figures that would cost too much to keep exactly.

use std::time::Duration;

use wasmill_api::Batch;
use wasmill_api::text::row_json;

use crate::context::Context;

const EVERY: Duration = Duration::from_millis(50);
const KEYS_AT_ONCE: usize = 16;
const MAX_KEY_BYTES: usize = 120;

pub(super) struct Sampler {
    next: Duration,
    /// Even steps would keep step with periodic keys.
    random: u64,
}

impl Sampler {
    pub fn new() -> Self {
        Self { next: Duration::ZERO, random: 1 }
    }

    /// Notes a few keys of these rows, if it is time to.
    pub fn offer(&mut self, input: usize, batch: &Batch, now: Duration, cx: &Context) {
        let input = &cx.step.inputs[input];
        if now < self.next || input.key.is_empty() || cx.is_sensitive() {
            return;
        }
        self.next = now + EVERY;
        let (fields, columns) = (input.key_fields(), batch.project(&input.key).columns);
        let key = |_| {
            self.random = self.random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            let key = row_json(&fields, &columns, (self.random >> 33) as usize % batch.rows);
            key[..key.floor_char_boundary(MAX_KEY_BYTES)].to_owned()
        };
        cx.own.sample_keys((0..batch.rows.min(KEYS_AT_ONCE)).map(key).collect());
    }
}
