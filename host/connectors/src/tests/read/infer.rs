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
fn nested_fields_get_a_flat_name_and_from() {
    let text = r#"{"id":"12","p":{"mag":1,"at":"2024-01-31T00:00:00Z"},"p_mag":true,"tags":[1],"mixed":1,"o":{"a.b":1}}
        {"p":{"mag":2.5},"mixed":"x","f":"NaN"}
        {"p":null,"f":1}"#;
    let expected =
        "id:string p_mag_:float64:p.mag p_at:timestamp:p.at p_mag:bool tags:json mixed:json o:json f:float64";
    assert_infers("a.jsonl", None, text, expected);
    assert_infers("a", Some(Format::DEBEZIUM_JSON), r#"{"op":"c","before":null,"after":{"id":1}}"#, "id:int64");
}

#[test]
fn parquet_and_lines_state_their_own_types() {
    let expected = "Small:int64 big:decimal(20,0) real:float64 money:decimal(5,2) at:timestamp day:timestamp word:string \
        nest_x:int64:nest.x list:json";
    assert_infers("a.parquet", None, super::parquet::sample(), expected);
    assert_infers("a.log", None, b"a\n\xff\n", "line:bytes");
}
