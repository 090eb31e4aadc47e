//! Reads `[object-store]`, and the URLs that may stand for paths.
//!
//! A flaw in what may hold a credential has no line, which would show it.

use wasmill_api::config::{Checked, Node, Place};
use wasmill_api::{Cloud, ObjectStoreSettings, Text, is_credential_variable, quoted};

use super::keys;

const MAX_VARIABLES: usize = 64;

/// The keys that stand for a variable.
const S3_KEYS: [(&str, &str); 5] = [
    ("endpoint", "AWS_ENDPOINT_URL_S3"),
    ("region", "AWS_REGION"),
    ("access-key-id", "AWS_ACCESS_KEY_ID"),
    ("secret-access-key", "AWS_SECRET_ACCESS_KEY"),
    ("session-token", "AWS_SESSION_TOKEN"),
];

pub(super) fn read(node: &Node) -> Checked<ObjectStoreSettings> {
    let table = node.table(&[keys::OBJECT_STORE])?;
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
