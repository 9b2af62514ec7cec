// Work that is open when its token runs out: what goes on, and what still ends it.
import assert from 'node:assert/strict';
import { after, test } from 'node:test';

import { Browser, obtainTokens } from '../support/clients/login.mjs';
import { connect, McpClient, PER_REQUEST } from '../support/clients/mcp.mjs';
import { accepted, post, refresh } from '../support/clients/oauth.mjs';
import { startPostern } from '../support/postern.mjs';
import { startScripted, textResult } from '../support/servers/scripted.mjs';

const URI = 'file:///watched';
const backend = await startScripted();
const files = { ...backend.entry, streamAfterMs: 1, allow: ['@staff'] };
const server = await startPostern({ config: { mcpServers: { files } }, users: {} });
after(() => server.stop());
const [url] = server.urls;
let serial = 0;

const setGroups = (user, groups) =>
  server.sql(`UPDATE user_record SET group_names = '${groups}' WHERE name = '${user}'`);

async function newUser() {
  const user = `user${++serial}`;
  await server.addUser(user);
  await setGroups(user, 'staff');
  return user;
}

async function listen(client, notifications) {
  const stream = await client.request('subscriptions/listen', { notifications });
  assert.equal((await stream.next()).method, 'notifications/subscriptions/acknowledged');
  return stream;
}

/** Opens a call of each era and a stream of list changes, and resolves once `token` has run out. */
async function outlast(user, token, meanwhile) {
  const client = new McpClient(url, { token, version: PER_REQUEST });
  const session = await connect(url, { token, capabilities: { elicitation: {} } });
  await (await client.call('look')).result();
  // Before anything is admitted, so that this is the expiry with which the work begins.
  await server.sql(`UPDATE tokens SET expires_at = datetime('now', '+5 seconds')
    WHERE user = '${user}' AND kind != 'refresh'`);
  const startCall = async (caller) => {
    const hold = `call ${++serial}`;
    return { reply: await caller.call('change', { hold }), held: await backend.held(hold) };
  };
  const [changes, updates, ...calls] = await Promise.all([
    listen(client, { toolsListChanged: true, resourceSubscriptions: [] }),
    listen(client, { toolsListChanged: true, resourceSubscriptions: [URI] }),
    startCall(client),
    startCall(session),
  ]);
  await meanwhile?.();
  assert.match((await updates.answer()).error.message, /expired/);
  assert.equal((await client.call('look')).status, 401);
  return { calls, changes };
}

async function signedIn() {
  const user = await newUser();
  const tokens = await obtainTokens(server, { browser: new Browser({ user }), scope: 'files:write' });
  return { user, tokens };
}

async function assertFinish(calls) {
  for (const { reply, held } of calls) {
    held.replyText('late');
    assert.deepEqual((await reply.result()).content, textResult('late').content);
  }
}

async function assertEnd({ calls, changes }, why) {
  const from = performance.now();
  for (const reply of [changes, ...calls.map((call) => call.reply)]) {
    assert.match((await reply.answer()).error.message, why);
  }
  assert.ok(performance.now() - from < 2000);
  for (const { held } of calls) await held.cancelled();
}

/** Does what the sweep does ten minutes later, and has the server look at its leases again. */
async function sweep(user, token) {
  const witness = await listen(new McpClient(url, { token, version: PER_REQUEST }), {});
  await server.sql(`DELETE FROM token_record WHERE expires_at <= unixepoch()
      AND grant_id IN (SELECT id FROM grants WHERE user = '${user}');
    DELETE FROM grants WHERE user = '${user}' AND client_id IS NULL`);
  await witness.answer();
}

const revoke = async ({ client }, token) =>
  accepted(await post(server, '/revoke', { client_id: client.client_id, token }));

