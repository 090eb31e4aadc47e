//! Adds to each row the `count` of its key's rows so far and the `total` of their `column`. A null adds 0.

use wasmill_sdk::prelude::*;

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct RunningTotal {
    column: String,
}

#[derive(Row)]
struct Amount {
    amount: Option<i64>,
}

#[derive(Row)]
struct Totalled {
    count: i64,
    total: i64,
    version: i64,
}

/// Stored as two little-endian i64, as by this sample in every language.
#[derive(State, Default)]
struct Totals {
    count: i64,
    total: i64,
}

impl Operator for RunningTotal {
    type In<'a> = Amount;
    type Out<'a> = Totalled;
    type State = Totals;

    fn new(setup: &mut Setup) -> Result<Self> {
        let operator: Self = setup.config()?;
        setup.bind("amount", &operator.column);
        setup.order_matters();
        Ok(operator)
    }

    fn process(&mut self, row: Amount, totals: &mut Totals, cx: &mut Context<Self>) -> Result {
        totals.count += 1;
        totals.total = totals.total.checked_add(row.amount.unwrap_or(0)).ok_or("the total overflows int64")?;
        cx.emit(Totalled { count: totals.count, total: totals.total, version: 1 });
        Ok(())
    }
}

export!(RunningTotal);

#[cfg(test)]
mod tests;
