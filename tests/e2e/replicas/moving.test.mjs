// backup and restore take a site from SQLite to PostgreSQL and back.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdirSync, readFileSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';

import { FOLDER, Site } from '../../compatibility/site.mjs';
import { accepted } from '../support/clients/oauth.mjs';
import { BINARY, Postern, execute, run, scratch } from '../support/postern.mjs';
import { eventually } from '../support/process.mjs';
import { psql, startCluster } from '../support/servers/postgres.mjs';
import { startReplica } from './site.mjs';

const cluster = await startCluster();
const formats = readdirSync(FOLDER).flatMap((name) => name.match(/^format-\d+(?=\.json$)/) ?? []);
const factsOf = (format) => JSON.parse(readFileSync(join(FOLDER, `${format}.json`), 'utf8'));
const newFile = () => join(scratch(), 'postern.backup');

async function succeed(program, args) {
  const { status, stdout, stderr } = await execute(program, args);
  assert.equal(status, 0, stderr);
  return stdout;
}

/** A data directory of a release, with its backup. */
async function released(format) {
  const [folder, file] = [scratch(), newFile()];
  await succeed('tar', ['-xzpf', join(FOLDER, `${format}.tar.gz`), '--no-same-owner', '-C', folder]);
  const data = join(folder, 'data');
  await new Postern({ data, database: null }).admin(['backup', file]);
  return { data, file };
}

