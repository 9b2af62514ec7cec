// Client authentication, pre-registered clients, machine tokens, introspection and key rotation.
import assert from 'node:assert/strict';
import { createHmac, generateKeyPairSync } from 'node:crypto';
import { readdirSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, describe, test } from 'node:test';

import * as jose from 'jose';

import { Browser, REDIRECT_URI, obtainTokens, registerClient } from '../support/clients/login.mjs';
import {
  accepted,
  addClient,
  assertRefused,
  assertion,
  basic,
  gateStatus,
  post,
  refresh,
  register,
  send,
  signingKey,
} from '../support/clients/oauth.mjs';
import { scratch, startPostern } from '../support/postern.mjs';
import { proves } from '../support/proves.mjs';

const WIKI = 'https://wiki.example/mcp';
const config = {
  mcpServers: { notes: { builtin: 'notes' }, home: { command: 'true', args: ['${user}'] } },
  resources: { wiki: { url: WIKI } },
};
const server = await startPostern({ config });
after(() => server.stop());

const browser = new Browser();
const login = (options) => obtainTokens(server, { browser, ...options });
const machineToken = (fields, headers) =>
  post(server, '/token', { grant_type: 'client_credentials', ...fields }, headers);

/** Revoking an unknown token does nothing but authenticate the client. */
const authenticate = (fields, headers) =>
  post(server, '/revoke', { token: 'unknown', ...fields }, headers);

describe('a client secret', () => {
  test('works in the header or the body, whichever was registered', async (t) => {
    proves(t, 'client-auth:token-endpoint-auth-method');
    for (const method of ['client_secret_basic', 'client_secret_post']) {
      const client = await registerClient(server, { token_endpoint_auth_method: method });
      const { client_id, client_secret } = client;
      const { refresh_token } = await login({ client });
      const grant = { grant_type: 'refresh_token', refresh_token };
      const escaped = client_secret.replaceAll('_', '%5F');
      accepted(await post(server, '/token', grant, basic(client_id, client_secret)));
      accepted(await post(server, '/token', { ...grant, client_id }, basic(client_id, escaped)));
      accepted(await post(server, '/token', { ...grant, client_id, client_secret }));
    }
  });

  test('is refused when wrong, missing, doubled or not its own', async () => {
    const confidential = { token_endpoint_auth_method: 'client_secret_basic' };
    const { client_id, client_secret } = await registerClient(server, confidential);
    const other = await registerClient(server, confidential);
    const header = basic(client_id, client_secret);
    assertRefused(await authenticate({ client_id }), 401, 'invalid_client', /secret/);
    assertRefused(await authenticate({ client_secret }, header), 400, 'invalid_request');
    assertRefused(
      await authenticate({ client_id: other.client_id }, header),
      401,
      'invalid_client',
    );

    const inBody = await authenticate({ client_id, client_secret: other.client_secret });
    assertRefused(inBody, 401, 'invalid_client');
    assert.equal(inBody.headers.get('www-authenticate'), null);
    const headers = ['', `${client_secret}\0`, '%'].map((secret) => basic(client_id, secret));
    for (const wrong of [
      ...headers,
      { authorization: 'Basic !' },
      { authorization: 'Basic YQ==' },
    ]) {
      const reply = await authenticate({}, wrong);
      assertRefused(reply, 401, 'invalid_client');
      assert.match(reply.headers.get('www-authenticate'), /^Basic /);
    }
  });

  test('may be empty for a public client, but not made up', async () => {
    const { client_id } = await registerClient(server);
    accepted(await authenticate({ client_id, client_secret: '' }));
    accepted(await authenticate({}, basic(client_id, '')));
    assertRefused(await authenticate({ client_id, client_secret: 'x' }), 401, 'invalid_client');
  });
});

