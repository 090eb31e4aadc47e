//! How requests are spelled in HTTP. The client writes and the server reads with this one file.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use wasmill_api::{ObjectUrl, display_duration, display_size, parse_period};
use wasmill_plan::{MAX_JOB_BYTES, PlanFormat};

use crate::{Module, SwapMode, SwapRequest};

/// The size of the largest module that may be uploaded.
pub const MAX_MODULE_BYTES: usize = 256 << 20;
/// Whatever config fits in a job file can be swapped in.
const MAX_CONFIG_BYTES: usize = MAX_JOB_BYTES;
const MAX_NAME_BYTES: usize = 255;

/// The body of every answer that is not a success.
#[derive(Serialize, Deserialize)]
pub(crate) struct ErrorBody {
    pub error: String,
}

/// The parameters of a request.
#[derive(Default)]
pub(crate) struct Query(Vec<(String, String)>);

impl Query {
    pub fn with(mut self, name: &str, value: impl ToString) -> Self {
        self.0.push((name.to_owned(), value.to_string()));
        self
    }

    pub fn encode(&self) -> String {
        form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.0).finish()
    }

    /// Any name that is not `known` is an error: a misspelt `dry-run` must not become a swap.
    pub fn decode(text: &str, known: &[&str]) -> Result<Self, String> {
        let mut query = Self::default();
        for (name, value) in form_urlencoded::parse(text.as_bytes()) {
            if !known.contains(&&*name) {
                let known = if known.is_empty() { "none".to_owned() } else { known.join(", ") };
                return Err(format!("unknown parameter {name:?}; this route takes {known}"));
            }
            if query.get(&name).is_some() {
                return Err(format!("the parameter `{name}` is given twice"));
            }
            // The decoder puts this character in place of bytes that are not UTF-8.
            if value.contains(char::REPLACEMENT_CHARACTER) {
                return Err(format!("the parameter `{name}` is not UTF-8 text"));
            }
            query = query.with(&name, value);
        }
        Ok(query)
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(given, _)| given == name).map(|(_, value)| value.as_str())
    }

    pub fn need(&self, name: &str) -> Result<&str, String> {
        self.get(name).ok_or_else(|| format!("the parameter `{name}` is missing"))
    }

    fn read<T>(&self, name: &str, parse: impl FnOnce(&str) -> Result<T, String>) -> Result<Option<T>, String> {
        self.get(name).map(parse).transpose().map_err(|problem| format!("the parameter `{name}`: {problem}"))
    }

    pub fn flag(&self, name: &str) -> Result<bool, String> {
        let flag = self.read(name, |text| text.parse().map_err(|_| format!("{text:?} is not true or false")))?;
        Ok(flag.unwrap_or(false))
    }

    pub fn number(&self, name: &str) -> Result<usize, String> {
        let text = self.need(name)?;
        text.parse().map_err(|_| format!("the parameter `{name}`: {text:?} is not a count"))
    }

    pub fn folder(&self) -> Result<PathBuf, String> {
        let folder = self.need("dir")?;
        if Path::new(folder).is_absolute() || ObjectUrl::is_url(folder) {
            return Ok(folder.into());
        }
        Err(format!("the folder {:?} must be an absolute path on the job's machine, or a URL", Path::new(folder)))
    }

    pub fn format(&self) -> Result<PlanFormat, String> {
        Ok(self.read("format", str::parse)?.unwrap_or(PlanFormat::Json))
    }
}

/// A swap whose body is still to come: the config as JSON, then the module.
pub(crate) struct SwapHead {
    step: String,
    module_name: Option<String>,
    config_bytes: usize,
    module_bytes: usize,
    mode: SwapMode,
}

impl SwapHead {
    pub const PARAMETERS: &[&str] = &["step", "module", "config-bytes", "dry-run", "shadow", "probation", "wait"];

