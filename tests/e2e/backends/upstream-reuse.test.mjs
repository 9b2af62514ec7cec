// What one request to an upstream leaves for the next: connections, TLS sessions and assertions.
import assert from 'node:assert/strict';
import { copyFileSync } from 'node:fs';
import { after, afterEach, before, test } from 'node:test';
import { createLocalJWKSet, jwtVerify } from 'jose';
import { PER_REQUEST } from '../support/clients/mcp.mjs';
import { makeCertificate } from '../support/servers/https-host.mjs';
import { textResult } from '../support/servers/scripted.mjs';
import { echo, failure, Testbed, testbedFor, TWO_USERS } from '../support/testbed.mjs';

const testbed = new Testbed();
const clientOf = (name, user) => testbed.client(name, { version: PER_REQUEST, user });
before(async () => {
  const tls = await makeCertificate();
  await testbed.add('tls', PER_REQUEST, 'http', { caFile: tls.file }, { tls });
  await testbed.add('shared', PER_REQUEST, 'http', { isolation: 'shared' });
  const { entry } = await testbed.add('bare', PER_REQUEST, 'http');
  testbed.services.keyed = { url: `${entry.url}?key=1`, headers: { 'X-Api-Key': 'k3y', Cookie: 'fixed=1' } };
  await testbed.start({ users: TWO_USERS });
});
afterEach(() => testbed.reset());
after(() => testbed.stop());

/** Has the upstream hold one call of each client at the same time, and returns what it got. */
async function callAtOnce(backend, clients) {
  const replies = clients.map((client, n) => client.call('work', { n }));
  const calls = await Promise.all(replies.map(() => backend.call()));
  for (const call of calls) call.reply(textResult('done'));
  for (const reply of replies) await (await reply).result();
  return calls.sort((a, b) => a.params.arguments.n - b.params.arguments.n);
}

/** Has `see(request, response)` look at each request that the backend gets, for one test. */
function observe(t, backend, see) {
  backend.intercept = (request, response) => void see(request, response);
  t.after(() => delete backend.intercept);
}

test('the connections of a burst of calls serve the next burst', async (t) => {
  const backend = testbed.backends.tls;
  const clients = Array(24).fill(await clientOf('tls'));
  const sockets = new Set();
  observe(t, backend, ({ socket }) => sockets.add(socket));
  // A connection is reused only for a few seconds, which a loaded machine may let pass.
  let opened;
  for (let burst = 0; burst < 5 && opened !== 0; burst++) {
    const known = sockets.size;
    await callAtOnce(backend, clients);
    opened = sockets.size - known;
  }
  assert.equal(opened, 0);
});

test('a new connection resumes a TLS session, whichever request began that', async (t) => {
  const backend = testbed.backends.tls;
  const client = await clientOf('tls');
  await echo(client);
  const resumed = [];
  observe(t, backend, ({ socket }) => resumed.push(socket.isSessionReused()));
  await callAtOnce(backend, Array(32).fill(client));
  assert.ok(resumed.includes(true));
});

test("a request has nothing of another service's or user's request before it", async (t) => {
  const backend = testbed.backends.bare;
  const [keyed, bare] = [await clientOf('keyed', 'alice'), await clientOf('bare', 'bob')];
  await echo(bare);
  const { headers: first } = await backend.call('echo');
  const seen = [];
  observe(t, backend, ({ url, headers }, response) => {
    if (headers['x-api-key']) response.setHeader('set-cookie', 'who=alice');
    seen.push({ url, headers });
  });
  for (let round = 0; round < 3; round++) {
    await echo(keyed);
    await echo(bare);
    const { url, headers } = seen.at(-1);
    assert.deepEqual([url, headers['x-forwarded-user'], Object.keys(headers)], ['/mcp', 'bob', Object.keys(first)]);
  }
  assert.match(seen.at(-2).headers.cookie, /who=alice/);
});

test("an upstream's cookies outlast the requests of a service with a Host header", async (t) => {
  const own = testbedFor(t);
  const backend = await own.add('sticky', PER_REQUEST, 'http');
  await own.add('named', PER_REQUEST, 'http', { headers: { Host: 'named.test' } });
  await own.start();
  const [sticky, named] = await Promise.all(['sticky', 'named'].map((name) => own.client(name, { version: PER_REQUEST })));
  await echo(sticky);
  await echo(named);
  backend.intercept = (_, response) => void response.setHeader('set-cookie', 'node=1');
  await echo(sticky);
  delete backend.intercept;
  const calls = await callAtOnce(backend, Array(8).fill(sticky));
  assert.deepEqual(calls.map(({ headers }) => headers.cookie), Array(8).fill('node=1'));
});

test('no connection or TLS session outlasts the reload that ends the trust in it', async (t) => {
  const own = testbedFor(t);
  const [tls, other] = [await makeCertificate(), await makeCertificate()];
  await own.add('s', PER_REQUEST, 'http', { caFile: tls.file }, { tls });
  await own.start();
  const client = await own.client('s', { version: PER_REQUEST });
  await echo(client);
  copyFileSync(other.file, tls.file);
  process.kill(own.server.pid, 'SIGHUP');
  await own.server.waitFor('stderr', /reloaded/);
  assert.match(await failure(client.call('echo')), /not trusted/);
});

test('each user of a shared upstream has their own assertion, by the key in force', async () => {
  const users = ['alice', 'bob', 'alice', 'bob'];
  const keyIds = [];
  for (const rotates of [true, false]) {
    const clients = [await clientOf('shared', 'alice'), await clientOf('shared', 'bob')];
    const calls = await callAtOnce(testbed.backends.shared, [...clients, ...clients]);
    const keys = createLocalJWKSet(await (await fetch(`${testbed.server.url}/jwks.json`)).json());
    const assertions = await Promise.all(calls.map(({ headers }) => jwtVerify(headers['x-postern-assertion'], keys)));
    assert.deepEqual(assertions.map(({ payload }) => payload.preferred_username), users);
    keyIds.push(...new Set(assertions.map(({ protectedHeader }) => protectedHeader.kid)));
    if (rotates) await testbed.server.admin(['key', 'rotate']);
  }
  assert.deepEqual([keyIds.length, new Set(keyIds).size], [2, 2]);
});
