// The event streams of the handshake era: which message goes where, and how a stream is resumed.
import assert from 'node:assert/strict';
import { EventEmitter, on } from 'node:events';
import { after, before, test } from 'node:test';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';

import { connect, ERAS, McpClient } from '../support/clients/mcp.mjs';
import { startPostern } from '../support/postern.mjs';
import { proves } from '../support/proves.mjs';
import { startScripted, textResult } from '../support/servers/scripted.mjs';

const REPLAY_BYTES = 65536;
const SAMPLING = { messages: [], maxTokens: 1 };
const SAMPLED = { role: 'assistant', model: 'm', content: { type: 'text', text: 'hello' } };
const tokens = {};
let server, backend;
let serial = 0;

before(async () => {
  backend = await startScripted();
  const mcpServers = {
    lazy: backend.entry,
    eager: { ...backend.entry, streamAfterMs: 0 },
    slow: { ...backend.entry, streamAfterMs: 30 },
    polled: { ...backend.entry, streamAfterMs: 0, pollAfterMs: 50 },
  };
  const config = { mcpServers, limits: { replayBytes: REPLAY_BYTES } };
  server = await startPostern({ config, users: { alice: {}, bob: {} } });
  for (const name in mcpServers) tokens[name] = await server.token('alice', name);
});
after(() => server.stop());

const urlOf = (name) => `${server.url}/${name}/mcp`;

/** A client whose session ends with the test, so that it is asked nothing in a later one. */
async function open(t, name, options) {
  const capabilities = { sampling: {} };
  const client = await connect(urlOf(name), { token: tokens[name], capabilities, ...options });
  t.after(() => client.delete());
  return client;
}

/** A call at the backend: { reply, held }, where `reply` is a promise. */
async function start(client, options) {
  const hold = `call ${++serial}`;
  const reply = client.call('look', { hold }, { meta: { progressToken: hold }, ...options });
  return { reply, held: await backend.held(hold) };
}

/** The child that serves this client. */
async function childOf(client) {
  const { reply, held } = await start(client);
  held.replyText('');
  await (await reply).answer();
  return held.peer;
}

/** Resolves once postern has read all that the client's child wrote so far. */
const settle = async (client) => (await client.call('look')).answer();

const brief = ({ params, result, error }) =>
  params?.progress ?? params?.data ?? params?.uri ?? result?.content[0].text ?? error.code;

const log = (child, data, level = 'info') => child.notify('message', { level, data });

test('what a call says comes on its own stream, in order, and the stream then ends', async (t) => {
  proves(t, 'transport:streamable-http:notifications', 'hosting:http:sse-close-after-response');
  proves(t, 'hosting:http:response-same-connection', 'hosting:http:no-broadcast');
  proves(t, 'hosting:http:standalone-sse-no-response');
  const client = await open(t, 'lazy');
  const standalone = await client.get();
  const [first, second] = [await start(client), await start(client)];
  for (const step of [1, 2]) {
    first.held.progress(step);
    second.held.progress(step * 10);
  }
  second.held.replyText('second');
  first.held.replyText('first');
  assert.deepEqual((await (await first.reply).rest()).map(brief), [1, 2, 'first']);
  assert.deepEqual((await (await second.reply).rest()).map(brief), [10, 20, 'second']);
  await client.delete();
  assert.deepEqual(await standalone.rest(), []);
});

test('with streamAfterMs 0 the handshake, calls and failures are all streams', async (t) => {
  proves(t, 'transport:streamable-http:stateful');
  const opened = await new McpClient(urlOf('eager'), { token: tokens.eager }).initialize();
  const client = await open(t, 'eager');
  const failure = { ...textResult('no'), isError: true };
  const replies = [
    await client.call('look'),
    await client.call('look', { reply: { result: failure } }),
  ];
  assert.ok([opened, ...replies].every((reply) => reply.isStream));
  assert.ok(opened.headers['mcp-session-id']);
  assert.deepEqual(await replies[0].result(), textResult('ran look'));
  assert.deepEqual(await replies[1].result(), failure);
});

test('a slow call of either era becomes a stream that proxies will not buffer', async () => {
  for (const version of ERAS) {
    const { reply, held } = await start(
      await connect(urlOf('slow'), { token: tokens.slow, version }),
    );
    const stream = await reply;
    assert.deepEqual([stream.isStream, stream.headers['x-accel-buffering']], [true, 'no']);
    held.replyText('late');
    assert.deepEqual((await stream.rest()).map(brief), ['late']);
  }
});

