//! Builds a Python project with componentize-py, which snapshots an interpreter that has imported it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};

use super::tools::private_folder;
use super::{Built, Language, name_of, read, unpack, write};
use crate::refuse;

const TOOL: &str = "componentize-py";
/// The SDK is written against this version's bindings.
const TOOL_VERSION: &str = "0.25.1";
/// Of the interpreter inside that.
const PYTHON_VERSION: &str = "3.14";
const MANIFEST: &str = "pyproject.toml";
const SDK_FOLDER: &str = "wasmill";
/// The runtime prints it around its account of why the project cannot be imported.
const ERROR_MARK: &str = "--wasmill--";
const MAX_SOURCE_BYTES: u64 = 64 << 20;
const MAX_FOLDER_DEPTH: usize = 32;

pub const PYTHON: Language = Language {
    name: "python",
    sign: MANIFEST,
    recognises: |project| project.join(MANIFEST).is_file(),
    template: carried!("python/template"),
    sdk: &[(SDK_FOLDER, carried!("python/sdk"))],
    build,
};

/// What `pyproject.toml` says.
struct PyProject {
    name: Option<String>,
    dependencies: Vec<String>,
    is_aggregate: bool,
    module: String,
    class: String,
}

fn build(project: &Path) -> Result<Built> {
    let path = project.join(MANIFEST);
    let text = fs::read_to_string(&path).map_err(|error| refuse(format!("cannot read {path:?}: {error}")))?;
    let manifest = PyProject::parse(&text).map_err(|problem| refuse(format!("{path:?}: {problem}")))?;
    let tool = find_tool(project)?;

    // The tool writes beside the sources that it imports, so it gets copies. `wasmill_bundle.py` knows this layout.
    let scratch = tempfile::tempdir().context("cannot make a temporary folder")?;
    let app = scratch.path().join("app");
    for folder in ["app/project", "app/packages", "venv/lib/site-packages"] {
        fs::create_dir_all(scratch.path().join(folder))?;
    }
    let sources = Some(project.join("src")).filter(|folder| folder.is_dir()).unwrap_or_else(|| project.to_owned());
    copy_sources(&sources, &app.join("project"), 0, false, &mut 0)?;
    install(&manifest.dependencies, project, &app.join("packages"))?;
    unpack(carried!("python/wit"), &scratch.path().join("wit"))?;
    unpack(carried!("python/runtime"), &app.join("sdk"))?;
    PYTHON.unpack_sdk(&app.join("sdk"))?;
    fs::rename(app.join("sdk/wasmill_bundle.py"), app.join("wasmill_bundle.py"))?;
    write(&app.join("wasmill_app.py"), manifest.app().as_bytes())?;

    crate::say(&format!("Bundling Python {PYTHON_VERSION} with `{}`", manifest.module));
    let wasm = componentize(&tool, scratch.path(), manifest.is_aggregate)?;
    Ok(Built { name: manifest.name.map_or_else(|| name_of(project), Ok)?, wasm })
}

impl PyProject {
    fn parse(text: &str) -> Result<Self, String> {
        let root = toml::Value::Table(text.parse().map_err(|error| format!("{error}"))?);
        let at = |path: &[&str]| path.iter().try_fold(&root, |table, key| table.get(key));
        let (is_aggregate, entry) = match ["operator", "aggregate"].map(|key| at(&["tool", "wasmill", key])) {
            [Some(entry), None] => (false, entry.as_str()),
            [None, Some(entry)] => (true, entry.as_str()),
            _ => (false, None),
        };
        let is_name = |word: &str| !word.is_empty() && word.chars().all(|it| it.is_alphanumeric() || it == '_');
        let (module, class) = entry
            .and_then(|entry| entry.split_once(':'))
            .filter(|(module, class)| module.split('.').all(is_name) && is_name(class))
            .ok_or(
                "under [tool.wasmill], name either an `operator` or an `aggregate`, as in operator = \"main:Spending\"",
            )?;

        let requirements = |list: &toml::Value| list.as_array()?.iter().map(|it| Some(it.as_str()?.into())).collect();
        let dependencies = at(&["project", "dependencies"]).map_or(Some(Vec::new()), requirements);
        let name = at(&["project", "name"]).map(|name| name.as_str().unwrap_or_default().to_owned());
        if name.as_ref().is_some_and(|name| !is_name(&name.replace(['-', '.'], "_"))) {
            return Err("the project's `name` may have only letters, digits and -_.".into());
        }
        Ok(Self {
            name,
            dependencies: dependencies.ok_or("the project's `dependencies` must be a list of strings")?,
            is_aggregate,
            module: module.into(),
            class: class.into(),
        })
    }

    /// The module whose classes the tool exports.
    fn app(&self) -> String {
        let Self { module, class, .. } = self;
        let kind = if self.is_aggregate { "aggregate" } else { "operator" };
        format!(
            "import wasmill_bundle\nwasmill_bundle.install()\nfrom wasmill_runtime.{kind} import *\n\
             module.load('{module}', '{class}')\n"
        )
    }
}

