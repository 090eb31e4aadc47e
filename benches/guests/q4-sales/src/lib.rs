//! Nexmark q4 and q6: when an auction expires, gives the highest price that was bid while it was open.
//! The key is the auction's id. An auction without such a bid gives nothing.

use wasmill_sdk::prelude::*;

#[derive(Row, State)]
struct Auction {
    date_time: Timestamp,
    expires: Timestamp,
    seller: i64,
    category: i64,
}

#[derive(Row, State)]
struct Bid {
    date_time: Timestamp,
    price: i64,
}

#[derive(Inputs)]
enum Event {
    Auction(Auction),
    Bid(Bid),
}

#[derive(Row)]
struct Sale {
    id: i64,
    expires: Timestamp,
    seller: i64,
    category: i64,
    price: i64,
}

#[derive(State, Default)]
struct Bidding {
    auction: Option<Auction>,
    highest: Option<i64>,
    /// The bids that came before the auction. A timer is set while there are any.
    waiting: Vec<Bid>,
}

impl Auction {
    fn price_of(&self, bid: &Bid) -> Option<i64> {
        (self.date_time..=self.expires).contains(&bid.date_time).then_some(bid.price)
    }
}

struct Sales;

impl Operator for Sales {
    type In<'a> = Event;
    type Out<'a> = Sale;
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
            (Event::Bid(bid), Some(auction)) => bidding.highest = bidding.highest.max(auction.price_of(&bid)),
            (Event::Bid(bid), None) => {
                if bidding.waiting.is_empty() {
                    cx.set_timer(Clock::Event, bid.date_time, &())?;
                }
                bidding.waiting.push(bid);
            }
            (Event::Auction(auction), _) => {
                cx.set_timer(Clock::Event, auction.expires, &())?;
                bidding.highest = bidding.waiting.drain(..).filter_map(|bid| auction.price_of(&bid)).max();
                bidding.auction = Some(auction);
            }
        }
        Ok(())
    }

    fn on_timer(&mut self, timer: Timer, bidding: &mut Bidding, cx: &mut Context<Self>) -> Result {
        if let Some(Auction { expires, seller, category, .. }) = bidding.auction.take_if(|it| it.expires <= timer.time)
            && let Some(price) = bidding.highest.take()
        {
            cx.emit(Sale { id: cx.key(0)?, expires, seller, category, price });
        }
        // An auction that is yet to come opens after this time, so earlier bids cannot count.
        bidding.waiting.retain(|bid| bid.date_time > timer.time);
        match bidding.waiting.iter().map(|bid| bid.date_time).max() {
            Some(latest) => cx.set_timer(Clock::Event, latest, &()),
            None => Ok(()),
        }
    }
}

export!(Sales, timers);
