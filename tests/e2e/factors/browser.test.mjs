// The pages of second factors in Chromium, with its virtual authenticator.
import assert from 'node:assert/strict';
import { createPrivateKey } from 'node:crypto';
import { after, before, test } from 'node:test';

import { inspectPage, launchChromium } from '../support/clients/chromium.mjs';
import { addVirtualAuthenticator, oathtool } from '../support/clients/factors.mjs';
import { authorizationRequest, registerClient } from '../support/clients/login.mjs';
import { PASSWORD, startPostern } from '../support/postern.mjs';

let server, site, chromium, page, devTools, authenticator;

before(async () => {
  [server, chromium] = await Promise.all([startPostern({ config: { secondFactor: 'admins' } }), launchChromium()]);
  site = server.url.replace('127.0.0.1', 'localhost');
  page = await chromium.newPage();
  page.setDefaultTimeout(20000);
  devTools = await page.context().newCDPSession(page);
});

after(async () => {
  await chromium.close();
  await server.stop();
});

const press = (name) => page.getByRole('button', { name, exact: true }).press('Enter');
const follow = (name) => page.getByRole('link', { name }).press('Enter');
const sees = (text) => page.getByText(text).first().waitFor();

async function plugIn(options) {
  if (authenticator) await devTools.send('WebAuthn.removeVirtualAuthenticator', authenticator);
  authenticator = await addVirtualAuthenticator(devTools, options);
}

async function openSignedOut(url = `${site}/account`) {
  await page.context().clearCookies();
  await page.goto(url);
}

async function givePassword(url) {
  await openSignedOut(url);
  await page.getByLabel('Username').fill('alice');
  await page.getByLabel('Password').fill(PASSWORD);
  await press('Sign in');
}

test('an admin has to add a factor on the way to an app’s consent page', async () => {
  await plugIn();
  await givePassword(authorizationRequest(server, await registerClient(server)).url.replace(server.url, site));
  await sees('must have a second factor');
  await inspectPage(page, 'add-totp');
  await follow('Add a passkey instead');
  await page.getByLabel('Label').fill('Laptop <b>');
  await inspectPage(page, 'add-passkey');
  await page.getByLabel('Label').press('Enter');
  await sees('Save these recovery codes');
  await inspectPage(page, 'recovery-codes');
  await follow('Continue');
  await sees('to use notes?');

  await page.goto(`${site}/account/passkey`);
  await press('Add the passkey');
  await sees('holds a passkey for your account already');
});

test('the second step takes the passkey, or a code from an app', async () => {
  await page.goto(`${site}/account/totp`);
  const secret = await page.locator('dd code').first().innerText();
  await page.getByLabel('Code', { exact: true }).fill(await oathtool(secret));
  await press('Add the app');
  await sees('Your authenticator app is added');

  await givePassword();
  await sees('Confirm that it is you');
  await inspectPage(page, 'second-step');
  await press('Use a passkey');
  await sees('Passkey: Laptop <b>');
  await inspectPage(page, 'account-factors');
  await page.goto(`${site}/admin/user?name=alice`);
  await page.getByText('Remove their second factors', { exact: true }).click();
  await inspectPage(page, 'admin-factors');

  await givePassword();
  await page.getByLabel('Code').fill(await oathtool(secret, 30));
  await page.keyboard.press('Enter');
  await sees('Signed in as alice');
});

for (const [name, algorithm, type] of [['ES256', -7, 'ec'], ['EdDSA', -8, 'ed25519'], ['RS256', -257, 'rsa']]) {
  test(`a passkey with ${name} signs in alone`, async () => {
    await plugIn();
    await page.goto(`${site}/account/passkey`);
    // As an authenticator does that knows only this one of the algorithms on offer.
    await page.locator('[data-passkey]').evaluate(({ dataset }, only) => {
      const options = JSON.parse(dataset.passkey);
      options.pubKeyCredParams = options.pubKeyCredParams.filter(({ alg }) => alg === only);
      dataset.passkey = JSON.stringify(options);
    }, algorithm);
    await press('Add the passkey');
    await sees('Your passkey is added');
    const [{ privateKey }] = (await devTools.send('WebAuthn.getCredentials', authenticator)).credentials;
    const key = createPrivateKey({ key: privateKey, encoding: 'base64', format: 'der', type: 'pkcs8' });
    assert.equal(key.asymmetricKeyType, type);

    await openSignedOut();
    await press('Use a passkey');
    await sees('Signed in as alice');
  });
}

test('a U2F key works after the password, and not alone', async () => {
  await plugIn({ protocol: 'u2f', hasResidentKey: false, hasUserVerification: false });
  await page.goto(`${site}/account/passkey`);
  await press('Add the passkey');
  await sees('Your passkey is added');
  await openSignedOut();
  await press('Use a passkey');
  await sees('No passkey was used');
  await inspectPage(page, 'sign-in-passkey');
  await givePassword();
  await sees('Confirm that it is you');
  await press('Use a passkey');
  await sees('Signed in as alice');
});
