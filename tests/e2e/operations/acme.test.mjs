// Certificates from Pebble. Every configuration here names a directory on loopback.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { existsSync, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, describe, test } from 'node:test';
import { connect as connectTls, setDefaultCACertificates } from 'node:tls';

import { connect } from '../support/clients/sdk-client.mjs';
import { folderWith } from '../support/configuration.mjs';
import { consultDoctor, freePort, issueCertificate, logInAndStream } from '../support/deployed.mjs';
import { startWithFaults } from '../support/faults.mjs';
import { BINARY, execute, Postern, run, scratch } from '../support/postern.mjs';
import { eventually } from '../support/process.mjs';
import { proves } from '../support/proves.mjs';
import { stdioFixture } from '../support/servers/fixture.mjs';
import { problem, startPebble, startRelay } from '../support/servers/pebble.mjs';

const ISSUED = /the certificate for \S+ is valid until .*; its renewal is due at/;
const FAILED = /the last attempt failed.*/;
const NO_CERTIFICATE = { code: /UNRECOGNIZED_NAME/ };

const [pebble, hasty] = await Promise.all([startPebble(), startPebble({ lifetimeSeconds: 12 })]);
after(() => [pebble, hasty].forEach((each) => each.stop()));
setDefaultCACertificates([pebble.root, hasty.root]);

/** A server at the port where `authority` validates. `server.configure()` changes keys and reloads. */
async function serve(t, acme, { authority = pebble, port = authority.port, data, args, env, ...more } = {}) {
  const config = { publicUrl: `https://localhost:${port}`, acme, ...more };
  const server = new Postern({ config, data, args, env });
  t.after(() => server.stop());
  server.configure = (changes) => {
    server.writeConfig(Object.assign(config, changes));
    return server.admin(['reload']);
  };
  server.again = () => server.start(`127.0.0.1:${port}`);
  return server.again();
}

/** Waits for the next line of the log that matches, after running `cause`. */
async function logged(server, pattern, cause) {
  const from = server.stderr.length;
  await cause();
  return (await server.waitFor('stderr', pattern, from))[0];
}

async function handshake(server, options) {
  const socket = connectTls({ host: '127.0.0.1', port: new URL(server.url).port, servername: 'localhost', ...options });
  await once(socket, 'secureConnect');
  return socket;
}

async function certificateOf(server, options) {
  const socket = await handshake(server, options);
  const certificate = socket.getPeerX509Certificate();
  socket.destroy();
  return certificate;
}

const serialOf = async (server, options) => (await certificateOf(server, options)).serialNumber;
const statusOf = async (server) => JSON.parse(await server.admin(['status', '--json'])).certificate;

test('a first certificate carries a login, and doctor, status and the metrics know it', async (t) => {
  proves(t, 'postern:acme:issue');
  const token = 'a-token-of-enough-characters';
  const server = await serve(t, { ...pebble.acme, agreeToTerms: undefined }, {
    args: ['--acme'],
    mcpServers: { fixture: stdioFixture('handshake') },
    metrics: { tokenFile: join(folderWith({ token }), 'token') },
  });
  await server.addUser('alice', { admin: true });
  await server.waitFor('stderr', ISSUED);
  await logInAndStream(server.urls[0]);

  const { subjectAltName, validToDate } = await certificateOf(server);
  assert.equal(subjectAltName, 'DNS:localhost');
  const { failed, passed, stdout } = await consultDoctor(server, '--ca-file', pebble.rootFile);
  assert.deepEqual([failed, passed.includes('acme')], [[], true], stdout);
  const metrics = await fetch(new URL('/metrics', server.urls[0]), { headers: { authorization: `Bearer ${token}` } });
  assert.ok((await metrics.text()).includes(`\npostern_certificate_expiry_timestamp_seconds ${validToDate / 1000}\n`));
  const status = await statusOf(server);
  assert.equal(Math.round((validToDate - Date.parse(`${status.renews_at}Z`)) / 86_400_000), 30);
  assert.match(await server.admin(['status']), /^Certificate +the certificate for localhost is valid/m);
  await eventually(async () => (await server.sql("SELECT 1 FROM audit WHERE event = 'certificate.issued'")).length);
  const folder = join(server.data, 'acme');
  const modes = ['.', ...readdirSync(folder).sort()].map((name) => [name, statSync(join(folder, name)).mode & 0o777]);
  assert.deepEqual(modes, [['.', 0o700], ['account.key', 0o600], ['localhost.pem', 0o600], ['state.json', 0o600]]);
});

