// Two users connect in Chromium to upstreams that are no stand-ins: a second postern, and a server
// on the official SDK behind oidc-provider.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { after, test } from 'node:test';
import { setDefaultCACertificates } from 'node:tls';
import { toNodeHandler } from '@modelcontextprotocol/node';
import * as sdk from '@modelcontextprotocol/server';
import Provider from 'oidc-provider';

import { inspectPage, launchChromium } from '../support/clients/chromium.mjs';
import { signIn } from '../support/clients/console.mjs';
import { authorizationRequest, Browser, redemption, registerClient, requestTokens } from '../support/clients/login.mjs';
import { connect, HANDSHAKE, PER_REQUEST } from '../support/clients/mcp.mjs';
import { startWithFaults } from '../support/faults.mjs';
import { PASSWORD, startPostern } from '../support/postern.mjs';
import { eventually } from '../support/process.mjs';
import { proves } from '../support/proves.mjs';
import { makeCertificate, outboundFor } from '../support/servers/https-host.mjs';
import { pressConnect } from '../support/servers/oauth-upstream.mjs';
import { signingKey } from '../support/servers/openid.mjs';

async function listen(handler, host = '127.0.0.1') {
  const site = createServer(handler).listen(0, '127.0.0.1');
  await once(site, 'listening');
  after(() => site.close().closeAllConnections());
  return Object.assign(site, { url: `http://${host}:${site.address().port}` });
}

/** Its sign-in page is ours, as the package's loads a web font. */
async function startProvider(resource) {
  const site = await listen(undefined, 'localhost');
  const provider = new Provider(site.url, {
    jwks: { keys: [signingKey('RS256').privateKey.export({ format: 'jwk' })] },
    cookies: { keys: [randomUUID()] },
    rotateRefreshToken: true,
    ttl: { AccessToken: 600, RefreshToken: 9000, Grant: 9000, Interaction: 600, Session: 9000 },
    findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub }) }),
    features: {
      devInteractions: { enabled: false },
      registration: { enabled: true },
      revocation: { enabled: true },
      resourceIndicators: { enabled: true, getResourceServerInfo: () => ({ scope: 'wiki', audience: resource }) },
    },
  });
  const callback = provider.callback();
  site.on('request', async (request, response) => {
    if (!request.url.startsWith('/interaction/')) return callback(request, response);
    if (request.method === 'GET') {
      response.setHeader('content-type', 'text/html');
      return response.end('<title>Provider</title><form method="post"><label>Login <input name="login"></label></form>');
    }
    const accountId = new URLSearchParams(await text(request)).get('login');
    const { params } = await provider.interactionDetails(request, response);
    const grant = new provider.Grant({ accountId, clientId: params.client_id });
    grant.addOIDCScope('offline_access');
    grant.addResourceScope(params.resource, 'wiki');
    return provider.interactionFinished(request, response, { login: { accountId }, consent: { grantId: await grant.save() } });
  });
  return provider;
}

async function startWiki() {
  const site = await listen();
  const url = new URL(`${site.url}/mcp`);
  const provider = await startProvider(url.href);
  const oauthMetadata = await (await fetch(`${provider.issuer}/.well-known/openid-configuration`)).json();
  const tokens = new Set();
  const verifyAccessToken = async (token) => {
    const found = await provider.AccessToken.find(token);
    if (found?.aud !== url.href) throw new sdk.OAuthError(sdk.OAuthErrorCode.InvalidToken, 'unknown');
    tokens.add(token);
    return { token, clientId: found.clientId, scopes: [...found.scopes], expiresAt: found.exp, extra: { sub: found.accountId } };
  };
  const resourceMetadataUrl = sdk.getOAuthProtectedResourceMetadataUrl(url);
  const gate = sdk.requireBearerAuth({ verifier: { verifyAccessToken }, requiredScopes: ['wiki'], resourceMetadataUrl });
  const handler = sdk.createMcpHandler(({ authInfo }) => {
    const mcp = new sdk.McpServer({ name: 'wiki', version: '1' });
    mcp.registerTool('whoami', { annotations: { readOnlyHint: true } }, () => ({ content: [{ type: 'text', text: authInfo.extra.sub }] }));
    return mcp;
  });
  const serve = async (request) => {
    const authInfo = sdk.oauthMetadataResponse(request, { oauthMetadata, resourceServerUrl: url }) ?? (await gate(request));
    return authInfo instanceof Response ? authInfo : handler.fetch(request, { authInfo });
  };
  site.on('request', toNodeHandler({ fetch: serve }));
  return { url: url.href, provider, tokens };
}

const ACCOUNTS = { alice: 'anna', bob: 'ben' }; // here, and at both upstreams
const certificate = await makeCertificate();
const app = await listen((_, response) => response.end('Back at the app'));
const wiki = await startWiki();
const second = await startWithFaults({ after }, {
  config: { outbound: outboundFor(certificate), mcpServers: { notes: { builtin: 'notes', allow: ['*'] } } },
  users: { anna: {}, ben: {} },
});
const server = await startWithFaults({ after }, {
  config: {
    allow: ['*'],
    outbound: { allowPrivate: ['127.0.0.1/32'] },
    tokens: { accessSeconds: 86400 },
    mcpServers: { second: { url: second.urls[0], oauth: true }, wiki: { url: wiki.url, oauth: true } },
  },
  users: { alice: {}, bob: {} },
});
const chromium = await launchChromium();
after(() => chromium.close());

