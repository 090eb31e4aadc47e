//! Adds to each order what its customer has spent so far, and whether that is over budget.

use wasmill_sdk::prelude::*;

/// The operator. Its fields are the step's `config` in job.toml.
#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Spending {
    budget: i64,
}

/// The columns that it reads. Make a field an `Option` to accept nulls.
#[derive(Row)]
struct Order {
    amount: i64,
}

/// The columns that it adds.
#[derive(Row, Debug, PartialEq)]
struct Spent {
    spent: i64,
    over_budget: bool,
}

impl Operator for Spending {
    type In<'a> = Order;
    type Out<'a> = Spent;
    /// What wasmill stores for each key.
    type State = i64;

    fn new(setup: &mut Setup) -> Result<Self> {
        setup.config()
    }

    fn process(&mut self, order: Order, spent: &mut i64, cx: &mut Context<Self>) -> Result {
        *spent = spent.checked_add(order.amount).ok_or("the sum overflows int64")?;
        cx.emit(Spent { spent: *spent, over_budget: *spent > self.budget });
        Ok(())
    }
}

export!(Spending);

#[cfg(test)]
mod tests {
    use wasmill_sdk::testing::{Feed, Harness};

    use super::*;

    #[derive(Row)]
    struct Sale<'a> {
        customer: &'a str,
        amount: i64,
    }

    #[test]
    fn each_customer_has_a_budget() -> Result {
        let mut step = Harness::new::<Spending>(r#"{"budget": 100}"#, [Feed::of::<Sale>().key_by(&["customer"])])?;
        step.push([Sale { customer: "ada", amount: 70 }]);
        let out = step.push([Sale { customer: "grace", amount: 40 }, Sale { customer: "ada", amount: 40 }]);
        assert_eq!(
            out.rows::<Spent>(),
            [Spent { spent: 40, over_budget: false }, Spent { spent: 110, over_budget: true }]
        );
        Ok(())
    }
}
