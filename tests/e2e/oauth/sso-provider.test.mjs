// Single sign-on against the oidc-provider package, with passwords off.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { after, before, test } from 'node:test';

import { inspectPage, launchChromium } from '../support/clients/chromium.mjs';
import {
  Browser,
  authorizationRequest,
  redemption,
  registerClient,
  requestTokens,
} from '../support/clients/login.mjs';
import {
  ALGORITHMS,
  CLIENT_ID,
  CLIENT_SECRET,
  pressProviderButton,
  realProvider,
} from '../support/servers/openid.mjs';
import { startPostern } from '../support/postern.mjs';

const PEOPLE = {
  u1: { email: 'olive@example.com', email_verified: true },
  u2: { preferred_username: 'Pat', groups: ['Engineering'] },
  u3: { email: 'quinn@elsewhere.example', email_verified: true },
};

let provider, sso, server, client;

before(async () => {
  provider = await realProvider(PEOPLE);
  sso = {
    issuer: provider.url,
    clientId: CLIENT_ID,
    clientSecret: '${SSO_SECRET}',
    label: 'Example ID',
    passwords: false,
    allow: ['group:Engineering'],
    admins: ['email:olive@example.com'],
    groups: { staff: ['group:Engineering'] },
  };
  server = await startPostern({ config: { sso }, env: { SSO_SECRET: CLIENT_SECRET }, users: {} });
  provider.serve(server.url);
  client = await registerClient(server);
});

after(async () => {
  provider.close();
  await server.stop();
});

async function configure(settings) {
  const from = server.stderr.length;
  server.writeConfig({ sso: settings });
  process.kill(server.pid, 'SIGHUP');
  await server.waitFor('stderr', /was reloaded/, from);
}

/** From postern's sign-in page, through the provider, back to postern: { page, asked }. */
async function roundTrip(browser, url, login) {
  const start = await pressProviderButton(browser, await browser.open(url));
  let page = await browser.open(start.location);
  const asked = !page.location;
  if (asked) page = await browser.submit(page, { login });
  return { page: await browser.open(page.location), asked };
}

test('with passwords off, the configuration names the first admin', async () => {
  assert.equal(server.setupLink, undefined);
  const { page } = await roundTrip(new Browser(), `${server.url}/login`, 'u1');
  assert.equal(page.url.pathname, '/', page.text);
  const users = await server.sql('SELECT name, admin FROM users');
  assert.deepEqual(users, [{ name: 'olive', admin: 1 }]);
  assert.deepEqual(await server.sql('SELECT user, issuer, subject, email FROM identities'), [
    { user: 'olive', issuer: provider.url, subject: 'u1', email: 'olive@example.com' },
  ]);
});

test('a client gets its token through the provider and our consent', async () => {
  const browser = new Browser();
  const request = authorizationRequest(server, client);
  const { page } = await roundTrip(browser, request.url, 'u2');
  assert.equal(page.url.pathname, '/consent', page.text);
  const { location } = await browser.submit(page, { decision: 'allow', scope: page.ticked });
  const tokens = await requestTokens(server, redemption(client, request, location));
  const { sub } = JSON.parse(Buffer.from(tokens.access_token.split('.')[1], 'base64url'));
  const users = await server.sql("SELECT id, admin, group_names FROM users WHERE name = 'pat'");
  assert.deepEqual(users, [{ id: sub, admin: 0, group_names: 'staff' }]);
});

test('prompt=login makes the provider ask again, and a lenient max_age does not', async () => {
  const browser = new Browser();
  await roundTrip(browser, `${server.url}/login`, 'u2');
  for (const [parameters, expected] of [
    [{ max_age: 3600 }, false],
    [{ prompt: 'login' }, true],
  ]) {
    await server.sql('DELETE FROM browser_session_record');
    const { url } = authorizationRequest(server, client, parameters);
    const { page, asked } = await roundTrip(browser, url, 'u2');
    assert.equal(asked, expected);
    assert.deepEqual(page.ticked, ['notes:read'], page.text);
  }
});

test('an ID token of each algorithm signs in', async (t) => {
  t.after(() => configure(sso));
  for (const clientId of ALGORITHMS) {
    await configure({ ...sso, clientId, tokenEndpointAuthMethod: 'client_secret_post' });
    const { page } = await roundTrip(new Browser(), `${server.url}/login`, 'u2');
    assert.equal(page.url.pathname, '/', `${clientId}: ${page.text}`);
  }
});

test('in Chromium, a refused person reloads, changes account and reaches the client', async (t) => {
  const site = createServer((_, response) => response.end('ok')).listen(0, '127.0.0.1');
  const [chromium] = await Promise.all([launchChromium(), once(site, 'listening')]);
  t.after(() => chromium.close().then(() => site.close()));
  const callback = `http://127.0.0.1:${site.address().port}/callback`;
  const app = await registerClient(server, { redirect_uris: [callback] });
  const request = authorizationRequest(server, app);
  const page = await chromium.newPage();
  const signInAs = async (login) => {
    await page.getByRole('button', { name: 'Continue with Example ID' }).click();
    await page.getByLabel('Login').fill(login);
    await page.keyboard.press('Enter');
  };

  await page.goto(request.url);
  await signInAs('u3');
  await page.getByRole('alert').getByText('not admitted').waitFor();
  await page.reload();
  await page.getByRole('alert').getByText('not admitted').waitFor();
  assert.equal(await page.getByLabel('Password').count(), 0);
  await inspectPage(page, 'sso-refused');

  await signInAs('u2');
  await page.getByRole('button', { name: 'Allow' }).click();
  await page.waitForURL(`${callback}?*`);
  await requestTokens(server, redemption(app, request, new URL(page.url())));

  await configure({ issuer: provider.url, clientId: CLIENT_ID, label: 'Example ID' });
  await page.goto(`${server.url}/login?next=/`);
  await page.getByLabel('Password').waitFor();
  await inspectPage(page, 'sso-beside-passwords');
});
