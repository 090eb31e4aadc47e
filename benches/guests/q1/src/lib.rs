//! Nexmark q1: turns each bid's price from dollars into euros, exactly.

use wasmill_sdk::prelude::*;

const MILLIEUROS_PER_DOLLAR: i64 = 908;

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
        // In Wasm a product of 128 bits is a function call, so it is kept for the prices that may need it.
        let millieuros = match i32::try_from(bid.price) {
            Ok(_) => i128::from(bid.price * MILLIEUROS_PER_DOLLAR),
            Err(_) => i128::from(bid.price) * i128::from(MILLIEUROS_PER_DOLLAR),
        };
        cx.emit(Euros { price: Decimal(millieuros) });
        Ok(())
    }
}

export!(ToEuros);
