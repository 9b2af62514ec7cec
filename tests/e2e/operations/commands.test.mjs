// The everyday commands: status, reload, audit, the request log, and backups through pipes.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { after, before, test } from 'node:test';

import { registerClient } from '../support/clients/login.mjs';
import { BINARY, execute, Postern, scratch, startPostern } from '../support/postern.mjs';
import { eventually } from '../support/process.mjs';

const SERVICES = { notes: { builtin: 'notes' } };
let server;

before(async () => {
  const data = join(scratch(), 'longer than the path of a socket may be '.repeat(3));
  const users = { alice: { admin: true }, bob: {} };
  server = await startPostern({ data, users, config: { mcpServers: SERVICES }, args: ['--log-requests'] });
});
after(() => server.stop());

const json = async (...args) => JSON.parse(await server.admin([...args, '--json']));

function reload(config) {
  server.writeConfig(config);
  return server.command(['reload']);
}

/** Runs a line of bash in which `postern` is the binary and $1 is this server's data directory. */
const shell = (line, ...args) =>
  execute('bash', ['-o', 'pipefail', '-c', `postern() { "$0" "$@"; }; ${line}`, BINARY, server.data, ...args]);

test('status tells of the server, and of each service that fails or is stopped', async () => {
  const first = await json('status');
  assert.deepEqual(
    [first.running, first.pid, first.public_url, first.config, first.last_reload, first.stopping],
    [true, server.pid, server.url, server.configFile, null, false],
  );
  const broken = { command: 'false', env: { KEY: 'hunter2-secret' } };
  const unset = { command: 'true', env: { KEY: '${NEVER_SET_ANYWHERE}' } };
  const { status, stderr } = await reload({ mcpServers: { ...SERVICES, broken, unset } });
  assert.equal(status, 0);
  assert.match(stderr, /warning: service "unset" is stopped: .*NEVER_SET_ANYWHERE/);
  await eventually(async () => (await json('status')).services[1].state === 'failing');
  const text = await server.admin(['status']);
  assert.match(text, /^notes +running +0 +0 +http:\S+\/notes\/mcp +-$/m);
  assert.match(text, /^broken +failing .*exited with status 1/m);
  assert.match(text, /^unset +stopped .*NEVER_SET_ANYWHERE/m);
  assert.ok(!text.includes('hunter2'));
});

test('reload reports a refusal, which status shows until a reload succeeds', async () => {
  const refused = await reload('{"mcpServers": {');
  assert.deepEqual([refused.status, refused.stdout], [2, '']);
  assert.match(refused.stderr, /old configuration stays in force: .*postern\.json:1:/);
  assert.match(await server.admin(['status']), /^Last reload +refused at .*postern\.json:1:/m);

  const applied = await reload({ logFormat: 'json', mcpServers: { ...SERVICES, diary: { builtin: 'notes' } } });
  assert.deepEqual([applied.status, applied.stdout], [0, `The configuration was reloaded from ${server.configFile}.\n`]);
  assert.match(applied.stderr, /"logFormat".* takes a restart/);
  await server.token('bob', 'diary');
  const { last_reload: last } = await json('status');
  assert.deepEqual([last.refused, last.error, last.warnings.length], [false, null, 1]);
});

test('reloads that are asked for together all get their answer', async () => {
  server.writeConfig({ mcpServers: SERVICES });
  const results = await Promise.all([1, 2, 3, 4].map(() => server.command(['reload'])));
  assert.deepEqual(results.map(({ status, stderr }) => [status, stderr]), Array(4).fill([0, '']));
});

test('grant list says why a grant does not work', async () => {
  assert.match(await server.admin(['grant', 'list']), /NAME +PROBLEM\n.* the service is no longer offered$/);
  await server.token('alice', 'notes');
  assert.deepEqual((await json('grant', 'list')).map(({ problem }) => problem), [null, 'the service is no longer offered']);
  assert.match(await server.admin(['grant', 'list', '--user', 'alice']), /^ID .* NAME\n/);
  await reload({ mcpServers: { notes: { builtin: 'notes', allow: ['bob'] } } });
  assert.match((await json('grant', 'list'))[0].problem, /no longer allowed/);
  await reload({ mcpServers: SERVICES });
});

test('the server answers no other account', { skip: process.getuid() !== 0 && 'needs root' }, async () => {
  const name = readFileSync(join(server.data, 'control'), 'utf8');
  const ask = (uid) =>
    execute('perl', ['-MSocket', '-MPOSIX', '-e', `
      $SIG{PIPE} = 'IGNORE'; setuid(${uid}); socket(S, AF_UNIX, SOCK_STREAM, 0);
      connect(S, substr(pack_sockaddr_un("\\0${name}"), 0, ${name.length + 3})) or die $!;
      syswrite(S, "status\\n"); print <S>;`]);
  assert.equal(JSON.parse((await ask(0)).stdout).running, true);
  assert.deepEqual(await ask(65534), { status: 0, stdout: '', stderr: '' });
});

test('with no server, even after a crash, status and reload say so and create nothing', async () => {
  const crashed = await new Postern().start();
  await crashed.kill();
  const absent = new Postern();
  for (const site of [crashed, absent]) {
    const [status, reloaded] = [await site.command(['status', '--json']), await site.command(['reload'])];
    assert.deepEqual([status.status, JSON.parse(status.stdout), reloaded.status], [1, { running: false }, 1]);
    assert.match(reloaded.stderr, /the server is not running on /);
  }
  assert.ok(!existsSync(absent.data));
  await crashed.start();
  assert.match(await crashed.admin(['status']), /running since/);
  await crashed.stop();
});

