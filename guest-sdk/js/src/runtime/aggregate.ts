/** An instance of a window's aggregate. */

import type { AggregateStep, Fold } from "../step.ts";
import type { Fields } from "../types.ts";
import { view } from "./binary.ts";
import { NO_ROW } from "./call.ts";
import { type Values, bytesColumn } from "./columns.ts";
import { compile, each, literal } from "./compile.ts";
import { Refusal, checkHandler, checkResult } from "./errors.ts";
import { Instance } from "./instance.ts";
import { Writer } from "./output.ts";
import { Reader } from "./reading.ts";
import { SlotCodec } from "./slots.ts";
import type * as wire from "./wire.ts";

interface Prepared {
  fold: Fold<Fields, unknown, Fields>;
  reader: Reader;
  writer: Writer;
  codec: SlotCodec;
  addRows: (count: number, columns: Values[], slots: Uint32Array, accumulators: unknown[]) => void;
}

export class Aggregate extends Instance {
  #prepared: Prepared | undefined;

  open(setup: (step: AggregateStep) => unknown): wire.Manifest {
    this.declare(setup, { fold: (fold: unknown) => this.#prepare(fold as Prepared["fold"]) });
    const { reader, writer } = this.#parts;
    return {
      reads: [reader.columnNames],
      outputs: [writer.declare("key")],
      states: this.states,
      traits: [...this.traits],
    };
  }

  get #parts(): Prepared {
    if (!this.#prepared) throw new Refusal("the aggregate's setup does not call `fold`");
    return this.#prepared;
  }

  #prepare(fold: Prepared["fold"]): void {
    if (this.#prepared) throw new Error("an aggregate has one `fold`");
    const { reads, accumulator, gives, add, merge, finish, ...options } = fold;
    for (const [name, handler] of Object.entries({ add, merge, finish })) checkHandler(`\`${name}\``, handler);
    this.addState("state", "value", accumulator, options);
    const reader = new Reader(this.inputs[0], reads);
    const source = `
      return (count, columns, slots, accumulators) => {
        ${each(reader.fields, (k) => `const c${k} = columns[${k}];`)}
        for (var row = 0, slot, result; row < count; row++) {
          call.row = row;
          slot = slots[row];
          result = add(accumulators[slot], ${literal(reader.fields, (k) => `c${k}[row]`)});
          accumulators[slot] = result === undefined ? returned("add", result) : result;
        }
      };`;
    this.#prepared = {
      fold,
      reader,
      writer: new Writer(this.call, "", gives),
      codec: new SlotCodec("the accumulator", accumulator),
      addRows: compile({ call: this.call, add, returned }, source) as Prepared["addRows"],
    };
  }

  add(count: number, columns: wire.Column[], rowSlots: Uint8Array, stored: wire.Column): wire.Column {
    const { reader, codec, addRows } = this.#parts;
    const slots = view(Uint32Array, rowSlots);
    const accumulators = codec.decode(stored, (slot) => slots.indexOf(slot));
    addRows(count, reader.values(columns, count), slots, accumulators);
    this.call.row = NO_ROW;
    accumulators.forEach(checkResult);
    return bytesColumn(codec.encode(accumulators, slots));
  }

  merge(parts: wire.Column, partTargets: Uint8Array, count: number): wire.Column {
    const { fold, codec } = this.#parts;
    const targets = view(Uint32Array, partTargets);
    const merged = Array.from({ length: count }, () => codec.initial());
    codec
      .decode(parts, (part) => targets[part])
      .forEach((part, index) => {
        const target = (this.call.row = targets[index]);
        merged[target] = returned("merge", fold.merge(merged[target], part));
      });
    return bytesColumn(codec.encode(merged));
  }

  finish(stored: wire.Column): wire.Column[] {
    const { fold, codec, writer } = this.#parts;
    writer.begin();
    codec
      .decode(stored, (slot) => slot)
      .forEach((accumulator, index) => {
        this.call.row = index;
        writer.emit(returned("finish", fold.finish(accumulator)));
      });
    return writer.columns();
  }
}

function returned(name: string, result: unknown): unknown {
  if (result === undefined) throw new TypeError(`the aggregate's \`${name}\` must return its result`);
  checkResult(result);
  return result;
}
