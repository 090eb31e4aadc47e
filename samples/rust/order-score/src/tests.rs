use wasmill_sdk::testing::{Feed, Harness};

use super::*;

#[test]
fn adds_the_amount_to_the_risk_and_stops_at_100() -> Result {
    let orders = [(5_000, Some(10)), (10_000, None), (i64::MAX, Some(i64::MAX))];
    let mut harness = Harness::new::<OrderScore>(r#"{"review-from": 60}"#, [Feed::of::<Order>().changelog()])?;
    let out = harness.push(orders.map(|(cents, risk)| Order { cents, risk }));
    let expected = [(15, false), (60, true), (100, true)];
    assert_eq!(out.rows::<Scored>(), expected.map(|(score, needs_review)| Scored { score, needs_review }));
    Ok(())
}
