// A disk, a database or a key that fails. Nothing is acknowledged that was not stored, the gate
// lets nobody in unchecked, the log names the cause, and service resumes with no restart.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { existsSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';

import { startWithFaults } from '../support/faults.mjs';
import { Browser, obtainCode, obtainTokens, REDIRECT_URI } from '../support/clients/login.mjs';
import { McpClient, PER_REQUEST } from '../support/clients/mcp.mjs';
import { accepted, assertRefused, gateStatus, post, refresh, register } from '../support/clients/oauth.mjs';
import { execute } from '../support/postern.mjs';
import { callTool } from '../support/workload.mjs';

const PAGE_BYTES = 4096;
const note = { title: 'kept', text: 'written before the fault' };

/** A server with a login, a code still to redeem and a note. */
async function prepare(t) {
  // With no grace, a rotation that failed and yet took hold would look like theft.
  const config = { tokens: { refreshGraceSeconds: 0 }, mcpServers: { notes: { builtin: 'notes' } } };
  const server = await startWithFaults(t, { config });
  const browser = new Browser();
  const tokens = await obtainTokens(server, { browser, scope: 'notes:write' });
  const notes = new McpClient(server.urls[0], { token: tokens.access_token, version: PER_REQUEST });
  await callTool(notes, 'notes_write', note);
  const code = await obtainCode(server, tokens.client, { browser });
  return { server, browser, tokens, code, notes, database: join(server.data, 'postern.db') };
}

/** Every kind of write at once. Each must be refused in a way that invites a retry. */
async function assertWritesRefused({ server, tokens, code, notes }) {
  const revocation = { client_id: tokens.client.client_id, token: tokens.refresh_token };
  const [overwrite, signIn, ...replies] = await Promise.all([
    notes.call('notes_write', { ...note, text: 'lost' }).then((reply) => reply.answer()),
    new Browser().visit(`${server.url}/login`),
    refresh(server, tokens),
    post(server, '/token', code),
    post(server, '/revoke', revocation),
    register(server, { redirect_uris: [REDIRECT_URI] }),
  ]);
  assert.ok(overwrite.error || overwrite.result.isError, JSON.stringify(overwrite));
  assert.match(JSON.stringify(overwrite), /database|notebook is unavailable/);
  assert.equal(signIn.status, 503, signIn.text);
  for (const reply of replies) {
    assertRefused(reply, 503, 'temporarily_unavailable', /database/);
    assert.ok(reply.headers.has('retry-after'));
  }
}

async function assertRecovered({ server, tokens, code, notes }) {
  assert.ok(JSON.stringify(await callTool(notes, 'notes_read', { title: 'kept' })).includes(note.text));
  await callTool(notes, 'notes_write', { title: 'next', text: 'written afterwards' });
  accepted(await refresh(server, tokens));
  accepted(await post(server, '/token', code));
  assert.deepEqual(await server.sql('PRAGMA integrity_check'), [{ integrity_check: 'ok' }]);
}

async function limitFileSize(server, bytes) {
  const { status, stderr } = await execute('prlimit', [`--pid=${server.pid}`, `--fsize=${bytes}:`]);
  assert.equal(status, 0, stderr);
}

/** [what, how to cause it, how to cure it, what the log says] */
const WRITE_FAULTS = [
  ['a full disk', { write: 'ENOSPC' }, /disk is full/],
  ['a spent quota', { write: 'EDQUOT' }, /Disk quota exceeded/],
  ['a write that fails', { write: 'EIO' }, /Input\/output error/],
  ['a sync that fails', { sync: 'EIO' }, /Input\/output error/],
].map(([what, faults, cause]) => [
  what,
  ({ server }) => server.injectFaults(faults),
  ({ server }) => server.injectFaults(),
  cause,
]);
WRITE_FAULTS.push(
  [
    'a limit on file size',
    ({ server }) => limitFileSize(server, 1),
    ({ server }) => limitFileSize(server, 'unlimited'),
    /File too large/,
  ],
  [
    'a database that was moved away',
    ({ database }) => renameSync(database, `${database}.moved`),
    ({ database }) => renameSync(`${database}.moved`, database),
    /postern\.db was moved, replaced or removed/,
  ],
);

for (const [what, cause, cure, message] of WRITE_FAULTS) {
  test(`${what} refuses writes, spares reads and loses nothing`, async (t) => {
    const world = await prepare(t);
    await cause(world);
    await assertWritesRefused(world);
    await world.server.waitFor('stderr', message);
    await callTool(world.notes, 'notes_read', { title: 'kept' });
    await world.server.waitFor('stderr', /audit writes were lost/);
    await cure(world);
    await assertRecovered(world);
  });
}

