/** An instance of an operator: what its setup declares, and its calls. */

import type { StateOptions } from "../state.ts";
import type { Batch, Handlers, OperatorStep, Output, OutputOptions, Step, Timers } from "../step.ts";
import type { Fields, Row, Type } from "../types.ts";
import { NO_BYTES } from "./binary.ts";
import { Codec } from "./codec.ts";
import { HostMap, NOTHING, POSITION, type Place, hostList, hostSet } from "./collections.ts";
import type { Values } from "./columns.ts";
import { Refusal, checkHandler, checkOptions, checkResult } from "./errors.ts";
import { quoteAll } from "./inspect.ts";
import { Instance, checkName, hasEventTime, isBroadcast } from "./instance.ts";
import { type BatchHandler, type RowHandler, rowLoop, wholeBatch } from "./loops.ts";
import { Writer } from "./output.ts";
import { Overlay } from "./overlay.ts";
import { Read, Reader } from "./reading.ts";
import { DELETE, SET, TimerLog } from "./timers.ts";
import { ValueState } from "./value-state.ts";
import { checkType } from "./values.ts";
import type * as wire from "./wire.ts";

type Declared = { fields: Fields } & ({ onRow: RowHandler; lookAhead?: RowHandler } | { onBatch: BatchHandler });

/** The handler of this input serves those that have none of their own. */
const ANY_INPUT = Symbol();

export class Operator extends Instance {
  readonly #declared = new Map<string | typeof ANY_INPUT, Declared>();
  readonly #values: ValueState[] = [];
  readonly #overlays: Overlay[] = [];
  readonly #writers: Writer[] = [];
  #hasMainOutput = false;
  #timers: { log: TimerLog; handler: RowHandler } | undefined;
  #runInput: { isWholeBatch: boolean; run: (batch: wire.Batch) => void }[] = [];
  #runTimers: ((due: wire.Due) => void) | undefined;