describe('private_key_jwt', async () => {
  const [ec, rsa] = [await signingKey('ES256'), await signingKey('RS256')];
  const withKeys = (...keys) => ({ token_endpoint_auth_method: 'private_key_jwt', jwks: { keys } });
  const { client_id: id } = await registerClient(server, withKeys(ec.jwk, rsa.jwk));
  const signed = (key, claims, header) => assertion(server, id, key, claims, header);
  const encode = (value) => Buffer.from(JSON.stringify(value)).toString('base64url');

  test('takes either algorithm, typed or not, with or without a kid', async () => {
    const types = [undefined, 'JWT', 'jwt', 'application/client-authentication+jwt'];
    for (const key of [ec, rsa]) {
      for (const typ of types) accepted(await authenticate(await signed(key, {}, { typ })));
      accepted(await authenticate(await signed(key, {}, { kid: undefined })));
    }
    for (const aud of [`${server.url}/token`, `${server.url}/revoke`, [server.url]]) {
      accepted(await authenticate(await signed(ec, { aud })));
    }
  });

  test('takes every algorithm that the metadata lists', async () => {
    const metadata = await fetch(`${server.url}/.well-known/oauth-authorization-server`);
    const names = (await metadata.json()).token_endpoint_auth_signing_alg_values_supported;
    const keys = await Promise.all(names.map((alg) => signingKey(alg)));
    const { client_id } = await registerClient(server, withKeys(...keys.map(({ jwk }) => jwk)));
    assert.ok(keys.length > 2);
    for (const key of keys) accepted(await authenticate(await assertion(server, client_id, key)));
  });

  test('checks every claim', async () => {
    const now = Math.floor(Date.now() / 1000);
    const refusals = [
      [{ aud: 'https://other.example' }, /aud/],
      [{ aud: [server.url, 'https://other.example'] }, /aud/],
      [{ aud: [] }, /aud/],
      [{ aud: undefined }, /aud/],
      [{ exp: now }, /expired/],
      [{ exp: undefined }, /no exp/],
      [{ exp: now + 86400 }, /too far/],
      [{ nbf: now + 600 }, /not valid yet/],
      [{ iat: now + 600 }, /not valid yet/],
      [{ iss: 'other' }, /iss/],
      [{ sub: undefined }, /sub/],
      [{ sub: 'other' }, /two different clients/],
      [{ jti: undefined }, /jti/],
    ];
    for (const [claims, cause] of refusals) {
      const reply = await authenticate({ client_id: id, ...(await signed(ec, claims)) });
      assertRefused(reply, 401, 'invalid_client', cause);
    }
    for (const header of [{ typ: 'at+jwt' }, { crit: ['b64'], b64: true }]) {
      assertRefused(await authenticate(await signed(ec, {}, header)), 401, 'invalid_client');
    }
  });

  test('pins the algorithm to the key, and needs a real signature', async () => {
    const fields = await signed(rsa);
    const [header, claims, signature] = fields.client_assertion.split('.');
    const pem = await jose.exportSPKI(rsa.publicKey);
    const symmetric = `${encode({ alg: 'HS256', kid: rsa.kid })}.${claims}`;
    const forgeries = [
      // OpenSSL ends a PEM with a line break, and jose does not.
      ...[pem, `${pem}\n`].map(
        (key) => `${symmetric}.${createHmac('sha256', key).update(symmetric).digest('base64url')}`,
      ),
      `${encode({ alg: 'none' })}.${claims}.`,
      `${encode({ alg: 'ES256', kid: rsa.kid })}.${claims}.${signature}`,
      `${encode({ alg: 'ES256', kid: ec.kid })}.${claims}.${'A'.repeat(86)}`,
      `${encode({ alg: 'ES256', kid: ec.kid })}.${claims}.AAAA`,
      `${header}.${claims}.`,
      `${header}.${claims}`,
      `${header}.${encode({ ...jose.decodeJwt(fields.client_assertion), jti: 'x' })}.${signature}`,
    ];
    for (const key of [ec, rsa]) {
      const stranger = await signingKey(key.alg, key.kid);
      for (const typ of ['JWT', 'client-authentication+jwt']) {
        forgeries.push((await signed(stranger, {}, { typ, jwk: stranger.jwk })).client_assertion);
      }
    }
    for (const client_assertion of forgeries) {
      assertRefused(await authenticate({ ...fields, client_assertion }), 401, 'invalid_client');
    }
    accepted(await authenticate(fields));
  });

  test('spends an assertion once, in a race and across a restart', async () => {
    const fields = await signed(ec);
    const replies = await Promise.all(Array.from({ length: 10 }, () => authenticate(fields)));
    assert.equal(replies.filter(({ status }) => status === 200).length, 1);
    await server.restart();
    assertRefused(await authenticate(fields), 401, 'invalid_client', /jti/);
  });

  test('is never downgraded, mixed with a secret or ignored', async () => {
    const fields = await signed(ec);
    assertRefused(await authenticate({ client_id: id }), 401, 'invalid_client', /private_key_jwt/);
    assertRefused(await authenticate({ ...fields, client_secret: 'x' }), 400, 'invalid_request');
    const untyped = { ...fields, client_assertion_type: undefined };
    assertRefused(await authenticate(untyped), 401, 'invalid_client');
    const { client_id } = await registerClient(server);
    assertRefused(
      await authenticate(await assertion(server, client_id, ec)),
      401,
      'invalid_client',
    );
  });

  test('weak, malformed, private and misused keys cannot be registered', async () => {
    const short = generateKeyPairSync('rsa', { modulusLength: 1024 }).publicKey;
    const keys = [
      short.export({ format: 'jwk' }),
      { ...rsa.jwk, e: 'AQ' },
      { ...rsa.jwk, n: '' },
      { ...rsa.jwk, alg: 'HS256' },
      { ...ec.jwk, y: ec.jwk.x },
      { ...ec.jwk, use: 'enc' },
      { ...ec.jwk, key_ops: ['encrypt'] },
      await jose.exportJWK(ec.privateKey),
    ];
    for (const key of keys) {
      const reply = await register(server, { redirect_uris: [REDIRECT_URI], ...withKeys(key) });
      assertRefused(reply, 400, 'invalid_client_metadata', /^jwks/);
    }
  });
});

