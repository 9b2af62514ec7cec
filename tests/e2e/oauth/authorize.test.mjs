// What /authorize accepts and refuses, and where its errors go.
import assert from 'node:assert/strict';
import { after, before, test } from 'node:test';

import {
  Browser,
  REDIRECT_URI,
  authorizationRequest,
  obtainTokens,
  redemption,
  registerClient,
  requestTokens,
} from '../support/clients/login.mjs';
import { startPostern } from '../support/postern.mjs';
import { proves } from '../support/proves.mjs';

const WEB_URI = 'https://app.example/callback?tenant=a%20b';
const APP_URI = 'cursor://anysphere.cursor-mcp/oauth/callback';

const browser = new Browser();
let server, client, notes, diary;

before(async () => {
  const mcpServers = { notes: { builtin: 'notes' }, diary: { builtin: 'notes' } };
  server = await startPostern({ config: { mcpServers } });
  [notes, diary] = server.urls;
  client = await registerClient(server, { redirect_uris: [REDIRECT_URI, WEB_URI, APP_URI] });
  await browser.visit(server.url);
});
after(() => server.stop());

const urlFor = (parameters, who = client) => authorizationRequest(server, who, parameters).url;
const audience = ({ access_token: token }) =>
  JSON.parse(Buffer.from(token.split('.')[1], 'base64url')).aud;

function assertError(url, error, state = null) {
  const names = ['error', 'state', 'iss', 'code'];
  const values = names.map((name) => url.searchParams.get(name));
  assert.deepEqual(values, [error, state, server.url, null], url.href);
  assert.ok(url.searchParams.get('error_description'));
}

function refusals() {
  return [
    [{ code_challenge: undefined, code_challenge_method: undefined }, 'invalid_request'],
    [{ code_challenge: undefined }, 'invalid_request'],
    [{ code_challenge: 'short' }, 'invalid_request'],
    [{ code_challenge_method: 'plain' }, 'invalid_request'],
    [{ code_challenge_method: undefined }, 'invalid_request'],
    [{ code_challenge_method: ['S256', 'plain'] }, 'invalid_request'],
    [{ response_type: undefined }, 'invalid_request'],
    [{ response_type: 'token' }, 'unsupported_response_type'],
    [{ response_type: 'code id_token' }, 'unsupported_response_type'],
    [{ response_mode: 'fragment' }, 'invalid_request'],
    [{ scope: ['notes:read', 'notes:write'] }, 'invalid_request'],
    [{ scope: 'x'.repeat(6000) }, 'invalid_request'],
    [{ resource: 'https://elsewhere.example/notes/mcp' }, 'invalid_target'],
    [{ resource: 'https://elsewhere.example/' }, 'invalid_target'],
    [{ resource: `${server.url}/other/mcp` }, 'invalid_target'],
    [{ resource: `${notes}#part` }, 'invalid_target'],
    [{ resource: 'notes' }, 'invalid_target'],
    [{ resource: [notes, diary] }, 'invalid_target'],
    [{ prompt: 'none login' }, 'invalid_request'],
    [{ prompt: 'none' }, 'login_required'],
    [{ max_age: '-1' }, 'invalid_request'],
  ];
}

test('a loopback client is told of each refusal at once, with state and iss', async (t) => {
  proves(t, 'hosting:auth:as:authorize-requires-pkce');
  proves(t, 'client-auth:authorization-response:iss-verify');
  for (const [parameters, error] of refusals()) {
    const page = await new Browser().send(urlFor({ ...parameters, state: 'xyz' }));
    assert.equal(page.status, 303, JSON.stringify(parameters));
    assert.ok(page.location.href.startsWith(`${REDIRECT_URI}?`));
    assertError(page.location, error, 'xyz');
  }
});

test('a refusal for any other self-registered address is a page with a link back', async () => {
  for (const uri of [WEB_URI, APP_URI]) {
    for (const [parameters, error] of refusals()) {
      const url = urlFor({ ...parameters, redirect_uri: uri, state: 'xyz' });
      const page = await new Browser().send(url);
      assert.deepEqual([page.status, page.location], [400, undefined], url);
      assert.ok(page.text.includes(error));
      assert.ok(page.links[0].href.startsWith(uri));
      assertError(page.links[0], error, 'xyz');
    }
  }
});

test('a pre-registered client is told of a refusal at once', async () => {
  const args = ['client', 'add', 'Ours', '--redirect-uri', WEB_URI, '--public', '--json'];
  const ours = JSON.parse(await server.admin(args));
  const page = await browser.send(urlFor({ redirect_uri: WEB_URI, response_type: 'token' }, ours));
  assertError(page.location, 'unsupported_response_type');
});

test('nothing leads to an address that is not known to be the client’s', async (t) => {
  proves(t, 'hosting:auth:as:redirect-uri-binding');
  for (const parameters of [
    { client_id: undefined },
    { client_id: 'unknown' },
    { client_id: [client.client_id, client.client_id] },
    { redirect_uri: undefined },
    { redirect_uri: [REDIRECT_URI, REDIRECT_URI] },
    { redirect_uri: 'https://elsewhere.example/callback' },
    { redirect_uri: 'https://app.example/callback' },
    { redirect_uri: 'https://app.example:8443/callback?tenant=a%20b' },
    { redirect_uri: `${WEB_URI}&more=1` },
    { redirect_uri: `${REDIRECT_URI}/../other` },
    { redirect_uri: 'http://127.0.0.1:9@elsewhere.example/callback' },
    { redirect_uri: 'javascript:"><script>alert(1)</script>' },
  ]) {
    for (const alsoWrong of [{}, { response_type: 'token' }]) {
      const page = await browser.send(urlFor({ ...parameters, ...alsoWrong }));
      assert.deepEqual([page.status, page.location], [400, undefined], JSON.stringify(parameters));
      assert.match(page.text, /invalid_request|invalid_client/);
      assert.deepEqual(page.links.map(String), [`${server.url}/`]);
      assert.doesNotMatch(page.html, /<script/);
    }
  }
});

