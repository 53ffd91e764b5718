// The list of runs, and of the changes that wait for approval.

import { button, newRun, pack } from "./actions.js";
import { me, query } from "./api.js";
import { awaited } from "./approval.js";
import { h, link, step, table } from "./dom.js";
import { cost, lastName, meter, pill, plural, tokens, when } from "./words.js";

const PAGE = 50;
const COLUMNS = [["State"], ["Run", ".wide"], ["Tasks"], ["Started"], ["Tokens", ".number.optional"], ["Cost", ".number"]];

function row(run) {
  const { total, landed = 0, failed = 0, waiting = 0, asking = 0, kept = 0 } = run.tasks;
  return [
    pill(run.shown_as),
    [h("a", { href: link("runs", run.run) }, step(run.run), run.title), h("small", `${lastName(run.repo)} · ${run.run}`)],
    run.check ? h("small", "A check") : [meter([["good", landed], ["bad", failed], ["wait", waiting + asking + kept]], total), h("small", `${landed} of ${total} landed`)],
    [when(run.started), h("small", run.user)],
    tokens(run.usage),
    cost(run.usage),
  ];
}

export async function runsPage(view) {
  const list = h("section.card");
  let runs = [];
  const find = h("input", { type: "search", placeholder: "Find on this page", "aria-label": "Find", oninput: show });
  function show() {
    const words = (run) => [run.run, run.title, run.user, run.repo, run.state, run.shown_as].join(" ").toLowerCase();
    const found = runs.filter((run) => words(run).includes(find.value.toLowerCase()));
    const older = runs.length === PAGE && h("p", h("a", { href: "#/runs" + query({ before: runs.at(-1).run }) }, step("older"), "Older runs"));
    const focused = document.activeElement.dataset?.step;
    list.replaceChildren(h("div", found.length ? table(COLUMNS, found.map(row)) : h("p.empty", runs.length ? "No run here matches." : "No run yet."), older));
    [...list.querySelectorAll("[data-step]")].find((node) => node.dataset.step === focused)?.focus();
  }
  await view.follow(
    () => view.get("/runs" + query({ limit: PAGE, before: view.params.before })),
    (facts) => {
      runs = facts.runs;
      const starting = Object.keys(me.repos).length > 0 && button("New run", newRun, ".primary");
      if (!list.isConnected) view.draw("Runs", h("div.row", h("h1.grow", "Runs"), find, button("Evidence pack", () => pack()), starting), list);
      show();
    },
  );
}

export async function approvalsPage(view) {
  async function load() {
    const { runs } = await view.get("/runs" + query({ waiting: true }));
    // A run's own policy may keep it from this reader, which must not hide the others.
    return Promise.all(runs.map((run) => view.get(`/runs/${run.run}`).catch((error) => ({ ...run, error: error.message }))));
  }
  const entry = (run, task) =>
    h(
      "section.card.callout.wait",
      h("h2", h("a", { href: link("runs", run.run, task.task) }, step(run.run + task.task), task.title ?? task.task)),
      h("p.soft", `${lastName(run.repo)} · started by ${run.user} · ${when(run.started)} · ${plural(task.approval.files.length, "file")}`),
      h("p.mono", task.approval.files.slice(0, 8).join("  ")),
      awaited(task.approval),
    );
  const entries = (run) =>
    run.error ? h("p.alert", `${run.run}: ${run.error}`) : run.tasks.filter((task) => task.approval).map((task) => entry(run, task));
  await view.follow(load, (runs) => {
    const found = runs.flatMap(entries);
    view.draw("Approvals", h("h1", "Waiting for approval"), found.length ? found : h("p.card.empty", "Nothing waits."));
  });
}
