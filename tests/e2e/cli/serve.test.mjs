// The command line, the data directory, and the life of the process.
import assert from 'node:assert/strict';
import { mkdirSync, readFileSync, readdirSync, statSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';

import { connect, PER_REQUEST } from '../support/clients/mcp.mjs';
import { packageProgram, PASSWORD, Postern, run, scratch, startPostern } from '../support/postern.mjs';

const FILES = [process.execPath, packageProgram('mcp-server-filesystem')];

async function started(t, options) {
  const server = await startPostern(options);
  t.after(() => server.stop());
  return server;
}

const listStatus = async (server, token) =>
  (await (await connect(server.urls[0], { token, version: PER_REQUEST })).request('tools/list'))
    .status;

test('serve prints where it listens, each service, and a setup link if need be', async (t) => {
  const server = await started(t, { users: {} });
  assert.match(server.stdout, /^listening on http:\/\/127\.0\.0\.1:[1-9]\d*\n/);
  assert.deepEqual(server.urls, [`${server.url}/mcp`]);
  assert.ok(server.setupLink.startsWith(`${server.url}/setup?`));
  await server.addUser('alice');
  await server.restart();
  assert.equal(server.setupLink, undefined);
});

test('the data directory is private and holds no password or token', async (t) => {
  const server = await started(t);
  const token = await server.token('alice', 'notes');
  assert.equal(statSync(server.data).mode & 0o777, 0o700);
  const names = readdirSync(server.data, { recursive: true });
  assert.ok(names.includes('postern.db') && names.includes('postern.db-wal'));
  for (const name of names) {
    const path = join(server.data, name);
    assert.equal(statSync(path).mode & 0o077, 0, name);
    if (statSync(path).isDirectory()) continue;
    assert.ok(![token, PASSWORD].some((secret) => readFileSync(path).includes(secret)), name);
  }
});

test('a second serve on one data directory, or on a port in use, fails and says so', async (t) => {
  const server = await started(t);
  const again = await server.command(['serve', '--listen', '127.0.0.1:0']);
  assert.equal(again.status, 1);
  assert.match(again.stderr, /already serving/);
  const taken = await run(['serve', '--data', scratch(), '--listen', new URL(server.url).host]);
  assert.equal(taken.status, 1);
  assert.match(taken.stderr, /cannot listen on .*in use/);
});

test('SIGTERM ends the server cleanly with a stream open, and tokens outlive it', async (t) => {
  const server = await started(t);
  const token = await server.token('alice', 'notes');
  const client = await connect(server.urls[0], { token });
  const stream = await client.get();
  assert.equal(stream.status, 200);
  await server.restart();
  assert.deepEqual(await stream.rest(), []);
  assert.equal(await listStatus(server, token), 200);
});

test('a token for one unnamed command does not open the next', async (t) => {
  const server = await started(t, { args: ['--', ...FILES, scratch()] });
  const [first, token] = [server.args, await server.token('alice', 'mcp')];
  assert.equal(await listStatus(server, token), 200);
  server.args = ['--', ...FILES, scratch()];
  await server.restart();
  assert.equal(await listStatus(server, token), 401);
  server.args = first;
  await server.restart();
  assert.equal(await listStatus(server, token), 200);
});

test('a named service keeps its tokens when its command changes', async (t) => {
  const server = await started(t, { args: ['--name', 'files', '--', ...FILES, scratch()] });
  const token = await server.token('alice', 'files');
  server.args = ['--name', 'files', '--', ...FILES, scratch()];
  await server.restart();
  assert.equal(await listStatus(server, token), 200);
});

test('a command with a relative path is another command in another directory', async (t) => {
  const [start, first, second] = [process.cwd(), scratch(), scratch()];
  t.after(() => process.chdir(start));
  for (const directory of [first, second]) mkdirSync(join(directory, 'docs'));
  const cases = { '.': 401, docs: 401, '--root=docs': 401, './${user}': 401, [scratch()]: 405 };
  for (const [argument, expected] of Object.entries(cases)) {
    process.chdir(first);
    const server = await started(t, { args: ['--', 'true', argument] });
    const token = await server.token('alice', 'mcp');
    // A good token gets as far as hearing that PUT is not a method here.
    const put = { method: 'PUT', headers: { authorization: `Bearer ${token}` } };
    await server.restart();
    assert.equal((await fetch(server.urls[0], put)).status, 405, argument);
    process.chdir(second);
    await server.restart();
    assert.equal((await fetch(server.urls[0], put)).status, expected, argument);
    await server.stop();
  }
});

test('a command is refused a directory that holds the data, however it is spelled', async () => {
  const home = scratch();
  mkdirSync(join(home, 'alice'));
  symlinkSync(home, join(home, 'link'));
  const check = (argument, ...flags) =>
    run(['check', '--data', join(home, 'alice/state/postern'), ...flags, '--', 'cat', argument], {
      env: { HOME: home },
      cwd: home,
    });
  const reaching = [home, '/', '.', '~', 'link', 'alice/../alice/', `--root=${home}`];
  reaching.push(`${home}:/data`, `file://${home}`, `${home}/\${user}`);
  for (const argument of reaching) {
    const { status, stderr } = await check(argument);
    assert.equal(status, 2, argument);
    assert.match(stderr, /holds the data directory .*--allow-data-access/);
  }
  const copies = ['format-3.backup', 'before-restore-a1b2c3/keys', '.restore-a1b2c3'];
  for (const file of ['postern.db', 'postern.db-wal', 'mac.key', 'keys', 'keys/1.pem', ...copies]) {
    const { status, stderr } = await check(`--db=alice/state/postern/${file}`);
    assert.equal(status, 2, file);
    assert.match(stderr, /part of the data directory/);
  }
  for (const argument of [`${home}/docs`, `${home}/ali`, '~/${user}/docs', 'https://a.example/']) {
    assert.equal((await check(argument)).status, 0, argument);
  }
  assert.equal((await check(home, '--allow-data-access')).status, 0);
});

test('wrong usage exits 2 and names the cause', async () => {
  const cases = [
    [['serv'], /did you mean "serve"/],
    [['user', 'ad', 'x'], /did you mean "user add"/],
    [['serve', '--lissen', 'x'], /did you mean --listen/],
    [['serve', '--listen'], /--listen needs a value/],
    [['serve', '--listen', 'nowhere'], /is not HOST:PORT/],
    [['serve', 'npx'], /a command goes after --/],
    [['check', '--listen', '0.0.0.0:8750'], /needs --public-url/],
    [['check', '--public-url', 'http://mcp.example.com'], /must be https/],
    [['check', '--public-url', 'https://mcp.example.com/mcp'], /bare origin/],
    [['check', '--allow', 'Alice'], /lower-case/],
    [['check', '--upstream', 'localhost:9000'], /--upstream takes a URL/],
    [['check', '--', 'no-such-command'], /"no-such-command" is not in PATH \(.+\)/],
    [['user', 'add'], /NAME is missing/],
    [['user', 'add', '../x', '--password-stdin'], /cannot be a user's name/],
    [['user', 'add', 'bob', '--password-stdin'], /at least 8 characters/],
    [['user', 'add', 'bob'], /--password-stdin/],
    [['token', 'create', '--user', 'bob'], /--service is missing/],
  ];
  const env = { POSTERN_DATA: scratch() };
  for (const [args, expected] of cases) {
    const { status, stdout, stderr } = await run(args, { env });
    assert.deepEqual([status, stdout], [2, ''], args.join(' '));
    assert.match(stderr, expected);
  }
});

test('every command explains itself with an example', async () => {
  const names = [...(await run(['--help'])).stdout.matchAll(/^ {2}([a-z]+(?: [a-z]+)?) +[A-Z]/gm)];
  assert.ok(names.length >= 9);
  for (const [, name] of names) {
    const { status, stdout } = await run([...name.split(' '), '--help']);
    assert.equal(status, 0, name);
    assert.match(stdout, new RegExp(`^Usage: postern ${name}.*--data.*Examples:`, 's'));
  }
});

test('a flag beats its variable, which beats the file', async () => {
  const server = new Postern({ config: { publicUrl: 'https://file.example' } });
  const env = { POSTERN_PUBLIC_URL: 'https://variable.example' };
  const check = ['check', '--config', server.configFile];
  assert.equal(await server.admin(check), 'notes: https://file.example/mcp');
  assert.equal(await server.admin(check, { env }), 'notes: https://variable.example/mcp');
  assert.equal(
    await server.admin([...check, '--public-url=HTTPS://Flag.example:443/'], { env }),
    'notes: https://flag.example/mcp',
  );
});

test('token create prints the token alone, defaults to read, and checks its flags', async (t) => {
  const server = await started(t);
  await server.stop();
  const create = (...flags) => server.command(['token', 'create', '--user', 'alice', ...flags]);
  assert.match((await create('--service', 'notes', '--expires', '2h')).stdout, /^postern_pat_\S{43}\n$/);
  assert.deepEqual(
    await server.sql('SELECT kind, scope, unixepoch(expires_at) - unixepoch(issued_at) s FROM tokens'),
    [{ kind: 'personal', scope: 'notes:read', s: 7200 }],
  );
  assert.match((await create('--service', 'files')).stderr, /the services are: notes/);
  assert.match((await create('--service', 'notes', '--scope', 'write')).stderr, /notes:write/);
  assert.equal((await create('--service', 'notes', '--expires', '90')).status, 2);
});

test("a removed user's name is never given out again", async () => {
  const server = new Postern();
  await server.addUser('bob');
  await server.sql("DELETE FROM users WHERE name = 'bob'");
  const again = await server.command(['user', 'add', 'bob', '--password-stdin'], { input: PASSWORD });
  assert.equal(again.status, 1);
  assert.match(again.stderr, /never reused/);
});

test('commands that race to create a data directory all succeed', async () => {
  const server = new Postern();
  await Promise.all(['a', 'b', 'c', 'd'].map((name) => server.addUser(name)));
  assert.deepEqual(await server.sql('SELECT count(*) n FROM users'), [{ n: 4 }]);
});

test('a newer or foreign database is refused and left as it was', async () => {
  const newer = new Postern();
  await newer.addUser('alice');
  await newer.sql('PRAGMA user_version = 9999');
  const foreign = new Postern({ data: scratch() });
  await foreign.sql('CREATE TABLE other (x)');
  for (const [server, expected] of [[newer, /newer postern/], [foreign, /not a postern database/]]) {
    const before = readFileSync(join(server.data, 'postern.db'));
    const { status, stderr } = await server.command(['serve', '--listen', '127.0.0.1:0']);
    assert.equal(status, 1);
    assert.match(stderr, expected);
    assert.ok(readFileSync(join(server.data, 'postern.db')).equals(before));
  }
});
