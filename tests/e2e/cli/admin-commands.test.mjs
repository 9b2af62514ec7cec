// The commands on users, tokens and grants.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { after, before, test } from 'node:test';

import { auditLines, signIn } from '../support/clients/console.mjs';
import { Browser, obtainTokens, registerClient } from '../support/clients/login.mjs';
import { assertRefused, gateStatus, refresh } from '../support/clients/oauth.mjs';
import { BINARY, PASSWORD, Postern, run, startPostern } from '../support/postern.mjs';

let server, alice, notes, team;

before(async () => {
  const mcpServers = {
    notes: { builtin: 'notes', toolScopes: { notes_delete: 'notes:purge' } },
    team: { builtin: 'notes', allow: ['@staff'], scopeAllow: { 'team:write': ['@editors'] } },
  };
  server = await startPostern({ config: { mcpServers } });
  [notes, team] = server.urls;
  alice = await signIn(server, 'alice');
});
after(() => server.stop());

const words = (line) => line.split(' ');
const admin = (line, options) => server.admin(words(line), options);
const list = async (line) => JSON.parse(await admin(`${line} --json`));
const userNamed = async (name) => (await list('user list')).find((user) => user.name === name);

async function canSignIn(user, password) {
  const page = await new Browser({ user, password }).visit(`${server.url}/`);
  return !page.asksPassword;
}

test('disable, enable and remove hold from the next request, and are audited', async () => {
  await server.addUser('bob');
  const token = await server.token('bob', 'notes');
  for (const [command, status] of [
    ['disable', 401],
    ['disable', 401],
    ['enable', 200],
    ['remove', 401],
  ]) {
    assert.equal(await admin(`user ${command} bob`), '');
    assert.equal(await gateStatus(server, token, notes), status, command);
  }
  assert.equal(await userNamed('bob'), undefined);
  assert.deepEqual(
    await auditLines(server, "user = 'bob' AND event GLOB 'user.*' AND event != 'user.added'"),
    ['disabled', 'enabled', 'removed'].map((what) => `user.${what} on the command line`),
  );
  const again = await server.command(words('user invite bob'));
  assert.match(again.stderr, /names are never reused/);
});

test('passwd replaces the password and signs every browser out', async () => {
  await server.addUser('carol');
  const browser = await signIn(server, 'carol');
  await admin('user passwd carol --password-stdin', { input: '\uFEFFanother good password\r\n' });
  assert.equal((await browser.get('/account')).url.pathname, '/login');
  assert.equal(await canSignIn('carol', PASSWORD), false);
  assert.equal(await canSignIn('carol', 'another good password'), true);
});

test('groups decide who gets in, from the next request', async () => {
  await admin('user add dave --group @staff --group ops,staff --password-stdin', {
    input: PASSWORD,
  });
  const token = await server.token('dave', 'team', 'team:read');
  assert.equal(await admin('user groups dave'), 'staff\nops');
  assert.equal(await gateStatus(server, token, team), 200);
  assert.equal(await admin('user groups dave --leave staff --join qa'), 'ops\nqa');
  assert.equal(await gateStatus(server, token, team), 401);
  assert.deepEqual((await userNamed('dave')).groups, ['ops', 'qa']);
  assert.deepEqual(await auditLines(server, "event = 'user.groups_changed'"), [
    'user.groups_changed now in ops qa, on the command line',
  ]);
});

test('promote and demote hold at once, and losing the last admin is warned of', async () => {
  const { stderr } = await server.command(words('user demote alice'));
  assert.match(stderr, /no admin is left/);
  assert.equal((await alice.get('/admin')).status, 403);
  assert.deepEqual(await server.command(words('user promote alice')), {
    status: 0,
    stdout: '',
    stderr: '',
  });
  assert.equal((await alice.get('/admin')).status, 200);
});

test('invite prints a link that creates the account', async () => {
  const browser = new Browser();
  const form = await browser.open(await admin('user invite erin --admin --group staff'));
  assert.match((await browser.submit(form, { password: PASSWORD })).text, /Signed in as erin/);
  const { admin: isAdmin, groups } = await userNamed('erin');
  assert.deepEqual([isAdmin, groups], [true, ['staff']]);
});

