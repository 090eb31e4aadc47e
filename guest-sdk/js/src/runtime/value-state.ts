/** A state of one value for each key. */

import type { State } from "../state.ts";
import type { Type } from "../types.ts";
import { NO_BYTES } from "./binary.ts";
import type { Call } from "./call.ts";
import { SlotCodec } from "./slots.ts";
import type * as wire from "./wire.ts";

export class ValueState {
  /** The loop over rows moves each row's value in and out of `handle.value`, so that using it costs no call. */
  readonly handle: State<unknown>;
  /** By slot. */
  values: unknown[] = [];
  readonly #call: Call;
  readonly #index: number;
  readonly #codec: SlotCodec;
  #stored: wire.Column | undefined;
  #renewed: Uint8Array = NO_BYTES;

  constructor(call: Call, index: number, name: string, type: Type) {
    this.#call = call;
    this.#index = index;
    this.#codec = new SlotCodec(`state "${name}"`, type);
    const byKey = () => {
      if (!call.isWholeBatch) throw new Error("`byKey` is for `onBatch`; use `value` here");
      return this.values;
    };
    this.handle = {
      value: undefined,
      get byKey() {
        return byKey();
      },
      renew: () => void (this.#renewed[call.slot] = 1),
    };
    this.#withhold();
  }

  /** Makes any use of `value` an error that says why there is none. */
  #withhold(): void {
    const refuse = () => this.#call.slot;
    Object.defineProperty(this.handle, "value", { get: refuse, set: refuse });
  }

  /** `stored` is missing if the call has no keys. */
  begin(stored: wire.Column | undefined): void {
    const call = this.#call;
    this.#stored = stored;
    this.#renewed = new Uint8Array(call.keyed.count);
    this.values = stored ? this.#codec.decode(stored, (slot) => call.slots.indexOf(slot)) : [];
    if (stored && !call.isWholeBatch) Object.defineProperty(this.handle, "value", { value: undefined, writable: true });
  }

  finish(): wire.ValueWrites | undefined {
    this.#withhold();
    if (!this.#stored) return undefined;
    return { state: this.#index, ...this.#codec.changed(this.values, this.#stored, this.#renewed, this.#call.slots) };
  }
}