test('what belongs to no call goes to the one GET stream of the session', async (t) => {
  proves(t, 'hosting:http:standalone-sse', 'hosting:http:second-sse-rejected');
  proves(t, 'transport:streamable-http:unrelated-messages');
  const client = await open(t, 'lazy');
  const standalone = await client.get();
  assert.deepEqual([standalone.status, standalone.isStream], [200, true]);
  assert.equal((await client.get()).status, 409);

  const { reply, held } = await start(client);
  held.peer.notify('resources/list_changed');
  assert.equal((await standalone.next()).method, 'notifications/resources/list_changed');
  held.replyText('alone');
  assert.deepEqual((await (await reply).rest()).map(brief), ['alone']);
});

test('until the handshake ends, nothing of the backend reaches a session', async (t) => {
  proves(t, 'lifecycle:pre-initialization-ordering');
  const witness = await open(t, 'lazy');
  const early = new McpClient(witness.url, { token: tokens.lazy, capabilities: { sampling: {} } });
  early.session = (await early.initialize()).headers['mcp-session-id'];
  t.after(() => early.delete());
  const [heard, standalone] = [await witness.get(), await early.get()];
  const child = await childOf(witness);
  child.notify('resources/list_changed');
  await heard.next();

  await early.notify('notifications/initialized');
  log(child, 'after');
  assert.equal(brief(await standalone.next()), 'after');
});

test('subscriptions and log levels belong to one session', async (t) => {
  proves(t, 'flow:multi-client:stateful-isolation', 'hosting:session:reuse');
  const [first, second] = [await open(t, 'lazy'), await open(t, 'lazy')];
  const stranger = await open(t, 'lazy', { token: await server.token('bob', 'lazy') });
  const clients = [first, second, stranger];
  assert.equal(new Set(clients.map(({ session }) => session)).size, 3);
  const child = await childOf(first);
  await first.result('resources/subscribe', { uri: 'a:watched' });
  await stranger.result('resources/subscribe', { uri: 'a:watched' });
  await first.result('logging/setLevel', { level: 'error' });
  const streams = await Promise.all(clients.map((client) => client.get()));

  log(child, 'quiet');
  child.notify('resources/updated', { uri: 'a:watched' });
  log(child, 'loud', 'critical');
  // A call that was open as they arrived would take the logs for its own.
  const nextTwo = async (stream) => [brief(await stream.next()), brief(await stream.next())];
  assert.deepEqual(await nextTwo(streams[0]), ['a:watched', 'loud']);
  assert.deepEqual(await nextTwo(streams[1]), ['quiet', 'loud']);
  await Promise.all(clients.map((client) => client.delete()));
  assert.deepEqual(await Promise.all(streams.map((stream) => stream.rest())), [[], [], []]);
});

test("a question comes on the call's stream, and only that session can answer it", async (t) => {
  proves(t, 'transport:streamable-http:server-to-client');
  const [client, sibling] = [await open(t, 'lazy'), await open(t, 'lazy')];
  const { reply, held } = await start(client);
  const answered = held.peer.ask('sampling/createMessage', SAMPLING);
  const stream = await reply;
  const question = await stream.next();
  assert.deepEqual([question.method, question.params], ['sampling/createMessage', SAMPLING]);

  await sibling.respond(question.id, { ...SAMPLED, model: 'forged' });
  assert.equal((await client.respond(question.id, SAMPLED)).status, 202);
  assert.deepEqual((await answered).result, SAMPLED);
  held.replyText('done');
  assert.deepEqual((await stream.rest()).map(brief), ['done']);
});

test('a client is told of a question that its call no longer waits for', async (t) => {
  const client = await open(t, 'lazy');
  const { reply, held } = await start(client);
  held.peer.ask('sampling/createMessage', SAMPLING);
  const stream = await reply;
  const question = await stream.next();
  held.replyText('gave up');
  const [withdrawal, answer] = await stream.rest();
  assert.equal(withdrawal.method, 'notifications/cancelled');
  assert.deepEqual([withdrawal.params.requestId, brief(answer)], [question.id, 'gave up']);
  assert.equal((await client.respond(question.id, SAMPLED)).status, 202);
});

test('a JSON-only reply loses notifications and cannot ask, while GET still works', async (t) => {
  proves(t, 'transport:streamable-http:json-response-restrictions');
  const client = await open(t, 'eager');
  const { reply, held } = await start(client, { headers: { accept: 'application/json' } });
  held.progress(1);
  assert.equal((await held.peer.ask('sampling/createMessage', SAMPLING)).error.code, -32600);
  held.replyText('plain');
  assert.equal((await reply).isStream, false);
  assert.deepEqual((await (await reply).rest()).map(brief), ['plain']);
  const standalone = await client.get();
  log(held.peer, 'heard');
  assert.equal(brief(await standalone.next()), 'heard');
});

