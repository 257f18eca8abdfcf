// npm's oidc-provider on loopback, with one client and one account. Prints its issuer URL.
import { once } from "node:events";
import { createServer } from "node:http";
import Provider from "oidc-provider";

const { client, account } = JSON.parse(process.argv[2]);
console.info = console.warn = () => {};

const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");
const issuer = `http://127.0.0.1:${server.address().port}`;
const provider = new Provider(issuer, {
  clients: [client],
  claims: { openid: ["sub"], email: ["email", "email_verified"], profile: ["name", "groups"] },
  pkce: { required: () => true },
  findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, ...account }) }),
});
server.on("request", provider.callback());
process.stdout.write(`${issuer}\n`);
