// Single sign-on's claims and rules: who gets in, under which name, and with which rights.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { test } from 'node:test';

import { Browser, obtainTokens } from '../support/clients/login.mjs';
import { CLIENT_ID, signingKey } from '../support/servers/openid.mjs';
import {
  accountOf,
  admitted,
  assertRefused,
  client,
  configuration,
  configure,
  isSignedIn,
  provider,
  reload,
  server,
  signIn,
} from '../support/sso.mjs';

test('the fortieth key signs in someone with thousands of groups', async (t) => {
  const { keys } = provider;
  t.after(() => Object.assign(provider, { keys }));
  provider.keys = Array.from({ length: 40 }, () => signingKey());
  for (const length of [700, 15000]) {
    const groups = [...Array.from({ length }, () => randomUUID()), 'root'];
    assert.equal((await admitted({ key: provider.keys[39], claims: { groups } })).admin, 1);
  }
  const groups = ['g'.repeat(1 << 20)];
  await assertRefused({ claims: { groups } }, 502, /too large/);
});

test("Zitadel's audiences and roles are understood", async (t) => {
  const groupsClaim = 'urn:zitadel:iam:org:project:roles';
  await configure(t, { groupsClaim });
  const given = { 2915: 'acme.example' };
  for (const [roles, admin] of [
    [{ root: given, other: given }, 1],
    [[{ other: given }, { root: given }], 1],
    [{ root: false, other: { root: given } }, 0],
    [{ root: null, other: 'root' }, 0],
  ]) {
    const claims = { aud: ['2915', CLIENT_ID], azp: CLIENT_ID, [groupsClaim]: roles };
    assert.equal((await admitted({ claims })).admin, admin, JSON.stringify(roles));
  }
});

test('a step of the path to the groups may have dots', async (t) => {
  await configure(t, { groupsClaim: 'resource_access.mcp.example.com.roles' });
  const roles = { roles: ['root'] };
  for (const [resource_access, admin] of [
    [{ mcp: {}, 'mcp.example.com': roles }, 1],
    [{ mcp: roles }, 0],
    ['root', 0],
  ]) {
    assert.equal((await admitted({ claims: { resource_access } })).admin, admin);
  }
});

test('groups that were left out are an error, and take nothing away', async (t) => {
  const overage = { _claim_names: { groups: 'src1' } };
  for (const email of ['many@other.example', 'many@example.com']) {
    const person = { sub: email, email };
    const { browser } = await signIn({ claims: { ...person, groups: ['/eng', 'root'] } });
    const account = await accountOf(email);
    for (const script of [
      { claims: { ...person, ...overage } },
      { claims: { ...person, hasgroups: true } },
      { claims: person, userinfo: [200, { sub: email, ...overage }] },
    ]) {
      await assertRefused(script, 502, /_claim_names/);
    }
    assert.deepEqual([await accountOf(email), await isSignedIn(browser)], [account, true]);
  }
  await configure(t, { groupsClaim: 'roles' });
  assert.equal((await admitted({ claims: { ...overage, roles: ['root'] } })).admin, 1);
  await reload(configuration({ allow: ['domain:example.com'], admins: [], groups: {} }));
  assert.ok(await admitted({ claims: overage }));
});

test('an unverified email is named as the cause', async () => {
  const reason = /not verified someone@example.com: email_verified is false/;
  await assertRefused({ claims: { email_verified: false } }, 403, reason);
  const { name } = await admitted({ claims: { email_verified: false, groups: ['/eng'] } });
  const [{ detail }] = await server.sql(`SELECT detail FROM audit
    WHERE user = '${name}' AND event = 'signin.succeeded'`);
  assert.match(detail, reason);
});

