//! What a source subtask says beside its rows: its watermark, its idleness, its progress and its end.

use std::sync::atomic::Ordering;
use std::time::Duration;

use wasmill_api::EventTime;
use wasmill_api::config::micros;

use super::board::Standing;
use super::event_time::{idle_tick, watermark_of};
use super::{Feed, Outbox, set_alarm};
use crate::context::Context;
use crate::control::Event;
use crate::exchange::Message;

impl Feed {
    /// Shows how it stands to its input.
    pub(super) fn show(&self, cx: &Context) {
        let lag = self.splits.open.iter().filter_map(|split| split.behind).reduce(u64::saturating_add);
        let first_splits = self.splits.open.iter().chain(self.splits.queue.iter().take(1));
        let counted = first_splits.filter(|split| self.rule.is_some() && !split.idle && !split.resuming);
        let slowest = counted.min_by_key(|split| split.state.greatest_time);
        let slowest = slowest.map(|split| (&*split.state.name, split.state.greatest_time, split.quiet_since));
        let whole = self.rule.as_ref().filter(|_| self.has_run_dry && !self.idle).map(|rule| {
            let time = match self.watermark {
                i64::MIN => i64::MIN,
                watermark => watermark.saturating_sub(watermark_of(rule, 0)),
            };
            ("", time, Some(self.last_active))
        });
        let slot_bytes = self.splits.open.iter().filter_map(|split| split.slot_bytes).max();
        cx.own.show_source(lag, slot_bytes, self.splits.greatest_time, slowest.or(whole));
        if self.rule.is_some() {
            cx.own.show_watermark(self.watermark);
        }
    }

    fn own_standing(&self, rule: &EventTime) -> Standing {
        let slowest = self.splits.slowest_time(None).map(|time| watermark_of(rule, time));
        Standing { slowest, furthest: watermark_of(rule, self.splits.greatest_time) }
    }

    pub(super) fn report(&self, wait_for: Option<i64>) -> Standing {
        let own =
            self.rule.as_ref().map_or(Standing { slowest: None, furthest: i64::MIN }, |rule| self.own_standing(rule));
        self.shared.board.report(self.shared.subtask, own, wait_for.map(|watermark| (watermark, &self.shared.waker)))
    }

    pub(super) fn send_time(
        &mut self,
        now: Duration,
        mut wait_for: Option<i64>,
        out: &mut Outbox,
        alarm: &mut Option<Duration>,
    ) {
        let Some(rule) = &self.rule else { return };
        let watches = self.source.watch_interval().is_some();
        let own = self.own_standing(rule);
        self.has_run_dry = false;
        let (mut watermark, idle) = if watches && self.splits.are_all_finished() && self.source.has_splits_elsewhere() {
            (own.furthest, true)
        } else if watches && self.splits.are_all_finished() {
            // Going idle instead would let another subtask race ahead of a file just dealt to this one.
            let all = self.report(None);
            self.has_run_dry = all.slowest.is_none();
            let watermark = all.slowest.unwrap_or(all.furthest);
            wait_for = Some(watermark.max(self.reached).saturating_add(1));
            if all.slowest.is_some() || watermark > self.reached {
                self.last_active = now;
            }
            let idle_at = rule.idle_after.map(|after| self.last_active + after);
            idle_at.filter(|&at| at > now).into_iter().for_each(|at| set_alarm(alarm, at));
            (watermark, idle_at.is_some_and(|at| at <= now))
        } else {
            (own.slowest.unwrap_or(own.furthest), own.slowest.is_none() && !self.splits.are_all_finished())
        };
        if watches || rule.max_drift_micros.is_some() {
            self.report(wait_for);
        }
        self.reached = self.reached.max(watermark);
        if let Some(after) = rule.idle_after.filter(|_| rule.advances_when_idle && idle && watermark > i64::MIN) {
            // Whole ticks, or each poll would have a watermark to send.
            let (tick, idle_at) = (idle_tick(rule), self.last_active + after);
            let passed = tick.saturating_mul(now.saturating_sub(idle_at).div_duration_f64(tick) as u32);
            watermark = watermark.saturating_add(micros(passed));
            set_alarm(alarm, idle_at + passed + tick);
        }
        let advances = watermark > self.watermark;
        if advances || (self.idle && !idle) {
            self.watermark = self.watermark.max(watermark);
            out.push((None, Message::Watermark(self.watermark)));
        }
        if idle && (advances || !self.idle) {
            out.push((None, Message::Idle));
        }
        self.idle = idle;
    }

    pub(super) fn send_progress(&mut self, out: &mut Outbox) {
        if self.backlogged != self.splits.has_backlog() {
            self.backlogged = !self.backlogged;
            let subtasks = &self.shared.control.backlogged;
            let is_alone = match self.backlogged {
                true => subtasks.fetch_add(1, Ordering::AcqRel) == 0,
                false => subtasks.fetch_sub(1, Ordering::AcqRel) == 1,
            };
            if is_alone {
                (self.shared.events)(Event::Backlog);
            }
        }
        let loaded = self.loaded || !self.splits.is_loading();
        if self.has_nothing_to_read() || (self.shared.is_lookup && loaded && self.shared.inputs_ended.is_open()) {
            self.end(out);
        } else if loaded {
            self.send_loaded(out);
        }
    }

    fn send_loaded(&mut self, out: &mut Outbox) {
        if !std::mem::replace(&mut self.loaded, true) {
            out.push((None, Message::Loaded));
        }
    }

    pub(super) fn end(&mut self, out: &mut Outbox) {
        self.ended = true;
        out.push((None, Message::Watermark(i64::MAX)));
        self.send_loaded(out);
        out.push((None, Message::End));
        self.shared.peers.show(None, false);
        if let Some(finish) = &self.shared.ended {
            finish.greatest_time.fetch_max(self.splits.greatest_time, Ordering::AcqRel);
            finish.latch.count_down();
        }
        if !self.shared.is_lookup {
            self.shared.inputs_ended.count_down();
        }
    }
}
