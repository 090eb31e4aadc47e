use super::{Event, event, events};
use crate::bindings::wire;
use crate::operator::RowProcessor;
use crate::prelude::*;
use crate::testing::{Feed, Harness};
use crate::{Batch, Column, ColumnOperator, ColumnType, Columns, Field};

#[derive(Row, Clone, Debug, PartialEq)]
struct Line {
    #[column("it's \"odd\", <é>")]
    notes: Option<Vec<Option<String>>>,
    qty: Option<i64>,
    sent: Option<bool>,
    on: Option<Date>,
}

#[derive(Row, Clone, Debug, PartialEq)]
struct Order {
    keep: bool,
    lines: Option<Vec<Option<Line>>>,
    first: Option<Line>,
}

fn line(qty: Option<i64>) -> Option<Line> {
    Some(Line { notes: Some(vec![Some("é".into()), None]), qty, sent: Some(true), on: None })
}

fn order(lines: Option<Vec<Option<Line>>>) -> Order {
    Order { keep: true, lines, first: None }
}

/// Gives back the rows that say so.
struct Filter;

impl Operator for Filter {
    type In<'a> = Order;
    type Out<'a> = Order;
    type State = ();

    fn new(setup: &mut Setup) -> Result<Self> {
        setup.output(OutputOptions::new().keeps(Keeps::Nothing));
        Ok(Self)
    }

    fn process(&mut self, order: Order, _: &mut (), cx: &mut Context<Self>) -> Result {
        cx.emit_if(order.keep, order);
        Ok(())
    }
}

#[test]
fn values_come_back_whole_with_nulls_at_every_level() -> Result {
    use fastrand::Rng;
    fn maybe<T>(rng: &mut Rng, make: impl Fn(&mut Rng) -> T) -> Option<T> {
        (rng.u8(..4) > 0).then(|| make(rng))
    }
    fn list<T>(rng: &mut Rng, make: fn(&mut Rng) -> T) -> Option<Vec<Option<T>>> {
        maybe(rng, |rng| (0..rng.usize(..5)).map(|_| maybe(rng, make)).collect())
    }
    fn line(rng: &mut Rng) -> Line {
        let notes = list(rng, |rng| "é".repeat(rng.usize(..3)));
        Line {
            notes,
            qty: maybe(rng, |rng| rng.i64(..)),
            sent: maybe(rng, Rng::bool),
            on: maybe(rng, |rng| Date(rng.i32(..))),
        }
    }
    let (rng, mut step) = (&mut Rng::with_seed(1), Harness::new::<Filter>("{}", [Feed::of::<Order>()])?);
    for count in 0..60 {
        let order = |_| Order { keep: rng.bool(), lines: list(rng, line), first: maybe(rng, line) };
        let orders: Vec<_> = (0..count).map(order).collect();
        let kept: Vec<_> = orders.iter().filter(|order| order.keep).cloned().collect();
        assert_eq!(step.push(orders).rows::<Order>(), kept);
    }
    Ok(())
}

#[test]
fn a_type_is_read_as_it_is_spelled() {
    let line = r#"struct<"it's \"odd\", <é>": list<string>, qty: int64, sent: bool, on: date>"#;
    let text = format!("struct<keep: bool, lines: list<{line}>, first: {line}>");
    assert_eq!((Order::TYPE.to_string(), ColumnType::parse(&text)), (text, Some(Order::TYPE)));
    for unknown in ["list<uuid>", "struct<a: map<int64, int64>>", "list<date", "date>", "struct<\"a: date>"] {
        assert_eq!(ColumnType::parse(unknown), None, "{unknown}");
    }
}

#[derive(Row, Debug, PartialEq)]
struct Quantity {
    qty: i64,
}

#[derive(Row)]
struct Quantities<'a> {
    lines: Option<Items<'a, Quantity>>,
    first: Option<Quantity>,
}

#[derive(Row, Debug, PartialEq)]
struct Last {
    last: Option<i64>,
}

/// Reads one field of each line, and takes no null for it.
struct LastQuantity;

impl Operator for LastQuantity {
    type In<'a> = Quantities<'a>;
    type Out<'a> = Last;
    type State = ();

    fn new(_: &mut Setup) -> Result<Self> {
        Ok(Self)
    }

    fn process(&mut self, row: Quantities, _: &mut (), cx: &mut Context<Self>) -> Result {
        let last = row.lines.and_then(|lines| lines.get(lines.len().wrapping_sub(1))).or(row.first);
        cx.emit(Last { last: last.map(|line| line.qty) });
        Ok(())
    }
}

#[test]
fn a_null_part_fails_its_row_unless_it_lies_under_a_null() -> Result {
    let out = Harness::new::<LastQuantity>("{}", [Feed::of::<Order>()])?.push([
        order(Some(vec![line(Some(1)), line(Some(2))])),
        order(Some(vec![line(Some(1)), line(None)])),
        order(None),
        order(Some(vec![None])),
        Order { first: line(None), ..order(None) },
        Order { first: line(Some(3)), ..order(Some(vec![])) },
    ]);
    assert_eq!(out.main.rows::<Last>(), [Some(2), None, Some(3)].map(|last| Last { last }));
    let errors: Vec<_> = out.errors.iter().map(|error| (error.index, error.message.split('"').nth(1))).collect();
    assert_eq!(errors, [(1, Some("lines[1].qty")), (3, Some("lines[0]")), (4, Some("first.qty"))]);
    Ok(())
}

