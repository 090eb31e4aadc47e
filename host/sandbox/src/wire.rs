//! The types of `wasmill:operator@1`, as they cross the boundary.
//!
//! Results and imports are generated from the WIT. Arguments are declared again here over borrowed
//! slices, so that they are copied once; wasmtime checks them against each module's own types.

use wasmtime::component::{ComponentType, Lower, TypedFunc};

mod generated {
    wasmtime::component::bindgen!({
        path: "wit",
        world: "timed-operator",
        imports: { default: trappable },
        additional_derives: [PartialEq],
    });
}

pub use generated::TimedOperator as World;
pub use generated::exports::wasmill::operator::setup;
pub use generated::wasmill::operator::types::{
    self, Clocks, Effects, Failure, MapWrites, Rows, TimerWrites, ValueWrites,
};
pub use generated::wasmill::operator::{maps, small_maps, telemetry};

/// A column that the host owns.
pub type Column = Vec<Vec<u8>>;
/// A column on its way into a guest.
pub type ColumnRef<'a> = &'a [&'a [u8]];

#[derive(ComponentType, Lower)]
#[component(record)]
pub struct Keyed<'a> {
    pub count: u32,
    pub slots: &'a [u8],
    pub keys: &'a [ColumnRef<'a>],
    pub values: &'a [ColumnRef<'a>],
}

#[derive(ComponentType, Lower)]
#[component(record)]
pub struct Batch<'a> {
    pub count: u32,
    pub columns: &'a [ColumnRef<'a>],
    pub times: &'a [u8],
    pub changes: &'a [u8],
    pub keyed: Keyed<'a>,
    pub clocks: Clocks,
}

#[derive(ComponentType, Lower)]
#[component(record)]
pub struct Due<'a> {
    pub count: u32,
    #[component(name = "processing-time")]
    pub processing_time: bool,
    pub times: &'a [u8],
    pub tags: ColumnRef<'a>,
    pub keyed: Keyed<'a>,
    pub clocks: Clocks,
}

/// What a call on rows, timers or accumulators returns.
pub type Answer<T> = (Result<T, Failure>,);

pub type Describe<'a> = TypedFunc<(&'a str, &'a [setup::Input]), (Result<setup::Manifest, String>,)>;
pub type Open<'a> = TypedFunc<(&'a str, &'a setup::Context), (Result<(), String>,)>;
pub type Process<'a> = TypedFunc<(u32, Batch<'a>), Answer<Effects>>;
pub type Fire<'a> = TypedFunc<(Due<'a>,), Answer<Effects>>;
pub type Add<'a> = TypedFunc<(u32, &'a [ColumnRef<'a>], &'a [u8], ColumnRef<'a>), Answer<Column>>;
pub type Merge<'a> = TypedFunc<(ColumnRef<'a>, &'a [u8], u32), Answer<Column>>;
pub type Finish<'a> = TypedFunc<(ColumnRef<'a>,), Answer<Vec<Column>>>;
pub type Migrate<'a> = TypedFunc<(u32, u32, ColumnRef<'a>), Answer<Column>>;

/// How often each function's arguments call the guest's allocator, apart from their columns: once
/// for each list, empty or not. The stopwatch lets that many entries into Wasm go by.
pub mod allocations {
    /// Six lists, and the arguments themselves, which are too many for registers.
    pub const PROCESS: usize = 7;
    pub const FIRE: usize = 4;
    pub const ADD: usize = 2;
    pub const MERGE: usize = 1;
    pub const FINISH: usize = 0;
    pub const MIGRATE: usize = 0;
}

/// The full name of one of the package's interfaces.
pub fn interface(name: &str) -> String {
    format!("wasmill:operator/{name}@1.0.0")
}
