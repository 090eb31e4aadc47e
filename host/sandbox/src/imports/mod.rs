//! Everything that a guest can call.

pub mod log;
pub mod maps;
mod telemetry;
pub mod wasi;

use wasmtime::Engine;
use wasmtime::component::{HasSelf, Linker};

use crate::host::Host;
use crate::wire;

impl wire::types::Host for Host {}

pub fn linker(engine: &Engine) -> wasmtime::Result<Linker<Host>> {
    let mut linker = Linker::new(engine);
    wire::World::add_to_linker::<_, HasSelf<Host>>(&mut linker, |host| host)?;
    wasi::link(&mut linker)?;
    Ok(linker)
}
