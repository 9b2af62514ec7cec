// The code and refresh grants, revocation, and what survives a restart.
import assert from 'node:assert/strict';
import { after, describe, test } from 'node:test';

import { decodeJwt, decodeProtectedHeader } from 'jose';

import { Browser, obtainCode, obtainTokens, registerClient } from '../support/clients/login.mjs';
import {
  FORM,
  accepted,
  assertRefused,
  gateStatus,
  post,
  refresh,
  send,
} from '../support/clients/oauth.mjs';
import { startPostern } from '../support/postern.mjs';
import { proves } from '../support/proves.mjs';

const mcpServers = { notes: { builtin: 'notes' }, diary: { builtin: 'notes' } };
const server = await startPostern({ config: { mcpServers } });
after(() => server.stop());

const [notes, diary] = server.urls;
const browser = new Browser();
const client = await registerClient(server);
const newCode = (options) => obtainCode(server, client, { browser, ...options });
const login = (options) => obtainTokens(server, { browser, ...options });
const token = (fields) => post(server, '/token', fields);
const fifty = (action) => Promise.all(Array.from({ length: 50 }, action));
const altered = (text, at) =>
  text.slice(0, at) + (text[at] === 'A' ? 'B' : 'A') + text.slice(at + 1);

const endGrace = () => server.sql('UPDATE token_record SET used_at_ms = used_at_ms - 60000');
const auditOf = ({ client_id }, event) =>
  server.sql(`SELECT * FROM audit WHERE client_id = '${client_id}' AND event = '${event}'`);

