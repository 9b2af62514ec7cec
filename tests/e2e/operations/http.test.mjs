// What the HTTP server refuses before any endpoint sees it, sent as raw bytes.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { connect as connectSocket } from 'node:net';
import { after, before, test } from 'node:test';

import { connect, send } from '../support/clients/mcp.mjs';
import { startPostern } from '../support/postern.mjs';

const METADATA = '/.well-known/oauth-authorization-server';
const MESSAGE_BYTES = 1 << 20;
// libmicrohttpd 1.x refuses a bare LF along with folded headers, and trims a header's value itself.
const LIBRARY_IS_LAX = /^0\./.test(execFileSync('pkgconf', ['--modversion', 'libmicrohttpd']));
let server, host, token;

before(async () => {
  server = await startPostern({ config: { limits: { messageBytes: MESSAGE_BYTES } } });
  host = new URL(server.url).host;
  token = await server.token('alice', 'notes');
});
after(() => server.stop());

/** Writes the bytes, and returns all that comes back before the server closes. */
async function raw(bytes) {
  const socket = connectSocket(new URL(server.url).port, '127.0.0.1');
  let reply = '';
  socket.setEncoding('latin1').on('data', (text) => (reply += text));
  socket.on('error', () => {}).write(bytes, 'latin1');
  await once(socket, 'close');
  return reply;
}

const head = (line, ...headers) =>
  [`${line} HTTP/1.1`, `Host: ${host}`, ...headers, 'Connection: close', '', ''].join('\r\n');
const statuses = (reply) => [...reply.matchAll(/HTTP\/1\.1 (\d+)/g)].map(([, code]) => +code);

test('a well-formed request passes with padded values, and with LF where the library allows', async () => {
  const request = head(`GET ${METADATA}`, 'X-Padded:   a b \t', 'X-Empty:');
  assert.deepEqual(statuses(await raw(request)), [200]);
  const withBareLf = request.replaceAll('\r\n', '\n');
  assert.deepEqual(statuses(await raw(withBareLf)), [LIBRARY_IS_LAX ? 200 : 400]);
});

test('a space after the coding is refused, unless the library reads the chunks', async () => {
  const request = head(`GET ${METADATA}`, 'Transfer-Encoding: chunked ') + '0\r\n\r\n';
  assert.deepEqual(statuses(await raw(request)), [LIBRARY_IS_LAX ? 400 : 200]);
});

test('a request that could be read in two ways is refused', async () => {
  const cases = {
    'escaped NUL in the path': head(`GET ${METADATA}%00x`),
    'escaped NUL in the query': head(`GET ${METADATA}?a=%00`),
    'NUL in a header': head(`GET ${METADATA}`, 'Authorization: Bearer a\0b'),
    'NUL in the last header': `GET ${METADATA} HTTP/1.1\r\nHost: ${host}\0evil\r\n\r\n`,
    'chunks in HTTP/1.0':
      head(`GET ${METADATA}`, 'Transfer-Encoding: chunked').replace('HTTP/1.1', 'HTTP/1.0') +
      '0\r\n\r\n',
    'a space in the target': head(`GET ${METADATA} x`),
    'a folded header': head(`GET ${METADATA}`, 'X-Folded: a', ' b'),
    'a header folded with a tab': head(`GET ${METADATA}`, 'X-Folded: a', '\tb'),
    'a header folded after LF': head(`GET ${METADATA}`, 'X-Folded: a\n b'),
    'a space before the colon': head(`GET ${METADATA}`, 'Content-Length : 0'),
    'two hosts': head(`GET ${METADATA}`, `host: ${host}`),
    'no host': `GET ${METADATA} HTTP/1.1\r\nConnection: close\r\n\r\n`,
    'two authorizations': head('POST /mcp', `Authorization: Bearer ${token}`, 'Authorization: x'),
    'two MCP headers': head('POST /mcp', 'Mcp-Name: a', 'MCP-NAME: b'),
    'two lengths': head('POST /token', 'Content-Length: 0', 'Content-Length: 5'),
    'length and chunks': head('POST /token', 'Content-Length: 5', 'Transfer-Encoding: chunked'),
    'another coding': head('POST /token', 'Transfer-Encoding: gzip, chunked'),
  };
  for (const [name, request] of Object.entries(cases)) {
    assert.deepEqual(statuses(await raw(request)), [400], name);
  }
});

test('NUL in the request line gets 400, or libmicrohttpd 1.x closes the connection', async () => {
  for (const line of [`GET ${METADATA}\0x`, `GET\0x ${METADATA}`]) {
    assert.deepEqual(statuses(await raw(head(line))), LIBRARY_IS_LAX ? [400] : [], line);
  }
});

