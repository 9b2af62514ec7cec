// The lab's live page, in Chromium.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { after, before, test } from 'node:test';

import { runPlainClient } from './client.mjs';
import { inspectPage, launchChromium } from '../support/clients/chromium.mjs';
import { startLab } from '../support/lab.mjs';
import { registerClient } from '../support/clients/login.mjs';

let lab;
let browser;
before(async () => ([lab, browser] = await Promise.all([startLab(), launchChromium()])));
after(() => browser.close().finally(() => lab.stop()));

async function openPage(options) {
  const page = await browser.newPage(options);
  await page.goto(lab.printed('live page'));
  return page;
}

async function start(page, scenario) {
  await page.getByLabel('Scenario').selectOption(scenario);
  await page.getByRole('button', { name: 'Start' }).click();
  await page.getByRole('heading', { name: scenario }).waitFor();
}

test('follows a client as it works, and leads from a failure to its request', async () => {
  const page = await openPage();
  const complaints = [];
  page.on('console', (message) => complaints.push(message.text()));
  await start(page, 'refresh');
  await inspectPage(page, 'lab-empty');

  await runPlainClient(lab.urls[0], {}, 'resource-parameter');
  const { length } = await lab.api('transcript');
  await page.locator(`#request-${length} .badge.good`).waitFor();
  const verdict = page.locator('.verdict', { hasText: 'resource-parameter' });
  assert.match(await verdict.innerText(), /MUST\s+fail[^]*Send the MCP server's canonical URI/);
  await verdict.getByRole('link', { name: /Request/ }).click();
  const breach = page.locator('.breach details[open]');
  assert.match(await breach.innerText(), /refresh_token: \[secret \w+\]/);
  assert.deepEqual(complaints, []);
  await inspectPage(page, 'lab');

  if (process.env.POSTERN_SCREENSHOTS) {
    await page.setViewportSize({ width: 1200, height: 800 });
    const path = join(process.env.POSTERN_SCREENSHOTS, 'lab.png');
    await page.screenshot({ path, fullPage: true });
  }

  const name = '<img src=x id=injected>';
  await registerClient(lab, { client_name: name });
  await page.locator(`#request-${length + 1}`).click();
  await page.getByText(name).first().waitFor();
  assert.equal(await page.locator('#injected').count(), 0);
  assert.equal(await page.locator('.breach details[open]', { hasText: '/token' }).count(), 1);
});

test('never shows a scenario in the picker as if it were running', async () => {
  const page = await openPage();
  const [picker, notice] = [page.getByLabel('Scenario'), page.getByText('Not started yet')];
  await start(page, 'dcr');
  await picker.selectOption('iss-wrong');
  await notice.waitFor();
  await page.reload();
  assert.deepEqual([await picker.inputValue(), await notice.isVisible()], ['dcr', false]);

  await picker.selectOption('iss-wrong');
  await lab.api('expire', {});
  await page.getByText('the lab made every access token expire').waitFor();
  assert.deepEqual([await picker.inputValue(), await notice.isVisible()], ['dcr', false]);

  await start(page, 'correct');
  await page.goBack();
  await page.getByRole('heading', { name: 'correct' }).waitFor();
  assert.equal(await picker.inputValue(), 'correct');
  await page.close();
});

test('works with no script', async () => {
  const page = await openPage({ javaScriptEnabled: false });
  await start(page, 'correct');
  await fetch(lab.urls[0], { method: 'POST' });
  await page.getByRole('button', { name: 'Skip an hour' }).click();
  await page.getByText('the lab moved its clock 3600 seconds ahead').waitFor();
  await page.getByRole('button', { name: 'Mark as finished' }).click();
  await page.getByText('never came back with a token').waitFor();
  await runPlainClient(lab.urls[0], {});
  await page.reload();
  await page.getByRole('heading', { name: 'Verdicts on run 2' }).waitFor();
  assert.equal(await page.locator('.badge.bad:visible').count(), 0);
});
