// Built-in TLS, trusted proxies, and the shipped sample through real nginx.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { copyFileSync, readFileSync, renameSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, before, describe, test } from 'node:test';
import { connect as connectTls, setDefaultCACertificates } from 'node:tls';

import {
  consultDoctor,
  freePort,
  issueCertificate,
  logInAndStream,
} from '../support/deployed.mjs';
import { stdioFixture } from '../support/servers/fixture.mjs';
import { Browser, authorizationRequest, registerClient } from '../support/clients/login.mjs';
import { send } from '../support/clients/mcp.mjs';
import { ROOT, run, scratch, startPostern } from '../support/postern.mjs';
import { eventually } from '../support/process.mjs';

const NGINX = join(ROOT, 'build-test/nginx/usr/sbin/nginx');
const mcpServers = { fixture: stdioFixture('handshake') };
const [first, second] = await Promise.all([issueCertificate(), issueCertificate()]);
setDefaultCACertificates([first.cert, second.cert]);

/** The address that the server took a failed request with this User-Agent to come from. */
async function peerOf(server, agent) {
  const query = `SELECT peer FROM attempt_record WHERE agent = '${agent}'`;
  return (await eventually(async () => (await server.sql(query))[0])).peer;
}

describe('built-in TLS', () => {
  const directory = scratch();
  const tls = { cert: join(directory, 'cert.pem'), key: join(directory, 'key.pem') };
  let server;
  before(async () => {
    copyFileSync(first.file, tls.cert);
    copyFileSync(first.keyFile, tls.key);
    server = await startPostern({ config: { tls, mcpServers } });
  });
  after(() => server.stop());

  async function handshake(options) {
    const socket = connectTls({ host: '127.0.0.1', port: new URL(server.url).port, ...options });
    await once(socket, 'secureConnect');
    return socket;
  }

  async function assertPresents({ cert }) {
    const socket = await handshake();
    assert.equal(socket.getPeerX509Certificate().serialNumber, new X509Certificate(cert).serialNumber);
    socket.destroy();
  }

  test('carries a full login and a streamed call, and passes doctor', async () => {
    assert.match(server.urls[0], /^https:/);
    await logInAndStream(server.urls[0]);
    const { failed, stdout } = await consultDoctor(server, '--ca-file', first.file);
    assert.deepEqual(failed, [], stdout);
  });

  test('takes TLS 1.2 and 1.3, and neither older versions nor plain HTTP', async () => {
    const only = (version) =>
      handshake({ minVersion: version, maxVersion: version, ciphers: 'DEFAULT@SECLEVEL=0' });
    for (const version of ['TLSv1.2', 'TLSv1.3']) {
      const socket = await only(version);
      assert.equal(socket.getProtocol(), version);
      socket.destroy();
    }
    // The server hangs up or sends an alert. A client that could not even offer it fails otherwise.
    for (const version of ['TLSv1', 'TLSv1.1']) {
      await assert.rejects(only(version), { code: /^ECONNRESET$|ALERT_PROTOCOL_VERSION/ });
    }
    await assert.rejects(send(server.url.replace('https', 'http')));
  });

  test('takes up a renewed certificate, keeps open connections, and survives a bad pair', async () => {
    const old = await handshake();
    copyFileSync(second.file, tls.cert);
    await assertPresents(first);
    await server.waitFor('stderr', /the old certificate stays in force/);
    // As certbot renews: a link that comes to lead to another file.
    symlinkSync(second.keyFile, `${tls.key}.new`);
    renameSync(`${tls.key}.new`, tls.key);
    await assertPresents(second);
    old.write('GET /healthz HTTP/1.1\r\nHost: any\r\n\r\n');
    assert.match(String((await once(old, 'data'))[0]), /^HTTP\/1.1 200/);
    old.destroy();
  });

  test('does not start with a key that is not that of the certificate', async () => {
    const files = ['--tls-cert', first.file, '--tls-key', second.keyFile];
    const { status, stderr } = await run(['serve', '--listen', '127.0.0.1:0', '--data', scratch(), ...files]);
    assert.equal(status, 1);
    assert.ok(stderr.includes(first.file) && stderr.includes(second.keyFile), stderr);
  });
});

