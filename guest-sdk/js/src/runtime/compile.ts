/**
 * QuickJS interprets, so each call and each computed property costs as much as a small handler does.
 * The loops over rows are therefore written out for the operator's own fields, once for each instance.
 */

/** Runs `body` as a function that sees `names`, and gives what it returns. Names in it must be quoted. */
export function compile(names: Record<string, unknown>, body: string): unknown {
  // eslint-disable-next-line @typescript-eslint/no-implied-eval -- see the top of the file
  const make = new Function(...Object.keys(names), `"use strict"; ${body}`) as (...values: unknown[]) => unknown;
  return make(...Object.values(names));
}

/** A piece of source for each item. */
export function each<T>(items: readonly T[], source: (index: string, item: T) => string, separator = "\n"): string {
  return items.map((item, index) => source(String(index), item)).join(separator);
}

/** The source of an object with these fields. */
export function literal(names: readonly string[], value: (index: string) => string): string {
  // Only in brackets is this name a field, and not the prototype.
  const key = (name: string) => (name === "__proto__" ? '["__proto__"]' : JSON.stringify(name));
  return `{ ${each(names, (index, name) => `${key(name)}: ${value(index)}`, ", ")} }`;
}

/** The source that reads a field of `object`. QuickJS looks a name up faster after a dot. */
export function member(object: string, name: string): string {
  return /^[A-Za-z_]\w*$/.test(name) ? `${object}.${name}` : `${object}[${JSON.stringify(name)}]`;
}
