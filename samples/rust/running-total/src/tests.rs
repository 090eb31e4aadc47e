use wasmill_sdk::testing::{Feed, Harness, Outcome, Rejected};

use super::*;

#[derive(Row)]
struct Flight<'a> {
    dest: Option<&'a str>,
    delay: Option<i64>,
}

fn running_total(feed: Feed) -> Result<Harness> {
    Harness::new::<RunningTotal>(r#"{"column": "delay"}"#, [feed])
}

fn by_dest() -> Feed {
    Feed::of::<Flight>().key_by(&["dest"])
}

fn to(dest: &str, delay: i64) -> Flight<'_> {
    Flight { dest: Some(dest), delay: Some(delay) }
}

fn totals(out: &Outcome) -> Vec<(i64, i64)> {
    out.main.rows::<Totalled>().iter().map(|row| (row.count, row.total)).collect()
}

#[test]
fn totals_each_key_across_batches() -> Result {
    let mut step = running_total(by_dest())?;
    assert_eq!(totals(&step.push([to("BOS", 5), to("SFO", 7), to("BOS", -2)])), [(1, 5), (1, 7), (2, 3)]);
    let out = step.push([Flight { dest: Some("SFO"), delay: None }, Flight { dest: None, delay: Some(1) }]);
    assert_eq!(totals(&out), [(2, 7), (1, 1)]);
    assert_eq!(out.main.columns(), ["dest", "delay", "count", "total", "version"]);
    Ok(())
}

#[test]
fn state_is_count_then_total_in_little_endian() -> Result {
    let mut step = running_total(by_dest())?;
    step.push([to("BOS", 0x0102), to("BOS", 0)]);
    assert_eq!(step.stored("state"), [[2, 0, 0, 0, 0, 0, 0, 0, 2, 1, 0, 0, 0, 0, 0, 0]]);
    Ok(())
}

#[test]
fn overflow_fails_only_its_row() -> Result {
    let out = running_total(by_dest())?.push([to("BOS", i64::MAX), to("BOS", 1), to("BOS", -1)]);
    assert_eq!(totals(&out), [(1, i64::MAX), (2, i64::MAX - 1)]);
    assert_eq!(out.errors, [Rejected { index: 1, message: "the total overflows int64".into() }]);
    Ok(())
}

#[test]
fn refuses_an_input_without_a_key_and_a_changelog() {
    assert!(running_total(Feed::of::<Flight>()).err().unwrap().to_string().contains("add `key-by`"));
    assert!(running_total(by_dest().changelog()).err().unwrap().to_string().contains("retractions"));
}
