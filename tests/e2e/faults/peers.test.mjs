// No descriptors left, backends that break off or never stop, and clients that vanish.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { globalAgent } from 'node:http';
import { connect as openSocket } from 'node:net';
import { after, before, describe, test } from 'node:test';

import { stdioFixture } from '../support/servers/fixture.mjs';
import { Browser, obtainTokens } from '../support/clients/login.mjs';
import { connect, McpClient, PER_REQUEST, send } from '../support/clients/mcp.mjs';
import { accepted, FORM, refresh } from '../support/clients/oauth.mjs';
import { execute, PASSWORD, startPostern } from '../support/postern.mjs';
import { childrenOf, eventually, isAsleep } from '../support/process.mjs';
import { textResult } from '../support/servers/scripted.mjs';
import { KINDS, Testbed } from '../support/testbed.mjs';
import { callTool } from '../support/workload.mjs';

describe('with no descriptors left', () => {
  /** Returns the cure. */
  async function exhaust({ pid }) {
    const [, usual] = readFileSync(`/proc/${pid}/limits`, 'utf8').match(/open files +(\d+)/);
    const limit = async (count) => {
      const { status, stderr } = await execute('prlimit', [`--pid=${pid}`, `--nofile=${count}:`]);
      assert.equal(status, 0, stderr);
    };
    await limit(3);
    return () => limit(usual);
  }

  for (const hasStream of [false, true]) {
    test(`a new connection waits its turn, ${hasStream ? 'beside a stream' : 'alone'}`, async (t) => {
      const server = await startPostern();
      t.after(() => server.stop());
      const token = await server.token('alice', 'notes');
      const client = new McpClient(server.urls[0], { token, version: PER_REQUEST });
      if (hasStream) await client.request('subscriptions/listen', { notifications: {} });
      const cure = await exhaust(server);
      const waiting = client.call('whoami', {}, { signal: AbortSignal.timeout(20_000) });
      await server.waitFor('stderr', /cannot accept.*Too many open files/);
      await eventually(() => isAsleep(server.pid));
      await cure();
      await (await waiting).result();
    });
  }

  test('open connections are served, and a child that cannot start says why', async (t) => {
    const mcpServers = { notes: { builtin: 'notes' }, files: { ...stdioFixture(), idleSeconds: 1 } };
    const server = await startPostern({ config: { mcpServers } });
    t.after(() => server.stop());
    const tokens = [await server.token('alice', 'notes'), await server.token('alice', 'files')];
    await eventually(() => childrenOf(server.pid).length === 0);
    const [notes, files] = tokens.map(
      (token, i) => new McpClient(server.urls[i], { token, version: PER_REQUEST }),
    );
    await callTool(notes, 'whoami');
    const cure = await exhaust(server);
    await callTool(notes, 'notes_write', { title: 'a', text: 'b' });
    const { error } = await (await files.call('test_simple_text')).answer();
    await cure();
    assert.ok(error);
    await server.waitFor('stderr', /files.*too many open files/i);
    await eventually(async () => (await (await files.call('test_simple_text')).answer()).result);
  });
});

