//! Writes a graph's job file, choosing anew everything that may change between two starts.

use fastrand::Rng;
use wasmill_engine::sizing::Tuning;

use super::generate::Graph;
use super::graph::{Exchange, Form, IDLE_MICROS, Input, Kind, Late, Shape, Step};
use super::operators::{logic, service};
use super::pick;
use crate::check::model::read;
use crate::harness::{JobFile, Logic, Record, STAMPS, Split, Subject, ms};

/// The most subtasks of one step.
pub const MAX_PARALLELISM: usize = 3;
/// A window has no side output, so the stamps of a swapped aggregate come from this copy of its step.
pub const TWIN: &str = "twin";
const SELECT: &str = "select = ['key', 'id', 'value']";

/// With `may_time_out`, checkpoints may get too little time.
pub fn job_file(rng: &mut Rng, graph: &Graph, may_time_out: bool) -> JobFile {
    let key_groups = graph.key_groups;
    let mut file = JobFile::new(&format!(
        "parallelism = {}; max-parallelism = {key_groups}; buffer = '{}'; max-errors.share = 1; \
         restart = {{ attempts = 100000, delay = '1ms', max-delay = '4ms' }}; {}",
        rng.usize(1..=MAX_PARALLELISM),
        pick(rng, ["1KiB", "1KiB", "8KiB", "2MiB"]),
        checkpoints(rng, may_time_out),
    ));
    file.tuning = Tuning {
        batch_rows: pick(rng, [1, 3, 8, 8, 32, 8192]),
        calls_in_turn: pick(rng, [1, 3, 8, 256]),
        snapshot_entries: pick(rng, [1, 1, 100, 16_384]),
        drain_time: pick(rng, [ms(1), ms(200), ms(200)]),
        first_credit_rows: pick(rng, [1, 32, 1 << 20, 1 << 20]),
        merge_bytes: pick(rng, [1, 16 << 20]),
    };
    for (index, step) in graph.steps.iter().enumerate() {
        file = add_step(rng, file, &format!("s{index}"), step, &graph.subject);
    }
    file
}

fn checkpoints(rng: &mut Rng, may_time_out: bool) -> String {
    let mut keys =
        format!("[checkpoints]; retain = {}; tolerable-failures = {}", rng.u8(1..4), pick(rng, [0, 2, 1000, 1000]));
    if rng.u8(..3) > 0 {
        let (timeout, during_recovery) = (pick(rng, [0, 0, 0, 500, 3_000]), rng.u8(..3) > 0);
        keys += &format!("; mode = 'unaligned'; aligned-timeout = '{timeout}us'; during-recovery = {during_recovery}");
    }
    if may_time_out && rng.bool() {
        keys += &format!("; timeout = '{}us'", rng.u32(500..5_000));
    }
    // Barriers wake every task, so only a run without them shows every lost wake-up.
    if !may_time_out && rng.bool() {
        return keys + "; interval = 'off'";
    }
    keys += &format!("; interval = '{}ms'", pick(rng, [1, 2, 4, 10]));
    let extras = ["min-pause = '2ms'", "initial-delay = '3ms'", "pause-sources-until-first = true"];
    format!(
        "{keys}; {}",
        extras.into_iter().chain(["interval-during-backlog = '12ms'"]).nth(rng.usize(..8)).unwrap_or("")
    )
}

fn edges(input: &Input) -> String {
    let edges = input.iter().map(|(from, exchange)| {
        let from = format!("'s{}{}'", from.step, if from.is_side { ".side" } else { "" });
        let exchange = match exchange {
            Exchange::Unstated | Exchange::Hash => return from,
            Exchange::Forward => {
                return format!("{{ from = {from}, exchange = 'forward', forward-mismatch = 'keep-forward' }}");
            }
            Exchange::Rebalance => "rebalance",
            Exchange::Rescale => "rescale",
            Exchange::Broadcast(_) => "broadcast",
        };
        format!("{{ from = {from}, exchange = '{exchange}' }}")
    });
    format!("[{}]", edges.collect::<Vec<_>>().join(", "))
}

