// Two tokens of one user and client. The one with less scope gets nothing that needed more.
import assert from 'node:assert/strict';
import { after, afterEach, before, test } from 'node:test';
import { HANDSHAKE, McpClient, PER_REQUEST, reserved } from '../support/clients/mcp.mjs';
import { Conversation, Testbed, testbedFor, wantLogs } from '../support/testbed.mjs';

const FORM = { message: 'Sure?', requestedSchema: { type: 'object', properties: {} } };
const ACCEPT = { action: 'accept', content: {} };
const ASKABLE = { capabilities: { elicitation: {} } };
const LOOK = ['tools/call', { name: 'look', arguments: {} }];

const testbed = new Testbed();
before(async () => {
  for (const name of ['asks', 'steps-up', 'plain', 'session', 'parks']) await testbed.add(name, HANDSHAKE, 'stdio');
  await testbed.add('roots', HANDSHAKE, 'stdio', { relayRoots: true });
  await testbed.add('rounds', PER_REQUEST, 'stdio');
  await testbed.start();
});
afterEach(() => testbed.reset());
after(() => testbed.stop());

const writerAndReader = async (service, options) => [
  await testbed.client(service, options),
  await testbed.client(service, { ...options, access: 'read' }),
];

/** The child that runs a call of `look` for this client. */
async function childOf(client, backend) {
  const reply = client.call('look');
  const call = await backend.call('look');
  call.replyText('seen');
  await (await reply).result();
  return call.peer;
}

for (const version of [HANDSHAKE, PER_REQUEST]) {
  test(`a writer's and a reader's questions each reach their own ${version} call`, async () => {
    const backend = testbed.backends.asks;
    const [writer, reader] = await writerAndReader('asks', { ...ASKABLE, version });
    const reading = new Conversation(reader, ...LOOK);
    const look = await backend.call('look');
    const writing = new Conversation(writer);
    const work = await backend.call();
    for (const [call, conversation, message] of [[work, writing, 'Write?'], [look, reading, 'Read?']]) {
      const asked = call.ask('elicitation/create', { ...FORM, message });
      assert.equal((await conversation.question()).params.message, message);
      await conversation.answer(ACCEPT);
      await asked;
      call.replyText(message);
      assert.equal(await conversation.text(), message);
    }
  });
}

test('a client keeps its child through a step-up, and the read token then gets another', async () => {
  const backend = testbed.backends['steps-up'];
  const [writer, reader] = await writerAndReader('steps-up', ASKABLE);
  const first = await childOf(reader, backend);
  assert.equal(await childOf(writer, backend), first);
  assert.notEqual(await childOf(reader, backend), first);
});

test("a reader's roots are never those of a writer's child", async () => {
  const backend = testbed.backends.roots;
  const [writer, reader] = await writerAndReader('roots', { capabilities: { roots: { listChanged: true } } });
  const readers = await childOf(reader, backend);
  const writers = await childOf(writer, backend);
  assert.notEqual(writers, readers);
  await reader.notify('notifications/roots/list_changed');
  assert.equal((await backend.take('notifications/roots/list_changed')).peer, readers);
});

test("a child that can ask nothing serves both, and its logs skip the reader's older call", async () => {
  const backend = testbed.backends.plain;
  const [writer, reader] = await writerAndReader('plain');
  for (const client of [writer, reader]) await wantLogs(client, 'debug');
  const reading = new Conversation(reader, ...LOOK);
  const look = await backend.call('look');
  const writing = new Conversation(writer);
  const work = await backend.call();
  assert.equal(work.peer, look.peer);
  work.notify('message', { level: 'error', data: 'what was written' });
  for (const call of [work, look]) call.replyText('done');
  await Promise.all([writing.text(), reading.text()]);
  assert.deepEqual([writing.heard.length, reading.heard.length], [1, 0]);
});

test("a writer's session id lets a reader answer, cancel, resume and end nothing", async () => {
  const backend = testbed.backends.session;
  const [writer, { token }] = await writerAndReader('session', ASKABLE);
  const reader = new McpClient(writer.url, { token, session: writer.session });
  const replying = writer.call('work', {}, { id: 'w' });
  const call = await backend.call();
  const asked = call.ask('elicitation/create', FORM);
  const reply = await replying;
  const question = await reply.next();

  await reader.respond(question.id, { action: 'decline' });
  await reader.notify('notifications/cancelled', { requestId: 'w' });
  assert.equal((await reader.get(reply.events[0].id)).status, 400);
  assert.equal((await reader.delete()).status, 403);

  await writer.respond(question.id, ACCEPT);
  assert.deepEqual((await asked).result, ACCEPT);
  call.replyText('written');
  assert.equal((await reply.result()).content[0].text, 'written');
  assert.equal((await reader.get(reply.events[0].id)).status, 400);
});

