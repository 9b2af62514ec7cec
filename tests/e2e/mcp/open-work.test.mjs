// What stays open after the gate let it in: how it ends when access does, and its limits.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { request } from 'node:http';
import { after, before, test } from 'node:test';

import { Browser, obtainTokens } from '../support/clients/login.mjs';
import { connect, McpClient, PER_REQUEST } from '../support/clients/mcp.mjs';
import { startPostern } from '../support/postern.mjs';
import { startScripted, textResult } from '../support/servers/scripted.mjs';

const CALLS_PER_USER = 8;
let server, backend, url;
let serial = 0;

const configuration = (changes) => ({
  limits: { callsPerUser: CALLS_PER_USER, sessionsPerUser: 4 },
  mcpServers: {
    files: {
      ...backend.entry,
      allow: ['alice', '@staff'],
      scopeAllow: { 'files:write': ['alice', '@editors'] },
      ...changes,
    },
  },
});

before(async () => {
  backend = await startScripted();
  server = await startPostern({ config: configuration() });
  [url] = server.urls;
});
after(() => server.stop());

const setGroups = (name, groups) =>
  server.sql(`UPDATE user_record SET group_names = '${groups}' WHERE name = '${name}'`);

async function newUser() {
  const name = `user${++serial}`;
  await server.addUser(name);
  await setGroups(name, 'staff editors');
  return { name, token: await server.token(name, 'files') };
}

async function startCall(client, name = 'look') {
  const hold = `call ${++serial}`;
  const reply = client.call(name, { hold });
  return { reply, held: await backend.held(hold) };
}

const listen = (token, notifications = { toolsListChanged: true }) =>
  new McpClient(url, { token, version: PER_REQUEST }).request('subscriptions/listen', {
    notifications,
  });

/** Opens a GET stream, a listen stream and a call of each era, and sees `change` end them all. */
async function assertEnds(token, change) {
  const client = await connect(url, { token });
  const [standalone, listening] = [await client.get(), await listen(token)];
  const calls = [
    await startCall(client),
    await startCall(new McpClient(url, { token, version: PER_REQUEST })),
  ];
  await change();
  const changed = performance.now();
  assert.deepEqual(await standalone.rest(), []);
  assert.equal((await listening.answer()).error.code, -32800);
  for (const { reply, held } of calls) {
    assert.deepEqual(await (await reply).failure(), [200, -32800]);
    await held.cancelled();
  }
  assert.ok(performance.now() - changed < 2000);
  assert.equal((await client.request('ping')).status, 401);
}

const changes = {
  'deleting the token': (name) => server.sql(`DELETE FROM tokens WHERE user = '${name}'`),
  'disabling the user': (name) =>
    server.sql(`UPDATE users SET disabled = 1 WHERE name = '${name}'`),
  'leaving the group that is allowed': (name) => setGroups(name, ''),
};
for (const [what, change] of Object.entries(changes)) {
  test(`${what} ends its streams and calls within two seconds`, async () => {
    const { name, token } = await newUser();
    await assertEnds(token, () => change(name));
  });
}

test("disabling a client ends its streams and calls, and no other client's", async () => {
  const { access_token: token, client } = await obtainTokens(server, { browser: new Browser() });
  const other = await startCall(
    await connect(url, { token: await server.token('alice', 'files') }),
  );
  await assertEnds(token, () =>
    server.sql(`UPDATE clients SET disabled = 1 WHERE client_id = '${client.client_id}'`),
  );
  other.held.replyText('untouched');
  assert.deepEqual(await (await other.reply).result(), textResult('untouched'));
});

test('a stream ends when its token runs out, with no write to prompt it', async () => {
  const { name, token } = await newUser();
  const listening = await listen(token);
  const [{ until }] = await server.sql(`UPDATE tokens SET expires_at = datetime('now', '+2 seconds')
    WHERE user = '${name}';
    SELECT unixepoch(expires_at) AS until FROM tokens WHERE user = '${name}'`);
  assert.match((await listening.answer()).error.message, /expired/);
  const late = Date.now() - until * 1000;
  assert.ok(late >= 0 && late < 2000, `${late} ms`);
});

test('losing a scope ends the calls that need it and spares the rest', async () => {
  const { name, token } = await newUser();
  const client = await connect(url, { token });
  const [reading, writing] = [await startCall(client), await startCall(client, 'change')];
  await setGroups(name, 'staff');
  assert.deepEqual(await (await writing.reply).failure(), [200, -32800]);
  assert.deepEqual(await (await client.call('change')).failure(), [200, -32602]);
  reading.held.replyText('read');
  assert.deepEqual(await (await reading.reply).result(), textResult('read'));
});

