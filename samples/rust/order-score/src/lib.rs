//! Scores an order from 0 to 100, by its amount and its merchant's risk, and says whether it needs a review.

use wasmill_sdk::prelude::*;

/// Stands for the risk of a merchant that is not known.
const UNKNOWN_RISK: i64 = 50;
const CENTS_FOR_A_POINT: i64 = 1_000;

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct OrderScore {
    review_from: i64,
}

#[derive(Row)]
struct Order {
    cents: i64,
    risk: Option<i64>,
}

#[derive(Row, Debug, PartialEq)]
struct Scored {
    score: i64,
    needs_review: bool,
}

impl Operator for OrderScore {
    type In<'a> = Order;
    type Out<'a> = Scored;
    type State = ();

    fn new(setup: &mut Setup) -> Result<Self> {
        // The score follows from the row alone, so a retraction gets that of the row which it withdraws.
        setup.takes_retractions();
        setup.config()
    }

    fn process(&mut self, order: Order, _: &mut (), cx: &mut Context<Self>) -> Result {
        let score = order.risk.unwrap_or(UNKNOWN_RISK).saturating_add(order.cents / CENTS_FOR_A_POINT).clamp(0, 100);
        cx.emit(Scored { score, needs_review: score >= self.review_from });
        Ok(())
    }
}

export!(OrderScore);

#[cfg(test)]
mod tests;
