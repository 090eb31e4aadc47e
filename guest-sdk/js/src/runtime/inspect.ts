/** Values as text, for logs and messages. */

const MAX_DEPTH = 4;
const MAX_ITEMS = 100;

export function inspect(value: unknown, depth = 0): string {
  if (typeof value === "string") return JSON.stringify(value);
  if (typeof value === "bigint") return `${value}n`;
  if (typeof value === "function") return `[function ${value.name}]`;
  if (typeof value !== "object" || value === null) return String(value);
  if (value instanceof Error || value instanceof RegExp) return String(value);
  if (value instanceof Date) return isNaN(value.getTime()) ? "Invalid Date" : value.toISOString();
  if (depth === MAX_DEPTH) return "…";
  const inner = (item: unknown) => inspect(item, depth + 1);
  if (value instanceof Map) return `Map {${list(value, ([key, item]) => `${inner(key)} => ${inner(item)}`)}}`;
  if (value instanceof Set) return `Set {${list(value, inner)}}`;
  if (Array.isArray(value) || (ArrayBuffer.isView(value) && Symbol.iterator in value)) {
    return `[${list(value as Iterable<unknown>, inner)}]`;
  }
  return `{${list(Object.entries(value), ([name, item]) => `${name}: ${inner(item)}`)}}`;
}

function list<T>(items: Iterable<T>, show: (item: T) => string): string {
  const shown = [];
  for (const item of items) {
    if (shown.length === MAX_ITEMS) return `${shown.join(", ")}, …`;
    shown.push(show(item));
  }
  return shown.join(", ");
}

export function brief(value: unknown): string {
  const text = inspect(value);
  return text.length > 80 ? `${text.slice(0, 80)}…` : text;
}

export function quoteAll(names: readonly string[]): string {
  return names.map((name) => JSON.stringify(name)).join(", ") || "none";
}
