use wasmill_formats::csv::cells::Cells;
use wasmill_formats::{QuotedEmpty, Quotes};

use super::*;

const CLEAN: &str = "city,dep_delay,rate\nKöln,12,1.5\nOslo,NA,\n";
const DECLARED: &str = "city:string dep_delay:int64 rate:float64";

#[test]
fn files_as_people_save_them_give_the_same_rows() {
    let text = [
        CLEAN.to_owned(),
        format!("\u{feff}{CLEAN}"),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace(',', ";"),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', "|"),
        CLEAN.replace(',', " , "),
        CLEAN.replace('\n', ",\n"),
        CLEAN.replace('\n', "\n\n  \n,\n"),
        CLEAN.replace('\n', "\r\r\n"),
        CLEAN.replace("5\n", "5,\n").replace("NA,", "NA,,"),
        CLEAN.replace("Oslo", "city,dep_delay,rate\nOslo"),
        CLEAN.replace("Oslo", "\u{feff}city,dep_delay,rate\r\nOslo"),
        CLEAN.replace("city,dep_delay,rate", "CITY ,Dep Delay,\"Rate\""),
        CLEAN.replace("12", "1.2E+01"),
        CLEAN.trim_end().to_owned(),
        format!("sep=:\n{}", CLEAN.replace(',', ":")),
        format!("Delays,,\n,,\n{CLEAN}"),
        format!("The \"big\" report; 2024\n\n{CLEAN}"),
        format!("# Exported: today\n# By: a, b\n{CLEAN}"),
        "\"city\",\"dep_delay\",\"rate\"\n\"Köln\", \"12\",\"1.5\"\n\"Oslo\",\"NA\",\"\"\n".to_owned(),
        "rate,more,dep_delay,city\n1.5,x,12,Köln\nnull,y,n/a,Oslo\n".to_owned(),
    ];
    let marked = format!("\u{feff}{CLEAN}");
    let stored = [
        utf16(&marked, u16::to_le_bytes),
        utf16(&marked, u16::to_be_bytes),
        utf16(CLEAN, u16::to_le_bytes),
        gzip(utf16(&marked, u16::to_le_bytes)),
        [gzip(&CLEAN[..9]), gzip(&CLEAN[9..])].concat(),
        [zstd(&CLEAN[..9]), zstd(&CLEAN[9..])].concat(),
    ];
    for content in text.map(String::into_bytes).into_iter().chain(stored) {
        let shown = content.escape_ascii();
        assert_eq!(Job::with("a.CSV", &content, DECLARED).rows(), ["Köln|12|1.5", "Oslo|-|-"], "{shown}");
        assert_eq!(Job::with("a.csv", &content, "dep_delay:int64").rows(), ["12", "-"], "{shown}");
        assert_eq!(Job::with("a.csv", &content, "").rows().len(), 2, "{shown}");
    }
}

#[test]
fn quotes_keep_padding_line_breaks_and_the_empty_string() {
    let output =
        Job::with("a.csv", "a,b\n\" x,\r\n\"\"y\"\"\",5\" nail\n\"\",NA\n,z", "a:string b:string").read().unwrap();
    assert_eq!(output.rows, [" x,\r\n\"y\"|5\" nail", "|NA", "-|z"]);
    assert_eq!(output.locations, ["a.csv:2", "a.csv:4", "a.csv:5"]);
}

#[test]
fn two_quotes_are_null_only_where_the_file_has_no_other_null() {
    for (text, expected) in [
        ("\"n\",\"s\"\n1,\"\"\n2,\n", ["", "-"]),
        ("\"t\",\"s\"\n\"x\",\"\"\n,\n", ["", "-"]),
        ("\"s\"\n\"\"\n\n", ["", "-"]),
        ("\"n\",\"s\"\n\"1\",\"\"\n\"2\",\"z\"\n", ["-", "z"]),
        ("s\r\n\"\"\r\nz\r\n", ["-", "z"]),
    ] {
        let mut job = Job::with("a.csv", text, "s:string");
        assert_eq!(job.rows(), expected, "{text}");
        for (stated, first) in [(QuotedEmpty::Null, "-"), (QuotedEmpty::String, "")] {
            job.file.options.quoted_empty = Some(stated);
            assert_eq!(job.rows(), [first, expected[1]], "{text}");
        }
    }
}

