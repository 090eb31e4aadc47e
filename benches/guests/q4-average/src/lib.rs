//! Nexmark q4: a changelog of the average price of each key's sales, rounded towards zero.

use wasmill_sdk::prelude::*;

#[derive(Row)]
struct Sale {
    price: i64,
}

#[derive(Row)]
struct Average {
    avg_price: i64,
}

#[derive(State, Default)]
struct Total {
    sum: i64,
    count: i64,
}

impl Total {
    fn average(&self) -> Option<Average> {
        self.sum.checked_div(self.count).map(|avg_price| Average { avg_price })
    }
}

struct AveragePrice;

impl Operator for AveragePrice {
    type In<'a> = Sale;
    type Out<'a> = Average;
    type State = Total;

    fn new(setup: &mut Setup) -> Result<Self> {
        setup.output(OutputOptions::new().keeps(Keeps::Key).changelog().primary_key(["category"]));
        Ok(Self)
    }

    fn process(&mut self, sale: Sale, total: &mut Total, cx: &mut Context<Self>) -> Result {
        let before = total.average();
        total.sum = total.sum.checked_add(sale.price).ok_or("the sum of prices overflows int64")?;
        total.count += 1;
        cx.emit_change(before, total.average());
        Ok(())
    }
}

export!(AveragePrice);
