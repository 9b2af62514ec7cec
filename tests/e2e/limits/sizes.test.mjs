// How large one thing may be and how many are kept, each limit at its edge and ten times over.
import assert from 'node:assert/strict';
import { after, test } from 'node:test';

import { capMemory, startLimited, stopLimited, times } from '../support/limits.mjs';
import { Browser, obtainTokens } from '../support/clients/login.mjs';
import { connect, HANDSHAKE, PER_REQUEST, send } from '../support/clients/mcp.mjs';
import { startScripted, textResult } from '../support/servers/scripted.mjs';
import { testbedFor } from '../support/testbed.mjs';

// Keeping such an event for replay costs from 512 to 1,024 bytes beyond its own.
const EVENT_BYTES = 4096;
const LIMITS = {
  formBytes: 8192,
  messageBytes: 100_000,
  jsonDepth: 32,
  streamBytes: 2 * 2 ** 20,
  replayBytes: 4 * (EVENT_BYTES + 1024),
  sessionsPerUser: 3,
  children: 2,
  notesPerUser: 3,
  noteBytes: 1000,
  auditRows: 100,
};

const backend = await startScripted();
const mcpServers = { files: { ...backend.entry, streamAfterMs: 1 }, notes: { builtin: 'notes' } };
const server = await startLimited({ config: { limits: LIMITS, mcpServers } });
after(() => stopLimited(server));
const urlOf = (service) => `${server.url}/${service}/mcp`;
const tokens = {};
for (const service in mcpServers) tokens[service] = await server.token('alice', service);

let serial = 0;
const open = (service, options) => connect(urlOf(service), { token: tokens[service], ...options });
const past = (limit) => [limit + 1, 10 * limit];
const nested = (depth) => JSON.parse('['.repeat(depth) + ']'.repeat(depth));

/** Resolves once postern has read all that the client's child wrote so far. */
const settle = async (client) =>
  (await client.call('look', {}, { headers: { accept: 'application/json' } })).result();

/** A call that has reached the backend, and whose stream is open. */
async function start(client) {
  const hold = `call ${++serial}`;
  const asked = client.call('look', { hold }, { meta: { progressToken: hold } });
  const [reply, held] = await Promise.all([asked, backend.held(hold)]);
  return { reply, held };
}

/** Has the backend send `count` events, of a little under `bytes` each on the wire, and answer. */
function chatter(held, count, bytes) {
  const { progressToken } = held.params._meta;
  const message = 'x'.repeat(bytes - 256);
  for (let progress = 1; progress <= count; progress++) {
    held.peer.notify('progress', { progressToken, progress, message });
  }
  held.replyText('done');
}

for (const [framing, headers] of Object.entries({
  'of a declared length': {},
  'in chunks': { 'transfer-encoding': 'chunked' },
})) {
  test(`a form ${framing} may have formBytes and no more`, async () => {
    const post = async (bytes) => {
      const reply = await send(`${server.url}/register`, {
        headers: { 'content-type': 'application/json', ...headers },
        body: '{"redirect_uris":["http://127.0.0.1/back"]}'.padStart(bytes),
      });
      await reply.text();
      return reply.status;
    };
    for (const bytes of past(LIMITS.formBytes)) assert.equal(await post(bytes), 413);
    assert.equal(await post(LIMITS.formBytes), 201);
  });

  test(`a client's message ${framing} may have messageBytes and no more`, async () => {
    const client = await open('notes');
    const ping = (bytes) =>
      client.post('{"jsonrpc":"2.0","id":9,"method":"ping"}'.padStart(bytes), { headers });
    const assertTooLarge = async (reply) => {
      assert.equal(reply.status, 413);
      assert.match(await reply.text(), /over 100000 bytes/);
    };
    await assertTooLarge(await ping(LIMITS.messageBytes + 1));
    // Chunks can be answered only at their end, and only so many are read in vain.
    const tenfold = ping(10 * LIMITS.messageBytes);
    if (headers['transfer-encoding']) await assert.rejects(tenfold, { code: /ECONNRESET|EPIPE/ });
    else await assertTooLarge(await tenfold);
    await (await ping(LIMITS.messageBytes)).result();
  });
}

test("a backend's message may have messageBytes and no more", async () => {
  const client = await open('files');
  const answerOf = async (bytes) => {
    const { reply, held } = await start(client);
    const frame = JSON.stringify({ jsonrpc: '2.0', id: held.id, result: textResult('') });
    held.replyText('x'.repeat(bytes - frame.length));
    return reply.answer();
  };
  for (const bytes of past(LIMITS.messageBytes)) {
    assert.match((await answerOf(bytes)).error.message, /messageBytes/);
  }
  assert.ok((await answerOf(LIMITS.messageBytes)).result);
});

test('a message in either direction may nest to jsonDepth and no further', async () => {
  const client = await open('files');
  // Each has three levels around `deep`.
  const ask = (depth) => client.call('look', { deep: nested(depth - 3) });
  const hear = async (depth) => {
    const { reply, held } = await start(client);
    const result = { ...textResult(''), structuredContent: { deep: nested(depth - 3) } };
    held.reply(result);
    return reply;
  };
  for (const attempt of [ask, hear]) {
    for (const depth of past(LIMITS.jsonDepth)) {
      assert.match((await (await attempt(depth)).answer()).error.message, /nested too deeply/);
    }
    await (await attempt(LIMITS.jsonDepth)).result();
  }
});

// The kernel's buffers come on top of streamBytes, so the first byte too many cannot be told.
test('a reader may fall streamBytes behind, and is closed far past that', async () => {
  const client = await open('files', { version: PER_REQUEST });
  const readLate = async (count) => {
    const { reply, held } = await start(client);
    chatter(held, count, LIMITS.streamBytes / 32);
    await settle(client);
    return reply.rest();
  };
  await assert.rejects(readLate(320), /aborted/);
  assert.equal((await readLate(32)).length, 33);
});

