// Asks the job how it is doing once a second, and shows the answer.

import { graph } from "./graph.js";
import { plot } from "./plot.js";
import * as tables from "./tables.js";
import { count, duration, html, part, percent, plain, show } from "./text.js";

const EVERY_MILLIS = 1000;

/** @type {Record<string, [heading: string, tone: string]>} */
const CAUSES = {
  none: ["Keeping up", "good"],
  starting: ["Not all tasks are running", "warning"],
  source: ["Limited by a source", "bad"],
  guest: ["Limited by a module", "bad"],
  state: ["Limited by state", "bad"],
  exchange: ["Limited by an exchange", "bad"],
  sink: ["Limited by a sink", "bad"],
  skew: ["Limited by skew", "bad"],
  watermark: ["Waiting for a watermark", "warning"],
  rate: ["Held to a rate", "throttled"],
};

/**
 * The step that the user has chosen. Until then it is the one that the verdict names.
 * @type {string | undefined}
 */
let chosen;
/** An answer that comes after a later question was asked is not shown. */
let questions = 0;

/**
 * @template T
 * @param {string} path
 * @returns {Promise<T>}
 */
async function ask(path) {
  const headers = { Authorization: `Bearer ${encodeURIComponent(location.hash.slice(1))}` };
  const answer = await fetch(path, { headers }).catch(() => {
    throw new Error("The job does not answer. It may have ended; this is the last that it said.");
  });
  if (answer.status === 401) throw new Error("Open the link that `wasmill run` has printed. Each run has a new one.");
  /** @type {unknown} */
  const body = await answer.json();
  if (!answer.ok) throw new Error(/** @type {{ error: string }} */ (body).error);
  return /** @type {T} */ (body);
}

/** @type {(text: string) => (string | HTMLElement)[]} */
const withCode = (text) =>
  text.split(/`([\w .-]+)`/).map((piece, index) => (index % 2 ? html("code", "", piece) : piece));

/** @type {(status: Status, activity: Activity) => void} */
function showHead({ job, state, verdict, checkpoint, cluster }, { restarts, checkpoints_failed }) {
  document.title = `${plain(job)} · wasmill`;
  show("job", job);
  show("state", state);
  part("state").className = `pill ${state === "running" ? "good" : "warning"}`;
  const facts = [
    cluster && `run ${cluster.run}, seen from ${cluster.worker}`,
    checkpoint !== null && `checkpoint ${checkpoint}`,
    checkpoints_failed > 0 && `${checkpoints_failed} failed`,
    restarts > 0 && `restarts: ${restarts}`,
  ];
  show("facts", facts.filter(Boolean).join(" · "));
  const [heading, tone] = CAUSES[verdict.cause];
  part("verdict").className = `wide ${tone}`;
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
  const unmeasured = status.cluster ? "It is not measured across stages." : "No row has reached a sink yet.";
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

/** @returns {Promise<void>} */
async function refresh() {
  const question = ++questions;
  let trouble = "";
  try {
    /** @type {Status} */
    const status = await ask("v1/status");
    const step = status.steps.find(({ name }) => name === (chosen ?? status.verdict.step)) ?? status.steps[0];
    /** @type {Activity} */
    const activity = await ask(`activity?step=${encodeURIComponent(step.name)}`);
    if (question < questions) return;
    document.querySelector("main")?.removeAttribute("hidden");
    showHead(status, activity);
    showBody(status, activity, step);
  } catch (error) {
    trouble = error instanceof Error ? error.message : String(error);
  }
  part("trouble").hidden = trouble === "";
  document.body.classList.toggle("stale", trouble !== "");
  show("trouble", ...withCode(trouble));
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
for (;;) {
  if (!document.hidden) await refresh();
  await new Promise((resolve) => setTimeout(resolve, EVERY_MILLIS));
}
