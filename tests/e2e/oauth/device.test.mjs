// The device authorization grant (RFC 8628).
import assert from 'node:assert/strict';
import { after, describe, test } from 'node:test';

import * as oauth from 'oauth4webapi';

import { inspectPage, launchChromium } from '../support/clients/chromium.mjs';
import { auditLines, flushAudit, signIn } from '../support/clients/console.mjs';
import { DEVICE_CODE, answerDevice, enterCode, startDevice } from '../support/clients/device.mjs';
import { dpopKey, proof } from '../support/clients/dpop.mjs';
import { Browser, obtainCode, registerClient } from '../support/clients/login.mjs';
import {
  accepted,
  addClient,
  assertRefused,
  gateStatus,
  post,
  refresh,
  register,
} from '../support/clients/oauth.mjs';
import { startWithFaults } from '../support/faults.mjs';
import { PASSWORD } from '../support/postern.mjs';
import { proves } from '../support/proves.mjs';
import { makeCertificate, outboundFor, startHttpsHost } from '../support/servers/https-host.mjs';

const certificate = await makeCertificate();
const config = {
  mcpServers: { notes: { builtin: 'notes' }, wiki: { builtin: 'notes', allow: ['alice'] } },
  trustedProxies: ['127.0.0.1/32'],
  outbound: outboundFor(certificate),
  limits: { quietSeconds: 10 ** 6 }, // or moving the clock closes the connections
};
const users = { alice: { admin: true }, bob: {} };
const server = await startWithFaults({ after }, { config, users });
const terminal = await addClient(server, 'Terminal', '--public', '--device');
const [alice, bob] = [await signIn(server, 'alice'), await signIn(server, 'bob')];
const from = (address) => ({ 'x-forwarded-for': address });
const start = (fields, headers) => startDevice(server, terminal, fields, headers);
const answer = (device, fields) => answerDevice(server, alice, device, fields);

async function reload(settings) {
  const seen = server.stderr.length;
  server.writeConfig({ ...config, ...settings });
  process.kill(server.pid, 'SIGHUP');
  await server.waitFor('stderr', /was reloaded/, seen);
}

function configure(t, settings) {
  t.after(() => reload());
  return reload(settings);
}

// This comes first, because DPoP proofs are dated by a clock that the later tests move.
test('oauth4webapi gets bound tokens once a person has used the page in Chromium', async (t) => {
  proves(t, 'postern:device:response', 'postern:device:confirm');
  const http = { [oauth.allowInsecureRequests]: true };
  const issuer = new URL(server.url);
  const discovery = await oauth.discoveryRequest(issuer, { algorithm: 'oauth2', ...http });
  const as = await oauth.processDiscoveryResponse(issuer, discovery);
  const asked = { scope: 'notes:write', resource: server.urls[0] };
  const reply = await oauth.deviceAuthorizationRequest(as, terminal, oauth.None(), asked, http);
  const device = await oauth.processDeviceAuthorizationResponse(as, terminal, reply);
  const options = { ...http, DPoP: oauth.DPoP(terminal, await oauth.generateKeyPair('ES256')) };
  const poll = async () =>
    oauth.processDeviceCodeResponse(
      ...[as, terminal],
      await oauth.deviceCodeGrantRequest(as, terminal, oauth.None(), device.device_code, options),
    );
  await assert.rejects(poll, { error: 'authorization_pending' });

  const chromium = await launchChromium();
  t.after(() => chromium.close());
  const page = await chromium.newPage();
  page.setDefaultTimeout(20000);
  await page.goto(device.verification_uri_complete);
  assert.equal(await page.getByLabel('Code').inputValue(), device.user_code);
  await inspectPage(page, 'device');
  await page.keyboard.press('Enter');
  await page.getByLabel('Username').fill('alice');
  await page.getByLabel('Password', { exact: true }).fill(PASSWORD);
  await page.keyboard.press('Enter');
  await page.getByRole('heading', { name: /Allow .*Terminal.* to use notes/ }).waitFor();
  await page.getByText(`The device that shows ${device.user_code}`).waitFor();
  await inspectPage(page, 'device-consent');
  await page.getByRole('button', { name: 'Allow' }).click();
  await page.getByText('go back to your device').waitFor();
  await inspectPage(page, 'device-allowed');

  const tokens = await poll();
  assert.deepEqual([tokens.token_type, tokens.scope], ['dpop', 'notes:read notes:write']);
  assert.equal(await gateStatus(server, tokens.access_token), 401);
  const headers = new Headers({ accept: 'application/json', 'content-type': 'application/json' });
  const list = JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'tools/list' });
  const url = new URL(server.urls[0]);
  const listed = await oauth.protectedResourceRequest(
    ...[tokens.access_token, 'POST', url, headers, list, options],
  );
  assert.match(await listed.text(), /notes_write/);
  const unproved = await refresh(server, { client: terminal, ...tokens });
  assert.equal(unproved.status, 400);
});

