// Discovery, dynamic registration, its management and its policy.
import assert from 'node:assert/strict';
import { after, describe, test } from 'node:test';

import {
  Browser,
  REDIRECT_URI,
  authorizationRequest,
  obtainCode,
  obtainTokens,
  registerClient,
} from '../support/clients/login.mjs';
import {
  accepted,
  addClient,
  assertRefused,
  discover,
  gateStatus,
  post,
  refresh,
  register,
  send,
} from '../support/clients/oauth.mjs';
import { startPostern } from '../support/postern.mjs';
import { proves } from '../support/proves.mjs';

const mcpServers = { notes: { builtin: 'notes' } };
const server = await startPostern({ config: { mcpServers } });
after(() => server.stop());

const browser = new Browser();
const minimal = { client_name: 'Minimal', redirect_uris: [REDIRECT_URI] };
const registered = async (metadata) =>
  accepted(await register(server, { ...minimal, ...metadata }), 201);

function manage(client, method, body, token = client.registration_access_token) {
  const headers = { authorization: `Bearer ${token}`, 'content-type': 'application/json' };
  return send(client.registration_client_uri, { method, headers, body: JSON.stringify(body) });
}

async function reconfigure(config) {
  server.writeConfig({ mcpServers, ...config });
  await server.restart();
}

describe('discovery', () => {
  const wellKnown = `${server.url}/.well-known/oauth-authorization-server`;

  test('names the issuer, the fallback paths and what is supported', async (t) => {
    proves(t, 'hosting:auth:metadata-endpoints', 'hosting:auth:as-router');
    const metadata = await discover(server);
    const expected = {
      issuer: server.url,
      authorization_endpoint: `${server.url}/authorize`,
      token_endpoint: `${server.url}/token`,
      registration_endpoint: `${server.url}/register`,
      revocation_endpoint: `${server.url}/revoke`,
      introspection_endpoint: `${server.url}/introspect`,
      jwks_uri: `${server.url}/jwks.json`,
      scopes_supported: ['notes:read', 'notes:write'],
      response_types_supported: ['code'],
      grant_types_supported: [
        ...['authorization_code', 'refresh_token', 'client_credentials'],
        'urn:ietf:params:oauth:grant-type:device_code',
        'urn:ietf:params:oauth:grant-type:jwt-bearer',
      ],
      code_challenge_methods_supported: ['S256'],
      token_endpoint_auth_methods_supported: [
        ...['none', 'client_secret_basic', 'client_secret_post', 'private_key_jwt'],
      ],
      token_endpoint_auth_signing_alg_values_supported: [
        ...['RS256', 'ES256', 'RS384', 'RS512', 'PS256', 'PS384', 'PS512'],
        ...['ES384', 'ES512', 'EdDSA', 'Ed25519'],
      ],
      authorization_response_iss_parameter_supported: true,
      client_id_metadata_document_supported: true,
    };
    assert.deepEqual(metadata, { ...metadata, ...expected });
    const resource = await send(`${server.url}/.well-known/oauth-protected-resource/notes/mcp`);
    assert.deepEqual(accepted(resource).authorization_servers, [metadata.issuer]);
  });

  test('is the same under a service path, another Host spelling and MCP headers', async () => {
    const metadata = await discover(server);
    for (const path of ['/', '/notes/mcp', '/notes/mcp/']) {
      assert.deepEqual(accepted(await send(wellKnown + path)), metadata);
    }
    const host = `localhost:${new URL(server.url).port}`;
    const headers = { host, 'x-forwarded-host': 'other.example', 'mcp-protocol-version': 'none' };
    assert.deepEqual(JSON.parse((await browser.send(wellKnown, { headers })).html), metadata);
    for (const url of [
      `${wellKnown}/other/mcp`,
      `${server.url}/.well-known/openid-configuration`,
    ]) {
      assert.equal((await browser.send(url)).status, 404);
    }
  });

  test('any origin may call what uses no cookies, but not introspection', async () => {
    const allows = async (path) => {
      const headers = { origin: 'https://app.example', 'access-control-request-method': 'POST' };
      const page = await browser.send(server.url + path, { method: 'OPTIONS', headers });
      return 'access-control-allow-origin' in page.headers;
    };
    const paths = [new URL(wellKnown).pathname, '/jwks.json', '/register', '/token', '/revoke'];
    for (const path of paths) assert.ok(await allows(path), path);
    assert.ok(!(await allows('/introspect')));
  });
});

