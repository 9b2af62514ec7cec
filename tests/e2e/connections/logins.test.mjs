// Each user's login at an upstream that demands OAuth: how it begins, is refreshed, and ends.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Client } from '@modelcontextprotocol/client';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';

import { auditLines, flushAudit, signIn } from '../support/clients/console.mjs';
import { Browser } from '../support/clients/login.mjs';
import { HANDSHAKE, PER_REQUEST } from '../support/clients/mcp.mjs';
import { BINARY, PASSWORD } from '../support/postern.mjs';
import { eventually } from '../support/process.mjs';
import { proves } from '../support/proves.mjs';
import { callbackAfter, connectUpstream, pressConnect } from '../support/servers/oauth-upstream.mjs';
import { failure } from '../support/testbed.mjs';
import { accountSeen, loginSite } from './login-site.mjs';
import { toolNames } from './site.mjs';

const site = await loginSite(['alice', 'bob', 'carol']);
const { server, browsers } = site;
const LINK = `${server.url}/connect/up`;

const logins = async () => (await server.sql("SELECT user FROM connections WHERE service = 'up' ORDER BY 1")).map(({ user }) => user);
const lastAudit = async (event) => (await auditLines(server, `event = '${event}'`)).at(-1);

async function toolError(client, name = 'look') {
  const { isError, content } = await (await client.call(name)).result();
  assert.ok(isError, content[0].text);
  return content[0].text;
}

/** Holds the requests at `path` until `release()`. `arrived` resolves at the first. */
function hold(upstream, path, applies = () => true) {
  const [arrived, released] = [Promise.withResolvers(), Promise.withResolvers()];
  upstream.intercept[path] = (request) => (applies(request) ? (arrived.resolve(), released.promise) : undefined);
  return { arrived: arrived.promise, release: () => released.resolve() };
}

for (const [kind, options] of Object.entries({
  handshake: { version: HANDSHAKE },
  'per-request': { version: PER_REQUEST },
  'HTTP+SSE': { version: '2024-11-05', transport: 'sse' },
})) {
  test(`two users act as themselves through a refresh, until a login is revoked: ${kind}`, async (t) => {
    proves(t, 'postern:upstream-login:refresh', 'postern:upstream-login:revoked');
    const upstream = await site.serve(t, {}, options);
    await site.logIn('alice', 'bob');
    const [alice, bob] = [await site.client('alice'), await site.client('bob', HANDSHAKE)];
    assert.deepEqual([await accountSeen(alice), await accountSeen(bob)], ['alice', 'bob']);
    upstream.accessTokens.clear();
    assert.deepEqual([await accountSeen(alice), await accountSeen(bob)], ['alice', 'bob']);
    assert.deepEqual([upstream.at('/register').length, upstream.refreshes.length], [1, 2]);
    assert.equal(upstream.backend.called.length, 4);

    upstream.accessTokens.clear();
    upstream.refreshTokens.clear();
    assert.ok((await toolError(bob)).includes(LINK));
    assert.deepEqual(await toolNames(bob), ['connect']);
    assert.match(await lastAudit('connection.removed'), /answered invalid_grant/);
    await site.logIn('bob');
    assert.equal(await accountSeen(bob), 'bob');
  });
}

test('a login that is found revoked at the launch leads to the link too', async (t) => {
  for (const tokenReply of [{}, { refresh_token: undefined }]) {
    const upstream = Object.assign(await site.serve(t), { tokenReply });
    await site.logIn('alice');
    upstream.accessTokens.clear();
    upstream.refreshTokens.clear();
    assert.ok((await toolError(await site.client('alice'))).includes(LINK));
    assert.deepEqual(await logins(), []);
    await site.logIn('alice');
    assert.equal(await accountSeen(await site.client('alice')), 'alice');
  }
});

test("GitHub's, Slack's and Entra ID's own words for a bearer token and a dead login are understood", async (t) => {
  const upstream = Object.assign(await site.serve(t), { tokenReply: { token_type: 'DPoP' } });
  assert.match((await connectUpstream(browsers.alice, server, 'up')).text, /sent no bearer token/);
  upstream.tokenReply = { token_type: 'user' };
  for (const [status, error] of [[200, 'bad_refresh_token'], [200, 'invalid_refresh_token'], [400, 'interaction_required']]) {
    upstream.intercept['/token'] = ({ form }) => form.refresh_token && [status, { error }];
    await site.logIn('alice');
    upstream.accessTokens.clear();
    assert.deepEqual(await toolNames(await site.client('alice', HANDSHAKE)), ['connect']);
  }
});