describe('polling', () => {
  test('uses up the proof of a poll that had to wait', async () => {
    const [device, key] = [await start(), await dpopKey()];
    const prove = async () => ({ dpop: await proof(key, `${server.url}/token`) });
    const [pending, hasty] = [await prove(), await prove()];
    for (const used of [pending, hasty]) assert.match((await device.poll({}, used)).body.error, /pending|slow_down/);
    await answer(device);
    for (const used of [pending, hasty]) assertRefused(await device.poll({}, used), 400, 'invalid_dpop_proof', /used before/);
    accepted(await device.poll({}, await prove()));
  });

  test('waits, slows a hasty device down, and yields tokens once', async (t) => {
    proves(t, 'postern:device:polling');
    const device = await start();
    assert.match(device.user_code, /^[BCDFGHJKLMNPQRSTVWXZ]{4}-[BCDFGHJKLMNPQRSTVWXZ]{4}$/);
    assertRefused(await device.poll(), 400, 'authorization_pending');
    assertRefused(await device.poll(), 400, 'slow_down');
    server.advanceClock(device.interval);
    assertRefused(await device.poll(), 400, 'authorization_pending');
    assert.match((await answer(device)).text, /You have allowed Terminal to use notes/);

    const replies = await Promise.all([device.poll(), device.poll(), device.poll()]);
    assert.deepEqual(replies.map(({ status }) => status).sort(), [200, 400, 400]);
    const tokens = replies.find(({ status }) => status === 200).body;
    assertRefused(await device.poll(), 400, 'invalid_grant', /used before/);
    assert.equal(await gateStatus(server, tokens.access_token), 200);
    assert.equal(await gateStatus(server, tokens.access_token, server.urls[1]), 401);
    accepted(await refresh(server, { client: terminal, ...tokens }));
  });

  test('a denied or expired request yields nothing', async (t) => {
    proves(t, 'postern:device:polling');
    const [denied, allowed, unanswered] = [await start(), await start(), await start()];
    const page = await enterCode(server, alice, denied.user_code);
    assert.match((await alice.submit(page, { decision: 'deny' })).text, /You have denied/);
    const late = await alice.submit(page, { decision: 'allow', scope: 'notes:read' });
    assert.match(late.text, /You have denied/);
    assertRefused(await denied.poll(), 400, 'access_denied');

    await answer(allowed);
    const open = await enterCode(server, alice, unanswered.user_code);
    server.advanceClock(allowed.expires_in);
    assertRefused(await allowed.poll(), 400, 'expired_token');
    assertRefused(await unanswered.poll(), 400, 'expired_token');
    const tooLate = await alice.submit(open, { decision: 'allow', scope: 'notes:read' });
    assert.match(tooLate.text, /waited too long/);
    assert.match((await enterCode(server, alice, unanswered.user_code)).text, /has expired/);
  });

  test('a device code serves only its own client, and only as a device code', async () => {
    const other = await addClient(server, 'Other', '--device', '--redirect-uri', 'http://127.0.0.1/callback');
    const device = await start();
    await answer(device);
    assertRefused(await device.poll(other), 400, 'invalid_grant', /another client/);
    const asCode = { grant_type: 'authorization_code', code: device.device_code };
    for (const code_verifier of [undefined, 'a'.repeat(43)])
      assert.equal((await device.poll({ ...asCode, code_verifier })).status, 400);
    const { code } = await obtainCode(server, other, { browser: alice });
    assertRefused(await device.poll({ ...other, device_code: code }), 400, 'invalid_grant');
    assertRefused(await device.poll({ device_code: device.user_code }), 400, 'invalid_grant');
    assertRefused(await device.poll({ resource: server.urls[1] }), 400, 'invalid_target');
    server.advanceClock(120);
    accepted(await device.poll());

    const unauthenticated = { client_id: other.client_id };
    assertRefused(await post(server, '/device_authorization', unauthenticated), 401, 'invalid_client');
  });

  test('whatever withdraws a waiting code withdraws an approval', async () => {
    const first = await start();
    await answer(first);
    accepted(await first.poll());
    const withdrawals = [
      "DELETE FROM grants WHERE user = 'alice'",
      "UPDATE clients SET disabled = 1 WHERE name = 'Terminal'; UPDATE clients SET disabled = 0",
    ];
    for (const statement of withdrawals) {
      const device = await start();
      await answer(device);
      await server.sql(statement);
      assertRefused(await device.poll(), 400, 'invalid_grant', /revoked/);
    }
  });
});

