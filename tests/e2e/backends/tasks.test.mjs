// Who may use a task, and how long its child is kept for it.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { HANDSHAKE, PER_REQUEST, reserved } from '../support/clients/mcp.mjs';
import { TWO_USERS, testbedFor } from '../support/testbed.mjs';

const TASKS = { extensions: { [reserved('tasks')]: {} } };
const NO_SUCH_TASK = -32602;

async function serve(t, { version = HANDSHAKE, transport = 'stdio', config, ...settings } = {}) {
  const testbed = testbedFor(t);
  const backend = await testbed.add('jobs', version, transport, settings);
  Object.assign(backend.capabilities, TASKS);
  for (const name of ['get', 'cancel', 'update', 'result']) {
    backend.handlers[`tasks/${name}`] = (call) => call.reply({ taskId: call.params.taskId, status: 'working' });
  }
  await testbed.start({ users: TWO_USERS, config });
  const client = (options) => testbed.client('jobs', { version, capabilities: TASKS, ...options });

  /** Returns the child or session that has the task. */
  async function create(owner, task, name = 'work') {
    const reply = owner.request('tools/call', { name, task: {} });
    const call = await backend.call(name);
    call.reply(version === HANDSHAKE ? { task } : { resultType: 'task', ...task });
    await (await reply).result();
    return call.peer;
  }
  return { testbed, backend, client, create };
}

const errorOf = async (client, method, params) => (await (await client.request(method, params)).answer()).error;
const getError = async (client, taskId) => (await errorOf(client, 'tasks/get', { taskId }))?.code;

for (const version of [HANDSHAKE, PER_REQUEST]) {
  for (const transport of ['stdio', 'http']) {
    test(`a ${version} task over ${transport} needs the scopes of the call that made it`, async (t) => {
      const { backend, client, create } = await serve(t, { version, transport });
      const [writer, reader] = [await client(), await client({ access: 'read' })];
      await create(writer, { taskId: 'written' });
      await create(reader, { taskId: 'read' }, 'look');

      for (const name of ['get', 'cancel', version === HANDSHAKE ? 'result' : 'update']) {
        assert.equal((await errorOf(reader, `tasks/${name}`, { taskId: 'written' })).code, NO_SUCH_TASK);
      }
      const _meta = { [reserved('related-task')]: { taskId: 'written' } };
      assert.equal((await errorOf(reader, 'tools/call', { name: 'look', _meta })).code, NO_SUCH_TASK);
      assert.ok(!backend.log.some(({ raw }) => raw?.includes('written')));
      for (const [owner, id] of [[writer, 'written'], [writer, 'read'], [reader, 'read']]) {
        assert.equal(await getError(owner, id), undefined);
      }
      if (version !== HANDSHAKE) return;
      backend.handlers['tasks/list'] = (call) => call.reply({ tasks: [{ taskId: 'written' }, { taskId: 'read' }] });
      assert.deepEqual((await reader.result('tasks/list')).tasks, [{ taskId: 'read' }]);
    });
  }
}

test('a client with no child yet may listen to an empty list of tasks', async (t) => {
  const { client } = await serve(t, { version: PER_REQUEST });
  const notifications = { toolsListChanged: true, taskIds: [] };
  const stream = await (await client()).request('subscriptions/listen', { notifications });
  assert.equal((await stream.next()).method, 'notifications/subscriptions/acknowledged');
  stream.close();
});

test('a task asks its question through tasks/result, also after a step-up', async (t) => {
  const { backend, client, create } = await serve(t);
  const capabilities = { elicitation: {} };
  const [reader, writer] = [await client({ capabilities, access: 'read' }), await client({ capabilities })];
  await create(reader, { taskId: 'asks' }, 'look');
  backend.handlers['tasks/result'] = () => {};
  const _meta = { [reserved('related-task')]: { taskId: 'asks' } };
  for (const owner of [reader, writer]) {
    const replying = owner.request('tasks/result', { taskId: 'asks' });
    const call = await backend.take('tasks/result');
    const requestedSchema = { type: 'object', properties: {} };
    const asked = call.ask('elicitation/create', { message: 'Sure?', requestedSchema, _meta });
    const reply = await replying;
    await owner.respond((await reply.next()).id, { action: 'decline' });
    assert.equal((await asked).result.action, 'decline');
    call.replyText('done');
    await reply.result();
  }
});

