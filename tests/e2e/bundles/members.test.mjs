// Names, pages, children, tasks, and members that are down, slow or changed.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { ERAS, HANDSHAKE, PER_REQUEST, reserved } from '../support/clients/mcp.mjs';
import { tool } from '../support/servers/scripted.mjs';
import { errorOf, hear, pages, siteFor, toolNames } from './site.mjs';

const ran = async (client, name) => (await (await client.call(name)).result()).content[0].text;

test('every name fits a model API, is the same after a restart, and reaches its own tool', async (t) => {
  const site = siteFor(t);
  const own = ['plain', 'b__c', 'c', 'dotted.name', 'dotted/name', 'ünï', '', `${'x'.repeat(70)}1`, `${'x'.repeat(70)}2`, 'ends_0123abcd'];
  const members = ['a', 'a__b', 'my.files', 'm'.repeat(64), `${'m'.repeat(63)}n`];
  for (const name of members) {
    const backend = await site.member(name, PER_REQUEST, 'http', { tools: own.map((each) => tool(each)) });
    backend.handlers['tools/call'] = (call) => call.replyText(`${name} ${call.params.name}`);
  }
  await site.start();
  const client = await site.open();
  const names = await toolNames(client);
  for (const name of names) assert.match(name, /^[A-Za-z0-9_-]{1,64}$/);
  assert.ok(names.includes('a__plain') && names.includes('a__b__c') && names.includes('a__ends_0123abcd'));
  await site.server.restart();
  const answers = [];
  for (const name of names) answers.push(await ran(client, name));
  assert.deepEqual(answers.sort(), members.flatMap((member) => own.map((name) => `${member} ${name}`)).sort());
  assert.deepEqual(await toolNames(client), names);
});

test("lists are paged, across members and within one, and lose nothing", async (t) => {
  const site = siteFor(t);
  const sizes = { few: 3, many: 1200, more: 900, last: 2 };
  const numbers = (count) => Array.from({ length: count }, (_, index) => `t${String(index).padStart(4, '0')}`);
  for (const [name, count] of Object.entries(sizes)) {
    const tools = numbers(count).reverse().map((each) => tool(each));
    const backend = await site.member(name, PER_REQUEST, 'http', { tools, resources: [`${name}://only`] });
    if (name !== 'many') continue;
    backend.handlers['resources/list'] = (call) => {
      const nextCursor = call.params.cursor === undefined ? 'a/"é' : undefined;
      call.reply({ resources: [{ uri: `many://${call.params.cursor ?? 'first'}` }], nextCursor });
    };
  }
  await site.start();
  const client = await site.open({ version: PER_REQUEST });
  assert.ok((await pages(client, 'tools/list')).length > 1);
  const expected = Object.entries(sizes).flatMap(([name, count]) => numbers(count).map((each) => `${name}__${each}`));
  assert.deepEqual(await toolNames(client), expected);
  const uris = (await pages(client, 'resources/list')).flatMap(({ resources }) => resources.map(({ uri }) => uri));
  assert.deepEqual(uris, ['few://only', 'many://first', 'many://a/"é', 'more://only', 'last://only']);
  assert.equal((await client.result('resources/read', { uri: uris[2] })).contents[0].text, 'many');
});

test('a resource that two members have goes to the first, with a warning', async (t) => {
  const site = siteFor(t);
  await site.member('one', HANDSHAKE, 'http', { resources: ['file:///both'], templates: ['item://{id}'] });
  await site.member('two', HANDSHAKE, 'http', { templates: ['file:///{name}', 'item://{id}/detail'] });
  await site.start();
  const reader = async (client, uri) => (await client.result('resources/read', { uri })).contents[0].text;
  const client = await site.open();
  assert.equal(await reader(client, 'file:///both'), 'one');
  await site.server.waitFor('stderr', /both "one" and "two" have the resource file:\/\/\/both/);
  assert.equal(await reader(client, 'item://7/detail'), 'two');
  const narrow = await site.open({ scope: 'two:read' });
  assert.equal(await reader(narrow, 'file:///both'), 'two');
  site.backends.one.resources.push('new://later');
  assert.equal((await errorOf(narrow, 'resources/read', { uri: 'new://later' })).code, -32002);
  assert.equal(await reader(client, 'new://later'), 'one');
});

