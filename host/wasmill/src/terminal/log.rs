//! The logs of wasmill's crates and of guests, as lines on standard error.

use std::fmt::Debug;
use std::sync::OnceLock;
use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::{Map, Value};
use tracing::field::{Field, Visit};
use tracing::level_filters::LevelFilter;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;
use wasmill_api::text::timestamp;

static FORMAT: OnceLock<LogFormat> = OnceLock::new();

/// How lines on standard error are spelled.
#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

/// Call it once.
pub fn start_logging(quiet: bool, verbose: bool, format: LogFormat) {
    FORMAT.get_or_init(|| format);
    let level = match (quiet, verbose) {
        (true, _) => Level::WARN,
        (_, true) => Level::DEBUG,
        _ => Level::INFO,
    };
    // Other libraries' events may quote what a guest passed to them.
    tracing_subscriber::registry().with(Targets::new().with_target("wasmill", level)).with(Lines).init();
}

/// Whether only warnings and errors are wanted.
pub fn is_quiet() -> bool {
    LevelFilter::current() < LevelFilter::INFO
}

/// Whether every line on standard error is to be JSON.
pub fn is_json() -> bool {
    FORMAT.get() == Some(&LogFormat::Json)
}

/// Prints a log line. `fields` are beside its time, level and message.
pub(super) fn print(level: &str, message: &str, fields: Map<String, Value>) {
    if !is_json() {
        let pairs = fields
            .iter()
            .map(|(name, value)| format!("{name}={}", value.as_str().map_or_else(|| value.to_string(), Into::into)));
        let origin =
            if fields.is_empty() { String::new() } else { format!("[{}] ", pairs.collect::<Vec<_>>().join(" ")) };
        return super::stderr(&format!("{level}: {origin}{message}"));
    }
    let time = timestamp(SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_micros() as i64);
    let own = [("time", &*time), ("level", level), ("message", message)].map(|(name, text)| (name.into(), text.into()));
    super::stderr(&super::json(&own.into_iter().chain(fields).collect::<Map<_, _>>()).unwrap_or_default());
}

struct Lines;

impl<S: Subscriber> Layer<S> for Lines {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut line = Line::default();
        event.record(&mut line);
        if event.metadata().target() == wasmill_toolkit::NOTICE {
            return super::say(&line.message);
        }
        print(wasmill_toolkit::wording::level(*event.metadata().level()), &line.message, line.fields);
    }
}

#[derive(Default)]
struct Line {
    message: String,
    fields: Map<String, Value>,
}

impl Visit for Line {
    fn record_u64(&mut self, field: &Field, value: u64) {
        self.fields.insert(field.name().into(), value.into());
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.record_debug(field, &format_args!("{value}"));
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        match field.name() {
            "message" => self.message = format!("{value:?}"),
            name => drop(self.fields.insert(name.into(), format!("{value:?}").into())),
        }
    }
}
