// The account and admin pages in a real browser, with a client that is named to do harm.
import assert from 'node:assert/strict';
import { after, before, test } from 'node:test';

import { inspectPage, launchChromium } from '../support/clients/chromium.mjs';
import { flushAudit, signIn } from '../support/clients/console.mjs';
import { obtainTokens, registerClient } from '../support/clients/login.mjs';
import { connect } from '../support/clients/mcp.mjs';
import { addClient, gateStatus, post } from '../support/clients/oauth.mjs';
import { PASSWORD, startPostern } from '../support/postern.mjs';

const HOSTILE = '<script>alert(1)</script>"><img src=x onerror=alert(2)>';
const BROKEN = `seq 40 >&2; echo no key; printf '\\033[1;31mcannot load\\033[0m: %s\\n    at main\\n' "$0" >&2; exit 3`;
let server, chromium, page, hostile;
const complaints = [];

async function populate() {
  const [alice, bob] = [await signIn(server, 'alice'), await signIn(server, 'bob')];
  const approve = async (browser, metadata, scope) =>
    obtainTokens(server, { browser, scope, client: await registerClient(server, metadata) });
  await approve(bob, { client_name: 'W'.repeat(80) });
  const editor = await approve(alice, { client_name: 'Editor' }, 'notes:write');
  hostile = await approve(alice, { client_name: HOSTILE });
  const machine = await addClient(server, 'Nightly export', '--service', 'notes');
  await post(server, '/token', { grant_type: 'client_credentials', ...machine });
  await server.admin(['user', 'groups', 'bob', '--join', 'staff,editors']);

  const client = await connect(server.urls[0], { token: editor.access_token });
  for (const tool of ['whoami', HOSTILE]) await (await client.call(tool)).answer();
  const reader = await connect(server.urls[0], { token: hostile.access_token });
  await (await reader.call('notes_write')).answer();
  const token = await server.token('alice', 'broken');
  await gateStatus(server, token, server.urls[1]);
  await flushAudit(server);
  await server.sql(`WITH RECURSIVE series(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM series WHERE n < 3000)
    INSERT INTO audit_record (id, at, event, user, service, detail)
    SELECT -n, unixepoch() - n * n / 4, CASE n % 13 WHEN 0 THEN 'access.refused' ELSE 'token.refreshed' END, 'bob',
      'notes', CASE n % 13 WHEN 0 THEN 'the token has expired' ELSE 'grant 1: notes:read' END FROM series`);
}

before(async () => {
  const mcpServers = {
    notes: { builtin: 'notes' },
    broken: { command: 'sh', args: ['-c', BROKEN, HOSTILE] },
    wiki: { command: 'sh', env: { KEY: '${POSTERN_TEST_UNSET}' } },
  };
  const users = { alice: { admin: true }, bob: {} };
  [server, chromium] = await Promise.all([
    startPostern({ config: { mcpServers }, users }),
    launchChromium(),
  ]);
  await populate();
  page = await (await chromium.newContext()).newPage();
  page.setDefaultTimeout(20000);
  page.on('dialog', (dialog) => complaints.push(dialog.message()) && dialog.dismiss());
  page.on(
    'console',
    (message) => /Content Security/.test(message.text()) && complaints.push(message.text()),
  );
});

after(async () => {
  await chromium.close();
  await server.stop();
});

const click = (role, name, where = page) => where.getByRole(role, { name, exact: true }).click();
const row = (text) => page.getByRole('row').filter({ hasText: text });
const sees = (text) => page.getByText(text).first().waitFor();

/** Waits for `text`, and holds the page to all that every page must pass. */
async function inspect(name, text) {
  await sees(text);
  assert.equal(await page.locator('script, img, [style]').count(), 0, name);
  await inspectPage(page, name);
  await page.setViewportSize({ width: 1100, height: 700 });
  assert.deepEqual(complaints, []);
}

test('a user creates a token on /account, and changes their password', async () => {
  await page.goto(`${server.url}/account`);
  await page.getByLabel('Username').fill('alice');
  await page.getByLabel('Password').fill(PASSWORD);
  await click('button', 'Sign in');
  await page.getByText('New token for notes').click();
  await inspect('account', HOSTILE);

  const form = page.locator('details[open]');
  await form.getByLabel('Label').fill(HOSTILE);
  await form.getByLabel('notes:write').check();
  await click('button', 'Create token', form);
  await inspect('account-token', 'Copy your new token now');
  const token = await page.locator('pre.copy').innerText();
  assert.equal(await gateStatus(server, token), 200);
  await click(
    'button',
    'Revoke',
    row(HOSTILE).filter({ hasText: 'in 90 days' }).filter({ hasText: 'notes:write' }),
  );
  await sees('Revoked.');
  assert.equal(await gateStatus(server, token), 401);

  await page.getByLabel('Current password').fill(PASSWORD);
  for (const label of ['New password', 'Once more'])
    await page.getByLabel(label).fill('a new password');
  await click('button', 'Change password');
  await sees('Your password is changed');
});

