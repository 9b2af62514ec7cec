// Access that a user, a client or an administrator withdraws does not come back by a side door.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { after, before, test } from 'node:test';

import { auditLines, signIn } from '../support/clients/console.mjs';
import {
  authorizationRequest,
  obtainCode,
  obtainTokens,
  registerClient,
} from '../support/clients/login.mjs';
import { HANDSHAKE } from '../support/clients/mcp.mjs';
import { callTool, writeStatus } from '../support/clients/notes.mjs';
import { accepted, assertRefused, post, refresh, send } from '../support/clients/oauth.mjs';
import { startPostern } from '../support/postern.mjs';
import { makeCertificate, outboundFor, startHttpsHost } from '../support/servers/https-host.mjs';
import { Conversation, testbedFor } from '../support/testbed.mjs';

const [OLD, NEW] = ['https://old.example/callback', 'https://new.example/callback'];
const [READ, WRITE] = ['notes:read', 'notes:write'];
let server, host, config, alice, bob;

before(async () => {
  const certificate = await makeCertificate();
  host = await startHttpsHost(certificate);
  const mcpServers = { notes: { builtin: 'notes' }, diary: { builtin: 'notes' } };
  config = { mcpServers, outbound: outboundFor(certificate) };
  server = await startPostern({ users: { alice: { admin: true }, bob: {} }, config });
  [alice, bob] = await Promise.all([signIn(server, 'alice'), signIn(server, 'bob')]);
});
after(() => {
  host.stop();
  return server.stop();
});

async function reconfigure(changed) {
  const from = server.stderr.length;
  server.writeConfig({ ...config, ...changed });
  process.kill(server.pid, 'SIGHUP');
  await server.waitFor('stderr', /reloaded/, from);
}

const webClient = (metadata) =>
  registerClient(server, { client_name: randomUUID(), redirect_uris: [OLD, NEW], ...metadata });
const login = (client, options) => obtainTokens(server, { browser: alice, client, ...options });
const codeFor = (client, options) => obtainCode(server, client, { browser: alice, ...options });
const redeem = (code) => post(server, '/token', code);
const open = (client, options) => alice.open(authorizationRequest(server, client, options).url);
const revoke = ({ client }, token) => post(server, '/revoke', { client_id: client.client_id, token });

test('a revocation by any route ends the waiting codes of that user, client and service', async () => {
  const once = { grant_types: ['authorization_code'] };
  for (const [route, act, metadata] of [
    ['account page', ({ id }) => alice.post('/account/revoke', { grant: id })],
    ['admin page', ({ id }) => alice.post('/admin/revoke', { grant: id })],
    ['command', ({ id }) => server.admin(['grant', 'revoke', String(id)])],
    ['grants view', ({ id }) => server.sql(`DELETE FROM grants WHERE id = ${id}`)],
    ['tokens view', ({ id }) => server.sql(`DELETE FROM tokens WHERE grant_id = ${id}`)],
    ['refresh token', (app) => revoke(app, app.refresh_token)],
    ['only token', (app) => revoke(app, app.access_token), once],
    ['replayed code', (app) => redeem(app.code)],
  ]) {
    const client = await webClient(metadata);
    const code = await codeFor(client);
    const tokens = accepted(await redeem(code));
    const [{ id }] = await server.sql('SELECT max(id) AS id FROM grants');
    const waiting = [await codeFor(client), await codeFor(client, { redirect_uri: NEW })];
    const others = [
      await codeFor(client, { browser: bob }),
      await codeFor(client, { resource: server.urls[1] }),
      await codeFor(await webClient()),
    ];
    await act({ ...tokens, client, code, id });
    for (const spare of waiting) assert.equal((await redeem(spare)).status, 400, route);
    assert.deepEqual((await open(client)).ticked, [READ], route);
    for (const other of others) accepted(await redeem(other));
  }
});

test('revoking an access token that can be refreshed leaves a login alone', async () => {
  const app = await login(await webClient());
  const code = await codeFor(app.client);
  accepted(await revoke(app, app.access_token));
  accepted(await redeem(code));
});

