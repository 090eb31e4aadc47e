use super::{Event, event, events, harness, operator};
use crate::prelude::*;
use crate::testing::{Harness, swapped_aggregate};

#[derive(Row, Debug, PartialEq)]
struct Said {
    said: String,
}

fn said(step: &mut Harness, key: i64) -> String {
    step.push([event(key, 0)]).main.rows::<Said>().remove(0).said
}

operator!(
    Numbers((Map<i64, i64>, List<i64>)) -> (),
    i64,
    |setup| {
        let expiring = StateOptions::new().ttl(Span(100), Clock::Processing);
        (setup.map("map", expiring), setup.list("list", StateOptions::new().version(4)))
    },
    |(map, list), Event { n, .. }, last, cx| {
        *last = n;
        map.insert(cx, &0, &(n + 1))?;
        list.push(cx, &(n + 2))?
    }
);

fn spelled(number: i64) -> Result<String> {
    if number < 0 { Err("negative".into()) } else { Ok(format!("#{number}")) }
}

// It declares its collections in another order, and the list has two earlier versions.
operator!(
    Texts((List<String>, Map<i64, String>)) -> Said,
    String,
    |setup| {
        let options = StateOptions::new().version(5).migrates(1, spelled);
        setup.state(options.clone());
        (setup.list("list", options.clone().migrates(4, |n: i64| spelled(n * 10))), setup.map("map", options))
    },
    |(list, map), _, last, cx| {
        let said = format!("{last} {:?} {:?}", map.get(cx, &0)?, list.items().next(cx)?);
        cx.emit(Said { said })
    }
);

#[test]
fn each_state_migrates_from_its_own_version_and_keeps_its_expiry() {
    let mut step = harness::<Numbers>();
    step.push([event(1, 10), event(2, 20)]);
    step.advance_clock(Timestamp(60));
    step.swap::<Texts>("{}").unwrap();
    assert_eq!(said(&mut step, 1), r##"#10 Some("#11") Some((0, "#120"))"##);
    step.advance_clock(Timestamp(100));
    assert_eq!(said(&mut step, 2), r##"#20 None Some((0, "#220"))"##);
}

#[test]
fn a_swap_that_fails_or_is_refused_changes_nothing() {
    operator!(Forgetful(()) -> (), i64, |_| (), |_, row, last, _| *last = row.n);
    let mut step = harness::<Numbers>();
    step.push([event(1, 10), event(2, -1)]);
    let before = step.stored("state");
    assert_eq!(step.swap::<Texts>("{}").unwrap_err().to_string(), "negative");
    assert_eq!(step.swap::<Forgetful>("{}").unwrap_err().to_string(), r#"the new operator has no map state "map""#);
    assert_eq!(step.stored("state"), before);
}

#[test]
fn a_failed_migration_names_its_row() {
    let migrations = crate::migrate::Migrations(vec![vec![crate::migrate::Migration::new(1, spelled)]]);
    let run = |values: &[&[u8]]| migrations.run(0, 1, &crate::builder::bytes_column(values.iter().copied().map(Some)));
    let failure = run(&[&[1; 8], &[0xff; 8]]).unwrap_err();
    assert_eq!((failure.row, &*failure.message), (Some(1), "negative"));
    let failure = run(&[&[1; 8], &[1; 8], &[1; 3]]).unwrap_err();
    assert!(failure.row == Some(2) && failure.message.starts_with("3 stored bytes are not a `i64`"), "{failure:?}");
}

#[test]
fn a_migration_that_cannot_be_meant_is_refused() {
    operator!(
        Confused(()) -> (),
        i64,
        |setup| {
            let (options, same) = (StateOptions::new().version(2), |n: i64| Ok(n));
            let case: u8 = setup.config()?;
            setup.state(match case {
                0 => options.migrates(1, spelled),
                1 => options.migrates(2, same),
                2 => options.migrates(1, same).also_reads(1),
                _ => options.migrates(1, same).migrates(1, same),
            })
        },
        |_, row, last, _| *last = row.n
    );
    let problems = ["String`, but the state holds a `i64`", "own version", "not the only way", "not the only way"];
    for (case, problem) in problems.into_iter().enumerate() {
        let error = Harness::new::<Confused>(&case.to_string(), [events()]).err().unwrap().to_string();
        assert!(
            error.starts_with(r#"the migration of state "state" from version"#) && error.contains(problem),
            "{error}"
        );
    }
}

/// Sums `n`, in an accumulator that is `SCALE` times too large. `SCALE` is also its version.
struct Sum<const SCALE: u32>;

impl<const SCALE: u32> Aggregate for Sum<SCALE> {
    type In<'a> = Event;
    type Out<'a> = Said;
    type Accumulator = i64;

    fn new(setup: &mut Setup) -> Result<Self> {
        let options = StateOptions::new().version(SCALE);
        setup.state(if SCALE > 1 { options.migrates(1, |sum: i64| Ok(sum * i64::from(SCALE))) } else { options });
        Ok(Self)
    }

    fn add(&self, sum: &mut i64, row: Event) -> Result {
        self.merge(sum, row.n * i64::from(SCALE))
    }

    fn merge(&self, sum: &mut i64, other: i64) -> Result {
        *sum += other;
        Ok(())
    }

    fn finish(&self, sum: &i64) -> Result<Said> {
        Ok(Said { said: (sum / i64::from(SCALE)).to_string() })
    }
}

#[test]
fn an_aggregate_migrates_its_accumulator() {
    let (before, after) = (("{}", &[event(0, 3), event(0, 4)][..]), ("{}", &[event(0, 5)][..]));
    let out = swapped_aggregate::<Sum<1>, Sum<10>, _>(before, after).unwrap();
    assert_eq!(out.rows::<Said>(), [Said { said: "12".into() }]);
    let back = swapped_aggregate::<Sum<10>, Sum<1>, _>(before, after);
    assert!(back.err().unwrap().to_string().contains("cannot read or migrate version 10"));
}
