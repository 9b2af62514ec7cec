// What a fixture holds besides users, clients, grants and notes. For each feature, write() has a
// site store something and returns the facts about it, and check() uses that in a later version.
// A fixture has no facts of a feature that came after it.
import assert from 'node:assert/strict';
import { KeyObject, createPrivateKey, randomUUID } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';

import { SignJWT } from 'jose';

import { DEVICE_CODE } from '../e2e/support/clients/device.mjs';
import { hashOf, now, proof } from '../e2e/support/clients/dpop.mjs';
import { SoftPasskey, oathtool, recoveryCodesOn, secretOn } from '../e2e/support/clients/factors.mjs';
import { accepted, addClient, assertRefused, signingKey } from '../e2e/support/clients/oauth.mjs';
import { scratch } from '../e2e/support/postern.mjs';
import { pressConnect } from '../e2e/support/servers/oauth-upstream.mjs';
import { pressProviderButton } from '../e2e/support/servers/openid.mjs';
import { PROVIDER } from './peers.mjs';
import { PUBLIC_URL } from './site.mjs';

const JWT_BEARER = 'urn:ietf:params:oauth:grant-type:jwt-bearer';
const ON_PUBLIC_URL = { rpId: new URL(PUBLIC_URL).host, client: { origin: PUBLIC_URL } };

const pemOf = (key) => key.export({ type: 'pkcs8', format: 'pem' });
const loaded = (key) => ({ ...key, privateKey: createPrivateKey(key.pem) });

async function savedKey() {
  const { alg, kid, jwk, privateKey } = await signingKey();
  return { alg, kid, jwk, pem: pemOf(KeyObject.from(privateKey)) };
}

const assertion = ({ alg, kid, privateKey }, claims, header) =>
  new SignJWT({ aud: PUBLIC_URL, iat: now(), exp: now() + 300, jti: randomUUID(), ...claims })
    .setProtectedHeader({ alg, kid, ...header })
    .sign(privateKey);

const secondFactors = {
  claim: 'takes a passkey, an authenticator app and each recovery code once',

  async write(site) {
    await site.server.addUser('dave');
    const browser = site.browser('dave');
    const form = await browser.visit(site.at('/account/totp'));
    const secret = secretOn(form);
    const [usedCode, code] = recoveryCodesOn(await browser.submit(form, { code: await oathtool(secret) }));
    const passkey = new SoftPasskey();
    const page = await browser.open(site.at('/account/passkey'));
    assert.match((await browser.submit(page, passkey.create(page, ON_PUBLIC_URL))).text, /passkey is added/);
    assert.ok(await this.signsInWith(site, usedCode));
    const { id, handle, privateKey } = passkey;
    return { secret, usedCode, code, passkey: { id: id.toString('base64url'), handle, pem: pemOf(privateKey) } };
  },

  async signsInWith(site, ...codes) {
    const browser = site.browser('dave');
    let page = await browser.visit(site.at('/account'));
    for (const code of codes) {
      assert.equal(await site.isSignedIn(browser), false);
      page = await site.postForm(browser, page, '/login/second-factor', { code });
    }
    return site.isSignedIn(browser);
  },

  async check(site, { secret, usedCode, code, passkey }) {
    assert.ok(await this.signsInWith(site, usedCode, code));
    // The next step's code, since the fixture may have been written within this one.
    assert.ok(await this.signsInWith(site, await oathtool(secret, 30)));
    const authenticator = Object.assign(new SoftPasskey(), loaded(passkey), { id: Buffer.from(passkey.id, 'base64url') });
    const browser = site.browser();
    const page = await browser.open(site.at('/account'));
    await site.postForm(browser, page, '/login/passkey', authenticator.get(page, ON_PUBLIC_URL));
    assert.ok(await site.isSignedIn(browser));
  },
};

async function accountSeen(site, token, service) {
  const { isError, content } = await (await site.call(token, 'look', {}, { service })).result();
  assert.ok(!isError, content[0].text);
  return content[0].text;
}