/// The project's own, else the one on `PATH`, else the one that a checkout installed.
fn find_tool(project: &Path) -> Result<PathBuf> {
    let own = std::path::absolute(project.join(".venv/bin").join(TOOL)).ok();
    let private = private_folder().map(|tools| tools.join("python-wasm/bin").join(TOOL));
    let mut problem = format!("{TOOL} is missing");
    for tool in [own, Some(TOOL.into()), private].into_iter().flatten() {
        let Ok(output) = Command::new(&tool).arg("--version").stdin(Stdio::null()).output() else { continue };
        match String::from_utf8_lossy(&output.stdout).split_whitespace().last() {
            Some(TOOL_VERSION) => return Ok(tool),
            Some(other) => problem = format!("{TOOL} is version {other}, and wasmill needs {TOOL_VERSION}"),
            None => {}
        }
    }
    Err(refuse(format!("{problem}; install it with `pip install {TOOL}=={TOOL_VERSION}`, or likewise with pipx")))
}

/// Copies Python files, and the data files of packages. Other files may be a job's input or its secrets.
fn copy_sources(from: &Path, to: &Path, depth: usize, in_package: bool, total_bytes: &mut u64) -> Result<()> {
    if depth > MAX_FOLDER_DEPTH {
        return Err(refuse(format!("{from:?} is more than {MAX_FOLDER_DEPTH} folders deep; does a link form a loop?")));
    }
    let in_package = in_package || (depth > 0 && from.join("__init__.py").is_file());
    for entry in fs::read_dir(from).with_context(|| format!("cannot read {from:?}"))? {
        let name = entry?.file_name();
        let path = from.join(&name);
        let is_ours = depth == 0 && name == SDK_FOLDER;
        if is_ours || name.as_encoded_bytes().starts_with(b".") || name == "__pycache__" {
            continue;
        }
        if path.is_dir() && !path.join("pyvenv.cfg").exists() {
            copy_sources(&path, &to.join(&name), depth + 1, in_package, total_bytes)?;
        } else if path.is_file() && (in_package || path.extension().is_some_and(|extension| extension == "py")) {
            *total_bytes += path.metadata()?.len();
            if *total_bytes > MAX_SOURCE_BYTES {
                let limit = crate::wording::size(MAX_SOURCE_BYTES);
                return Err(refuse(format!("with {path:?}, the project passes {limit}; grant large data as a folder")));
            }
            write(&to.join(&name), &read(&path)?)?;
        }
    }
    Ok(())
}

/// Takes only wheels that suit any platform, so nothing is compiled and no package's code runs outside Wasm.
fn install(dependencies: &[String], project: &Path, folder: &Path) -> Result<()> {
    if dependencies.is_empty() {
        return Ok(());
    }
    let pip = || {
        let mut command = Command::new("python3");
        command.args(["-I", "-m", "pip"]).current_dir(project).stdin(Stdio::null());
        command
    };
    if !pip().arg("--version").output().is_ok_and(|output| output.status.success()) {
        return Err(refuse("dependencies need pip, which is missing; install it, as in `apt install python3-pip`"));
    }
    crate::say(&format!("Fetching {}", dependencies.join(", ")));
    let output = pip()
        .args(["install", "--quiet", "--disable-pip-version-check", "--no-compile", "--only-binary=:all:"])
        .args(["--platform=any", "--implementation=py", "--python-version", PYTHON_VERSION, "--target"])
        .arg(folder)
        .arg("--")
        .args(dependencies)
        .output()
        .context("cannot start pip")?;
    if !output.status.success() {
        return Err(refuse(format!(
            "cannot bundle the dependencies. Each must have a wheel of pure Python (py3-none-any): a package with \
             native code, such as numpy, cannot run in Wasm. pip says:\n{}",
            String::from_utf8_lossy(&output.stderr).trim_end()
        )));
    }
    Ok(())
}

fn componentize(tool: &Path, scratch: &Path, is_aggregate: bool) -> Result<Vec<u8>> {
    let world = if is_aggregate { "migrating-aggregator" } else { "migrating-timed-operator" };
    let output = Command::new(tool)
        .args(["--quiet", "--wit-path=wit", "--world", world, "componentize", "--python-path=app", "wasmill_app"])
        .current_dir(scratch)
        // With an empty environment named, the tool leaves this machine's own packages out.
        .env("VIRTUAL_ENV", scratch.join("venv"))
        .env("RUST_BACKTRACE", "0")
        .stdin(Stdio::null())
        .output()
        .with_context(|| format!("cannot start {TOOL}"))?;
    if !output.status.success() {
        let messages = String::from_utf8_lossy(&output.stderr);
        match messages.split(ERROR_MARK).nth(1) {
            Some(explained) => bail!("cannot import the operator: {}", explained.trim()),
            None => bail!("{TOOL} failed:\n{}", messages.trim_end()),
        }
    }
    fs::read(scratch.join("index.wasm")).with_context(|| format!("{TOOL} made no module"))
}