test("listing starts no child whose tools are known, and a call shares the member's own child", async (t) => {
  const site = siteFor(t);
  const plain = await site.member('plain', HANDSHAKE, 'stdio');
  const own = await site.member('own', HANDSHAKE, 'stdio', { settings: { env: { WHO: '${user}' }, idleSeconds: 1 } });
  await site.start();
  const client = await site.open();
  const names = await toolNames(client);
  assert.equal(names.length, 6);
  assert.deepEqual([plain.peers.length, own.peers.length], [1, 1], 'the warm-up, and a child for the user');
  await own.peers[0].closed;
  assert.deepEqual(await toolNames(client), names);
  assert.deepEqual([plain.peers.length, own.peers.length], [1, 1]);

  const stream = await site.follow(client);
  plain.tools.push(tool('personal'));
  await ran(client, 'plain__echo');
  await hear(stream, 'tools/list_changed');
  assert.ok((await toolNames(client)).includes('plain__personal'));
  await ran(await site.client('plain'), 'echo');
  assert.equal(plain.peers.length, 2);
  stream.close();
  const [row] = await site.server.sql("SELECT service, detail FROM audit WHERE event = 'tool.called' ORDER BY id LIMIT 1");
  assert.deepEqual([row.service, JSON.parse(row.detail).tool, JSON.parse(row.detail).bundle], ['plain', 'echo', 'all']);
});

