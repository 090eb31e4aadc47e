//! Reads `[object-store]`.
//!
//! A flaw in what may hold a credential has no line, which would show it.

use wasmill_api::config::Kind::{Either, Flag, Map, Number, Secret};
use wasmill_api::config::{Checked, Key, Node, Place, Table};
use wasmill_api::{Cloud, Connectors, Factory, ObjectStoreSettings, Text, quoted};

const MAX_VARIABLES: usize = 64;

const KEYS: &[Key] = &[
    Key("endpoint", Secret, "The S3 server"),
    Key("region", Secret, "The region of S3 buckets"),
    Key("access-key-id", Secret, "A part of the S3 credentials"),
    Key("secret-access-key", Secret, "A part of the S3 credentials"),
    Key("session-token", Secret, "A part of the S3 credentials"),
    Key("variables", Map(&Either(&[Secret, Number, Flag])), "Environment variables"),
    Key("anonymous", Flag, "Sends no credentials"),
    Key("instance-credentials", Flag, "Asks the machine's metadata address for credentials"),
];

/// The keys that stand for a variable.
const S3_KEYS: [(&str, &str); 5] = [
    ("endpoint", "AWS_ENDPOINT_URL_S3"),
    ("region", "AWS_REGION"),
    ("access-key-id", "AWS_ACCESS_KEY_ID"),
    ("secret-access-key", "AWS_SECRET_ACCESS_KEY"),
    ("session-token", "AWS_SESSION_TOKEN"),
];

pub(crate) fn register(connectors: &mut Connectors) {
    connectors.object_store = Some(Factory::new("object-store", &[KEYS], |table, _| read(table)));
}

fn read(table: Table) -> Checked<ObjectStoreSettings> {
    let mut settings = ObjectStoreSettings::default();
    for entry in table.read("variables", |node| node.some_entries(MAX_VARIABLES))?.unwrap_or_default() {
        let has_prefix = |cloud: &Cloud| entry.key.starts_with(cloud.variable_prefix());
        let is_upper_case = entry.key.bytes().all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_'));
        if !is_upper_case || ![Cloud::S3, Cloud::Google, Cloud::Azure].iter().any(has_prefix) {
            let flaw = Place::Job.flaw(format!("{} cannot be in `object-store.variables`", quoted(&entry.key)));
            return Err(flaw.hint("a name is in upper case, and starts with `AWS_`, `GOOGLE_` or `AZURE_`"));
        }
        settings.variables.insert(entry.key.to_string(), value(&entry.key, entry)?);
    }
    for (key, variable) in S3_KEYS {
        if let Some(node) = table.get(key) {
            settings.variables.insert(variable.to_owned(), value(variable, node)?);
        }
    }
    table.update("anonymous", &mut settings.anonymous, Node::boolean)?;
    table.update("instance-credentials", &mut settings.instance_credentials, Node::boolean)?;
    if settings.anonymous {
        table.forbid(&["access-key-id", "secret-access-key", "session-token"], "beside `anonymous`")?;
    }
    Ok(settings)
}

fn value(variable: &str, node: &Node) -> Checked<Text> {
    let has_login = variable.contains("ENDPOINT") && node.string().is_ok_and(|url| url.contains(['@', '?']));
    if !node.is_table() && (has_login || is_credential_variable(variable)) {
        let flaw = Place::Job.flaw(format!("{} of `object-store` must be a secret", quoted(&node.key)));
        return Err(flaw.hint(
            "write `{ secret = \"VAR\" }` or `{ secret-file = \"PATH\" }`, so that it is never printed or stored",
        ));
    }
    node.text()
}

/// Whether a cloud's variable of this name holds a credential.
pub(super) fn is_credential_variable(name: &str) -> bool {
    ["_KEY", "_SECRET", "_TOKEN", "_KEY_BASE64", "_PROXY_URL"].iter().any(|end| name.ends_with(end))
}
