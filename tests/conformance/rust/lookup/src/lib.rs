//! Several inputs, broadcast state and a time to live.

use wasmill_sdk::prelude::*;

#[derive(Row)]
struct Price<'a> {
    item: &'a str,
    price: Option<i64>,
}

#[derive(Row)]
struct Delivery {
    count: i64,
}

#[derive(Row)]
struct Order<'a> {
    item: &'a str,
    count: i64,
}

#[derive(Inputs)]
enum Either<'a> {
    Prices(Price<'a>),
    Stock(Delivery),
    Orders(Order<'a>),
}

#[derive(Row)]
struct Sale {
    cost: Option<i64>,
    left: i64,
}

struct Lookup {
    prices: Map<String, i64>,
}

impl Operator for Lookup {
    type In<'a> = Either<'a>;
    type Out<'a> = Sale;
    type State = i64;

    fn new(setup: &mut Setup) -> Result<Self> {
        setup.state(StateOptions::new().ttl(Span(3_600_000_000), Clock::Processing));
        Ok(Self { prices: setup.broadcast_map("prices", StateOptions::new()) })
    }

    fn process(&mut self, row: Either, stock: &mut i64, cx: &mut Context<Self>) -> Result {
        match row {
            Either::Prices(Price { item, price: Some(price) }) => self.prices.insert(cx, item, &price)?,
            Either::Prices(Price { item, price: None }) => self.prices.remove(cx, item)?,
            Either::Stock(delivery) => *stock += delivery.count,
            Either::Orders(Order { item, count }) => {
                *stock -= count;
                let cost = self.prices.get(cx, item)?.map(|price| price * count);
                cx.emit(Sale { cost, left: *stock });
            }
        }
        Ok(())
    }
}

export!(Lookup);
