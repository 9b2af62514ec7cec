// What /account, /invite and /admin allow and refuse.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, before, test } from 'node:test';

import { auditLines, flushAudit, signIn } from '../support/clients/console.mjs';
import { Browser, obtainTokens } from '../support/clients/login.mjs';
import { connect } from '../support/clients/mcp.mjs';
import { assertRefused, gateStatus, refresh } from '../support/clients/oauth.mjs';
import { CLIENT_ID, pressProviderButton, ScriptedProvider } from '../support/servers/openid.mjs';
import { ON_POSTGRES, PASSWORD, ROOT, startPostern } from '../support/postern.mjs';

const TOKEN = /postern_pat_[\w-]+/;
let server, alice, bob;

before(async () => {
  const mcpServers = {
    notes: { builtin: 'notes', toolScopes: { notes_delete: 'notes:purge' } },
    // At /admin/mcp, which the pages must leave to it.
    admin: { builtin: 'notes', allow: ['@staff'] },
  };
  server = await startPostern({
    config: { mcpServers },
    users: { alice: { admin: true }, bob: {} },
  });
  [alice, bob] = [await signIn(server, 'alice'), await signIn(server, 'bob')];
});
after(() => server.stop());

async function newUser(name, options) {
  await server.addUser(name, options);
  return signIn(server, name);
}

async function grantOf({ client }) {
  const [{ id }] = await server.sql(
    `SELECT id FROM grants WHERE client_id = '${client.client_id}'`,
  );
  return id;
}

async function invite(by, fields) {
  const page = await by.post('/admin/invite', fields);
  return page.text.match(/http\S+\/invite\?token=[\w-]{43}/)[0];
}

/** Read from the route table, so that a new route cannot escape these tests. */
const routes = [
  ...readFileSync(join(ROOT, 'app/console/console.c'), 'utf8').matchAll(
    /\{"(\/(?:account|admin)[^"]*)", HTTP_(GET|POST)/g,
  ),
].map(([, path, method]) => ({ path, method: method.toLowerCase() }));

test('every route needs a session, every admin route an admin, and every POST its token', async () => {
  assert.ok(routes.length >= 17);
  const tokens = await obtainTokens(server, { browser: alice });
  const fields = {
    ...{ grant: await grantOf(tokens), id: tokens.client.client_id, name: 'bob', groups: 'staff' },
    ...{ change: 'disable', username: 'mallory', service: 'notes', days: 1 },
    ...{ old_password: PASSWORD, new_password: 'long enough', repeated_password: 'long enough' },
  };
  const [{ last }] = await server.sql('SELECT max(id) AS last FROM audit');
  const gone = await signIn(server, 'alice');
  const cookies = new Map(gone.cookies);
  await gone.post('/logout');
  gone.cookies = cookies;
  for (const { path, method } of routes) {
    assert.equal((await gone[method](path, fields)).url.pathname, '/login', path);
    if (path.startsWith('/admin'))
      assert.equal((await bob[method](path, fields)).status, 403, path);
    if (method === 'get') continue;
    for (const [csrf, headers] of [
      [null],
      [bob.csrf],
      [alice.csrf, { origin: 'https://evil.test' }],
    ]) {
      assert.equal((await alice.post(path, { ...fields, csrf }, headers)).status, 403, path);
    }
    await alice.get(`${path}?${new URLSearchParams({ ...fields, csrf: alice.csrf })}`);
  }
  await flushAudit(server);
  assert.deepEqual(
    await auditLines(server, `id > ${last} AND event NOT LIKE 'signin.%' AND detail != 'flush'`),
    routes
      .filter(({ path }) => path.startsWith('/admin'))
      .map(({ path }) => `admin.refused ${path}`),
  );
  assert.ok(!(await bob.get('/account')).links.some(({ pathname }) => pathname === '/admin'));
});

test('signing in leads back to the page that was asked for', async () => {
  const page = await new Browser().visit(`${server.url}/admin/audit?user=bob&event=signin`);
  assert.equal(page.url.href, `${server.url}/admin/audit?user=bob&event=signin`);
});

