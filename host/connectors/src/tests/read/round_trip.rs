use wasmill_api::{Changes, Delivery, EarlierOutput, SinkConnector, SinkSpec, SinkStep, Start};
use wasmill_formats::Compression;

use super::*;
use crate::files::FileSink;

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
    for format in [Format::CSV, Format::JSONL, Format::PARQUET] {
        for compression in [None, Some(Compression::Gzip), Some(Compression::Zstd)] {
            let folder = format!("{format:?}-{compression:?}");
            let path = Text::Plain(folder.clone());
            job.file.path = path.clone();
            let connector =
                SinkConnector::new("file", FileSink { compression, ..FileSink::plain(path, format) }, |it| it);
            let schema: Vec<_> = job.columns.iter().map(|column| column.field.clone()).collect();
            let spec = SinkSpec { connector, delivery: Delivery::ExactlyOnce, change_column: None };
            let step = SinkStep { name: "out", spec: &spec, schema: &schema, changes: Changes::InsertOnly };
            let sink = spec.connector.open(step, &Environment::plain(job.folder.path())).unwrap();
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
