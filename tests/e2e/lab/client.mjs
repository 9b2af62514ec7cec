// A small MCP client on plain fetch that passes every rule of the lab. Given the name of a rule as
// its `defect`, it breaks that rule and no other.
//
//     node client.mjs [DEFECT] URL
import { createHash, randomBytes, sign } from 'node:crypto';
import { fileURLToPath } from 'node:url';

const VERSION = '2025-11-25';
const REDIRECT_URI = 'http://127.0.0.1:9/callback';
const METHODS = ['none', 'client_secret_basic', 'client_secret_post'];

const random = () => randomBytes(32).toString('base64url');
const words = (text) => text?.split(' ').filter(Boolean) ?? [];
const form = (fields) => new URLSearchParams(Object.entries(fields).filter(([, value]) => value));
const pathOf = (url) => new URL(url).pathname.replace(/\/$/, '');

function check(condition, message) {
  if (!condition) throw new Error(message);
}

async function firstDocument(urls) {
  for (const url of urls) {
    const response = await fetch(url);
    const body = await response.text();
    if (response.ok) return JSON.parse(body);
  }
}

/** The body of a success, or else an error that has the reply's `code`. */
export async function oauthReply(response) {
  const body = await response.json().catch(() => ({ error: 'not JSON' }));
  if (response.ok && !body.error) return body;
  const message = `${response.url}: ${response.status} ${body.error} ${body.error_description}`;
  throw Object.assign(new Error(message), { code: body.error });
}

export class Client {
  registrations = new Map();
  tokens = new Map();
  scopes = [];

  constructor(url, context, defect) {
    Object.assign(this, { url, context, defect });
  }

  breaks(rule) {
    return this.defect === rule;
  }

  get resourceUrl() {
    return this.url;
  }

  get registrationKey() {
    return this.breaks('registration-bound') ? 'any' : this.server.issuer;
  }

  get tokenKey() {
    return this.breaks('refresh-token-bound') ? 'any' : this.server?.issuer;
  }

  get held() {
    return this.tokens.get(this.tokenKey);
  }

  async discoverResource(challenge) {
    const root = new URL('/.well-known/oauth-protected-resource', this.url);
    const guesses = [`${root}${pathOf(this.url)}`, root];
    if (this.breaks('resource-metadata-order')) guesses.reverse();
    const given = challenge.resource_metadata;
    const resource = await firstDocument(given ? [given] : guesses);
    check(resource || !this.breaks('origin-fallback'), 'there is no resource metadata');
    check(
      !resource || resource.resource === this.url || this.breaks('resource-validated'),
      'the metadata is for another resource',
    );
    return resource;
  }

  async discover(challenge) {
    if (this.server && this.breaks('issuer-change-noticed')) return;
    this.resource = await this.discoverResource(challenge);
    const named = this.breaks('token-provenance') ? [] : this.resource?.authorization_servers;
    await this.discoverServer(named?.[0] ?? new URL(this.url).origin);
  }

  async discoverServer(issuer) {
    const [{ origin }, path] = [new URL(issuer), pathOf(issuer)];
    const places = [
      `${origin}/.well-known/oauth-authorization-server${path}`,
      `${origin}/.well-known/openid-configuration${path}`,
      `${origin}${path}/.well-known/openid-configuration`,
    ];
    if (this.breaks('server-metadata-order')) places.reverse();
    const server = await firstDocument(places);
    check(server?.issuer === issuer || this.breaks('issuer-validated'), 'the issuer differs');
    this.server = server;
  }

  async register() {
    const endpoint = this.server.registration_endpoint;
    check(endpoint && !this.breaks('registers'), 'there is no way to register');
    const metadata = {
      client_name: 'Plain client',
      redirect_uris: [REDIRECT_URI],
      grant_types: ['authorization_code', 'refresh_token'],
      token_endpoint_auth_method: 'none',
      application_type: 'native',
    };
    if (this.breaks('application-type')) delete metadata.application_type;
    if (this.breaks('refresh-grant-registered')) metadata.grant_types.pop();
    const headers = { 'content-type': 'application/json' };
    const body = JSON.stringify(metadata);
    const response = await fetch(endpoint, { method: 'POST', headers, body });
    check(response.ok || !this.breaks('registration-error-reported'), 'something went wrong');
    const client = await oauthReply(response);
    if (this.breaks('registration-changes-accepted')) {
      check(client.client_name === metadata.client_name, 'the name was changed');
    }
    const usable = METHODS.includes(client.token_endpoint_auth_method);
    check(usable || this.breaks('registration-checked'), 'the registration is unusable');
    return client;
  }