test('a revocation that the vault key cannot open is audited', async (t) => {
  await site.serve(t);
  await site.logIn('alice');
  await server.sql("UPDATE connection_record SET sealed = randomblob(1); DELETE FROM connections");
  await eventually(async () => /revocation: the vault key does not open/.test(await lastAudit('connection.failed')));
});

test('a callback serves only the browser and the user that began it, once', async (t) => {
  proves(t, 'postern:upstream-login:state');
  const upstream = await site.serve(t);
  const { alice } = browsers;
  const callback = await callbackAfter(alice, await pressConnect(alice, server, 'up'));
  const sharing = new Browser();
  sharing.cookies = new Map([...alice.cookies].filter(([name]) => !name.includes('session')));
  await sharing.submit(await sharing.open(`${server.url}/login`), { username: 'bob', password: PASSWORD });
  assert.match((await sharing.open(`${server.url}/account`)).text, /bob/);
  for (const other of [new Browser(), await signIn(server, 'alice'), sharing]) {
    assert.match((await other.open(callback)).text, /began in another browser or account/);
  }
  assert.deepEqual(upstream.at('/token'), []);

  const { arrived, release } = hold(upstream, '/token');
  const first = alice.open(callback);
  await arrived;
  const second = await alice.open(callback);
  assert.deepEqual([second.status, second.headers.refresh], [202, '1']);
  release();
  for (const page of [await first, await alice.open(callback)]) assert.match(page.text, /Connected\. Go back/);
  assert.equal(upstream.at('/token').length, 1);
  assert.deepEqual(await logins(), ['alice']);
});

test("a response with another iss is not redeemed, and a refusal is shown as text, also on reload", async (t) => {
  const upstream = await site.serve(t);
  const { alice } = browsers;
  for (const [changes, says] of [
    [{ iss: `${upstream.origin}/`, error: 'planted' }, /does not name http\S+ as its iss\./],
    [{ error: 'access_denied', error_description: '<b>no</b>' }, /answered access_denied: <b>no<\/b>\./],
  ]) {
    const callback = await callbackAfter(alice, await pressConnect(alice, server, 'up'));
    for (const [name, value] of Object.entries(changes)) callback.searchParams.set(name, value);
    for (const page of [await alice.open(callback), await alice.open(callback)]) {
      assert.match(page.text, says);
      assert.doesNotMatch(page.html, /planted|<b>no/);
    }
  }
  assert.deepEqual(upstream.at('/token'), []);
  await flushAudit(server);
  assert.match(await lastAudit('connection.failed'), /login: .*access_denied/);
});

test('a login is refreshed once for all its instances and processes, and stored before use', async (t) => {
  const upstream = await site.serve(t);
  await site.logIn('alice');
  const local = new Client({ name: 'local', version: '1' }, { versionNegotiation: { mode: 'legacy' } });
  const args = ['stdio', 'up', '--user', 'alice', '--data', server.data, '--config', server.configFile];
  if (server.database) args.push('--database', server.database);
  t.after(() => local.close());
  await local.connect(new StdioClientTransport({ command: BINARY, args, stderr: 'ignore' }));
  const clients = [await site.client('alice'), await site.client('alice', HANDSHAKE, { sampling: {} })];
  const callers = [
    ...[...clients, ...clients].map((client) => () => accountSeen(client)),
    async () => (await local.callTool({ name: 'look', arguments: {} })).content[0].text,
  ];
  const callAll = () => Promise.all(callers.map((call) => call()));
  await callAll();

  const [stale] = upstream.accessTokens.keys();
  const { release } = hold(upstream, '/token');
  const versions = new Set();
  let refusals = 0;
  upstream.intercept['/mcp'] = async ({ headers }) => {
    if (headers.authorization.endsWith(stale)) refusals++;
    else versions.add((await server.sql('SELECT version FROM connection_record'))[0].version);
  };
  upstream.accessTokens.clear();
  const answers = callAll();
  await eventually(() => refusals >= 3 && upstream.refreshes.length);
  await flushAudit(server); // a write and a round trip, in which a second refresh could begin
  release();
  assert.deepEqual(await answers, callers.map(() => 'alice'));
  assert.deepEqual([upstream.refreshes.length, [...versions]], [1, [1]]);
});

