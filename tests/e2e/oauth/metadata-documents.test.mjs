// Client ID Metadata Documents and jwks_uri, fetched from https hosts that this file starts.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { after, describe, test } from 'node:test';

import { makeCertificate, outboundFor, startHttpsHost } from '../support/servers/https-host.mjs';
import {
  Browser,
  REDIRECT_URI,
  authorizationRequest,
  obtainCode,
  obtainTokens,
  redemption,
  registerClient,
} from '../support/clients/login.mjs';
import {
  accepted,
  assertRefused,
  assertion,
  discover,
  post,
  refresh,
  signingKey,
} from '../support/clients/oauth.mjs';
import { startPostern } from '../support/postern.mjs';

const certificate = await makeCertificate();
const host = await startHttpsHost(certificate);
const proxy = createServer((socket) => socket.destroy()).listen(0, '127.0.0.1');
await once(proxy, 'listening');
const proxyUrl = `http://127.0.0.1:${proxy.address().port}`;

const config = { mcpServers: { notes: { builtin: 'notes' } }, outbound: outboundFor(certificate) };
const env = { https_proxy: proxyUrl, ALL_PROXY: proxyUrl, no_proxy: '', NO_PROXY: '' };
const server = await startPostern({ config, env });
after(() => {
  host.stop();
  proxy.close();
  return server.stop();
});

const browser = new Browser();
const NO_STORE = { headers: { 'cache-control': 'no-store' } };
const login = (client, options) => obtainTokens(server, { client, browser, ...options });
const begin = (client, options) => browser.visit(authorizationRequest(server, client, options).url);
const token = (fields) => post(server, '/token', fields);

/** Publishes a document, which also serves as the client. */
function publish(members, options, at = host) {
  const client_id = `${at.url}/${randomUUID()}.json`;
  const document = {
    client_id,
    client_name: 'Published',
    redirect_uris: [REDIRECT_URI],
    ...members,
  };
  at.serve(client_id, document, options);
  return { ...document, client_id };
}

async function assertNotAdmitted(client, cause, options) {
  const page = await begin(client, options);
  assert.equal(page.location, undefined);
  assert.ok(page.status >= 400 && page.status < 500, `${page.status} for ${client.client_id}`);
  assert.match(page.text, cause);
}

async function reconfigure(changes) {
  server.writeConfig({ ...config, ...changes });
  await server.restart();
}

