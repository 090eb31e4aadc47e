//! Migrates the value and the map of `ledger`.

use wasmill_sdk::prelude::*;

#[derive(Row)]
struct Order<'a> {
    op: &'a str,
    name: Option<&'a str>,
    amount: Option<i64>,
}

#[derive(Row)]
struct Answer {
    item: Option<String>,
    result: Option<i64>,
}

#[derive(Row)]
struct Audit {
    balance: i64,
}

#[derive(State, Default)]
struct Account {
    balance: i64,
    adds: i64,
}

struct Ledger {
    items: Map<String, f64>,
}

impl Operator for Ledger {
    type In<'a> = Order<'a>;
    type Out<'a> = Answer;
    type State = Account;

    fn new(setup: &mut Setup) -> Result<Self> {
        let second = || StateOptions::new().version(2);
        setup.state(second().migrates(1, |balance: i64| Ok(Account { balance: balance * 100, adds: 0 })));
        setup.side_output::<Audit>("audit", OutputOptions::new().keeps(Keeps::Key));
        Ok(Self { items: setup.map("items", second().migrates(1, |value: i64| Ok(value as f64 / 2.0))) })
    }

    fn process(&mut self, order: Order, account: &mut Account, cx: &mut Context<Self>) -> Result {
        let result = match order.op {
            "add" => {
                account.balance += order.amount.unwrap_or_default();
                account.adds += 1;
                Some(account.balance)
            }
            "adds" => Some(account.adds),
            _ => self.items.get(cx, order.name.unwrap_or_default())?.map(|value| (value * 10.0) as i64),
        };
        cx.emit(Answer { item: None, result });
        Ok(())
    }
}

export!(Ledger);
