/** Which values each type holds. */

import { type Shape, Type } from "../types.ts";
import { brief } from "./inspect.ts";

/** Says what was expected, if `value` is something else. It does not look inside a container. */
export type Check = (value: unknown) => string | undefined;

export function checkOf(shape: Shape): Check {
  switch (shape.kind) {
    case "bool":
      return (value) => (typeof value === "boolean" ? undefined : "a boolean");
    case "float32":
    case "float64":
      return (value) => (typeof value === "number" ? undefined : "a number");
    case "number":
      return (value) => (typeof value === "number" || typeof value === "bigint" ? undefined : "a number");
    case "int64":
    case "timestamp":
    case "duration":
      return bigintCheck(-(2n ** 63n), 2n ** 63n - 1n, "a bigint in the range of int64");
    case "date":
      return (value) =>
        value instanceof Date && value.getTime() % MILLIS_IN_DAY === 0 ? undefined : "a Date at midnight UTC";
    case "uint64":
      return bigintCheck(0n, 2n ** 64n - 1n, "a bigint in the range of uint64");
    case "decimal": {
      const most = 10n ** BigInt(shape.precision) - 1n;
      return bigintCheck(-most, most, `a bigint of at most ${shape.precision} digits`);
    }
    case "integer": {
      const least = shape.signed ? -(2 ** (shape.bits - 1)) : 0;
      const most = least + 2 ** shape.bits - 1;
      const expected = `a whole number from ${least} to ${most}`;
      return (value) =>
        typeof value === "number" && value % 1 === 0 && value >= least && value <= most ? undefined : expected;
    }
    case "string":
      return checkString;
    case "json":
      return (value) => (typeof value === "string" && isJson(value) ? checkString(value) : "a string of JSON");
    case "bytes":
      return (value) => (value instanceof Uint8Array ? undefined : "a Uint8Array");
    case "struct":
      return (value) => (typeof value === "object" && value !== null ? undefined : "an object");
    case "tuple": {
      const { length } = shape.items;
      return (value) => (Array.isArray(value) && value.length === length ? undefined : `an array of ${length} items`);
    }
    case "array":
      return (value) => (Array.isArray(value) ? undefined : "an array");
    case "set":
      return (value) => (value instanceof Set ? undefined : "a Set");
    case "map":
      return (value) => (value instanceof Map ? undefined : "a Map");
  }
}

function bigintCheck(least: bigint, most: bigint, expected: string): Check {
  return (value) => (typeof value === "bigint" && value >= least && value <= most ? undefined : expected);
}

function checkString(value: unknown): string | undefined {
  if (typeof value !== "string") return "a string";
  return value.isWellFormed() ? undefined : "a string without a lone surrogate";
}

function isJson(text: string): boolean {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

export function mismatch(what: string, expected: string, value: unknown): string {
  return `${what} must be ${expected}, not ${brief(value)}`;
}

export function checkType(what: string, type: unknown): asserts type is Type {
  if (!(type instanceof Type)) throw new TypeError(mismatch(what, "a type such as t.int64 or t.struct({...})", type));
}

/** The types whose columns and stored values are 8-byte words. */
export function wordOf(shape: Shape): "bigint" | "number" | undefined {
  if (shape.kind === "float64") return "number";
  return shape.kind === "int64" || shape.kind === "timestamp" ? "bigint" : undefined;
}

const MILLIS_IN_DAY = 86_400_000;

export function daysOf(date: Date): number {
  return date.getTime() / MILLIS_IN_DAY;
}

/** It is invalid beyond 100 million days from 1970. */
export function dateOf(days: number): Date {
  return new Date(days * MILLIS_IN_DAY);
}
