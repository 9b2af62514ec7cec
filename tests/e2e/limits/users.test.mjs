// What a signed-in caller can hold, each limit at its edge and ten times over.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, test } from 'node:test';

import { firstOf, MEMORY_CAP, startLimited, stopLimited, tally, times } from '../support/limits.mjs';
import { Browser, obtainCode, obtainTokens, registerClient } from '../support/clients/login.mjs';
import { connect, McpClient, PER_REQUEST } from '../support/clients/mcp.mjs';
import { accepted, addClient, assertRefused, post, refresh } from '../support/clients/oauth.mjs';
import { ROOT } from '../support/postern.mjs';
import { startScripted, textResult } from '../support/servers/scripted.mjs';

// Under a cap the messages are large enough to pass it several times, were they all held.
const UNIT = MEMORY_CAP ? 8 * 2 ** 20 : 2 ** 19;
const LIMITS = {
  headerBytes: 32768,
  jsonDepth: 512,
  calls: 40,
  callsPerUser: 32,
  heldBytes: 6 * UNIT,
  heldBytesPerUser: 4 * UNIT,
  childrenPerUser: 2,
  pendingLogins: 2,
  grantsPerUser: 3,
  tokensPerGrant: 4,
  tokensPerMachine: 5,
  unusedRegistrations: 2,
};

const backend = await startScripted();
const server = await startLimited({
  users: { alice: {}, bob: {}, carol: {} },
  config: { limits: LIMITS, mcpServers: { files: { ...backend.entry, streamAfterMs: 1 } } },
});
after(() => stopLimited(server));
const [url] = server.urls;
const tokens = {};
for (const user in server.users) tokens[user] = await server.token(user, 'files');
const browser = new Browser();

let serial = 0;
const clientOf = (user) => new McpClient(url, { token: tokens[user], version: PER_REQUEST });
const count = async (rows) => (await server.sql(`SELECT count(*) AS n FROM ${rows}`))[0].n;
const ping = async (token) => (await new McpClient(url, { token }).request('ping')).status;

/** A call that has reached the backend. end() has it answered, and reads the answer. */
async function start(client, pad = '') {
  const hold = `call ${++serial}`;
  const [reply, held] = await Promise.all([client.call('look', { hold, pad }), backend.held(hold)]);
  const end = () => (held.replyText('done'), reply.result());
  return { reply, held, end };
}

const endAll = (calls) => Promise.all(calls.map(({ end }) => end()));

async function assertTurnedAway(number, send, status, limit) {
  for (let i = 0; i < number; i += 4) {
    for (const reply of await Promise.all(times(4, send))) {
      assert.deepEqual([reply.status, reply.headers['retry-after']], [status, '1']);
      assert.match((await reply.answer()).error.message, new RegExp(`limits\\.${limit}\\)`));
    }
  }
}