test('a cancelled request ends with an error, and its neighbour goes on', async (t) => {
  proves(t, 'transport:streamable-http:cancelled-request-terminated');
  const [client, sibling] = [await open(t, 'lazy'), await open(t, 'lazy')];
  const [doomed, spared] = [await start(client, { id: 7 }), await start(client, { id: '7' })];
  await sibling.notify('notifications/cancelled', { requestId: '7' });
  await client.notify('notifications/cancelled', { requestId: 7 });
  assert.deepEqual(await (await doomed.reply).failure(), [200, -32800]);
  await doomed.held.cancelled();
  spared.held.replyText('spared');
  assert.deepEqual(await (await spared.reply).result(), textResult('spared'));
});

test('requests with one id each get their own answer, and cancelling it is ignored', async (t) => {
  const client = await open(t, 'lazy');
  const calls = [];
  for (let i = 0; i < 5; i++) calls.push(await start(client, { id: 1 }));
  await client.notify('notifications/cancelled', { requestId: 1 });
  for (const i of [3, 0, 4, 2, 1]) calls[i].held.replyText(`answer ${i}`);
  for (const [i, { reply }] of calls.entries()) {
    assert.deepEqual(await (await reply).answer(), {
      jsonrpc: '2.0',
      id: 1,
      result: textResult(`answer ${i}`),
    });
  }
});

test("an id's bytes come back as they were sent", async (t) => {
  const client = await open(t, 'lazy');
  for (const id of ['18446744073709551616', '1.0', '-0', '"\\u0061\\ud800"', '""']) {
    const body = `{"jsonrpc":"2.0","id":${id},"method":"tools/call","params":{"name":"look"}}`;
    assert.ok((await (await client.post(body)).text()).startsWith(`{"jsonrpc":"2.0","id":${id},`));
  }
});

test('a stream opens with a priming event, and every event has an id of its own', async (t) => {
  proves(t, 'hosting:resume:event-ids', 'hosting:resume:priming');
  const client = await open(t, 'eager');
  const ids = [];
  for (const { reply, held } of [await start(client), await start(client)]) {
    const stream = await reply;
    const { data, retry } = await stream.nextEvent();
    assert.deepEqual([data, retry], ['', '1000']);
    held.progress(1);
    held.replyText('');
    await stream.rest();
    ids.push(...stream.events.map(({ id }) => id));
  }
  assert.equal(new Set(ids.filter(Boolean)).size, 6);
});

test('a client from before priming gets no empty event and is never hung up on', async (t) => {
  const old = await start(await open(t, 'polled', { version: '2025-06-18' }));
  const witness = await start(await open(t, 'polled'));
  assert.deepEqual(await (await witness.reply).rest(), []);
  old.held.replyText('whole');
  const stream = await old.reply;
  assert.deepEqual((await stream.rest()).map(brief), ['whole']);
  assert.equal(stream.events.length, 1);
});

test('a dropped call goes on, and resumes with just its unseen events in order', async (t) => {
  proves(t, 'hosting:http:disconnect-not-cancel', 'hosting:resume:replay');
  proves(t, 'hosting:resume:stream-scoped', 'hosting:resume:buffered-replay');
  proves(t, 'flow:resume:tool-call-resumption-token');
  const client = await open(t, 'eager');
  const [dropped, other] = [await start(client), await start(client)];
  const stream = await dropped.reply;
  dropped.held.progress(1);
  assert.equal(brief(await stream.next()), 1);
  stream.close();
  for (const step of [2, 3]) {
    dropped.held.progress(step);
    other.held.progress(step * 10);
  }
  await settle(client);

  const resumed = await client.get(stream.lastEventId);
  assert.deepEqual([brief(await resumed.next()), brief(await resumed.next())], [2, 3]);
  resumed.close();
  dropped.held.replyText('collected');
  await settle(client);
  assert.deepEqual((await (await client.get(resumed.lastEventId)).rest()).map(brief), [
    'collected',
  ]);
});

