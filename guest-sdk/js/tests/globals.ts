// Real packages, one a CommonJS module and one that needs TextEncoder, and the globals that the SDK adds.

import { decode, encode } from "@msgpack/msgpack";
import ms from "ms";
import { type OperatorStep, t } from "wasmill-sdk";

export function globals(step: OperatorStep): void {
  const out = step.output({ result: t.string });
  const draws = step.set("draws", t.float64);
  const results: Record<string, () => unknown> = {
    ms: () => ms("2 days"),
    msgpack: () => decode(encode("é😀".repeat(100))) === "é😀".repeat(100),
    encode: () => new TextEncoder().encode("é\ud800").toHex(),
    encodeInto: () => JSON.stringify(Object.values(new TextEncoder().encodeInto("a😀é", new Uint8Array(6)))),
    decode: () => new TextDecoder().decode(Uint8Array.fromHex("efbbbf61f09f98c3a9eda080ff")),
    stream() {
      const decoder = new TextDecoder("utf-8", { fatal: true });
      return ["61f0", "9f98", "80"].map((hex) => decoder.decode(Uint8Array.fromHex(hex), { stream: true })).join("|");
    },
    isNewDraw() {
      const draw = Math.random();
      const isNew = !draws.has(draw) && draw >= 0 && draw < 1;
      draws.add(draw);
      return isNew;
    },
    log() {
      console.error("%s and %d", "half \ud800", 2, { list: [1n], map: new Map([["k", null]]) });
      return "";
    },
  };
  step.onRow({ op: t.string }, ({ op }) => out.emit({ result: String(results[op]()) }));
}
