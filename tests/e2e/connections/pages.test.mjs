// The connect page, its place after consent, and the lists of connections.
import assert from 'node:assert/strict';
import { after, afterEach, before, test } from 'node:test';

import { auditLines, signIn } from '../support/clients/console.mjs';
import { authorizationRequest, Browser, redemption, registerClient, requestTokens } from '../support/clients/login.mjs';
import { HANDSHAKE } from '../support/clients/mcp.mjs';
import { Testbed } from '../support/testbed.mjs';
import { echoKey, keyed, keySeen, newKey, setKey, toolNames } from './site.mjs';

const testbed = new Testbed();
let server, alice, bob;

const stored = async () => (await server.sql('SELECT * FROM connections ORDER BY 1, 2, 4')).map((row) => `${row.user} ${row.service} ${row.name}`);
const skipLink = (page) => page.links.find((link) => link.searchParams.has('skip'));

/** Goes through consent for the service "wiki", and returns what follows it. */
async function consent(browser, { metadata, client, ...parameters } = {}) {
  client ??= await registerClient(server, metadata);
  const request = authorizationRequest(server, client, { scope: 'wiki:write', ...parameters });
  const asked = await browser.visit(request.url);
  const page = asked.offered.length ? await browser.submit(asked, { decision: 'allow', scope: asked.ticked }) : asked;
  const redeem = async ({ location }) => {
    const { access_token: token, scope } = await requestTokens(server, redemption(client, request, location));
    assert.equal(scope, 'wiki:read wiki:write');
    return testbed.client('wiki', { token });
  };
  return { page, redeem, client };
}

before(async () => {
  const secrets = { key: { label: 'Wiki <key>', help: 'Under Settings & more' } };
  echoKey(await testbed.add('wiki', HANDSHAKE, 'http', { ...keyed('http'), secrets }));
  await testbed.add('pair', HANDSHAKE, 'http', { headers: { A: '${secret:id}.${secret:key}' } });
  testbed.services.all = { bundle: ['wiki', 'pair'] };
  testbed.services.connect = { builtin: 'notes' };
  ({ server } = await testbed.start({ users: { alice: { admin: true }, bob: {} } }));
  [alice, bob] = await Promise.all([signIn(server, 'alice'), signIn(server, 'bob')]);
});
after(() => testbed.stop());
afterEach(() => server.sql('DELETE FROM connections'));

test('the connect page follows consent, and leads back to the app', async () => {
  const { page, redeem } = await consent(bob);
  assert.equal(page.url.pathname, '/connect/wiki');
  assert.match(page.text, /Wiki <key> Under Settings & more/);
  const key = newKey();
  const done = await bob.submit(page, { 'secret.key': ` ${key}\r\n` });
  assert.equal(await keySeen(await redeem(done)), key);
  assert.match((await bob.open(skipLink(page))).text, /The app has received your answer/);
  assert.ok((await consent(bob)).page.location.searchParams.has('code'), 'it is not asked for twice');
  assert.deepEqual(await auditLines(server, "event LIKE 'connection.%'"), ['connection.added secret key, by bob']);
});

test('the step can be skipped, follows a remembered consent too, and never a silent one', async () => {
  const first = await consent(bob, { metadata: { redirect_uris: ['https://app.example/callback'] } });
  assert.deepEqual(await toolNames(await first.redeem(await bob.open(skipLink(first.page)))), ['connect']);
  const again = await consent(bob, { client: first.client });
  await again.redeem(await bob.open(skipLink(again.page)));
  const silent = await consent(bob, { client: first.client, prompt: 'none' });
  await silent.redeem(silent.page);
});

test("after a bundle's consent, one page asks for every member's missing connection", async () => {
  const { page } = await consent(alice, { resource: testbed.url('all'), scope: 'wiki:read pair:read' });
  const fields = ({ inputs }) => inputs.map(({ name }) => name).filter((name) => name.startsWith('secret.'));
  assert.deepEqual(fields(page), ['secret.key', 'secret.id', 'secret.key']);
  const rest = await alice.submit(page, { 'secret.key': newKey() });
  assert.deepEqual([rest.url.pathname, fields(rest)], ['/connect/pair', ['secret.id', 'secret.key']]);
  const done = await alice.submit(rest, { 'secret.id': 'one', 'secret.key': 'two' });
  assert.ok(done.location.searchParams.has('code'));
});

