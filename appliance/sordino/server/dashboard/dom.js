// Building the page. Every string becomes a text node, and the policy forbids any other way.

const UNSEEN = /[^\P{C}\n\t]|[\u2028\u2029]/gu;

/** Spells out whatever could hide or reorder text. */
export function visible(text) {
  return String(text).replace(UNSEEN, (char) => `\\u{${char.codePointAt(0).toString(16)}}`);
}

function fill(node, name, given) {
  node.classList.add(...name.split(".").slice(1));
  for (const part of given.flat(Infinity)) {
    if (part instanceof Node) node.append(part);
    else if (part?.constructor === Object) Object.entries(part).forEach(([key, value]) => set(node, key, value));
    else if (part || part === 0) node.append(visible(part));
  }
  return node;
}

function set(node, key, value) {
  if (key === "style") Object.assign(node.style, value);
  else if (key.startsWith("on")) node.addEventListener(key.slice(2), value);
  else if (value !== false && value != null) node.setAttribute(key, value === true ? "" : visible(value));
}

/** h("a.button", {href}, "text", child): a tag with its classes, then attributes and children in any order. */
export const h = (name, ...given) => fill(document.createElement(name.split(".")[0]), name, given);
export const s = (name, ...given) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", name.split(".")[0]), name, given);

export const link = (...parts) => "#/" + parts.map(encodeURIComponent).join("/");

/** A link or a fold that j and k stop at, and that keeps the focus when the page is drawn again. */
export const step = (key) => ({ "data-step": key });

/** Each column is [heading, class]. */
export function table(columns, rows) {
  const cell = (tag, at, value) => h(tag + (columns[at][1] ?? ""), value);
  const head = h("thead", h("tr", columns.map(([title], at) => cell("th", at, title))));
  return h("div.scroll", h("table", head, h("tbody", rows.map((row) => h("tr", row.map((v, at) => cell("td", at, v)))))));
}

export const card = (title, ...children) => h("section.card", h("h2", title), children);
export const tile = (title, value, ...more) => h("div.card", h("span.soft", title), h("b", value), more);
export const field = (title, control) => h("label", title, control);
export const options = (values, chosen) => values.map((value) => h("option", { value, selected: value === chosen }, value));

export function tabs(label, entries, current) {
  const tab = ([name, title, href]) => h("a", { href, "aria-current": name === current && "page" }, title);
  return h("nav.tabs", { "aria-label": label }, entries.map(tab));
}

let fading;
export function notice(text) {
  const node = Object.assign(document.getElementById("notice"), { textContent: visible(text), hidden: false });
  clearTimeout(fading);
  fading = setTimeout(() => (node.hidden = true), 6000);
}

/** `act` gets the form's values. What it throws is shown, and the dialog stays. */
export function dialog(title, children, verb, act) {
  const alert = h("p.alert", { role: "alert", hidden: true });
  const submit = verb && h("button.primary", verb);
  const close = h("button", { type: "button", onclick: () => node.close() }, verb ? "Cancel" : "Close");
  const form = h("form.stack", h("h2", title), children, alert, h("div.row", submit, close));
  const node = h("dialog.card", { "aria-label": title, onclose: () => node.remove() }, form);
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    submit.disabled = true;
    try {
      await act(Object.fromEntries(new FormData(form)));
      node.close();
    } catch (error) {
      Object.assign(alert, { textContent: visible(error.message), hidden: false });
    }
    submit.disabled = false;
  });
  document.body.append(node);
  node.showModal();
}