describe('a metadata document', () => {
  test('with no method and no grant types is a public client that refreshes', async () => {
    const headers = { 'content-type': 'application/json; charset=utf-8', ...NO_STORE.headers };
    const client = publish({ logo_uri: 'https://cdn.example/logo.png' }, { headers });
    const tokens = await login(client);
    const fetches = host.hits(client.client_id);
    accepted(await refresh(server, tokens));
    assert.equal(host.hits(client.client_id), fetches);
    const rows = await server.sql(`SELECT name, kind FROM clients WHERE client_id LIKE 'https:%'`);
    assert.deepEqual(rows, [{ name: 'Published', kind: 'cimd' }]);
  });

  test('is fetched when an authorization begins, and not again until it is done', async () => {
    const client = publish({}, NO_STORE);
    const request = authorizationRequest(server, client);
    const page = await browser.visit(request.url);
    assert.ok(page.text.includes('Published') && page.text.includes('127.0.0.1'));
    host.serve(client.client_id, 'gone', { status: 404 });
    const { location } = await browser.submit(page, { decision: 'allow', scope: page.ticked });
    accepted(await token(redemption(client, request, location)));
  });

  test('frees the loopback port, and binds the code to the URI that was used', async () => {
    const client = publish({
      redirect_uris: ['http://localhost/callback', 'https://elsewhere.example/redirect'],
      grant_types: ['authorization_code', 'urn:ietf:params:oauth:grant-type:device_code'],
    });
    const redirect_uri = 'http://localhost:51000/callback';
    const code = await obtainCode(server, client, { browser, redirect_uri });
    const listed = { ...code, redirect_uri: client.redirect_uris[0] };
    assertRefused(await token(listed), 400, 'invalid_grant');
    assert.equal(accepted(await token(code)).refresh_token, undefined);
    await login(client, { redirect_uri: client.redirect_uris[1] });
    for (const wrong of ['http://127.0.0.1:51000/callback', 'http://localhost:51000/other']) {
      await assertNotAdmitted(client, /redirect_uri/, { redirect_uri: wrong });
    }
  });

  test('is cached as its headers say', async () => {
    const cached = publish({}, { headers: { 'cache-control': ['public', 'max-age=600'] } });
    const uncached = publish({}, NO_STORE);
    for (const client of [cached, cached, uncached, uncached]) await begin(client);
    assert.deepEqual([host.hits(cached.client_id), host.hits(uncached.client_id)], [1, 2]);
    host.serve(cached.client_id, { ...cached, client_name: 'Renamed' });
    await server.sql('UPDATE client_record SET fresh_until = fresh_until - 600');
    assert.match((await begin(cached)).text, /Renamed/);
  });

  test('outlives a failing host for a week, and the status is logged', async () => {
    const client = publish({}, NO_STORE);
    await begin(client);
    for (const status of [403, 500, 200]) {
      host.serve(client.client_id, '<html>Just a moment</html>', { status });
      await login(client);
    }
    await server.waitFor('stderr', /HTTP 403; using the last good copy/);
    await server.sql('UPDATE client_record SET fetched_at = fetched_at - 7 * 86400');
    await assertNotAdmitted(client, /not a JSON object/);
  });

  test('once withdrawn starts no authorization, while its grants refresh', async () => {
    for (const [status, body] of [
      [404, ''],
      [410, ''],
      [200, {}],
    ]) {
      const client = publish({}, NO_STORE);
      const tokens = await login(client);
      host.serve(client.client_id, body, { status });
      await assertNotAdmitted(client, /invalid_client/);
      host.serve(client.client_id, '', { status: 503 });
      await assertNotAdmitted(client, /HTTP 503/);
      accepted(await refresh(server, tokens));
    }
  });

  test('is refused, with the cause, unless it is valid', async () => {
    const refusals = [
      [{ client_id: `${host.url}/other.json` }, /client_id differs/],
      [{ client_id: undefined }, /client_id differs/],
      [{ client_name: undefined }, /client_name/],
      [{ redirect_uris: ['javascript:alert(1)'] }, /cannot be a redirect URI/],
      [{ grant_types: ['client_credentials'] }, /authorization_code/],
      [{ client_secret: 'shared' }, /client_secret/],
      [{ token_endpoint_auth_method: 'client_secret_basic' }, /shared secret/],
      [{ token_endpoint_auth_method: 'tls_client_auth' }, /neither/],
      [{ token_endpoint_auth_method: 'private_key_jwt' }, /needs jwks/],
      [{ padding: 'x'.repeat(70000) }, /too large/],
    ];
    for (const [members, cause] of refusals) await assertNotAdmitted(publish(members), cause);
  });

  test('is never fetched for a malformed id, a disabled client or a token request', async () => {
    const disabled = publish({}, NO_STORE);
    await begin(disabled);
    await server.sql(`UPDATE clients SET disabled = 1 WHERE client_id = '${disabled.client_id}'`);
    const connections = host.connections;
    const { host: authority } = new URL(host.url);
    const ids = [
      ...['', '/', '/a/../b', '/a/%2E%2e/b', '/./b', '/b#c'].map((path) => host.url + path),
      ...['http://', 'HTTPS://', 'https://user@'].map((start) => `${start}${authority}/b`),
      disabled.client_id,
    ];
    for (const client_id of ids) await assertNotAdmitted({ client_id }, /invalid_client/);
    const unseen = { grant_type: 'client_credentials', client_id: publish().client_id };
    assertRefused(await token(unseen), 401, 'invalid_client');
    assert.equal(host.connections, connections);
  });

  test('that changes in the middle of a login leaves that login as it began', async () => {
    const client = publish({}, NO_STORE);
    const newcomer = new Browser();
    const request = authorizationRequest(server, client);
    const signIn = await newcomer.open(request.url);
    const changed = { ...client, client_name: 'Renamed', redirect_uris: [`${REDIRECT_URI}/new`] };
    host.serve(client.client_id, changed, NO_STORE);
    assert.match((await begin(changed)).text, /Renamed/);

    const { user: username, password } = newcomer;
    const consent = await newcomer.submit(signIn, { username, password });
    assert.match(consent.text, /Published/);
    const { location } = await newcomer.submit(consent, { decision: 'allow', scope: consent.ticked });
    assert.equal((await token(redemption(client, request, location))).status, 200);
  });
});

