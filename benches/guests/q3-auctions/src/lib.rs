//! Nexmark q3: keeps the auctions of category 10.

use wasmill_sdk::prelude::*;

#[derive(Row)]
struct Auction {
    category: i64,
}

struct OneCategory;

impl Operator for OneCategory {
    type In<'a> = Auction;
    type Out<'a> = ();
    type State = ();

    fn new(_: &mut Setup) -> Result<Self> {
        Ok(Self)
    }

    fn process(&mut self, auction: Auction, _: &mut (), cx: &mut Context<Self>) -> Result {
        cx.emit_if(auction.category == 10, ());
        Ok(())
    }
}

export!(OneCategory);
