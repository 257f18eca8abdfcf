// A button with data-passkey has the browser make or use a passkey, and sends its form with that.

const PROBLEMS = {
  InvalidStateError: "This device already has a passkey for your account.",
  NotAllowedError: "No passkey was used. Try again, or use another way.",
  SecurityError: "Passkeys work only at the portal’s public address.",
};

function ask(options) {
  if (options.user) return navigator.credentials.create({ publicKey: PublicKeyCredential.parseCreationOptionsFromJSON(options) });
  return navigator.credentials.get({ publicKey: PublicKeyCredential.parseRequestOptionsFromJSON(options) });
}

document.addEventListener("click", async (event) => {
  const button = event.target.closest("[data-passkey]");
  if (!button) return;
  event.preventDefault();
  const { form, nextElementSibling: problem, previousElementSibling: field } = button;
  problem.hidden = true;
  try {
    field.value = JSON.stringify(await ask(JSON.parse(button.dataset.passkey)));
    form.requestSubmit();
  } catch (error) {
    problem.textContent = PROBLEMS[error.name] ?? "This browser cannot use passkeys. Update it, or use another way.";
    problem.hidden = false;
  }
  // An answer works once, so it must not be sent again with a code after Back.
  field.value = "";
});