describe('the methods that a document offers', async () => {
  const key = await signingKey('RS256');
  const jwks_uri = `${host.url}/keys.json`;
  host.serve(jwks_uri, { keys: [key.jwk] });
  const both = { token_endpoint_auth_methods_supported: ['none', 'private_key_jwt'] };
  const signs = { token_endpoint_auth_method: 'private_key_jwt' };

  test('both work if both are offered, and an assertion is never ignored', async () => {
    for (const members of [both, { ...both, ...signs }]) {
      const client = publish({ jwks_uri, ...members });
      const tokens = await login(client);
      const signed = (claims) => assertion(server, client.client_id, key, claims);
      accepted(await refresh(server, tokens, await signed()));
      assertRefused(await refresh(server, tokens, await signed({ exp: 1 })), 401, 'invalid_client');
    }
  });

  test('keys that we cannot use cost a client that offers both only its assertions', async () => {
    const jwks = { keys: [{ ...(await signingKey()).jwk, crv: 'secp256k1' }] };
    const client = publish({ jwks, ...both });
    const tokens = await login(client);
    const signed = await assertion(server, client.client_id, key);
    assertRefused(await refresh(server, tokens, signed), 401, 'invalid_client', /no keys/);
    await assertNotAdmitted(publish({ jwks, ...signs }), /P-256/);
  });

  test('private_key_jwt alone is never downgraded, and earns no machine token', async () => {
    const listed = {
      token_endpoint_auth_methods_supported: ['private_key_jwt', 'tls_client_auth'],
    };
    for (const members of [signs, listed]) {
      const grant_types = ['authorization_code', 'client_credentials'];
      const client = publish({ jwks_uri, grant_types, ...members });
      const signed = () => assertion(server, client.client_id, key);
      const code = await obtainCode(server, client, { browser });
      assertRefused(await token(code), 401, 'invalid_client');
      accepted(await token({ ...code, ...(await signed()) }));
      const machine = await token({ grant_type: 'client_credentials', ...(await signed()) });
      assertRefused(machine, 400, 'unauthorized_client');
    }
  });
});

describe('jwks_uri', () => {
  /** A logged-in client whose keys may not be cached. */
  async function clientWith(key) {
    const uri = `${host.url}/${randomUUID()}`;
    const publishKeys = (...keys) =>
      host.serve(uri, { keys: keys.map(({ jwk }) => jwk) }, NO_STORE);
    publishKeys(key);
    const metadata = { token_endpoint_auth_method: 'private_key_jwt', jwks_uri: uri };
    const client = await registerClient(server, metadata);
    const signedBy = (signer) => assertion(server, client.client_id, signer);
    const redeemWith = async (signer) =>
      token({ ...(await obtainCode(server, client, { browser })), ...(await signedBy(signer)) });
    const tokens = { ...accepted(await redeemWith(key)), client };
    const refreshWith = async (signer) => refresh(server, tokens, await signedBy(signer));
    return { uri, publishKeys, redeemWith, refreshWith };
  }

  test('a new key works at once, and the one that it replaced stops', async () => {
    const [old, next] = [await signingKey(), await signingKey()];
    const { publishKeys, refreshWith, redeemWith } = await clientWith(old);
    publishKeys(next);
    accepted(await refreshWith(next));
    assertRefused(await refreshWith(old), 401, 'invalid_client');

    const sameKid = await signingKey('ES256', next.kid);
    publishKeys(sameKid);
    accepted(await refreshWith(sameKid));
    publishKeys();
    assertRefused(await redeemWith(sameKid), 401, 'invalid_client', /jwks_uri/);
    assertRefused(await refreshWith(sameKid), 401, 'invalid_client');
  });

  test('a refresh with a known key waits on no host, even after a restart', async () => {
    const key = await signingKey();
    const { uri, refreshWith, redeemWith } = await clientWith(key);
    host.serve(uri, '', { status: 500 });
    await server.restart();
    accepted(await refreshWith(key));
    assert.equal(host.hits(uri), 1);
    accepted(await redeemWith(key));
    assertRefused(await refreshWith(await signingKey()), 503, 'temporarily_unavailable', /500/);
  });

  test('made-up key ids cause few fetches, and do not hinder the client', async () => {
    const key = await signingKey();
    const { uri, refreshWith } = await clientWith(key);
    for (let i = 0; i < 20; i++)
      assert.notEqual((await refreshWith(await signingKey())).status, 200);
    assert.ok(host.hits(uri) <= 7, `${host.hits(uri)} fetches`);
    accepted(await refreshWith(key));
  });
});

