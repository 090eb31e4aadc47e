use super::{Event, event, events, harness, operator};
use crate::bindings::wire::{Batch, Clocks, Effects, Keyed};
use crate::builder::{Cells, bytes_column, index_buffer};
use crate::operator::RowProcessor;
use crate::prelude::*;
use crate::telemetry::{self, Level};
use crate::testing::{Feed, Harness, Rejected};

#[derive(Row, Clone, Debug, Default, PartialEq)]
struct Every<'a> {
    flag: Option<bool>,
    int: Option<i64>,
    float: Option<f64>,
    decimal: Option<Decimal<38, 2>>,
    time: Option<Timestamp>,
    text: Option<&'a str>,
    bytes: Option<&'a [u8]>,
    #[column("doc")]
    json: Option<Json<String>>,
}

/// Emits each row `int` times, and between them rows that it does not keep.
struct Repeat;

impl Operator for Repeat {
    type In<'a> = Every<'a>;
    type Out<'a> = Every<'a>;
    type State = ();

    fn new(setup: &mut Setup) -> Result<Self> {
        setup.output(OutputOptions::new().keeps(Keeps::Nothing));
        Ok(Self)
    }

    fn process(&mut self, row: Every, _: &mut (), cx: &mut Context<Self>) -> Result {
        for _ in 0..row.int.unwrap_or(1) {
            cx.emit_if(false, Every::default());
            cx.emit(row.clone());
            cx.emit_if(false, Every { flag: Some(true), text: Some("dropped"), ..Every::default() });
        }
        Ok(())
    }
}

#[test]
fn every_type_and_its_nulls_survive_filters_and_flat_maps() -> Result {
    for seed in 0..40 {
        let mut random = fastrand::Rng::with_seed(seed);
        let rows: Vec<_> = (0..random.usize(0..70))
            .map(|_| Every {
                flag: random.bool().then(|| random.bool()),
                int: random.bool().then(|| random.i64(0..9)),
                float: random.bool().then(|| random.f64()),
                decimal: random.bool().then(|| Decimal(random.i128(..) / 2)),
                time: random.bool().then(|| Timestamp(random.i64(..))),
                text: [None, Some(""), Some("é\0"), Some("text")][random.usize(0..4)],
                bytes: [None, Some(&[][..]), Some(&[0xFF, 0])][random.usize(0..3)],
                json: random.bool().then(|| Json(format!("[{}]", random.u8(..)))),
            })
            .collect();
        let want: Vec<_> = rows.iter().flat_map(|row| vec![row.clone(); row.int.unwrap_or(1) as usize]).collect();
        let out = Harness::new::<Repeat>("{}", [Feed::of::<Every>()])?.push(rows);
        assert_eq!(out.rows::<Every>(), want, "seed {seed}");
        assert_eq!(out.main.columns().last(), Some(&"doc"));
    }
    Ok(())
}

#[derive(Row, Debug, PartialEq)]
struct Value {
    value: i64,
}

operator!(Latest(()) -> Value, i64, |_| (), |_, row, latest, cx| {
    for _ in 0..row.time.0 {
        cx.emit(Value { value: *latest });
    }
    *latest = row.n;
});