test('token create warns of what the policy would refuse, and only of that', async () => {
  await admin('user add fay --group staff --password-stdin', { input: PASSWORD });
  for (const [user, scope, warning] of [
    ['fay', 'notes:write', /^$/],
    ['fay', 'notes:purge', /fay may not hold notes:purge/],
    ['alice', 'notes:purge', /^$/],
    ['fay', 'team:read', /^$/],
    ['fay', 'team:write', /fay may not hold team:write/],
    ['alice', 'team:read', /alice may not use "team"/],
  ]) {
    const line = `token create --user ${user} --service ${scope.split(':')[0]} --scope ${scope}`;
    const { status, stdout, stderr } = await server.command(words(line));
    assert.equal(status, 0);
    assert.match(stdout, /^postern_pat_[\w-]{43}\n$/);
    assert.match(stderr, warning, line);
  }
});

test('token list agrees with the view, shows no token, and revoke ends the grant', async () => {
  const personal = await admin('token create --user alice --service notes --label backup');
  const tokens = await obtainTokens(server, { browser: alice });
  const listed = await list('token list');
  const viewed = await server.sql('SELECT * FROM tokens ORDER BY id DESC');
  assert.deepEqual(
    listed,
    viewed.map((row, index) => ({ ...row, label: listed[index].label })),
  );
  assert.ok(!(await admin('token list')).includes(personal.slice(-20)));

  const own = await list(`token list --client ${tokens.client.client_id}`);
  assert.deepEqual(
    own.map(({ kind }) => kind),
    ['refresh', 'access'],
  );
  await admin(`token revoke ${own[1].id}`);
  assertRefused(await refresh(server, tokens), 400, 'invalid_grant');
  assert.equal(await gateStatus(server, personal, notes), 200);
  await admin(`token revoke ${listed.find(({ label }) => label === 'backup').id}`);
  assert.equal(await gateStatus(server, personal, notes), 401);
});

test('grant list filters, and grant revoke ends one grant', async () => {
  const tokens = await obtainTokens(server, { browser: alice });
  const filter = `--user alice --service notes --client ${tokens.client.client_id}`;
  const [grant, ...others] = await list(`grant list ${filter}`);
  assert.deepEqual(
    [grant.name, grant.scope, grant.last_used_at, others],
    ['Test client', 'notes:read', null, []],
  );
  assert.deepEqual(await list(`grant list ${filter.replace('notes', 'team')}`), []);
  await admin(`grant revoke ${grant.id}`);
  assert.equal(await gateStatus(server, tokens.access_token, notes), 401);
  assert.deepEqual(await auditLines(server, `detail GLOB 'grant ${grant.id}: on*'`), [
    `grant.revoked grant ${grant.id}: on the command line`,
  ]);
});

test('tables are aligned, and a client’s name stays text in a terminal', async () => {
  const names = ['<script>alert(1)</script>', '日本語', 'cafe\u0301'];
  for (const name of names) {
    const client = await registerClient(server, { client_name: name });
    await obtainTokens(server, { browser: alice, client });
  }
  await registerClient(server, { client_name: '\u001b]0;title\u0007\u202eevil\nrow' });
  const table = await admin('client list');
  const [heading, ...rows] = table.split('\n');
  const width = (text) => text.replace(/\p{M}/gu, '').replace(/\p{sc=Han}/gu, '..').length;
  for (const row of rows)
    assert.equal(width(row.split('dynamic')[0]), heading.indexOf('KIND'), row);

  const grants = await admin('grant list');
  for (const name of names) assert.ok(table.includes(name) && grants.includes(name), name);
  const shell = JSON.stringify(
    await server.sql('SELECT name FROM clients UNION SELECT detail FROM audit'),
  );
  assert.doesNotMatch(shell, /\\u001b|\\n|\u202e/);
  // Even a name that came past registration's own check.
  await server.sql("UPDATE client_record SET name = char(27) || '[2J' || char(10, 8238, 155)");
  for (const line of ['client list', 'grant list', 'client list --json', 'grant list --json']) {
    assert.doesNotMatch(await admin(line), /[^\n\P{C}]/u, line);
  }
});

