/** The timers that a call sets and deletes. */

import type { Clock } from "../state.ts";
import { MAX_TIME, MIN_TIME, type Type } from "../types.ts";
import { NO_BYTES, bytesOf } from "./binary.ts";
import type { Call } from "./call.ts";
import { Codec } from "./codec.ts";
import { bytesColumn, decodeBytes } from "./columns.ts";
import { RowFault, choose, reasonOf } from "./errors.ts";
import { mismatch } from "./values.ts";
import type * as wire from "./wire.ts";

/** In the order of bit 0 of a write's action. */
export const CLOCKS: readonly Clock[] = ["event", "processing"];
export const SET = 0;
export const DELETE = 2;

export class TimerLog {
  readonly #call: Call;
  readonly #codec: Codec | undefined;
  readonly #hasEventTime: boolean;
  #slots: number[] = [];
  #times: bigint[] = [];
  #actions: number[] = [];
  #tags: Uint8Array[] = [];

  constructor(call: Call, tag: Type | undefined, hasEventTime: boolean) {
    this.#call = call;
    this.#codec = tag && new Codec("a timer's tag", tag);
    this.#hasEventTime = hasEventTime;
  }

  begin(): void {
    [this.#slots, this.#times, this.#actions, this.#tags] = [[], [], [], []];
  }

  write(action: number, clock: Clock, time: unknown, tag?: unknown): void {
    const clockBit = choose("a timer's clock", clock, CLOCKS);
    if (typeof time !== "bigint") throw new TypeError(mismatch("a timer's time", "a bigint", time));
    if (clock === "event" && !this.#hasEventTime) {
      throw new Error("an event-time timer needs event time; set `event-time` on the source");
    }
    if (tag !== undefined && !this.#codec)
      throw new TypeError("a timer has a tag, but `onTimer` was given no type for it");
    const [slot, bytes] = [this.#call.slot, this.#codec?.encode(tag) ?? NO_BYTES];
    this.#slots.push(slot);
    this.#times.push(time > MAX_TIME ? MAX_TIME : time < MIN_TIME ? MIN_TIME : time);
    this.#actions.push(action | clockBit);
    this.#tags.push(bytes);
  }

  tagsOf(due: wire.Due): unknown[] {
    const codec = this.#codec;
    if (!codec) return [];
    return decodeBytes(due.tags).map((bytes, timer) => {
      try {
        return codec.decode(bytes);
      } catch (error) {
        throw new RowFault(timer, reasonOf(error));
      }
    });
  }

  finish(): wire.TimerWrites | undefined {
    if (this.#slots.length === 0) return undefined;
    return {
      slots: bytesOf(new Uint32Array(this.#slots)),
      times: bytesOf(new BigInt64Array(this.#times)),
      actions: new Uint8Array(this.#actions),
      tags: bytesColumn(this.#tags),
    };
  }
}