test('the overview shows why a backend fails, with its stderr as text', async () => {
  await click('link', 'Admin');
  await inspect('admin-overview', `cannot load: ${HOSTILE}`);
  await sees('POSTERN_TEST_UNSET');
  const box = page.getByRole('group', { name: 'Recent output of broken' });
  const output = await box.textContent();
  assert.match(output, /^--- launched \d{4}-\d\d-\d\d \d\d:\d\d:\d\d UTC ---\n/);
  assert.equal(output.match(/^--- launched /gm).length, output.match(/^cannot load/gm).length);
  assert.match(output, /^stdout: no key$/m);
  assert.match(output, /^ {4}at main$/m);
  const [frame, text] = [await box.boundingBox(), await box.locator('pre').boundingBox()];
  assert.ok(text.y < frame.y && text.y + text.height <= frame.y + frame.height, 'opens at its end');
  assert.equal(await page.locator('.chart g g').count(), 24);
});

test('the home page says which services do not work', async () => {
  await click('link', 'Services');
  await inspect('home', 'This service is stopped');
  const badges = (name) => page.getByRole('region', { name }).locator('.badge').allTextContents();
  assert.deepEqual(await Promise.all(['notes', 'broken', 'wiki'].map(badges)), [
    [],
    ['Failing'],
    ['Stopped'],
  ]);
  await click('link', 'Admin');
});

test('an admin invites a user, who accepts', async () => {
  await click('link', 'Users');
  await page.getByLabel('Username').fill('carol');
  await click('button', 'Create link');
  await inspect('admin-users', 'Send this link to carol');
  const guest = await (await chromium.newContext()).newPage();
  await guest.goto(await page.locator('pre.copy').innerText());
  await inspectPage(guest, 'invitation');
  for (const label of ['Password', 'Once more']) await guest.getByLabel(label).fill(PASSWORD);
  await click('button', 'Create account', guest);
  await click('link', 'Account', guest);
  await guest.getByText('No app is connected').waitFor();
  await inspectPage(guest, 'account-empty');
  await click('button', 'Sign out', guest);
  await guest.getByRole('heading', { name: 'Sign in' }).waitFor();

  await page.goto(`${server.url}/admin/user?name=carol`);
  await page.getByText('Reset their password').click();
  await click('button', 'Create reset link');
  await page.getByText('Reset their password').click();
  await inspect('admin-reset', 'Send this link to carol');
  await guest.goto(await page.locator('pre.copy').innerText());
  await inspectPage(guest, 'reset');
  await click('link', 'Users');
});

test('an admin disables a user', async () => {
  await click('link', 'bob');
  await click('button', 'Disable');
  await sees('Disabled.');
  await page.getByText('Remove this user').click();
  await inspect('admin-user', 'Remove for good');
  await click('button', 'Make admin');
  await inspect('admin-confirm', 'Make bob an admin?');
  await click('link', 'Cancel');
  await sees('Remove this user');
  assert.deepEqual(await server.sql("SELECT admin FROM users WHERE name = 'bob'"), [{ admin: 0 }]);
});

test('a client’s name stays text among clients and grants', async () => {
  await click('link', 'Clients');
  await inspect('admin-clients', HOSTILE);
  await click('link', HOSTILE);
  await inspect('admin-client', 'Redirects to');
  await click('link', 'Grants');
  await inspect('admin-grants', HOSTILE);
  await click('button', 'Revoke', row(HOSTILE));
  await sees('Revoked.');
  assert.equal(await gateStatus(server, hostile.access_token), 401);
  await inspect('admin-grants-revoked', 'Revoked just now');
});

test('and in the audit log and its filters', async () => {
  await click('link', 'Audit');
  await inspect('admin-audit', HOSTILE);
  await page.getByLabel('Detail has').fill(HOSTILE);
  await click('button', 'Filter');
  await inspect('admin-audit-filtered', 'Clear the filters');
  assert.equal(await page.getByLabel('Detail has').inputValue(), HOSTILE);
  assert.equal(await row('client.registered').count(), 1);
});
