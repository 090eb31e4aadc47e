//! A changelog in, and a changelog out.

use wasmill_sdk::prelude::*;

#[derive(Row)]
struct Team {
    size: i64,
}

struct Tally;

impl Operator for Tally {
    type In<'a> = ();
    type Out<'a> = Team;
    type State = i64;

    fn new(setup: &mut Setup) -> Result<Self> {
        setup.takes_retractions();
        setup.output(OutputOptions::new().keeps(Keeps::Key).changelog().primary_key(["team"]));
        Ok(Self)
    }

    fn process(&mut self, _: (), size: &mut i64, cx: &mut Context<Self>) -> Result {
        let old = *size;
        *size += if cx.change().is_retraction() { -1 } else { 1 };
        if old != 0 {
            cx.emit(Team { size: old }).change(if *size == 0 { Change::Delete } else { Change::UpdateBefore });
        }
        if *size != 0 {
            cx.emit(Team { size: *size }).change(if old == 0 { Change::Insert } else { Change::UpdateAfter });
        }
        Ok(())
    }
}

export!(Tally);