test('admission takes a verified email, its exact domain, a group or a subject', async () => {
  const outsider = { email: 'x@other.example' };
  const unsaid = { email_verified: undefined };
  const info = (claims) => ({ userinfo: [200, { sub: 'info', ...claims }] });
  for (const script of [
    { claims: { email: 'X@EXAMPLE.com', email_verified: 'true' } },
    { claims: { email: 'kim@other.example' } },
    { claims: { ...unsaid, xms_edov: true } },
    { claims: { ...outsider, groups: '/eng' } },
    { claims: { ...outsider, groups: [1, 'root'] } },
    { claims: { ...outsider, sub: 'known' } },
    { claims: { ...outsider, sub: 'info' }, ...info({ groups: ['/eng'] }) },
  ]) {
    assert.ok(await admitted(script), JSON.stringify(script));
  }
  for (const script of [
    { claims: unsaid },
    { claims: { email_verified: false, xms_edov: true } },
    { claims: { email_verified: 'false' } },
    { claims: { email: 'x@sub.example.com' } },
    { claims: { email: 'x@notexample.com' } },
    { claims: { email: 'x@other.example@example.com' } },
    { claims: { email: '\u212aim@other.example' } },
    { claims: { ...outsider, preferred_username: 'x@example.com', hd: 'example.com' } },
    { claims: { ...outsider, groups: ['eng', '/ENG', '/eng/sub', 'x /eng'] } },
    { claims: { ...unsaid, sub: 'info' }, ...info({ ...outsider, email_verified: true }) },
    { claims: { ...outsider, sub: 'info', groups: [] }, ...info({ groups: ['/eng'] }) },
  ]) {
    await assertRefused(script, 403, /not admitted/);
  }
});

test('with no rule, nobody is admitted', async (t) => {
  await configure(t, { allow: undefined, admins: undefined });
  assert.match(server.stderr, /admits nobody/);
  await assertRefused({ claims: { groups: ['/eng', 'root'] } }, 403, /not admitted/);
});

test('a new name is safe, and was never used nor mentioned in the configuration', async () => {
  await admitted({ claims: { sub: 'gone', preferred_username: 'retired' } });
  await server.sql("DELETE FROM users WHERE name = 'retired'");
  assert.equal(await accountOf('gone'), undefined);
  for (const [preferred_username, expected] of [
    ['retired', 'retired-2'],
    ['Scoped', 'scoped-2'],
    ['dormant', 'dormant-2'],
    ['idle', 'idle-2'],
    ['remote', 'remote-3'],
    ['flagged', 'flagged-2'],
    ['everywhere', 'everywhere-2'],
    ['--../Ada..L <x>.@corp', 'ada.l-x'],
    ['n'.repeat(200), 'n'.repeat(32)],
  ]) {
    assert.equal((await admitted({ claims: { preferred_username } })).name, expected);
  }
});

test('a user name that is not Latin gives way to the email', async () => {
  for (const [preferred_username, email, expected] of [
    ['管理', 'li.wei@example.com', 'li.wei'],
    ['Иван2', 'ivan@example.com', 'ivan'],
    ['José', 'jose@example.com', 'jose'],
    ['--', 'dash@example.com', 'dash'],
  ]) {
    assert.equal((await admitted({ claims: { preferred_username, email } })).name, expected);
  }
  const unspellable = { preferred_username: '管理', email: '管理@example.com' };
  assert.match((await admitted({ claims: unspellable })).name, /^user(-\d)?$/);
  const claims = { sub: 'thin', preferred_username: 'Ωμέγα', email: undefined, groups: ['/eng'] };
  const userinfo = [200, { sub: 'thin', email: 'omega@example.com' }];
  assert.equal((await admitted({ claims, userinfo })).name, 'omega');
});

test('rights given in postern stay, whether before or after the provider gave them', async () => {
  for (const [name, first] of [
    ['before', []],
    ['after', ['/eng', 'root']],
  ]) {
    const as = (groups) => admitted({ claims: { sub: name, preferred_username: name, groups } });
    await as(first);
    await server.admin(['user', 'promote', name]);
    await server.admin(['user', 'groups', name, '--join', 'staff']);
    await as(['/eng', 'root']);
    assert.match(JSON.stringify(await as([])), /"admin":1,.*staff/);
    await server.admin(['user', 'demote', name]);
    await server.admin(['user', 'groups', name, '--leave', 'staff']);
    await as(['/eng', 'root']);
    await as(['/eng', 'root']);
    assert.deepEqual(await as([]), { name, admin: 0, groups: 'all' });
  }
});

test("saving the Groups form does not make the provider's groups stay", async () => {
  const as = (groups) => admitted({ claims: { sub: 'f', preferred_username: 'f', groups } });
  await as(['/eng']);
  const { browser } = await signIn({ claims: { groups: ['root'] } });
  const { csrf } = (await browser.open(`${server.url}/`)).hidden;
  await browser.open(`${server.url}/admin/groups`, {
    method: 'POST',
    headers: { 'content-type': 'application/x-www-form-urlencoded' },
    body: new URLSearchParams({ csrf, name: 'f', groups: 'all staff local' }).toString(),
  });
  assert.equal((await as([])).groups, 'all local');
});

