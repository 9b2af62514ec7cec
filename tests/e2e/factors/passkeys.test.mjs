// Each check of a passkey, against an authenticator in software that can get it wrong.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { test } from 'node:test';

import { FLAGS, SoftPasskey, passkeyOptions } from '../support/clients/factors.mjs';
import { Browser } from '../support/clients/login.mjs';
import { startPostern } from '../support/postern.mjs';
import { eventually } from '../support/process.mjs';
import { proves } from '../support/proves.mjs';
import { configure, givePassword, isSignedIn, pass, post, server, site } from './site.mjs';

const { present, verified, backedUp, credential } = FLAGS;

/** What both ceremonies refuse. */
const FLAWS = [
  [{ client: { type: 'payment.get' } }, /another kind of request/],
  [{ client: { origin: 'http://localhost:1' } }, /on another site/],
  [{ client: { crossOrigin: true } }, /inside another site/],
  [{ client: { topOrigin: 'https://other.example' } }, /inside another site/],
  [{ client: { challenge: 'AAAA' } }, /had expired/],
  [{ rpId: 'other.example' }, /another host name/],
  [{ flags: verified | credential }, /nobody confirmed/],
  [{ flags: present | verified | credential | backedUp }, /contradict/],
  [{ fields: { client_data: 'e30' } }, /malformed/],
  [{ fields: { authenticator_data: 'AAAA' } }, /malformed/],
];

async function userWithPasskey(name, flaws) {
  const passkey = new SoftPasskey();
  await server.addUser(name);
  const { browser, page } = await givePassword(name, '/account/passkey');
  assert.match((await browser.submit(page, passkey.create(page, flaws))).text, /passkey is added/);
  return passkey;
}

/** A new browser on the sign-in page. `use(passkey, flaws)` answers its challenge. */
async function visitor() {
  const browser = new Browser();
  const page = await browser.open(`${site}/account`);
  const use = (passkey, flaws) => post(browser, page, '/login/passkey', passkey.get(page, flaws));
  return { browser, page, use };
}

async function signsInAlone(passkey, flaws) {
  const { browser, use } = await visitor();
  await use(passkey, flaws);
  return isSignedIn(browser);
}

test('only a page that offers a passkey may run a script', async () => {
  const scripts = async (url, browser = new Browser()) => {
    const { html, headers } = await browser.open(url);
    return [/<script/.test(html), /script-src 'sha256-[^' ]+'$/.test(headers['content-security-policy'])];
  };
  assert.deepEqual(await scripts(`${site}/login`), [false, false]);
  await userWithPasskey('amy');
  assert.deepEqual(await scripts(`${site}/login`), [true, true]);
  assert.deepEqual(await scripts(`${server.url}/login`), [false, false]);
  const { browser } = await givePassword('alice');
  for (const path of ['/account', '/account/totp'])
    assert.deepEqual(await scripts(site + path, browser), [false, false]);

  const byAddress = await new Browser({ user: 'amy' }).visit(`${server.url}/account`);
  assert.equal(byAddress.links[0].href, `${site}/login?next=%2Faccount`);
  assert.match((await new Browser().visit(`${server.url}/account/passkey`)).text, /need a host name/);
});

test('a registration that is wrong in any way is refused', async (t) => {
  proves(t, 'postern:webauthn:registration');
  const taken = await userWithPasskey('ben');
  const { browser, page } = await givePassword('alice', '/account/passkey');
  const passkey = new SoftPasskey();
  const infinity = 'MBkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDAgAA';
  for (const [flaws, reason, maker = passkey] of [
    ...FLAWS,
    [{ flags: present }, /no credential/],
    [{ id: randomBytes(1024) }, /longer than 1023/],
    [{ id: taken.id }, /registered already/],
    [{ fields: { public_key: undefined } }, /its key is not/],
    [{ fields: { public_key: infinity } }, /its key is not/],
    [{}, /its key is not/, new SoftPasskey('ec', { namedCurve: 'secp256k1' })],
    [{}, /its key is not/, new SoftPasskey('rsa', { modulusLength: 1024 })],
    [{ fields: { label: 'x'.repeat(61) } }, /at most 60/],
  ])
    assert.match((await browser.submit(page, maker.create(page, flaws))).text, reason);
  assert.deepEqual(await server.sql("SELECT kind FROM factors WHERE user = 'alice'"), []);
});