test('audit prints the rows of the SQL view, oldest first, under each filter', async () => {
  const client = await registerClient(server, { client_name: 'Walrus Desk' });
  await server.sql(`WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 2100)
    INSERT INTO audit_record (at, event, detail) SELECT 86400 + i, 'old.failed', 'a' || char(27) || i FROM n`);
  const rows = await json('audit');
  for (const row of rows) delete row.client_name;
  // In JSON, the shell of Debian 13 writes a control character without its backslash.
  const view = await server.sql(`SELECT *, replace(detail, char(27), '<ESC>') AS spelled FROM audit ORDER BY id`);
  assert.deepEqual(rows, view.map(({ spelled, ...row }) => ({ ...row, detail: spelled && spelled.replace('<ESC>', '\x1b') })));

  const shown = async (field, ...flags) => (await json('audit', ...flags)).map((row) => row[field]);
  assert.deepEqual(await shown('event', '--user', 'BOB'), ['user.added', 'token.issued']);
  assert.deepEqual(await shown('user', '--service', 'diary'), ['bob']);
  assert.deepEqual(await shown('client_id', '--client', 'walrus'), [client.client_id]);
  assert.deepEqual(await shown('user', '--event', 'added', '--detail', 'admin'), ['alice']);
  assert.equal((await shown('id', '--since', '1970-01-02', '--until', '1970-01-02')).length, 2100);
  assert.deepEqual(await shown('id', '--until', '1970-01-01'), []);
  assert.deepEqual((await server.admin(['audit', '--event', 'refused', '--limit', '2'])).split('\n'), [
    'AT                   EVENT       USER  CLIENT_ID  SERVICE  DETAIL',
    '1970-01-02 00:34:59  old.failed  -     -          -        a\\u{1b}2099',
    '1970-01-02 00:35:00  old.failed  -     -          -        a\\u{1b}2100',
  ]);
  for (const flags of [['--since', '2027-02-30'], ['--limit', '0']]) {
    const { status, stderr } = await server.command(['audit', ...flags]);
    assert.deepEqual([status, stderr.includes(flags[1])], [2, true]);
  }
});

test('audit --follow prints each new row that matches, and ends with its reader', async (t) => {
  const args = ['audit', '--data', server.data, '--follow', '--json', '--user', 'bob', '--limit', '1'];
  const follower = spawn(BINARY, args);
  t.after(() => follower.kill('SIGKILL'));
  const lines = createInterface({ input: follower.stdout })[Symbol.asyncIterator]();
  const next = async () => JSON.parse((await lines.next()).value).event;
  assert.equal(await next(), 'token.issued');
  await server.admin(['user', 'groups', 'alice', '--join', 'staff']);
  await server.admin(['user', 'disable', 'bob']);
  assert.equal(await next(), 'user.disabled');
  follower.stdout.destroy();
  assert.deepEqual(await once(follower, 'exit'), [0, null]);
});

test('the request log has a line for each request, and no text that the client chose', async () => {
  const secret = 'swordfish';
  const requests = [
    ['GET', `/invite?token=${secret}`, 'GET /invite 403 access_denied'],
    ['POST', `/notes/mcp?access_token=${secret}`, 'POST /notes/mcp 40'],
    ['GET', `/register/${secret}`, 'GET /register/* 401'],
    ['GET', `/invite%3Ftoken=${secret}`, 'GET /* 404 not_found'],
    ['GET', `/notes/mcp/${secret}/sse`, 'GET /notes/mcp/*/sse 404'],
    ['GET', '/.well-known/oauth-protected-resource/notes/mcp', 'GET /.well-known/oauth-protected-resource/notes/mcp 200'],
    ['PATCH', '/healthz', 'OTHER /healthz 405'],
  ];
  const headers = { authorization: `Bearer ${secret}`, cookie: `a=${secret}`, 'user-agent': secret };
  for (const [method, path, expected] of requests) {
    const logged = server.waitFor('stderr', /info: (.*) in [\d.]+ ms from 127\.0\.0\.1:?(.*)\n/, server.stderr.length);
    await (await fetch(server.url + path, { method, headers })).arrayBuffer();
    const line = (await logged).slice(1).join('');
    assert.ok(line.startsWith(expected), line);
  }
  assert.ok(!server.stderr.includes(secret));
});

test('a backup goes through a pipe into a restore, and leaves no draft', async () => {
  const copy = new Postern();
  const piped = await shell('postern backup - --data "$1" | postern restore - --data "$2"', copy.data);
  assert.equal(piped.status, 0, piped.stderr);
  assert.deepEqual(await copy.sql('SELECT * FROM users'), await server.sql('SELECT * FROM users'));
  assert.deepEqual(...[copy, server].map(({ data }) => readFileSync(join(data, 'mac.key'))));

  const cut = await shell('postern backup - --data "$1" | head -c 9000 | postern restore - --data "$2"', copy.data);
  assert.match(cut.stderr, /standard input is not a postern backup, or is cut short/);
  const full = await shell('postern backup - --data "$1" >/dev/full');
  assert.deepEqual([full.status, /cannot write the backup: No space/.test(full.stderr)], [1, true]);
  assert.deepEqual(readdirSync(server.data).filter((name) => name.startsWith('.')), []);
});
