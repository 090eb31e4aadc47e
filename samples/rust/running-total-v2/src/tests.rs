use wasmill_sdk::testing::{Feed, Harness};

use super::*;

#[derive(Row)]
struct Flight<'a> {
    dest: &'a str,
    amount: i64,
}

/// Leaves the state that `running-total` would.
struct Earlier;

impl Operator for Earlier {
    type In<'a> = Flight<'a>;
    type Out<'a> = ();
    type State = (i64, i64);

    fn new(_: &mut Setup) -> Result<Self> {
        Ok(Self)
    }

    fn process(&mut self, row: Flight<'_>, (count, total): &mut (i64, i64), _: &mut Context<Self>) -> Result {
        (*count, *total) = (*count + 1, *total + row.amount);
        Ok(())
    }
}

#[test]
fn carries_on_from_version_1_and_cannot_go_back() -> Result {
    let to = |dest, amount| Flight { dest, amount };
    let mut step = Harness::new::<Earlier>("{}", [Feed::of::<Flight>().key_by(&["dest"])])?;
    step.push([to("BOS", 5), to("BOS", 30)]);
    step.swap::<RunningTotalV2>(r#"{"column": "amount"}"#)?;
    let out = step.push([to("BOS", 100), to("SFO", 7)]);
    let rows: Vec<_> = out.main.rows::<Totalled>().iter().map(|row| (row.count, row.total, row.version)).collect();
    assert_eq!(rows, [(3, 135, 2), (1, 7, 2)]);
    assert!(step.swap::<Earlier>("{}").unwrap_err().to_string().contains("cannot read or migrate version 2"));
    Ok(())
}
