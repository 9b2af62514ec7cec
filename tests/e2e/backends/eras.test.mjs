// Which era and version a backend is spoken to in, and what crosses between eras.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { ERAS, HANDSHAKE, PER_REQUEST, reserved } from '../support/clients/mcp.mjs';
import { run, scratch, startPostern } from '../support/postern.mjs';
import { startHttpFixture, stdioFixture } from '../support/servers/fixture.mjs';
import { SERVER_INFO } from '../support/servers/scripted.mjs';
import { connect } from '../support/clients/sdk-client.mjs';
import { echo, failure, testbedFor, TWO_USERS } from '../support/testbed.mjs';

const APPS = { 'io.modelcontextprotocol/ui': { mimeTypes: ['text/html;profile=mcp-app'] } };
const TASKS = { list: {} };

const sent = (backend, wanted) => backend.log.filter(({ method }) => method === wanted);
const eraOf = (call) => call.meta?.[reserved('protocolVersion')] ?? HANDSHAKE;

/** A per-request server that also has a handshake, though with no session over HTTP. */
async function addDual(testbed, name, transport, settings) {
  const backend = await testbed.add(name, PER_REQUEST, transport, settings);
  const capabilities = { tools: {}, tasks: TASKS };
  backend.handlers.initialize = (call) => call.reply({ protocolVersion: HANDSHAKE, capabilities, serverInfo: SERVER_INFO });
  backend.handlers.GET = (call) => call.response.writeHead(405).end();
  return backend;
}

/** The era in which this client's call reaches the backend. */
async function eraUsed(testbed, name, options) {
  await echo(await testbed.client(name, options));
  return eraOf(await testbed.backends[name].call('echo'));
}

describe('a server of both eras', { concurrency: true }, () => {
  for (const [how, transport, settings] of [
    ['as a child', 'stdio', {}],
    ['as a child with no warm-up', 'stdio', { env: { WHO: '${user}' } }],
    ['as an upstream', 'http', {}],
  ]) {
    test(`is spoken to in each client's own, ${how}`, async (t) => {
      const testbed = testbedFor(t);
      await addDual(testbed, 's', transport, settings);
      await testbed.start();
      assert.deepEqual((await testbed.client('s')).server.capabilities.tasks, TASKS);
      for (const version of [...ERAS, ...ERAS]) assert.equal(await eraUsed(testbed, 's', { version }), version);
    });
  }

  test("is not taken to lack an era because it refuses one client's initialize", async (t) => {
    const testbed = testbedFor(t);
    const { handlers } = await addDual(testbed, 's', 'stdio');
    const { initialize } = handlers;
    handlers.initialize = (call) => (call.params.capabilities.sampling ? call.fail(-32602) : initialize(call));
    await testbed.start({ users: TWO_USERS });
    assert.equal(await eraUsed(testbed, 's', { user: 'bob', capabilities: { sampling: {} } }), PER_REQUEST);
    assert.equal(await eraUsed(testbed, 's'), HANDSHAKE);
  });

  test('gets only the era that is configured, and no probe', async (t) => {
    const testbed = testbedFor(t);
    const old = await addDual(testbed, 'old', 'stdio', { era: 'handshake' });
    const modern = await addDual(testbed, 'new', 'stdio', { era: 'per-request' });
    const wrong = await testbed.add('wrong', HANDSHAKE, 'stdio', { era: 'per-request' });
    await testbed.start();
    for (const version of ERAS) {
      assert.equal(await eraUsed(testbed, 'old', { version }), HANDSHAKE);
      assert.equal(await eraUsed(testbed, 'new', { version }), PER_REQUEST);
    }
    const client = await testbed.client('wrong', { version: PER_REQUEST });
    assert.match(await failure(client.call('echo')), /refused server\/discover: Method not found/);
    assert.deepEqual([sent(old, 'server/discover'), sent(modern, 'initialize'), sent(wrong, 'initialize')], [[], [], []]);
  });

  test('stays in the per-request era if it is shared, or if it would forget what the client can do', async (t) => {
    const testbed = testbedFor(t);
    const shared = await addDual(testbed, 'shared', 'stdio', { isolation: 'shared' });
    await addDual(testbed, 'stateless', 'http');
    await testbed.start();
    for (const version of ERAS) assert.equal(await eraUsed(testbed, 'shared', { version }), PER_REQUEST);
    assert.equal(shared.peers.length, 1);
    assert.equal(await eraUsed(testbed, 'stateless', { capabilities: { elicitation: {} } }), PER_REQUEST);
  });

  test('on the official SDK is spoken to in each client\'s own', async (t) => {
    const upstream = await startHttpFixture();
    const server = await startPostern({ config: { mcpServers: { child: stdioFixture(), upstream: { url: upstream.url } } } });
    t.after(() => server.stop().finally(upstream.stop));
    for (const name of ['child', 'upstream']) {
      const service = { url: `${server.url}/${name}/mcp`, token: await server.token('alice', name) };
      for (const era of ['handshake', 'per-request']) {
        const client = await connect(t, service, era);
        assert.equal((await client.callTool({ name: 'report_era' })).content[0].text, era);
      }
    }
  });
});

