use std::time::Duration;

use super::*;

#[test]
fn folders_and_globs_are_read_in_name_order_without_hidden_names() {
    let mut job = Job::new("./in", "line:string");
    for name in
        ["in/b.txt", "in/a=1/z.log", "in/.tmp.txt", "in/_SUCCESS", "in/_old/c.txt", "in/c #1%.txt", "x [1]/d.txt"]
    {
        job.write(name, name);
    }
    assert_eq!(job.rows(), ["in/a=1/z.log", "in/b.txt", "in/c #1%.txt"]);
    assert_eq!(job.source().unwrap().splits(1, &[]).unwrap(), ["in/a=1/z.log", "in/b.txt", "in/c %231%25.txt"]);
    let globs: [(_, &[_]); 4] = [
        ("in/*.txt", &["in/b.txt", "in/c #1%.txt"]),
        ("**/?.log", &["in/a=1/z.log"]),
        ("in/_o*", &["in/_old/c.txt"]),
        ("x [1]/*", &["x [1]/d.txt"]),
    ];
    for (path, expected) in globs {
        job.file.path = Text::Plain(path.to_owned());
        assert_eq!(job.rows(), expected);
    }
}

#[test]
fn a_source_with_nothing_it_can_read_is_refused() {
    assert_fault(Job::new("*.csv", "").check(), FaultKind::Refused, "no file matches");
    assert_fault(Job::with("a.dat", "x", "").check(), FaultKind::Refused, "set `format`");
    assert_fault(Job::with("a.txt", "x", "n:int64").check(), FaultKind::Refused, "one column");
    assert_fault(Job::with("a.csv", b"PK\x03\x04", "").check(), FaultKind::Refused, "workbook");
}

#[cfg(unix)]
#[test]
fn a_circle_of_links_is_refused() {
    let job = Job::new("in", "");
    job.write("in/a.csv", "");
    std::os::unix::fs::symlink(".", job.folder.path().join("in/again")).unwrap();
    assert_fault(job.check(), FaultKind::Refused, "circle");
}

#[test]
fn a_secret_path_is_never_shown() {
    let mut job = Job::new("", "n:int64");
    job.file.path = Text::Secret { secret: "WHERE".to_owned() };
    let mut shown = vec![job.check().unwrap_err().message];
    job.write("hidden-place", "n\nx\n1\n");
    shown.push(job.check().unwrap_err().message);
    job.file.format = Some(Format::CSV);
    let output = job.read().unwrap();
    assert_eq!(output.rows, ["1"]);
    shown.extend([format!("{output:?}"), job.source().unwrap().splits(1, &[]).unwrap().concat()]);
    assert!(shown.iter().all(|text| text.contains("<secret WHERE>") && !text.contains("hidden")), "{shown:?}");
}

#[test]
fn lines_keep_their_bytes() {
    assert_eq!(Job::with("a.log", b" a \r\n\n\xff\n", "line:bytes").rows(), [" a ", "\\xff"]);
    Job::with("a.log", b"a\n\xff\n", "line:string").read().unwrap().assert_rejects(&[("a.log:2", "encoding")]);
}

#[test]
fn a_compressed_file_that_is_cut_short_is_a_lasting_fault() {
    let text: String = (0..200).map(|n| format!("{n}\n")).collect();
    for whole in [gzip(&text), zstd(&text)] {
        for length in (4..whole.len()).rev().step_by(7) {
            assert_fault(Job::with("a.txt", &whole[..length], "line:string").read(), FaultKind::Lasting, "cut short");
        }
    }
}

#[test]
fn parts_give_each_record_once_with_its_line() {
    let mut job = messy_job(Format::JSONL, messy(Format::JSONL, &mut fastrand::Rng::with_seed(4)));
    let whole = job.read().unwrap();
    for bytes in [1, 2, 3, 7, 16, 50, 333] {
        job.file.split_bytes = Some(bytes);
        assert!(job.source().unwrap().splits(1, &[]).unwrap().len() > 1);
        assert_eq!(job.read().unwrap(), whole, "{bytes}");
    }
}

#[test]
fn a_division_in_use_is_kept_and_some_files_are_never_divided() {
    let mut job = Job::new(".", "");
    job.write("a.csv", "n\n1\n2\n3\n");
    job.write("b.txt", "1\n2\n3\n4\n");
    job.write("c.txt", gzip("1\n2\n3\n4\n"));
    job.file.split_bytes = Some(4);
    let splits = |known: &str| job.resumed(known, &[], false).unwrap().splits(1, &[]).unwrap();
    assert_eq!(splits("gone.txt"), ["a.csv", "b.txt#0/2x4", "b.txt#1/2x4", "c.txt"]);
    assert_eq!(splits("b.txt#1/2x6"), ["a.csv", "b.txt#0/2x6", "b.txt#1/2x6", "c.txt"]);
    assert_eq!(splits("b.txt"), ["a.csv", "b.txt", "c.txt"]);
}

#[test]
fn a_lookup_file_is_given_again_once_a_change_has_settled() {
    let mut job = Job::with("a.csv", "n\n1\n", "n:int64");
    job.file.reload = Some(Duration::ZERO);
    let source = job.source().unwrap();
    let look = |reader: &mut Box<dyn SplitReader>| match reader.read(1).unwrap() {
        Read::Table(batch, _) => render(&batch).join(","),
        Read::Pending(Some(_)) => "pending".to_owned(),
        other => panic!("{other:?}"),
    };
    let mut reader = source.open("a.csv", None, Waker::noop()).unwrap();
    assert_eq!([look(&mut reader), look(&mut reader)], ["1", "pending"]);
    job.write("a.csv", "n\n2");
    assert_eq!(look(&mut reader), "pending");
    job.write("a.csv", "n\n22\n3\n");
    assert_eq!([look(&mut reader), look(&mut reader), look(&mut reader)], ["pending", "22,3", "pending"]);
    std::fs::remove_file(job.folder.path().join("a.csv")).unwrap();
    assert_eq!([look(&mut reader), look(&mut reader)], ["pending"; 2]);
    job.write("a.csv", "n\n22\n3\n");
    assert_eq!([look(&mut reader), look(&mut reader)], ["pending"; 2]);
    assert_eq!(look(&mut source.open("a.csv", Some(&reader.position()), Waker::noop()).unwrap()), "22,3");

    std::fs::File::create(job.folder.path().join("a.csv")).unwrap().set_len(129 << 20).unwrap();
    assert_fault(reader.read(1), FaultKind::Lasting, "128 MiB");
}

#[test]
fn damaged_text_never_panics() {
    let mut random = fastrand::Rng::with_seed(5);
    for round in 0..600 {
        let format = [Format::CSV, Format::JSONL, Format::DEBEZIUM_JSON][round % 3];
        let text = messy(format, &mut random);
        let mut bytes =
            [text.clone().into_bytes(), gzip(&text), zstd(&text), utf16(&text, u16::to_le_bytes)][round % 4].clone();
        for _ in 0..random.usize(1..8) {
            let at = random.usize(..bytes.len());
            bytes[at] = if random.bool() { random.u8(..) } else { *random.choice(b"\",\n\r{}\\").unwrap() };
        }
        let job = messy_job(format, bytes);
        assert!(job.read().err().is_none_or(|fault| fault.kind == FaultKind::Lasting));
        let inferred = crate::files::infer_columns(&job.folder.path().join("stdin"), Some(format), &job.file.options);
        assert!(inferred.err().is_none_or(|fault| fault.kind == FaultKind::Refused));
    }
}