describe('the authorization code grant', () => {
  test('yields an RFC 9068 token for one service, in a reply that is never cached', async (t) => {
    proves(t, 'hosting:auth:as:token-cache-headers', 'client-auth:resource-parameter');
    const reply = await token({ ...(await newCode({ scope: 'notes:write' })), resource: notes });
    const { access_token, refresh_token, ...rest } = accepted(reply);
    const scope = 'notes:read notes:write';
    assert.deepEqual(rest, { token_type: 'Bearer', expires_in: 3600, scope });
    assert.ok(refresh_token);

    const { typ, alg } = decodeProtectedHeader(access_token);
    assert.deepEqual([typ, alg], ['at+jwt', 'ES256']);
    const [{ id: sub }] = await server.sql('SELECT id FROM users');
    const { iat, exp, jti, ...claims } = decodeJwt(access_token);
    assert.deepEqual(claims, {
      iss: server.url,
      aud: notes,
      sub,
      client_id: client.client_id,
      scope,
    });
    assert.deepEqual([exp - iat, typeof jti], [3600, 'string']);
    assert.equal(await gateStatus(server, access_token, notes), 200);
    assert.equal(await gateStatus(server, access_token, diary), 401);

    for (const { headers } of [reply, await token({})]) {
      assert.equal(headers.get('cache-control'), 'no-store');
      assert.equal(headers.get('pragma'), 'no-cache');
    }
  });

  test('a refused redemption names its cause and does not burn the code', async (t) => {
    proves(t, 'hosting:auth:as:verifier-mismatch', 'hosting:auth:as:redirect-uri-binding');
    const code = await newCode();
    const other = await registerClient(server);
    const refusals = [
      [{ code_verifier: 'x'.repeat(43) }, 400, 'invalid_grant', /code_verifier/],
      [{ code_verifier: undefined }, 400, 'invalid_request', /code_verifier/],
      [{ code_verifier: '' }, 400, 'invalid_request', /code_verifier/],
      [{ client_id: other.client_id }, 400, 'invalid_grant', /another client/],
      [{ client_id: 'unknown' }, 401, 'invalid_client', /register/],
      [{ client_id: undefined }, 401, 'invalid_client', /client_id/],
      [{ redirect_uri: 'http://127.0.0.1:10/callback' }, 400, 'invalid_grant', /redirect_uri/],
      [{ resource: diary }, 400, 'invalid_target'],
      [{ resource: [notes, diary] }, 400, 'invalid_target'],
      [{ resource: 'https://other.example/notes/mcp' }, 400, 'invalid_target'],
      [{ resource: `${notes}#part` }, 400, 'invalid_target'],
      [{ code: altered(code.code, 20) }, 400, 'invalid_grant'],
      [{ code: undefined }, 400, 'invalid_request', /code/],
      [{ code: [code.code, code.code] }, 400, 'invalid_request', /repeated/],
      [{ grant_type: undefined }, 400, 'invalid_request', /grant_type/],
      [{ grant_type: 'password', client_id: undefined }, 400, 'unsupported_grant_type'],
    ];
    for (const [fields, ...refusal] of refusals) {
      assertRefused(await token({ ...code, ...fields }), ...refusal);
    }
    accepted(await token(code));
    assert.match((await auditOf(other, 'token.refused'))[0].detail, /another client/);
  });

  test('a malformed body is invalid_request', async () => {
    const code = await newCode();
    const form = new URLSearchParams(code).toString();
    const bodies = [
      [FORM, `${form}&x=%zz`],
      [FORM, `${form}&x=%00`],
      [FORM, `${form}&x=%ff`],
      [FORM, ''],
      [`${FORM}; charset=utf-16`, form],
      ['text/plain', form],
      ['application/json', JSON.stringify(code)],
    ];
    for (const [type, body] of bodies) {
      const options = { method: 'POST', headers: { 'content-type': type }, body };
      assertRefused(await send(`${server.url}/token?${form}`, options), 400, 'invalid_request');
    }
    assert.equal((await fetch(`${server.url}/token?${form}`)).status, 405);
    accepted(await token(code));
  });

  test('a form may be labelled ISO-8859-1, as Java libraries label it', async () => {
    const headers = { 'content-type': `${FORM}; charset=ISO-8859-1` };
    accepted(await post(server, '/token', await newCode(), headers));
  });

  test('the resource may be spelled another way, or be left to the grant', async () => {
    const loud = diary.replace('http://127.0.0.1', 'HTTP://LOCALHOST');
    for (const resource of [`${diary}/`, loud, `${server.url}/`, [diary, diary], undefined]) {
      const code = { ...(await newCode({ resource: diary })), redirect_uri: undefined };
      assert.equal(decodeJwt(accepted(await token({ ...code, resource })).access_token).aud, diary);
    }
  });

  test('a replay revokes what the code produced, but only with the right verifier', async (t) => {
    proves(t, 'hosting:auth:as:code-single-use');
    const bystander = await login({ client });
    const code = await newCode();
    const tokens = { ...accepted(await token(code)), client };
    await server.sql('UPDATE code_record SET expires_at = unixepoch() - 1');
    await newCode();

    assertRefused(await token({ ...code, code_verifier: 'x'.repeat(43) }), 400, 'invalid_grant');
    assert.equal(await gateStatus(server, tokens.access_token), 200);
    assertRefused(await token(code), 400, 'invalid_grant', /revoked/);
    assert.equal(await gateStatus(server, tokens.access_token), 401);
    assertRefused(await refresh(server, tokens), 400, 'invalid_grant');
    assert.equal(await gateStatus(server, bystander.access_token), 200);
  });

  test('a code lives 60 seconds', async () => {
    const code = await newCode();
    const latest = 'WHERE rowid = (SELECT max(rowid) FROM code_record)';
    const [{ life }] = await server.sql(
      `SELECT expires_at - unixepoch() AS life FROM code_record ${latest}`,
    );
    assert.ok(life > 45 && life <= 60, `${life}`);
    await server.sql(`UPDATE code_record SET expires_at = unixepoch() ${latest}`);
    assertRefused(await token(code), 400, 'invalid_grant', /has expired$/);
  });

  test('fifty parallel redemptions give one success', async () => {
    const code = await newCode();
    const failures = (await fifty(() => token(code))).filter(({ status }) => status !== 200);
    assert.equal(failures.length, 49);
    for (const reply of failures) assertRefused(reply, 400, 'invalid_grant');
  });

  test('a pending code dies with a password change, a disabling or a removal', async () => {
    await server.addUser('bob');
    const changes = [
      "UPDATE users SET disabled = 1 WHERE name = 'bob'; UPDATE users SET disabled = 0",
      `UPDATE user_record SET password_hash =
         (SELECT password_hash FROM user_record WHERE name = 'alice') WHERE name = 'bob'`,
      "DELETE FROM users WHERE name = 'bob'",
    ];
    for (const change of changes) {
      const [bobs, alices] = [await obtainCode(server, client, { user: 'bob' }), await newCode()];
      await server.sql(change);
      assertRefused(await token(bobs), 400, 'invalid_grant');
      accepted(await token(alices));
    }
  });
});

