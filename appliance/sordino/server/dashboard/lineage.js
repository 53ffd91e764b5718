// Who wrote each line of a file, and the file's history.

import { me, query } from "./api.js";
import { h, link, options, step, table, tabs } from "./dom.js";
import { attemptName, byWhom, count, meter, money, plural, when } from "./words.js";

const MAX_LINES = 20_000;
const NOBODY = { unrecorded: "No recorded run", uncommitted: "Not committed", shallow: "Unknown: the clone is shallow" };

/** Says who wrote a line, given the positions of all who may have. */
function writer(origin, positions) {
  const names = new Set(positions.map((at) => byWhom(origin.authors[at])));
  if (names.size > 1) return `, by one of these, and it cannot be told which: ${[...names].join("; ")}`;
  return ` by ${[...names][0]}`;
}

function author(origin, basis, key, positions) {
  if (!origin) return h("span.soft", NOBODY[basis]);
  const signed = origin.approvals.map((each) => `${each.decision === "override" ? "OVERRIDE by" : "approved by"} ${each.person ?? each.key}`);
  const attempts = positions ? positions.map((at) => origin.authors[at]) : origin.authors;
  const facts = [
    ...(origin.authors.length > 1 ? attempts.map(attemptName) : []),
    `prompt ${origin.prompt.slice(0, 8)}`,
    `${origin.authors.length > 1 ? "the last attempt " : ""}cost ${origin.cost === null ? "unknown" : money(origin.cost)}`,
    origin.gates.length ? `passed ${origin.gates.join(", ")}` : "no gate",
    ...(origin.cached ?? []).map((hit) => `replies from ${hit.task} of run ${hit.run}`),
    ...(origin.similar?.found ?? []).map((hit) => `told of ${hit.task} of run ${hit.run}`),
    ...signed,
    ...(origin.independent === false ? ["independence is unproven"] : []),
    ...(origin.changed_tests ? ["passed only with changes to the tests"] : []),
    ...(origin.stale_files ? [`gated in an environment that was not built from ${origin.stale_files.join(", ")}`] : []),
    ...(origin.skipped_gates ? [`skipped ${origin.skipped_gates.join(", ")}`] : []),
    ...(origin.confirmed_by ? [`confirmed by ${origin.confirmed_by}, with no key`] : []),
    ...(basis === "content" ? ["matched by content"] : []),
  ];
  return [h("a", { href: link("runs", origin.run, origin.task) }, step(key), origin.task), positions ? writer(origin, positions) : ` by ${byWhom(origin)}`, h("small", facts.join(" · "))];
}

function lines(found) {
  const groups = [];
  for (const line of found.lines.slice(0, MAX_LINES)) {
    const last = groups.at(-1)?.[0];
    last?.origin === line.origin && last.basis === line.basis && `${last.authors}` === `${line.authors}` ? groups.at(-1).push(line) : groups.push([line]);
  }
  function rows(group) {
    const [{ origin, basis, line, authors }] = group;
    const lead = h(`td.author.${origin === null ? "idle" : "busy"}`, { rowspan: group.length }, author(found.origins[origin], basis, `line ${line}`, authors));
    return group.map((each, at) => h(at ? "tr" : "tr.first", !at && lead, h("td.number", each.line), h("td", each.text)));
  }
  const recorded = found.lines.filter((line) => line.origin !== null).length;
  return [
    h("div", h("p", `Recorded runs wrote ${count(recorded)} of ${plural(found.lines.length, "line")}.`), meter([["busy", recorded]], found.lines.length)),
    h("section.card.file", h("table.lines", h("tbody", groups.map(rows)))),
    found.lines.length > MAX_LINES && h("p.soft", `The first ${count(MAX_LINES)} lines. For the rest, run sordino blame.`),
  ];
}

function history(found) {
  const row = (each) => [
    h("code", each.commit.slice(0, 10)),
    [each.subject, h("small", each.from ? `${each.change} from ${each.from}` : each.change)],
    each.origin ? when(each.origin.time) : each.time.slice(0, 10),
    [author(each.origin, each.basis, each.commit), !each.origin && h("small", `The commit names ${each.author}.`)],
  ];
  return h("section.card", table([["Commit"], ["Change", ".wide"], ["When"], ["Written by"]], found.history.map(row)), found.cut && h("p.soft", "Older commits are left out."));
}

export async function lineagePage(view) {
  const { repo = Object.keys(me.repos)[0], path = "", show = "blame" } = view.params;
  const href = (more) => "#/lineage" + query({ repo, path, show, ...more });
  const known = h("datalist", { id: "paths" });
  async function suggest({ target }) {
    const { paths } = await view.get("/files" + query({ repo: target.form.repo.value, holding: target.value }));
    known.replaceChildren(...options(paths));
  }
  const form = h(
    "form.row",
    { onsubmit: (event) => (event.preventDefault(), (location.hash = href(Object.fromEntries(new FormData(form))))) },
    h("select", { name: "repo", "aria-label": "Repository" }, options(Object.keys(me.repos), repo)),
    h("input.grow.mono", { type: "search", name: "path", value: path, list: "paths", autocomplete: "off", placeholder: "A file's path", "aria-label": "File", oninput: suggest, onfocus: suggest }),
    known,
    h("button.primary", "Show"),
  );
  const choices = tabs("About this file", [["blame", "Each line", href({ show: "blame" })], ["lineage", "History", href({ show: "lineage" })]], show);
  let body = h("p.card.empty", "Name a file to see which agent, model and prompt wrote each of its lines.");
  try {
    if (path) body = show === "blame" ? lines(await view.get("/blame" + query({ repo, path }))) : history(await view.get("/lineage" + query({ repo, path })));
  } catch (error) {
    body = h("p.alert", { role: "alert" }, error.message);
  }
  view.draw(path || "Lineage", h("h1", "Lineage"), form, path && choices, body);
}
