// Keeps what a person has typed or ticked, in this tab, until its form is accepted. It comes back
// after Back, a reload, another form of the page, an error page and a sign-in by the same user.
// Opening a page by a link starts afresh, except in a form that has its own name in data-draft.
// What may hold a secret is never kept.

const SECRET = [
  "[type=hidden], [type=password], [type=file], [data-sensitive]",
  // People also put secrets here: a key in a URL or a header, or a password in the wrong box.
  "[type=url], [inputmode=url], [name=headers], [autocomplete=username]",
].join();
const { user, address } = document.body.dataset;
const path = address?.split("?")[0] ?? location.pathname;

const load = (name) => JSON.parse(sessionStorage.getItem(name)) ?? {};
const isToggle = (field) => field.type === "checkbox" || field.type === "radio";
const valueOf = (field) => (isToggle(field) ? field.checked : field.value);
const scopeOf = (field) => field.form.dataset.draft ?? path;
const keyOf = (field) => JSON.stringify([scopeOf(field), field.form.getAttribute("action"), field.name, isToggle(field) && field.value]);

function change(name, how) {
  const stored = load(name);
  how(stored);
  sessionStorage.setItem(name, JSON.stringify(stored));
}

// The argument editor changes its fields with its view, so unsent_edits.js keeps those.
function fieldsOf(form) {
  if (form.getAttribute("method") !== "post") return [];
  const kept = `:is(input, textarea, select)[name]:not([name=""], ${SECRET}, #arguments *)`;
  return [...form.elements].filter((field) => field.matches(kept));
}

function initialValueOf(field) {
  if (field.matches("select")) return (field.querySelector("option[selected]") ?? field.options[0])?.value;
  return isToggle(field) ? field.defaultChecked : field.defaultValue;
}

// Only what the person changed, so that newer values in the other fields are not overwritten.
function save({ target: { form } }) {
  if (!form) return;
  change("drafts", (drafts) => {
    for (const field of fieldsOf(form)) {
      const key = keyOf(field);
      const was = drafts[key]?.was ?? initialValueOf(field);
      if (valueOf(field) === was) delete drafts[key];
      else drafts[key] = { scope: scopeOf(field), was, value: valueOf(field) };
    }
  });
}

/** A field whose stored value has changed since then shows the new one. */
export function restoreDrafts(form) {
  const drafts = load("drafts");
  const isCurrent = (field) => drafts[keyOf(field)]?.was === initialValueOf(field);
  const fields = fieldsOf(form).filter(isCurrent);
  // The answer to a POST shows what was typed, and not what is stored.
  const outdated = new Set(address ? [] : fieldsOf(form).filter((field) => !isCurrent(field)).map(keyOf));
  forget((key) => outdated.has(key));
  for (const field of fields) field[isToggle(field) ? "checked" : "value"] = drafts[keyOf(field)].value;
  for (const field of fields) {
    field.closest("details")?.setAttribute("open", "");
    for (const type of ["input", "change"]) field.dispatchEvent(new Event(type, { bubbles: true }));
  }
}

export function hasDrafts() {
  const drafts = load("drafts");
  const inForms = [...document.forms].flatMap(fieldsOf).some((field) => keyOf(field) in drafts);
  return inForms || sessionStorage.getItem(`unsent-edits ${path}`) !== null;
}

function forget(isDone) {
  change("drafts", (drafts) => {
    for (const [key, draft] of Object.entries(drafts)) if (isDone(key, draft)) delete drafts[key];
  });
}

// Works out how the person came here, and returns whether they are back where they were.
function arrive() {
  // Whoever signs in next in this tab must not find what the last person typed.
  if (user && user !== load("visit").user) sessionStorage.clear();
  const last = load("visit");
  if (!user || document.querySelector("[data-error-page]")) {
    change("visit", (visit) => Object.assign(visit, { user: user ?? last.user, interrupted: true, sent: [], inReview: [] }));
    return true;
  }
  // An answer with data-step-taken has used what was typed, such as for a rule that it now lists.
  const isUnused = address && !document.querySelector("[data-step-taken]");
  const isRefused = isUnused || document.querySelector("[data-flash][role=alert]");
  const sent = new Set(isRefused ? [] : last.sent);
  const byHistory = performance.getEntriesByType("navigation")[0]?.type !== "navigate";
  const isBack = byHistory || (last.interrupted && last.path === path);
  forget((key, draft) => sent.has(key) || (!isBack && draft.scope === path));
  // A form that was answered by a review is done once the review is accepted.
  sessionStorage.setItem("visit", JSON.stringify({ user, path, inReview: address && last.sent }));
  return Boolean(isBack);
}

export const isReturning = arrive();

// On the window, so that these come after scripts that tick other boxes or hold a form back.
for (const type of ["input", "change"]) addEventListener(type, save);
addEventListener("submit", ({ target: form, defaultPrevented }) => {
  if (defaultPrevented || form.getAttribute("method") !== "post") return;
  if (form.getAttribute("action") === "/sign-out") return sessionStorage.clear();
  // A form that is sent without an account, such as signing in, leaves the way back as it is.
  const sent = [...fieldsOf(form).map(keyOf), ...(load("visit").inReview ?? [])];
  change("visit", (visit) => Object.assign(visit, { interrupted: true, sent }, user && { path }));
});
// A link with data-returns leads back to a form that was sent and has not acted.
addEventListener("click", ({ target }) => {
  if (target.closest("[data-returns]")) change("visit", (visit) => Object.assign(visit, { interrupted: true }));
});
document.addEventListener("DOMContentLoaded", () => [...document.forms].forEach(restoreDrafts));
