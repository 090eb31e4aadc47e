mod changelogs;
mod collections;
mod columns;
mod encodings;
mod expiry;
mod layouts;
mod migrations;
mod nested;
mod rows;
#[path = "../../template/src/lib.rs"]
mod template;
mod timers;

use crate::testing::{Feed, Harness};
use crate::{Operator, Row, Timestamp};

#[derive(Row, Clone, Copy, Debug, PartialEq)]
struct Event {
    key: i64,
    n: i64,
    time: Timestamp,
}

fn event(key: i64, n: i64) -> Event {
    Event { key, n, time: Timestamp(n) }
}

fn events() -> Feed {
    Feed::of::<Event>().key_by(&["key"]).event_time("time")
}

fn harness<O: Operator>() -> Harness {
    Harness::new::<O>("{}", [events()]).unwrap()
}

/// Defines an operator on `Event`s from the bodies of its methods.
macro_rules! operator {
    ($name:ident($fields:ty) -> $out:ty, $state:ty, |$setup:pat_param| $new:expr,
     |$own:pat_param, $row:pat_param, $value:pat_param, $cx:pat_param| $process:expr) => {
        struct $name($fields);

        impl Operator for $name {
            type In<'a> = Event;
            type Out<'a> = $out;
            type State = $state;

            fn new($setup: &mut Setup) -> Result<Self> {
                Ok(Self($new))
            }

            fn process(&mut self, $row: Event, $value: &mut $state, $cx: &mut Context<Self>) -> Result {
                let $own = &self.0;
                $process;
                Ok(())
            }
        }
    };
}
use operator;
