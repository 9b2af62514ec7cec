// The JWT bearer grant (RFC 7523): ID-JAGs from the single sign-on provider, and workloads' tokens.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, describe, test } from 'node:test';
import { setTimeout as delay } from 'node:timers/promises';

import * as sdk from '@modelcontextprotocol/client';
import { SignJWT, calculateJwkThumbprint, decodeJwt } from 'jose';

import { auditLines, flushAudit, signIn } from '../support/clients/console.mjs';
import { Browser, registerClient } from '../support/clients/login.mjs';
import { connect } from '../support/clients/mcp.mjs';
import {
  accepted,
  addClient,
  assertRefused,
  assertion as clientAssertion,
  discover,
  gateStatus,
  post,
} from '../support/clients/oauth.mjs';
import { startWithFaults } from '../support/faults.mjs';
import { holdWriteLock } from '../support/limits.mjs';
import { scratch } from '../support/postern.mjs';
import { proves } from '../support/proves.mjs';
import { makeCertificate, startHttpsHost } from '../support/servers/https-host.mjs';
import { CLIENT_ID, ScriptedProvider, pressProviderButton, signingKey } from '../support/servers/openid.mjs';

const grant_type = 'urn:ietf:params:oauth:grant-type:jwt-bearer';
const certificate = await makeCertificate();
const [provider, host] = [await new ScriptedProvider().start(), await startHttpsHost(certificate)];
after(() => (provider.close(), host.stop()));

const configuration = (idJag) => ({
  mcpServers: {
    notes: { builtin: 'notes', scopeAllow: { 'notes:write': ['@staff'] } },
    wiki: { builtin: 'notes', allow: ['@staff'] },
  },
  sso: {
    ...{ issuer: `${provider.url}/`, clientId: CLIENT_ID, idJag },
    ...{ allow: ['domain:example.com'], groups: { staff: ['group:eng'] } },
  },
  outbound: { caFile: certificate.file },
  limits: { quietSeconds: 10 ** 6 }, // or moving the clock closes the connections
});
const server = await startWithFaults({ after }, { config: configuration(true) });
const [notes, wiki] = server.urls;
const admin = await signIn(server, 'alice');
const inspector = await addClient(server, 'inspector', '--service', 'notes');
const introspect = async (token) => accepted(await post(server, '/introspect', { ...inspector, token }));

let skipped = 0;
const now = () => Math.floor(Date.now() / 1000) + skipped;
const skip = (seconds) => ((skipped += seconds), server.advanceClock(seconds));

const sign = (key, claims, header) =>
  new SignJWT({ aud: server.url, iat: now(), exp: now() + 300, jti: randomUUID(), ...claims })
    .setProtectedHeader({ alg: key.alg, kid: key.kid, ...header })
    .sign(key.privateKey);

const proof = async (key) => ({
  dpop: await sign(key, { htm: 'POST', htu: `${server.url}/token` }, { typ: 'dpop+jwt', jwk: key.jwk }),
});

function keyFile(...keys) {
  const file = join(scratch(), 'keys.json');
  writeFileSync(file, JSON.stringify({ keys }));
  return file;
}

/** What neither kind of assertion may have: [claims, header, why]. */
const spoilt = () => [
  [{ exp: now() - 1 }, {}, /has expired/],
  [{ exp: undefined }, {}, /no exp/],
  [{ exp: now() + 365 * 86400 }, {}, /too far ahead/],
  [{ nbf: now() + 600 }, {}, /not valid yet/],
  [{ iss: 'https://other.example' }, {}, /iss/],
  [{ aud: 'https://other.example' }, {}, /aud must name/],
  [{ aud: notes }, {}, /aud must name/],
  [{ aud: [server.url, 'https://other.example'] }, {}, /aud must name/],
  [{ aud: undefined }, {}, /aud must name/],
  [{ sub: undefined }, {}, /sub/],
  [{ cnf: { jkt: 'x' } }, {}, /needs a DPoP proof/],
  [{}, { typ: 'at+jwt' }, /typ/],
];

const app = await addClient(server, 'Assistant');

