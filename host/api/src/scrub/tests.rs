use crate::*;

fn hiding(secrets: &[&str]) -> Scrubber {
    let mut scrubber = Scrubber::default();
    secrets.iter().for_each(|secret| scrubber.hide(secret));
    scrubber
}

#[test]
fn secrets_that_overlap_are_hidden_whole() {
    assert_eq!(hiding(&["abcd", "cdef", "b", ""]).line("<abcdef> <cdef>"), "<***> <***>");
}

#[test]
fn a_secret_is_hidden_as_json_and_line_by_line() {
    let scrubber = hiding(&["top \"half\"\nbottom"]);
    assert_eq!(scrubber.line(r#"{"key":"top \"half\"\nbottom"}"#), r#"{"key":"***"}"#);
    assert_eq!(scrubber.line("then bottom"), "then ***");
}

#[test]
fn only_a_message_keeps_line_breaks() {
    let text = "é\n\r\u{9b}";
    assert_eq!([hiding(&[]).line(text), hiding(&[]).message(text)], [r"é\n\r\u{9b}", "é\n\\r\\u{9b}"]);
}

#[test]
fn escapes_count_towards_the_length() {
    let line = hiding(&[]).line(&"\n".repeat(MAX_LINE_BYTES));
    assert_eq!(line, r"\n".repeat(MAX_LINE_BYTES / 2) + "…");
}
