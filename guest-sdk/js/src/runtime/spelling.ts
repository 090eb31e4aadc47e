/** Types as a job file spells them. */

import { type Shape, Type } from "../types.ts";
import { checkType } from "./values.ts";

const PLAIN_COLUMNS = ["bool", "int64", "float64", "timestamp", "date", "string", "bytes", "json"] as const;
const TOKEN = /"(?:\\.|[^"\\])*"|\w+(?:\([^)]*\))?|[<>:,]/gs;

/** A field of a struct in a column. */
export interface Member {
  /** In the struct's values. */
  readonly property: string;
  /** In the column. */
  readonly name: string;
  readonly type: Type;
}

export function membersOf({ fields, order = Object.keys(fields) }: Extract<Shape, { kind: "struct" }>): Member[] {
  return order.map((property) => {
    const type = fields[property];
    checkType(`field "${property}"`, type);
    return { property, name: type.options.column ?? property, type };
  });
}

/** The word for a shape, whatever it holds. */
export function spell(shape: Shape): string {
  return shape.kind === "decimal" ? `decimal(${shape.precision},${shape.scale})` : shape.kind;
}

export function spellColumn(shape: Shape): string {
  if (shape.kind === "array") {
    checkType("an array's item", shape.item);
    return `list<${spellColumn(shape.item.shape)}>`;
  }
  if (shape.kind !== "struct") return spell(shape);
  const quoted = (name: string) => (/^\w+$/.test(name) ? name : JSON.stringify(name.toWellFormed()));
  const fields = membersOf(shape).map(({ name, type }) => `${quoted(name)}: ${spellColumn(type.shape)}`);
  return `struct<${fields.join(", ")}>`;
}

/** Undefined unless the SDK knows the type and all that it holds. Items and fields are nullable. */
export function parseColumnType(text: string): Shape | undefined {
  const tokens = [...(text.match(TOKEN) ?? [])].reverse();
  const next = () => tokens.pop() ?? "";
  const inner = () => {
    const shape = parse();
    return shape && new Type(shape, { nullable: true });
  };
  const parseStruct = (): Shape | undefined => {
    const fields = new Map<string, Type>();
    while (next() !== ">") {
      const name = next();
      const type = next() === ":" && inner();
      if (!type) return undefined;
      fields.set(name.startsWith('"') ? (JSON.parse(name) as string) : name, type);
    }
    return { kind: "struct", fields: Object.fromEntries(fields), order: [...fields.keys()] };
  };
  const parse = (): Shape | undefined => {
    const word = next();
    if (word === "struct") return parseStruct();
    if (word === "list") {
      const item = next() === "<" && inner();
      return item && next() === ">" ? { kind: "array", item } : undefined;
    }
    const decimal = /^decimal\((\d+), ?(\d+)\)$/.exec(word);
    if (decimal) return { kind: "decimal", precision: Number(decimal[1]), scale: Number(decimal[2]) };
    const kind = PLAIN_COLUMNS.find((plain) => plain === word);
    return kind && { kind };
  };
  const shape = parse();
  return tokens.length === 0 ? shape : undefined;
}
