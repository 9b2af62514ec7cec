// `postern stdio`: one service for a local client, over standard streams or a Unix socket.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { createConnection } from 'node:net';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { after, before, test } from 'node:test';
import { Client } from '@modelcontextprotocol/client';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';

import { envelope, HANDSHAKE, PER_REQUEST, reserved } from '../support/clients/mcp.mjs';
import { BINARY, databaseOf, execute, Postern, scratch } from '../support/postern.mjs';
import { eventually } from '../support/process.mjs';
import { proves } from '../support/proves.mjs';
import { startScripted, textResult, tool } from '../support/servers/scripted.mjs';

const MESSAGE_BYTES = 1 << 20;
const GREETING = { protocolVersion: HANDSHAKE, capabilities: { sampling: {} } };
const _meta = envelope();
let home, backend, listener;

const stdioArguments = (service, user = 'alice') => [
  'stdio',
  service,
  '--user',
  user,
  '--data',
  home.data,
  '--config',
  home.configFile,
  ...(home.database ? ['--database', home.database] : []),
];

class Peer {
  constructor(input, output) {
    this.output = output;
    this.lines = createInterface(input)[Symbol.asyncIterator]();
  }

  send(message) {
    this.output.write(`${JSON.stringify({ jsonrpc: '2.0', ...message })}\n`);
  }

  /** The next message, or undefined at the end. */
  async next() {
    const { value } = await this.lines.next();
    return value && JSON.parse(value);
  }

  /** Sends a request, whose answer must be the next message. */
  async ask(method, params, id = 'asked') {
    this.send({ id, method, params });
    const answer = await this.next();
    assert.equal(answer.id, id, JSON.stringify(answer));
    return answer;
  }

  async code(method, params) {
    return (await this.ask(method, params)).error?.code;
  }
}

function launch(args) {
  const child = spawn(BINARY, args, { stdio: ['pipe', 'pipe', 'inherit'] });
  const closed = once(child, 'close');
  process.once('exit', () => child.kill('SIGKILL'));
  return { child, closed };
}

async function listenAt(path, user) {
  const { child, closed } = launch([...stdioArguments('files', user), '--socket', path]);
  const [line] = await once(createInterface(child.stdout), 'line');
  assert.equal(line, `listening on ${path}`);
  const stop = (signal = 'SIGTERM') => child.kill(signal) && closed;
  return { path, stop };
}

function dial(t, path = listener.path) {
  const socket = createConnection({ path, allowHalfOpen: true });
  t.after(() => socket.destroy());
  return new Peer(socket, socket);
}

before(async () => {
  backend = await startScripted({
    tools: [tool('look', { readOnlyHint: true }), tool('change'), tool('erase', { readOnlyHint: true })],
  });
  home = new Postern({
    config: {
      limits: { messageBytes: MESSAGE_BYTES },
      mcpServers: {
        notes: { builtin: 'notes' },
        files: { ...backend.entry, allow: ['alice', 'carol'], excludeTools: ['erase'] },
      },
    },
  });
  for (const name of ['alice', 'bob', 'carol']) await home.addUser(name);
  home.database = await databaseOf(home.data);
  listener = await listenAt(join(scratch(), 'socket'));
});
after(async () => assert.deepEqual(await listener.stop(), [0, null]));

test('the official client uses the notebook over standard streams, in each mode', async (t) => {
  for (const mode of ['legacy', 'auto', { pin: PER_REQUEST }]) {
    const client = new Client({ name: 'local', version: '1' }, { versionNegotiation: { mode } });
    t.after(() => client.close());
    await client.connect(
      new StdioClientTransport({ command: BINARY, args: stdioArguments('notes') }),
    );
    const note = { title: 'mode', text: JSON.stringify(mode) };
    await client.callTool({ name: 'notes_write', arguments: note });
    const { contents } = await client.readResource({ uri: 'note:///mode' });
    assert.equal(contents[0].text, note.text);
    await client.close();
  }
});

test('a file of requests is answered in full, and its end ends the process', async () => {
  const [input, output] = ['in', 'out'].map((name) => join(scratch(), name));
  const messages = [
    { id: 1, method: 'initialize', params: GREETING },
    { method: 'notifications/initialized' },
    { id: 2, method: 'tools/call', params: { name: 'change' } },
  ];
  const lines = messages.map((message) => JSON.stringify({ jsonrpc: '2.0', ...message }));
  writeFileSync(input, lines.join('\r\n\n'));
  const script = 'input=$1 output=$2; shift 2; exec "$@" <"$input" >"$output"';
  const args = ['-c', script, 'sh', input, output, BINARY, ...stdioArguments('files')];
  const { status, stderr } = await execute('sh', args);
  assert.equal(status, 0, stderr);
  const answers = readFileSync(output, 'utf8').trimEnd().split('\n').map(JSON.parse);
  assert.deepEqual(
    answers.map(({ id }) => id),
    [1, 2],
  );
  assert.deepEqual(answers[1].result, textResult('ran change'));
});

