// DPoP (RFC 9449) at the token endpoint and at the gate.
import assert from 'node:assert/strict';
import { generateKeyPairSync, sign } from 'node:crypto';
import { globalAgent, request as httpRequest } from 'node:http';
import { test } from 'node:test';

import * as jose from 'jose';

import { callWithKey, callWithProof, dpopKey, hashOf, now, postWithKey, proof } from '../support/clients/dpop.mjs';
import { Browser, authorizationRequest, obtainCode, obtainTokens, registerClient } from '../support/clients/login.mjs';
import { McpClient, PER_REQUEST, connect } from '../support/clients/mcp.mjs';
import { accepted, addClient, assertRefused, assertion, discover, post, register, send } from '../support/clients/oauth.mjs';
import { startWithFaults } from '../support/faults.mjs';
import { holdWriteLock } from '../support/limits.mjs';
import { eventually } from '../support/process.mjs';
import { proves } from '../support/proves.mjs';

const WIKI = 'https://wiki.example.com/mcp';
const config = {
  mcpServers: { notes: { builtin: 'notes' }, strict: { builtin: 'notes', requireDpop: true } },
  resources: { wiki: { url: WIKI, allow: ['*'], requireDpop: true } },
};
const server = await startWithFaults(test, { config, users: { alice: {}, bob: {} } });
const [notes, strict] = server.urls;
const tokenUrl = `${server.url}/token`;
const browser = new Browser();
const [key, otherKey] = [await dpopKey(), await dpopKey()];
const client = await registerClient(server);
const robot = await addClient(server, 'robot', '--service', 'notes');
const asRobot = { grant_type: 'client_credentials', client_id: robot.client_id, client_secret: robot.client_secret };

const requestToken = (fields, ...rest) => postWithKey(server, '/token', fields, ...rest);

async function logIn(withKey, { as = client, ...options } = {}) {
  const code = await obtainCode(server, as, { browser, ...options });
  return accepted(await requestToken({ ...code, client_secret: as.client_secret }, withKey));
}

function refresh({ refresh_token }, withKey, { client_id, client_secret } = client) {
  return requestToken({ grant_type: 'refresh_token', refresh_token, client_id, client_secret }, withKey);
}

async function reload(changes) {
  server.writeConfig({ ...config, ...changes });
  await server.admin(['reload']);
}

async function reconfigure(t, changes) {
  t.after(() => reload());
  await reload(changes);
}

function assertChallenged(reply, error, description) {
  assertRefused(reply, 401, error, description);
  const start = `^DPoP error="${error}", resource_metadata="[^"]+", scope="[^"]+", algs="RS256 ES256 `;
  assert.match(reply.headers['www-authenticate'], new RegExp(start));
}

const encode = (value) => Buffer.from(JSON.stringify(value)).toString('base64url');

