//! Nexmark q2: keeps the bids on every 123rd auction.

use wasmill_sdk::prelude::*;

#[derive(Row)]
struct Bid {
    auction: i64,
}

struct Selection;

impl Operator for Selection {
    type In<'a> = Bid;
    type Out<'a> = ();
    type State = ();

    fn new(_: &mut Setup) -> Result<Self> {
        Ok(Self)
    }

    fn process(&mut self, bid: Bid, _: &mut (), cx: &mut Context<Self>) -> Result {
        if bid.auction % 123 == 0 {
            cx.emit(());
        }
        Ok(())
    }
}

export!(Selection);
