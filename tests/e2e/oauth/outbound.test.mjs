// A server with no way out to the internet, and one whose way out is a proxy: Debian's tinyproxy.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { after, test } from 'node:test';

import { authorizationRequest, Browser, obtainTokens, REDIRECT_URI } from '../support/clients/login.mjs';
import { run, scratch, startPostern } from '../support/postern.mjs';
import { eventually } from '../support/process.mjs';
import { makeCertificate, outboundFor, startHttpsHost } from '../support/servers/https-host.mjs';

// Only the proxy's machine would know the first name. libcurl takes the second for loopback.
const [FAR, NEAR] = ['client.invalid', 'client.localhost'];
const certificate = await makeCertificate(`IP:127.0.0.1,DNS:${NEAR},DNS:${FAR}`);
const host = await startHttpsHost(certificate);
const { port: hostPort } = new URL(host.url);

async function freePort() {
  const listener = createServer().listen(0, '127.0.0.1');
  await once(listener, 'listening');
  const { port } = listener.address();
  await once(listener.close(), 'close');
  return port;
}

async function startProxy(...settings) {
  const port = await freePort();
  const file = join(scratch(), 'tinyproxy.conf');
  writeFileSync(file, [`Port ${port}`, 'Listen 127.0.0.1', 'LogLevel Info', ...settings, ''].join('\n'));
  const child = spawn('tinyproxy', ['-d', '-c', file]);
  after(() => child.kill('SIGKILL'));
  process.on('exit', () => child.kill('SIGKILL'));
  let log = '';
  child.stdout.on('data', (text) => (log += text));
  await eventually(() => log.includes('Accepting connections'));
  return { port, tunnels: () => log.match(/(?<=: CONNECT )\S+/g) ?? [] };
}

// The proxy reaches FAR through a second one, which stands for a resolver that knows the name.
const beyond = createServer((socket) => {
  socket.on('error', () => {});
  let head = '';
  socket.on('data', function readHead(bytes) {
    if (!(head += bytes).endsWith('\r\n\r\n')) return;
    socket.off('data', readHead);
    socket.write('HTTP/1.1 200 OK\r\n\r\n');
    host.server.emit('connection', socket);
  });
}).listen(0, '127.0.0.1');
await once(beyond, 'listening');
const proxy = await startProxy(
  'BasicAuth postern hunter2',
  `Upstream http 127.0.0.1:${beyond.address().port} "${FAR}"`,
);
const proxyUrl = (password = 'hunter2') => `http://postern:${password}@127.0.0.1:${proxy.port}`;

const configuration = (outbound, sso) => ({ mcpServers: { notes: { builtin: 'notes' } }, outbound, sso });
const server = await startPostern({ config: configuration({}), env: { no_proxy: '*' } });
after(() => {
  host.stop();
  beyond.close();
  return server.stop();
});
const browser = new Browser();

async function reconfigure(outbound, sso) {
  const from = server.stderr.length;
  server.writeConfig(configuration(outbound, sso));
  process.kill(server.pid, 'SIGHUP');
  assert.match((await server.waitFor('stderr', /reloaded|stays in force.*/, from))[0], /reloaded/);
}

function publish(name, port = hostPort) {
  const path = `/${randomUUID()}.json`;
  const client = { client_id: `https://${name}:${port}${path}`, client_name: 'App', redirect_uris: [REDIRECT_URI] };
  host.serve(host.url + path, client);
  return client;
}

/** What the user and the log are told of a client whose document is out of reach. */
async function refusal(client) {
  const from = server.stderr.length;
  const page = await browser.visit(authorizationRequest(server, client).url);
  assert.equal(page.status, 400);
  const [logged] = await server.waitFor('stderr', /metadata document .*\n/, from);
  return { shown: page.text.replace(client.client_id, 'URL'), logged };
}

// A label of over 63 bytes fits in no DNS query, so this name fails without one being sent.
const NOWHERE = `${'x'.repeat(64)}.invalid`;
const CURE = /outbound\.proxy.*cimd\.pinned.*cimd\.enabled/;

