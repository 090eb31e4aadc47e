//! Gives rows their event times, and finds where watermarks fall between them.

use std::time::Duration;

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_array::types::TimestampMicrosecondType;
use wasmill_api::{Batch, EventTime, Field, RejectKind, display_duration};

use super::flaws::Flaws;
use super::upserts;

/// The watermark of a split whose greatest event time is `greatest`.
pub(super) fn watermark_of(rule: &EventTime, greatest: i64) -> i64 {
    greatest.saturating_sub(rule.max_out_of_order_micros).saturating_sub(1)
}

/// How often a step without rows looks at the clock.
pub(super) fn idle_tick(rule: &EventTime) -> Duration {
    (rule.idle_after.unwrap_or_default() / 4).clamp(Duration::from_millis(10), Duration::from_millis(250))
}

/// Sets the times of a batch, and notes the rows without a usable one. `greatest` is given for upserts: the split's.
pub(super) fn assign_times(
    rule: &EventTime,
    now: i64,
    greatest: Option<i64>,
    schema: &[Field],
    batch: &mut Batch,
    flaws: &mut Flaws,
) {
    let latest = rule.max_future_micros.map(|future| now.saturating_add(future));
    let column = batch.columns[rule.column].as_primitive::<TimestampMicrosecondType>();
    let column = match greatest {
        Some(greatest) => upserts::times(column, batch, greatest, latest.unwrap_or(i64::MAX)),
        None => column.clone(),
    };
    batch.times = Some(column.values().clone());
    if column.null_count() == 0 && latest.is_none_or(|latest| column.values().iter().copied().max() <= Some(latest)) {
        return;
    }
    let name = &schema[rule.column].name;
    for (row, time) in column.iter().enumerate() {
        let error = match time {
            None => format!("the event time, column `{name}`, is null"),
            Some(time) if latest.is_some_and(|latest| time > latest) => {
                format!(
                    "the event time, column `{name}`, is further ahead of the clock than the {} that `max-future` \
                     allows; if such times are meant, raise `event-time.max-future` or set it to \"off\"",
                    display_duration(Duration::from_micros(rule.max_future_micros.unwrap_or(0).unsigned_abs()))
                )
            }
            Some(_) => continue,
        };
        flaws.entry(row).or_insert((RejectKind::EventTime, error));
    }
}

/// Raises `greatest` over `times`, and lists each row before which a watermark must be sent, with it.
///
/// Watermarks are sent between batches, and that is enough for rows on time. Cutting before a row
/// that is behind makes lateness the same for any batch size. `sent` is the last watermark, and
/// `ceiling` the least of the subtask's other splits.
pub(super) fn cuts(
    rule: &EventTime,
    times: &[i64],
    greatest: &mut i64,
    mut sent: i64,
    ceiling: i64,
) -> Vec<(usize, i64)> {
    let mut cuts = Vec::new();
    let mut running = *greatest;
    for (row, &time) in times.iter().enumerate() {
        if time >= running {
            running = time;
        } else if running.abs_diff(time) > rule.max_out_of_order_micros as u64 {
            let watermark = watermark_of(rule, running).min(ceiling);
            if watermark > sent && time <= watermark {
                cuts.push((row, watermark));
                sent = watermark;
            }
        }
    }
    *greatest = running;
    cuts
}
