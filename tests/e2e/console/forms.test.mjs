// Forms that are repeated, stale or refused, and lists that must say what no longer works.
import assert from 'node:assert/strict';
import { after, before, test } from 'node:test';

import { auditLines, flushAudit, signIn } from '../support/clients/console.mjs';
import {
  authorizationRequest,
  Browser,
  obtainTokens,
  registerClient,
} from '../support/clients/login.mjs';
import { connect } from '../support/clients/mcp.mjs';
import { gateStatus } from '../support/clients/oauth.mjs';
import { PASSWORD, startPostern } from '../support/postern.mjs';

const TOKEN = /postern_pat_[\w-]+/;
const mcpServers = { notes: { builtin: 'notes' }, wiki: { builtin: 'notes', allow: ['@staff'] } };
let server, alice, bob;

before(async () => {
  const users = { alice: { admin: true }, bob: {} };
  server = await startPostern({ config: { mcpServers }, users });
  [alice, bob] = [await signIn(server, 'alice'), await signIn(server, 'bob')];
});
after(() => server.stop());

const grantsLabelled = (label) => server.sql(`SELECT id FROM grants WHERE label = '${label}'`);
const valueOf = (page, name) => page.inputs.find((input) => input.name === name).value;

async function tokenForm(browser, label, service = 'notes') {
  const { once } = (await browser.get('/account')).hidden;
  return { once, service, days: 1, label };
}

test('a form sent many times at once acts once, and every reply shows its secret', async () => {
  const form = await tokenForm(bob, 'racing');
  const pages = await Promise.all(Array.from({ length: 20 }, () => bob.post('/account/token', form)));
  const tokens = new Set(pages.map(({ text }) => text.match(TOKEN)[0]));
  assert.equal(tokens.size, 1);
  assert.equal(await gateStatus(server, [...tokens][0]), 200);
  assert.equal((await grantsLabelled('racing')).length, 1);
});

test('after a restart it still acts once, and says so', async () => {
  const form = await tokenForm(bob, 'restarted');
  await bob.post('/account/token', form);
  await server.restart();
  const page = await bob.post('/account/token', form);
  assert.match(page.text, /already done/);
  assert.doesNotMatch(page.html, TOKEN);
  assert.equal((await grantsLabelled('restarted')).length, 1);
});

test('its reply is for the same browser, while the same user is signed in', async () => {
  const browser = await signIn(server, 'bob');
  const form = { ...(await tokenForm(browser, 'private')), csrf: browser.csrf };
  assert.match((await browser.post('/account/token', form)).text, TOKEN);
  assert.equal((await bob.post('/account/token', form)).status, 403);
  await browser.post('/logout');
  assert.equal((await browser.post('/account/token', form)).url.pathname, '/login');
  await signIn(server, 'alice', { browser: Object.assign(browser, { user: 'alice' }) });
  assert.equal((await browser.post('/account/token', form)).status, 403);
});

test('a sign-in form that is used again after signing out starts a new session', async () => {
  const browser = new Browser();
  const form = await browser.open(`${server.url}/login`);
  for (let round = 0; round < 2; round++) {
    const home = await browser.submit(form, { username: 'bob', password: PASSWORD });
    assert.equal(home.url.pathname, '/');
    assert.equal((await browser.submit(home)).url.pathname, '/login');
  }
});

test('a refused form keeps what was typed, and can be sent again', async () => {
  const form = { ...(await tokenForm(bob, 'a\u200bb')), days: 7, scope: 'notes:write' };
  const page = await bob.post('/account/token', form);
  assert.equal(page.status, 400);
  assert.match(valueOf(page, 'label'), /^a.b$/);
  assert.ok(page.ticked.includes('notes:write'));
  assert.match(page.html, /<details[^>]* open>[^]*<option value="7" selected>/);
  assert.equal((await bob.post('/account/token', form)).status, 400);

  const groups = await alice.post('/admin/groups', { name: 'bob', groups: 'staff a/b' });
  assert.equal(valueOf(groups, 'groups'), 'staff a/b');
  const removal = await alice.post('/admin/user', { name: 'bob', change: 'remove', confirm: 'bo' });
  assert.equal(valueOf(removal, 'confirm'), 'bo');
});

test('a stale Groups form applies only what its admin edited', async () => {
  await server.admin(['user', 'groups', 'bob', '--join', 'ops,old']);
  const { shown } = (await alice.get('/admin/user?name=bob')).hidden;
  await alice.post('/admin/groups', { name: 'bob', groups: 'old other' });
  const page = await alice.post('/admin/groups', { name: 'bob', shown, groups: 'ops new' });
  assert.match(page.text, /bob is now in other, new\./);
});

test('a link cannot make a page claim that something was done', async () => {
  await alice.post('/admin/user', { name: 'bob', change: 'enable' });
  for (const path of ['/admin/user?name=alice&done=enable', '/account?done=password'])
    assert.doesNotMatch((await alice.get(path)).html, /role="status"/);
});