describe('postern client', () => {
  test('adds confidential and public clients that log in without registering', async (t) => {
    proves(t, 'client-auth:pre-registration');
    for (const flags of [[], ['--public']]) {
      const client = await addClient(server, 'Team app', '--redirect-uri', REDIRECT_URI, ...flags);
      assert.equal('client_secret' in client, flags.length === 0);
      const tokens = await login({ client });
      accepted(await refresh(server, tokens, client));
      assertRefused(await machineToken(client), 400, 'unauthorized_client');
    }
  });

  test('lists clients without secrets, and removes one by its id or its only name', async () => {
    const client = await addClient(server, 'nightly', '--service', 'notes');
    const namesake = await registerClient(server, { client_name: 'nightly' });
    const { access_token } = accepted(await machineToken(client));
    const list = async () => JSON.parse(await server.admin(['client', 'list', '--json']));
    const row = (await list()).find(({ client_id }) => client_id === client.client_id);
    assert.deepEqual([row.name, row.kind, row.scope], ['nightly', 'preregistered', 'notes:read']);
    const table = await server.admin(['client', 'list']);
    assert.ok(table.includes(client.client_id) && !table.includes(client.client_secret));

    await server.admin(['client', 'remove', 'nightly']);
    assert.equal(await gateStatus(server, access_token), 401);
    assert.equal((await server.command(['client', 'remove', 'nightly'])).status, 1);
    await server.admin(['client', 'remove', namesake.client_id]);
    assert.ok(!(await list()).some(({ name }) => name === 'nightly'));
    assert.match((await server.command(['client', 'remove', 'Team app'])).stderr, /2 clients/);
  });

  test('refuses flags that make no sense', async () => {
    const refusals = [
      [['x', '--public', '--service', 'notes'], /--public/],
      [['x', '--scope', 'notes:read'], /--service/],
      [['x', '--service', 'nothing'], /nothing/, 1],
      [['x', '--service', 'notes', '--scope', 'wiki:read'], /wiki:read/],
      [['x', '--redirect-uri', REDIRECT_URI, '--redirect-uri', 'http://a.example/'], /a\.example/],
      [['x', '--service', 'notes', '--jwks', join(scratch(), 'absent')], /absent/],
      [['x\u202e', '--service', 'notes'], /name/],
    ];
    for (const [args, cause, expected = 2] of refusals) {
      const { status, stderr } = await server.command(['client', 'add', ...args]);
      assert.equal(status, expected, stderr);
      assert.match(stderr, cause);
    }
  });
});

