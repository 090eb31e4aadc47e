//! Nexmark q7: gives each bid the end of its window, and drops those that are already outbid, so that few are shuffled.

use wasmill_sdk::prelude::*;

const WINDOW: Span = Span(10_000_000);

#[derive(Row)]
struct Bid {
    price: i64,
    date_time: Timestamp,
}

#[derive(Row)]
struct Candidate {
    window_end: Timestamp,
}

/// The highest price seen in the window of the last bid. It is only a cache: without it, more bids pass.
#[derive(Default)]
struct Candidates {
    start: Timestamp,
    end: Timestamp,
    highest: i64,
}

impl Operator for Candidates {
    type In<'a> = Bid;
    type Out<'a> = Candidate;
    type State = ();

    fn new(_: &mut Setup) -> Result<Self> {
        Ok(Self::default())
    }

    fn process(&mut self, bid: Bid, _: &mut (), cx: &mut Context<Self>) -> Result {
        if !(self.start..self.end).contains(&bid.date_time) {
            let start = bid.date_time - Span(bid.date_time.0.rem_euclid(WINDOW.0));
            *self = Self { start, end: start + WINDOW, highest: bid.price };
        }
        if bid.price >= self.highest {
            self.highest = bid.price;
            cx.emit(Candidate { window_end: self.end });
        }
        // The query also matches a window's highest price with the bids at its very end.
        if bid.date_time == self.start {
            cx.emit(Candidate { window_end: self.start });
        }
        Ok(())
    }
}

export!(Candidates);
