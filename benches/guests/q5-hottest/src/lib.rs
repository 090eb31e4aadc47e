//! Nexmark q5: of one window's counts of bids, gives the auctions with the greatest. The key is the window.

use wasmill_sdk::prelude::*;

#[derive(Row)]
struct Count {
    auction: i64,
    num: i64,
}

#[derive(State, Default)]
struct Leaders {
    num: i64,
    auctions: Vec<i64>,
}

struct Hottest;

impl Operator for Hottest {
    type In<'a> = Count;
    type Out<'a> = Count;
    type State = Leaders;
    const SETS_TIMERS: bool = true;

    fn new(setup: &mut Setup) -> Result<Self> {
        setup.bind("num", "value");
        setup.reads_time();
        Ok(Self)
    }

    fn process(&mut self, count: Count, leaders: &mut Leaders, cx: &mut Context<Self>) -> Result {
        if leaders.auctions.is_empty() {
            // All the counts of a window have the same time.
            cx.set_timer(Clock::Event, cx.time()?, &())?;
        }
        if count.num > leaders.num {
            leaders.num = count.num;
            leaders.auctions.clear();
        }
        if count.num == leaders.num {
            leaders.auctions.push(count.auction);
        }
        Ok(())
    }

    fn on_timer(&mut self, _: Timer, leaders: &mut Leaders, cx: &mut Context<Self>) -> Result {
        let Leaders { num, auctions } = std::mem::take(leaders);
        for auction in auctions {
            cx.emit(Count { auction, num });
        }
        Ok(())
    }
}

export!(Hottest, timers);
