use std::sync::Arc;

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
        "null",
        "7",
        "007",
        "__HIVE_DEFAULT_PARTITION__",
        &long_a,
        &long_b,
    ];
    let values: Vec<_> = values.into_iter().map(Some).chain([None]).collect();
    let job = Job::new(Format::JSONL, &[("s", ColumnType::String)]).partitioned("_k", 0, None);
    assert!(job.run(&[strings(&values)]).iter().all(|file| file.lines().count() == 1));
    let (cut, whole): (Vec<_>, Vec<_>) = folders(&job).into_iter().partition(|folder| folder.len() > 100);
    let mut whole: Vec<_> = whole.iter().map(|folder| folder.strip_prefix("%5Fk=").unwrap()).collect();
    whole.sort();
    assert_eq!(
        whole.join(" "),
        " %00%0A %2Fx . .. ..%2Fx 007~ 7 NULL __HIVE_DEFAULT_PARTITION__~ _x a%252Fb a%2Fb a%5Cb null~"
    );
    assert_eq!(cut.len(), 2);
    assert!(cut[0] != cut[1] && cut.iter().all(|folder| folder.len() <= 255 && folder.contains("%A9~")));
    assert_eq!(fs::read_dir(job.scratch.path()).unwrap().count(), 1);
}

#[test]
fn a_level_with_its_columns_name_spells_null_as_hive_does() {
    let job = Job::new(Format::JSONL, &[("s", ColumnType::String)]).partitioned("s", 0, None);
    job.run(&[strings(&[None, Some("__HIVE_DEFAULT_PARTITION__"), Some("007")])]);
    assert_eq!(folders(&job), ["s=%5F_HIVE_DEFAULT_PARTITION__", "s=007", "s=__HIVE_DEFAULT_PARTITION__"]);
}

#[test]
fn a_long_value_is_cut_between_characters() {
    let values: Vec<String> =
        (0..12).flat_map(|lead| ["я", "語", "🦀"].map(|it| "x".repeat(lead) + &it.repeat(50))).collect();
    let job = Job::new(Format::JSONL, &[("s", ColumnType::String)]).partitioned("k", 0, None);
    job.run(&[strings(&values.iter().map(|value| Some(value.as_str())).collect::<Vec<_>>())]);
    assert_eq!(folders(&job).len(), values.len());
    for folder in folders(&job) {
        assert!(
            folder.contains('~') && percent_encoding::percent_decode_str(&folder).decode_utf8().is_ok(),
            "{folder}"
        );
    }
}

