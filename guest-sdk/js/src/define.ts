/** What a module exports by default. */

import type { Migration } from "./state.ts";
import type { AggregateStep, OperatorStep } from "./step.ts";
import type { Type } from "./types.ts";

export interface Definition<Step> {
  /** @internal */
  readonly kind: "operator" | "aggregate";
  /** @internal */
  readonly setup: (step: Step) => void;
}

/**
 * Defines an operator. `setup` runs when the job is checked and in every fresh instance, and must
 * declare the same each time. What it throws refuses the job.
 */
export function operator(setup: (step: OperatorStep) => void): Definition<OperatorStep> {
  return { kind: "operator", setup };
}

/** Defines a window's aggregate. `setup` runs as an {@link operator}'s does. */
export function aggregate(setup: (step: AggregateStep) => void): Definition<AggregateStep> {
  return { kind: "aggregate", setup };
}

/** Turns stored values of an old version into the present type. The result must depend on the value alone. */
export function migration<Old, New>(version: number, type: Type<Old>, convert: (old: Old) => New): Migration<New> {
  return { version, type, convert: convert as (old: unknown) => New };
}