/** Headers that no endpoint may accept, each with its reason. `base` has claims that `url` needs. */
async function* spoiledProofs(url, base) {
  const make = (claims, header, signer = key) => proof(signer, url, { ...base, ...claims }, header);
  const [header, claims] = (await make()).split('.');
  const weak = generateKeyPairSync('rsa', { modulusLength: 1024 });
  const weakPart = `${encode({ typ: 'dpop+jwt', alg: 'RS256', jwk: weak.publicKey.export({ format: 'jwk' }) })}.${claims}`;

  yield ['', /exactly one/];
  yield [`${await make()}, ${await make()}`, /exactly one/];
  yield ['not.a.jwt', /not a signed JWT/];
  yield [await make({ padding: 'x'.repeat(8192) }), /longer than/];
  yield [await make({}, { typ: 'JWT' }), /typ/];
  yield [await make({}, { typ: undefined }), /typ/];
  yield [await make({}, { crit: ['unknown'], unknown: 1 }), /crit/];
  yield [`${encode({ typ: 'dpop+jwt', alg: 'none', jwk: key.jwk })}.${claims}.`, /its alg/];
  yield [await make({}, { alg: 'HS256' }, { ...key, privateKey: Buffer.alloc(32) }), /its alg/];
  yield [await make({}, { jwk: undefined }), /jwk is missing/];
  yield [await make({}, { jwk: { ...key.jwk, crv: 'P-384' } }), /no key for its alg/];
  yield [await make({}, { jwk: { ...key.jwk, y: undefined } }), /incomplete/];
  yield [await make({}, { jwk: await jose.exportJWK(key.privateKey) }), /private key/];
  yield [await make({}, { jwk: key.jwk }, otherKey), /signature is wrong/];
  yield [`${header}.${claims}.`, /signature is wrong/];
  for (const jti of [undefined, '', 7]) yield [await make({ jti }), /no jti/];
  for (const htm of [undefined, 'GET', 'post']) yield [await make({ htm }), /htm must be POST/];
  const { host, pathname } = new URL(url);
  const targets = [undefined, pathname, strict, `${url}/more`, `${server.url}/revoke`, `https://${host}${pathname}`];
  targets.push(`http://example.com${pathname}`, `http://127.0.0.1:1${pathname}`, `http://me@${host}${pathname}`);
  for (const htu of targets) yield [await make({ htu }), /htu must be http/];
  for (const iat of [undefined, String(now())]) yield [await make({ iat }), /no iat/];
  for (const iat of [now() - 121, -1e300]) yield [await make({ iat }), /too old/];
  for (const iat of [now() + 100, 1e300]) yield [await make({ iat }), /in the future/];
  yield [await make({ nbf: now() + 100 }), /in the future/];
  yield [await make({ exp: now() - 1 }), /expired/];
  if (url === tokenUrl) yield [`${weakPart}.${sign('sha256', Buffer.from(weakPart), weak.privateKey).toString('base64url')}`, /2048/];
}

test('both kinds of metadata name the algorithms, and scripts can read a nonce', async (t) => {
  proves(t, 'postern:dpop:metadata');
  const algorithms = (await discover(server)).dpop_signing_alg_values_supported;
  assert.ok(algorithms.includes('ES256') && !algorithms.some((name) => /^(none|HS)/.test(name)));
  for (const [name, required] of [['notes', undefined], ['strict', true]]) {
    const metadata = accepted(await send(`${server.url}/.well-known/oauth-protected-resource/${name}/mcp`));
    assert.deepEqual(metadata.dpop_signing_alg_values_supported, algorithms);
    assert.equal(metadata.dpop_bound_access_tokens_required, required);
  }
  const headers = { origin: 'http://localhost:1', 'access-control-request-method': 'POST', 'access-control-request-headers': 'dpop' };
  for (const url of [tokenUrl, `${server.url}/par`, notes]) {
    const preflight = await send(url, { method: 'OPTIONS', headers });
    assert.equal(preflight.headers.get('access-control-allow-headers'), 'dpop');
    const reply = await send(url, { method: 'POST', headers });
    assert.match(reply.headers.get('access-control-expose-headers'), /WWW-Authenticate.*DPoP-Nonce/);
  }
});

test('a bound token names its key in the JWT, introspection, views, lists and audit log', async (t) => {
  proves(t, 'postern:dpop:binding', 'postern:dpop:introspection');
  const own = await dpopKey();
  const tokens = await logIn(own);
  assert.equal(tokens.token_type, 'DPoP');
  assert.deepEqual(jose.decodeJwt(tokens.access_token).cnf, { jkt: own.jkt });
  const introspect = async ({ access_token }) => {
    const { token_type, cnf } = accepted(await post(server, '/introspect', { ...asRobot, token: access_token }));
    return [token_type, cnf];
  };
  assert.deepEqual(await introspect(tokens), ['DPoP', { jkt: own.jkt }]);
  assert.deepEqual(await introspect(await logIn()), ['Bearer', undefined]);

  const bound = `WHERE dpop_jkt = '${own.jkt}'`;
  assert.deepEqual(await server.sql(`SELECT kind FROM tokens ${bound}`), [{ kind: 'access' }, { kind: 'refresh' }]);
  assert.deepEqual(await server.sql(`SELECT user FROM grants ${bound}`), [{ user: 'alice' }]);
  await assert.rejects(server.sql(`UPDATE tokens SET dpop_jkt = NULL ${bound}`), /only tokens.expires_at/);
  const listed = JSON.parse(await server.admin(['token', 'list', '--json']));
  assert.equal(listed.filter(({ dpop_jkt }) => dpop_jkt === own.jkt).length, 2);
  const rows = await server.sql(`SELECT event FROM audit WHERE instr(detail, 'DPoP key ${own.jkt}') > 0`);
  assert.deepEqual(rows, [{ event: 'token.issued' }]);

  accepted(await callWithKey(notes, tokens.access_token, own));
  await server.sql(`DELETE FROM grants ${bound}`);
  assertChallenged(await callWithKey(notes, tokens.access_token, own), 'invalid_token', /revoked/);
});