test("one user's slow refresh keeps nobody else waiting", async (t) => {
  const upstream = await site.serve(t);
  await site.logIn('alice', 'bob');
  upstream.accessTokens.clear();
  const isAlices = ({ form }) => upstream.refreshTokens.get(form.refresh_token).account === 'alice';
  const { arrived, release } = hold(upstream, '/token', isAlices);
  const waiting = accountSeen(await site.client('alice'));
  await arrived;
  assert.equal(await accountSeen(await site.client('bob')), 'bob');
  release();
  assert.equal(await waiting, 'alice');
});

test('an upstream that is down loses no login, and a token that still works is used', async (t) => {
  const upstream = Object.assign(await site.serve(t), { lifetime: '300' });
  await site.logIn('alice');
  const alice = await site.client('alice');
  upstream.intercept['/token'] = () => [503, { error: 'invalid_grant' }];
  server.advanceClock(271);
  assert.equal(await accountSeen(alice), 'alice');
  assert.equal(upstream.refreshes.length, 1);

  upstream.accessTokens.clear();
  for (const answer of [[503, { error: 'invalid_grant' }], [429, {}], [404, 'no'], [200, 'a portal'], [200, {}]]) {
    upstream.intercept['/token'] = () => answer;
    assert.match(await failure(alice.call('look')), /cannot be refreshed .* If this lasts, connect again at http/);
  }
  upstream.intercept = { '/mcp': () => [401, {}] };
  assert.match(await toolError(alice), /refuses even a new token/);
  upstream.intercept = {};
  assert.equal(await accountSeen(alice), 'alice');
});

test('a call that needs more scope leads to a login that asks for the old and the new', async (t) => {
  proves(t, 'postern:upstream-login:step-up');
  const upstream = await site.serve(t);
  await site.logIn('alice');
  const alice = await site.client('alice');
  const asked = async (needed) => {
    upstream.needs = { change: needed };
    assert.match(await toolError(alice, 'change'), RegExp(`lacks the scope ${needed}\\. Open ${LINK}`));
    assert.equal(await accountSeen(alice), 'alice');
    assert.match((await browsers.alice.get('/connect/up')).text, RegExp(`asks for more access: ${needed}\\.`));
    await site.logIn('alice');
    assert.equal(await accountSeen(alice, 'change'), 'alice');
    return upstream.at('/authorize').at(-1).form.scope;
  };
  assert.deepEqual([await asked('write'), await asked('admin')], ['read write', 'read write admin']);
  assert.deepEqual(upstream.at('/revoke'), []);

  const challenge = { 'www-authenticate': 'Bearer error=insufficient_scope,scope=write' };
  upstream.intercept['/mcp'] = ({ json }) => (json?.method === 'tools/call' ? [403, {}, challenge] : undefined);
  assert.match(await failure(alice.call('change')), /demands the scope write, which your login there has$/);
});

test('a registration that the server has forgotten is made anew', async (t) => {
  const upstream = await site.serve(t);
  await site.logIn('alice');
  const registrations = () => upstream.at('/register').length;

  upstream.clients.clear();
  server.advanceClock(601);
  await site.logIn('bob');
  assert.equal(registrations(), 2);
  upstream.accessTokens.clear();
  assert.ok((await toolError(await site.client('alice'))).includes(LINK));
  await site.logIn('alice');
  assert.equal(registrations(), 2);

  // It was seen to work a moment ago, so only a user who does not come back shows that it is gone.
  upstream.clients.clear();
  const sent = await pressConnect(browsers.alice, server, 'up');
  assert.equal((await browsers.alice.send(sent.location)).status, 400);
  await site.logIn('alice');
  assert.equal(registrations(), 3);
});

test("a given client's wrong secret loses no login, and the right one mends it", async (t) => {
  const oauth = { clientId: 'given: one', clientSecret: 'a secret: with+marks/%&=', scopes: ['a', 'b'] };
  const upstream = await site.serve(t, { oauth });
  upstream.clients.set(oauth.clientId, oauth.clientSecret);
  await site.logIn('alice');
  assert.deepEqual([upstream.at('/register'), upstream.at('/authorize')[0].form.scope], [[], 'a b']);
  upstream.clients.set(oauth.clientId, 'replaced');
  upstream.accessTokens.clear();
  assert.match(await failure((await site.client('alice')).call('look')), /invalid_client/);
  await site.configure({ url: upstream.url, oauth: { ...oauth, clientSecret: 'replaced' } });
  assert.equal(await accountSeen(await site.client('alice')), 'alice');
});

