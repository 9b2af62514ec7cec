// Upstreams as they are in the field: behind balancers, with private certificates, or at fault.
import assert from 'node:assert/strict';
import { copyFileSync, writeFileSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { after, afterEach, before, test } from 'node:test';
import { brotliCompressSync, gzipSync } from 'node:zlib';
import { HANDSHAKE, PER_REQUEST } from '../support/clients/mcp.mjs';
import { execute, scratch } from '../support/postern.mjs';
import { makeCertificate } from '../support/servers/https-host.mjs';
import { textResult } from '../support/servers/scripted.mjs';
import { echo, failure, Testbed, testbedFor, TWO_USERS } from '../support/testbed.mjs';

const SECRET = 'sk-0123456789';
const answerTo = ({ id }, text = 'done') => JSON.stringify({ jsonrpc: '2.0', id, result: textResult(text) });
const count = (backend, wanted) => backend.log.filter(({ method }) => method === wanted).length;

const testbed = new Testbed();
before(async () => {
  await testbed.add('plain', HANDSHAKE, 'http', { headers: { Authorization: `Bearer ${SECRET}` } });
  await testbed.add('child', HANDSHAKE, 'stdio');
  const sticky = await testbed.add('sticky', HANDSHAKE, 'http', { headers: { Cookie: 'key=configured' } });
  const shared = await testbed.add('shared', HANDSHAKE, 'http', { isolation: 'shared' });
  for (const backend of [sticky, shared]) {
    backend.intercept = ({ headers }, response, raw) => {
      const user = headers['x-forwarded-user'] ?? 'nobody';
      if (raw.includes('"initialize"')) response.setHeader('set-cookie', [`node=${user}; Path=/`, 'other=1; Path=/elsewhere']);
      if (raw.includes('"tools/call"')) response.setHeader('set-cookie', `last=${user}`);
    };
  }
  await testbed.start({ users: TWO_USERS, config: { limits: { messageBytes: 100_000 } } });
});
afterEach(() => testbed.reset());
after(() => testbed.stop());

/** Has the upstream refuse every POST in the client's present session in this way. */
async function loseSession(client, refuse) {
  const backend = testbed.backends.plain;
  await echo(client);
  const { session } = (await backend.call('echo')).peer;
  backend.reset();
  backend.intercept = ({ headers }, response, raw) =>
    headers['mcp-session-id'] === session && refuse(response, raw && JSON.parse(raw).id);
  return backend;
}

const expired = (id) => JSON.stringify({ jsonrpc: '2.0', id, error: { code: -32000, message: 'Session expired' } });

test('a lost session is replaced whatever reports it, and a call that was not read is sent again', async () => {
  const client = await testbed.client('plain');
  for (const refuse of [
    (response) => response.writeHead(400).end('That session id is not valid'),
    ...[400, 401, 403, 410, 422].map((status) => (response) => response.writeHead(status).end()),
    ...[200, 500].map((status) => (response, id) => response.writeHead(status).end(expired(id))),
  ]) {
    const backend = await loseSession(client, refuse);
    await Promise.all([echo(client), echo(client)]);
    assert.deepEqual([count(backend, 'initialize'), count(backend, 'tools/call')], [1, 2]);
    backend.reset();
  }
});

test('a call that may have run is not sent again, though its session is replaced', async () => {
  const client = await testbed.client('plain');
  for (const [status, failures] of [[500, 1], [502, 2]]) {
    const backend = await loseSession(client, (response) => response.writeHead(status).end());
    for (let i = 0; i < failures; i++) assert.match(await failure(client.call('echo')), new RegExp(`HTTP ${status}`));
    await echo(client);
    assert.deepEqual([count(backend, 'initialize'), count(backend, 'tools/call')], [1, 1]);
    backend.reset();
  }
});

test("an error repeats no key from the upstream's URL or from a configured cookie", async (t) => {
  const own = testbedFor(t);
  const [inPath, inQuery, inCookie] = ['Zm9vYmFyLXBhdGgta2V5', 'tvly-0123456789', 'c00kie-key'];
  const backend = await own.add('s', HANDSHAKE, 'http', { headers: { Cookie: `key=${inCookie}; lang=en` } });
  own.services.s.url += `/${inPath}/messages?apiKey=${inQuery}&v=1`;
  await own.start();
  const client = await own.client('s');
  for (const word of [inPath, inQuery, inCookie, 'messages', 'apiKey']) {
    const reply = client.call('work');
    (await backend.call()).response.writeHead(403).end(`refused: ${word}`);
    const isKey = [inPath, inQuery, inCookie].includes(word);
    assert.match(await failure(reply), isKey ? /HTTP 403$/ : new RegExp(`HTTP 403: refused: ${word}$`));
  }
});

test('an error says what the upstream sent, but for our credential, and its session is kept', async () => {
  const backend = testbed.backends.plain;
  const client = await testbed.client('plain');
  await echo(client);
  backend.reset();
  const body = (status, type, text) => (call) => call.response.writeHead(status, { 'content-type': type }).end(text(call));
  const idless = { id: null, error: { code: -32603, message: 'disk is full' } };
  for (const [misbehave, why] of [
    [(call) => call.finish(idless), /error -32603 with no id: disk is full/],
    [(call) => call.send(idless), /error -32603 with no id: disk is full/],
    [(call) => call.finish(idless, 500), /HTTP 500: disk is full/],
    [body(200, 'application/json', () => '{"error":"over quota"}'), /HTTP 200: .*over quota/],
    [body(403, 'text/plain', () => 'not your project'), /HTTP 403: not your project/],
    [body(401, 'text/plain', () => `bad key ${SECRET}`), /HTTP 401$/],
    [body(200, 'text/event-stream', answerTo), /Content-Type text\/event-stream, it sent bare JSON/],
    [body(200, 'application/json', (call) => `data: ${answerTo(call)}\n\n`), /application\/json, it sent an event stream/],
    [body(200, 'text/html', () => '<p>Sign in'), /text\/html, it sent a body that is not JSON/],
  ]) {
    const reply = client.call('work');
    misbehave(await backend.call());
    assert.match(await failure(reply), why);
  }
  assert.equal(count(backend, 'initialize'), 0);
});

test("a child's error with no id fails a call only if it can mean no other", async () => {
  const backend = testbed.backends.child;
  const client = await testbed.client('child');
  const idless = { id: null, error: { code: -32700, message: 'cannot parse' } };
  const replies = [client.call('work'), client.call('work')];
  const calls = [await backend.call(), await backend.call()];
  calls[0].send(idless);
  for (const call of calls) call.replyText('done');
  for (const reply of replies) await (await reply).result();
  const lone = client.call('work');
  (await backend.call()).send(idless);
  assert.match(await failure(lone), /-32700 with no id: cannot parse/);
});

test('a compressed answer is read, within the limit on messages', async () => {
  const client = await testbed.client('plain');
  const send = async (encoding, compress, text) => {
    const call = await testbed.backends.plain.call();
    call.response.writeHead(200, { 'content-type': 'application/json', 'content-encoding': encoding });
    call.response.end(compress(answerTo(call, text)));
  };
  for (const [encoding, compress] of [['gzip', gzipSync], ['br', brotliCompressSync]]) {
    const [reply] = await Promise.all([client.call('work'), send(encoding, compress)]);
    assert.deepEqual(await reply.result(), textResult('done'));
  }
  const [reply] = await Promise.all([client.call('work'), send('gzip', gzipSync, 'x'.repeat(20_000_000))]);
  assert.match(await failure(reply), /messageBytes/);
});

test("cookies go back to the upstream, and never with another user's call", async () => {
  const cookiesOf = async (name, user) => {
    await echo(await testbed.client(name, { user }));
    return (await testbed.backends[name].call('echo')).headers.cookie.split('; ').sort();
  };
  for (const user of ['alice', 'bob']) {
    assert.deepEqual(await cookiesOf('sticky', user), ['key=configured', `node=${user}`]);
    assert.deepEqual(await cookiesOf('sticky', user), ['key=configured', `last=${user}`, `node=${user}`]);
    assert.deepEqual(await cookiesOf('shared', user), ['node=nobody']);
  }
});

test('an https upstream is trusted through its own caFile alone, which a reload reads again', async (t) => {
  const own = testbedFor(t);
  const [tls, other] = [await makeCertificate(), await makeCertificate()];
  const { entry } = await own.add('trusted', PER_REQUEST, 'http', { caFile: tls.file }, { tls });
  const [changing, junk] = ['changing.pem', 'junk.pem'].map((name) => join(scratch(), name));
  copyFileSync(other.file, changing);
  writeFileSync(junk, 'no certificate');
  Object.assign(own.services, {
    system: entry,
    changing: { ...entry, caFile: changing },
    junk: { ...entry, caFile: junk },
  });
  await own.start();
  const client = (name) => own.client(name, { version: PER_REQUEST });
  for (const [name, why] of [['system', /not trusted \(see caFile\)/], ['changing', /not trusted/], ['junk', /holds no certificate/]]) {
    const wary = await client(name);
    await echo(await client('trusted')); // which leaves a connection that the other must not use
    assert.match(await failure(wary.call('echo')), why);
  }
  copyFileSync(tls.file, changing);
  process.kill(own.server.pid, 'SIGHUP');
  await own.server.waitFor('stderr', /reloaded/);
  await echo(await client('changing'));
});

test('authorities are read once, and other services answer meanwhile', async (t) => {
  const own = testbedFor(t);
  const tls = await makeCertificate();
  const pipe = join(scratch(), 'slow.pem'); // reading it blocks until it is written, each time
  await execute('mkfifo', [pipe]);
  const backend = await own.add('s', PER_REQUEST, 'http', { caFile: pipe }, { tls });
  backend.intercept = (_, response) => void response.setHeader('connection', 'close');
  await own.add('other', HANDSHAKE, 'http');
  await own.start();
  await echo(await own.client('other'));
  await writeFile(pipe, tls.cert);
  const client = await own.client('s', { version: PER_REQUEST });
  await Promise.all([echo(client), echo(client)]);
});

for (const variable of ['SSL_CERT_FILE', 'SSL_CERT_DIR']) {
  test(`${variable} names the authorities of an upstream with no caFile`, async (t) => {
    const own = testbedFor(t);
    const [tls, other] = [await makeCertificate(), await makeCertificate()];
    const { entry } = await own.add('s', HANDSHAKE, 'http', {}, { tls });
    own.services.pinned = { ...entry, caFile: other.file };
    await execute('openssl', ['rehash', dirname(tls.file)]);
    await own.start({ env: { [variable]: variable === 'SSL_CERT_FILE' ? tls.file : dirname(tls.file) } });
    await echo(await own.client('s'));
    assert.match(await failure((await own.client('pinned', { version: PER_REQUEST })).call('echo')), /not trusted/);
  });
}
