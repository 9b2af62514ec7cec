// What the consent page shows, what an answer grants, and when the user is not asked again.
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
import { callTool } from '../support/clients/notes.mjs';
import { assertRefused, gateStatus, post } from '../support/clients/oauth.mjs';
import { PASSWORD, startPostern } from '../support/postern.mjs';

const WEB_URI = 'https://app.example/callback';
const APP_URI = 'cursor://anysphere.cursor-mcp/oauth/callback';
const PUBLISHED = {
  client_id: 'https://publisher.example/client.json',
  client_name: 'Published app',
  redirect_uris: [WEB_URI],
};
const [READ, WRITE, ADMIN] = ['notes:read', 'notes:write', 'notes:admin'];

const alice = new Browser();
const bob = new Browser({ user: 'bob' });
let server;

before(async () => {
  server = await startPostern({
    users: { alice: { admin: true }, bob: {} },
    config: {
      cimd: { pinned: { [PUBLISHED.client_id]: PUBLISHED } },
      mcpServers: {
        notes: { builtin: 'notes', toolScopes: { '*_delete': ADMIN }, excludeTools: ['whoami'] },
        diary: { builtin: 'notes', allow: ['alice'] },
      },
    },
  });
  await Promise.all([alice.visit(server.url), bob.visit(server.url)]);
});
after(() => server.stop());

const urlFor = (client, parameters) => authorizationRequest(server, client, parameters).url;
const newClient = (...uris) => registerClient(server, { redirect_uris: uris });
const outcome = ({ location, asksPassword }) => {
  if (!location) return asksPassword ? 'sign-in' : 'asked';
  return location.searchParams.get('error') ?? (location.searchParams.has('code') && 'code');
};

/** A client that alice has already allowed `scope`, with its tokens. */
async function allowedBefore(scope, ...uris) {
  return obtainTokens(server, { browser: alice, client: await newClient(...uris), scope });
}

test('the page says who asks, how far that is verified, and where access goes', async () => {
  const textFor = async (client, uri) => (await alice.open(urlFor(client, uri))).text;
  const own = await newClient(WEB_URI, REDIRECT_URI, APP_URI);
  const web = await textFor(own);
  assert.match(web, /Allow Test client to use notes\?.*Unverified.*goes to app\.example/);
  assert.ok(web.includes(server.urls[0]));
  assert.doesNotMatch(web, /Warning/);
  assert.match(await textFor(own, { redirect_uri: REDIRECT_URI }), /127\.0\.0\.1 Warning/);
  assert.match(await textFor(own, { redirect_uri: APP_URI }), /cursor:\/\/ Warning/);
  assert.match(await textFor(PUBLISHED), /Published by publisher\.example.*goes to app\.example/);

  const args = ['client', 'add', 'Ours', '--redirect-uri', WEB_URI, '--public', '--json'];
  const ours = await textFor(JSON.parse(await server.admin(args)), { redirect_uri: WEB_URI });
  assert.match(ours, /Allow Ours .*Added by an administrator/);
  assert.doesNotMatch(ours, /nverified/);
});

test('a client’s name stays short plain text, and look-alikes are pointed out', async () => {
  const pageFor = async (name) => {
    const links = { logo_uri: 'https://app.example/logo.png', client_uri: 'https://app.example/' };
    return alice.open(urlFor(await registerClient(server, { client_name: name, ...links })));
  };
  const markup = await pageFor('</bdi><script>"{{csrf}}"</script>');
  assert.ok(markup.text.includes('Allow </bdi><script>"{{csrf}}"</script> to use'));
  assert.doesNotMatch(markup.html, /<script|app\.example|imitate/);
  assert.match((await pageFor('\u0421laude')).text, /U\+0421, which can imitate/);
  assert.doesNotMatch((await pageFor('a\u202Eb\u200Bc')).html, /[\u202E\u200B]/);
  assert.match((await pageFor('x'.repeat(90))).text, /Allow x{48}… to use/);
  assert.match((await pageFor(undefined)).text, /Allow an unnamed app to use/);
});

test('every scope that the user may hold is offered, with the tools that it unlocks', async () => {
  const tokens = await allowedBefore(READ, REDIRECT_URI);
  assert.equal((await callTool(server, tokens, 'notes_read')).status, 200);
  const client = await newClient(REDIRECT_URI);
  const page = await alice.open(urlFor(client));
  assert.deepEqual([page.offered, page.ticked], [[READ, WRITE, ADMIN], [READ]]);
  assert.match(page.text, /notes:read .*notes_read .*notes:write .*notes_write .*:admin .*_delete/);
  assert.doesNotMatch(page.text, /whoami/);

  const limited = await bob.open(urlFor(client, { scope: `${WRITE} ${ADMIN}` }));
  assert.deepEqual([limited.offered, limited.ticked], [[READ, WRITE], [READ, WRITE]]);
  assert.match(limited.text, /also asked for notes:admin, which your account cannot give/);
  assert.doesNotMatch(limited.text, /notes_delete/);
});