test('a user sees and revokes their own grants, and nobody else’s', async () => {
  const tokens = await obtainTokens(server, { browser: bob, scope: 'notes:write' });
  const grant = await grantOf(tokens);
  assert.match(
    (await bob.get('/account')).text,
    /Test client Unverified.* notes:write just now never/,
  );
  assert.equal(await gateStatus(server, tokens.access_token), 200);
  await flushAudit(server);
  assert.match((await bob.get('/account')).text, /notes:write just now just now/);

  assert.ok(!(await alice.get('/account')).html.includes(`"grant-${grant}"`));
  assert.equal((await alice.post('/account/revoke', { grant })).status, 404);
  assert.equal(await gateStatus(server, tokens.access_token), 200);
  assert.match(
    (await bob.post('/account/revoke', { grant })).text,
    /Revoked\..*No app is connected/,
  );
  assert.equal(await gateStatus(server, tokens.access_token), 401);
  assertRefused(await refresh(server, tokens), 400, 'invalid_grant');
  assert.deepEqual(await auditLines(server, "event = 'grant.revoked' AND user = 'bob'"), [
    `grant.revoked grant ${grant}: by bob`,
  ]);
});

test('a personal token has the scopes and lifetime asked for, and is shown once', async () => {
  const page = await bob.post('/account/token', { service: 'notes', days: 7, label: 'cron' });
  const [token] = page.text.match(TOKEN);
  assert.equal(page.headers['cache-control'], 'no-store');
  const client = await connect(server.urls[0], { token });
  assert.equal((await client.call('whoami')).status, 200);
  assert.equal((await client.call('notes_write', { title: 'a', text: 'b' })).status, 403);
  const later = await bob.get('/account');
  assert.match(later.text, /cron.* notes:read in 7 days/);
  assert.doesNotMatch(later.html, TOKEN);
});

test('no token is made beyond what the user may hold', async () => {
  for (const [fields, problem] of [
    [{ service: 'admin' }, /no such service/],
    [{ service: null }, /no such service/],
    [{ scope: ['notes:write', 'notes:purge'] }, /may not hold/],
    [{ scope: 'admin:read' }, /may not hold/],
    [{ days: 366 }, /1 to 365 days/],
    [{ days: '-1' }, /1 to 365 days/],
    [{ label: 'a\u202eb' }, /only visible characters/],
  ]) {
    const page = await bob.post('/account/token', { service: 'notes', days: 1, ...fields });
    assert.equal(page.status, 400);
    assert.match(page.text, problem);
  }
  const tokens = await server.sql("SELECT 1 FROM tokens WHERE user = 'bob' AND kind = 'personal'");
  assert.equal(tokens.length, 1);
});

test('a user cannot pile up personal tokens', async () => {
  const hoarder = await newUser('hoarder');
  const create = async () =>
    (await hoarder.post('/account/token', { service: 'notes', days: 1 })).status;
  const statuses = await Promise.all(Array.from({ length: 102 }, create));
  assert.deepEqual(statuses.sort(), [...Array(100).fill(200), 409, 409]);
  await server.admin(['user', 'remove', 'hoarder']);
});

const changePassword = (browser, old_password, new_password, repeated_password = new_password) =>
  browser.post('/account/password', { old_password, new_password, repeated_password });

test('changing the password needs the old one, and signs out only the other browsers', async () => {
  const [here, there] = [await newUser('carol'), await signIn(server, 'carol')];
  assert.match(
    (await changePassword(here, 'wrong', 'a new password')).text,
    /current password is wrong/,
  );
  assert.match((await changePassword(here, PASSWORD, 'short')).text, /at least 8/);
  assert.match((await changePassword(here, PASSWORD, 'a new password', 'typo')).text, /differ/);
  assert.equal((await there.get('/account')).url.pathname, '/account');

  assert.match(
    (await changePassword(here, PASSWORD, 'a new password')).text,
    /password is changed/,
  );
  assert.equal((await there.get('/account')).url.pathname, '/login');
  const anew = await signIn(server, 'carol', { password: 'a new password' });
  assert.equal((await anew.get('/account')).url.pathname, '/account');
  assert.deepEqual(await auditLines(server, "event LIKE 'password.%'"), [
    'password.refused wrong password, from 127.0.0.1',
    'password.changed by carol',
  ]);
});

