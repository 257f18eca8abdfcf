// Pasted text may hold tokens, so the server never sends it back. Submitting without leaving the
// page keeps it in the form, where a mistake in it can be corrected.
const form = document.getElementById("import-form");

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const reply = await fetch(form.action, { method: "POST", body: new FormData(form) }).catch(() => null);
  const page = new DOMParser().parseFromString((await reply?.text()) ?? "", "text/html");
  const outcome = page.getElementById("import-outcome");
  // Anything else, such as a lapsed session, is best shown by an ordinary request.
  if (!outcome) return form.submit();
  const shown = document.getElementById("import-outcome");
  shown.replaceChildren(...outcome.children);
  shown.focus();
  if (reply.ok) form.reset();
});
