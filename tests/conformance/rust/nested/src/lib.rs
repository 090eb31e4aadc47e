//! Dates, lists and structs. Lists are both borrowed and owned.

use wasmill_sdk::prelude::*;

#[derive(Row)]
struct Home {
    lat: Option<f64>,
    ok: Option<bool>,
}

#[derive(Row)]
struct Who {
    name: Option<String>,
    #[column("born on")]
    born: Option<Date>,
    home: Option<Home>,
}

#[derive(Row)]
struct Item<'a> {
    qty: Option<i64>,
    price: Option<Decimal<10, 2>>,
    at: Option<Timestamp>,
    raw: Option<&'a [u8]>,
    extra: Option<Json<&'a str>>,
    #[column("a \"b\", <c>: é")]
    odd: Option<Items<'a, Option<bool>>>,
}

#[derive(Row)]
struct Strict {
    n: i64,
}

type List<T> = Option<Vec<Option<T>>>;

#[derive(Row)]
struct Given<'a> {
    copies: Option<i64>,
    due: Option<Date>,
    tags: Option<Items<'a, Option<&'a str>>>,
    grid: List<Vec<Option<i64>>>,
    who: Option<Who>,
    items: Option<Items<'a, Option<Item<'a>>>>,
    strict: Option<Vec<Strict>>,
}

#[derive(Row)]
struct Changed<'a> {
    next: Option<Date>,
    latest: Date,
    tags2: List<&'a str>,
    grid2: List<Vec<Option<i64>>>,
    who2: Option<Who>,
    items2: List<Item<'a>>,
    total: Option<i64>,
    sum: Option<i64>,
}

fn with_length(line: &[Option<i64>]) -> Vec<Option<i64>> {
    [line, &[Some(line.len() as i64)]].concat()
}

fn changed_who(who: &Who) -> Who {
    Who {
        name: who.name.as_ref().map(|name| format!("{name}é")),
        born: who.born.map(|born| born.plus_days(1)),
        home: who.home.as_ref().map(|home| Home { lat: home.lat.map(|lat| -lat), ok: home.ok.map(|ok| !ok) }),
    }
}

fn negated(item: Item) -> Item {
    Item { qty: item.qty.map(|qty| -qty), price: item.price.map(|price| Decimal(-price.0)), ..item }
}

struct Nested;

impl Operator for Nested {
    type In<'a> = Given<'a>;
    type Out<'a> = Changed<'a>;
    type State = Date;

    fn new(setup: &mut Setup) -> Result<Self> {
        setup.reads_key();
        Ok(Self)
    }

    fn process(&mut self, row: Given, latest: &mut Date, cx: &mut Context<Self>) -> Result {
        *latest = row.due.unwrap_or_default().max(*latest);
        let next = cx.key::<Option<Date>>(0)?.map(|day| day.plus_days(1));
        let Given { tags, grid, who, items, strict, .. } = &row;
        for _ in 0..row.copies.unwrap_or(1) {
            cx.emit(Changed {
                next,
                latest: *latest,
                tags2: tags.as_ref().map(|tags| tags.iter().rev().collect()),
                grid2: grid.as_ref().map(|grid| grid.iter().map(|line| line.as_deref().map(with_length)).collect()),
                who2: who.as_ref().map(changed_who),
                items2: items.as_ref().map(|items| items.iter().map(|item| item.map(negated)).collect()),
                total: items.as_ref().map(|items| items.iter().filter_map(|item| item?.qty).sum()),
                sum: strict.as_ref().map(|strict| strict.iter().map(|item| item.n).sum()),
            });
        }
        Ok(())
    }
}

export!(Nested);
