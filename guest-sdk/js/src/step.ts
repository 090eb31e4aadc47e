/** What an operator declares in its setup, and what its handlers are given. */

import type { Clock, State, StateList, StateMap, StateOptions, StateSet } from "./state.ts";
import type { Column, Fields, Infer, Row, Type, Value } from "./types.ts";

export type Change = "insert" | "update-before" | "update-after" | "delete";

/** The row or timer in hand. Times are microseconds since 1970, UTC. */
export interface Context {
  /** The timer's time, or the row's event time, which needs `step.readsTime()`. */
  readonly time: bigint;
  readonly change: Change;
  /** Event time has reached this: a row at or before it is late. */
  readonly watermark: bigint;
  /** The wall clock when the batch began. */
  readonly now: bigint;
}

/** Rows of one input, as whole columns. */
export interface Batch<F extends Fields> {
  readonly count: number;
  readonly columns: { readonly [K in keyof F]: Column<F[K]["inferred"]["values"]> };
  /** For each row, the position of its key in a state's `byKey`. */
  readonly keyOf: Uint32Array;
  /** Each row's event time. Empty without `step.readsTime()`. */
  readonly times: BigInt64Array;
  readonly watermark: bigint;
  readonly now: bigint;
  /** Fails one row, which spares the host the search that follows a plain exception. */
  fail(row: number, message: string): never;
}

export interface OutputOptions {
  /**
   * What the host adds from the row or timer that caused each row.
   * By default the row; with timers or several inputs, the key if there is one.
   */
  keeps?: "row" | "key" | "nothing";
  /** The columns that identify a row. */
  primaryKey?: readonly string[];
  /** Every row is an insert, or rows may set their kind. By default each has that of its cause. */
  changes?: "insert-only" | "changelog";
}

export interface EmitOptions {
  /** The row's event time. Unless every row of the output has one, declare `step.readsTime()`. */
  time?: bigint;
  /** Needs an output with `changes: "changelog"`. */
  change?: Change;
}

export interface Output<F extends Fields> {
  /** Emits a row. Its fields are copied at once, with all that they hold, and any others are ignored. */
  emit(
    ...row: keyof F extends never ? [row?: object, options?: EmitOptions] : [row: Row<F>, options?: EmitOptions]
  ): void;
  /** In `onBatch`, once: emits a row for each input row, or one for each of the input rows that `parents` lists. */
  emitColumns(
    columns: { [K in keyof F]: ArrayLike<Infer<F[K]>> | Column<ArrayLike<Infer<F[K]>>> },
    parents?: ArrayLike<number>,
  ): void;
}

export interface Timer<Tag> {
  readonly clock: Clock;
  readonly time: bigint;
  readonly tag: Tag;
}

/** A key has at most one timer for each clock, time and tag. */
export interface Timers<Tag extends [] | [unknown]> {
  /** A time beyond int64 is taken as `MIN_TIME` or `MAX_TIME`. */
  set(clock: Clock, time: bigint, ...tag: Tag): void;
  delete(clock: Clock, time: bigint, ...tag: Tag): void;
}

export interface Counter {
  /** The host hears of it once for each batch, and only if every row succeeded. */
  add(amount?: number | bigint): void;
}

export interface Gauge {
  set(value: number): void;
}

export interface RowOptions<R> {
  /** Sees each row of the batch first, to `prefetch` its entries in one call to the host. */
  lookAhead?: (row: R, cx: Context) => void;
}

export interface Handlers {
  /** Calls `handler` with these columns of each row. No other column enters the sandbox. */
  onRow<F extends Fields>(fields: F, handler: (row: Row<F>, cx: Context) => void, options?: RowOptions<Row<F>>): void;
  /** Calls `handler` with these columns of each batch. */
  onBatch<F extends Fields>(fields: F, handler: (batch: Batch<F>) => void): void;
}

