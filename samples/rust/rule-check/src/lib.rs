//! Raises an alert for each payment that is over the limit of its category.
//!
//! `payments` is keyed by account. `rules` is broadcast, has one row for each category, and may be a
//! changelog. An alert has the account, the payment, the limit, and the account's `strikes` so far.

use wasmill_sdk::prelude::*;

#[derive(Row)]
struct Payment<'a> {
    category: &'a str,
    amount: i64,
}

#[derive(Row)]
struct Rule<'a> {
    category: &'a str,
    limit: i64,
}

#[derive(Inputs)]
enum Either<'a> {
    Payments(Payment<'a>),
    Rules(Rule<'a>),
}

#[derive(Row, Debug, PartialEq)]
struct Alert<'a> {
    category: &'a str,
    amount: i64,
    limit: i64,
    strikes: i64,
}

struct RuleCheck {
    limits: Map<String, i64>,
}

impl Operator for RuleCheck {
    type In<'a> = Either<'a>;
    type Out<'a> = Alert<'a>;
    type State = i64;

    fn new(setup: &mut Setup) -> Result<Self> {
        if setup.inputs().any(|input| input.name() == "rules" && !input.is_broadcast()) {
            return Err("every subtask needs every rule; give input \"rules\" `exchange = \"broadcast\"`".into());
        }
        if setup.inputs().any(|input| input.name() == "payments" && input.is_changelog()) {
            return Err("an alert cannot be withdrawn, so input \"payments\" must not be a changelog".into());
        }
        setup.takes_retractions();
        setup.order_matters();
        setup.output(OutputOptions::new().insert_only());
        Ok(Self { limits: setup.broadcast_map("limits", StateOptions::new()) })
    }

    fn look_ahead(&self, row: Either, lookups: &mut Lookups) {
        match row {
            Either::Payments(payment) => self.limits.prefetch(lookups, payment.category),
            Either::Rules(_) => lookups.stop(),
        }
    }

    fn process(&mut self, row: Either, strikes: &mut i64, cx: &mut Context<Self>) -> Result {
        match row {
            Either::Rules(rule) if cx.change().is_retraction() => self.limits.remove(cx, rule.category),
            Either::Rules(rule) => self.limits.insert(cx, rule.category, &rule.limit),
            Either::Payments(Payment { category, amount }) => {
                if let Some(limit) = self.limits.get(cx, category)?.filter(|&limit| amount > limit) {
                    *strikes += 1;
                    cx.emit(Alert { category, amount, limit, strikes: *strikes });
                }
                Ok(())
            }
        }
    }
}

export!(RuleCheck);

#[cfg(test)]
mod tests;
