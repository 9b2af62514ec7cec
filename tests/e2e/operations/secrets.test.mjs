// Where secrets must not end up: on disk, in logs and metrics, at a backend, in a core dump, or
// with a child that looks in /proc.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { createPrivateKey, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import * as fs from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { test } from 'node:test';

import { signIn } from '../support/clients/console.mjs';
import { Browser, obtainCode, obtainTokens, registerClient, requestTokens } from '../support/clients/login.mjs';
import { connect, ERAS, McpClient, send } from '../support/clients/mcp.mjs';
import { accepted, addClient, basic, post, refresh } from '../support/clients/oauth.mjs';
import { PASSWORD, RELEASE, scratch, startPostern } from '../support/postern.mjs';
import { eventually } from '../support/process.mjs';
import { KINDS, testbedFor } from '../support/testbed.mjs';
import { callTool } from '../support/workload.mjs';

const NOBODY = 65534;
const invented = () => randomBytes(24).toString('base64url');

/** The random end of a secret as text, and the bytes that it stands for, in each usual spelling. */
function spellings(secret) {
  if (Buffer.isBuffer(secret)) {
    return [secret, ...['hex', 'base64url', 'base64'].map((kind) => secret.toString(kind).slice(0, 40))];
  }
  const end = secret.match(/[\w-]{22,}/g)?.findLast((part) => part.length >= 43)?.slice(-43);
  const whole = [secret, encodeURIComponent(secret), secret.replaceAll(' ', '+')];
  return end ? [...whole, ...spellings(Buffer.from(end, 'base64url'))] : whole;
}

const found = (secrets, haystack) =>
  Object.keys(secrets).filter((name) => spellings(secrets[name]).some((one) => haystack.includes(one)));

/** Sets up, invites, signs in and changes a password; returns the administrator's browser. */
async function useAccounts(server, secrets) {
  const accept = async (link, fields) => {
    const guest = new Browser();
    const page = await guest.submit(await guest.open(link), { password: PASSWORD, ...fields });
    assert.equal(page.status, 200, page.text);
    return new URL(link).searchParams.get('token');
  };
  secrets.password = PASSWORD;
  secrets.setupLink = await accept(server.setupLink, { username: 'alice' });
  secrets.invitation = await accept(await server.admin(['user', 'invite', 'bob']));
  secrets.unusedInvitation = (await server.admin(['user', 'invite', 'carol'])).split('=')[1];

  secrets.newPassword = invented();
  const bob = await signIn(server, 'bob');
  const changed = await bob.post('/account/password', {
    old_password: PASSWORD,
    new_password: secrets.newPassword,
    repeated_password: secrets.newPassword,
  });
  assert.equal(changed.status, 200, changed.text);
  secrets.wrongPassword = invented();
  await new Browser({ password: secrets.wrongPassword }).visit(`${server.url}/login`);
  secrets.passwordTypedAsName = invented().toLowerCase().replace(/[^a-z]/g, 'x').slice(0, 24);
  await new Browser({ user: secrets.passwordTypedAsName }).visit(`${server.url}/login`);

  const alice = await signIn(server, 'alice');
  const page = await alice.post('/account/token', { service: 'notes', days: 7 });
  [secrets.consoleToken] = page.text.match(/postern_\w+_[\w-]{43}/);
  Object.assign(secrets, Object.fromEntries(alice.cookies), { csrf: alice.csrf });
  return alice;
}