/** Leaves everything in the main file, and makes each connection read it afresh. */
async function emptyCaches({ server, tokens }) {
  accepted(await post(server, '/revoke', { client_id: tokens.client.client_id, token: 'none' }));
  await server.sql('UPDATE server_record SET access_epoch = access_epoch + 1');
  const [{ busy }] = await server.sql('PRAGMA wal_checkpoint(TRUNCATE)');
  assert.equal(busy, 0);
}

async function assertShut(world) {
  for (const token of [world.tokens.access_token, 'unknown']) {
    assert.equal(await gateStatus(world.server, token), 503);
  }
  await assertWritesRefused(world);
}

test('a disk that cannot be read shuts the gate until it can', async (t) => {
  const world = await prepare(t);
  await emptyCaches(world);
  world.server.injectFaults({ read: 'EIO' });
  await assertShut(world);
  await world.server.waitFor('stderr', /database: .*Input\/output error/);
  world.server.injectFaults();
  await assertRecovered(world);
});

test('a corrupt database shuts the gate until it is mended', async (t) => {
  const world = await prepare(t);
  await emptyCaches(world);
  const sound = readFileSync(world.database);
  writeFileSync(world.database, Buffer.from(sound).fill(0xa5, PAGE_BYTES), { flag: 'r+' });
  await assertShut(world);
  await world.server.waitFor('stderr', /database: .*malformed/);
  writeFileSync(world.database, sound, { flag: 'r+' });
  await assertRecovered(world);
});

async function assertWillNotStart(server, message) {
  const { status, stderr } = await server.command(['serve', '--listen', '0'], { env: server.env });
  assert.equal(status, 1, stderr);
  assert.match(stderr, message);
}

test('a start on a failing disk or a corrupt database says why, and harms nothing', async (t) => {
  const world = await prepare(t);
  const { server, database } = world;
  await server.stop();
  server.injectFaults({ write: 'ENOSPC' });
  await assertWillNotStart(server, /disk is full|No space left/);
  server.injectFaults();

  const sound = readFileSync(database);
  for (const damaged of [Buffer.from(sound).fill(0xa5, 0, 100), sound.subarray(0, 5 * PAGE_BYTES)]) {
    writeFileSync(database, damaged);
    await assertWillNotStart(server, /postern\.db: .*(not a database|malformed)/);
    assert.ok(readFileSync(database).equals(damaged));
  }
  writeFileSync(database, sound);
  await server.restart();
  await assertRecovered(world);
});

test('keys that go missing while it runs are not missed', async (t) => {
  const world = await prepare(t);
  const { server, browser } = world;
  for (const name of ['keys', 'mac.key']) rmSync(join(server.data, name), { recursive: true });
  await assertRecovered(world);
  await server.waitFor('stderr', /still signing with the keys read earlier: .*keys: No such file/);
  assert.ok(!(await browser.open(`${server.url}/login`)).asksPassword);
});

test('a lost or damaged mac.key stops the start, and another one is taken aloud', async (t) => {
  const world = await prepare(t);
  const { server, browser } = world;
  const file = join(server.data, 'mac.key');
  const original = readFileSync(file);
  await server.stop();
  rmSync(file);
  await assertWillNotStart(server, /mac\.key is missing.*Restore it/);
  assert.ok(!existsSync(file));
  writeFileSync(file, original.subarray(1));
  await assertWillNotStart(server, /mac\.key is damaged.*Restore it/);

  writeFileSync(file, original);
  await server.restart();
  assert.ok(!(await browser.open(`${server.url}/login`)).asksPassword);
  assert.doesNotMatch(server.stderr, /mac\.key/);

  writeFileSync(file, randomBytes(32));
  await server.restart();
  await server.waitFor('stderr', /mac\.key has changed/);
  await assertRecovered(world);
  await server.restart();
  const events = await server.sql("SELECT event FROM audit WHERE event GLOB 'key.*' OR event GLOB '*revoked'");
  assert.deepEqual(events, [{ event: 'key.replaced' }]);
});

test('a damaged signing key stops the start, and a lost one is replaced aloud', async (t) => {
  const world = await prepare(t);
  const { server } = world;
  const [name] = readdirSync(join(server.data, 'keys'));
  const file = join(server.data, 'keys', name);
  await server.restart();
  await server.stop();
  assert.doesNotMatch(server.stderr, /signing key/);
  writeFileSync(file, readFileSync(file).subarray(0, 100));
  await assertWillNotStart(server, /\.pem is not a P-256 private key; restore it or remove it/);
  rmSync(file);
  await server.restart();
  await server.waitFor('stderr', /the signing key \S+ is missing/);
  await assertRecovered(world);
});
