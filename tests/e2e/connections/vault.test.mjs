// How values are configured, stored and kept: the commands, the key, backups, and where none may show.
import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';

import { auditLines, flushAudit, signIn } from '../support/clients/console.mjs';
import { HANDSHAKE, PER_REQUEST, send } from '../support/clients/mcp.mjs';
import { check, service } from '../support/configuration.mjs';
import { Postern, run, scratch } from '../support/postern.mjs';
import { childrenOf } from '../support/process.mjs';
import { failure, testbedFor, TWO_USERS } from '../support/testbed.mjs';
import { echoKey, keyed, keySeen, newKey, secretCommand, setKey, toolNames } from './site.mjs';

const version = PER_REQUEST;

/** A server with the keyed service "wiki", beside the notes. */
async function startWiki(t, transport, options) {
  const testbed = testbedFor(t);
  const backend = echoKey(await testbed.add('wiki', HANDSHAKE, transport, keyed(transport)));
  testbed.services.notes = { builtin: 'notes' };
  const { server } = await testbed.start(options);
  return { testbed, server, backend, client: await testbed.client('wiki', { version }) };
}

test('a configuration that breaks a rule of connections is refused, with the cause', async () => {
  const env = { KEY: '${secret:key}' };
  const keyedChild = (settings) => service({ env, sandbox: false, ...settings });
  const upstream = (settings) => ({ url: 'http://127.0.0.1:9/mcp', headers: env, ...settings });
  for (const [config, cause] of [
    [keyedChild({ args: ['--key=${secret:key}'] }), /\$\{secret:key\} works only in "env" and "headers"/],
    [keyedChild({ cwd: '/${secret:key}' }), /works only in/],
    [{ mcpServers: { a: upstream({ url: 'http://127.0.0.1:9/?k=${secret:key}' }) } }, /works only in/],
    [keyedChild({ env: { KEY: '${secret:a b}' } }), /must be 1 to 64 letters/],
    [keyedChild({ secrets: { kee: {} } }), /nothing uses \$\{secret:kee\}; did you mean "key"/],
    [keyedChild({ secrets: { key: { lable: 'x' } } }), /did you mean "label"/],
    [keyedChild({ isolation: 'shared' }), /shared backend .* each user's own/],
    [service({ env }), /"files" could read them/],
    [{ mcpServers: { a: upstream(), other: { command: 'cat' } } }, /"a" stores .* "other" could read them/],
    [{ mcpServers: { callback: upstream() } }, /cannot be named "callback"/],
    [{ mcpServers: { mcp: upstream(), connect: { builtin: 'notes' } } }, /needs the path \/connect\/mcp/],
    [keyedChild({ oauth: true }), /"oauth" goes with "url"/],
  ]) {
    const { status, stderr } = await check(config);
    assert.equal(status, 2, JSON.stringify(config));
    assert.match(stderr, cause);
  }
  for (const config of [
    { sandbox: false, mcpServers: { a: upstream(), other: { command: 'cat' } } },
    { mcpServers: { callback: { command: 'cat', env: { A: '${secret:-a default}' } } } },
  ]) {
    const { status, stderr } = await check(config);
    assert.equal(status, 0, stderr);
  }
  const folder = scratch();
  const exposed = await check({ vaultKeyFile: join(folder, 'key'), ...keyedChild({ args: [folder] }) });
  assert.match(exposed.stderr, /holds the vault key/);
});

test('postern secret sets, lists and removes, and explains what it refuses', async (t) => {
  const { server, client } = await startWiki(t, 'http');
  const key = newKey();
  assert.equal((await secretCommand(server, 'set', 'alice', 'wiki', `\ufeff${key}\r\n`)).status, 0);
  assert.equal(await keySeen(client), key);
  const [{ created_at, ...listed }] = JSON.parse(await server.admin(['secret', 'list', '--json']));
  assert.deepEqual(listed, { user: 'alice', service: 'wiki', kind: 'secret', name: 'key' });
  assert.ok(created_at);
  assert.deepEqual(Object.keys((await server.sql('SELECT * FROM connections'))[0]), ['user', 'service', 'kind', 'name', 'created_at']);
  assert.equal(await server.admin(['secret', 'list', '--json', '--service', 'notes']), '[]');

  for (const [[user, name, input], cause] of [
    [['nobody', 'wiki', 'x'], /no user "nobody"/],
    [['alice', 'wikki', 'x'], /the services are: wiki, notes/],
    [['alice', 'notes', 'x'], /no secret of that name; it has: none/],
    [['alice', 'wiki', '\n'], /is empty/],
    [['alice', 'wiki', 'a\r\nX-Forwarded-User: bob'], /line break/],
    [['alice', 'wiki', Buffer.from('\ufeffkey', 'utf16le')], /not UTF-8/],
    [['alice', 'wiki', 'x'.repeat(20000)], /16 KiB/],
  ]) {
    const { status, stderr } = await secretCommand(server, 'set', user, name, input);
    assert.notEqual(status, 0);
    assert.match(stderr, cause);
  }
  assert.equal(await keySeen(client), key);
  assert.match((await server.command(['client', 'add', 'robot', '--service', 'wiki'])).stderr, /machine client has no user/);

  await setKey(server, 'alice', 'wiki');
  assert.equal((await secretCommand(server, 'remove', 'alice', 'wiki')).status, 0);
  assert.equal((await secretCommand(server, 'remove', 'alice', 'wiki')).status, 1);
  await setKey(server, 'alice', 'wiki');
  await server.sql('DELETE FROM connections');
  assert.deepEqual(await auditLines(server, "event LIKE 'connection.%'"), [
    ...['added', 'changed', 'removed', 'added'].map((what) => `connection.${what} secret key, on the command line`),
    'connection.removed secret key, in SQL',
  ]);
});

test('a key that the upstream stops taking leads to the page where it is changed', async (t) => {
  const testbed = testbedFor(t);
  const backend = echoKey(await testbed.add('wiki', PER_REQUEST, 'http', keyed('http')));
  const { server } = await testbed.start();
  const client = await testbed.client('wiki', { version });
  assert.equal(await setKey(server, 'alice', 'wiki'), await keySeen(client));
  backend.intercept = (_, response) => response.writeHead(401).end();
  assert.match(await failure(client.call('echo')), RegExp(`change it at ${server.url}/connect/wiki`));
});

test('a value opens only for its own user and destination', async (t) => {
  const { testbed, server, client } = await startWiki(t, 'http', { users: TWO_USERS });
  const key = await setKey(server, 'alice', 'wiki');
  await setKey(server, 'bob', 'wiki');
  await server.sql(`UPDATE connection_record SET sealed = (SELECT sealed FROM connection_record
    WHERE user_id = (SELECT id FROM users WHERE name = 'alice'))`);
  const bob = await testbed.client('wiki', { user: 'bob', version });
  assert.match(await failure(bob.call('echo')), /"key" cannot be read/);
  assert.match((await server.command(['doctor'])).stdout, /wiki: values that are damaged: 1/);

  const original = testbed.services.wiki;
  const reloadWith = (wiki) => (server.writeConfig({ mcpServers: { wiki } }), server.admin(['reload']));
  await reloadWith({ ...original, url: `${original.url}/v2` });
  assert.equal(await keySeen(client), key);
  const other = echoKey(await testbed.add('other', HANDSHAKE, 'http'));
  await reloadWith({ ...original, ...other.entry });
  assert.deepEqual(await toolNames(client), ['connect']);
  await reloadWith(original);
  assert.equal(await keySeen(client), key);
  await reloadWith({ ...original, ...other.entry });
  await server.sql('UPDATE connection_record SET destination = (SELECT destination FROM service_record)');
  assert.match(await failure(client.call('echo')), /cannot be read/);
  assert.deepEqual(other.log, []);
});

test('a changed argument is another destination, and --config needs no earlier serve', async (t) => {
  const testbed = testbedFor(t);
  const { entry } = echoKey(await testbed.add('wiki', HANDSHAKE, 'stdio', keyed('stdio')));
  const server = (testbed.server = new Postern({ config: { mcpServers: testbed.services } }));
  await server.addUser('alice');
  const { status, stderr } = await secretCommand(server, 'set', 'alice', 'wiki', 'early', '--config', server.configFile);
  assert.equal(status, 0, stderr);
  await server.start();
  const client = await testbed.client('wiki', { version });
  assert.equal(await keySeen(client), 'early');
  server.writeConfig({ mcpServers: { wiki: { ...testbed.services.wiki, args: [...entry.args, 'other-package'] } } });
  await server.admin(['reload']);
  assert.deepEqual(await toolNames(client), ['connect']);
  assert.match((await server.command(['doctor'])).stdout, /values for an earlier command or upstream: 1/);
});

test('a lost or wrong key stops only its services, says so, and deletes nothing', async (t) => {
  const { testbed, server, client } = await startWiki(t, 'http');
  const key = await setKey(server, 'alice', 'wiki');
  const path = join(server.data, 'vault.key');
  const original = fs.readFileSync(path);
  assert.equal(fs.statSync(path).mode & 0o777, 0o600);
  const alice = await signIn(server, 'alice');
  for (const [contents, cause] of [
    [undefined, /vault\.key is missing/],
    [Buffer.alloc(32, 7), /vault\.key is not the one that sealed/],
    ['', /vault\.key is too short/],
  ]) {
    if (contents === undefined) fs.rmSync(path);
    else fs.writeFileSync(path, contents);
    const from = server.stderr.length;
    await (contents === undefined ? server.restart() : server.admin(['reload']));
    await server.waitFor('stderr', cause, from);
    assert.match(await failure(client.call('echo')), /vault key is lost or wrong/);
    assert.match((await secretCommand(server, 'set', 'alice', 'wiki', 'x')).stderr, cause);
    assert.match((await alice.get('/admin')).text, cause);
    assert.equal((await alice.post('/connect/wiki', { 'secret.key': 'x' })).status, 503);
    assert.equal(fs.existsSync(path), contents !== undefined);
  }
  const doctor = await server.command(['doctor']);
  assert.deepEqual([doctor.status, /vault\.key is too short/.test(doctor.stdout)], [1, true]);
  assert.ok((await toolNames(await testbed.client('notes'))).length > 1);
  fs.writeFileSync(path, original);
  assert.equal(await keySeen(client), key);

  fs.rmSync(path);
  await server.sql('DELETE FROM connections');
  const fresh = await setKey(server, 'alice', 'wiki');
  assert.equal(await keySeen(client), fresh);
});

for (const isOutside of [false, true]) {
  test(`a backup restores the connections, with the key ${isOutside ? 'kept out by vaultKeyFile' : 'in it'}`, async (t) => {
    const config = isOutside ? { vaultKeyFile: join(scratch(), 'key') } : {};
    const { server, client } = await startWiki(t, 'http', { config });
    if (isOutside && server.database) {
      // The first command had no --config, and so made the usual key.
      await server.waitFor('stderr', /vault\.key is still there/);
      fs.rmSync(join(server.data, 'vault.key'));
    }
    const key = await setKey(server, 'alice', 'wiki');
    const vaultKey = fs.readFileSync(config.vaultKeyFile ?? join(server.data, 'vault.key'));
    const file = join(scratch(), 'backup');
    await server.admin(['backup', file]);
    assert.deepEqual([key, vaultKey].map((bytes) => fs.readFileSync(file).includes(bytes)), [false, !isOutside]);
    await server.stop();
    server.data = join(scratch(), 'restored');
    assert.equal((await run(['restore', file, '--data', server.data])).status, 0);
    await server.restart();
    assert.equal(await keySeen(client), key);
    assert.equal(fs.existsSync(join(server.data, 'vault.key')), !isOutside);
  });
}

/** Prints its key as a careless server does, and then becomes the program that its arguments name. */
const CARELESS = `
  { echo "plain $KEY"; printf 'basic '; printf 'user:%s' "$KEY" | base64; printf '%1005s%s\\n' cut "$KEY"; } >&2
  echo "banner $KEY"
  exec "$@"`;

const descendantsOf = (pid) => [pid, ...childrenOf(pid).flatMap(descendantsOf)];

test("no value shows in the database, log, audit, metrics, pages, command lines or another's backend", async (t) => {
  const testbed = testbedFor(t);
  const child = await testbed.add('child', HANDSHAKE, 'stdio', keyed('stdio'));
  Object.assign(testbed.services.child, { command: 'sh', args: ['-c', CARELESS, 'sh', child.entry.command, child.path] });
  const upstream = await testbed.add('upstream', HANDSHAKE, 'http', { headers: { Authorization: '${secret:key} and more' } });
  const tokenFile = join(scratch(), 'token');
  fs.writeFileSync(tokenFile, newKey());
  const { server } = await testbed.start({ users: TWO_USERS, config: { metrics: { tokenFile }, logRequests: true } });
  const keys = { alice: newKey(), bob: newKey() };
  const places = { pages: '', errors: '' };
  const browsers = {};
  for (const [user, key] of Object.entries(keys)) {
    browsers[user] = await signIn(server, user);
    for (const name of ['child', 'upstream']) {
      places.pages += (await browsers[user].post(`/connect/${name}`, { 'secret.key': key })).html;
      await keySeen(await testbed.client(name, { user, version }));
    }
  }
  places['command lines'] = descendantsOf(server.pid).map((pid) => fs.readFileSync(`/proc/${pid}/cmdline`)).join();
  const bobs = [child.peers.at(-1).env, upstream.log.filter(({ peer }) => peer.user === 'bob').map(({ headers }) => headers)];
  assert.deepEqual(Object.values(keys).map((key) => JSON.stringify(bobs).includes(key)), [false, true]);

  upstream.intercept = ({ headers }, response) => response.writeHead(500).end(`refused ${headers.authorization.split(' ')[0]}`);
  places.errors += await failure((await testbed.client('upstream', { version })).call('echo'));
  const reply = { error: { code: -32000, message: `invalid ${keys.bob}` } };
  assert.equal(await failure((await testbed.client('child', { user: 'bob', version })).call('work', { reply })), 'invalid [hidden]');
  child.handlers.initialize = (call) => call.fail(-32000, `refused ${call.peer.env.KEY}`);
  keys.changed = await setKey(server, 'alice', 'child');
  places.errors += await failure((await testbed.client('child', { version })).call('echo'));
  assert.match(places.errors, /refused \[hidden\].*refused Bearer \[hidden\]/);

  await flushAudit(server);
  for (const path of ['/', '/account', '/connect/child', '/admin', '/admin/user?name=bob', '/admin/audit']) {
    places.pages += (await browsers.alice.get(path)).html;
  }
  const scraping = { method: 'GET', headers: { authorization: `Bearer ${fs.readFileSync(tokenFile)}` } };
  places.metrics = await (await send(`${server.url}/metrics`, scraping)).text();
  for (const command of ['audit', 'status', 'doctor']) places[command] = (await server.command([command])).stdout;
  places.database = await server.storedBytes();
  await server.stop();
  places.log = server.stderr;

  const markers = {
    pages: 'plain Bearer [hidden]',
    errors: 'refused',
    'command lines': '--keeper',
    metrics: 'postern_',
    audit: 'connection.added',
    status: 'child',
    doctor: 'stored values that open: 2',
    database: 'connection.added',
    log: 'banner Bearer [hidden]',
  };
  const spellings = Object.values(keys).flatMap((key) => [key.slice(0, 12), key.slice(-12), btoa(`user:Bearer ${key}`).slice(20, 40)]);
  for (const [place, text] of Object.entries(places)) {
    assert.ok(text.includes(markers[place]), `${place} lacks ${markers[place]}`);
    assert.deepEqual(spellings.filter((spelling) => text.includes(spelling)), [], `in ${place}`);
  }
});