test('an action returns to its page of the list', async () => {
  const tokens = [];
  for (const label of ['older', 'newer']) {
    await bob.post('/account/token', await tokenForm(bob, label));
    tokens.push((await grantsLabelled(label))[0].id);
  }
  const list = await alice.get(`/admin/grants?user=BOB&from=${tokens[1]}`);
  const page = await alice.post('/admin/revoke', { ...list.hidden, grant: tokens[0] });
  assert.equal(page.url.search, `${list.url.search}&done=revoked`);
  assert.match(page.text, /Revoked\. older can no longer use notes as bob\./);

  await server.addUser('zoe');
  const users = await alice.get('/admin/users?search=o&from=bob');
  const zoe = await alice.open(users.links.find(({ search }) => search.includes('name=zoe')));
  const rest = await alice.post('/admin/user', { ...zoe.hidden, change: 'remove', confirm: 'zoe' });
  assert.equal(rest.url.search, '?search=o&from=bob&done=remove');
});

test('a grant that no longer works says why', async () => {
  await server.admin(['user', 'groups', 'bob', '--join', 'staff']);
  const { client } = await obtainTokens(server, { browser: bob, resource: server.urls[1] });
  const reason = async () =>
    (await alice.get('/admin/grants?service=wiki')).text.match(/Not working: ([^.]*)/)?.[1];
  const reconfigure = (wiki) => {
    server.writeConfig({ mcpServers: { ...mcpServers, wiki } });
    return server.restart();
  };
  assert.equal(await reason(), undefined);
  await alice.post('/admin/groups', { name: 'bob' });
  assert.match(await reason(), /no longer allowed/);
  assert.match((await bob.get('/account')).text, /Not working: .*no longer allowed/);
  await reconfigure({ builtin: 'notes', path: '/moved' });
  assert.match(await reason(), /URL or command has changed/);
  await reconfigure(undefined);
  assert.match(await reason(), /no longer offered/);
  await alice.post('/admin/client', { id: client.client_id, change: 'disable' });
  assert.match(await reason(), /disabled this app/);
  await server.addUser('dan');
  await server.token('dan', 'notes');
  await alice.post('/admin/user', { name: 'dan', change: 'disable' });
  assert.match((await alice.get('/admin/grants?user=dan')).text, /the user is disabled/);
});

test('a user’s last use and a client’s name outlast their grants', async () => {
  await server.addUser('eve');
  const client = await registerClient(server, { client_name: 'Short-lived Editor' });
  const tokens = await obtainTokens(server, { user: 'eve', client });
  await (await (await connect(server.urls[0], { token: tokens.access_token })).call('whoami')).answer();
  await alice.post('/admin/client', { id: client.client_id, change: 'remove' });
  assert.match((await alice.get('/admin/users?search=eve')).text, /eve none 0 [\w ]+ just now/);
  assert.doesNotMatch((await alice.get('/admin/users?search=eve')).text, /never/);
  const log = await alice.get('/admin/audit?client=lived+editor&event=tool');
  assert.match(log.text, / 1 event.*tool\.called eve Short-lived Editor/);
});

test('the audit log names the personal token that made a call', async () => {
  const label = 'Night "job"';
  const [token] = (await bob.post('/account/token', await tokenForm(bob, label))).text.match(TOKEN);
  const [{ id }] = await grantsLabelled(label);
  const client = await connect(server.urls[0], { token });
  for (const tool of ['whoami', 'notes_write']) await (await client.call(tool)).answer();
  await flushAudit(server);
  const [call, refusal] = await auditLines(server, "detail LIKE '%Night%' AND event LIKE '%call%'");
  const detail = JSON.parse(call.replace('tool.called ', ''));
  assert.deepEqual([detail.grant, detail.token], [id, label]);
  assert.ok(refusal.endsWith(`(grant ${id}, personal token ${label})`), refusal);
  const page = await alice.get('/admin/audit?event=tool.called&detail=NIGHT');
  assert.ok(page.text.includes(label) && page.text.includes(`grant ${id}`), page.text);
});

test('Cancel on an app’s sign-in page redirects only where that is safe', async () => {
  const cancel = async (redirect, fields) => {
    const client = await registerClient(server, { redirect_uris: [redirect] });
    const browser = new Browser();
    const { hidden } = await browser.open(authorizationRequest(server, client, { state: 's' }).url);
    return browser.send(`${server.url}/login/cancel`, {
      method: 'POST',
      headers: { 'content-type': 'application/x-www-form-urlencoded' },
      body: new URLSearchParams({ ...hidden, ...fields }).toString(),
    });
  };
  const { searchParams } = (await cancel('http://127.0.0.1:9/back')).location;
  assert.deepEqual([searchParams.get('error'), searchParams.get('state')], ['access_denied', 's']);
  const page = await cancel('https://app.example/back');
  assert.equal(page.location, undefined);
  assert.match(page.text, /You cancelled signing in.*Return to app\.example/);
  assert.equal((await cancel('http://127.0.0.1:9/back', { csrf: 'x' })).status, 403);
  assert.doesNotMatch((await new Browser().open(`${server.url}/login`)).text, /Cancel/);
});

test('a refusal says whom to ask', async () => {
  const wrong = await new Browser({ password: 'not the one' }).visit(`${server.url}/`);
  for (const page of [wrong, await bob.get('/admin')])
    assert.ok(page.text.includes(`ask an administrator of ${new URL(server.url).host}`), page.text);
});
