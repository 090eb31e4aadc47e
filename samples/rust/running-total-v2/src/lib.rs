//! Takes over from `running-total`: the same columns with `version` = 2, from state of another layout.
//!
//! `running-total` knows nothing of this layout, so once a value is migrated there is no way back.

use wasmill_sdk::prelude::*;

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct RunningTotalV2 {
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

/// What `running-total` stores.
#[derive(State)]
struct TotalsV1 {
    count: i64,
    total: i64,
}

#[derive(State, Default)]
struct Totals {
    sum: i64,
    rows: i64,
}

impl Operator for RunningTotalV2 {
    type In<'a> = Amount;
    type Out<'a> = Totalled;
    type State = Totals;

    fn new(setup: &mut Setup) -> Result<Self> {
        let from_v1 = |old: TotalsV1| Ok(Totals { sum: old.total, rows: old.count });
        setup.state(StateOptions::new().version(2).migrates(1, from_v1));
        let operator: Self = setup.config()?;
        setup.bind("amount", &operator.column);
        setup.order_matters();
        Ok(operator)
    }

    fn process(&mut self, row: Amount, totals: &mut Totals, cx: &mut Context<Self>) -> Result {
        totals.rows += 1;
        totals.sum = totals.sum.checked_add(row.amount.unwrap_or(0)).ok_or("the total overflows int64")?;
        cx.emit(Totalled { count: totals.rows, total: totals.sum, version: 2 });
        Ok(())
    }
}

export!(RunningTotalV2);

#[cfg(test)]
mod tests;
