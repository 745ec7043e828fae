/** A run's learning curve and its Elo. */

import { chart, legend } from "./chart.js";
import { h } from "./dom.js";
import { digits, figure, whole } from "./format.js";
import { card } from "./parts.js";

const lookOf = (point) => (point.gate_decision === "advance" ? "kept" : "dropped");

export function curves(view) {
  const frame = { across: "Generation", end: Math.max(view.points.length, 2) };
  return h("div.columns", learning(view, frame), elo(view, frame));
}

export function measure(gauge) {
  if (!gauge) return "Score on learn cases";
  if (!gauge.metric) return "Speed as a multiple of the baseline's";
  return `${gauge.metric}, where ${gauge.lower_is_better ? "lower" : "higher"} is better`;
}

function learning({ points, gauge }, frame) {
  const shown = (value) => figure(value, gauge);
  const line = [{ x: 0, y: points[0].parent_value }, ...points.map((p) => ({ x: p.generation_index, y: p.best }))]
    .filter((p) => p.y != null);
  const marks = points.filter((p) => p.child && p.value != null).map((p) => {
    const interval = p.low == null ? "" : ` (${shown(p.low)} to ${shown(p.high)})`;
    const label = `Generation ${p.generation_index}: ${shown(p.value)}${p.replayed ? " (estimated)" : interval}`;
    return { x: p.generation_index, y: p.value, low: p.low, high: p.high, look: lookOf(p), label };
  });
  const about = { title: "Learning curve", note: `${measure(gauge)}. It steers the search, and proves nothing.` };
  if (!line.length) return card(about, h("p.muted", "No attempt has been scored yet."));
  const label = `The best draft went from ${shown(line[0].y)} to ${shown(line.at(-1).y)}.`;
  const format = (value) => (gauge ? shown(value) : digits(value));
  const flat = !gauge && [...line, ...marks].every((p) => p.y === line[0].y);
  return card(about,
    chart({ ...frame, label, format, line, marks, including: flat ? [0, 1] : [] }),
    legend({ line: "Best draft", kept: "Kept", dropped: "Rolled back", whisker: gauge ? "Range over cases" : "95% interval" }));
}

function elo({ points }, frame) {
  const line = points[0].parent_elo == null ? [] : [{ x: 0, y: points[0].parent_elo }];
  for (const p of points) {
    const best = Math.max(line.at(-1)?.y ?? -Infinity, p.gate_decision === "rollback" ? -Infinity : p.elo);
    if (best > -Infinity) line.push({ x: p.generation_index, y: best });
  }
  const marks = points.filter((p) => p.child).map((p) => (
    { x: p.generation_index, y: p.elo, look: lookOf(p), label: `Generation ${p.generation_index}: ${whole(p.elo)}` }));
  const label = `The last generation's draft is rated ${whole(points.at(-1).elo)}.`;
  return card({ title: "Elo", note: "A draft enters at its parent's rating, and each case is a game." },
    chart({ ...frame, label, format: String, line, marks }),
    legend({ line: "Highest kept", kept: "Kept", dropped: "Rolled back" }));
}
