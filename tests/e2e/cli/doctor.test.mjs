// Each check of `postern doctor`, against a proxy on loopback that is wrong in just that way.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { existsSync, readdirSync } from 'node:fs';
import { createServer, request as httpRequest } from 'node:http';
import { createServer as createHttpsServer } from 'node:https';
import { buffer } from 'node:stream/consumers';
import { after, before, describe, test } from 'node:test';

import { consultDoctor, issueCertificate, untilAged } from '../support/deployed.mjs';
import { stdioFixture } from '../support/servers/fixture.mjs';
import { Browser, authorizationRequest, registerClient } from '../support/clients/login.mjs';
import { connect, send } from '../support/clients/mcp.mjs';
import { PASSWORD, Postern, scratch, startPostern } from '../support/postern.mjs';
import { eventually } from '../support/process.mjs';

async function listen(t, server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.after(() => server.close().closeAllConnections());
  return server.address().port;
}

/** A sound reverse proxy, but for `fault`: { answer, request, response, buffers }. */
function relay(target, fault, request, response) {
  if (fault.answer?.(request, response)) return;
  const headers = { ...request.headers, 'x-forwarded-for': request.socket.remoteAddress };
  fault.request?.(headers, request);
  const upstream = httpRequest(target + request.url, { method: request.method, headers, agent: false });
  upstream.on('error', () => response.destroy());
  response.on('close', () => upstream.destroy());
  upstream.on('response', (reply) => {
    fault.response?.(reply.headers);
    response.writeHead(reply.statusCode, reply.headers);
    if (fault.buffers) buffer(reply).then((body) => response.end(body), () => {});
    else reply.pipe(response);
  });
  request.pipe(upstream);
}

const answering = (prefix, status, headers = {}, body = '') => ({
  answer: (request, response) =>
    request.url.startsWith(prefix) && response.writeHead(status, headers).end(body),
});

/** A server behind a proxy, whose `fault` may be changed at any time. */
async function proxied(t, { config, certificate, scheme = certificate ? 'https' : 'http' } = {}) {
  const site = { fault: {} };
  const handler = (request, response) => relay(site.server.url, site.fault, request, response);
  site.proxy = certificate ? createHttpsServer(certificate, handler) : createServer(handler);
  const publicUrl = `${scheme}://127.0.0.1:${await listen(t, site.proxy)}`;
  site.server = await startPostern({
    users: {},
    config: { publicUrl, trustedProxies: ['127.0.0.1'], ...config },
  });
  t.after(() => site.server.stop());
  return site;
}

async function started(t, options) {
  const server = await startPostern({ users: {}, ...options });
  t.after(() => server.stop());
  return server;
}

async function assertFails(server, checks, words, ...args) {
  const { failed, stdout } = await consultDoctor(server, ...args);
  assert.deepEqual(failed, checks, stdout);
  assert.match(stdout, words);
}

