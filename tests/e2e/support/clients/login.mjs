// A scripted user agent that signs in and consents, and what a test needs around it.
import assert from 'node:assert/strict';
import { createHash, randomBytes } from 'node:crypto';
import { request as httpRequest } from 'node:http';
import { request as httpsRequest } from 'node:https';
import { text } from 'node:stream/consumers';

import { PASSWORD } from '../postern.mjs';

/** Nothing listens here: the agent stops at the first redirect that leaves the server. */
export const REDIRECT_URI = 'http://127.0.0.1:9/callback';

const ENTITIES = { amp: '&', lt: '<', gt: '>', quot: '"', '#39': "'" };
const unescape = (html) => html.replace(/&(amp|lt|gt|quot|#39);/g, (_, name) => ENTITIES[name]);

/** The attributes of each `name` element. */
function elements(html, name) {
  return [...html.matchAll(new RegExp(`<${name}\\s([^>]*)>`, 'g'))].map(([, inside]) => {
    const attributes = [...inside.matchAll(/([\w-]+)(?:="([^"]*)")?/g)];
    return Object.fromEntries(attributes.map(([, key, value]) => [key, unescape(value ?? '')]));
  });
}

/** An array repeats its name, and undefined leaves it out. */
function encode(fields) {
  const pairs = Object.entries(fields).flatMap(([name, values]) =>
    [values ?? []].flat().map((value) => [name, value]),
  );
  return new URLSearchParams(pairs).toString();
}

/** One response: `status`, `headers`, `html`, and `location` as a URL if it is a redirect. */
class Page {
  constructor(url, { statusCode: status, headers }, html) {
    Object.assign(this, { url, status, headers, html, inputs: elements(html, 'input') });
    if (headers.location) this.location = new URL(headers.location, url);
  }

  /** The words that a reader sees. */
  get text() {
    const body = this.html.replace(/^[^]*?<body[^>]*>/, '');
    return unescape(body.replace(/<[^>]*>/g, '')).replace(/\s+/g, ' ');
  }

  get links() {
    return elements(this.html, 'a').map(({ href }) => new URL(href, this.url));
  }

  get hidden() {
    const inputs = this.inputs.filter(({ type }) => type === 'hidden');
    return Object.fromEntries(inputs.map(({ name, value }) => [name, value]));
  }

  get asksPassword() {
    return this.inputs.some(({ name }) => name === 'password');
  }

  /** The scopes that a consent page offers, and those of them that are ticked. */
  get offered() {
    return this.inputs.filter(({ name }) => name === 'scope').map(({ value }) => value);
  }

  get ticked() {
    return this.inputs.filter((input) => 'checked' in input).map(({ value }) => value);
  }
}

export class Browser {
  cookies = new Map();

  /** `headers` go with every request: Host or X-Forwarded-For, for instance. */
  constructor({ user = 'alice', password = PASSWORD, headers = {} } = {}) {
    Object.assign(this, { user, password, headers });
  }

  get cookieHeader() {
    return [...this.cookies].map((pair) => pair.join('=')).join('; ');
  }

  /** One request, with no redirect followed. */
  async send(url, { method = 'GET', headers = {}, body } = {}) {
    const cookie = this.cookieHeader;
    const options = { method, headers: { ...(cookie && { cookie }), ...this.headers, ...headers } };
    const request = new URL(url).protocol === 'https:' ? httpsRequest : httpRequest;
    const response = await new Promise((resolve, reject) => {
      request(url, { ...options, agent: false }, resolve).on('error', reject).end(body);
    });
    for (const line of response.headers['set-cookie'] ?? []) {
      const [, name, value] = line.match(/^([^=]+)=([^;]*)/);
      if (/Max-Age=0\b/.test(line)) this.cookies.delete(name);
      else this.cookies.set(name, value);
    }
    return new Page(new URL(url), response, await text(response));
  }

  /** Follows redirects for as long as they stay on the same server. */
  async open(url, options) {
    const page = await this.send(url, options);
    return page.location?.origin === page.url.origin ? this.open(page.location) : page;
  }

  /** Posts the page's form with its hidden fields, which `fields` may override. */
  submit(page, fields = {}, headers = {}) {
    const [form] = elements(page.html, 'form');
    assert.ok(form, `no form on this page (${page.status}): ${page.location ?? page.text}`);
    return this.open(new URL(form.action, page.url), {
      method: 'POST',
      headers: { 'content-type': 'application/x-www-form-urlencoded', ...headers },
      body: encode({ ...page.hidden, ...fields }),
    });
  }

  /** Opens `url`, signs in if asked to, and returns whatever comes next. */
  async visit(url) {
    const page = await this.open(url);
    if (!page.asksPassword) return page;
    return this.submit(page, { username: this.user, password: this.password });
  }

  /**
   * From an authorization URL to the URL that the client is sent back to. `scope` lists the boxes
   * to tick; by default they stay as they are. `service` answers the question, if it is asked.
   */
  async authorize(url, { scope, decision = 'allow', service } = {}) {
    let page = await this.visit(url);
    if (service && !page.location && !page.offered.length) {
      page = await this.submit(page, { service });
    }
    if (!page.location) page = await this.submit(page, { decision, scope: scope ?? page.ticked });
    assert.ok(page.location, `not sent back to the client (${page.status}): ${page.text}`);
    return page.location;
  }
}

/** Registers a public client, unless `metadata` says otherwise. Returns the server's reply. */
export async function registerClient(server, metadata = {}) {
  const response = await fetch(`${server.url}/register`, {
    method: 'POST',
    headers: { 'content-type': 'application/json' },
    body: JSON.stringify({
      client_name: 'Test client',
      redirect_uris: [REDIRECT_URI],
      grant_types: ['authorization_code', 'refresh_token'],
      token_endpoint_auth_method: 'none',
      ...metadata,
    }),
  });
  const client = await response.json();
  assert.equal(response.status, 201, JSON.stringify(client));
  return client;
}

/** A valid request for the first service: { url, verifier, redirectUri }. */
export function authorizationRequest(server, client, parameters = {}) {
  const verifier = randomBytes(32).toString('base64url');
  const query = {
    response_type: 'code',
    client_id: client.client_id,
    redirect_uri: client.redirect_uris?.[0] ?? REDIRECT_URI,
    code_challenge: createHash('sha256').update(verifier).digest('base64url'),
    code_challenge_method: 'S256',
    resource: server.urls[0],
    ...parameters,
  };
  const url = `${server.url}/authorize?${encode(query)}`;
  return { url, verifier, redirectUri: query.redirect_uri };
}

/** The body of the token request that redeems the code in `callback`, as an object. */
export function redemption(client, { verifier, redirectUri }, callback) {
  assert.ok(callback.searchParams.has('code'), `no code in ${callback}`);
  return {
    grant_type: 'authorization_code',
    client_id: client.client_id,
    code: callback.searchParams.get('code'),
    code_verifier: verifier,
    ...(redirectUri && { redirect_uri: redirectUri }),
  };
}

/**
 * Signs in and consents, and returns the redemption(). Options other than `user` and `browser`
 * are parameters of the request. Reusing a `browser` saves hashing a password each time.
 */
export async function obtainCode(server, client, options = {}) {
  const { user, browser = new Browser({ user }), ...parameters } = options;
  const authorization = authorizationRequest(server, client, parameters);
  return redemption(client, authorization, await browser.authorize(authorization.url));
}

/** Posts to /token, which must succeed, and returns its reply. */
export async function requestTokens(server, fields) {
  const body = new URLSearchParams(encode(fields));
  const response = await fetch(`${server.url}/token`, { method: 'POST', body });
  const tokens = await response.json();
  assert.equal(response.status, 200, JSON.stringify(tokens));
  return tokens;
}

/** obtainCode() and its redemption, for `client` or a new one: the token reply, plus `client`. */
export async function obtainTokens(server, { client, ...options } = {}) {
  client ??= await registerClient(server);
  const fields = await obtainCode(server, client, options);
  const tokens = await requestTokens(server, { ...fields, client_secret: client.client_secret });
  return { ...tokens, client };
}

/** An OAuthClientProvider for either official SDK. `authorizationUrl` is where it sent the user. */
export class MemoryProvider {
  saved = {};

  constructor({ redirectUrl = REDIRECT_URI, clientMetadataUrl, metadata = {} } = {}) {
    Object.assign(this, { redirectUrl, clientMetadataUrl });
    this.clientMetadata = {
      client_name: 'Test client',
      redirect_uris: [redirectUrl],
      grant_types: ['authorization_code', 'refresh_token'],
      response_types: ['code'],
      token_endpoint_auth_method: 'none',
      ...metadata,
    };
  }

  state = () => randomBytes(16).toString('hex');
  clientInformation = () => this.saved.client;
  saveClientInformation = (client) => void (this.saved.client = client);
  tokens = () => this.saved.tokens;
  saveTokens = (tokens) => void (this.saved.tokens = tokens);
  codeVerifier = () => this.saved.verifier;
  saveCodeVerifier = (verifier) => void (this.saved.verifier = verifier);
  discoveryState = () => this.saved.discovery;
  saveDiscoveryState = (discovery) => void (this.saved.discovery = discovery);
  redirectToAuthorization = (url) => void (this.authorizationUrl = url);

  invalidateCredentials(what) {
    if (what === 'all') this.saved = {};
    else delete this.saved[what];
  }
}
