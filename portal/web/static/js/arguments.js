// Shows what an edit changes, and what is wrong with it, while the person types.
// The server reads the form: a number that passed through JavaScript could be rounded.

let timer;
let latest = 0;

function showErrors(form, errors) {
  for (const slot of form.querySelectorAll("[data-error-for]")) {
    const message = errors[slot.dataset.errorFor] ?? "";
    slot.textContent = message;
    slot.hidden = !message;
    document.getElementById(slot.dataset.errorFor)?.setAttribute("aria-invalid", Boolean(message));
  }
}

async function preview(form) {
  const mine = ++latest;
  const body = new URLSearchParams(new FormData(form));
  const asked = fetch(form.dataset.preview, { method: "POST", body, redirect: "manual" });
  const seen = await asked.then((reply) => reply.json()).catch(() => null);
  if (mine !== latest) return;
  // No difference is better than one that no longer matches the fields.
  if (!seen) return form.querySelector("[data-edits]").replaceChildren();
  showErrors(form, seen.errors);
  form.querySelector("[data-edits]").innerHTML = seen.edits;
  const matches = form.querySelector("[data-matches]");
  if (!matches || !seen.matches) return;
  const ticked = [...matches.querySelectorAll(":checked")].map((box) => box.value);
  matches.innerHTML = seen.matches;
  for (const box of matches.querySelectorAll("input")) box.checked = ticked.includes(box.value);
}

// No part of a value may be out of sight, also where CSS cannot size a field by its content.
function grow(area) {
  area.style.height = "auto";
  area.style.height = `${area.scrollHeight + 2}px`;
}

const sizesItself = CSS.supports("field-sizing", "content");
const growAll = () => sizesItself || document.querySelectorAll(".arguments textarea").forEach(grow);

document.addEventListener("input", ({ target }) => {
  if (!target.closest(".arguments")) return;
  growAll();
  if (!target.form.dataset.preview) return;
  clearTimeout(timer);
  timer = setTimeout(preview, 250, target.form);
});

// "Only with these same values" and no value ticked would be no limit at all.
document.addEventListener("change", ({ target }) => {
  const dialog = target.closest("#always");
  if (!dialog) return;
  const limited = dialog.querySelector("[value=matching]").checked;
  dialog.querySelector("[name=always]").disabled = limited && !dialog.querySelector("[name=match]:checked");
});

document.addEventListener("toggle", growAll, true);
addEventListener("resize", growAll);
growAll();
