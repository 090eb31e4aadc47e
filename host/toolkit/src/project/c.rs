//! Builds a C or C++ project with clang, and links it with the SDK's runtime.

use std::cmp::Reverse;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs, io};

use anyhow::{Context, Result};

use super::tools::output_of;
use super::{Built, Files, Language, name_of, read, unpack, write};
use crate::refuse;

const SDK: Files = carried!("c/sdk");
const BINDINGS: Files = carried!("c/bindings");

pub const C: Language = Language {
    name: "c",
    sign: "a .c or .cpp file",
    recognises: |project| Inputs::of(project).is_ok_and(|inputs| !inputs.sources.is_empty()),
    template: carried!("c/template"),
    sdk: &[("wasmill-sdk", SDK), ("wasmill-sdk/bindings", BINDINGS)],
    build,
};

/// Toolchains before 2024 know only the second name, and the latest only the first.
const TARGETS: [&str; 2] = ["--target=wasm32-wasip1", "--target=wasm32-wasi"];
const COMPILE: [&str; 6] = ["-c", "-O2", "-msimd128", "-mbulk-memory", "-mnontrapping-fptoint", "-Wall"];
const CPP: [&str; 2] = ["-std=c++20", "-fno-exceptions"];
/// With the stack first, its overflow traps and spoils no data. No `-O`, which would have clang run any `wasm-opt`
/// that it finds and so lose the names of functions.
const LINK: [&str; 2] = ["-mexec-model=reactor", "-Wl,--stack-first,-z,stack-size=1048576"];
const MAX_FOLDER_DEPTH: usize = 32;

/// A project's files, relative to it: those in its folder, and anywhere under `src`.
#[derive(Default)]
struct Inputs {
    sources: Vec<PathBuf>,
    archives: Vec<PathBuf>,
}

impl Inputs {
    fn of(project: &Path) -> io::Result<Self> {
        let mut inputs = Self::default();
        inputs.add(project, Path::new("."), 0)?;
        inputs.sources.sort();
        inputs.archives.sort();
        Ok(inputs)
    }

    fn add(&mut self, project: &Path, folder: &Path, depth: usize) -> io::Result<()> {
        for entry in fs::read_dir(project.join(folder))? {
            let name = entry?.file_name();
            let path = folder.join(&name);
            if name.as_encoded_bytes().starts_with(b".") {
                continue;
            }
            if project.join(&path).is_dir() {
                if depth == MAX_FOLDER_DEPTH {
                    return Err(io::Error::other(format!("its folders nest more than {MAX_FOLDER_DEPTH} deep")));
                } else if depth > 0 || name == "src" {
                    self.add(project, &path, depth + 1)?;
                }
            } else if is_cpp(&path) || path.extension() == Some("c".as_ref()) {
                self.sources.push(path);
            } else if path.extension() == Some("a".as_ref()) {
                self.archives.push(path);
            }
        }
        Ok(())
    }
}

fn is_cpp(source: &Path) -> bool {
    matches!(source.extension().and_then(OsStr::to_str), Some("cc" | "cpp" | "cxx"))
}

fn build(project: &Path) -> Result<Built> {
    let inputs = Inputs::of(project).with_context(|| format!("cannot list {project:?}"))?;
    let has_cpp = inputs.sources.iter().any(|source| is_cpp(source));
    let temporary = tempfile::tempdir().context("cannot make a temporary folder")?;
    let work = &std::path::absolute(temporary.path())?;
    let clang = Clang::find(work, has_cpp)?;
    // The header must match the runtime, so a project's own copy is only for its editor.
    unpack(SDK, work)?;
    unpack(BINDINGS, &work.join("bindings"))?;

    let flags = project_flags(project)?;
    let mut objects = Vec::new();
    for (index, source) in inputs.sources.iter().enumerate() {
        let object = work.join(format!("source-{index}.o"));
        let mut compile = clang.command(project);
        compile.args(COMPILE).arg("-I").arg(work.join("include")).args(if is_cpp(source) { &CPP[..] } else { &[] });
        // A standard is for one of the two languages, and clang refuses it for the other.
        compile.args(flags.iter().filter(|flag| !flag.starts_with("-std=") || flag.contains("++") == is_cpp(source)));
        output_of("clang", compile.arg(source).arg("-o").arg(&object))?;
        objects.push(object);
    }
    objects.push(compile_runtime(&clang, work, kind_of(&objects)?)?);

    let module = work.join("module.wasm");
    let mut link = clang.command(project);
    link.args(has_cpp.then_some("--driver-mode=g++")).args(LINK).args(objects).args(inputs.archives);
    output_of("clang", link.arg("-o").arg(&module))?;
    Ok(Built { name: name_of(project)?, wasm: read(&module)? })
}

