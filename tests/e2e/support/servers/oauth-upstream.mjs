// An upstream that demands OAuth: a scripted MCP server behind a bearer check, with its authorization
// server on the same origin. That approves every request at once, for the account in `account`.
import assert from 'node:assert/strict';
import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { createServer, request as httpRequest } from 'node:http';
import { createServer as createHttpsServer } from 'node:https';
import { text } from 'node:stream/consumers';

import { ScriptedServer } from './scripted.mjs';

const invented = () => randomBytes(32).toString('base64url');

/** Presses Connect on a signed-in browser's page; returns the page or the redirect that follows. */
export async function pressConnect(browser, server, service) {
  return browser.submit(await browser.open(`${server.url}/connect/${service}`), { connect: 'oauth' });
}

/** Goes through an authorization server that asks nothing, up to the URL of postern's callback. */
export async function callbackAfter(browser, page) {
  while (page.location && page.location.pathname !== '/connect/callback') page = await browser.send(page.location);
  assert.ok(page.location, `not sent back (${page.status}): ${page.text}`);
  return page.location;
}

/** All of a login; returns the page on which it ends. */
export async function connectUpstream(browser, server, service) {
  const page = await pressConnect(browser, server, service);
  return page.location ? browser.open(await callbackAfter(browser, page)) : page;
}

export class OAuthUpstream {
  account = 'alice';
  lifetime = 3600;
  /** Members that override those of the two metadata documents, or of a token reply. */
  resourceMetadata = {};
  serverMetadata = {};
  tokenReply = {};
  /** By path: a function of the request. It may wait, and its [status, body, headers] is the answer. */
  intercept = {};
  /** The scope that a tool needs. */
  needs = {};
  /** Every request but those for MCP: { path, form, json, headers }. */
  requests = [];
  clients = new Map();
  /** The live ones, each with its grant. A refresh token is good once. */
  accessTokens = new Map();
  refreshTokens = new Map();
  /** Every secret that it has issued. */
  issued = [];
  #codes = new Map();

  /** `tls` is { key, cert }. The other options are those of the ScriptedServer in `backend`. */
  async start({ tls, ...options } = {}) {
    this.backend = await new ScriptedServer({ transport: 'http', ...options }).start();
    this.backend.handlers['tools/call'] = (call) => call.replyText(call.headers['x-account']);
    const serve = (request, response) => this.#serve(request, response);
    this.site = tls ? createHttpsServer(tls, serve) : createServer(serve);
    await once(this.site.listen(0, '127.0.0.1'), 'listening');
    this.origin = `${tls ? 'https' : 'http'}://127.0.0.1:${this.site.address().port}`;
    this.url = `${this.origin}/mcp`;
    return this;
  }

  stop() {
    this.site.close().closeAllConnections();
    this.backend.stop();
  }

  at = (path) => this.requests.filter((request) => request.path === path);

  get refreshes() {
    return this.at('/token').filter(({ form }) => form.grant_type === 'refresh_token');
  }

  async #serve(request, response) {
    const { pathname: path, searchParams } = new URL(request.url, this.origin);
    const body = await text(request);
    const json = body.startsWith('{') ? JSON.parse(body) : undefined;
    const form = Object.fromEntries(body && !json ? new URLSearchParams(body) : searchParams);
    const seen = { path, form, json, headers: request.headers };
    const own = this.#routes[path];
    if (own) this.requests.push(seen);
    const answer = (await this.intercept[path]?.(seen)) ?? (own ? own(seen) : this.#check(seen));
    if (answer.account) return this.#forward(request, body, response, answer.account);
    const [status, reply, headers] = answer;
    response.writeHead(status, { 'content-type': 'application/json', ...headers }).end(JSON.stringify(reply));
  }

  #forward({ method, url, headers }, body, response, account) {
    const options = { method, headers: { ...headers, 'x-account': account }, agent: false };
    const onward = httpRequest(this.backend.origin + url, options, (reply) => {
      response.writeHead(reply.statusCode, reply.headers).flushHeaders();
      reply.on('error', () => response.destroy()).pipe(response);
    });
    response.on('close', () => onward.destroy());
    onward.on('error', () => response.destroy()).end(body);
  }

  /** The grant, or a refusal. */
  #check({ path, json, headers }) {
    if (path.startsWith('/.well-known/')) return [404, {}];
    const grant = this.accessTokens.get(headers.authorization?.replace('Bearer ', ''));
    const needed = this.needs[json?.params?.name];
    const where = `resource_metadata="${this.origin}/resource.json"`;
    if (!grant) return [401, {}, { 'www-authenticate': ['Basic realm="x"', `Bearer scope="read", ${where}`] }];
    if (!needed || grant.scope.split(' ').includes(needed)) return grant;
    return [403, {}, { 'www-authenticate': `Bearer error="insufficient_scope", scope="${needed}"` }];
  }

  #secret() {
    this.issued.push(invented());
    return this.issued.at(-1);
  }

  #clientOf({ form, headers }) {
    const pair = headers.authorization && atob(headers.authorization.replace('Basic ', '')).split(':');
    const [id, secret] = pair?.map(decodeURIComponent) ?? [form.client_id, form.client_secret];
    return this.clients.has(id) && this.clients.get(id) === secret ? id : undefined;
  }

  #token(seen) {
    const { code, code_verifier, refresh_token, resource } = seen.form;
    const client = this.#clientOf(seen);
    if (!client) return [401, { error: 'invalid_client' }];
    const [source, key] = code ? [this.#codes, code] : [this.refreshTokens, refresh_token];
    const grant = source.get(key);
    source.delete(key);
    const challenge = code && createHash('sha256').update(code_verifier).digest('base64url');
    if (grant?.client_id !== client || resource !== this.url || (code && grant.code_challenge !== challenge)) {
      return [400, { error: 'invalid_grant' }];
    }
    const tokens = { access_token: this.#secret(), refresh_token: this.#secret() };
    this.accessTokens.set(tokens.access_token, grant);
    this.refreshTokens.set(tokens.refresh_token, grant);
    return [200, { ...tokens, token_type: 'bearer', expires_in: this.lifetime, ...this.tokenReply }];
  }

  #routes = {
    '/resource.json': () => [200, { resource: this.url, authorization_servers: [this.origin], ...this.resourceMetadata }],
    '/.well-known/oauth-authorization-server': () => [
      200,
      {
        issuer: this.origin,
        authorization_endpoint: `${this.origin}/authorize`,
        token_endpoint: `${this.origin}/token`,
        registration_endpoint: `${this.origin}/register`,
        revocation_endpoint: `${this.origin}/revoke`,
        code_challenge_methods_supported: ['S256'],
        authorization_response_iss_parameter_supported: true,
        ...this.serverMetadata,
      },
    ],
    '/register': ({ json }) => {
      const client = { client_id: invented(), client_secret: this.#secret() };
      this.clients.set(client.client_id, client.client_secret);
      return [201, { ...json, ...client }];
    },
    '/authorize': ({ form }) => {
      if (!this.clients.has(form.client_id)) return [400, { error: 'invalid_client' }];
      const code = this.#secret();
      this.#codes.set(code, { ...form, account: this.account });
      const query = new URLSearchParams({ code, state: form.state, iss: this.origin });
      return [302, {}, { location: `${form.redirect_uri}?${query}` }];
    },
    '/token': (seen) => this.#token(seen),
    '/revoke': (seen) => {
      if (!this.#clientOf(seen)) return [401, { error: 'invalid_client' }];
      for (const tokens of [this.accessTokens, this.refreshTokens]) tokens.delete(seen.form.token);
      return [200, {}];
    },
  };
}