describe('the page', () => {
  test('reads a code however it is typed', async () => {
    const { user_code: code } = await start();
    const wide = (text) => String.fromCharCode(...[...text].map((c) => c.charCodeAt(0) + 0xfee0));
    const digits = code.replace(/[BGSZ]/g, (letter) => ({ B: 8, G: 6, S: 5, Z: 2 })[letter]);
    const spellings = [code.toLowerCase(), code.replace('-', ''), ` ${code.replace('-', '\u00a0– ')}.\n`];
    for (const typed of [...spellings, wide(code), digits])
      assert.match((await enterCode(server, alice, typed)).text, new RegExp(`shows ${code}`), typed);
  });

  test('asks every time, says who asks from where, and a link alone does nothing', async (t) => {
    proves(t, 'postern:device:confirm');
    const near = await start();
    assert.doesNotMatch((await enterCode(server, alice, near.user_code)).text, /not this browser/);
    await answer(near);
    accepted(await near.poll());

    const device = await start({}, from('203.0.113.7'));
    const linked = await alice.open(device.verification_uri_complete);
    assert.match(linked.text, /Never use a code or link that someone else sent you/);
    assert.deepEqual(linked.offered, []);
    const { text } = await alice.submit(linked, { user_code: device.user_code });
    assert.match(text, /Allow Terminal to use notes\?.*Added by an administrator/);
    assert.match(text, /It asked from 203.0.113.7, which is not this browser’s network/);
    assert.match(text, /if someone else sent you this code or link, choose Deny/);
    assertRefused(await device.poll(), 400, 'authorization_pending');
  });

  test('takes a code only from the browser that typed it, and not before sign-in', async () => {
    const { user_code } = await start();
    const stranger = new Browser();
    const form = await stranger.open(`${server.url}/device`);
    assert.equal((await alice.submit(form, { user_code })).status, 403);
    const right = await stranger.submit(form, { user_code });
    const wrong = await stranger.submit(form, { user_code: 'BBBB-BBBB' });
    assert.deepEqual([right.asksPassword, right.text], [true, wrong.text]);
    assert.match((await alice.get(right.hidden.next)).text, /Enter the code/);
    const signedIn = await stranger.submit(right, { username: 'alice', password: PASSWORD });
    assert.deepEqual(signedIn.ticked, ['notes:read']);
  });

  test('asks for consent only the account that entered the code', async () => {
    const device = await start();
    const { pending } = (await enterCode(server, bob, device.user_code)).hidden;
    const sent = await alice.get(`/consent?pending=${pending}`);
    assert.deepEqual(sent.offered, []);
    assert.match(sent.text, /Check that your device or terminal shows this code/);
    const own = await enterCode(server, alice, (await start()).user_code);
    await alice.submit(own, { pending, decision: 'allow', scope: 'notes:read' });
    assertRefused(await device.poll(), 400, 'authorization_pending');
  });

  test('throttles an account that guesses, from whatever address, and no other', async (t) => {
    proves(t, 'postern:device:guessing');
    const { user_code } = await start();
    const form = await bob.get('/device');
    const guess = (_, i) => bob.submit(form, { user_code: 'BBBB-BBBB' }, from(`192.0.2.${i}`));
    const statuses = (await Promise.all(Array.from({ length: 14 }, guess))).map((p) => p.status);
    assert.deepEqual(statuses.sort(), [...Array(10).fill(400), ...Array(4).fill(429)]);
    const refused = await enterCode(server, bob, user_code);
    assert.equal(refused.status, 429);
    assert.notDeepEqual((await enterCode(server, alice, user_code)).offered, []);
    server.advanceClock(Number(refused.headers['retry-after']));
    assert.notDeepEqual((await enterCode(server, bob, user_code)).offered, []);
    await flushAudit(server);
    assert.equal((await auditLines(server, "event = 'device.refused' AND user = 'bob'")).length, 10);
    server.advanceClock(600);
  });

  test('the first answer counts, within what the policy allows that user', async () => {
    const device = await start({ resource: undefined });
    const choice = await enterCode(server, bob, device.user_code);
    assert.match((await bob.submit(choice, { service: 'wiki' })).text, /may not use wiki/);
    const late = await bob.submit(choice, { service: 'notes' });
    const page = await alice.submit(await enterCode(server, alice, device.user_code), { service: 'wiki' });
    await alice.submit(page, { decision: 'allow', scope: 'wiki:write' });
    const second = await bob.submit(late, { decision: 'allow', scope: 'notes:read' });
    assert.match(second.text, /this code has been used/);
    assert.match((await enterCode(server, bob, device.user_code)).text, /has been used/);
    assert.equal(accepted(await device.poll()).scope, 'wiki:read wiki:write');
  });
});