test('each family of algorithms binds a machine token', async () => {
  for (const alg of ['RS256', 'PS256', 'ES384', 'ES512', 'EdDSA', 'Ed25519']) {
    const own = await dpopKey(alg);
    const { access_token } = accepted(await requestToken(asRobot, own));
    assert.equal(jose.decodeJwt(access_token).cnf.jkt, own.jkt);
    accepted(await callWithKey(notes, access_token, own));
  }
  assert.equal(accepted(await requestToken(asRobot)).token_type, 'Bearer');
});

test('the token endpoint refuses a spoiled proof, and the code stays good', async (t) => {
  proves(t, 'postern:dpop:checks');
  const code = await obtainCode(server, client, { browser });
  for await (const [dpop, reason] of spoiledProofs(tokenUrl)) {
    assertRefused(await post(server, '/token', code, { dpop }), 400, 'invalid_dpop_proof', reason);
  }
  accepted(await requestToken(code, key));
});

test('the gate refuses a spoiled proof, and audits it', async (t) => {
  proves(t, 'postern:dpop:checks', 'postern:dpop:resource');
  const token = (await logIn(key)).access_token;
  const ath = hashOf(token);
  const two = [await proof(key, notes, { ath }), await proof(key, notes, { ath })];
  const spoiled = [[undefined, /exactly one/], [two, /exactly one/], ...(await Array.fromAsync(spoiledProofs(notes, { ath })))];
  for (const wrong of [undefined, hashOf('another')]) spoiled.push([await proof(key, notes, { ath: wrong }), /its ath/]);
  for (const [dpop, reason] of spoiled) {
    assertChallenged(await callWithProof(notes, token, dpop), 'invalid_dpop_proof', reason);
  }
  assertChallenged(await callWithKey(notes, token, otherKey), 'invalid_token', /another DPoP key/);
  const audited = "SELECT 1 FROM audit WHERE event = 'access.refused' AND user = 'alice' AND detail LIKE '%signature is wrong'";
  await eventually(async () => (await server.sql(audited)).length === 2);
});

test('a proof may spell its target in any equivalent way, from a clock that is a little off', async () => {
  const token = (await logIn(key)).access_token;
  const targets = [`${notes}?a=1#b`, notes.replace('http', 'HTTP'), `${server.url}/x/../%6Eotes/./mcp`];
  for (const claims of [...targets.map((htu) => ({ htu })), { iat: now() - 60.5 }, { iat: now() + 55 }, { nonce: 'unasked' }]) {
    accepted(await callWithKey(notes, token, key, claims));
  }
  accepted(await callWithKey(`${notes}/`, token, key));
  accepted(await callWithKey(notes.replace('127.0.0.1', 'localhost'), token, key));
  accepted(await callWithProof(notes, token, await proof(key, notes, { ath: hashOf(token) }), 'dpop'));
});

