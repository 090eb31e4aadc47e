// Two curves over the last minutes.

import { clock, html, svg } from "./text.js";

const [HEIGHT, LEFT, TOP, BOTTOM, RIGHT] = [170, 58, 10, 22, 6];
const LEAST_SPAN_MICROS = 20e6;

/** @typedef {(point: Point) => number | null} Series */

/**
 * The least of 1, 2, 4, 6 and 8 times a power of ten that is at least `value`.
 * @type {(value: number) => number}
 */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 2, 4, 6, 8].find((step) => step * power >= value) ?? 10);
}

/** @type {(points: Point[], series: [Series, Series], spell: (value: number) => string, width: number, absent: string) => Element} */
export function plot(points, series, spell, width, absent) {
  const values = series.flatMap((of) => points.flatMap((point) => of(point) ?? []));
  if (values.length === 0) return html("p", "empty", absent);
  const [top, end] = [roundUp(Math.max(...values) || 1), points[points.length - 1].time];
  const start = Math.min(points[0].time, end - LEAST_SPAN_MICROS);
  /** @type {(time: number) => number} */
  const x = (time) => LEFT + ((time - start) / (end - start)) * (width - LEFT - RIGHT);
  /** @type {(value: number) => number} */
  const y = (value) => TOP + (1 - value / top) * (HEIGHT - TOP - BOTTOM);
  const rules = [0, top / 2, top].flatMap((value) => [
    svg("line", { class: "rule", x1: LEFT, x2: width - RIGHT, y1: y(value), y2: y(value) }),
    svg("text", { class: "muted", x: LEFT - 8, y: y(value) + 4, "text-anchor": "end" }, spell(value)),
  ]);
  const times = ["start", "middle", "end"].map((anchor, index) => {
    const time = start + ((end - start) * index) / 2;
    return svg("text", { class: "muted", x: x(time), y: HEIGHT - 4, "text-anchor": anchor }, clock(time));
  });
  const curves = series.map((of, index) => {
    // A gap stays a gap, and a point between two is a dot.
    const moves = points.map((point, at) => {
      const value = of(point);
      if (value === null) return "";
      const to = `${x(point.time).toFixed(1)} ${y(value).toFixed(1)}`;
      return at > 0 && of(points[at - 1]) !== null ? `L${to}` : `M${to}h0`;
    });
    return svg("path", { class: `curve ${index ? "second" : "first"}`, d: moves.join("") });
  });
  return svg("svg", { width, height: HEIGHT, role: "img" }, ...rules, ...times, ...curves);
}
