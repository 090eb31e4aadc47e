use super::*;

#[test]
fn every_type_is_read() {
    let line = r#"{"b":true,"i":1e2,"f":"-Infinity","d":1.10,"t":1500,"s":"\u00e9\n","y":"AQ==","j":{"k": [1]}}"#;
    let declared = "b:bool i:int64 f:float64 d:decimal(4,2) t:millis s:string y:bytes j:json absent:int64";
    let row = "true|100|-inf|1.10|@1500000|é\n|\\x01|{\"k\": [1]}|-";
    assert_eq!(Job::with("a.jsonl", format!("{line}\n{line}"), declared).rows(), [row, row]);
}

#[test]
fn a_string_that_would_be_null_in_csv_is_null_unless_it_is_a_value() {
    let text = "{\"v\":\"\"}\n{\"v\":\"NA\"}\n{\"v\":\"n\\/a\"}\n";
    let rows = Job::with("a.jsonl", text, "v:int64 t:timestamp:v b:bool:v s:string:v j:json:v").rows();
    assert_eq!(rows, ["-|-|-||\"\"", "-|-|-|NA|\"NA\"", "-|-|-|n/a|\"n\\/a\""]);
}

#[test]
fn from_leads_into_objects_and_arrays() {
    let text = "{\"p\":{\"mag\":1.5,\"at\":[7,8]},\"a.b\":1}\n{\"p\":null}\n{\"p\":3}\n";
    let output = Job::with("a.jsonl", text, "mag:float64:p.mag lat:int64:p.at.1 a.b:int64").read().unwrap();
    assert_eq!(output.rows, ["1.5|8|1", "-|-|-"]);
    output.assert_rejects(&[("a.jsonl:3", "\"p\" is not an object")]);
    assert_eq!(Job::with("a.jsonl", text, "p:json mag:float64:p.mag").rows()[1..], ["-|-", "3|-"]);
}

#[test]
fn a_bad_record_costs_only_itself() {
    let deep = format!("{{\"x\":{}", "[".repeat(100_000));
    let bad = [
        (r#"{"n":1.5}"#, "whole number"),
        (r#"{"n":01}"#, "not valid JSON"),
        (r#"{"n":99999999999999999999}"#, "range"),
        (r#"{"n":1,"n":2}"#, "twice"),
        (r#"{"n":1}{"n":2}"#, "not valid JSON"),
        (r#"{"n":[1]}"#, "json"),
        (r#"{"n":1,}"#, "not valid JSON"),
        ("[1]", "not a JSON object"),
        (&deep, "200 levels"),
    ];
    for (line, words) in bad {
        let output = Job::with("a.jsonl", format!("{{\"n\":1}}\n{line}\n{{\"n\":2}}"), "n:int64").read().unwrap();
        assert_eq!(output.rows, ["1", "2"]);
        output.assert_rejects(&[("a.jsonl:2", words)]);
        assert_eq!(output.rejects[0].raw.as_deref(), Some(line.as_bytes()));
    }
}

#[test]
fn one_json_document_is_refused_as_such() {
    for (text, words) in
        [("[\n{}\n]", "one JSON array"), (" [{\"n\":1}]", "one JSON array"), ("{\n\"n\":1}", "indented")]
    {
        assert_fault(Job::with("a.json", text, "n:int64").check(), FaultKind::Refused, words);
    }
}

#[test]
fn the_last_records_shape_never_changes_a_result() {
    let model = br#"{"a":12,"skip":-30,"o":{"s":"x\ty","f":2.5},"a_rather_long_key_name":[1],"t":100}"#;
    let mut random = fastrand::Rng::with_seed(3);
    let (mut after_model, mut after_other) = (Vec::new(), Vec::new());
    for _ in 0..4000 {
        let mut line = model.to_vec();
        let (at, byte) = (random.usize(..line.len()), *random.choice(b"019-.e\"\\{}[],: an\xff").unwrap());
        line.splice(at..at + random.usize(..2), random.bool().then_some(byte));
        after_model.extend([&model[..], b"\n", &line, b"\n"].concat());
        after_other.extend([b" ", &model[..], b"\n", &line, b"\n"].concat());
    }
    let read = |text| Job::with("a.jsonl", text, "a:int64 s:string:o.s f:float64:o.f t:millis").read().unwrap();
    let (by_shape, by_walking) = (read(after_model), read(after_other));
    assert!(by_shape.rows.len() > 4500 && by_shape.rejects.len() > 500);
    assert_eq!(by_shape, by_walking);
}

fn debezium(lines: &[&str]) -> Job {
    let mut job = Job::with("a", lines.join("\n"), "id:int64");
    job.file.format = Some(Format::DEBEZIUM_JSON);
    job
}

#[test]
fn debezium_events_become_changes() {
    let job = debezium(&[
        r#"{"before":null,"after":{"id":1},"op":"c"}"#,
        r#"{"schema":{"type":"struct"},"payload":{"op":"r","after":{"id":2}}}"#,
        r#"{"before":{"id":1},"after":{"id":3},"source":{"op":"x"},"op":"u"}"#,
        r#"{"before":{"id":2},"after":null,"op":"d"}"#,
        "null",
        r#"{"schema":null,"payload":null}"#,
    ]);
    assert_eq!(job.rows(), ["insert|1", "insert|2", "update-before|1", "update-after|3", "delete|2"]);
    let mut reader = job.source().unwrap().open("a", None, Waker::noop()).unwrap();
    let mut output = Output::default();
    output.take(&mut *reader, 3).unwrap();
    assert_eq!(output.locations, ["a:1", "a:2", "a:3", "a:3"]);
}

#[test]
fn half_an_update_is_never_given_unless_the_source_upserts() {
    let mut job = debezium(&[
        r#"{"before":null,"after":{"id":1},"op":"u"}"#,
        r#"{"before":{"id":1},"after":{"id":"x"},"op":"u"}"#,
        r#"{"op":"t"}"#,
        r#"{"id":1}"#,
    ]);
    let output = job.read().unwrap();
    assert_eq!(output.rows, [""; 0]);
    output.assert_rejects(&[
        ("a:1", "no `before`"),
        ("a:2", "not a number"),
        ("a:3", "a truncate"),
        ("a:4", "no `op`"),
    ]);
    job.upsert = Some(Default::default());
    assert_eq!(job.read().unwrap().rows, ["update-after|1"]);
}
