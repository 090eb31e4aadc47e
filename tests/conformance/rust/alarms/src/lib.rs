//! Timers on both clocks, and the times that an operator can read and set.

use wasmill_sdk::prelude::*;

#[derive(Row)]
struct Order<'a> {
    op: &'a str,
    tag: Option<String>,
    due: Option<Timestamp>,
}

#[derive(Row)]
struct Alarm<'a> {
    tag: &'a str,
    due: Timestamp,
    wall: bool,
    fired: i64,
}

struct Alarms;

impl Operator for Alarms {
    type In<'a> = Order<'a>;
    type Out<'a> = Alarm<'a>;
    type State = i64;
    const SETS_TIMERS: bool = true;

    fn new(setup: &mut Setup) -> Result<Self> {
        setup.reads_time();
        Ok(Self)
    }

    fn process(&mut self, Order { op, tag, due }: Order, fired: &mut i64, cx: &mut Context<Self>) -> Result {
        let (tag, given) = (tag.unwrap_or_default(), due.ok_or("`due` is null"));
        let due = match op {
            "set" => return cx.set_timer(Clock::Event, given?, &tag),
            "delete" => return cx.delete_timer(Clock::Event, given?, &tag),
            "set-wall" => return cx.set_timer(Clock::Processing, given?, &tag),
            "delete-wall" => return cx.delete_timer(Clock::Processing, given?, &tag),
            "time" => cx.time()?,
            "watermark" => cx.watermark(),
            "now" => cx.now(),
            _ => given?,
        };
        let emitted = cx.emit(Alarm { tag: op, due, wall: false, fired: *fired });
        if op == "stamp" {
            emitted.at(due);
        }
        Ok(())
    }

    fn on_timer(&mut self, timer: Timer, fired: &mut i64, cx: &mut Context<Self>) -> Result {
        let tag: String = timer.tag()?;
        *fired += 1;
        cx.emit(Alarm { tag: &tag, due: timer.time, wall: timer.clock == Clock::Processing, fired: *fired });
        match &tag[..] {
            "again" => cx.set_timer(timer.clock, timer.time + Span(1_000_000), &"done".to_owned()),
            "fail" => Err("the alarm failed".into()),
            _ => Ok(()),
        }
    }
}

export!(Alarms, timers);
