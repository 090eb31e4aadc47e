//! Puts users' text into messages.

use std::borrow::Cow;

/// A message cuts a longer name or value short.
const MAX_QUOTED_CHARS: usize = 80;

/// Whether a terminal would act on the character, or reorder the text around it.
pub fn is_control(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Escapes the characters that a terminal would act on, and those that change the direction of
/// text. Newlines and tabs stay.
pub fn printable(text: &str) -> Cow<'_, str> {
    escape(text, is_unprintable, char::escape_default)
}

/// As [`printable`], with newlines and tabs escaped too.
pub fn one_line(text: &str) -> Cow<'_, str> {
    escape(text, is_control, char::escape_default)
}

/// JSON in which [`printable`] finds nothing to escape. What JSON itself leaves can stand only inside strings.
pub fn printable_json(json: &str) -> String {
    escape(json, is_unprintable, |character| format!("\\u{:04x}", u32::from(character))).into_owned()
}

fn is_unprintable(character: char) -> bool {
    is_control(character) && !matches!(character, '\n' | '\t')
}

fn escape<T: ToString>(text: &str, is_escaped: impl Fn(char) -> bool, spell: impl Fn(char) -> T) -> Cow<'_, str> {
    if !text.chars().any(&is_escaped) {
        return Cow::Borrowed(text);
    }
    let mut escaped = String::with_capacity(text.len() + 8);
    for character in text.chars() {
        if is_escaped(character) {
            escaped += &spell(character).to_string();
        } else {
            escaped.push(character);
        }
    }
    Cow::Owned(escaped)
}

/// A name or value in backticks, on one line and of bounded length.
pub fn quoted(text: &str) -> String {
    match text.char_indices().nth(MAX_QUOTED_CHARS) {
        Some((end, _)) => format!("`{}...`", one_line(&text[..end])),
        None => format!("`{}`", one_line(text)),
    }
}

/// The first few names, quoted.
pub fn listed<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let mut names = names.into_iter();
    let mut shown: Vec<String> = names.by_ref().take(30).map(quoted).collect();
    shown.extend(names.next().map(|_| "...".to_owned()));
    shown.join(", ")
}

/// The known name that `wrong` is most likely a slip for.
pub fn nearest<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let fold = |name: &str| name.chars().take(MAX_QUOTED_CHARS).flat_map(char::to_lowercase).collect::<String>();
    let wrong = fold(wrong);
    let scored = known.into_iter().map(|name| (strsim::jaro_winkler(&wrong, &fold(name)), name));
    scored.filter(|(score, _)| *score >= 0.8).min_by(|a, b| b.0.total_cmp(&a.0)).map(|(_, name)| name)
}

/// A hint that gives the nearest known name, or else lists the `plural` that there are.
pub fn suggest<'a>(wrong: &str, plural: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<&str> = known.into_iter().collect();
    match nearest(wrong, known.iter().copied()) {
        Some(name) => format!("did you mean {}?", quoted(name)),
        None if known.is_empty() => format!("there are no {plural}"),
        None => format!("the {plural} are {}", listed(known)),
    }
}

/// The first item whose name an earlier one has.
pub fn repeated<'a, T>(items: &'a [T], name: impl Fn(&'a T) -> &'a str) -> Option<&'a T> {
    let mut seen = std::collections::HashSet::new();
    items.iter().find(|item| !seen.insert(name(item)))
}

/// Enough of a hash for a person to tell modules apart.
pub fn short_hash(sha256: &str) -> String {
    sha256.chars().take(12).collect()
}
