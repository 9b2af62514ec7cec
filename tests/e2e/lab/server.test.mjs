// The lab as a server: what it starts with, its controls, and whom it keeps out.
import assert from 'node:assert/strict';
import { existsSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, before, describe, test } from 'node:test';

import { decodeProtectedHeader, importPKCS8, SignJWT } from 'jose';

import { runPlainClient } from './client.mjs';
import { startHttpFixture, stdioFixture } from '../support/servers/fixture.mjs';
import { rulesWith, startLab } from '../support/lab.mjs';
import {
  authorizationRequest,
  Browser,
  obtainCode,
  obtainTokens,
  REDIRECT_URI,
  registerClient,
  requestTokens,
} from '../support/clients/login.mjs';
import { leanFetch } from '../support/clients/lean-fetch.mjs';
import { connect, HANDSHAKE, PER_REQUEST, send } from '../support/clients/mcp.mjs';
import { run, scratch, startPostern } from '../support/postern.mjs';

const JSON_TYPE = { 'content-type': 'application/json' };

async function started(t, options) {
  const lab = await startLab(options);
  t.after(() => lab.stop());
  return lab;
}

function listTools(lab, token, { url = lab.urls[0], headers } = {}) {
  return fetch(url, {
    method: 'POST',
    headers: {
      ...JSON_TYPE,
      accept: 'application/json, text/event-stream',
      authorization: `Bearer ${token}`,
      'mcp-protocol-version': HANDSHAKE,
      ...headers,
    },
    body: JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'tools/list' }),
  });
}

const post = (url, fields, headers) =>
  fetch(url, { method: 'POST', headers, body: new URLSearchParams(fields), redirect: 'manual' });

function refresh(lab, { client, refresh_token }) {
  const fields = { grant_type: 'refresh_token', client_id: client.client_id, refresh_token };
  return post(`${lab.url}/token`, fields);
}

let lab;
before(async () => (lab = await startLab()));
after(() => lab.stop());

describe('a plain lab', () => {
  test('gives its printed client a token with no page in between', async () => {
    const [client_id, client_secret] = ['client_id', 'client_secret'].map((n) => lab.printed(n));
    const client = { client_id, client_secret };
    const page = await new Browser().send(authorizationRequest(lab, client).url);
    assert.ok(page.location.searchParams.has('code'));
    const tokens = await obtainTokens(lab, { client });
    const mcp = await connect(lab.urls[0], { token: tokens.access_token, version: HANDSHAKE });
    assert.match(JSON.stringify(await mcp.result('tools/call', { name: 'whoami' })), /lab-client/);
  });

  test('checks an authorization request as the real server does', async () => {
    const client = await registerClient(lab);
    const open = (query) => new Browser().send(authorizationRequest(lab, client, query).url);
    const plain = await open({ code_challenge_method: 'plain' });
    assert.equal(plain.location.searchParams.get('error'), 'invalid_request');
    const foreign = await open({ redirect_uri: 'http://127.0.0.1:9/elsewhere' });
    assert.deepEqual([foreign.status, foreign.location], [400, undefined]);
  });

  test('is ready within a second', async () => {
    // The best of several tries, since other tests share the machine.
    let fastest = Infinity;
    for (let i = 0; i < 5 && fastest >= 1000; i++) {
      const begun = performance.now();
      const own = await startLab();
      fastest = Math.min(fastest, performance.now() - begun);
      await own.stop();
    }
    assert.ok(fastest < 1000, `${fastest} ms`);
  });

  test('leaves no file behind, and never touches --data', async () => {
    const temporary = scratch();
    const own = await startLab({ env: { TMPDIR: temporary } });
    assert.equal(readdirSync(temporary).length, 1);
    await own.stop();
    assert.deepEqual([readdirSync(temporary), existsSync(own.data)], [[], false]);
  });

  test('strikes between the calls of a per-request client too', async () => {
    await lab.api('scenario', { name: 'refresh' });
    const token = (await obtainTokens(lab)).access_token;
    const mcp = await connect(lab.urls[0], { token, version: PER_REQUEST });
    assert.equal((await mcp.request('tools/list')).status, 200);
    assert.equal((await mcp.request('tools/list')).status, 401);
  });

  test('honours an unrotated refresh token long after the grace period', async () => {
    await lab.api('scenario', { name: 'refresh-no-rotation' });
    const tokens = await obtainTokens(lab);
    for (let i = 0; i < 3; i++) {
      const reply = await (await refresh(lab, tokens)).json();
      assert.deepEqual([typeof reply.access_token, reply.refresh_token], ['string', undefined]);
      await lab.api('clock', { seconds: 600 });
    }
  });

  test('lets a page on another origin read the faults that it is meant to meet', async () => {
    await lab.api('scenario', { name: 'server-metadata-oidc-appended' });
    const url = `${lab.url}/lab/second/.well-known/openid-configuration`;
    const origin = { origin: 'http://localhost:9' };
    const headers = { ...origin, 'access-control-request-method': 'GET' };
    assert.equal((await fetch(url, { method: 'OPTIONS', headers })).status, 204);
    for (const place of [url, `${lab.url}/.well-known/oauth-authorization-server/lab/second`]) {
      const response = await fetch(place, { headers: origin });
      assert.equal(response.headers.get('access-control-allow-origin'), '*');
    }
    assert.equal((await lab.api('transcript')).length, 2);
  });
});

