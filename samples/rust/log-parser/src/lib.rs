//! Parses web server access logs, in the common or the combined format, from the column `line`.
//!
//! Each line becomes a row of its parts, and one that does not parse is an error.

use regex::{CaptureLocations, Regex};
use wasmill_sdk::prelude::*;

/// Its classes are spelt out in ASCII, which keeps Unicode tables out of the module.
const ACCESS_LINE: &str = r#"(?x)
    ^([^\x20]+) \x20 [^\x20]+ \x20 ([^\x20]+) \x20 \[([^\]]+)\]
    \x20 "([A-Z]+) \x20 ((?:[^\x20"\\]|\\.)+) (?:\x20[^"]*)?"
    \x20 ([0-9]{3}) \x20 ([0-9]+|-)
    (?:\x20 "((?:[^"\\]|\\.)*)" \x20 "((?:[^"\\]|\\.)*)")?
    (?:\x20|$)"#;

struct LogParser {
    pattern: Regex,
    /// Kept between rows, so that matching allocates nothing.
    groups: CaptureLocations,
}

#[derive(Row)]
struct Line<'a> {
    line: &'a str,
}

#[derive(Row, Debug, PartialEq)]
struct Request<'a> {
    client: &'a str,
    user: Option<&'a str>,
    time: Timestamp,
    method: &'a str,
    path: &'a str,
    status: i64,
    bytes: Option<i64>,
    referer: Option<&'a str>,
    agent: Option<&'a str>,
}

impl Operator for LogParser {
    type In<'a> = Line<'a>;
    type Out<'a> = Request<'a>;
    type State = ();

    fn new(setup: &mut Setup) -> Result<Self> {
        setup.output(OutputOptions::new().keeps(Keeps::Nothing));
        let pattern = Regex::new(ACCESS_LINE)?;
        Ok(Self { groups: pattern.capture_locations(), pattern })
    }

    fn process(&mut self, Line { line }: Line, _: &mut (), cx: &mut Context<Self>) -> Result {
        self.pattern
            .captures_read(&mut self.groups, line)
            .ok_or("the line is not in the common or combined log format")?;
        let group = |index| self.groups.get(index).map_or("-", |(start, end)| &line[start..end]);
        let optional = |index| Some(group(index)).filter(|&text| text != "-");
        let time = chrono::DateTime::parse_from_str(group(3), "%d/%b/%Y:%H:%M:%S %z");
        cx.emit(Request {
            client: group(1),
            user: optional(2),
            time: Timestamp(
                time.map_err(|error| format!("the line's time is unreadable: {error}"))?.timestamp_micros(),
            ),
            method: group(4),
            path: group(5),
            status: group(6).parse()?,
            bytes: optional(7).map(str::parse).transpose().map_err(|_| "the line's size overflows int64")?,
            referer: optional(8),
            agent: optional(9),
        });
        Ok(())
    }
}

export!(LogParser);

#[cfg(test)]
mod tests;
