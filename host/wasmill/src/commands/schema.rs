//! `wasmill schema`: the lines of a source's table that describe a data file.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::{Map, Value, json};
use wasmill_api::SourceColumn;
use wasmill_connectors::files::FileSource;
use wasmill_formats::protobuf::ProtoConfig;
use wasmill_plan::{Describe, InputDescription, JobText, Manifest, ModuleSpec};
use wasmill_toolkit::refuse;

use super::Done;
use crate::terminal;

/// The flags are planned as keys of this job's source, so that they mean just what those keys do.
const JOB: &str = r#"
    source.data = { type = "file", path = "data", columns = { line = "string" } }
    sink.out = { input = "data", type = "discard" }
"#;

#[derive(clap::Args)]
pub struct Args {
    /// A data file, which may be compressed, or a .proto file
    file: PathBuf,
    /// The message of a .proto file [default: its only one]
    #[arg(long, value_name = "NAME")]
    message: Option<String>,
    /// More folders in which the imports of a .proto file lie
    #[arg(long, value_name = "FOLDER,...", value_delimiter = ',')]
    proto_path: Vec<String>,
    #[command(flatten)]
    options: Options,
    /// Print JSON in place of TOML
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
struct Options {
    /// csv, jsonl, parquet, avro, lines, debezium-json or debezium-avro [default: by the extension]
    #[arg(long)]
    format: Option<String>,
    /// The text's encoding, such as windows-1252
    #[arg(long, value_name = "LABEL")]
    encoding: Option<String>,
    /// The character between CSV cells; \t is a tab
    #[arg(long, value_name = "CHARACTER")]
    delimiter: Option<String>,
    /// For CSV without a header: the names of all its columns
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    header: Option<Vec<String>>,
    /// CSV cells that mean null, beside the usual ones
    #[arg(long, value_name = "TEXT,...", value_delimiter = ',', allow_hyphen_values = true)]
    nulls: Option<Vec<String>>,
    /// How a quote is written within a quoted CSV cell: doubled, backslash or none
    #[arg(long, value_name = "STYLE")]
    quotes: Option<String>,
    /// . or ,
    #[arg(long, value_name = "MARK")]
    decimal_mark: Option<String>,
    /// day-first or month-first
    #[arg(long, value_name = "ORDER")]
    date_order: Option<String>,
    /// The offset of times that state none, such as -05:00
    #[arg(long, value_name = "OFFSET", allow_hyphen_values = true)]
    utc_offset: Option<String>,
    /// The zone of times that state no offset, such as America/New_York
    #[arg(long, value_name = "ZONE")]
    time_zone: Option<String>,
    /// The longest record, such as 16MiB
    #[arg(long, value_name = "SIZE")]
    max_record_size: Option<String>,
}

pub fn execute(Args { file, message, proto_path, mut options, json }: Args) -> Done {
    options.delimiter = options.delimiter.map(|delimiter| delimiter.replace("\\t", "\t"));
    let mut keys: Map<String, Value> = serde_json::from_value(json!(options))?;
    keys.retain(|_, value| !value.is_null());
    let columns = if file.extension().is_some_and(|it| it.eq_ignore_ascii_case("proto"))
        || options.format.as_deref() == Some("protobuf")
    {
        let proto = Some(file.to_string_lossy().into_owned());
        of_proto(ProtoConfig { proto, message, proto_path, ..ProtoConfig::default() }, &mut keys)?
    } else if message.is_some() || !proto_path.is_empty() {
        return Err(refuse("`--message` and `--proto-path` apply only to a .proto file"));
    } else {
        let source = plan_source(&keys)?;
        wasmill_connectors::files::infer_columns(&file, source.format, &source.options)?
    };
    if json {
        keys.insert(
            "columns".into(),
            columns.iter().map(|it| (it.field.name.clone(), json!(it.field.column_type))).collect(),
        );
        return terminal::report(&keys);
    }
    let mut text = String::new();
    for (key, value) in &keys {
        text += &format!("{key} = {}\n", toml(value)?);
    }
    for column in &columns {
        text += &format!("columns.{} = {}\n", toml_key(&column.field.name)?, toml(&json!(column.field.column_type))?);
    }
    terminal::stdout(&text)
}

/// The columns of a message. It adds the keys with which a Kafka source reads that.
fn of_proto(config: ProtoConfig, keys: &mut Map<String, Value>) -> Result<Vec<SourceColumn>> {
    let protos = config.load(Path::new(""))?;
    let (message, fields) = protos.columns()?;
    let named = [("format", json!("protobuf")), ("proto", json!(config.proto)), ("message", json!(message))];
    let folders = (!config.proto_path.is_empty()).then(|| ("proto-path", json!(config.proto_path)));
    keys.extend(named.into_iter().chain(folders).map(|(key, value)| (key.to_owned(), value)));
    Ok(fields.into_iter().map(SourceColumn::from).collect())
}

struct NoModules;

impl Describe for NoModules {
    fn describe(&self, _: &str, _: &ModuleSpec, _: &[InputDescription]) -> Result<Manifest, String> {
        Err("`schema` loads no modules".into())
    }
}

fn plan_source(keys: &Map<String, Value>) -> Result<FileSource> {
    let overrides = keys.iter().map(|(key, value)| Ok(format!("source.data.{key}={}", toml(value)?)));
    let (overrides, connectors) = (&overrides.collect::<Result<Vec<_>>>()?, &wasmill_runtime::connectors());
    let job = JobText { file_name: "schema", text: JOB, overrides, variable: &|_| None, cores: 1, connectors };
    let plan = wasmill_plan::plan(&job, &NoModules).map_err(|errors| {
        let problems =
            errors.problems.into_iter().flat_map(|problem| [problem.message].into_iter().chain(problem.hint));
        refuse(problems.collect::<Vec<_>>().join("; "))
    })?;
    let source = plan.logical.steps.iter().find_map(|step| step.source()?.connector.get().cloned());
    Ok(source.expect("the job has a file source"))
}

/// A string or a list of strings, which TOML spells as JSON does.
fn toml(value: &Value) -> Result<String> {
    // In a job file's values, `${` would read a variable.
    Ok(terminal::json(value)?.replace("${", "$${"))
}

fn toml_key(name: &str) -> Result<String> {
    let is_bare = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    if is_bare { Ok(name.to_owned()) } else { terminal::json(&name) }
}
