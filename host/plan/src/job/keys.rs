//! The keys of a job file, in groups, but for those that connectors and built-in steps declare.

use wasmill_api::config::Key;
use wasmill_api::config::Kind::{self, *};

use super::{aggregate, join, transform, window};

pub const COLUMNS: Kind = List(&Text);
const PARALLELISM: Key = Key("parallelism", Count, "The number of subtasks");
const ERRORS: Key = Key("max-errors", Keys(&[MAX_ERRORS]), "How many rows may fail");
pub const LATE: Key = Key("late", OneOf("fail drop"), "What becomes of late rows that no step reads");
const MISMATCH: Key =
    Key("forward-mismatch", OneOf("auto rebalance keep-forward fail"), "The route between unequal parallelisms");
const KEY_BY: Key = Key("key-by", COLUMNS, "Columns that partition rows and state");
const RATE: Key = Key("rate", Number, "The most rows a second");

pub const JOB: &[Key] = &[
    Key("name", Text, "Names the state folder. Default: the file's stem"),
    PARALLELISM,
    Key("max-parallelism", Count, "The number of key groups, fixed for the life of the state"),
    Key("workers", Count, "Threads that run tasks"),
    Key("buffer", Size, "Bytes that may wait in the channels into one task"),
    Key("sensitive", Flag, "Keeps rows and guests' text out of logs, errors and the API"),
    ERRORS,
    Key("checkpoints", Keys(&[CHECKPOINTS]), "When checkpoints are taken, and where they go"),
    Key("restart", Keys(&[RESTART]), "What follows a passing fault"),
    Key("state", Keys(&[STATE]), "Where state is kept"),
    MISMATCH,
    Key("object-store", Object, "How URLs are reached"),
    Key("cluster", Object, "Makes each `wasmill run` one worker of a cluster"),
    LATE,
];
pub const STEP_KINDS: &[Key] = &[
    Key("source", Object, "The job's sources, by name"),
    Key("operator", Map(&Keys(OPERATOR)), "The job's operators, by name"),
    Key("transform", Map(&Keys(transform::KEYS)), "The job's transforms, by name"),
    Key("join", Map(&Keys(join::KEYS)), "The job's joins, by name"),
    Key("lookup", Object, "The job's lookups, by name"),
    Key("aggregate", Map(&Keys(aggregate::KEYS)), "The job's aggregates, by name"),
    Key("window", Map(&Keys(window::KEYS)), "The job's windows, by name"),
    Key("sink", Object, "The job's sinks, by name"),
];
pub const CHECKPOINTS: &[Key] = &[
    Key("interval", Time, "From one checkpoint's start to the next's, or \"off\""),
    Key("interval-during-backlog", Time, "The interval while a source reports backlog"),
    Key("min-pause", Time, "The least time from one's completion to the next's start"),
    Key("timeout", Time, "One that takes longer has failed"),
    Key("initial-delay", Time, "Holds back the first periodic one"),
    Key("pause-sources-until-first", Flag, "Sources read nothing until the first barrier"),
    Key("mode", OneOf("aligned unaligned"), "Whether barriers may overtake rows"),
    Key("aligned-timeout", Time, "A barrier overtakes only once its checkpoint is this old"),
    Key("during-recovery", Flag, "A barrier overtakes restored rows too"),
    Key("retain", Count, "How many complete ones are kept"),
    Key("tolerable-failures", Count, "How many may fail in a row"),
    Key("store", Secret, "A folder or URL for them"),
];
pub const RESTART: &[Key] = &[
    Key("attempts", Count, "Restarts in a row before the job fails"),
    Key("delay", Time, "The wait before the first, which then doubles"),
    Key("max-delay", Time, "The longest wait"),
];
pub const STATE: &[Key] = &[
    Key("backend", OneOf("memory disk"), "Whether state may outgrow memory"),
    Key("memory", Size, "The most memory"),
    Key("folder", Text, "Where the disk back end works"),
];
pub const CLUSTER: &[Key] = &[
    Key("prefix", Text, "Starts the names of the job's topics, groups and transactional ids"),
    Key("session-timeout", Time, "A worker that is silent for this long loses its tasks"),
    Key("standby", Flag, "This worker keeps copies of the other tasks' snapshots"),
    Key("replication-factor", Count, "Of the topics that the job creates"),
];