/** A whole life of one grant, with the mistakes that are logged and audited. */
async function useService(testbed, service, browser, secrets) {
  const { server } = testbed;
  const url = testbed.url(service);
  const client = await registerClient(server, { token_endpoint_auth_method: 'client_secret_post' });
  const { client_id, client_secret, registration_access_token } = client;
  const fields = await obtainCode(server, client, { browser, resource: url, scope: `${service}:write` });
  const first = await requestTokens(server, { ...fields, client_secret });
  const second = accepted(await refresh(server, { ...first, client }, { client_secret }));
  const personal = await server.token('alice', service);
  const machine = await addClient(server, service, '--service', service, '--scope', `${service}:write`);
  const asMachine = basic(machine.client_id, machine.client_secret);
  const robot = accepted(await post(server, '/token', { grant_type: 'client_credentials' }, asMachine));

  const headers = { cookie: browser.cookieHeader };
  for (const [i, token] of [second.access_token, personal, first.access_token].entries()) {
    const caller = await connect(url, { token, version: ERAS[i % 2] });
    await callTool(caller, 'echo', { text: 'marker' }, { headers });
  }
  accepted(await post(server, '/introspect', { token: robot.access_token }, asMachine));
  for (const stray of [
    new McpClient(`${url}?access_token=${second.access_token}`),
    new McpClient(url, { token: second.refresh_token }),
    new McpClient(testbed.url('notes'), { token: personal }),
  ]) {
    assert.equal((await stray.request('ping')).status, 401);
  }
  for (const mistake of [
    { ...fields, client_secret: machine.client_secret },
    { ...fields, client_id: client_secret, client_secret: client_id },
    { ...fields, client_secret },
    { grant_type: 'refresh_token', client_id, client_secret, refresh_token: second.refresh_token },
  ]) {
    assert.ok((await post(server, '/token', mistake)).body.error);
  }

  const issued = {
    ...{ client_secret, registration_access_token, personal },
    ...{ code: fields.code, verifier: fields.code_verifier },
    ...{ access1: first.access_token, refresh1: first.refresh_token },
    ...{ access2: second.access_token, refresh2: second.refresh_token },
    ...{ machineSecret: machine.client_secret, machineToken: robot.access_token },
  };
  for (const [name, secret] of Object.entries(issued)) secrets[`${service} ${name}`] = secret;
}

function keysOf({ data }) {
  const [name] = fs.readdirSync(join(data, 'keys'));
  const pem = fs.readFileSync(join(data, 'keys', name), 'utf8');
  return {
    macKey: fs.readFileSync(join(data, 'mac.key')),
    signingKey: Buffer.from(createPrivateKey(pem).export({ format: 'jwk' }).d, 'base64url'),
    signingKeyText: pem.split('\n')[2],
  };
}

test('no secret reaches the database, the log, the audit, the metrics or a backend', async (t) => {
  const testbed = testbedFor(t);
  const secrets = { scraper: invented(), ownVariable: invented() };
  const upstreamKey = invented();
  const tokenFile = join(scratch(), 'token');
  fs.writeFileSync(tokenFile, secrets.scraper);
  testbed.services.notes = { builtin: 'notes' };
  const received = {};
  for (const [name, [version, transport]] of Object.entries(KINDS)) {
    const given = { [transport === 'http' ? 'headers' : 'env']: { KEY: '${UPSTREAM_KEY}' } };
    const backend = await testbed.add(name, version, transport, given);
    received[name] = [];
    backend.onLaunch = ({ env, args }) => received[name].push(env, args);
    backend.intercept = ({ url, rawHeaders }) => void received[name].push(url, rawHeaders);
  }
  const env = { OWN_VARIABLE: secrets.ownVariable, UPSTREAM_KEY: upstreamKey };
  const { server } = await testbed.start({ users: {}, env, config: { logRequests: true, metrics: { tokenFile } } });

  const browser = await useAccounts(server, secrets);
  for (const service of Object.keys(KINDS)) await useService(testbed, service, browser, secrets);
  Object.assign(secrets, keysOf(server));
  await registerClient(server); // commits the audit rows that are queued

  /** The marker shows that the right place is searched, and that it is not empty. */
  const assertClean = (place, contents, marker, forbidden = { ...secrets, upstreamKey }) => {
    const haystack = Buffer.from(contents);
    assert.ok(haystack.includes(marker), `${place} lacks ${marker}`);
    assert.deepEqual(found(forbidden, haystack), [], `in ${place}`);
  };
  const scraping = { method: 'GET', headers: { authorization: `Bearer ${secrets.scraper}` } };
  const file = (name) => fs.readFileSync(join(server.data, name));
  assertClean('the metrics', await (await send(`${server.url}/metrics`, scraping)).text(), 'postern_');
  assertClean('the audit', JSON.stringify(await server.sql('SELECT * FROM audit')), 'tool.called');
  assertClean('the write-ahead log', file('postern.db-wal'), 'tool.called');
  process.kill(server.pid, 'SIGHUP');
  await server.waitFor('stderr', /reloaded/);
  await server.stop();
  assertClean('the database', file('postern.db'), '$argon2id$');
  assertClean('the log', server.stderr, 'reloaded');
  for (const [name, { log }] of Object.entries(testbed.backends)) {
    const all = JSON.stringify([received[name], log.map(({ raw }) => raw)]);
    assert.ok(all.includes('marker'));
    assertClean(name, all, upstreamKey, secrets);
  }
  t.diagnostic(`${Object.keys(secrets).length + 1} secrets`);
});