/// The keys that any step has.
fn common_keys(rng: &mut Rng, step: &Step) -> String {
    let exchange = step.inputs.first().map(|input| input[0].1);
    let mut keys = SELECT.to_owned();
    match exchange {
        Some(Exchange::Broadcast(subtasks)) => keys += &format!("; parallelism = {subtasks}"),
        _ if rng.u8(..3) == 0 => keys += &format!("; parallelism = {}", rng.usize(1..=MAX_PARALLELISM)),
        _ => {}
    }
    if rng.u8(..6) == 0 {
        keys += "; chain = false";
    }
    match step.kind {
        Kind::Source { .. } if rng.u8(..8) == 0 => keys += &format!("; rate = {}", pick(rng, [3_000, 20_000])),
        Kind::Sink if rng.u8(..4) == 0 => keys += &format!("; rate = {}", pick(rng, [250, 3_000, 3_000, 20_000])),
        _ => {}
    }
    for (index, input) in step.inputs.iter().enumerate() {
        keys += &match (&step.kind, exchange) {
            (Kind::Join | Kind::Lookup { .. }, _) => {
                format!("; inputs.i{index} = {{ from = {}, key-by = ['key'] }}", edges(input))
            }
            (Kind::JoinStep { .. }, _) => format!("; {} = {}", ["left", "right"][index], edges(input)),
            (_, Some(Exchange::Hash)) => format!("; input = {}; key-by = ['key']", edges(input)),
            _ => format!("; input = {}", edges(input)),
        };
    }
    keys
}

