// Authenticator apps, with oathtool as the app; recovery codes; and who counts as signed in.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';

import { auditLines, flushAudit } from '../support/clients/console.mjs';
import { oathtool, recoveryCodesOn, secretOn } from '../support/clients/factors.mjs';
import { Browser, authorizationRequest, registerClient } from '../support/clients/login.mjs';
import { PASSWORD, Postern, run, scratch, startPostern } from '../support/postern.mjs';
import { proves } from '../support/proves.mjs';
import { addApp, codeOf, configure, givePassword, isSignedIn, pass, post, server, site, userWithApp } from './site.mjs';

const STEP = '/login/second-factor';
const NEW_PASSWORD = { password: PASSWORD, repeated_password: PASSWORD };
const factorOn = (page) => page.html.match(/name="factor" value="(\w+)"/)[1];

async function tryCode(user, code) {
  const { browser, page } = await givePassword(user);
  assert.equal(page.url.pathname, STEP);
  await browser.submit(page, { code });
  return isSignedIn(browser);
}

test('an app is stored only after a right code, and its secret only sealed', async () => {
  await server.addUser('ann');
  const { browser, page } = await givePassword('ann', '/account/totp');
  const other = (await givePassword('ann')).browser;
  assert.match(page.text, /otpauth:\/\/totp\/postern:ann%40127\.0\.0\.1\?secret=[A-Z2-7]{32}&issuer=postern /);
  const refused = await browser.submit(page, { code: await codeOf(secretOn(page), 3000) });
  assert.deepEqual([refused.status, secretOn(refused)], [400, secretOn(page)]);
  assert.deepEqual(await server.sql("SELECT kind FROM factors WHERE user = 'ann'"), []);
  assert.equal((await browser.submit(page, { code: await codeOf(secretOn(page)), csrf: 'x' })).status, 403);

  const { secret, codes } = await addApp(browser, refused);
  assert.equal(new Set(codes).size, 10);
  assert.deepEqual([await isSignedIn(browser), await isSignedIn(other)], [true, false]);
  assert.deepEqual(await server.sql("SELECT kind FROM factors WHERE user = 'ann'"), [{ kind: 'totp' }]);
  const [{ key_text: stored }] = await server.sql('SELECT key_text FROM factor_record');
  const bits = [...secret].map((c) => 'ABCDEFGHIJKLMNOPQRSTUVWXYZ234567'.indexOf(c).toString(2).padStart(5, 0));
  assert.ok(!Buffer.from(stored, 'base64url').toString('hex').includes(BigInt(`0b${bits.join('')}`).toString(16)));
  assert.ok(!stored.includes(secret));

  const replaced = await addApp(browser, await browser.open(`${site}/account/totp`));
  assert.equal(replaced.codes, null);
  assert.equal(await tryCode('ann', await codeOf(secret)), false);
  assert.equal(await tryCode('ann', await codeOf(replaced.secret)), true);
});

test('a code works once, near its time, however it is spaced', async (t) => {
  proves(t, 'postern:totp:algorithm', 'postern:totp:single-use');
  const { secret, codes } = await userWithApp('bea');
  pass(300);
  const { browser, page } = await givePassword('bea');
  for (const later of [-61, 120])
    assert.equal((await browser.submit(page, { code: await codeOf(secret, later) })).status, 403);
  const code = await codeOf(secret, 30);
  assert.equal((await browser.submit(page, { code, csrf: 'x' })).status, 403);
  const spaced = ` ${code.slice(0, 3)}\u00a0${code.slice(3)} `;
  assert.equal((await browser.submit(page, { code: spaced })).url.pathname, '/account');
  assert.equal(await tryCode('bea', code), false);

  const racers = await Promise.all([0, 1].map(() => tryCode('bea', codes[0].toUpperCase())));
  assert.deepEqual(racers.sort(), [false, true]);
  await flushAudit(server);
  const lines = await auditLines(server, "user = 'bea' AND event != 'user.added'");
  assert.deepEqual([...new Set(lines.map((line) => line.replace(/,? from .*/, '')))], [
    'signin.succeeded by password',
    'factor.added authenticator app, by bea',
    'signin.succeeded by adding a second factor',
    'signin.started by password',
    'signin.failed wrong or used code after the password',
    'signin.succeeded by password and authenticator app',
    'signin.succeeded by password and recovery code',
  ]);
});

test('wrong codes are throttled for the account, across browsers and restarts', async (t) => {
  proves(t, 'postern:totp:throttle');
  const { secret, codes } = await userWithApp('cat');
  const guesser = await givePassword('cat');
  const guess = (code) => guesser.browser.submit(guesser.page, { code });
  const replies = await Promise.all([...'abcdefgh'].map((code) => guess(code)));
  assert.deepEqual(replies.map(({ status }) => status).sort(), [403, 403, 403, 403, 403, 429, 429, 429]);
  pass(30);
  assert.equal((await guess('000000x')).status, 403);
  await server.restart();
  const { browser, page } = await givePassword('cat');
  for (const code of [await codeOf(secret), codes[0]]) {
    const { status, headers } = await browser.submit(page, { code });
    assert.ok(status === 429 && headers['retry-after'] > 30 && headers['retry-after'] <= 60);
  }
  pass(60);
  assert.equal((await browser.submit(page, { code: codes[0] })).url.pathname, '/account');
  assert.equal((await guess('wrong')).status, 403);
  assert.equal((await guess(await codeOf(secret))).url.pathname, '/account');
});

