// The dialogs that have something done.

import { me, post, request, save } from "./api.js";
import { dialog, field, h, link, notice, options } from "./dom.js";

const tick = (name, text, checked = false) => h("label", h("input", { type: "checkbox", name, checked }), text);

/** A token that may only read is offered nothing. */
export const button = (text, onclick, kind = "") =>
  me.scope === "write" && h("button" + kind, { onclick, "data-step": text }, text);

export function newRun() {
  const example = "Make fetch() retry three times, with tests\n\nor\n\ntasks:\n  - id: retry\n    prompt: …";
  const fields = [
    field("A goal, or a plan in YAML", h("textarea", { name: "text", rows: 9, required: true, placeholder: example })),
    h(
      "div.row",
      field("It is", h("select", { name: "kind" }, h("option", { value: "goal" }, "a goal"), h("option", { value: "plan" }, "a plan"))),
      field("Repository", h("select", { name: "repo" }, options(Object.keys(me.repos)))),
      field("Agents at once", h("input", { name: "jobs", type: "number", min: 1, max: 1024, value: 4, required: true })),
    ),
    tick("keep", "Leave the work on the run's own branch"),
  ];
  fields[0].addEventListener("input", ({ target }) => {
    target.form.kind.value = /^\s*\{?\s*"?tasks"?\s*:/m.test(target.value) ? "plan" : "goal";
  });
  dialog("New run", fields, "Start", async ({ kind, text, repo, jobs, keep }) => {
    location.hash = link("runs", (await post("/runs", { [kind]: text, repo, jobs: +jobs, keep: !!keep })).run);
  });
}

export function stop(run) {
  const words = [h("p", "No new attempt starts. You can resume it later."), tick("now", "Also stop running attempts at once")];
  dialog("Stop this run?", words, "Stop", async ({ now }) => {
    const answer = await post(`/runs/${run}/stop`, { now: !!now });
    notice(answer.now ? "The run stops at once." : "The run stops once the attempts under way have ended.");
  });
}

export function resume(run) {
  dialog("Resume this run?", h("p", "What has landed does not run again."), "Resume", async () => {
    await post(`/runs/${run}/resume`);
    dispatchEvent(new Event("hashchange"));
  });
}

export function retry(run, task) {
  const words = h("p", `A new run does ${task ? `${task} and what depends on it` : "all that did not land"}.`);
  const fields = [
    words,
    task && field("Your words for the agent (optional)", h("textarea", { name: "message", rows: 4 })),
    h("div.row", field("Another agent (optional)", h("input", { name: "agent" })), field("Timeout in seconds (optional)", h("input", { name: "timeout", type: "number", min: 1 }))),
    tick("fresh", "Start from none of the failed attempt's files"),
  ];
  dialog("Retry?", fields, "Retry", async ({ message, agent, timeout, fresh }) => {
    const body = { task, message: message?.trim() || null, agent: agent.trim() || null, timeout: +timeout || null, fresh: !!fresh };
    location.hash = link("runs", (await post(`/runs/${run}/retry`, body)).run);
  });
}

export function pack(run) {
  const day = (title, name) => field(title, h("input", { type: "date", name }));
  const fields = [
    h("p", "The log records that you exported it. The auditor needs the key from ", h("code", "sordino keys public"), ", sent separately from the pack."),
    !run && h("div.row.end", day("Runs from", "start"), day("until", "until"), h("p.soft", "Leave both empty for the whole log.")),
    tick("content", "Include prompts, replies, code and output", true),
  ];
  dialog("Evidence pack", fields, "Download", async ({ start, until, content }) => {
    const body = { run, start: start || null, until: until || null, content: !!content };
    save(await (await request("/api/packs", { body })).blob(), `sordino-${run ?? "log"}.zip`);
  });
}