test('groups and admin come only by rule, and each sign-in sets them anew', async () => {
  const as = (groups) => admitted({ claims: { sub: 'g', preferred_username: 'g', groups } });
  assert.deepEqual(await as(['staff', 'admin']), { name: 'g', admin: 0, groups: 'all' });
  assert.deepEqual(await as(['/eng', 'root']), { name: 'g', admin: 1, groups: 'all staff' });
  await server.sql("UPDATE user_record SET group_names = 'all staff local' WHERE name = 'g'");
  assert.deepEqual(await as([]), { name: 'g', admin: 0, groups: 'all local' });
  await server.sql("UPDATE user_record SET admin = 1 WHERE name = 'g'");
  assert.equal((await as([])).admin, 1);
});

test('whoever is no longer admitted loses sessions, tokens and what was conferred', async () => {
  const claims = { sub: 'leaver', email: 'leaver@other.example', groups: ['/eng', 'root'] };
  const { browser } = await signIn({ claims });
  const { access_token } = await obtainTokens(server, { client, browser });
  const headers = { authorization: `Bearer ${access_token}` };
  const isRefused = async () => (await fetch(server.urls[0], { headers })).status === 401;
  const failing = { claims: { ...claims, groups: undefined }, userinfo: [503, {}] };
  await assertRefused(failing, 502, /UserInfo/);
  assert.deepEqual([await isRefused(), await isSignedIn(browser)], [false, true]);
  await assertRefused({ claims: { ...claims, groups: [] } }, 403, /not admitted/);
  assert.deepEqual([await isRefused(), await isSignedIn(browser)], [true, false]);
  assert.deepEqual(await accountOf('leaver'), { name: 'leaver', admin: 0, groups: '' });
});

test('an admin who is no longer admitted leaves no invitation behind', async () => {
  const claims = { sub: 'host', email: 'host@other.example', groups: ['/eng'] };
  const { browser } = await signIn({ claims });
  await server.admin(['user', 'promote', 'host']);
  const { csrf } = (await browser.open(`${server.url}/`)).hidden;
  const page = await browser.open(`${server.url}/admin/invite`, {
    method: 'POST',
    headers: { 'content-type': 'application/x-www-form-urlencoded' },
    body: new URLSearchParams({ csrf, username: 'way-back', admin: 'on' }).toString(),
  });
  const [link] = page.text.match(/http\S+\/invite\?token=[\w-]{43}/);
  await assertRefused({ claims: { ...claims, groups: [] } }, 403, /not admitted/);
  assert.equal((await new Browser().open(link)).status, 403);
});

test('the admin page warns that removal does not keep out whom the provider admits', async () => {
  const { browser, sub } = await signIn({ claims: { groups: ['root'] } });
  const pageOf = async (name) => (await browser.open(`${server.url}/admin/user?name=${name}`)).text;
  assert.match(await pageOf((await accountOf(sub)).name), /does not keep them out/);
  assert.doesNotMatch(await pageOf('alice'), /does not keep them out/);
});

test("a provider's words about a person stay text in the sqlite3 shell", async () => {
  for (const email of ['\x1b[2J@other.example', `${'e'.repeat(2000)}@other.example`]) {
    await admitted({ claims: { sub: 'painter', email, groups: ['/eng'] } });
    const rows = await server.sql("SELECT email FROM identities WHERE subject = 'painter'");
    assert.deepEqual(rows, [{ email: null }]);
  }
  await assertRefused({ claims: { sub: 'a\x1b[2J' } }, 403, /its sub/);
});

test('a disabled account stays out, and no password opens an account of the provider', async () => {
  const claims = { sub: 'barred', preferred_username: 'barred' };
  await admitted({ claims });
  const guess = await new Browser({ user: 'barred', password: '' }).visit(`${server.url}/login`);
  assert.equal(guess.status, 403);
  await server.sql("UPDATE users SET disabled = 1 WHERE name = 'barred'");
  await assertRefused({ claims }, 403, /disabled/);
});

test('single sign-on needs no second factor, and its accounts cannot add one', async (t) => {
  t.after(() => reload(configuration()));
  await reload({ ...configuration(), secondFactor: 'everyone' });
  const { browser } = await signIn();
  assert.equal(await isSignedIn(browser), true);
  for (const path of ['/account/totp', '/account/passkey'])
    assert.match((await browser.open(server.url + path)).text, /add a second factor there/);
});
