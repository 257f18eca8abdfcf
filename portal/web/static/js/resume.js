// Back from the identity provider: send the form that was waiting for it.

document.getElementById("resume").requestSubmit();
