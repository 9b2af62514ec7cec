// Pushed authorization requests (RFC 9126).
import assert from 'node:assert/strict';
import { after, test } from 'node:test';

import { dpopKey, postWithKey, proof } from '../support/clients/dpop.mjs';
import { Browser, REDIRECT_URI, authorizationRequest, redemption, registerClient } from '../support/clients/login.mjs';
import { accepted, assertRefused, assertion, discover, post, send } from '../support/clients/oauth.mjs';
import { startWithFaults } from '../support/faults.mjs';
import { proves } from '../support/proves.mjs';
import { makeCertificate, outboundFor, startHttpsHost } from '../support/servers/https-host.mjs';

const certificate = await makeCertificate();
const host = await startHttpsHost(certificate);
after(() => host.stop());
const server = await startWithFaults(test, { config: { outbound: outboundFor(certificate) } });
const browser = new Browser();
const client = await registerClient(server);
const [key, otherKey] = [await dpopKey(), await dpopKey()];

function requestOf(as, parameters) {
  const request = authorizationRequest(server, as, parameters);
  return { ...request, fields: Object.fromEntries(new URL(request.url).searchParams) };
}

const tryPush = (as, parameters, withKey) => postWithKey(server, '/par', requestOf(as, parameters).fields, withKey);
const urlOf = (query) => `${server.url}/authorize?${new URLSearchParams(query)}`;

/** As authorizationRequest(), with the `request_uri`. */
async function push(as, parameters, withKey) {
  const request = requestOf(as, parameters);
  const { request_uri } = accepted(await postWithKey(server, '/par', request.fields, withKey), 201);
  return { ...request, request_uri, url: urlOf({ client_id: as.client_id, request_uri }) };
}

async function assertErrorPage(url, text) {
  const page = await browser.open(url);
  assert.deepEqual([page.status, page.location], [400, undefined]);
  assert.match(page.text, text);
}

test('a pushed request leads to a code, and the query cannot alter it', async (t) => {
  proves(t, 'postern:par:push', 'postern:par:only-pushed-parameters');
  assert.equal((await discover(server)).pushed_authorization_request_endpoint, `${server.url}/par`);
  assert.equal((await send(`${server.url}/par`)).status, 405);
  const reply = await tryPush(client);
  assert.match(accepted(reply, 201).request_uri, /^urn:ietf:params:oauth:request_uri:[\w.-]+$/);
  assert.deepEqual([reply.body.expires_in, reply.headers.get('cache-control')], [300, 'no-store']);

  const request = await push(client, { state: 'pushed', scope: 'notes:read' });
  const callback = await browser.authorize(`${request.url}&state=altered&scope=notes:write&redirect_uri=http://127.0.0.1:1/callback`);
  assert.deepEqual([callback.port, callback.searchParams.get('state')], ['9', 'pushed']);
  assert.equal(accepted(await post(server, '/token', redemption(client, request, callback))).scope, 'notes:read');
  assert.deepEqual(await server.sql("SELECT user, client_id FROM audit WHERE event = 'pushed_request.used'"), [
    { user: 'alice', client_id: client.client_id },
  ]);
});

test('/par checks the client as /token does, and the request as /authorize does', async (t) => {
  proves(t, 'postern:par:checks');
  const refusals = [
    [{ client_id: 'unknown' }, 401, 'invalid_client'],
    [{ redirect_uri: 'https://example.com/' }, 400, 'invalid_request', /not registered/],
    [{ code_challenge: undefined }, 400, 'invalid_request', /code_challenge/],
    [{ response_type: 'token' }, 400, 'unsupported_response_type'],
    [{ resource: 'https://example.com/mcp' }, 400, 'invalid_target'],
    [{ state: 'x'.repeat(5000) }, 400, 'invalid_request', /state is longer/],
    [{ request_uri: 'urn:example:1' }, 400, 'invalid_request', /cannot be pushed/],
    [{ request: 'a.b.c' }, 400, 'request_not_supported'],
  ];
  for (const [parameters, ...refusal] of refusals) assertRefused(await tryPush(client, parameters), ...refusal);

  const secretive = await registerClient(server, { token_endpoint_auth_method: 'client_secret_post' });
  for (const client_secret of [undefined, 'wrong']) assertRefused(await tryPush(secretive, { client_secret }), 401, 'invalid_client');
  accepted(await tryPush(secretive, { client_secret: secretive.client_secret }), 201);
  const signer = await registerClient(server, { token_endpoint_auth_method: 'private_key_jwt', jwks: { keys: [key.jwk] } });
  for (const path of ['', '/token', '/par']) {
    accepted(await tryPush(signer, await assertion(server, signer.client_id, key, { aud: server.url + path })), 201);
  }
});

