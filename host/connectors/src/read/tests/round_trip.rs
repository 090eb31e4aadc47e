use wasmill_api::{EarlierOutput, Start, SystemClock};
use wasmill_plan::{Compression, Delivery, ErrorCeiling, FileSink, Input, SinkConnector, SinkSpec, Step, StepKind};

use super::*;

const DECLARED: &str = "b:bool i:int64 f:float64 d:decimal(38,3) t:timestamp s:string y:bytes j:json";
const ROWS: &str = r#"
{"b":true,"i":-9223372036854775808,"f":"NaN","d":-0.001,"t":"0001-01-01","s":" a,\"b\"\r\n","y":"/wA=","j":{"k":["N"]}}
{"b":false,"i":1000,"f":1.234,"d":1.000,"t":"+294247-01-10T04:00:54.775807Z","s":"","y":"","j":"text"}
{"f":"-Infinity","t":"-0001-12-31T23:59:59.5Z","s":"NA","j":1}
{"f":5e-324}
"#;

#[test]
fn what_a_file_sink_writes_is_read_back_the_same() {
    let mut job = Job::with("a.jsonl", ROWS, DECLARED);
    let expected = job.rows();
    let mut reader = job.source().unwrap().open("a.jsonl", None, Waker::noop()).unwrap();
    let Ok(Read::Rows(batch, _)) = reader.read(9) else { panic!("no rows") };
    for format in [Format::Csv, Format::Jsonl, Format::Parquet] {
        for compression in [None, Some(Compression::Gzip), Some(Compression::Zstd)] {
            let folder = format!("{format:?}-{compression:?}");
            let path = Text::Plain(folder.clone());
            job.file.path = path.clone();
            let connector =
                SinkConnector::File(FileSink { path, format, compression, roll: None, partition_by: Vec::new() });
            let schema = job.columns.iter().map(|column| column.field.clone()).collect();
            let step = Step {
                name: "out".into(),
                kind: StepKind::Sink(SinkSpec { connector, delivery: Delivery::ExactlyOnce, change_column: None }),
                inputs: vec![Input { schema, ..Input::default() }],
                outputs: Vec::new(),
                error_ceiling: ErrorCeiling::default(),
            };
            let clock = Arc::new(SystemClock::default());
            let sink = crate::sink(
                ("job", &step),
                None,
                job.folder.path(),
                &Default::default(),
                &|_| Ok(folder.clone()),
                clock,
            )
            .unwrap();
            sink.start(&Start { run: "a1", earlier_runs: &[], earlier_output: EarlierOutput::Refuse, recovered: &[] })
                .unwrap();
            let mut writer = sink.writer("a1", 0, 1).unwrap();
            writer.write(&batch).unwrap();
            let prepared = writer.prepare(1, true).unwrap();
            prepared.sync.map_or(Ok(()), |sync| sync()).unwrap();
            sink.commit(&prepared.ready).unwrap();
            assert_eq!(job.rows(), expected, "{folder}");
        }
    }
}