describe('registration', () => {
  test('a name and a URI draw the full effective metadata, with Basic as the default', async (t) => {
    proves(t, 'client-auth:dcr', 'hosting:auth:as:register-echo');
    const given = { scope: 'notes:read openid', application_type: 'native', contacts: ['a@b'] };
    const client = await registered(given);
    const { client_id, client_secret, client_id_issued_at, registration_access_token, ...rest } =
      client;
    assert.deepEqual(rest, {
      ...minimal,
      ...given,
      grant_types: ['authorization_code', 'refresh_token'],
      response_types: ['code'],
      token_endpoint_auth_method: 'client_secret_basic',
      client_secret_expires_at: 0,
      registration_client_uri: `${server.url}/register/${client_id}`,
    });
    assert.ok(Number.isInteger(client_id_issued_at));
    for (const word of [client_id, client_secret, registration_access_token]) {
      assert.match(word, /^[\w-]{32,}$/);
    }
  });

  test('a public client gets no secret, and nobody chooses an id or a secret', async () => {
    const chosen = { client_id: 'mine', client_secret: 'mine', service: 'notes' };
    const client = await registered({ token_endpoint_auth_method: 'none', ...chosen });
    assert.notEqual(client.client_id, 'mine');
    for (const name of ['client_secret', 'client_secret_expires_at', 'service']) {
      assert.ok(!(name in client), name);
    }
  });

  test('a secret earns no trust: PKCE and consent stay, and no token comes without a user', async () => {
    const grant_types = ['authorization_code', 'client_credentials'];
    const { client_id, client_secret, ...client } = await registered({ grant_types });
    assert.deepEqual(client.grant_types, ['authorization_code']);
    const { url } = authorizationRequest(server, { client_id });
    assert.deepEqual((await browser.visit(url)).offered, ['notes:read', 'notes:write']);
    const code = { ...(await obtainCode(server, { client_id }, { browser })), client_secret };
    const noVerifier = await post(server, '/token', { ...code, code_verifier: undefined });
    assertRefused(noVerifier, 400, 'invalid_request');
    const machine = { grant_type: 'client_credentials', client_id, client_secret };
    assertRefused(await post(server, '/token', machine), 400, 'unauthorized_client');
  });

  test('grant and response types that we lack are dropped', async () => {
    const client = await registered({
      grant_types: [
        ...['urn:ietf:params:oauth:grant-type:device_code', 'refresh_token', 'implicit'],
        ...['urn:ietf:params:oauth:grant-type:jwt-bearer', 'authorization_code'],
      ],
      response_types: ['token', 'code'],
    });
    assert.deepEqual(client.grant_types, ['authorization_code', 'refresh_token']);
    assert.deepEqual(client.response_types, ['code']);
  });

  test('empty members are absent, and unknown ones are ignored', async () => {
    const empty = { client_uri: null, logo_uri: '', contacts: [], jwks: {}, scope: null };
    const unknown = { extension: { nested: [null] }, large: 1e30, tos_uri: 'javascript:alert(1)' };
    const client = await registered({ ...empty, ...unknown, client_name: null, grant_types: [] });
    for (const name of [...Object.keys({ ...empty, ...unknown }), 'client_name']) {
      assert.ok(!(name in client), name);
    }
    assert.ok(client.grant_types.includes('authorization_code'));
  });

  test('each redirect URI is judged alone, whatever the application type', async () => {
    const usable = [
      ...['https://app.example/cb', 'http://localhost:8787/callback', 'http://[::1]/cb'],
      'cursor://anysphere.cursor-mcp/oauth/callback',
    ];
    for (const application_type of ['web', 'native', undefined]) {
      const redirect_uris = ['http://app.example/cb', ...usable, 'javascript:alert(1)'];
      const client = await registered({ redirect_uris, application_type });
      assert.deepEqual(client.redirect_uris, usable);
      await obtainTokens(server, { client, browser, redirect_uri: usable[3] });
    }
  });

  test('with no usable redirect URI, the refusal names it', async (t) => {
    proves(t, 'hosting:auth:as:redirect-uri-scheme');
    const uris = ['http://app.example/cb', 'data:text/html,x', 'file:///x', 'https://a.example/#f'];
    for (const uri of uris) {
      const reply = await register(server, { redirect_uris: [uri] });
      assertRefused(reply, 400, 'invalid_redirect_uri');
      assert.ok(reply.body.error_description.includes(uri));
    }
    for (const redirect_uris of [undefined, [], Array(33).fill(REDIRECT_URI)]) {
      assertRefused(await register(server, { redirect_uris }), 400, 'invalid_redirect_uri');
    }
  });

  test('bad metadata and bad JSON are refused by name, and nothing is stored', async (t) => {
    proves(t, 'hosting:auth:as:register-error-response');
    const count = () => server.sql('SELECT count(*) FROM clients');
    const before = await count();
    const signs = { token_endpoint_auth_method: 'private_key_jwt' };
    const refusals = [
      [{ client_name: 7 }, /client_name must be a string/],
      [{ redirect_uris: REDIRECT_URI }, /redirect_uris must be an array/],
      [{ grant_types: ['authorization_code', 1] }, /grant_types must be an array of strings/],
      [{ scope: ['notes:read'] }, /scope must be a string/],
      [{ grant_types: ['client_credentials'] }, /authorization_code/],
      [{ response_types: ['token'] }, /response_types/],
      [{ token_endpoint_auth_method: 'client_secret_jwt' }, /token_endpoint_auth_method/],
      [{ software_id: 'x'.repeat(17000) }, /larger/],
      [signs, /needs jwks/],
      [{ ...signs, jwks_uri: `${server.url}/jwks.json` }, /https/],
      [{ ...signs, jwks: { keys: [{ kty: 'oct', k: 'AAAA' }] } }, /private key/],
    ];
    for (const [metadata, cause] of refusals) {
      const reply = await register(server, { ...minimal, ...metadata });
      assertRefused(reply, 400, 'invalid_client_metadata', cause);
    }
    const uris = `"redirect_uris":["${REDIRECT_URI}"]`;
    const bodies = ['', '{', '[]', `{${uris},${uris}}`, `{${uris},"client_name":"a\\u0000"}`];
    for (const body of [...bodies, '['.repeat(50000)]) {
      assertRefused(await register(server, body), 400, 'invalid_client_metadata');
    }
    const asText = await send(`${server.url}/register`, { method: 'POST', body: `{${uris}}` });
    assertRefused(asText, 400, 'invalid_client_metadata', /application\/json/);
    assert.deepEqual(await count(), before);
  });

  test('a name loses hidden characters and excess length, and its markup stays text', async () => {
    const client = await registered({ client_name: ' <b>Safe\u202e\u200b\u001b</b>\napp ' });
    assert.equal(client.client_name, '<b>Safe</b> app');
    const page = await browser.visit(authorizationRequest(server, client).url);
    assert.ok(page.text.includes('<b>Safe</b> app') && !page.html.includes('<b>Safe'));
    assert.equal((await registered({ client_name: 'é'.repeat(500) })).client_name, 'é'.repeat(80));
  });

  test('the scope that a client registered is no ceiling', async () => {
    const client = await registered({ scope: 'notes:read' });
    const tokens = await obtainTokens(server, { client, browser, scope: 'notes:write' });
    assert.equal(tokens.scope, 'notes:read notes:write');
  });
});

