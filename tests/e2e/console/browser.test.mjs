// Every page in a real browser, from the setup link to a tool's result.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { after, before, test } from 'node:test';

import {
  Client,
  StreamableHTTPClientTransport,
  UnauthorizedError,
} from '@modelcontextprotocol/client';

import { inspectPage, launchChromium } from '../support/clients/chromium.mjs';
import { MemoryProvider, authorizationRequest, registerClient } from '../support/clients/login.mjs';
import { PASSWORD, packageProgram, scratch, startPostern } from '../support/postern.mjs';

let server, chromium, page, callback, landing;

/** A client's own site. */
async function listen(handler) {
  const site = createServer(handler).listen(0, '127.0.0.1');
  await once(site, 'listening');
  return Object.assign(site, { url: `http://127.0.0.1:${site.address().port}` });
}

before(async () => {
  const files = {
    command: packageProgram('mcp-server-filesystem'),
    args: [scratch()],
    toolScopes: { 'move_*': 'files:admin' },
  };
  const config = { mcpServers: { files, notes: { builtin: 'notes' } } };
  [server, chromium] = await Promise.all([startPostern({ config, users: {} }), launchChromium()]);
  page = await (await chromium.newContext()).newPage();
  page.setDefaultTimeout(20000);

  // The callback redirects again, to another origin, as hosted clients do.
  landing = await listen((_, response) => {
    response.setHeader('content-type', 'text/html').end('<title>Client</title>');
  });
  callback = await listen((request, response) => {
    response.writeHead(302, { location: landing.url + request.url }).end();
  });
});

after(async () => {
  await chromium.close();
  callback.close();
  landing.close();
  await server.stop();
});

const button = (name, where = page) => where.getByRole('button', { name });
const heading = (name, where = page) => where.getByRole('heading', { name }).waitFor();

async function fillIn(username, password, where = page) {
  await where.getByLabel('Username').fill(username);
  await where.getByLabel('Password').fill(password);
  if (await where.getByLabel('Once more').count()) await where.getByLabel('Once more').fill(password);
  await where.keyboard.press('Enter');
}

async function callbackParameters(where = page) {
  await where.waitForURL(`${landing.url}/**`);
  return new URL(where.url()).searchParams;
}

async function requestFrom(metadata, parameters) {
  const client = await registerClient(server, { redirect_uris: [callback.url], ...metadata });
  return authorizationRequest(server, client, parameters).url;
}

test('a new user goes from the setup link to their services', async () => {
  await page.goto(server.setupLink);
  await inspectPage(page, 'setup');
  await fillIn('alice', 'short');
  await page.getByRole('alert').waitFor();
  await inspectPage(page, 'setup-problem');
  await fillIn('alice', PASSWORD);
  await heading('Your services');

  await page.getByText(server.urls[0], { exact: true }).click();
  assert.equal(await page.evaluate('getSelection().toString().trim()'), server.urls[0]);
  await page.getByText('VS Code').first().click();
  const { servers } = JSON.parse(await page.locator('details[open] pre').innerText());
  assert.deepEqual(servers, { files: { type: 'http', url: server.urls[0] } });
  await inspectPage(page, 'home');
  assert.equal(await page.evaluate('document.cookie'), '');

  await button('Sign out').click();
  await heading('Sign in');
});

test('the official client logs in and steps up through the browser', async (t) => {
  const metadata = { client_name: 'Desktop assistant' };
  const authProvider = new MemoryProvider({ redirectUrl: `${callback.url}/callback`, metadata });
  const connection = () =>
    new StreamableHTTPClientTransport(new URL(server.urls[0]), { authProvider });
  const client = new Client({ name: 'test', version: '1' });
  t.after(() => client.close());
  let transport = connection();
  await assert.rejects(client.connect(transport), UnauthorizedError);

  await page.goto(authProvider.authorizationUrl.href);
  await inspectPage(page, 'sign-in');
  await fillIn('alice', 'not the password');
  await page.getByRole('alert').waitFor();
  await inspectPage(page, 'sign-in-problem');
  await fillIn('alice', PASSWORD);
  await button('Allow').click();
  await transport.finishAuth(await callbackParameters());

  await client.connect((transport = connection()));
  const { content } = await client.callTool({ name: 'list_allowed_directories', arguments: {} });
  const path = `${content[0].text.match(/\/.*/)[0]}/new.txt`;
  const write = () => client.callTool({ name: 'write_file', arguments: { path, content: 'hi' } });
  await assert.rejects(write(), UnauthorizedError);

  await page.goto(authProvider.authorizationUrl.href);
  await inspectPage(page, 'step-up');
  assert.ok(await page.getByRole('checkbox', { name: 'Make changes' }).isChecked());
  await button('Allow').click();
  await transport.finishAuth(await callbackParameters());
  assert.match((await write()).content[0].text, /new\.txt/);
});

test('choosing a service and consenting work from the keyboard', async () => {
  const press = async (...keys) => {
    for (const key of keys) await page.keyboard.press(key);
  };
  await page.goto(await requestFrom({ client_name: 'Desktop assistant' }, { resource: undefined }));
  await inspectPage(page, 'choose-service');
  await press('Tab', 'Tab', 'Enter');
  await heading('to use notes?');
  await press('Tab', 'Tab', 'Space');
  assert.ok(await page.getByRole('checkbox', { name: 'Make changes' }).isChecked());
  await inspectPage(page, 'consent');
  await press('Tab', 'Tab', 'Enter');
  assert.ok((await callbackParameters()).has('code'));
});

test('a hostile name and a long host stay text, and stay inside the page', async () => {
  const name = `<img src=x><b>\u0421laude</b>${'\u0301'.repeat(12)}WWWWWWWWWWWWWWWWWW`;
  const host = `claude.ai.${'a'.repeat(60)}.example`;
  await page.goto(await requestFrom({ client_name: name, redirect_uris: [`https://${host}/`] }));
  assert.equal(await page.locator('img, h1 b').count(), 0);
  await page.getByText(host, { exact: true }).waitFor();
  await inspectPage(page, 'consent-hostile');
});

test('errors are pages too', async () => {
  const metadata = { redirect_uris: ['https://app.example/callback'] };
  await page.goto(await requestFrom(metadata, { code_challenge_method: 'plain' }));
  await page.getByRole('link', { name: 'Return to app.example' }).waitFor();
  await inspectPage(page, 'error');
  assert.equal((await page.goto(`${server.url}/nowhere`)).status(), 404);
  await inspectPage(page, 'not-found');
});

test('a login in a pop-up keeps its opener, and one in a frame is not shown', async () => {
  const url = await requestFrom();
  await page.goto(landing.url);
  const [popup] = await Promise.all([
    page.waitForEvent('popup'),
    page.evaluate((target) => void globalThis.open(target), url),
  ]);
  await button('Allow', popup).click();
  assert.ok((await callbackParameters(popup)).has('code'));
  assert.equal(await popup.evaluate('opener.document.title'), 'Client');

  await page.setContent(`<iframe src="${url}"></iframe>`);
  assert.equal(await page.frameLocator('iframe').locator('form').count(), 0);
});

test('a login works without JavaScript, as localhost and with the longest state', async () => {
  const plain = await (await chromium.newContext({ javaScriptEnabled: false })).newPage();
  const state = 'x'.repeat(4096);
  await plain.goto((await requestFrom({}, { state })).replace('127.0.0.1', 'localhost'));
  await fillIn('alice', PASSWORD, plain);
  await button('Allow', plain).click();
  const answer = await callbackParameters(plain);
  assert.deepEqual([answer.get('iss'), answer.get('state')], [server.url, state]);
});
