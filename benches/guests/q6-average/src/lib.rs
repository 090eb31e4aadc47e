//! Nexmark q6: a changelog of the average price of each seller's last ten sales, rounded towards zero.

use wasmill_sdk::prelude::*;

const SALES: usize = 10;

/// Sales sort by when they closed, whatever the order in which they arrive.
#[derive(Row, State, PartialEq, Eq, PartialOrd, Ord)]
struct Sale {
    expires: Timestamp,
    id: i64,
    price: i64,
}

#[derive(Row)]
struct Average {
    avg_price: i64,
}

fn average(sales: &[Sale]) -> Result<Option<Average>> {
    let sum = sales.iter().try_fold(0_i64, |sum, sale| sum.checked_add(sale.price));
    let sum = sum.ok_or("the sum of prices overflows int64")?;
    Ok(sum.checked_div(sales.len() as i64).map(|avg_price| Average { avg_price }))
}

struct RecentAverage;

impl Operator for RecentAverage {
    type In<'a> = Sale;
    type Out<'a> = Average;
    /// The latest first.
    type State = Vec<Sale>;

    fn new(setup: &mut Setup) -> Result<Self> {
        setup.output(OutputOptions::new().keeps(Keeps::Key).changelog().primary_key(["seller"]));
        Ok(Self)
    }

    fn process(&mut self, sale: Sale, recent: &mut Vec<Sale>, cx: &mut Context<Self>) -> Result {
        let place = recent.partition_point(|other| *other > sale);
        if place < SALES {
            let before = average(recent)?;
            recent.truncate(SALES - 1);
            recent.insert(place, sale);
            cx.emit_change(before, average(recent)?);
        }
        Ok(())
    }
}

export!(RecentAverage);
