// Choosing and resetting passwords.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { after, before, test } from 'node:test';

import { auditLines, signIn } from '../support/clients/console.mjs';
import { Browser } from '../support/clients/login.mjs';
import { gateStatus } from '../support/clients/oauth.mjs';
import { PASSWORD, Postern, scratch, startPostern } from '../support/postern.mjs';

const NEW = 'a new password';
let server, alice;

before(async () => {
  server = await startPostern({ users: { alice: { admin: true }, bob: {} } });
  alice = await signIn(server, 'alice');
});
after(() => server.stop());

const linkFor = (name, ...flags) => server.admin(['user', 'reset', name, ...flags]);
const linkIn = (page) => page.text.match(/http\S+\/reset\?token=[\w-]{43}/)?.[0];
const works = async (link) => (await new Browser().open(link)).status === 200;
const isSignedIn = async (browser) => (await browser.send(`${server.url}/account`)).status === 200;
const tryPassword = async (user, password) => (await new Browser({ user, password }).visit(`${server.url}/`)).status;
const setColumn = (name, assignment) => server.sql(`UPDATE user_record SET ${assignment} WHERE name = '${name}'`);

/** A user with alice's password, which is cheaper than hashing it again. */
const addUser = (name, admin = 0) =>
  server.sql(`INSERT INTO user_record (id, name, password_hash, group_names, admin, created_at)
    SELECT '${name}', '${name}', password_hash, '', ${admin}, 1 FROM user_record WHERE name = 'alice'`);

const addFactor = (name) =>
  server.sql(`INSERT INTO factor_record (id, user_id, kind, key_text, counter, created_at, verifies_user)
    VALUES ('${name}', '${name}', 'totp', 'x', 0, 1, 0)`);

async function follow(link, fields = { password: NEW, repeated_password: NEW }) {
  const browser = new Browser();
  return Object.assign(browser, { page: await browser.submit(await browser.open(link), fields) });
}

test('a reset link works once, ends sessions, keeps tokens and lifts the throttle', async () => {
  const [old, token] = [await signIn(server, 'bob'), await server.token('bob', 'notes')];
  for (let i = 0; i < 5; i++) assert.equal(await tryPassword('bob', 'forgotten'), 403);
  assert.equal(await tryPassword('bob', PASSWORD), 429);
  assert.match((await new Browser().open(`${server.url}/login`)).text, /Forgot your password\? .* reset link/);

  const [earlier, link] = [await linkFor('bob'), await linkFor('bob')];
  assert.deepEqual([await works(earlier), await works(link), await isSignedIn(old)], [false, true, true]);
  assert.equal((await follow(link, { password: NEW, csrf: 'of another browser' })).page.status, 403);
  const racers = await Promise.all([new Browser(), new Browser()].map(async (one) => [one, await one.open(link)]));
  const pages = await Promise.all(racers.map(([browser, form]) => browser.submit(form, { password: NEW })));
  assert.deepEqual(pages.map(({ status }) => status).sort(), [200, 403]);

  assert.deepEqual([await works(link), await isSignedIn(old), await gateStatus(server, token)], [false, false, 200]);
  assert.deepEqual([await tryPassword('bob', PASSWORD), await tryPassword('bob', NEW)], [403, 200]);
  assert.deepEqual(await auditLines(server, "user = 'bob' AND event IN ('reset.created', 'password.changed')"), [
    'reset.created on the command line',
    'reset.created on the command line',
    'password.changed with a reset link made on the command line',
  ]);
});

test('a reset link ends with its day, and when its account or its maker changes', async () => {
  const endings = [
    (name) => server.sql(`UPDATE reset_record SET expires_at = expires_at - 86400 WHERE user_name = '${name}'`),
    (name) => setColumn(name, "password_hash = 'another'"),
    (name) => server.admin(['user', 'promote', name]),
    (name) => server.admin(['user', 'disable', name]).then(() => server.admin(['user', 'enable', name])),
    (_, maker) => server.admin(['user', 'demote', maker]).then(() => server.admin(['user', 'promote', maker])),
    (_, maker) => server.admin(['user', 'remove', maker]),
  ];
  await addUser('maker', 1);
  const maker = await signIn(server, 'maker');
  for (const [index, end] of endings.entries()) {
    const name = `user${index}`;
    await addUser(name);
    const link = linkIn(await maker.post('/admin/reset', { name }));
    assert.ok(await works(link));
    await end(name, 'maker');
    assert.ok(!(await works(link)), `${end}`);
  }
});

