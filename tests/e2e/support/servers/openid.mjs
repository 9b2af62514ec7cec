// OpenID providers on loopback: the oidc-provider package, and a scripted one.
import assert from 'node:assert/strict';
import { createHash, createHmac, generateKeyPairSync, randomUUID, sign } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';

export const CLIENT_ID = 'postern';
export const CLIENT_SECRET = 'a secret: with+marks/%&=';

async function listen(handler) {
  const site = createServer(handler).listen(0, '127.0.0.1');
  await once(site, 'listening');
  const close = () => site.close().closeAllConnections();
  return { site, close, url: `http://127.0.0.1:${site.address().port}` };
}

const KEY_TYPES = {
  RS256: ['rsa', { modulusLength: 2048 }],
  ES256: ['ec', { namedCurve: 'P-256' }],
  ES384: ['ec', { namedCurve: 'P-384' }],
  ES512: ['ec', { namedCurve: 'P-521' }],
  EdDSA: ['ed25519'],
};

export const ALGORITHMS = [
  ...Object.keys(KEY_TYPES),
  ...['RS384', 'RS512', 'PS256', 'PS384', 'PS512', 'Ed25519'],
];

export function signingKey(alg = 'ES256', kid = randomUUID()) {
  const { privateKey, publicKey } = generateKeyPairSync(...KEY_TYPES[alg]);
  return { alg, kid, privateKey, publicKey, jwk: { ...publicKey.export({ format: 'jwk' }), kid } };
}

/** Presses the provider's button on a sign-in page; returns the redirect that follows. */
export function pressProviderButton(browser, page, fields = {}) {
  assert.match(page.html, /action="\/sso\/start"/, page.text);
  return browser.send(new URL('/sso/start', page.url), {
    method: 'POST',
    headers: { 'content-type': 'application/x-www-form-urlencoded' },
    body: new URLSearchParams({ ...page.hidden, ...fields }).toString(),
  });
}

/**
 * `people` maps a login to its claims. The port is open at once, but the provider runs only after
 * serve(), which needs postern's URL. Its sign-in page is ours, as the package's loads a web font.
 * Each of ALGORITHMS is also a client's id. It signs that way, and wants client_secret_post.
 */
export async function realProvider(people) {
  const { default: Provider } = await import('oidc-provider');
  const { site, url, close } = await listen();
  const serve = (posternUrl) => {
    const client = {
      client_id: CLIENT_ID,
      client_secret: CLIENT_SECRET,
      redirect_uris: [`${posternUrl}/sso/callback`],
    };
    const provider = new Provider(url, {
      clients: [
        client,
        ...ALGORITHMS.map((alg) => ({
          ...client,
          client_id: alg,
          id_token_signed_response_alg: alg,
          token_endpoint_auth_method: 'client_secret_post',
        })),
      ],
      enabledJWA: { idTokenSigningAlgValues: ALGORITHMS },
      jwks: {
        keys: Object.keys(KEY_TYPES).map((alg) =>
          signingKey(alg).privateKey.export({ format: 'jwk' }),
        ),
      },
      cookies: { keys: [randomUUID()] },
      claims: { email: ['email', 'email_verified'], profile: ['preferred_username', 'groups'] },
      features: { devInteractions: { enabled: false } },
      pkce: { required: () => true },
      ttl: { AccessToken: 600, Grant: 600, IdToken: 600, Interaction: 600, Session: 600 },
      findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, ...people[sub] }) }),
    });
    const callback = provider.callback();
    site.on('request', (request, response) => {
      if (request.url.startsWith('/interaction/')) interact(provider, request, response);
      else callback(request, response);
    });
  };
  return { url, serve, close };
}

async function interact(provider, request, response) {
  if (request.method === 'GET') {
    response.setHeader('content-type', 'text/html');
    return response.end(`<title>Provider</title><form method="post" action="${request.url}">
      <label>Login <input name="login"></label><button>Go</button></form>`);
  }
  const accountId = new URLSearchParams(await text(request)).get('login');
  const { params } = await provider.interactionDetails(request, response);
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope('openid email profile');
  const result = { login: { accountId }, consent: { grantId: await grant.save() } };
  return provider.interactionFinished(request, response, result);
}

