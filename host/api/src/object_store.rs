//! Object stores: their URLs, and how a job reaches them.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::Text;

/// The `[object-store]` table.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct ObjectStoreSettings {
    /// What stands in for the clouds' environment variables, by their names.
    pub variables: BTreeMap<String, Text>,
    /// Requests carry no credentials.
    pub anonymous: bool,
    /// The machine's metadata address may be asked for credentials.
    pub instance_credentials: bool,
}

/// Whose protocol an object store speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cloud {
    /// Amazon S3, and the many that imitate it.
    S3,
    /// Google Cloud Storage.
    Google,
    /// Azure Blob Storage.
    Azure,
}

impl Cloud {
    /// How the names of its environment variables start.
    pub fn variable_prefix(self) -> &'static str {
        match self {
            Self::S3 => "AWS_",
            Self::Google => "GOOGLE_",
            Self::Azure => "AZURE_",
        }
    }
}

/// A place in an object store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ObjectUrl<'a> {
    /// By the scheme.
    pub cloud: Cloud,
    /// The scheme and the bucket, as `s3://bucket`.
    pub root: &'a str,
    /// What follows, without a `/` at either end. It is taken as written, without percent-decoding.
    pub key: &'a str,
}

impl<'a> ObjectUrl<'a> {
    /// Whether `text` starts as any URL does, and so is not meant as a path.
    pub fn is_url(text: &str) -> bool {
        text.split_once("://").is_some_and(|(scheme, _)| !scheme.contains('/'))
    }

    /// An error says what a URL must be, and quotes none of this one.
    pub fn parse(text: &'a str) -> Result<Self, &'static str> {
        let (scheme, rest) = text.split_once("://").unwrap_or_default();
        let cloud = match scheme {
            "s3" | "s3a" => Cloud::S3,
            "gs" => Cloud::Google,
            "az" | "abfs" | "abfss" => Cloud::Azure,
            _ => return Err("a path, or a URL that starts with `s3://`, `gs://` or `az://`"),
        };
        let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
        let is_allowed = |byte: u8| {
            byte.is_ascii_alphanumeric() || b".-_".contains(&byte) || (byte == b'@' && cloud == Cloud::Azure)
        };
        if !bucket.starts_with(|first: char| first.is_ascii_alphanumeric()) || !bucket.bytes().all(is_allowed) {
            return Err(
                "a URL that names a bucket, as `s3://bucket/prefix`; servers and keys go under `[object-store]`",
            );
        }
        let key = key.strip_suffix('/').unwrap_or(key);
        let has_odd_part = !key.is_empty() && key.split('/').any(|part| matches!(part, "" | "." | ".."));
        if has_odd_part || key.contains(char::is_control) || key.len() > 1024 {
            return Err("a URL whose key has at most 1024 bytes, and no control character, `//`, `.` or `..`");
        }
        Ok(Self { cloud, root: &text[..scheme.len() + "://".len() + bucket.len()], key })
    }
}
