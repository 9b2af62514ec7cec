// What the writer of a fixture and its test share: a server whose public URL never changes, though
// it listens on any port of loopback.
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { connect } from 'node:tls';

import { Browser, authorizationRequest, redemption } from '../e2e/support/clients/login.mjs';
import { McpClient, PER_REQUEST, send } from '../e2e/support/clients/mcp.mjs';
import { FORM, accepted } from '../e2e/support/clients/oauth.mjs';
import { ROOT } from '../e2e/support/postern.mjs';

export const FOLDER = join(ROOT, 'tests/compatibility');
export const PUBLIC_URL = 'https://postern.example';
export const REDIRECT_URI = 'https://app.example/callback';
const { host } = new URL(PUBLIC_URL);

/** The number of the format that a migration leads to. */
export const formatOf = (migration) => Number(migration.match(/\d+/)[0]);

/** The SHA-256 of each of today's migrations, PostgreSQL's too, by its path in migrations/. */
export function migrationDigests() {
  const folder = join(ROOT, 'migrations');
  const names = readdirSync(folder, { recursive: true }).filter((name) => name.endsWith('.sql'));
  const digest = (name) => createHash('sha256').update(readFileSync(join(folder, name))).digest('hex');
  return Object.fromEntries(names.sort().map((name) => [name, digest(name)]));
}

export const TODAYS_FORMAT = Math.max(...Object.keys(migrationDigests()).map(formatOf));

export class Site {
  #browsers = new Map();

  constructor(server) {
    this.server = server;
  }

  /** Where to send a request for a path, or for a URL below the public one. */
  at(url) {
    const { pathname, search } = new URL(url, PUBLIC_URL);
    return this.server.url + pathname + search;
  }

  /** { status, body }, where the body is parsed JSON. */
  async request(method, path, headers, body) {
    const reply = await send(this.at(path), { method, headers: { host, ...headers }, body });
    return { status: reply.status, body: await reply.next() };
  }

  /** Posts a form as `client`. */
  post(path, { client_id, client_secret }, fields, headers) {
    const form = { ...(client_id && { client_id }), ...(client_secret && { client_secret }), ...fields };
    return this.request('POST', path, { 'content-type': FORM, ...headers }, String(new URLSearchParams(form)));
  }

  async register(client_name) {
    const metadata = { client_name, redirect_uris: [REDIRECT_URI], token_endpoint_auth_method: 'none' };
    const json = { 'content-type': 'application/json' };
    return accepted(await this.request('POST', '/register', json, JSON.stringify(metadata)), 201);
  }

  refresh({ client, refresh_token }, headers) {
    return this.post('/token', client, { grant_type: 'refresh_token', refresh_token }, headers);
  }

  browser(user, password) {
    return new Browser({ user, password, headers: { host } });
  }

  /** A browser that has given the user's password. Later calls return the same one. */
  async signedIn(user, password) {
    if (!this.#browsers.has(user)) this.#browsers.set(user, this.browser(user, password));
    await this.#browsers.get(user).visit(this.at('/account'));
    return this.#browsers.get(user);
  }

  async isSignedIn(browser) {
    return (await browser.send(this.at('/account'))).status === 200;
  }

  /** Posts a page's hidden fields to `path`, where that form is not the page's first. */
  postForm(browser, page, path, fields) {
    const body = String(new URLSearchParams(Object.entries({ ...page.hidden, ...fields }).filter(([, value]) => value)));
    return browser.open(this.at(path), { method: 'POST', headers: { 'content-type': FORM }, body });
  }

  /** The token reply after `user` has consented, plus `client`. `headers` go to /token. */
  async consent(client, user, { password, service = 'notes', scope = 'notes:write', headers } = {}) {
    const request = authorizationRequest(this.server, client, { resource: `${PUBLIC_URL}/${service}/mcp`, scope });
    const callback = await (await this.signedIn(user, password)).authorize(request.url);
    const reply = await this.post('/token', client, redemption(client, request, callback), headers);
    return { ...accepted(reply), client };
  }

  /** As consent(), in a new browser. */
  logIn(client, user, password) {
    this.#browsers.delete(user);
    return this.consent(client, user, { password });
  }

  /** A Reply from a tool. */
  call(token, tool, args, { service = 'notes', headers } = {}) {
    const client = new McpClient(this.at(`/${service}/mcp`), { token, version: PER_REQUEST });
    return client.call(tool, args, { headers: { host, ...headers } });
  }

  /** The structured result of a call that must succeed. */
  async result(token, tool, args, options) {
    return (await (await this.call(token, tool, args, options)).result()).structuredContent;
  }

  async holder({ access_token }) {
    return (await this.result(access_token, 'whoami')).user;
  }

  /** The fingerprint of the certificate that the server presents. */
  async certificate() {
    const { port } = new URL(this.server.url);
    const socket = connect({ host: '127.0.0.1', port, servername: host, rejectUnauthorized: false });
    await once(socket, 'secureConnect');
    const { fingerprint256 } = socket.getPeerX509Certificate();
    socket.destroy();
    return fingerprint256;
  }
}
