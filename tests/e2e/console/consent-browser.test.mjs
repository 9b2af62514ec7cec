// The consent page and the button for a refused app, under a real keyboard and mouse.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { EventEmitter, once } from 'node:events';
import { createServer } from 'node:http';
import { after, before, test } from 'node:test';

import { inspectPage, launchChromium } from '../support/clients/chromium.mjs';
import {
  authorizationRequest,
  redemption,
  registerClient,
  requestTokens,
} from '../support/clients/login.mjs';
import { writeStatus } from '../support/clients/notes.mjs';
import { PASSWORD, startPostern } from '../support/postern.mjs';

const app = Object.assign(new EventEmitter(), { callbacks: [], slow: false });
const site = createServer((request, response) => {
  const answer = () => response.setHeader('content-type', 'text/html').end('<title>App</title>');
  if (request.url.startsWith('/callback')) app.callbacks.push(request.url);
  if (app.slow) app.emit('callback', answer);
  else answer();
});
let server, chromium, page;

before(async () => {
  await once(site.listen(0, '127.0.0.1'), 'listening');
  app.url = `http://127.0.0.1:${site.address().port}/callback`;
  [server, chromium] = await Promise.all([startPostern(), launchChromium()]);
  page = await (await chromium.newContext()).newPage();
  await page.goto(server.url);
  await page.getByLabel('Username').fill('alice');
  await page.getByLabel('Password').fill(PASSWORD);
  await page.keyboard.press('Enter');
  await page.getByRole('heading', { name: 'Your services' }).waitFor();
});

after(async () => {
  await chromium.close();
  site.close();
  await server.stop();
});

const allow = (name = 'Allow') => page.getByRole('button', { name });

/** Opens a new client's consent page. Returns a function that finishes its login. */
async function begin(name = randomUUID()) {
  const client = await registerClient(server, { client_name: name, redirect_uris: [app.url] });
  const request = authorizationRequest(server, client);
  app.callbacks = [];
  await page.goto(request.url);
  return async () => {
    await page.waitForURL(`${app.url}?**`);
    return requestTokens(server, redemption(client, request, new URL(page.url())));
  };
}

test('Enter on a checkbox allows what is ticked', async () => {
  const finish = await begin('Codex');
  await inspectPage(page, 'consent-known-client');
  await page.getByRole('checkbox', { name: 'Make changes' }).press('Space');
  await page.keyboard.press('Enter');
  assert.equal((await finish()).scope, 'notes:read');
});

test('a double click on Allow sends one callback, however slowly the app answers it', async () => {
  let finish = await begin();
  await allow().dblclick();
  await finish();
  assert.equal(app.callbacks.length, 1);

  finish = await begin();
  await allow().hover();
  app.slow = true;
  const [[answer]] = await Promise.all([
    once(app, 'callback'),
    page.mouse.down().then(() => page.mouse.up()),
  ]);
  app.slow = false;
  await page.mouse.down({ clickCount: 2 });
  await page.mouse.up({ clickCount: 2 });
  answer();
  await finish();
  assert.equal(app.callbacks.length, 1);
});

test('a double click on a refused app’s button widens that grant alone', async () => {
  const tokens = [];
  for (const name of ['Desktop assistant', 'Terminal agent']) {
    const finish = await begin(name);
    await allow().click();
    tokens.push(await finish());
    assert.equal(await writeStatus(server, tokens.at(-1)), 403);
  }
  await page.goto(`${server.url}/account`);
  await inspectPage(page, 'account-refused');
  await page.goto(server.url);
  await inspectPage(page, 'home-refused');
  await allow('Allow notes:write').first().dblclick();
  await page.getByText('Go back to Terminal agent').waitFor();
  await page.reload();
  await inspectPage(page, 'allowed');
  assert.deepEqual([await writeStatus(server, tokens[0]), await writeStatus(server, tokens[1])], [403, 200]);
  assert.equal((await server.sql(`SELECT 1 FROM audit WHERE event = 'grant.widened'`)).length, 1);
});
