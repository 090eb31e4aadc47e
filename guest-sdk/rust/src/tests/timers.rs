use super::{Event, event, harness};
use crate::prelude::*;

#[derive(Row, Debug, PartialEq)]
struct Rang {
    key: i64,
    tag: String,
    rings: i64,
}

/// A row sets an alarm on each clock for `n`, or deletes those for `-n`. One at 5 rings again at 6.
struct Alarms;

impl Operator for Alarms {
    type In<'a> = Event;
    type Out<'a> = Rang;
    type State = i64;
    const SETS_TIMERS: bool = true;

    fn new(setup: &mut Setup) -> Result<Self> {
        setup.reads_key();
        Ok(Self)
    }

    fn process(&mut self, row: Event, _: &mut i64, cx: &mut Context<Self>) -> Result {
        for clock in [Clock::Event, Clock::Processing] {
            let (time, tag) = (Timestamp(row.n.abs()), format!("{clock:?}"));
            if row.n < 0 { cx.delete_timer(clock, time, &tag)? } else { cx.set_timer(clock, time, &tag)? }
        }
        Ok(())
    }

    fn on_timer(&mut self, timer: Timer, rings: &mut i64, cx: &mut Context<Self>) -> Result {
        *rings += 1;
        cx.emit(Rang { key: cx.key(0)?, tag: timer.tag()?, rings: *rings });
        match timer.time.0 {
            5 => cx.set_timer(timer.clock, Timestamp(6), &"again".to_owned()),
            13 => Err("unlucky".into()),
            _ => Ok(()),
        }
    }
}

fn rang(key: i64, tag: &str, rings: i64) -> Rang {
    Rang { key, tag: tag.to_owned(), rings }
}

#[test]
fn timers_fire_once_on_their_own_clock_unless_deleted() {
    let mut step = harness::<Alarms>();
    step.push([event(1, 3), event(1, 3), event(2, 2), event(2, 4), event(2, -2)]);
    assert_eq!(step.advance_watermark(Timestamp(3)).rows::<Rang>(), [rang(1, "Event", 1)]);
    assert_eq!(step.advance_clock(Timestamp(4)).rows::<Rang>(), [rang(1, "Processing", 2), rang(2, "Processing", 1)]);
    assert_eq!(step.timers(), 1);
}

#[test]
fn a_timer_set_by_a_timer_fires_in_the_same_pass_and_a_failed_one_leaves_no_state() {
    let mut step = harness::<Alarms>();
    step.push([event(1, 5), event(1, 13), event(1, 14)]);
    let out = step.advance_watermark(Timestamp::MAX);
    assert_eq!(out.main.rows::<Rang>(), [rang(1, "Event", 1), rang(1, "again", 2), rang(1, "Event", 3)]);
    assert_eq!(out.main.times(), [5, 6, 14].map(Timestamp));
    assert_eq!((out.errors[0].index, out.errors[0].message.as_str()), (2, "unlucky"));
}