for (const ending of ['its answer', 'a second signal']) {
  test(`after SIGTERM new calls are refused, and an open one ends with ${ending}`, async () => {
    const { child, closed } = launch(stdioArguments('files'));
    const peer = new Peer(child.stdout, child.stdin);
    peer.send({ id: 1, method: 'tools/call', params: { name: 'look', arguments: { hold: ending }, _meta } });
    const held = await backend.held(ending);
    child.kill();
    const { message } = await eventually(async () => (await peer.ask('tools/list', { _meta })).error);
    assert.match(message, /stopping/);
    if (ending === 'its answer') {
      held.replyText('finished');
      assert.equal((await peer.next()).result.content[0].text, 'finished');
    } else {
      child.kill();
      assert.match((await peer.next()).error.message, /stopping/);
    }
    assert.deepEqual(await closed, [0, null]);
  });
}

test('an unknown service or user, or one who is not allowed, is refused at the start', async () => {
  for (const [args, status, message] of [
    [stdioArguments('nothing'), 2, /no service "nothing"/],
    [stdioArguments('files', 'nobody'), 1, /no user "nobody"/],
    [stdioArguments('files', 'bob'), 1, /bob: .*not allowed/],
  ]) {
    const outcome = await execute(BINARY, args);
    assert.deepEqual([outcome.status, outcome.stdout], [status, '']);
    assert.match(outcome.stderr, message);
  }
});

test('each connection picks its era with its opening message, as that arrives', async (t) => {
  proves(t, 'postern:stream:opening', 'postern:stream:listener');
  proves(t, 'postern:stream:modern-refuses-handshake', 'postern:stream:legacy-refuses-envelope');
  const [modern, legacy] = [dial(t), dial(t)];
  const params = { name: 'look', arguments: { hold: 'opening' }, _meta };
  modern.send({ id: 1, method: 'tools/call', params });
  legacy.send({ id: 1, method: 'initialize', params: GREETING });
  legacy.send({ id: 2, method: 'tools/list', params: { _meta } });

  const { code, data } = (await modern.ask('initialize', GREETING)).error;
  assert.deepEqual([code, data], [-32022, { supported: [PER_REQUEST], requested: HANDSHAKE }]);
  (await backend.held('opening')).replyText('');
  assert.equal((await modern.next()).result.resultType, 'complete');

  const answers = [await legacy.next(), await legacy.next()].sort((a, b) => a.id - b.id);
  assert.deepEqual([answers[0].result.protocolVersion, answers[1].error.code], [HANDSHAKE, -32600]);
  assert.deepEqual((await legacy.ask('tools/call', { name: 'look' })).result, textResult('ran look'));
  assert.equal(await legacy.code('initialize', GREETING), -32600);
});

test('a probe is answered and decides nothing, nor does a version that is refused', async (t) => {
  proves(t, 'postern:stream:probe');
  const peer = dial(t);
  assert.deepEqual((await peer.ask('server/discover', { _meta })).result.supportedVersions, [
    PER_REQUEST,
  ]);
  const future = { ..._meta, [reserved('protocolVersion')]: '2099-01-01' };
  assert.equal(await peer.code('tools/list', { _meta: future }), -32022);
  assert.equal((await peer.ask('initialize', GREETING)).result.protocolVersion, HANDSHAKE);
});

test('before the handshake only ping is served', async (t) => {
  proves(t, 'lifecycle:requests-before-initialized');
  const peer = dial(t);
  assert.match((await peer.ask('tools/list')).error.message, /Send initialize first/);
  assert.deepEqual((await peer.ask('ping')).result, {});
  assert.equal(await peer.code('initialize', {}), -32602);
  assert.equal(await peer.code('tools/list'), -32602);
  await peer.ask('initialize', GREETING);
  assert.equal(await peer.code('tools/list'), undefined);
});

test('of the notifications, only a bare initialized opens an era', async (t) => {
  proves(t, 'postern:stream:initialized');
  const [opened, undecided] = [dial(t), dial(t)];
  opened.send({ method: 'notifications/initialized' });
  assert.equal(await opened.code('tools/list', { _meta }), -32600);
  assert.equal(await opened.code('tools/list'), undefined);
  undecided.send({ method: 'notifications/roots/list_changed' });
  undecided.send({ method: 'notifications/cancelled', params: { requestId: 1 } });
  assert.equal(await undecided.code('tools/list', { _meta }), undefined);
});

test('a missing envelope or key is refused by name', async (t) => {
  proves(t, 'postern:stream:envelope');
  const peer = dial(t);
  assert.equal(await peer.code('tools/list', { _meta }), undefined);
  for (const key of ['protocolVersion', 'clientCapabilities'].map(reserved)) {
    for (const params of [undefined, { _meta: { ..._meta, [key]: undefined } }]) {
      const { error } = await peer.ask('tools/list', params);
      assert.deepEqual([error.code, error.message.includes(key)], [-32602, true]);
    }
  }
});