describe('an ID-JAG', () => {
  const person = (claims) => ({
    ...{ sub: randomUUID(), email: 'kim@example.com', email_verified: true, groups: ['eng'] },
    ...claims,
  });
  const usual = { iss: provider.url, client_id: app.client_id, resource: notes, scope: 'notes:read' };
  const idJag = (claims, header, key = provider.keys[0]) =>
    sign(key, { ...usual, ...person(), ...claims }, { typ: 'oauth-id-jag+jwt', ...header });
  const present = async (assertion, fields, headers) =>
    post(server, '/token', { grant_type, ...app, assertion: await assertion, ...fields }, headers);
  const refused = async (assertion, why) => assertRefused(await present(assertion), 400, 'invalid_grant', why);

  test('serves a client with private_key_jwt, though the keys have yet to be fetched', async () => {
    const key = signingKey();
    const { client_id } = await addClient(server, 'Signer', '--jwks', keyFile(key.jwk));
    const fields = { client_id, client_secret: undefined, ...(await clientAssertion(server, client_id, key)) };
    assert.equal(provider.count('/keys'), 0);
    accepted(await present(idJag({ client_id }), fields));
    assert.equal(provider.count('/keys'), 1);
  });

  test("lets the official client's CrossAppAccessProvider call a tool, and step up", async (t) => {
    proves(t, 'postern:id-jag:metadata');
    const metadata = await discover(server);
    assert.ok(metadata.grant_types_supported.includes(grant_type));
    assert.deepEqual(metadata.authorization_grant_profiles_supported, [
      'urn:ietf:params:oauth:grant-profile:id-jag',
    ]);
    const lee = person({ email: 'lee@example.com' });
    const authProvider = new sdk.CrossAppAccessProvider({
      ...{ clientId: app.client_id, clientSecret: app.client_secret, expectedIssuer: server.url },
      assertion: ({ authorizationServerUrl, resourceUrl, scope }) =>
        idJag({ ...lee, aud: authorizationServerUrl, resource: resourceUrl, scope }),
    });
    const client = new sdk.Client({ name: 'test', version: '1' });
    t.after(() => client.close());
    await client.connect(new sdk.StreamableHTTPClientTransport(new URL(notes), { authProvider }));
    const { structuredContent } = await client.callTool({ name: 'whoami', arguments: {} });
    assert.deepEqual([structuredContent.user, structuredContent.scope], ['lee', 'notes:read']);
    const written = await client.callTool({ name: 'notes_write', arguments: { title: 'a', text: 'b' } });
    assert.ok(!written.isError, JSON.stringify(written));
  });

  test('is refused if it is foreign, stale, wrongly addressed or an ID token', async (t) => {
    proves(t, 'postern:id-jag:validation', 'postern:jwt-bearer:claims');
    const cases = [
      ...spoilt(),
      [{ iss: `${provider.url}/` }, {}, /iss is wrong/],
      [{ aud: `${server.url}/token` }, {}, /aud must name/],
      [{ aud: [server.url, `${server.url}/`] }, {}, /aud must name/],
      [{ client_id: inspector.client_id }, {}, /client_id is not/],
      [{ client_id: undefined }, {}, /client_id is not/],
      [{ jti: undefined }, {}, /no jti/],
      [{ iat: undefined }, {}, /iat/],
      [{ iat: now() - 7200 }, {}, /iat/],
      [{}, { typ: undefined }, /typ is not/],
      [{}, { typ: 'JWT' }, /typ is not/],
      [{ aud: CLIENT_ID, client_id: undefined, nonce: 'n' }, { typ: 'JWT' }, /ID token/],
    ];
    for (const [claims, header, why] of cases) await refused(idJag(claims, header), why);
    await refused(idJag({}, {}, signingKey()), /none of its issuer's keys/);
    await refused(idJag({}, {}, signingKey('ES256', provider.keys[0].kid)), /signature is wrong/);
    await refused('not.a.token', /not a signed JWT/);
    assertRefused(await present(undefined), 400, 'invalid_request');
    accepted(await present(idJag({ aud: [`${server.url}/`] })));
  });

  test('works once, even in a race or after a restart', async () => {
    const assertion = await idJag();
    const replies = await Promise.all([1, 2, 3, 4].map(() => present(assertion)));
    assert.deepEqual(replies.map(({ status }) => status).sort(), [200, 400, 400, 400]);
    await server.restart();
    await refused(assertion, /used before/);
  });

  test('is for pre-registered confidential clients, and only with sso.idJag', async (t) => {
    const others = [
      await addClient(server, 'Public', '--public'),
      await registerClient(server, { token_endpoint_auth_method: 'client_secret_post' }),
    ];
    for (const { client_id, client_secret } of others)
      assertRefused(await present(idJag({ client_id }), { client_id, client_secret }), 400, 'unauthorized_client');
    const assertion = await idJag();
    for (const fields of [{ client_secret: 'wrong' }, { client_secret: '' }, { client_id: '', client_secret: '' }])
      assertRefused(await present(assertion, fields), 401, 'invalid_client');

    const reload = (config) => {
      const seen = server.stderr.length;
      server.writeConfig(config);
      process.kill(server.pid, 'SIGHUP');
      return server.waitFor('stderr', /was reloaded/, seen);
    };
    t.after(() => reload(configuration(true)));
    await reload(configuration(undefined));
    assertRefused(await present(assertion), 400, 'unauthorized_client', /sso.idJag/);
    assert.equal((await discover(server)).authorization_grant_profiles_supported, undefined);
  });

  test('reaches no further than its resource and scope, and the policy', async (t) => {
    proves(t, 'postern:id-jag:access');
    const both = { resource: [notes, wiki], scope: 'notes:write wiki:read' };
    const granted = [
      [{}, { scope: 'notes:read notes:write' }, notes, 'notes:read'],
      [{ scope: 'notes:write openid' }, {}, notes, 'notes:read notes:write'],
      [{ scope: 'notes:write' }, { scope: 'notes:read' }, notes, 'notes:read'],
      [{ scope: 'notes:write', groups: [] }, {}, notes, 'notes:read'],
      [{ scope: undefined }, { scope: 'notes:read notes:write' }, notes, 'notes:read'],
      [{ resource: undefined, scope: 'wiki:read' }, {}, wiki, 'wiki:read'],
      [both, { resource: wiki }, wiki, 'wiki:read'],
    ];
    for (const [claims, fields, resource, scope] of granted) {
      const tokens = accepted(await present(idJag(claims), fields));
      assert.deepEqual([tokens.resource, tokens.scope, tokens.refresh_token], [resource, scope, undefined]);
      assert.equal(decodeJwt(tokens.access_token).aud, resource);
    }
    const denied = [
      [{ scope: 'wiki:read' }, { resource: wiki }, 'invalid_target'],
      [{ resource: 'https://other.example/mcp' }, {}, 'invalid_target'],
      [{ resource: 7 }, {}, 'invalid_target'],
      [both, {}, 'invalid_target'],
      [{ scope: 'wiki:read' }, {}, 'invalid_scope'],
      [{}, { scope: 'notes:write' }, 'invalid_scope'],
      [{ resource: wiki, scope: 'wiki:read', groups: [] }, {}, 'invalid_grant'],
    ];
    for (const [claims, fields, error] of denied) assertRefused(await present(idJag(claims), fields), 400, error);
  });

  test('admits whom the sso rules admit, into the account that they sign in to', async () => {
    await refused(idJag({ email: 'kim@other.example' }), /do not admit/);
    await refused(idJag({ email_verified: undefined }), /no verified email/);

    const max = person({ email: 'max@example.com' });
    const browser = new Browser();
    const { location } = await pressProviderButton(browser, await browser.open(`${server.url}/login`));
    await browser.open(provider.approve(location, { claims: max }));
    const bare = { sub: max.sub, email: undefined, email_verified: undefined, groups: undefined };
    const writing = { scope: 'notes:write' };
    const { access_token: token } = accepted(await present(idJag({ ...bare, ...writing })));
    const { username, scope } = await introspect(token);
    assert.deepEqual([username, scope], ['max', 'notes:read notes:write']);
    await refused(idJag({ ...bare, email: 'other@example.com' }), /do not admit/);
    await refused(idJag({ ...max, email_verified: false }), /do not admit/);

    const earlier = await idJag({ ...max, ...writing });
    accepted(await present(earlier));
    accepted(await present(idJag({ ...max, groups: [] })));
    await refused(earlier, /used before/);
    assert.equal((await introspect(token)).scope, 'notes:read');

    await server.sql("UPDATE users SET disabled = 1 WHERE name = 'max'");
    await refused(idJag(max), /disabled/);
    assert.equal(await gateStatus(server, token), 401);
  });

  test('yields no token, old grant or new, if its user is disabled while it waits for the lock', async (t) => {
    const ida = person({ email: 'ida@example.com' });
    accepted(await present(idJag(ida)));
    const release = await holdWriteLock(t, server);
    const replies = ['notes:read', 'notes:write'].map((scope) => present(idJag({ ...ida, groups: undefined, scope })));
    assert.equal(await Promise.race([...replies, delay(500, 'none')]), 'none');
    await release("UPDATE users SET disabled = 1 WHERE name = 'ida'; COMMIT");
    for (const reply of await Promise.all(replies)) assertRefused(reply, 400, 'invalid_grant');
  });

  test('does not admit a person by the address that they had before a refused sign-in', async () => {
    const sam = person({ email: 'sam@example.com' });
    const bare = { sub: sam.sub, email: undefined, email_verified: undefined };
    for (const claims of [sam, bare]) accepted(await present(idJag(claims)));
    const browser = new Browser();
    const { location } = await pressProviderButton(browser, await browser.open(`${server.url}/login`));
    const page = await browser.open(provider.approve(location, { claims: { ...sam, email: 'sam@other.example' } }));
    assert.equal(page.status, 403);
    await refused(idJag(bare), /do not admit/);
  });

  test('shows as one grant, which its user cannot widen and an admin can revoke', async () => {
    const ada = person({ email: 'ada@example.com' });
    accepted(await present(idJag(ada)));
    const { access_token: token } = accepted(await present(idJag(ada)));
    const [{ id, flow }, ...others] = await server.sql("SELECT id, flow FROM grants WHERE user = 'ada'");
    assert.deepEqual([flow, others], ['id-jag', []]);
    assert.deepEqual(
      await auditLines(server, "user = 'ada' AND event = 'token.issued'"),
      Array(2).fill(`token.issued grant ${id}: notes:read, for an ID-JAG`),
    );
    assert.match((await admin.get('/admin/grants?user=ada')).text, /Allowed by the single sign-on/);

    assert.equal((await (await connect(notes, { token })).call('notes_write')).status, 403);
    await flushAudit(server);
    assert.deepEqual(await server.sql(`SELECT scope FROM refusal_record WHERE grant_id = ${id}`), []);
    await server.sql(`DELETE FROM grants WHERE id = ${id}`);
    assert.equal(await gateStatus(server, token), 401);
  });

  test('yields a bound token for a proof, which a cnf claim demands', async (t) => {
    proves(t, 'postern:id-jag:cnf');
    const key = signingKey();
    const cnf = { jkt: await calculateJwkThumbprint(key.jwk) };
    const bound = await idJag({ cnf });
    assertRefused(await present(bound, {}, await proof(signingKey())), 400, 'invalid_grant', /cnf/);
    for (const assertion of [bound, idJag()]) {
      const { token_type, access_token } = accepted(await present(assertion, {}, await proof(key)));
      assert.deepEqual([token_type, (await introspect(access_token)).cnf], ['DPoP', cnf]);
      assert.equal(await gateStatus(server, access_token), 401);
    }
  });

  test("one person's unexpired assertions are bounded, at no cost to another", async () => {
    const busy = person();
    await server.sql(`INSERT INTO assertion_record (client_id, jti_hash, expires_at)
      SELECT '${provider.url} ${busy.sub}', randomblob(32), ${now() + 300} FROM generate_series(1, 9999) AS value`);
    accepted(await present(idJag(busy)));
    assertRefused(await present(idJag(busy)), 503, 'temporarily_unavailable', /too many/);
    accepted(await present(idJag()));
  });
});

describe('a workload', () => {
  const present = async (assertion, fields, headers) =>
    post(server, '/token', { grant_type, assertion: await assertion, ...fields }, headers);

  /** An issuer whose metadata is as spare as that of Kubernetes, and a client of one subject. */
  async function platform({ sub = randomUUID(), key = signingKey(), end = '', flags = [] } = {}) {
    const base = `${host.url}/${randomUUID()}`;
    const [iss, metadata, keys] = [base + end, `${base}/.well-known/openid-configuration`, `${base}/jwks`];
    const publish = (...set) => host.serve(keys, { keys: set.map(({ jwk }) => jwk) });
    host.serve(metadata, { issuer: iss, jwks_uri: keys, response_types_supported: ['id_token'] });
    publish(key);
    const add = (service, ...more) =>
      addClient(server, 'job', '--service', service, '--workload-issuer', base, '--workload-subject', sub, ...more);
    const token = (claims, header, signer = key) => sign(signer, { iss, sub, ...claims }, header);
    return { iss, sub, key, metadata, keys, publish, add, token, client: await add('notes', ...flags) };
  }

  test('is known by a token as Kubernetes, GitHub Actions or SPIFFE makes it', async () => {
    const key = signingKey('RS256');
    const pod = await platform({ sub: 'system:serviceaccount:jobs:nightly', key, end: '/' });
    const run = await platform({ sub: 'repo:acme/site:ref:refs/heads/main', key });
    const signer = signingKey();
    const bundle = ['--jwks', keyFile({ ...signer.jwk, use: 'jwt-svid' })];
    const svid = await platform({ sub: 'spiffe://example.org/ns/jobs', key: signer, flags: bundle });
    const projected = { aud: [server.url], exp: now() + 3607, nbf: now(), 'kubernetes.io': { namespace: 'jobs' } };
    const cases = [
      [pod, `${await pod.token(projected)}\n`],
      [run, run.token({ nbf: now() - 600, repository: 'acme/site' }, { typ: 'JWT', x5t: 'ignored' })],
      [svid, svid.token({ aud: [server.url], jti: undefined }, { typ: 'JOSE' })],
    ];
    for (const [{ client }, assertion] of cases) {
      const tokens = accepted(await present(assertion));
      assert.deepEqual([client.client_secret, tokens.refresh_token], [undefined, undefined]);
      assert.equal((await introspect(tokens.access_token)).sub, `client:${client.client_id}`);
      assert.equal(await gateStatus(server, tokens.access_token), 200);
      assert.equal(await gateStatus(server, tokens.access_token, wiki), 401);
    }
    assert.equal(host.hits(svid.metadata), 0);
  });

  test("is refused another's token, and one that is stale or wrongly addressed", async (t) => {
    proves(t, 'postern:jwt-bearer:claims');
    const [job, other] = [await platform(), await platform()];
    for (const fields of [{}, job.client]) {
      const refused = async (assertion, why) => assertRefused(await present(assertion, fields), 400, 'invalid_grant', why);
      for (const [claims, header, why] of spoilt()) await refused(job.token(claims, header), why);
      await refused(job.token({ sub: `${job.sub}x` }), new RegExp(`${job.sub}x`));
      await refused(job.token({ iss: `${job.iss}/` }), /iss is wrong/);
      await refused(other.token({ sub: job.sub }), /iss/);
      await refused(job.token({}, {}, other.key), /none of its issuer's keys/);
      accepted(await present(job.token(), fields));
    }
  });

  test('may use a token once, unless it was added with --workload-reuse', async () => {
    const [strict, lenient] = [await platform(), await platform({ flags: ['--workload-reuse'] })];
    for (const claims of [{}, { jti: undefined, exp: now() + 99, iat: undefined }]) {
      const [once, often] = [await strict.token(claims), await lenient.token(claims)];
      assertRefused(await present(once, { scope: 'notes:write' }), 400, 'invalid_scope');
      for (const assertion of [once, often, often]) accepted(await present(assertion));
      assertRefused(await present(once), 400, 'invalid_grant', /used before.*--workload-reuse/);
    }
    const unnamed = { jti: undefined, iat: undefined, exp: now() + 200 };
    accepted(await present(strict.token(unnamed)));
    assertRefused(await present(strict.token(unnamed)), 400, 'invalid_grant', /used before/);
  });

  test('has no other way to authenticate', async () => {
    const key = signingKey();
    const { client, token } = await platform({ key, flags: ['--jwks', keyFile(key.jwk)] });
    const signed = () => clientAssertion(server, client.client_id, key);
    const forged = await token({}, {}, signingKey());
    const attempts = [
      ['/token', { grant_type: 'client_credentials', ...client, assertion: await token() }],
      ['/token', { grant_type: 'client_credentials', ...(await signed()) }],
      ['/token', { grant_type, assertion: forged, ...(await signed()) }],
      ['/introspect', { grant_type, ...client, assertion: await token(), token: 'x' }],
    ];
    for (const [path, fields] of attempts) assertRefused(await post(server, path, fields), 401, 'invalid_client');
  });

  test('with several clients picks one by client_id or resource', async () => {
    const job = await platform();
    const second = await job.add('wiki', '--scope', 'wiki:write');
    assertRefused(await present(job.token()), 400, 'invalid_request', /client_id or resource/);
    assert.equal(accepted(await present(job.token(), { resource: notes })).scope, 'notes:read');
    assert.equal(accepted(await present(job.token(), second)).scope, 'wiki:read wiki:write');
    assertRefused(await present(job.token(), { ...second, resource: notes }), 400, 'invalid_target');
  });

  test('shows in the views, the pages and the audit log, is bound by a proof, and can be disabled', async () => {
    const { client, token, iss, sub } = await platform();
    const own = `client_id = '${client.client_id}'`;
    const { access_token } = accepted(await present(token()));
    assert.deepEqual(await server.sql(`SELECT issuer, subject, flow FROM workloads JOIN grants USING (client_id) WHERE ${own}`), [
      { issuer: iss, subject: sub, flow: 'workload' },
    ]);
    assert.match((await auditLines(server, own)).at(-1), new RegExp(`^token.issued .* for the workload ${sub} of ${iss}$`));
    assert.match((await admin.get(`/admin/client?id=${client.client_id}`)).text, new RegExp(`${sub} of ${iss}`));
    assert.equal(accepted(await present(token(), {}, await proof(signingKey()))).token_type, 'DPoP');
    await server.sql(`UPDATE clients SET disabled = 1 WHERE ${own}`);
    assert.equal(await gateStatus(server, access_token), 401);
    assertRefused(await present(token()), 400, 'invalid_grant');
    assertRefused(await present(token(), client), 401, 'invalid_client');
  });

  test('cannot be added by halves', async () => {
    const [service, subject] = [['--service', 'notes'], ['--workload-subject', 's']];
    const issuer = (url = 'https://ci.example') => ['--workload-issuer', url];
    const cases = [
      [[...issuer(), ...subject], /needs --service/],
      [[...service, ...issuer()], /--workload-subject/],
      [[...service, ...subject, ...issuer('http://ci.example')], /https URL/],
      [[...service, ...issuer(), '--workload-subject', 'repo:acme/*'], /no wildcard/],
      [[...service, ...subject, ...issuer(), '--device'], /acts for no user/],
    ];
    for (const [flags, why] of cases) {
      const { status, stderr } = await server.command(['client', 'add', 'job', ...flags]);
      assert.deepEqual([status, why.test(stderr)], [2, true], stderr);
    }
  });

  test("whose issuer hangs holds up nobody else's token", async () => {
    const [slow, quick] = [await platform(), await platform()];
    const held = [];
    const reached = Promise.withResolvers();
    host.handle(slow.metadata, (response) => (held.push(response), reached.resolve()));
    accepted(await present(quick.token()));
    const assertion = await slow.token();
    const waiting = Array.from({ length: 40 }, () => present(assertion));
    await reached.promise;
    accepted(await present(quick.token()));
    accepted(await post(server, '/token', { grant_type: 'client_credentials', ...inspector }));
    assert.ok(held.every(({ closed }) => !closed));
    host.serve(slow.metadata, {}, { status: 500 });
    for (const response of held) response.writeHead(500).end();
    for (const reply of await Promise.all(waiting)) assertRefused(reply, 503, 'temporarily_unavailable');
  });

  test("takes no keys from metadata that is another issuer's, or that names an unusable URL", async () => {
    const job = await platform();
    for (const metadata of [{ issuer: host.url, jwks_uri: job.keys }, { issuer: job.iss, jwks_uri: `${job.keys}#part` }]) {
      host.serve(job.metadata, metadata);
      assertRefused(await present(job.token()), 503, 'temporarily_unavailable', /another issuer|not https/);
    }
    assert.equal(host.hits(job.keys), 0);
  });

  test("follows its issuer's keys through rotation, made-up ids and an outage", async () => {
    const job = await platform();
    const next = signingKey();
    const signedBy = (key) => present(job.token({}, {}, key));
    for (let i = 0; i < 2; i++) accepted(await signedBy(job.key));
    assert.equal(host.hits(job.keys), 1);
    job.publish(next);
    accepted(await signedBy(next));
    for (let i = 0; i < 9; i++) assertRefused(await signedBy(job.key), 400, 'invalid_grant');
    assert.equal(host.hits(job.keys), 2 + 5);

    host.serve(job.keys, {}, { status: 500 });
    skip(3600);
    accepted(await signedBy(next));
    skip(86400);
    assertRefused(await signedBy(next), 503, 'temporarily_unavailable', /HTTP 500/);
    job.publish(next);
    skip(10);
    accepted(await signedBy(next));
    job.publish(job.key);
    skip(3600);
    assertRefused(await signedBy(next), 400, 'invalid_grant');
  });
});