const cases = {
  async 'calls finish, and a stream hears only that a list has changed'({ user, tokens }) {
    const { calls, changes } = await outlast(user, tokens.access_token);
    await sweep(user, await server.token(user, 'files'));
    const { peer } = calls[0].held;
    peer.notify('resources/updated', { uri: URI });
    peer.notify('tools/list_changed', { _meta: { secret: 1 }, more: 2 });
    const { method, params } = await changes.next();
    assert.equal(method, 'notifications/tools/list_changed');
    assert.match(JSON.stringify(params), /^{"_meta":{"[^"]*subscriptionId":\d+}}$/);
    await assertFinish(calls);
    changes.close();
  },
  async "a call hears neither the log nor the question of a live token's call"({ user, tokens }) {
    const { calls, changes } = await outlast(user, tokens.access_token);
    const token = accepted(await refresh(server, tokens)).access_token;
    const later = await connect(url, { token, capabilities: { elicitation: {} } });
    const hold = `call ${++serial}`;
    const reply = await later.call('change', { hold });
    const held = await backend.held(hold);
    held.notify('message', { level: 'error', data: 'later' });
    held.ask('elicitation/create', { message: 'Sure?', requestedSchema: { type: 'object', properties: {} } });
    held.replyText('done');
    const methods = (await reply.rest()).map(({ method }) => method);
    assert.deepEqual(methods.slice(0, 2), ['notifications/message', 'elicitation/create']);
    await assertFinish(calls);
    changes.close();
  },
  async 'calls finish although the client has refreshed for less'({ user, tokens }) {
    const narrow = async () => accepted(await refresh(server, tokens, { scope: 'files:read' }));
    const { calls, changes } = await outlast(user, tokens.access_token, narrow);
    await assertFinish(calls);
    changes.close();
  },
  async 'calls finish, but a stream ends, if the grant has no other token'({ user }) {
    const { calls, changes } = await outlast(user, await server.token(user, 'files'));
    assert.match((await changes.answer()).error.message, /expired/);
    await assertFinish(calls);
  },
  async 'everything ends if it was shortened meanwhile'({ user, tokens }) {
    const shorten = () =>
      server.sql(`UPDATE tokens SET expires_at = datetime(expires_at, '-1 second')
        WHERE user = '${user}' AND kind = 'access'`);
    await assertEnd(await outlast(user, tokens.access_token, shorten), /expired/);
  },
  async 'everything ends when its client revokes it'({ user, tokens }) {
    const work = await outlast(user, tokens.access_token);
    await revoke(tokens, tokens.access_token);
    await assertEnd(work, /revoked/);
  },
};

const inSql = (statement) => (user) => server.sql(`${statement} = '${user}'`);
const withdrawals = {
  'revoking the grant': [inSql('DELETE FROM tokens WHERE user'), /revoked/],
  'disabling the user': [inSql('UPDATE users SET disabled = 1 WHERE name'), /revoked/],
  'disabling the client': [
    (_, { client }) => inSql('UPDATE clients SET disabled = 1 WHERE client_id')(client.client_id),
    /revoked/,
  ],
  'a narrower policy': [(user) => setGroups(user, ''), /not allowed/],
  'shortening the live tokens': [
    inSql("UPDATE tokens SET expires_at = datetime('now', '+10 minutes') WHERE user"),
    /shortened/,
  ],
  'revoking the newer token': [
    async (_, tokens) => revoke(tokens, accepted(await refresh(server, tokens)).access_token),
    /revoked/,
  ],
};
for (const [what, [withdraw, why]] of Object.entries(withdrawals)) {
  cases[`${what} ends everything, even after the sweep`] = async ({ user, tokens }) => {
    const work = await outlast(user, tokens.access_token);
    await sweep(user, await server.token(user, 'files'));
    await withdraw(user, tokens);
    await assertEnd(work, why);
  };
}

test('when a token runs out', { concurrency: true }, async (t) => {
  const runs = [];
  for (const [name, check] of Object.entries(cases)) runs.push([name, check, await signedIn()]);
  await Promise.all(runs.map(([name, check, login]) => t.test(name, () => check(login))));
});
