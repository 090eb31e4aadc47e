//! The keys that say where requests go.

use std::collections::BTreeSet;

use reqwest::header::HeaderName;
use serde::Serialize;
use wasmill_api::config::Kind::{Count, List, Map, Secret};
use wasmill_api::config::{Checked, Flaw, Key, Kind, Name, Node, Place, Table};
use wasmill_api::{ColumnType, Field, Text, quoted, repeated};

use super::template::{Template, UrlTemplate};

pub(crate) const KEYS: &[Key] = &[
    Key("url", Secret, "Where requests go. `{column}` stands for a row's value"),
    Key("on", List(&Kind::Text), "The columns that a secret `url` names"),
    Key("headers", Map(&Secret), "Sent with each request. `{column}` stands for a row's value"),
    Key("token", Secret, "A bearer token"),
    Key("ca-file", Kind::Text, "More authorities to trust, as PEM"),
    Key("batch", Count, "The most rows of one request"),
    Key("refusals", List(&Count), "More statuses that send a row to `errors`"),
];
const MAX_HEADERS: usize = 64;
const MAX_BATCH_ROWS: usize = 100_000;
/// How the names of headers end that hold one.
const CREDENTIALS: [&str; 7] = ["authorization", "api-key", "apikey", "token", "secret", "password", "cookie"];
/// They say where a request goes, or where it ends.
const OWN_HEADERS: [&str; 5] = ["host", "content-length", "transfer-encoding", "connection", "upgrade"];

#[derive(Clone, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Target {
    pub url: Text,
    /// The columns that the URL names.
    pub on: Vec<String>,
    pub headers: Vec<(String, Text)>,
    pub token: Option<Text>,
    pub ca_file: Option<String>,
    /// Present if a body is a list of rows.
    pub batch: Option<usize>,
    pub refusals: Vec<u16>,
    /// Each column that the URL or a header names, once.
    #[serde(skip)]
    pub places: Vec<Name>,
}

impl Target {
    pub fn read(step: Table) -> Checked<Self> {
        let (url, mut places) = read_url(step)?;
        let on = places.iter().map(|name| name.text.clone()).collect();
        let entries = step.read("headers", |node| node.some_entries(MAX_HEADERS))?.unwrap_or_default();
        let headers = entries.iter().map(|entry| read_header(step, entry, &mut places)).collect::<Checked<Vec<_>>>()?;
        if let Some((name, _)) = repeated(&headers, |(name, _)| name) {
            return Err(step.need("headers")?.place.flaw(format!("`headers` has {} twice", quoted(name))));
        }
        if headers.iter().any(|(name, _)| name == "authorization") {
            step.forbid(&["token"], "beside the header `authorization`")?;
        }
        if let Some(name) = places.first() {
            step.forbid(&["batch"], &format!("where the URL or a header names a column, as here {name}"))?;
        }
        let mut seen = BTreeSet::new();
        places.retain(|name| seen.insert(name.text.clone()));
        let statuses = |node: &Node| node.items(300)?.iter().map(|status| status.integer(300..=599)).collect();
        Ok(Self {
            url,
            on,
            headers,
            token: read_token(step)?,
            ca_file: step.read("ca-file", Node::name)?.map(|path| path.text),
            batch: step.read("batch", |node| node.integer(1..=MAX_BATCH_ROWS))?,
            refusals: step.read("refusals", statuses)?.unwrap_or_default(),
            places,
        })
    }

    /// Phrases for a plan.
    pub fn summary(&self, method: &str) -> Vec<String> {
        let batch = self.batch.map(|rows| format!("up to {rows} rows to a request"));
        [format!("{method} {}", self.url.label())].into_iter().chain(batch).collect()
    }
}

/// Refuses a column that has no plain text for a place.
pub(crate) fn check_place(name: &Name, field: &Field) -> Checked<()> {
    if field.column_type.is_nested() || field.column_type == ColumnType::Json {
        let flaw = name.place.flaw(format!("{name} is {}, which cannot stand in a URL or header", field.column_type));
        return Err(flaw.hint("make a string of it in a transform"));
    }
    Ok(())
}

pub(crate) fn read_token(step: Table) -> Checked<Option<Text>> {
    match step.read("token", Node::text)? {
        Some(Text::Plain(_)) => Err(must_be_secret(step, "`token`")),
        token => Ok(token),
    }
}

/// It has no line, which would show the credential.
fn must_be_secret(step: Table, what: &str) -> Flaw {
    Place::Job.flaw(format!("{what} of {} must be a secret", step.name())).hint("write `{ secret = \"VAR\" }`")
}

fn names(template: &Template, node: &Node) -> Vec<Name> {
    template.columns().map(|column| Name { text: column.to_owned(), place: node.place }).collect()
}

fn read_url(step: Table) -> Checked<(Text, Vec<Name>)> {
    let node = step.need("url")?;
    let url = node.text()?;
    let Text::Plain(text) = &url else { return Ok((url, step.read("on", Node::names)?.unwrap_or_default())) };
    let places = match UrlTemplate::parse(text) {
        Ok(parsed) if parsed.server.password().is_some() || !parsed.server.username().is_empty() => {
            return Err(must_be_secret(step, "a `url` with a login"));
        }
        Ok(parsed) => names(&parsed.rest, node),
        Err(wanted) if text.contains('@') => {
            return Err(Place::Job.flaw(format!("`url` of {} must be {wanted}", step.name())));
        }
        Err(wanted) => return Err(node.must_be(wanted)),
    };
    step.forbid(&["on"], "unless `url` is a secret; write `{column}` in the URL")?;
    Ok((url, places))
}

fn read_header(step: Table, entry: &Node, places: &mut Vec<Name>) -> Checked<(String, Text)> {
    let name = HeaderName::from_bytes(entry.key.as_bytes())
        .map_err(|_| entry.key_place.flaw(format!("{} cannot be the name of a header", quoted(&entry.key))))?;
    if OWN_HEADERS.contains(&name.as_str()) {
        return Err(entry.key_place.flaw(format!("the header `{name}` cannot be set")));
    }
    let value = entry.text()?;
    if let Text::Plain(text) = &value {
        let template = Template::parse(text);
        if CREDENTIALS.iter().any(|end| name.as_str().ends_with(end))
            && !template.as_ref().is_ok_and(|it| it.columns().count() > 0)
        {
            return Err(must_be_secret(step, &format!("the header `{name}`")));
        }
        let template = template.map_err(|wanted| entry.must_be(wanted))?;
        let some_value = |_: &str, out: &mut Vec<u8>| {
            out.push(b'x');
            true
        };
        if template.header("", &some_value).is_err() {
            return Err(entry.must_be("text without control characters, and without white space at its ends"));
        }
        places.extend(names(&template, entry));
    }
    Ok((name.as_str().to_owned(), value))
}
