// The job's graph, from left to right.

import { count, loadBar, percent, size, svg } from "./text.js";

const [WIDTH, HEIGHT, ACROSS, DOWN, MARGIN] = [190, 86, 84, 18, 4];
const NAME_CHARS = 18;

/** @typedef {{ x: number, y: number }} Place */

/**
 * A step is one column after the last that it reads, and as level with its inputs as there is room for.
 * @type {(status: Status) => Map<string, Place>}
 */
function arrange({ steps, edges }) {
  /** @type {Map<string, { column: number, row: number }>} */
  const cells = new Map();
  /** @type {Set<string>} */
  const taken = new Set();
  for (const { name } of steps) {
    const inputs = edges.filter((edge) => edge.to === name).flatMap((edge) => cells.get(edge.from) ?? []);
    const column = Math.max(-1, ...inputs.map((input) => input.column)) + 1;
    let row = inputs.length ? Math.min(...inputs.map((input) => input.row)) : 0;
    while (taken.has(`${column} ${row}`)) row += 1;
    cells.set(name, { column, row });
    taken.add(`${column} ${row}`);
  }
  const places = [...cells].map(([name, { column, row }]) => {
    return /** @type {const} */ ([name, { x: MARGIN + column * (WIDTH + ACROSS), y: MARGIN + row * (HEIGHT + DOWN) }]);
  });
  return new Map(places);
}

/** @type {(edge: Edge, from: Place, to: Place, fastest: number) => SVGElement} */
function link(edge, from, to, fastest) {
  const [x1, y1, x2, y2] = [from.x + WIDTH, from.y + HEIGHT / 2, to.x, to.y + HEIGHT / 2];
  // One that skips columns runs between the rows, clear of their steps.
  const lane = to.y + HEIGHT + DOWN / 2;
  /** @type {(x: number, y: number, toX: number, toY: number) => string} */
  const bend = (x, y, toX, toY) => `C${(x + toX) / 2} ${y} ${(x + toX) / 2} ${toY} ${toX} ${toY}`;
  const way =
    x2 - x1 > ACROSS
      ? `${bend(x1, y1, x1 + ACROSS, lane)}H${x2 - ACROSS}${bend(x2 - ACROSS, lane, x2, y2)}`
      : bend(x1, y1, x2, y2);
  const rate = edge.rows_per_second;
  const title = svg(
    "title",
    {},
    `${edge.output} to ${edge.to}: ${count(rate)} rows and ${size(edge.bytes_per_second)} a second`,
  );
  const look = { class: rate ? "edge" : "edge quiet", "stroke-width": 1.25 + 3 * Math.sqrt(rate / fastest) };
  const port = edge.output.slice(edge.from.length + 1, edge.from.length + 13);
  const at = { class: "muted label", x: x2 - ACROSS / 2, "text-anchor": "middle" };
  const middle = x2 - x1 > ACROSS ? (lane + y2) / 2 : (y1 + y2) / 2;
  return svg(
    "g",
    {},
    svg("path", { ...look, d: `M${x1} ${y1}${way}` }, title),
    svg("text", { ...at, y: middle - 7 }, `${count(rate)}/s`),
    svg("text", { ...at, y: middle + 15 }, port),
  );
}

/** @type {(step: Step, place: Place, isChosen: boolean) => SVGElement} */
function node(step, { x, y }, isChosen) {
  const work = Math.min(
    1,
    Object.values(step.work).reduce((sum, share) => sum + share, 0),
  );
  // A step that works is red, and one that only waits for it is blue.
  const [tone, strength] =
    work >= step.load.backpressured / 2 ? ["busy", work] : ["backpressured", step.load.backpressured / 2];
  const name = step.name.length > NAME_CHARS ? `${step.name.slice(0, NAME_CHARS - 1)}…` : step.name;
  const notes = [
    step.errors > 0 && `${count(step.errors)} errors`,
    step.late > 0 && `${count(step.late)} late`,
    step.lag_messages && `lag ${count(step.lag_messages)}`,
    step.slot_lag_bytes && `lag ${size(step.slot_lag_bytes)}`,
    step.state_bytes > 0 && size(step.state_bytes),
  ];
  const right = { x: WIDTH - 12, "text-anchor": "end" };
  const group = svg(
    "g",
    {
      class: `step ${tone}${isChosen ? " chosen" : ""}`,
      transform: `translate(${x} ${y})`,
      tabindex: 0,
      role: "button",
      "data-step": step.name,
    },
    svg("title", {}, `${step.name}: its own work is ${percent(work)} of its busiest task's time`),
    svg("rect", { class: "box", width: WIDTH, height: HEIGHT, rx: 7 }),
    svg("text", { class: "name", x: 12, y: 21 }, name),
    svg("text", { class: "muted", x: 12, y: 38 }, `${step.kind} × ${step.parallelism}`),
    svg("text", { class: "muted", ...right, y: 38 }, notes.find(Boolean) || ""),
    svg("text", { x: 12, y: 58 }, `${count(step.rows_per_second)} rows/s`),
    svg("text", { ...right, y: 58 }, `works ${percent(work)}`),
    ...loadBar(step.load, 12, 68, WIDTH - 24, 7),
  );
  group.style.setProperty("--strength", percent(strength * 0.4));
  return group;
}

/** @type {(status: Status, chosen: string) => SVGElement} */
export function graph(status, chosen) {
  const places = arrange(status);
  /** @type {(name: string) => Place} */
  const place = (name) => places.get(name) ?? { x: 0, y: 0 };
  const fastest = Math.max(1, ...status.edges.map((edge) => edge.rows_per_second));
  const width = Math.max(...[...places.values()].map(({ x }) => x)) + WIDTH + MARGIN;
  const height = Math.max(...[...places.values()].map(({ y }) => y)) + HEIGHT + DOWN;
  return svg(
    "svg",
    { width, height, role: "group", "aria-label": "The job's graph" },
    ...status.edges.map((edge) => link(edge, place(edge.from), place(edge.to), fastest)),
    ...status.steps.map((step) => node(step, place(step.name), step.name === chosen)),
  );
}
