//! Migrates the accumulators of `spread`.

#[path = "../../spread/src/spread.rs"]
mod spread;

wasmill_sdk::export!(spread::Spread<2>, aggregate);
