//! Config, value and map state, a side output, errors, logs and metrics.

use std::ops::Bound::{Included, Unbounded};

use wasmill_sdk::prelude::*;
use wasmill_sdk::telemetry::{self, Level};

#[derive(serde::Deserialize)]
struct Config {
    label: String,
    big: i64,
}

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

struct Ledger {
    config: Config,
    items: Map<String, i64>,
    audit: Side<Audit>,
    adds: Counter,
}

fn answer(cx: &mut Context<Ledger>, item: Option<String>, result: Option<i64>) {
    cx.emit(Answer { item, result });
}

impl Operator for Ledger {
    type In<'a> = Order<'a>;
    type Out<'a> = Answer;
    type State = i64;

    fn new(setup: &mut Setup) -> Result<Self> {
        setup.reads_key();
        Ok(Self {
            config: setup.config()?,
            items: setup.map("items", StateOptions::new()),
            audit: setup.side_output("audit", OutputOptions::new().keeps(Keeps::Key)),
            adds: setup.counter("adds"),
        })
    }

    fn process(&mut self, order: Order, balance: &mut i64, cx: &mut Context<Self>) -> Result {
        let (name, amount) = (order.name.unwrap_or_default(), order.amount.unwrap_or_default());
        match order.op {
            "add" => {
                *balance += amount;
                cx.count(self.adds, 1);
                answer(cx, None, Some(*balance));
            }
            "put" => self.items.insert(cx, name, &amount)?,
            "remove" => self.items.remove(cx, name)?,
            "clear" => self.items.clear(cx)?,
            "get" => {
                let entry = self.items.get(cx, name)?;
                answer(cx, None, entry);
            }
            "list" => {
                let start = order.name.map_or(Unbounded, |name| Included(name.to_owned()));
                for (item, value) in self.items.range((start, Unbounded)).collect(cx)? {
                    answer(cx, Some(item), Some(value));
                }
            }
            "before" => {
                let mut entries = self.items.range(..name.to_owned()).reversed();
                for _ in 0..amount {
                    let Some((item, value)) = entries.next(cx)? else { break };
                    answer(cx, Some(item), Some(value));
                }
            }
            "fill" => (0..amount).try_for_each(|n| self.items.insert(cx, &n.to_string(), &n))?,
            "sum" => {
                let sum = self.items.range(..).collect(cx)?.iter().map(|(_, value)| value).sum();
                answer(cx, None, Some(sum));
            }
            "config" => {
                let item = format!("{}:{}", self.config.label, cx.key::<&str>(0)?);
                answer(cx, Some(item), Some(self.config.big));
            }
            "audit" => {
                telemetry::gauge("balance", *balance as f64);
                telemetry::log(Level::Warn, &format!("audit of {}", cx.key::<&str>(0)?));
                cx.emit_to(&self.audit, Audit { balance: *balance });
            }
            op => {
                *balance += amount;
                self.items.insert(cx, name, &amount)?;
                answer(cx, None, Some(*balance));
                assert!(op == "fail", "crashed {name}");
                return Err(format!("refused {name}").into());
            }
        }
        Ok(())
    }
}

export!(Ledger);
