// States, sums and times as text.

import { h } from "./dom.js";

const TONES = {
  good: ["✓", "done", "landed", "unchanged", "passed", "approve", "approved", "allow", "complete"],
  bad: ["✕", "failed", "timeout", "unable", "reject", "rejected", "deny"],
  wait: ["◆", "waiting", "override", "approval", "asking", "kept", "revise"],
  busy: ["●", "running"],
};

export const tone = (state) => Object.keys(TONES).find((name) => TONES[name].includes(state)) ?? "idle";
export const sign = (state) => TONES[tone(state)]?.[0] ?? "○";
export const pill = (state, text = state) => h(`span.pill.${tone(state)}`, `${sign(state)} ${text}`);
export const count = (number) => number.toLocaleString("en");
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const tokens = (usage) => (usage.estimated ? "about " : "") + count(usage.tokens_in + usage.tokens_out);
export const clip = (text, most) => ([...text].length > most ? [...text].slice(0, most - 1).join("") + "…" : text);
export const when = (time) => `${time.slice(0, 10)} ${time.slice(11, 16)} UTC`;
export const lastName = (path) => path.split("/").pop();

/** The agent of a hand edit only stands for the person. */
export function byWhom({ agent, model, steered, steered_by, user }) {
  if (steered === "hand") return `${steered_by ?? user}, by hand`;
  return agent + (model ? ` with ${model}` : "") + (steered ? `, steered by ${steered_by ?? user}` : "");
}

export const attemptName = (each) => `attempt ${each.attempt} of ${each.task} in run ${each.run}, by ${byWhom(each)}`;

/** The causes with which an attempt ends although nothing went wrong, and the state that each is shown as. */
export const NO_FAILURE = { asked: "asking", changes_requested: "sent back", reopened: "reopened", set_aside: "kept", discarded: "discarded" };

/** Exact, and written as the commands and the report write it. */
export const money = (millionths) =>
  `${count(Math.floor(millionths / 1e6))}.${String(millionths % 1e6).padStart(6, "0")}`;

/** A call with no price is never counted as free. */
export function cost(usage) {
  if (usage.cost !== null) return money(usage.cost);
  return usage.known_cost ? `${money(usage.known_cost)} + unknown` : "unknown";
}

export function duration(ms) {
  const seconds = Math.round(ms / 1000);
  if (ms < 59_500) return ms < 1000 ? `${Math.round(ms)} ms` : `${+(ms / 1000).toFixed(1)} s`;
  const [large, small, size] = seconds < 3600 ? ["min", "s", 1] : seconds < 86_400 ? ["h", "min", 60] : ["d", "h", 3600];
  const [units, base] = [Math.floor(seconds / size), size === 3600 ? 24 : 60];
  return `${Math.floor(units / base)} ${large}` + (units % base ? ` ${units % base} ${small}` : "");
}

/** Each part is [tone, amount]. */
export function meter(parts, total) {
  const part = ([name, amount]) => amount > 0 && h(`span.${name}`, { style: { width: `${(100 * amount) / total}%` } });
  return h("div.meter", { "aria-hidden": "true" }, parts.map(part));
}