describe('the refresh token grant', () => {
  test('rotates, and leaves older access tokens alive', async (t) => {
    proves(t, 'client-auth:refresh:transparent');
    const first = await login();
    const second = accepted(await refresh(server, first, { resource: notes }));
    assert.notEqual(second.refresh_token, first.refresh_token);
    assert.notEqual(second.access_token, first.access_token);
    assert.equal(await gateStatus(server, first.access_token), 200);
    assert.equal(await gateStatus(server, second.access_token), 200);
  });

  test('fifty parallel refreshes give one successor and no logout', async () => {
    const tokens = await login();
    const replies = (await fifty(() => refresh(server, tokens))).map((reply) => accepted(reply));
    assert.equal(new Set(replies.map(({ refresh_token }) => refresh_token)).size, 1);
    for (const { access_token } of replies)
      assert.equal(await gateStatus(server, access_token), 200);
    assert.equal((await auditOf(tokens.client, 'token.refreshed')).length, 1);
    assert.equal((await auditOf(tokens.client, 'token.refreshed_in_grace')).length, 49);
    await endGrace();
    accepted(await refresh(server, { ...tokens, ...replies[0] }));
  });

  test('within its grace, a token several rotations old yields the current one', async () => {
    const first = await login();
    let current = first;
    for (let i = 0; i < 4; i++) current = { ...first, ...accepted(await refresh(server, current)) };
    assert.equal(accepted(await refresh(server, first)).refresh_token, current.refresh_token);
  });

  test('late reuse revokes that grant alone, however often it is retried', async () => {
    const stale = await login();
    const sibling = await login({ client: stale.client });
    const current = { ...stale, ...accepted(await refresh(server, stale)) };
    await endGrace();
    for (const reply of await fifty(() => refresh(server, stale))) {
      assertRefused(reply, 400, 'invalid_grant');
    }
    assertRefused(await refresh(server, current), 400, 'invalid_grant');
    assert.equal(await gateStatus(server, current.access_token), 401);
    const revocations = await auditOf(stale.client, 'grant.revoked');
    assert.deepEqual(
      revocations.map(({ user }) => user),
      ['alice'],
    );
    assert.match(revocations[0].detail, /refresh token was reused/);
    accepted(await refresh(server, sibling));
    await login({ client: stale.client });
  });

  test('retired tokens do not pile up, yet the oldest is still known for reuse', async () => {
    const first = await login();
    let current = first;
    for (let i = 0; i < 5; i++) {
      current = { ...first, ...accepted(await refresh(server, current)) };
      await endGrace();
    }
    const rows = await server.sql(`SELECT t.id FROM token_record t JOIN grants g ON g.id = grant_id
      WHERE kind = 'refresh' AND client_id = '${first.client.client_id}'`);
    assert.equal(rows.length, 2);
    assertRefused(await refresh(server, first), 400, 'invalid_grant', /now revoked/);
    assert.equal(await gateStatus(server, current.access_token), 401);
  });

  test('a refused refresh spends nothing and revokes nothing', async () => {
    const tokens = await login();
    const { refresh_token: good } = tokens;
    const refusals = [
      [{ refresh_token: altered(good, 20) }, 'invalid_grant'],
      [{ refresh_token: altered(good, 60) }, 'invalid_grant'],
      [{ refresh_token: altered(good, good.length - 5) }, 'invalid_grant'],
      [{ refresh_token: tokens.access_token }, 'invalid_grant'],
      [{ refresh_token: undefined }, 'invalid_request'],
      [{ client_id: client.client_id }, 'invalid_grant'],
      [{ resource: diary }, 'invalid_target'],
      [{ scope: 'notes:write' }, 'invalid_scope'],
      [{ scope: 'diary:read' }, 'invalid_scope'],
    ];
    for (const [fields, error] of refusals) {
      assertRefused(await refresh(server, tokens, fields), 400, error);
    }
    assert.equal(await gateStatus(server, good), 401);
    await endGrace();
    accepted(await refresh(server, tokens));
  });

  test('needs no client_id of a public client, but all credentials of another', async () => {
    const unnamed = (tokens) => refresh(server, tokens, { client_id: undefined });
    const tokens = await login();
    const { access_token } = accepted(await unnamed(tokens));
    assert.equal(decodeJwt(access_token).client_id, tokens.client.client_id);
    assertRefused(await unnamed({ ...tokens, refresh_token: 'unknown' }), 400, 'invalid_grant');
    await server.sql(
      `UPDATE clients SET disabled = 1 WHERE client_id = '${tokens.client.client_id}'`,
    );
    assertRefused(await unnamed(tokens), 401, 'invalid_client', /disabled/);

    const method = { token_endpoint_auth_method: 'client_secret_post' };
    const confidential = await login({ client: await registerClient(server, method) });
    assertRefused(await unnamed(confidential), 401, 'invalid_client', /secret/);
    const code = { ...(await newCode()), client_id: undefined };
    assertRefused(await token(code), 401, 'invalid_client');
  });

  test('scope can narrow one access token, and never widens a grant', async () => {
    const scopeAfter = async (tokens, scope) =>
      Object.assign(tokens, accepted(await refresh(server, tokens, { scope }))).scope;
    const writer = await login({ scope: 'notes:write' });
    assert.equal(await scopeAfter(writer, 'notes:read'), 'notes:read');
    assert.equal(await scopeAfter(writer, 'offline_access openid'), 'notes:read notes:write');
    const reader = await login();
    assert.equal(await scopeAfter(reader, 'notes:read notes:write'), 'notes:read');
    assert.equal(decodeJwt(reader.access_token).scope, 'notes:read');
  });

  test('an expired token is refused, and its access token lives on', async () => {
    const tokens = await login();
    await server.sql(`UPDATE tokens SET expires_at = datetime('now')
      WHERE kind = 'refresh' AND client_id = '${tokens.client.client_id}'`);
    assertRefused(await refresh(server, tokens), 400, 'invalid_grant', /expired/);
    assert.equal(await gateStatus(server, tokens.access_token), 200);
  });

  test('a disabled user or client cannot refresh until enabled again', async () => {
    await server.addUser('carol');
    const tokens = await obtainTokens(server, { user: 'carol' });
    await server.sql("UPDATE users SET disabled = 1 WHERE name = 'carol'");
    assertRefused(await refresh(server, tokens), 400, 'invalid_grant');
    await server.sql(`UPDATE users SET disabled = 0;
      UPDATE clients SET disabled = 1 WHERE client_id = '${tokens.client.client_id}'`);
    assertRefused(await refresh(server, tokens), 401, 'invalid_client');
    await server.sql('UPDATE clients SET disabled = 0');
    accepted(await refresh(server, tokens));
  });

  test('a client that did not ask for the grant type gets no refresh token', async () => {
    const plain = await registerClient(server, { grant_types: ['authorization_code'] });
    const tokens = await login({ client: plain, scope: 'notes:read offline_access' });
    assert.deepEqual([tokens.scope, tokens.refresh_token], ['notes:read', undefined]);
  });
});