/// Calls `Latest` as the host does, with a slot for each `(n, copies, stored)`.
fn call_latest(rows: &[(i64, i64, Option<&[u8]>)]) -> Result<Effects, crate::bindings::wire::Failure> {
    struct NoMaps;
    impl crate::collections::Stored for NoMaps {
        fn get(&self, _: u32, _: &[u8], _: &[Vec<u8>]) -> Vec<Vec<u8>> {
            unreachable!()
        }
        fn range(&self, _: u32, _: &[crate::bindings::wire::Scan]) -> Vec<crate::bindings::wire::Page> {
            unreachable!()
        }
    }
    let column = |values: Vec<i64>| vec![Vec::new(), values.into_iter().flat_map(i64::to_le_bytes).collect()];
    let (ns, copies): (Vec<_>, Vec<_>) = rows.iter().map(|row| (row.0, row.1)).unzip();
    let (count, values) = (rows.len() as u32, vec![bytes_column(rows.iter().map(|row| row.2))]);
    let keyed = Keyed { count, slots: index_buffer(0..count), keys: Vec::new(), values };
    let (columns, clocks) = ([ns.clone(), ns, copies].map(column).into(), Clocks { watermark: 0, now: 0 });
    let batch = Batch { count, columns, times: Vec::new(), changes: Vec::new(), keyed, clocks };
    RowProcessor::<Latest>::open("{}", &[events().describe()]).unwrap().process(0, &batch, &NoMaps)
}

#[test]
fn only_changed_states_are_written_and_a_default_is_deleted() {
    let seven = &7_i64.to_le_bytes()[..];
    let effects = call_latest(&[(7, 1, Some(seven)), (0, 1, None), (7, 1, None), (0, 1, Some(seven))]).unwrap();
    assert_eq!(effects.values[0].slots, index_buffer([2, 3]));
    assert_eq!(effects.values[0].values, bytes_column([Some(seven), None]));
    assert!(call_latest(&[(7, 1, Some(seven))]).unwrap().values.is_empty());
    // Without a deletion fixed sizes take their own path, and another again if nothing stored is null.
    for first in [(7, 1, Some(seven)), (0, 1, None)] {
        let effects = call_latest(&[first, (8, 1, Some(seven)), first, (9, 1, Some(seven))]).unwrap();
        assert_eq!(effects.values[0].slots, index_buffer([1, 3]));
        assert_eq!(effects.values[0].values, bytes_column([&8_i64.to_le_bytes()[..], &9_i64.to_le_bytes()].map(Some)));
    }
}

#[test]
fn parents_and_validity_cross_only_when_needed() {
    let rows = |copies: &[i64]| {
        call_latest(&copies.iter().map(|&copies| (1, copies, None)).collect::<Vec<_>>()).unwrap().outputs.remove(0)
    };
    assert!(rows(&[1, 1, 1]).parents.is_empty() && rows(&[1, 1, 1]).columns[0][0].is_empty());
    assert_eq!(rows(&[1, 1, 0]).parents, index_buffer([0, 1]));
    assert_eq!(rows(&[2, 0, 1]).parents, index_buffer([0, 0, 2]));
}

#[test]
fn stored_bytes_of_another_type_fail_their_row() {
    for stored in [&[1, 2, 3][..], &[0; 9]] {
        let failure = call_latest(&[(1, 1, None), (1, 1, Some(stored))]).unwrap_err();
        assert_eq!(failure.row, Some(1));
        assert!(failure.message.contains("are not a `i64`"), "{}", failure.message);
    }
    let right_in_sum = [(1, 1, Some(&[0; 7][..])), (1, 1, Some(&[0; 9]))];
    assert_eq!(call_latest(&right_in_sum).unwrap_err().row, Some(0));
}

#[test]
#[should_panic(expected = "the output of one call outgrew the guest's memory")]
fn a_flood_fails_with_a_reason() {
    Cells::default().set(1 << 27, [0; 8]);
}

#[test]
fn a_null_in_a_plain_field_fails_only_its_row() -> Result {
    #[derive(Row)]
    struct Sparse {
        key: i64,
        n: Option<i64>,
        time: Timestamp,
    }
    let mut step = Harness::new::<Latest>("{}", [Feed::of::<Sparse>().key_by(&["key"])])?;
    let out = step.push((0..11).map(|n| Sparse { key: 0, n: Some(n).filter(|&n| n != 9), time: Timestamp(1) }));
    let message = r#"column "n" is null, and the operator needs a value there"#.to_owned();
    assert_eq!(out.errors, [Rejected { index: 9, message }]);
    assert_eq!(out.main.rows::<Value>().last(), Some(&Value { value: 8 }));
    Ok(())
}