/** Every row of a data directory's database, but those that each restore adds. */
async function rowsIn(data) {
  const dump = await succeed('sqlite3', [join(data, 'postern.db'), '.dump --data-only --preserve-rowids']);
  const rows = dump.split('\n').filter((line) => !/note_index|sqlite_s|backup\.restored|continuity_record/.test(line));
  return rows.map((line) => line.replace(/\(rowid,(.*?)\) VALUES\(\d+,/, '($1) VALUES(')).sort();
}

/** Checks the tokens, notes and keys, and refreshes each grant of `facts`. */
async function assertWhole(server, facts) {
  const site = new Site(server);
  for (const [user, grant] of Object.entries(facts.grants)) {
    const { title, text } = facts.notes[user];
    for (const token of [grant.access_token, facts.personal[user]]) {
      assert.equal((await site.result(token, 'notes_read', { title })).text, text);
      const { notes } = await site.result(token, 'notes_search', { query: 'umbrella' });
      assert.deepEqual(notes.map((note) => note.title), [title]);
    }
    Object.assign(grant, accepted(await site.refresh(grant)));
  }
  for (const grant of facts.refused) assert.equal((await site.call(grant.access_token, 'whoami')).status, 401);
  assert.deepEqual(new Set(accepted(await site.request('GET', '/jwks.json')).keys), new Set(facts.keys.keys));
  return site;
}

for (const format of formats) {
  test(`a data directory in ${format} moves to PostgreSQL and back, with its tokens and notes`, async (t) => {
    const facts = factsOf(format);
    const { data, file } = await released(format);
    const remote = new Postern({ config: facts.config, data, database: await cluster.createDatabase() });
    await remote.admin(['restore', file]);
    assert.deepEqual(readdirSync(data).filter((name) => !/^(before-|acme$)/.test(name)).sort(), ['mac.key', 'vault.key']);

    const replica = await startReplica(remote, facts.config);
    t.after(() => replica.stop());
    const site = await assertWhole(replica, facts);
    const { access_token } = await site.logIn(facts.grants.bob.client, 'bob', facts.password);
    const note = { title: 'Später', text: 'written on PostgreSQL \u{10FFFF}' };
    await site.result(access_token, 'notes_write', note);
    const back = newFile();
    await replica.admin(['backup', back]);

    const local = new Postern({ config: facts.config, data, database: null });
    await local.admin(['restore', back]);
    await local.start();
    t.after(() => local.stop());
    const again = await assertWhole(local, facts);
    assert.equal((await again.result(access_token, 'notes_read', { title: note.title })).text, note.text);
    assert.deepEqual(await local.sql('PRAGMA integrity_check'), [{ integrity_check: 'ok' }]);
    assert.deepEqual(await local.sql('SELECT 1 FROM sealed_key_record'), []);
  });
}

describe('a restore to PostgreSQL', () => {
  const format = formats.at(-1);
  const facts = factsOf(format);

  async function restored(...flags) {
    const { file } = await released(format);
    const server = new Postern({ config: facts.config, database: await cluster.createDatabase() });
    await server.admin(['restore', file, ...flags]);
    return { server, file };
  }

  test('and back changes no row, and gives no id out twice', async () => {
    const { server, file } = await restored();
    const [direct, roundTrip] = [new Postern({ database: null }), new Postern({ database: null })];
    const back = newFile();
    await direct.admin(['restore', file]);
    await server.admin(['backup', back]);
    await roundTrip.admin(['restore', back]);
    assert.deepEqual(await rowsIn(roundTrip.data), await rowsIn(direct.data));
    const lastIds = "SELECT name, seq FROM sqlite_sequence WHERE name IN ('grant_record', 'token_record') ORDER BY 1";
    assert.deepEqual(await roundTrip.sql(lastIds), await direct.sql(lastIds));
  });

  test('is refused while a replica runs, and then sets aside what it replaces', async (t) => {
    const { server, file } = await restored();
    const replica = await startReplica(server, facts.config);
    t.after(() => replica.stop());
    await replica.addUser('newcomer');
    const hasNewcomer = async (site) => (await site.sql("SELECT name FROM users WHERE name = 'newcomer'")).length > 0;
    const refusal = await server.command(['restore', file]);
    assert.match(refusal.stderr, /nothing was restored: the replica .* is serving from the database/);
    assert.ok(await hasNewcomer(server));

    await replica.stop();
    const [, aside] = (await server.admin(['restore', file])).match(/before is in (.*)\.$/m);
    assert.ok(!(await hasNewcomer(server)));
    await server.admin(['restore', join(aside, 'postern.backup')]);
    assert.ok(await hasNewcomer(server));
  });

  test("over another site sets aside a backup that can be restored without that site's keys", async () => {
    const { server, file } = await restored();
    await server.addUser('newcomer');
    const stranger = new Postern({ database: server.database });
    const [, aside] = (await stranger.admin(['restore', file])).match(/before is in (.*)\.$/m);
    await stranger.admin(['restore', join(aside, 'postern.backup')]);
    assert.match(await stranger.admin(['user', 'list']), /newcomer/);
  });

  test('and a backup keep the rows of a schema whose name needs quotes', async () => {
    const [{ file }, back, database] = [await released(format), newFile(), await cluster.createDatabase()];
    await psql(database, 'DROP SCHEMA public; CREATE SCHEMA "Postern-prod"');
    await psql(database, `ALTER DATABASE ${new URL(database).pathname.slice(1)} SET search_path = "Postern-prod"`);
    const [remote, local] = [new Postern({ database }), new Postern({ database: null })];
    await remote.admin(['restore', file]);
    await remote.admin(['backup', back]);
    await local.admin(['restore', back]);
    assert.match(await local.admin(['user', 'list']), /alice/);
  });

  const untilWaiting = (server, count) => eventually(async () => (await server.sql(`SELECT 1 FROM pg_stat_activity
    WHERE datname = current_database() AND wait_event_type = 'Lock'`)).length === count);

  /** Stops a restore at its last step, with every table truncated and filled. The result lets it finish. */
  async function pausedRestore(t, server, file) {
    const shell = server.shell();
    t.after(() => shell.kill());
    shell.stdin.write("BEGIN; LOCK TABLE form_reply_record; SELECT 'held';\n");
    await once(shell.stdout, 'data');
    const restoring = server.command(['restore', file]);
    await untilWaiting(server, 1);
    return () => {
      shell.stdin.end();
      return restoring;
    };
  }

  test('keeps other commands out, and does not leave empty a backup that starts meanwhile', async (t) => {
    const [{ server, file }, back] = [await restored(), newFile()];
    const finish = await pausedRestore(t, server, file);
    const [listing, backingUp] = [server.command(['user', 'list']), server.admin(['backup', back])];
    assert.match((await listing).stderr, /a restore is replacing the database/);
    await untilWaiting(server, 2);
    assert.equal((await finish()).status, 0);
    await backingUp;
    assert.match(await succeed('sqlite3', [back, 'SELECT name FROM users']), /alice/);
  });

  test('is refused while postern stdio runs', async (t) => {
    const { server, file } = await restored();
    const stdio = spawn(BINARY, ['stdio', 'notes', '--user', 'alice', '--data', server.data, '--database', server.database]);
    t.after(() => stdio.kill());
    stdio.stdin.write('{"jsonrpc":"2.0","id":1,"method":"ping"}\n');
    await once(stdio.stdout, 'data');
    assert.match((await server.command(['restore', file])).stderr, /nothing was restored: another command, or postern stdio/);
    stdio.stdin.end();
    await once(stdio, 'close');
    await server.admin(['restore', file]);
  });

  test('that fails after its commit says so, and can be run again', async (t) => {
    const { server, file } = await restored();
    const finish = await pausedRestore(t, server, file);
    const aside = readdirSync(server.data).find((name) => name.startsWith('before-restore-'));
    mkdirSync(join(server.data, aside, 'mac.key'));
    const { status, stderr } = await finish();
    assert.deepEqual([status, /the restore is incomplete, so run it again: cannot move/.test(stderr)], [1, true], stderr);
    await server.admin(['restore', file]);
  });

  test('that fails halfway changes nothing', async () => {
    const { server, file } = await restored();
    await server.addUser('newcomer');
    await server.sql("ALTER TABLE note_index ADD CHECK (title = '') NOT VALID");
    const { status, stderr } = await server.command(['restore', file]);
    assert.deepEqual([status, /nothing was restored.*violates check constraint/.test(stderr)], [1, true], stderr);
    assert.match(await server.admin(['user', 'list']), /newcomer/);
  });

  test('with --revoke-all ends every token, and replaces the signing key', async (t) => {
    const { server } = await restored('--revoke-all');
    await server.start();
    t.after(() => server.stop());
    const site = new Site(server);
    assert.equal((await site.call(facts.personal.alice, 'whoami')).status, 401);
    const { keys } = accepted(await site.request('GET', '/jwks.json'));
    assert.ok(keys.length === 1 && !facts.keys.keys.some(({ kid }) => kid === keys[0].kid));
  });

  test("can be backed up only with the database's own keys", async () => {
    const [{ server }, file] = [await restored(), newFile()];
    const other = new Postern({ database: await cluster.createDatabase() });
    await other.addUser('alice');
    const { status, stderr } = await run(['backup', file, '--data', other.data, '--database', server.database]);
    assert.deepEqual([status, /are not this database's/.test(stderr), existsSync(file)], [1, true, false], stderr);
  });
});
