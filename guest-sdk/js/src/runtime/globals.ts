/** Globals that QuickJS lacks, or that a snapshot spoils. This runs before any of the author's code. */

import { type Level, log } from "wasmill:operator/telemetry@1.0.0";
import { explain } from "./errors.ts";
import { inspect } from "./inspect.ts";
import { TextDecoder, TextEncoder } from "./text.ts";

const MAX_EARLY_LINES = 50;

/** A module's top level runs while it is built, with no host. What it logs waits here. */
let early: [Level, string][] | undefined = [];

function show(value: unknown): string {
  return typeof value === "string" ? value : value instanceof Error ? explain(value) : inspect(value);
}

function format([first, ...rest]: unknown[]): string {
  const fill = (mark: string) => (mark === "%%" ? "%" : rest.length > 0 ? show(rest.shift()) : mark);
  const head = typeof first === "string" && rest.length > 0 ? first.replace(/%[sdifoOj%]/g, fill) : show(first);
  return [head, ...rest.map(show)].join(" ");
}

function logger(level: Level): (...values: unknown[]) => void {
  return (...values) => {
    const line = values.length > 0 ? format(values).toWellFormed() : "";
    if (!early) log(level, line);
    else if (early.length < MAX_EARLY_LINES) early.push([level, line]);
  };
}

function cannotWait(name: string): () => never {
  return () => {
    throw new Error(`an operator has no \`${name}\`; use \`step.onTimer\``);
  };
}

/** xoshiro128**. QuickJS seeds its own generator before the snapshot, so every instance would repeat one sequence. */
const seed = new Uint32Array([1, 2, 3, 4]);

function nextWord(): number {
  const scaled = Math.imul(seed[1], 5);
  const shifted = seed[1] << 9;
  seed[2] ^= seed[0];
  seed[3] ^= seed[1];
  seed[1] ^= seed[2];
  seed[0] ^= seed[3];
  seed[2] ^= shifted;
  seed[3] = (seed[3] << 11) | (seed[3] >>> 21);
  return Math.imul((scaled << 7) | (scaled >>> 25), 9) >>> 0;
}

/** Tells the globals that this is a fresh instance, with a host. */
export function wake(subtask: number): void {
  seed.set([Date.now(), performance.now() * 1e6, subtask, 0x9e3779b9]);
  for (let round = 0; round < 32; round++) nextWord();
  for (const [level, line] of early ?? []) log(level, line);
  early = undefined;
}

Math.random = () => ((nextWord() >>> 5) * 2 ** 26 + (nextWord() >>> 6)) / 2 ** 53;
// The SDK's own frames count towards this, though they are not shown.
Object.assign(Error, { stackTraceLimit: 32 });
Object.assign(globalThis, {
  TextEncoder,
  TextDecoder,
  setTimeout: cannotWait("setTimeout"),
  setInterval: cannotWait("setInterval"),
  console: {
    debug: logger("debug"),
    trace: logger("debug"),
    log: logger("info"),
    info: logger("info"),
    warn: logger("warn"),
    error: logger("error"),
  },
});