test('--interactive shows the real pages, and still applies faults to their answer', async (t) => {
  const own = await started(t, { args: ['--interactive', '--scenario', 'iss-wrong'] });
  const { url } = authorizationRequest(own, await registerClient(own));
  const browser = new Browser({ user: own.printed('user'), password: own.printed('password') });
  assert.ok((await browser.open(url)).asksPassword);
  assert.equal((await browser.authorize(url)).searchParams.get('iss'), 'https://other.example');
  assert.ok(!JSON.stringify(await own.api('transcript')).includes(own.printed('password')));
});

test('serve has no controls, no second issuer and no automatic consent', async (t) => {
  const server = await startPostern();
  t.after(() => server.stop());
  for (const path of ['/lab', '/lab/api/state', '/lab/second/authorize']) {
    assert.equal((await fetch(server.url + path)).status, 404, path);
  }
  const { url } = authorizationRequest(server, await registerClient(server));
  assert.ok((await new Browser().open(url)).asksPassword);
  assert.equal((await run(['serve', '--scenario', 'iss-wrong'])).status, 2);
});

describe('--strict refuses what is otherwise let through:', () => {
  let strict;
  before(async () => (strict = await startLab({ args: ['--strict'] })));
  after(() => strict.stop());

  const native = { redirect_uris: [REDIRECT_URI], application_type: 'native' };
  const register = (server, metadata) => {
    const body = JSON.stringify({ ...native, ...metadata });
    return fetch(`${server.url}/register`, { method: 'POST', headers: JSON_TYPE, body });
  };
  const authorize = async (server, parameters) => {
    const { url } = authorizationRequest(server, await registerClient(server, native), parameters);
    return fetch(url, { redirect: 'manual' });
  };
  const redeem = async (server, extra, method = 'none') => {
    const client = await registerClient(server, { ...native, token_endpoint_auth_method: method });
    const { client_secret } = client;
    const fields = { ...(await obtainCode(server, client)), resource: server.urls[0], ...extra };
    return post(`${server.url}/token`, { ...fields, ...(client_secret && { client_secret }) });
  };
  const call = async (server, options) => {
    const { access_token: token } = await (await redeem(server)).json();
    return listTools(server, token, options);
  };
  const SLOPPY = {
    'metadata under the path of the service': (s) =>
      fetch(`${s.url}/.well-known/oauth-authorization-server/mcp`),
    'no application_type': (s) => register(s, { application_type: undefined }),
    'a null member': (s) => register(s, { client_uri: null }),
    'a private-use redirect': (s) => register(s, { redirect_uris: ['app://host/callback'] }),
    'no resource at /authorize': (s) => authorize(s, { resource: undefined }),
    'the origin as resource': (s) => authorize(s, { resource: s.url }),
    'an unknown scope at /authorize': (s) => authorize(s, { scope: 'openid notes:read' }),
    'a resource with a slash at /token': (s) => redeem(s, { resource: `${s.urls[0]}/` }),
    'an unknown scope at /token': (s) => redeem(s, { scope: 'openid' }),
    'a secret in the wrong place': (s) => redeem(s, {}, 'client_secret_basic'),
    'the token endpoint as audience': async (s) => {
      const { context } = await s.api('scenario', { name: 'private-key-jwt' });
      const { client_id: id, private_key_pem: pem } = context;
      const assertion = await new SignJWT({ iss: id, sub: id, aud: `${s.url}/token`, jti: '1' })
        .setProtectedHeader({ alg: 'ES256' })
        .setExpirationTime('1m')
        .sign(await importPKCS8(pem, 'ES256'));
      return post(`${s.url}/token`, {
        grant_type: 'client_credentials',
        resource: s.urls[0],
        client_assertion_type: 'urn:ietf:params:oauth:client-assertion-type:jwt-bearer',
        client_assertion: assertion,
      });
    },
    'a token in the URL': (s) => call(s, { url: `${s.urls[0]}?access_token=x` }),
    'a slash after the service': (s) => call(s, { url: `${s.urls[0]}/` }),
    'half an Accept': (s) => call(s, { headers: { accept: 'application/json' } }),
    'no version header': async (s) => {
      const { access_token: token } = await (await redeem(s)).json();
      const headers = { ...JSON_TYPE, accept: 'application/json, text/event-stream' };
      headers.authorization = `Bearer ${token}`;
      const body = JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'ping' });
      return fetch(s.urls[0], { method: 'POST', headers, body });
    },
  };
  for (const [name, request] of Object.entries(SLOPPY)) {
    test(name, async () => {
      for (const server of [lab, strict]) await server.api('scenario', { name: 'correct' });
      assert.ok((await request(lab)).status < 400);
      assert.match((await (await request(strict)).json()).error_description, /^--strict: /);
    });
  }
});

