use std::collections::BTreeMap;

use wasmill_sdk::testing::{Feed, Harness};

use super::*;

#[derive(Row)]
struct Flight<'a> {
    origin: &'a str,
    carrier: &'a str,
    delay: Option<i64>,
}

#[derive(Row)]
struct Rank {
    origin: String,
    rank: i64,
    carrier: String,
    delay: i64,
}

fn top(n: usize) -> Result<Harness> {
    let config = format!(r#"{{"column": "delay", "label": "carrier", "n": {n}}}"#);
    Harness::new::<TopN>(&config, [Feed::of::<Flight>().key_by(&["origin"])])
}

#[test]
fn the_changelog_builds_each_keys_ranking() -> Result {
    let flights =
        [("JFK", "a", 5), ("JFK", "b", 9), ("EWR", "c", 1), ("JFK", "d", 5), ("JFK", "e", 7), ("JFK", "f", 5)];
    let (mut step, mut table) = (top(3)?, BTreeMap::new());
    for batch in flights.chunks(4) {
        let out =
            step.push(batch.iter().map(|&(origin, carrier, delay)| Flight { origin, carrier, delay: Some(delay) }));
        for (row, change) in out.rows::<Rank>().into_iter().zip(out.main.changes()) {
            let (key, value) = ((row.origin, row.rank), format!("{}{}", row.carrier, row.delay));
            if change.is_retraction() {
                assert_eq!(table.remove(&key), Some(value), "a retraction must match the row that it withdraws");
            } else {
                assert_eq!(table.insert(key, value), None, "a primary key must have one row");
            }
        }
    }
    assert_eq!(table.into_values().collect::<Vec<_>>(), ["c1", "b9", "e7", "a5"]);
    assert!(step.push([Flight { origin: "EWR", carrier: "g", delay: None }]).rows::<Rank>().is_empty());
    Ok(())
}

#[test]
fn refuses_an_empty_or_huge_ranking() {
    assert!(top(0).is_err() && top(MAX_RANKS + 1).is_err() && top(MAX_RANKS).is_ok());
}
