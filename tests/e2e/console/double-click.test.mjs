// Every form in a real browser: double-clicked and then reloaded, on a quick and on a slow network.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { after, before, describe, test } from 'node:test';
import { setTimeout } from 'node:timers/promises';

import { launchChromium } from '../support/clients/chromium.mjs';
import { flushAudit, signIn } from '../support/clients/console.mjs';
import { startDevice } from '../support/clients/device.mjs';
import { addVirtualAuthenticator, oathtool } from '../support/clients/factors.mjs';
import {
  authorizationRequest,
  obtainTokens,
  redemption,
  registerClient,
  requestTokens,
} from '../support/clients/login.mjs';
import { connect } from '../support/clients/mcp.mjs';
import { addClient, gateStatus } from '../support/clients/oauth.mjs';
import { startLab } from '../support/lab.mjs';
import { OAuthUpstream } from '../support/servers/oauth-upstream.mjs';
import { CLIENT_ID, CLIENT_SECRET, realProvider } from '../support/servers/openid.mjs';
import { PASSWORD, ROOT, startPostern } from '../support/postern.mjs';

const MS_BETWEEN_CLICKS = 100;
const KEYED = {
  command: 'cat',
  sandbox: false,
  env: { KEY: '${secret:key}' },
  secrets: { key: { label: 'API key' } },
};
const NEW_PASSWORD = 'a new password';

/** Of the round that is running. `posts` lists the paths that the current step has posted to. */
let chromium, lab, server, page, devTools, app, posts;

/**
 * Each step names the form that it covers, as "TEMPLATE ACTION", once for each such form. `prepare`
 * opens the page, fills it in and returns the button. The page must then say `says`, the audit log
 * must have gained just `events`, and `check` looks at anything else.
 */
const steps = [];
const step = (form, name, details) => steps.push({ form, name, ...details });

const open = (path) => page.goto(server.url + path);
const button = (name, where = page) => where.getByRole('button', { name, exact: true });
const row = (text) => page.getByRole('row').filter({ hasText: text });
const column = async (query) => (await server.sql(query)).map((found) => Object.values(found)[0]);
const shownSecret = () => page.locator('.fresh pre').innerText();
const stateOf = (name) => column(`SELECT admin || '' || disabled FROM users WHERE name = '${name}'`);

async function fill(fields) {
  for (const [label, value] of Object.entries(fields))
    await page.getByLabel(label, { exact: true }).fill(value);
}

async function openAuthorization(parameters) {
  app.client = await registerClient(server, { client_name: 'Editor', redirect_uris: [app.url] });
  app.request = authorizationRequest(server, app.client, parameters);
  app.callbacks = [];
  await page.goto(app.request.url);
}

const refusedAtApp = () =>
  assert.deepEqual(
    [...new Set(app.callbacks.map(({ searchParams }) => searchParams.get('error')))],
    ['access_denied'],
  );

step('setup.html /setup', 'Create account, from the setup link', {
  async prepare() {
    await page.goto(server.setupLink);
    await fill({ Username: 'alice', Password: PASSWORD, 'Once more': PASSWORD });
    return button('Create account');
  },
  says: 'Signed in as alice',
  events: ['user.added', 'signin.succeeded'],
});

step('console_open.html /logout', 'Sign out', {
  prepare: () => button('Sign out'),
  says: 'Use your account on',
  events: ['signin.ended'],
});

step('sign_in.html /sso/start', 'Continue with a provider', {
  prepare: () => page.getByRole('button', { name: 'Continue with' }),
  says: 'Login',
  events: [],
});

step('sign_in.html /login/cancel', 'Cancel', {
  async prepare() {
    await openAuthorization();
    return button('Cancel');
  },
  says: 'Back at the app',
  events: ['authorization.refused'],
  check: refusedAtApp,
});

step('sign_in.html /login', 'Sign in', {
  async prepare() {
    await openAuthorization({ resource: undefined });
    await fill({ Username: 'alice', Password: PASSWORD });
    return button('Sign in');
  },
  says: 'Which service should',
  events: ['signin.succeeded'],
});

step('choose_service.html /consent', 'choosing a service', {
  prepare: () => page.getByRole('button', { name: 'wiki' }),
  says: 'to use wiki?',
  events: [],
});