describe('a fetch', () => {
  test('goes through no proxy and follows no redirect', async () => {
    let proxied = 0;
    proxy.on('connection', () => proxied++);
    const client = publish();
    const target = `${host.url}/target.json`;
    host.serve(target, client);
    host.serve(client.client_id, '', { status: 302, headers: { location: target } });
    await assertNotAdmitted(client, /redirects are not followed/);
    assert.deepEqual([host.hits(target), proxied], [0, 0]);
  });

  test('needs a certificate that is trusted', async (t) => {
    const stranger = await startHttpsHost(await makeCertificate());
    t.after(() => stranger.stop());
    await assertNotAdmitted(publish({}, {}, stranger), /certificate/);
  });

  test('stops at endless headers', async () => {
    const headers = { 'x-padding': Array(40).fill('x'.repeat(1000)) };
    await assertNotAdmitted(publish({}, { headers }), /too large/);
  });

  test('of a slow host times out, and meanwhile delays nobody else', async (t) => {
    const slow = await startHttpsHost(certificate);
    t.after(() => slow.stop());
    const tokens = await login(await registerClient(server));
    const quick = publish();
    const stalled = publish({}, {}, slow);
    let ended = 0;
    slow.handle(stalled.client_id, (response) => {
      response
        .on('close', () => ended++)
        .writeHead(200)
        .write('{');
    });
    const waiting = Array.from({ length: 24 }, () => begin(stalled));
    await once(slow.server, 'request');

    await login(quick);
    accepted(await refresh(server, tokens));
    assert.equal(ended, 0);
    const pages = await Promise.all(waiting);
    assert.equal(pages.filter(({ text }) => /Timeout/.test(text)).length, 4);
    assert.equal(pages.filter(({ status }) => status === 503).length, 20);
  });

  test('of a quick host serves a whole burst', async () => {
    const client = publish({}, NO_STORE);
    const pages = await Promise.all(Array.from({ length: 12 }, () => begin(client)));
    assert.deepEqual(new Set(pages.map(({ status }) => status)), new Set([200]));
  });

  test('opens no connection to a private address, however it is named', async () => {
    await reconfigure({ outbound: { caFile: certificate.file } });
    const connections = host.connections;
    const { port } = new URL(host.url);
    const key = await signingKey();
    for (const name of ['127.0.0.1', 'localhost', '[::ffff:127.0.0.1]', '2130706433', '0x7f.1']) {
      const url = `https://${name}:${port}/client.json`;
      await assertNotAdmitted({ client_id: url }, /allowPrivate|normal form/);
      const metadata = { token_endpoint_auth_method: 'private_key_jwt', jwks_uri: url };
      const { client_id } = await registerClient(server, metadata);
      const reply = await token({
        grant_type: 'refresh_token',
        ...(await assertion(server, client_id, key)),
      });
      assertRefused(reply, 401, 'invalid_client', /allowPrivate/);
    }
    assert.equal(host.connections, connections);
  });
});

describe('the operator', () => {
  const isAdvertised = async () => (await discover(server)).client_id_metadata_document_supported;

  test('can deny a host, which stops its grants too, or allow only others', async () => {
    await reconfigure({});
    const tokens = await login(publish());
    for (const cimd of [{ denyHosts: ['127.0.0.1'] }, { allowHosts: ['localhost'] }]) {
      await reconfigure({ cimd });
      const connections = host.connections;
      await assertNotAdmitted(publish(), /none from that host/);
      assertRefused(await refresh(server, tokens), 401, 'invalid_client');
      assert.equal(host.connections, connections);
    }
  });

  test('can pin a document and stop advertising, and grants carry on', async () => {
    await reconfigure({});
    const tokens = await login(publish());
    const pinned = publish();
    const document = { ...pinned, client_name: 'Pinned' };
    await reconfigure({ cimd: { enabled: false, pinned: { [pinned.client_id]: document } } });
    assert.equal(await isAdvertised(), undefined);
    assert.match((await begin(pinned)).text, /Pinned/);
    accepted(await refresh(server, await login(pinned)));
    assert.equal(host.hits(pinned.client_id), 0);
    await assertNotAdmitted(tokens.client, /none from that host/);
    accepted(await refresh(server, tokens));
  });

  test('can replace a key in a pinned document, and the old one stops at once', async () => {
    const [old, next] = [await signingKey(), await signingKey()];
    const client = publish({ token_endpoint_auth_method: 'private_key_jwt' });
    const pin = ({ jwk }) =>
      reconfigure({ cimd: { pinned: { [client.client_id]: { ...client, jwks: { keys: [jwk] } } } } });
    const signedBy = (key) => assertion(server, client.client_id, key);
    await pin(old);
    const code = await obtainCode(server, client, { browser });
    const tokens = { ...accepted(await token({ ...code, ...(await signedBy(old)) })), client };
    await pin(next);
    assertRefused(await refresh(server, tokens, await signedBy(old)), 401, 'invalid_client');
    accepted(await refresh(server, tokens, await signedBy(next)));
  });

  test('finds that a document is no way around the registration policy', async () => {
    await reconfigure({ registration: { mode: 'allowlist', redirectHosts: ['app.example'] } });
    await assertNotAdmitted(publish(), /redirectHosts/);
    const mixed = publish({ redirect_uris: ['https://app.example/cb', REDIRECT_URI] });
    await login(mixed);
    await assertNotAdmitted(mixed, /redirect_uri/, { redirect_uri: REDIRECT_URI });

    await reconfigure({ registration: { mode: 'closed' } });
    await assertNotAdmitted(publish(), /invalid_client/);
    await reconfigure({ registration: { mode: 'closed' }, cimd: { allowHosts: ['127.0.0.1'] } });
    assert.equal(await isAdvertised(), true);
    await login(publish());
  });
});
