// A mixed load on one server, in spells of work with a rest after each. Fails unless memory,
// descriptors and children at rest stay flat once the caches have filled, and the event loop never
// stalls. Other work on the machine lengthens stalls, so run it on a quiet one.
//
//   POSTERN_BINARY=build-test/release/postern node tests/soak.mjs [SECONDS]
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { globalAgent } from 'node:http';
import { join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';

import { startHttpFixture, stdioFixture } from './e2e/support/servers/fixture.mjs';
import { obtainTokens } from './e2e/support/clients/login.mjs';
import { connect, ERAS } from './e2e/support/clients/mcp.mjs';
import { scratch, startPostern } from './e2e/support/postern.mjs';
import { childrenOf, descriptorCount, eventually, figureOf } from './e2e/support/process.mjs';
import * as load from './e2e/support/workload.mjs';

const SECONDS = Number(process.argv[2] ?? 600);
const SPELLS = 20;
const REST_SECONDS = 6; // after which fetch() has closed its idle connections
const MEMORY_SLACK_KIB = 1024;
const DESCRIPTOR_SLACK = 4; // a reader of the database holds two, and one is added on demand
const STALL_LIMIT_MS = 100;
const METRICS_TOKEN = 'a-token-for-the-soak-test';

const tokenFile = join(scratch(), 'metrics.token');
writeFileSync(tokenFile, METRICS_TOKEN);
const upstream = await startHttpFixture('per-request');
const server = await startPostern({
  config: {
    limits: { sessionsPerUser: 64 },
    metrics: { tokenFile },
    mcpServers: {
      notes: { builtin: 'notes' },
      old: { ...stdioFixture('handshake'), idleSeconds: 2 },
      new: { ...stdioFixture('per-request'), idleSeconds: 2 },
      far: { url: upstream.url, idleSeconds: 2 },
    },
  },
});
const urlOf = (service) => `${server.url}/${service}/mcp`;
const tokens = {};
for (const name of ['notes', 'old', 'new', 'far']) tokens[name] = await server.token('alice', name);

/** Calls from both eras. One in five is dropped while the backend works on it. */
const calls = (service) => async (round) => {
  const client = await connect(urlOf(service), { token: tokens[service], version: ERAS[round % 2] });
  await load.callTool(client, 'test_simple_text');
  if (round % 5 !== 0) return;
  (await client.call('test_tool_with_progress', {}, { meta: { progressToken: 1 } })).close();
};

const readOnly = await server.token('alice', 'notes', 'notes:read');
const activities = {
  logins: [250, load.logins(server, 20)],
  refreshes: [50, load.refreshes(server, await obtainTokens(server))],
  notes: [50, load.noteTaking(urlOf('notes'), tokens.notes)],
  handshakeChild: [100, calls('old')],
  perRequestChild: [100, calls('new')],
  upstream: [200, calls('far')],
  noteStreams: [100, load.droppedStreams(urlOf('notes'), tokens.notes)],
  childStreams: [200, load.droppedStreams(urlOf('old'), tokens.old)],
  refusals: [100, load.refusals(server, urlOf('notes'), readOnly)],
};

async function longestStallMs() {
  const headers = { authorization: `Bearer ${METRICS_TOKEN}` };
  const metrics = await (await fetch(`${server.url}/metrics`, { headers })).text();
  return Math.ceil(1000 * metrics.match(/^postern_loop_longest_stall_seconds (\S+)$/m)[1]);
}

/** After every other spell the children are killed; after the rest, they are reaped as idle. */
async function rest(spell) {
  const stallMs = await longestStallMs();
  assert.ok(stallMs <= STALL_LIMIT_MS, `the event loop stalled for ${stallMs} ms`);
  globalAgent.destroy();
  const children = childrenOf(server.pid).flatMap(childrenOf);
  for (const child of spell % 2 ? children : []) process.kill(child, 'SIGKILL');
  await pause(REST_SECONDS * 1000);
  await eventually(() => childrenOf(server.pid).length === 0);
  return {
    kib: figureOf(server.pid, 'RssAnon'),
    descriptors: descriptorCount(server.pid),
    threads: figureOf(server.pid, 'Threads'),
    childrenAtWork: children.length,
    stallMs,
  };
}

// Fills the database's page cache, which the modest load would take many minutes to do.
const writer = await connect(urlOf('notes'), { token: tokens.notes });
for (let i = 0; i < 100; i++) {
  await load.callTool(writer, 'notes_write', { title: `ballast ${i}`, text: `${i} `.repeat(20_000) });
}

const counts = {};
const samples = [];
for (let spell = 0; spell < SPELLS; spell++) {
  await load.repeatFor(SECONDS / SPELLS - REST_SECONDS, activities, counts);
  samples.push(await rest(spell));
  console.log(`${Math.round(process.uptime())} s`, JSON.stringify(samples.at(-1)));
}
console.log(JSON.stringify(counts));
await server.stop();
await upstream.stop();

/** How far the last quarter's median lies above the second's. The first quarter fills caches. */
function growth(name) {
  const median = (quarter) => {
    const part = samples.slice((quarter * SPELLS) / 4, ((quarter + 1) * SPELLS) / 4);
    return part.map((sample) => sample[name]).sort((a, b) => a - b)[Math.floor(part.length / 2)];
  };
  return median(3) - median(1);
}
assert.ok(growth('kib') <= MEMORY_SLACK_KIB, `memory grew by ${growth('kib')} KiB`);
assert.ok(growth('descriptors') <= DESCRIPTOR_SLACK, `${growth('descriptors')} more descriptors`);
assert.ok(growth('childrenAtWork') <= 0, `${growth('childrenAtWork')} more children`);
console.log(`flat: ${growth('kib')} KiB and ${growth('descriptors')} descriptors of growth`);