pub const STEP: &[Key] = &[
    PARALLELISM,
    Key("chain", Flag, "false keeps the step out of any chain"),
    Key("select", COLUMNS, "The columns to keep, in order"),
    Key("drop", COLUMNS, "Columns to remove"),
];
pub const REJECTS: &[Key] =
    &[ERRORS, Key("errors-on-changelog", Flag, "Lets `STEP.errors` be read although the step handles a changelog")];
pub const MAX_ERRORS: &[Key] =
    &[Key("share", Number, "The share of a stretch that may fail"), Key("rows", Count, "The length of a stretch")];
/// What a step reads.
pub const FROM: Kind = List(&Either(&[Text, Keys(&[EDGE])]));
pub const INPUT: Key = Key("input", FROM, "An output, a table with `from`, or a list for a union");
pub const CONSUMER: &[Key] = &[INPUT, KEY_BY];
pub const EDGE: &[Key] = &[
    Key("from", List(&Text), "An output, or a list for a union"),
    Key("exchange", OneOf("forward rebalance rescale broadcast hash"), "How rows are dealt to subtasks"),
    MISMATCH,
];
pub const NAMED_INPUT: &[Key] = &[KEY_BY, Key("bootstrap", Flag, "Reads this input to its present end first")];

pub const SOURCE: &[&[Key]] = &[OF_SOURCE, STEP, REJECTS];
const OF_SOURCE: &[Key] = &[
    Key("type", Text, "Where rows come from"),
    RATE,
    TIMED,
    Key("after", Text, "A source that must end before this one starts"),
    Key("primary-key", COLUMNS, "The columns that identify a row"),
];
pub const TIMED: Key = Key("event-time", Keys(&[EVENT_TIME]), "How rows get their event time");
pub const EVENT_TIME: &[Key] = &[
    Key("column", Text, "A column's name"),
    Key("max-out-of-order", Time, "How far a row may lie behind its split's greatest time"),
    Key("idle-after", Time, "A split without rows for this long holds no watermark back"),
    Key("advance-when-idle", Time, "After this long without rows, event time moves on with the wall clock"),
    Key("max-drift", Time, "A split this far ahead of the slowest is paused"),
    Key("max-future", Time, "A time this far past the wall clock is an error, or \"off\""),
];

pub const OPERATOR: &[&[Key]] = &[CONSUMER, &[INPUTS, TIMED, HOLDS_BACK], MODULE, STEP, REJECTS];
const HOLDS_BACK: Key = Key("holds-back", Time, "Its watermark leaves this much later");
const INPUTS: Key =
    Key("inputs", Map(&List(&Either(&[Text, Keys(&[EDGE, NAMED_INPUT])]))), "Named inputs, in the module's order");
pub const MODULE: &[Key] = &[
    Key("module", Text, "A .wasm component"),
    Key("config", Object, "What the module gets as JSON"),
    Key("limits", Keys(&[LIMITS]), "What one instance may use"),
    Key("reads", COLUMNS, "The only columns that the module may see"),
    Key("sha256", Text, "The digest that the module's file must have"),
    Key("folders", Map(&Text), "Read-only folders, by the guest's path"),
    Key("variables", Map(&Either(&[Secret, Number, Flag])), "Environment variables"),
];
pub const LIMITS: &[Key] = &[
    Key("memory", Size, "The most memory"),
    Key("call-time", Time, "For one call"),
    Key("open-time", Time, "For starting an instance"),
    Key("output", Size, "The rows, state writes and timers of one call"),
];

pub const SINK: &[&[Key]] = &[CONSUMER, OF_SINK, STEP, REJECTS];
const OF_SINK: &[Key] = &[
    Key("type", Text, "Where rows go"),
    RATE,
    Key("delivery", OneOf("exactly-once at-least-once"), "What a crash may do to the output"),
    Key("change-column", Text, "Adds a column of this name with each row's change kind"),
];
