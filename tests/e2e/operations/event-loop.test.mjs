// What must neither block the event loop nor keep it busy. A named pipe stands for a file that hangs.
import assert from 'node:assert/strict';
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { copyFileSync, existsSync, renameSync, writeFileSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { createConnection } from 'node:net';
import { join } from 'node:path';
import { Duplex } from 'node:stream';
import { test } from 'node:test';
import { connect as connectTls, setDefaultCACertificates } from 'node:tls';

import { connect } from '../support/clients/mcp.mjs';
import { issueCertificate } from '../support/deployed.mjs';
import { scratch, startPostern } from '../support/postern.mjs';
import { eventually, isAsleep } from '../support/process.mjs';

const certificate = await issueCertificate();
setDefaultCACertificates([certificate.cert]);

async function started(t, config) {
  const server = await startPostern({ config });
  t.after(() => server.stop());
  return server;
}

async function assertAnswers(server) {
  const reply = await fetch(`${server.url}/healthz`);
  assert.deepEqual([reply.status, await reply.text()], [200, '{"status":"ok"}']);
}

function replaceWithPipe(file) {
  execFileSync('mkfifo', [`${file}.pipe`]);
  renameSync(`${file}.pipe`, file);
}

/** Sends a ClientHello, and keeps the server's answer from the client until finish(). */
async function beginHandshake(t, server, maxVersion) {
  const socket = createConnection(new URL(server.url).port, '127.0.0.1').on('error', () => {});
  t.after(() => socket.destroy());
  const link = new Duplex({ read() {}, write: (bytes, _, done) => socket.write(bytes, done) });
  const client = connectTls({ socket: link, host: '127.0.0.1', maxVersion }).on('error', () => {});
  await once(socket, 'readable');
  async function finish() {
    socket.on('data', (bytes) => link.push(bytes)).resume();
    client.write('GET /healthz HTTP/1.1\r\nHost: any\r\n\r\n');
    assert.match(String((await once(client, 'data'))[0]), /^HTTP\/1.1 200/);
  }
  return { socket, finish };
}

test('an unfinished TLS handshake lets the loop sleep, and can be finished or left open', async (t) => {
  const server = await started(t, { tls: { cert: certificate.file, key: certificate.keyFile } });
  for (const version of ['TLSv1.2', 'TLSv1.3']) {
    const [finished] = [await beginHandshake(t, server, version), await beginHandshake(t, server, version)];
    await eventually(() => isAsleep(server.pid));
    await finished.finish();
  }
  await server.stop();
});

test('an unfinished TLS handshake is closed after limits.quietSeconds', async (t) => {
  const tls = { cert: certificate.file, key: certificate.keyFile };
  const { socket } = await beginHandshake(t, await started(t, { tls, limits: { quietSeconds: 1 } }));
  await once(socket.resume(), 'close');
});

test('new connections are served while the certificate file hangs', async (t) => {
  const cert = join(scratch(), 'cert.pem');
  copyFileSync(certificate.file, cert);
  const server = await started(t, { tls: { cert, key: certificate.keyFile } });
  replaceWithPipe(cert);
  await assertAnswers(server);
  writeFileSync(cert, certificate.cert);
  await server.waitFor('stderr', /the certificate was reloaded/);
});

test('requests are served while the configuration file hangs, and a second SIGHUP is not lost', async (t) => {
  const server = await started(t, {});
  replaceWithPipe(server.configFile);
  process.kill(server.pid, 'SIGHUP');
  const pipe = await open(server.configFile, 'w');
  writeFileSync(`${server.configFile}.new`, '{"mcpServers": {"second": {"builtin": "notes"}}}');
  renameSync(`${server.configFile}.new`, server.configFile);
  process.kill(server.pid, 'SIGHUP');
  await assertAnswers(server);
  await pipe.writeFile('{}');
  await pipe.close();
  await server.waitFor('stderr', /was reloaded[^]*was reloaded/);
  assert.ok(await server.token('alice', 'second'));
});

test('reloads apply while the database is locked, and are recorded afterwards', async (t) => {
  const server = await started(t, { mcpServers: { notes: { builtin: 'notes' } } });
  const client = await connect(server.urls[0], { token: await server.token('alice', 'notes') });
  const shell = spawn('sqlite3', ['-cmd', '.timeout 5000', join(server.data, 'postern.db')]);
  t.after(() => shell.kill());
  shell.stdin.write("BEGIN IMMEDIATE; SELECT 'locked';\n");
  await once(shell.stdout, 'data');
  server.writeConfig({ mcpServers: { notes: { builtin: 'notes' }, first: { builtin: 'notes' } } });
  process.kill(server.pid, 'SIGHUP');
  await eventually(async () => (await fetch(`${server.url}/first/mcp`)).status === 401);
  server.writeConfig({ mcpServers: { notes: { builtin: 'notes', allow: [] }, more: { builtin: 'notes' } } });
  process.kill(server.pid, 'SIGHUP');
  await eventually(async () => (await client.call('whoami')).status !== 200);
  assert.doesNotMatch(server.stderr, /was reloaded/, 'the second reload waited for the first to give up on the lock');
  shell.stdin.end('ROLLBACK;\n');
  await server.waitFor('stderr', /was reloaded[^]*was reloaded/);
  assert.ok(await server.token('alice', 'more'));
});

/** Stops reading stderr, and has the server log `count` warnings of about 200 bytes each. */
async function floodLog(t, count) {
  const server = await started(t, { logFormat: 'json' });
  server.errorOutput.pause();
  const keys = Array.from({ length: 500 }, (_, i) => [`unknown ${i} ${'x'.repeat(100)}`, 0]);
  for (let round = 0; round < count / keys.length; round++) {
    const mcpServers = { [`s${round}`]: { builtin: 'notes' } };
    server.writeConfig({ ...Object.fromEntries(keys), logFormat: 'json', mcpServers });
    process.kill(server.pid, 'SIGHUP');
    await eventually(async () => (await fetch(`${server.url}/s${round}/mcp`)).status === 401);
  }
  return server;
}

test('a stalled stderr holds up no request, and each line is either written or counted', async (t) => {
  const server = await floodLog(t, 10_000);
  server.errorOutput.resume();
  await server.stop();
  const messages = server.stderr.trimEnd().split('\n').map((line) => JSON.parse(line).message);
  const gaps = messages.map((text) => Number(text.match(/(\d+) log lines were dropped/)?.[1])).filter(Boolean);
  assert.equal(gaps.length, 1);
  assert.equal(messages.length - 1 + gaps[0], 10_000 + 20);
});

test('a stalled stderr does not keep the server from ending', async (t) => {
  const server = await floodLog(t, 2000);
  const ended = server.kill('SIGTERM');
  await eventually(() => !existsSync(`/proc/${server.pid}`));
  assert.deepEqual(await ended, [0, null]);
});