test('the answers of a streamed batch count as one message, so they all arrive', async (t) => {
  const testbed = testbedFor(t);
  const own = await testbed.add('files', HANDSHAKE, 'stdio', { streamAfterMs: 0 });
  await testbed.start({ config: { limits: { streamBytes: 100_000 } } });
  const client = await testbed.client('files', { version: '2025-03-26' });
  const params = { name: 'work', arguments: {} };
  const reply = await client.post(times(8, (id) => ({ jsonrpc: '2.0', id, method: 'tools/call', params })));
  assert.ok(reply.isStream);
  for (let i = 0; i < 8; i++) (await own.call('work')).replyText('x'.repeat(100_000));
  assert.equal((await reply.rest()).filter(({ result }) => result).length, 8);
});

test('events within replayBytes are all replayed, and past it only the newest', async () => {
  const replay = async (count) => {
    const client = await open('files');
    const { reply, held } = await start(client);
    await reply.nextEvent();
    reply.close();
    await settle(client);
    chatter(held, count, EVENT_BYTES);
    await settle(client);
    const messages = await (await client.get(reply.lastEventId)).rest();
    assert.deepEqual(messages.pop().result, textResult('done'));
    return messages.map(({ params }) => params.progress);
  };
  assert.deepEqual(await replay(4), [1, 2, 3, 4]);
  assert.deepEqual(await replay(5), [2, 3, 4, 5]);
  assert.deepEqual(await replay(50), [47, 48, 49, 50]);
});

test('only the latest sessionsPerUser stay in memory, and the others still work', async () => {
  // A session that is rebuilt from its id has forgotten its log level.
  const isRemembered = async (client) => {
    const { reply, held } = await start(client);
    held.peer.notify('message', { level: 'info', data: 'chatter' });
    held.replyText('done');
    const messages = await reply.rest();
    assert.deepEqual(messages.pop().result, textResult('done'));
    return messages.length === 0;
  };
  // The grant has a session of its own, for requests that name none.
  const places = LIMITS.sessionsPerUser - 1;
  for (const count of [places, places + 1, 10 * LIMITS.sessionsPerUser]) {
    const newestFirst = [];
    while (newestFirst.length < count) {
      newestFirst.unshift(await open('files'));
      await newestFirst[0].result('logging/setLevel', { level: 'error' });
    }
    for (const [age, client] of newestFirst.entries()) {
      assert.equal(await isRemembered(client), age < places, `${age} of ${count}`);
    }
  }
});

test('while all children are busy, no further client gets one', async () => {
  const browser = new Browser();
  const login = async () => {
    const options = { browser, resource: urlOf('files'), scope: 'files:write' };
    const { access_token: token } = await obtainTokens(server, options);
    return open('files', { token, version: PER_REQUEST });
  };
  const calls = [await start(await open('files')), await start(await login())];
  let latecomer;
  for (let i = 0; i < 10 * LIMITS.children; i++) {
    latecomer = await login();
    assert.match((await (await latecomer.call('look')).answer()).error.message, /limits\.children\b/);
  }
  for (const { held, reply } of calls) {
    held.replyText('done');
    await reply.result();
  }
  await settle(latecomer);
});

test('notes are held to noteBytes and notesPerUser, and a refusal loses nothing', async () => {
  const client = await open('notes');
  const write = async (title, bytes) =>
    (await client.call('notes_write', { title, text: 'x'.repeat(bytes) })).result();
  const titles = times(LIMITS.notesPerUser, (index) => `note ${index}`);
  for (const title of titles) assert.ok(!(await write(title, LIMITS.noteBytes)).isError);
  for (const bytes of past(LIMITS.noteBytes)) {
    assert.match((await write(titles[0], bytes)).content[0].text, /"text"/);
  }
  const extras = times(10 * LIMITS.notesPerUser, (index) => write(`extra ${index}`, 1));
  for (const { content } of await Promise.all(extras)) assert.match(content[0].text, /full at 3/);
  const { resources } = await client.result('resources/list');
  assert.deepEqual(
    resources.map(({ name, size }) => [name, size]),
    titles.map((title) => [title, LIMITS.noteBytes]),
  );
});

test('the audit log keeps its newest auditRows, and a tenth as many from strangers', async (t) => {
  // The log is swept at start, so the rows go to a server of their own that then starts again.
  const swept = await startLimited({ users: {}, config: { limits: LIMITS } });
  t.after(() => stopLimited(swept));
  const kinds = [
    ['tool.called', "'alice'", LIMITS.auditRows],
    ['token.refused', 'NULL', LIMITS.auditRows / 10],
  ];
  for (const which of [0, 1]) {
    await swept.sql('DELETE FROM audit_record');
    for (const [event, user, limit] of kinds) {
      await swept.sql(`WITH RECURSIVE series(n) AS
          (SELECT 1 UNION ALL SELECT n + 1 FROM series LIMIT ${past(limit)[which]})
        INSERT INTO audit_record (at, event, user, detail)
        SELECT unixepoch(), '${event}', ${user}, n FROM series`);
    }
    await capMemory(await swept.restart());
    for (const [event, , limit] of kinds) {
      const query = `SELECT count(*) AS rows, min(0 + detail) AS oldest FROM audit
        WHERE event = '${event}'`;
      let kept;
      do [kept] = await swept.sql(query);
      while (kept.rows > limit && !t.signal.aborted);
      assert.deepEqual(kept, { rows: limit, oldest: past(limit)[which] - limit + 1 });
    }
  }
});