test('a redirect URI that a client no longer has gets no code, and redeems none', async () => {
  const documentAt = (client_id) => ({ client_id, client_name: 'App', redirect_uris: [OLD, NEW] });
  const pin = (document) => reconfigure({ cimd: { pinned: { [document.client_id]: document } } });
  const pinned = async () => {
    const document = documentAt(`${host.url}/${randomUUID()}.json`);
    await pin(document);
    return document;
  };
  const serve = (document, status) =>
    host.serve(document.client_id, document, { status, headers: { 'cache-control': 'no-store' } });
  const published = () => {
    const document = documentAt(`${host.url}/${randomUUID()}.json`);
    serve(document, 200);
    return document;
  };
  const moved = (client) => ({ ...client, redirect_uris: [NEW] });
  const republish = (client, status) => {
    serve(moved(client), status);
    return open(moved(client));
  };
  const update = async ({ registration_client_uri: url, registration_access_token: token, ...client }) => {
    const headers = { authorization: `Bearer ${token}`, 'content-type': 'application/json' };
    accepted(await send(url, { method: 'PUT', headers, body: JSON.stringify(moved(client)) }));
  };
  const allowlist = { registration: { mode: 'allowlist', redirectHosts: ['new.example'] } };

  for (const [change, create, act] of [
    ['pin changed', pinned, (client) => pin(moved(client))],
    ['pin removed', pinned, () => reconfigure({})],
    ['registration updated', webClient, update],
    ['document changed', published, (client) => republish(client, 200)],
    ['document withdrawn', published, (client) => republish(client, 404)],
    ['host no longer listed', published, () => reconfigure(allowlist)],
  ]) {
    const client = await create();
    await login(client);
    const code = await codeFor(client);
    const page = await open(client, { prompt: 'consent' });
    await act(client);
    for (const reply of [
      await alice.submit(page, { decision: 'allow', scope: READ }),
      await alice.submit(page, { decision: 'deny' }),
      await alice.get(`/consent?pending=${page.hidden.pending}`),
    ]) {
      assert.deepEqual([reply.status, reply.location], [400, undefined], change);
      assert.ok(!reply.links.some(({ href }) => href.startsWith(OLD)), change);
    }
    assertRefused(await redeem(code), 400, 'invalid_grant');
  }

  const app = await login(await pinned());
  const from = async (uri) =>
    (await callTool(server, app, 'whoami', { origin: new URL(uri).origin })).status;
  assert.equal(await from(OLD), 200);
  await pin(moved(app.client));
  assert.deepEqual([await from(OLD), await from(NEW)], [403, 200]);
});

test('unticking takes a scope from that app’s grants, tokens, codes and remembered consent', async () => {
  const client = await webClient();
  const earlier = [
    await login(client, { scope: WRITE }),
    await login(client, { scope: WRITE, redirect_uri: NEW }),
  ];
  const code = await codeFor(client, { scope: WRITE });
  const others = [
    await login(client, { scope: WRITE, browser: bob }),
    await login(await webClient({ client_name: client.client_name }), { scope: WRITE }),
  ];
  const page = await open(client, { scope: WRITE, prompt: 'consent' });
  assert.match(page.text, /Unticking what you allowed before also takes it/);
  const again = await alice.submit(page, { decision: 'allow' });
  assert.ok((await alice.submit(again, { decision: 'allow', scope: READ })).location);

  assertRefused(await redeem(code), 400, 'invalid_grant');
  assert.equal((await open(client, { scope: WRITE })).location, undefined);
  for (const tokens of earlier) {
    assert.equal(await writeStatus(server, tokens), 403);
    assert.equal(accepted(await refresh(server, tokens, { scope: `${READ} ${WRITE}` })).scope, READ);
  }
  for (const tokens of others) assert.equal(await writeStatus(server, tokens), 200);
  const lines = await auditLines(server, `event = 'grant.narrowed'`);
  assert.deepEqual(
    lines.map((line) => line.replace(/\d+/, 'N')),
    earlier.map(() => `grant.narrowed grant N: ${WRITE}, by alice`),
  );
});

test('unticking ends an open call that needs the scope, and no other', async (t) => {
  const testbed = testbedFor(t);
  const backend = await testbed.add('files', HANDSHAKE, 'http');
  const { server: own } = await testbed.start();
  const browser = await signIn(own, 'alice');
  const { client, access_token: token } = await obtainTokens(own, { browser, scope: 'files:write' });
  const mcp = await testbed.client('files', { token });
  const writing = new Conversation(mcp);
  const reading = new Conversation(mcp, 'tools/call', { name: 'look', arguments: {} });
  await backend.call('work');
  const look = await backend.call('look');

  const { url } = authorizationRequest(own, client, { scope: 'files:write' });
  await browser.authorize(url, { scope: ['files:read'] });
  assert.match((await writing.ending()).error.message, /no longer allows/);
  look.replyText('seen');
  assert.equal(await reading.text(), 'seen');
});

test('no refresh that races with an unticking keeps the scope', async () => {
  const app = await login(await webClient(), { scope: WRITE });
  const page = await open(app.client, { scope: WRITE, prompt: 'consent' });
  const refreshes = () => Array.from({ length: 8 }, () => refresh(server, app));
  await Promise.all([
    ...refreshes(),
    alice.submit(page, { decision: 'allow', scope: READ }),
    ...refreshes(),
  ]);
  const scopes = await server.sql(
    `SELECT DISTINCT scope FROM tokens WHERE client_id = '${app.client.client_id}'`,
  );
  assert.deepEqual(scopes, [{ scope: READ }]);
});

test('a login that asks for less, and a Deny, take nothing', async () => {
  const app = await login(await webClient(), { scope: WRITE });
  for (const prompt of [undefined, 'consent']) {
    assert.equal((await login(app.client, { scope: READ, prompt })).scope, READ);
  }
  await alice.submit(await open(app.client, { scope: WRITE, prompt: 'consent' }), { decision: 'deny' });
  assert.equal(await writeStatus(server, app), 200);
});
