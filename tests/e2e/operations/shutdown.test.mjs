// Open calls outlast SIGTERM, and a reload that replaces their backend.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { ERAS, HANDSHAKE, PER_REQUEST, send } from '../support/clients/mcp.mjs';
import { eventually } from '../support/process.mjs';
import { Conversation, testbedFor, TWO_USERS } from '../support/testbed.mjs';

// A test that waited for this long would time out.
const FOR_EVER = { shutdownSeconds: 3600 };
const CAN_ANSWER = { capabilities: { elicitation: {} } };
const QUESTION = { message: 'Go on?', requestedSchema: { type: 'object', properties: {} } };

async function start(t, config = FOR_EVER, settings = {}, users = undefined) {
  const testbed = testbedFor(t);
  const backend = await testbed.add('s', HANDSHAKE, 'stdio', settings);
  const { server } = await testbed.start({ config, users });
  async function replaceBackend() {
    server.writeConfig({ ...config, mcpServers: { s: { ...testbed.services.s, env: { NEW: '1' } } } });
    process.kill(server.pid, 'SIGHUP');
    await server.waitFor('stderr', /was reloaded/);
  }
  async function openCall(options) {
    const client = await testbed.client('s', { ...CAN_ANSWER, ...options });
    const conversation = new Conversation(client);
    return { client, conversation, call: await backend.call() };
  }
  return { testbed, backend, server, replaceBackend, openCall };
}

/** Has the backend ask a question. The function that this returns answers it and sees the call end. */
async function ask({ conversation, call }) {
  const asked = call.ask('elicitation/create', QUESTION);
  await conversation.question();
  return async () => {
    await conversation.answer({ action: 'decline' });
    await asked;
    call.replyText('answered');
    assert.equal(await conversation.text(), 'answered');
  };
}

test('SIGTERM waits for open calls and for no idle stream, and refuses new calls', async (t) => {
  const { testbed, server, openCall } = await start(t);
  const open = [await openCall({ version: HANDSHAKE }), await openCall({ version: PER_REQUEST })];
  for (const { client } of open) await testbed.follow(client);
  await server.beginShutdown();
  assert.equal((await send(`${server.url}/healthz`, { method: 'GET' })).status, 503);
  for (const { client, conversation, call } of open) {
    const refusal = await client.call('echo');
    assert.deepEqual([refusal.status, refusal.headers['retry-after']], [503, '1']);
    assert.match((await refusal.answer()).error.message, /stopping/);
    call.replyText('finished');
    assert.equal(await conversation.text(), 'finished');
  }
  assert.deepEqual(await server.ended, [0, null]);
  const outcomes = await server.sql("SELECT detail ->> 'outcome' AS outcome FROM audit WHERE event = 'tool.called'");
  assert.deepEqual(outcomes, [{ outcome: 'ok' }, { outcome: 'ok' }]);
});

for (const version of ERAS) {
  test(`a stopping server takes the answer to a question from a client of ${version}`, async (t) => {
    const { server, openCall } = await start(t);
    const answer = await ask(await openCall({ version }));
    await server.beginShutdown();
    await answer();
    assert.deepEqual(await server.ended, [0, null]);
  });

  test(`a replaced backend gets the answer to its question from a client of ${version}`, async (t) => {
    const { replaceBackend, openCall } = await start(t);
    const open = await openCall({ version });
    const answer = await ask(open);
    await replaceBackend();
    await answer();
    await open.call.peer.closed;
  });
}

test('a stopping server takes a cancellation', async (t) => {
  const { testbed, backend, server } = await start(t);
  const client = await testbed.client('s');
  const reply = client.call('work', {}, { id: 'slow' });
  await backend.call();
  await server.beginShutdown();
  assert.equal((await client.notify('notifications/cancelled', { requestId: 'slow' })).status, 202);
  assert.match((await (await reply).answer()).error.message, /cancelled/);
  assert.deepEqual(await server.ended, [0, null]);
});

test('a stopping server waits for a client to read an answer that no socket can hold', async (t) => {
  const { testbed, backend, server } = await start(t);
  const reply = (await testbed.client('s')).call('work');
  const text = 'x'.repeat(7_000_000);
  (await backend.call()).replyText(text);
  await reply;
  await server.beginShutdown();
  assert.equal((await (await reply).result()).content[0].text.length, text.length);
  assert.deepEqual(await server.ended, [0, null]);
});

test('a stopping server waits for a polling client to come back for its answer', async (t) => {
  const { testbed, backend, server } = await start(t, { ...FOR_EVER, streamAfterMs: 0, pollAfterMs: 1 });
  const client = await testbed.client('s');
  const first = await client.call('work');
  assert.deepEqual(await first.rest(), []);
  (await backend.call()).replyText('collected');
  await server.beginShutdown();
  assert.equal((await (await client.get(first.lastEventId)).result()).content[0].text, 'collected');
  assert.deepEqual(await server.ended, [0, null]);
});

test('calls that outlast shutdownSeconds fail, after a reload and after SIGTERM', async (t) => {
  const { server, replaceBackend, openCall } = await start(t, { shutdownSeconds: 1 });
  const former = await openCall();
  await replaceBackend();
  const latter = await openCall();
  assert.match((await former.conversation.ending()).error.message, /configuration was changed/);
  assert.deepEqual(await server.kill('SIGTERM'), [0, null]);
  assert.match((await latter.conversation.ending()).error.message, /stopping/);
});

test('withdrawn access ends a call on a replaced backend, and in a stopping server', async (t) => {
  const { server, replaceBackend, openCall } = await start(t, FOR_EVER, {}, TWO_USERS);
  const [alice, bob] = [await openCall(), await openCall({ user: 'bob' })];
  await replaceBackend();
  await server.admin(['user', 'disable', 'bob']);
  assert.match((await bob.conversation.ending()).error.message, /revoked/);
  await bob.call.cancelled();
  await server.beginShutdown();
  await server.sql('DELETE FROM grants');
  assert.match((await alice.conversation.ending()).error.message, /revoked/);
  assert.deepEqual(await server.ended, [0, null]);
});

test("a user whom a reload leaves out loses their child, while another's call keeps the replaced backend", async (t) => {
  const { testbed, replaceBackend, openCall } = await start(t, FOR_EVER, {}, TWO_USERS);
  const [alice, bob] = [await openCall(), await openCall({ user: 'bob' })];
  bob.call.replyText('done');
  await bob.conversation.text();
  testbed.services.s.allow = ['alice'];
  await replaceBackend();
  await bob.call.peer.closed;
  alice.call.replyText('finished');
  assert.equal(await alice.conversation.text(), 'finished');
});

test('a call that waits for a replaced backend to start goes to the new one', async (t) => {
  const { testbed, backend, replaceBackend } = await start(t);
  const client = await testbed.client('s');
  const { initialize } = backend.handlers;
  let waiting = false;
  backend.handlers.initialize = (call) => (call.peer.env.NEW ? initialize(call) : (waiting = true));
  const conversation = new Conversation(client);
  await eventually(() => waiting);
  await replaceBackend();
  const call = await backend.call();
  assert.equal(call.peer.env.NEW, '1');
  call.replyText('moved');
  assert.equal(await conversation.text(), 'moved');
});
