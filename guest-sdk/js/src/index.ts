/** The SDK for wasmill operators in JavaScript and TypeScript. */

export { aggregate, migration, operator } from "./define.ts";
export { MAX_TIME, MIN_TIME, t } from "./types.ts";
export type { Column, Fields, Infer, Row, Type, Value } from "./types.ts";
export type * from "./state.ts";
export type * from "./step.ts";
