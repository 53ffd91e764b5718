// One task: its change, its conversation, and what happened in each attempt.

import { button, retry } from "./actions.js";
import { query, sleep } from "./api.js";
import { decision } from "./approval.js";
import { diff } from "./diff.js";
import { card, h, link, step, tabs, tile } from "./dom.js";
import { fold, gateRun, skippedGate } from "./gates.js";
import { describeState } from "./run.js";
import { NO_FAILURE, attemptName, byWhom, clip, cost, duration, pill, plural, tokens, when } from "./words.js";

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

const gaps = ({ unlisted, unread }, noun) => [
  unlisted > 0 && h("p.soft", `${unlisted} more are not listed.`),
  unread > 0 && h("p.soft", `Not read, being erased, withheld or past the limit: ${plural(unread, noun)}.`),
];
const listed = (title, texts) => texts.length > 0 && [h("h3", title), texts.map((text) => h("pre", text))];

function actions({ done }) {
  const { brought, follow_up: followUp } = done;
  const ofAttempt = ({ attempt: number, asked, told }) =>
    card(
      `Attempt ${number}`,
      told && [listed("What the agent sent as the user's words", told.messages.map((each) => (each.is_brief ? "[from Sordino] " : "") + each.text)), gaps(told, "request")],
      listed("Asked to run", asked.commands.map((each) => each.command)),
      listed("Asked to edit", asked.files.map((each) => each.path)),
      listed("Also asked for", asked.others.map((each) => `${each.tool} (${plural(each.calls, "time")})`)),
      asked.commands.length + asked.files.length + asked.others.length + asked.unread === 0 && h("p.soft", "The model asked for nothing."),
      gaps(asked, "response"),
    );
  return [
    h("p.soft", done.note),
    followUp && card("Added to the prompt before this run", h("pre", followUp)),
    brought && card("The person's own files", !brought.is_readable && h("p.soft", "The list is erased or withheld."), listed("Brought in", brought.files), listed("Not brought in", brought.left_out), gaps(brought)),
    done.attempts.map(ofAttempt),
  ];
}

function outcomeOf({ outcome }) {
  if (outcome === null) return pill("open", "not ended");
  if (["landed", "unchanged"].includes(outcome)) return pill(outcome);
  return Object.hasOwn(NO_FAILURE, outcome) ? pill(NO_FAILURE[outcome]) : pill("failed", outcome.replaceAll("_", " "));
}

function attempt(each) {
  const key = (name) => `${each.attempt} ${name}`;
  const gate = (run, at) => gateRun(run, key(`gate ${at}`));
  return card(
    [`Attempt ${each.attempt} by ${byWhom(each)} ${each.worker ? `on ${each.worker} ` : ""}`, outcomeOf(each)],
    h("p.soft", [when(each.started), each.ms !== null && each.steered !== "hand" && `the agent took ${duration(each.ms)}`, each.exit !== null && `exit status ${each.exit}`].filter(Boolean).join(" · ")),
    each.earlier && h("p.soft", `From the files of ${attemptName(each.earlier.at(-1))}.`),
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
    (each.confirmations ?? []).map((given) => h("p", pill(given.decision), ` ${given.user}, with no key, ${when(given.time)}`, given.message && `: ${given.message}`)),
  );
}

const TABS = {
  change: ["Change", change],
  conversation: ["Conversation", conversation],
  actions: ["Commands and edits", actions],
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
      h("div.row", h("h1", task.title ?? task.task), pill(task.state), h("span.grow"), ["failed", "asking", "kept"].includes(task.state) && button(task.state === "asking" ? "Answer" : "Retry", () => retry(task.run, task.task))),
      h("p.soft", [task.ticket && `ticket ${task.ticket}`, describeState(task)].filter(Boolean).join(" · ")),
    ),
    task.anomalies.map((words) => h("p.card.callout.wait", `Anomaly in ${words}.`)),
    (task.earlier ?? []).map((each) => h("p.soft", `It continues ${attemptName(each)}.`)),
    (task.other_models ?? []).map((words) => h("p.soft", `In ${words}.`)),
    h(
      "div.tiles",
      task.steered === "hand" ? tile("Edited by hand", task.steered_by) : tile("Agent", task.agent, h("small.soft", task.model ?? "no model", task.steered && ` · steered by ${task.steered_by}`)),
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
    const [review, talk, live, done] = await Promise.all([
      task.approval && view.get(`${path}/review`),
      tab === "conversation" && view.get(`${path}/conversation` + query({ attempt: view.params.attempt })),
      task.state === "running" && view.get(`${path}/output`),
      tab === "actions" && view.get(`${path}/actions`),
    ]);
    return { task, tab, review, talk, done, output: live.output };
  }
  const wait = ({ task }) => sleep({ running: 700, queued: 2000, waiting: 5000, stopped: 5000 }[task.state] ?? 3_600_000);
  await view.follow(load, (facts) => draw(view, facts), wait);
}
