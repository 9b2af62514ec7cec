// DPoP and pushed requests against clients that others wrote.
import assert from 'node:assert/strict';
import { after, describe, test } from 'node:test';

import * as sdk from '@modelcontextprotocol/client';
import * as oauth from 'oauth4webapi';

import { Browser, MemoryProvider, REDIRECT_URI, registerClient } from '../support/clients/login.mjs';
import { startPostern } from '../support/postern.mjs';

const http = { [oauth.allowInsecureRequests]: true };

for (const nonce of [false, true]) {
  describe(nonce ? 'with nonces' : 'without nonces', async () => {
    const mcpServers = { notes: { builtin: 'notes', requireDpop: true } };
    const server = await startPostern({ config: { mcpServers, dpop: { nonce } } });
    after(() => server.stop());
    const [notes] = server.urls;
    const browser = new Browser();

    test('oauth4webapi pushes, redeems, refreshes and calls', async () => {
      const issuer = new URL(server.url);
      const as = await oauth.processDiscoveryResponse(issuer, await oauth.discoveryRequest(issuer, { algorithm: 'oauth2', ...http }));
      const client = await registerClient(server);
      const keys = await oauth.generateKeyPair('ES256');
      const none = oauth.None();

      /** Each step starts with no nonce, so that every endpoint has to ask for one. */
      let asked = 0;
      async function step(send, read) {
        const options = { DPoP: oauth.DPoP(client, keys), ...http };
        const attempt = async () => read(as, client, await send(options));
        return attempt().catch((error) => {
          if (!oauth.isDPoPNonceError(error)) throw error;
          asked++;
          return attempt();
        });
      }

      const [verifier, state] = [oauth.generateRandomCodeVerifier(), oauth.generateRandomState()];
      const parameters = { response_type: 'code', redirect_uri: REDIRECT_URI, resource: notes, state };
      parameters.code_challenge = await oauth.calculatePKCECodeChallenge(verifier);
      parameters.code_challenge_method = 'S256';
      const { request_uri } = await step(
        (options) => oauth.pushedAuthorizationRequest(as, client, none, parameters, options),
        oauth.processPushedAuthorizationResponse,
      );
      const query = new URLSearchParams({ client_id: client.client_id, request_uri });
      const callback = oauth.validateAuthResponse(as, client, await browser.authorize(`${as.authorization_endpoint}?${query}`), state);
      const first = await step(
        (options) => oauth.authorizationCodeGrantRequest(as, client, none, callback, REDIRECT_URI, verifier, options),
        oauth.processAuthorizationCodeResponse,
      );
      const second = await step(
        (options) => oauth.refreshTokenGrantRequest(as, client, none, first.refresh_token, options),
        oauth.processRefreshTokenResponse,
      );
      assert.deepEqual([first.token_type, second.token_type], ['dpop', 'dpop']);

      // The library's own resource server must accept the same request.
      async function validateAndFetch(url, init) {
        await oauth.validateJwtAccessToken(as, new Request(url, init), notes, { requireDPoP: true, ...http });
        return fetch(url, init);
      }
      const headers = new Headers({ 'content-type': 'application/json', accept: 'application/json' });
      const body = JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'tools/call', params: { name: 'whoami' } });
      const answer = await step(
        (options) =>
          oauth.protectedResourceRequest(second.access_token, 'POST', new URL(notes), headers, body, {
            ...options,
            [oauth.customFetch]: validateAndFetch,
          }),
        (_as, _client, response) => response.json(),
      );
      assert.match(answer.result.content[0].text, /alice/);
      assert.equal(asked, nonce ? 4 : 0);
    });

    for (const mode of ['legacy', 'auto']) {
      test(`the official client logs in, steps up, refreshes and calls tools (${mode})`, async (t) => {
        const session = await sdk.DpopSession.create();
        const authProvider = Object.assign(new MemoryProvider(), { dpop: () => session });
        const newTransport = () => new sdk.StreamableHTTPClientTransport(new URL(notes), { authProvider });
        const client = new sdk.Client({ name: 'test', version: '1' }, { versionNegotiation: { mode } });
        t.after(() => client.close());
        async function logInAfter(action, transport) {
          await assert.rejects(action, sdk.UnauthorizedError);
          await transport.finishAuth((await browser.authorize(authProvider.authorizationUrl)).searchParams);
        }

        const [refused, transport] = [newTransport(), newTransport()];
        await logInAfter(client.connect(refused), refused);
        await client.connect(transport);
        const write = () => client.callTool({ name: 'notes_write', arguments: { title: mode, text: 'bound' } });
        await logInAfter(write(), transport);
        assert.ok(!(await write()).isError);

        const before = authProvider.tokens();
        await server.sql("UPDATE tokens SET expires_at = datetime('now') WHERE kind = 'access'");
        const read = await client.callTool({ name: 'notes_read', arguments: { title: mode } });
        assert.equal(read.structuredContent.text, 'bound');
        assert.notEqual(authProvider.tokens().refresh_token, before.refresh_token);
        assert.equal(authProvider.tokens().token_type, 'DPoP');
        await transport.terminateSession();
      });
    }
  });
}
