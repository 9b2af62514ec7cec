// The authorization server against code that others wrote: a strict client, the SDK and the suite.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { after, describe, test } from 'node:test';

import * as sdk from '@modelcontextprotocol/client';
import { toNodeHandler } from '@modelcontextprotocol/node';
import * as sdkServer from '@modelcontextprotocol/server';
import * as jose from 'jose';
import * as oauth from 'oauth4webapi';

import { makeCertificate, outboundFor, startHttpsHost } from '../support/servers/https-host.mjs';
import { Browser, MemoryProvider, REDIRECT_URI } from '../support/clients/login.mjs';
import { addClient, discover, signingKey } from '../support/clients/oauth.mjs';
import { packageProgram, scratch, startPostern } from '../support/postern.mjs';
import { proves } from '../support/proves.mjs';

async function listen() {
  const listener = createServer().listen(0, '127.0.0.1');
  await once(listener, 'listening');
  return listener;
}

const elsewhere = await listen();
const wiki = `http://127.0.0.1:${elsewhere.address().port}/mcp`;
const certificate = await makeCertificate();
const host = await startHttpsHost(certificate);
const server = await startPostern({
  config: {
    mcpServers: { notes: { builtin: 'notes' } },
    resources: { wiki: { url: wiki } },
    outbound: outboundFor(certificate),
  },
});
after(() => {
  elsewhere.closeAllConnections();
  elsewhere.close();
  host.stop();
  return server.stop();
});

const [notes] = server.urls;
const browser = new Browser();

function keyFile(key) {
  const file = join(scratch(), 'jwks.json');
  writeFileSync(file, JSON.stringify({ keys: [key.jwk] }));
  return file;
}

describe('oauth4webapi', async () => {
  const http = { [oauth.allowInsecureRequests]: true };
  const issuer = new URL(server.url);
  const discovery = await oauth.discoveryRequest(issuer, { algorithm: 'oauth2', ...http });
  const as = await oauth.processDiscoveryResponse(issuer, discovery);
  const forNotes = { additionalParameters: { resource: notes }, ...http };

  function validate({ access_token }) {
    const request = new Request(notes, { headers: { authorization: `Bearer ${access_token}` } });
    return oauth.validateJwtAccessToken(as, request, notes, http);
  }

  async function authorize(client, authentication) {
    const verifier = oauth.generateRandomCodeVerifier();
    const state = oauth.generateRandomState();
    const query = new URLSearchParams({
      ...{ response_type: 'code', client_id: client.client_id, redirect_uri: REDIRECT_URI },
      ...{ scope: 'notes:write', resource: notes, state, code_challenge_method: 'S256' },
      code_challenge: await oauth.calculatePKCECodeChallenge(verifier),
    });
    const callback = await browser.authorize(`${as.authorization_endpoint}?${query}`);
    const parameters = oauth.validateAuthResponse(as, client, callback, state);
    const response = await oauth.authorizationCodeGrantRequest(
      ...[as, client, authentication, parameters, REDIRECT_URI, verifier, forNotes],
    );
    return oauth.processAuthorizationCodeResponse(as, client, response);
  }

  /** The remaining endpoints, for one client and one way of authenticating. */
  const endpointsFor = (client, authentication) => ({
    async refresh(token) {
      const reply = await oauth.refreshTokenGrantRequest(
        as,
        client,
        authentication,
        token,
        forNotes,
      );
      return oauth.processRefreshTokenResponse(as, client, reply);
    },
    async machineToken() {
      const reply = await oauth.clientCredentialsGrantRequest(
        as,
        client,
        authentication,
        {},
        forNotes,
      );
      return oauth.processClientCredentialsResponse(as, client, reply);
    },
    async revoke(token) {
      const reply = await oauth.revocationRequest(as, client, authentication, token, http);
      return oauth.processRevocationResponse(reply);
    },
    async introspect(token) {
      const reply = await oauth.introspectionRequest(as, client, authentication, token, http);
      return oauth.processIntrospectionResponse(as, client, reply);
    },
  });

  const signing = (key) => () => oauth.PrivateKeyJwt({ key: key.privateKey, kid: key.kid });
  const [ec, rsa] = [await signingKey('ES256'), await signingKey('RS256')];
  const methods = [
    { method: 'none', using: oauth.None },
    { method: 'client_secret_basic', using: oauth.ClientSecretBasic },
    { method: 'client_secret_post', using: oauth.ClientSecretPost },
    { method: 'private_key_jwt', key: ec, using: signing(ec) },
    { method: 'private_key_jwt', key: rsa, using: signing(rsa) },
  ];

  for (const { method, key, using } of methods) {
    const name = key ? `${method} (${key.alg})` : method;

    test(`registers, logs in, refreshes and revokes with ${name}`, async () => {
      const metadata = {
        redirect_uris: [REDIRECT_URI],
        token_endpoint_auth_method: method,
        jwks: key && { keys: [key.jwk] },
      };
      const client = await oauth.processDynamicClientRegistrationResponse(
        await oauth.dynamicClientRegistrationRequest(as, metadata, http),
      );
      const authentication = using(client.client_secret);
      const { refresh, revoke } = endpointsFor(client, authentication);
      const first = await authorize(client, authentication);
      const second = await refresh(first.refresh_token);
      for (const tokens of [first, second]) {
        const { client_id, scope } = await validate(tokens);
        assert.deepEqual([client_id, scope], [client.client_id, 'notes:read notes:write']);
      }
      await revoke(second.refresh_token);
      await assert.rejects(refresh(second.refresh_token), { error: 'invalid_grant' });
    });

    if (method === 'none') continue;
    test(`gets, introspects and revokes a machine token with ${name}`, async (t) => {
      if (key) proves(t, 'client-auth:private-key-jwt');
      const flags = key ? ['--jwks', keyFile(key)] : [];
      const client = await addClient(server, name, '--service', 'notes', ...flags);
      const { machineToken, introspect, revoke } = endpointsFor(
        client,
        using(client.client_secret),
      );
      const tokens = await machineToken();
      const { sub } = await validate(tokens);
      assert.equal((await introspect(tokens.access_token)).sub, sub);
      await revoke(tokens.access_token);
      assert.equal((await introspect(tokens.access_token)).active, false);
    });
  }
});

