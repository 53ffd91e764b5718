const { provider, error, session } = document.body.dataset;

function complain(text) {
  Object.assign(document.getElementById("error"), { textContent: text, hidden: !text });
}

function enter(secret) {
  // Storage belongs to this origin alone, where a cookie would go to every port of the host.
  localStorage.setItem("session", secret);
  const wanted = sessionStorage.getItem("wanted") ?? "";
  sessionStorage.removeItem("wanted");
  location.replace("/" + wanted);
}

if (location.hash) sessionStorage.setItem("wanted", location.hash);
if (session) enter(session);
complain(error);
document.getElementById("provider").hidden = !provider;
document.querySelector("button").classList.toggle("primary", !provider);
document.querySelector("form").addEventListener("submit", async (event) => {
  event.preventDefault();
  const token = encodeURIComponent(document.getElementById("token").value.trim());
  try {
    const reply = await fetch("/login", { method: "POST", headers: { authorization: `Bearer ${token}` } });
    const answer = await reply.json();
    reply.ok ? enter(answer.session) : complain(answer.error);
  } catch {
    complain("The server does not answer.");
  }
});
