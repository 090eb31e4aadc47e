//! Nexmark q8: gives the people who opened an auction in the window in which they joined. The key is the person's id.

use wasmill_sdk::prelude::*;

const WINDOW: Span = Span(10_000_000);

#[derive(Row)]
struct Person {
    name: String,
}

#[derive(Inputs)]
enum Event {
    Person(Person),
    Auction(()),
}

#[derive(Row)]
struct NewSeller {
    name: String,
    window_start: Timestamp,
}

/// What one person did in one window.
#[derive(State)]
struct Activity {
    start: Timestamp,
    joined_as: Option<String>,
    sold: bool,
}

struct NewSellers;

impl Operator for NewSellers {
    type In<'a> = Event;
    type Out<'a> = NewSeller;
    /// One for each open window, earliest first, each with a timer at its end.
    type State = Vec<Activity>;
    const SETS_TIMERS: bool = true;

    fn new(setup: &mut Setup) -> Result<Self> {
        setup.reads_time();
        Ok(Self)
    }

    fn process(&mut self, event: Event, open: &mut Vec<Activity>, cx: &mut Context<Self>) -> Result {
        let time = cx.time()?;
        let start = time - Span(time.0.rem_euclid(WINDOW.0));
        let place = open.partition_point(|activity| activity.start < start);
        if open.get(place).is_none_or(|activity| activity.start != start) {
            cx.set_timer(Clock::Event, start + WINDOW - Span(1), &())?;
            open.insert(place, Activity { start, joined_as: None, sold: false });
        }
        match event {
            Event::Person(person) => open[place].joined_as = Some(person.name),
            Event::Auction(()) => open[place].sold = true,
        }
        Ok(())
    }

    fn on_timer(&mut self, timer: Timer, open: &mut Vec<Activity>, cx: &mut Context<Self>) -> Result {
        let closed = open.partition_point(|activity| activity.start <= timer.time);
        for activity in open.drain(..closed) {
            if let Activity { start, joined_as: Some(name), sold: true } = activity {
                cx.emit(NewSeller { name, window_start: start });
            }
        }
        Ok(())
    }
}

export!(NewSellers, timers);