/// The lines of `compile_flags.txt`, which clangd reads too.
fn project_flags(project: &Path) -> Result<Vec<String>> {
    let path = project.join("compile_flags.txt");
    match fs::read_to_string(&path) {
        Ok(text) => Ok(text.lines().map(str::trim).filter(|line| !line.is_empty()).map(String::from).collect()),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        Err(error) => Err(refuse(format!("cannot read {path:?}: {error}"))),
    }
}

/// `operator` or `aggregate`, by the symbol that the header's export macro defined.
fn kind_of(objects: &[PathBuf]) -> Result<&'static str> {
    let mut kinds = Vec::new();
    for object in objects {
        let bytes = read(object)?;
        let defines = |kind: &&str| memchr::memmem::find(&bytes, format!("wmi_exported_{kind}").as_bytes()).is_some();
        kinds.extend(["operator", "aggregate"].into_iter().filter(defines));
    }
    match kinds[..] {
        [kind] => Ok(kind),
        _ => Err(refuse(format!(
            "a project uses one of WASMILL_OPERATOR, WASMILL_COLUMN_OPERATOR and WASMILL_AGGREGATE once, and this has {}",
            kinds.len()
        ))),
    }
}

/// Compiles it as one unit, which is quicker and lets clang inline across its files.
fn compile_runtime(clang: &Clang, work: &Path, kind: &str) -> Result<PathBuf> {
    let is_wanted = |path: &&Path| {
        let in_folder = path.parent().is_some_and(|folder| folder == "src" || folder == Path::new("src").join(kind));
        in_folder && path.extension() == Some("c".as_ref())
    };
    let sources = SDK.iter().map(|(path, _)| Path::new(path)).filter(is_wanted);
    let unit: String = sources.map(|path| format!("#include {path:?}\n")).collect();
    write(&work.join("runtime.c"), unit.as_bytes())?;
    let mut compile = clang.command(work);
    output_of("clang", compile.args(COMPILE).args(["-w", "-Iinclude", &format!("-Ibindings/{kind}"), "runtime.c"]))?;
    Ok(work.join("runtime.o"))
}

struct Clang {
    program: PathBuf,
    target: &'static str,
}

impl Clang {
    /// The first that can link a program for WASI, since any of the linker and the libraries may be missing.
    fn find(work: &Path, needs_cpp: bool) -> Result<Self> {
        let (probe, header) = if needs_cpp { ("probe.cpp", "cstdlib") } else { ("probe.c", "stdlib.h") };
        write(&work.join(probe), format!("#include <{header}>\n").as_bytes())?;
        let works = |clang: &Self| {
            let mut link = clang.command(work);
            link.args(needs_cpp.then_some("--driver-mode=g++")).args(LINK).arg(probe);
            link.stdin(Stdio::null()).output().is_ok_and(|output| output.status.success())
        };
        let wasi_sdk = variable("WASI_SDK_PATH");
        let programs = wasi_sdk.as_ref().map_or_else(installed_clangs, |sdk| vec![Path::new(sdk).join("bin/clang")]);
        let programs = programs.into_iter().filter_map(|program| std::path::absolute(program).ok());
        let mut candidates =
            programs.flat_map(|program| TARGETS.map(|target| Self { program: program.clone(), target }));
        candidates.find(works).ok_or_else(|| {
            let (language, more) =
                if needs_cpp { ("C++", " libc++-19-dev-wasm32 libc++abi-19-dev-wasm32") } else { ("C", "") };
            refuse(match wasi_sdk {
                Some(sdk) => {
                    format!("WASI_SDK_PATH is {sdk:?}, which has no bin/clang that builds {language} for WASI")
                }
                None => format!(
                    "no clang here builds {language} for WASI. On Debian or Ubuntu, run `apt install clang-19 lld-19 \
                     wasi-libc libclang-rt-19-dev-wasm32{more}`. Elsewhere, unpack wasi-sdk \
                     (https://github.com/WebAssembly/wasi-sdk) and set WASI_SDK_PATH to its folder"
                ),
            })
        })
    }

    fn command(&self, folder: &Path) -> Command {
        let mut command = Command::new(&self.program);
        command.current_dir(folder).arg(self.target);
        command
    }
}

fn variable(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

/// Each `clang` on the `PATH`, then each `clang-N` from the newest, then wasi-sdk's in its usual place.
fn installed_clangs() -> Vec<PathBuf> {
    let path = variable("PATH").unwrap_or_default();
    let files = env::split_paths(&path).filter_map(|folder| fs::read_dir(folder).ok()).flatten().flatten();
    let rank = |name: &str| if name == "clang" { Some(u32::MAX) } else { name.strip_prefix("clang-")?.parse().ok() };
    let mut found: Vec<_> = files.filter_map(|file| Some((rank(file.file_name().to_str()?)?, file.path()))).collect();
    found.sort_by_key(|&(rank, _)| Reverse(rank));
    found.into_iter().map(|(_, program)| program).chain(["/opt/wasi-sdk/bin/clang".into()]).collect()
}