test('a restart, a reload and a restored backup order nothing, and a damaged file is replaced', async (t) => {
  const relay = await startRelay(t, pebble);
  const server = await serve(t, relay.acme);
  const old = join(scratch(), 'old.backup');
  await server.waitFor('stderr', ISSUED);
  const serial = await serialOf(server);
  const requests = relay.requests.length;
  await server.admin(['backup', old]);
  await server.configure({});
  await server.restart();
  assert.equal(await serialOf(server), serial);
  await server.stop();

  const data = join(scratch(), 'data');
  assert.equal((await run(['restore', old, '--data', data])).status, 0);
  const moved = await serve(t, relay.acme, { data });
  assert.equal(await serialOf(moved), serial);
  await moved.stop();
  assert.equal(relay.requests.length, requests);

  const file = join(data, 'acme/localhost.pem');
  writeFileSync(file, readFileSync(file, 'utf8').slice(0, 900));
  await logged(moved, /cannot use \S+localhost.pem: [^]*its renewal is due/, moved.again);
  const newer = await serialOf(moved);
  assert.notEqual(newer, serial);
  const accounts = relay.requests.filter(({ step, answer }) => step === 'sign-me-up' && answer.status < 300);
  assert.deepEqual(accounts.map(({ answer }) => answer.status), [201, 200]);
  await moved.stop();
  await moved.admin(['restore', old]);
  assert.equal(await serialOf(await moved.again()), newer);
});

test('a short-lived certificate is renewed under an open stream, and kept while the authority is down', async (t) => {
  const server = await serve(t, hasty.acme, { authority: hasty });
  await server.addUser('alice', { admin: true });
  const token = await server.token('alice', 'notes');
  await server.waitFor('stderr', ISSUED);
  const first = await certificateOf(server);
  const client = await connect(t, { url: server.urls[0], token }, 'per-request');
  await client.follow();

  const second = await eventually(async () => {
    const current = await certificateOf(server); // which fails if the first one expires
    return current.serialNumber !== first.serialNumber && current;
  });
  assert.ok(!second.publicKey.equals(first.publicKey));
  await client.callTool({ name: 'notes_write', arguments: { title: 'after', text: 'the renewal' } });
  await client.hear('resources/list_changed');

  assert.match(await logged(server, FAILED, hasty.stop), /no connection to the host.*Cure: .*outbound.proxy/);
  assert.equal(await serialOf(server, { rejectUnauthorized: false }), second.serialNumber);
});

