use wasmill_sdk::testing::{Feed, Harness};

use super::*;

#[derive(Row)]
struct Event {
    id: i64,
    time: Timestamp,
}

fn dedupe(config: &str) -> Result<Harness> {
    Harness::new::<Dedupe>(config, [Feed::of::<Event>().key_by(&["id"]).event_time("time")])
}

fn passed(step: &mut Harness, ids: &[i64]) -> Vec<i64> {
    let out = step.push(ids.iter().map(|&id| Event { id, time: Timestamp(0) }));
    out.rows::<Event>().iter().map(|event| event.id).collect()
}

#[test]
fn drops_repeats_until_the_first_row_is_a_ttl_old() -> Result {
    let mut step = dedupe(r#"{"ttl": "10us"}"#)?;
    assert_eq!(passed(&mut step, &[1, 2, 1]), [1, 2]);
    step.advance_clock(Timestamp(9));
    assert_eq!(passed(&mut step, &[1, 3]), [3]);
    step.advance_clock(Timestamp(10));
    assert_eq!(passed(&mut step, &[1, 3]), [1]);
    Ok(())
}

#[test]
fn on_event_time_only_the_watermark_expires_a_key() -> Result {
    let mut step = dedupe(r#"{"ttl": "10us", "event-time": true}"#)?;
    assert_eq!(passed(&mut step, &[1]), [1]);
    step.advance_clock(Timestamp::MAX);
    assert!(passed(&mut step, &[1]).is_empty());
    step.advance_watermark(Timestamp(10));
    assert_eq!(passed(&mut step, &[1]), [1]);
    Ok(())
}

#[test]
fn refuses_a_ttl_of_zero() {
    assert!(dedupe(r#"{"ttl": "0s"}"#).err().unwrap().to_string().contains("above zero"));
}