test('a bound token is no bearer token, nor the reverse', async (t) => {
  proves(t, 'postern:dpop:no-downgrade');
  const token = (await logIn(key)).access_token;
  for (const dpop of [undefined, await proof(key, notes, { ath: hashOf(token) })]) {
    const reply = await callWithProof(notes, token, dpop, 'Bearer');
    assertRefused(reply, 401, 'invalid_token', /send it as DPoP/);
    assert.match(reply.headers['www-authenticate'], /^Bearer error="invalid_token", .*, DPoP algs="/);
  }
  for (const unbound of [(await logIn()).access_token, await server.token('alice', 'notes')]) {
    assertChallenged(await callWithKey(notes, unbound, key), 'invalid_token', /bound to no key/);
  }
});

test('a proof works once, even at the same moment, for another grant or after a crash', async (t) => {
  proves(t, 'postern:dpop:replay');
  const token = (await logIn(key)).access_token;
  const forGate = await proof(key, notes, { ath: hashOf(token), jti: 'mine', iat: now() + 50 });
  const replies = await Promise.all([1, 2, 3, 4].map(() => callWithProof(notes, token, forGate)));
  assert.deepEqual(replies.map(({ status }) => status).sort(), [200, 401, 401, 401]);
  accepted(await requestToken(asRobot, otherKey, { jti: 'mine' }));

  const [refused, used] = [await proof(key, tokenUrl), await proof(key, tokenUrl)];
  assertRefused(await post(server, '/token', { ...asRobot, resource: WIKI }, { dpop: refused }), 400, 'invalid_target');
  accepted(await post(server, '/token', asRobot, { dpop: used }));
  const code = await obtainCode(server, client, { browser });
  await server.kill();
  await server.restart();

  assertChallenged(await callWithProof(notes, token, forGate), 'invalid_dpop_proof', /used before/);
  for (const dpop of [used, refused]) {
    assertRefused(await post(server, '/token', code, { dpop }), 400, 'invalid_dpop_proof', /used before/);
  }
  accepted(await callWithKey(notes, token, key));
  accepted(await requestToken(code, key));
});

test('a public client refreshes only with its key, in the grace period too', async (t) => {
  proves(t, 'postern:dpop:refresh');
  const first = await logIn(key);
  const assertNeedsKey = async (tokens) => {
    for (const wrong of [otherKey, undefined]) assertRefused(await refresh(tokens, wrong), 400, 'invalid_grant', /DPoP proof/);
  };
  await assertNeedsKey(first);
  const second = accepted(await refresh(first, key));
  await assertNeedsKey(first);
  await assertNeedsKey(second);
  const again = accepted(await refresh(first, key));
  assert.deepEqual([again.token_type, again.refresh_token], ['DPoP', second.refresh_token]);
  accepted(await callWithKey(notes, again.access_token, key));
});

test('a confidential client may change its key, but not drop it', async () => {
  const as = await registerClient(server, { token_endpoint_auth_method: 'client_secret_post' });
  const first = await logIn(key, { as });
  assertRefused(await refresh(first, undefined, as), 400, 'invalid_grant', /DPoP proof/);
  const second = accepted(await refresh(first, otherKey, as));
  accepted(await callWithKey(notes, second.access_token, otherKey));
  accepted(await callWithKey(notes, first.access_token, key));
});

test('a refresh binds a bearer grant, and a thief who does that is found out', async () => {
  const first = await logIn();
  const stolen = accepted(await refresh(first, otherKey));
  assertRefused(await refresh(stolen), 400, 'invalid_grant', /DPoP proof/);
  accepted(await callWithKey(notes, stolen.access_token, otherKey));
  assertRefused(await refresh(first), 400, 'invalid_grant', /now revoked/);
  assert.equal((await callWithKey(notes, stolen.access_token, otherKey)).status, 401);
});

test('a rotated bearer token binds no grant, even in its grace period', async () => {
  const first = await logIn();
  const current = accepted(await refresh(first));
  assertRefused(await refresh(first, otherKey), 400, 'invalid_grant', /now revoked/);
  assertRefused(await refresh(current, otherKey), 400, 'invalid_grant', /revoked/);
});

test('a code with dpop_jkt is redeemed only with that key', async (t) => {
  proves(t, 'postern:dpop:code-binding');
  const code = await obtainCode(server, client, { browser, dpop_jkt: key.jkt });
  for (const wrong of [otherKey, undefined]) assertRefused(await requestToken(code, wrong), 400, 'invalid_grant', /dpop_jkt/);
  accepted(await requestToken(code, key));
  const { location } = await browser.open(authorizationRequest(server, client, { dpop_jkt: 'short' }).url);
  assert.match(location.searchParams.get('error_description'), /dpop_jkt must be/);
});

test('a client with dpop_bound_access_tokens gets no bearer token', async (t) => {
  proves(t, 'postern:dpop:client-metadata');
  const always = await registerClient(server, { dpop_bound_access_tokens: true });
  assert.equal(always.dpop_bound_access_tokens, true);
  const code = await obtainCode(server, always, { browser });
  assertRefused(await requestToken(code), 400, 'invalid_dpop_proof', /missing/);
  accepted(await requestToken(code, key));
  assertRefused(await register(server, { ...always, dpop_bound_access_tokens: 'true' }), 400, 'invalid_client_metadata', /true or false/);
});

test('requireDpop refuses bearer and personal tokens, and leaves stdio alone', async () => {
  const anonymous = await new McpClient(strict).request('tools/list');
  assert.match(anonymous.headers['www-authenticate'], /^DPoP resource_metadata="[^"]+", scope="strict:read", algs="[^"]+"$/);
  const personal = await server.command(['token', 'create', '--user', 'alice', '--service', 'strict']);
  assert.match(personal.stderr, /refused while "strict" has "requireDpop"/);
  for (const token of [personal.stdout.trim(), (await logIn(undefined, { resource: strict })).access_token]) {
    assertChallenged(await callWithProof(strict, token, undefined, 'Bearer'), 'invalid_token', /only access tokens that are bound/);
  }
  accepted(await callWithKey(strict, (await logIn(key, { resource: strict })).access_token, key));

  const account = await browser.visit(`${server.url}/account`);
  assert.deepEqual(account.inputs.filter(({ name }) => name === 'service').map(({ value }) => value), ['notes']);
  const input = `${JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'ping' })}\n`;
  assert.match(await server.admin(['stdio', 'strict', '--user', 'alice', '--config', server.configFile], { input }), /"result"/);
});

test('a resource with requireDpop gets no bearer token, and is told that none is active', async () => {
  const code = await obtainCode(server, client, { browser, resource: WIKI });
  assertRefused(await requestToken(code), 400, 'invalid_dpop_proof', /resource requires one/);
  const { client_id, client_secret } = await addClient(server, 'wiki', '--service', 'wiki');
  const isActive = async (token) => accepted(await post(server, '/introspect', { client_id, client_secret, token })).active;
  assert.equal(await isActive(accepted(await requestToken(code, key)).access_token), true);
  assert.equal(await isActive(await server.token('alice', 'wiki')), false);
});

test('turning requireDpop on ends the streams of bearer tokens alone', async (t) => {
  const bearer = await connect(notes, { token: (await logIn()).access_token });
  const bearerStream = await bearer.get();
  const token = (await logIn(key, { scope: 'notes:write' })).access_token;
  const bound = new McpClient(notes, { version: PER_REQUEST });
  const signed = async () => ({ headers: { authorization: `DPoP ${token}`, dpop: await proof(key, notes, { ath: hashOf(token) }) } });
  const listening = await bound.request('subscriptions/listen', { notifications: { resourcesListChanged: true } }, await signed());
  t.after(() => listening.close());
  await listening.next();

  await reconfigure(t, { mcpServers: { ...config.mcpServers, notes: { builtin: 'notes', requireDpop: true } } });
  await bearerStream.rest();
  await (await bound.call('notes_write', { title: 'new', text: '' }, await signed())).result();
  assert.equal((await listening.next()).method, 'notifications/resources/list_changed');
});

test('a step-up is asked for in the DPoP scheme', async () => {
  const token = (await logIn(key)).access_token;
  const headers = { authorization: `DPoP ${token}`, dpop: await proof(key, notes, { ath: hashOf(token) }) };
  const reply = await new McpClient(notes).call('notes_write', { title: 'a', text: 'b' }, { headers });
  assert.equal(reply.status, 403);
  assert.match(reply.headers['www-authenticate'], /^DPoP error="insufficient_scope", .*scope="notes:read notes:write"/);
});

test('one user at the limit of proofs is refused, forgets none and costs another nothing', async (t) => {
  await reconfigure(t, { limits: { proofsPerUser: 3 } });
  const filler = await addClient(server, 'filler', '--service', 'notes');
  const asFiller = { ...asRobot, client_id: filler.client_id, client_secret: filler.client_secret };
  const token = accepted(await requestToken(asFiller, key)).access_token;
  const ath = hashOf(token);
  for (let i = 0; i < 4; i++) {
    const forged = await proof(otherKey, notes, { ath }, { jwk: key.jwk });
    assert.equal((await callWithProof(notes, token, forged)).status, 401);
    assert.equal((await refresh({ refresh_token: 'unknown' }, key)).status, 400);
  }
  const first = await proof(key, notes, { ath });
  accepted(await callWithProof(notes, token, first));
  accepted(await callWithKey(notes, token, key));

  const full = await callWithKey(notes, token, key);
  assertRefused(full, 429, 'temporarily_unavailable', /limits.proofsPerUser/);
  assert.ok(full.headers['retry-after']);
  assertRefused(await requestToken(asFiller, key), 503, 'temporarily_unavailable', /limits.proofsPerUser/);
  assert.equal((await callWithProof(notes, token, first)).status, 401);
  const bobs = await logIn(key, { browser: new Browser({ user: 'bob' }) });
  accepted(await callWithKey(notes, bobs.access_token, key));
});

test('while a proof cannot be recorded its call waits or fails, and bearer calls go on', async (t) => {
  const token = (await logIn(key)).access_token;
  const bearer = (await obtainTokens(server, { client, browser })).access_token;
  const release = await holdWriteLock(t, server);

  // One caller leaves after its body, and one in the middle of it.
  for (const length of [2, 3]) {
    const dpop = await proof(key, notes, { ath: hashOf(token) });
    const headers = { authorization: `DPoP ${token}`, dpop, 'content-type': 'application/json', 'content-length': length };
    const leaving = httpRequest(notes, { method: 'POST', headers, agent: false }).on('error', () => {});
    await new Promise((resolve) => leaving.write('{}', resolve));
    accepted(await callWithProof(notes, bearer, undefined, 'Bearer'));
    leaving.destroy();
  }
  const waiting = callWithKey(notes, token, key);
  accepted(await callWithProof(notes, bearer, undefined, 'Bearer'));
  await release();
  accepted(await waiting);

  if (server.database) {
    await server.sql('ALTER TABLE spent_record ADD CONSTRAINT no_room CHECK (false) NOT VALID');
    t.after(() => server.sql('ALTER TABLE spent_record DROP CONSTRAINT no_room'));
  } else {
    t.after(() => server.injectFaults());
    server.injectFaults({ write: 'ENOSPC' });
  }
  assertRefused(await callWithKey(notes, token, key), 503, 'temporarily_unavailable');
  accepted(await callWithProof(notes, bearer, undefined, 'Bearer'));
});

// This test moves the clock, so it comes last.
test('dpop.nonce demands a recent nonce everywhere, before anything is spent', async (t) => {
  proves(t, 'postern:dpop:nonce');
  const signer = await registerClient(server, { token_endpoint_auth_method: 'private_key_jwt', jwks: { keys: [otherKey.jwk] } });
  const fields = { ...(await obtainCode(server, signer, { browser })), ...(await assertion(server, signer.client_id, otherKey)) };
  await reconfigure(t, { dpop: { nonce: true } });
  assert.equal((await requestToken(asRobot)).headers.get('dpop-nonce'), null);

  const asked = await requestToken(fields, key);
  assertRefused(asked, 400, 'use_dpop_nonce');
  const nonce = asked.headers.get('dpop-nonce');
  assertRefused(await requestToken(fields, key, { nonce: 'made-up' }), 400, 'use_dpop_nonce');
  const token = accepted(await requestToken(fields, key, { nonce })).access_token;
  for (const wrong of [undefined, 'made-up']) {
    const reply = await callWithKey(notes, token, key, { nonce: wrong });
    assertChallenged(reply, 'use_dpop_nonce');
    accepted(await callWithKey(notes, token, key, { nonce: reply.headers['dpop-nonce'] }));
  }

  const { headers } = await callWithKey(notes, token, key);
  const wait = (seconds) => {
    globalAgent.destroy(); // the server would close its idle connections under the next request
    server.advanceClock(seconds);
  };
  wait(290);
  accepted(await callWithKey(notes, token, key, { nonce: headers['dpop-nonce'], iat: now() + 290 }));
  wait(310);
  const stale = await callWithKey(notes, token, key, { nonce, iat: now() + 600 });
  assertChallenged(stale, 'use_dpop_nonce');
  const fresh = await callWithKey(notes, token, key, { nonce: stale.headers['dpop-nonce'], iat: now() + 600 });
  assert.deepEqual([fresh.status, fresh.headers['dpop-nonce']?.length], [200, 43]);
  assert.deepEqual(await server.sql("SELECT detail FROM audit WHERE detail LIKE '%nonce%'"), []);
  await eventually(async () => (await server.sql(`SELECT 1 FROM spent_record WHERE expires_at < ${now() + 200}`)).length === 0);
});