test('with no way out, the page, the log and doctor give the cause and the cure', async () => {
  await reconfigure(outboundFor(certificate));
  for (const [client, cause] of [
    [publish(NOWHERE), /DNS gives no address/],
    [publish(NEAR, await freePort()), /no connection to the host can be made/],
  ]) {
    const { shown, logged } = await refusal(client);
    // The attempt is stored after the reply.
    const stdout = await eventually(async () => {
      const { stdout } = await server.command(['doctor']);
      return stdout.includes(client.client_id) && stdout;
    });
    const [warning] = stdout.match(/^WARN +outbound.*\n.*/m);
    const [attempt] = stdout.match(/^400 +authorize.*\n.*\n.*/m);
    for (const text of [logged, warning]) assert.match(text, cause);
    for (const text of [shown, logged, warning, attempt]) {
      assert.match(text, /no way out to the internet/);
      assert.match(text, CURE);
      assert.doesNotMatch(text, /allowPrivate/);
    }
  }
  await obtainTokens(server, { client: publish(NEAR), browser });
  assert.doesNotMatch((await server.command(['doctor'])).stdout, /^WARN +outbound/m);
});

test('only the log tells a name that is private from one that does not exist', async () => {
  await reconfigure({});
  const [inside, missing] = [await refusal(publish(NEAR)), await refusal(publish(NOWHERE))];
  assert.equal(inside.shown, missing.shown);
  assert.match(inside.logged, /outbound\.allowPrivate/);
});

test('a proxy is never asked for a private address, nor for a name that was not checked', async () => {
  await reconfigure({ caFile: certificate.file, proxy: proxyUrl(), proxyResolves: [FAR, '127.0.0.1'] });
  for (const name of ['127.0.0.1', '[::ffff:127.0.0.1]', 'localhost', NEAR]) {
    assert.match((await refusal(publish(name))).logged, /not public/);
  }
  assert.match((await refusal(publish(NOWHERE))).logged, /outbound\.proxyResolves/);

  await obtainTokens(server, { client: publish(FAR), browser });
  await eventually(() => proxy.tunnels().length);
  assert.deepEqual(proxy.tunnels(), [`${FAR}:${hostPort}`]);
});

test('a proxy gets the address that was checked, and the certificate must fit the name', async () => {
  await reconfigure({ ...outboundFor(certificate), proxy: proxyUrl() });
  const before = proxy.tunnels().length;
  await obtainTokens(server, { client: publish(NEAR), browser });
  assert.match((await refusal(publish('other.localhost'))).logged, /certificate/);
  await eventually(() => proxy.tunnels().length === before + 2);
  assert.deepEqual(proxy.tunnels().slice(before), Array(2).fill(`127.0.0.1:${hostPort}`));
});

test('single sign-on gives the proxy its provider by name, unless that is private', async () => {
  const before = proxy.tunnels().length;
  for (const issuer of [host.url, `https://${NOWHERE}`]) {
    const sso = { issuer, clientId: 'postern', caFile: certificate.file, passwords: false, admins: ['email:a@example.com'] };
    await reconfigure({ proxy: proxyUrl() }, sso);
    const visitor = new Browser();
    await visitor.submit(await visitor.open(`${server.url}/login`));
  }
  assert.equal(host.hits(`${host.url}/.well-known/openid-configuration`), 1);
  await eventually(() => proxy.tunnels().length > before);
  assert.deepEqual(proxy.tunnels().slice(before), [`${NOWHERE}:443`]);
});

test('a proxy that refuses or is down is named, and its password is not', async () => {
  const down = `http://postern:hunter2@127.0.0.1:${await freePort()}`;
  for (const [url, cause] of [
    [proxyUrl('hunter3'), /outbound\.proxy answered HTTP 40[17]/],
    [down, /outbound\.proxy does not answer/],
  ]) {
    await reconfigure({ ...outboundFor(certificate), proxy: url });
    assert.match((await refusal(publish(NEAR))).logged, cause);
  }
  assert.doesNotMatch(server.stderr, /hunter/);
});

test('a proxy that is not an http or https origin is a configuration error', async () => {
  for (const proxy of ['proxy:3128', 'socks5://a:hunter2@proxy:1080', 'http://proxy:3128/a.pac']) {
    server.writeConfig(configuration({ proxy }));
    const { status, stderr } = await run(['check', '--config', server.configFile]);
    assert.notEqual(status, 0);
    assert.match(stderr, /"proxy" takes a URL such as/);
    assert.doesNotMatch(stderr, /hunter/);
  }
});