test('a malformed query is a page that names the error', async () => {
  for (const tail of ['%zz', '%00', '%ff']) {
    const page = await browser.send(`${urlFor()}&state=${tail}`);
    assert.deepEqual([page.status, page.location], [400, undefined]);
  }
});

test('state is optional and opaque, and the redirect URI keeps its own query', async () => {
  for (const state of [undefined, ' a+b&c=%20#"<é\u{1F511}\r\n\\', 'x'.repeat(4096)]) {
    const url = urlFor({ redirect_uri: WEB_URI, state });
    const back = await new Browser().authorize(url);
    assert.ok(back.href.startsWith(`${WEB_URI}&code=`));
    assert.equal(back.searchParams.get('state'), state ?? null);
    assert.equal(back.searchParams.get('iss'), server.url);
  }
});

test('a state too long to carry is refused at the start', async () => {
  for (const state of ['x'.repeat(4097), '\u0001'.repeat(2000)]) {
    assertError((await browser.send(urlFor({ state }))).location, 'invalid_request');
  }
});

test('a loopback port is free, and a lone redirect URI may be left out', async () => {
  const back = await browser.authorize(urlFor({ redirect_uri: 'http://127.0.0.1:51000/callback' }));
  assert.equal(back.port, '51000');
  const single = await registerClient(server);
  assert.ok(await obtainTokens(server, { browser, client: single, redirect_uri: undefined }));
});

test('an anonymous GET stores and consumes nothing', async () => {
  const rows = () =>
    server.sql(`SELECT (SELECT count(*) FROM audit) AS audit,
      (SELECT count(*) FROM code_record) AS codes,
      (SELECT count(*) FROM browser_session_record) AS sessions`);
  await browser.authorize(urlFor());
  const url = urlFor();
  const [{ audit, codes, sessions }] = await rows();
  for (const method of ['GET', 'HEAD', 'GET']) {
    assert.equal((await new Browser().send(url, { method })).status, 200);
  }
  assert.ok((await browser.authorize(url)).searchParams.has('code'));
  assert.deepEqual(await rows(), [{ audit: audit + 1, codes: codes + 1, sessions }]);
});

test('every spelling of a resource gives a token for that one service', async (t) => {
  proves(t, 'client-auth:resource-parameter');
  const shouted = diary.replace('http://127.0.0.1', 'HTTP://LOCALHOST');
  for (const resource of [diary, `${diary}/`, shouted, [diary, `${diary}/`], [server.url, diary]]) {
    assert.equal(audience(await obtainTokens(server, { browser, client, resource })), diary);
  }
});

test('with no resource, the scopes name the service', async () => {
  for (const resource of [undefined, server.url, `${server.url}/`]) {
    const scope = 'openid diary:write';
    const tokens = await obtainTokens(server, { browser, client, resource, scope });
    assert.deepEqual([audience(tokens), tokens.scope], [diary, 'diary:read diary:write']);
  }
});

test('when nothing names one service, the user is asked', async () => {
  for (const scope of [undefined, 'notes:read diary:read']) {
    const request = authorizationRequest(server, client, { resource: undefined, scope });
    const question = await browser.open(request.url);
    assert.match(question.text, /Which service/);
    const unanswered = await browser.submit(question, { decision: 'allow', scope: 'notes:read' });
    assert.match(unanswered.text, /Which service/);
    const back = await browser.authorize(request.url, { service: 'diary' });
    const tokens = await requestTokens(server, redemption(client, request, back));
    assert.deepEqual([audience(tokens), tokens.scope], [diary, 'diary:read']);
    assertError((await browser.submit(question, { decision: 'deny' })).location, 'access_denied');
  }
  const silent = await browser.send(urlFor({ resource: undefined, prompt: 'none' }));
  assertError(silent.location, 'interaction_required');
});

test('unknown scopes are dropped, and the initial scopes stand in for none', async () => {
  const narrow = await registerClient(server, { scope: 'notes:read' });
  for (const [scope, granted] of [
    [undefined, 'notes:read'],
    ['openid email profile', 'notes:read'],
    ['diary:write NOTES:WRITE', 'notes:read'],
    ['offline_access', 'notes:read'],
    ['offline_access  notes:write', 'notes:read notes:write'],
  ]) {
    const options = { browser, client: narrow, scope, prompt: 'consent' };
    const tokens = await obtainTokens(server, options);
    assert.equal(tokens.scope, granted);
    assert.ok(tokens.refresh_token);
  }
});

test('a lone service needs no resource, and issParameter turns iss off', async (t) => {
  const mcpServers = { notes: { builtin: 'notes', initialScopes: ['notes:write'] } };
  const lone = await startPostern({ config: { issParameter: false, mcpServers } });
  t.after(() => lone.stop());
  const own = await registerClient(lone);
  const request = authorizationRequest(lone, own, { resource: undefined });
  const back = await browser.authorize(request.url);
  const denied = await browser.authorize(request.url, { decision: 'deny' });
  assert.deepEqual([back, denied].map((url) => url.searchParams.has('iss')), [false, false]);
  const tokens = await requestTokens(lone, redemption(own, request, back));
  assert.deepEqual([audience(tokens), tokens.scope], [lone.urls[0], 'notes:read notes:write']);
});