const encode = (value) => Buffer.from(JSON.stringify(value)).toString('base64url');

function signature(alg, key, input) {
  if (alg === 'none') return '';
  if (alg === 'HS256') {
    const secret = key.publicKey.export({ type: 'spki', format: 'pem' });
    return createHmac('sha256', secret).update(input).digest('base64url');
  }
  const options = { key: key.privateKey, dsaEncoding: 'ieee-p1363' };
  return sign('sha256', Buffer.from(input), options).toString('base64url');
}

/** Approves every request at once. `requests` lists what postern asked of it. */
export class ScriptedProvider {
  keys = [signingKey()];
  metadata = {};
  requests = [];
  issued = [];
  #codes = new Map();
  #userinfo = new Map();

  async start() {
    const { url, close } = await listen(async (request, response) => {
      const form = new URLSearchParams(await text(request));
      const { url: path, headers } = request;
      this.requests.push({ path, form, authorization: headers.authorization });
      const [status, body] = this.#answer(path, form, headers);
      response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(body));
    });
    return Object.assign(this, { url, close });
  }

  count = (path) => this.requests.filter((request) => request.path.endsWith(path)).length;

  /**
   * The callback URL for an authentication request. In `script`, `claims`, `header` and `response`
   * override members, which undefined removes; `key` signs; `token` and `userinfo` are replies.
   */
  approve(location, script = {}) {
    const asked = Object.fromEntries(location.searchParams);
    const code = randomUUID();
    this.#codes.set(code, { asked, ...script });
    const callback = new URL(asked.redirect_uri);
    const response = { code, state: asked.state, iss: this.url, ...script.response };
    for (const [name, values] of Object.entries(response)) {
      for (const value of [values ?? []].flat()) callback.searchParams.append(name, value);
    }
    return callback;
  }

  #answer(path, form, headers) {
    if (path === '/keys') return [200, { keys: this.keys.map(({ jwk }) => jwk) }];
    if (path === '/token') return this.#redeem(form);
    if (path === '/userinfo') return this.#userinfo.get(headers.authorization) ?? [401, {}];
    if (path !== '/.well-known/openid-configuration') return [404, {}];
    const metadata = {
      issuer: this.url,
      authorization_endpoint: `${this.url}/authorize?tenant=1`,
      token_endpoint: `${this.url}/token`,
      jwks_uri: `${this.url}/keys`,
      userinfo_endpoint: `${this.url}/userinfo`,
      authorization_response_iss_parameter_supported: true,
    };
    return [200, { ...metadata, ...this.metadata }];
  }

  #redeem(form) {
    const script = this.#codes.get(form.get('code'));
    const challenge = createHash('sha256').update(form.get('code_verifier')).digest('base64url');
    if (script?.asked.code_challenge !== challenge) return [400, { error: 'invalid_grant' }];
    const { asked, key = this.keys[0] } = script;
    const iat = Math.floor(Date.now() / 1000);
    const header = { alg: key.alg, kid: key.kid, ...script.header };
    const usual = { iss: this.url, aud: CLIENT_ID, iat, exp: iat + 300, nonce: asked.nonce };
    const claims = { ...usual, ...script.claims };
    const input = `${encode(header)}.${encode(claims)}`;
    const tokens = {
      id_token: `${input}.${signature(header.alg, key, input)}`,
      access_token: randomUUID(),
      refresh_token: randomUUID(),
    };
    this.issued.push(...Object.values(tokens));
    const userinfo = script.userinfo ?? [200, { sub: claims.sub }];
    this.#userinfo.set(`Bearer ${tokens.access_token}`, userinfo);
    return script.token ?? [200, { ...tokens, token_type: 'Bearer' }];
  }
}