test('no upstream token shows in the database, log, audit, pages or errors', async (t) => {
  const upstream = await site.serve(t);
  await site.logIn('alice');
  upstream.accessTokens.clear();
  const alice = await site.client('alice');
  await accountSeen(alice);
  const places = { errors: '', pages: '' };
  for (const status of [500, 200]) {
    upstream.intercept['/mcp'] = ({ headers }) => [status, { jsonrpc: '2.0', error: { code: 1, message: `bad ${headers.authorization}` } }];
    places.errors += await failure(alice.call('look'));
  }
  upstream.intercept = { '/token': ({ form }) => [400, { error: 'invalid_request', error_description: JSON.stringify(form) }] };
  upstream.accessTokens.clear();
  places.errors += JSON.stringify(await (await alice.call('look')).answer());
  places.pages += (await browsers.alice.open(await callbackAfter(browsers.alice, await pressConnect(browsers.alice, server, 'up')))).html;
  await flushAudit(server);
  for (const path of ['/account', '/connect/up', '/admin', '/admin/user?name=alice', '/admin/audit']) {
    places.pages += (await browsers.alice.get(path)).html;
  }
  places.database = await server.storedBytes();
  places.log = server.stderr;
  const markers = { errors: 'bad Bearer [hidden]', pages: 'invalid_request', database: 'upstream.registered', log: 'bad Bearer [hidden]' };
  const verifiers = upstream.at('/token').flatMap(({ form }) => form.code_verifier ?? []);
  assert.equal(upstream.issued.length + verifiers.length, 9);
  for (const [place, text] of Object.entries(places)) {
    assert.ok(text.includes(markers[place]), `${place} lacks ${markers[place]}`);
    assert.deepEqual([...upstream.issued, ...verifiers].filter((secret) => text.includes(secret.slice(0, 12))), [], `in ${place}`);
  }
});

const isAllRevoked = (upstream) => () => upstream.accessTokens.size + upstream.refreshTokens.size === 0;

test('tokens that a refresh brings after Disconnect are revoked as well', async (t) => {
  const upstream = await site.serve(t);
  await site.logIn('alice');
  upstream.accessTokens.clear();
  upstream.intercept['/revoke'] = () => (upstream.issued.length < 6 ? [200, {}] : undefined); // so that the refresh succeeds
  const { arrived, release } = hold(upstream, '/token');
  const answer = (await site.client('alice')).call('look');
  await arrived;
  await server.sql('DELETE FROM connections');
  release();
  assert.ok(JSON.stringify(await (await answer).answer()).includes(LINK));
  assert.equal(upstream.issued.length, 6);
  await eventually(() => !upstream.accessTokens.has(upstream.issued[4]) && !upstream.refreshTokens.has(upstream.issued[5]));
});

test('a login never reaches a changed upstream, and the next one there revokes it', async (t) => {
  const former = await site.serve(t);
  await site.logIn('alice');
  const present = await site.serve(t);
  assert.deepEqual(await toolNames(await site.client('alice')), ['connect']);
  await site.logIn('alice');
  await eventually(isAllRevoked(former));
  assert.deepEqual(present.at('/revoke'), []);
});

test('Disconnect, disabling and removing a user revoke the login, once the upstream is back', async (t) => {
  proves(t, 'postern:upstream-login:revocation');
  const upstream = await site.serve(t);
  for (const [user, end] of Object.entries({
    alice: () => browsers.alice.post('/account/disconnect', { service: 'up' }),
    bob: () => server.admin(['user', 'disable', 'bob']),
    carol: () => server.admin(['user', 'remove', 'carol']),
  })) {
    await site.logIn(user);
    await end();
    await eventually(isAllRevoked(upstream));
  }

  await site.logIn('alice');
  upstream.intercept['/revoke'] = () => [503, {}];
  await server.sql('DELETE FROM connections');
  await eventually(async () => (await server.sql('SELECT attempts FROM revocation_record'))[0].attempts);
  await site.configure({ url: upstream.backend.entry.url, oauth: true });
  upstream.intercept = {};
  server.advanceClock(60);
  await eventually(isAllRevoked(upstream));
  await eventually(async () => (await auditLines(server, "event = 'connection.revoked' AND user = 'alice'")).length >= 2);
});