test('X-Forwarded-For is believed only as far as trusted proxies vouch for it', async (t) => {
  const server = await startPostern({ users: {}, config: {} });
  t.after(() => server.stop());
  let count = 0;
  async function peer(forwarded) {
    const headers = { 'x-forwarded-for': forwarded, 'user-agent': `agent ${++count}` };
    await (await send(`${server.url}/nowhere`, { headers })).text();
    return peerOf(server, headers['user-agent']);
  }
  assert.equal(await peer('192.0.2.1'), '127.0.0.1');
  server.writeConfig({ trustedProxies: ['127.0.0.1', '10.0.0.0/8'] });
  process.kill(server.pid, 'SIGHUP');
  await server.waitFor('stderr', /reloaded/);
  assert.equal(await peer('192.0.2.1'), '192.0.2.1');
  assert.equal(await peer('198.51.100.7, 192.0.2.1, 10.1.1.1'), '192.0.2.1');
  assert.equal(await peer(['198.51.100.7', '2001:db8::1']), '2001:db8::1');
  assert.equal(await peer('198.51.100.7, unknown'), '127.0.0.1');
});

describe('behind nginx with the shipped sample', () => {
  const directory = scratch();
  let server, nginx, url;

  /** The sample, with nothing changed but its addresses and files. */
  function sample(port) {
    let text = readFileSync(join(ROOT, 'contrib/proxy/nginx.conf'), 'utf8');
    for (const [old, fresh] of [
      ['listen 443', `listen 127.0.0.1:${port}`],
      ['listen [::]:443 ssl http2;', ''],
      ['127.0.0.1:8750', new URL(server.url).host],
      ['/etc/letsencrypt/live/mcp.example.com/fullchain.pem', first.file],
      ['/etc/letsencrypt/live/mcp.example.com/privkey.pem', first.keyFile],
      ['/var/log/nginx/', `${directory}/`],
    ]) {
      assert.ok(text.includes(old), old);
      text = text.replace(old, fresh);
    }
    assert.doesNotMatch(text, /^\s*listen (?!127\.0\.0\.1:)/m);
    return text;
  }

  before(async () => {
    const port = await freePort();
    url = `https://127.0.0.1:${port}`;
    server = await startPostern({ config: { publicUrl: url, trustedProxies: ['127.0.0.1'], mcpServers } });
    const folders = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'];
    writeFileSync(
      join(directory, 'nginx.conf'),
      `daemon off; master_process off; pid nginx.pid; error_log stderr warn; events {}
       http { access_log off; ${folders.map((name) => `${name}_temp_path ${name};`).join(' ')}
       ${sample(port)} }`,
    );
    nginx = spawn(NGINX, ['-p', directory, '-c', 'nginx.conf', '-e', 'stderr'], { stdio: 'inherit' });
    process.once('exit', () => nginx.kill());
    await eventually(() => fetch(`${url}/healthz`).then(({ ok }) => ok, () => assert.equal(nginx.exitCode, null)));
  });
  after(() => {
    nginx?.kill();
    return server.stop();
  });

  test('a full login and a streamed call work, and no query is logged', async () => {
    await logInAndStream(server.urls[0]);
    const log = readFileSync(join(directory, 'postern.log'), 'utf8');
    assert.match(log, /GET "\/authorize" 200/);
    assert.doesNotMatch(log, /\?/);
  });

  test('a long state fits through the redirects of a login', async () => {
    const site = { url, urls: server.urls };
    const state = 's'.repeat(2000);
    const request = authorizationRequest(site, await registerClient(site), { state });
    assert.equal((await new Browser().authorize(request.url)).searchParams.get('state'), state);
  });

  test('doctor finds nothing wrong', async () => {
    const { failed, stdout } = await consultDoctor(server, '--ca-file', first.file);
    assert.deepEqual(failed, [], stdout);
    assert.match(stdout, /the proxy at 127.0.0.1 names the client/);
  });

  test('the metrics stay closed, and a client cannot choose its address', async () => {
    assert.equal((await fetch(`${url}/metrics`)).status, 404);
    await fetch(`${url}/nowhere`, { headers: { 'x-forwarded-for': '192.0.2.1', 'user-agent': 'liar' } });
    assert.equal(await peerOf(server, 'liar'), '127.0.0.1');
  });
});
