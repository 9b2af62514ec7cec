// A bundle of 30 members with 100 tools each: its consent page in a browser, and the cost of its list.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { after, before, test } from 'node:test';
import { inspectPage, launchChromium } from '../support/clients/chromium.mjs';
import { authorizationRequest, registerClient } from '../support/clients/login.mjs';
import { ERAS, PER_REQUEST } from '../support/clients/mcp.mjs';
import { times } from '../support/limits.mjs';
import { PASSWORD, RELEASE } from '../support/postern.mjs';
import { eventually } from '../support/process.mjs';
import { tool } from '../support/servers/scripted.mjs';
import { BundleSite, toolNames } from './site.mjs';

const site = new BundleSite();

before(async () => {
  const properties = { path: { type: 'string', description: 'Where it is.' }, limit: { type: 'integer' } };
  const description = 'Does one thing with a file, and says at some length what that is. '.repeat(3);
  const tools = times(100, (i) => tool(`tool_${i}`, { readOnlyHint: i % 2 === 0, properties, description }));
  for (const name of times(30, (i) => `service-${i}`)) await site.member(name, PER_REQUEST, 'stdio', { tools });
  site.services['service-3'].toolScopes = { tool_1: 'service-3:admin' };
  await site.start({ binary: RELEASE });
  await eventually(async () => (await site.server.sql('SELECT count(*) AS n FROM tool_record'))[0].n === 3000);
});
after(() => site.stop());

test('all 3,000 tools are listed in under 50 ms of processor time, and no child is started', async () => {
  const loopMs = () => Number(readFileSync(`/proc/${site.server.pid}/schedstat`, 'utf8').split(' ')[0]) / 1e6;
  const launches = () => Object.values(site.backends).flatMap(({ peers }) => peers).length;
  for (const version of ERAS) {
    const client = await site.open({ version });
    const [launched, costs] = [launches(), []];
    while (costs.length < 3) {
      const start = loopMs();
      assert.equal((await toolNames(client)).length, 3000);
      costs.push(loopMs() - start);
    }
    assert.ok(costs.sort((a, b) => a - b)[1] < 50, `${costs} ms`);
    assert.equal(launches(), launched);
  }
});

test('the consent page has one row for each member, with its tools folded away', async (t) => {
  const chromium = await launchChromium();
  t.after(() => chromium.close());
  const page = await chromium.newPage();
  const redirect = `${site.server.url.replace('127.0.0.1', 'localhost')}/healthz`;
  const client = await registerClient(site.server, { redirect_uris: [redirect] });
  await page.goto(authorizationRequest(site.server, client, { resource: site.url('all') }).url);
  await page.getByLabel('Username').fill('alice');
  await page.getByLabel('Password').fill(PASSWORD);
  await page.keyboard.press('Enter');
  const row = (i) => page.getByRole('group', { name: `service-${i}`, exact: true });
  await row(29).waitFor();
  assert.ok((await page.locator('.members').boundingBox()).height < 30 * 45);
  assert.equal(await page.getByText('tool_0', { exact: true }).locator('visible=true').count(), 0);
  await row(3).getByText('Tools').click();
  await row(3).getByText('tool_99').waitFor();
  await row(0).getByLabel('Read').uncheck();
  await row(1).getByLabel('Write').check();
  await row(3).getByLabel('admin').check();
  await inspectPage(page, 'bundle-consent');

  await row(2).getByLabel('Read').press('Enter');
  await page.waitForURL(/code=/);
  const [{ scope }] = await site.server.sql('SELECT scope FROM code_record');
  assert.match(scope, /^service-1:read service-1:write service-2:read service-3:read service-3:admin service-4:read/);
  await page.goto(site.server.url);
  await page.getByRole('heading', { name: 'all', exact: true }).waitFor();
});