  open(setup: (step: OperatorStep) => unknown): wire.Manifest {
    this.declare(setup, this.#declarations());
    if (!this.#hasMainOutput) this.#output({});
    this.#checkInputs();
    const reads = this.inputs.map((input) => this.#prepareInput(input));
    if (this.#timers) this.#prepareTimers(this.#timers.log, this.#timers.handler);

    const isKeyed = this.inputs.every((input) => input.key.length > 0 || isBroadcast(input));
    const keeps = this.inputs.length === 1 && !this.#timers ? "row" : isKeyed ? "key" : "nothing";
    const outputs = this.#writers.map((writer) => writer.declare(keeps));
    return { reads, outputs, states: this.states, traits: [...this.traits] };
  }

  #declarations(): Omit<OperatorStep, keyof Step> {
    return {
      ...this.#handlers(ANY_INPUT),
      input: (name) => this.#handlers(name),
      output: (fields, options) => this.#output(fields, options),
      sideOutput: (name, fields, options) => {
        const writer = new Writer(this.call, checkName("an output's name", name), fields, options);
        this.#writers.push(writer);
        return handleOf(writer);
      },
      onTimer: (first: Type | RowHandler, second?: RowHandler) =>
        second ? this.#onTimer(first as Type, second) : this.#onTimer(undefined, first as RowHandler),
      state: (type, { name = "state", ...options } = {}) => {
        const state = new ValueState(this.call, this.addState(name, "value", type, options), name, type);
        this.#values.push(state);
        return state.handle as never;
      },
      map: (name, key, value, options) => new HostMap(this.#place(name, "map", key, value, options)),
      broadcastMap: (name, key, value, options) => new HostMap(this.#place(name, "broadcast", key, value, options)),
      set: (name, item, options) => hostSet(this.#place(name, "map", item, NOTHING, options)),
      list: (name, item, options) => hostList(this.#place(name, "map", POSITION, item, options)),
      key: (...types) => this.#key(types),
      readsTime: () => void this.traits.add("reads-time"),
    };
  }

  #handlers(input: string | typeof ANY_INPUT): Handlers {
    const add = (declared: Declared) => {
      if (this.#declared.has(input)) throw new Error("an input takes only one `onRow` or `onBatch`");
      this.#declared.set(input, declared);
    };
    return {
      onRow(fields, onRow, options = {}) {
        checkHandler("the handler of `onRow`", onRow);
        checkOptions("`onRow`", options, ["lookAhead"]);
        if (options.lookAhead) checkHandler("`lookAhead`", options.lookAhead);
        add({ fields, onRow, lookAhead: options.lookAhead });
      },
      onBatch(fields, onBatch) {
        checkHandler("the handler of `onBatch`", onBatch);
        add({ fields, onBatch });
      },
    };
  }

  #output<F extends Fields>(fields: F, options?: OutputOptions): Output<F> {
    if (this.#hasMainOutput) throw new Error("there is one main output; use `sideOutput` for others");
    this.#hasMainOutput = true;
    this.#writers.unshift(new Writer(this.call, "", fields, options));
    return handleOf(this.#writers[0]);
  }

  #onTimer(tag: Type | undefined, handler: RowHandler): Timers<[] | [unknown]> {
    checkHandler("the handler of `onTimer`", handler);
    if (this.#timers) throw new Error("there is one `onTimer`; tell timers apart by their tags");
    const log = new TimerLog(
      this.call,
      tag,
      this.inputs.some((input) => hasEventTime(input) && !isBroadcast(input)),
    );
    this.#timers = { log, handler };
    this.traits.add("sets-timers").add("groups-timers");
    return { set: log.write.bind(log, SET), delete: log.write.bind(log, DELETE) };
  }

  #place(name: string, kind: "map" | "broadcast", key: Type, value: Type, options?: StateOptions<unknown>): Place {
    const keys = new Codec(`a key of state "${name}"`, key, "key");
    const overlay = new Overlay(this.addState(name, kind, value, options, keys));
    const values = new Codec(`a value of state "${name}"`, value);
    this.#overlays.push(overlay);
    return { call: this.call, overlay, keys, values, isBroadcast: kind === "broadcast" };
  }

  #key<Types extends readonly Type[]>(types: Types): { readonly value: Row<Types> } {
    this.traits.add("reads-key");
    const key = this.inputs.find((input) => input.key.length > 0)?.key ?? [];
    if (key.length < types.length) {
      throw new Refusal(`the operator reads ${types.length} key columns, but \`key-by\` names ${key.length}`);
    }
    const reads = types.map((type, index) => {
      checkType("a key column", type);
      return Read.of(key[index], type);
    });
    const { call } = this;
    let [serial, columns]: [number, Values[]] = [0, []];
    return {
      get value() {
        const { slot, keyed } = call;
        if (serial !== call.serial)
          columns = reads.map((read, index) => read.unchecked(keyed.keys[index], keyed.count));
        serial = call.serial;
        return columns.map((values, index) => {
          const value = values[slot];
          if (typeof value === "object") reads[index].checkKey(value);
          return value;
        }) as Row<Types>;
      },
    };
  }

  #checkInputs(): void {
    const isKeyed =
      this.states.some(({ kind }) => kind !== "broadcast") ||
      this.traits.has("sets-timers") ||
      this.traits.has("reads-key");
    for (const input of this.inputs.filter((other) => !isBroadcast(other))) {
      if (isKeyed && input.key.length === 0) {
        throw new Refusal(`the operator is keyed, but input "${input.name}" has no key; add \`key-by\``);
      }
      if (this.traits.has("reads-time") && !hasEventTime(input)) {
        const advice = "set `event-time` on its source";
        throw new Refusal(`the operator needs event time, but input "${input.name}" has none; ${advice}`);
      }
    }
    if (this.#declared.size === 0) throw new Refusal("the operator's setup calls neither `onRow` nor `onBatch`");
    const missing = this.#inputNames().find((name) => !this.inputs.some((input) => input.name === name));
    if (missing !== undefined) {
      throw new Refusal(
        `input "${missing}" is missing; under \`inputs\` the operator takes ${quoteAll(this.#inputNames())}`,
      );
    }
  }

  #inputNames(): string[] {
    return [...this.#declared.keys()].filter((name) => name !== ANY_INPUT);
  }

  /** Gives the columns that it reads. */
  #prepareInput(input: wire.Input): string[] {
    const declared = this.#declared.get(input.name) ?? this.#declared.get(ANY_INPUT);
    if (!declared)
      throw new Refusal(`the operator has no input "${input.name}"; it takes ${quoteAll(this.#inputNames())}`);
    const reader = new Reader(input, declared.fields);
    if ("onBatch" in declared) {
      const run = (batch: wire.Batch) =>
        checkResult(declared.onBatch(wholeBatch(this.call, reader, batch) as Batch<never>));
      this.#runInput.push({ isWholeBatch: true, run });
    } else {
      const loop = rowLoop(this.call, reader.fields, input.key.length > 0 ? this.#values : []);
      const run = (batch: wire.Batch) => {
        const columns = reader.values(batch.columns, batch.count);
        if (declared.lookAhead) loop(declared.lookAhead, columns);
        loop(declared.onRow, columns);
      };
      this.#runInput.push({ isWholeBatch: false, run });
    }
    return reader.columnNames;
  }

  #prepareTimers(log: TimerLog, handler: RowHandler): void {
    const loop = rowLoop(this.call, ["clock", "time", "tag"], this.#values);
    this.#runTimers = (due) => {
      const clocks = new Array<string>(due.count).fill(due.processingTime ? "processing" : "event");
      loop(handler, [clocks, this.call.times, log.tagsOf(due)]);
    };
  }

  process(input: number, batch: wire.Batch): wire.Effects {
    const { isWholeBatch, run } = this.#runInput[input];
    this.call.begin(batch, batch.changes, isBroadcast(this.inputs[input]));
    return this.#transact(isWholeBatch, () => run(batch));
  }

  fire(due: wire.Due): wire.Effects {
    this.call.begin(due, NO_BYTES, false);
    return this.#transact(false, () => this.#runTimers?.(due));
  }

  #transact(isWholeBatch: boolean, run: () => void): wire.Effects {
    const { call } = this;
    call.isWholeBatch = isWholeBatch;
    this.#values.forEach((state, index) => state.begin(call.keyed.count > 0 ? call.keyed.values[index] : undefined));
    for (const part of [...this.#writers, ...this.#overlays]) part.begin();
    this.#timers?.log.begin();
    run();
    call.isWholeBatch = false;
    return {
      outputs: this.#writers.flatMap((writer, index) => writer.finish(index) ?? []),
      values: this.#values.flatMap((state) => state.finish() ?? []),
      maps: this.#overlays.flatMap((overlay) => overlay.finish() ?? []),
      timers: this.#timers?.log.finish(),
    };
  }
}

function handleOf<F extends Fields>(writer: Writer): Output<F> {
  return { emit: writer.emit, emitColumns: writer.emitColumns.bind(writer) };
}
