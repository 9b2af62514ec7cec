// Calls, questions, streams and sessions that start and end in a seeded disorder. The sanitizers
// watch the server's memory; the test, that no answer is crossed and that no call stays counted.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { connect, ERAS, McpClient, PER_REQUEST } from '../support/clients/mcp.mjs';
import { startPostern } from '../support/postern.mjs';
import { startScripted } from '../support/servers/scripted.mjs';

const CALLS_PER_USER = 64;
const WORKERS = 8;
const ROUNDS = 40;

function chooser(seed) {
  return (choices) => {
    seed = (Math.imul(seed, 1664525) + 1013904223) >>> 0;
    return choices[(seed >>> 16) % choices.length];
  };
}

/** Things that can happen to a call while the backend holds it. */
const MISHAPS = [
  ({ held }) => held.progress(1),
  ({ held }) => held.peer.notify('message', { level: 'info', data: 'noise' }),
  ({ held }) => held.peer.notify('resources/list_changed'),
  ({ held }) => void held.peer.ask('sampling/createMessage', { messages: [], maxTokens: 1 }),
  ({ client }) => client.notify('notifications/cancelled', { requestId: 1 }),
  ({ client }) => client.delete(),
  async ({ client }) => (await client.get()).close(),
  ({ leaving }) => leaving.abort(),
];

async function round(url, token, backend, choose, label) {
  const version = choose(ERAS);
  const options = { token, version, capabilities: version === PER_REQUEST ? {} : { sampling: {} } };
  const client = choose([0, 1, 1]) ? await connect(url, options) : new McpClient(url, options);
  const leaving = new AbortController();
  const headers = { accept: choose(['application/json', 'text/event-stream', '*/*']) };
  const sending = { id: 1, headers, signal: leaving.signal, meta: { progressToken: 1 } };
  const heard = client
    .call('look', { hold: label }, sending)
    .then((reply) => reply.rest())
    .catch((error) => (assert.ok(leaving.signal.aborted, error), []));
  const held = await backend.held(label);
  for (let i = 0; i < 3; i++) await choose(MISHAPS)({ client, held, leaving });
  held.replyText(label);
  for (const { result } of await heard) if (result) assert.equal(result.content[0].text, label);
}

test('no order of events crosses an answer, harms the server or leaks a call', async () => {
  const backend = await startScripted();
  const server = await startPostern({
    config: {
      limits: { callsPerUser: CALLS_PER_USER, sessionsPerUser: 3, replayBytes: 4096 },
      mcpServers: { files: { ...backend.entry, streamAfterMs: 2, pollAfterMs: 5 } },
    },
  });
  const [url] = server.urls;
  const token = await server.token('alice', 'files');
  const work = async (_, worker) => {
    const choose = chooser(worker);
    for (let i = 0; i < ROUNDS; i++) await round(url, token, backend, choose, `${worker}.${i}`);
  };
  await Promise.all(Array.from({ length: WORKERS }, work));

  const client = new McpClient(url, { token, version: PER_REQUEST });
  await (await client.call('look')).result();
  for (let i = 0; i < CALLS_PER_USER; i++) {
    const reply = await client.request('subscriptions/listen', { notifications: {} });
    assert.equal(reply.status, 200, `stream ${i}`);
  }
  await server.stop();
});