describe('client_credentials', () => {
  test('gives a token with no user and no refresh token, under one grant', async (t) => {
    proves(t, 'client-auth:client-credentials');
    const client = await addClient(
      server,
      'writer',
      '--service',
      'notes',
      '--scope',
      'notes:write',
    );
    const tokens = accepted(await machineToken(client));
    assert.deepEqual([tokens.scope, tokens.refresh_token], ['notes:read notes:write', undefined]);
    assert.equal(jose.decodeJwt(tokens.access_token).sub, `client:${client.client_id}`);
    assert.equal(await gateStatus(server, tokens.access_token), 200);
    assert.equal(
      accepted(await machineToken({ ...client, scope: 'notes:read' })).scope,
      'notes:read',
    );
    const grants = await server.sql(
      `SELECT user FROM grants WHERE client_id = '${client.client_id}'`,
    );
    assert.deepEqual(grants, [{ user: null }]);
  });

  test('follows its service to another URL, but not to another unnamed backend', async (t) => {
    const [first, second] = ['a', 'b'].map((word) => ['--', 'true', word]);
    const own = await startPostern({ args: first });
    t.after(() => own.stop());
    const client = await addClient(own, 'nightly', '--service', 'mcp');
    const ask = () => post(own, '/token', { grant_type: 'client_credentials', ...client });
    accepted(await ask());

    own.args = second;
    await own.restart();
    assertRefused(await ask(), 400, 'unauthorized_client', /another command/);
    const token = await own.token('alice', 'mcp');
    const described = accepted(await post(own, '/introspect', { ...client, token }));
    assert.deepEqual(described, { active: false });

    own.args = ['--public-url', own.url.replace('127.0.0.1', 'localhost'), ...first];
    await own.restart();
    assert.match(jose.decodeJwt(accepted(await ask()).access_token).aud, /localhost/);
  });

  test('stays within the service and the scopes that were given', async () => {
    const client = await addClient(server, 'reader', '--service', 'notes');
    const ask = (fields) => machineToken({ ...client, ...fields });
    assertRefused(await ask({ scope: 'notes:write' }), 400, 'invalid_scope');
    assertRefused(await ask({ scope: 'wiki:read' }), 400, 'invalid_scope');
    assertRefused(await ask({ resource: WIKI }), 400, 'invalid_target');
    assertRefused(await ask({ client_secret: undefined }), 401, 'invalid_client');
    assert.equal(accepted(await ask({ scope: 'notes:read notes:write' })).scope, 'notes:read');
    const homeless = await addClient(server, 'homeless', '--service', 'home');
    assertRefused(await machineToken(homeless), 400, 'unauthorized_client', /needs a user/);
  });
});

describe('introspection', async () => {
  const wiki = await addClient(server, 'wiki server', '--service', 'wiki');
  const introspect = (token, caller = wiki) => post(server, '/introspect', { ...caller, token });
  const isActive = async (token) => {
    const body = accepted(await introspect(token));
    if (!body.active) assert.deepEqual(body, { active: false });
    return body.active;
  };

  test("describes its own service's access and personal tokens, and no others", async () => {
    const tokens = await login({ resource: WIKI });
    const { iss, aud, sub, client_id, scope, exp } = jose.decodeJwt(tokens.access_token);
    assert.deepEqual(accepted(await introspect(tokens.access_token)), {
      ...{ active: true, token_type: 'Bearer', username: 'alice' },
      ...{ iss, aud, sub, client_id, scope, exp },
    });
    assert.ok(await isActive(await server.token('alice', 'wiki')));
    for (const token of [(await login()).access_token, tokens.refresh_token, 'unknown']) {
      assert.ok(!(await isActive(token)));
    }
    assert.equal(await gateStatus(server, tokens.access_token), 401);
  });

  test('answers only an authenticated resource server', async () => {
    const secretive = await registerClient(server, { token_endpoint_auth_method: undefined });
    const { access_token } = await login({ client: secretive, resource: WIKI });
    const callers = [
      {},
      { client_id: wiki.client_id },
      { client_id: secretive.client_id, client_secret: secretive.client_secret },
      { client_id: (await registerClient(server)).client_id },
      await addClient(server, 'no service', '--redirect-uri', REDIRECT_URI),
    ];
    for (const caller of callers) {
      assertRefused(await introspect(access_token, caller), 401, 'invalid_client');
    }
    assertRefused(await introspect(undefined), 400, 'invalid_request');
  });

  test('sees expiry, revocation and a narrower policy at once', async () => {
    const endings = ["UPDATE tokens SET expires_at = datetime('now')", 'DELETE FROM grants'];
    for (const ending of endings) {
      const { access_token } = await login({ resource: WIKI });
      await server.sql(`${ending} WHERE service = 'wiki'`);
      assert.ok(!(await isActive(access_token)));
    }
    const { access_token } = await login({ resource: WIKI, scope: 'wiki:write' });
    const narrow = async (settings) => {
      server.writeConfig({ ...config, resources: { wiki: { url: WIKI, ...settings } } });
      await server.restart();
      return accepted(await introspect(access_token));
    };
    assert.equal((await narrow({ scopeAllow: { 'wiki:write': ['bob'] } })).scope, 'wiki:read');
    assert.deepEqual(await narrow({ allow: ['bob'] }), { active: false });
  });
});

