// What an operator sets up for logins at an upstream: `oauth`, trust, proxies, and doctor.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { createConnection } from 'node:net';
import { after, test } from 'node:test';

import { check } from '../support/configuration.mjs';
import { eventually } from '../support/process.mjs';
import { proves } from '../support/proves.mjs';
import { makeCertificate } from '../support/servers/https-host.mjs';
import { callbackAfter, connectUpstream, OAuthUpstream, pressConnect } from '../support/servers/oauth-upstream.mjs';
import { failure } from '../support/testbed.mjs';
import { accountSeen, loginSite } from './login-site.mjs';
import { secretCommand } from './site.mjs';

const tunnels = [];
const proxy = createServer().on('connect', ({ url }, socket) => {
  tunnels.push(url);
  const onward = createConnection(Number(url.split(':')[1]), '127.0.0.1');
  for (const end of [socket, onward]) end.on('error', () => {}).unref();
  socket.write('HTTP/1.1 200 OK\r\n\r\n');
  socket.pipe(onward).pipe(socket);
});
await once(proxy.listen(0, '127.0.0.1'), 'listening');
after(() => proxy.close());
const proxyUrl = `http://127.0.0.1:${proxy.address().port}`;

const site = await loginSite(['alice'], { https_proxy: proxyUrl, no_proxy: 'none.localhost' });
const { server, browsers } = site;
const press = () => pressConnect(browsers.alice, server, 'up');
const doctor = async () => (await server.command(['doctor', '--config', server.configFile])).stdout;

/** An authorization server on an origin of its own, whose tokens `upstream` takes. */
async function serverFor(t, upstream, options) {
  const other = await new OAuthUpstream().start(options);
  t.after(() => other.stop());
  return Object.assign(other, { url: upstream.url, accessTokens: upstream.accessTokens });
}

