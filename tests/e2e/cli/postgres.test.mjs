// --database: the schema, the keys, the password, and a connection that breaks.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { cpSync, existsSync, mkdirSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { test } from 'node:test';

import { decodeProtectedHeader } from 'jose';

import { obtainTokens } from '../support/clients/login.mjs';
import { McpClient, PER_REQUEST } from '../support/clients/mcp.mjs';
import { accepted, assertRefused, gateStatus, refresh, send } from '../support/clients/oauth.mjs';
import { holdWriteLock } from '../support/limits.mjs';
import { BINARY, execute, newDatabase, PASSWORD, Postern, run, scratch, startPostern } from '../support/postern.mjs';
import { eventually } from '../support/process.mjs';
import { GUARDED_PASSWORD, psql } from '../support/servers/postgres.mjs';

const listUsers = (data, database, env) => run(['user', 'list', '--database', database, '--data', data], { env });

function configFile(config) {
  const file = join(scratch(), 'postern.json');
  writeFileSync(file, JSON.stringify(config));
  return file;
}

test("PostgreSQL has SQLite's tables, views and columns", async () => {
  const [data, database] = [scratch(), await newDatabase()];
  await execute(BINARY, ['user', 'add', 'bob', '--password-stdin', '--data', data], { input: PASSWORD });
  const { stdout } = await execute('sqlite3', ['-json', join(data, 'postern.db'),
    `SELECT t.name AS relation, c.name, iif(t.type = 'table', lower(c.type), NULL) AS type,
       iif(t.type = 'table', c."notnull" OR c.pk > 0, 0) AS required, c.dflt_value AS initial
     FROM pragma_table_list t, pragma_table_xinfo(t.name) c
     WHERE t.type IN ('table', 'view') AND t.name NOT GLOB 'sqlite_*' AND t.name != 'weight_change'
     ORDER BY t.name, c.cid`]);
  const inSqlite = JSON.parse(stdout);
  const inPostgres = await psql(database, `SELECT table_name AS relation, column_name AS name,
      CASE WHEN table_type != 'VIEW' THEN CASE data_type WHEN 'bigint' THEN 'integer' WHEN 'bytea' THEN 'blob'
        ELSE CASE collation_name WHEN 'C' THEN data_type END END END AS type,
      is_nullable = 'NO' AS required, replace(column_default, '::text', '') AS initial
    FROM information_schema.columns JOIN information_schema.tables USING (table_schema, table_name)
    WHERE table_schema = 'public' AND column_name != 'rowid' ORDER BY table_name, ordinal_position`);
  const own = /^(postern_(format|commit)|note_index|(throttle|form_claim|form_reply|replica|vault_key)_record)$/;
  assert.ok(inSqlite.length > 300);
  assert.deepEqual(inPostgres.filter(({ relation }) => !own.test(relation)), inSqlite);
});

test('of the directories that race to an empty database one wins, and only its keys are accepted', async () => {
  const database = await newDatabase('template1');
  const directories = Array.from({ length: 4 }, scratch);
  const results = await Promise.all(directories.map((data) => listUsers(data, database)));
  assert.deepEqual(results.map(({ status }) => status).sort(), [0, 1, 1, 1]);
  for (const { stderr } of results.filter(({ status }) => status)) assert.match(stderr, /Copy the key files/);
  const first = directories[results.findIndex(({ status }) => !status)];
  assert.deepEqual(readdirSync(first), ['mac.key', 'vault.key']);

  const other = scratch();
  writeFileSync(join(other, 'mac.key'), 'k'.repeat(32));
  assert.match((await listUsers(other, database)).stderr, /mac.key is not the key of this database/);
  cpSync(first, other, { recursive: true });
  assert.equal((await run(['user', 'list', '--data', other, '--config', configFile({ database })])).status, 0);

  rmSync(join(first, 'vault.key')); // as with vaultKeyFile
  const forgetful = await execute(BINARY, ['user', 'add', 'bob', '--password-stdin', '--data', first], { input: PASSWORD });
  assert.match(forgetful.stderr, /on PostgreSQL; give --database/);
  assert.deepEqual(readdirSync(first), ['mac.key']);

  await psql(database, 'UPDATE postern_format SET format = format + 1');
  assert.match((await listUsers(first, database)).stderr, /written by a newer postern/);
});