#[derive(Row, Debug, PartialEq)]
struct Note<'a> {
    note: &'a str,
}

operator!(
    Split((Side<Note<'static>>, Counter)) -> Value,
    (),
    |setup| {
        setup.reads_key();
        setup.reads_time();
        (setup.side_output("odd", OutputOptions::new().keeps(Keeps::Key)), setup.counter("rows"))
    },
    |(odd, rows), row, _, cx| {
        cx.count(*rows, 1);
        match row.n {
            2 => _ = cx.emit(Value { value: cx.key(0)? }).at(Timestamp(99)),
            4 => _ = cx.key::<&str>(0)?,
            6 => _ = cx.emit(Value { value: 0 }).change(Change::Delete),
            8 => _ = cx.emit(Value { value: cx.key(0)? }),
            10 => {
                telemetry::log(Level::Warn, "ten");
                telemetry::gauge("level", 0.5);
            }
            n => _ = cx.emit_to(odd, Note { note: &format!("n={n}") }),
        }
    }
);

#[test]
fn rows_reach_side_outputs_and_set_their_own_times() {
    let out = harness::<Split>().push([event(5, 8), event(6, 1), event(7, 2), event(7, 10)]);
    assert_eq!(out.rows::<Value>(), [Value { value: 5 }, Value { value: 7 }]);
    assert_eq!(out.main.times(), [Timestamp(8), Timestamp(99)]);
    assert_eq!(out.sides["odd"].rows::<Note>(), [Note { note: "n=1" }]);
    assert_eq!(out.sides["odd"].columns(), ["key", "note"]);
    assert_eq!((&out.telemetry.logs[0].1[..], out.telemetry.gauges["level"]), ("ten", 0.5));
}

#[test]
fn misuse_fails_its_row_and_rerun_rows_are_counted_once() {
    let out = harness::<Split>().push([event(1, 8), event(1, 4), event(1, 6), event(1, 8)]);
    let messages: Vec<_> = out.errors.iter().map(|error| (error.index, error.message.as_str())).collect();
    assert_eq!(messages[0], (1, r#"column "key" is int64, but the operator reads it as string"#));
    assert_eq!(messages[1], (2, "a row sets its change kind, but its output is not declared a changelog"));
    assert_eq!(out.telemetry.counters["rows"], 2);
}

operator!(Renewing(()) -> Value, i64, |setup| setup.state(StateOptions::new().ttl(Span(10), Clock::Processing)),
    |_, row, first, cx| {
        *first = if *first == 0 { row.n } else { *first };
        cx.emit(Value { value: *first });
        if row.key == 1 {
            cx.renew_state()?;
        }
    }
);

#[test]
fn renewing_keeps_an_unchanged_state_alive() {
    let mut step = harness::<Renewing>();
    for n in [1, 2] {
        step.push([event(0, n), event(1, n)]);
        step.advance_clock(Timestamp(n * 6));
    }
    assert_eq!(step.push([event(0, 3), event(1, 3)]).rows::<Value>(), [Value { value: 3 }, Value { value: 1 }]);
}

#[test]
fn inputs_that_do_not_fit_are_refused_with_the_reason() {
    operator!(Misbound(()) -> (), (), |setup| setup.bind("m", "n"), |_, _, _, _| {});
    let message = |step: Result<Harness>| step.err().unwrap().to_string();
    assert!(message(Harness::new::<Misbound>("{}", [events()])).contains(r#"binds "m""#));
    assert!(message(Harness::new::<Split>("{}", [Feed::of::<Event>().key_by(&["n"])])).contains("`event-time`"));
    assert_eq!(
        message(Harness::new::<Repeat>("{}", [events()])),
        r#"the operator reads column "flag", but "input" gives it "key", "n", "time""#
    );
}