test('an answer that waits in the URL serves only its own user and request', async () => {
  const [own, other] = [skipLink((await consent(bob)).page), skipLink((await consent(bob)).page)];
  other.searchParams.set('allowed', own.searchParams.get('allowed'));
  for (const page of [await alice.open(own), await bob.open(other)]) {
    assert.deepEqual([page.location, page.offered], [undefined, ['wiki:read', 'wiki:write']]);
  }
});

test('whoever opens the link signs in, and connects their own account', async () => {
  const browser = new Browser({ user: 'bob' });
  const page = await browser.visit(`${server.url}/connect/wiki?user=alice&next=//elsewhere.example`);
  const done = await browser.submit(page, { 'secret.key': newKey(), user: 'alice', next: '//elsewhere.example' });
  assert.match(done.text, /Connected\. Go back to your app/);
  assert.deepEqual(await stored(), ['bob wiki key']);
});

test('the connect page refuses a foreign form, a closed service and a value that is no secret', async () => {
  const fields = { 'secret.key': newKey() };
  assert.equal((await bob.post('/connect/wiki', { ...fields, csrf: alice.csrf })).status, 403);
  assert.equal((await bob.post('/connect/pair', { ...fields, 'secret.id': 'x' })).status, 403);
  assert.ok(!(await bob.get('/connect/wiki?with=pair')).text.includes('pair'));
  assert.ok((await new Browser().open(`${server.url}/connect/wiki`)).asksPassword);
  for (const path of ['/connect/connect', '/connect/nothing', '/connect/']) assert.equal((await bob.get(path)).status, 404);
  for (const [value, cause] of [
    ['marker\r\nX-Forwarded-User: alice', /line break/],
    ['marker\u200b', /invisible/],
    ['marker'.repeat(3000), /16 KiB/],
    ['  ', /is empty/],
  ]) {
    const page = await bob.post('/connect/wiki', { 'secret.key': value });
    assert.deepEqual([page.status, page.html.includes('marker')], [400, false]);
    assert.match(page.text, cause);
  }
  assert.deepEqual(await stored(), []);
});

test('several secrets are stored together, and an empty field keeps its value', async () => {
  assert.match((await alice.post('/connect/pair', { 'secret.id': 'one' })).text, /“key” is empty/);
  assert.deepEqual(await stored(), []);
  await alice.post('/connect/pair', { 'secret.id': 'one', 'secret.key': 'two' });
  await alice.post('/connect/pair', { 'secret.id': '', 'secret.key': 'three' });
  await toolNames(await testbed.client('pair'));
  assert.equal((await testbed.backends.pair.take('tools/list')).headers.a, 'one.three');
});

test('a user disconnects only themselves, and an admin anyone', async () => {
  for (const user of ['alice', 'bob']) await setKey(server, user, 'wiki');
  assert.match((await bob.get('/account')).text, /wiki ConnectedChange Wiki <key>/);
  assert.equal((await bob.post('/admin/disconnect', { name: 'alice', service: 'wiki' })).status, 403);
  assert.equal((await bob.post('/account/disconnect', {})).status, 400);
  assert.match((await bob.post('/account/disconnect', { name: 'alice', service: 'wiki' })).text, /wiki Not connected/);
  assert.deepEqual(await stored(), ['alice wiki key']);
  assert.ok((await bob.get('/')).links.some(({ pathname }) => pathname === '/connect/wiki'));

  await setKey(server, 'bob', 'wiki');
  assert.match((await alice.get('/admin/user?name=bob')).text, /wiki Connected Wiki <key>/);
  await alice.post('/admin/disconnect', { name: 'bob', service: 'wiki' });
  assert.deepEqual(await stored(), ['alice wiki key']);
  assert.deepEqual((await auditLines(server, "event LIKE 'connection.%' AND user = 'bob'")).slice(-3), [
    'connection.removed secret key, by bob',
    'connection.added secret key, on the command line',
    'connection.removed secret key, by alice',
  ]);
});

test('a service named "connect" keeps its own path', async () => {
  assert.ok((await toolNames(await testbed.client('connect'))).includes('notes_write'));
});