describe('the control API', () => {
  const begin = async () => {
    await lab.api('scenario', { name: 'correct' });
    return obtainTokens(lab);
  };
  const status = async ({ access_token }) => (await listTools(lab, access_token)).status;

  test('expires access tokens, and leaves the grant', async () => {
    const tokens = await begin();
    await lab.api('expire', {});
    assert.equal(await status(tokens), 401);
    assert.equal(await status(await (await refresh(lab, tokens)).json()), 200);
  });

  test('revokes grants', async () => {
    const tokens = await begin();
    await lab.api('revoke', {});
    assert.equal(await status(tokens), 401);
    assert.equal((await (await refresh(lab, tokens)).json()).error, 'invalid_grant');
  });

  test('advances the clock, until a reset', async () => {
    const tokens = await begin();
    await lab.api('clock', { seconds: 3000 });
    assert.equal(await status(tokens), 200);
    assert.equal((await post(`${lab.url}/lab/api/clock`, { seconds: 601 })).status, 200);
    assert.equal(await status(tokens), 401);
    assert.equal((await lab.api('reset', {})).clock_offset_seconds, 0);
    assert.deepEqual(await lab.api('transcript'), []);
    assert.equal((await refresh(lab, tokens)).status, 400);
  });

  test('rotates keys, and keeps the old one published', async () => {
    const keyOf = ({ access_token: token }) => decodeProtectedHeader(token).kid;
    const old = await begin();
    await lab.api('rotate-keys', {});
    const fresh = await obtainTokens(lab);
    const { keys } = await (await fetch(`${lab.url}/jwks.json`)).json();
    assert.deepEqual(keys.map(({ kid }) => kid), [keyOf(fresh), keyOf(old)]);
  });

  test('names what is wrong with an order', async () => {
    const cases = [
      ['scenario', '{"name": "iss-wrng"}', 400, /did you mean 'iss-wrong'/],
      ['scenario', '', 400, /name is missing/],
      ['scenario', '{"name"', 400, /not valid JSON/],
      ['clock', '{"seconds": -1}', 400, /whole number/],
      ['clock', 'seconds=9223372036854775807', 400, /100 years/],
      ['finish', '{"output": "x"}', 400, /exit status/],
      ['explode', '', 404, /the actions are/],
    ];
    for (const [name, body, expected, pattern] of cases) {
      const response = await fetch(`${lab.url}/lab/api/${name}`, { method: 'POST', body });
      assert.equal(response.status, expected, name);
      assert.match((await response.json()).error_description, pattern);
    }
  });

  test('is closed to other origins and other host names', async () => {
    await lab.api('scenario', { name: 'correct' });
    const strangers = [
      [{ origin: 'https://other.example' }, 403],
      [{ origin: 'http://127.0.0.1:9' }, 403],
      [{ origin: 'null' }, 403],
      [{ 'sec-fetch-site': 'cross-site' }, 403],
      [{ host: 'rebound.example' }, 421],
    ];
    const requests = [
      ['GET', '/lab/api/state'],
      ['POST', '/lab/api/scenario', 'name=revoked'],
      ['POST', '/lab', 'action=scenario&name=revoked'],
    ];
    for (const [headers, expected] of strangers) {
      for (const [method, path, body] of requests) {
        const reply = await send(lab.url + path, { method, headers, body });
        assert.equal(reply.status, expected, `${path} ${JSON.stringify(headers)}`);
        assert.equal(reply.headers['access-control-allow-origin'], undefined);
      }
    }
    assert.equal((await lab.api('state')).scenario, 'correct');
  });
});