test('the boxes decide the scope, within what the user may hold', async () => {
  const client = await newClient(REDIRECT_URI);
  for (const [browser, asked, ticked, granted] of [
    [alice, WRITE, [READ], READ],
    [alice, READ, [WRITE], `${READ} ${WRITE}`],
    [alice, READ, [ADMIN], `${READ} ${ADMIN}`],
    [bob, ADMIN, [READ, ADMIN, 'diary:write'], READ],
  ]) {
    const request = authorizationRequest(server, client, { scope: asked });
    const back = await browser.authorize(request.url, { scope: ticked });
    assert.equal((await requestTokens(server, redemption(client, request, back))).scope, granted);
  }
  const page = await bob.open(urlFor(client));
  for (const scope of [[], [ADMIN]]) {
    const again = await bob.submit(page, { decision: 'allow', scope });
    assert.equal(again.status, 400);
    assert.match(again.text, /Select at least one/);
  }
});

test('Deny always goes back to the client, and is audited', async () => {
  const client = await newClient(WEB_URI);
  const back = await alice.authorize(urlFor(client, { state: 's' }), { decision: 'deny' });
  assert.deepEqual(Object.fromEntries(back.searchParams), {
    error: 'access_denied',
    error_description: 'the user denied the request',
    state: 's',
    iss: server.url,
  });
  await alice.authorize(urlFor(client));
  const events = await server.sql(`SELECT event, user, service FROM audit
    WHERE client_id = '${client.client_id}' AND event LIKE 'consent.%' ORDER BY event`);
  assert.deepEqual(events, [
    { event: 'consent.denied', user: 'alice', service: 'notes' },
    { event: 'consent.granted', user: 'alice', service: 'notes' },
  ]);
});

test('a user who may not use the service gets no code, and may change account', async () => {
  const url = urlFor(await newClient(REDIRECT_URI), { resource: server.urls[1] });
  const browser = new Browser({ user: 'bob' });
  const page = await browser.visit(url);
  assert.equal(page.status, 403);
  assert.equal(page.links[0].searchParams.get('error'), 'access_denied');

  const { csrf } = (await browser.open(server.url)).hidden;
  const answer = { csrf, decision: 'allow', scope: 'diary:read' };
  assert.match((await browser.submit(await alice.open(url), answer)).text, /may not use diary/);

  browser.user = 'alice';
  assert.equal(outcome({ location: await browser.authorize(page.links[1]) }), 'code');
});

test('an answer counts only from the browser and account that were asked', async () => {
  const url = urlFor(await newClient(REDIRECT_URI));
  const answer = { decision: 'allow', scope: READ };
  const browser = new Browser();
  const page = await browser.visit(url);
  const [payload, mac] = page.hidden.pending.split('.');
  const altered = Buffer.from(payload, 'base64url').toString().replace(':9/', ':8/');
  const forged = `${Buffer.from(altered).toString('base64url')}.${mac}`;
  for (const [reply, status] of [
    [await alice.submit(page, answer), 403],
    [await bob.submit(page, answer), 403],
    [await browser.submit(page, { ...answer, csrf: undefined }), 403],
    [await browser.submit(page, answer, { origin: 'http://127.0.0.1:9' }), 403],
    [await browser.submit(page, { ...answer, decision: undefined }), 400],
    [await browser.submit(page, { ...answer, decision: ['deny', 'allow'] }), 400],
    [await browser.submit(page, { ...answer, pending: undefined }), 400],
    [await browser.submit(page, { ...answer, pending: forged }), 400],
  ]) {
    assert.deepEqual([reply.status, reply.location], [status, undefined]);
  }
  assert.equal(outcome(await new Browser().submit(page, answer)), 'sign-in');
  assert.equal(outcome(await browser.submit(page, answer)), 'code');

  browser.user = 'bob';
  await browser.visit(`${server.url}/login?next=/`);
  assert.equal((await browser.submit(page, answer)).status, 403);
});

test('a client that is disabled while the page is open gets no code', async () => {
  const client = await newClient(REDIRECT_URI);
  const page = await alice.open(urlFor(client));
  await server.sql(`UPDATE clients SET disabled = 1 WHERE client_id = '${client.client_id}'`);
  const reply = await alice.submit(page, { decision: 'allow', scope: READ });
  assert.deepEqual([reply.status, reply.location], [400, undefined]);
  assert.match(reply.text, /invalid_client/);
});