step('consent.html /consent', 'Allow', {
  prepare: () => button('Allow'),
  says: 'Back at the app',
  events: ['consent.granted'],
  async check() {
    assert.equal(app.callbacks.length, 1);
    await requestTokens(server, redemption(app.client, app.request, app.callbacks[0]));
  },
});

step(null, 'Deny', {
  async prepare() {
    await openAuthorization();
    return button('Deny');
  },
  says: 'Back at the app',
  events: ['consent.denied'],
  check: refusedAtApp,
});

step('device.html /device', 'Continue, with a code from a device', {
  async prepare() {
    app.device = await startDevice(server, await addClient(server, 'Terminal', '--device'));
    await open('/device');
    await fill({ Code: app.device.user_code });
    return button('Continue');
  },
  says: 'The device that shows',
  events: [],
});

step(null, 'Allow, for a device', {
  prepare: () => button('Allow'),
  says: 'go back to your device',
  events: ['consent.granted', 'device.allowed'],
  check: async () => assert.equal((await app.device.poll()).status, 200),
});

step('refusals.html /account/allow', 'Allow, for an app that was refused', {
  async prepare() {
    const browser = await signIn(server, 'alice');
    for (const name of ['First reader', 'Second reader']) {
      const client = await registerClient(server, { client_name: name });
      const options = { browser, client, scope: 'notes:read' };
      const { access_token: token } = await obtainTokens(server, options);
      await (await (await connect(server.urls[0], { token })).call('notes_write')).answer();
    }
    await flushAudit(server);
    await open('/');
    return button('Allow notes:write').first();
  },
  says: 'and try again',
  events: ['grant.widened'],
  check: async () =>
    assert.equal((await column("SELECT id FROM grants WHERE scope LIKE '%notes:write%'")).length, 1),
});

step('account.html /account/token', 'Create token', {
  async prepare() {
    await open('/account');
    await page.getByText('New token for notes').click();
    await page.locator('details[open]').getByLabel('Label').fill('backup');
    return button('Create token', page.locator('details[open]'));
  },
  says: 'Copy your new token now',
  events: ['token.issued'],
  check: async () => assert.equal(await gateStatus(server, await shownSecret()), 200),
});

step('revoke_own.html /account/revoke', 'Revoke, on the account page', {
  async prepare() {
    await open('/account');
    return button('Revoke').first();
  },
  says: 'Revoked. Second reader can no longer use notes.',
  events: ['grant.revoked'],
});

step('admin_grants.html /admin/revoke', 'Revoke, on the list of grants', {
  async prepare() {
    await open('/admin/grants');
    return button('Revoke', row('backup'));
  },
  says: 'Revoked. backup can no longer use notes as alice.',
  events: ['grant.revoked'],
});

step('connect.html /connect/keyed', 'Connect, with a key', {
  async prepare() {
    await open('/connect/keyed');
    await fill({ 'API key': 'first key' });
    return button('Connect');
  },
  says: 'Connected. Go back to your app',
  events: ['connection.added'],
});

step('connect.html /connect/remote', 'Connect, at an upstream', {
  async prepare() {
    await open('/connect/remote');
    return page.getByRole('button', { name: 'Connect at' });
  },
  says: 'Connected. Go back to your app',
  events: ['upstream.registered', 'connection.added'],
});

step('connections.html /account/disconnect', 'Disconnect, on the account page', {
  async prepare() {
    await open('/account');
    return button('Disconnect', row('keyed'));
  },
  says: 'Nothing is stored for keyed',
  events: ['connection.removed'],
});

step(null, 'Connect, after consent', {
  async prepare() {
    await openAuthorization({ resource: `${server.url}/keyed/mcp` });
    await button('Allow').click();
    await fill({ 'API key': 'second key' });
    return button('Connect');
  },
  says: 'Back at the app',
  events: ['connection.added', 'consent.granted'],
  check: () => requestTokens(server, redemption(app.client, app.request, app.callbacks.at(-1))),
});

