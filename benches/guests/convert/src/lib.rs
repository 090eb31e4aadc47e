//! Job a: keeps the bids on odd auctions, and adds the price in another currency as `value`.

use wasmill_sdk::prelude::*;

#[derive(Row)]
struct Bid {
    auction: i64,
    price: i64,
}

#[derive(Row)]
struct Value {
    value: i64,
}

struct Convert;

impl Operator for Convert {
    type In<'a> = Bid;
    type Out<'a> = Value;
    type State = ();

    fn new(_: &mut Setup) -> Result<Self> {
        Ok(Self)
    }

    fn process(&mut self, bid: Bid, _: &mut (), cx: &mut Context<Self>) -> Result {
        cx.emit_if(bid.auction % 2 == 1, Value { value: bid.price * 908 / 1000 });
        Ok(())
    }
}

export!(Convert);
