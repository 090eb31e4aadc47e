//! Joins profiles of one thread each into one with many.
//!
//! In version 55 of the processed profile format a thread has its own strings, functions, frames and stacks.
//! It shares only the libraries, the categories and the time at which the profile starts.

use serde_json::{Value, json};

use super::INTERVAL;

/// The columns of a thread's tables that hold an index into `libs`.
const LIBRARY_COLUMNS: [&str; 2] = ["/resourceTable/lib", "/nativeSymbols/libIndex"];
/// Its times, in milliseconds from the start. Each sample's is relative to the one before.
const TIMES: [&str; 3] = ["/registerTime", "/unregisterTime", "/samples/timeDeltas/0"];

pub struct Merged<'a> {
    job: &'a str,
    /// The first profile's. They differ only in name and start.
    meta: Value,
    libraries: Vec<Value>,
    /// Each with the start of its own profile, in milliseconds since 1970.
    threads: Vec<(f64, Value)>,
}

impl<'a> Merged<'a> {
    pub fn new(job: &'a str) -> Self {
        Self { job, meta: Value::Null, libraries: Vec::new(), threads: Vec::new() }
    }

    /// `profile` is as Wasmtime wrote it.
    pub fn add(&mut self, name: &str, mut profile: Value) {
        let mut thread = profile["threads"][0].take();
        for column in LIBRARY_COLUMNS {
            for index in items(&mut thread, column) {
                *index = json!(index.as_u64().map(|index| index + self.libraries.len() as u64));
            }
        }
        self.libraries.extend(items(&mut profile, "/libs").map(Value::take));

        // Wasmtime gives every sample a weight of 1, whatever time it stands for.
        let weight = |micros: &mut Value| micros.as_u64().map(|micros| micros / INTERVAL.as_micros() as u64);
        thread["samples"]["weight"] = items(&mut thread, "/samples/threadCPUDelta").map(weight).collect();
        thread["name"] = name.into();
        thread["tid"] = (self.threads.len() + 1).to_string().into();
        // Otherwise the track would take the name of the process.
        thread["isMainThread"] = false.into();
        thread["processName"] = self.job.into();
        thread["processShutdownTime"] = Value::Null;
        self.threads.push((profile["meta"]["startTime"].as_f64().unwrap_or_default(), thread));
        if self.meta.is_null() {
            self.meta = profile["meta"].take();
        }
    }

    pub fn finish(self) -> Value {
        let Self { job, mut meta, libraries, threads } = self;
        let start = threads.iter().map(|(start, _)| *start).fold(f64::INFINITY, f64::min);
        meta["product"] = job.into();
        meta["startTime"] = start.into();
        // Or the viewer would ask a server for the functions' names.
        meta["symbolicated"] = true.into();
        // Or it would hide the steps that take little time.
        meta["initialVisibleThreads"] = (0..threads.len()).collect();
        let mut profile = json!({ "meta": meta, "libs": libraries, "pages": [], "counters": [] });
        profile["threads"] =
            threads.into_iter().map(|(own_start, thread)| delayed(thread, own_start - start)).collect();
        profile
    }
}

fn delayed(mut thread: Value, millis: f64) -> Value {
    for place in TIMES {
        if let Some(time) = thread.pointer_mut(place) {
            *time = json!(time.as_f64().map(|time| time + millis));
        }
    }
    thread
}

fn items<'a>(value: &'a mut Value, place: &str) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    value.pointer_mut(place).and_then(Value::as_array_mut).into_iter().flatten()
}