test('resuming takes over from a connection that only seems alive', async (t) => {
  const client = await open(t, 'lazy');
  const child = await childOf(client);
  const stale = await client.get();
  await stale.nextEvent();
  const opening = stale.lastEventId;
  log(child, 'lost on the way');
  assert.equal(brief(await stale.next()), 'lost on the way');
  const fresh = await client.get(opening);
  log(child, 'next');
  assert.deepEqual(
    [brief(await fresh.next()), brief(await fresh.next())],
    ['lost on the way', 'next'],
  );
  assert.deepEqual(await stale.rest(), []);
});

test('an event id that names no stream of this session is refused', async (t) => {
  proves(t, 'hosting:resume:bad-event-id');
  const [client, sibling] = [await open(t, 'eager'), await open(t, 'eager')];
  const stream = await client.call('look');
  await stream.rest();
  const [first, last] = stream.events.map(({ id }) => id);
  for (const id of ['nonsense', '1-1', '-', `${last}9`, last]) {
    assert.equal((await client.get(id)).status, 400, id);
  }
  assert.equal((await sibling.get(first)).status, 400);
  assert.deepEqual(await (await client.get(first)).result(), textResult('ran look'));
});

test('after pollAfterMs a stream is hung up with retry, for the client to resume', async (t) => {
  proves(t, 'hosting:resume:close-stream', 'hosting:resume:priming');
  const client = await open(t, 'polled');
  const { reply, held } = await start(client);
  const stream = await reply;
  assert.deepEqual(await stream.rest(), []);
  assert.deepEqual(stream.events.at(-1), { retry: '50' });
  const resumed = await client.get(stream.lastEventId);
  const witness = await start(client);
  await (await witness.reply).rest(); // a resumed stream is held for longer than a new one
  held.replyText('polled');
  assert.deepEqual(await resumed.result(), textResult('polled'));
});

test('what came before the GET stream opened is delivered, within a small bound', async (t) => {
  const client = await open(t, 'lazy');
  const child = await childOf(client);
  for (let step = 1; step <= 20; step++) log(child, step);
  await child.ask('ping'); // a call could overtake the logs, and would then be given them
  const standalone = await client.get();
  await client.delete();
  const latest = Array.from({ length: 16 }, (_, i) => i + 5);
  assert.deepEqual((await standalone.rest()).map(brief), latest);
});

test('the official client loses nothing across hang-ups', async (t) => {
  proves(t, 'transport:streamable-http:resumability');
  const resumptions = new EventEmitter();
  const resumed = on(resumptions, 'call');
  const transport = new StreamableHTTPClientTransport(new URL(urlOf('polled')), {
    requestInit: { headers: { authorization: `Bearer ${tokens.polled}` } },
    fetch: (target, init) => {
      const id = new Headers(init.headers).get('last-event-id');
      if (/^\d/.test(id)) resumptions.emit('call');
      return fetch(target, init);
    },
  });
  const client = new Client({ name: 'resuming', version: '1' });
  t.after(() => client.close());
  await client.connect(transport);

  const steps = [];
  const onprogress = ({ progress }) => steps.push(progress);
  const result = client.callTool({ name: 'look', arguments: { hold: 'sdk' } }, undefined, {
    onprogress,
  });
  const held = await backend.held('sdk');
  for (const step of [1, 2]) {
    held.progress(step);
    await resumed.next();
  }
  held.replyText('complete');
  assert.deepEqual(await result, textResult('complete'));
  assert.deepEqual(steps, [1, 2]);
});

test('the replay buffer drops the oldest events, but never the answer that waits', async (t) => {
  const client = await open(t, 'polled');
  const away = async () => {
    const { reply, held } = await start(client);
    const stream = await reply;
    await stream.rest();
    return { held, resume: async () => (await client.get(stream.lastEventId)).rest() };
  };
  const quiet = () => client.call('look', {}, { headers: { accept: 'application/json' } });

  const chatty = await away();
  for (let step = 1; step <= 2000; step++) chatty.held.progress(step);
  chatty.held.replyText('end');
  await quiet();
  const replayed = await chatty.resume();
  assert.ok(JSON.stringify(replayed).length < REPLAY_BYTES);
  assert.deepEqual(replayed.slice(-3).map(brief), [1999, 2000, 'end']);

  const large = await away();
  large.held.replyText('x'.repeat(4 * REPLAY_BYTES));
  await quiet();
  assert.equal(brief((await large.resume())[0]).length, 4 * REPLAY_BYTES);
});

test('after a restart the GET stream reopens with its old event id', async (t) => {
  const client = await open(t, 'lazy');
  const former = await client.get();
  await former.nextEvent();
  await server.restart();
  const standalone = await client.get(former.lastEventId);
  log(await childOf(client), 'back');
  assert.equal(brief(await standalone.next()), 'back');
});