test('one notification cancels a call of either era, which then gets no answer', async (t) => {
  proves(t, 'protocol:cancel:stream-frame', 'protocol:cancel:in-flight');
  for (const [hold, meta] of [
    ['cancel old', undefined],
    ['cancel new', _meta],
  ]) {
    const peer = dial(t);
    if (!meta) await peer.ask('initialize', GREETING);
    peer.send({
      id: 1,
      method: 'tools/call',
      params: { name: 'look', arguments: { hold }, _meta: meta },
    });
    const held = await backend.held(hold);
    peer.send({ method: 'notifications/cancelled', params: { requestId: 1 } });
    await held.cancelled();
    held.replyText('too late');
    assert.equal(await peer.code('tools/call', { name: 'look', _meta: meta }), undefined);
  }
});

test("the end of input closes that connection's listen streams, and no other's", async (t) => {
  proves(t, 'postern:stream:eof');
  const peers = [dial(t), dial(t)];
  for (const peer of peers) {
    const params = { notifications: { resourcesListChanged: true }, _meta };
    peer.send({ id: 'l', method: 'subscriptions/listen', params });
    assert.equal((await peer.next()).method, 'notifications/subscriptions/acknowledged');
  }
  await peers[1].ask('tools/call', { name: 'look', _meta });
  peers[0].output.end();
  assert.equal((await peers[0].next()).result._meta[reserved('subscriptionId')], 'l');
  assert.equal(await peers[0].next(), undefined);
  for (const child of backend.peers) child.notify('resources/list_changed');
  assert.equal((await peers[1].next()).method, 'notifications/resources/list_changed');
});

test('a question reaches the client, and fails once its input has ended', async (t) => {
  const peer = dial(t);
  await peer.ask('initialize', GREETING);
  peer.send({ id: 1, method: 'tools/call', params: { name: 'look', arguments: { hold: 'asks' } } });
  const held = await backend.held('asks');
  const ask = () => held.peer.ask('sampling/createMessage', { messages: [], maxTokens: 1 });
  const first = ask();
  peer.send({ id: (await peer.next()).id, result: { model: 'm' } });
  assert.deepEqual((await first).result, { model: 'm' });

  const second = ask();
  await peer.next();
  peer.output.end();
  assert.ok((await second).error);
  held.replyText('finished anyway');
  assert.deepEqual((await peer.next()).result, textResult('finished anyway'));
  assert.equal(await peer.next(), undefined);
});

test('a bad or outsize line gets an error, and the connection goes on', async (t) => {
  const peer = dial(t);
  await peer.ask('initialize', { ...GREETING, protocolVersion: '2025-03-26' });
  peer.output.write('not JSON\n');
  assert.deepEqual(await peer.next().then(({ id, error }) => [id, error.code]), [null, -32700]);
  const { error } = await peer.ask('tools/call', {
    name: 'look',
    padding: 'x'.repeat(MESSAGE_BYTES),
  });
  assert.match(error.message, /messageBytes/);
  peer.output.write('[{"jsonrpc":"2.0","id":1,"method":"ping"}]\n');
  assert.deepEqual(await peer.next(), [{ jsonrpc: '2.0', id: 1, result: {} }]);
});

test('the tool policy holds, and a user who is disabled is cut off', async (t) => {
  const own = await listenAt(join(scratch(), 'socket'), 'carol');
  const peer = dial(t, own.path);
  await peer.ask('initialize', GREETING);
  const { tools } = (await peer.ask('tools/list')).result;
  assert.deepEqual(
    tools.map(({ name }) => name),
    ['look', 'change'],
  );
  assert.equal(await peer.code('tools/call', { name: 'erase' }), -32602);

  peer.send({
    id: 1,
    method: 'tools/call',
    params: { name: 'change', arguments: { hold: 'cut' } },
  });
  await backend.held('cut');
  await home.sql(`UPDATE users SET disabled = 1 WHERE name = 'carol'`);
  assert.match((await peer.next()).error.message, /not allowed/);
  assert.match((await peer.ask('ping')).error.message, /not allowed/);
  assert.deepEqual(await own.stop(), [0, null]);
});

test('the socket is private, replaces only a dead one, and goes at the end', async () => {
  assert.equal(statSync(listener.path).mode & 0o777, 0o600);
  const file = join(scratch(), 'file');
  writeFileSync(file, 'precious');
  for (const path of [listener.path, file]) {
    const { status, stderr } = await execute(BINARY, [
      ...stdioArguments('files'),
      '--socket',
      path,
    ]);
    assert.deepEqual([status, /already in use/.test(stderr)], [1, true]);
  }
  assert.equal(readFileSync(file, 'utf8'), 'precious');

  const path = join(scratch(), 'socket');
  await (await listenAt(path)).stop('SIGKILL');
  assert.ok(existsSync(path));
  assert.deepEqual(await (await listenAt(path)).stop(), [0, null]);
  assert.ok(!existsSync(path));
});
