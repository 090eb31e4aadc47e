//! Stands in for the host's telemetry when an operator runs natively.

use std::cell::RefCell;
use std::collections::BTreeMap;

use crate::telemetry::Level;

/// What an operator logged and measured.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Telemetry {
    /// Lines, in order.
    pub logs: Vec<(Level, String)>,
    /// The amount added to each counter.
    pub counters: BTreeMap<String, u64>,
    /// The last value of each gauge.
    pub gauges: BTreeMap<String, f64>,
}

thread_local! {
    static RECORDED: RefCell<Telemetry> = RefCell::default();
}

pub(crate) fn log(level: Level, message: &str) {
    RECORDED.with_borrow_mut(|recorded| recorded.logs.push((level, message.to_owned())));
}

pub(crate) fn count(name: &str, amount: u64) {
    RECORDED.with_borrow_mut(|recorded| {
        let total = recorded.counters.entry(name.to_owned()).or_default();
        *total = total.saturating_add(amount);
    });
}

pub(crate) fn gauge(name: &str, value: f64) {
    RECORDED.with_borrow_mut(|recorded| recorded.gauges.insert(name.to_owned(), value));
}

pub(super) fn take() -> Telemetry {
    RECORDED.take()
}
