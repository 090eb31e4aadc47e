//! WASI 0.2, with nothing behind it but what the job grants.

use wasmtime::Result;
use wasmtime::component::{HasSelf, Linker, Resource, ResourceTable};
use wasmtime_wasi::p2::DynPollable;
use wasmtime_wasi::p2::bindings::io::poll as unbounded;
use wasmtime_wasi::p2::bindings::sync::io::poll;
use wasmtime_wasi::runtime::in_tokio;
use wasmtime_wasi::{FsPerms, WasiCtx, WasiCtxView, WasiView};

use super::log::Log;
use crate::host::Host;
use crate::step::StepModule;

/// Open files are among these, so the number is well below a process's usual limit.
pub const MAX_RESOURCES: usize = 256;
const MAX_RANDOM_BYTES: u64 = 1 << 20;

pub fn link(linker: &mut Linker<Host>) -> Result<()> {
    wasmtime_wasi::p2::add_to_linker_sync(linker)?;
    linker.allow_shadowing(true);
    poll::add_to_linker::<_, HasSelf<Host>>(linker, |host| host)
}

pub fn resources() -> ResourceTable {
    let mut resources = ResourceTable::new();
    resources.set_max_capacity(MAX_RESOURCES);
    resources
}

pub fn context(step: &StepModule, log: &Log) -> Result<WasiCtx, String> {
    let [stdout, stderr] = log.streams();
    let mut builder = WasiCtx::builder();
    builder.stdout(stdout).stderr(stderr).envs(&step.variables).max_random_size(MAX_RANDOM_BYTES);
    builder.allow_tcp(false).allow_udp(false).allow_ip_name_lookup(false).allow_blocking_current_thread(true);
    for (guest_path, host_path) in &step.folders {
        if let Err(error) = builder.preopened_dir(host_path, guest_path, FsPerms::ReadOnly) {
            return Err(format!("cannot open the folder {host_path:?}, which the step grants: {error}"));
        }
    }
    Ok(builder.build())
}

impl WasiView for Host {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.resources }
    }
}

impl Host {
    /// A tick cannot interrupt a guest that waits in the host, so the wait itself ends at the deadline.
    fn wait<T>(&mut self, wait: impl AsyncFnOnce(&mut ResourceTable) -> Result<T>) -> Result<T> {
        let left = self.deadline.left()?;
        let outcome = in_tokio(async { tokio::time::timeout(left, wait(&mut self.resources)).await });
        outcome.map_err(|_| self.deadline.passed())?
    }
}

impl poll::Host for Host {
    fn poll(&mut self, pollables: Vec<Resource<DynPollable>>) -> Result<Vec<u32>> {
        self.wait(async |resources| unbounded::Host::poll(resources, pollables).await)
    }
}

impl poll::HostPollable for Host {
    fn block(&mut self, pollable: Resource<DynPollable>) -> Result<()> {
        self.wait(async |resources| unbounded::HostPollable::block(resources, pollable).await)
    }

    fn ready(&mut self, pollable: Resource<DynPollable>) -> Result<bool> {
        poll::HostPollable::ready(&mut self.resources, pollable)
    }

    fn drop(&mut self, pollable: Resource<DynPollable>) -> Result<()> {
        poll::HostPollable::drop(&mut self.resources, pollable)
    }
}
