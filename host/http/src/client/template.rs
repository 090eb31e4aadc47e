//! URLs and headers with `{column}` places, in which a value stays a value.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use reqwest::header::HeaderValue;
use url::Url;
use wasmill_api::{display_size, quoted};

/// A server may close the connection on a longer head, which would pass for an outage.
const MAX_FILLED_BYTES: usize = 8 << 10;
/// All but the characters that mean nothing in any part of a URL.
pub(super) const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Appends a row's value of the column with this name, unless it is null.
pub(crate) type Values<'a> = &'a dyn Fn(&str, &mut Vec<u8>) -> bool;

/// Why a row makes no request.
#[derive(Debug, PartialEq)]
pub(crate) enum Unfit {
    /// This column is null.
    Null(String),
    Bad(String),
}

#[derive(Debug, Default)]
pub(super) struct Template {
    /// Each place's column, after the text before it.
    places: Vec<(String, String)>,
    tail: String,
}

impl Template {
    /// A doubled brace stands for one. An error says what the text must be.
    pub fn parse(mut text: &str) -> Result<Self, &'static str> {
        let mut template = Self::default();
        while let Some(at) = text.find(['{', '}']) {
            template.tail += &text[..at];
            let (brace, rest) = text[at..].split_at(1);
            text = match (rest.strip_prefix(brace), rest.split_once('}')) {
                (Some(rest), _) => {
                    template.tail += brace;
                    rest
                }
                (_, Some((column, rest))) if brace == "{" && !column.is_empty() && !column.contains('{') => {
                    template.places.push((std::mem::take(&mut template.tail), column.to_owned()));
                    rest
                }
                _ => return Err("text with a column's name in each pair of braces; double a brace to mean itself"),
            };
        }
        template.tail += text;
        Ok(template)
    }

    pub fn literal(text: &str) -> Self {
        Self { places: Vec::new(), tail: text.to_owned() }
    }

    pub fn columns(&self) -> impl Iterator<Item = &str> {
        self.places.iter().map(|(_, column)| &**column)
    }

    /// All that is not a place.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.places.iter().map(|(text, _)| &**text).chain([&*self.tail])
    }

    pub fn header(&self, name: &str, values: Values<'_>) -> Result<HeaderValue, Unfit> {
        let mut filled = Vec::new();
        for (text, column) in &self.places {
            filled.extend_from_slice(text.as_bytes());
            if !values(column, &mut filled) {
                return Err(Unfit::Null(column.clone()));
            }
        }
        filled.extend_from_slice(self.tail.as_bytes());
        let bad = |why: &str| Unfit::Bad(format!("the header {} {why}", quoted(name)));
        if !self.places.is_empty() && filled.len() > MAX_FILLED_BYTES {
            return Err(bad(&too_long()));
        }
        // A server would drop it, and so answer for another value.
        if filled.trim_ascii().len() < filled.len() {
            return Err(bad("would start or end with white space"));
        }
        HeaderValue::from_bytes(&filled).map_err(|_| bad("would hold a control character"))
    }
}

fn too_long() -> String {
    format!("would be longer than {}", display_size(MAX_FILLED_BYTES as u64))
}

#[derive(Debug)]
pub(super) struct UrlTemplate {
    /// The scheme, login, host and port.
    pub server: Url,
    /// The scheme, host and port.
    pub origin: String,
    /// The path and query.
    pub rest: Template,
}

impl UrlTemplate {
    /// An error says what the text must be, and quotes none of it.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        const NO_URL: &str = "a URL that starts with http:// or https:// and a host";
        let (scheme, after) = text.split_once("://").ok_or(NO_URL)?;
        let (server, rest) = text.split_at(scheme.len() + 3 + after.find(['/', '?']).unwrap_or(after.len()));
        if server.contains(['{', '}']) {
            return Err("a URL whose scheme, host and port are no column");
        }
        if text.contains(|character: char| character.is_control() || matches!(character, '#' | '\\')) {
            return Err("a URL without `#`, `\\` and control characters; percent-encode them");
        }
        let server = Url::parse(server).ok().filter(|url| matches!(url.scheme(), "http" | "https")).ok_or(NO_URL)?;
        Ok(Self { origin: server.origin().ascii_serialization(), server, rest: Template::parse(rest)? })
    }

    pub fn fill(&self, values: Values<'_>) -> Result<Url, Unfit> {
        let (mut url, mut value, mut starts) = (self.origin.clone(), Vec::new(), Vec::new());
        for (text, column) in &self.rest.places {
            url += text;
            value.clear();
            if !values(column, &mut value) {
                return Err(Unfit::Null(column.clone()));
            }
            starts.push(url.len());
            url.extend(percent_encode(&value, ENCODED));
        }
        url += &self.rest.tail;
        if url.len() > MAX_FILLED_BYTES {
            return Err(Unfit::Bad(format!("the URL {}", too_long())));
        }
        // No encoding protects these: a server reads `%2e` as a dot.
        let path = url.split('?').next().unwrap_or_default().trim_end_matches(' ');
        for (&start, column) in starts.iter().zip(self.rest.columns()).filter(|(start, _)| **start <= path.len()) {
            let segment = path[path[..start].rfind('/').map_or(0, |slash| slash + 1)..].split('/').next();
            if ["", ".", "..", "%2e", ".%2e", "%2e.", "%2e%2e"]
                .iter()
                .any(|special| segment.is_some_and(|segment| special.eq_ignore_ascii_case(segment)))
            {
                let column = quoted(column);
                return Err(Unfit::Bad(format!("{column} is empty, `.` or `..`, which would change the URL's path")));
            }
        }
        Url::parse(&url).map_err(|error| Unfit::Bad(format!("the URL is not valid: {error}")))
    }
}