test('a directory with a postern.db is refused, since a command without --database would use that', async () => {
  const [local, database] = [new Postern({ database: null }), await newDatabase()];
  await local.addUser('alice');
  for (const command of [['user', 'list'], ['backup', join(scratch(), 'backup')], ['serve', '--listen', '127.0.0.1:0']]) {
    const { status, stderr } = await local.command([...command, '--database', database]);
    assert.deepEqual([status, /holds the postern.db of a site on SQLite/.test(stderr)], [1, true], stderr);
  }
  assert.equal((await listUsers(scratch(), database)).status, 0, 'the database is still free');
});

test('with vaultKeyFile, the first command or server makes no vault.key', async (t) => {
  const config = { vaultKeyFile: join(scratch(), 'key') };
  const [commanded, served] = [new Postern({ config, database: await newDatabase() }), new Postern({ config, database: await newDatabase() })];
  await commanded.admin(['user', 'list', '--config', commanded.configFile]);
  assert.deepEqual(readdirSync(commanded.data), ['mac.key']);
  await served.start();
  t.after(() => served.stop());
  assert.deepEqual([readdirSync(served.data), existsSync(config.vaultKeyFile)], [['control', 'mac.key'], true]);
});

test('the password reaches no message and no child', async (t) => {
  const url = (await newDatabase()).replace('postern@', 'guarded@');
  const data = scratch();
  for (const [password, cause] of [['wrong-hush', /authentication failed/], ['hush%zz', /not a URL/], ['x@hush', /not a URL/], ['hush/x', /not a URL/]]) {
    const { status, stderr } = await listUsers(data, url.replace('@', `:${password}@`));
    assert.equal(status, 1);
    assert.match(stderr, cause);
    assert.doesNotMatch(stderr, /hush/);
  }
  const env = { PGPASSWORD: GUARDED_PASSWORD };
  assert.equal((await listUsers(data, url, env)).status, 0);

  const args = ['--', 'sh', '-c', 'env >&2; echo "that is all" >&2'];
  const server = await new Postern({ data, database: url.replace('@', `:${GUARDED_PASSWORD}@`), env, args }).start();
  t.after(() => server.stop());
  await server.waitFor('stderr', /PATH=[^]*that is all/);
  assert.doesNotMatch(server.stderr, new RegExp(`${GUARDED_PASSWORD}|PGPASSWORD|POSTERN_DATABASE`));
});

test('a database that cannot be used is refused with the cause', async () => {
  const [foreign, ascii] = [await newDatabase(), await newDatabase("template0 ENCODING 'SQL_ASCII' LOCALE_PROVIDER libc LOCALE 'C'")];
  await psql(foreign, 'REVOKE ALL ON postern_format FROM postern');
  for (const [database, cause] of [
    [foreign, /permission denied .* the role that owns the database/],
    [ascii, /must be created with ENCODING 'UTF8'/],
    [`${ascii}_not`, /does not exist/],
    [`${ascii}?sslmod=disable`, /check the names of any parameters/],
  ]) {
    const data = scratch();
    assert.match((await listUsers(data, database)).stderr, cause);
    assert.deepEqual(readdirSync(data), []);
  }
});

test('ACME, and a database that is no URL, are refused', async () => {
  const check = (...args) => execute(BINARY, ['check', '--data', scratch(), ...args]);
  const acme = await check('--acme', '--public-url', 'https://mcp.example.com', '--database', await newDatabase());
  assert.equal(acme.status, 2);
  assert.match(acme.stderr, /ACME does not go with --database/);
  assert.match((await check('--config', configFile({ database: 'site.db' }))).stderr, /not a URL like postgresql:/);
});

test('a replica needs the vault key, signing keys are sealed rows, and a rotation holds everywhere at once', async (t) => {
  const first = await startPostern({ database: await newDatabase() });
  t.after(() => first.stop());
  const data = join(scratch(), 'data');
  mkdirSync(data);
  cpSync(join(first.data, 'mac.key'), join(data, 'mac.key'));
  await assert.rejects(new Postern({ database: first.database, data }).start(), /vault.key is not the vault key of this database/);
  assert.deepEqual(readdirSync(data), ['mac.key']);
  cpSync(join(first.data, 'vault.key'), join(data, 'vault.key'));
  const second = await new Postern({ database: first.database, data }).start();
  t.after(() => second.stop());
  const tokens = await obtainTokens(first);

  const kid = await second.admin(['key', 'rotate', '--now']);
  for (const { url } of [first, second]) {
    assert.deepEqual(accepted(await send(`${url}/jwks.json`)).keys.map((key) => key.kid), [kid]);
  }
  assert.equal(await gateStatus(first, tokens.access_token), 401);
  assert.equal(decodeProtectedHeader(accepted(await refresh(first, tokens)).access_token).kid, kid);
  const readable = "SELECT position('PRIVATE KEY' IN sealed) AS place FROM sealed_key_record";
  assert.deepEqual(await first.sql(readable), [{ place: 0 }]);
  assert.deepEqual(readdirSync(first.data), ['control', 'mac.key', 'vault.key']);
});