test('guessing the old password is throttled', async () => {
  const thief = await newUser('dave');
  let page;
  let guesses = 0;
  do page = await changePassword(thief, `guess ${guesses}`, 'a new password');
  while (page.status === 403 && ++guesses < 20);
  assert.equal(page.status, 429);
  assert.ok(page.headers['retry-after'] > 0);
  assert.equal((await changePassword(thief, PASSWORD, 'a new password')).status, 429);
});

test('an account with no password cannot give itself one', async () => {
  const browser = await newUser('erin');
  await server.sql(`CREATE TEMP TABLE kept AS SELECT * FROM browser_session_record;
    UPDATE user_record SET password_hash = NULL WHERE name = 'erin';
    INSERT INTO browser_session_record SELECT * FROM kept WHERE true ON CONFLICT DO NOTHING`);
  assert.match((await browser.get('/account')).text, /no password to change/);
  assert.equal((await changePassword(browser, '', 'a new password')).status, 400);
});

test('an invitation creates the one account that the admin chose, once', async () => {
  const link = await invite(alice, { username: ' Fay', groups: '@staff, qa' });
  assert.ok(!(await alice.get('/admin/users')).html.includes(link.slice(-43)));
  const guests = [new Browser(), new Browser()];
  const forms = await Promise.all(guests.map((guest) => guest.open(link)));
  assert.equal((await guests[0].submit(forms[0], { password: 'short' })).status, 400);
  assert.equal((await guests[0].submit(forms[0], { password: PASSWORD, csrf: 'x' })).status, 403);
  const wish = { password: PASSWORD, username: 'root', admin: 'on', groups: 'wheel' };
  const pages = await Promise.all(guests.map((guest, index) => guest.submit(forms[index], wish)));
  assert.deepEqual(pages.map(({ status }) => status).sort(), [200, 403]);
  assert.deepEqual(
    await server.sql("SELECT name, admin, group_names FROM users WHERE name IN ('fay', 'root')"),
    [{ name: 'fay', admin: 0, group_names: 'staff qa' }],
  );
  assert.deepEqual(await auditLines(server, "user = 'fay' AND event LIKE 'invitation.%'"), [
    'invitation.created as a user in staff qa, by alice',
    'invitation.accepted invited by alice',
  ]);
  for (const [username, status] of [
    ['fay', 409],
    ['hoarder', 409],
    ['../x', 400],
  ]) {
    assert.equal((await alice.post('/admin/invite', { username })).status, status, username);
  }
});

test('an invitation ends on expiry, withdrawal or replacement, and with its inviter’s rights', async () => {
  const endings = [
    () => server.sql('UPDATE invitation_record SET expires_at = unixepoch()'),
    () => alice.post('/admin/withdraw', { name: 'guest' }),
    () => invite(alice, { username: 'guest' }),
    (name) => server.admin(['user', 'demote', name]),
    (name) => server.admin(['user', 'passwd', name, '--password-stdin'], { input: 'a new secret' }),
    (name) => server.sql(`UPDATE users SET disabled = 1 WHERE name = '${name}'`),
    (name) => server.sql(`DELETE FROM users WHERE name = '${name}'`),
  ];
  for (const [index, end] of endings.entries()) {
    const inviter = index < 3 ? alice : await newUser(`deputy${index}`, { admin: true });
    const guest = new Browser();
    const form = await guest.open(await invite(inviter, { username: 'guest', admin: 'on' }));
    await end(inviter.user);
    assert.equal((await guest.submit(form, { password: PASSWORD })).status, 403, String(end));
  }
  await server.sql("DELETE FROM users WHERE name LIKE 'deputy%'");
  assert.deepEqual(await server.sql("SELECT 1 FROM users WHERE name = 'guest'"), []);
});

