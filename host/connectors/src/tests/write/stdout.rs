use std::io::{self, Write};
use std::sync::Arc;

use arrow_array::BinaryArray;
use wasmill_api::change;
use wasmill_formats::SinkSchema;

use super::*;
use crate::stdio::is_closed_pipe;
use crate::stdio::stdout::Stdout;

fn printing(format: Format, column_type: ColumnType, terminal: bool, out: impl Write + Send + 'static) -> Stdout {
    let connector = SinkConnector::new("stdout", crate::stdio::StdoutSink { format }, |it| it);
    let spec = SinkSpec { connector, delivery: Delivery::AtLeastOnce, change_column: None };
    let step = SinkStep { name: "out", spec: &spec, schema: &[Field::new("v", column_type)], changes: Changes::Upsert };
    Stdout::new(SinkSchema::new(step, format).unwrap(), terminal, Box::new(out), wasmill_api::Helpers::new(2)).unwrap()
}

fn printed(format: Format, column_type: ColumnType, terminal: bool, drive: impl FnOnce(&Stdout)) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    let sink = printing(format, column_type, terminal, io::BufWriter::new(file.reopen().unwrap()));
    drive(&sink);
    fs::read_to_string(file.path()).unwrap()
}

#[test]
fn subtasks_print_whole_lines_at_once_under_one_header() {
    let text = printed(Format::CSV, ColumnType::Int64, false, |sink| {
        std::thread::scope(|scope| {
            for subtask in 0..3 {
                let mut writer = sink.writer(RUN, subtask as usize, 1).unwrap();
                scope.spawn(move || writer.write(&numbers(subtask * 30_000..(subtask + 1) * 30_000)).unwrap());
            }
        });
    });
    let mut rows: Vec<i64> = text.strip_prefix("v\n").unwrap().lines().map(|line| line.parse().unwrap()).collect();
    rows.sort();
    assert!(rows.into_iter().eq(0..90_000));
}

#[test]
fn only_a_terminal_gets_control_characters_escaped() {
    let drive = |sink: &Stdout| {
        sink.writer(RUN, 0, 1).unwrap().write(&strings(&[Some("\x1b[2J\u{9b}é\ta\nb"), Some("c")])).unwrap();
    };
    assert_eq!(printed(Format::CSV, ColumnType::String, true, drive), "v\n\"\\u001b[2J\\u009bé\ta\\u000ab\"\nc\n");
    assert_eq!(printed(Format::CSV, ColumnType::String, false, drive), "v\n\"\x1b[2J\u{9b}é\ta\nb\"\nc\n");
    let raw = Batch::new(1, vec![Arc::new(BinaryArray::from(vec![&b"a\x9b"[..]]))]);
    let drive = |sink: &Stdout| sink.writer(RUN, 0, 1).unwrap().write(&raw).unwrap();
    assert_eq!(printed(Format::LINES, ColumnType::Bytes, true, drive), "a\\x9b\n");
}

#[test]
fn a_barrier_prints_a_waiting_update_before() {
    let text = printed(Format::DEBEZIUM_JSON, ColumnType::Int64, false, |sink| {
        let mut writer = sink.writer(RUN, 0, 1).unwrap();
        writer.write(&changed(numbers([1]), &[change::UPDATE_BEFORE])).unwrap();
        barrier(&mut *writer, 1, false);
    });
    assert_eq!(text, "{\"before\":{\"v\":1},\"after\":null,\"op\":\"d\"}\n");
}

#[test]
fn a_closed_pipe_can_be_told_from_other_faults() {
    let (reader, pipe) = io::pipe().unwrap();
    drop(reader);
    let sink = printing(Format::JSONL, ColumnType::Int64, false, pipe);
    let fault = sink.writer(RUN, 0, 1).unwrap().write(&numbers([1])).unwrap_err();
    assert_eq!(fault.kind, FaultKind::Lasting);
    assert!(is_closed_pipe(&fault.within("sink out")));

    let full = printing(Format::JSONL, ColumnType::Int64, false, io::Cursor::new([0; 4]));
    assert!(!is_closed_pipe(&full.writer(RUN, 0, 1).unwrap().write(&numbers([1])).unwrap_err()));
}