export interface InputColumn {
  readonly name: string;
  /** As a job file spells it. */
  readonly typeName: string;
  /** Nullable, and bound to this column's name. */
  readonly type: Type<Value, ArrayLike<Value>>;
}

export interface Input {
  /** Its name under `inputs` in the job file, or `input`. */
  readonly name: string;
  readonly columns: readonly InputColumn[];
  readonly key: readonly InputColumn[];
  readonly hasEventTime: boolean;
  readonly isChangelog: boolean;
  readonly isBroadcast: boolean;
}

export interface Step {
  readonly inputs: readonly Input[];
  /** The step's `config` table. A key that `fields` lacks is refused, unless `ignoreOthers` is set. */
  config<F extends Fields>(fields: F, options?: { ignoreOthers?: boolean }): Row<F>;
  counter(name: string): Counter;
  gauge(name: string): Gauge;
  /** Says that update-before and delete rows are handled. Without this a changelog is refused. */
  takesRetractions(): void;
  /** Says that the result depends on the order of rows, so that the planner keeps it. */
  orderMatters(): void;
}

/** Its own handlers serve every input that has none from {@link OperatorStep.input}. */
export interface OperatorStep extends Step, Handlers {
  /** One of several inputs, by its name in the job file. */
  input(name: string): Handlers;
  /** The main output, and the columns that the operator itself gives. */
  output<F extends Fields>(fields: F, options?: OutputOptions): Output<F>;
  /** An output that other steps read as `STEP.NAME`. */
  sideOutput<F extends Fields>(name: string, fields: F, options?: OutputOptions): Output<F>;

  /** Calls `handler` for each due timer, in time order for each key. */
  onTimer(handler: (timer: Timer<undefined>, cx: Context) => void): Timers<[]>;
  onTimer<Tag>(tag: Type<Tag>, handler: (timer: Timer<Tag>, cx: Context) => void): Timers<[tag: Tag]>;

  /** A value for each key, stored as `name`, by default `state`. Setting it back to its default deletes it. */
  state<T>(type: Type<T>, options?: StateOptions<NoInfer<T>> & { name?: string }): State<T>;
  map<K, V>(name: string, key: Type<K>, value: Type<V>, options?: StateOptions<NoInfer<V>>): StateMap<K, V>;
  set<K>(name: string, item: Type<K>, options?: StateOptions<never>): StateSet<K>;
  list<V>(name: string, item: Type<V>, options?: StateOptions<NoInfer<V>>): StateList<V>;
  /** One map for all keys. Any row reads it; only rows of a broadcast input change it. */
  broadcastMap<K, V>(name: string, key: Type<K>, value: Type<V>, options?: StateOptions<NoInfer<V>>): StateMap<K, V>;

  /** Gives the key of the row or timer in hand: its first columns, in the order of `key-by`. */
  key<Types extends readonly Type[]>(...types: Types): { readonly value: Row<Types> };
  /** Asks for each row's event time. Inputs without it are refused, unless they are broadcast. */
  readsTime(): void;
}

/** The host splits and joins windows, so the result must not depend on how rows were grouped. */
export interface Fold<Reads extends Fields, A, Gives extends Fields> extends StateOptions<NoInfer<A>> {
  reads: Reads;
  /** What is stored for an open window. Its default is that of a window without rows. */
  accumulator: Type<A>;
  /** The columns that are added to the window's key and bounds. */
  gives: Gives;
  /** Returns the accumulator with the row added. It may change the one that it is given. */
  add: (accumulator: NoInfer<A>, row: Row<Reads>) => NoInfer<A>;
  merge: (accumulator: NoInfer<A>, other: NoInfer<A>) => NoInfer<A>;
  finish: (accumulator: NoInfer<A>) => NoInfer<Row<Gives>>;
}

export interface AggregateStep extends Step {
  fold<Reads extends Fields, A, Gives extends Fields>(fold: Fold<Reads, A, Gives>): void;
}