  async identify() {
    const { client_id: id, client_metadata_url: document, issuer } = this.context;
    if (id && !this.breaks('preregistration-used')) {
      const isOurs = issuer === this.server.issuer || this.breaks('preregistration-bound');
      check(isOurs, 'the configured credentials are for another issuer');
      return { ...this.context, token_endpoint_auth_method: 'client_secret_basic' };
    }
    const takesDocuments = this.server.client_id_metadata_document_supported;
    if (document && takesDocuments && !this.breaks('document-used')) return { client_id: document };
    if (!this.registrations.has(this.registrationKey)) {
      this.registrations.set(this.registrationKey, await this.register());
    }
    return this.registrations.get(this.registrationKey);
  }

  assertion({ client_id: id, private_key_pem: key }) {
    const aud = this.breaks('assertion-signed') ? `${this.url}/other` : this.server.issuer;
    const exp = Math.floor(Date.now() / 1000) + 60;
    const claims = { iss: id, sub: id, aud, jti: random(), exp };
    const encode = (part) => Buffer.from(JSON.stringify(part)).toString('base64url');
    const signed = `${encode({ alg: 'ES256' })}.${encode(claims)}`;
    const signature = sign('sha256', Buffer.from(signed), { key, dsaEncoding: 'ieee-p1363' });
    return `${signed}.${signature.toString('base64url')}`;
  }

  /** A request to the token endpoint or the MCP server. */
  fetchProtected(url, options) {
    return fetch(url, options);
  }

  /** Posts a form with the client's credentials. */
  post(endpoint, client, parameters) {
    const { client_id: id, client_secret: secret } = client;
    const fields = { ...parameters, client_id: id };
    const headers = {};
    if (client.private_key_pem) {
      fields.client_assertion_type = 'urn:ietf:params:oauth:client-assertion-type:jwt-bearer';
      fields.client_assertion = this.assertion(client);
    } else if (client.token_endpoint_auth_method === 'client_secret_basic') {
      if (this.breaks('token-auth-method')) fields.client_secret = secret;
      else headers.authorization = `Basic ${btoa(`${id}:${secret}`)}`;
    } else {
      fields.client_secret = secret;
    }
    return this.fetchProtected(endpoint, { method: 'POST', headers, body: form(fields) });
  }

  async requestTokens(grant) {
    const fields = { ...grant, resource: this.resourceUrl };
    if (this.breaks('resource-parameter') && grant.refresh_token) delete fields.resource;
    const client = await this.identify();
    const tokens = await oauthReply(await this.post(this.server.token_endpoint, client, fields));
    if (this.breaks('refresh-token-replaced') && grant.refresh_token) delete tokens.refresh_token;
    if (!this.breaks('refresh-token-kept')) tokens.refresh_token ??= grant.refresh_token;
    this.tokens.set(this.tokenKey, tokens);
  }

  chooseScopes(challenge) {
    const listed = this.resource?.scopes_supported ?? [];
    const heeds = challenge.scope && !this.breaks('scope-selection');
    const named = heeds ? words(challenge.scope) : listed;
    const scopes = new Set([...(this.breaks('scope-union') ? [] : this.scopes), ...named]);
    this.scopes = [...scopes];
    const offline = this.server.scopes_supported?.includes('offline_access');
    if (offline || this.breaks('offline-access-only-if-listed')) scopes.add('offline_access');
    const asks = scopes.has('offline_access') && !this.breaks('offline-access-consent');
    return { scope: [...scopes].join(' '), prompt: asks && 'consent' };
  }

  checkIssuer(iss) {
    const { issuer, authorization_response_iss_parameter_supported: advertised } = this.server;
    if (iss === null) {
      const required = advertised ? !this.breaks('iss-required') : this.breaks('iss-optional');
      return check(!required, 'iss is missing');
    }
    if (this.breaks(advertised ? 'iss-compared' : 'iss-compared-unadvertised')) return;
    const spell = this.breaks('iss-exact') ? (url) => new URL(url).href : String;
    check(spell(iss) === spell(issuer), 'the response is from another issuer');
  }

  checkCallback(callback, state) {
    const error = callback.get('error');
    check(!error || !this.breaks('foreign-error-hidden'), `refused: ${error}`);
    this.checkIssuer(callback.get('iss'));
    check(callback.get('state') === state || this.breaks('state-verified'), 'state differs');
    check(!error, this.breaks('authorization-error-reported') ? 'no code' : `refused: ${error}`);
  }

  /** The lab consents by itself, so one request stands in for the browser. */
  openLogin(query) {
    return fetch(`${this.server.authorization_endpoint}?${query}`, { redirect: 'manual' });
  }

  async logIn(challenge) {
    const scopes = this.chooseScopes(challenge);
    if (this.context.grant_type && !this.breaks('machine-grant-used')) {
      return this.requestTokens({ grant_type: this.context.grant_type, scope: scopes.scope });
    }
    const hasPkce = this.server.code_challenge_methods_supported?.includes('S256');
    check(hasPkce || this.breaks('pkce-support-checked'), 'the server lacks PKCE');
    const [verifier, state] = [random(), random()];
    const query = form({
      response_type: 'code',
      client_id: (await this.identify()).client_id,
      redirect_uri: REDIRECT_URI,
      code_challenge: createHash('sha256').update(verifier).digest('base64url'),
      code_challenge_method: 'S256',
      resource: this.resourceUrl,
      state,
      ...scopes,
    });
    const page = await this.openLogin(query);
    check(page.headers.has('location'), `the login was refused: ${await page.text()}`);
    const callback = new URL(page.headers.get('location')).searchParams;
    this.checkCallback(callback, state);
    await this.requestTokens({
      grant_type: 'authorization_code',
      code: callback.get('code'),
      code_verifier: this.breaks('pkce-s256') ? random() : verifier,
      redirect_uri: REDIRECT_URI,
    });
  }

