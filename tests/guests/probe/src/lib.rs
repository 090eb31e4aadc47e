//! Does what the first row's column `do` says, and answers in one row of the column `said`.
//!
//! A command is a verb, a space and an argument. The config's keys `describe` and `open` hold commands too.

mod wasi;

use std::hint::black_box;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use buffers::{column, i64s, texts};
use exports::wasmill::operator::{processor, setup, timers};
use wasmill::operator::types::{Effects, Failure, Field, MapWrites, Rows, TimerWrites, ValueWrites};
use wasmill::operator::{maps, telemetry};

wit_bindgen::generate!({ path: "../../../wit", world: "timed-operator" });
export!(Probe);

struct Probe;

const MIB: usize = 1 << 20;
static CALLS: AtomicUsize = AtomicUsize::new(0);
/// The config and the context.
static OPENED: OnceLock<(String, String)> = OnceLock::new();

impl setup::Guest for Probe {
    fn describe(config: String, inputs: Vec<setup::Input>) -> Result<setup::Manifest, String> {
        obey_config(&config, "describe")?;
        let fields = vec![Field { name: "said".into(), type_: "string".into() }];
        let state = |kind: &str| setup::State {
            name: kind.into(),
            kind: kind.into(),
            version: 1,
            reads_versions: vec![],
            migrates_versions: vec![],
            ttl_micros: None,
            traits: vec![],
        };
        let stateless = config.contains("stateless");
        Ok(setup::Manifest {
            reads: inputs.iter().map(|_| vec!["do".into()]).collect(),
            outputs: vec![setup::Output {
                name: "".into(),
                fields,
                keeps: "nothing".into(),
                primary_key: vec![],
                traits: vec![],
            }],
            states: if stateless { vec![] } else { ["value", "map", "broadcast"].map(state).into() },
            traits: if stateless { vec![] } else { vec!["sets-timers".into(), "reads-key".into()] },
        })
    }

    fn open(config: String, context: setup::Context) -> Result<(), String> {
        std::panic::set_hook(Box::new(|panic| telemetry::panicked(&panic.to_string())));
        obey_config(&config, "open")?;
        let setup::Context { step, subtask, parallelism, inputs } = context;
        OPENED.get_or_init(|| (config, format!("{step} {subtask}/{parallelism} {:?}", inputs[0].traits)));
        Ok(())
    }
}

fn obey_config(config: &str, key: &str) -> Result<(), String> {
    match config.split('"').skip_while(|&part| part != key).nth(2) {
        Some("refuse") => Err(format!("will not take {config}")),
        Some(command) => obey(command).map(drop).map_err(|failure| failure.message),
        None => Ok(()),
    }
}

impl processor::Guest for Probe {
    fn process(_: u32, batch: processor::Batch) -> Result<Effects, Failure> {
        CALLS.fetch_add(1, Relaxed);
        match texts(&batch.columns[0]).remove(0).unwrap_or_default().as_str() {
            "dump" => {
                let processor::Batch { columns, keyed, clocks, .. } = batch;
                Ok(say(&format!(
                    "{:?} {:?} {:?} {} {}",
                    &columns[1..],
                    keyed.slots,
                    keyed.keys,
                    clocks.watermark,
                    clocks.now
                )))
            }
            command => obey(command),
        }
    }
}

impl timers::Guest for Probe {
    /// Obeys the first tag, and sets a timer 10 later.
    fn fire(due: timers::Due) -> Result<Effects, Failure> {
        let mut effects = obey(&texts(&due.tags).remove(0).unwrap_or_default())?;
        let times = (i64s(&due.times)[0] + 10).to_le_bytes().into();
        let (actions, tags) = (vec![due.processing_time.into()], column(texts(&due.keyed.values[0]).iter().flatten()));
        effects.timers = Some(TimerWrites { slots: vec![0; 4], times, actions, tags });
        Ok(effects)
    }
}

