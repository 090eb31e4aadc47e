//! Nexmark q18: a changelog of each bidder's last bid on each auction, which together are the key.

use wasmill_sdk::prelude::*;

/// The greatest is the last.
#[derive(Row, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Bid<'a> {
    date_time: Timestamp,
    price: i64,
    channel: &'a str,
    url: &'a str,
    extra: &'a str,
}

#[derive(State, Default)]
struct LastBid {
    date_time: Timestamp,
    price: i64,
    channel: String,
    url: String,
    extra: String,
}

impl LastBid {
    fn get(&self) -> Bid<'_> {
        Bid { date_time: self.date_time, price: self.price, channel: &self.channel, url: &self.url, extra: &self.extra }
    }

    /// Reuses the strings' memory.
    fn set(&mut self, bid: Bid) {
        (self.date_time, self.price) = (bid.date_time, bid.price);
        bid.channel.clone_into(&mut self.channel);
        bid.url.clone_into(&mut self.url);
        bid.extra.clone_into(&mut self.extra);
    }
}

struct LastBids;

impl Operator for LastBids {
    type In<'a> = Bid<'a>;
    type Out<'a> = Bid<'a>;
    type State = Option<LastBid>;

    fn new(setup: &mut Setup) -> Result<Self> {
        setup.output(OutputOptions::new().keeps(Keeps::Key).changelog().primary_key(["bidder", "auction"]));
        Ok(Self)
    }

    fn process(&mut self, bid: Bid, last: &mut Option<LastBid>, cx: &mut Context<Self>) -> Result {
        let before = last.as_ref().map(LastBid::get);
        if Some(bid) > before {
            cx.emit_change(before, Some(bid));
            last.get_or_insert_default().set(bid);
        }
        Ok(())
    }
}

export!(LastBids);