describe('revocation', () => {
  const revoke = ({ client_id }, token, hint) =>
    post(server, '/revoke', { client_id, token, token_type_hint: hint });

  test('of an access token ends it alone, whatever the hint', async () => {
    const tokens = await login();
    accepted(await revoke(tokens.client, tokens.access_token, 'refresh_token'));
    assert.equal(await gateStatus(server, tokens.access_token), 401);
    accepted(await refresh(server, tokens));
  });

  test("of a grant's only token leaves no grant behind", async () => {
    const once = await registerClient(server, { grant_types: ['authorization_code'] });
    accepted(await revoke(once, (await login({ client: once })).access_token));
    const grants = `SELECT id FROM grants WHERE client_id = '${once.client_id}'`;
    assert.deepEqual(await server.sql(grants), []);
  });

  test('of a refresh token, even a retired one, ends the grant', async () => {
    const first = await login();
    const second = { ...first, ...accepted(await refresh(server, first)) };
    accepted(await revoke(first.client, first.refresh_token, 'nonsense'));
    assert.equal(await gateStatus(server, second.access_token), 401);
    assertRefused(await refresh(server, second), 400, 'invalid_grant');
    assert.equal((await auditOf(first.client, 'grant.revoked')).length, 1);
  });

  test("succeeds for an unknown token, and spares another's", async () => {
    const tokens = await login();
    const personal = await server.token('alice', 'notes');
    accepted(await revoke(client, 'unknown'));
    assertRefused(await revoke(client), 400, 'invalid_request');
    assertRefused(await revoke({}, tokens.access_token), 401, 'invalid_client');
    for (const foreign of [tokens.access_token, tokens.refresh_token, personal]) {
      assertRefused(await revoke(client, foreign), 400, 'invalid_grant');
    }
    assert.equal(await gateStatus(server, tokens.access_token), 200);
    assert.equal(await gateStatus(server, personal), 200);
  });
});