test('an admin changes a user, with effect at once and an audit row that names them', async () => {
  const gus = await newUser('gus');
  const token = await server.token('gus', 'admin');
  const change = (change, fields) => alice.post('/admin/user', { name: 'gus', change, ...fields });
  const status = () => gateStatus(server, token, server.urls[1]);
  assert.equal(await status(), 401);
  assert.equal((await alice.post('/admin/groups', { name: 'gus', groups: 'a/b' })).status, 400);
  assert.match(
    (await alice.post('/admin/groups', { name: 'gus', groups: 'staff' })).text,
    /admin:write/,
  );
  assert.equal(await status(), 200);
  await change('promote');
  assert.equal((await gus.get('/admin')).status, 200);
  await change('demote');
  assert.equal((await gus.get('/admin')).status, 403);
  await change('disable');
  assert.equal(await status(), 401);
  await change('enable');
  assert.equal((await change('explode')).status, 400);
  assert.equal((await change('remove', { confirm: 'bob' })).status, 400);
  assert.equal(await status(), 200);
  await change('remove', { confirm: 'gus' });
  assert.equal(await status(), 401);
  assert.equal((await change('enable')).status, 404);
  assert.deepEqual(
    await auditLines(server, "user = 'gus' AND detail LIKE '%by alice'"),
    ['groups_changed now in staff,', 'promoted', 'demoted', 'disabled', 'enabled', 'removed'].map(
      (what) => `user.${what} by alice`,
    ),
  );
});

test('an admin disables and removes a client, and revokes anybody’s grant', async () => {
  const [first, second] = [
    await obtainTokens(server, { browser: bob }),
    await obtainTokens(server, { browser: bob }),
  ];
  const id = first.client.client_id;
  for (const [change, status] of [
    ['disable', 401],
    ['enable', 200],
    ['remove', 401],
  ]) {
    assert.equal((await alice.post('/admin/client', { id, change })).status, 200);
    assert.equal(await gateStatus(server, first.access_token), status, change);
  }
  assert.equal((await alice.get(`/admin/client?id=${id}`)).status, 404);
  assert.equal(await gateStatus(server, second.access_token), 200);
  const grant = await grantOf(second);
  const page = await alice.post('/admin/revoke', { grant, user: 'bob' });
  assert.equal(page.url.search, '?user=bob&done=revoked');
  assert.equal(await gateStatus(server, second.access_token), 401);
  assert.deepEqual(await auditLines(server, "client_id IS NOT NULL AND detail LIKE '%by alice'"), [
    ...['disabled', 'enabled', 'removed'].map((what) => `client.${what} by alice`),
    `grant.revoked grant ${grant}: by alice`,
  ]);
});

test('the last admin cannot be locked out, even by two admins at once', async () => {
  const admins = () => server.sql('SELECT name FROM users WHERE admin = 1 AND disabled = 0');
  for (const change of ['demote', 'disable', 'remove']) {
    const page = await alice.post('/admin/user', { name: 'alice', confirm: 'alice', change });
    assert.equal(page.status, 409);
    assert.match(page.text, /last admin/);
  }
  assert.deepEqual(await admins(), [{ name: 'alice' }]);

  await server.admin(['user', 'promote', 'bob']);
  await Promise.all(
    [alice, bob].map((admin) => admin.post('/admin/user', { name: admin.user, change: 'demote' })),
  );
  assert.equal((await admins()).length, 1);
  await server.admin(['user', 'promote', 'alice']);
});

