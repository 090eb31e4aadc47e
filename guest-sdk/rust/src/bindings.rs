//! Bindings generated from `wit/operator.wit`.
//!
//! Each export has a world of its own, and the worlds that a module uses merge when it becomes a
//! component. So every kind of module shares one set of Rust types.

#![allow(missing_docs, clippy::undocumented_unsafe_blocks, reason = "generated code")]

pub mod base {
    wit_bindgen::generate!({
        path: "wit",
        inline: "package wasmill:rust-base;
            world base {
                import wasmill:operator/maps@1.0.0;
                import wasmill:operator/small-maps@1.0.0;
                import wasmill:operator/telemetry@1.0.0;
                export wasmill:operator/setup@1.0.0;
            }",
        world: "wasmill:rust-base/base",
        generate_all,
        generate_unused_types: true,
        pub_export_macro: true,
        export_macro_name: "export_setup",
    });
}

pub mod processing {
    wit_bindgen::generate!({
        path: "wit",
        inline: "package wasmill:rust-processing; world processing { export wasmill:operator/processor@1.0.0; }",
        world: "wasmill:rust-processing/processing",
        with: { "wasmill:operator/types@1.0.0": crate::bindings::base::wasmill::operator::types },
        generate_all,
        pub_export_macro: true,
        export_macro_name: "export_processor",
    });
}

pub mod timing {
    wit_bindgen::generate!({
        path: "wit",
        inline: "package wasmill:rust-timing; world timing { export wasmill:operator/timers@1.0.0; }",
        world: "wasmill:rust-timing/timing",
        with: { "wasmill:operator/types@1.0.0": crate::bindings::base::wasmill::operator::types },
        generate_all,
        pub_export_macro: true,
        export_macro_name: "export_timers",
    });
}

pub mod aggregating {
    wit_bindgen::generate!({
        path: "wit",
        inline: "package wasmill:rust-aggregating; world aggregating { export wasmill:operator/aggregate@1.0.0; }",
        world: "wasmill:rust-aggregating/aggregating",
        with: { "wasmill:operator/types@1.0.0": crate::bindings::base::wasmill::operator::types },
        generate_all,
        pub_export_macro: true,
        export_macro_name: "export_aggregator",
    });
}

pub mod migrating {
    wit_bindgen::generate!({
        path: "wit",
        inline: "package wasmill:rust-migrating; world migrating { export wasmill:operator/migrate@1.0.0; }",
        world: "wasmill:rust-migrating/migrating",
        with: { "wasmill:operator/types@1.0.0": crate::bindings::base::wasmill::operator::types },
        generate_all,
        pub_export_macro: true,
        export_macro_name: "export_migrate",
    });
}

/// What crosses the boundary, under one name.
pub(crate) mod wire {
    pub use super::base::exports::wasmill::operator::setup::{Context, Input, Manifest, Output, State};
    pub use super::base::wasmill::operator::maps::{Page, Scan};
    pub use super::base::wasmill::operator::small_maps::Entries as SmallMaps;
    pub use super::base::wasmill::operator::types::{
        Clocks, Column, Effects, Failure, Field, Keyed, MapWrites, Rows, TimerWrites, ValueWrites,
    };
    pub use super::processing::exports::wasmill::operator::processor::Batch;
    pub use super::timing::exports::wasmill::operator::timers::Due;
}
