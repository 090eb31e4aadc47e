/** Exceptions as the host's failures, with stacks that name the author's files. */

import { type Locations, locate } from "../locations.ts";
import { brief, inspect } from "./inspect.ts";

/** The builder appends this to the bundle. */
declare const wasmillLocations: Locations | undefined;

const MAX_CAUSES = 4;

/** A fault of the job and not of the code, so it is told without a stack. */
export class Refusal extends Error {}

/** A fault that was found outside the row's own turn. */
export class RowFault extends Error {
  /** Undefined if the host must search for the row. */
  readonly row: number | undefined;

  constructor(row: number | undefined, message: string) {
    super(message);
    this.row = row;
  }
}

/** A value of a column, perhaps deep inside it, that cannot be read or written. */
export class Misfit extends Error {
  /** Leads from the column in hand to the value, as in `[2].name`. */
  path = "";
  /** Only for a value that is read: its row in the column in hand. */
  row: number;
  readonly #say: (what: string) => string;

  constructor(say: (what: string) => string, row = 0) {
    super();
    this.#say = say;
    this.row = row;
  }

  about(column: string): string {
    return this.#say(`column "${column}${this.path}"`);
  }
}

/** Passes an error on from an item or a field to what holds it. */
export function rethrowUnder(error: unknown, step: string): never {
  if (error instanceof Misfit) error.path = step + error.path;
  throw error;
}

export function explain(thrown: unknown, depth = 0): string {
  if (thrown instanceof Refusal) return thrown.message;
  if (!(thrown instanceof Error)) return typeof thrown === "string" ? thrown : `thrown: ${inspect(thrown)}`;
  const heading = thrown instanceof RowFault ? thrown.message : `${thrown.name}: ${thrown.message}`;
  const frames = typeof wasmillLocations === "undefined" ? [] : locate(thrown.stack ?? "", wasmillLocations);
  const hasCause = thrown.cause !== undefined && depth < MAX_CAUSES;
  return [heading, ...frames, ...(hasCause ? [`Caused by: ${explain(thrown.cause, depth + 1)}`] : [])].join("\n");
}

/** Never throws, and has no lone surrogate: either would trap at the boundary. */
export function messageOf(thrown: unknown): string {
  try {
    return explain(thrown).toWellFormed();
  } catch {
    return "the operator threw a value that cannot be shown";
  }
}

export function reasonOf(thrown: unknown): string {
  return thrown instanceof Error ? thrown.message : inspect(thrown);
}

const SYNCHRONOUS = "an operator cannot wait, so remove `async` and do not return a promise";

export function checkHandler(what: string, handler: unknown): void {
  if (typeof handler !== "function") throw new TypeError(`${what} must be a function, not ${brief(handler)}`);
  const kind = Object.prototype.toString.call(handler);
  if (kind.includes("Async")) throw new TypeError(`${what} is async; ${SYNCHRONOUS}`);
  if (kind.includes("Generator")) throw new TypeError(`${what} is a generator, which would never run; use \`emit\``);
}

export function checkResult(result: unknown): void {
  if (result instanceof Promise) throw new TypeError(`the function returned a promise; ${SYNCHRONOUS}`);
}

/** Plain JavaScript has no compiler to find a misspelt option. */
export function checkOptions(what: string, options: object, known: readonly string[]): void {
  const unknown = Object.keys(options).find((name) => !known.includes(name));
  if (unknown !== undefined)
    throw new TypeError(`${what} has no option ${brief(unknown)}; it takes ${known.join(", ")}`);
}

/** The position of `value` among `choices`. */
export function choose(what: string, value: unknown, choices: readonly string[]): number {
  const index = choices.indexOf(value as string);
  if (index < 0) throw new TypeError(`${what} must be one of ${choices.map(brief).join(", ")}, not ${brief(value)}`);
  return index;
}