describe('the official SDK', () => {
  /** Connects, logging in if the server asks, and returns the text of one tool's result. */
  async function callTool(url, authProvider, name) {
    const client = new sdk.Client({ name: 'test', version: '1' });
    const transport = () => new sdk.StreamableHTTPClientTransport(new URL(url), { authProvider });
    if (authProvider instanceof MemoryProvider && !authProvider.tokens()) {
      const first = transport();
      await assert.rejects(client.connect(first), sdk.UnauthorizedError);
      await first.finishAuth((await browser.authorize(authProvider.authorizationUrl)).searchParams);
    }
    await client.connect(transport());
    try {
      return (await client.callTool({ name, arguments: {} })).content[0].text;
    } finally {
      await client.close();
    }
  }

  function verifierFor(metadata) {
    const keys = jose.createRemoteJWKSet(new URL(metadata.jwks_uri), { cooldownDuration: 0 });
    const expected = { issuer: server.url, audience: wiki, typ: 'at+jwt', algorithms: ['ES256'] };
    return {
      async verifyAccessToken(token) {
        const { payload } = await jose.jwtVerify(token, keys, expected).catch((error) => {
          throw new sdkServer.OAuthError(sdkServer.OAuthErrorCode.InvalidToken, error.message);
        });
        const { client_id: clientId, scope, exp: expiresAt, sub } = payload;
        return { token, clientId, scopes: scope.split(' '), expiresAt, extra: { sub } };
      },
    };
  }

  /** An MCP server that knows postern only by its metadata and its keys. */
  async function serveWiki() {
    const oauthMetadata = await discover(server);
    const resourceServerUrl = new URL(wiki);
    const gate = sdkServer.requireBearerAuth({
      verifier: verifierFor(oauthMetadata),
      requiredScopes: ['wiki:read'],
      resourceMetadataUrl: sdkServer.getOAuthProtectedResourceMetadataUrl(resourceServerUrl),
    });
    const handler = sdkServer.createMcpHandler(({ authInfo }) => {
      const mcp = new sdkServer.McpServer({ name: 'wiki', version: '1' });
      mcp.registerTool('subject', {}, () => ({
        content: [{ type: 'text', text: authInfo.extra.sub }],
      }));
      return mcp;
    });
    const fetch = async (request) => {
      const metadata = sdkServer.oauthMetadataResponse(request, {
        oauthMetadata,
        resourceServerUrl,
      });
      const authInfo = metadata ?? (await gate(request));
      return authInfo instanceof Response ? authInfo : handler.fetch(request, { authInfo });
    };
    elsewhere.on('request', toNodeHandler({ fetch }));
  }

  test('protects its own server with our keys, through a rotation', async () => {
    await serveWiki();
    const [{ id }] = await server.sql('SELECT id FROM users');
    const [early, late] = [new MemoryProvider(), new MemoryProvider()];
    assert.equal(await callTool(wiki, early, 'subject'), id);
    await server.admin(['key', 'rotate']);
    assert.equal(await callTool(wiki, late, 'subject'), id);
    assert.equal(await callTool(wiki, early, 'subject'), id);

    const forNotes = new MemoryProvider();
    await callTool(notes, forNotes, 'whoami');
    const headers = { authorization: `Bearer ${forNotes.tokens().access_token}` };
    assert.equal((await fetch(wiki, { method: 'POST', headers })).status, 401);
  });

  test('logs in by a metadata document, without registering', async (t) => {
    proves(t, 'client-auth:cimd');
    const clientMetadataUrl = `${host.url}/client.json`;
    const provider = new MemoryProvider({ clientMetadataUrl });
    host.serve(clientMetadataUrl, { client_id: clientMetadataUrl, ...provider.clientMetadata });
    const registered = () => server.sql("SELECT count(*) FROM clients WHERE kind = 'dynamic'");
    const before = await registered();
    assert.match(await callTool(notes, provider, 'whoami'), /alice/);
    assert.equal(jose.decodeJwt(provider.tokens().access_token).client_id, clientMetadataUrl);
    assert.deepEqual(await registered(), before);
  });

  test('calls a tool as a machine client, by secret and by signed assertion', async () => {
    const key = await signingKey();
    const secretive = await addClient(server, 'a', '--service', 'notes');
    const signing = await addClient(server, 'b', '--service', 'notes', '--jwks', keyFile(key));
    const providers = {
      [secretive.client_id]: new sdk.ClientCredentialsProvider({
        clientId: secretive.client_id,
        clientSecret: secretive.client_secret,
        expectedIssuer: server.url,
      }),
      [signing.client_id]: new sdk.PrivateKeyJwtProvider({
        clientId: signing.client_id,
        privateKey: await jose.exportPKCS8(key.privateKey),
        algorithm: key.alg,
        expectedIssuer: server.url,
      }),
    };
    for (const [id, provider] of Object.entries(providers)) {
      assert.ok((await callTool(notes, provider, 'whoami')).includes(id));
    }
  });
});

test('the conformance suite passes all 3 of its authorization checks', async (t) => {
  // The suite cannot take port 0, so it is given one that was free a moment ago.
  const probe = await listen();
  const { port } = probe.address();
  const redirect = ['--redirect-uri', `http://127.0.0.1:${port}/callback`];
  const { client_id } = await addClient(server, 'conformance', '--public', ...redirect);
  await once(probe.close(), 'close');

  const args = ['--url', server.url, '--client-id', client_id, '--resource', notes, '--port', port];
  const suite = spawn(packageProgram('conformance'), ['authorization', ...args], {
    cwd: scratch(),
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  t.after(() => suite.kill());
  const closed = once(suite, 'close');
  let output = '';
  let callback;
  for await (const line of createInterface({ input: suite.stdout })) {
    output += `${line}\n`;
    const [url] = output.match(/^http\S+\/authorize\?\S+/m) ?? [];
    if (url && output.includes('Callback server started')) {
      callback ??= await browser.send(await browser.authorize(url));
    }
  }
  assert.deepEqual(await closed, [0, null], output);
  assert.match(output, /Total: 3 passed, 0 failed/);
});
