// The resource server: tokens, challenges, metadata, Host, Origin and CORS.
import assert from 'node:assert/strict';
import { after, before, test } from 'node:test';

import { Browser, obtainTokens, registerClient } from '../support/clients/login.mjs';
import { connect, ERAS, McpClient, send } from '../support/clients/mcp.mjs';
import { PASSWORD, startPostern } from '../support/postern.mjs';
import { proves } from '../support/proves.mjs';

const METADATA = '/.well-known/oauth-protected-resource';
const browser = new Browser();
let server, url, token;

before(async () => {
  server = await startPostern({
    config: {
      allowedOrigins: ['https://console.example'],
      mcpServers: {
        notes: { builtin: 'notes' },
        diary: { builtin: 'notes', initialScopes: ['diary:write'] },
      },
    },
  });
  [url] = server.urls;
  token = await server.token('alice', 'notes');
});
after(() => server.stop());

const whoami = (options, headers, to = url) =>
  new McpClient(to, options).call('whoami', {}, { headers });

function challengeOf(reply) {
  const header = reply.headers['www-authenticate'];
  assert.match(header, /^Bearer (\w+="[^"]*"(, |$))+$/);
  return Object.fromEntries(
    [...header.matchAll(/(\w+)="([^"]*)"/g)].map((match) => match.slice(1)),
  );
}

function assertInvalidToken(reply, reason) {
  assert.equal(reply.status, 401);
  const { error_description: description, ...challenge } = challengeOf(reply);
  assert.deepEqual(challenge, {
    error: 'invalid_token',
    resource_metadata: `${server.url}${METADATA}/notes/mcp`,
    scope: 'notes:read',
  });
  assert.match(description, reason);
}

test('any request with no token is challenged, before its form is judged', async (t) => {
  proves(t, 'hosting:auth:missing-401');
  const requests = [
    { method: 'GET' },
    { method: 'PUT' },
    { method: 'DELETE', headers: { 'mcp-session-id': 'nonsense' } },
    { body: '{', headers: { 'content-type': 'text/plain', accept: 'image/png' } },
    { body: '{}', headers: { authorization: `Basic ${btoa(`alice:${token}`)}` } },
  ];
  for (const request of requests) {
    const reply = await send(url, request);
    assert.equal(reply.status, 401);
    assert.deepEqual(challengeOf(reply), {
      resource_metadata: `${server.url}${METADATA}/notes/mcp`,
      scope: 'notes:read',
    });
    assert.match((await reply.next()).error_description, /Authorization: Bearer/);
  }
});

test('the first challenge asks for the initial scopes', async () => {
  assert.match(challengeOf(await send(server.urls[1])).scope, /diary:write/);
});

test('a valid token is served in both eras, under any case of its scheme', async () => {
  for (const version of ERAS) {
    const reply = await whoami({ version }, { authorization: `bEARER  ${token}` });
    assert.match(JSON.stringify(await reply.result()), /alice/);
  }
});

test('a garbled or altered token, or a refresh token, is invalid', async (t) => {
  proves(t, 'hosting:auth:invalid-401');
  const tokens = await obtainTokens(server, { browser });
  const [header, payload, signature] = tokens.access_token.split('.');
  const claims = { ...JSON.parse(Buffer.from(payload, 'base64url')), scope: 'notes:write' };
  const widened = Buffer.from(JSON.stringify(claims)).toString('base64url');
  const unsigned = Buffer.from('{"alg":"none"}').toString('base64url');
  assert.equal((await whoami({ token: tokens.access_token })).status, 200);
  for (const wrong of [
    'nonsense',
    token.slice(0, -1),
    `${token} ${token}`,
    `${header}.${widened}.${signature}`,
    `${unsigned}.${payload}.`,
    tokens.refresh_token,
  ]) {
    assertInvalidToken(await whoami({ token: wrong }), /unknown/);
  }
});

test('an expired token is invalid', async (t) => {
  proves(t, 'hosting:auth:expired-401');
  const brief = await server.token('alice', 'notes');
  assert.equal((await whoami({ token: brief })).status, 200);
  await server.sql(
    `UPDATE tokens SET expires_at = datetime('now') WHERE id = (SELECT max(id) FROM tokens)`,
  );
  assertInvalidToken(await whoami({ token: brief }), /expired/);
});

test('under load, the first request after a change in the shell sees it', async () => {
  await server.admin(['user', 'add', 'carol', '--password-stdin'], { input: `${PASSWORD}\n` });
  const options = { token: await server.token('carol', 'notes') };
  let loading = true;
  const load = Array.from({ length: 8 }, async () => {
    while (loading) await (await whoami(options)).text();
  });
  try {
    for (const disabled of [1, 0, 1, 0, 1, 0]) {
      await server.sql(`UPDATE users SET disabled = ${disabled} WHERE name = 'carol'`);
      const replies = await Promise.all([whoami(options), whoami(options), whoami(options)]);
      for (const reply of replies) assert.equal(reply.status, disabled ? 401 : 200, await reply.text());
    }
  } finally {
    loading = false;
    await Promise.all(load);
  }
});

test('a token for one service is refused by another', async (t) => {
  proves(t, 'hosting:auth:aud-validation');
  const { access_token: other } = await obtainTokens(server, { browser, resource: server.urls[1] });
  assert.equal((await whoami({ token: other }, {}, server.urls[1])).status, 200);
  for (const version of ERAS) {
    assertInvalidToken(await whoami({ token: other, version }), /another service/);
  }
});

test('a token is refused once its service has another binding', async () => {
  const stale = await server.token('alice', 'notes');
  await server.sql(
    `UPDATE grant_record SET binding = 'earlier' WHERE id = (SELECT max(id) FROM grant_record)`,
  );
  assertInvalidToken(await whoami({ token: stale }), /another service/);
});

test('a token in the URL, the body or a cookie counts as no token', async (t) => {
  proves(t, 'hosting:auth:query-token-ignored');
  const form = { 'content-type': 'application/x-www-form-urlencoded' };
  for (const reply of [
    await whoami({}, {}, `${url}?access_token=${token}`),
    await send(url, { headers: form, body: `access_token=${token}` }),
    await whoami({}, { cookie: `access_token=${token}` }),
  ]) {
    assert.equal(reply.status, 401);
    assert.equal(challengeOf(reply).error, undefined);
  }
});

test('a refusal reaches a client that is still sending a large body', async () => {
  const reply = await new McpClient(url, { token: 'stale' }).post(' '.repeat(8 << 20));
  assertInvalidToken(reply, /unknown/);
});

test('resource metadata names the service, its issuer and its initial scopes', async (t) => {
  proves(t, 'hosting:auth:metadata-endpoints', 'hosting:auth:prm:authorization-servers-field');
  const headers = { 'mcp-protocol-version': 'nonsense' };
  const read = async (path) => (await send(server.url + path, { method: 'GET', headers })).next();
  const expected = {
    resource: url,
    resource_name: 'notes',
    authorization_servers: [server.url],
    bearer_methods_supported: ['header'],
    dpop_signing_alg_values_supported: [
      ...['RS256', 'ES256', 'RS384', 'RS512', 'PS256', 'PS384', 'PS512'],
      ...['ES384', 'ES512', 'EdDSA', 'Ed25519'],
    ],
    scopes_supported: ['notes:read'],
  };
  assert.deepEqual(await read(`${METADATA}/notes/mcp`), expected);
  assert.deepEqual(await read(`${METADATA}/notes/mcp/`), expected);
  assert.equal((await read('/.well-known/oauth-authorization-server')).issuer, server.url);
  for (const path of ['', '/', '/notes', '/other/mcp']) {
    assert.equal((await send(server.url + METADATA + path, { method: 'GET' })).status, 404);
  }
});

test('any loopback spelling is the same server, and metadata echoes it', async () => {
  const host = `localhost:${new URL(url).port}`;
  assert.equal((await whoami({ token }, { host })).status, 200);
  const challenge = challengeOf(await whoami({}, { host }));
  assert.equal(challenge.resource_metadata, `http://${host}${METADATA}/notes/mcp`);
  const reply = await send(`${server.url}${METADATA}/notes/mcp`, {
    method: 'GET',
    headers: { host },
  });
  const metadata = await reply.next();
  assert.equal(metadata.resource, `http://${host}/notes/mcp`);
  assert.deepEqual(metadata.authorization_servers, [server.url]);
});

test('a foreign Host is refused even with a valid token', async (t) => {
  proves(t, 'hosting:http:dns-rebinding');
  const { port } = new URL(url);
  for (const host of [`rebound.example:${port}`, `localhost.rebound.example:${port}`]) {
    const reply = await whoami({ token }, { host });
    assert.ok([403, 421].includes(reply.status), `${host}: ${reply.status}`);
    assert.equal(reply.headers['www-authenticate'], undefined);
  }
});

test('a foreign Origin is refused with or without a token, and touches no session', async (t) => {
  proves(t, 'hosting:http:dns-rebinding', 'transport:streamable-http:origin-validation');
  const client = await connect(url, { token });
  for (const origin of [
    'https://rebound.example',
    'http://localhost.rebound.example',
    'http://console.example',
    'https://console.example:8443',
    'https://console.example/path',
    'http://localhost@rebound.example',
    'null',
    '',
  ]) {
    const headers = { origin };
    for (const version of ERAS)
      assert.equal((await whoami({ token, version }, headers)).status, 403);
    assert.equal((await whoami({}, headers)).status, 403, origin);
    assert.equal((await client.send({ method: 'DELETE', headers })).status, 403);
    const opened = await new McpClient(url, { token }).initialize({ headers });
    assert.deepEqual([opened.status, opened.headers['mcp-session-id']], [403, undefined]);
  }
  assert.deepEqual(await client.result('ping'), {});
});

test('our origin, loopback and allowedOrigins are valid', async () => {
  const origins = [server.url, 'http://localhost:6274', 'https://[::1]', 'https://console.example'];
  for (const origin of origins) {
    assert.equal((await whoami({ token }, { origin })).status, 200, origin);
  }
});

test("the origin of a client's https redirect URI is valid for that client alone", async () => {
  const client = await registerClient(server, { redirect_uris: ['https://app.example/back'] });
  const { access_token: own } = await obtainTokens(server, { browser, client });
  const { access_token: other } = await obtainTokens(server, { browser });
  const origin = 'https://app.example';
  assert.equal((await whoami({ token: own }, { origin })).status, 200);
  assert.equal((await whoami({ token: own }, { origin: 'http://app.example' })).status, 403);
  assert.equal((await whoami({ token: other }, { origin })).status, 403);
  assert.equal((await whoami({ token }, { origin })).status, 403);

  await server.sql(`UPDATE tokens SET expires_at = datetime('now')
    WHERE kind = 'access' AND client_id = '${client.client_id}'`);
  assertInvalidToken(await whoami({ token: own }, { origin }), /expired/);
});

test('a preflight needs no token, and scripts can read challenges and session ids', async (t) => {
  proves(t, 'hosting:session:cors-expose');
  const asked = 'authorization, content-type, mcp-param-region';
  const preflight = await send(url, {
    method: 'OPTIONS',
    headers: {
      origin: 'https://app.example',
      'access-control-request-method': 'POST',
      'access-control-request-headers': asked,
    },
  });
  assert.equal(preflight.status, 204);
  assert.equal(preflight.headers['access-control-allow-headers'], asked);
  assert.match(preflight.headers['access-control-allow-methods'], /DELETE/);

  const headers = { origin: 'http://localhost:6274' };
  for (const options of [{ token }, {}]) {
    const reply = await new McpClient(url, options).initialize({ headers });
    assert.equal(reply.headers['access-control-allow-origin'], '*');
    assert.equal(reply.headers['access-control-allow-credentials'], undefined);
    assert.match(
      reply.headers['access-control-expose-headers'],
      /WWW-Authenticate.*Mcp-Session-Id/,
    );
  }
});

test('behind https, a page with no token gets the 401 that starts its login', async (t) => {
  const publicUrl = 'https://mcp.example';
  const proxied = await startPostern({ args: ['--public-url', publicUrl] });
  t.after(() => proxied.stop());
  const valid = await proxied.token('alice', 'notes');
  const host = 'mcp.example';
  const from = (origin, options) => whoami(options, { host, origin }, `${proxied.url}/mcp`);

  const challenged = await from('https://app.example');
  assert.equal(challenged.status, 401);
  assert.equal(challengeOf(challenged).resource_metadata, `${publicUrl}${METADATA}/mcp`);
  assert.equal((await from('null')).status, 403);
  assert.equal((await from('https://app.example', { token: valid })).status, 403);
  assert.equal((await from(publicUrl, { token: valid })).status, 200);

  const root = await send(proxied.url + METADATA, { method: 'GET', headers: { host } });
  assert.equal((await root.next()).resource, `${publicUrl}/mcp`);
});

test('a database that cannot answer is a 503, ends open streams, and then recovers', async () => {
  const client = await connect(url, { token });
  const stream = await client.get();
  await server.sql(`ALTER TABLE token_record RENAME TO away;
    UPDATE server_record SET access_epoch = access_epoch + 1`);
  for (const offered of [token, 'nonsense']) {
    const reply = await whoami({ token: offered });
    assert.deepEqual([reply.status, reply.headers['www-authenticate']], [503, undefined]);
    assert.ok(reply.headers['retry-after']);
  }
  assert.deepEqual(await stream.rest(), []);
  await server.sql('ALTER TABLE away RENAME TO token_record');
  assert.deepEqual(await client.result('ping'), {});
});