const secret = {
  claim: "gives a user's stored secret to the upstream",

  async write({ server }) {
    const value = `key-${randomUUID()}`;
    await server.admin(['secret', 'set', 'key', '--user', 'bob', '--service', 'keyed'], { input: value });
    return { value, token: await server.token('bob', 'keyed') };
  },

  async check(site, { value, token }, { upstream }) {
    upstream.accessTokens.set(value, { account: 'the holder of the key' });
    assert.equal(await accountSeen(site, token, 'keyed'), 'the holder of the key');
  },
};

const upstreamLogin = {
  claim: "refreshes a user's login at the upstream, as the client that it registered there",

  async write(site, { upstream, upstreamAddress }) {
    upstream.account = 'bob at the upstream';
    const browser = await site.signedIn('bob');
    const { location } = await pressConnect(browser, site.server, 'linked');
    const approval = await site.browser().send(upstreamAddress + location.pathname + location.search);
    assert.match((await browser.open(site.at(approval.location))).text, /Connected/);
    const token = await site.server.token('bob', 'linked');
    return { token, clients: [...upstream.clients], refreshTokens: [...upstream.refreshTokens] };
  },

  async check(site, { token, clients, refreshTokens }, { upstream }) {
    Object.assign(upstream, { clients: new Map(clients), refreshTokens: new Map(refreshTokens) });
    assert.equal(await accountSeen(site, token, 'linked'), 'bob at the upstream');
    assert.deepEqual([upstream.refreshes.length, upstream.at('/register').length], [1, 0]);
  },
};

const proving = async (key, path, claims) => ({ dpop: await proof(loaded(key), PUBLIC_URL + path, claims) });

const dpop = {
  claim: 'keeps tokens bound to their DPoP key',

  async write(site) {
    const key = await savedKey();
    const headers = await proving(key, '/token');
    return { key, grant: await site.consent(await site.register('Prover'), 'bob', { headers }) };
  },

  async check(site, { key, grant }) {
    const token = grant.access_token;
    assert.equal((await site.call(token, 'whoami')).status, 401);
    const headers = { authorization: `DPoP ${token}`, ...(await proving(key, '/notes/mcp', { ath: hashOf(token) })) };
    assert.equal((await site.result(token, 'whoami', {}, { headers })).user, 'bob');
    assertRefused(await site.refresh(grant, await proving(await savedKey(), '/token')), 400, 'invalid_grant');
    assert.equal(accepted(await site.refresh(grant, await proving(key, '/token'))).token_type, 'DPoP');
  },
};

const bundle = {
  claim: "lets a bundle's grant reach its member, and only through the bundle",

  write: async (site) => site.consent(await site.register('Bundled'), 'bob', { service: 'all' }),

  async check(site, grant) {
    for (const { access_token } of [grant, accepted(await site.refresh(grant))]) {
      assert.equal((await site.result(access_token, 'notes__whoami', {}, { service: 'all' })).user, 'bob');
      assert.equal((await site.call(access_token, 'whoami')).status, 401);
    }
  },
};

const addedScope = {
  claim: 'keeps a scope that the user added after a refusal',

  async write(site) {
    const grant = await site.consent(await site.register('Reader'), 'bob', { scope: 'notes:read' });
    assert.equal((await site.call(grant.access_token, 'notes_delete', { title: 'none' })).status, 403);
    const browser = await site.signedIn('bob');
    await site.postForm(browser, await browser.open(site.at('/account')), '/account/allow');
    return grant;
  },

  async check(site, grant) {
    assert.match((await site.result(grant.access_token, 'whoami')).scope, /notes:write/);
    assert.match(accepted(await site.refresh(grant)).scope, /notes:write/);
  },
};

