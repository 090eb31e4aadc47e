/** Tells the host what a codec's bytes mean, in words that every language's SDK shares. */

import type { Shape } from "../types.ts";
import { encodeUtf8 } from "./binary.ts";
import { spell } from "./spelling.ts";

// The host's limits.
const MAX_DEPTH = 32;
const MAX_TRAIT_BYTES = 2 ** 20;

export interface Layout {
  word: string;
  parts?: readonly Layout[];
  /** Set on a struct's field. */
  name?: string;
  /** Gives the bytes of the default that a struct's field declares. */
  fallback?: () => Uint8Array | undefined;
}

/** `parts` are the layouts of the types that the shape holds. */
export function layoutOf(shape: Shape, parts: readonly Layout[]): Layout {
  switch (shape.kind) {
    case "integer":
      return { word: `${shape.signed ? "int" : "uint"}${shape.bits}` };
    case "array":
      return { word: "list", parts };
    case "struct":
    case "tuple":
    case "set":
    case "map":
      return { word: shape.kind, parts };
    default:
      return { word: spell(shape) };
  }
}

/** Without defaults, as for keys and old versions. */
export function spellLayout(layout: Layout): string {
  return text(layout, false, false, 0);
}

/** Declares a state's values. `start` is what a key has at first, and is missing for a collection. */
export function layoutTrait(layout: Layout, start: Uint8Array | undefined): string {
  const trait = `layout:${text(layout, true, start !== undefined, 0)}${suffix(start)}`;
  return encodeUtf8(trait).length <= MAX_TRAIT_BYTES ? trait : `layout:${spellLayout(layout)}`;
}

/** A type is covered if a default further out already holds its value. */
function text({ word, parts }: Layout, withDefaults: boolean, isCovered: boolean, depth: number): string {
  if (!parts) return word;
  if (depth === MAX_DEPTH) return "opaque";
  const covers = isCovered && (word === "struct" || word === "tuple");
  const texts = parts.map((part) => {
    const fallback = withDefaults && !covers ? part.fallback?.() : undefined;
    const type = text(part, withDefaults, covers || fallback !== undefined, depth + 1) + suffix(fallback);
    return part.name === undefined ? type : `${quoted(part.name)}: ${type}`;
  });
  return `${word}<${texts.join(", ")}>`;
}

function suffix(fallback: Uint8Array | undefined): string {
  return fallback?.some((byte) => byte !== 0) ? ` = 0x${fallback.toHex()}` : "";
}

function quoted(name: string): string {
  return /^[\p{L}\p{N}_]+$/u.test(name) ? name : JSON.stringify(name.toWellFormed());
}
