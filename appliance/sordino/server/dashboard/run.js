// One run: how it stands, its graph, its timeline and its tasks.

import { button, pack, resume, retry, stop } from "./actions.js";
import { news, sleep } from "./api.js";
import { card, h, link, step, table, tile } from "./dom.js";
import { gateRun, setupSteps } from "./gates.js";
import { graph } from "./graph.js";
import { timeline } from "./timeline.js";
import { byWhom, cost, count, duration, lastName, meter, money, pill, plural, tokens, tone, when } from "./words.js";

const MAX_DRAWN = 200, MAX_LISTED = 1000;
const COLUMNS = [["State"], ["Task", ".wide"], ["Agent"], ["Attempts", ".number.optional"], ["Tokens", ".number.optional"], ["Cost", ".number"]];

export function describeState(task) {
  if (task.landed) return `${plural(task.landed.files.length, "file")}, ${task.landed.commit ? `commit ${task.landed.commit.slice(0, 10)}` : "as an artifact"}`;
  if (task.unchanged) return task.unchanged;
  if (task.state === "discarded") return "the person discarded the work";
  return task.skipped_for ? `${task.skipped_for} did not land` : task.doing || task.failure?.reason;
}

function budget({ scope, unit, limit, spent }) {
  const put = unit === "cost" ? money : count;
  const title = { attempt: "Budget per attempt", task: "Budget per task", run: "Run's budget", person: "Person's budget", month: "Month's budget" }[scope];
  const level = spent >= limit ? "bad" : spent > 0.8 * limit ? "wait" : "busy";
  return tile(title, `${Math.floor((100 * spent) / (limit || 1))}%`, meter([[level, spent]], limit), h("small.soft", `${put(spent)} of ${put(limit)} ${unit === "cost" ? "" : unit}`));
}

function tiles(run) {
  const states = Object.entries(run.counts);
  const took = Date.parse(run.ended ?? run.updated) - Date.parse(run.started);
  return h(
    "div.tiles",
    tile("Landed", `${run.counts.landed ?? 0} of ${run.tasks.length}`, meter(states.map(([state, n]) => [tone(state), n]), run.tasks.length), h("small.soft", states.map(([state, n]) => `${n} ${state}`).join(", "))),
    tile("Cost", cost(run.usage).replace(/(.*) \+ unknown/, "≥ $1"), h("small.soft", `${tokens(run.usage)} tokens in ${plural(run.usage.calls, "call")}`, run.usage.cost === null && ", not all priced")),
    tile("Time", duration(took), h("small.soft", run.gates.length ? `Gates: ${run.gates.join(", ")}` : "No gate checks the work")),
    run.budgets.map(budget),
  );
}

function callouts(run) {
  const waiting = run.tasks.filter((task) => task.approval && !task.approval.decision);
  const review = (task) => [" ", h("a", { href: link("runs", run.run, task.task) }, step("review " + task.task), `Review ${task.task}`)];
  const kept = !run.live && run.work_branch && run.delivery !== "forwarded";
  const named = (task) => h("a", { href: link("runs", run.run, task.task) }, task.task);
  const odd = run.tasks.flatMap((task) => [
    ...task.anomalies.map((words) => h("div", "Anomaly in ", named(task), `, ${words}.`)),
    ...task.cautions.map((words) => h("div", named(task), `: ${words}.`)),
  ]);
  return [
    odd.length > 0 && h("div.card.callout.wait", odd.slice(0, 10), odd.length > 10 && h("div.soft", `And ${count(odd.length - 10)} more.`)),
    waiting.length > 0 && h("p.card.callout.wait", `${plural(waiting.length, "change")} for approval:`, waiting.slice(0, 10).map(review)),
    run.failing_on_base.length > 0 && h("p.card.callout.bad", `Already failing before this run: ${run.failing_on_base.join(", ")}.`),
    kept && h("p.card.callout.idle", "The work is on the branch ", h("code", run.work_branch), `, and ${run.branch ?? "HEAD"} does not have it. `, run.delivery_failure?.reason),
  ];
}

function draw(view, run) {
  const href = (task) => link("runs", run.run, task.task);
  const row = (task) => [
    pill(task.state),
    [h("a", { href: href(task) }, step(task.task), task.title ?? task.task), h("small", [task.title && task.task, task.ticket && `ticket ${task.ticket}`, describeState(task)].filter(Boolean).join(" · "))],
    byWhom(task), task.attempts, tokens(task.usage), cost(task.usage),
  ];
  const first = (most) => run.tasks.length > most && h("p.soft", `The first ${count(most)} tasks of ${count(run.tasks.length)}.`);
  const drawn = run.tasks.slice(0, MAX_DRAWN);
  view.draw(
    run.title,
    h(
      "div",
      h("p.crumbs.soft", h("a", { href: "#/runs" }, "Runs"), ` / ${run.run}`),
      h(
        "div.row",
        h("h1", run.title), pill(run.shown_as), h("span.grow"),
        run.live && button("Stop", () => stop(run.run)),
        ["waiting", "stopped"].includes(run.state) && button("Resume", () => resume(run.run)),
        run.state === "failed" && !run.check && button("Retry", () => retry(run.run)),
        button("Evidence pack", () => pack(run.run)),
      ),
      h("p.soft", `${lastName(run.repo)}${run.branch ? ` on ${run.branch}` : ""} · started by ${run.user} · ${when(run.started)} · ${run.profile} profile`),
    ),
    run.check ? card(`Gates on commit ${run.base.slice(0, 10)}`, run.results.map((each, at) => gateRun(each, `gate ${at}`))) : [
      callouts(run),
      tiles(run),
      card("Task graph", graph(drawn, href), first(MAX_DRAWN)),
      card("Timeline", timeline(run, drawn), first(MAX_DRAWN)),
      card("Tasks", table(COLUMNS, run.tasks.slice(0, MAX_LISTED).map(row)), first(MAX_LISTED)),
    ],
    run.setup && setupSteps(run.setup),
  );
}

export async function runPage(view, name) {
  const wait = (run) => (run.live ? news(name, run.step, view.signal) : sleep(run.ended && run.state !== "waiting" && run.state !== "stopped" ? 3_600_000 : 3000));
  await view.follow(() => view.get(`/runs/${name}`), (run) => draw(view, run), wait);
}