/** All that a process may write to. */
function memoryOf(pid) {
  const descriptor = fs.openSync(`/proc/${pid}/mem`);
  const mappings = fs.readFileSync(`/proc/${pid}/maps`, 'utf8').matchAll(/^(\w+)-(\w+) rw/gm);
  const parts = [...mappings].map((mapping) => {
    const [start, end] = mapping.slice(1).map((address) => BigInt(`0x${address}`));
    const part = Buffer.alloc(Number(end - start));
    fs.readSync(descriptor, part, 0, part.length, start);
    return part;
  });
  fs.closeSync(descriptor);
  return Buffer.concat(parts);
}

test('a password and a client secret are gone from memory once they have served', async (t) => {
  const server = await startPostern({ binary: RELEASE });
  t.after(() => server.stop());
  try {
    fs.closeSync(fs.openSync(`/proc/${server.pid}/mem`));
  } catch {
    return t.skip('only root may look');
  }
  const client = await registerClient(server, { token_endpoint_auth_method: 'client_secret_post' });
  const { refresh_token } = await obtainTokens(server, { client });
  const { client_secret, registration_access_token } = client;
  const secrets = { PASSWORD, client_secret, registration_access_token, refresh_token };
  // libmicrohttpd's copy of a request stays until its connection has closed.
  await eventually(() => found(secrets, memoryOf(server.pid)).length === 0);
  assert.ok(memoryOf(server.pid).includes(client.client_id));
});

/** A directory with a copy of the release build, and a way to run programs there as no root. */
function unprivileged(t) {
  const home = fs.mkdtempSync(join(tmpdir(), 'postern-test-'));
  const account = process.getuid() === 0 ? { uid: NOBODY, gid: NOBODY } : {};
  if (account.uid) fs.chownSync(home, NOBODY, NOBODY);
  fs.copyFileSync(RELEASE, join(home, 'postern'));
  const started = [];
  t.after(async () => {
    for (const { child } of started) child.kill();
    await Promise.all(started.map(({ ended }) => ended));
    fs.rmSync(home, { recursive: true });
  });
  const start = async (program, ...args) => {
    const options = { ...account, cwd: home, env: { PATH: '/usr/bin:/bin' } };
    const child = spawn(program, args, { ...options, stdio: ['ignore', 'pipe', 'ignore'] });
    const ended = once(child, 'close');
    started.push({ child, ended });
    await Promise.race([once(child.stdout, 'data'), ended.then(() => assert.fail('it ended'))]);
    return { child, ended };
  };
  return { home, start };
}

const SERVE = ['./postern', 'serve', '--data', 'data', '--listen', '127.0.0.1:0'];

/** Tries its own entries, which shows that the way of trying works, and then its two ancestors'. */
const PRYING_CHILD = `
  server=$(sed -n 's/^PPid:\\s*//p' /proc/$PPID/status)
  for pid in $$ $PPID $server; do
    printf '%s:' "$(cat /proc/$pid/comm)"
    for entry in environ mem maps fd cwd; do (exec < /proc/$pid/$entry) && printf ' %s' $entry; done
    echo
  done > draft
  mv draft report`;

test('a child can read neither the server nor its keeper through /proc', async (t) => {
  const { home, start } = unprivileged(t);
  const prying = { command: 'sh', args: ['pry'], allowDataAccess: true };
  fs.writeFileSync(join(home, 'pry'), PRYING_CHILD);
  fs.writeFileSync(join(home, 'postern.json'), JSON.stringify({ mcpServers: { prying } }));
  await start(...SERVE, '--config', 'postern.json');
  await eventually(() => fs.existsSync(join(home, 'report')));
  assert.equal(
    fs.readFileSync(join(home, 'report'), 'utf8'),
    'sh: environ mem maps fd cwd\nmcp-keeper:\npostern:\n',
  );
});

test('a crash leaves no core dump', async (t) => {
  const pattern = fs.readFileSync('/proc/sys/kernel/core_pattern', 'utf8');
  const isLimited = !/core file size +\S+ +unlimited/.test(fs.readFileSync('/proc/self/limits', 'utf8'));
  if (!/^core[^/]*$/.test(pattern) || isLimited) return t.skip('no process here dumps core in place');
  const { home, start } = unprivileged(t);
  const dumpsAfter = async (...command) => {
    const { child, ended } = await start('prlimit', '--core=unlimited', ...command);
    child.kill('SIGABRT');
    assert.deepEqual(await ended, [null, 'SIGABRT']);
    return fs.readdirSync(home).filter((name) => name.startsWith('core')).length;
  };
  assert.equal(await dumpsAfter(...SERVE), 0);
  assert.equal(await dumpsAfter('sh', '-c', 'echo; while :; do :; done'), 1);
});
