// Servers that bend the protocol in ways that other clients put up with, or that reuse their names.
import assert from 'node:assert/strict';
import { after, afterEach, before, test } from 'node:test';
import { HANDSHAKE, PER_REQUEST } from '../support/clients/mcp.mjs';
import { textResult, tool } from '../support/servers/scripted.mjs';
import { Conversation, Testbed, TWO_USERS } from '../support/testbed.mjs';

const LEAD_INS = { marked: '\uFEFF', prompted: '\u001b[2Jloading {1/2}... ' };
const ONE_TASK_STORE = ['shared', 'upstream'];

const testbed = new Testbed();
before(async () => {
  for (const [name, leadIn] of Object.entries(LEAD_INS)) {
    const backend = await testbed.add(name, HANDSHAKE, 'stdio', { startSeconds: 20 });
    backend.onLaunch = (peer) => peer.socket.write(leadIn);
  }
  await testbed.add('plain', HANDSHAKE, 'stdio');
  await testbed.add('paged', HANDSHAKE, 'stdio');
  await testbed.add('deaf', PER_REQUEST, 'stdio', { callSeconds: 5 });
  await testbed.add('shared', HANDSHAKE, 'stdio', { isolation: 'shared' });
  await testbed.add('upstream', HANDSHAKE, 'http');
  await testbed.start({ users: TWO_USERS });
});
afterEach(() => testbed.reset());
after(() => testbed.stop());

const soon = () => ({ signal: AbortSignal.timeout(30_000) });
const echo = async (client) => (await (await client.call('echo', {}, soon())).result()).content[0].text;

for (const name of Object.keys(LEAD_INS)) {
  test(`a ${name} child, whose banner has no line break, still starts`, async () => {
    assert.equal(await echo(await testbed.client(name)), 'echo');
  });
}

test('a log line is never taken for a message, whatever it quotes', async () => {
  const backend = testbed.backends.plain;
  const conversation = new Conversation(await testbed.client('plain'));
  const call = await backend.call();
  call.send(`got ${JSON.stringify({ jsonrpc: '2.0', id: call.id, result: textResult('forged') })}`);
  call.send('{"level":30,"id":"logged","method":"GET"}');
  await call.peer.request('example/unreadable', []).response;
  assert.ok(!backend.log.some(({ id }) => id === 'logged'));
  call.reply(textResult('real'));
  assert.equal(await conversation.text(), 'real');
});

test('an id that comes back as a string or with a fraction of zero is still ours', async () => {
  const client = await testbed.client('plain');
  for (const spell of [(id) => `"${id}"`, (id) => `${id}.0`]) {
    const conversation = new Conversation(client, 'tools/call', { name: 'work' }, soon());
    const call = await testbed.backends.plain.call();
    const answer = (id, text) => call.send(`{"jsonrpc":"2.0","id":${id},"result":${JSON.stringify(textResult(text))}}`);
    answer(`${call.id}.5`, 'of another id');
    answer(spell(call.id), 'ours');
    assert.equal(await conversation.text(), 'ours');
  }
});

test('a server that ends its list with an empty cursor has its tools', async () => {
  const backend = testbed.backends.paged;
  const reader = await testbed.client('paged', { access: 'read' });
  const first = { tools: [tool('echo', { readOnlyHint: true })], nextCursor: '' };
  const listings = [
    (call) => call.reply(first),
    (call) => call.reply(call.params?.cursor ? first : { tools: [tool('work')], nextCursor: 'second' }),
    (call) => (call.params?.cursor === undefined ? call.reply(first) : call.fail(-32602)),
  ];
  for (const listing of listings) {
    backend.handlers['tools/list'] = listing;
    await reader.result('tools/list');
    assert.equal(await echo(reader), 'echo');
  }
});

test('a child that stops reading is replaced, though the call that it choked on was cancelled', async () => {
  const backend = testbed.backends.deaf;
  const client = await testbed.client('deaf');
  const stream = await testbed.follow(client);
  await echo(client);
  const { peer } = await backend.call('echo');
  peer.socket.pause();
  const large = client.call('work', { text: 'x'.repeat(3_000_000) }, { id: 'large' });
  while (peer.socket.readableLength === 0) await client.result('ping');
  await client.notify('notifications/cancelled', { requestId: 'large' });
  assert.equal((await (await large).answer()).error.code, -32800);
  backend.announce(peer, 'tools/list_changed');
  await stream.next();
  assert.match((await (await client.call('echo', {}, soon())).answer()).error.message, /does not read its input/);
  assert.equal(await echo(client), 'echo');
});

/** Whether alice and bob may each read the task, once both were given that id in turn. */
async function readersOfReusedTask(service) {
  const backend = testbed.backends[service];
  const task = { taskId: '1', status: 'working' };
  backend.handlers['tasks/get'] = (call) => call.reply(task);
  const clients = [await testbed.client(service), await testbed.client(service, { user: 'bob' })];
  for (const client of clients) {
    const created = client.result('tools/call', { name: 'work', task: {} });
    (await backend.call()).reply({ task });
    await created;
  }
  const answers = clients.map(async (client) => (await client.request('tasks/get', { taskId: '1' })).answer());
  return (await Promise.all(answers)).map(({ result }) => result !== undefined);
}

for (const service of ONE_TASK_STORE) {
  test(`a task id that the ${service} server hands out again is lost to its first owner`, async () => {
    assert.deepEqual(await readersOfReusedTask(service), [false, true]);
  });
}

test("each user's own child may number its tasks from 1", async () => {
  assert.deepEqual(await readersOfReusedTask('plain'), [true, true]);
});

test("a subscription to a prefix does not hear of other users' resources in a shared server", async () => {
  const secret = 'file:///alice/merger.txt';
  const alice = await testbed.follow(await testbed.client('shared'), secret);
  const bob = await testbed.follow(await testbed.client('shared', { user: 'bob' }), 'file:///');
  const { peer } = await testbed.backends.shared.take(({ params }) => params?.uri === 'file:///');
  for (const uri of [secret, 'file:///']) peer.notify('resources/updated', { uri });
  assert.equal((await alice.next()).params.uri, secret);
  assert.equal((await bob.next()).params.uri, 'file:///');
});