#[test]
fn a_part_that_is_missing_or_of_another_type_refuses_the_job() {
    for (lines, words) in [
        ("list<struct<count: int64>>", "reads it as list<struct<qty: int64>>; there is no `lines[].qty`"),
        ("list<struct<qty: date>>", "they differ at `lines[].qty`"),
        ("list<int64>", "they differ at `lines[]`"),
        ("json", "column \"lines\" is json, but the operator reads it as list<"),
    ] {
        let fields = vec![wire::Field { name: "lines".into(), type_: lines.into() }];
        let input = wire::Input { name: "input".into(), fields, key: Vec::new(), traits: Vec::new() };
        let error = RowProcessor::<LastQuantity>::open("{}", &[input]).err().unwrap().to_string();
        assert!(error.contains(words), "{words:?} is not in {error:?}");
    }
}

#[derive(Row, Debug, PartialEq)]
struct Trip {
    day: Date,
    stops: Vec<Quantity>,
}

/// Gives the next day, and its stops both reversed and as they are.
struct Tomorrow(Column, Column);

impl ColumnOperator for Tomorrow {
    type State = ();

    fn new(setup: &mut Setup) -> Result<Self> {
        setup.give_column("day", ColumnType::Date);
        setup.give_column("stops", Vec::<Quantity>::TYPE);
        setup.give_column("copy", ColumnType::List(&ColumnType::Struct(&[("qty", ColumnType::Int64)])));
        Ok(Self(setup.read_column::<Date>("day")?, setup.read_column::<Items<Quantity>>("stops")?))
    }

    fn process(&mut self, batch: &Batch, _: &mut [()]) -> Result<Columns> {
        let days: Vec<_> = batch.values::<Date>(self.0)?.iter().map(|day| day.plus_days(1)).collect();
        let reversed = batch.iter::<Items<Quantity>>(self.1)?.map(|stops| Vec::from_iter(stops.iter().rev()));
        Ok(Columns::for_each_row().with_values(&days).with(reversed).with_copy(batch, self.1))
    }
}

#[test]
fn whole_columns_may_be_dates_and_lists() -> Result {
    #[derive(Row, Debug, PartialEq)]
    struct Copied(#[column("copy")] Vec<Quantity>);

    let trip = |day, stops: &[i64]| Trip { day: Date(day), stops: stops.iter().map(|&qty| Quantity { qty }).collect() };
    let out = Harness::for_columns::<Tomorrow>("{}", Feed::of::<Trip>())?.push([trip(-1, &[]), trip(7, &[1, 2])]);
    assert_eq!(out.rows::<Trip>(), [trip(0, &[]), trip(8, &[2, 1])]);
    assert_eq!(out.rows::<Copied>(), [Copied(vec![]), Copied(trip(0, &[1, 2]).stops)]);
    Ok(())
}

/// Passes on the rows of any inputs.
struct Union;

impl Operator for Union {
    type In<'a> = ();
    type Out<'a> = ();
    type State = ();

    fn new(setup: &mut Setup) -> Result<Self> {
        setup.output(OutputOptions::new().keeps(Keeps::Row));
        Ok(Self)
    }

    fn process(&mut self, _: (), _: &mut (), cx: &mut Context<Self>) -> Result {
        cx.emit(());
        Ok(())
    }
}

#[test]
fn several_inputs_keep_the_columns_of_all_that_are_not_broadcast() -> Result {
    #[derive(Row)]
    struct Tagged(#[column("tags")] Vec<bool>, #[column("n")] i64);
    #[derive(Row, Debug, PartialEq)]
    struct Either(#[column("key")] Option<i64>, #[column("n")] i64, #[column("tags")] Option<Vec<bool>>);
    #[derive(Row)]
    struct Clash(#[column("n")] Date);

    let feeds = [events().named("a"), Feed::of::<Tagged>().named("b"), Feed::of::<Clash>().named("c").broadcast()];
    let mut step = Harness::new::<Union>("{}", feeds)?;
    let out = step.push_to::<Event>("a", [event(1, 2)]);
    assert_eq!((out.main.columns(), out.rows()), (vec!["key", "n", "time", "tags"], vec![Either(Some(1), 2, None)]));
    assert_eq!(step.push_to("b", [Tagged(vec![true], 3)]).rows::<Either>(), [Either(None, 3, Some(vec![true]))]);

    let error = Harness::new::<Union>("{}", [events().named("a"), Feed::of::<Clash>().named("c")]).err().unwrap();
    assert!(error.to_string().contains("\"n\" is int64 in one input and date in another"), "{error}");
    Ok(())
}
