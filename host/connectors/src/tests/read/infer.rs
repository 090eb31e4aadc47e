use super::*;

/// Checks the proposal, and that it reads the file without a reject.
#[track_caller]
fn assert_infers(name: &str, format: Option<Format>, content: impl AsRef<[u8]>, expected: &str) {
    let mut job = Job::with(name, content, "");
    job.file.format = format;
    job.columns = crate::files::infer_columns(&job.folder.path().join(name), format, &job.file.options).unwrap();
    assert_eq!(job.columns, columns(expected));
    assert!(!job.rows().is_empty());
}

#[test]
fn csv_types_lose_nothing() {
    let text = "Title\n\
        n;zip;real;huge;yes;at;nanos;day;phone;none\n\
        1;007;1.5;12345678901234567890;true;2024-01-31;2024-01-31T00:00:00.000000001Z;01/02/2024;+49;\n\
        NA;12;0.20000000298023224;1;FALSE;2024-01-31 09:30:00;;03/04/2024;+50;\n";
    let expected = "n:int64 zip:string real:float64 huge:decimal(38,0) yes:bool at:timestamp nanos:string day:string \
        phone:string none:string";
    assert_infers("a.csv.gz", None, gzip(text), expected);
}

#[test]
fn a_record_is_never_taken_for_the_header() {
    assert_infers("a.csv", None, "name,city\nann,rome,\nbob,oslo,\n", "name:string city:string");
    assert_infers("a.csv", None, "Title\nname,note\nann,\nbob,\n", "name:string note:string");
    assert_infers("a.csv", None, "s\na;b\nc;d\ne;f\n", "s:string");
    assert_infers("a.csv", None, "s\n1|2\n3|4\n", "s:string");
}

#[test]
fn padding_and_quoted_nulls_leave_a_column_of_numbers() {
    assert_infers("a.csv", None, "\"s\",\"n\"\n\"a\", 1\n\"b\",\"\"\n", "s:string n:int64");
}

#[test]
fn a_column_of_only_dates_is_a_date() {
    assert_infers(
        "a.csv",
        None,
        "day,at\n2024-01-31,2024-01-31\n1 Feb 2024,2024-02-01 00:00\n",
        "day:date at:timestamp",
    );
}

#[test]
fn what_is_too_deep_or_too_wide_is_json() {
    let deep = format!(r#"{{"a":{}1{}}}"#, "[".repeat(17), "]".repeat(17));
    assert_infers("a.jsonl", None, deep, &format!("a:{}json{}", "list<".repeat(16), ">".repeat(16)));
    let keys = Vec::from_iter((0..101).map(|key| format!(r#""{key}":1"#))).join(",");
    let text = format!(r#"{{"a":[{{{keys}}}],"empty":{{}},"unnamed":{{"":1}}}}"#);
    assert_infers("a.jsonl", None, text, "a:list<json> empty:json unnamed:json");
}

#[test]
fn arrays_and_objects_are_lists_and_structs_unless_they_are_mixed() {
    let text = r#"{"id":"12","p":{"mag":1,"on":["2024-01-31"]},"tags":[1],"mixed":1,"o":{"a.b":1},"none":[],"both":[]}
        {"p":{"mag":2.5},"mixed":"x","f":"NaN","items":[{"a":1},{"b":[1,"x"]}],"both":{"k":1}}
        {"p":null,"f":1}"#;
    let expected = r#"id:string p:struct<mag:float64,on:list<date>> tags:list<int64> mixed:json o:struct<"a.b":int64>
        none:list<json> both:json f:float64 items:list<struct<a:int64,b:list<json>>>"#;
    assert_infers("a.jsonl", None, text, expected);
    assert_infers("a", Some(Format::DEBEZIUM_JSON), r#"{"op":"c","before":null,"after":{"id":1}}"#, "id:int64");
}

#[test]
fn parquet_and_lines_state_their_own_types() {
    let expected = "Small:int64 big:decimal(20,0) real:float64 money:decimal(5,2) at:timestamp day:date word:string \
        nest:struct<x:int64> list:list<int64>";
    assert_infers("a.parquet", None, super::parquet::sample(), expected);
    assert_infers("a.log", None, b"a\n\xff\n", "line:bytes");
}
