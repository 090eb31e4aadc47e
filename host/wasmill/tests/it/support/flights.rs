//! The sample flights, and results computed from them by plain loops.

use std::collections::HashMap;
use std::fs;

use serde_json::{Value, json};

use super::{checkout, columns, sorted};

/// The step `flights`, as a table of a job file.
pub const SOURCE: &str = r#"
[source.flights]
type = "file"
path = "${DATA}/flights.csv"
columns = { carrier = "string", flight = "int64", tailnum = "string", dest = "string", dep_delay = "int64" }
"#;

/// Totals the delays to each destination, into the folder `out`. It needs [`SOURCE`].
pub const TOTALS: &str = r#"
[operator.totals]
input = "flights"
key-by = ["dest"]
module = "${SAMPLES}/running-total.wasm"
config = { column = "dep_delay" }

[sink.out]
input = "totals"
type = "file"
path = "out"
"#;

pub struct Flight {
    pub carrier: String,
    pub flight: i64,
    pub origin: String,
    pub dest: String,
    pub dep_delay: Option<i64>,
    /// In January 2013, in New York.
    pub day: i64,
    /// When it was due, likewise.
    pub hour: i64,
    pub minute: i64,
    pub time_hour: String,
}

impl Flight {
    pub fn is_later_than(&self, minutes: i64) -> bool {
        self.dep_delay.is_some_and(|delay| delay > minutes)
    }
}

/// In the file's order.
pub fn all() -> Vec<Flight> {
    let text = fs::read_to_string(checkout("samples/data/flights.csv")).unwrap();
    let mut lines = text.lines().map(|line| line.split(',').collect::<Vec<_>>());
    let header = lines.next().unwrap();
    let flight = |cells: Vec<&str>| {
        let cell = |name| cells[header.iter().position(|column| *column == name).unwrap()];
        Flight {
            carrier: cell("carrier").into(),
            flight: cell("flight").parse().unwrap(),
            origin: cell("origin").into(),
            dest: cell("dest").into(),
            dep_delay: cell("dep_delay").parse().ok(),
            day: cell("day").parse().unwrap(),
            hour: cell("hour").parse().unwrap(),
            minute: cell("minute").parse().unwrap(),
            time_hour: cell("time_hour").into(),
        }
    };
    lines.map(flight).collect()
}

/// What [`TOTALS`] should give for the flights that `keep` accepts, in the form of [`totals_in`].
pub fn expected_totals(keep: impl Fn(&Flight) -> bool) -> Vec<Value> {
    let mut totals: HashMap<String, (i64, i64)> = HashMap::new();
    let rows = sorted(all().into_iter().filter(keep).map(|flight| {
        let (count, total) = totals.entry(flight.dest.clone()).or_default();
        *count += 1;
        *total += flight.dep_delay.unwrap_or(0);
        json!([flight.dest, flight.flight, count, total])
    }));
    assert!(!rows.is_empty());
    rows
}

pub fn totals_in(rows: &[Value]) -> Vec<Value> {
    columns(rows, &["dest", "flight", "count", "total"])
}