describe('checks', { concurrency: 2 }, () => {
  test('a proxy that holds events back fails', async (t) => {
    const site = await proxied(t);
    site.fault = { buffers: true };
    await assertFails(site.server, ['streaming'], /held back[^]*proxy_buffering off/);
  });

  test('a local server passes, with a warning that hosted clients cannot reach it', async (t) => {
    const elsewhere = { wiki: { url: 'http://127.0.0.1:9/mcp' } };
    const server = await started(t, {
      config: { mcpServers: { notes: { builtin: 'notes' } }, resources: elsewhere },
    });
    const { passed, warned, failed, stdout, attempts } = await consultDoctor(server);
    assert.deepEqual({ warned, failed }, { warned: ['reach'], failed: [] });
    assert.equal(
      passed.join(' '),
      'server name connection identity host forwarding headers streaming discovery discovery ' +
        'challenge backend',
    );
    assert.match(stdout, /no proxy in between/);
    assert.match(attempts, /No attempt to connect has failed/);
  });

  test('a missing or stopped server fails, and no directory is made', async (t) => {
    const missing = new Postern();
    await assertFails(missing, ['server'], /is --data right/);
    assert.ok(!existsSync(missing.data));
    const server = await started(t);
    await server.stop();
    await assertFails(server, ['server'], /nothing is serving from/);
  });

  test('a name with no address fails', async (t) => {
    // A label this long is refused by the resolver library itself, so no query is sent.
    const server = await started(t, { config: { publicUrl: `https://${'a'.repeat(64)}.invalid` } });
    await assertFails(server, ['name'], /has no address[^]*add an A record/);
  });

  test('each fault of a proxy fails its own check and no other', async (t) => {
    const site = await proxied(t);
    const other = await started(t);
    const sound = await consultDoctor(site.server);
    assert.deepEqual([sound.failed, sound.warned], [[], ['reach']], sound.stdout);
    const elsewhere = { answer: (request, response) => !relay(other.url, {}, request, response) };
    const issuer = answering('/.well-known/oauth-auth', 200, {}, '{"issuer":"\\u001b[2J"}');
    for (const [fault, checks, words] of [
      [{ answer: (request) => request.socket.destroy() }, ['connection'], /no HTTP response/],
      [answering('/', 200, {}, '<h1>Welcome</h1>'), ['identity'], /another server answers/],
      [answering('/', 502), ['identity'], /HTTP 502[^]*cannot reach postern/],
      [answering('/', 302, { location: '/sso?secret' }), ['identity'], /to \/sso\n.*no redirect/],
      [elsewhere, ['identity'], /another data directory/],
      [{ request: (headers) => delete headers.host }, ['host'], /arrives as "127[^]*\$http_host/],
      [
        { request: (headers, { headers: sent }) => Object.assign(headers, sent) },
        ['forwarding'],
        /whatever address a client claims/,
      ],
      [{ request: (headers) => delete headers.authorization }, ['headers'], /drops authorization\n/],
      [{ request: (headers) => delete headers['mcp-name'] }, ['headers'], /drops mcp-name\n/],
      [answering('/healthz/stream', 504), ['streaming'], /HTTP 504/],
      [answering('/.well-known/', 404), ['discovery', 'discovery'], /HTTP 404[^]*pass \/.well-known/],
      [issuer, ['discovery'], /its issuer is \\\S+\[2J and not http/],
      [answering('/mcp', 403), ['challenge'], /HTTP 403, not the 401/],
      [
        { response: (headers) => delete headers['www-authenticate'] },
        ['challenge'],
        /without postern's WWW-Authenticate/,
      ],
    ]) {
      site.fault = fault;
      await assertFails(site.server, checks, words);
    }
    site.fault = { request: (headers) => delete headers['x-forwarded-for'] };
    assert.deepEqual((await consultDoctor(site.server)).warned, ['reach', 'forwarding']);
    await once(site.proxy.close(), 'close');
    await assertFails(site.server, ['connection'], /open the port/);
  });

  test('a proxy that is not trusted fails, with the setting that cures it', async (t) => {
    const { server } = await proxied(t, { config: { trustedProxies: [] } });
    await assertFails(server, ['forwarding'], /set "trustedProxies": \["127.0.0.1"\]/);
  });

  test('single sign-on that cannot work fails', async (t) => {
    const issuer = 'https://127.0.0.1:9';
    const sso = { issuer, clientId: 'a', clientSecret: '${POSTERN_TEST_UNSET}', allow: ['group:a'] };
    await assertFails(await started(t, { config: { sso } }), ['sso'], /POSTERN_TEST_UNSET/);
  });

  test('a certificate that is unknown, misnamed, expiring or absent is found out', async (t) => {
    const [good, misnamed, expiring] = await Promise.all(
      [{}, { names: 'DNS:other.test' }, { days: 3 }].map(issueCertificate),
    );
    const { server, proxy } = await proxied(t, { certificate: good });
    await assertFails(server, ['certificate'], /self.signed[^]*--ca-file/);
    await Promise.all([untilAged(good, 30), untilAged(expiring, 3)]);
    await assertFails(server, [], /valid for 29 more days, by --ca-file/, '--ca-file', good.file);
    proxy.setSecureContext(misnamed);
    await assertFails(server, ['certificate'], /subject name/, '--ca-file', misnamed.file);
    proxy.setSecureContext(expiring);
    await assertFails(server, [], /WARN.*2 more days\n.*renew/, '--ca-file', expiring.file);
    const plain = await proxied(t, { scheme: 'https' });
    await assertFails(plain.server, ['certificate'], /must speak TLS/);
  });

  test("backends: the server's word, and with --config a start of each", async (t) => {
    const gone = `http://127.0.0.1:${await listen(t, createServer((_, to) => to.writeHead(500).end()))}`;
    const mcpServers = {
      good: stdioFixture(),
      crash: { command: 'sh', args: ['-c', 'echo no licence >&2; exit 3'] },
      unset: { command: 'true', env: { KEY: '${POSTERN_TEST_UNSET}' } },
      upstream: { url: gone },
      own: { ...stdioFixture('handshake'), env: { WHO: '${user}' } },
    };
    const server = await started(t, { config: { mcpServers } });
    const three = ['backend', 'backend', 'backend'];
    await eventually(async () => (await consultDoctor(server)).failed.length === 3);
    await assertFails(server, three, /crash: .*status 3[^]*POSTERN_TEST_UNSET[^]*upstream: .*500/);
    await server.stop();

    const config = ['--config', server.configFile];
    const words = /good: starts, and lists \d\d tools[^]*stderr: +no licence[^]*own: not started/;
    await assertFails(server, ['server', ...three], words, ...config);
    const TMPDIR = scratch();
    const { stdout } = await server.command(['doctor', ...config, '--user', 'bob'], { env: { TMPDIR } });
    assert.match(stdout, /own: starts/);
    assert.deepEqual(readdirSync(TMPDIR), []);
  });
});

describe('failed attempts', () => {
  let server;
  before(async () => (server = await startPostern({ config: { limits: { auditRows: 50 } } })));
  after(() => server.stop());

  const status = async (path, options) => {
    const reply = await send(server.url + path, options);
    await reply.text();
    return reply.status;
  };
  const form = { 'content-type': 'application/x-www-form-urlencoded' };
  const refresh = { headers: form, body: 'grant_type=refresh_token&refresh_token=x&client_id=gone' };
  const recorded = (step) =>
    eventually(async () => (await server.sql(`SELECT 1 FROM attempt_record WHERE step = '${step}'`))[0]);

  test('the probes need a ticket', async () => {
    for (const path of ['/healthz/echo', '/healthz/stream', '/healthz/echo?ticket=OTk5OTk5OTk5OQ.AA']) {
      assert.equal(await status(path, { method: 'GET' }), 403);
    }
  });

  test('each is shown with its step and its cure, and routine refusals are not', async () => {
    assert.equal(await status('/mcp'), 401);
    assert.equal(await status('/.well-known/openid-configuration', { method: 'GET' }), 404);
    const client = await registerClient(server);
    const mcp = await connect(server.urls[0], { token: await server.token('alice', 'notes', 'notes:read') });
    await status('/mcp', { headers: { host: 'wrong.test', 'user-agent': 'Agent/1 \x9b2J' } });
    await status('/sse');
    await status('/register', { headers: { 'content-type': 'application/json' }, body: '{}' });
    await new Browser().send(authorizationRequest(server, client, { code_challenge: undefined }).url);
    await new Browser().send(authorizationRequest(server, { client_id: 'gone' }).url);
    await new Browser({ password: 'not the password' }).visit(`${server.url}/login`);
    await status('/mcp', { headers: { authorization: 'Bearer secret-of-a-client' } });
    await (await mcp.call('notes_write', { title: 'a', text: 'b' })).text();
    await (await mcp.send({ body: '{}', headers: { 'content-type': 'text/plain' } })).text();
    await status('/token', refresh);
    await status('/token', refresh);
    await eventually(async () => (await server.sql('SELECT 1 FROM attempt_record WHERE times = 2'))[0]);

    const { attempts, failed } = await consultDoctor(server);
    assert.deepEqual(failed, []);
    const rows = [...attempts.matchAll(/^(\d+) +(\w+) +(.*)\n +last: +(.*)\n +cure: +(.*)/gm)];
    const expected = [
      /^401 token invalid_client.* 2 times remove the server/,
      /^415 mcp Content-Type must be.* Streamable HTTP/,
      /^403 mcp insufficient_scope.*notes:write.* tick that scope/,
      /^401 mcp invalid_token.* sign in again/,
      /^403 sign_in .* user passwd/,
      /^400 authorize invalid_client.* add it again/,
      /^303 authorize invalid_request: .*code_challenge/,
      /^400 register invalid_.* postern client add/,
      /^404 url .*\/sse.* whole URL/,
      /^421 host .*wrong\.test.* from 127\.0\.0\.1 \(Agent\/1 \\.* pass Host on/,
    ];
    assert.equal(rows.length, expected.length, attempts);
    rows.forEach((row, i) => assert.match(row.slice(1).join(' '), expected[i]));
    assert.doesNotMatch(attempts, /secret-of-a-client|not the password|[^\n -~]/);
  });

  test('a flood is bounded, and pushes out neither other steps nor real audit events', async () => {
    await status('/sse');
    await recorded('url');
    const real = "SELECT * FROM audit WHERE user IS NOT NULL AND event != 'signin.failed'";
    const history = await server.sql(real);
    assert.ok(history.length > 0);
    const writes = async () => (await server.sql('SELECT max(id) AS id FROM attempt_record'))[0].id;
    const [writtenBefore, start] = [await writes(), Date.now()];
    for (let i = 0; i < 300; i++) {
      const agent = { 'user-agent': `${i}`.padEnd(4000, 'x') };
      await status('/mcp', { headers: { host: `${i}.test`, ...agent } });
      await status('/token', { ...refresh, headers: { ...form, ...agent } });
      if (i % 5 === 0) await registerClient(server);
    }
    const seconds = (Date.now() - start) / 1000;
    await server.restart();
    assert.ok((await writes()) - writtenBefore <= 2 * (31 + seconds));
    const steps = await server.sql(
      'SELECT step, count(*) AS rows, max(length(agent)) AS agent FROM attempt_record GROUP BY step',
    );
    const of = (name) => steps.find(({ step }) => step === name);
    assert.deepEqual(of('host'), { step: 'host', rows: 20, agent: 100 });
    assert.equal(of('token').rows, 20);
    assert.equal(of('url').rows, 1);

    const noise = "SELECT 1 FROM audit WHERE event IN ('token.refused', 'client.registered')";
    await eventually(async () => (await server.sql(noise)).length === 5);
    assert.deepEqual(await server.sql(real), history);
  });
});

test('a group that nobody is in is a warning', async (t) => {
  const notes = { builtin: 'notes', allow: ['@staff', '@staf'], scopeAllow: { 'notes:write': ['@editors'] } };
  const server = await started(t, { users: { alice: {} }, config: { mcpServers: { notes } } });
  await server.admin(['user', 'add', 'bob', '--group', 'staff', '--password-stdin'], { input: PASSWORD });
  for (const args of [[], ['--config', server.configFile]]) {
    const { stdout } = await consultDoctor(server, ...args);
    const found = [...stdout.matchAll(/^WARN +groups +(.*), and nobody/gm)].map(([, what]) => what);
    assert.deepEqual(found, ['notes allows @staf', 'notes:write allows @editors']);
  }
});