test('the grant shows in introspection, the views, the pages and the audit log', async () => {
  const client = await addClient(server, 'Television', '--device');
  const device = await startDevice(server, client, {}, from('203.0.113.9'));
  await device.poll();
  await answer(device);
  const { access_token: token } = accepted(await device.poll());
  const inspector = await addClient(server, 'inspector', '--service', 'notes');
  const seen = accepted(await post(server, '/introspect', { ...inspector, token }));
  assert.deepEqual([seen.username, seen.client_id], ['alice', client.client_id]);
  const own = `client_id = '${client.client_id}'`;
  const [{ id, flow }] = await server.sql(`SELECT id, flow FROM grants WHERE ${own}`);
  assert.equal(flow, 'device');
  assert.deepEqual(await auditLines(server, own), [
    'client.registered Television',
    'consent.granted notes:read',
    'device.allowed the device asked from 203.0.113.9; answered from 127.0.0.1',
    `token.issued grant ${id}: notes:read`,
  ]);
  for (const path of ['/account', '/admin/grants'])
    assert.match((await alice.get(path)).text, /Television.*Connected by a code from a device/);
  assert.match((await alice.get(`/admin/client?id=${client.client_id}`)).text, /entering its code/);
});

test('only clients added with --device may use the grant, unless deviceGrant is "any"', async (t) => {
  const host = await startHttpsHost(certificate);
  t.after(() => host.stop());
  const onlyDevice = { grant_types: [DEVICE_CODE], token_endpoint_auth_method: 'none' };
  const published = { client_id: `${host.url}/client.json`, client_name: 'Published', ...onlyDevice };
  host.serve(published.client_id, published);
  const clients = [
    await registerClient(server, { grant_types: ['authorization_code', DEVICE_CODE] }),
    await addClient(server, 'Plain', '--public'),
  ];
  for (const { client_id } of clients)
    assertRefused(await post(server, '/device_authorization', { client_id }), 400, 'unauthorized_client');
  assertRefused(await register(server, onlyDevice), 400, 'invalid_client_metadata', /deviceGrant/);

  await configure(t, { deviceGrant: 'any' });
  const registered = accepted(await register(server, onlyDevice), 201);
  assert.deepEqual([registered.grant_types, registered.redirect_uris], [[DEVICE_CODE], []]);
  for (const client of [...clients, registered, published]) {
    const device = await startDevice(server, client);
    await answer(device);
    assert.equal(await gateStatus(server, accepted(await device.poll()).access_token), 200);
  }
  const [allowed, open] = [await startDevice(server, registered), await startDevice(server, registered)];
  await answer(allowed);
  await reload();
  assertRefused(await allowed.poll(), 400, 'unauthorized_client');
  assert.deepEqual((await enterCode(server, alice, open.user_code)).offered, []);
});

test('a flood of requests stays within the limit, and evicts only its own', async (t) => {
  await configure(t, { limits: { deviceRequests: 12 } });
  await server.sql('DELETE FROM device_record');
  const neighbour = await addClient(server, 'Neighbour', '--public', '--device');
  const flooder = from('198.51.100.1');
  const waiting = [await start({}, flooder), await start(), await startDevice(server, neighbour, {}, flooder)];
  const flood = () => Promise.all(Array.from({ length: 20 }, () => start({}, flooder)));
  await flood();
  waiting.push(await start(), await startDevice(server, neighbour, {}, flooder));
  await flood();
  assert.deepEqual(await server.sql('SELECT count(*) AS n FROM device_record'), [{ n: 12 }]);
  for (const device of waiting) assertRefused(await device.poll(), 400, 'authorization_pending');
  const long = { client_id: terminal.client_id, scope: 'x'.repeat(4097) };
  assertRefused(await post(server, '/device_authorization', long), 400, 'invalid_scope');
});