test('a mistake gets its cause and the right exit status', async () => {
  for (const [line, expected, message] of [
    ...words('passwd groups promote demote disable enable remove').map((command) => [
      `user ${command} nobody`,
      1,
      /there is no user "nobody"/,
    ]),
    ['user groups alice --join Bad!', 2, /"Bad!" cannot be a group's name/],
    ['user invite ../x', 2, /cannot be a user's name/],
    ['user passwd alice', 2, /no terminal/],
    ['token revoke 999999', 1, /there is no token 999999/],
    ['grant revoke 999999', 1, /there is no grant 999999/],
    ['token revoke postern_pat_secret', 2, /^(?!.*secret).*ID is the number/],
    [`token create --user alice --service notes --label ${'x'.repeat(61)}`, 2, /at most 60/],
  ]) {
    const { status, stdout, stderr } = await server.command(words(line));
    assert.deepEqual([status, stdout], [expected, ''], line);
    assert.match(stderr, message);
  }
  const neverServed = new Postern();
  await neverServed.admin(words('client add app'));
  const { stderr } = await neverServed.command(words('user invite zoe'));
  assert.match(stderr, /no public URL is known/);
});

test('a mistyped --data is an error, not an empty list or a new database', async () => {
  const mistyped = new Postern();
  for (const line of ['grant list', 'key rotate --now', 'user disable alice', 'client remove a']) {
    const { status, stdout, stderr } = await mistyped.command(words(line));
    assert.deepEqual([status, stdout, existsSync(mistyped.data)], [1, '', false], line);
    assert.match(stderr, /is --data right/);
  }
});

test('--help says which options repeat, and how to see the version', async () => {
  assert.match((await run(['serve', '--help'])).stdout, /^ {2}--allow WHO .* \(repeatable\)$/m);
  assert.match((await run(['--help'])).stdout, /postern --version/);
});

test('help COMMAND is COMMAND --help', async () => {
  for (const command of [['serve'], ['user'], ['user', 'add']]) {
    assert.deepEqual(await run(['help', ...command]), await run([...command, '--help']));
  }
});

test('each of these commands shows an example in its --help', async () => {
  const commands = (await run(['--help'])).stdout.match(/(?<=^ {2})(user|token|grant) \w+/gm);
  assert.equal(commands.length, 16);
  for (const command of commands) {
    const { stdout } = await run([...words(command), '--help']);
    assert.ok(stdout.includes(`Examples:\n  postern ${command}`), command);
  }
});

/** Types an answer at each prompt of `user passwd`, on a real terminal. Returns what it showed. */
async function onTerminal(t, answers) {
  const line = 'trap : INT; "$BINARY" user passwd carol --data "$DATA"; echo "status $?"; stty -a';
  const env = { ...process.env, SHELL: '/bin/sh', BINARY, DATA: server.data };
  const terminal = spawn('script', ['--quiet', '--command', line, '/dev/null'], { env });
  t.after(() => terminal.kill());
  let [screen, answered] = ['', 0];
  terminal.stdout.setEncoding('utf8').on('data', (text) => {
    screen += text;
    const prompts = screen.match(/(Password|Once more): /g)?.length ?? 0;
    if (prompts > answered) terminal.stdin.write(answers[answered++]);
  });
  await once(terminal, 'close');
  assert.match(screen, / echo /, 'the echo is back on');
  assert.doesNotMatch(screen, /unseen/);
  return screen;
}

test('on a terminal the password is asked for twice, and never echoed', async (t) => {
  assert.match(await onTerminal(t, ['unseen words\n', 'unseen worse\n']), /differ\s+status 1/);
  assert.equal(await canSignIn('carol', 'unseen words'), false);
  assert.match(await onTerminal(t, ['unseen words\n', 'unseen words\n']), /status 0/);
  assert.equal(await canSignIn('carol', 'unseen words'), true);
});

test('Ctrl-C at the prompt gives the terminal its echo back', async (t) => {
  assert.match(await onTerminal(t, ['unseen\u0003']), /no password was read\s+status 1/);
});