#[test]
fn padding_and_rows_of_nulls_are_data_unless_they_are_trimmed() {
    for delimiter in [",", "\t"] {
        let mut job = Job::with("a.csv", "n,s\n 1 , a\n,\n\n3, \n".replace(',', delimiter), "n:int64 s:string");
        assert_eq!(job.rows(), ["1| a", "-|-", "3| "]);
        job.file.options.trim = Some(true);
        assert_eq!(job.rows(), ["1|a", "3|-"]);
    }
    let mut padded = Job::with("a.csv", "n, s\n1, a\n", "s:string");
    assert_eq!(padded.rows(), ["a"]);
    padded.file.options.trim = Some(false);
    assert_eq!(padded.rows(), [" a"]);
    assert_eq!(Job::with("a.csv", "s\r\na\r\r\n\r\n \r\ns\r\n", "s:string").rows(), ["a", "-", " ", "s"]);
}

#[test]
fn quotes_of_another_style_name_the_key_that_reads_them() {
    let read = |text: &str, quotes| {
        let mut job = Job::with("a.csv", text, "s:string");
        job.file.options.quotes = quotes;
        job.read().unwrap()
    };
    let bare = "n\ts\n1\t\"Heroes\n2\tplain\n3\t12\"\n4\t\"Weird\" Al\n";
    read(bare, None).assert_rejects(&[("a.csv:2", "quotes = \"none\""), ("a.csv:5", "\"none\"")]);
    assert_eq!(read(bare, Some(Quotes::None)).rows, ["\"Heroes", "plain", "12\"", "\"Weird\" Al"]);
    assert_eq!(read(bare, Some(Quotes::Doubled)).rows, ["Heroes\n2\tplain\n3\t12"]);
    assert_eq!(read("n\ts\n1\t\"two\nlines\"\n", None).rows, ["two\nlines"]);
    assert_eq!(read("n,s\n1,\"Street\nTown, Land\"\n", None).rows, ["Street\nTown, Land"]);

    let spark = [r"n,s", r#"1,"say \"hi\", ok""#, r#"2,"a,\\""#, r"3,c:\d", r#"4,"""#].join("\n");
    read(&spark, None).assert_rejects(&[("a.csv:2", "\"backslash\"")]);
    assert_eq!(read(&spark, Some(Quotes::Backslash)).rows, ["say \"hi\", ok", "a,\\", "c:\\d", ""]);
    read("s\n\"a\\", Some(Quotes::Backslash)).assert_rejects(&[("a.csv:2", "not closed")]);
}

#[test]
fn a_delimiter_may_end_a_record_only_where_most_have_one() {
    let most = Job::with("a.csv", "a,b\nx,y,\nx,,\nx,y,z\n", "a:string b:string").read().unwrap();
    assert_eq!(most.rows, ["x|y", "x|-"]);
    most.assert_rejects(&[("a.csv:4", "more cells")]);
    let few = Job::with("a.csv", "a,b\nSmith, Jo,\nx,y\n", "a:string b:string").read().unwrap();
    few.assert_rejects(&[("a.csv:2", "more cells")]);
}

#[test]
fn a_bad_record_costs_only_itself() {
    let text = "s,n\na,1\nb,x\n\"open,2\nc,3\n\"d\",4\ne\nf,5,6\n\"never closed,7\ng,8\n";
    let output = Job::with("a.csv", text, "s:string n:int64").read().unwrap();
    assert_eq!(output.rows, ["a|1", "c|3", "d|4", "g|8"]);
    output.assert_rejects(&[
        ("a.csv:3", "column \"n\" (int64): \"x\" is not a number"),
        ("a.csv:4", "quote"),
        ("a.csv:7", "only 1 of"),
        ("a.csv:8", "more cells"),
        ("a.csv:9", "quote"),
    ]);
    assert_eq!(output.rejects[1].raw.as_deref(), Some(&b"\"open,2"[..]));
}

#[test]
fn a_record_past_the_limit_is_refused_and_the_rest_is_read() {
    let text = format!("s\n{}\n\"a\n{}", "x".repeat(5 << 20), "b\n".repeat(60));
    let mut job = Job::with("a.csv", text, "s:string");
    job.file.options.max_record_bytes = 100;
    let output = job.read().unwrap();
    assert_eq!(output.rows, ["b"; 60]);
    output.assert_rejects(&[("a.csv:2", "max-record-size"), ("a.csv:3", "not closed within 100 bytes")]);
}

#[test]
fn ambiguous_files_name_the_option_that_settles_them() {
    let mut legacy = Job::with("a.csv", b"s,n\nK\xf6ln,1\n", "s:string");
    legacy.read().unwrap().assert_rejects(&[("a.csv:2", "`encoding`")]);
    legacy.file.options.encoding = Some("windows-1252".to_owned());
    assert_eq!(legacy.rows(), ["Köln"]);
    legacy.file.options.encoding = Some("klingon".to_owned());
    assert_fault(legacy.source(), FaultKind::Refused, "klingon");

    let mut german = Job::with("a.csv", "s;x\na;1.400\nb;2,5\n", "x:float64");
    german.read().unwrap().assert_rejects(&[("a.csv:2", "decimal-mark"), ("a.csv:3", "decimal-mark")]);
    german.file.options.decimal_mark = Some(',');
    assert_eq!(german.rows(), ["1400.0", "2.5"]);
    assert_eq!(Job::with("a.csv", "s;x\na;1.400\nb;2.5\n", "x:float64").rows(), ["1.4", "2.5"]);
}

#[test]
fn a_missing_or_repeated_column_is_refused_by_name() {
    let job = Job::with("a.csv", format!("Title\n{CLEAN}"), "dep_dealy:int64");
    assert_fault(
        job.check(),
        FaultKind::Refused,
        "a.csv: there is no column \"dep_dealy\"; the nearest is \"dep_delay\"",
    );
    assert_fault(job.read(), FaultKind::Lasting, "dep_dealy");
    assert_fault(Job::with("a.csv", "a,b,a\n1,2,3\n", "a:int64").check(), FaultKind::Refused, "columns 1 and 3");
    assert_eq!(Job::with("a.csv", "a,b,a,B\n1,2,3,4\n", "b:int64").rows(), ["2"]);
    assert_fault(Job::with("a.csv", "x,y\nname,1\nb,2\n", "name:string").check(), FaultKind::Refused, "no column");
}

#[test]
fn options_name_the_columns_and_the_nulls() {
    let mut job = Job::with("a.csv", "\u{feff}1;\\N\n2;b\n", "s:string n:int64");
    job.file.options.header = Some(vec!["n".to_owned(), "s".to_owned()]);
    job.file.options.nulls = vec!["\\N".to_owned()];
    assert_eq!(job.rows(), ["-|1", "b|2"]);
}

#[test]
fn a_file_without_records_has_no_rows() {
    for text in ["", "\u{feff}", "\n\n", "a,b", "a,b\r\n"] {
        assert_eq!(Job::with("a.csv", text, "a:int64").rows(), [""; 0]);
    }
}

#[test]
fn cells_agree_with_csv_core_on_what_it_writes() {
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..3000 {
        let mut cell = || (0..random.usize(..12)).map(|_| *random.choice(b"abcdefg-\xac,\"\n\r").unwrap()).collect();
        let written: [Vec<u8>; 3] = [cell(), cell(), cell()];
        let (mut writer, mut text, mut length) = (csv_core::Writer::new(), [0; 128], 0);
        for (index, cell) in written.iter().enumerate() {
            length += writer.field(cell, &mut text[length..]).2;
            length +=
                if index < 2 { writer.delimiter(&mut text[length..]) } else { writer.finish(&mut text[length..]) }.1;
        }
        let (text, mut cells) = (&text[..length], Cells::new(b',', None));
        if !cells.split_unquoted(text) {
            assert_eq!(cells.split(text, true, 3), Ok(length));
        }
        assert_eq!((0..cells.count()).map(|index| cells.get(text, index, false).to_vec()).collect::<Vec<_>>(), written);
    }
}