test('the manual has every limit, with its default', () => {
  const read = (path) => readFileSync(join(ROOT, path), 'utf8');
  const UNITS = { KIB: 2 ** 10, MIB: 2 ** 20 };
  const size = ([, key, number, unit]) => [
    key,
    number.replaceAll(',', '') * (UNITS[unit?.toUpperCase()] ?? 1),
  ];
  const inCode = read('core/policy/limits.c').matchAll(/\{"(\w+)",.*?\),\s+(\d+)(?: \* (\w+))?,/gs);
  const inManual = read('docs/limits.md').matchAll(/^\| `(\w+)` \| ([\d,]+)(?: (\w+))? \|/gm);
  const defaults = [...inCode].map(size);
  assert.equal(defaults.length, read('core/policy/limits.c').match(/offsetof\(/g).length);
  assert.deepEqual([...inManual].map(size), defaults);
});

test('headers and nesting go as far as they are configured to', async () => {
  const client = clientOf('alice');
  const padded = (bytes) => client.call('look', {}, { headers: { 'x-pad': 'x'.repeat(bytes) } });
  await (await padded(LIMITS.headerBytes - 4096)).result();
  for (const bytes of [LIMITS.headerBytes, 10 * LIMITS.headerBytes]) {
    assert.equal((await padded(bytes)).status, 431);
  }

  // The message, its params and the arguments are three levels.
  const nested = (depth) => JSON.parse('['.repeat(depth) + ']'.repeat(depth));
  const result = { ...textResult('deep'), structuredContent: { deep: nested(LIMITS.jsonDepth - 6) } };
  const deepest = await client.call('look', { reply: { result } });
  assert.deepEqual((await deepest.result()).structuredContent, result.structuredContent);
  for (const depth of [LIMITS.jsonDepth + 1, 10 * LIMITS.jsonDepth]) {
    const refused = await client.post('['.repeat(depth) + ']'.repeat(depth));
    assert.match((await refused.answer()).error.message, /nested too deeply/);
  }
});

test('past the calls of all users comes 503, yet a newcomer still gets a few', async () => {
  const [alice, bob, carol] = ['alice', 'bob', 'carol'].map(clientOf);
  const calls = await Promise.all(times(LIMITS.callsPerUser, () => start(alice)));
  await assertTurnedAway(10 * LIMITS.callsPerUser, () => alice.call('look'), 429, 'callsPerUser');
  calls.push(...(await Promise.all(times(LIMITS.calls - calls.length, () => start(bob)))));
  await assertTurnedAway(10 * LIMITS.calls, () => bob.call('look'), 503, 'calls');
  calls.push(...(await Promise.all(times(4, () => start(carol)))));
  await assertTurnedAway(1, () => carol.call('look'), 503, 'calls');
  await endAll(calls);
  await endAll(await Promise.all(times(LIMITS.callsPerUser, () => start(bob))));
});

test('the bodies of open calls have a budget, which small calls do without', async () => {
  const [alice, bob, carol] = ['alice', 'bob', 'carol'].map(clientOf);
  const pad = 'x'.repeat(UNIT);
  const calls = [];
  for (let i = 0; i < 4; i++) calls.push(await start(alice, pad));
  await assertTurnedAway(40, () => alice.call('look', { pad }), 429, 'heldBytesPerUser');
  for (let i = 0; i < 2; i++) calls.push(await start(bob, pad));
  await assertTurnedAway(60, () => bob.call('look', { pad }), 503, 'heldBytes');
  await (await alice.call('look')).result();
  await (await carol.call('look', { pad: 'x'.repeat(100_000) })).result();
  await endAll(calls);
  await (await alice.call('look', { pad })).result();
});

test("what a child has not read counts against its user", async () => {
  const alice = clientOf('alice');
  const first = await start(alice);
  first.held.peer.socket.pause();
  const stuck = await alice.call('look', { pad: 'x'.repeat(3 * UNIT) });
  const second = await alice.call('look', { pad: 'x'.repeat(8192) });
  assert.equal(second.status, 429);
  stuck.close();
  first.held.peer.socket.resume();
  await first.end();
  await (await alice.call('look')).result();
  await (await alice.call('look', { pad: 'x'.repeat(UNIT) })).result();
});

test('answers that nobody fetches are kept within the budget, across sessions', async () => {
  const calls = [];
  for (let i = 0; i < 30; i++) {
    const client = await connect(url, { token: tokens.bob });
    const call = await start(client);
    await call.reply.nextEvent();
    call.reply.close();
    calls.push({ client, ...call });
  }
  const bob = clientOf('bob');
  for (const { held } of calls) {
    await (await bob.call('look')).result();
    held.replyText('x'.repeat(UNIT * 0.9));
  }
  await (await bob.call('look')).result();

  const statuses = [];
  for (const { client, reply } of calls) {
    const resumed = await client.get(reply.lastEventId);
    statuses.push(resumed.status);
    await resumed.answer();
    await client.delete();
  }
  const kept = tally(statuses)[200];
  assert.ok(statuses[0] === 200 && kept >= 2 && kept <= 4, `${kept} were kept`);
  await (await bob.call('look', { pad: 'x'.repeat(UNIT) })).result();
});

test("one user's clients take only that user's share of the children", async () => {
  const login = async () => {
    const { access_token: token } = await obtainTokens(server, { browser });
    return new McpClient(url, { token, version: PER_REQUEST });
  };
  const calls = [await start(clientOf('alice')), await start(await login())];
  const third = await login();
  for (const reply of await firstOf(20, times(20, () => third.call('look')))) {
    assert.match((await reply.answer()).error.message, /limits\.childrenPerUser/);
  }
  await (await clientOf('carol').call('look')).result();
  await endAll(calls);
  await (await third.call('look')).result();
});

test('past pendingLogins the oldest codes go', async () => {
  const client = await registerClient(server);
  const codes = [];
  for (let i = 0; i < 20; i++) codes.push(await obtainCode(server, client, { browser }));
  assert.equal(await count('code_record WHERE grant_id IS NULL'), LIMITS.pendingLogins);
  assertRefused(await post(server, '/token', codes.at(-3)), 400, 'invalid_grant');
  for (const code of codes.slice(-2)) accepted(await post(server, '/token', code));
});

test('past grantsPerUser the least recently used grant ends, and in time its client', async () => {
  const inUse = await obtainTokens(server, { browser });
  await server.sql(`UPDATE grant_record SET last_used_at = unixepoch() + 600
    WHERE client_id = '${inUse.client.client_id}'`);
  const later = [];
  for (let i = 0; i < 30; i++) later.push(await obtainTokens(server, { browser }));
  assert.equal(await count('grants WHERE client_id IS NOT NULL'), LIMITS.grantsPerUser);
  for (const kept of [inUse, ...later.slice(-2)]) accepted(await refresh(server, kept));
  assertRefused(await refresh(server, later.at(-3)), 400, 'invalid_grant');
  assert.equal(await ping(tokens.alice), 200);
  assert.ok((await count("audit WHERE detail LIKE '%limits.grantsPerUser%'")) >= 28);
  assert.ok((await count('clients')) <= 2 * LIMITS.grantsPerUser + LIMITS.unusedRegistrations);
});

test('a grant keeps only its latest tokens, and issuing is never refused', async () => {
  let latest = await obtainTokens(server, { browser });
  const machine = await addClient(server, 'machine', '--service', 'files', '--scope', 'files:read');
  const issuers = {
    tokensPerGrant: async () => (latest = { ...latest, ...accepted(await refresh(server, latest)) }),
    tokensPerMachine: async () =>
      accepted(await post(server, '/token', { grant_type: 'client_credentials', ...machine })),
  };
  for (const [key, issue] of Object.entries(issuers)) {
    const issued = [];
    for (let i = 0; i < 10 * LIMITS[key]; i++) issued.push((await issue()).access_token);
    const statuses = await Promise.all(issued.map(ping));
    assert.deepEqual(statuses, [
      ...times(9 * LIMITS[key], () => 401),
      ...times(LIMITS[key], () => 200),
    ]);
  }
  const rows = `token_record WHERE kind = 'access' AND grant_id IN
    (SELECT id FROM grants WHERE client_id = '${latest.client.client_id}')`;
  assert.equal(await count(rows), LIMITS.tokensPerGrant);
});

test('a refresh token keeps its grace past tokensPerGrant, for 1,000 rotations', async () => {
  const first = await obtainTokens(server, { browser });
  const rotate = async (tokens) => ({ ...tokens, ...accepted(await refresh(server, tokens)) });
  let latest;
  for (let i = 0; i < 3 * LIMITS.tokensPerGrant; i++) latest = await rotate(first);
  for (let i = 0; i < 3 * LIMITS.tokensPerGrant; i++) latest = await rotate(latest);
  assert.equal((await rotate(first)).refresh_token, latest.refresh_token);

  // The live token is renumbered, as if the grant had rotated 999 times.
  await server.sql(`UPDATE token_record SET position = 1000
    WHERE id = (SELECT max(id) FROM token_record WHERE kind = 'refresh')`);
  latest = await rotate(latest);
  assert.equal((await rotate(first)).refresh_token, latest.refresh_token);
  await rotate(latest);
  assertRefused(await refresh(server, first), 400, 'invalid_grant');
});