test('an assertion that is wrong in any way is refused', async (t) => {
  proves(t, 'postern:webauthn:assertion');
  const [passkey, foreign] = [await userWithPasskey('cal'), await userWithPasskey('dee')];
  const { browser, page, use } = await visitor();
  for (const [flaws, reason] of [
    ...FLAWS,
    [{ client: { challenge: passkeyOptions((await visitor()).page).challenge } }, /had expired/],
    [{ key: foreign.privateKey }, /signature is wrong/],
    [{ flags: present }, /only with a PIN/],
    [{ fields: { user_handle: foreign.handle } }, /another account/],
    [{ fields: { user_handle: undefined } }, /another account/],
    [{ fields: { credential_id: 'AAAA' } }, /no account/],
    [{ fields: { csrf: 'x' } }, /form had expired/],
  ])
    assert.match((await use(passkey, flaws)).text, reason);
  assert.equal(await isSignedIn(browser), false);

  const late = await visitor();
  const answer = { ...passkey.get(page), once: undefined };
  assert.match((await post(browser, page, '/login/passkey', answer)).text, /Signed in as cal/);
  assert.match((await post(browser, page, '/login/passkey', answer)).text, /or is a copy/);
  pass(900);
  assert.match((await late.use(passkey)).text, /had expired/);

  for (const [counter, admitted] of [[5, true], [5, false], [0, false], [6, true]])
    assert.equal(await signsInAlone(passkey, { counter }), admitted, `counter ${counter}`);

  const step = await givePassword('cal');
  assert.match((await step.browser.submit(step.page, foreign.get(step.page))).text, /not belong to this account/);
});

test('refused passkeys, which no throttle holds back, leave only anonymous audit rows', async () => {
  const passkey = await userWithPasskey('hal');
  await signsInAlone(passkey, { key: new SoftPasskey().privateKey });
  await server.admin(['user', 'disable', 'hal']);
  await signsInAlone(passkey);
  const rows = () => server.sql("SELECT user FROM audit WHERE event = 'signin.failed' AND detail LIKE 'passkey for hal: %'");
  await eventually(async () => (await rows()).length === 2);
  assert.deepEqual(await rows(), [{ user: null }, { user: null }]);
});

test('a key that was added without a PIN works alone only once the password has vouched for one', async () => {
  const passkey = await userWithPasskey('eli', { flags: present | credential });
  for (const flags of [present, present | verified]) {
    assert.equal(await signsInAlone(passkey), false);
    const { browser, page } = await givePassword('eli');
    assert.match((await browser.submit(page, passkey.get(page, { flags }))).text, /Signed in as eli/);
  }
  assert.equal(await signsInAlone(passkey), true);
});

test('a passkey opens no account that is disabled, nor any while passwords are off', async (t) => {
  const passkey = await userWithPasskey('flo');
  await server.admin(['user', 'disable', 'flo']);
  assert.equal(await signsInAlone(passkey), false);
  await server.admin(['user', 'enable', 'flo']);
  const { use } = await visitor();
  const sso = { issuer: server.url, clientId: 'postern', admins: ['subject:root'], passwords: false };
  await configure(t, { sso });
  assert.match((await use(passkey)).text, /no account that can sign in/);
});

test('a user has at most 20 passkeys, and doctor names those of another host', async () => {
  await server.addUser('gus');
  const { browser, page } = await givePassword('gus', '/account/passkey');
  const add = () => browser.submit(page, new SoftPasskey('ed25519').create(page));
  for (let i = 0; i < 20; i++) assert.equal((await add()).status, 200);
  assert.match((await add()).text, /You have 20 passkeys/);

  await server.sql("UPDATE factor_record SET rp_id = 'old.example' WHERE user_id = (SELECT id FROM users WHERE name = 'gus')");
  assert.match((await browser.open(`${site}/account`)).text, /Works only at old\.example/);
  assert.match((await server.command(['doctor'])).stdout, /made for another host name: gus\n/);
});

test('behind a proxy, passkeys belong to the public URL', async (t) => {
  const origin = 'https://mcp.example.com:8443';
  const proxied = await startPostern({ config: { publicUrl: origin } });
  t.after(() => proxied.stop());
  const seen = { client: { origin }, rpId: 'mcp.example.com' };
  const browser = new Browser({ headers: { host: new URL(origin).host } });
  const passkey = new SoftPasskey();
  const page = await browser.visit(`${proxied.url}/account/passkey`);
  assert.equal(passkeyOptions(page).rp.id, seen.rpId);
  await browser.submit(page, passkey.create(page, seen));
  const step = await browser.visit(`${proxied.url}/login?next=/`);
  assert.match((await browser.submit(step, passkey.get(step, seen))).text, /Signed in as alice/);
});