fn add_step(rng: &mut Rng, mut file: JobFile, name: &str, step: &Step, subject: &Subject) -> JobFile {
    let keys = common_keys(rng, step);
    let is_subject = subject.steps.iter().any(|step| step == name);
    if is_subject {
        let stamps = if subject.is_aggregate { TWIN.to_owned() } else { format!("{name}.{STAMPS}") };
        file = file.sink(STAMPS, &format!("input = '{stamps}'"));
    }
    let module = || logic(&step.kind).expect("an operator has a module");
    let errors = |file: JobFile| file.sink(&format!("{name}-errors"), &format!("input = '{name}.errors'"));
    match &step.kind {
        Kind::Source { script, disorder, idles, is_parsed } => {
            let drift = pick(rng, ["", "", ", max-drift = '2ms'"]);
            let idle = if *idles { format!(", idle-after = '{IDLE_MICROS}us'") } else { String::new() };
            let rule = |disorder| {
                format!("event-time = {{ column = 'time', max-out-of-order = '{disorder}us'{drift}{idle} }}")
            };
            if let Some(disorder) = disorder.filter(|_| *is_parsed && !subject.reads_sources) {
                let file = file.source(
                    &format!("{name}-text"),
                    script.clone(),
                    &keys.replace(SELECT, "").replace("chain = false", ""),
                );
                let file = file.transform(name, &format!("input = '{name}-text'; {SELECT}; {}", rule(disorder)));
                return file
                    .sink(&format!("{name}-errors"), &format!("input = ['{name}-text.errors', '{name}.errors']"));
            }
            let keys = format!("{keys}; {}", disorder.map(rule).unwrap_or_default());
            let file = match subject.reads_sources {
                true => file.wide_source(name, script.clone(), &keys.replace("select = [", "select = ['extra', ")),
                false => file.source(name, script.clone(), &keys),
            };
            if has_errors(&step.kind) { errors(file) } else { file }
        }
        Kind::Table { script, upserts, is_keyed } => {
            let keys = format!("{keys}; format = 'debezium-json'; primary-key = ['id']; upsert = {upserts}");
            let (passing, key) =
                (Logic::identity().takes_retractions(), if *is_keyed { "; key-by = ['id']" } else { "" });
            file.source(&format!("{name}-changes"), script.clone(), &keys)
                .operator(name, passing, &format!("input = '{name}-changes'{key}"))
                .sink(&format!("{name}-out"), &changes_of(name))
        }
        Kind::Transform { poison } => {
            let fails = poison.map(|poison| format!(" + 0 / (id % {poison})")).unwrap_or_default();
            let unnest = format!("unnest = 'items'; columns.id = 'id * 3 + items{fails}'; where = 'key <> 2'");
            let file = file
                .transform(&format!("{name}-lists"), &keys.replace(SELECT, "columns.items = '[1, 2][1:value % 3]'"))
                .transform(name, &format!("input = '{name}-lists'; {unnest}; {SELECT}; chain = {}", rng.bool()));
            if poison.is_some() { errors(file) } else { file }
        }
        Kind::Ask { poison } => {
            let (concurrency, most_keys) = (pick(rng, [1, 2, 32]), pick(rng, [1, 1, 7]));
            let cache = pick(rng, ["cache = 'off'", "cache = '2ms'", "cache = '1h'; cache-size = '1KiB'"]);
            let own = format!("by = 'id'; concurrency = {concurrency}; most-keys = {most_keys}; {cache}");
            let asks = format!("{name}-asks");
            let file = file
                .lookup(&asks, &service(*poison), &keys.replace(SELECT, &own))
                .transform(name, &format!("input = '{asks}'; columns.value = 'value + answer'; {SELECT}"));
            if poison.is_some() {
                file.sink(&format!("{name}-errors"), &format!("input = '{asks}.errors'"))
            } else {
                file
            }
        }
        Kind::Ledger { .. } => {
            let file = file.operator(name, module(), &keys);
            let file = file.sink(&format!("{name}-audit"), &format!("input = '{name}.audit'"));
            if has_errors(&step.kind) { errors(file) } else { file }
        }
        Kind::Lookup { table, reloads } => {
            let (split, table_keys) = match reloads {
                true => (Split::default().record(ms(2), Record::Table(table.clone())), "reload = true"),
                false => (Split::default().rows(ms(2), table.clone()).end(ms(3)), ""),
            };
            let input = format!("inputs.table = {{ from = '{name}-table', exchange = 'broadcast', bootstrap = true }}");
            file.source(&format!("{name}-table"), split, table_keys).operator(
                name,
                module(),
                &format!("{keys}; {input}"),
            )
        }
        Kind::Window { shape, late, .. } => {
            let shape = match shape {
                Shape::Session { gap } => format!("session = '{gap}us'"),
                Shape::Hop { size, slide, offset } if size == slide => {
                    format!("tumble = '{size}us'; offset = '{offset}us'")
                }
                Shape::Hop { size, slide, offset } => {
                    format!("hop = {{ size = '{size}us', slide = '{slide}us' }}; offset = '{offset}us'")
                }
            };
            let keys = match late {
                Late::Fail => format!("{keys}; {shape}"),
                // A reader comes first, so only the twin drops.
                Late::Read | Late::Drop => format!("{keys}; {shape}; late = 'drop'"),
                Late::Allow => format!("{keys}; {shape}; allowed-lateness = '1h'").replace(SELECT, ""),
            };
            if is_subject {
                file = file.window(TWIN, logic(&step.kind), &keys.replace(SELECT, "select = ['id', 'edition']"));
            }
            let file = file.window(name, logic(&step.kind), &keys);
            match late {
                Late::Fail => file,
                Late::Read => file.sink(&format!("{name}-late"), &format!("input = '{name}.late'; {SELECT}")),
                Late::Drop | Late::Allow => file.sink(&format!("{name}-out"), &changes_of(name)),
            }
        }
        Kind::JoinStep { form, join_type } => {
            let form = match form {
                Form::Within { before, after } => format!("within = {{ before = '{before}us', after = '{after}us' }}"),
                Form::AsOf => "as-of = true".into(),
                Form::Tables => String::new(),
            };
            let keys = keys.replace(SELECT, "select = ['key', 'id', 'value', 'r_id', 'r_value']");
            let file = file.join(name, &format!("{keys}; type = '{join_type}'; {form}"));
            file.sink(&format!("{name}-out"), &changes_of(name))
        }
        Kind::Aggregate { then_window } => {
            let (sizes, shape) =
                (format!("{name}-sizes"), if *then_window { "tumble = '2d'; offset = '1d'" } else { "" });
            let totals = |most| {
                format!("aggregate = {{ rows = 'count', kinds = 'count(distinct {most})', most = 'max({most})' }}")
            };
            let regrouped =
                format!("input = '{name}'; key-by = ['rows']; {shape}; {}", totals("most").replace("rows =", "keys ="));
            file.aggregate(name, &keys.replace(SELECT, &totals("value")))
                .aggregate(&sizes, &regrouped)
                .sink(&format!("{name}-out"), &changes_of(name))
                .sink(&format!("{sizes}-out"), &changes_of(&sizes))
        }
        Kind::Sink => file.sink(name, &keys),
        Kind::Filter | Kind::FlatMap | Kind::Fork if rng.bool() => {
            file.operator(name, module().cost(std::time::Duration::from_micros(200)), &keys)
        }
        Kind::Delay { .. } => file.operator(name, module().groups_timers(rng.bool()), &keys),
        _ => file.operator(name, module(), &keys),
    }
}

/// The keys of a sink for all that a step gives.
fn changes_of(step: &str) -> String {
    format!("input = '{step}'; change-column = 'change'")
}

/// Whether a step gets a sink for its errors.
pub fn has_errors(kind: &Kind) -> bool {
    match kind {
        Kind::Source { script, .. } => !read(script).1.is_empty(),
        Kind::Ledger { poison, .. } | Kind::Transform { poison } | Kind::Ask { poison } => poison.is_some(),
        _ => false,
    }
}