    pub fn decode(query: &Query, body_bytes: usize) -> Result<Self, String> {
        let (probation, wait) = (query.read("probation", parse_period)?, query.flag("wait")?);
        let mode = match (query.flag("dry-run")?, query.read("shadow", parse_period)?, probation) {
            (.., None) if wait => return Err("`wait` needs `probation`".to_owned()),
            (false, None, probation) => SwapMode::Apply { probation, wait },
            (true, None, None) => SwapMode::DryRun,
            (false, Some(duration), None) => SwapMode::Shadow(duration),
            _ => return Err("give only one of `dry-run`, `shadow` and `probation`".to_owned()),
        };
        let module_name = query.read("module", file_name)?;
        let config_bytes = match (query.get("config-bytes"), &module_name) {
            (Some(_), _) => query.number("config-bytes")?,
            (None, Some(_)) => 0,
            (None, None) => body_bytes,
        };
        let module_bytes = body_bytes.checked_sub(config_bytes).filter(|rest| *rest == 0 || module_name.is_some());
        let module_bytes = module_bytes
            .ok_or_else(|| format!("`config-bytes` is {config_bytes}, but the body has {body_bytes} bytes"))?;
        Ok(Self { step: query.need("step")?.to_owned(), module_name, config_bytes, module_bytes, mode })
    }

    pub fn check_size(&self) -> Result<(), String> {
        check_size(self.config_bytes, self.module_bytes)
    }

    /// `body` has the length that [`Self::decode`] was given.
    pub fn complete(self, mut body: Vec<u8>) -> Result<SwapRequest, String> {
        let config = match &body[..self.config_bytes] {
            [] => None,
            text => match serde_json::from_slice(text) {
                Ok(config @ Value::Object(_)) => Some(config),
                Ok(_) => return Err("the config must be a JSON object".to_owned()),
                Err(error) => return Err(format!("the config is not JSON: {error}; a module needs `module=NAME`")),
            },
        };
        body.drain(..self.config_bytes);
        let module = self.module_name.map(|name| Module { name, bytes: body });
        Ok(SwapRequest { step: self.step, module, config, mode: self.mode })
    }
}

/// The parameters and body of a swap.
pub(crate) fn encode_swap(request: SwapRequest) -> Result<(Query, Vec<u8>), String> {
    let mut query = Query::default().with("step", request.step);
    query = match request.mode {
        SwapMode::Apply { probation: None, .. } => query,
        SwapMode::Apply { probation: Some(duration), wait } => {
            query.with("probation", display_duration(duration)).with("wait", wait)
        }
        SwapMode::DryRun => query.with("dry-run", true),
        SwapMode::Shadow(duration) => query.with("shadow", display_duration(duration)),
    };
    let config = request.config.map_or(String::new(), |config| config.to_string());
    check_size(config.len(), request.module.as_ref().map_or(0, |module| module.bytes.len()))?;
    let Some(Module { name, mut bytes }) = request.module else { return Ok((query, config.into_bytes())) };
    bytes.splice(..0, config.bytes());
    Ok((query.with("module", name).with("config-bytes", config.len()), bytes))
}

fn check_size(config_bytes: usize, module_bytes: usize) -> Result<(), String> {
    for (what, bytes, limit) in [("config", config_bytes, MAX_CONFIG_BYTES), ("module", module_bytes, MAX_MODULE_BYTES)]
    {
        if bytes > limit {
            return Err(format!("the {what} has {bytes} bytes, and the limit is {}", display_size(limit as u64)));
        }
    }
    Ok(())
}

fn file_name(name: &str) -> Result<String, String> {
    if matches!(name, "" | "." | "..")
        || name.len() > MAX_NAME_BYTES
        || name.contains(|c: char| c == '/' || c.is_control())
    {
        return Err(format!(
            "it must be a file's name of at most {MAX_NAME_BYTES} bytes, with no folder or control character"
        ));
    }
    Ok(name.to_owned())
}