test('two logins opened together both work, and Allow sent twice acts once', async () => {
  const browser = new Browser();
  const tabs = [];
  for (const state of ['one', 'two']) {
    const client = await newClient(REDIRECT_URI);
    const request = authorizationRequest(server, client, { state });
    tabs.push({ client, request, state });
  }
  await Promise.all(tabs.map(async (tab) => (tab.page = await browser.open(tab.request.url))));
  for (const tab of tabs) {
    tab.page = await browser.submit(tab.page, { username: 'alice', password: PASSWORD });
  }
  for (const { client, request, state, page } of tabs) {
    const click = () => browser.submit(page, { decision: 'allow', scope: READ });
    const [first, second] = await Promise.all([click(), click()]);
    assert.deepEqual([first.status, first.location.searchParams.get('state')], [303, state]);
    assert.equal(second.location.href, first.location.href);

    const fields = redemption(client, request, first.location);
    const tokens = await requestTokens(server, fields);
    assertRefused(await post(server, '/token', fields), 400, 'invalid_grant');
    assert.equal(await gateStatus(server, tokens.access_token), 200);
    const late = await click();
    assert.deepEqual([late.status, late.location], [200, undefined]);
    assert.match(late.text, /You have allowed Test client to use notes/);
    const granted = `client_id = '${client.client_id}' AND event = 'consent.granted'`;
    assert.equal((await server.sql(`SELECT 1 FROM audit WHERE ${granted}`)).length, 1);
  }
});

test('consent is remembered for one https address, user, client, service and scope', async () => {
  const { client } = await allowedBefore(WRITE, WEB_URI, `${WEB_URI}/other`);
  const ask = async (parameters, browser = alice, who = client) =>
    outcome(await browser.open(urlFor(who, parameters)));
  assert.equal(await ask({ scope: WRITE }), 'code');
  assert.equal(await ask({ scope: WRITE, prompt: 'none' }), 'code');
  assert.equal((await obtainTokens(server, { browser: alice, client, scope: READ })).scope, READ);

  assert.equal(await ask({ prompt: 'consent' }), 'asked');
  assert.equal(await ask({ scope: ADMIN }), 'asked');
  assert.equal(await ask({ redirect_uri: `${WEB_URI}/other` }), 'asked');
  assert.equal(await ask({ resource: server.urls[1] }), 'asked');
  assert.equal(await ask({}, bob), 'asked');
  assert.equal(await ask({}, alice, await newClient(WEB_URI)), 'asked');
  assert.equal(await ask({}, new Browser()), 'sign-in');

  await server.sql(`DELETE FROM grants WHERE client_id = '${client.client_id}'`);
  assert.equal(await ask({}), 'asked');
});

test('consent is never remembered for an address that any local program can take', async () => {
  for (const uri of [REDIRECT_URI, 'https://localhost:9/callback', APP_URI]) {
    const { client } = await allowedBefore(READ, uri);
    assert.equal(outcome(await alice.open(urlFor(client))), 'asked');
  }
  const { client } = await allowedBefore(READ, REDIRECT_URI);
  assert.equal(outcome(await alice.open(urlFor(client, { prompt: 'none' }))), 'consent_required');
});

test('a step-up shows what is new', async () => {
  const { client } = await allowedBefore(READ, WEB_URI);
  const { text } = await alice.open(urlFor(client, { scope: WRITE }));
  assert.match(text, /notes:read Allowed before .*notes:write New .*notes:admin Not requested/);
});

test('after a refused call the page is shown, with its reason and its scope ticked', async () => {
  const tokens = await allowedBefore(READ, WEB_URI);
  const url = urlFor(tokens.client, { scope: READ });
  assert.equal((await callTool(server, tokens, 'notes_write')).status, 403);
  const page = await alice.open(url);
  assert.deepEqual(page.ticked, [READ, WRITE]);
  assert.match(page.text, /just refused notes_write, which needs notes:write/);
  assert.deepEqual((await bob.open(url)).ticked, [READ]);

  await server.sql('UPDATE refusal_record SET at = at - 600');
  assert.equal(outcome(await alice.open(url)), 'code');

  assert.equal((await callTool(server, tokens, 'notes_write')).status, 403);
  const wider = await obtainTokens(server, { browser: alice, client: tokens.client, scope: READ });
  assert.equal((await callTool(server, wider, 'notes_write')).status, 200);
  assert.equal(outcome(await alice.open(url)), 'code');

  assert.equal((await callTool(server, wider, 'notes_delete')).status, 403);
  assert.deepEqual((await alice.open(url)).ticked, [READ, WRITE, ADMIN]);
});

test('prompt=login and max_age ask for the password again, and cannot be skipped', async () => {
  const { client } = await allowedBefore(READ, WEB_URI);
  await server.sql('UPDATE browser_session_record SET signed_in_at_ms = signed_in_at_ms - 600000');
  for (const maxAge of ['3600', '9223372036854775807']) {
    assert.equal(outcome(await alice.open(urlFor(client, { max_age: maxAge }))), 'code');
  }
  for (const parameters of [{ max_age: '300' }, { max_age: '0' }, { prompt: 'login' }]) {
    const form = await alice.open(urlFor(client, parameters));
    assert.equal(outcome(form), 'sign-in');
    const next = new URL(form.hidden.next, server.url);
    assert.equal(outcome(await alice.open(next)), 'sign-in');
    const other = await alice.open(urlFor(client, { prompt: 'consent' }));
    const answer = { pending: next.searchParams.get('pending'), decision: 'allow', scope: READ };
    assert.equal(outcome(await alice.submit(other, answer)), 'sign-in');
    const account = { username: 'alice', password: PASSWORD };
    assert.equal(outcome(await alice.submit(form, account)), 'code');
  }
});
