//! Makes a guest's or a server's text fit to show: bounded, without secrets, and harmless to a terminal.

use crate::is_control;

/// Stands for a guest's text when the job is sensitive.
pub const WITHHELD: &str = "(withheld, because the job is sensitive)";
/// The longest log line.
pub const MAX_LINE_BYTES: usize = 2048;
/// The longest error or panic message, and the longest backtrace.
pub const MAX_MESSAGE_BYTES: usize = 8192;

/// Knows the secrets that one step's guests, or one server, were given.
#[derive(Clone, Default)]
pub struct Scrubber {
    secrets: Vec<String>,
    /// What stands for each, if not `***`.
    mask: Option<&'static str>,
}

impl Scrubber {
    /// For what a server or its client says.
    pub fn of_server(secrets: &[String]) -> Self {
        let mut scrubber = Self { secrets: Vec::new(), mask: Some("<secret>") };
        secrets.iter().for_each(|secret| scrubber.hide(secret));
        scrubber
    }

    /// `text` with spaces for its line breaks, to stand within a message.
    pub fn reason(&self, text: &str) -> String {
        self.message(text).replace('\n', " ")
    }

    /// Hides `secret` as it is, as the config's JSON spells it, and line by line, as a guest would print it.
    pub fn hide(&mut self, secret: &str) {
        let quoted = serde_json::Value::from(secret).to_string();
        let spellings = [secret, &quoted[1..quoted.len() - 1]].into_iter().chain(secret.lines().map(str::trim));
        self.secrets.extend(spellings.filter(|spelling| !spelling.is_empty()).map(String::from));
        self.secrets.sort();
        self.secrets.dedup();
    }

    /// How far past a line's limit a secret that starts within it can reach.
    pub fn overhang_bytes(&self) -> usize {
        self.secrets.iter().map(String::len).max().unwrap_or(0)
    }

    /// `text` as one line.
    pub fn line(&self, text: &str) -> String {
        self.scrub(text, MAX_LINE_BYTES, false)
    }

    /// `text` with its line breaks, as a stack trace needs.
    pub fn message(&self, text: &str) -> String {
        self.scrub(text, MAX_MESSAGE_BYTES, true)
    }

    fn scrub(&self, text: &str, most_bytes: usize, keeps_breaks: bool) -> String {
        let mut shown = String::with_capacity(text.len().min(most_bytes));
        let mut hidden_until = 0;
        for (at, character) in text.char_indices() {
            if at.max(shown.len()) >= most_bytes {
                shown.push('…');
                break;
            }
            // Every position is tried, so that secrets which overlap are both hidden.
            let starting_here = self.secrets.iter().filter(|secret| text[at..].starts_with(secret.as_str()));
            if let Some(length) = starting_here.map(String::len).max() {
                if at >= hidden_until {
                    shown.push_str(self.mask.unwrap_or("***"));
                }
                hidden_until = hidden_until.max(at + length);
            }
            if at < hidden_until {
                continue;
            }
            if is_control(character) && !(keeps_breaks && character == '\n') {
                shown.extend(character.escape_default());
            } else {
                shown.push(character);
            }
        }
        shown
    }
}

#[cfg(test)]
mod tests;
