// One server, with a clock that the tests move, for the whole of the file that imports this.
import assert from 'node:assert/strict';
import { after, before } from 'node:test';

import { oathtool, recoveryCodesOn, secretOn } from '../support/clients/factors.mjs';
import { Browser } from '../support/clients/login.mjs';
import { startWithFaults } from '../support/faults.mjs';

/** `site` is the server's origin by name, which passkeys need. */
export let server, site;
let stop;
let ahead = 0;

before(async () => {
  server = await startWithFaults({ after: (hook) => (stop = hook) }, { config: {} });
  site = server.url.replace('127.0.0.1', 'localhost');
});
after(() => stop());

export function pass(seconds) {
  ahead += seconds;
  server.advanceClock(seconds);
}

export const codeOf = (secret, later = 0) => oathtool(secret, ahead + later);

/** Lasts until the test ends. */
export async function configure(t, config) {
  const reload = async (value) => {
    server.writeConfig(value);
    await server.admin(['reload']);
  };
  t.after(() => reload({}));
  await reload(config);
}

/** A browser that has given the password: { browser, page }. */
export async function givePassword(user, path = '/account') {
  const browser = new Browser({ user });
  return { browser, page: await browser.visit(site + path) };
}

export const isSignedIn = async (browser) => (await browser.send(`${site}/account`)).status === 200;

/** Posts a page's hidden fields to `path`, where the form is not the page's first. */
export function post(browser, page, path, fields) {
  const pairs = Object.entries({ ...page.hidden, ...fields }).filter(([, value]) => value);
  return browser.open(site + path, {
    method: 'POST',
    headers: { 'content-type': 'application/x-www-form-urlencoded' },
    body: new URLSearchParams(pairs).toString(),
  });
}

/** Completes /account/totp: { secret, codes, done }. The clock then moves on to a new code. */
export async function addApp(browser, page) {
  const secret = secretOn(page);
  const done = await browser.submit(page, { code: await codeOf(secret) });
  assert.match(done.text, /Your authenticator app is added/);
  pass(30);
  return { secret, codes: recoveryCodesOn(done), done };
}

/** A new account with an authenticator app: addApp()'s result, and a signed-in `browser`. */
export async function userWithApp(name, options) {
  await server.addUser(name, options);
  const { browser, page } = await givePassword(name, '/account/totp');
  return { browser, ...(await addApp(browser, page)) };
}
