//! Job c: adds the number of the key's bids so far as `value`.

use wasmill_sdk::prelude::*;

#[derive(Row)]
struct Value {
    value: i64,
}

struct RunningCount;

impl Operator for RunningCount {
    type In<'a> = ();
    type Out<'a> = Value;
    type State = i64;

    fn new(_: &mut Setup) -> Result<Self> {
        Ok(Self)
    }

    fn process(&mut self, _: (), count: &mut i64, cx: &mut Context<Self>) -> Result {
        *count += 1;
        cx.emit(Value { value: *count });
        Ok(())
    }
}

export!(RunningCount);
