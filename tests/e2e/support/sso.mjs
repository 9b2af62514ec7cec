// A server and a scripted provider for the whole of the test file that imports this.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { after, before } from 'node:test';

import { Browser, registerClient } from './clients/login.mjs';
import {
  CLIENT_ID,
  CLIENT_SECRET,
  ScriptedProvider,
  pressProviderButton,
} from './servers/openid.mjs';
import { startPostern } from './postern.mjs';

export let provider, server, client;

export const configuration = (sso) => ({
  sso: {
    issuer: provider.url,
    clientId: CLIENT_ID,
    clientSecret: '${SSO_SECRET}',
    allow: ['domain:example.com', 'email:Kim@other.example', 'group:/eng', 'subject:known'],
    admins: ['group:root'],
    groups: { staff: ['group:/eng'], '@all': 'domain:example.com' },
    ...sso,
  },
  allow: ['everywhere'],
  mcpServers: {
    notes: { builtin: 'notes', scopeAllow: { 'notes:write': ['scoped', '@staff'] } },
    off: { command: 'true', disabled: true, allow: 'dormant', scopeAllow: { 'off:x': ['idle'] } },
  },
  resources: { far: { url: 'https://far.example/mcp', allow: ['remote', 'remote-2'] } },
});

before(async () => {
  provider = await new ScriptedProvider().start();
  server = await startPostern({
    config: configuration(),
    args: ['--allow', '*', '--allow', 'flagged'],
    env: { SSO_SECRET: CLIENT_SECRET },
  });
  client = await registerClient(server);
});

after(async () => {
  provider.close();
  await server.stop();
});

export async function reload(config) {
  const from = server.stderr.length;
  server.writeConfig(config);
  process.kill(server.pid, 'SIGHUP');
  await server.waitFor('stderr', /was reloaded/, from);
}

/** Both last until the test ends. */
export function configure(t, sso) {
  t.after(() => reload(configuration()));
  return reload(configuration(sso));
}

export function publish(t, metadata) {
  const set = (value) => {
    provider.metadata = value;
    return server.sql('DELETE FROM sso_document_record');
  };
  t.after(() => set({}));
  return set(metadata);
}

export async function leave(browser, url = `${server.url}/login?next=/`) {
  return pressProviderButton(browser, await browser.open(url));
}

/** A whole sign-in, of a new and admitted person unless `claims` says otherwise. */
export async function signIn({ browser = new Browser(), url, claims, ...script } = {}) {
  claims = { sub: randomUUID(), email: 'someone@example.com', email_verified: true, ...claims };
  const { location, text } = await leave(browser, url);
  assert.ok(location, text);
  const callback = provider.approve(location, { claims, ...script });
  const page = await browser.open(callback);
  return { browser, page, callback, sub: claims.sub, asked: location.searchParams };
}

export const isSignedIn = async (browser) => (await browser.send(`${server.url}/`)).status === 200;

export async function accountOf(sub) {
  const [account] = await server.sql(`SELECT name, admin, group_names AS groups
    FROM users JOIN identities ON user = name WHERE subject = '${sub}'`);
  return account;
}

export async function admitted(options) {
  const { page, sub } = await signIn(options);
  assert.equal(page.status, 200, page.text);
  return accountOf(sub);
}

export async function assertRefused(options, status, reason) {
  const { browser, page } = await signIn(options);
  assert.match(page.text, reason);
  assert.equal(page.status, status);
  assert.equal(await isSignedIn(browser), false);
}