test('a reload follows a new name, directory or address, and a failure keeps the old certificate', async (t) => {
  proves(t, 'postern:acme:chain', 'postern:acme:errors');
  const relay = await startRelay(t, pebble);
  const server = await serve(t, { ...pebble.acme, email: 'old@example.com' });
  await server.waitFor('stderr', ISSUED);
  const serial = await serialOf(server);

  const acme = { ...relay.acme, email: 'new@example.com' };
  async function attempt(tamper) {
    relay.tamper = tamper;
    const line = await logged(server, /ordering[^]*?(failed|renewal is due).*/, () => server.configure({ acme }));
    assert.equal(await serialOf(server), serial);
    return line;
  }
  const changingChain = (change) => async (step, pass) => {
    const answer = await pass();
    return step === 'certZ' && answer.status === 200 ? { ...answer, body: change(answer.body) } : answer;
  };
  const foreign = await issueCertificate({ names: 'DNS:localhost' });
  assert.match(await attempt(changingChain(() => foreign.cert)), /it is for another key/);
  assert.deepEqual(relay.requests.find(({ step }) => step === 'my-account').payload, { contact: ['mailto:new@example.com'] });
  assert.match(await attempt(changingChain((chain) => chain + foreign.key)), /not a PEM chain of certificates alone/);

  const line = await attempt((step) => (step === 'order-plz' ? problem(403, 'caa', 'not\nfor you\u001b[2J') : undefined));
  assert.match(line, /HTTP 403 \(caa\): not\S+for you.*Cure: .*CAA records/);
  assert.ok(!line.includes('\u001b'));
  const { warned, failed, stdout } = await consultDoctor(server, '--ca-file', pebble.rootFile);
  assert.deepEqual([failed, warned.includes('acme')], [[], true], stdout);
  assert.match(stdout, /for you.*\n +cure: .*CAA records/);
  assert.match((await statusOf(server)).problem, /\(caa\)/);

  relay.tamper = () => {};
  await logged(server, ISSUED, () => server.configure({}));
  assert.notEqual(await serialOf(server), serial);
  await logged(server, ISSUED, () => server.configure({ publicUrl: `https://other.localhost:${pebble.port}` }));
  assert.equal((await certificateOf(server, { servername: 'other.localhost' })).subjectAltName, 'DNS:other.localhost');
  await logged(server, /turning "acme" on or off takes a restart/, () => server.configure({ acme: undefined }));
  await server.restart();
  assert.doesNotMatch((await consultDoctor(server)).stdout, /^\w+ +acme/m);
});

test("a certificate's start and Retry-After are judged by the authority's clock, not by a slow one here", async (t) => {
  const relay = await startRelay(t, pebble);
  const hours = 5;
  const authoritySlowBy = (seconds) => async (step, pass) => {
    const answer = await pass();
    const [date, retryAfter] = [0, 1].map((later) => new Date(Date.now() + (later - seconds) * 1000).toUTCString());
    return { ...answer, headers: { ...answer.headers, date, 'retry-after': retryAfter } };
  };
  relay.tamper = authoritySlowBy(hours * 3600);
  const { env, injectFaults } = await startWithFaults(t, { users: {} });
  injectFaults({ jumped: -hours * 3600 });
  const slow = await serve(t, relay.acme, { env });
  await slow.waitFor('stderr', /the new certificate is not valid yet/);
  relay.tamper = authoritySlowBy(0);
  await logged(slow, ISSUED, () => slow.configure({}));
  assert.equal((await certificateOf(slow)).subjectAltName, 'DNS:localhost');
});