test('with passwords off none can be set, and a newcomer cannot take an invited name', async (t) => {
  const provider = await new ScriptedProvider().start();
  t.after(provider.close);
  const other = await startPostern({ config: {}, users: {} });
  t.after(() => other.stop());
  const links = [other.setupLink, await other.admin(['user', 'invite', 'olive'])];
  const sso = { issuer: provider.url, clientId: CLIENT_ID, clientSecret: 'secret' };
  other.writeConfig({ sso: { ...sso, admins: ['subject:boss'], passwords: false } });
  await other.restart();

  const browser = new Browser();
  const login = await browser.open(`${other.url}/login`);
  for (const url of links) {
    const fields = {
      token: new URL(url).searchParams.get('token'),
      username: 'eve',
      password: PASSWORD,
      csrf: login.hidden.csrf,
    };
    const headers = { 'content-type': 'application/x-www-form-urlencoded' };
    const body = new URLSearchParams(fields).toString();
    assert.equal(
      (await browser.send(url.split('?')[0], { method: 'POST', headers, body })).status,
      403,
      url,
    );
  }
  const { location } = await pressProviderButton(browser, login);
  await browser.open(
    provider.approve(location, { claims: { sub: 'boss', preferred_username: 'olive' } }),
  );
  assert.deepEqual(await other.sql('SELECT name FROM users'), [{ name: 'olive-2' }]);

  const admin = await signIn(other, 'olive-2', { browser });
  assert.match((await admin.get('/admin/users')).text, /Passwords are off/);
  assert.equal((await admin.post('/admin/invite', { username: 'guest' })).status, 400);
  assert.equal((await changePassword(admin, '', 'a new password')).status, 400);
});

const rowsOf = (page) => [...page.html.matchAll(/<tr>\n([^]*?)<\/tr>/g)].map(([, row]) => row);
const nextOf = (page) => page.html.match(/href="([^"]*)" rel="next"/)?.[1].replaceAll('&amp;', '&');

/** Adds `count` rows of `values`, in which `n` counts from 1. */
const fill = (table, count, values) =>
  server.sql(`WITH RECURSIVE series(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM series WHERE n < ${count})
    INSERT INTO ${table} SELECT ${values} FROM series`);

test('paging keeps the filter and shows each row once', async () => {
  await fill('user_record (id, name, admin, created_at)', 120, "'id' || n, 'paged-' || n, 0, 1");
  await fill(
    'client_record (client_id, kind, created_at, metadata)',
    120,
    "'paged-' || n, 'dynamic', 1, '{}'",
  );
  await fill(
    'grant_record (user_id, client_id, service, binding, scope, created_at)',
    120,
    "(SELECT id FROM users WHERE name = 'alice'), 'paged-' || n, 'a&b', '', '', 1",
  );
  await server.sql(`INSERT INTO token_record (hash, kind, grant_id, scope, issued_at, expires_at)
    SELECT randomblob(32), 'access', id, '', 1, unixepoch() + 600 FROM grants WHERE service = 'a&b'`);
  await fill('audit_record (at, event, service, detail)', 120, "1, 'x.y', 'a&b', 'paged-' || n");
  for (const path of [
    '/admin/users?search=PAGED',
    '/admin/clients?search=paged&connected=on',
    '/admin/grants?service=a%26b',
    '/admin/audit?service=a%26b',
  ]) {
    const pages = [];
    for (let next = path; next; next = nextOf(pages.at(-1))) pages.push(await alice.get(next));
    const keys = pages.flatMap(rowsOf).map((row) => row.match(/paged-\d+/)[0]);
    assert.deepEqual([pages.length, keys.length, new Set(keys).size], [3, 120, 120], path);
  }
  assert.match(nextOf(await alice.get('/account')), /^\/account\?from=\d+$/);
});