for (const version of ERAS) {
  test(`a member that is down or slow hides no other from a ${version} client, which hears when it is back`, async (t) => {
    const site = siteFor(t);
    const down = await site.member('down', PER_REQUEST, 'http');
    const slow = await site.member('slow', PER_REQUEST, 'http');
    await site.member('fine', HANDSHAKE, 'stdio');
    await site.member('broken', HANDSHAKE, 'stdio', { settings: { env: { KEY: '${NO_SUCH_VARIABLE}' } } });
    down.intercept = (request, response) => response.writeHead(503).end();
    const listTools = slow.handlers['tools/list'];
    const waiting = [];
    slow.handlers['tools/list'] = (call) => waiting.push(call);
    await site.start();
    const client = await site.open({ version });
    const stream = await site.follow(client);
    const members = async () => [...new Set((await toolNames(client)).map((name) => name.split('__')[0]))];
    const untilListed = async (name) => {
      do await hear(stream, 'tools/list_changed');
      while (!(await members()).includes(name));
    };
    if (!(await members()).includes('fine')) await untilListed('fine');
    assert.deepEqual(await members(), ['fine']);
    assert.equal(await ran(client, 'fine__echo'), 'echo');
    assert.match((await errorOf(client, 'tools/call', { name: 'down__echo' })).message, /The server behind "down" failed/);

    slow.handlers['tools/list'] = listTools;
    waiting.forEach(listTools);
    await untilListed('slow');
    down.intercept = undefined;
    await untilListed('down');
    stream.close();
  });

  test(`two members' ${version} tasks with one id stay apart`, async (t) => {
    const site = siteFor(t);
    const capabilities = version === HANDSHAKE ? {} : { extensions: { [reserved('tasks')]: {} } };
    for (const name of ['one', 'two']) {
      const backend = await site.member(name, version, 'stdio');
      Object.assign(backend.capabilities, capabilities, version === HANDSHAKE && { tasks: { list: {} } });
      const task = { taskId: '1', status: 'working', statusMessage: name };
      backend.handlers['tools/call'] = (call) => call.reply(version === HANDSHAKE ? { task } : { resultType: 'task', ...task });
      backend.handlers['tasks/get'] = (call) => call.reply({ ...task, taskId: call.params.taskId });
      backend.handlers['tasks/list'] = (call) => call.reply({ tasks: [task] });
    }
    await site.start();
    const client = await site.open({ version, capabilities: { ...capabilities, elicitation: {} } });
    const ids = [];
    for (const name of ['one', 'two']) {
      const result = await client.result('tools/call', { name: `${name}__work`, task: {} });
      ids.push((result.task ?? result).taskId);
    }
    assert.deepEqual(ids, ['one:1', 'two:1']);
    for (const taskId of ids) {
      const task = await client.result('tasks/get', { taskId });
      assert.deepEqual([task.taskId, task.statusMessage], [taskId, taskId.split(':')[0]]);
    }
    const narrow = await site.open({ version, capabilities, scope: 'one:write two:read' });
    for (const taskId of ['1', 'two:1', 'one:2', 'three:1']) {
      assert.equal((await errorOf(narrow, 'tasks/get', { taskId })).code, -32602, taskId);
    }

    const { two } = site.backends;
    if (version === HANDSHAKE) {
      assert.ok(client.server.capabilities.tasks.requests.tools.call);
      assert.deepEqual((await client.result('tasks/list')).tasks.map(({ taskId }) => taskId), ids);
      const related = (taskId) => ({ [reserved('related-task')]: { taskId } });
      const reply = client.request('tasks/result', { taskId: 'two:1' });
      const call = await two.take('tasks/result');
      const asked = call.ask('elicitation/create', { message: '?', requestedSchema: { type: 'object', properties: {} }, _meta: related('1') });
      const question = await (await reply).next();
      assert.deepEqual(question.params._meta, related('two:1'));
      await client.respond(question.id, { action: 'decline', _meta: related('two:1') });
      assert.deepEqual((await asked).result._meta, related('1'));
      call.notify('tasks/status', { taskId: '1', status: 'completed' });
      assert.equal((await hear(await reply, 'tasks/status')).taskId, 'two:1');
      call.reply({ content: [], taskId: 'its own', _meta: related('1') });
      assert.deepEqual(await (await reply).result(), { content: [], taskId: 'its own', _meta: related('two:1') });
      return;
    }
    assert.equal((await errorOf(narrow, 'subscriptions/listen', { notifications: { taskIds: ids } })).code, -32602);
    const notifications = { toolsListChanged: true, taskIds: ids };
    const stream = await client.request('subscriptions/listen', { notifications });
    assert.deepEqual((await hear(stream, 'subscriptions/acknowledged')).notifications, notifications);
    const listen = await two.take(({ params }) => params?.notifications?.taskIds);
    assert.deepEqual(listen.params.notifications, { taskIds: ['1'] });
    listen.notify('tasks', { taskId: '1', status: 'completed', _meta: { [reserved('subscriptionId')]: listen.id } });
    assert.equal((await hear(stream, 'tasks')).taskId, 'two:1');
    stream.close();
    await listen.cancelled();
  });

  test(`a ${version} stream outlasts a reload, and stops hearing a member that was closed to its user`, async (t) => {
    const site = siteFor(t);
    const kept = await site.member('kept', HANDSHAKE, 'stdio', { resources: ['kept://it'] });
    const lost = await site.member('lost', HANDSHAKE, 'stdio', { resources: ['lost://it'], settings: { isolation: 'shared' } });
    await site.start();
    const client = await site.open({ version });
    const stream = await site.follow(client, 'kept://it', 'lost://it');
    const [{ peer: first }, { peer: second }] = [await kept.take('resources/subscribe'), await lost.take('resources/subscribe')];
    const open = client.call('lost__work');
    await lost.call('work');

    site.services.lost.allow = ['nobody'];
    site.services.kept.env = { CHANGED: '1' };
    await site.reload();
    assert.equal((await (await open).answer()).error.code, -32800);
    await hear(stream, 'tools/list_changed');
    const { peer } = await kept.take('resources/subscribe');
    assert.notEqual(peer, first);
    second.notify('resources/updated', { uri: 'lost://it' });
    await second.ask('ping');
    peer.notify('resources/updated', { uri: 'kept://it' });
    assert.equal((await hear(stream, 'resources/updated')).uri, 'kept://it');
    assert.deepEqual(await toolNames(client), ['kept__echo', 'kept__look', 'kept__work']);
    stream.close();
  });
}