async function signInAs(page, user) {
  await page.getByLabel('Username').fill(user);
  await page.getByLabel('Password', { exact: true }).fill(PASSWORD);
  await page.keyboard.press('Enter');
}

const AT_UPSTREAM = {
  async second(page, account) {
    await signInAs(page, account);
    await page.getByRole('button', { name: 'Allow' }).dblclick();
  },
  async wiki(page, account) {
    await page.getByLabel('Login').fill(account);
    await page.keyboard.press('Enter');
  },
};

/** From the URL that an app opens to the app's token: sign in, consent, connect. */
async function connectThroughApp(page, user, service) {
  const client = await registerClient(server, { redirect_uris: [`${app.url}/back`] });
  const request = authorizationRequest(server, client, { resource: `${server.url}/${service}/mcp` });
  await page.goto(request.url);
  if (await page.getByLabel('Username').count()) await signInAs(page, user);
  await page.getByRole('button', { name: 'Allow' }).click();
  await page.getByRole('button', { name: 'Connect at' }).click();
  await page.waitForURL(({ origin }) => origin !== server.url);
  await AT_UPSTREAM[service](page, ACCOUNTS[user]);
  await page.getByText('Back at the app').waitFor();
  return (await requestTokens(server, redemption(client, request, new URL(page.url())))).access_token;
}

test('two users connect to both upstreams, and stay connected through expiry and a restart', async (t) => {
  const callers = [];
  const pages = {};
  for (const [user, version] of [['alice', HANDSHAKE], ['bob', PER_REQUEST]]) {
    pages[user] = await chromium.newPage();
    for (const service of ['second', 'wiki']) {
      const token = await connectThroughApp(pages[user], user, service);
      callers.push(await connect(`${server.url}/${service}/mcp`, { token, version }));
    }
  }
  const answerTo = async (client, ...call) => (await (await client.call(...call)).result()).content[0].text;
  const assertAccounts = async () => {
    const answers = await Promise.all(callers.map((client) => answerTo(client, 'whoami')));
    assert.deepEqual(answers.map((answer) => answer.match(/anna|ben/)?.[0] ?? answer), ['anna', 'anna', 'ben', 'ben']);
  };
  await assertAccounts();

  // First only the upstreams know that the tokens have expired, and then only postern.
  second.injectFaults({ jumped: 3601 });
  for (const token of wiki.tokens) await (await wiki.provider.AccessToken.find(token)).destroy();
  await assertAccounts();
  await server.restart();
  await assertAccounts();
  server.injectFaults({ jumped: 3601 });
  await assertAccounts();
  assert.deepEqual((await server.sql('SELECT version FROM connection_record')).map(({ version }) => version), [2, 2, 2, 2]);
  assert.equal((await second.sql('SELECT * FROM clients')).length, 1);

  await t.test('a write asks for more scope at the second postern', async () => {
    const page = pages.alice;
    const client = await connect(callers[0].url, { token: await server.token('alice', 'second') });
    const write = () => answerTo(client, 'notes_write', { title: 'From afar', text: 'Hello' });
    await page.goto((await write()).match(/lacks the scope .*notes:write.* Open (\S+)/)[1]);
    await page.getByText('asks for more access').waitFor();
    await inspectPage(page, 'connect-more');
    await page.getByRole('button', { name: 'Connect again' }).click();
    await page.getByRole('button', { name: 'Allow' }).click();
    await page.getByText('Connected. Go back').waitFor();
    assert.doesNotMatch(await write(), /connect/);
    await assertAccounts();
  });

  await t.test('Disconnect revokes the login at both', async () => {
    const revoked = once(wiki.provider, 'grant.revoked');
    for (const service of ['second', 'wiki']) {
      await pages.bob.goto(`${server.url}/account`);
      await pages.bob.getByRole('row').filter({ hasText: service }).getByRole('button', { name: 'Disconnect' }).click();
    }
    await revoked;
    const live = () => second.sql('SELECT DISTINCT user FROM grants');
    await eventually(async () => (await live()).length === 1);
    assert.deepEqual(await live(), [{ user: 'anna' }]);
  });
});

test('over https, postern is known by its metadata document and does not register', async (t) => {
  proves(t, 'postern:upstream-login:document');
  setDefaultCACertificates([certificate.cert]);
  const tls = { cert: certificate.file, key: certificate.file.replace('cert.pem', 'key.pem') };
  const secure = await startPostern({ config: { tls, mcpServers: { second: { url: second.urls[0], oauth: true } } } });
  t.after(() => secure.stop());
  const here = await signIn(secure, 'alice');
  const { location } = await pressConnect(here, secure, 'second');
  assert.equal(location.searchParams.get('client_id'), `${secure.url}/oauth-client.json`);
  const page = await here.open(await new Browser({ user: 'anna' }).authorize(location));
  assert.match(page.text, /Connected\. Go back/);

  await secure.reload({ tls, mcpServers: { second: { url: second.urls[0], oauth: { register: true } } } });
  assert.doesNotMatch((await pressConnect(here, secure, 'second')).location.searchParams.get('client_id'), /^https/);
});