test('each audit filter narrows the log, and the chart counts what is in it', async () => {
  await server.sql(`INSERT INTO audit_record (at, event, user, client_id, service, detail) VALUES
    (unixepoch('2001-02-03 23:59:59'), 'one.refused', 'u1', 'c1', 's', '100%'),
    (unixepoch('2001-02-04 00:00:00'), 'two.done', 'u10', 'c2', 's', '100 x')`);
  for (const [query, expected] of [
    ['', ['two.done', 'one.refused']],
    ['event=refused', ['one.refused']],
    ['user=u1', ['one.refused']],
    ['client=c2', ['two.done']],
    ['detail=0%25', ['one.refused']],
    ['detail=1_0', []],
    ['until=2001-02-03', ['one.refused']],
    ['since=2001-02-04', ['two.done']],
    ['since=2001-02-03&until=2001-02-03', ['one.refused']],
    ['event=TWO&user=U10&client=C2&detail=+X', ['two.done']],
    ["user=' OR 1 --", []],
  ]) {
    const rows = rowsOf(await alice.get(`/admin/audit?service=s&${query}`));
    assert.deepEqual(
      rows.map((row) => row.match(/>(\w+\.\w+)<\/th>/)[1]),
      expected,
      query,
    );
  }
  for (const query of ['until=soon', 'since=2001-02-30']) {
    const page = await alice.get(`/admin/audit?user=typed&${query}`);
    assert.equal(page.status, 400);
    assert.ok(page.inputs.some(({ value }) => value === 'typed'));
  }

  await flushAudit(server);
  const [{ events, refusals }] = await server.sql(`SELECT count(*) AS events,
    count(*) FILTER (WHERE event LIKE '%refused' OR event = 'signin.failed') AS refusals FROM audit WHERE at > '2020-01-01'`);
  assert.ok(refusals > 0);
  for (const path of ['/admin', '/admin/audit']) {
    assert.ok(
      (await alice.get(path)).text.includes(`Events ${events} Refusals ${refusals} `),
      path,
    );
  }
  await fill('audit_record (at, event, service)', 70, "1, CASE n % 2 WHEN 0 THEN 'x.refused' ELSE 'x.failed' END, 'old'");
  for (const [query, count] of [
    ['event=Refused&since=2020-01-01', refusals],
    ['event=refused&service=OLD', 70],
  ]) {
    assert.ok((await alice.get(`/admin/audit?${query}`)).text.includes(` ${count} event`), query);
  }
});

/** The server's own time, which other tests running beside this one do not stretch. */
function processorMs() {
  const [user, system] = readFileSync(`/proc/${server.pid}/stat`, 'utf8').split(' ').slice(13);
  return (Number(user) + Number(system)) * 10;
}

test('pages stay quick with a million audit rows and 100,000 clients and grants', { skip: ON_POSTGRES && 'it measures the time that SQLite takes in this process' }, async (t) => {
  await fill(
    'client_record (client_id, kind, name, used, created_at, metadata)',
    100000,
    "printf('%032d', n), 'dynamic', 'Client ' || n, 1, unixepoch(), json_object('x', printf('%300d', n))",
  );
  await fill(
    'grant_record (user_id, client_id, service, binding, scope, created_at)',
    100000,
    "'id' || (n % 120 + 1), printf('%032d', n), 'bulk', '', 'notes:read', unixepoch()",
  );
  await server.sql(`INSERT INTO token_record (hash, kind, grant_id, scope, issued_at, expires_at)
    SELECT CAST(printf('%032d', id) AS BLOB), 'access', id, '', 1, unixepoch() + 600
    FROM grants WHERE service = 'bulk'`);
  await fill(
    'audit_record (at, event, user, client_id, service, detail)',
    1000000,
    `unixepoch() - (1000000 - n) / 20, CASE n % 9 WHEN 0 THEN 'call.refused' ELSE 'tool.called' END, 'bob',
     printf('%032d', n % 1000), 'notes', '{"tool":"notes_read","outcome":"ok","ms":1}'`,
  );
  // These have to look at every row: a chart, a sum of grants, a filter that matches nothing.
  const scans = [
    ...['/admin', '/admin/audit', '/admin/users', '/admin/audit?user=nobody'],
    ...['/admin/audit?detail=nothing', '/admin/clients?search=nothing', '/admin/grants?service=no'],
  ];
  const others = [
    ...['/account', '/admin/clients', '/admin/clients?from=200'],
    ...['/admin/grants', '/admin/grants?user=paged-7', '/admin/audit?from=5000'],
  ];
  for (const path of [...others, ...scans]) {
    const started = processorMs();
    for (let round = 0; round < 3; round++) assert.equal((await alice.get(path)).status, 200);
    const ms = Math.round((processorMs() - started) / 3);
    t.diagnostic(`${path}: ${ms} ms`);
    assert.ok(ms < (scans.includes(path) ? 1000 : 100), `${path} took ${ms} ms`);
  }
});