fn obey(command: &str) -> Result<Effects, Failure> {
    let (verb, argument) = command.split_once(' ').unwrap_or((command, ""));
    let number = || argument.parse::<usize>().unwrap();
    let mut effects = say("done");
    match verb {
        "calls" => effects = say(&CALLS.load(Relaxed).to_string()),
        "slow-calls" => return obey("sleep 2").and_then(|_| obey("calls")),
        "context" => effects = say(&OPENED.get().unwrap().1),
        "fail" => return Err(Failure { message: argument.into(), row: argument.parse().ok() }),
        "panic" => give_up(argument),
        "spin" => loop {
            black_box(());
        },
        "recurse" => drop(black_box(recurse(1))),
        "hog" => drop(black_box(Vec::<u8>::with_capacity(number() * MIB))),
        "leak" => std::mem::forget(black_box(Vec::<u8>::with_capacity(number() * MIB))),
        "try-hog" => effects = say(&black_box(&mut Vec::<u8>::new()).try_reserve(number() * MIB).is_ok().to_string()),
        "flood-rows" => effects = say(&"x".repeat(number())),
        "flood-state" => {
            effects.values.push(ValueWrites { state: 0, slots: vec![0; 4], values: column([vec![0; number()]]) })
        }
        "flood-timers" => {
            let tags = column([vec![0; number()]]);
            effects.timers = Some(TimerWrites { slots: vec![0; 4], times: vec![0; 8], actions: vec![1], tags });
        }
        "put" => effects.maps.push(MapWrites {
            state: number() as u32,
            slots: vec![0; 4],
            keys: column(["k"]),
            values: column(["v"]),
        }),
        "unequal" => effects.outputs[0].columns = vec![column(["one", "two"])],
        "log" => telemetry::log(telemetry::Level::Error, argument),
        "chatter" => (0..number()).for_each(|_| telemetry::log(telemetry::Level::Info, "chatter")),
        "count" => argument.split(' ').for_each(|name| telemetry::count(name, 2)),
        "gauge" => telemetry::gauge("level", number() as f64),
        "get" | "range" => effects = say(&read_map(verb, &argument.split(' ').collect::<Vec<_>>())),
        _ => effects = say(&wasi::obey(verb, argument).unwrap_or_else(|error| error)),
    }
    Ok(effects)
}

fn say(text: &str) -> Effects {
    let rows = Rows {
        output: 0,
        count: 1,
        parents: vec![0; 4],
        columns: vec![column([text])],
        times: vec![],
        changes: vec![],
    };
    Effects { outputs: vec![rows], values: vec![], maps: vec![], timers: None }
}

#[inline(never)]
fn give_up(reason: &str) {
    assert!(black_box(false), "{reason}");
}

/// Keeps nothing in linear memory, so it is the native stack that runs out.
#[inline(never)]
fn recurse(depth: u32) -> u32 {
    if depth == 0 { 0 } else { recurse(depth + 1).rotate_left(3) ^ depth }
}

/// `get STATE SLOT KEY…`, or `range STATE SLOT START END LIMIT SCANS [reverse]`, where an END of `-` is none.
fn read_map(verb: &str, words: &[&str]) -> String {
    let number = |index: usize| words[index].parse::<u32>().unwrap();
    if verb == "get" {
        let slots = number(1).to_le_bytes().repeat(words.len() - 2);
        return format!("{:?}", texts(&maps::get(number(0), &slots, &column(&words[2..]))));
    }
    let end = (words[3] != "-").then(|| words[3].into());
    let scan = maps::Scan { slot: number(1), start: words[2].into(), end, reverse: words.len() > 6, limit: number(4) };
    let show = |page: &maps::Page| {
        let keys: String = texts(&page.keys).into_iter().flatten().collect();
        format!("{keys}:{}{}", page.values[2].len(), if page.more { "+" } else { "" })
    };
    maps::range(number(0), &vec![scan; number(5) as usize]).iter().map(show).collect::<Vec<_>>().join(" ")
}
