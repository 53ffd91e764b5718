// The runs of gates and of set-up steps, for a task's page and a run's.

import { card, h, step } from "./dom.js";
import { duration, pill } from "./words.js";

export const fold = (key, title, text, open = false) => text && h("details", { open }, h("summary", step(key), title), h("pre", text));

export function gateRun(run, key) {
  const result = run.stale ? pill("waiting", "passed in a stale environment") : pill(run.result);
  return [
    fold(key, [result, ` gate ${run.gate}, ${duration(run.ms)}`], run.output || "It printed nothing.", run.result === "failed"),
    run.notes && h("p.soft", run.notes.join(" · ")),
    fold(`${key} tests`, `Failing tests of ${run.gate}`, run.failing_tests?.join("\n"), true),
  ];
}

export const skippedGate = (name) => h("p", pill("skipped"), ` gate ${name}: the change does not touch its paths`);

export function setupSteps(steps) {
  const ran = (each, key) => {
    const title = [pill(each.result ?? "open", each.result ?? "not ended"), ` for the key ${each.key.slice(0, 12)}`, each.ms !== null && `, ${duration(each.ms)}`];
    return fold(key, title, each.output, true) || h("p", title);
  };
  const entry = (each, at) => [
    h("p", `Step ${at + 1}${each.cwd ? ` in ${each.cwd}` : ""}: `, h("code", each.run)),
    each.runs.length ? each.runs.map((run, n) => ran(run, `setup ${at} ${n}`)) : h("p.soft", "It did not run in this run."),
  ];
  return card("Set-up", steps.map(entry));
}
