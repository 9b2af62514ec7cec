// backup, restore, and the upgrade of an older database.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { createHash } from 'node:crypto';
import { on, once } from 'node:events';
import {
  existsSync,
  mkdirSync,
  readFileSync,
  readdirSync,
  statSync,
  watch,
  writeFileSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import { before, describe, test } from 'node:test';

import { Browser, obtainTokens, requestTokens } from '../support/clients/login.mjs';
import { connect, send } from '../support/clients/mcp.mjs';
import { BINARY, Postern, ROOT, execute, scratch, startPostern } from '../support/postern.mjs';

const MARK = 'postern backup 1';
const sha256 = (bytes) => createHash('sha256').update(bytes).digest();
const mode = (path) => statSync(path).mode & 0o777;
const newFile = () => join(scratch(), 'postern.backup');

/** Every name under a directory, with the hash of each file. */
const contentsOf = (directory) =>
  readdirSync(directory, { recursive: true }).sort().map((name) => {
    const path = join(directory, name);
    return statSync(path).isFile() ? `${name} ${sha256(readFileSync(path)).toString('hex')}` : name;
  });

/** Runs a command that can write no file past 32 KiB, as on a full disk. */
const onFullDisk = (args) => execute('prlimit', ['--fsize=32768', BINARY, ...args]);

describe('a backup taken under load', () => {
  const file = newFile();
  const browser = new Browser();
  let origin, invitation, tokens, personal, jwks, session, notesBefore;

  before(async () => {
    origin = await startPostern();
    tokens = await obtainTokens(origin, { browser, scope: 'notes:read notes:write' });
    invitation = await origin.admin(['user', 'invite', 'carol']);
    personal = await origin.token('alice', 'notes');
    jwks = await (await fetch(`${origin.url}/jwks.json`)).json();
    const client = await connect(origin.urls[0], { token: tokens.access_token });
    session = client.session;
    const written = [];
    let next = 0;
    const write = async () => {
      const title = `note ${next++}`;
      const reply = await client.call('notes_write', { title, text: `walrus ${'x'.repeat(2000)}` });
      assert.ok(!(await reply.result()).isError);
      written.push(title);
    };
    await Promise.all(Array.from({ length: 20 }, write));
    let loading = true;
    const load = Array.from({ length: 4 }, async () => {
      while (loading && next < 5000) await write();
    });
    notesBefore = [...written];
    await origin.admin(['backup', file]);
    loading = false;
    assert.ok(written.length > notesBefore.length, 'no write went on beside the backup');
    await Promise.all(load);
    await origin.sql('DELETE FROM grants');
    await origin.stop();
  });

  async function restoredElsewhere(t, ...flags) {
    const server = new Postern();
    const result = await server.command(['restore', file, ...flags]);
    assert.equal(result.status, 0, result.stderr);
    await server.start(new URL(origin.url).host);
    t.after(() => server.stop());
    return { server, ...result };
  }

  /** The backup after `sql`, with a right checksum. */
  async function altered(sql) {
    const copy = newFile();
    writeFileSync(copy, readFileSync(file).subarray(0, -MARK.length - 32));
    const { status, stderr } = await execute('sqlite3', [copy, sql]);
    assert.equal(status, 0, stderr);
    const bytes = readFileSync(copy);
    return Buffer.concat([bytes, Buffer.from(MARK), sha256(bytes)]);
  }

  test('is one private file that sqlite3 can read, and replaces nothing', async () => {
    assert.deepEqual(readdirSync(dirname(file)), ['postern.backup']);
    assert.equal(mode(file), 0o600);
    const old = contentsOf(dirname(file));
    assert.equal((await execute('sqlite3', [file, 'SELECT name FROM users'])).stdout, 'alice\n');
    assert.match((await origin.command(['backup', file])).stderr, /exists already/);
    assert.deepEqual(contentsOf(dirname(file)), old);
  });

  test('restores elsewhere, where old tokens, sessions, keys and notes work', async (t) => {
    const { server, stdout, stderr } = await restoredElsewhere(t);
    assert.match(stderr, /later revocations are undone/);
    assert.ok(stdout.includes(origin.url));
    const paths = [server.data, join(server.data, 'postern.db'), join(server.data, 'mac.key')];
    assert.deepEqual(paths.map(mode), [0o700, 0o600, 0o600]);
    assert.ok(!readFileSync(paths[1]).includes('PRIVATE KEY'));
    assert.deepEqual(await (await fetch(`${server.url}/jwks.json`)).json(), jwks);

    const client = await connect(server.urls[0], { token: tokens.access_token });
    client.session = session;
    for (const title of notesBefore) {
      assert.match((await (await client.call('notes_read', { title })).result()).content[0].text, /walrus/);
    }
    const script = await connect(server.urls[0], { token: personal });
    assert.match(JSON.stringify(await (await script.call('notes_search', { query: 'walrus' })).result()), /note \d/);
    const { refresh_token, client: { client_id } } = tokens;
    await requestTokens(server, { grant_type: 'refresh_token', refresh_token, client_id });
    assert.ok(!(await browser.open(`${server.url}/`)).asksPassword);
    assert.equal((await server.sql("SELECT 1 FROM audit WHERE event = 'backup.restored'")).length, 1);
  });

  test('brings back no invitation, which may have been used since', async (t) => {
    await restoredElsewhere(t);
    assert.equal((await new Browser().open(invitation)).status, 403);
  });

  test('never leaves a database in place without its keys, even for a moment', async () => {
    const server = new Postern();
    await server.admin(['restore', file]);
    const watcher = watch(server.data);
    const changes = on(watcher, 'change');
    await server.admin(['restore', file]);
    const moves = [];
    for await (const [kind, name] of changes) {
      if (kind === 'rename' && /^(keys|mac\.key|postern\.db)$/.test(name)) moves.push(name);
      if (moves.length === 6) break;
    }
    watcher.close();
    assert.deepEqual(moves, ['postern.db', 'mac.key', 'keys', 'keys', 'mac.key', 'postern.db']);
  });

  test('with --revoke-all keeps accounts and notes, and nothing that was issued', async (t) => {
    const { server } = await restoredElsewhere(t, '--revoke-all');
    for (const token of [tokens.access_token, personal]) {
      const reply = await send(server.urls[0], { headers: { authorization: `Bearer ${token}` } });
      assert.equal(reply.status, 401);
    }
    for (const table of ['tokens', 'grants', 'code_record', 'invitation_record']) {
      assert.deepEqual(await server.sql(`SELECT 1 FROM ${table}`), [], table);
    }
    const { keys } = await (await fetch(`${server.url}/jwks.json`)).json();
    assert.ok(keys.length === 1 && keys[0].kid !== jwks.keys[0].kid);
    assert.ok((await browser.open(`${server.url}/`)).asksPassword);
    const fresh = await obtainTokens(server, { client: tokens.client });
    const client = await connect(server.urls[0], { token: fresh.access_token });
    assert.ok(!(await (await client.call('notes_read', { title: 'note 0' })).result()).isError);
  });

  test('is refused while a server runs or a shell has the database open', async (t) => {
    const server = await startPostern({ users: { bob: {} } });
    t.after(() => server.stop());
    const serving = await server.command(['restore', file]);
    assert.deepEqual([serving.status, /already serving/.test(serving.stderr)], [1, true]);
    await server.stop();
    const shell = spawn('sqlite3', [join(server.data, 'postern.db')]);
    t.after(() => shell.stdin.end());
    shell.stdin.write('SELECT count(*) FROM users;\n');
    await once(shell.stdout, 'data');
    assert.match((await server.command(['restore', file])).stderr, RegExp(`process ${shell.pid} has`));
    assert.deepEqual(await server.sql('SELECT name FROM users'), [{ name: 'bob' }]);
  });

  test('that is damaged in any way changes nothing', async () => {
    const whole = readFileSync(file);
    const flipped = Buffer.from(whole);
    flipped[whole.indexOf('walrus')] ^= 1;
    const old = contentsOf(origin.data);
    for (const [bytes, words] of [
      ['', /not a postern backup/],
      [readFileSync(join(origin.data, 'postern.db')), /not a postern backup/],
      [whole.subarray(0, -4096), /cut short/],
      [flipped, /checksum is wrong/],
      [await altered('PRAGMA user_version = 9999'), /newer postern/],
      [await altered("UPDATE backup_file SET name = '../../out' WHERE name = 'mac.key'"), /not a key/],
      [await altered("UPDATE backup_file SET contents = 'x' WHERE name = 'mac.key'"), /mac.key is damaged/],
      [await altered("UPDATE backup_file SET contents = 'x' WHERE name LIKE 'keys/%'"), /not a P-256/],
      [await altered('PRAGMA ignore_check_constraints = 1; UPDATE user_record SET admin = 7'), /database is damaged/],
    ]) {
      const bad = newFile();
      writeFileSync(bad, bytes);
      const { status, stderr } = await origin.command(['restore', bad]);
      assert.equal(status, 1, stderr);
      assert.match(stderr, words);
      assert.deepEqual(contentsOf(origin.data), old);
    }
    const { status, stderr } = await onFullDisk(['restore', file, '--data', origin.data]);
    assert.deepEqual([status, /nothing was restored/.test(stderr)], [1, true], stderr);
    assert.deepEqual(contentsOf(origin.data), old);
  });

  test('sets aside what it replaces, even a ruined database and the log of a crash', async () => {
    const server = await startPostern({ users: {} });
    await server.addUser('bob');
    await server.kill();
    writeFileSync(join(server.data, 'postern.db'), 'ruined');
    const old = contentsOf(server.data);
    assert.ok(old.some((line) => line.startsWith('postern.db-wal')));
    const [, aside] = (await server.admin(['restore', file])).match(/before is in (.*)\.$/m);
    assert.deepEqual(contentsOf(aside), old);
    assert.deepEqual(await server.sql('SELECT name FROM users'), [{ name: 'alice' }]);
  });

  test('that fails leaves no file, and a mistyped --data makes no empty one', async () => {
    const target = newFile();
    assert.equal((await onFullDisk(['backup', target, '--data', origin.data])).status, 1);
    const missing = new Postern();
    assert.match((await missing.command(['backup', target])).stderr, /is --data right/);
    assert.deepEqual([readdirSync(dirname(target)), existsSync(missing.data)], [[], false]);
  });
});

describe('an interrupted backup', () => {
  const server = new Postern();
  before(async () => {
    await server.addUser('alice');
    await server.sql('CREATE TABLE filler AS SELECT zeroblob(2000) FROM generate_series(1, 20000)');
  });

  /** A backup that is stopped while it writes its draft. `end(signal)` says how it ended. */
  async function paused(t, file, launcher = 'env') {
    const folder = dirname(file);
    const known = readdirSync(folder);
    const child = spawn(launcher, [BINARY, 'backup', file, '--data', server.data]);
    t.after(() => child.kill('SIGKILL'));
    const closed = once(child, 'close');
    const isBegun = (name) =>
      /^\.draft-\w+$/.test(name) && !known.includes(name) && statSync(join(folder, name)).size > 0;
    while (!readdirSync(folder).some(isBegun)) assert.ok(!existsSync(file), 'it ended too soon');
    child.kill('SIGSTOP');
    return (signal) => (child.kill(signal), child.kill('SIGCONT'), closed);
  }
  const hidden = (file) => readdirSync(dirname(file)).filter((name) => name.startsWith('.'));

  for (const signal of ['SIGINT', 'SIGTERM']) {
    test(`removes its draft at ${signal}`, async (t) => {
      const file = newFile();
      assert.deepEqual(await (await paused(t, file))(signal), [null, signal]);
      assert.deepEqual(hidden(file), []);
    });
  }

  test('is cleared up by the next, which spares running backups and other files', async (t) => {
    const file = newFile();
    writeFileSync(join(dirname(file), '.draft-letter'), 'Dear Bob');
    const endRunning = await paused(t, file, 'nohup');
    await (await paused(t, `${file}.killed`))('SIGKILL');
    await server.admin(['backup', `${file}.next`]);
    assert.deepEqual(await endRunning('SIGHUP'), [0, null]);
    assert.deepEqual(hidden(file), ['.draft-letter']);

    mkdirSync(join(server.data, '.restore-abcdef/keys'), { recursive: true });
    await server.admin(['restore', file]);
    assert.deepEqual(hidden(join(server.data, 'postern.db')), []);
  });
});

describe('an older database', () => {
  const migrations = readdirSync(join(ROOT, 'migrations')).filter((name) => name.endsWith('.sql')).sort();
  const FORMAT = 3;
  const format = async (server) => (await server.sql('PRAGMA user_version'))[0].user_version;
  const dump = async ({ data }) => (await execute('sqlite3', [join(data, 'postern.db'), '.dump'])).stdout;

  async function older() {
    const server = new Postern();
    mkdirSync(server.data);
    const schema = migrations.slice(0, FORMAT).map((name) => readFileSync(join(ROOT, 'migrations', name)));
    await server.sql(`BEGIN; ${schema.join('')}
      INSERT INTO user_record (id, name, admin, created_at) VALUES ('1', 'ada', 1, 0);
      PRAGMA application_id = 0x7073746e; PRAGMA user_version = ${FORMAT}; COMMIT`);
    return server;
  }

  test('is backed up and then upgraded, and that backup restores', async () => {
    const server = await older();
    await server.addUser('bob');
    assert.equal(await format(server), migrations.length);
    const kept = join(server.data, `format-${FORMAT}.backup`);
    assert.equal(mode(kept), 0o600);
    assert.equal((await execute('sqlite3', [kept, 'PRAGMA user_version'])).stdout, `${FORMAT}\n`);
    await server.admin(['restore', kept]);
    assert.deepEqual(await server.sql('SELECT name FROM users'), [{ name: 'ada' }]);
    assert.equal(await format(server), migrations.length);
  });

  test('is left as it was when a later migration fails, or the backup does', async () => {
    const server = await older();
    await server.sql('CREATE TABLE attempt_record (obstacle)');
    const old = await dump(server);
    const clash = await server.command(['key', 'list']);
    assert.deepEqual([clash.status, /migration \d+_attempts.sql failed/.test(clash.stderr)], [1, true]);
    assert.deepEqual([await format(server), await dump(server)], [FORMAT, old]);

    await server.sql('DROP TABLE attempt_record');
    const sound = await dump(server);
    const { stderr } = await onFullDisk(['serve', '--listen', '127.0.0.1:0', '--data', server.data]);
    assert.match(stderr, /backup before that failed/);
    assert.deepEqual([await format(server), await dump(server)], [FORMAT, sound]);
  });

  test('is not upgraded by backup', async () => {
    const server = await older();
    await server.admin(['backup', newFile()]);
    assert.equal(await format(server), FORMAT);
  });
});
