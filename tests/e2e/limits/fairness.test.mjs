// One user's load does not cost another their answer. These tests pin order, not speed.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, test } from 'node:test';

import { signIn } from '../support/clients/console.mjs';
import { connect, ERAS, PER_REQUEST } from '../support/clients/mcp.mjs';
import { holdWriteLock, times } from '../support/limits.mjs';
import { execute, ON_POSTGRES, startPostern } from '../support/postern.mjs';

// A call's headers come as soon as it is queued, so a test knows that it is.
const mcpServers = { notes: { builtin: 'notes', streamAfterMs: 1 } };
const server = await startPostern({ users: { alice: {}, bob: {} }, config: { mcpServers } });
after(() => server.stop());
const tokens = { alice: await server.token('alice', 'notes'), bob: await server.token('bob', 'notes') };
const open = (user, version = PER_REQUEST) => connect(server.urls[0], { token: tokens[user], version });
const [alice, bob] = [await open('alice'), await open('bob')];
const use = async (client, ...call) => (await (await client.call(...call)).result()).structuredContent;

// Each word of this query is found only at the end of each note, which takes seconds in all.
const SLOW = { query: '東 '.repeat(64) };
const DOTS = ON_POSTGRES ? "repeat('.', 1000000)" : "printf('%.1000000c', '.')";
await server.sql(`INSERT INTO note_record (user_id, title, revision, updated_at_ms, size, text)
  SELECT id, value, 1, 0, 1000003, ${DOTS} || '東'
  FROM user_record, generate_series(1, 16) AS value WHERE name = 'alice'`);
await use(bob, 'notes_write', { title: 'own', text: 'word' });

const processorSeconds = () => {
  const fields = readFileSync(`/proc/${server.pid}/stat`, 'utf8').split(') ')[1].split(' ');
  return (Number(fields[11]) + Number(fields[12])) / 100;
};

test("reads, searches and sign-ins go ahead of another user's searches, on one core", async () => {
  const [, core] = readFileSync('/proc/self/status', 'utf8').match(/Cpus_allowed_list:\s*(\d+)/);
  assert.equal((await execute('taskset', ['-acp', core, String(server.pid)])).status, 0);
  const searches = await Promise.all(times(20, () => alice.call('notes_search', SLOW)));
  let answered = 0;
  for (const search of searches) search.answer().then(() => answered++, () => {});

  assert.equal((await use(bob, 'notes_read', { title: 'own' })).text, 'word');
  assert.equal((await use(bob, 'notes_search', { query: 'word' })).notes.length, 1);
  assert.equal((await (await signIn(server, 'bob')).get('/account')).status, 200);
  assert.equal(answered, 0);
  for (const search of searches) search.close();
  await use(alice, 'notes_search', { query: '' });
});

// On PostgreSQL, this process does not do the search's work. notes_store_test.c cancels one there.
for (const version of ERAS) {
  test(`a search stops when its ${version} client has left for good`, { skip: ON_POSTGRES }, async () => {
    const client = await open('alice', version);
    const leaving = new AbortController();
    const options = { signal: leaving.signal, headers: { accept: 'application/json' } };
    const idle = processorSeconds();
    const left = assert.rejects(client.call('notes_search', SLOW, options), /aborted/);
    while (processorSeconds() < idle + 0.2) await use(bob, 'whoami');
    leaving.abort();
    await left;

    // A user's searches run one at a time, so this one follows the end of that one.
    const before = processorSeconds();
    await use(alice, 'notes_search', { query: '' });
    assert.ok(processorSeconds() - before < 1.5);
  });
}

test("a write goes ahead of another user's import", async (t) => {
  const release = await holdWriteLock(t, server);
  const write = (client, title) => client.call('notes_write', { title, text: 'imported' });
  const replies = await Promise.all(times(20, (i) => write(alice, `import ${i}`)));
  replies.push(await write(bob, 'late'));
  await release();
  for (const reply of replies) assert.ok(!(await reply.result()).isError);
  const order = await server.sql("SELECT title FROM note_record WHERE text = 'imported' ORDER BY id");
  assert.deepEqual([order.length, order[1].title], [21, 'late']);
});

test('a reader that makes the WAL grow is logged, and so is the end of that', { skip: ON_POSTGRES }, async (t) => {
  const shell = spawn('sqlite3', [join(server.data, 'postern.db')]);
  t.after(() => shell.stdin.end());
  shell.stdin.write('BEGIN; SELECT count(*) FROM users;\n');
  await once(shell.stdout, 'data');
  await use(bob, 'notes_write', { title: 'own', text: 'before' });
  assert.doesNotMatch(server.stderr, /WAL/);

  await server.sql('CREATE TABLE filler AS SELECT zeroblob(36000000)');
  for (const text of ['one', 'two']) await use(bob, 'notes_write', { title: 'own', text });
  await server.waitFor('stderr', /warning.*postern\.db-wal\) has grown to \d+ MiB/);
  shell.stdin.write("COMMIT; SELECT 'ended';\n");
  await once(shell.stdout, 'data');
  await use(bob, 'notes_write', { title: 'own', text: 'after' });
  await server.waitFor('stderr', /the WAL has stopped growing/);
  assert.equal(server.stderr.match(/has grown/g).length, 1);
});