test('only acme-tls/1 with the name gets the challenge, and nothing else before a certificate', async (t) => {
  proves(t, 'postern:acme:challenge', 'postern:acme:requests');
  const relay = await startRelay(t, pebble);
  const [reached, released] = [Promise.withResolvers(), Promise.withResolvers()];
  let rejections = 0;
  relay.tamper = async (step, pass) => {
    if (step === 'dir') {
      const answer = await pass();
      return { ...answer, headers: { ...answer.headers, 'replay-nonce': 'not base64url' } };
    }
    if (step === 'order-plz' && rejections++ < 3) {
      const { headers } = await pebble.send('/nonce-plz');
      return problem(400, 'badNonce', 'stale', { 'replay-nonce': headers['replay-nonce'] });
    }
    if (step !== 'chalZ') return undefined;
    reached.resolve();
    return released.promise;
  };
  const server = await serve(t, relay.acme);
  await reached.promise;

  const validation = { ALPNProtocols: ['acme-tls/1'], rejectUnauthorized: false };
  await assert.rejects(handshake(server, { rejectUnauthorized: false }), NO_CERTIFICATE);
  await assert.rejects(handshake(server, { ...validation, ALPNProtocols: ['acme-tls/1', 'http/1.1'] }), NO_CERTIFICATE);
  await assert.rejects(handshake(server, { ...validation, servername: 'other.localhost' }), NO_CERTIFICATE);
  const socket = await handshake(server, { ...validation, servername: 'LocalHost', maxVersion: 'TLSv1.2' });
  assert.equal(socket.alpnProtocol, 'acme-tls/1');
  let answered = '';
  socket.on('data', (text) => (answered += text)).on('error', () => {});
  socket.write('GET /healthz HTTP/1.1\r\nHost: any\r\nConnection: close\r\n\r\n');
  await new Promise((resolve) => socket.on('close', resolve));
  assert.equal(answered, '');
  assert.deepEqual((await consultDoctor(server)).failed, ['acme', 'certificate']);

  released.resolve();
  await server.waitFor('stderr', ISSUED);
  const later = await handshake(server, { ALPNProtocols: ['acme-tls/1'] });
  assert.equal(later.alpnProtocol, false);
  later.destroy();
  for (const [index, { headers, jose }] of relay.requests.entries()) {
    assert.match(headers['user-agent'], /^postern\//);
    if (jose) assert.equal(jose.nonce, relay.requests[index - 1].answer.headers['replay-nonce']);
  }
  assert.equal(relay.count('nonce-plz'), 1);
});

test('a failed validation is explained, and restarts order nothing until the wait is over', async (t) => {
  const relay = await startRelay(t, pebble);
  const server = await serve(t, relay.acme, { port: await freePort() });
  assert.match((await server.waitFor('stderr', FAILED))[0], /could not validate the name \(\w+\): .*Cure: .*port 443/);
  // A reload tries again, and the second order is followed by two minutes.
  await logged(server, /ordering[^]*failed/, () => server.configure({}));
  const requests = relay.requests.length;
  for (let i = 0; i < 3; i++) {
    await server.kill();
    await logged(server, /could not validate/, server.again);
  }
  const { failed, stdout } = await consultDoctor(server);
  assert.ok(failed.includes('acme') && /no certificate for localhost yet.*could not validate/.test(stdout), stdout);
  await server.stop();
  assert.equal(relay.requests.length, requests);
});

test('Retry-After holds through a reload and a restart, and paces the polling', async (t) => {
  proves(t, 'postern:acme:retry-after');
  const relay = await startRelay(t, pebble);
  relay.tamper = async (step, pass) => {
    if (relay.requests.length === 1) return problem(503, 'serverInternal', 'busy', { 'retry-after': '3' });
    const answer = await pass();
    return step === 'finalize-order' ? { ...answer, headers: { ...answer.headers, 'retry-after': '2' } } : answer;
  };
  const server = await serve(t, relay.acme);
  await server.waitFor('stderr', FAILED);
  await server.configure({});
  await server.restart();
  await server.waitFor('stderr', ISSUED);
  const gapAfter = (index) => relay.requests[index + 1].at - relay.requests[index].at;
  assert.ok(gapAfter(0) >= 3000);
  assert.ok(gapAfter(relay.requests.findLastIndex(({ step }) => step === 'finalize-order')) >= 1990);

  const later = new Date(Date.now() + 86_400_000);
  relay.tamper = () => problem(429, 'rateLimited', 'too many', { 'retry-after': later.toUTCString() });
  const line = await logged(server, FAILED, () => server.configure({ publicUrl: 'https://other.localhost' }));
  assert.ok(Math.abs(Date.parse(line.match(/next is at (.*? UTC)/)[1]) - later) < 30_000, line);
});

test('an order holds up no shutdown, and counts even if the process is killed', async (t) => {
  const relay = await startRelay(t, pebble);
  for (const signal of ['SIGTERM', 'SIGKILL']) {
    const reached = Promise.withResolvers();
    relay.tamper = (step) => (step === 'order-plz' ? new Promise(reached.resolve) : undefined);
    const server = await serve(t, relay.acme);
    await reached.promise;
    const began = Date.now();
    assert.deepEqual(await server.kill(signal), signal === 'SIGTERM' ? [0, null] : [null, signal]);
    assert.ok(Date.now() - began < 15_000, 'it waited for the request to time out');
    assert.equal(JSON.parse(readFileSync(join(server.data, 'acme/state.json'))).orders, 1);
  }
});

test('an authority that is untrusted or is none, or files that cannot be written, get their cures', async (t) => {
  const relay = await startRelay(t, pebble);
  const server = await serve(t, { ...relay.acme, caFile: pebble.rootFile });
  assert.match((await server.waitFor('stderr', FAILED))[0], /certificate.*Cure: .*acme.caFile/);
  const fails = (pattern) => logged(server, pattern, () => server.configure({ acme: relay.acme }));
  relay.tamper = () => ({ status: 200, headers: {}, body: '<html>' });
  await fails(/not an ACME directory. Cure: check that acme.directory/);
  const plain = relay.acme.directory.replace('https', 'http');
  relay.tamper = () => ({ status: 200, headers: {}, body: JSON.stringify({ newNonce: plain, newAccount: plain }) });
  assert.match(await fails(/ordering[^]*?failed.*/), /lacks an https URL/);
  await server.stop();

  const data = scratch();
  mkdirSync(join(data, 'acme/state.json'), { recursive: true });
  const requests = relay.requests.length;
  await (await serve(t, relay.acme, { data })).waitFor('stderr', /failed.*cannot create \S+state.json.*Cure: make room/);
  assert.equal(relay.requests.length, requests);
});

describe('the configuration', () => {
  const { acme } = pebble;
  const publicUrl = 'https://mcp.example.com';
  const command = (config, ...args) =>
    run([...args, '--config', join(folderWith({ file: config }), 'file'), '--data', scratch()]);

  test('is refused with its cause', async (t) => {
    proves(t, 'postern:acme:terms');
    for (const [config, cause] of [
      [{ acme }, /ACME needs --public-url/],
      [{ acme, publicUrl: 'http://localhost:8750' }, /ACME needs --public-url/],
      [{ acme, publicUrl: 'https://192.0.2.1' }, /"192.0.2.1", which is an address/],
      [{ acme, publicUrl: 'https://a_b.example.com' }, /not made of letters/],
      [{ acme, publicUrl: `${publicUrl}:8443` }, /connects to port 443/],
      [{ acme, publicUrl: `${publicUrl}/mcp` }, /bare origin/],
      [{ acme, publicUrl, tls: { cert: 'a', key: 'b' } }, /does not go with --tls-cert/],
      [{ acme: { ...acme, agreeToTerms: false }, publicUrl }, /file:1:2: "acme" needs "agreeToTerms": true/],
      [{ acme: { ...acme, emial: 'a@b' }, publicUrl }, /did you mean "email"/],
      [{ acme: { ...acme, email: 'a@b.example,c@d.example' }, publicUrl }, /not one address/],
      [{ acme: { ...acme, directory: acme.directory.replace('https', 'http') }, publicUrl }, /takes an https URL/],
      [{ acme: { ...acme, caFile: 'missing.pem' }, publicUrl }, /cannot read acme.caFile/],
    ]) {
      const { status, stderr } = await command(config, 'check');
      assert.equal(status, 2, stderr);
      assert.match(stderr, cause);
    }
    const { stdout } = await command({ acme, publicUrl: 'https://MCP.example.com/' }, 'check');
    assert.ok(stdout.includes(`certificate: for mcp.example.com, from ${acme.directory}\n`), stdout);
  });

  const lowPortsAreFree = Number(readFileSync('/proc/sys/net/ipv4/ip_unprivileged_port_start')) <= 443;
  test('without the right to port 443, serve says how to get it', { skip: lowPortsAreFree }, async () => {
    const data = scratch();
    const args = ['serve', '--listen', '127.0.0.1:443', '--data', data, '--config', join(folderWith({ file: { acme, publicUrl } }), 'file')];
    const unprivileged = ['--bounding-set=-net_bind_service', '--inh-caps=-all', BINARY, ...args];
    const { status, stderr } = await (process.getuid() ? run(args) : execute('setpriv', unprivileged));
    assert.equal(status, 1);
    assert.match(stderr, /cannot listen on 127.0.0.1:443: Permission denied.*setcap cap_net_bind_service/);
    assert.ok(!existsSync(join(data, 'acme')));
  });
});
