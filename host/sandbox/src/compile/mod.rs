//! From a component's bytes to native code that is linked and ready to instantiate.

mod child;
mod limits;
mod order;
mod parent;

use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::Arc;

use wasmill_plan::Role;
use wasmtime::component::{Component, ComponentExportIndex, InstancePre, Linker};
use wasmtime::{Config, Engine, WasmBacktraceDetails};

pub use self::child::serve_as_compiler;
pub use self::limits::CompileLimits;
use self::order::{Order, cannot_compile, quote};
use crate::cache::Cache;
use crate::file::ModuleFile;
use crate::host::Host;
use crate::manifest::Identity;
use crate::ticker::Ticker;
use crate::{imports, progress, wire};

/// Half of the smallest stack that Rust gives a thread, which leaves the host the other half.
const WASM_STACK_BYTES: usize = 1 << 20;
const BACKTRACE_FRAMES: usize = 32;

pub struct Compiler {
    linker: Linker<Host>,
    cache: Option<Cache>,
    source_lines: bool,
    limits: CompileLimits,
    ticker: Arc<Ticker>,
}

/// A module that has everything it imports, and exports one of the worlds.
pub struct Compiled {
    pub file: ModuleFile,
    pub linked: InstancePre<Host>,
    pub exports: ExportIndices,
    pub ticker: Arc<Ticker>,
}

pub struct ExportIndices {
    pub describe: ComponentExportIndex,
    pub open: ComponentExportIndex,
    pub process: Option<ComponentExportIndex>,
    pub fire: Option<ComponentExportIndex>,
    pub add: Option<ComponentExportIndex>,
    pub merge: Option<ComponentExportIndex>,
    pub finish: Option<ComponentExportIndex>,
    pub migrate: Option<ComponentExportIndex>,
}

/// The same in the process that compiles and the one that runs.
fn engine(source_lines: bool) -> wasmtime::Result<Engine> {
    let mut config = Config::new();
    config.epoch_interruption(true).max_wasm_stack(WASM_STACK_BYTES);
    // Each memory has its whole 4 GiB reserved, between guard pages, so code needs no bounds checks.
    config.memory_reservation(1 << 32).memory_may_move(false);
    // A row that is run again, perhaps on another machine, must give the same result.
    config.relaxed_simd_deterministic(true);
    config.wasm_wide_arithmetic(true);
    // Wasmtime reads the DWARF anew for every frame of every trap.
    let details = if source_lines { WasmBacktraceDetails::Enable } else { WasmBacktraceDetails::Disable };
    config.wasm_backtrace_details(details);
    config.wasm_backtrace_max_frames(NonZeroUsize::new(BACKTRACE_FRAMES));
    Engine::new(&config)
}

impl Compiler {
    pub fn new(cache: Option<&Path>, source_lines: bool, limits: CompileLimits) -> wasmtime::Result<Self> {
        let engine = engine(source_lines)?;
        Ok(Self {
            linker: imports::linker(&engine)?,
            cache: cache.and_then(|folder| Cache::open(folder, &engine)),
            source_lines,
            limits,
            ticker: Arc::new(Ticker::start(engine)?),
        })
    }

    /// An error goes on from the words "the module PATH". `name` is for reports of progress.
    pub fn compile(&self, name: &str, file: ModuleFile, threads: usize) -> Result<Compiled, String> {
        let component = self.component(name, &file, threads)?;
        let exports = ExportIndices::find(&component)?;
        let linked = self.linker.instantiate_pre(&component).map_err(|error| {
            format!("may import only wasmill:operator@1.0.0 and WASI 0.2's command-line world: {}", quote(error))
        })?;
        Ok(Compiled { file, linked, exports, ticker: self.ticker.clone() })
    }

    fn component(&self, name: &str, file: &ModuleFile, threads: usize) -> Result<Component, String> {
        let (engine, cache) = (self.linker.engine(), self.cache.as_ref());
        let cached = cache.and_then(|cache| cache.read(&file.sha256));
        // SAFETY: the cache returns only what this user stored there, intact, for this module and this engine.
        if let Some(component) = cached.and_then(|code| unsafe { Component::deserialize(engine, code) }.ok()) {
            return Ok(component);
        }
        let order = Order { parent: std::process::id(), threads, source_lines: self.source_lines, limits: self.limits };
        let code = progress::while_compiling(name, &file.bytes, || parent::compile(&order, &file.bytes))?;
        // SAFETY: it is the whole of what this same program has just made with Wasmtime.
        let component = unsafe { Component::deserialize(engine, &code) }.map_err(cannot_compile)?;
        cache.inspect(|cache| cache.write(&file.sha256, &code));
        Ok(component)
    }
}

impl Compiled {
    pub fn identity(&self) -> Identity<'_> {
        let role = if self.exports.process.is_some() { Role::Operator } else { Role::Aggregate };
        let (exports_timers, exports_migrate) = (self.exports.fire.is_some(), self.exports.migrate.is_some());
        Identity { sha256: &self.file.sha256, role, exports_timers, exports_migrate }
    }
}

impl ExportIndices {
    fn find(component: &Component) -> Result<Self, String> {
        let missing = |what: String| format!("does not export {what}; build it with a wasmill SDK, or from its WIT");
        // An interface may be absent, but not a function of one that is present.
        let optional = |interface: &str, function: &str| {
            let interface = wire::interface(interface);
            let Some(parent) = component.get_export_index(None, interface.as_str()) else { return Ok(None) };
            let index = component.get_export_index(Some(&parent), function);
            index.map(Some).ok_or_else(|| missing(format!("`{function}` in {interface}")))
        };
        let setup = |function| optional("setup", function)?.ok_or_else(|| missing(wire::interface("setup")));
        let exports = Self {
            describe: setup("describe")?,
            open: setup("open")?,
            process: optional("processor", "process")?,
            fire: optional("timers", "fire")?,
            add: optional("aggregate", "add")?,
            merge: optional("aggregate", "merge")?,
            finish: optional("aggregate", "finish")?,
            migrate: optional("migrate", "migrate")?,
        };
        match (exports.process, exports.add) {
            (None, None) => {
                Err(missing(format!("{} or {}", wire::interface("processor"), wire::interface("aggregate"))))
            }
            (Some(_), Some(_)) => Err("exports both `processor` and `aggregate`; build a module for each".into()),
            _ => Ok(exports),
        }
    }
}
