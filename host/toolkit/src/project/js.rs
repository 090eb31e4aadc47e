//! Builds a JavaScript or TypeScript project: Node.js runs the SDK's builder, which bundles it into QuickJS.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde::Deserialize;

use super::tools::{output_of, private_folder};
use super::{Built, Files, Language, name_of, read, unpack};
use crate::refuse;

const SDK: Files = carried!("js/sdk");
const SDK_FOLDER: &str = "wasmill-sdk";
const BUILDER: &str = "builder/build.mjs";
const ENTRIES: [&str; 2] = ["operator.ts", "operator.js"];
const LEAST_NODE: u32 = 18;
/// The SDK relies on how this version maps the interface's types, and on the engine's built-ins.
const COMPONENTIZER_VERSION: &str = "0.5.0";
const ESBUILD_VERSION: &str = "0.28.2";

pub const JS: Language = Language {
    name: "js",
    sign: "package.json",
    recognises: |project| ENTRIES.iter().chain(&["package.json"]).any(|file| project.join(file).is_file()),
    template: carried!("js/template"),
    sdk: &[(SDK_FOLDER, SDK)],
    build,
};

pub const TS: Language = Language { name: "ts", template: carried!("js/template-ts"), ..JS };

/// Of a `package.json`.
#[derive(Default, Deserialize)]
struct Package {
    name: Option<String>,
    version: Option<String>,
    main: Option<String>,
}

impl Package {
    fn of(folder: &Path) -> Result<Self> {
        let path = folder.join("package.json");
        if !path.is_file() {
            return Ok(Self::default());
        }
        let json = read(&path)?;
        serde_json::from_slice(&json).map_err(|error| refuse(format!("{path:?}: {error}")))
    }

    /// Without its scope, and only if it can name a file.
    fn file_name(&self) -> Option<&str> {
        let is_plain = |name: &&str| name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        self.name.as_deref()?.rsplit('/').next().filter(|name| !name.is_empty()).filter(is_plain)
    }
}

fn build(project: &Path) -> Result<Built> {
    let project = project.canonicalize().with_context(|| format!("cannot find {project:?}"))?;
    let package = Package::of(&project)?;
    let mut entries = package.main.as_deref().into_iter().chain(ENTRIES);
    let Some(entry) = entries.find(|entry| project.join(entry).is_file()) else {
        return Err(refuse(format!("{project:?} has no operator.ts or operator.js, nor a file that `main` names")));
    };
    let mut node = Command::new(find_node()?);
    let tools =
        [find_tool(&project, "esbuild", None)?, find_tool(&project, "componentize-qjs", Some(COMPONENTIZER_VERSION))?];

    let scratch = tempfile::tempdir().context("cannot make a temporary folder")?;
    // A project builds with its own copy of the SDK, which is the one that its types were checked against.
    let mut sdk = project.join(SDK_FOLDER);
    if !sdk.join(BUILDER).is_file() {
        sdk = scratch.path().join(SDK_FOLDER);
        unpack(SDK, &sdk)?;
    }
    let out = scratch.path().join("operator.wasm");
    output_of("the JavaScript build", node.arg(sdk.join(BUILDER)).arg(&project).arg(entry).arg(&out).args(tools))?;
    let name = package.file_name().map_or_else(|| name_of(&project), |name| Ok(name.to_owned()))?;
    Ok(Built { name, wasm: read(&out)? })
}

/// The user's own if it is recent enough, or else the one that a checkout installs.
fn find_node() -> Result<PathBuf> {
    let major_version = |node: &Path| -> Option<u32> {
        let version = String::from_utf8(Command::new(node).arg("--version").output().ok()?.stdout).ok()?;
        version.strip_prefix('v')?.split('.').next()?.parse().ok()
    };
    let candidates = [Some("node".into()), private_folder().map(|tools| tools.join("node/bin/node"))];
    candidates.into_iter().flatten().find(|node: &PathBuf| major_version(node) >= Some(LEAST_NODE)).ok_or_else(|| {
        refuse(format!(
            "a JavaScript project needs Node.js {LEAST_NODE} or later; install it from https://nodejs.org, \
             or with `apt install nodejs npm` or `brew install node`"
        ))
    })
}

/// The folder of an npm package: where Node.js would find it from the project, or else where a checkout installs it.
fn find_tool(project: &Path, name: &str, version: Option<&str>) -> Result<PathBuf> {
    let roots = project.ancestors().map(Path::to_owned).chain(private_folder().map(|tools| tools.join("js")));
    let suits = |folder: &PathBuf| {
        let found = Package::of(folder).ok().and_then(|package| package.version);
        found.is_some_and(|found| version.is_none_or(|wanted| found == wanted))
    };
    roots.map(|root| root.join("node_modules").join(name)).find(suits).ok_or_else(|| {
        let wanted = version.map_or(name.to_owned(), |version| format!("{name} {version}"));
        refuse(format!(
            "the npm package {wanted} is missing; in {project:?}, run \
             `npm install --save-dev --save-exact esbuild@{ESBUILD_VERSION} componentize-qjs@{COMPONENTIZER_VERSION}`"
        ))
    })
}