describe('the transcript', () => {
  test('shows no secret, wherever it was put, and marks equal ones alike', async () => {
    await lab.api('scenario', { name: 'correct' });
    const client = await registerClient(lab, { token_endpoint_auth_method: 'client_secret_post' });
    const fields = { ...(await obtainCode(lab, client)), client_secret: client.client_secret };
    const tokens = await requestTokens(lab, fields);
    const token = tokens.access_token;
    const basic = btoa(`${client.client_id}:short-secret`);
    const authorization = `Basic ${basic}`;
    const url = `${lab.urls[0]}?key=${token}`;
    await listTools(lab, token, { url, headers: { 'x-key': 'own-key' } });
    await fetch(`${lab.url}/x/${tokens.refresh_token}`, { headers: { 'user-agent': token } });
    await post(`${lab.url}/token`, { password: 'own-password' }, { authorization });

    const transcript = await lab.api('transcript');
    const shown = JSON.stringify(transcript) + (await (await fetch(`${lab.url}/lab`)).text());
    const secrets = [
      ...[client.client_secret, client.registration_access_token],
      ...[fields.code, fields.code_verifier],
      ...[token, tokens.refresh_token, basic, 'short-secret', 'own-key', 'own-password'],
    ];
    for (const secret of secrets) assert.ok(!shown.includes(secret.slice(-20)), secret);
    const mark = transcript[2].reply.parameters.access_token;
    assert.equal(transcript[3].request.headers.Authorization, `Bearer ${mark}`);
    assert.ok(rulesWith(await lab.api('verdicts'), 'fail').includes('bearer-header'));
  });

  test('stays small, whatever a request holds', async () => {
    await lab.api('reset', {});
    const members = Array.from({ length: 500 }, (_, i) => [`m${i}`, 'é'.repeat(20)]);
    const bodies = [
      JSON.stringify({ client_name: 'é'.repeat(20000) }),
      JSON.stringify(Object.fromEntries(members)),
      `{"a": ${'['.repeat(1000)}${']'.repeat(1000)}}`,
      Buffer.from([0x7b, 0xff, 0x00]),
      '[]',
    ];
    for (const body of bodies) {
      const options = { method: 'POST', headers: JSON_TYPE, body };
      assert.equal((await fetch(`${lab.url}/register`, options)).status, 400);
    }
    const headers = { authorization: `Basic ${btoa('\xff:x')}`, accept: '\xff' };
    assert.equal((await post(`${lab.url}/token`, { grant_type: '\x1b[2J' }, headers)).status, 400);
    const transcript = await lab.api('transcript');
    assert.equal(transcript.length, bodies.length + 1);
    assert.ok(JSON.stringify(transcript).length < 10000);
    assert.equal((await fetch(`${lab.url}/lab`)).status, 200);
  });

  test('ends at 1000 requests, and then passes nothing', async () => {
    const { url, context } = await lab.api('scenario', { name: 'correct' });
    await runPlainClient(url, context);
    const { length } = await lab.api('transcript');
    for (let i = length; i < 1000; i++) await leanFetch(`${lab.url}/none`);
    assert.ok(rulesWith(await lab.api('verdicts'), 'pass').length > 0);
    await runPlainClient(url, context);
    assert.equal((await lab.api('transcript')).length, 1000);
    assert.equal((await lab.api('state')).requests_omitted, length);
    assert.deepEqual(rulesWith(await lab.api('verdicts'), 'pass'), []);
  });
});