test('a browser that has given only the password holds no authority', async (t) => {
  const wiki = { url: `${server.url}/nowhere`, headers: { 'X-Key': '${secret:key}' } };
  await configure(t, { mcpServers: { notes: { builtin: 'notes', path: '/mcp' }, wiki } });
  const { secret, browser: owner } = await userWithApp('dan', { admin: true });
  const factor = factorOn(await owner.open(`${site}/account`));
  const client = await registerClient(server);
  const local = (parameters) => authorizationRequest(server, client, parameters).url.replace(server.url, '');
  const consent = await owner.open(site + local());
  const { browser, page } = await givePassword('dan', local());
  assert.equal(page.url.pathname, STEP);
  assert.ok(![...browser.cookies.keys()].some((name) => name.includes('device')));

  for (const path of ['/', '/account', '/account/totp', '/account/passkey', '/admin', '/login', '/connect/wiki', local()])
    assert.equal((await browser.open(site + path)).url.pathname, STEP, path);
  const fields = { pending: consent.hidden.pending, decision: 'allow', scope: 'notes:read', service: 'notes', days: 1, factor, name: 'dan' };
  for (const path of ['/consent', '/connect/wiki', '/account/token', '/account/totp', '/account/remove-factor', '/account/recovery-codes', '/admin/factors'])
    assert.equal((await post(browser, page, path, fields)).url.pathname, STEP, path);
  const device = await browser.open(`${site}/device`);
  assert.equal((await browser.submit(device, { user_code: 'BCDF-GHJK' })).url.pathname, STEP);
  const silent = await browser.open(site + local({ prompt: 'none' }));
  assert.equal(silent.location.searchParams.get('error'), 'login_required');

  const half = new Map(browser.cookies);
  const asked = await browser.submit(page, { code: await codeOf(secret) });
  assert.ok((await browser.submit(asked, { decision: 'allow', scope: asked.ticked })).location.searchParams.has('code'));
  browser.cookies = half;
  assert.ok((await browser.open(`${site}/account`)).asksPassword);

  const slow = await givePassword('dan');
  pass(900);
  assert.ok((await slow.browser.submit(slow.page, { code: await codeOf(secret) })).asksPassword);
});

test('a required factor applies to sessions that exist, and to whoever becomes an admin', async (t) => {
  await server.addUser('eve');
  const old = (await givePassword('alice')).browser;
  pass(900);
  const [eve, rival] = [(await givePassword('eve')).browser, (await givePassword('eve')).browser];
  await configure(t, { secondFactor: 'admins' });
  assert.equal(await isSignedIn(old), false);
  assert.ok((await old.send(`${site}/login`)).asksPassword);
  assert.equal(await isSignedIn(eve), true);
  assert.match((await server.command(['doctor', '--config', server.configFile])).stdout, /second factor is not set up yet: alice\n/);

  await server.admin(['user', 'promote', 'eve']);
  const [page, rivals] = [await eve.open(`${site}/admin/audit`), await rival.open(`${site}/`)];
  assert.match(page.text, /must have a second factor/);
  const { done } = await addApp(eve, page);
  assert.equal((await eve.open(done.links[0])).url.pathname, '/admin/audit');
  assert.ok((await rival.submit(rivals, { code: await codeOf(secretOn(rivals)) })).asksPassword);

  const account = await eve.open(`${site}/account`);
  assert.equal((await post(eve, account, '/account/remove-factor', { factor: factorOn(account) })).status, 409);
});

test('neither the setup link nor an invitation skips a required factor', async (t) => {
  const fresh = await startPostern({ config: { secondFactor: 'everyone' }, users: {} });
  t.after(() => fresh.stop());
  for (const link of [() => fresh.setupLink, () => fresh.admin(['user', 'invite', 'guest'])]) {
    const browser = new Browser();
    const page = await browser.submit(await browser.open(await link()), { username: 'first', ...NEW_PASSWORD });
    assert.equal(page.url.pathname, '/account/totp');
    assert.equal((await browser.open(`${fresh.url}/account`)).url.pathname, '/account/totp');
    const done = await browser.submit(page, { code: await oathtool(secretOn(page)) });
    assert.match((await browser.open(done.links[0])).text, /Signed in as/);
  }
});