describe('registration management', () => {
  test('reads, replaces and deletes a registration', async () => {
    const { client_secret, ...client } = await registered({ software_id: 'old' });
    const { client_id } = client;
    assert.deepEqual(accepted(await manage(client, 'GET')), client);

    const moved = { client_id, client_name: 'Moved', redirect_uris: ['http://localhost/new'] };
    const updated = accepted(await manage(client, 'PUT', { ...moved, client_secret }));
    assert.deepEqual(updated, { ...updated, ...moved });
    assert.ok(!('software_id' in updated));
    assert.equal((await browser.send(authorizationRequest(server, client).url)).status, 400);
    const tokens = await obtainTokens(server, { client: { ...updated, client_secret }, browser });

    accepted(await manage(client, 'DELETE'), 204);
    assert.equal(await gateStatus(server, tokens.access_token), 401);
    assertRefused(await refresh(server, tokens, { client_secret }), 401, 'invalid_client');
    assertRefused(await manage(client, 'GET'), 401, 'invalid_token');
  });

  test('an update is checked like a registration, and a secret follows the method', async () => {
    const client = await registerClient(server);
    const put = (changes) => manage(client, 'PUT', { ...client, ...changes });
    assertRefused(await put({ client_id: 'other' }), 400, 'invalid_client_metadata');
    assertRefused(await put({ client_secret: 'chosen' }), 400, 'invalid_client_metadata');
    assertRefused(await put({ redirect_uris: ['javascript:1'] }), 400, 'invalid_redirect_uri');
    const tokens = await obtainTokens(server, { client, browser });

    const { client_secret } = accepted(await put({ token_endpoint_auth_method: undefined }));
    assertRefused(await refresh(server, tokens), 401, 'invalid_client');
    accepted(await refresh(server, tokens, { client_secret }));
    accepted(await put({ grant_types: ['authorization_code'] }));
    assertRefused(await refresh(server, tokens, { client_secret }), 401, 'invalid_client');
    assertRefused(await refresh(server, tokens), 400, 'unauthorized_client');
  });

  test('takes the token of that very client, unless the client is disabled', async () => {
    const [client, other] = [await registered(), await registered()];
    const byHand = await addClient(server, 'by hand', '--redirect-uri', REDIRECT_URI);
    byHand.registration_client_uri = `${server.url}/register/${byHand.client_id}`;
    for (const token of [other.registration_access_token, client.client_secret, '']) {
      for (const target of [client, byHand]) {
        const reply = await manage(target, 'DELETE', undefined, token);
        assertRefused(reply, 401, 'invalid_token');
        assert.match(reply.headers.get('www-authenticate'), /^Bearer/);
      }
    }
    accepted(await manage(client, 'GET'));
    await server.sql(`UPDATE clients SET disabled = 1 WHERE client_id = '${client.client_id}'`);
    assertRefused(await manage(client, 'DELETE'), 401, 'invalid_token');
  });
});