describe('a restart', () => {
  test('after SIGKILL keeps clients, codes, tokens, grace, revocations and the key', async () => {
    const first = await login();
    const second = accepted(await refresh(server, first));
    const revoked = await login({ client });
    accepted(
      await post(server, '/revoke', { client_id: client.client_id, token: revoked.refresh_token }),
    );
    const code = await newCode();
    const keys = (await send(`${server.url}/jwks.json`)).body;
    await server.kill();
    await server.start(new URL(server.url).host);

    assert.deepEqual((await send(`${server.url}/jwks.json`)).body, keys);
    assert.equal(await gateStatus(server, second.access_token), 200);
    assert.equal(await gateStatus(server, revoked.access_token), 401);
    assert.equal(accepted(await refresh(server, first)).refresh_token, second.refresh_token);
    accepted(await token(code));
  });

  test('with a narrower policy narrows or refuses what was granted before', async () => {
    const writer = await login({ scope: 'notes:write' });
    const code = await newCode({ scope: 'notes:write' });
    const diarist = await login({ resource: diary });
    const narrow = { builtin: 'notes', scopeAllow: { 'notes:write': ['carol'] } };
    server.writeConfig({
      mcpServers: { notes: narrow, diary: { builtin: 'notes', allow: ['carol'] } },
    });
    await server.restart();
    assert.equal(accepted(await refresh(server, writer)).scope, 'notes:read');
    assert.equal(accepted(await token(code)).scope, 'notes:read');
    assertRefused(await refresh(server, diarist), 400, 'invalid_grant', /policy/);

    server.writeConfig({
      mcpServers: { ...mcpServers, diary: { builtin: 'notes', path: '/moved' } },
    });
    await server.restart();
    assertRefused(await refresh(server, diarist), 400, 'invalid_grant', /no longer served/);
  });
});

test('no secret reaches the data directory or the log', async () => {
  const own = await registerClient(server, { token_endpoint_auth_method: 'client_secret_post' });
  const { client_secret, registration_access_token } = own;
  const code = await obtainCode(server, own, { browser });
  const { access_token, refresh_token } = accepted(await token({ ...code, client_secret }));
  await token({ ...code, client_id: client_secret });
  await server.stop();

  const kept = await server.storedBytes();
  assert.ok(kept.includes(own.client_id));
  const secrets = [
    client_secret,
    registration_access_token,
    code.code,
    access_token,
    refresh_token,
  ];
  for (const secret of secrets) assert.ok(!(kept + server.stderr).includes(secret.slice(-22)));
});
