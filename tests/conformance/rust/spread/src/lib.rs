//! A window aggregate.

mod spread;

wasmill_sdk::export!(spread::Spread<1>, aggregate);
