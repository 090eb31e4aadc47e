// The page's tables and lists.

import { clock, count, duration, html, loadBar, percent, size, svg } from "./text.js";

/** @typedef {import("./text.js").Child} Child */

/**
 * A title that starts with `#` is that of a column of numbers.
 * @template T
 * @param {T[]} rows
 * @param {string} absent
 * @param {Record<string, (row: T) => Child>} columns
 * @returns {HTMLElement}
 */
function table(rows, absent, columns) {
  if (rows.length === 0) return html("p", "empty", absent);
  /** @type {(tag: string, content: (title: string) => Child) => HTMLElement} */
  const line = (tag, content) =>
    html(
      "tr",
      "",
      ...Object.keys(columns).map((title) => html(tag, title.startsWith("#") ? "number" : "", content(title))),
    );
  const head = line("th", (title) => title.replace("#", ""));
  return html("table", "", head, ...rows.map((row) => line("td", (title) => columns[title](row))));
}

/** @type {(time: number, step: string, tone: string, tag: string, note: string, ...texts: (string | null | undefined)[]) => HTMLElement} */
function entry(time, step, tone, tag, note, ...texts) {
  const head = [
    html("span", "muted", clock(time)),
    ...(step ? [html("b", "", step)] : []),
    html("span", `pill ${tone}`, tag),
    html("span", "muted", note),
  ];
  return html(
    "div",
    "entry",
    html("div", "", ...head),
    ...texts.flatMap((text) => (text ? html("pre", "", text) : [])),
  );
}

/** @type {(entries: HTMLElement[], absent: string) => HTMLElement} */
const list = (entries, absent) => (entries.length ? html("div", "", ...entries) : html("p", "empty", absent));

/** @type {(activity: Activity) => HTMLElement} */
export const subtasks = ({ subtasks }) =>
  table(subtasks, "None is running.", {
    Subtask: (it) => String(it.index),
    "Its task's time": (it) => svg("svg", { width: 180, height: 10 }, ...loadBar(it.load, 0, 0, 180, 10)),
    "#Busy": (it) => percent(it.load.busy),
    "#Own work": (it) => percent(it.work),
    "#Rows/s": (it) => count(it.rows_per_second),
    "#Buffer": (it) => percent(it.buffer_share),
    "#State": (it) => size(it.state_bytes),
    Watermark: (it) => it.watermark?.slice(0, 19).replace("T", " ") ?? "",
    "Hottest keys": (it) => html("code", "", it.hot_keys.map(([key, share]) => `${key} ${percent(share)}`).join(", ")),
  });

/** @type {(tasks: Task[]) => HTMLElement} */
export const tasks = (tasks) =>
  table(tasks, "", {
    Task: (it) => it.name,
    Worker: (it) => (it.finished ? "finished" : (it.worker ?? "none")),
    "#Revision": (it) => String(it.revision),
    "#Last commit": (it) => String(it.checkpoint),
    "#Its age": (it) => (it.checkpoint_age_seconds === null ? "" : duration(it.checkpoint_age_seconds)),
  });

/** @type {(activity: Activity) => HTMLElement} */
export function checkpoints({ checkpoints, failed_checkpoints }) {
  /** @type {(failure: Activity["failed_checkpoints"][number]) => HTMLElement} */
  const failed = ({ time, reason }) => entry(time, "", "bad", "failed", "", reason);
  if (checkpoints.length === 0) return list(failed_checkpoints.toReversed().map(failed), "None has completed yet.");
  const shown = table(checkpoints.toReversed(), "", {
    Number: (it) => String(it.number),
    Completed: (it) => clock(it.time),
    "#Duration": (it) => duration(it.seconds),
    "#Alignment": (it) => duration(it.alignment_seconds),
    "#Written": (it) => size(it.bytes),
  });
  const rows = [...shown.children];
  for (const failure of failed_checkpoints) {
    const cell = html("td", "", failed(failure));
    cell.setAttribute("colspan", "5");
    rows[checkpoints.filter(({ time }) => time > failure.time).length].after(html("tr", "", cell));
  }
  return shown;
}

/** @type {(status: Status, activity: Activity) => HTMLElement} */
export function swaps({ swaps }, { trials }) {
  const made = swaps.map((swap) => {
    const [time, pause] = [Date.parse(swap.time) * 1000, swap.pause_seconds];
    const tone = { applied: "good", passed: "good", rewound: "bad" }[swap.outcome] ?? "warning";
    const label = swap.sha256 ? `${swap.module} (${swap.sha256.slice(0, 12)})` : "other expressions";
    const note = `${label}${pause === null ? "" : `, pause ${duration(pause)}`}`;
    return { time, shown: entry(time, swap.step, tone, swap.outcome.replace("-", " "), note, swap.reason) };
  });
  const tried = trials.map(({ time, step, ok, kind, module, text }) => {
    return { time, shown: entry(time, step, ok ? "first" : "bad", kind.replace(/^a /, ""), module, text) };
  });
  return list(
    [...made, ...tried].sort((a, b) => b.time - a.time).map(({ shown }) => shown),
    "No module has been swapped or tried.",
  );
}

/** @type {(activity: Activity) => HTMLElement} */
export function errors({ errors }) {
  const withheld = "The details are withheld because the job is sensitive.";
  const entries = errors.map((it) =>
    entry(it.time, it.step, "bad", it.kind, it.location ?? "", it.error ?? withheld, it.record),
  );
  return list(entries, "No row has failed.");
}

/** @type {(activity: Activity) => HTMLElement} */
export const logs = ({ logs }) =>
  list(
    logs.map((it) => entry(it.time, it.step, it.level, it.level, `subtask ${it.subtask}`, it.text)),
    "No guest has logged anything.",
  );
