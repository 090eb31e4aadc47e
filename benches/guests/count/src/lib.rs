//! Job d: the number of a window's bids, as `value`.

use wasmill_sdk::prelude::*;

#[derive(Row)]
struct Value {
    value: i64,
}

struct Count;

impl Aggregate for Count {
    type In<'a> = ();
    type Out<'a> = Value;
    type Accumulator = i64;

    fn new(_: &mut Setup) -> Result<Self> {
        Ok(Self)
    }

    fn add(&self, count: &mut i64, _: ()) -> Result {
        *count += 1;
        Ok(())
    }

    fn merge(&self, count: &mut i64, other: i64) -> Result {
        *count += other;
        Ok(())
    }

    fn finish(&self, count: &i64) -> Result<Value> {
        Ok(Value { value: *count })
    }
}

export!(Count, aggregate);
