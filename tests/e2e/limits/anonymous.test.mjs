// What a caller with no account can add or occupy, and that those who have one still get through.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { after, test } from 'node:test';

import { signIn } from '../support/clients/console.mjs';
import { makeCertificate, outboundFor, startHttpsHost } from '../support/servers/https-host.mjs';
import {
  firstOf,
  flooder,
  from,
  holdWriteLock,
  MEMORY_CAP,
  startLimited,
  stopLimited,
  tally,
  times,
} from '../support/limits.mjs';
import {
  authorizationRequest,
  Browser,
  obtainCode,
  obtainTokens,
  REDIRECT_URI,
  registerClient,
} from '../support/clients/login.mjs';
import {
  accepted,
  addClient,
  assertion,
  assertRefused,
  FORM,
  post,
  refresh,
  send,
  signingKey,
} from '../support/clients/oauth.mjs';
import { PASSWORD } from '../support/postern.mjs';

const UNUSED = 20;
const METADATA = { redirect_uris: [REDIRECT_URI], token_endpoint_auth_method: 'none' };

const certificate = await makeCertificate();
const server = await startLimited({
  config: { outbound: outboundFor(certificate), limits: { unusedRegistrations: UNUSED } },
});
after(() => stopLimited(server));
const browser = await signIn(server, 'alice');

const count = async (rows) => (await server.sql(`SELECT count(*) AS n FROM ${rows}`))[0].n;
const UNUSED_ROWS = "client_record WHERE used = 0 AND kind != 'preregistered'";

async function keyedClient() {
  const key = await signingKey();
  const metadata = { token_endpoint_auth_method: 'private_key_jwt', jwks: { keys: [key.jwk] } };
  const client = await registerClient(server, metadata);
  return { client, proof: () => assertion(server, client.client_id, key) };
}

test('a flood of registrations evicts its own, and not a client in mid-login', async (t) => {
  const flood = flooder(t, 8);
  const client = await registerClient(server);
  const page = await browser.open(authorizationRequest(server, client).url);
  const register = (i) => flood(`${server.url}/register`, METADATA, from(i % 3));
  await Promise.all(times(UNUSED - 1, register));
  assert.equal(await count(UNUSED_ROWS), UNUSED);

  const replies = await Promise.all(times(10 * UNUSED, register));
  assert.deepEqual(tally(replies.map(({ status }) => status)), { 201: 10 * UNUSED });
  assert.equal(await count(UNUSED_ROWS), UNUSED);
  const { location } = await browser.submit(page, { decision: 'allow', scope: page.ticked });
  assert.ok(location.searchParams.has('code'));
});

test('a large registration counts as several, also when it grows afterwards', async () => {
  await server.sql('DELETE FROM clients');
  const clients = [];
  for (let i = 0; i < UNUSED; i++) clients.push(await registerClient(server));
  const { client_id, registration_client_uri, registration_access_token } = clients.at(-1);
  const redirect_uris = times(10, (i) => `${REDIRECT_URI}/${i}/${'x'.repeat(900)}`);
  const grown = await send(registration_client_uri, {
    method: 'PUT',
    headers: {
      authorization: `Bearer ${registration_access_token}`,
      'content-type': 'application/json',
    },
    body: JSON.stringify({ ...METADATA, client_id, redirect_uris }),
  });
  accepted(grown);
  assert.equal(await count(UNUSED_ROWS), UNUSED - 4);
  for (let i = 0; i < UNUSED; i++) await registerClient(server, { redirect_uris });
  assert.equal(await count(UNUSED_ROWS), UNUSED / 5);

  await server.sql('DELETE FROM clients');
  const left = 'SELECT unused_weight, (SELECT count(*) FROM network_record) AS networks';
  assert.deepEqual(await server.sql(`${left} FROM server_record`), [
    { unused_weight: 0, networks: 0 },
  ]);
});