fn time_folders(patterns: &[&str], times: Vec<i64>) -> Vec<String> {
    let job = Job::new(Format::CSV, &[("t", ColumnType::Timestamp)]);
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
fn a_zone_gives_local_days_and_hours() {
    let in_zone = |zone: &str, pattern, times: &[&str]| {
        let mut job = Job::new(Format::CSV, &[("t", ColumnType::Timestamp)]).partitioned("k", 0, Some(pattern));
        job.files.partition_by[0].time_zone = zone.parse().ok();
        let micros = |time| chrono::DateTime::parse_from_rfc3339(&format!("{time}:00Z")).unwrap().timestamp_micros();
        let column = TimestampMicrosecondArray::from_iter_values(times.iter().map(micros)).with_timezone("UTC");
        job.run(&[Batch::new(times.len(), vec![Arc::new(column)])]);
        folders(&job).join(" ")
    };
    let autumn = ["2024-11-03T03:59", "2024-11-03T05:30", "2024-11-03T06:30", "2024-11-04T04:59"];
    assert_eq!(in_zone("America/New_York", "%F", &autumn), "k=2024-11-02 k=2024-11-03");
    assert_eq!(in_zone("America/New_York", "%H", &autumn[1..3]), "k=01");
    assert_eq!(in_zone("America/New_York", "%H%z", &autumn[1..3]), "k=01-0400 k=01-0500");
    assert_eq!(in_zone("Asia/Kolkata", "%H", &["2024-01-01T00:29", "2024-01-01T00:30"]), "k=05 k=06");
}

#[test]
fn a_date_names_a_folder_as_it_is_or_in_a_pattern() {
    let job =
        Job::new(Format::CSV, &[("d", ColumnType::Date)]).partitioned("m", 0, Some("%Y-%m")).partitioned("k", 0, None);
    job.run(&[Batch::new(3, vec![Arc::new(arrow_array::Date32Array::from(vec![Some(-1), None, Some(i32::MIN)]))])]);
    assert_eq!(folders(&job), ["m=-5877641-06-23/k=-5877641-06-23", "m=1969-12/k=1969-12-31", "m=NULL/k=NULL"]);
}

#[test]
fn a_partition_that_cannot_be_named_is_refused() {
    let times = || Job::new(Format::CSV, &[("t", ColumnType::Timestamp)]);
    for pattern in ["%Q", "%", "%#z"] {
        assert!(times().partitioned("t", 0, Some(pattern)).refusal().contains("not a valid time format"));
    }
    assert!(Job::numbers().partitioned("n", 0, Some("%F")).refusal().contains("needs a timestamp"));
    let lists = Job::new(Format::CSV, &[("l", "list<date>".parse().unwrap())]);
    assert!(lists.partitioned("k", 0, None).refusal().contains("a list or struct cannot name a folder"));
    assert!(times().partitioned(&"x".repeat(81), 0, None).refusal().contains("80 bytes"));
    assert!((0..9).fold(times(), |job, _| job.partitioned("t", 0, None)).refusal().contains("at most 8"));
}

#[test]
fn many_partitions_get_one_file_each_with_their_rows_in_order() {
    const KEYS: i64 = 300;
    let gzip = Some(Compression::Gzip);
    for (format, compression) in
        [(Format::CSV, None), (Format::CSV, gzip), (Format::PARQUET, None), (Format::AVRO, None)]
    {
        let job = Job::new(format, &[("key", ColumnType::Int64), ("n", ColumnType::Int64)]);
        let mut job = job.partitioned("k", 0, None).rolling(None, Some(Duration::from_secs(60)));
        job.files.compression = compression;
        let sink = job.start(&[]);
        let mut writer = sink.writer(RUN, 0, 1).unwrap();
        for start in (0..10 * KEYS).step_by(100) {
            let columns =
                [numbers((start..start + 100).map(|n| n % KEYS)).columns, numbers(start..start + 100).columns];
            writer.write(&Batch::new(100, columns.concat())).unwrap();
            if start == 5 * KEYS {
                assert_eq!(barrier(&mut *writer, 1, false).open.len(), KEYS as usize);
            }
        }
        sink.commit(&barrier(&mut *writer, 2, true).ready).unwrap();
        let file =
            |key| (0..10).fold("key,n\n".to_owned(), |text, turn| format!("{text}{key},{}\n", turn * KEYS + key));
        let (mut found, mut expected) = (job.texts(), (0..KEYS).map(file).collect::<Vec<_>>());
        [&mut found, &mut expected].into_iter().for_each(|files| files.sort());
        assert_eq!(found, expected, "{format:?}");
    }
}

#[test]
fn past_the_cap_the_least_recently_used_files_end() {
    let job = Job::numbers().partitioned("n", 0, None).rolling(Some(1 << 20), None);
    let mut writer = job.start(&[]).writer(RUN, 0, 1).unwrap();
    writer.write(&numbers(0..10_000)).unwrap();
    assert!(job.hidden().is_empty(), "the rows wait in memory");
    assert_eq!(writer.prepare(1, false).unwrap().open.len(), 10_000);
    writer.write(&numbers([10_000, 0])).unwrap();
    let Prepared { ready, open, .. } = writer.prepare(2, false).unwrap();
    assert_eq!((ready.len(), open.len()), (2500, 7501));
    assert!(ready[0].contains("n=1/") && open[0].contains("n=0/"));
}
