// What a backend's word may unlock, and what of one caller's may never reach another.
import assert from 'node:assert/strict';
import { after, afterEach, before, test } from 'node:test';
import { obtainTokens } from '../support/clients/login.mjs';
import { HANDSHAKE, PER_REQUEST, reserved } from '../support/clients/mcp.mjs';
import { textResult, tool } from '../support/servers/scripted.mjs';
import { Conversation, KINDS, Testbed, TWO_USERS, wantLogs } from '../support/testbed.mjs';

const FORM = { message: 'Who?', requestedSchema: { type: 'object', properties: {} } };
const TASKS = { extensions: { [reserved('tasks')]: {} } };
const SHARED = ['shared-handshake', 'shared-per-request'];

const testbed = new Testbed();
before(async () => {
  for (const [name, kind] of Object.entries(KINDS)) await testbed.add(name, ...kind);
  await testbed.add(SHARED[0], HANDSHAKE, 'stdio', { isolation: 'shared' });
  await testbed.add(SHARED[1], PER_REQUEST, 'stdio', { isolation: 'shared' });
  await testbed.add('shared-http', PER_REQUEST, 'http', { isolation: 'shared' });
  await testbed.add('odd', HANDSHAKE, 'stdio');
  for (const transport of ['stdio', 'http']) {
    const extended = await testbed.add(`tasks-${transport}`, PER_REQUEST, transport, { isolation: 'shared' });
    Object.assign(extended.capabilities, TASKS);
  }
  const personal = await testbed.add('personal', HANDSHAKE, 'stdio');
  personal.handlers.initialize = (call) => {
    const instructions = `for ${call.peer.env.POSTERN_USER}`;
    call.reply({ protocolVersion: HANDSHAKE, capabilities: { tools: {} }, instructions });
  };
  personal.handlers['tools/list'] = (call) =>
    call.reply({ tools: [tool('echo', { readOnlyHint: call.peer.env.POSTERN_USER !== 'bob' })] });
  await testbed.start({ users: TWO_USERS });
});
afterEach(() => testbed.reset());
after(() => testbed.stop());

const both = async (service, options) => [
  await testbed.client(service, options),
  await testbed.client(service, { ...options, user: 'bob' }),
];

for (const service of Object.keys(KINDS)) {
  test(`a tool of ${service} is read-only no longer once a change is announced`, async () => {
    const backend = testbed.backends[service];
    backend.tools = [tool('echo', { readOnlyHint: true })];
    const reader = await testbed.client(service, { access: 'read' });
    const stream = await testbed.follow(reader);
    assert.equal((await reader.call('echo')).status, 200);
    backend.tools = [tool('echo'), tool('work')];
    backend.announce((await backend.call('echo')).peer, 'tools/list_changed');
    assert.equal((await stream.next()).method, 'notifications/tools/list_changed');
    assert.equal((await reader.call('echo')).status, 403);
  });
}

test('a tool is read-only only if the whole listing says so beyond doubt', async () => {
  const backend = testbed.backends.odd;
  const reader = await testbed.client('odd', { access: 'read' });
  const stream = await testbed.follow(reader, 'file:///starts-the-child');
  const { peer } = await backend.take('resources/subscribe');
  const statusWith = async (handler) => {
    backend.handlers['tools/list'] = handler;
    peer.notify('tools/list_changed');
    await stream.next();
    const reply = await reader.call('echo');
    return reply.status === 200 ? ((await reply.answer()).error?.message ?? 200) : reply.status;
  };
  const pages = (...all) => (call) => {
    const page = call.params.cursor === undefined ? 0 : call.params.cursor.length + 1;
    call.reply({ tools: all[page], nextCursor: page + 1 < all.length ? '+'.repeat(page) : undefined });
  };
  const raw = (text) => (call) => call.send(`{"jsonrpc":"2.0","id":${call.id},"result":{"tools":[${text}]}}`);
  const harmless = tool('echo', { readOnlyHint: true });

  assert.equal(await statusWith(pages([], [tool('work')], [harmless])), 200);
  assert.equal(await statusWith(pages([harmless], [harmless])), 403);
  assert.equal(await statusWith(pages([harmless, tool('echo')])), 403);
  assert.equal(await statusWith(pages([tool('echo', { readOnlyHint: 'true' })])), 403);
  assert.equal(await statusWith(raw('{"name":"echo","annotations":{"readOnlyHint":false,"readOnlyHint":true}}')), 403);
  assert.notEqual(await statusWith(pages([])), 200);
  assert.match(await statusWith((call) => call.fail(-32603, 'Out of order')), /could not list its tools: Out of order/);
  const endless = (call) => call.reply({ tools: [harmless, tool(`t${call.id}`)], nextCursor: `${call.id}` });
  assert.match(await statusWith(endless), /does not end/);
  const restless = (call) => {
    call.notify('tools/list_changed');
    call.reply({ tools: [harmless] });
  };
  assert.equal(await statusWith(restless), 403);
  assert.equal(backend.log.filter(({ method }) => method === 'tools/call').length, 1);
});