const devices = {
  claim: 'knows a device that was allowed, and one that still waits',

  async write(site) {
    const client = await addClient(site.server, 'Terminal', '--public', '--device');
    const ask = async () => accepted(await site.post('/device_authorization', client, { scope: 'notes:read', resource: `${PUBLIC_URL}/notes/mcp` }));
    return { grant: await this.allow(site, client, await ask()), waiting: await ask() };
  },

  async allow(site, client, { user_code, device_code }) {
    const browser = await site.signedIn('bob');
    const page = await browser.submit(await browser.open(site.at('/device')), { user_code });
    await browser.submit(page, { decision: 'allow', scope: page.ticked });
    return { ...accepted(await site.post('/token', client, { grant_type: DEVICE_CODE, device_code })), client };
  },

  async check(site, { grant, waiting }) {
    const later = [accepted(await site.refresh(grant)), await this.allow(site, grant.client, waiting)];
    for (const tokens of [grant, ...later]) assert.equal(await site.holder(tokens), 'bob');
  },
};

const workload = {
  claim: "trusts a workload's issuer",

  async write(site) {
    const [key, file] = [await savedKey(), join(scratch(), 'keys.json')];
    writeFileSync(file, JSON.stringify({ keys: [key.jwk] }));
    const claims = { iss: 'https://ci.example', sub: 'repo:site' };
    const flags = ['--service', 'notes', '--workload-issuer', claims.iss, '--workload-subject', claims.sub];
    const { client_id } = await addClient(site.server, 'deploy', ...flags, '--jwks', file);
    return { key, claims, client_id, tokens: await this.present(site, { key, claims }) };
  },

  async present(site, { key, claims }) {
    return accepted(await site.post('/token', {}, { grant_type: JWT_BEARER, assertion: await assertion(loaded(key), claims) }));
  },

  async check(site, facts) {
    for (const { access_token } of [facts.tokens, await this.present(site, facts)]) {
      assert.equal((await site.result(access_token, 'whoami')).clientId, facts.client_id);
    }
  },
};

const singleSignOn = {
  claim: "leads a provider's subject to the same account, by an ID-JAG too",

  async write(site, { provider }) {
    const claims = { sub: randomUUID(), preferred_username: 'erin', groups: ['eng'] };
    await this.signIn(site, provider, claims);
    const client = await addClient(site.server, 'Assistant');
    return { claims, client, tokens: await this.present(site, provider, client, claims) };
  },

  async signIn(site, provider, claims) {
    const browser = site.browser();
    const { location } = await pressProviderButton(browser, await browser.open(site.at('/account')));
    return browser.open(site.at(provider.approve(location, { claims })));
  },

  async present(site, provider, client, claims) {
    const grant = { ...claims, iss: PROVIDER, client_id: client.client_id, resource: `${PUBLIC_URL}/notes/mcp` };
    const idJag = await assertion(provider.keys[0], grant, { typ: 'oauth-id-jag+jwt' });
    return accepted(await site.post('/token', client, { grant_type: JWT_BEARER, assertion: idJag }));
  },

  async check(site, { claims, client, tokens }, { provider }) {
    const renamed = { ...claims, preferred_username: 'somebody-new' };
    assert.equal(await site.holder(tokens), 'erin');
    assert.match((await this.signIn(site, provider, renamed)).text, /\berin\b/);
    assert.equal(await site.holder(await this.present(site, provider, client, renamed)), 'erin');
  },
};

const browserSession = {
  claim: 'keeps a browser signed in',

  write: async (site) => [...(await site.signedIn('bob')).cookies],

  async check(site, cookies) {
    assert.ok(await site.isSignedIn(Object.assign(site.browser(), { cookies: new Map(cookies) })));
  },
};

const links = {
  claim: 'honours an invitation and a reset link',
  endsAtRestore: true,

  async write({ server }) {
    await server.addUser('frank');
    const linkFrom = async (...words) => (await server.admin(['user', ...words])).match(/https:\S+/)[0];
    return { grace: await linkFrom('invite', 'grace'), frank: await linkFrom('reset', 'frank') };
  },

  async check(site, facts) {
    const password = 'chosen in a later version';
    for (const [user, link] of Object.entries(facts)) {
      const browser = site.browser();
      await browser.submit(await browser.open(site.at(link)), { password });
      assert.ok(await site.isSignedIn(await site.signedIn(user, password)), user);
    }
  },
};

export const FEATURES = {
  ...{ secondFactors, secret, upstreamLogin, dpop, bundle, addedScope },
  ...{ devices, workload, singleSignOn, browserSession, links },
};