test('a client that is known only by its metadata document can push', async () => {
  const client_id = `${host.url}/client.json`;
  const document = { client_id, client_name: 'Published', redirect_uris: [REDIRECT_URI] };
  host.serve(client_id, document, { headers: { 'cache-control': 'no-store' } });
  const request = await push({ client_id });
  accepted(await post(server, '/token', redemption({ client_id }, request, await browser.authorize(request.url))));
});

test('a request_uri opens only unaltered, and for its own client', async (t) => {
  proves(t, 'postern:par:request-uri');
  const { client_id } = client;
  const [{ request_uri }, second] = [await push(client), await push(client)];
  await assertErrorPage(urlOf({ request_uri }), /client_id is missing/);
  await assertErrorPage(urlOf({ client_id: (await registerClient(server)).client_id, request_uri }), /another client/);
  await assertErrorPage(urlOf({ client_id, request_uri: `${host.url}/request.jwt` }), /one that \/par returned/);
  const [unsealed] = request_uri.split('.');
  for (const altered of [unsealed, `${request_uri}A`, `${unsealed}.${second.request_uri.split('.')[1]}`]) {
    await assertErrorPage(urlOf({ client_id, request_uri: altered }), /unknown/);
  }
  const pending = request_uri.match(/[\w-]+\.[\w-]+$/)[0];
  await assertErrorPage(`${server.url}/consent?pending=${pending}`, /was altered/);
});

test('a request_uri may be reloaded, but gets one code, even after a restart', async (t) => {
  proves(t, 'postern:par:request-uri');
  const app = await registerClient(server, { redirect_uris: ['https://app.example.com/back'] });
  const request = await push(app, { scope: 'notes:write' });
  await browser.visit(request.url);
  const page = await browser.visit(request.url);
  const allow = (scope) => browser.submit(page, { decision: 'allow', scope });
  const [first, second] = await Promise.all([allow(page.ticked), allow(page.ticked)]);
  assert.equal(first.location.href, second.location.href);
  accepted(await post(server, '/token', redemption(app, request, first.location)));

  await server.restart();
  await assertErrorPage(request.url, /has been answered/);
  assert.equal((await allow('notes:read')).location, undefined);
  // The consent is remembered by now, and would otherwise yield a code unasked.
  assert.equal((await browser.open(`${server.url}/consent?pending=${page.hidden.pending}`)).location, undefined);
  assert.ok((await browser.open((await push(app)).url)).location.searchParams.has('code'));
});

test('a proof or dpop_jkt at /par binds the code, and the two must agree', async (t) => {
  proves(t, 'postern:dpop:code-binding');
  for (const [parameters, withKey] of [[{}, key], [{ dpop_jkt: key.jkt }], [{ dpop_jkt: key.jkt }, key]]) {
    const request = await push(client, parameters, withKey);
    const code = redemption(client, request, await browser.authorize(request.url));
    assertRefused(await postWithKey(server, '/token', code, otherKey), 400, 'invalid_grant', /dpop_jkt/);
    accepted(await postWithKey(server, '/token', code, key));
  }
  assertRefused(await tryPush(client, { dpop_jkt: otherKey.jkt }, key), 400, 'invalid_request', /not the thumbprint/);
  const pushWith = (dpop) => post(server, '/par', requestOf(client).fields, { dpop });
  assertRefused(await pushWith(await proof(key, `${server.url}/token`)), 400, 'invalid_dpop_proof', /htu/);
  const dpop = await proof(key, `${server.url}/par`);
  accepted(await pushWith(dpop), 201);
  assertRefused(await pushWith(dpop), 400, 'invalid_dpop_proof', /used before/);
});

test('a client with require_pushed_authorization_requests must push', async (t) => {
  proves(t, 'postern:par:required');
  const always = await registerClient(server, { require_pushed_authorization_requests: true });
  const { location } = await browser.open(authorizationRequest(server, always).url);
  assert.match(location.searchParams.get('error_description'), /must push/);
  assert.ok((await browser.authorize((await push(always)).url)).searchParams.has('code'));
});

test('anonymous callers who fill their share of the records cost nobody a login', async () => {
  await server.sql(
    'INSERT INTO spent_record (hash, holder, position, expires_at)' +
      " SELECT randomblob(32), 'anonymous', value, unixepoch() + 100 FROM generate_series(1001, 11000) AS value",
  );
  const count = async () => (await server.sql('SELECT count(*) AS n FROM spent_record'))[0].n;
  const before = await count();
  const request = await push(client, {}, key);
  assert.equal(await count(), before);
  accepted(await postWithKey(server, '/token', redemption(client, request, await browser.authorize(request.url)), key));
});

// This test moves the clock, so it comes last.
test('a request_uri expires, but not under a user who has opened it', async (t) => {
  proves(t, 'postern:par:request-uri');
  const { url } = await push(client);
  const page = await browser.visit(url);
  server.advanceClock(300);
  await assertErrorPage(url, /waited too long/);
  assert.ok((await browser.submit(page, { decision: 'allow', scope: page.ticked })).location.searchParams.has('code'));
});