step('connections.html /admin/disconnect', "Disconnect, on a user's page", {
  async prepare() {
    await open('/admin/user?name=alice');
    return button('Disconnect', row('keyed'));
  },
  says: 'Nothing is stored for keyed',
  events: ['connection.removed'],
});

step('account.html /account/password', 'Change password', {
  async prepare() {
    await open('/account');
    await fill({ 'Current password': PASSWORD, 'New password': NEW_PASSWORD });
    await fill({ 'Once more': NEW_PASSWORD });
    return button('Change password');
  },
  says: 'Your password is changed',
  events: ['password.changed', 'signin.succeeded'],
});

step('admin_client.html /admin/client', 'Disable, for a client', {
  async prepare() {
    await open(`/admin/client?id=${app.client.client_id}`);
    return button('Disable');
  },
  says: 'No token of Editor works',
  events: ['client.disabled'],
});

step('admin_client.html /admin/client', 'Remove, for a client', {
  async prepare() {
    await page.getByText('Remove this client').click();
    return button('Remove for good');
  },
  says: 'Removed Editor',
  events: ['client.removed'],
});

step('admin_users.html /admin/withdraw', 'Withdraw', {
  async prepare() {
    for (const name of ['ann', 'ben']) await server.admin(['user', 'invite', name]);
    await open('/admin/users');
    return button('Withdraw', row('ann'));
  },
  says: 'The invitation of ann is withdrawn',
  events: ['invitation.withdrawn'],
});

step('admin_users.html /admin/invite', 'Create link', {
  async prepare() {
    await fill({ Username: 'carol' });
    await page.getByLabel('Admin', { exact: true }).check();
    return button('Create link');
  },
  says: 'Send this link to carol',
  events: ['invitation.created'],
});

step('invitation.html /invite', 'Create account, from an invitation', {
  async prepare() {
    await page.goto(await shownSecret());
    await fill({ Password: PASSWORD, 'Once more': PASSWORD });
    return button('Create account');
  },
  says: 'Signed in as carol',
  events: ['user.added', 'invitation.accepted', 'signin.succeeded'],
});

step('admin_user.html /admin/reset', 'Create reset link', {
  async prepare() {
    await open('/admin/user?name=alice');
    await page.getByText('Reset their password').click();
    return button('Create reset link');
  },
  says: 'Send this link to alice',
  events: ['reset.created'],
  check: async () => assert.equal((await fetch(await shownSecret())).status, 200),
});

step('reset.html /reset', 'Set password, from a reset link', {
  async prepare() {
    await page.goto(await server.admin(['user', 'reset', 'carol']));
    await fill({ Password: NEW_PASSWORD, 'Once more': NEW_PASSWORD });
    return button('Set password');
  },
  says: 'Signed in as carol',
  events: ['password.changed', 'signin.succeeded'],
});

step('admin_user.html /admin/groups', 'Save groups', {
  async prepare() {
    await server.addUser('bob');
    await open('/admin/user?name=bob');
    await fill({ Groups: 'staff' });
    return button('Save groups');
  },
  says: 'bob is now in staff',
  events: ['user.groups_changed'],
});

step('admin_user.html /admin/user', 'Disable, for a user', {
  prepare: () => button('Disable'),
  says: 'No token of bob works',
  events: ['user.disabled'],
  check: async () => assert.deepEqual(await stateOf('bob'), ['01']),
});

step(null, 'Make admin, which only asks', {
  prepare: () => button('Make admin'),
  says: 'Make bob an admin?',
  events: [],
});

step('admin_confirm.html /admin/user', 'confirming a promotion', {
  prepare: () => button('Yes, make bob an admin'),
  says: 'bob is now an admin',
  events: ['user.promoted'],
  check: async () => assert.deepEqual(await stateOf('bob'), ['11']),
});

step('admin_user.html /admin/user', 'Remove, for a user', {
  async prepare() {
    await page.getByText('Remove this user').click();
    await fill({ 'Type their name to confirm': 'bob' });
    return button('Remove for good');
  },
  says: 'Removed bob',
  events: ['user.removed'],
});

step(null, 'Disable, for oneself, which only asks', {
  async prepare() {
    await open('/admin/user?name=carol');
    return button('Disable');
  },
  says: 'Disable your own account?',
  events: [],
});

