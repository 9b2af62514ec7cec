// The sandbox as an administrator meets it: its setting, its reports and the users' homes.
import assert from 'node:assert/strict';
import { chownSync, existsSync } from 'node:fs';
import { test } from 'node:test';

import { signIn } from '../support/clients/console.mjs';
import { BINARY } from '../support/postern.mjs';
import { eventually } from '../support/process.mjs';
import { IS_ROOT, python, Site } from './site.mjs';

const one = (entry, top) => ({ sandbox: true, ...top, mcpServers: { s: { ...python(), ...entry } } });

test('check lists what a sandbox holds', async (t) => {
  const site = new Site(t);
  site.shell('mkdir files book out');
  const sandbox = { read: ['../book'], write: ['~/out'], network: false };
  const entry = { ...python(site.path('files/${user}'), `--book=${site.path('book')}`, 'postgres://db/${user}'), sandbox };
  const { status, stdout, stderr } = await site.inspect('check', one(entry));
  assert.equal(status, 0, stderr);
  const lines = stdout.replaceAll(site.folder, '').split('\n').map((line) => line.trim().replace(/ +/, ' '));
  const writable = lines.filter((line) => line.startsWith('write'));
  assert.deepEqual(writable, ['write /out', 'write /files/${user}', 'write its own HOME and TMPDIR']);
  assert.ok(lines.includes('read /book') && lines.includes('network none'), stdout);
});

test('a path that would expose a secret, and a slip in the setting, are refused', async (t) => {
  const site = new Site(t);
  site.write('project/.env', 'A=b');
  site.shell('ln -s state shortcut');
  const metrics = { tokenFile: site.write('monitoring/token', 'a-token-for-the-scraper') };
  for (const [config, reason] of [
    [one(python(site.path('state'))), /in "args" would expose the data directory .* narrower/],
    [one({ ...python(site.path('shortcut')), allowDataAccess: true }), /would expose the data directory/],
    [one(python(site.path('${user}'))), /\$\{user\} in "args" would expose/],
    [one({ sandbox: { read: [site.path('state/data/homes')] } }), /in "read" would expose the data directory/],
    [one({ sandbox: { write: ['.'] } }), /in "write" would expose the configuration/],
    [one({ cwd: '../project', envFile: '../project/.env' }), /in "cwd" would expose .*\.env/],
    [one(python(site.path('monitoring')), { metrics }), /would expose .*monitoring\/token/],
    [one({}, { sandbox: { read: ['/'] } }), /would expose/],
    [one({}, { sandbox: { network: false, raed: [] } }), /did you mean "read"/],
    [one({ sandbox: 'yes' }), /is true, false, or an object/],
    [one({ isolation: 'shared' }, { sandbox: { write: ['/srv/${user}'] } }), /is shared/],
    [{ mcpServers: { s: { url: 'http://127.0.0.1:1/', sandbox: true } } }, /goes with "command"/],
  ]) {
    const { status, stderr } = await site.inspect('check', config);
    assert.match(stderr, reason);
    assert.equal(status, 2);
  }
});

test("a client's sandbox stays a warning, and --sandbox sets the default", async (t) => {
  const site = new Site(t);
  const config = one({}, { sandbox: { enabled: true, network: { allowedDomains: [] } } });
  const plain = await site.inspect('check', config);
  assert.match(plain.stderr, /"sandbox" is ignored/);
  assert.deepEqual([plain.status, /sandbox:/.test(plain.stdout)], [0, false]);
  assert.match((await site.inspect('check', config, '--sandbox')).stdout, /sandbox:/);
  assert.doesNotMatch((await site.inspect('check', one({ sandbox: false }), '--sandbox')).stdout, /sandbox:/);
});

test('a package is readable without the configuration that lies in it', async (t) => {
  const site = new Site(t);
  const files = [site.write('etc/package.json', '{}'), site.write('etc/lib/part.py', ''), site.configFile];
  await site.serve({ s: python(site.write('etc/main.py', '')) });
  const bob = await site.interpreter('bob', 's');
  assert.deepEqual(await Promise.all(files.map((file) => bob(`open('${file}')`))), ['ok', 'ok', 'EACCES']);
});

test('without Landlock a sandboxed service does not start', async (t) => {
  const site = new Site(t, 0);
  await site.serve({ s: { command: 'touch', args: ['started'], cwd: site.write('work/file', '').slice(0, -5) } });
  await site.waitFor('stderr', /"s" is stopped: its sandbox needs Landlock.*Use Linux 5\.19/);
  await assert.rejects(site.caller('bob', 's'));
  assert.ok(!existsSync(site.path('work/started')));
  assert.equal((await site.inspect('check', one())).status, 2);
});

test('check, doctor and /admin mark what is unconfined, and explain a failure', async (t) => {
  const site = new Site(t, 2);
  await site.serve({
    open: { ...python(), sandbox: false },
    own: { ...python(), sandbox: false, allow: ['alice'] },
    denied: { command: 'sh', args: ['-c', `cat ${site.write('elsewhere', '')}`] },
  });
  await site.waitFor('stderr', /denied: the server failed/);
  const config = ['--config', site.configFile];
  assert.deepEqual((await site.admin(['check', ...config])).match(/\w+(?=: http.*\n +unconfined)/g), ['open']);
  for (const args of [[], config]) {
    const { stdout } = await site.command(['doctor', ...args]);
    assert.deepEqual(stdout.match(/\w+(?=: unconfined)/g), ['open']);
    assert.match(stdout, /Landlock ABI 2\n.*open:[^]*closed from Linux 6\.12/);
    assert.match(stdout, /denied: .*it is sandboxed.*"read" or "write"/);
  }
  const { text } = await (await signIn(site, 'alice')).get('/admin');
  assert.equal(text.match(/Unconfined/g).length, 1);
  assert.match(text, /it is sandboxed/);
});

test('a home outlasts a restart, and goes with its user by any route', async (t) => {
  const site = new Site(t);
  const kept = site.write('kept/file', 'text');
  await site.serve({ s: python() });
  await site.addUser('carol');
  const litter = `
os.symlink('${site.path('kept')}', 'link'); open('note', 'w').write('mine'); result = os.getcwd()
for _ in range(200): os.mkdir('d'); os.chdir('d')
os.chdir(result); os.chmod('d/d', 0); os.chmod('d', 0)`;
  const homes = {};
  for (const user of ['alice', 'bob', 'carol']) homes[user] = await (await site.interpreter(user, 's'))(litter);
  await site.restart();
  assert.equal(await (await site.interpreter('bob', 's'))(`result = open('note').read()`), 'mine');

  await site.admin(['user', 'remove', 'carol']);
  assert.deepEqual(Object.values(homes).map(existsSync), [true, true, false]);
  await (await signIn(site, 'alice')).post('/admin/user', { name: 'bob', change: 'remove', confirm: 'bob' });
  await site.sql("DELETE FROM users WHERE name = 'alice'");
  await eventually(() => !existsSync(homes.bob) && !existsSync(homes.alice));
  assert.ok(existsSync(kept));
});

test('a child of root has no capability', { skip: !IS_ROOT }, async (t) => {
  const site = new Site(t);
  site.binary = BINARY;
  chownSync(site.folder, 0, 0);
  await site.serve({ s: python() });
  const bob = await site.interpreter('bob', 's');
  assert.match(await bob(`result = open('/proc/self/status').read()`), /CapPrm:\s0+\n/);
  assert.equal(await bob(`open('${site.data}/mac.key')`), 'EACCES');
  assert.equal(await bob(`os.utime('${site.configFile}')`), 'EPERM');
});
