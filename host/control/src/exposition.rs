//! Prometheus's text format, version 0.0.4.

use std::collections::BTreeMap;
use std::fmt::Write;

pub(crate) const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// The series of one metric. It is a counter if its name ends with `_total`, and otherwise a gauge.
#[derive(Clone, Debug, PartialEq)]
pub struct Family {
    name: &'static str,
    help: &'static str,
    /// By labels, as they are written.
    series: BTreeMap<String, f64>,
}

impl Family {
    /// `name` goes after `wasmill_`. Values that have the same labels are added up.
    pub fn new<'a, const LABELS: usize>(
        name: &'static str,
        help: &'static str,
        labels: [&str; LABELS],
        values: impl IntoIterator<Item = ([&'a str; LABELS], f64)>,
    ) -> Self {
        let mut series = BTreeMap::new();
        for (texts, value) in values {
            let escape = |text: &str| text.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n");
            let pairs: Vec<_> =
                labels.iter().zip(texts).map(|(label, text)| format!("{label}=\"{}\"", escape(text))).collect();
            let written = if pairs.is_empty() { String::new() } else { format!("{{{}}}", pairs.join(",")) };
            *series.entry(written).or_default() += value;
        }
        Self { name, help, series }
    }
}

pub(crate) fn encode(families: &[Family]) -> String {
    let mut text = String::new();
    for Family { name, help, series } in families {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        // Writing to a string cannot fail.
        let _ = writeln!(text, "# HELP wasmill_{name} {help}\n# TYPE wasmill_{name} {kind}");
        for (labels, &value) in series {
            let _ = match value {
                f64::INFINITY => writeln!(text, "wasmill_{name}{labels} +Inf"),
                f64::NEG_INFINITY => writeln!(text, "wasmill_{name}{labels} -Inf"),
                _ => writeln!(text, "wasmill_{name}{labels} {value}"),
            };
        }
    }
    text
}