describe('a backend', { concurrency: true }, () => {
  const MESSAGE_BYTES = 256 * 1024;
  const testbed = new Testbed();
  before(async () => {
    for (const [name, kind] of Object.entries(KINDS)) await testbed.add(name, ...kind, { callSeconds: 3 });
    const limits = { messageBytes: MESSAGE_BYTES, streamBytes: MESSAGE_BYTES };
    await testbed.start({ config: { limits } });
  });
  after(() => testbed.stop());

  /** The socket or the response that carries the answer to `call`, with a half of it sent. */
  async function beginAnswer(call) {
    call.response?.writeHead(200, { 'content-type': 'application/json' });
    const wire = call.response ?? call.peer.socket;
    const half = `{"jsonrpc":"2.0","id":${JSON.stringify(call.id)},"result":{"content":[{"text":"`;
    await new Promise((resolve) => wire.write(half, resolve));
    return wire;
  }

  const MISHAPS = {
    dies: [(wire) => wire.destroy(), /exited|connection failed/],
    'sends too much and stalls': [(wire) => wire.write('x'.repeat(16 * MESSAGE_BYTES)), /in time/],
  };

  for (const name of Object.keys(KINDS)) {
    describe(name, { concurrency: 1 }, () => {
      const echoes = async (client) => (await (await client.call('echo')).answer()).result;

      for (const [what, [mishap, message]] of Object.entries(MISHAPS)) {
        test(`that ${what} in mid-message fails that call, and serves again`, async () => {
          const client = await testbed.client(name);
          const reply = client.call('work');
          const wire = await beginAnswer(await testbed.backends[name].call());
          mishap(wire);
          const answer = await (await reply).answer();
          assert.match(answer.error?.message ?? JSON.stringify(answer), message);
          if (!wire.destroyed) wire.write('\n');
          await eventually(() => echoes(client));
        });
      }

      test('that floods a client who does not read costs that client its stream, and no more', async () => {
        const client = await testbed.client(name, { version: PER_REQUEST });
        const reply = client.call('work', {}, { meta: { progressToken: 1 } });
        reply.catch(() => {});
        const call = await testbed.backends[name].call();
        const { progressToken } = call.meta;
        const message = 'x'.repeat(16 * 1024);
        for (let progress = 0; progress < 1000; progress++) {
          call.notify('progress', { progressToken, progress, message });
        }
        call.reply(textResult('done'));
        await call.closed;
        await eventually(() => echoes(client));
        await assert.rejects(reply.then((unread) => unread.text()), { code: 'ECONNRESET' });
      });
    });
  }
});

test('a client may vanish at any point of any request, and loses nothing by it', async (t) => {
  const server = await startPostern({
    config: { limits: { callsPerUser: 8 }, mcpServers: { notes: { builtin: 'notes' } } },
  });
  t.after(() => server.stop());
  const { host, port } = new URL(server.url);
  const tokens = await obtainTokens(server, { scope: 'notes:write' });
  const browser = new Browser();
  const { hidden } = await browser.open(`${server.url}/login`);
  const cookie = browser.cookieHeader;
  const request = (path, headers, body) =>
    `POST ${path} HTTP/1.1\r\nHost: ${host}\r\n${headers.join('\r\n')}\r\n` +
    `Content-Length: ${body.length}\r\n\r\n${body}`;
  const form = (path, fields) =>
    request(path, [`Content-Type: ${FORM}`, `Cookie: ${cookie}`], `${new URLSearchParams(fields)}`);
  const call = (accept) =>
    request(
      new URL(server.urls[0]).pathname,
      ['Content-Type: application/json', `Accept: ${accept}`, `Authorization: Bearer ${tokens.access_token}`],
      JSON.stringify({
        ...{ jsonrpc: '2.0', id: 1, method: 'tools/call' },
        params: { name: 'notes_write', arguments: { title: 'a', text: 'b'.repeat(50_000) } },
      }),
    );
  const { refresh_token, client } = tokens;
  const requests = [
    [form('/token', { grant_type: 'refresh_token', client_id: client.client_id, refresh_token }), 200],
    [form('/login', { ...hidden, username: 'alice', password: PASSWORD }), 303],
    [call('application/json'), 200],
    [call('text/event-stream'), 200],
  ];

  for (const [text, status] of requests) {
    const body = text.indexOf('\r\n\r\n') + 4;
    for (const cut of [0, 8, body - 10, body, text.length - 1, text.length, Infinity]) {
      for (const leave of ['destroy', 'resetAndDestroy']) {
        const socket = openSocket(port, '127.0.0.1');
        await once(socket, 'connect');
        await new Promise((resolve) => socket.write(text.slice(0, cut), resolve));
        if (cut === Infinity) assert.match(`${await once(socket, 'data')}`, RegExp(`^HTTP/1.1 ${status}`));
        else await (await send(`${server.url}/jwks.json`, { method: 'GET' })).text();
        socket[leave]();
      }
    }
  }

  accepted(await refresh(server, tokens));
  const listener = await connect(server.urls[0], { token: tokens.access_token, version: PER_REQUEST });
  for (let i = 0; i < 8; i++) {
    const stream = await listener.request('subscriptions/listen', { notifications: {} });
    assert.equal(stream.status, 200, `a call is still counted; stream ${i}`);
  }
  globalAgent.destroy();
});
