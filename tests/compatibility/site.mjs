// What the writer of a fixture and its test share: a server whose public URL never changes, though
// it listens on any port of loopback.
import { createHash } from 'node:crypto';
import { readFileSync, readdirSync } from 'node:fs';
import { join } from 'node:path';

import { Browser, authorizationRequest, redemption } from '../e2e/support/clients/login.mjs';
import { McpClient, PER_REQUEST, send } from '../e2e/support/clients/mcp.mjs';
import { FORM, accepted } from '../e2e/support/clients/oauth.mjs';
import { ROOT } from '../e2e/support/postern.mjs';

export const FOLDER = join(ROOT, 'tests/compatibility');
export const PUBLIC_URL = 'https://postern.example';
const headers = { host: new URL(PUBLIC_URL).host };

/** The name of each of today's migrations, in order, with its SHA-256. */
export function migrationDigests() {
  const folder = join(ROOT, 'migrations');
  const digest = (name) =>
    createHash('sha256').update(readFileSync(join(folder, name))).digest('hex');
  return Object.fromEntries(readdirSync(folder).filter((name) => name.endsWith('.sql')).sort().map((name) => [name, digest(name)]));
}

export class Site {
  constructor(server) {
    this.server = server;
  }

  /** { status, body }, where the body is parsed JSON. */
  async request(method, path, own, body) {
    const options = { method, headers: { ...headers, ...own }, body };
    const reply = await send(this.server.url + path, options);
    return { status: reply.status, body: await reply.next() };
  }

  /** Posts a form as `client`. */
  post(path, { client_id, client_secret }, fields) {
    const form = { client_id, ...(client_secret && { client_secret }), ...fields };
    return this.request('POST', path, { 'content-type': FORM }, String(new URLSearchParams(form)));
  }

  refresh({ client, refresh_token }) {
    return this.post('/token', client, { grant_type: 'refresh_token', refresh_token });
  }

  /** Signs in with a password and consents: the token reply, plus `client`. */
  async logIn(client, user, password) {
    const parameters = { resource: `${PUBLIC_URL}/notes/mcp`, scope: 'notes:write' };
    const request = authorizationRequest(this.server, client, parameters);
    const callback = await new Browser({ user, password, headers }).authorize(request.url);
    const reply = await this.post('/token', client, redemption(client, request, callback));
    return { ...accepted(reply), client };
  }

  /** A Reply from a tool of the notes. */
  call(token, tool, args) {
    const client = new McpClient(`${this.server.url}/notes/mcp`, { token, version: PER_REQUEST });
    return client.call(tool, args, { headers });
  }

  /** The structured result of a call that must succeed. */
  async result(token, tool, args) {
    return (await (await this.call(token, tool, args)).result()).structuredContent;
  }
}
