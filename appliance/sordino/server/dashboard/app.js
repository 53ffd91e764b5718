// Finds the page for the address, and heeds the keyboard.

import { get, me, request, sleep } from "./api.js";
import { costPage } from "./cost.js";
import { dialog, h, notice, table, visible } from "./dom.js";
import { lineagePage } from "./lineage.js";
import { runPage } from "./run.js";
import { approvalsPage, runsPage } from "./runs.js";
import { taskPage } from "./task.js";

const main = document.querySelector("main");
const SECTIONS = { r: "runs", a: "approvals", l: "lineage", c: "cost" };
let leaving = new AbortController();

/** What a page draws with. It stops working once the reader has gone elsewhere. */
function makeView(signal, params) {
  let drawn = false;
  function draw(title, ...children) {
    signal.throwIfAborted();
    const focused = document.activeElement.dataset?.step;
    const folds = new Map([...main.querySelectorAll("summary[data-step]")].map((n) => [n.dataset.step, n.parentNode.open]));
    const scrolled = [...main.querySelectorAll(".scroll")].map((node) => node.scrollLeft);
    document.title = `${visible(title)} · Sordino`;
    main.replaceChildren(...h("div", children).childNodes);
    if (drawn) main.querySelectorAll(".scroll").forEach((node, at) => (node.scrollLeft = scrolled[at] ?? 0));
    else main.focus({ preventScroll: true }), scrollTo(0, 0);
    for (const node of drawn ? main.querySelectorAll("[data-step]") : []) {
      if (folds.has(node.dataset.step)) node.parentNode.open = folds.get(node.dataset.step);
      if (node.dataset.step === focused) node.focus({ preventScroll: true });
    }
    drawn = true;
  }
  /** Shows what `load` gives, and again whenever that changes. The slower it is, the less often it asks. */
  async function follow(load, show, wait = () => sleep(3000)) {
    for (let last; ; ) {
      const began = performance.now();
      try {
        const facts = await load();
        if (last !== (last = JSON.stringify(facts))) show(facts);
        await Promise.all([sleep(300 + 3 * (performance.now() - began)), wait(facts)]);
      } catch (error) {
        if (!drawn || signal.aborted) throw error;
        notice(`This page is not up to date: ${error.message}`);
        await sleep(4000);
      }
      while (document.hidden) await sleep(500);
    }
  }
  return { signal, params, draw, follow, get: (path) => get(path, signal) };
}

async function route() {
  leaving.abort();
  leaving = new AbortController();
  document.querySelector("dialog")?.close();
  const [path, search] = location.hash.slice(2).split("?");
  const [section, ...names] = (path || "runs").split("/");
  const view = makeView(leaving.signal, Object.fromEntries(new URLSearchParams(search)));
  for (const node of document.querySelectorAll("header nav a")) node.ariaCurrent = node.hash === `#/${section}` ? "page" : null;
  const pages = new Map(Object.entries({ approvals: approvalsPage, lineage: lineagePage, cost: costPage }));
  const page = section === "runs" ? ([runsPage, runPage][names.length] ?? taskPage) : pages.get(section);
  try {
    if (!page || !names.every((name) => /^[A-Za-z0-9][\w.-]*$/.test(name))) throw new Error("There is no such page.");
    if (!me.account) Object.assign(me, await view.get("/me"));
    document.getElementById("who").textContent = visible(me.account) + (me.scope === "read" ? " (read only)" : "");
    await page(view, ...names);
  } catch (error) {
    if (!view.signal.aborted) view.draw("Error", h("p.alert", { role: "alert" }, error.message));
  }
}

function move(nodes, from, by) {
  const at = nodes.indexOf(from);
  return nodes[at < 0 ? 0 : Math.max(0, Math.min(nodes.length - 1, at + by))];
}

function help() {
  const keys = [
    ["j  k", "Next or previous item. Enter opens it."],
    ["[  ]", "Previous or next tab"],
    ["u", "Up to the run, or to the list"],
    ["/", "Find"],
    ["g r", "Runs"], ["g a", "Approvals"], ["g l", "Lineage"], ["g c", "Cost"],
  ];
  const rows = keys.map(([key, does]) => [key.split(/ +/).map((each) => [h("kbd", each), " "]), does]);
  dialog("Keys", table([["Key"], ["Does"]], rows));
}

let previous;
addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (key === "Escape" && target.matches("main input")) main.focus();
  if (event.ctrlKey || event.metaKey || event.altKey || target.closest("input, textarea, select, dialog")) return;
  const [chord, all] = [previous === "g" && SECTIONS[key], (selector) => [...main.querySelectorAll(selector)]];
  previous = key;
  if (chord) location.hash = `#/${chord}`;
  else if (key === "j" || key === "k") move(all("[data-step]"), target, key === "j" ? 1 : -1)?.focus();
  else if (key === "[" || key === "]") move(all(".tabs a"), all(".tabs [aria-current]")[0], key === "]" ? 1 : -1)?.click();
  else if (key === "u") all(".crumbs a").pop()?.click();
  else if (key === "/") main.querySelector("[type=search]")?.focus();
  else if (key === "?") help();
  else return;
  event.preventDefault();
});
document.getElementById("help").addEventListener("click", help);
document.getElementById("leave").addEventListener("click", async () => {
  await request("/logout", { body: {} });
  localStorage.removeItem("session");
  location.replace("/login");
});
addEventListener("hashchange", route);
route();