test('a read-only call is not sent again once its tool has stopped being so', async () => {
  const backend = testbed.backends['per-request-stdio'];
  backend.tools = [tool('work', { readOnlyHint: true })];
  const reader = await testbed.client('per-request-stdio', { user: 'bob', access: 'read', capabilities: { elicitation: {} } });
  const stream = await testbed.follow(reader);
  const conversation = new Conversation(reader);
  const call = await backend.call();
  call.ask('elicitation/create', FORM);
  await conversation.question();
  backend.tools = [tool('echo'), tool('work')];
  backend.announce(call.peer, 'tools/list_changed');
  await stream.next();
  await conversation.answer({ action: 'accept', content: {} });
  assert.match((await conversation.ending()).error.message, /the tool changed/);
  assert.equal(backend.log.filter(({ method }) => method === 'tools/call').length, 1);
});

test("what one user's child says of itself holds for that user alone", async () => {
  const [alice, bob] = await both('personal', { access: 'read' });
  assert.equal((await alice.call('echo')).status, 200);
  assert.equal((await bob.connect()).server.instructions, 'for undefined');
  assert.equal((await alice.connect()).server.instructions, 'for alice');
  assert.equal((await bob.call('echo')).status, 403);
});

for (const service of SHARED) {
  test(`one ${service} child serves everybody, and relays only what names its caller`, async () => {
    const backend = testbed.backends[service];
    const clients = await both(service, { capabilities: { elicitation: {} } });
    const streams = [await testbed.follow(clients[0], 'file:///a'), await testbed.follow(clients[1], 'file:///b')];
    const open = [];
    for (const client of clients) {
      const _meta = { progressToken: 1, ...(await wantLogs(client, 'debug')) };
      const conversation = new Conversation(client, 'tools/call', { name: 'work', _meta }, { id: 1 });
      open.push({ conversation, call: await backend.call() });
    }
    assert.equal(backend.peers.length, 1);
    const [peer] = backend.peers;
    assert.equal(peer.env.POSTERN_USER, undefined);

    peer.notify('message', { level: 'error', data: "somebody's secret" });
    peer.notify('example/other', { secret: true });
    for (const uri of ['file:///a', 'file:///b']) backend.announce(peer, 'resources/updated', { uri });
    assert.equal((await streams[0].next()).params.uri, 'file:///a');
    assert.equal((await streams[1].next()).params.uri, 'file:///b');
    for (const [n, { call, conversation }] of [...open.entries()].reverse()) {
      call.notify('progress', { progressToken: call.meta.progressToken, progress: n });
      const asked = call.ask('elicitation/create', FORM);
      if (backend.version === PER_REQUEST) {
        await conversation.question();
        await conversation.answer({ action: 'decline' });
      }
      assert.equal((await asked).error?.code, backend.version === HANDSHAKE ? -32601 : undefined);
      call.reply(textResult(`for ${n}`));
      assert.equal(await conversation.text(), `for ${n}`);
      assert.deepEqual(conversation.heard.map(({ params }) => params), [{ progressToken: 1, progress: n }]);
    }
  });
}

test('a shared upstream is still told who makes each call', async () => {
  for (const [n, client] of (await both('shared-http')).entries()) {
    await (await client.call('echo')).result();
    const { headers } = await testbed.backends['shared-http'].call('echo');
    assert.equal(headers['x-forwarded-user'], ['alice', 'bob'][n]);
  }
});