test("an address that the upstream's metadata names needs outbound.allowPrivate", async (t) => {
  proves(t, 'postern:upstream-login:addresses');
  const upstream = await site.serve(t);
  const other = await serverFor(t, upstream);
  const challenge = { 'www-authenticate': `Bearer resource_metadata="${other.origin}/resource.json"` };
  const redirect = { location: `${other.origin}/resource.json` };
  for (const changes of [
    { intercept: { '/mcp': () => [401, {}, challenge] } },
    { intercept: { '/resource.json': () => [302, {}, redirect] } },
    { serverMetadata: { registration_endpoint: `${other.origin}/register` } },
    { serverMetadata: { token_endpoint: `${other.origin}/token` } },
    { resourceMetadata: { authorization_servers: [other.origin] } },
  ]) {
    Object.assign(upstream, { intercept: {}, serverMetadata: {} }, changes);
    const page = await connectUpstream(browsers.alice, server, 'up');
    assert.match(page.text, /not in outbound\.allowPrivate|redirects are not followed/);
  }
  assert.deepEqual(other.requests, []);
  assert.match(await doctor(), /FAIL +oauth +up: its authorization server's metadata cannot be read/);

  const service = { url: upstream.url, oauth: true, headers: { 'X-Gateway': 'key' } };
  await site.configure(service, { outbound: { allowPrivate: ['127.0.0.1/32'] } });
  await site.logIn('alice');
  assert.equal(await accountSeen(await site.client('alice')), 'alice');
  const keySent = ({ requests }) => requests.at(-1).headers['x-gateway'];
  assert.deepEqual([keySent(upstream), keySent(other)], ['key', undefined]);
  assert.match(await doctor(), RegExp(`ok +oauth +up: postern logs users in at ${other.origin}, as a client that it registers`));
});

test('metadata that cannot be trusted sends the browser nowhere', async (t) => {
  const upstream = await site.serve(t);
  const { origin, port } = new URL(upstream.url);
  for (const [changes, says] of [
    [{ serverMetadata: { authorization_endpoint: 'javascript://host/%0aalert(1)' } }, /is not https/],
    [{ serverMetadata: { authorization_endpoint: `http://up.localhost:${port}/authorize` } }, /is not https/],
    [{ serverMetadata: { issuer: `${origin}/other` } }, /is for another issuer.* set oauth\.authServerMetadataUrl/],
    [{ serverMetadata: { code_challenge_methods_supported: ['plain'] } }, /does not list S256.* set oauth\.authorizationUrl and oauth\.tokenUrl/],
    [{ serverMetadata: { registration_endpoint: undefined } }, /redirect URI http\S+\/connect\/callback, and set oauth\.clientId/],
    [{ resourceMetadata: { resource: `${origin}/mc` } }, /is for another resource/],
    [{ resourceMetadata: { authorization_servers: [] } }, /names no authorization server/],
    [{ intercept: { '/.well-known/oauth-authorization-server': () => [503, {}] } }, /answered HTTP 503/],
  ]) {
    Object.assign(upstream, { resourceMetadata: {}, serverMetadata: {} }, changes);
    const page = await press();
    assert.deepEqual([page.status, page.location], [502, undefined]);
    assert.match(page.text, says);
  }
});

test("caFile applies to all of a login, https_proxy to the upstream's origin, and outbound.proxy to others", async (t) => {
  // libcurl takes this name for loopback, and postern does not.
  const tls = await makeCertificate('IP:127.0.0.1,DNS:up.localhost');
  const upstream = await site.serve(t, {}, { tls });
  assert.match((await press()).text, /certificate/i);

  const { port } = new URL(upstream.url);
  Object.assign(upstream, { origin: `https://up.localhost:${port}`, url: `https://up.localhost:${port}/mcp` });
  const service = { url: upstream.url, oauth: true, caFile: tls.file };
  await site.configure(service);
  assert.equal((await press()).location.origin, upstream.origin);
  assert.deepEqual(tunnels.splice(0), Array(4).fill(`up.localhost:${port}`));

  const other = await serverFor(t, upstream, { tls });
  upstream.resourceMetadata = { authorization_servers: [other.origin] };
  await site.configure(service, { outbound: { proxy: proxyUrl, allowPrivate: ['127.0.0.1/32'] } });
  assert.equal((await press()).location.origin, other.origin);
  assert.deepEqual(tunnels.slice(2), Array(2).fill(new URL(other.origin).host));
});

test("the endpoints that Claude Code's and Gemini CLI's entries name are used, and trusted", async (t) => {
  const upstream = await site.serve(t);
  const other = await serverFor(t, upstream);
  other.clients.set('given', undefined);
  const endpoints = { authorizationUrl: `${other.origin}/authorize`, tokenUrl: `${other.origin}/token` };
  for (const [oauth, asked] of [
    [{ authServerMetadataUrl: `${other.origin}/.well-known/oauth-authorization-server`, scopes: 'a b' }, ['a b', undefined]],
    [{ enabled: true, clientId: 'given', ...endpoints, scopes: ['c'], audiences: ['api'] }, ['c', 'api']],
  ]) {
    await server.sql('DELETE FROM connection_record');
    await site.configure({ url: upstream.url, oauth });
    await site.logIn('alice');
    assert.equal(await accountSeen(await site.client('alice')), 'alice');
    const { scope, audience } = other.at('/authorize').at(-1).form;
    assert.deepEqual([scope, audience], asked);
  }
  assert.deepEqual(upstream.at('/authorize'), []);
});

test('a given client is shown to one issuer only, until the operator names another', async (t) => {
  const oauth = { clientId: 'given', clientSecret: 'its secret' };
  const upstream = await site.serve(t);
  const other = await serverFor(t, upstream);
  const outbound = { allowPrivate: ['127.0.0.1/32'] };
  await site.configure({ url: upstream.url, oauth }, { outbound });
  assert.equal((await press()).location.origin, upstream.origin);
  upstream.resourceMetadata = { authorization_servers: [other.origin] };
  assert.match((await press()).text, /If it has moved, an administrator must set oauth\.clientId and oauth\.issuer/);
  await site.configure({ url: upstream.url, oauth: { ...oauth, issuer: other.origin } });
  assert.equal((await press()).location.origin, other.origin);
});

test('a server that only claims the given token endpoint gets no token and no secret', async (t) => {
  const upstream = await site.serve(t);
  const other = await serverFor(t, upstream);
  other.clients.set('given', 'its secret');
  const oauth = { clientId: 'given', clientSecret: 'its secret', authorizationUrl: `${other.origin}/authorize`, tokenUrl: `${other.origin}/token` };
  await site.configure({ url: upstream.url, oauth });
  upstream.serverMetadata = { token_endpoint: oauth.tokenUrl, authorization_response_iss_parameter_supported: false };
  const logInAndOut = async () => {
    const callback = await callbackAfter(browsers.alice, await press());
    callback.searchParams.delete('iss');
    assert.match((await browsers.alice.open(callback)).text, /Connected\. Go back/);
    await server.sql('DELETE FROM connections');
    await eventually(async () => (await server.sql('SELECT 1 FROM revocation_record')).length === 0);
  };
  await logInAndOut();
  assert.deepEqual(upstream.at('/revoke'), []);

  // The real one is believed, under a name that the login above could not know.
  const issuer = `${other.origin}/realm`;
  const metadata = await (await fetch(`${other.origin}/.well-known/oauth-authorization-server`)).json();
  const own = { ...metadata, issuer, authorization_response_iss_parameter_supported: false };
  other.intercept['/.well-known/oauth-authorization-server/realm'] = () => [200, own];
  upstream.resourceMetadata = { authorization_servers: [issuer] };
  await logInAndOut();
  assert.equal(other.at('/revoke').length, 2);
});

test('a new secret goes to no former server, though the client has the same name there', async (t) => {
  const upstream = await site.serve(t, { oauth: { clientId: 'postern', clientSecret: 'former' } });
  upstream.clients.set('postern', 'former');
  await site.logIn('alice');
  const other = await serverFor(t, upstream);
  await site.configure({ url: upstream.url, oauth: { clientId: 'postern', clientSecret: 'present', issuer: other.origin } });
  upstream.accessTokens.clear();
  assert.equal(await accountSeen(await site.client('alice')), 'alice');
  await server.sql('DELETE FROM connections');
  await eventually(() => upstream.at('/revoke').length === 2);
  const sent = [...upstream.at('/token'), ...upstream.at('/revoke')].map(({ headers }) => atob(headers.authorization.slice('Basic '.length)));
  assert.deepEqual(sent, Array(4).fill('postern:former'));
});

test('consent is forced for offline access, but not at a server like Entra ID', async (t) => {
  const upstream = await site.serve(t, { oauth: { scopes: 'a offline_access' } });
  assert.equal((await press()).location.searchParams.get('prompt'), 'consent');
  upstream.serverMetadata = { code_challenge_methods_supported: undefined };
  const endpoints = { authorizationUrl: `${upstream.origin}/authorize`, tokenUrl: `${upstream.origin}/token` };
  await site.configure({ url: upstream.url, oauth: { clientId: 'given', scopes: 'a offline_access', ...endpoints } });
  const { searchParams } = (await press()).location;
  assert.deepEqual(['scope', 'prompt', 'code_challenge_method'].map((name) => searchParams.get(name)), ['a offline_access', null, 'S256']);
});

test('a secret that is stored for another upstream leaves the login alone', async (t) => {
  const upstream = await site.serve(t);
  await site.logIn('alice');
  server.writeConfig({ mcpServers: { up: { url: upstream.backend.entry.url, headers: { Key: '${secret:key}' }, allow: ['*'] } } });
  assert.equal((await secretCommand(server, 'set', 'alice', 'up', 'value', '--config', server.configFile)).status, 0);
  assert.deepEqual((await server.sql('SELECT kind FROM connections ORDER BY 1')).map(({ kind }) => kind), ['oauth', 'secret']);
});

test('an upstream that sends a challenge to a service without oauth gets an error that suggests it', async (t) => {
  const upstream = await site.serve(t, { oauth: undefined });
  assert.match(await failure((await site.client('alice')).call('look')), /HTTP 401.*give the service "oauth": true/);
  assert.equal((await fetch(`${server.url}/oauth-client.json`)).status, 404);
  upstream.intercept['/mcp'] = () => [401, {}, { 'www-authenticate': 'Basic realm="Bearer"' }];
  await site.configure({ url: upstream.url, idleSeconds: 60 });
  assert.match(await failure((await site.client('alice')).call('look')), /HTTP 401: \{\}$/);
});

test('oauth is read as clients write it, and a mistake in it is named', async () => {
  const url = `${server.url}/up/mcp`;
  const checked = (oauth) => check({ mcpServers: { up: { url, oauth } } });
  const accepted = await check({
    mcpServers: {
      claude: { type: 'http', url, oauth: { clientId: 'a', callbackPort: 8080, scopes: 'x y' } },
      code: { type: 'http', url, oauth: { clientId: 'a', enterpriseManaged: false } },
      gemini: { httpUrl: url, authProviderType: 'dynamic_discovery', oauth: { enabled: true, redirectUri: url, tokenParamName: 't' } },
      off: { url, isolation: 'shared', oauth: { enabled: false, clientId: '${UNSET}' } },
      opencode: { url, oauth: { clientId: 'a', scope: 'x y' } },
    },
  });
  assert.equal(accepted.status, 0, accepted.stderr);
  assert.deepEqual(accepted.stderr.match(/"\w+"(?= is ignored)/g), ['"callbackPort"', '"redirectUri"', '"tokenParamName"']);
  const withPassword = { url: url.replace('//', '//me:secret@'), oauth: true };
  assert.match((await check({ mcpServers: { withPassword } })).stderr, /can have no user, password or fragment/);
  for (const [oauth, says] of [
    [{ clientID: 'a' }, /did you mean "clientId"/],
    [{ tokenUrl: url }, /give both "authorizationUrl" and "tokenUrl"/],
    [{ issuer: 'http://up.localhost' }, /"issuer" must be an https URL/],
    [{ scopes: ['a"b'] }, /cannot be a scope/],
    [{ clientId: 'a', enterpriseManaged: true }, /tokens from an identity provider/],
    [{ clientId: 'a', tokenEndpointAuthMethod: 'client_secret_post' }, /needs "clientSecret"/],
  ]) {
    assert.match((await checked(oauth)).stderr, says);
  }
});
