// Limits on connections and on bytes in transit, each at its edge and ten times over.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { connect as connectSocket } from 'node:net';
import { test } from 'node:test';

import { capMemory } from '../support/limits.mjs';
import { connect, envelope, PER_REQUEST } from '../support/clients/mcp.mjs';
import { startPostern } from '../support/postern.mjs';

const times = (count, make) => Array.from({ length: count }, make);
const LISTEN = ['subscriptions/listen', { notifications: { resourcesListChanged: true } }];

async function stage(t, limits, users) {
  const server = await startPostern({ config: { limits }, users });
  t.after(() => server.stop());
  await capMemory(server);
  const { host, port } = new URL(server.url);
  const token = await server.token('alice', 'notes');
  const client = await connect(server.urls[0], { token, version: PER_REQUEST });

  /** A connection that has sent `text`. `closed` gives all that it was sent; `status`, the first. */
  const dial = async (text = '') => {
    const socket = connectSocket(port, '127.0.0.1').on('error', () => {});
    t.after(() => socket.destroy());
    let heard = '';
    socket.setEncoding('latin1').on('data', (data) => (heard += data));
    const closed = new Promise((resolve) => socket.on('close', () => resolve(heard)));
    const status = new Promise((resolve) => socket.once('data', (data) => resolve(+data.slice(9, 12))));
    await once(socket, 'connect');
    await new Promise((resolve) => socket.write(text, resolve));
    return { socket, closed, status };
  };
  const call = (name, args, bearer = token) => {
    const params = { name, arguments: args, _meta: envelope() };
    const body = JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'tools/call', params });
    const head = [`POST /mcp HTTP/1.1`, `Host: ${host}`, `Authorization: Bearer ${bearer}`];
    head.push('Content-Type: application/json', `MCP-Protocol-Version: ${PER_REQUEST}`);
    head.push('Mcp-Method: tools/call', `Mcp-Name: ${name}`, `Content-Length: ${body.length}`);
    return `${head.join('\r\n')}\r\n\r\n${body}`;
  };
  return { server, client, dial, call, host };
}

test('strangers who hold connections open give way, and shut nobody out', async (t) => {
  const { client, dial, call, host } = await stage(t, { anonymousConnections: 20 });
  const stream = await client.request(...LISTEN);
  await stream.next();
  const kept = await dial(call('whoami', {}));
  assert.equal(await kept.status, 200);

  const begun = ['', 'GET /', `POST /token HTTP/1.1\r\nHost: ${host}\r\nContent-Length: 9\r\n\r\n`];
  const idlers = [];
  while (idlers.length < 20) idlers.push(await dial(begun[idlers.length % 3]));
  kept.socket.write(call('whoami', {}));
  await once(kept.socket, 'data');
  assert.ok(idlers.every(({ socket }) => !socket.destroyed));
  while (idlers.length < 200) idlers.push(await dial(begun[idlers.length % 3]));
  const open = () => idlers.filter(({ socket }) => !socket.closed);
  while (open().length > 20) await Promise.race(open().map(({ closed }) => closed));
  assert.match(await idlers[0].closed, /^HTTP\/1.1 503 .*Retry-After/s);
  assert.equal(open().length, 20);
  assert.ok(open().includes(idlers.at(-1)));

  assert.equal(await (await dial(call('notes_write', { title: 'a', text: 'b' }))).status, 200);
  assert.equal((await stream.next()).method, 'notifications/resources/list_changed');
  assert.ok(!kept.socket.destroyed);
});

test('strangers who were being served as others arrived still count against the limit', async (t) => {
  const { server, dial, call } = await stage(t, { anonymousConnections: 20 });
  const strangers = [];
  process.kill(server.pid, 'SIGSTOP');
  try {
    while (strangers.length < 64) strangers.push(await dial(call('whoami', {}, 'made-up')));
  } finally {
    process.kill(server.pid, 'SIGCONT');
  }
  await Promise.all(strangers.map(({ status, closed }) => Promise.race([status, closed])));
  const open = () => strangers.filter(({ socket }) => !socket.closed);
  while (open().length > 20) await Promise.race(open().map(({ closed }) => closed));
  assert.equal(open().length, 20);
});

test('a server that is full of streams refuses at once, and recovers', async (t) => {
  const { client, dial, call } = await stage(t, { connections: 10 });
  const streams = [];
  while (streams.length < 10) streams.push(await client.request(...LISTEN));
  assert.ok(streams.every(({ status }) => status === 200));
  for (let i = 0; i < 100; i++) {
    assert.match(await (await dial(call('whoami', {}))).closed, /^HTTP\/1.1 503 .*Retry-After/s);
  }
  streams.pop().close();
  let status = 503;
  while (status === 503) status = await (await dial(call('notes_write', { title: 'a', text: 'b' }))).status;
  assert.equal(status, 200);
  for (const stream of streams) {
    assert.match((await stream.next()).method, /acknowledged/);
    assert.match((await stream.next()).method, /list_changed/);
  }
});

