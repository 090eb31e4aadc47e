//! Nexmark q9: when an auction expires, gives it with the best bid that was made while it was open.
//! The key is the auction's id. An auction without such a bid gives nothing.

use std::cmp::Reverse;

use wasmill_sdk::prelude::*;

#[derive(Row, State)]
struct Auction {
    item_name: String,
    description: String,
    initial_bid: i64,
    reserve: i64,
    date_time: Timestamp,
    expires: Timestamp,
    seller: i64,
    category: i64,
    extra: String,
}

/// It borrows its text, since most bids lose at once and are never stored.
#[derive(Row)]
struct Bid<'a> {
    bidder: i64,
    price: i64,
    date_time: Timestamp,
    extra: &'a str,
}

#[derive(Inputs)]
enum Event<'a> {
    Auction(Auction),
    Bid(Bid<'a>),
}

#[derive(Row)]
struct Won<'a> {
    id: i64,
    item_name: &'a str,
    description: &'a str,
    initial_bid: i64,
    reserve: i64,
    date_time: Timestamp,
    expires: Timestamp,
    seller: i64,
    category: i64,
    extra: &'a str,
    auction: i64,
    bidder: i64,
    price: i64,
    bid_date_time: Timestamp,
    bid_extra: &'a str,
}

#[derive(State)]
struct StoredBid {
    bidder: i64,
    price: i64,
    date_time: Timestamp,
    extra: String,
}

#[derive(State, Default)]
struct Bidding {
    auction: Option<Auction>,
    best: Option<StoredBid>,
    /// The bids that came before the auction. A timer is set while there are any.
    waiting: Vec<StoredBid>,
}

impl<'a> Bid<'a> {
    /// The least is the best.
    fn rank(&self) -> (Reverse<i64>, Timestamp, i64, &'a str) {
        (Reverse(self.price), self.date_time, self.bidder, self.extra)
    }

    fn stored(&self) -> StoredBid {
        StoredBid { bidder: self.bidder, price: self.price, date_time: self.date_time, extra: self.extra.to_owned() }
    }
}

impl StoredBid {
    fn bid(&self) -> Bid<'_> {
        Bid { bidder: self.bidder, price: self.price, date_time: self.date_time, extra: &self.extra }
    }
}

impl Auction {
    #[inline(always)]
    fn offer(&self, bid: &Bid, best: &mut Option<StoredBid>) {
        let is_open = (self.date_time..=self.expires).contains(&bid.date_time);
        if is_open && best.as_ref().is_none_or(|best| bid.rank() < best.bid().rank()) {
            *best = Some(bid.stored());
        }
    }

    fn won_by<'a>(&'a self, id: i64, bid: &'a StoredBid) -> Won<'a> {
        Won {
            id,
            item_name: &self.item_name,
            description: &self.description,
            initial_bid: self.initial_bid,
            reserve: self.reserve,
            date_time: self.date_time,
            expires: self.expires,
            seller: self.seller,
            category: self.category,
            extra: &self.extra,
            auction: id,
            bidder: bid.bidder,
            price: bid.price,
            bid_date_time: bid.date_time,
            bid_extra: &bid.extra,
        }
    }
}

struct WinningBids;

impl Operator for WinningBids {
    type In<'a> = Event<'a>;
    type Out<'a> = Won<'a>;
    type State = Bidding;
    const SETS_TIMERS: bool = true;

    fn new(setup: &mut Setup) -> Result<Self> {
        setup.reads_key();
        setup.output(OutputOptions::new().keeps(Keeps::Nothing));
        Ok(Self)
    }

    #[inline(always)]
    fn process(&mut self, event: Event, bidding: &mut Bidding, cx: &mut Context<Self>) -> Result {
        match (event, &bidding.auction) {
            (Event::Bid(bid), Some(auction)) => auction.offer(&bid, &mut bidding.best),
            (Event::Bid(bid), None) => {
                if bidding.waiting.is_empty() {
                    cx.set_timer(Clock::Event, bid.date_time, &())?;
                }
                bidding.waiting.push(bid.stored());
            }
            (Event::Auction(auction), _) => {
                cx.set_timer(Clock::Event, auction.expires, &())?;
                bidding.waiting.drain(..).for_each(|early| auction.offer(&early.bid(), &mut bidding.best));
                bidding.auction = Some(auction);
            }
        }
        Ok(())
    }

    fn on_timer(&mut self, timer: Timer, bidding: &mut Bidding, cx: &mut Context<Self>) -> Result {
        if let Some(auction) = bidding.auction.take_if(|auction| auction.expires <= timer.time)
            && let Some(best) = bidding.best.take()
        {
            cx.emit(auction.won_by(cx.key(0)?, &best));
        }
        // An auction that is yet to come opens after this time, so earlier bids cannot count.
        bidding.waiting.retain(|bid| bid.date_time > timer.time);
        let latest = bidding.waiting.iter().map(|bid| bid.date_time).max();
        latest.map_or(Ok(()), |latest| cx.set_timer(Clock::Event, latest, &()))
    }
}

export!(WinningBids, timers);