step(null, 'giving up one’s own admin rights', {
  async prepare() {
    await page.getByRole('link', { name: 'Cancel' }).click();
    await button('Take admin away').click();
    return button('Yes, give them up');
  },
  says: 'carol is no longer an admin',
  events: ['user.demoted'],
});

// Passkeys need a host name, so the browser signs in anew at localhost.
const openByName = (path) => page.goto(server.url.replace('127.0.0.1', 'localhost') + path);
let recoveryCodes;

async function givePassword(path = '/login?next=/account') {
  await openByName(path);
  await fill({ Username: 'alice', Password: NEW_PASSWORD });
  await button('Sign in').click();
}

step('add_totp.html /account/totp', 'Add the app', {
  async prepare() {
    await givePassword('/account/totp');
    await fill({ Code: await oathtool(await page.locator('dd code').first().innerText()) });
    return button('Add the app');
  },
  says: 'Save these recovery codes now',
  events: ['factor.added', 'signin.succeeded'],
});

step('add_passkey.html /account/passkey', 'Add the passkey', {
  async prepare() {
    await addVirtualAuthenticator(devTools);
    await openByName('/account/passkey');
    return button('Add the passkey');
  },
  says: 'Your passkey is added',
  events: ['factor.added', 'signin.succeeded'],
});

step('account_factors.html /account/recovery-codes', 'Replace them, for recovery codes', {
  async prepare() {
    await openByName('/account');
    return button('Replace them');
  },
  says: 'Save these recovery codes now',
  events: ['recovery_codes.replaced'],
  check: async () => (recoveryCodes = (await page.locator('pre').innerText()).split('\n')),
});

step('start_over.html /logout', 'Start over', {
  prepare: () => givePassword().then(() => button('Start over').waitFor()).then(() => button('Start over')),
  says: 'Use your account on',
  events: ['signin.ended'],
});

step('sign_in.html /login/passkey', 'Use a passkey, alone', {
  prepare: () => button('Use a passkey'),
  says: 'Connected apps',
  events: ['signin.succeeded'],
});

step('second_step.html /login/second-factor', 'Use a passkey, after the password', {
  prepare: () => givePassword().then(() => button('Verify').waitFor()).then(() => button('Use a passkey')),
  says: 'Connected apps',
  events: ['signin.succeeded'],
});

step('second_step.html /login/second-factor', 'Verify', {
  async prepare() {
    await givePassword();
    await fill({ Code: recoveryCodes[0] });
    return button('Verify');
  },
  says: 'Recovery codes left: 9',
  events: ['signin.succeeded'],
});

step('account_factors.html /account/remove-factor', 'Remove, for a factor', {
  prepare: () => button('Remove').first(),
  says: 'The second factor is removed',
  events: ['factor.removed'],
});

step('admin_factors.html /admin/factors', 'Remove them all', {
  async prepare() {
    await openByName('/admin/user?name=alice');
    await page.getByText('Remove their second factors', { exact: true }).click();
    return button('Remove them all');
  },
  says: 'Use your account on',
  events: ['factor.removed'],
});

step('lab.html /lab', 'Start, in the lab', {
  async prepare() {
    await page.goto(`${lab.url}/lab`);
    await page.getByLabel('Scenario').selectOption('dcr');
    return button('Start');
  },
  says: 'Offers dynamic registration only',
  events: [],
});

step('lab.html /lab', 'Skip an hour', {
  prepare: () => button('Skip an hour'),
  says: 'moved its clock 3600 seconds ahead',
  events: [],
  check: async () => assert.equal((await lab.api('state')).clock_offset_seconds, 3600),
});

step('lab.html /lab', 'Mark as finished', {
  prepare: () => button('Mark as finished'),
  says: 'The client has finished',
  events: [],
  check: () => lab.api('scenario', { name: 'correct' }),
});

const press = (clickCount) =>
  Promise.all([page.mouse.down({ clickCount }), page.mouse.up({ clickCount })]);

/**
 * The mouse stays at one spot. On a slow network the second click comes before the reply, and
 * otherwise it lands on the next page. Animations stand still meanwhile, so that for the page no
 * time passes between the clicks, however busy the machine is.
 */
