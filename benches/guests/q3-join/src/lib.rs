//! Nexmark q3: joins each auction with its seller, whichever comes first. The key is the person's id.

use wasmill_sdk::prelude::*;

#[derive(Row, State)]
struct Person {
    name: String,
    city: String,
    state: String,
}

#[derive(Row)]
struct Auction {
    id: i64,
}

#[derive(Inputs)]
enum Event {
    Person(Person),
    Auction(Auction),
}

#[derive(Row)]
struct Suggestion<'a> {
    name: &'a str,
    city: &'a str,
    state: &'a str,
    id: i64,
}

#[derive(State, Default)]
struct Seller {
    person: Option<Person>,
    /// The auctions that came before the person.
    waiting: Vec<i64>,
}

impl Person {
    fn selling(&self, id: i64) -> Suggestion<'_> {
        Suggestion { name: &self.name, city: &self.city, state: &self.state, id }
    }
}

struct JoinSellers;

impl Operator for JoinSellers {
    type In<'a> = Event;
    type Out<'a> = Suggestion<'a>;
    type State = Seller;

    fn new(setup: &mut Setup) -> Result<Self> {
        setup.output(OutputOptions::new().keeps(Keeps::Nothing));
        Ok(Self)
    }

    fn process(&mut self, event: Event, seller: &mut Seller, cx: &mut Context<Self>) -> Result {
        match (event, &seller.person) {
            (Event::Auction(auction), Some(person)) => {
                cx.emit(person.selling(auction.id));
            }
            (Event::Auction(auction), None) => seller.waiting.push(auction.id),
            (Event::Person(person), _) => {
                for id in seller.waiting.drain(..) {
                    cx.emit(person.selling(id));
                }
                seller.person = Some(person);
            }
        }
        Ok(())
    }
}

export!(JoinSellers);
