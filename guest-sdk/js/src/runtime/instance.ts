/** What operators and aggregates share: config, metrics, the list of states, and migration. */

import { count, gauge } from "wasmill:operator/telemetry@1.0.0";
import type { StateOptions } from "../state.ts";
import type { Counter, Input, InputColumn, Step } from "../step.ts";
import { type Fields, MAX_TIME, type Row, Type, t } from "../types.ts";
import { Call } from "./call.ts";
import { Codec, defaultOf } from "./codec.ts";
import { bytesColumn, decodeBytes } from "./columns.ts";
import { readConfig } from "./config.ts";
import { checkHandler, checkOptions, checkResult, choose } from "./errors.ts";
import { layoutTrait, spellLayout } from "./layout.ts";
import { parseColumnType } from "./spelling.ts";
import { CLOCKS } from "./timers.ts";
import { checkOf, mismatch } from "./values.ts";
import type * as wire from "./wire.ts";

const MAX_COUNT = 2n ** 64n - 1n;
const checkVersion = checkOf(t.uint(32).shape);

export abstract class Instance {
  readonly call = new Call();
  protected readonly inputs: readonly wire.Input[];
  protected readonly traits = new Set<string>();
  protected readonly states: wire.State[] = [];
  readonly #config: string;
  readonly #counters: { name: string; total: bigint }[] = [];
  /** For each state, by the version that it starts from. */
  readonly #migrations: Map<number, (old: Uint8Array) => Uint8Array>[] = [];

  constructor(config: string, inputs: readonly wire.Input[]) {
    this.#config = config;
    this.inputs = inputs;
  }

  /** Runs the author's setup, and checks what it declared against the inputs. */
  abstract open(setup: unknown): wire.Manifest;

  /** Calls `setup` with the common declarations and `more`, none of which works afterwards. */
  protected declare<More extends object>(setup: (step: Step & More) => unknown, more: More): void {
    let isOver = false;
    const common: Step = {
      inputs: this.inputs.map(describeInput),
      config: <F extends Fields>(fields: F, { ignoreOthers = false } = {}) =>
        readConfig(this.#config, fields, ignoreOthers) as Row<F>,
      counter: (name) => this.#counter(name),
      gauge: (name) => {
        const checked = checkName("a gauge's name", name);
        return {
          set(value: unknown) {
            if (typeof value !== "number") throw new TypeError(mismatch(`gauge "${name}"`, "a number", value));
            gauge(checked, value);
          },
        };
      },
      takesRetractions: () => void this.traits.add("takes-retractions"),
      orderMatters: () => void this.traits.add("order-matters"),
    };
    const guarded = Object.entries({ ...common, ...more }).map(([name, member]: [string, unknown]) => {
      const guard = (...parameters: unknown[]) => {
        if (isOver) throw new Error(`\`step.${name}\` is for the setup, not for a handler`);
        return (member as (...parameters: unknown[]) => unknown)(...parameters);
      };
      return [name, typeof member === "function" ? guard : member];
    });
    checkHandler("the setup", setup);
    checkResult(setup(Object.fromEntries(guarded) as Step & More));
    isOver = true;
  }

  #counter(name: string): Counter {
    const counter = { name: checkName("a counter's name", name), total: 0n };
    this.#counters.push(counter);
    return {
      add(amount: unknown = 1n) {
        const whole = Number.isInteger(amount) ? BigInt(amount as number) : amount;
        if (typeof whole !== "bigint" || whole < 0n) {
          throw new TypeError(mismatch(`what counter "${name}" gains`, "a whole number, not negative", amount));
        }
        counter.total += whole;
      },
    };
  }

  /** After a call that succeeded. One that fails takes its counts with it, as the host drops the instance. */
  reportCounts(): void {
    for (const counter of this.#counters) {
      if (counter.total > 0n) count(counter.name, counter.total < MAX_COUNT ? counter.total : MAX_COUNT);
      counter.total = 0n;
    }
  }

  /** Gives the state's index in the manifest. Only a collection has `keys`. */
  protected addState(
    name: string,
    kind: string,
    type: Type,
    options: StateOptions<unknown> = {},
    keys?: Codec,
  ): number {
    const what = `state "${checkName("a state's name", name)}"`;
    checkOptions(what, options, ["version", "alsoReads", "migrates", "ttl", "ttlClock"]);
    const { version = 1, alsoReads = [], migrates = [], ttl, ttlClock = "processing" } = options;
    const versions = [version, ...alsoReads, ...migrates.map((migration) => migration.version)];
    versions.forEach((number, index) => {
      const expected = checkVersion(number);
      if (expected !== undefined) throw new TypeError(mismatch(`a version of ${what}`, expected, number));
      if (versions.indexOf(number) < index) throw new Error(`${what} names version ${number} twice`);
    });
    if (ttl !== undefined && (typeof ttl !== "bigint" || ttl <= 0n || ttl > MAX_TIME)) {
      throw new TypeError(mismatch(`the time to live of ${what}`, "a bigint of microseconds, above zero", ttl));
    }
    choose("`ttlClock`", ttlClock, CLOCKS);

    const present = new Codec(what, type);
    const traits = [layoutTrait(present.layout, keys ? undefined : present.encode(defaultOf(type)))];
    if (keys) traits.push(`key-layout:${spellLayout(keys.layout)}`);
    const conversions = migrates.map(({ version: from, type: oldType, convert }) => {
      checkHandler(`the migration of ${what}`, convert);
      const old = new Codec(`version ${from} of ${what}`, oldType);
      traits.push(`layout-${from}:${spellLayout(old.layout)}`);
      return [from, (bytes: Uint8Array) => present.encode(convert(old.decode(bytes)))] as const;
    });
    if (ttl !== undefined && ttlClock === "event") traits.push("event-time-ttl");
    this.#migrations.push(new Map(conversions));
    this.states.push({
      name,
      kind,
      version,
      readsVersions: new Uint32Array(alsoReads),
      migratesVersions: new Uint32Array(conversions.map(([from]) => from)),
      ttlMicros: ttl,
      traits,
    });
    return this.states.length - 1;
  }

  /** For a migration, `call.row` only says whom to blame, so it is set once the value has failed. */
  migrate(state: number, fromVersion: number, values: wire.Column): wire.Column {
    const convert = this.#migrations[state].get(fromVersion);
    if (!convert) throw new Error(`no migration starts from version ${fromVersion}`);
    const converted = decodeBytes(values).map((bytes, index) => {
      try {
        return convert(bytes);
      } catch (error) {
        this.call.row = index;
        throw error;
      }
    });
    return bytesColumn(converted);
  }
}

/** Anything but a well-formed string would trap at the boundary. */
export function checkName(what: string, name: unknown): string {
  const expected = checkOf(t.string.shape)(name);
  if (expected !== undefined) throw new TypeError(mismatch(what, expected, name));
  return name as string;
}

export function isBroadcast(input: wire.Input): boolean {
  return input.traits.includes("broadcast");
}

export function hasEventTime(input: wire.Input): boolean {
  return input.traits.includes("event-time");
}

function describeInput(input: wire.Input): Input {
  const describe = (fields: wire.Field[]) =>
    fields.flatMap(({ name, type }): InputColumn[] => {
      const shape = parseColumnType(type);
      return shape ? [{ name, typeName: type, type: new Type(shape, { nullable: true, column: name }) }] : [];
    });
  return {
    name: input.name,
    columns: describe(input.fields),
    key: describe(input.key),
    hasEventTime: hasEventTime(input),
    isChangelog: input.traits.includes("changelog"),
    isBroadcast: isBroadcast(input),
  };
}
