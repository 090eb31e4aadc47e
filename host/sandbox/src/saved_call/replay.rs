//! Runs a saved call again. The file may come from anyone, so it gets nothing of this machine by asking.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use wasmill_api::guest::CallError;
use wasmill_api::{Fault, Text, display_duration, display_size};
use wasmill_plan::{Limits, ModuleCall, ModuleSpec};

use super::maps::Playback;
use super::record::{Record, Setting};
use super::report::Report;
use super::{file, fit};
use crate::{Cores, ModuleFile, Sandbox, SandboxOptions};

/// The most that a file may ask for.
const CAPS: Limits = Limits {
    memory_bytes: 2 << 30,
    call_time: Duration::from_secs(60),
    open_time: Duration::from_secs(60),
    output_bytes: 256 << 20,
};
/// What a guest gets for a secret that the user did not supply.
const STAND_IN: &str = "a-secret-that-was-not-supplied";

/// What the user adds to a saved call.
#[derive(Clone, Debug, Default)]
pub struct ReplayOptions {
    /// A module to run in place of the saved one.
    pub module: Option<PathBuf>,
    /// A config in place of the saved one.
    pub config: Option<serde_json::Value>,
    /// Read-only folders: the guest's path, and this machine's.
    pub folders: BTreeMap<String, PathBuf>,
    /// The name or path by which the job refers to a secret, and the variable that holds it here.
    pub secrets: BTreeMap<String, String>,
    /// The most rows, entries or writes that the report lists of each kind.
    pub most_listed: usize,
}

/// A saved call that has been read and checked.
pub struct Replay {
    record: Record,
    module: ModuleFile,
}

impl Replay {
    /// # Errors
    /// A refusal, if the file is not a whole saved call.
    pub fn read(path: &Path) -> Result<Self, Fault> {
        let refuse = |why: String| Fault::refused(format!("cannot replay {path:?}: {why}"));
        let bytes = file::read(path).map_err(refuse)?;
        let (record, module) = file::parse(&bytes).map_err(refuse)?;
        record.given.arguments().map_err(refuse)?;
        if record.setting.subtask >= record.setting.parallelism {
            return Err(refuse("its subtask is not one of its step's".into()));
        }
        let module = ModuleFile::new(module.to_vec().into()).ok().filter(|file| file.sha256 == record.setting.sha256);
        Ok(Self { module: module.ok_or_else(|| refuse("its module is damaged or cut short".into()))?, record })
    }

    /// Makes the call. That it fails again is no error, but part of the report.
    ///
    /// # Errors
    /// A refusal, if the module does not load or open, or needs what the call does not hold.
    pub fn run(&self, options: &ReplayOptions) -> Result<Report, Fault> {
        let Record { setting, given: saved, .. } = &self.record;
        let spec = self.spec(options);
        let unfit = |why: String| Fault::refused(format!("the module {:?} {why}", spec.path));
        let (supplied, warned) = (options.secrets.clone(), Mutex::default());
        let sandbox = Sandbox::new(SandboxOptions {
            cache: crate::default_cache_folder(),
            reveal: Arc::new(move |text| reveal(text, &supplied, &mut warned.lock())),
            source_lines: true,
            ..SandboxOptions::default()
        })?;
        let file = options.module.as_deref().map_or_else(|| Ok(self.module.clone()), ModuleFile::read);
        let loaded = file.and_then(|file| sandbox.load_file(file, Cores::All)).map_err(unfit)?;
        let manifest = sandbox.describe_loaded(&setting.step, &loaded, &spec, &setting.inputs);
        let manifest = manifest.map_err(|why| unfit(format!("does not take the call's config and inputs: {why}")))?;
        let call = ModuleCall { module: spec.clone(), inputs: setting.inputs.clone(), manifest, reads: Vec::new() };
        let mut given = fit::fit(saved, &call.inputs, &call.manifest).map_err(unfit)?;
        let module = sandbox.module(&setting.step, &call)?;
        let mut guest = module.guest(setting.subtask as usize, setting.parallelism as usize);

        let result = fit::migrate(&mut given, &call.manifest, guest.as_mut()).and_then(|()| {
            let maps = Playback::new(&given.states);
            let result = given.arguments().map_err(Fault::refused)?.call(guest.as_mut(), &maps);
            maps.missed().map_or(result, |state| {
                Err(CallError::Fatal(Fault::refused(format!(
                    "the module {:?} reads entries of state {:?} that the call does not hold: of a large map, \
                     only what the failed call read is saved",
                    call.module.path, state.name
                ))))
            })
        });
        let result = match result {
            Ok(answer) => Ok(answer),
            Err(CallError::Failed(failure)) => Err(failure),
            Err(CallError::Fatal(fault)) => return Err(Fault::refused(fault.message)),
        };
        Report::new(&self.record, &call, result, options.most_listed).map_err(Fault::refused)
    }

    fn spec(&self, options: &ReplayOptions) -> ModuleSpec {
        let Setting { module, config, variables, folders, limits, .. } = &self.record.setting;
        for folder in folders.iter().filter(|folder| !options.folders.contains_key(*folder)) {
            tracing::warn!("the job granted the folder {folder:?}, and the replay has none; --folder grants one");
        }
        ModuleSpec {
            // The saved name only serves messages: the sandbox is given the module's bytes.
            path: options.module.as_ref().unwrap_or(module).clone(),
            sha256: None,
            config: options.config.as_ref().unwrap_or(config).clone(),
            limits: capped(*limits),
            folders: options.folders.clone(),
            variables: variables.clone(),
        }
    }
}

/// Only a variable that the user named is read, whatever the file refers to.
fn reveal(text: &Text, supplied: &BTreeMap<String, String>, warned: &mut BTreeSet<String>) -> Result<String, Fault> {
    let (Text::Plain(name) | Text::Secret { secret: name } | Text::SecretFile { secret_file: name }) = text;
    if let Some(variable) = supplied.get(name) {
        return wasmill_api::reveal(Path::new(""), &Text::Secret { secret: variable.clone() });
    }
    if warned.insert(name.clone()) {
        tracing::warn!("the job had the secret {name:?}, and the replay has a stand-in; --secret supplies it");
    }
    Ok(STAND_IN.into())
}

fn capped(asked: Limits) -> Limits {
    fn cap<T: Ord + Copy>(key: &str, asked: T, most: T, spell: impl Fn(T) -> String) -> T {
        if asked > most {
            tracing::warn!("the call's `limits.{key}` is lowered to {}, the most that a replay allows", spell(most));
        }
        asked.min(most)
    }
    Limits {
        memory_bytes: cap("memory", asked.memory_bytes, CAPS.memory_bytes, display_size),
        call_time: cap("call-time", asked.call_time, CAPS.call_time, display_duration),
        open_time: cap("open-time", asked.open_time, CAPS.open_time, display_duration),
        output_bytes: cap("output", asked.output_bytes, CAPS.output_bytes, display_size),
    }
}
