// A service whose users each bring their own key: before they connect, and as their key changes.
import assert from 'node:assert/strict';
import { after, afterEach, before, test } from 'node:test';
import { Client } from '@modelcontextprotocol/client';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';

import { ERAS, HANDSHAKE, PER_REQUEST } from '../support/clients/mcp.mjs';
import * as sdk from '../support/clients/sdk-client.mjs';
import { reporter } from '../support/configuration.mjs';
import { BINARY } from '../support/postern.mjs';
import { failure, KINDS, Testbed, TWO_USERS } from '../support/testbed.mjs';
import { echoKey, keyed, keySeen, secretCommand, setKey, toolNames } from './site.mjs';

const STDIO = 'handshake-stdio';
const URL_ELICITATION = { elicitation: { url: {} } };
const testbed = new Testbed();
let server;

const linkOf = (service) => `${server.url}/connect/${service}`;

async function hearToolsChanged(stream) {
  while ((await stream.next()).method !== 'notifications/tools/list_changed');
}

before(async () => {
  for (const [name, [version, transport]] of Object.entries(KINDS)) {
    echoKey(await testbed.add(name, version, transport, keyed(transport)));
  }
  const rules = { includeTools: ['echo'], toolScopes: { '*': 'ruled:admin' } };
  const capabilities = { tools: {}, prompts: {} };
  echoKey(await testbed.add('ruled', HANDSHAKE, 'http', { ...keyed('http'), ...rules }));
  const plain = echoKey(await testbed.add('plain', HANDSHAKE, 'http', keyed('http'), { capabilities }));
  delete plain.capabilities.prompts;
  testbed.services.confined = reporter({ env: { KEY: '${user}:${secret:key}:$${secret:x}' }, sandbox: true });
  ({ server } = await testbed.start({ users: TWO_USERS }));
});
after(() => testbed.stop());
afterEach(async () => {
  testbed.reset();
  await server.sql('DELETE FROM connections');
});

test('an unconnected user gets one tool and the link, and nothing is launched', async () => {
  for (const service of [STDIO, 'per-request-http', 'ruled']) {
    for (const version of ERAS) {
      const client = await testbed.client(service, { version, access: 'read' });
      const { tools } = await client.result('tools/list');
      assert.deepEqual(tools.map(({ name, annotations }) => [name, annotations]), [['connect', { readOnlyHint: true }]]);
      for (const name of ['connect', 'work']) {
        const { content, isError = false } = await (await client.call(name)).result();
        assert.ok(content[0].text.includes(` ${linkOf(service)} `), content[0].text);
        assert.equal(isError, name !== 'connect');
      }
      assert.deepEqual((await client.result('prompts/list')).prompts, []);
      assert.deepEqual((await client.result('resources/list')).resources, []);
      assert.ok((await failure(client.request('resources/read', { uri: 'a://b' }))).includes(linkOf(service)));
    }
  }
  for (const backend of Object.values(testbed.backends)) assert.deepEqual(backend.peers, []);
});

test('a client that declared it gets a URL elicitation, in the form of its era', async () => {
  const url = linkOf('per-request-http');
  const old = await testbed.client('per-request-http', { capabilities: URL_ELICITATION });
  const { error } = await (await old.call('echo')).answer();
  assert.equal(error.code, -32042);
  assert.deepEqual(error.data.elicitations.map((one) => [one.mode, one.url, typeof one.elicitationId]), [['url', url, 'string']]);

  const client = await testbed.client('per-request-http', { version: PER_REQUEST, capabilities: URL_ELICITATION });
  const retry = (asked, action) =>
    client.result('tools/call', { name: 'echo', inputResponses: { [Object.keys(asked.inputRequests)[0]]: { action } } });
  const first = await (await client.call('echo')).result();
  assert.deepEqual(Object.values(first.inputRequests).map(({ params }) => params.url), [url]);
  assert.equal((await retry(first, 'decline')).isError, true);
  const second = await retry(first, 'accept');
  assert.equal((await retry(second, 'accept')).isError, true);

  const key = await setKey(server, 'alice', 'per-request-http');
  assert.equal((await retry(second, 'accept')).content[0].text, key);
  assert.equal((await testbed.backends['per-request-http'].call('echo')).params.inputResponses, undefined);
});

for (const [service, [backendVersion]] of Object.entries(KINDS)) {
  test(`each user is seen with their own key, and a change holds from the next call: ${service}`, async () => {
    const alice = await testbed.client(service, { version: backendVersion });
    const bob = await testbed.client(service, { user: 'bob', version: ERAS.find((era) => era !== backendVersion) });
    const first = await setKey(server, 'alice', service);
    assert.deepEqual(await toolNames(bob), ['connect']);
    const bobs = await setKey(server, 'bob', service);
    assert.deepEqual([await keySeen(alice), await keySeen(bob)], [first, bobs]);

    const open = alice.call('work');
    const held = await testbed.backends[service].call('work');
    const second = await setKey(server, 'alice', service);
    assert.deepEqual([await keySeen(alice), await keySeen(bob)], [second, bobs]);
    held.replyText('finished');
    assert.equal((await (await open).result()).content[0].text, 'finished');
    await held.peer.closed;

    await server.sql("DELETE FROM connections WHERE user = 'alice'");
    assert.equal((await (await alice.call('echo')).result()).isError, true);
    assert.equal(await keySeen(bob), bobs);
  });
}

