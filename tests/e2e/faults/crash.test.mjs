// SIGKILL at seeded moments under write load. Whatever was acknowledged must hold afterwards.
// CRASH_ROUNDS and CRASH_SEED choose a longer or another run.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { setTimeout as pause } from 'node:timers/promises';

import { Browser, obtainTokens, registerClient } from '../support/clients/login.mjs';
import { McpClient, PER_REQUEST } from '../support/clients/mcp.mjs';
import { accepted, addClient, basic, gateStatus, post, refresh } from '../support/clients/oauth.mjs';
import { startPostern } from '../support/postern.mjs';
import { callTool, chooser } from '../support/workload.mjs';

const ROUNDS = Number(process.env.CRASH_ROUNDS ?? 5);
const SEED = Number(process.env.CRASH_SEED ?? 1);
const LONGEST_LIFE_MS = 250;

/** Each writes once, and returns a check of what it was promised. */
async function writers(server) {
  const machine = await addClient(server, 'machine', '--service', 'notes', '--scope', 'notes:read');
  const asMachine = (path, fields) =>
    post(server, path, fields, basic(machine.client_id, machine.client_secret)).then(accepted);
  const issue = async () =>
    (await asMachine('/token', { grant_type: 'client_credentials' })).access_token;
  const browser = new Browser();
  const chain = await obtainTokens(server, { browser });
  const token = await server.token('alice', 'notes');
  const notes = new McpClient(server.urls[0], { token, version: PER_REQUEST });
  const opens = (access) => async () => assert.equal(await gateStatus(server, access), 200);
  const isShut = (access) => async () => assert.equal(await gateStatus(server, access), 401);
  let noteCount = 0;

  return {
    tokens: async () => opens(await issue()),
    // A rotation that was committed but not heard of is covered by the grace.
    refreshes: async () => {
      Object.assign(chain, accepted(await refresh(server, chain)));
      return opens(chain.access_token);
    },
    registrations: async () => {
      const { registration_client_uri: uri, registration_access_token: key } =
        await registerClient(server);
      return async () => {
        const reply = await fetch(uri, { headers: { authorization: `Bearer ${key}` } });
        assert.equal(reply.status, 200, await reply.text());
      };
    },
    notes: async () => {
      const title = `note ${++noteCount}`;
      const text = `word${noteCount} `.repeat(1 + ((noteCount * 97) % 1000));
      await callTool(notes, 'notes_write', { title, text });
      return async () =>
        assert.ok(JSON.stringify(await callTool(notes, 'notes_read', { title })).includes(text));
    },
    revokedTokens: async () => {
      const doomed = await issue();
      await asMachine('/revoke', { token: doomed });
      return isShut(doomed);
    },
    revokedGrants: async () => {
      const doomed = await obtainTokens(server, { browser });
      const fields = { client_id: doomed.client.client_id, token: doomed.refresh_token };
      accepted(await post(server, '/revoke', fields));
      return async () => {
        await isShut(doomed.access_token)();
        assert.equal((await refresh(server, doomed)).body.error, 'invalid_grant');
      };
    },
  };
}

/** The kill comes `lifeMs` after every writer has been answered once. Returns their checks. */
async function writeUntilKilled(server, writes, lifeMs, counts) {
  const checks = [];
  let killed = false;
  const once = async ([name, write]) => {
    checks.push(await write());
    counts[name] = (counts[name] ?? 0) + 1;
  };
  const repeat = async (writer) => {
    try {
      for (;;) await once(writer);
    } catch (error) {
      if (!killed || error instanceof assert.AssertionError) throw error;
    }
  };
  const kill = async () => {
    await pause(lifeMs);
    killed = true;
    assert.deepEqual(await server.kill(), [null, 'SIGKILL'], server.stderr);
  };
  await Promise.all(Object.entries(writes).map(once));
  await Promise.all([kill(), ...Object.entries(writes).map(repeat)]);
  return checks;
}

async function verify(server, checks) {
  const queue = checks.values();
  const work = async () => {
    for (const check of queue) await check();
  };
  await Promise.all([work(), work(), work(), work()]);
  assert.deepEqual(await server.sql('PRAGMA integrity_check'), [{ integrity_check: 'ok' }]);
}

test('all that was acknowledged before a SIGKILL holds after it', async (t) => {
  // Nothing may be evicted to make room, however long the run.
  const limits = { notesPerUser: 1e6, unusedRegistrations: 1e6, tokensPerGrant: 1e6 };
  const server = await startPostern({
    config: { limits, mcpServers: { notes: { builtin: 'notes' } } },
  });
  t.after(() => server.stop());
  const writes = await writers(server);
  const choose = chooser(SEED);
  const counts = {};
  const all = [];
  for (let round = 0; round < ROUNDS; round++) {
    const checks = await writeUntilKilled(server, writes, choose(LONGEST_LIFE_MS), counts);
    await server.start(new URL(server.url).host);
    await verify(server, checks);
    all.push(...checks);
  }
  await verify(server, all);
  await server.sql("INSERT INTO note_index (note_index) VALUES ('integrity-check')");
  assert.doesNotMatch(server.stderr, / error: /);
  t.diagnostic(`${ROUNDS} kills, seed ${SEED}, acknowledged: ${JSON.stringify(counts)}`);
});