test('assertions of clients that nobody approved are bounded, and hinder no other', async () => {
  const [stranger, honest] = [await keyedClient(), await keyedClient()];
  const revoke = async ({ proof }) => post(server, '/revoke', { token: 'x', ...(await proof()) });
  const fill = (id, rows, unapproved, network = 'NULL') =>
    server.sql(`INSERT INTO assertion_record SELECT '${id}', randomblob(32), unixepoch() + 600,
      ${unapproved}, ${network} FROM generate_series(1, ${rows})`);
  accepted(await revoke(stranger));
  await fill('others', 1022, 1, '(SELECT network FROM assertion_record)');
  accepted(await revoke(stranger));
  for (let i = 0; i < 10; i++) {
    assertRefused(await revoke(stranger), 503, 'temporarily_unavailable', /assertions/);
  }
  assert.equal(await count('assertion_record'), 1024);

  const request = Object.fromEntries(new URL(authorizationRequest(server, honest.client).url).searchParams);
  const push = async () => post(server, '/par', { ...request, ...(await honest.proof()) }, from(1));
  await fill('elsewhere', 65536 - 1025, 1);
  accepted(await push(), 201);
  assertRefused(await push(), 503, 'temporarily_unavailable', /assertions/);

  const code = await obtainCode(server, honest.client, { browser });
  accepted(await post(server, '/token', { ...code, ...(await honest.proof()) }));
  await fill(honest.client.client_id, 9997, 0);
  accepted(await revoke(honest));
  assertRefused(await revoke(honest), 503, 'temporarily_unavailable', /assertions/);
  await server.sql('DELETE FROM assertion_record');
});

test('a revocation that revokes nothing does not wait for the writer', async (t) => {
  const [tokens, other] = [await obtainTokens(server, { browser }), await registerClient(server)];
  await holdWriteLock(t, server);
  const revoke = (token) => post(server, '/revoke', { client_id: other.client_id, token });
  accepted(await revoke('unknown'));
  assertRefused(await revoke(tokens.refresh_token), 400, 'invalid_grant', /another client/);
});

/** Fills a lane with requests that wait for the write lock. */
async function whileFull(t, { places, size, send, onlyRead }, act) {
  const flood = flooder(t, places + 32);
  const release = await holdWriteLock(t, server);
  const replies = times(size, (i) => send(flood, i));
  for (const { status, headers } of await firstOf(size - places, replies)) {
    assert.deepEqual([status, 'retry-after' in headers], [503, true]);
  }
  const acts = act();
  // Those that have to write wait too, each in the place of one of the flood.
  await (onlyRead ? Promise.all(acts) : firstOf(size - places + acts.length, replies));
  await release();
  await Promise.all(replies);
  return Promise.all(acts);
}

test('a refresh, a code and a machine get through a token lane that is full', async (t) => {
  const tokens = await obtainTokens(server, { browser });
  const code = await obtainCode(server, tokens.client, { browser });
  const machine = await addClient(server, 'machine', '--service', 'notes', '--scope', 'notes:read');
  const form = new URLSearchParams({ token: 'x', ...(await (await keyedClient()).proof()) });
  const places = 32 + 1536;
  const size = MEMORY_CAP ? 10 * places : places + 100;
  const send = (flood, i) => flood(`${server.url}/revoke`, form, from(i));
  const replies = await whileFull(t, { places, size, send }, () => [
    refresh(server, tokens),
    post(server, '/token', code),
    post(server, '/token', { grant_type: 'client_credentials', ...machine }),
  ]);
  for (const reply of replies) accepted(reply);
});

test('one address cannot keep another, or a user of its own, from the pages', async (t) => {
  const places = 6 + 384;
  const send = (flood) => flood(`${server.url}/register`, METADATA);
  const pages = await whileFull(t, { places, size: (MEMORY_CAP ? 10 : 2) * places, send, onlyRead: true }, () => [
    new Browser({ headers: from(1) }).open(`${server.url}/login`),
    browser.get('/account'),
  ]);
  assert.deepEqual(tally(pages.map(({ status }) => status)), { 200: 2 });
});

