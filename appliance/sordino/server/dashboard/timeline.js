// When each agent worked, each gate ran and each change waited.

import { h, s } from "./dom.js";
import { NO_FAILURE, clip, duration } from "./words.js";

const WIDTH = 1120, LEFT = 160, RIGHT = 30, ROW = 24, AXIS = 22;
const STEPS = [1, 2, 5, 10, 20, 50, 100, 200, 500, ...[1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21_600, 86_400].map((n) => n * 1000)];
const KINDS = { attempt: "busy", gate: "gate", wait: "wait" };
const SOUND = [null, "submitted", "passed", "approved", "confirmed"];

function toneOf(span) {
  if (span.result === "cancelled" || span.result === "stopped" || Object.hasOwn(NO_FAILURE, span.result)) return "idle";
  return SOUND.includes(span.result) ? KINDS[span.kind] : "bad";
}

export function timeline(run, tasks) {
  const rows = [{ task: "(the run's gates)", spans: run.spans }, ...tasks].filter((row) => row.spans.length);
  if (!rows.length) return h("p.empty", "Nothing has begun.");
  const start = Date.parse(run.started), length = Math.max(1, Date.parse(run.updated) - start);
  const x = (ms) => LEFT + (ms / length) * (WIDTH - LEFT - RIGHT);
  const gap = STEPS.find((step) => length / step <= 9) ?? Math.ceil(length / 9 / 86_400_000) * 86_400_000;
  const height = rows.length * ROW + AXIS;
  const tick = (_, at) => [
    s("path.rule", { d: `M${x(at * gap)},0 V${height - AXIS + 4}` }),
    s("text.soft", { x: x(at * gap), y: height - 4, "text-anchor": "middle" }, at ? duration(at * gap) : "0"),
  ];
  function bar(span, y, row) {
    const [from, to] = [span.start, span.end ?? run.updated].map((time) => Date.parse(time) - start);
    const words = `${span.kind === "attempt" ? `attempt ${span.attempt} by` : span.kind} ${span.kind === "attempt" && row.steered === "hand" ? "hand" : span.name}: ${span.result ?? "under way"}, ${duration(to - from)}`;
    const thick = span.kind === "attempt" ? 14 : 9;
    const box = { x: x(from), y: y + (ROW - thick) / 2, width: Math.max(3, x(to) - x(from) - 1), height: thick, rx: 3 };
    return s(`rect.mark.${toneOf(span)}`, box, s("title", words));
  }
  const line = (row, at) => [s("text", { x: 0, y: at * ROW + 16 }, clip(row.task, 20)), row.spans.map((span) => bar(span, at * ROW, row))];
  const legend = Object.entries({ busy: "agent", gate: "gate", wait: "approval", bad: "failed", idle: "cut short" });
  const ticks = Array.from({ length: Math.floor(length / gap) + 1 }, tick);
  return [
    h("div.scroll", s("svg", { viewBox: `0 0 ${WIDTH} ${height}`, style: { minWidth: "50rem" }, role: "img", "aria-label": "The timeline" }, ticks, rows.map(line))),
    h("p.row.legend", legend.map(([name, text]) => h(`span.${name}`, text))),
  ];
}