for (const service of [...SHARED, 'handshake-stdio', 'per-request-http']) {
  test(`a task of ${service} passes through for its owner, and for nobody else`, async () => {
    const backend = testbed.backends[service];
    const { version } = backend;
    const options = { version, capabilities: TASKS };
    const [alice, bob] = await both(service, options);
    const login = { resource: testbed.url(service), scope: `${service}:write` };
    const token = (await obtainTokens(testbed.server, login)).access_token;
    const otherClient = await testbed.client(service, { ...options, token });

    const task = { taskId: 'task-1', status: 'working' };
    const reply = alice.request('tools/call', { name: 'work', task: { ttl: 1000 } });
    const call = await backend.call();
    assert.deepEqual(call.params.task, { ttl: 1000 });
    call.reply(version === HANDSHAKE ? { task } : { resultType: 'task', ...task });
    const created = await (await reply).result();
    assert.equal((created.task ?? created).taskId, 'task-1');

    const methods = ['tasks/get', 'tasks/cancel', version === HANDSHAKE ? 'tasks/result' : 'tasks/update'];
    for (const method of methods) backend.handlers[method] = (request) => request.reply(task);
    for (const stranger of [bob, otherClient]) {
      for (const method of methods) {
        const { error } = await (await stranger.request(method, { taskId: 'task-1' })).answer();
        assert.equal(error.code, -32602, error.message);
      }
      const meta = { [reserved('related-task')]: { taskId: 'task-1' } };
      assert.equal((await (await stranger.call('echo', {}, { meta })).answer()).error.code, -32602);
    }
    assert.ok(!backend.log.some(({ raw }) => raw.includes('task-1')));
    assert.equal((await alice.result('tasks/get', { taskId: 'task-1' })).status, 'working');
    if (version !== HANDSHAKE) return;

    backend.handlers['tasks/list'] = (list) => list.reply({ tasks: [task] });
    assert.deepEqual((await alice.result('tasks/list')).tasks, [task]);
    assert.deepEqual((await bob.result('tasks/list')).tasks, []);
    const streams = [await testbed.follow(alice), await testbed.follow(bob)];
    call.peer.notify('tasks/status', task);
    assert.deepEqual((await streams[0].next()).params, task);
    for (const peer of backend.peers.slice(-3)) peer.notify('prompts/list_changed');
    assert.equal((await streams[1].next()).method, 'notifications/prompts/list_changed');
  });
}

test('a request for an unknown task gets the same refusal, however long its instance takes to start', async () => {
  const service = 'per-request-http';
  const backend = testbed.backends[service];
  const newClient = async () => {
    const tokens = await obtainTokens(testbed.server, { resource: testbed.url(service), scope: `${service}:write` });
    const options = { version: PER_REQUEST, capabilities: TASKS, token: tokens.access_token };
    return [await testbed.client(service, options), tokens.client.client_id];
  };
  const [[stranger], [witness, witnessId]] = [await newClient(), await newClient()];
  const stream = await testbed.follow(witness);
  const discover = backend.handlers['server/discover'];
  const starting = new Promise((resolve) => (backend.handlers['server/discover'] = resolve));
  const reply = stranger.request('tasks/get', { taskId: 'unknown' });
  const probe = await starting;
  // The stream ends in a check of all leases.
  await testbed.server.sql(`DELETE FROM grants WHERE client_id = '${witnessId}'`);
  await stream.rest();
  (backend.handlers['server/discover'] = discover)(probe);
  assert.equal((await (await reply).answer()).error.code, -32602);
});

for (const service of ['tasks-stdio', 'tasks-http']) {
  test(`only its owner can listen to a task of ${service}`, async () => {
    const backend = testbed.backends[service];
    const [alice, bob] = await both(service, { version: PER_REQUEST, capabilities: TASKS });
    const created = alice.call('work');
    (await backend.call()).reply({ resultType: 'task', taskId: 'task-2', status: 'working' });
    await (await created).result();

    const notifications = { taskIds: ['task-2'] };
    const listen = (client, filter) =>
      client.request('subscriptions/listen', { notifications: filter }, { id: 'mine' });
    for (const filter of [notifications, { TaskIds: ['task-2'] }, { taskIds: 'task-2' }]) {
      assert.equal((await (await listen(bob, filter)).answer()).error.code, -32602);
    }
    const stream = await listen(alice, notifications);
    const tag = (id) => ({ [reserved('subscriptionId')]: id });
    assert.deepEqual((await stream.next()).params, { notifications, _meta: tag('mine') });

    const relayed = await backend.take(({ params }) => params?.notifications?.taskIds);
    relayed.notify('message', { level: 'error', data: 'belongs to no subscription' });
    relayed.notify('tasks', { taskId: 'task-2', status: 'completed', _meta: tag(relayed.id) });
    const update = { taskId: 'task-2', status: 'completed', _meta: tag('mine') };
    assert.deepEqual((await stream.next()).params, update);
    if (service === 'tasks-http') relayed.reply({ _meta: tag(relayed.id) });
    else relayed.notify('cancelled', { requestId: relayed.id });
    assert.equal((await stream.result())._meta[reserved('subscriptionId')], 'mine');
  });
}

test('a request for a task is an ordinary call to a backend of the other era', async () => {
  const client = await testbed.client('per-request-stdio');
  await client.result('tools/call', { name: 'echo', arguments: {}, task: {} });
  assert.equal((await testbed.backends['per-request-stdio'].call('echo')).params.task, undefined);
  assert.equal((await (await client.request('tasks/list')).answer()).error.code, -32601);
});
