// One task: its change, its conversation, and what happened in each attempt.

import { button, retry } from "./actions.js";
import { query, sleep } from "./api.js";
import { decision } from "./approval.js";
import { diff } from "./diff.js";
import { card, h, link, step, tabs, tile } from "./dom.js";
import { fold, gateRun, skippedGate } from "./gates.js";
import { describeState } from "./run.js";
import { byWhom, clip, cost, duration, pill, plural, tokens, when } from "./words.js";

const LONG = 1200;

function change({ task, review }) {
  if (review) return diff(review.diff);
  if (task.diff !== null) return diff(task.diff.replace(/\n$/, "").split("\n"));
  const failed = task.failure && ["To see what it wrote, run ", h("code", `sordino inspect ${task.run} ${task.task}`), "."];
  return h("p.card.empty", "Nothing has landed. ", failed);
}

function turn(each, at) {
  const metered = each.outcome && `${tokens(each)} tokens · cost ${cost(each)} · ${duration(each.ms)}`;
  const brief = each.text.length <= LONG && each.role !== "system";
  return h(
    `section.card.turn.${each.role === "assistant" ? "busy" : "idle"}`,
    h("div.row", h("b.grow", each.role === "assistant" ? "model" : each.role), each.outcome && each.outcome !== "complete" && pill("failed", each.outcome), h("small.soft", metered)),
    fold(`thinking ${at}`, "Thinking", each.thinking),
    brief ? h("p.prose", each.text) : fold(`turn ${at}`, clip(each.text.trim().split("\n")[0], 110), each.text, each.role === "assistant"),
    each.tool_calls.map((call, n) => fold(`call ${at} ${n}`, `Calls ${call.name}`, call.arguments || "{}", true)),
    each.tool_results.map((result, n) => fold(`result ${at} ${n}`, "The tool's result", result.text, result.text.length <= LONG)),
  );
}

function conversation({ task, talk }) {
  const href = (attempt) => link("runs", task.run, task.task, "conversation") + query({ attempt });
  const choice = (attempt) => (attempt === talk.attempt ? h("b", attempt) : h("a", { href: href(attempt) }, step(`attempt ${attempt}`), attempt));
  return [
    talk.attempts.length > 1 && h("p.row", h("span.soft", "Attempt"), talk.attempts.map(choice)),
    talk.turns.length ? talk.turns.map(turn) : h("p.card.empty", "This attempt has called no model."),
  ];
}

function attempt(each) {
  const key = (name) => `${each.attempt} ${name}`;
  const outcome = each.outcome === null ? pill("open", "not ended") : ["landed", "unchanged"].includes(each.outcome) ? pill(each.outcome) : pill("failed", each.outcome.replaceAll("_", " "));
  const gate = (run, at) => gateRun(run, key(`gate ${at}`));
  return card(
    [`Attempt ${each.attempt} by ${each.agent} ${each.worker ? `on ${each.worker} ` : ""}`, outcome],
    h("p.soft", [when(each.started), each.ms !== null && `the agent took ${duration(each.ms)}`, each.exit !== null && `exit status ${each.exit}`].filter(Boolean).join(" · ")),
    each.detail && h("p", each.detail),
    each.tripped && h("p", pill("failed", "stopped"), ` by ${each.tripped}`),
    each.warnings.map((warning) => h("p", pill("waiting", "warning"), ` ${warning}`)),
    each.refusals.map((refusal) => h("p", pill("failed", "refused"), " ", h("code", refusal.target))),
    fold(key("brief"), "What the agent was told", each.brief),
    fold(key("output"), "What it printed", each.output, each.outcome === "agent_exit"),
    each.gates.map(gate),
    each.skipped_gates.map(skippedGate),
    each.rechecks.map((run, at) => gate({ ...run, gate: `${run.gate}, with ${clip(run.files.join(", "), 200)} as the base had it` }, `recheck ${at}`)),
    each.reviews.map((review, at) => fold(key(`review ${at}`), [pill(review.verdict), ` the opinion of ${review.model}`], review.reasons)),
    each.approvals.map((signed) => h("p", pill(signed.decision), ` ${signed.person ?? signed.key}, ${when(signed.time)}`, signed.reason && `: ${signed.reason}`)),
  );
}