test('a task is closed, also to an open tasks/result, once its tool is excluded', async (t) => {
  const { testbed, backend, client, create } = await serve(t);
  const writer = await client();
  await create(writer, { taskId: '1' });
  delete backend.handlers['tasks/result'];
  const waiting = errorOf(writer, 'tasks/result', { taskId: '1' });
  await backend.take('tasks/result');
  testbed.server.writeConfig({ mcpServers: { jobs: { ...testbed.services.jobs, excludeTools: ['work'] } } });
  process.kill(testbed.server.pid, 'SIGHUP');
  assert.match((await waiting).message, /no longer allows/);
  assert.equal(await getError(writer, '1'), NO_SUCH_TASK);
});

test('a task handle ends with its child, whose successor may reuse the id', async (t) => {
  const { backend, client, create } = await serve(t, { isolation: 'shared' });
  const [alice, bob] = [await client(), await client({ user: 'bob' })];
  const child = await create(alice, { taskId: '1' });
  const lost = alice.call('work');
  await backend.call();
  child.socket.destroy();
  await (await lost).answer();
  await (await bob.call('echo')).result();
  assert.equal(await getError(alice, '1'), NO_SUCH_TASK);
});

test("two children of one caller may each have a task of the same id", async (t) => {
  const { backend, client, create } = await serve(t);
  const askable = { capabilities: { elicitation: {} } };
  const [writer, reader] = [await client(askable), await client({ ...askable, access: 'read' })];
  const children = [await create(writer, { taskId: '1' }), await create(reader, { taskId: '1' }, 'look')];
  for (const [n, owner] of [writer, reader].entries()) {
    await owner.result('tasks/get', { taskId: '1' });
    assert.equal((await backend.take('tasks/get')).peer, children[n]);
  }
});

test("a tasks/list cursor tells nothing of the server's, and serves only its user", async (t) => {
  const { backend, client, create } = await serve(t, { isolation: 'shared' });
  const [alice, bob] = [await client(), await client({ user: 'bob' })];
  await create(bob, { taskId: 'of-bob' });
  await create(alice, { taskId: 'of-alice' });
  backend.handlers['tasks/list'] = (call) =>
    call.reply(
      call.params.cursor === 'of-bob'
        ? { tasks: [{ taskId: 'of-alice' }] }
        : { tasks: [{ taskId: 'of-bob' }], nextCursor: 'of-bob' },
    );
  const first = await alice.result('tasks/list');
  const decoded = Buffer.from(first.nextCursor, 'base64url').toString();
  assert.doesNotMatch(JSON.stringify(first) + decoded, /of-bob/);
  assert.deepEqual(await alice.result('tasks/list', { cursor: first.nextCursor }), { tasks: [{ taskId: 'of-alice' }] });
  assert.equal((await errorOf(bob, 'tasks/list', { cursor: first.nextCursor })).code, -32602);
  assert.equal((await errorOf(alice, 'tasks/list', { cursor: 'of-bob' })).code, -32602);
});

for (const [version, ttl] of [[HANDSHAKE, 'ttl'], [PER_REQUEST, 'ttlMs']]) {
  test(`a ${version} child is not evicted before its task's ttl`, async (t) => {
    const { backend, client, create } = await serve(t, { version, config: { limits: { children: 1 } } });
    const [alice, bob] = [await client(), await client({ user: 'bob' })];
    const child = await create(alice, { taskId: '1', status: 'completed', [ttl]: 600_000 });
    assert.match((await errorOf(bob, 'tools/call', { name: 'echo', arguments: {} })).message, /are busy/);

    backend.handlers['tasks/get'] = (call) => call.reply({ taskId: '1', status: 'completed', [ttl]: 0 });
    await alice.result('tasks/get', { taskId: '1' });
    await (await bob.call('echo')).result();
    await child.closed;
  });
}

test('a child whose task has no ttl is not idle until that task is seen to end', async (t) => {
  const { backend, client, create } = await serve(t, { idleSeconds: 1 });
  const [alice, bob] = [await client(), await client({ user: 'bob' })];
  const child = await create(alice, { taskId: '1', status: 'working', ttl: null });
  await (await bob.call('echo')).result();
  await (await backend.call('echo')).peer.closed;

  backend.handlers['tasks/get'] = (call) => call.reply({ taskId: '1', status: 'failed', ttl: null });
  assert.equal((await alice.result('tasks/get', { taskId: '1' })).status, 'failed');
  await child.closed;
});