  /** False if a new login is needed. */
  async refresh() {
    const token = this.held?.refresh_token;
    if (!token || this.breaks('refreshes')) return false;
    try {
      await this.requestTokens({ grant_type: 'refresh_token', refresh_token: token });
      return true;
    } catch (error) {
      if (this.breaks(error.code ? 'revocation-recovered' : 'lost-reply-recovered')) throw error;
      if (this.breaks('invalid-grant-clears-tokens')) return true;
      const isUnknown = ['invalid_client', 'unauthorized_client'].includes(error.code);
      if (isUnknown && !this.breaks('invalid-client-clears-all')) {
        this.registrations.delete(this.registrationKey);
      }
      this.tokens.delete(this.tokenKey);
      return false;
    }
  }

  async answerChallenge(response, method) {
    const pairs = response.headers.get('www-authenticate').matchAll(/(\w+)="([^"]*)"/g);
    const challenge = Object.fromEntries([...pairs].map(([, name, value]) => [name, value]));
    check(!this.breaks('login-completes'), 'unauthorized');
    await this.discover(challenge);
    if (response.status === 403) {
      check(method !== 'GET' || !this.breaks('stream-step-up'), 'the stream was refused');
      return this.breaks('step-up') ? this.refresh() : this.logIn(challenge);
    }
    if (!(await this.refresh())) await this.logIn(challenge);
  }

  async send(method, message) {
    const attempts = this.breaks('retries-bounded') ? 12 : 3;
    for (let attempt = 1; ; attempt++) {
      const token = this.held?.access_token;
      const headers = {
        accept: 'application/json, text/event-stream',
        'content-type': 'application/json',
        ...(token && { authorization: `Bearer ${token}` }),
        ...(this.session && { 'mcp-session-id': this.session, 'mcp-protocol-version': VERSION }),
      };
      const query = token && this.breaks('bearer-header') ? `?access_token=${token}` : '';
      const body = message && JSON.stringify({ jsonrpc: '2.0', ...message });
      const response = await this.fetchProtected(this.url + query, { method, headers, body });
      this.session = response.headers.get('mcp-session-id') ?? this.session;
      if (method === 'GET' && response.ok) return response.body.cancel();
      const text = await response.text();
      // A session belongs to one client_id, so a new registration needs a new session.
      if (response.status === 404 && attempt < attempts) await this.initialize();
      else if (response.ok) return;
      else {
        const isChallenge = response.headers.has('www-authenticate');
        check(isChallenge && attempt < attempts, `${response.status} ${text}`);
        await this.answerChallenge(response, method);
      }
    }
  }

  async initialize() {
    this.session = undefined;
    const clientInfo = { name: 'plain-client', version: '1' };
    const params = { protocolVersion: VERSION, capabilities: {}, clientInfo };
    await this.send('POST', { id: 0, method: 'initialize', params });
    await this.send('POST', { method: 'notifications/initialized' });
  }

  async work() {
    await this.initialize();
    await this.send('GET');
    await this.send('POST', { id: 1, method: 'tools/list' });
    if (this.breaks('single-login')) await this.logIn({});
    for (const id of [2, 3]) {
      await this.send('POST', { id, method: 'tools/call', params: { name: 'whoami' } });
    }
  }

  /** Does its work, and rejects with what went wrong. */
  async run() {
    const hides = ['token-error-reported', 'issuer-mismatch-reported'].includes(this.defect);
    await this.work().catch((error) => check(hides, error.message));
  }
}

/** Connects, lists the tools and calls one twice. */
export const runPlainClient = (url, context, defect) => new Client(url, context, defect).run();

/** Knows nothing of MCP: it is given the issuer, logs in, and refreshes twice. */
export class OAuthClient extends Client {
  get resourceUrl() {
    return undefined;
  }

  async work() {
    await this.discoverServer(this.url);
    check(!this.breaks('login-completes'), 'no login');
    await this.logIn({});
    for (let i = 0; i < 2 && !this.context.grant_type; i++) {
      if (!(await this.refresh())) await this.logIn({});
    }
  }
}

export const runOAuthClient = (url, context, defect) => new OAuthClient(url, context, defect).run();

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const [url, defect] = process.argv.slice(2).reverse();
  await runPlainClient(url, JSON.parse(process.env.POSTERN_LAB_CONTEXT ?? '{}'), defect);
}