describe('exposure', () => {
  const PUBLIC = ['--public-url', 'https://lab.example'];

  test('takes --expose, and then serves nothing but notes', async () => {
    const config = join(scratch(), 'postern.json');
    writeFileSync(config, JSON.stringify({ mcpServers: { files: stdioFixture('both') } }));
    const cases = [
      [['--listen', '0.0.0.0:0'], /unless you give --expose/],
      [['--listen', '127.0.0.1:0', ...PUBLIC], /unless you give --expose/],
      [['--expose', '--upstream', 'http://127.0.0.1:9/mcp'], /only the built-in notes/],
      [['--expose', '--config', config], /only the built-in notes, and not "files"/],
    ];
    for (const [args, pattern] of cases) {
      const { status, stdout, stderr } = await run(['lab', ...args]);
      assert.deepEqual([status, stdout], [2, '']);
      assert.match(stderr, pattern);
    }
  });

  test('serves nobody once its transcript is full, until a reset', async (t) => {
    const own = await started(t, { args: ['--expose'] });
    const status = async () => (await leanFetch(`${own.url}/jwks`)).status;
    for (let i = 0; i < 1000; i++) assert.equal(await status(), 404);
    assert.equal(await status(), 503);
    const authorization = `Bearer ${own.printed('control secret')}`;
    await post(`${own.url}/lab/api/reset`, {}, { authorization });
    assert.equal(await status(), 404);
  });

  test('puts the page and the API behind the printed secret', async (t) => {
    const own = await started(t, { args: ['--expose', ...PUBLIC] });
    const secret = own.printed('control secret');
    const ask = (path, headers, method = 'GET') =>
      send(own.url + path, { method, headers: { host: 'lab.example', ...headers } });
    for (const headers of [{}, { authorization: 'Bearer x' }, { cookie: 'postern-lab=' }]) {
      assert.equal((await ask('/lab/api/state', headers)).status, 401);
      assert.equal((await ask('/lab/api/reset', headers, 'POST')).status, 401);
      assert.equal((await ask('/lab?secret=x', headers)).status, 403);
      assert.equal((await ask('/lab', headers, 'POST')).status, 403);
    }
    assert.equal((await ask('/lab/api/state', { authorization: `Bearer ${secret}` })).status, 200);

    assert.equal(own.printed('live page'), `https://lab.example/lab?secret=${secret}`);
    const [cookie] = (await ask(`/lab?secret=${secret}`)).headers['set-cookie'];
    assert.match(cookie, /HttpOnly; SameSite=Lax; Secure$/);
    assert.equal((await ask('/lab', { cookie: cookie.split(';')[0] })).status, 200);
  });
});

describe("in front of the user's own server", () => {
  test('--upstream is consented to by itself only for a client on this machine', async (t) => {
    const upstream = await startHttpFixture('both');
    const own = await startLab({ args: ['--upstream', upstream.url] });
    t.after(() => own.stop().finally(() => upstream.stop()));
    const response = await listTools(own, (await obtainTokens(own)).access_token);
    assert.match(await response.text(), /test_simple_text/);

    const hosted = await registerClient(own, { redirect_uris: ['https://app.example/callback'] });
    assert.ok((await new Browser().send(authorizationRequest(own, hosted).url)).asksPassword);
  });

  test("--config gives its services, but not the real server's address or users", async (t) => {
    const config = {
      publicUrl: 'https://mcp.example.com',
      registration: { mode: 'closed' },
      mcpServers: { a: { builtin: 'notes', allow: ['alice'] }, b: { builtin: 'notes' } },
    };
    const own = await started(t, { config });
    assert.deepEqual(own.urls.slice(0, 2), [`${own.url}/a/mcp`, `${own.url}/b/mcp`]);
    const verdicts = await own.judge('resource-metadata-at-root', runPlainClient);
    assert.deepEqual([own.lastEnding.status, rulesWith(verdicts, 'fail')], [0, []]);
  });
});