test('a request that trickles in has a deadline, and a quiet stream has none', async (t) => {
  const { client, dial } = await stage(t, { quietSeconds: 1 });
  const stream = await client.request(...LISTEN);
  await stream.next();
  const slow = await dial('GET /login HTTP/1.1\r\nX-Slow: ');
  const trickle = setInterval(() => slow.socket.write('a'), 300);
  t.after(() => clearInterval(trickle));
  assert.match(await slow.closed, /^HTTP\/1.1 408 /);
  await (await client.call('notes_write', { title: 'a', text: 'b' })).result();
  assert.match((await stream.next()).method, /list_changed/);
});

test('uploads past the byte budget are refused while small calls go on', async (t) => {
  const { client, dial, call } = await stage(t, { bufferedBytes: 200000 });
  const upload = call('notes_write', { title: 'a', text: 'x'.repeat(90000) });
  const outcome = async (count) => {
    const senders = [];
    while (senders.length < count) {
      senders.push(await dial(upload.slice(0, -1)));
      // Each turn of the server's loop reads a part of every upload.
      for (let turn = 0; turn < 8; turn++) await (await client.call('whoami')).result();
    }
    for (const { socket } of senders) socket.write(upload.at(-1));
    return Promise.all(senders.map(({ status }) => status));
  };
  assert.deepEqual(await outcome(2), [200, 200]);
  assert.deepEqual(await outcome(23), [200, 200, ...times(21, () => 503)]);
  const large = { title: 'a', text: 'x'.repeat(900000) };
  assert.equal(await (await dial(call('notes_write', large))).status, 200, 'one message always fits');
});

const TWO_USERS = { alice: {}, bob: {} };

test("a user's upload gets through when another's uploads fill the byte budget", async (t) => {
  const { server, client, dial, call } = await stage(t, { bufferedBytes: 200000 }, TWO_USERS);
  const note = { title: 'a', text: 'x'.repeat(90000) };
  const upload = call('notes_write', note);
  const senders = [];
  while (senders.length < 2) {
    senders.push(await dial(upload.slice(0, -1)));
    for (let turn = 0; turn < 8; turn++) await (await client.call('whoami')).result();
  }
  const other = await dial(call('notes_write', note, await server.token('bob', 'notes')));
  assert.equal(await other.status, 200);
  for (const { socket } of senders) socket.write(upload.at(-1));
  assert.deepEqual(await Promise.all(senders.map(({ status }) => status)), [503, 200]);
});

test('at the limit on connections, the user with the most loses one', async (t) => {
  const { server, dial, call } = await stage(t, { connections: 6 }, TWO_USERS);
  const bobs = call('whoami', {}, await server.token('bob', 'notes'));
  const oldest = await dial(bobs);
  assert.equal(await oldest.status, 200);
  const others = [];
  while (others.length < 20) {
    others.push(await dial(call('whoami', {})));
    assert.equal(await others.at(-1).status, 200);
  }
  await others[0].closed;
  oldest.socket.write(bobs.replace('\r\n', '\r\nConnection: close\r\n'));
  assert.equal((await oldest.closed).match(/HTTP\/1.1 200/g).length, 2);
});

test('the user with the most unread replies loses them to the byte budget, oldest first', async (t) => {
  const limits = { bufferedBytes: 56e6, noteBytes: 8e6 };
  const { server, dial, call } = await stage(t, limits, TWO_USERS);
  const bob = await server.token('bob', 'notes');
  await server.sql(`INSERT INTO note_record (user_id, title, revision, updated_at_ms, size, text)
    SELECT id, 'a', 1, 0, 8000000, printf('%.8000000c', 'x') FROM user_record`);
  const readers = [];
  for (const token of [bob, ...times(5, () => undefined)]) {
    const read = call('notes_read', { title: 'a' }, token);
    const reader = await dial(read.replace('\r\n', '\r\nAccept: application/json\r\nConnection: close\r\n'));
    reader.socket.once('data', () => reader.socket.pause());
    assert.equal(await reader.status, 200);
    readers.push(reader);
  }
  const whole = [];
  for (const { socket, closed } of readers) {
    socket.resume();
    whole.push((await closed).endsWith('}'));
  }
  assert.deepEqual(whole, [true, false, false, false, true, true]);
});
