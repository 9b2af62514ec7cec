// A person's way through the connect page in a real browser, and how its pages look.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { inspectPage, launchChromium } from '../support/clients/chromium.mjs';
import { HANDSHAKE } from '../support/clients/mcp.mjs';
import { PASSWORD } from '../support/postern.mjs';
import { testbedFor } from '../support/testbed.mjs';
import { echoKey, keyed, keySeen, newKey } from './site.mjs';

test('a person follows the link, connects with Enter, goes back, and sees it on their account', async (t) => {
  const testbed = testbedFor(t);
  const secrets = { key: { label: 'Wiki token', help: 'Settings, Developer settings' } };
  echoKey(await testbed.add('wiki', HANDSHAKE, 'http', { ...keyed('http'), secrets }));
  await testbed.add('files', HANDSHAKE, 'stdio', keyed('stdio'));
  const [{ server }, chromium] = await Promise.all([testbed.start(), launchChromium()]);
  t.after(() => chromium.close());
  const client = await testbed.client('wiki');
  const [link] = (await (await client.call('connect')).result()).content[0].text.match(/http\S+/);

  const page = await chromium.newPage();
  await page.goto(`${link}?with=files`);
  await page.getByLabel('Username').fill('alice');
  await page.getByLabel('Password', { exact: true }).fill(PASSWORD);
  await page.keyboard.press('Enter');
  const field = page.getByLabel('Wiki token');
  await field.waitFor();
  await inspectPage(page, 'connect');
  const key = newKey();
  await field.fill(key);
  await page.keyboard.press('Enter');
  await page.getByText('Connected', { exact: true }).waitFor();
  assert.equal(await keySeen(client), key);
  await page.goBack();
  assert.equal(await field.inputValue(), '');

  await page.goto(`${server.url}/account`);
  await page.getByRole('row').filter({ hasText: 'Wiki token' }).waitFor();
  await inspectPage(page, 'account-connections');
});