test('no reset link survives a restore', async () => {
  const [file, copy] = [join(scratch(), 'backup'), new Postern()];
  await linkFor('bob');
  await server.admin(['backup', file]);
  await copy.admin(['restore', file]);
  assert.deepEqual(await copy.sql('SELECT * FROM reset_record'), []);
});

test('there is no reset link for oneself, nor for an account that is unknown, disabled or has no password', async () => {
  for (const name of ['off', 'sso']) await addUser(name);
  await setColumn('off', 'disabled = 1');
  await setColumn('sso', 'password_hash = NULL');
  for (const [name, reason] of [['nobody', /no (such )?user/], ['off', /is disabled/], ['sso', /identity provider/]]) {
    const { status, stdout, stderr } = await server.command(['user', 'reset', name]);
    const page = await alice.post('/admin/reset', { name });
    assert.deepEqual([status, stdout, linkIn(page)], [1, '', undefined]);
    for (const text of [stderr, page.text]) assert.match(text, reason);
  }
  assert.equal((await alice.post('/admin/reset', { name: 'alice' })).status, 409);
});

test('a reset link skips no second factor, unless that was removed on purpose', async () => {
  await addUser('carol');
  await addFactor('carol');
  assert.ok(!(await isSignedIn(await follow(await linkFor('carol')))));
  assert.ok(await isSignedIn(await follow(await linkFor('carol', '--second-factor'))));

  await addFactor('carol');
  const clear = () => alice.post('/admin/reset', { name: 'carol', second_factor: 'on' });
  await server.sql('UPDATE browser_session_record SET signed_in_at_ms = signed_in_at_ms - 901000');
  const refusal = await clear();
  assert.deepEqual([refusal.status, (await server.sql('SELECT id FROM factor_record')).length], [403, 1]);
  const signInAgain = refusal.links.find(({ pathname }) => pathname === '/login');
  assert.equal((await alice.visit(signInAgain)).url.search, '?name=carol');
  assert.ok(await isSignedIn(await follow(linkIn(await clear()))));
});

test('each link asks for the password twice, and a slip leaves the link working', async (t) => {
  const empty = await new Postern().start();
  t.after(() => empty.stop());
  for (const link of [empty.setupLink, await server.admin(['user', 'invite', 'dave']), await linkFor('bob')]) {
    const { page } = await follow(link, { username: 'dave', password: NEW, repeated_password: `${NEW}!` });
    assert.deepEqual([page.status, /The two passwords differ/i.test(page.text), await works(link)], [400, true, true]);
    assert.ok('required' in page.inputs.find(({ name }) => name === 'repeated_password'));
  }
});

const COMPOSED = 'cr\u00e8me br\u00fbl\u00e9e \ud55c';
const DECOMPOSED = COMPOSED.normalize('NFD');
const MIXED = COMPOSED.replace('\u00e8', 'e\u0300');

test('a password works however its accents are spelled, and they do not count as characters', async () => {
  await addUser('erin');
  const link = await linkFor('erin');
  assert.match((await follow(link, { password: 'e\u0301'.repeat(7) })).page.text, /at least 8 characters\./);
  assert.ok(await isSignedIn(await follow(link, { password: MIXED, repeated_password: DECOMPOSED })));
  for (const spelling of [COMPOSED, DECOMPOSED]) assert.equal(await tryPassword('erin', spelling), 200);
  assert.equal(await tryPassword('erin', 'creme brulee \ud55c'), 403);
});

test('a hash that an earlier release made of either spelling takes both', async () => {
  const hashes = [
    ['KfIf5h7GOPsWosxiZeDGyg$JFxliG2kiUW4EScHvtEDqJZoQquyt88x67caiI2NqTQ', [COMPOSED, DECOMPOSED]],
    ['1yDHK2Z6b2gw96rDtD8SgQ$Z/XlfU2Plycn1Mxe3EpEOa1UVfy6GDGPV5zp1+szx9Y', [COMPOSED, DECOMPOSED]],
    ['tuJelcfgRYczceoNCht7yQ$nWf0r0bgusB2/Rpxlo4oG8Lq+TSKduMxuFLQjC0+2xQ', [MIXED]],
  ];
  await addUser('frank');
  for (const [hash, spellings] of hashes) {
    await setColumn('frank', `password_hash = '$argon2id$v=19$m=19456,t=2,p=1$${hash}'`);
    for (const spelling of spellings) assert.equal(await tryPassword('frank', spelling), 200, hash);
  }
});
