//! Nexmark q19: a changelog of the ten best bids on each auction, by rank. The key is the auction.

use std::cmp::Reverse;

use wasmill_sdk::prelude::*;

const RANKS: usize = 10;

/// It borrows its text, since a bid that does not rank is never stored.
#[derive(Row)]
struct Bid<'a> {
    bidder: i64,
    price: i64,
    channel: &'a str,
    url: &'a str,
    date_time: Timestamp,
    extra: &'a str,
}

#[derive(Row)]
struct Ranked<'a> {
    rank_number: i64,
    price: i64,
    date_time: Timestamp,
    bidder: i64,
    channel: &'a str,
    url: &'a str,
    extra: &'a str,
}

#[derive(State)]
struct Entry {
    price: i64,
    date_time: Timestamp,
    bidder: i64,
    channel: String,
    url: String,
    extra: String,
}

impl Entry {
    fn of(bid: &Bid) -> Self {
        let &Bid { price, date_time, bidder, channel, url, extra } = bid;
        Self { price, date_time, bidder, channel: channel.into(), url: url.into(), extra: extra.into() }
    }

    #[inline(always)]
    fn stays_ahead_of(&self, bid: &Bid) -> bool {
        (Reverse(self.price), self.date_time, self.bidder, &*self.channel, &*self.url, &*self.extra)
            <= (Reverse(bid.price), bid.date_time, bid.bidder, bid.channel, bid.url, bid.extra)
    }

    fn at(&self, index: usize) -> Ranked<'_> {
        let &Self { price, date_time, bidder, ref channel, ref url, ref extra } = self;
        Ranked { rank_number: index as i64 + 1, price, date_time, bidder, channel, url, extra }
    }
}

struct TopBids;

impl Operator for TopBids {
    type In<'a> = Bid<'a>;
    type Out<'a> = Ranked<'a>;
    /// The best first.
    type State = Vec<Entry>;

    fn new(setup: &mut Setup) -> Result<Self> {
        setup.output(OutputOptions::new().keeps(Keeps::Key).changelog().primary_key(["auction", "rank_number"]));
        Ok(Self)
    }

    fn process(&mut self, bid: Bid, top: &mut Vec<Entry>, cx: &mut Context<Self>) -> Result {
        // From the bottom, where most bids on a busy auction stop.
        let place = top.iter().rposition(|entry| entry.stays_ahead_of(&bid)).map_or(0, |ahead| ahead + 1);
        if place < RANKS {
            top.insert(place, Entry::of(&bid));
            // Each entry after `place` has moved down, so a rank's old holder is the next entry.
            for index in place..top.len().min(RANKS) {
                cx.emit_change(top.get(index + 1).map(|old| old.at(index)), Some(top[index].at(index)));
            }
            top.truncate(RANKS);
        }
        Ok(())
    }
}

export!(TopBids);
