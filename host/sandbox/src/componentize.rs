//! Turning a core module, from any toolchain, into a component.

use std::borrow::Cow;

use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME as WASI_PREVIEW_1, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER as REACTOR_ADAPTER,
};
use wasmill_api::Scrubber;
use wasmparser::{Parser, Payload};
use wit_component::{ComponentEncoder, StringEncoding};

use crate::file::Contents;

const WIT: &str = include_str!("../wit/operator.wit");
const OUR_IMPORTS: [&str; 3] =
    ["wasmill:operator/maps@1.0.0", "wasmill:operator/small-maps@1.0.0", "wasmill:operator/telemetry@1.0.0"];

/// What a core module shows of itself.
#[derive(Default)]
struct Outline<'a> {
    /// Each import's module and name.
    imports: Vec<(&'a str, &'a str)>,
    exports: Vec<&'a str>,
    /// A bindings generator has left our world in it. A C library may leave WASI's alone.
    embeds_our_world: bool,
    embeds_any_world: bool,
}

impl<'a> Outline<'a> {
    fn read(core: &'a [u8]) -> wasmparser::Result<Self> {
        let mut outline = Self::default();
        for payload in Parser::new(0).parse_all(core) {
            match payload? {
                Payload::ImportSection(section) => {
                    for import in section.into_imports() {
                        outline.imports.push(import.map(|import| (import.module, import.name))?);
                    }
                }
                Payload::ExportSection(section) => {
                    for export in section {
                        outline.exports.push(export?.name);
                    }
                }
                Payload::CustomSection(section) if section.name().starts_with("component-type") => {
                    let package = b"wasmill:operator/";
                    outline.embeds_any_world = true;
                    outline.embeds_our_world |= section.data().windows(package.len()).any(|bytes| bytes == package);
                }
                _ => {}
            }
        }
        Ok(outline)
    }

    fn exports_interface(&self, interface: &str) -> bool {
        let prefix = format!("wasmill:operator/{interface}@1.0.0#");
        self.exports.iter().any(|name| name.starts_with(&prefix))
    }

    /// Names the usual mistakes in the author's terms, which the encoder's messages do not.
    fn check(&self) -> Result<(), String> {
        if self.exports.contains(&"_start") && !self.exports.contains(&"_initialize") {
            return Err("it is a command, which exports `_start` and ends when `main` does. Build it as a reactor or \
                        library, as with clang's `-mexec-model=reactor` or Go's `-buildmode=c-shared`"
                .into());
        }
        let is_offered = |module: &str| {
            module == WASI_PREVIEW_1 || OUR_IMPORTS.contains(&module) || (self.embeds_any_world && module.contains(':'))
        };
        match self.imports.iter().find(|(module, _)| !is_offered(module)) {
            Some((module, name)) => Err(format!(
                "it imports `{name}` from `{module}`, which the host does not offer. Define it in the module, or \
                 import only from `{}` and `{WASI_PREVIEW_1}`",
                OUR_IMPORTS.join("`, `")
            )),
            None => Ok(()),
        }
    }

    /// The world that has just the interfaces which the module exports.
    fn world(&self) -> Result<String, String> {
        let [processor, timers, aggregate, migrate] =
            ["processor", "timers", "aggregate", "migrate"].map(|interface| self.exports_interface(interface));
        let world = match (processor, timers, aggregate) {
            (true, false, false) => "operator",
            (true, true, false) => "timed-operator",
            (false, false, true) => "aggregator",
            (false, _, false) => {
                return Err("it exports neither `wasmill:operator/processor@1.0.0#process` nor \
                            `wasmill:operator/aggregate@1.0.0#add`"
                    .into());
            }
            _ => return Err("it exports functions of both an operator and an aggregate, and can be only one".into()),
        };
        Ok(if migrate { format!("migrating-{world}") } else { world.to_owned() })
    }
}

fn explain(error: impl std::fmt::Display) -> String {
    format!("{error:#}")
}

fn with_world(core: &[u8], world: &str) -> Result<Vec<u8>, String> {
    let mut wit = wit_parser::Resolve::default();
    let package = wit.push_str("operator.wit", WIT).map_err(explain)?;
    let world = wit.select_world(&[package], Some(world)).map_err(explain)?;
    let mut core = core.to_vec();
    wit_component::embed_component_metadata(&mut core, &wit, world, StringEncoding::UTF8).map_err(explain)?;
    Ok(core)
}

fn wrap(core: &[u8]) -> Result<Vec<u8>, String> {
    let outline = Outline::read(core).map_err(|error| format!("it is damaged: {error}"))?;
    outline.check()?;
    let core = if outline.embeds_our_world { Cow::from(core) } else { with_world(core, &outline.world()?)?.into() };
    let mut encoder = ComponentEncoder::default().validate(true).module(&core).map_err(explain)?;
    if outline.imports.iter().any(|&(module, _)| module == WASI_PREVIEW_1) {
        encoder = encoder.adapter(WASI_PREVIEW_1, REACTOR_ADAPTER).map_err(explain)?;
    }
    encoder.encode().map_err(explain)
}

/// Turns a core module, plain or a WASI preview 1 reactor, into a component. A component is returned as it is.
///
/// A module that does not embed its world is given the one that its exports fit.
///
/// # Errors
///
/// A sentence for the user, if the bytes are neither, or the module does not fit the world.
pub fn componentize(core_or_component: &[u8]) -> Result<Vec<u8>, String> {
    match Contents::of(core_or_component) {
        Contents::Component => Ok(core_or_component.to_vec()),
        Contents::CoreModule => wrap(core_or_component)
            .map_err(|reason| format!("cannot make a component of the module: {}", Scrubber::default().line(&reason))),
        Contents::NativeCode | Contents::Other => Err("the file is not WebAssembly".into()),
    }
}