test('nothing is read after a request whose end is in doubt', async () => {
  const doubtful = ['POST /token HTTP/1.1', `Host: ${host}`, 'Content-Length: 0'];
  const smuggled = head(`GET ${METADATA}`);
  doubtful.push(`Content-Length: ${smuggled.length}`, '', smuggled);
  assert.deepEqual(statuses(await raw(doubtful.join('\r\n'))), [400]);
});

test('a path is never decoded or normalised into a route', async () => {
  for (const path of ['/%74oken', '//token', '/x/../token', '/TOKEN', '/mcp//']) {
    assert.deepEqual(statuses(await raw(head(`POST ${path}`))), [404], path);
  }
});

test('pipelined requests are each answered, a refusal among them too', async () => {
  const keptOpen = (line) => `${line} HTTP/1.1\r\nHost: ${host}\r\n\r\n`;
  const requests = keptOpen('POST /mcp') + keptOpen('GET /login') + head(`HEAD ${METADATA}`);
  assert.deepEqual(statuses(await raw(requests)), [401, 200, 200]);
});

test('Host must be ours, in any loopback spelling', async () => {
  const { port } = new URL(server.url);
  const status = async (name) =>
    (await send(server.url + METADATA, { method: 'GET', headers: { host: name } })).status;
  for (const name of [`localhost:${port}`, `LOCALHOST:${port}`, `[::1]:${port}`]) {
    assert.equal(await status(name), 200, name);
  }
  for (const name of ['evil.example', `localhost.evil.example:${port}`, 'localhost', `a@${host}`]) {
    assert.equal(await status(name), 421, name);
  }
});

test('a wrong method names the right ones', async () => {
  const reply = await fetch(`${server.url}/token`);
  assert.deepEqual([reply.status, reply.headers.get('allow')], [405, 'POST']);
});

test('a browser gets a page for an error, with its path as text', async () => {
  const reply = await raw(head('GET /<b>', 'Accept: text/html'));
  assert.match(reply, /^HTTP\/1.1 404.*content-type: text\/html.*&lt;b&gt;/is);
  assert.doesNotMatch(reply, /<b>/);
});

test('a client that is still sending a large body hears why it is refused', async () => {
  const body = 'x'.repeat(MESSAGE_BYTES);
  for (let i = 0; i < 5; i++) {
    assert.equal((await fetch(server.urls[0], { method: 'POST', body })).status, 401);
    assert.equal((await fetch(`${server.url}/token`, { method: 'POST', body })).status, 413);
  }
});

test('a declared length past every limit is refused without waiting for it', async () => {
  const headers = [`Authorization: Bearer ${token}`, 'Content-Type: application/json'];
  const request = head('POST /mcp', ...headers, 'Content-Length: 99999999999');
  const reply = await raw(request);
  assert.deepEqual(statuses(reply), [413]);
  assert.match(reply, /over 1048576 bytes \(limits\.messageBytes\)/);
});

test('a chunked body is held to the same limit', async () => {
  const chunk = `${(70000).toString(16)}\r\n${'x'.repeat(70000)}\r\n0\r\n\r\n`;
  const reply = await raw(head('POST /register', 'Transfer-Encoding: chunked') + chunk);
  assert.deepEqual(statuses(reply), [413]);
  assert.match(reply, /over 65536 bytes \(limits\.formBytes\)/);
});

test('a client that waits for 100 Continue is refused before it sends', async () => {
  const request = head('POST /mcp', 'Expect: 100-continue', 'Content-Length: 100');
  assert.deepEqual(statuses(await raw(request)), [401]);
});

test('cookies may fill the limit on headers, and past it the page says what to do', async () => {
  const withCookies = (count, size) => {
    const cookies = Array.from({ length: count }, (_, i) => `c${i}=${'x'.repeat(size)}`);
    return raw(head('GET /login', 'Accept: text/html', `Cookie: ${cookies.join('; ')}`));
  };
  assert.deepEqual(statuses(await withCookies(1, 16000)), [200]);
  assert.deepEqual(statuses(await withCookies(150, 100)), [200]);
  for (const count of [17, 22]) {
    const reply = await withCookies(count, 1000);
    assert.deepEqual(statuses(reply), [431]);
    assert.match(reply, /text\/html[^]*limits\.headerBytes.*Delete this site.*s cookies/);
  }
  for (const count of [30, 60]) assert.equal(statuses(await withCookies(count, 1000))[0], 431);
});

test('a query of very many fields is answered, and leaks nothing', async () => {
  for (const count of [100, 300, 2500]) {
    const request = head(`GET ${METADATA}?${'a&'.repeat(count)}`);
    assert.deepEqual(statuses(await raw(request)), [200], `${count} fields`);
  }
});

test('after all of that the server still serves', async () => {
  const client = await connect(server.urls[0], { token });
  const result = await (await client.call('whoami')).result();
  assert.match(result.content[0].text, /alice/);
});
