//! Nexmark q7: gives the bids that have their window's highest price. The key is the window's end.

use wasmill_sdk::prelude::*;

#[derive(Row, State)]
struct Bid {
    auction: i64,
    bidder: i64,
    price: i64,
    date_time: Timestamp,
    extra: String,
}

#[derive(State, Default)]
struct Window {
    /// Bids at the window's very end can match this, but do not raise it.
    highest: Option<i64>,
    /// None is below `highest`.
    bids: Vec<Bid>,
}

struct Highest;

impl Operator for Highest {
    type In<'a> = Bid;
    type Out<'a> = Bid;
    type State = Window;
    const SETS_TIMERS: bool = true;

    fn new(setup: &mut Setup) -> Result<Self> {
        setup.reads_key();
        Ok(Self)
    }

    fn process(&mut self, bid: Bid, window: &mut Window, cx: &mut Context<Self>) -> Result {
        let end = cx.key(0)?;
        if window.bids.is_empty() {
            cx.set_timer(Clock::Event, end, &())?;
        }
        if bid.date_time < end && Some(bid.price) > window.highest {
            window.highest = Some(bid.price);
            window.bids.retain(|other| other.price >= bid.price);
        }
        if Some(bid.price) >= window.highest {
            window.bids.push(bid);
        }
        Ok(())
    }

    fn on_timer(&mut self, _: Timer, window: &mut Window, cx: &mut Context<Self>) -> Result {
        let Window { highest, bids } = std::mem::take(window);
        for bid in bids.into_iter().filter(|bid| Some(bid.price) == highest) {
            cx.emit(bid);
        }
        Ok(())
    }
}

export!(Highest, timers);
