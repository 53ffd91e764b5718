// What the models cost, by day and by any other grouping.

import { query } from "./api.js";
import { card, field, h, link, s, step, table, tabs, tile } from "./dom.js";
import { cost, count, meter, money, plural, tokens } from "./words.js";

const GROUPS = ["model", "agent", "person", "run", "task"];
const DAY = 86_400_000, MAX_DAYS = 370, MAX_ROWS = 200;
const WIDTH = 1120, HEIGHT = 190, LEFT = 84, AXIS = 22, TOP = 10;
const dayOf = (ms) => new Date(ms).toISOString().slice(0, 10);

function chart(rows, since, until, size, put) {
  const last = Date.parse(until), first = Math.max(Date.parse(since), last - (MAX_DAYS - 1) * DAY);
  const days = (last - first) / DAY + 1, slot = (WIDTH - LEFT) / days;
  const most = Math.max(1, ...rows.map(size)), power = 10 ** Math.floor(Math.log10(most));
  const top = [1, 2, 4, 6, 8, 10].find((n) => n * power >= most) * power;
  const y = (amount) => HEIGHT - AXIS - (amount / top) * (HEIGHT - AXIS - TOP);
  const level = (amount) => [s("path.rule", { d: `M${LEFT},${y(amount)} H${WIDTH}` }), s("text.soft", { x: LEFT - 8, y: y(amount) + 4, "text-anchor": "end" }, put(amount))];
  function bar(row) {
    const at = (Date.parse(row.day) - first) / DAY, height = Math.max(2, y(0) - y(size(row))), width = Math.min(40, slot * 0.75);
    const box = { x: LEFT + (at + 0.5) * slot - width / 2, y: y(0) - height, width, height, rx: 2 };
    return at >= 0 && s("rect.mark.busy", box, s("title", `${row.day}: cost ${cost(row)}, ${tokens(row)} tokens`));
  }
  const every = Math.ceil(days / 10);
  const label = (_, n) => s("text.soft", { x: LEFT + (days - n * every - 0.5) * slot, y: HEIGHT - 4, "text-anchor": "middle" }, dayOf(last - n * every * DAY).slice(5));
  const labels = Array.from({ length: Math.ceil(days / every) }, label);
  return h("div.scroll", s("svg", { viewBox: `0 0 ${WIDTH + 12} ${HEIGHT}`, style: { minWidth: "44rem" }, role: "img", "aria-label": "By day" }, [0, top / 2, top].map(level), rows.map(bar), labels));
}

export async function costPage(view) {
  const { by = "model", until = dayOf(Date.now()), since = dayOf(Date.parse(until) - 29 * DAY) } = view.params;
  const [daily, grouped] = await Promise.all(["day", by].map((each) => view.get("/cost" + query({ by: each, since, until }))));
  const { total } = daily;
  // Money is charted only where all of it is known, or the bars would understate.
  const priced = total.calls > 0 && !total.unpriced;
  const size = (row) => (priced ? row.cost : row.tokens_in + row.tokens_out);
  const href = (more) => "#/cost" + query({ by, since, until, ...more });
  const day = (title, name, value) => field(title, h("input", { type: "date", value, onchange: ({ target }) => target.value >= "2000" && (location.hash = href({ [name]: target.value })) }));
  const rows = grouped.rows.sort((a, b) => size(b) - size(a)).slice(0, MAX_ROWS);
  function name(row) {
    const names = grouped.keys.map((key) => row[key]);
    return row.run ? h("a", { href: link("runs", ...names) }, step(names.join()), names.join(" / ")) : names[0];
  }
  const columns = [[by[0].toUpperCase() + by.slice(1)], [`Share of ${priced ? "cost" : "tokens"}`, ".wide"], ...["Calls", "Tokens in", "Tokens out", "Cost"].map((title) => [title, ".number"])];
  const row = (each) => [name(each), meter([["busy", size(each)]], size(total)), count(each.calls), count(each.tokens_in), count(each.tokens_out), cost(each)];
  view.draw(
    "Cost",
    h("div.row.end", h("h1.grow", "Cost"), day("From", "since", since), day("Until", "until", until)),
    h(
      "div.tiles",
      tile("Cost", cost(total), h("small.soft", total.unpriced ? `${plural(total.unpriced, "call")} had no price` : "in the currency of your prices")),
      tile("Tokens", tokens(total), h("small.soft", `${count(total.tokens_in)} in, ${count(total.tokens_out)} out`)),
      tile("Model calls", count(total.calls), h("small.soft", `on ${plural(daily.rows.length, "day")}`)),
    ),
    card(priced ? "Cost by day" : "Tokens by day", chart(daily.rows, since, until, size, priced ? money : count)),
    tabs("Group by", GROUPS.map((each) => [each, `By ${each}`, href({ by: each })]), by),
    h("section.card", rows.length ? table(columns, rows.map(row)) : h("p.empty", "No model was called on these days."), grouped.rows.length > MAX_ROWS && h("p.soft", `The largest ${MAX_ROWS} of ${count(grouped.rows.length)}.`)),
  );
}
