// What the tests of a deployment share: certificates, ports, and a client's login from start to end.
import assert from 'node:assert/strict';
import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import {
  Client,
  StreamableHTTPClientTransport,
  UnauthorizedError,
} from '@modelcontextprotocol/client';

import { Browser, MemoryProvider } from './clients/login.mjs';
import { execute, scratch } from './postern.mjs';
import { eventually } from './process.mjs';

/** A self-signed certificate: { key, cert, keyFile, file }. */
export async function issueCertificate({ names = 'IP:127.0.0.1', days = 30 } = {}) {
  const directory = scratch();
  const [keyFile, file] = ['key.pem', 'cert.pem'].map((name) => join(directory, name));
  const { status, stderr } = await execute('openssl', [
    ...['req', '-x509', '-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256', '-nodes'],
    ...['-subj', `/CN=${directory.slice(-7)}`, '-addext', `subjectAltName=${names}`],
    ...['-days', String(days), '-keyout', keyFile, '-out', file],
  ]);
  assert.equal(status, 0, stderr);
  return { key: readFileSync(keyFile, 'utf8'), cert: readFileSync(file, 'utf8'), keyFile, file };
}

/** Waits out the second in which a certificate was issued, when it still has all of its `days`. */
export function untilAged({ cert }, days) {
  const issuedAt = Date.parse(new X509Certificate(cert).validTo) - days * 86_400_000;
  return eventually(() => Date.now() > issuedAt + 1100);
}

/** For a program that cannot listen on port 0. */
export async function freePort() {
  const server = createServer();
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.address();
  await once(server.close(), 'close');
  return port;
}

/** The official client, after discovery, registration, sign-in, and consent to all of `scope`. */
export async function logIn(url, scope, browser = new Browser()) {
  const authProvider = new MemoryProvider();
  const transport = () => new StreamableHTTPClientTransport(new URL(url), { authProvider });
  const client = new Client({ name: 'test', version: '1' }, { capabilities: { elicitation: {} } });
  const first = transport();
  await assert.rejects(client.connect(first), UnauthorizedError);
  const callback = await browser.authorize(authProvider.authorizationUrl, { scope });
  await first.finishAuth(callback.searchParams);
  await client.connect(transport());
  return client;
}

/**
 * Logs in to the fixture at `url`. Its call ends only once the client has answered a question on
 * the call's own stream, so it cannot pass through anything that buffers.
 */
export async function logInAndStream(url) {
  const client = await logIn(url, ['fixture:read', 'fixture:write']);
  client.setRequestHandler('elicitation/create', () => ({
    action: 'accept',
    content: { username: 'ada', email: 'ada@example.com' },
  }));
  const call = { name: 'test_elicitation', arguments: { message: 'Who?' } };
  assert.match((await client.callTool(call)).content[0].text, /ada@example\.com/);
  const long = 'x'.repeat(3_000_000);
  const echo = await client.callTool({ name: 'json_schema_2020_12_tool', arguments: { email: long } });
  assert.equal(JSON.parse(echo.content[0].text).email, long);
  await client.close();
}

/** Runs doctor: its `stdout`, the part on `attempts`, and the checks `passed`, `warned`, `failed`. */
export async function consultDoctor(server, ...args) {
  const { status, stdout, stderr } = await server.command(['doctor', ...args]);
  assert.doesNotMatch(stderr, /Sanitizer|runtime error/);
  const [checks, attempts = ''] = stdout.split(/\nFailures: .*\n/);
  const rows = [...checks.matchAll(/^(ok|WARN|FAIL) +(\w+) +(.*)\n(?: +cure: +(.*))?/gm)];
  const marked = (wanted) => rows.filter(([, mark]) => mark === wanted).map(([, , check]) => check);
  for (const [line, mark, , , cure] of rows) assert.equal(Boolean(cure), mark !== 'ok', line);
  assert.equal(status, marked('FAIL').length ? 1 : 0, stdout + stderr);
  return { stdout, attempts, passed: marked('ok'), warned: marked('WARN'), failed: marked('FAIL') };
}
