use super::*;

#[test]
fn zeros_after_a_gzip_member_are_passed_over() {
    let padded = [gzip("a\n"), vec![0; 100_000], gzip("b\n"), vec![0; 3]].concat();
    assert_eq!(Job::with("a.txt.gz", &padded, "line:string").rows(), ["a", "b"]);
    let more = [&padded[..], b"something else"].concat();
    assert_fault(Job::with("a.txt.gz", more, "line:string").read(), FaultKind::Lasting, "damaged");
}

#[test]
fn zstd_may_have_a_long_window() {
    // The window's byte says 2 GiB, and the one block is stored as it is.
    let frame = [0x28, 0xb5, 0x2f, 0xfd, 0, 21 << 3, 2 << 3 | 1, 0, 0, b'a', b'\n'];
    assert_eq!(Job::with("a.txt.zst", frame, "line:string").rows(), ["a"]);
}

#[test]
fn an_archive_without_its_first_bytes_is_cut_short() {
    for (name, content) in [("a.txt.gz", &b""[..]), ("a.csv.gz", b"\x1f"), ("a.jsonl.zst", b"\x28\xb5\x2f")] {
        assert_fault(Job::with(name, content, "line:string").read(), FaultKind::Lasting, "cut short");
    }
    assert_eq!(Job::with("a.txt.gz", gzip(""), "line:string").rows(), [""; 0]);
}

#[test]
fn a_codec_that_is_not_read_is_named_and_never_called_damage() {
    let with_dictionary = [0x28, 0xb5, 0x2f, 0xfd, 1, 0, 7, 1, 0, 0];
    let brotli = include_bytes!("fixtures/brotli.parquet");
    for (name, content, words) in [
        ("a.parquet", brotli.to_vec(), "compressed with Brotli"),
        ("a.parquet.gz", gzip(super::parquet::sample()), "compressed as a whole"),
        ("a.parquet", b"PARE\0\0\0\0PARE".to_vec(), "is encrypted"),
        ("a.avro", super::avro::header(&"long".into(), "xz"), "its codec is \"xz\""),
        ("a.txt", b"\x04\x22\x4d\x18\x64\x40\xa7".to_vec(), "LZ4"),
        ("a.txt", gzip(zstd("a\n")), "twice"),
        ("a.txt", with_dictionary.to_vec(), "zstd dictionary"),
    ] {
        let message = Job::with(name, content, "n:string").check().unwrap_err().message;
        assert!(message.contains(words) && !message.contains("damaged"), "{message}");
    }
    assert_eq!(Job::with("a.parquet", brotli, "other:int64").rows(), ["2"]);
}
