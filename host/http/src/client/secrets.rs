//! Keeps credentials out of what a server says.

use percent_encoding::{percent_decode_str, utf8_percent_encode};
use wasmill_api::Scrubber;

use super::template::{ENCODED, UrlTemplate};

/// How much of a server's text a message quotes.
const MAX_QUOTED_CHARS: usize = 300;
/// A shorter part of a secret is a word such as `v1` or `Basic`, whose masking would only garble messages.
const MIN_PART_BYTES: usize = 7;

/// The spellings in which a server may echo what it was sent.
#[derive(Default)]
pub(crate) struct Secrets(Vec<String>);

impl Secrets {
    pub(super) fn hide(&mut self, secret: &str) {
        let spellings = [
            secret.to_owned(),
            secret.replace('/', "\\/"),
            utf8_percent_encode(secret, ENCODED).to_string(),
            percent_decode_str(secret).decode_utf8_lossy().into_owned(),
        ];
        self.0.extend(spellings.into_iter().filter(|spelling| !spelling.is_empty()));
    }

    fn hide_parts(&mut self, secret: &str, marks: &[char]) {
        secret.split(marks).filter(|part| part.len() >= MIN_PART_BYTES).for_each(|part| self.hide(part));
    }

    pub(super) fn hide_header(&mut self, value: &str) {
        self.hide(value);
        value.split_once(' ').into_iter().for_each(|(_scheme, credential)| self.hide(credential));
        self.hide_parts(value, &[' ', ';', ',', '=']);
    }

    /// Any part may be the credential, as the path of a webhook is.
    pub(super) fn hide_url(&mut self, url: &UrlTemplate) {
        self.hide(url.server.password().unwrap_or(url.server.username()));
        self.hide(url.server.host_str().unwrap_or_default());
        for text in url.rest.texts() {
            self.hide_parts(text, &[]);
            self.hide_parts(text, &['/', '?', '&', '=']);
        }
    }

    /// The start of a server's text, fit for a message.
    pub fn quote(&self, text: &str) -> String {
        let shown = Scrubber::of_server(&self.0).reason(text.trim());
        match shown.char_indices().nth(MAX_QUOTED_CHARS) {
            Some((end, _)) => format!("{}…", &shown[..end]),
            None => shown,
        }
    }

    /// An error that quotes some of `body`. It may have cut a secret short, which no mask would then find.
    pub fn about(&self, body: &[u8], error: String) -> String {
        let body = String::from_utf8_lossy(body);
        let is_echoed = |secret: &String| {
            let escaped = serde_json::Value::from(&**secret).to_string();
            body.contains(&**secret) || body.contains(&escaped[1..escaped.len() - 1])
        };
        if self.0.iter().any(is_echoed) {
            return "the answer does not fit `columns`; it is not quoted, because it holds a secret".into();
        }
        error
    }

    /// How much of a body must be read to quote it without cutting a secret.
    pub(super) fn bytes_to_quote(&self) -> usize {
        2 * wasmill_api::MAX_MESSAGE_BYTES + 6 * self.0.iter().map(String::len).max().unwrap_or(0)
    }
}
