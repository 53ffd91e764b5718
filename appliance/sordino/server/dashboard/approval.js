// Deciding on a change. The key stays with the approver: the page only carries what they have signed.

import { button } from "./actions.js";
import { get, post, query, request, save } from "./api.js";
import { dialog, field, h, notice } from "./dom.js";

export function awaited(approval) {
  if (approval.decision) return h("p", `It was ${approval.decision === "changes_requested" ? "sent back for changes" : approval.decision}. The run acts on that when it is resumed.`);
  return approval.rules.map((rule) => h("p", rule.text, rule.signed_by.length > 0 && `. So far: ${rule.signed_by.join(", ")}.`));
}

const MAX_FILE = 64 * 1024;
const DECISION = ["run", "task", "decision", "change", "signed", "reason", "signature"];
// The base64 starts with the letters SSHSIG.
const SIGNATURE = /^\s*-----BEGIN SSH SIGNATURE-----\nU1NIU0lH[A-Za-z0-9+/=\n]+-----END SSH SIGNATURE-----\s*$/;

/** Editors and shells save text in more than one encoding. */
async function textOf(file) {
  if (file.size > MAX_FILE) return "";
  const bytes = new Uint8Array(await file.arrayBuffer());
  const encoding = bytes[0] === 0xff ? "utf-16le" : bytes[0] === 0xfe ? "utf-16be" : "utf-8";
  return new TextDecoder(encoding).decode(bytes).replaceAll("\r\n", "\n");
}

async function decisionIn(file) {
  try {
    return JSON.parse(await textOf(file)) ?? {};
  } catch {
    return {};
  }
}

/** A private key lies beside the signature, and is easily picked by mistake. Nothing but a signed decision is sent. */
async function handIn(run, decision, wanted) {
  if (typeof decision.signature !== "string" || !SIGNATURE.test(decision.signature)) {
    throw new Error(`That file holds no SSH signature, and nothing was sent. Choose ${wanted}, and never your key.`);
  }
  const answer = await post(`/runs/${run}/approvals`, Object.fromEntries(DECISION.map((name) => [name, decision[name]])));
  const enough = answer.enough || ["reject", "revise"].includes(answer.decision);
  notice(`Recorded: ${answer.person ?? answer.key} signed to ${answer.decision}. ${enough ? "The run can continue." : "More people must sign."}`);
  dispatchEvent(new Event("hashchange"));
}

function signing(review, draft) {
  const name = `${review.task}.statement`;
  const steps = [
    h("p", "1. Save the statement to sign. ", h("button", { type: "button", onclick: () => save(new Blob([draft.statement]), name) }, "Save the statement")),
    h("pre", draft.statement),
    h("p", "2. Sign it with your own key."),
    h("pre", `ssh-keygen -Y sign -n ${draft.namespace} -f ~/.ssh/id_ed25519 ${name}`),
    field(`3. Choose ${name}.sig`, h("input", { type: "file", name: "file", required: true })),
  ];
  dialog(`Sign to ${draft.decision.decision}`, steps, "Hand in", async ({ file }) => {
    await handIn(review.run, { ...draft.decision, signature: await textOf(file) }, `${name}.sig`);
  });
}

function decide(review, decision) {
  const reason =
    decision === "revise"
      ? field("What should change? It goes to the agent. It is signed, and can never be erased.", h("textarea", { name: "reason", rows: 5, maxlength: 4000, required: true }))
      : field("A reason (optional). It is signed, and can never be erased.", h("input", { name: "reason", maxlength: 500 }));
  dialog({ approve: "Approve", reject: "Reject", revise: "Request changes" }[decision], reason, "Next", async (values) => {
    const draft = await get(`/runs/${review.run}/tasks/${review.task}/statement` + query({ decision, ...values }));
    if (draft.decision.change !== review.change) throw new Error("The change is no longer the one shown. Reload, and review it again.");
    signing(review, draft);
  });
}

function elsewhere(review) {
  const name = `${review.task}.request`;
  const download = async () => save(await (await request(`/api/runs/${review.run}/tasks/${review.task}/request`)).blob(), name);
  const steps = [
    h("p", "This way you need not trust this page: the command checks that the diff it shows is the change that you sign."),
    h("p", h("button", { type: "button", onclick: () => download().catch((error) => notice(error.message)) }, "Save the request")),
    h("pre", `sordino review ${name}\nsordino approve ${name} --key ~/.ssh/id_ed25519 -o decision.json`),
    field("Choose decision.json", h("input", { type: "file", name: "file", required: true })),
  ];
  dialog("Decide on your own machine", steps, "Hand in", async ({ file }) => handIn(review.run, await decisionIn(file), "decision.json"));
}

export function decision(task, review) {
  if (task.approval.decision) {
    const tone = { rejected: "bad", changes_requested: "wait" }[task.approval.decision] ?? "good";
    return h(`section.card.callout.${tone}`, h("h2", `This change was ${task.doing}`), h("p", "The run acts on that when it is resumed."));
  }
  return h(
    "section.card.callout.wait",
    h("h2", `This change waits for ${task.approval.confirmable ? "confirmation" : "approval"}`),
    awaited(task.approval),
    task.approval.confirmable && h("p", "To accept it with no key, run ", h("code", `sordino confirm ${task.run} ${task.task}`), "."),
    h("details", h("summary.soft", "Gates and lineage"), h("pre", [...review.notes, `change ${review.change}`].join("\n"))),
    h(
      "p.row",
      button("Approve…", () => decide(review, "approve"), ".primary"),
      button("Request changes…", () => decide(review, "revise")),
      button("Reject…", () => decide(review, "reject")),
      button("Decide on your own machine…", () => elsewhere(review)),
    ),
  );
}
