//! Job e: the sum of a window's prices, as `value`.

use wasmill_sdk::prelude::*;

#[derive(Row)]
struct Bid {
    price: i64,
}

#[derive(Row)]
struct Value {
    value: i64,
}

struct SumPrice;

impl Aggregate for SumPrice {
    type In<'a> = Bid;
    type Out<'a> = Value;
    type Accumulator = i64;

    fn new(_: &mut Setup) -> Result<Self> {
        Ok(Self)
    }

    fn add(&self, sum: &mut i64, bid: Bid) -> Result {
        *sum += bid.price;
        Ok(())
    }

    fn merge(&self, sum: &mut i64, other: i64) -> Result {
        *sum += other;
        Ok(())
    }

    fn finish(&self, sum: &i64) -> Result<Value> {
        Ok(Value { value: *sum })
    }
}

export!(SumPrice, aggregate);
