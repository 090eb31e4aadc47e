use wasmill_sdk::testing::{Feed, Harness, Outcome, Rejected};

use super::*;

#[derive(Row)]
struct Event {
    key: bool,
    n: i64,
}

fn run(how: &str) -> Result<Outcome> {
    let config = format!(r#"{{"column": "n", "on": 13, "how": "{how}"}}"#);
    let mut step = Harness::new::<Misbehave>(&config, [Feed::of::<Event>().key_by(&["key"])])?;
    Ok(step.push([1, 13, 2].map(|n| Event { key: true, n })))
}

#[test]
fn a_row_that_fails_or_traps_leaves_no_state() -> Result {
    for (how, message) in [("error", "told to fail on 13"), ("trap", "told to trap on 13")] {
        let out = run(how)?;
        assert_eq!(out.errors, [Rejected { index: 1, message: message.into() }]);
        assert_eq!(out.main.rows::<Totals>()[1..], [Totals { count: 2, total: 3, version: 1 }]);
    }
    Ok(())
}

#[test]
fn without_limits_a_hog_and_a_flood_return() -> Result {
    assert_eq!(run("hog")?.rows::<Totals>().len(), 3);
    assert_eq!(run("flood")?.rows::<Totals>().len(), 2 + FLOOD_ROWS);
    Ok(())
}

#[test]
fn an_unknown_way_is_refused_by_its_key() {
    let message = run("sulk").err().unwrap().to_string();
    assert!(message.starts_with(r#"config key "how": unknown variant `sulk`, expected one of `error`"#), "{message}");
}