test('list_changed follows the connection, though the server promises none', async () => {
  for (const version of ERAS) {
    const client = await testbed.client('plain', { version });
    const stream = await testbed.follow(client);
    await setKey(server, 'alice', 'plain');
    await hearToolsChanged(stream);
    assert.deepEqual(await toolNames(client), ['echo', 'work', 'look']);
    assert.deepEqual((await client.result('prompts/list')).prompts, []);

    const later = await testbed.follow(await testbed.client('plain', { version }));
    assert.equal((await secretCommand(server, 'remove', 'alice', 'plain')).status, 0);
    await hearToolsChanged(later);
    assert.deepEqual(await toolNames(client), ['connect']);
  }
});

test('once connected, the scopes and the tool rules apply again', async () => {
  await setKey(server, 'alice', 'ruled');
  const client = await testbed.client('ruled', { access: 'read' });
  assert.equal((await client.call('echo')).status, 403);
  assert.match(await failure(client.call('connect')), /Unknown tool/);
  assert.deepEqual(testbed.backends.ruled.called, []);
});

test('disconnecting, disabling and removing a user end their child and its open call', async () => {
  await server.addUser('carol');
  for (const statement of [
    'DELETE FROM connections',
    "UPDATE users SET disabled = 1 WHERE name = 'carol'",
    "DELETE FROM users WHERE name = 'carol'",
  ]) {
    await server.admin(['user', 'enable', 'carol']);
    await setKey(server, 'carol', STDIO);
    const open = (await testbed.client(STDIO, { user: 'carol' })).call('work');
    const { peer } = await testbed.backends[STDIO].call('work');
    await server.sql(statement);
    assert.ok((await (await open).answer()).error, statement);
    await peer.closed;
  }
  assert.deepEqual(await server.sql('SELECT * FROM connection_record'), []);
});

test('a server that fails on a wrong key starts at once on the right one', async (t) => {
  const backend = testbed.backends[STDIO];
  backend.onLaunch = (peer) => peer.env.KEY === 'Bearer wrong' && peer.socket.destroy();
  t.after(() => delete backend.onLaunch);
  await setKey(server, 'bob', STDIO, 'wrong');
  const client = await testbed.client(STDIO, { user: 'bob', version: PER_REQUEST });
  for (let i = 0; i < 2; i++) assert.ok((await failure(client.call('echo'))).includes(linkOf(STDIO)));
  const key = await setKey(server, 'bob', STDIO);
  assert.equal(await keySeen(client), key);
});

test('a value reaches a sandboxed child as it was typed, and is never expanded', async () => {
  const key = await setKey(server, 'alice', 'confined', '${HOME} $(id) "é"\nsecond line');
  const client = await testbed.client('confined');
  const { env } = (await (await client.call('report')).result()).structuredContent;
  assert.equal(env.KEY, `alice:${key}:\${secret:x}`);
});

test('the official client connects in the middle of a call, by the elicitation', async (t) => {
  const target = { url: testbed.url(STDIO), token: await server.token('alice', STDIO) };
  const client = await sdk.connect(t, target, 'per-request', { capabilities: URL_ELICITATION });
  let key;
  client.setRequestHandler('elicitation/create', async ({ params }) => {
    assert.equal(params.url, linkOf(STDIO));
    key = await setKey(server, 'alice', STDIO);
    return { action: 'accept' };
  });
  const { content } = await client.callTool({ name: 'echo', arguments: {} });
  assert.equal(content[0].text, key);
});

test('postern stdio links to the server that is running, and follows the connection', async (t) => {
  const args = ['stdio', STDIO, '--user', 'bob', '--data', server.data, '--config', server.configFile];
  if (server.database) args.push('--database', server.database);
  const client = new Client({ name: 'local', version: '1' }, { versionNegotiation: { mode: 'legacy' } });
  t.after(() => client.close());
  await client.connect(new StdioClientTransport({ command: BINARY, args, stderr: 'ignore' }));
  const text = async (name) => (await client.callTool({ name, arguments: {} })).content[0].text;
  assert.ok((await text('connect')).includes(linkOf(STDIO)));
  const changed = new Promise((resolve) => client.setNotificationHandler('notifications/tools/list_changed', resolve));
  const key = await setKey(server, 'bob', STDIO);
  await changed;
  assert.equal(await text('echo'), key);
});
