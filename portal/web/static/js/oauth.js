// The tab that comes back from a sign-in provider. It has no opener, so it tells the Tools page
// over a channel.
const { status, connection } = document.getElementById("outcome").dataset;

document.getElementById("close-tab").addEventListener("click", () => {
  window.close();
  document.getElementById("still-open").hidden = false;
});

new BroadcastChannel("mcp-portal-sign-in").postMessage({ connection });
if (status === "connected") window.close();
if (status === "connecting") setTimeout(() => location.reload(), 1000);