test('a long note of combining marks keeps its words', async (t) => {
  const server = await startPostern({ database: await newDatabase() });
  t.after(() => server.stop());
  const client = new McpClient(server.urls[0], { token: await server.token('alice', 'notes'), version: PER_REQUEST });
  const text = `Cafe\u0301 x${'\u0301'.repeat(100000)}${'\u0323'.repeat(100000)} Über`;
  await (await client.call('notes_write', { title: 'Marks', text })).result();
  const found = await (await client.call('notes_search', { query: 'café x uber' })).result();
  assert.deepEqual(found.structuredContent.notes.map(({ title }) => title), ['Marks']);
});

test('a write in psql that cannot see a refresh fails, and does not seem to have ended access', async (t) => {
  const server = await startPostern({ database: await newDatabase() });
  t.after(() => server.stop());
  const tokens = await obtainTokens(server);
  const shorten = 'UPDATE tokens SET expires_at = now()';
  await assert.rejects(server.sql(`BEGIN ISOLATION LEVEL REPEATABLE READ; ${shorten}`), /needs .* READ COMMITTED/);

  // The rows of a refresh are committed while the statement waits for its turn.
  const release = await holdWriteLock(t, server);
  const refused = assert.rejects(server.sql(shorten), /was refreshed meanwhile/);
  await eventually(async () => (await server.sql(`SELECT 1 FROM pg_stat_activity
    WHERE datname = current_database() AND wait_event = 'advisory' AND query ILIKE 'update tokens%'`)).length);
  await release(`UPDATE token_record SET used_at_ms = 1 WHERE kind = 'refresh';
    INSERT INTO token_record (hash, kind, grant_id, scope, issued_at, expires_at)
    SELECT sha256(hash), kind, grant_id, scope, issued_at, expires_at FROM token_record WHERE kind = 'refresh'; COMMIT`);
  await refused;
  await server.sql(shorten);
  assert.deepEqual(await server.sql('SELECT id FROM tokens'), []);
  assert.equal(await gateStatus(server, tokens.access_token), 401);
});

/** Stands before a database. After `lose` is set, the next refresh loses its 'commit' or the 'answer' to it. */
async function startBreaker(t, database) {
  const url = new URL(database);
  const port = Number(url.port);
  const breaker = { lose: undefined };
  const listener = createServer((near) => {
    const far = connect(port, '127.0.0.1');
    const cut = () => [near, far].forEach((socket) => socket.destroy());
    for (const socket of [near, far]) socket.setNoDelay().on('error', cut).on('close', cut);
    let losing;
    near.on('data', (bytes) => {
      if (losing === 'commit') return cut();
      if (bytes.includes('token.refreshed')) [losing, breaker.lose] = [breaker.lose, undefined];
      return far.write(bytes);
    });
    far.on('data', (bytes) => (losing && bytes.includes('COMMIT\0') ? cut() : near.write(bytes)));
  }).listen(0, '127.0.0.1');
  await once(listener, 'listening');
  t.after(() => listener.close());
  url.port = listener.address().port;
  return Object.assign(breaker, { url: url.href });
}

test('a commit whose answer is lost is reported as it turned out, and ended connections are made again', async (t) => {
  const database = await newDatabase();
  const breaker = await startBreaker(t, database);
  const server = await startPostern({ database: breaker.url, config: { tokens: { refreshGraceSeconds: 0 } } });
  t.after(() => server.stop());
  let tokens = await obtainTokens(server);

  breaker.lose = 'commit';
  assertRefused(await refresh(server, tokens), 503, 'temporarily_unavailable');
  await server.waitFor('stderr', /the commit did not take place/);
  breaker.lose = 'answer';
  tokens = { ...tokens, ...accepted(await refresh(server, tokens)) };
  await eventually(() => server.stderr.match(/a commit got no answer/g).length === 2);

  await psql(database, `SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity
    WHERE datname = current_database() AND application_name = 'postern'`);
  assert.equal(await gateStatus(server, tokens.access_token), 200);
  accepted(await refresh(server, tokens));
});