test('a batch goes to several members, and one that is down fails only its own call', async (t) => {
  const site = siteFor(t);
  for (const name of ['one', 'two']) await site.member(name, HANDSHAKE, 'stdio');
  await site.member('broken', HANDSHAKE, 'stdio', { settings: { env: { KEY: '${NO_SUCH_VARIABLE}' } } });
  await site.start();
  const client = await site.open({ version: '2025-03-26' });
  const calls = ['one', 'broken', 'two'].map((id) => ({
    jsonrpc: '2.0', id, method: 'tools/call', params: { name: `${id}__echo`, arguments: { text: id } },
  }));
  const answers = (await (await client.post(calls)).rest()).flat();
  const outcomes = Object.fromEntries(answers.map(({ id, result, error }) => [id, result?.content[0].text ?? error.code]));
  assert.deepEqual(outcomes, { one: 'one', broken: -32603, two: 'two' });
});

test("a member's question outside any call is withdrawn when that member is replaced", async (t) => {
  const site = siteFor(t);
  const backend = await site.member('one', HANDSHAKE, 'stdio', { settings: { relayRoots: true } });
  await site.start();
  const client = await site.open({ capabilities: { roots: { listChanged: true } } });
  const stream = await site.follow(client);
  await ran(client, 'one__echo');
  const peer = backend.peers.at(-1);
  await client.notify('notifications/roots/list_changed');
  await peer.seen('notifications/roots/list_changed');
  const answered = peer.ask('roots/list');
  await client.respond((await stream.next()).id, { roots: [] });
  assert.deepEqual((await answered).result, { roots: [] });

  peer.request('roots/list');
  const { id } = await stream.next();
  site.services.one.env = { CHANGED: '1' };
  await site.reload();
  assert.equal((await hear(stream, 'cancelled')).requestId, id);
  assert.equal((await client.respond(id, { roots: [] })).status, 202);
  stream.close();
});

for (const version of ERAS) {
  test(`a ${version} subscription reaches a member that was down or slow when it was made`, async (t) => {
    const site = siteFor(t);
    const down = await site.member('down', HANDSHAKE, 'stdio', { resources: ['down://it'] });
    const slow = await site.member('slow', HANDSHAKE, 'stdio', { resources: ['slow://it'] });
    const [listDown, listSlow] = [down.handlers['resources/list'], slow.handlers['resources/list']];
    const waiting = [];
    down.handlers['resources/list'] = (call) => call.fail(-32603, 'Not yet');
    slow.handlers['resources/list'] = (call) => waiting.push(call);
    await site.start();
    const stream = await site.follow(await site.open({ version }), 'slow://it', 'down://it');
    slow.handlers['resources/list'] = listSlow;
    waiting.forEach(listSlow);
    assert.equal((await slow.take('resources/subscribe')).params.uri, 'slow://it');
    down.handlers['resources/list'] = listDown;
    const { peer } = await down.take('resources/subscribe');
    peer.notify('resources/updated', { uri: 'down://it' });
    assert.equal((await hear(stream, 'resources/updated')).uri, 'down://it');
    stream.close();
  });
}

test('each of thousands of listed resources is read at its own member', async (t) => {
  const site = siteFor(t);
  const uris = (first) => Array.from({ length: 3000 }, (_, index) => `file:///${first + 2 * index}`);
  await site.member('even', HANDSHAKE, 'http', { resources: uris(0) });
  await site.member('odd', HANDSHAKE, 'http', { resources: uris(1) });
  await site.start();
  const client = await site.open();
  for (const number of [0, 1, 2998, 3001, 5998, 5999]) {
    const { contents } = await client.result('resources/read', { uri: `file:///${number}` });
    assert.equal(contents[0].text, number % 2 ? 'odd' : 'even');
  }
  assert.equal((await errorOf(client, 'resources/read', { uri: 'file:///6000' })).code, -32002);
});

test("a member's question can be answered after another member was closed to the user", async (t) => {
  const site = siteFor(t);
  const asking = await site.member('asking', HANDSHAKE, 'stdio');
  await site.member('closed', HANDSHAKE, 'stdio');
  await site.start();
  const client = await site.open({ capabilities: { elicitation: {} } });
  const reply = client.call('asking__work');
  const call = await asking.call('work');
  const asked = call.ask('elicitation/create', { message: '?', requestedSchema: { type: 'object', properties: {} } });
  const question = await (await reply).next();
  site.services.closed.allow = ['nobody'];
  await site.reload();
  await client.respond(question.id, { action: 'decline' });
  assert.deepEqual((await asked).result, { action: 'decline' });
  call.replyText('done');
  await (await reply).result();
});
