// A wall clock that is wrong for a while. It may cause refusals for as long as it is wrong, but
// must leave no mark once it is right again.
import assert from 'node:assert/strict';
import { globalAgent } from 'node:http';
import { test } from 'node:test';

import { startWithFaults } from '../support/faults.mjs';
import { Browser, obtainTokens, registerClient } from '../support/clients/login.mjs';
import { connect } from '../support/clients/mcp.mjs';
import { accepted, assertion, gateStatus, post, refresh, signingKey } from '../support/clients/oauth.mjs';
import { eventually } from '../support/process.mjs';

const DAY = 86400;
const YEAR = 365 * DAY;

/**
 * Lets time pass, and waits for the sweep that is then due: it is the one to remove a token that
 * expired long ago. The requests wake the event loop.
 */
async function sweepAfter(server, seconds) {
  await server.sql(
    'INSERT INTO token_record (hash, kind, grant_id, scope, issued_at, expires_at)' +
      " VALUES (randomblob(32), 'access', 0, '', 0, -1e9)",
  );
  await eventually(async () => {
    server.advanceClock(seconds);
    seconds = 30;
    await fetch(`${server.url}/jwks.json`).then((reply) => reply.text(), String);
    return (await server.sql('SELECT 1 FROM token_record WHERE grant_id = 0')).length === 0;
  });
}

test('a jump forward destroys nothing, even across a restart', async (t) => {
  const server = await startWithFaults(t);
  const browser = new Browser();
  const tokens = await obtainTokens(server, { browser });
  const personal = await server.token('alice', 'notes');

  server.injectFaults({ jumped: YEAR });
  assert.equal(await gateStatus(server, personal), 401);
  assert.equal((await refresh(server, tokens)).body.error, 'invalid_grant');
  await new Browser().visit(`${server.url}/login`);
  await sweepAfter(server, 30);
  await server.waitFor('stderr', /the system clock jumped forward by 3153\d{4} s/);
  await server.restart();
  await sweepAfter(server, 30);

  server.injectFaults();
  assert.equal(await gateStatus(server, personal), 200);
  accepted(await refresh(server, tokens));
  assert.ok(!(await browser.open(`${server.url}/login`)).asksPassword);
});

test('a jump that lasts for a day of running is believed', async (t) => {
  const server = await startWithFaults(t);
  await server.token('alice', 'notes');
  const grants = async () => (await server.sql('SELECT 1 FROM grant_record')).length;
  await sweepAfter(server, 30);
  server.injectFaults({ jumped: YEAR });
  await sweepAfter(server, 0.6 * DAY);
  assert.equal(await grants(), 1);
  await server.restart();
  await sweepAfter(server, 0.6 * DAY);
  assert.equal(await grants(), 0);
});

test('what was spent before a jump forward stays spent after it', async (t) => {
  const server = await startWithFaults(t);
  const key = await signingKey();
  const metadata = { token_endpoint_auth_method: 'private_key_jwt', jwks: { keys: [key.jwk] } };
  const { client_id: id } = await registerClient(server, metadata);
  const spend = async (signed) => (await post(server, '/revoke', { token: 'x', ...signed })).status;
  const endSession = async () => {
    const token = await server.admin(['token', 'create', '--user=alice', '--service=notes'], { env: server.env });
    const client = await connect(server.urls[0], { token });
    assert.ok((await client.delete()).status < 300);
    globalAgent.destroy();
    return client;
  };
  const spent = await assertion(server, id, key);
  assert.equal(await spend(spent), 200);
  const ended = await endSession();

  server.injectFaults({ jumped: YEAR });
  const exp = Math.floor(Date.now() / 1000) + YEAR + 60;
  assert.equal(await spend(await assertion(server, id, key, { exp })), 200);
  await endSession();

  server.injectFaults();
  assert.equal(await spend(spent), 401);
  assert.equal((await ended.request('ping')).status, 404);
});

test('what happened during a jump forward gains no time by it', async (t) => {
  const server = await startWithFaults(t);
  server.injectFaults({ jumped: YEAR });
  const first = await obtainTokens(server);
  const second = { ...first, ...accepted(await refresh(server, first)) };
  const guesser = new Browser({ password: 'not the password' });
  await eventually(async () => (await guesser.visit(`${server.url}/login`)).status === 429);

  assert.equal(await gateStatus(server, second.access_token), 200);
  await eventually(async () => (await server.sql('SELECT last_used_at FROM grant_record'))[0].last_used_at);
  assert.equal(await gateStatus(server, second.access_token), 200); // which leaves its row in the cache

  server.injectFaults();
  assert.equal(await gateStatus(server, second.access_token), 401);
  const third = accepted(await refresh(server, second));
  assert.equal(await gateStatus(server, third.access_token), 200);
  assert.equal((await refresh(server, first)).body.error, 'invalid_grant');
  server.advanceClock(60);
  assert.ok(!(await new Browser().visit(`${server.url}/login`)).asksPassword);
});

test('a client that refreshes during a jump back is still signed in after it', async (t) => {
  const server = await startWithFaults(t);
  const tokens = await obtainTokens(server);
  server.injectFaults({ jumped: -YEAR });
  for (let i = 0; i < 2; i++) Object.assign(tokens, accepted(await refresh(server, tokens)));
  assert.equal(await gateStatus(server, tokens.access_token), 200);
  await sweepAfter(server, 30);
  await server.waitFor('stderr', /the system clock jumped back by 3153\d{4} s/);

  server.injectFaults();
  await sweepAfter(server, 30);
  assert.equal(await gateStatus(server, tokens.access_token), 401);
  accepted(await refresh(server, tokens));
});
