//! Every column type, through the row API.

use wasmill_sdk::prelude::*;

#[derive(Row)]
struct Given<'a> {
    b: Option<bool>,
    i: Option<i64>,
    f: Option<f64>,
    d: Option<Decimal<38, 4>>,
    t: Option<Timestamp>,
    s: Option<&'a str>,
    y: Option<&'a [u8]>,
    j: Option<Json<&'a str>>,
}

#[derive(Row)]
struct Echoed<'a> {
    b2: Option<bool>,
    i2: Option<i64>,
    f2: Option<f64>,
    d2: Option<Decimal<38, 4>>,
    t2: Option<Timestamp>,
    s2: Option<String>,
    chars: Option<i64>,
    y2: Option<Vec<u8>>,
    j2: Option<Json<&'a str>>,
}

struct Echo;

impl Operator for Echo {
    type In<'a> = Given<'a>;
    type Out<'a> = Echoed<'a>;
    type State = ();

    fn new(_: &mut Setup) -> Result<Self> {
        Ok(Self)
    }

    fn process(&mut self, row: Given, _: &mut (), cx: &mut Context<Self>) -> Result {
        if row.i != Some(0) {
            cx.emit(Echoed {
                b2: row.b.map(|b| !b),
                i2: row.i.map(|i| !i),
                f2: row.f.map(|f| -f),
                d2: row.d.map(|d| Decimal(-d.0)),
                t2: row.t.map(|t| t + Span(1)),
                s2: row.s.map(|s| format!("{s}é")),
                chars: row.s.map(|s| s.chars().count() as i64),
                y2: row.y.map(|y| y.iter().rev().copied().collect()),
                j2: row.j,
            });
        }
        Ok(())
    }
}

export!(Echo);