describe('the registration policy', () => {
  test('a flood evicts never-used clients, oldest first, and no others', async () => {
    await server.sql('DELETE FROM clients');
    await reconfigure({ limits: { unusedRegistrations: 5 } });
    const used = await obtainTokens(server, { browser });
    const byHand = await addClient(server, 'by hand', '--redirect-uri', REDIRECT_URI);
    const pending = await obtainCode(server, await registerClient(server), { browser });
    await post(server, '/revoke', { client_id: used.client.client_id, token: used.refresh_token });
    const flood = [];
    for (let i = 0; i < 60; i++) flood.push(await registered());

    const ids = (clients) => clients.map(({ client_id }) => client_id).sort();
    const kept = [used.client, byHand, pending, ...flood.slice(-5)];
    assert.deepEqual(ids(await server.sql('SELECT client_id FROM clients')), ids(kept));
    accepted(await post(server, '/token', pending));
  });

  test('an allow list admits a private-use scheme only by that scheme', async () => {
    const redirectHosts = ['Cursor://', 'anysphere.cursor-mcp'];
    await reconfigure({ registration: { mode: 'allowlist', redirectHosts } });
    const listed = ['cursor://anysphere.cursor-mcp/oauth/callback', 'CURSOR:/callback'];
    const unlisted = ['cursor2://anysphere.cursor-mcp/', 'https://cursor/', REDIRECT_URI];
    const client = await registered({
      redirect_uris: [...listed, ...unlisted],
      token_endpoint_auth_method: 'none',
    });
    assert.deepEqual(client.redirect_uris, listed);
    await obtainTokens(server, { client, browser });
  });

  test('an allow list keeps only the redirect URIs of its hosts', async () => {
    const redirectHosts = ['app.example', '*.team.example', 'localhost'];
    await reconfigure({ registration: { mode: 'allowlist', redirectHosts } });
    const listed = ['https://app.example/cb', 'https://a.team.example/', REDIRECT_URI];
    const unlisted = ['https://app.example.net/', 'https://ateam.example/', 'other://app.example/'];
    const client = await registered({ redirect_uris: [...unlisted, ...listed] });
    assert.deepEqual(client.redirect_uris, listed);
    assertRefused(await register(server, { redirect_uris: unlisted }), 400, 'invalid_redirect_uri');
    const update = await manage(client, 'PUT', { ...client, redirect_uris: unlisted });
    assertRefused(update, 400, 'invalid_redirect_uri', /redirectHosts/);
  });

  test('once closed, it is not advertised and known clients carry on', async () => {
    const client = await registerClient(server);
    await reconfigure({ registration: { mode: 'closed' } });
    assertRefused(await register(server, minimal), 403, 'access_denied', /closed/);
    assertRefused(await manage(client, 'PUT', client), 403, 'access_denied');
    const metadata = await discover(server);
    assert.equal(metadata.registration_endpoint, undefined);
    assert.equal(metadata.client_id_metadata_document_supported, undefined);
    await obtainTokens(server, { client, browser });
  });

  test('issParameter removes the flag and the parameter together', async () => {
    await reconfigure({ issParameter: false });
    assert.equal(
      (await discover(server)).authorization_response_iss_parameter_supported,
      undefined,
    );
    const { url } = authorizationRequest(server, await registerClient(server));
    assert.deepEqual([...(await browser.authorize(url)).searchParams.keys()], ['code']);
  });
});