async function doubleClick(target, latency) {
  await target.hover();
  await devTools.send('Animation.setPlaybackRate', { playbackRate: 0 });
  const loaded = page.waitForEvent('load');
  await press(1);
  await (latency ? setTimeout(MS_BETWEEN_CLICKS) : loaded);
  await press(2);
  await loaded;
  await devTools.send('Animation.setPlaybackRate', { playbackRate: 1 });
}

async function run({ form, prepare, says, events, check }, latency) {
  const target = await prepare();
  await flushAudit(server);
  const [last] = await column('SELECT max(id) FROM audit');
  posts = [];
  await doubleClick(target, latency);
  await page.getByText(says).first().waitFor();
  await page.reload();
  await page.getByText(says).first().waitFor();
  if (form) assert.deepEqual([...new Set(posts)], [form.split(' ')[1]]);
  await flushAudit(server);
  assert.deepEqual(
    await column(`SELECT event FROM audit WHERE id > ${last} AND detail IS DISTINCT FROM 'flush' ORDER BY id`),
    events,
  );
  await check?.();
}

/** Its callback moves on at once, as an app's does, so a reload does not repeat the callback. */
async function startApp() {
  const site = createServer((request, response) => {
    const url = new URL(request.url, app.url);
    if (!url.search) return response.setHeader('content-type', 'text/html').end('Back at the app');
    app.callbacks.push(url);
    return response.writeHead(303, { location: '/' }).end();
  }).listen(0, '127.0.0.1');
  await once(site, 'listening');
  const close = () => site.close().closeAllConnections();
  return { url: `http://127.0.0.1:${site.address().port}/`, close };
}

test('every form of every template has a step', () => {
  const folder = join(ROOT, 'web/templates');
  const forms = readdirSync(folder).flatMap((name) =>
    [...readFileSync(join(folder, name), 'utf8').matchAll(/<form[^>]*method=.?post[^>]*>/gi)].map(
      ([tag]) => `${name} ${tag.match(/action="([^"]*)"/)?.[1]}`,
    ),
  );
  const covered = steps.flatMap(({ form }) => form?.replace(/(?<=\/connect\/).*/, '{{name}}') ?? []);
  assert.deepEqual(covered.sort(), forms.sort());
});

before(async () => ([chromium, lab] = await Promise.all([launchChromium(), startLab()])));
after(() => Promise.all([chromium.close(), lab.stop()]));

for (const latency of [0, 200]) {
  describe(`with ${latency} ms of latency, a double click and a reload act once`, () => {
    let provider, upstream;
    let repeats = 0;

    before(async () => {
      [app, provider] = await Promise.all([startApp(), realProvider({})]);
      const sso = { issuer: provider.url, clientId: CLIENT_ID, clientSecret: CLIENT_SECRET };
      const mcpServers = { notes: { builtin: 'notes' }, wiki: { builtin: 'notes' }, keyed: KEYED };
      upstream = await new OAuthUpstream().start();
      mcpServers.remote = { url: upstream.url, oauth: true };
      server = await startPostern({ config: { mcpServers, sso }, users: {} });
      provider.serve(server.url);
      page = await chromium.newPage({ viewport: { width: 1100, height: 900 } });
      page.setDefaultTimeout(20000);
      page.on('request', (request) => {
        if (request.method() === 'POST') posts?.push(new URL(request.url()).pathname);
      });
      devTools = await page.context().newCDPSession(page);
      const conditions = { offline: false, latency, downloadThroughput: -1, uploadThroughput: -1 };
      await devTools.send('Animation.enable');
      await devTools.send('Network.enable');
      await devTools.send('Network.emulateNetworkConditions', conditions);
    });

    after(async () => {
      await page.close();
      app.close();
      provider.close();
      upstream.stop();
      await server.stop();
    });

    for (const details of steps) {
      test(details.name, async () => {
        await run(details, latency);
        repeats += posts.length > 1;
      });
    }

    // A reload repeats the two forms that show a secret. A second click repeats most others.
    test('and the browser did repeat forms', (t) => {
      t.diagnostic(`${repeats} of ${steps.length} were sent more than once`);
      assert.ok(repeats > (latency ? 2 : 1));
    });
  });
}
