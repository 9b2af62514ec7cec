// Single sign-on against a scripted provider: the protocol, its settings and every refusal.
import assert from 'node:assert/strict';
import { readFileSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';

import { makeCertificate, startHttpsHost } from '../support/servers/https-host.mjs';
import { Browser, authorizationRequest, registerClient } from '../support/clients/login.mjs';
import {
  CLIENT_ID,
  CLIENT_SECRET,
  ScriptedProvider,
  pressProviderButton,
  signingKey,
} from '../support/servers/openid.mjs';
import { PASSWORD, run, scratch } from '../support/postern.mjs';
import {
  admitted,
  assertRefused,
  client,
  configuration,
  configure,
  isSignedIn,
  leave,
  provider,
  publish,
  reload,
  server,
  signIn,
} from '../support/sso.mjs';

const DISCOVERY = '/.well-known/openid-configuration';
const now = () => Math.floor(Date.now() / 1000);

test('start-up asks the provider nothing, and its documents are fetched once', async () => {
  assert.deepEqual(provider.requests, []);
  const [first, second] = [await signIn(), await signIn()];
  assert.ok((await isSignedIn(first.browser)) && (await isSignedIn(second.browser)));
  assert.deepEqual([DISCOVERY, '/keys', '/userinfo'].map(provider.count), [1, 1, 2]);
  for (const name of ['state', 'nonce', 'code_challenge']) {
    assert.notEqual(first.asked.get(name), second.asked.get(name));
  }
  assert.deepEqual(
    ['tenant', 'code_challenge_method', 'prompt', 'max_age'].map((name) => first.asked.get(name)),
    ['1', 'S256', null, null],
  );
});

test('a bad ID token or response signs nobody in, and the page says why', async (t) => {
  const users = await server.sql('SELECT name FROM users');
  const [{ kid }] = provider.keys;
  const cases = {
    'wrong nonce': [{ claims: { nonce: 'other' } }, /nonce/],
    'no nonce': [{ claims: { nonce: undefined } }, /nonce/],
    'wrong audience': [{ claims: { aud: 'other' } }, /its aud/],
    'second audience, no azp': [{ claims: { aud: [CLIENT_ID, 'other'] } }, /its aud/],
    "second audience's azp": [{ claims: { aud: [CLIENT_ID, 'other'], azp: 'other' } }, /its aud/],
    'our azp alone': [{ claims: { aud: ['other'], azp: CLIENT_ID } }, /its aud/],
    'wrong azp': [{ claims: { azp: 'other' } }, /azp/],
    'wrong issuer': [{ claims: { iss: `${provider.url}/` } }, /its iss/],
    "Google's issuer": [{ claims: { iss: 'accounts.google.com' } }, /its iss/],
    expired: [{ claims: { exp: now() - 1 } }, /expired/],
    'no expiry': [{ claims: { exp: undefined } }, /no exp/],
    'no iat': [{ claims: { iat: undefined } }, /no iat/],
    'from the future': [{ claims: { iat: now() + 3600 } }, /not valid yet/],
    'empty subject': [{ claims: { sub: '' } }, /its sub/],
    'numeric subject': [{ claims: { sub: 7 } }, /its sub/],
    'long subject': [{ claims: { sub: 's'.repeat(256) } }, /its sub/],
    unsigned: [{ header: { alg: 'none' } }, /its alg/],
    'HMAC with the public key': [{ header: { alg: 'HS256' } }, /its alg/],
    "another key type's algorithm": [{ header: { alg: 'RS256' } }, /signature is wrong/],
    'an access token': [{ header: { typ: 'at+jwt' } }, /its typ/],
    'unpublished key': [{ key: signingKey() }, /none of its issuer's keys/],
    'forged key id': [{ key: signingKey('ES256', kid) }, /signature is wrong/],
    'no JWT': [{ token: [200, { id_token: 'x' }] }, /not a signed JWT/],
    'wrong iss parameter': [{ response: { iss: 'https://other.example' } }, /as its iss/],
    'promised iss missing': [{ response: { iss: undefined } }, /as its iss/],
    'repeated iss': [{ response: { iss: [provider.url, 'x'] } }, /repeats/],
    'no code': [{ response: { code: undefined } }, /no code/],
    'an error beside a code': [{ response: { error: '<b>denied' } }, /answered <b>denied/],
    'no ID token': [{ token: [200, {}] }, /sent no ID token/, 502],
    'refused secret': [
      { token: [401, { error: 'invalid_client', error_description: CLIENT_SECRET }] },
      /invalid_client; check sso.clientId/,
      502,
    ],
    'UserInfo of another': [{ userinfo: [200, { sub: 'x', groups: ['root'] }] }, /another/, 502],
    'UserInfo down': [{ userinfo: [500, {}] }, /HTTP 500/, 502],
  };
  for (const [name, [script, reason, status = 403]] of Object.entries(cases)) {
    await t.test(name, () => assertRefused(script, status, reason));
  }
  assert.deepEqual(await server.sql('SELECT name FROM users'), users);
  await leave(new Browser()); // a write, after which the queued audit rows are in
  const failures = await server.sql("SELECT 1 FROM audit WHERE event = 'signin.failed'");
  assert.equal(failures.length, Object.keys(cases).length);
});

test('a callback works once, for a while, and only in the browser that began it', async () => {
  const [browser, other] = [new Browser(), new Browser()];
  const claims = { sub: 'known' };
  const callback = provider.approve((await leave(browser)).location, { claims });
  const late = provider.approve((await leave(other)).location, { claims });
  const redeemed = provider.count('/token');
  for (const stranger of [other, new Browser()]) {
    assert.equal((await stranger.send(callback)).status, 400);
    assert.equal(await isSignedIn(stranger), false);
  }
  const racing = await Promise.all([1, 2, 3].map(() => browser.send(callback)));
  assert.deepEqual(racing.map(({ status }) => status).sort(), [303, 400, 400]);
  await server.sql('UPDATE sso_attempt_record SET expires_at = unixepoch()');
  assert.equal((await other.send(late)).status, 400);
  assert.equal(provider.count('/token'), redeemed + 1);
});

test("one browser's code is of no use with another's state", async () => {
  const stolen = provider.approve((await leave(new Browser())).location);
  const response = { code: stolen.searchParams.get('code') };
  await assertRefused({ response }, 502, /invalid_grant/);
});

test('a sign-in begins only from our own form, and returns only to this server', async () => {
  const browser = new Browser();
  const form = await browser.open(`${server.url}/login`);
  assert.equal((await pressProviderButton(new Browser(), form)).status, 403);
  const { location } = await pressProviderButton(browser, form, { next: '//other.example/' });
  const back = await browser.send(provider.approve(location, { claims: { sub: 'known' } }));
  assert.equal(back.headers.location, '/');
});

test('another spelling of loopback moves to the public URL, where the cookie must be', async () => {
  const browser = new Browser({ headers: { host: `localhost:${new URL(server.url).port}` } });
  assert.equal((await leave(browser)).location.href, `${server.url}/login?next=%2F`);
});

test("one address's flood of sign-ins is bounded, and spares other addresses", async () => {
  await server.sql(`DELETE FROM sso_attempt_record;
    INSERT INTO sso_attempt_record (hash, network, next, signed_in_after_ms, expires_at)
    SELECT randomblob(32), CASE WHEN value <= 3 THEN 'other' ELSE '127.0.0.1' END, '/', 0, unixepoch() + 60
    FROM generate_series(1, 300) AS value`);
  const census = 'SELECT count(*) AS n FROM sso_attempt_record GROUP BY network = \'other\' ORDER BY n DESC';
  await leave(new Browser());
  assert.deepEqual(await server.sql(census), [{ n: 128 }, { n: 3 }]);
  await server.sql("UPDATE sso_attempt_record SET network = id WHERE network != 'other'");
  await server.sql(`INSERT INTO sso_attempt_record
    (hash, network, next, signed_in_after_ms, expires_at)
    SELECT randomblob(32), value, '/', 0, unixepoch() + 90 FROM generate_series(1, 5000) AS value`);
  await admitted();
  assert.deepEqual(await server.sql(census), [{ n: 4096 }]);
});

test("the provider's silent approval gives a client no code", async () => {
  const { page } = await signIn({ url: authorizationRequest(server, client).url });
  assert.deepEqual([page.url.pathname, page.location], ['/consent', undefined]);
  assert.deepEqual(page.ticked, ['notes:read']);
  assert.deepEqual(await server.sql('SELECT 1 FROM code_record'), []);
});

test('prompt=login and max_age reach the provider, whose auth_time must meet them', async () => {
  for (const [parameters, sent, fresh, stale] of [
    [{ prompt: 'login' }, ['0', 'login'], 0, 120],
    [{ max_age: 600 }, ['600', null], 500, 700],
  ]) {
    const { url } = authorizationRequest(server, client, parameters);
    const { page, asked } = await signIn({ url, claims: { auth_time: now() - fresh } });
    assert.deepEqual([asked.get('max_age'), asked.get('prompt')], sent);
    assert.deepEqual(page.ticked, ['notes:read']);
    await assertRefused({ url, claims: { auth_time: now() - stale } }, 403, /auth_time/);
  }
});

test('with no auth_time the request goes on, and nothing says that it was met', async () => {
  const app = await registerClient(server, { redirect_uris: ['https://app.example/callback'] });
  const claims = { sub: 'timeless', preferred_username: 'timeless' };
  const { browser: another } = await signIn();
  for (const parameters of [{ prompt: 'login' }, { max_age: 600 }]) {
    const { url } = authorizationRequest(server, app, parameters);
    const { browser, page } = await signIn({ url, claims });
    assert.match(page.text, /asked for a recent sign-in.*could not be confirmed/);
    assert.equal((await another.open(page.url)).asksPassword, true);
    const { location } = await browser.submit(page, { decision: 'allow', scope: page.ticked });
    assert.ok(location.searchParams.get('code'));
    const later = authorizationRequest(server, app, { max_age: 3600 });
    assert.equal((await browser.open(later.url)).asksPassword, true);
  }
  const rows = await server.sql(`SELECT detail LIKE '%sent no auth_time' AS says FROM audit
    WHERE user = 'timeless' AND event = 'signin.succeeded'`);
  assert.deepEqual(rows, [{ says: 1 }, { says: 1 }]);
});

test("reloading a failure says the same, and keeps the app's request", async () => {
  const { url } = authorizationRequest(server, client);
  for (const script of [
    { response: { error: 'access_denied' } },
    { token: [500, {}] },
    { claims: { email: 'x@other.example' } },
  ]) {
    const { browser, page, callback } = await signIn({ url, ...script });
    const again = await browser.open(callback);
    assert.match(page.text, /an administrator/);
    assert.deepEqual([again.status, again.text], [page.status, page.text]);
    assert.equal((await new Browser().open(callback)).hidden.next, '/');
    const { location } = await pressProviderButton(browser, again);
    const consent = await browser.open(provider.approve(location, { claims: { sub: 'known' } }));
    assert.deepEqual(consent.ticked, ['notes:read']);
  }
});

test("a sign-in that took too long keeps the app's request", async () => {
  const browser = new Browser();
  const { location } = await leave(browser, authorizationRequest(server, client).url);
  await server.sql('UPDATE sso_attempt_record SET expires_at = unixepoch() - 60');
  await leave(new Browser());
  const page = await browser.open(provider.approve(location, { claims: { sub: 'known' } }));
  assert.match(page.text, /took too long/);
  assert.match(page.hidden.next, /^\/consent\?pending=/);
});

test('tokenEndpointAuthMethod outranks the metadata', async (t) => {
  for (const [chosen, listed, expected] of [
    ['client_secret_post', 'client_secret_basic', [CLIENT_SECRET, false]],
    ['client_secret_basic', 'client_secret_post', [null, true]],
  ]) {
    await publish(t, { token_endpoint_auth_methods_supported: [listed] });
    await configure(t, { tokenEndpointAuthMethod: chosen });
    assert.ok(await admitted());
    const { form, authorization } = provider.requests.findLast(({ path }) => path === '/token');
    assert.deepEqual([form.get('client_secret'), Boolean(authorization)], expected);
  }
});

test('a session is as old as the authentication at the provider', async () => {
  const { url } = authorizationRequest(server, client, { max_age: 600 });
  for (const [auth_time, passes] of [
    [now() - 60, true],
    [now() - 900, false],
    [undefined, false],
  ]) {
    const { browser } = await signIn({ claims: { auth_time } });
    assert.equal((await browser.open(url)).asksPassword, !passes);
  }
});

test('someone signed in who signs in again is asked for an account', async () => {
  const { browser } = await signIn();
  assert.equal((await leave(browser)).location.searchParams.get('prompt'), 'login');
});

test('a new key is fetched when it first signs, and the old one then stops', async () => {
  const [old] = provider.keys;
  const fetches = provider.count('/keys');
  provider.keys = [signingKey('RS256')];
  assert.ok((await admitted()) && (await admitted()));
  assert.equal(provider.count('/keys'), fetches + 1);
  await assertRefused({ key: old }, 403, /none of its issuer's keys/);
  provider.keys = [signingKey('ES256', provider.keys[0].kid)];
  assert.ok(await admitted());
});

test('an account follows issuer and subject, never a name or an email', async (t) => {
  const claims = { sub: 'one', preferred_username: 'alice', email: 'alice@example.com' };
  assert.deepEqual(await admitted({ claims }), { name: 'alice-2', admin: 0, groups: 'all' });
  assert.equal((await admitted({ claims: { ...claims, sub: 'One' } })).name, 'alice-3');
  const renamed = { sub: 'one', email: 'b@example.com' };
  assert.equal((await admitted({ claims: renamed })).name, 'alice-2');

  const second = await new ScriptedProvider().start();
  t.after(second.close);
  const browser = new Browser();
  const begunBefore = provider.approve((await leave(browser)).location, { claims });
  await configure(t, { issuer: second.url });
  assert.equal((await browser.send(begunBefore)).status, 400);
  const script = { claims: { ...claims, email_verified: true } };
  await browser.open(second.approve((await leave(browser)).location, script));
  const accounts = await server.sql("SELECT user FROM identities WHERE subject = 'one' ORDER BY 1");
  assert.deepEqual(accounts, [{ user: 'alice-2' }, { user: 'alice-4' }]);
});

test('a session ends with the trust in the provider that began it', async (t) => {
  const { browser } = await signIn({ claims: { groups: ['root'] } });
  assert.equal(await isSignedIn(browser), true);
  await configure(t, { issuer: `${provider.url}/another-realm` });
  assert.equal(await isSignedIn(browser), false);
});

test('switching a way in off refuses it and suspends its sessions', async (t) => {
  const byPassword = new Browser();
  await byPassword.visit(`${server.url}/login`);
  const { browser: byProvider } = await signIn();
  const signedIn = () => Promise.all([byPassword, byProvider].map(isSignedIn));
  const form = await byPassword.open(`${server.url}/login?next=/`);

  await configure(t, { passwords: false });
  assert.deepEqual(await signedIn(), [false, true]);
  const refusal = await byPassword.submit(form, { username: 'alice', password: PASSWORD });
  assert.deepEqual([refusal.status, refusal.asksPassword], [403, false]);

  await reload({ ...configuration(), sso: undefined });
  assert.deepEqual(await signedIn(), [true, false]);
  assert.equal((await pressProviderButton(byPassword, form)).status, 404);
  assert.equal((await byPassword.send(`${server.url}/sso/callback?state=x`)).status, 404);
});

test('metadata of another issuer, or with an unsafe endpoint, is not used', async (t) => {
  for (const [metadata, reason] of [
    [{ issuer: `${provider.url}/other` }, /for the issuer/],
    [{ issuer: undefined }, /for the issuer/],
    [{ token_endpoint: 'http://provider.invalid/token' }, /not https/],
    [{ authorization_endpoint: 'javascript://x/' }, /not https/],
    [{ jwks_uri: undefined }, /missing/],
  ]) {
    await publish(t, metadata);
    const page = await leave(new Browser());
    assert.equal(page.status, 502);
    assert.match(page.text, reason);
  }
});

test('an https provider on a private address needs only a trusted certificate', async (t) => {
  const certificate = await makeCertificate();
  const host = await startHttpsHost(certificate);
  t.after(() => host.stop());
  const metadata = await (await fetch(provider.url + DISCOVERY)).json();
  host.serve(host.url + DISCOVERY, `\ufeff${JSON.stringify({ ...metadata, issuer: host.url })}`);
  await configure(t, { issuer: host.url });
  assert.match((await leave(new Browser())).text, /certificate/);
  await reload(configuration({ issuer: host.url, caFile: certificate.file }));
  assert.ok(await admitted({ claims: { iss: host.url }, response: { iss: host.url } }));
});

test('a provider that is down leaves passwords working', async (t) => {
  await configure(t, { issuer: `${provider.url}/absent` });
  const browser = new Browser();
  const page = await leave(browser);
  assert.match(page.text, /metadata cannot be used: it answered HTTP 404/);
  await browser.submit(page, { username: 'alice', password: PASSWORD });
  assert.ok(await isSignedIn(browser));
});

test('a final slash, no iss, a secret in the body and nested groups are understood', async (t) => {
  const iss = `${provider.url}/`;
  await publish(t, {
    issuer: iss,
    authorization_response_iss_parameter_supported: undefined,
    token_endpoint_auth_methods_supported: ['client_secret_post'],
  });
  await configure(t, { groupsClaim: 'realm_access.roles' });
  const claims = { iss, aud: [CLIENT_ID], azp: CLIENT_ID, realm_access: { roles: ['root'] } };
  assert.equal((await admitted({ claims, response: { iss: undefined } })).admin, 1);
  const { form, authorization } = provider.requests.findLast(({ path }) => path === '/token');
  assert.deepEqual([form.get('client_secret'), authorization], [CLIENT_SECRET, undefined]);
  await assertRefused({ claims, response: { iss: 'https://other.example' } }, 403, /as its iss/);
});

test('a client with no secret sends its id alone', async (t) => {
  await configure(t, { clientSecret: undefined });
  assert.ok(await admitted());
  const { form, authorization } = provider.requests.findLast(({ path }) => path === '/token');
  assert.deepEqual(
    [form.get('client_id'), form.get('client_secret'), authorization],
    [CLIENT_ID, null, undefined],
  );
});

test('an unset variable stops single sign-on alone', async (t) => {
  await configure(t, { clientSecret: '${SSO_UNSET}' });
  assert.match(server.stderr, /single sign-on is stopped: .*SSO_UNSET/);
  assert.equal((await leave(new Browser())).status, 503);
});

test('postern check names what is wrong with the section', async () => {
  const cases = [
    [{ issuer: 'http://10.0.0.1' }, /"issuer" must be an https URL/],
    [{ issuer: `https://id.example${DISCOVERY}` }, /must end before/],
    [{ issuer: undefined }, /needs "issuer" and "clientId"/],
    [{ allow: ['*'] }, /is not like "email:/],
    [{ allow: ['domain:*.example.com'] }, /is not like "email:/],
    [{ alow: [] }, /did you mean "allow"/],
    [{ groups: { 'Two words': [] } }, /cannot name a group/],
    [{ tokenEndpointAuthMethod: 'post' }, /client_secret_post/],
    [{ tokenEndpointAuthMethod: 'none' }, /leave out "clientSecret"/],
    [{ tokenEndpointAuthMethod: 'client_secret_post', clientSecret: undefined }, /needs a "client/],
    [{ scopes: 'email' }, /must include "openid"/],
    [{ passwords: false, admins: [] }, /"admins" must say/],
    [{ clientSecret: '${SSO_UNSET}' }, /single sign-on cannot work: .*SSO_UNSET/],
  ];
  for (const [sso, reason] of cases) {
    const file = join(scratch(), 'postern.json');
    writeFileSync(file, JSON.stringify(configuration(sso)));
    const { status, stderr } = await run(['check', '--config', file, '--data', server.data]);
    assert.match(stderr, reason);
    assert.equal(status, 2);
  }
});

test("neither the secret nor any of the provider's tokens is stored or logged", async () => {
  const files = readdirSync(server.data, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map(({ parentPath, name }) => readFileSync(join(parentPath, name), 'latin1'));
  const kept = [...files, await server.storedBytes(), server.stdout, server.stderr].join();
  assert.ok(kept.includes('alice@example.com') && provider.issued.length > 0);
  const secrets = [CLIENT_SECRET, encodeURIComponent(CLIENT_SECRET), ...provider.issued];
  assert.deepEqual(secrets.filter((secret) => kept.includes(secret)), []);
});
