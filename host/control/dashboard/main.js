// Asks the job how it is doing once a second, and shows the answer.

import { graph } from "./graph.js";
import { EVERY_MILLIS, ask, awaitEnding, ended, explain, pause } from "./job.js";
import { plot } from "./plot.js";
import * as tables from "./tables.js";
import { count, duration, html, part, percent, put, show } from "./text.js";

/** @typedef {import("./job.js").Trouble} Trouble */

const HEALTH_TONES = { healthy: "good", degraded: "warning", stalled: "bad" };

/** @type {Record<string, string>} */
const AILMENTS = {
  late: "Rows are dropped as late",
  errors: "Rows are failing",
  checkpoints: "Nothing is committed",
  watermark: "A quiet source holds results back",
  restarts: "Faults restart the job",
  outage: "A server does not answer",
};

/** @type {Record<string, [heading: string, tone: string]>} */
const CAUSES = {
  none: ["Keeping up", "good"],
  starting: ["Not all tasks are running", "warning"],
  source: ["Limited by a source", "bad"],
  guest: ["Limited by a module", "bad"],
  state: ["Limited by state", "bad"],
  exchange: ["Limited by an exchange", "bad"],
  sink: ["Limited by a sink", "bad"],
  lookup: ["Limited by a lookup", "bad"],
  skew: ["Limited by skew", "bad"],
  watermark: ["Waiting for a watermark", "warning"],
  rate: ["Held to a rate", "throttled"],
};

/**
 * The step that the user has chosen. Until then it is the one that the health or the verdict names.
 * @type {string | undefined}
 */
let chosen;
/** An answer that comes after a later question was asked is not shown. */
let questions = 0;
/** @type {Heard | undefined} */
let heard;
let hasEnded = false;

/** @type {(text: string) => (string | HTMLElement)[]} */
const withCode = (text) =>
  text.split(/`([\w .-]+)`/).map((piece, index) => (index % 2 ? html("code", "", piece) : piece));

/** @type {(status: Status, activity: Activity) => void} */
function showHead({ job, state, health, verdict, checkpoint, cluster }, { restarts, checkpoints_failed }) {
  show("job", job);
  const isWell = health.state === "healthy";
  if (isWell) showState(state, state === "running" ? "good" : "warning");
  else showState(state === "running" ? health.state : `${health.state}, ${state}`, HEALTH_TONES[health.state]);
  const headings = health.reasons.map(({ cause }) => AILMENTS[cause]);
  put("ailments", [...new Set(headings)].join(" · "));
  part("ailments").className = HEALTH_TONES[health.state];
  part("health").hidden = isWell;
  part("health").className = `wide notice ${HEALTH_TONES[health.state]}`;
  show(
    "health",
    ...health.reasons.flatMap(({ text }, at) => [html("h2", "", headings[at]), html("p", "", ...withCode(text))]),
  );
  const facts = [
    cluster && `run ${cluster.run}, seen from ${cluster.worker}`,
    checkpoint !== null && `checkpoint ${checkpoint}`,
    checkpoints_failed > 0 && `failed checkpoints: ${checkpoints_failed}`,
    restarts > 0 && `restarts: ${restarts}`,
  ];
  show("facts", facts.filter(Boolean).join(" · "));
  const [heading, tone] = verdict.cause === "none" && !isWell ? ["No bottleneck", "info"] : CAUSES[verdict.cause];
  part("verdict").className = `wide notice ${tone}`;
  show("cause", heading);
  show("reason", ...withCode(verdict.text));
}

/** @type {(status: Status, activity: Activity, step: Step) => void} */
function showBody(status, activity, step) {
  const focused = document.activeElement?.getAttribute("data-step");
  show("graph", graph(status, step.name));
  const nodes = /** @type {NodeListOf<SVGElement>} */ (document.querySelectorAll(".step"));
  [...nodes].find((node) => node.dataset.step === focused)?.focus({ preventScroll: true });

  const [{ points }, width] = [activity, part("throughput").clientWidth];
  const untimed = activity.has_written
    ? "It is not measured for the rows of windows and timers, and no others have reached a sink lately."
    : "No result has been written since the job started.";
  const unmeasured = status.cluster ? "It is not measured across stages." : untimed;
  show(
    "throughput",
    plot(points, [(it) => it.read_per_second, (it) => it.written_per_second], count, width, "Measuring…"),
  );
  show("latency", plot(points, [(it) => it.median_seconds, (it) => it.p99_seconds], duration, width, unmeasured));

  const phases = Object.entries(step.work).filter(([, share]) => share >= 0.005);
  show("chosen", `Subtasks of ${step.name}`);
  show(
    "phases",
    phases
      .sort((a, b) => b[1] - a[1])
      .map(([phase, share]) => `${phase} ${percent(share)}`)
      .join(" · "),
  );
  show("subtasks", tables.subtasks(activity));
  part("cluster").hidden = status.cluster === null;
  show("tasks", tables.tasks(status.cluster?.tasks ?? []));
  show("checkpoints", tables.checkpoints(activity));
  show("swaps", tables.swaps(status, activity));
  show("errors", tables.errors(activity));
  show("logs", tables.logs(activity));
}

/** @type {(state: string, tone: string) => void} */
function showState(state, tone) {
  put("state", state);
  part("state").className = `pill ${tone}`;
  const words = [state !== "running" && state, part("job").textContent, "wasmill"];
  document.title = words.filter(Boolean).join(" · ");
}

/** @type {(trouble: Trouble | undefined) => void} */
function showTrouble(trouble) {
  part("trouble").hidden = !trouble;
  document.body.classList.toggle("stale", Boolean(trouble));
  if (!trouble) return;
  part("trouble").className = trouble.tone;
  put("trouble", ...withCode(trouble.message));
  showState(trouble.state, trouble.tone);
}

/** @returns {Promise<void>} */
async function refresh() {
  if (hasEnded) return;
  const question = ++questions;
  const isWanted = () => question === questions && !hasEnded;
  /** @type {Status} */
  let status;
  /** @type {Step} */
  let step;
  /** @type {Activity} */
  let activity;
  try {
    status = await ask("v1/status");
    const wanted = chosen ?? status.health.reasons[0]?.step ?? status.verdict.step;
    step = status.steps.find(({ name }) => name === wanted) ?? status.steps[0];
    activity = await ask(`activity?step=${encodeURIComponent(step.name)}`);
  } catch (error) {
    if (isWanted()) showTrouble(explain(error, heard));
    return;
  }
  if (!isWanted()) return;
  heard = { millis: Date.now(), pid: activity.pid, isWorker: status.cluster !== null };
  document.querySelector("main")?.removeAttribute("hidden");
  showTrouble(undefined);
  showHead(status, activity);
  showBody(status, activity, step);
}

/** @type {(event: Event) => void} */
function choose({ target }) {
  const step = target instanceof Element && target.closest(".step")?.getAttribute("data-step");
  if (!step) return;
  chosen = step;
  void refresh();
}

// A click would be lost if the graph were drawn again between press and release.
part("graph").addEventListener("pointerdown", choose);
part("graph").addEventListener("keydown", (event) => event.key === "Enter" && choose(event));
// The link of a later run at the same address differs only after its `#`.
addEventListener("hashchange", () => location.reload());
void awaitEnding().then((ending) => {
  hasEnded = true;
  showTrouble(ended(ending, heard?.isWorker ?? false));
});
for (;;) {
  if (!document.hidden) await refresh().catch(reportError);
  await pause(EVERY_MILLIS);
}
