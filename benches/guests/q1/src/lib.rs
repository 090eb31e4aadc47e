//! Nexmark q1: turns each bid's price from dollars into euros, exactly.

use wasmill_sdk::prelude::*;

const MILLIEUROS_PER_DOLLAR: i128 = 908;

#[derive(Row)]
struct Dollars {
    price: i64,
}

#[derive(Row)]
struct Euros {
    price: Decimal<23, 3>,
}

struct ToEuros;

impl Operator for ToEuros {
    type In<'a> = Dollars;
    type Out<'a> = Euros;
    type State = ();

    fn new(_: &mut Setup) -> Result<Self> {
        Ok(Self)
    }

    fn process(&mut self, bid: Dollars, _: &mut (), cx: &mut Context<Self>) -> Result {
        cx.emit(Euros { price: Decimal(i128::from(bid.price) * MILLIEUROS_PER_DOLLAR) });
        Ok(())
    }
}

export!(ToEuros);
