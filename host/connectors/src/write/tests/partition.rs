use arrow_array::TimestampMicrosecondArray;

use super::*;

fn folders(job: &Job) -> Vec<String> {
    job.committed().keys().map(|name| name.rsplit_once('/').unwrap().0.into()).collect()
}

#[test]
fn awkward_values_get_a_folder_each_inside_the_sinks() {
    let long = "é".repeat(5000);
    let (long_a, long_b) = (format!("{long}a"), format!("{long}b"));
    let values = [
        "",
        ".",
        "..",
        "../x",
        "/x",
        "a/b",
        "a%2Fb",
        "a\\b",
        "\0\n",
        "_x",
        "__HIVE_DEFAULT_PARTITION__",
        &long_a,
        &long_b,
    ];
    let values: Vec<_> = values.into_iter().map(Some).chain([None]).collect();
    let job = Job::new(Format::Jsonl, &[("s", ColumnType::String)]).partitioned("_k", 0, None);
    assert!(job.run(&[strings(&values)]).iter().all(|file| file.lines().count() == 1));
    let (cut, whole): (Vec<_>, Vec<_>) = folders(&job).into_iter().partition(|folder| folder.contains('~'));
    let mut whole: Vec<_> = whole.iter().map(|folder| folder.strip_prefix("%5Fk=").unwrap()).collect();
    whole.sort();
    assert_eq!(
        whole.join(" "),
        " %00%0A %2Fx %5F_HIVE_DEFAULT_PARTITION__ . .. ..%2Fx __HIVE_DEFAULT_PARTITION__ _x a%252Fb a%2Fb a%5Cb"
    );
    assert_eq!(cut.len(), 2);
    assert!(cut[0] != cut[1] && cut.iter().all(|folder| folder.len() <= 255 && folder.contains("%A9~")));
    assert_eq!(fs::read_dir(job.scratch.path()).unwrap().count(), 1);
}

fn time_folders(patterns: &[&str], times: Vec<i64>) -> Vec<String> {
    let job = Job::new(Format::Csv, &[("t", ColumnType::Timestamp)]);
    let job = patterns.iter().fold(job, |job, pattern| job.partitioned("t", 0, Some(pattern)));
    job.run(&[Batch::new(times.len(), vec![Arc::new(TimestampMicrosecondArray::from(times).with_timezone("UTC"))])]);
    folders(&job)
}

#[test]
fn times_are_partitioned_as_finely_as_their_pattern() {
    assert_eq!(
        time_folders(&["%Y/%m", "%H"], vec![0, -1, 3_599_999_999, 3_600_000_000]),
        ["t=1969%2F12/t=23", "t=1970%2F01/t=00", "t=1970%2F01/t=01"]
    );
    assert_eq!(time_folders(&["%3f"], vec![0, 999, 1000]), ["t=000", "t=001"]);
    assert_eq!(time_folders(&["%F"], vec![i64::MAX]), ["t=%2B294247-01-10T00%3A00%3A00Z"]);
}

#[test]
fn a_partition_that_cannot_be_named_is_refused() {
    let times = || Job::new(Format::Csv, &[("t", ColumnType::Timestamp)]);
    for pattern in ["%Q", "%", "%#z"] {
        assert!(times().partitioned("t", 0, Some(pattern)).refusal().contains("not a valid time format"));
    }
    assert!(Job::numbers().partitioned("n", 0, Some("%F")).refusal().contains("needs a timestamp"));
    assert!(times().partitioned(&"x".repeat(65), 0, None).refusal().contains("64 bytes"));
    assert!((0..9).fold(times(), |job, _| job.partitioned("t", 0, None)).refusal().contains("at most 8"));
}

#[test]
fn past_the_cap_the_least_recently_used_file_ends() {
    let job = Job::numbers().partitioned("n", 0, None).rolling(Some(1 << 20), None);
    let sink = job.start(&[]);
    let mut writer = sink.writer(RUN, 0, 1).unwrap();
    writer.write(&numbers(0..256)).unwrap();
    writer.write(&numbers([256, 0])).unwrap();
    let prepared = writer.prepare(1, false).unwrap();
    assert_eq!(prepared.open.len(), 256);
    sink.commit(&prepared.ready).unwrap();
    assert_eq!(job.texts(), ["1\n"]);
}
