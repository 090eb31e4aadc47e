//! Job b: adds the greatest price of the key's bids so far as `value`.

use wasmill_sdk::prelude::*;

#[derive(Row)]
struct Bid {
    price: i64,
}

#[derive(Row)]
struct Value {
    value: i64,
}

struct RunningMax;

impl Operator for RunningMax {
    type In<'a> = Bid;
    type Out<'a> = Value;
    type State = i64;

    fn new(_: &mut Setup) -> Result<Self> {
        Ok(Self)
    }

    fn process(&mut self, bid: Bid, max: &mut i64, cx: &mut Context<Self>) -> Result {
        *max = bid.price.max(*max);
        cx.emit(Value { value: *max });
        Ok(())
    }
}

export!(RunningMax);