const TABS = {
  change: ["Change", change],
  conversation: ["Conversation", conversation],
  attempts: ["Attempts and gates", ({ task }) => (task.history.length ? task.history.map(attempt).reverse() : h("p.card.empty", "It has not been attempted."))],
  prompt: ["Prompt", ({ task }) => h("section.card", h("p.prose.turn", task.prompt), task.owns && h("p.soft", `It may change: ${task.owns.join(", ")}`))],
};

function draw(view, facts) {
  const { task, review, output, tab } = facts;
  const gates = task.landed?.gates, approvers = task.landed?.approvals.map((signed) => `${signed.person ?? signed.key} (${signed.decision})`);
  view.draw(
    task.task,
    h(
      "div",
      h("p.crumbs.soft", h("a", { href: "#/runs" }, "Runs"), " / ", h("a", { href: link("runs", task.run) }, task.run), ` / ${task.task}`),
      h("div.row", h("h1", task.title ?? task.task), pill(task.state), h("span.grow"), task.state === "failed" && button("Retry", () => retry(task.run, task.task))),
      h("p.soft", describeState(task)),
    ),
    task.anomalies.map((words) => h("p.card.callout.wait", `Anomaly in ${words}.`)),
    (task.other_models ?? []).map((words) => h("p.soft", `In ${words}.`)),
    h(
      "div.tiles",
      tile("Agent", task.agent, h("small.soft", task.model ?? "no model")),
      tile("Cost", cost(task.usage), h("small.soft", `${tokens(task.usage)} tokens in ${plural(task.usage.calls, "call")}`)),
      tile("Attempts", task.attempts, h("small.soft", `${plural(task.refused, "connection")} refused`)),
      gates && tile("Gates passed", gates.length, h("small.soft", gates.join(", "), task.landed.skipped_gates && ` · skipped ${task.landed.skipped_gates.join(", ")}`, approvers.length > 0 && ` · signed by ${approvers.join(", ")}`)),
    ),
    task.cautions.length > 0 && h("div.card.callout.wait", task.cautions.map((words) => h("div", `Note that ${words}.`))),
    task.landed?.confirmed_by && h("p.card.callout.wait", `${task.landed.confirmed_by} confirmed it with no key. That is not an approval.`),
    task.landed?.independent === false && h("p.card.callout.wait", "Independence is unproven: the approver may be the person who asked for the change."),
    review && decision(task, review),
    output && card("Live output", h("pre", output.split("\n").slice(-25).join("\n"))),
    tabs("About this task", Object.entries(TABS).map(([name, [title]]) => [name, title, link("runs", task.run, task.task, name)]), tab),
    TABS[tab][1](facts),
  );
}

export async function taskPage(view, run, name, wanted) {
  const path = `/runs/${run}/tasks/${name}`;
  async function load() {
    const task = await view.get(path);
    const tab = Object.hasOwn(TABS, wanted) ? wanted : task.landed || task.approval ? "change" : "attempts";
    const [review, talk, live] = await Promise.all([
      task.approval && view.get(`${path}/review`),
      tab === "conversation" && view.get(`${path}/conversation` + query({ attempt: view.params.attempt })),
      task.state === "running" && view.get(`${path}/output`),
    ]);
    return { task, tab, review, talk, output: live.output };
  }
  const wait = ({ task }) => sleep({ running: 700, queued: 2000, waiting: 5000, stopped: 5000 }[task.state] ?? 3_600_000);
  await view.follow(load, (facts) => draw(view, facts), wait);
}