describe('postern key', () => {
  const directory = join(server.data, 'keys');
  const published = async () => accepted(await send(`${server.url}/jwks.json`));
  const publishedIds = async () => (await published()).keys.map(({ kid }) => kid);
  const keyOf = ({ access_token }) => jose.decodeProtectedHeader(access_token).kid;
  const verify = async ({ access_token }) =>
    jose.jwtVerify(access_token, jose.createLocalJWKSet(await published()));
  const listed = async () =>
    JSON.parse(await server.admin(['key', 'list', '--json'])).map(({ kid, state }) => [kid, state]);

  test('the key is a private file, and only its public half is served', async () => {
    const [key, ...others] = (await published()).keys;
    assert.deepEqual([Object.keys(key).sort().join(), others], ['alg,crv,kid,kty,use,x,y', []]);
    assert.equal(key.kid, await jose.calculateJwkThumbprint(key));
    if (server.database) return;
    const modes = readdirSync(directory).map(
      (name) => statSync(join(directory, name)).mode & 0o777,
    );
    assert.deepEqual(modes, [0o600]);
  });

  test('rotation overlaps, with no restart and no one logged out', async () => {
    const before = await login();
    const kid = await server.admin(['key', 'rotate']);
    const later = accepted(await refresh(server, before));
    assert.equal(keyOf(later), kid);
    assert.deepEqual(await publishedIds(), [kid, keyOf(before)]);
    assert.deepEqual(await listed(), [
      [kid, 'signing'],
      [keyOf(before), 'published'],
    ]);
    for (const tokens of [before, later]) {
      await verify(tokens);
      assert.equal(await gateStatus(server, tokens.access_token), 200);
    }
    const [{ needed_until }] = await server.sql(
      `SELECT needed_until FROM signing_key_record WHERE key_id = '${keyOf(before)}'`,
    );
    assert.equal(needed_until, jose.decodeJwt(before.access_token).exp);

    await server.sql('UPDATE signing_key_record SET needed_until = unixepoch()');
    assert.deepEqual(await publishedIds(), [kid]);
    const next = await server.admin(['key', 'rotate']);
    assert.deepEqual(await listed(), [
      [next, 'signing'],
      [kid, 'published'],
    ]);
  });

  test('--now drops the old keys and their tokens, and clients refresh', async () => {
    const before = await login();
    await login({ client: await registerClient(server, { grant_types: ['authorization_code'] }) });
    const kid = await server.admin(['key', 'rotate', '--now']);
    const empty = 'SELECT id FROM grants WHERE id NOT IN (SELECT grant_id FROM token_record)';
    assert.deepEqual(await server.sql(empty), []);
    const kept = server.database ? await server.sql('SELECT 1 FROM sealed_key_record') : readdirSync(directory);
    assert.deepEqual([await publishedIds(), kept.length], [[kid], 1]);
    assert.equal(await gateStatus(server, before.access_token), 401);
    await assert.rejects(verify(before));
    await verify(accepted(await refresh(server, before)));
  });

  test('a token signed just as its key is dropped is not issued, and nothing is spent', async () => {
    const tokens = await login();
    await server.sql('UPDATE signing_key_record SET dropped = 1');
    assertRefused(await refresh(server, tokens), 503, 'temporarily_unavailable');
    await server.admin(['key', 'rotate']);
    await verify(accepted(await refresh(server, tokens)));
  });

  test('a damaged key file is named, and the server signs on', { skip: Boolean(server.database) }, async () => {
    const damaged = join(directory, '9999999999.pem');
    writeFileSync(damaged, 'not a key');
    await verify(await login());
    await server.waitFor('stderr', /9999999999\.pem is not a P-256 private key/);
    const { status, stderr } = await server.command(['key', 'list']);
    assert.deepEqual([status, stderr.includes(damaged)], [1, true]);
    rmSync(damaged);
  });
});