describe('a server with no handshake still serves handshake clients', { concurrency: true }, () => {
  for (const [reaction, handler] of Object.entries({
    'does not know initialize': (call) => call.fail(-32601),
    'finds it malformed': (call) => call.fail(-32602),
    exits: (call) => call.peer.socket.end(),
    'ignores it': () => {},
  })) {
    test(`if it ${reaction}`, async (t) => {
      const testbed = testbedFor(t);
      const backend = await testbed.add('s', PER_REQUEST, 'stdio');
      backend.handlers.initialize = handler;
      await testbed.start();
      assert.equal(await eraUsed(testbed, 's'), PER_REQUEST);
      assert.equal(new Set(sent(backend, 'initialize').map(({ peer }) => peer)).size, 1);
      assert.doesNotMatch(testbed.server.stderr, /failed/);
    });
  }
});

test('MCP Apps crosses eras in both directions, and no other extension does', async (t) => {
  const testbed = testbedFor(t);
  const extensions = { ...APPS, 'example.com/other': {} };
  const old = await testbed.add('old', HANDSHAKE, 'stdio');
  const modern = await testbed.add('new', PER_REQUEST, 'stdio');
  for (const backend of [old, modern]) backend.capabilities.extensions = extensions;
  await testbed.start();

  const older = await testbed.client('new', { capabilities: { extensions } });
  await echo(older);
  assert.deepEqual(older.server.capabilities.extensions, APPS);
  assert.deepEqual((await modern.call('echo')).meta[reserved('clientCapabilities')], { extensions: APPS });

  const newer = await testbed.client('old', { version: PER_REQUEST, capabilities: { extensions } });
  await echo(newer);
  assert.deepEqual((await newer.result('server/discover')).capabilities.extensions, APPS);
  const { peer } = await old.call('echo');
  assert.deepEqual((await peer.seen('initialize')).params.capabilities, { extensions: APPS });
});

test('an upstream gets initialize however it refuses the probe', async (t) => {
  const testbed = testbedFor(t);
  const refusals = { reset: ({ response }) => response.destroy(), idless: (call) => call.finish({ id: null, error: { code: -32600, message: 'no' } }) };
  for (const status of [202, 401, 403, 429, 503]) refusals[`http${status}`] = ({ response }) => response.writeHead(status).end();
  for (const [name, refuse] of Object.entries(refusals)) (await testbed.add(name, HANDSHAKE, 'http')).handlers['server/discover'] = refuse;
  await testbed.start();
  for (const name of Object.keys(refusals)) await echo(await testbed.client(name));
});

test('a server that refuses newer versions is offered older ones, and then only the right one', async (t) => {
  const testbed = testbedFor(t);
  const only = '2025-03-26';
  const refusals = {
    listing: ['stdio', (call) => call.fail(-32602, 'No', { supported: [only, '2024-11-05'] })],
    terse: ['stdio', (call) => call.fail(-32603, 'No')],
    exiting: ['stdio', (call) => [call.fail(-32600, 'No'), call.peer.socket.end()]],
    http: ['http', ({ response }) => response.writeHead(400).end('Unsupported version')],
  };
  for (const [name, [transport, refuse]] of Object.entries(refusals)) {
    const { handlers } = await testbed.add(name, only, transport);
    const { initialize } = handlers;
    handlers.initialize = (call) => (call.params.protocolVersion === only ? initialize(call) : call.peer.socket?.writableEnded || refuse(call));
  }
  await testbed.start();
  for (const [name, backend] of Object.entries(testbed.backends)) {
    await echo(await testbed.client(name));
    const { peer } = await backend.call('echo');
    assert.deepEqual(sent(peer, 'initialize').map(({ params }) => params.protocolVersion), [only], name);
  }
  assert.equal(sent(testbed.backends.listing, 'initialize').length, 3);
});

test('a wrong era or caFile is refused with its cause', async () => {
  const url = 'https://127.0.0.1:9/mcp';
  for (const [entry, why] of [
    [{ url, era: 'modern' }, /handshake.*per-request/],
    [{ url, type: 'sse', era: 'per-request' }, /only the handshake era/],
    [{ builtin: 'notes', era: 'handshake' }, /"era" goes with/],
    [{ command: 'sh', caFile: 'ca.pem' }, /"caFile" goes with "url"/],
    [{ url, caFile: 'absent.pem' }, /cannot read its caFile .*absent\.pem/],
  ]) {
    const file = join(scratch(), 'postern.json');
    writeFileSync(file, JSON.stringify({ mcpServers: { s: entry } }));
    const { stdout, stderr } = await run(['check', '--config', file, '--data', scratch()]);
    assert.match(stdout + stderr, why);
  }
});