test("a session's subscriptions lapse with its token and return with the next", async () => {
  const { name, token } = await newUser();
  const client = await connect(url, { token });
  const uri = 'file:///lapsing';
  const { reply, held } = await startCall(client);
  held.replyText('started');
  await (await reply).result();
  await client.result('resources/subscribe', { uri });
  await server.sql(`UPDATE tokens SET expires_at = datetime('now') WHERE user = '${name}'`);
  await held.peer.seen(({ method }) => method === 'resources/unsubscribe');

  held.peer.log.length = 0;
  client.token = await server.token(name, 'files');
  const standalone = await client.get();
  await held.peer.seen(({ method }) => method === 'resources/subscribe');
  held.peer.notify('resources/updated', { uri });
  assert.deepEqual((await standalone.next()).params, { uri });
  standalone.close();
});

test('a body that arrives after its token was revoked is not served', async () => {
  const { name, token } = await newUser();
  const witness = await listen(token);
  const headers = {
    authorization: `Bearer ${token}`,
    'content-type': 'application/json',
    expect: '100-continue',
  };
  const slow = request(url, { method: 'POST', headers });
  const answered = once(slow, 'response');
  await once(slow, 'continue');
  await server.sql(`DELETE FROM tokens WHERE user = '${name}'`);
  await witness.answer();
  slow.end('{"jsonrpc":"2.0","id":1,"method":"ping"}');
  assert.equal((await answered)[0].resume().statusCode, 401);
});

test("past a user's limit of calls comes 429, while cancelling and other users go on", async () => {
  const [{ token }, other] = [await newUser(), await newUser()];
  const client = await connect(url, { token });
  const streams = [await client.get(), await listen(token)];
  const calls = [];
  while (calls.length + streams.length < CALLS_PER_USER) calls.push(await startCall(client));

  for (const refused of [await client.call('look'), await listen(token), await client.get()]) {
    assert.deepEqual([refused.status, refused.headers['retry-after']], [429, '1']);
    assert.match((await refused.answer()).error.message, /callsPerUser/);
  }
  await (await new McpClient(url, other).call('look')).result();
  await client.notify('notifications/cancelled', { requestId: 2 });
  assert.deepEqual(await (await calls[0].reply).failure(), [200, -32800]);
  await (await client.call('look')).result();

  await client.delete();
  await Promise.all(calls.map(({ reply }) => reply));
  streams[1].close();
});

test('sessions past the limit are forgotten but still work, and one in use is kept', async () => {
  const { token } = await newUser();
  const [idle, busy] = [await connect(url, { token }), await connect(url, { token })];
  await idle.result('logging/setLevel', { level: 'error' });
  const kept = await startCall(busy);
  for (let i = 0; i < 8; i++) await connect(url, { token });
  kept.held.replyText('kept');
  assert.deepEqual(await (await kept.reply).result(), textResult('kept'));

  const { reply, held } = await startCall(idle);
  held.peer.notify('message', { level: 'info', data: 'the level is forgotten' });
  held.replyText('rebuilt');
  assert.equal((await (await reply).rest()).length, 2);
});

function reload(changes) {
  server.writeConfig(configuration(changes));
  process.kill(server.pid, 'SIGHUP');
}

test('a reload ends the calls that it forbids and keeps the streams that it allows', async () => {
  const { token } = await newUser();
  const client = await connect(url, { token });
  const [standalone, listening] = [await client.get(), await listen(token)];
  const { reply, held } = await startCall(client, 'change');
  reload({ excludeTools: ['change'] });
  assert.match((await (await reply).answer()).error.message, /policy no longer allows/);
  await held.cancelled();

  await listening.next();
  held.peer.notify('tools/list_changed');
  for (const stream of [standalone, listening]) {
    assert.equal((await stream.next()).method, 'notifications/tools/list_changed');
    stream.close();
  }
});

test('a reload that replaces the backend closes its streams, and sessions go on', async () => {
  const { token } = await newUser();
  const client = await connect(url, { token });
  const [former, listening] = [await client.get(), await listen(token)];
  reload({ env: { CHANGED: '1' } });
  assert.equal((await listening.result()).resultType, 'complete');
  assert.deepEqual(await former.rest(), []);

  const standalone = await client.get(former.lastEventId);
  const { reply, held } = await startCall(client);
  held.peer.notify('resources/list_changed');
  assert.equal((await standalone.next()).method, 'notifications/resources/list_changed');
  await client.delete();
  await reply;
});

test('a second signal closes listen streams gracefully and fails open calls', async () => {
  const { token } = await newUser();
  const listening = await listen(token);
  const { reply } = await startCall(await connect(url, { token }));
  await server.stop();
  assert.equal((await listening.result()).resultType, 'complete');
  assert.match((await (await reply).answer()).error.message, /stopping/);
});
