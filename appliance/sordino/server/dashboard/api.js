// The server's API, as any other client uses it.

import { h } from "./dom.js";

export const me = {};

export async function request(path, { body, signal } = {}) {
  const headers = { authorization: `Bearer ${localStorage.getItem("session")}`, "content-type": "application/json" };
  const reply = await fetch(path, { method: body ? "POST" : "GET", headers, body: JSON.stringify(body), signal });
  if (reply.status === 401) location.replace("/login" + location.hash);
  if (!reply.ok) throw new Error((await reply.json()).error);
  return reply;
}

export function query(values) {
  return "?" + new URLSearchParams(Object.entries(values).filter(([, value]) => value));
}

export const get = async (path, signal) => (await request("/api" + path, { signal })).json();
export const post = async (path, body = {}) => (await request("/api" + path, { body })).json();

export function save(blob, name) {
  const href = URL.createObjectURL(blob);
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** Resolves once the run has a record after that step, or is no longer under way. */
export async function news(run, after, signal) {
  const reader = (await request(`/api/runs/${run}/events?after=${after}`, { signal })).body.getReader();
  await reader.read();
  await reader.cancel();
}