test('a returning browser signs in while guesses from everywhere fill the lane', async (t) => {
  const returning = await signIn(server, 'alice');
  await returning.post('/logout');
  const form = await returning.open(`${server.url}/login`);
  const guesser = new Browser();
  const { hidden } = await guesser.open(`${server.url}/login`);
  const cookie = guesser.cookieHeader;
  const guess = new URLSearchParams({ ...hidden, username: 'nobody', password: 'guess' });

  const flood = flooder(t, 128);
  const headers = (i) => ({ cookie, 'content-type': FORM, ...from(i) });
  const guesses = times(980, (i) => flood(`${server.url}/login`, guess, headers(i)));
  await Promise.any(guesses.map(async (reply) => assert.equal((await reply).status, 503)));
  const home = await returning.submit(form, { username: 'alice', password: PASSWORD });
  assert.deepEqual([home.status, home.asksPassword], [200, false]);
  await Promise.all(guesses);
});

test('slow hosts take only a share of the fetches, and their failures of the log', async (t) => {
  const hosts = await Promise.all(times(13, () => startHttpsHost(certificate)));
  t.after(() => hosts.forEach((host) => host.stop()));
  const quick = await startHttpsHost(certificate);
  t.after(() => quick.stop());
  const begin = (client_id, visitor) =>
    visitor.open(authorizationRequest(server, { client_id }).url);
  const stranger = (number) => new Browser({ headers: from(number) });
  function publish(name) {
    const client_id = `${quick.url}/${name}`;
    quick.serve(client_id, { client_id, client_name: name, ...METADATA });
    return client_id;
  }
  const stalled = [];
  for (const host of hosts) host.handle(`${host.url}/slow`, (response) => stalled.push(response));
  const stall = (i, address) => begin(`${hosts[i % hosts.length].url}/slow`, stranger(address));

  const waiting = times(60, (i) => stall(i, i % 2));
  assert.deepEqual(tally((await firstOf(48, waiting)).map(({ status }) => status)), { 503: 48 });
  assert.equal((await begin(publish('first'), stranger(2))).status, 200);

  const more = times(60, (i) => stall(i, 10 + i));
  assert.deepEqual(tally((await firstOf(24, more)).map(({ status }) => status)), { 503: 24 });
  assert.equal((await begin(publish('second'), stranger(2))).status, 503);
  assert.equal((await begin(publish('third'), browser)).status, 200);
  while (stalled.length < 48) await Promise.any(hosts.map((host) => once(host.server, 'request')));
  for (const response of stalled) response.writeHead(404).end();
  await Promise.all([...waiting, ...more]);

  const missing = () => begin(`${quick.url}/missing`, browser);
  for (let i = 0; i < (MEMORY_CAP ? 600 : 80); i++) await missing();
  await server.waitFor('stderr', /the rest of this minute's are not logged/);
  assert.ok(server.stderr.match(/metadata document/g).length <= 2 * 60);
});

test('a flood of refusals is counted in full, in few rows', async (t) => {
  const own = await startLimited({});
  const flood = flooder(t, 16);
  const form = new URLSearchParams({ grant_type: 'none' });
  const started = performance.now();
  await Promise.all(times(10000, () => flood(`${own.url}/token`, form)));
  const minutes = Math.floor((performance.now() - started + 1000) / 60000) + 1;
  await post(own, '/revoke', {});
  await stopLimited(own);

  const [{ single, counted, others }] = await own.sql(`SELECT
    count(*) FILTER (WHERE event = 'token.refused' AND detail NOT LIKE '% more, %') AS single,
    sum(CAST(substr(detail, 1, instr(detail, ' ') - 1) AS INTEGER))
      FILTER (WHERE event = 'token.refused' AND detail LIKE '% more, %') AS counted,
    count(*) FILTER (WHERE event = 'revocation.refused') AS others FROM audit`);
  assert.ok(single >= 1000 && single <= 1000 * minutes, `${single} rows`);
  assert.deepEqual([single + counted, others], [10000, 1]);
});