test('a reset link skips no factor, and lifts the throttle', async (t) => {
  const { secret } = await userWithApp('joy');
  const guesser = await givePassword('joy');
  for (const code of 'abcde') await guesser.browser.submit(guesser.page, { code });
  const browser = new Browser();
  const reset = async (...flags) =>
    browser.submit(await browser.open(await server.admin(['user', 'reset', 'joy', ...flags])), NEW_PASSWORD);
  const page = await reset();
  assert.equal(page.url.pathname, STEP);
  assert.match((await browser.submit(page, { code: await codeOf(secret) })).text, /Signed in as joy/);
  await configure(t, { secondFactor: 'everyone' });
  assert.equal((await reset('--second-factor')).url.pathname, '/account/totp');
});

test('a new password ends the wait that a guesser with the old one caused', async () => {
  const { browser, secret } = await userWithApp('kit');
  const guesser = await givePassword('kit');
  for (const code of 'abcde') await guesser.browser.submit(guesser.page, { code });
  const password = { old_password: PASSWORD, new_password: PASSWORD, repeated_password: PASSWORD };
  await post(browser, await browser.open(`${site}/account`), '/account/password', password);
  assert.ok(await tryCode('kit', await codeOf(secret)));
});

test('changing factors needs a recent sign-in, which a new password is not', async () => {
  const { browser, secret, codes } = await userWithApp('fay', { admin: true });
  pass(900);
  const password = { old_password: PASSWORD, new_password: PASSWORD, repeated_password: PASSWORD };
  let account = await post(browser, await browser.open(`${site}/account`), '/account/password', password);
  assert.match(account.text, /Your password is changed/);
  const fields = { factor: factorOn(account), name: 'fay' };
  for (const path of ['/account/totp', '/account/passkey', '/account/remove-factor', '/account/recovery-codes', '/admin/factors'])
    assert.match((await post(browser, account, path, fields)).text, /needs a recent sign-in/, path);

  const step = await browser.visit(`${site}/account/totp`);
  assert.equal((await browser.submit(step, { code: await codeOf(secret) })).url.pathname, '/account/totp');
  account = await browser.open(`${site}/account`);
  const fresh = recoveryCodesOn(await post(browser, account, '/account/recovery-codes'));
  assert.deepEqual([await tryCode('fay', codes[0]), await tryCode('fay', fresh[0])], [false, true]);
  assert.match((await post(browser, account, '/account/remove-factor', fields)).text, /factor is removed/);
  assert.equal((await givePassword('fay')).page.url.pathname, '/account');
  assert.deepEqual(await server.sql("SELECT hash FROM recovery_code_record JOIN users ON id = user_id WHERE name = 'fay'"), []);
});

test('only its owner or an admin removes a factor, and codes serve only their owner', async () => {
  const [gil, hal] = [await userWithApp('gil'), await userWithApp('hal', { admin: true })];
  assert.equal(await tryCode('gil', hal.codes[0]), false);
  const factor = factorOn(await gil.browser.open(`${site}/account`));
  const page = await hal.browser.open(`${site}/admin/user?name=gil`);
  assert.match(page.text, /Authenticator app .* never/);
  assert.equal((await post(hal.browser, page, '/account/remove-factor', { factor })).status, 404);
  assert.match((await post(hal.browser, page, '/admin/factors')).text, /gil has no second factor now/);
  assert.equal(await isSignedIn(gil.browser), false);
  assert.deepEqual(await auditLines(server, "user = 'gil' AND event = 'factor.removed'"), ['factor.removed all, by hal']);
  await server.sql("DELETE FROM users WHERE name = 'hal'");
  assert.deepEqual(await server.sql('SELECT user_id FROM factor_record UNION SELECT user_id FROM recovery_code_record EXCEPT SELECT id FROM users'), []);
});

test('an app works after a restore, and recovery codes even without mac.key', async (t) => {
  const { secret, codes } = await userWithApp('ida');
  const [file, copy] = [join(scratch(), 'backup'), new Postern({ env: server.env })];
  await server.admin(['backup', file]);
  await copy.admin(['restore', file]);
  t.after(() => copy.stop());
  const admits = async (code) => {
    const browser = new Browser({ user: 'ida' });
    const page = await browser.submit(await browser.visit(`${copy.url}/account`), { code });
    return page.url.pathname === '/account';
  };
  await copy.start();
  assert.equal(await admits(await codeOf(secret)), true);
  assert.doesNotMatch((await copy.command(['doctor'])).stdout, /another mac\.key/);

  writeFileSync(join(copy.data, 'mac.key'), randomBytes(32));
  if (copy.database) await copy.sql('UPDATE continuity_record SET mac_fingerprint = NULL; DELETE FROM sealed_key_record');
  await copy.restart();
  pass(30);
  assert.deepEqual([await admits(await codeOf(secret)), await admits(codes[0])], [false, true]);
  assert.match((await copy.command(['doctor'])).stdout, /set up under another mac\.key: \w+/);
});

test('a wrong secondFactor is refused with its choices', async () => {
  const { configFile } = new Postern({ config: { secondFactor: 'admin' } });
  const { status, stderr } = await run(['check', '--config', configFile]);
  assert.notEqual(status, 0);
  assert.match(stderr, /secondFactor.*optional.*admins.*everyone/);
});
