// One login to a bundle of the notes, server-filesystem and an upstream with OAuth of its own.
//
//   SCENARIO=tests/clients/bundle.mjs tests/clients/run claude codex
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, test } from 'node:test';

import { Browser } from '../e2e/support/clients/login.mjs';
import { packageProgram, scratch, startPostern } from '../e2e/support/postern.mjs';
import { startSite } from './support/site.mjs';

const folder = scratch();
writeFileSync(join(folder, 'plan.txt'), 'Ship on Monday');
const upstream = await startPostern({ users: { 'alice-upstream': {} } });
const site = await startSite({
  initialScopes: ['read', 'write'],
  mcpServers: {
    notes: { builtin: 'notes' },
    files: { command: process.execPath, args: [packageProgram('mcp-server-filesystem'), folder], sandbox: false },
    wiki: { url: upstream.urls[0], oauth: true },
    all: { bundle: '*' },
  },
});
after(() => site.stop().finally(() => upstream.stop()));

/** From the connect page, through the upstream's own sign-in and consent, and on to the client. */
async function connectWiki(browser, page) {
  const { location } = await browser.submit(page, { connect: 'oauth' });
  return browser.open(await new Browser({ user: 'alice-upstream' }).authorize(location));
}

test(`${site.client} ${site.version} uses three services after one login`, async (t) => {
  const desk = await site.login('all', { afterConsent: connectWiki });
  const session = await site.driver.open(desk);
  t.after(() => session.close());
  const tools = String(await session.tools());
  for (const name of ['notes__notes_write', 'files__read_text_file', 'wiki__whoami']) assert.match(tools, RegExp(name));

  await session.call('notes__notes_write', { title: 'Plan', text: 'Hello' });
  assert.deepEqual(await site.server.sql('SELECT title FROM note_record'), [{ title: 'Plan' }]);
  assert.match(await session.call('files__read_text_file', { path: join(folder, 'plan.txt') }), /Ship on Monday/);
  assert.match(await session.call('wiki__whoami', {}), /alice-upstream/);
  assert.equal(desk.consents.length, 1);
});
