use wasmill_sdk::testing::{Feed, Harness};

use super::*;

#[derive(Row, Clone, Copy, Debug, PartialEq)]
struct Flight {
    delay: Option<i64>,
    speed: f64,
    cancelled: bool,
}

fn flight(delay: Option<i64>, speed: f64) -> Flight {
    Flight { delay, speed, cancelled: false }
}

fn threshold(config: &str) -> Result<Harness> {
    Harness::new::<Threshold>(config, [Feed::of::<Flight>().changelog()])
}

#[test]
fn keeps_whole_rows_above_the_threshold_and_drops_nulls() -> Result {
    let rows = [Some(16), Some(15), None, Some(99), Some(-1)].map(|delay| flight(delay, 1.0));
    let out = threshold(r#"{"column": "delay", "above": 15}"#)?.push(rows);
    assert_eq!(out.rows::<Flight>(), [rows[0], rows[3]]);
    Ok(())
}

#[test]
fn compares_integers_and_floats_exactly() -> Result {
    let rows = [flight(Some(1 << 53), 2.0), flight(Some((1 << 53) + 1), 2.5), flight(None, f64::NAN)];
    for config in [
        r#"{"column": "delay", "above": 9007199254740992}"#,
        r#"{"column": "delay", "above": 9007199254740992.0}"#,
        r#"{"column": "speed", "above": 2}"#,
        r#"{"column": "speed", "above": 2.25}"#,
    ] {
        assert_eq!(threshold(config)?.push(rows).rows::<Flight>(), [rows[1]], "{config}");
    }
    Ok(())
}

#[test]
fn retractions_keep_their_kind() -> Result {
    let update = [(Change::UpdateBefore, flight(Some(20), 1.0)), (Change::UpdateAfter, flight(Some(5), 1.0))];
    let out = threshold(r#"{"column": "delay", "above": 15}"#)?.push_changes("input", update);
    assert_eq!(out.main.changes(), [Change::UpdateBefore]);
    Ok(())
}

#[test]
fn refuses_a_column_that_is_not_a_number() {
    let error = threshold(r#"{"column": "cancelled", "above": 0}"#).err().unwrap();
    assert_eq!(error.to_string(), r#"column "cancelled" is bool, but the operator reads it as float64 or int64"#);
}
