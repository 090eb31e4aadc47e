//! The keys of a sink.

use std::sync::Arc;
use std::time::Duration;

use reqwest::Method;
use serde::Serialize;
use wasmill_api::config::Kind::{Count, OneOf, Time};
use wasmill_api::config::{Checked, Key, Name, Node, Table};
use wasmill_api::{
    Changes, DeclaredSink, Delivery, Environment, Factory, Fault, Field, Sink, SinkAbilities, SinkConfig, SinkStep,
    Text,
};
use wasmill_formats::Format;

use super::HttpSink;
use crate::IDEMPOTENCY_KEY;
use crate::client::config::{self, Target, check_place};

const KEYS: &[Key] = &[
    Key("method", OneOf("POST PUT PATCH"), "By default POST"),
    Key("format", OneOf("json jsonl"), "Whether the rows of a `batch` are an array or lines"),
    Key("concurrency", Count, "The most requests under way at once"),
    Key("timeout", Time, "How long one attempt may take"),
];
const CONCURRENCY: usize = 8;
const TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) fn factory() -> Arc<Factory<DeclaredSink>> {
    Factory::new(crate::NAME, &[config::KEYS, KEYS], read)
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Config {
    #[serde(flatten)]
    pub target: Target,
    method: &'static str,
    pub is_lines: bool,
    pub concurrency: usize,
    pub timeout: Duration,
    /// Present for a changelog: the columns of its primary key, which are none if that is unknown.
    pub ordered_by: Option<Vec<usize>>,
}

fn read(step: Table, _job: &str) -> Checked<DeclaredSink> {
    let methods = ["POST", "PUT", "PATCH"].map(|method| (method, method));
    let config = Config {
        target: Target::read(step)?,
        method: step.read("method", |node| node.choice(&methods))?.unwrap_or("POST"),
        is_lines: step.read("format", |node| node.choice(&[("json", false), ("jsonl", true)]))?.unwrap_or(false),
        concurrency: step.read("concurrency", |node| node.integer(1..=1024))?.unwrap_or(CONCURRENCY),
        timeout: step.read("timeout", Node::period)?.unwrap_or(TIMEOUT),
        ordered_by: None,
    };
    let own_key = config.target.headers.iter().find(|(name, _)| IDEMPOTENCY_KEY == name.as_str());
    if own_key.is_some_and(|(_, value)| !matches!(value, Text::Plain(text) if text.replace("{{", "").contains('{'))) {
        let flaw =
            step.need("headers")?.place.flaw("with one `idempotency-key` for all rows, a service would take only one");
        return Err(flaw.hint("name a column in it, as in `{id}`, or leave it out"));
    }
    let own_key = own_key.map(|(_, value)| value.shown());
    Ok(DeclaredSink::new(crate::NAME, Delivery::AtLeastOnce, move |input| {
        Format::JSONL.check_input(input)?;
        for name in config.target.places.iter().filter(|name| input.change_column != Some(&name.text)) {
            check_place(name, &input.schema[(input.find)(name)?])?;
        }
        let is_versioned = |key: &String| {
            let is_other =
                |name: &&Name| !input.primary_key.contains(&name.text) && input.change_column != Some(&name.text);
            config.target.places.iter().filter(is_other).any(|name| key.contains(&format!("{{{}}}", name.text)))
        };
        if input.changes != Changes::InsertOnly && own_key.as_ref().is_some_and(|key| !is_versioned(key)) {
            let flaw = input
                .name
                .place
                .flaw("a row's changes would share one `idempotency-key`, so a service would take only the first");
            return Err(flaw.hint("also name a column that each change sets anew, or leave the header out"));
        }
        let place = |name: &String| input.schema.iter().position(|field| field.name == *name);
        let key = input.primary_key.iter().map(place).collect::<Option<_>>().unwrap_or_default();
        Ok(Config { ordered_by: (input.changes != Changes::InsertOnly).then_some(key), ..config.clone() })
    }))
}

impl Config {
    pub fn method(&self) -> Method {
        self.method.parse().unwrap_or(Method::POST)
    }

    pub fn most_rows(&self) -> usize {
        self.target.batch.unwrap_or(1)
    }

    /// The number of lanes, and of the requests that each may have under way.
    pub fn lanes(&self) -> (usize, usize) {
        match self.ordered_by.as_deref() {
            None => (1, self.concurrency),
            Some([]) => (1, 1),
            Some(_) => (self.concurrency, 1),
        }
    }
}

impl SinkConfig for Config {
    fn abilities(&self) -> SinkAbilities {
        SinkAbilities { rejects_rows: true, stores_backlog: true, ..SinkAbilities::default() }
    }

    fn summary(&self, _schema: &[Field]) -> Vec<String> {
        self.target.summary(self.method)
    }

    fn open(&self, step: SinkStep<'_>, environment: &Environment<'_>) -> Result<Arc<dyn Sink>, Fault> {
        Ok(Arc::new(HttpSink::new(self, step, environment)?))
    }
}
