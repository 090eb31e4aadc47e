//! Nexmark q3: keeps the people of Oregon, Idaho and California.

use wasmill_sdk::prelude::*;

#[derive(Row)]
struct Person<'a> {
    state: &'a str,
}

struct LocalPeople;

impl Operator for LocalPeople {
    type In<'a> = Person<'a>;
    type Out<'a> = ();
    type State = ();

    fn new(_: &mut Setup) -> Result<Self> {
        Ok(Self)
    }

    fn process(&mut self, person: Person, _: &mut (), cx: &mut Context<Self>) -> Result {
        cx.emit_if(matches!(person.state, "or" | "id" | "ca"), ());
        Ok(())
    }
}

export!(LocalPeople);