test("a reader cannot cancel a writer's call that waits for its child's tools", async (t) => {
  const own = testbedFor(t);
  const backend = await own.add('files', HANDSHAKE, 'stdio');
  await own.start();
  const [writer, { token }] = [await own.client('files'), await own.client('files', { access: 'read' })];
  const reader = new McpClient(writer.url, { token, session: writer.session });
  const child = await childOf(writer, backend);
  const list = backend.handlers['tools/list'];
  const listing = new Promise((resolve) => (backend.handlers['tools/list'] = resolve));
  child.notify('tools/list_changed');
  await child.ask('ping');
  const replying = writer.call('work', { reply: { result: { content: [] } } }, { id: 'w' });
  const held = await listing;

  await reader.notify('notifications/cancelled', { requestId: 'w' });
  assert.equal((await reader.delete()).status, 403);
  list(held);
  assert.deepEqual((await (await replying).result()).content, []);
});

test("a reader that waits for a task is not asked for the roots of a writer's child", async () => {
  const backend = testbed.backends.roots;
  const [writer, reader] = await writerAndReader('roots', { capabilities: { roots: {} } });
  const creating = writer.result('tools/call', { ...LOOK[1], task: {} });
  (await backend.call('look')).reply({ task: { taskId: 'looking' } });
  await creating;
  backend.handlers['tasks/result'] = () => {};
  const replying = reader.request('tasks/result', { taskId: 'looking' });
  const call = await backend.take('tasks/result');
  const asked = call.ask('roots/list', { _meta: { [reserved('related-task')]: { taskId: 'looking' } } });
  call.replyText('seen');
  assert.deepEqual((await (await replying).rest()).map(({ method }) => method), [undefined]);
  assert.ok((await asked).error);
});

test("a reader's GET stream ends when a writer uses its session, and replays nothing of the writer's", async () => {
  const backend = testbed.backends.session;
  const [{ token }, reader] = await writerAndReader('session', ASKABLE);
  const writer = new McpClient(reader.url, { token, session: reader.session });
  const stream = await reader.get();
  await stream.nextEvent();
  const child = await childOf(writer, backend);
  assert.deepEqual(await stream.rest(), []);

  child.notify('message', { level: 'error', data: 'what was written' });
  await child.ask('ping');
  const resumed = await reader.get(stream.lastEventId);
  child.notify('prompts/list_changed');
  assert.equal((await resumed.next()).method, 'notifications/prompts/list_changed');
  resumed.close();
});

test("a reader cannot take up a writer's parked call, even of a read-only tool", async () => {
  const [writer, reader] = await writerAndReader('parks', { ...ASKABLE, version: PER_REQUEST });
  const parked = writer.result(...LOOK);
  (await testbed.backends.parks.call('look')).ask('elicitation/create', FORM);
  const retry = { ...LOOK[1], requestState: (await parked).requestState, inputResponses: {} };
  assert.equal((await (await reader.request('tools/call', retry)).answer()).error.code, -32602);
});

test('requestState serves reordered arguments, unless a parser could take two keys for one', async () => {
  const backend = testbed.backends.rounds;
  backend.handlers['tools/call'] = (call) =>
    call.params.requestState
      ? call.replyText('ran')
      : call.reply({ resultType: 'input_required', requestState: 'approved' });
  const client = await testbed.client('rounds', { version: PER_REQUEST });
  const { post } = client;
  const call = async (text, requestState) => {
    client.post = (body, options) => post.call(client, JSON.stringify(body).replace('"RAW"', text), options);
    return (await client.request('tools/call', { name: 'work', arguments: 'RAW', requestState })).answer();
  };
  const retrySwapped = async (a, b, wrap = (text) => text) =>
    call(wrap(`{${b},${a}}`), (await call(wrap(`{${a},${b}}`))).result.requestState);

  assert.ok((await retrySwapped('"from":"a"', '"to":"b"')).result.content);
  for (const twin of ['"path"', '"PATH"', '"p\\u0061th"']) {
    for (const wrap of [undefined, (text) => `{"files":[${text}]}`]) {
      assert.equal((await retrySwapped('"path":"a"', `${twin}:"b"`, wrap)).error?.code, -32602);
    }
  }
});

for (const [how, statement] of Object.entries({
  'its grant is revoked': 'DELETE FROM grants',
  'its user is disabled': "UPDATE users SET disabled = 1 WHERE name = 'alice'",
})) {
  test(`a parked call is cancelled when ${how}`, async (t) => {
    const own = testbedFor(t);
    const backend = await own.add('files', HANDSHAKE, 'stdio');
    await own.start();
    const conversation = new Conversation(await own.client('files', { ...ASKABLE, version: PER_REQUEST }));
    const call = await backend.call();
    call.ask('elicitation/create', FORM);
    await conversation.question();
    await own.server.sql(statement);
    await Promise.race([call.cancelled(), call.peer.closed]);
  });
}
