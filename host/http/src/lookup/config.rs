//! The keys of a lookup.

use std::sync::Arc;

use reqwest::Method;
use serde::Serialize;
use wasmill_api::config::Kind::{List, OneOf, Size, Text};
use wasmill_api::config::{Checked, Key, Node, Table};
use wasmill_api::{DeclaredLookup, Environment, Factory, Fault, Field, Lookup, LookupConfig, LookupStep};

use crate::client::config::{self, Target, check_place};
use crate::json::{self, Declared};

const KEYS: &[Key] = &[
    Key("method", OneOf("GET POST"), "By default POST with a `body`, and otherwise GET"),
    Key("body", List(&Text), "The columns to send, as a JSON object"),
    Key("max-answer-size", Size, "A larger answer is refused"),
];
const CONCURRENCY: usize = 16;
const MAX_ANSWER_BYTES: u64 = 4 << 20;

pub(crate) fn factory() -> Arc<Factory<DeclaredLookup>> {
    Factory::new(crate::NAME, &[config::KEYS, KEYS, &json::keys()], read)
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Config {
    #[serde(flatten)]
    pub target: Target,
    pub is_post: bool,
    /// The columns of the body, then the others that have places.
    pub keys: Vec<Field>,
    /// How many the body has.
    pub body_columns: usize,
    #[serde(flatten)]
    pub answer: Declared,
    pub max_answer_bytes: u64,
}

fn read(step: Table, _job: &str) -> Checked<DeclaredLookup> {
    let (target, body) = (Target::read(step)?, step.read("body", Node::key_columns)?.unwrap_or_default());
    let is_post = step.read("method", |node| node.choice(&[("GET", false), ("POST", true)]))?;
    if is_post == Some(false) {
        step.forbid(&["body"], "to GET")?;
    }
    if body.is_empty() {
        step.forbid(&["batch"], "without `body`")?;
    }
    let config = Config {
        target,
        is_post: is_post.unwrap_or(!body.is_empty()),
        keys: Vec::new(),
        body_columns: body.len(),
        answer: Declared::read(step)?,
        max_answer_bytes: step.read("max-answer-size", |node| node.size(1..=256 << 20))?.unwrap_or(MAX_ANSWER_BYTES),
    };
    if body.is_empty() && config.target.places.is_empty() {
        let flaw =
            step.name().place.flaw(format!("lookup {} sends no column, so all rows would get one answer", step.name()));
        return Err(flaw.hint("write `{column}` in `url` or a header, or set `body`; beside a secret `url`, set `on`"));
    }
    Ok(DeclaredLookup::new(crate::NAME, move |find| {
        let mut keys = body.iter().map(find).collect::<Checked<Vec<Field>>>()?;
        for name in &config.target.places {
            let field = find(name)?;
            check_place(name, &field)?;
            if !keys.contains(&field) {
                keys.push(field);
            }
        }
        Ok(Config { keys, ..config.clone() })
    }))
}

impl Config {
    pub fn method(&self) -> Method {
        if self.is_post { Method::POST } else { Method::GET }
    }
}

impl LookupConfig for Config {
    fn keys(&self) -> Vec<Field> {
        self.keys.clone()
    }

    fn columns(&self) -> Vec<Field> {
        self.answer.columns.iter().map(|column| column.field.clone()).collect()
    }

    fn most_keys(&self) -> usize {
        self.target.batch.unwrap_or(1)
    }

    fn concurrency(&self) -> usize {
        CONCURRENCY
    }

    fn summary(&self) -> Vec<String> {
        self.target.summary(self.method().as_str())
    }

    fn open(&self, step: LookupStep<'_>, environment: &Environment<'_>) -> Result<Arc<dyn Lookup>, Fault> {
        Ok(Arc::new(super::HttpLookup::new(self, step, environment)?))
    }
}
