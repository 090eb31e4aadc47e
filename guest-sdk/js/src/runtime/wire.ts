/** The boundary's types, which `tasks lint` generates from wit/. */

export type * from "wasmill:operator/types@1.0.0";
export type { Input, Manifest, Output, State } from "wasmill:operator/setup@1.0.0";
export type { Batch } from "wasmill:operator/processor@1.0.0";
export type { Due } from "wasmill:operator/timers@1.0.0";
