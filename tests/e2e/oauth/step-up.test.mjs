// How a client that cannot ask for more scope still gets it: by a ticked box, or by a button.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { after, before, describe, test } from 'node:test';

import { auditLines, signIn } from '../support/clients/console.mjs';
import {
  REDIRECT_URI,
  authorizationRequest,
  obtainTokens,
  registerClient,
} from '../support/clients/login.mjs';
import { callTool, writeStatus } from '../support/clients/notes.mjs';
import { accepted, discover, post, refresh } from '../support/clients/oauth.mjs';
import { Postern, startPostern } from '../support/postern.mjs';

const [READ, WRITE, ADMIN] = ['notes:read', 'notes:write', 'notes:admin'];
const notes = { builtin: 'notes', toolScopes: { '*_delete': ADMIN } };
const config = { mcpServers: { notes, diary: { builtin: 'notes' } } };
let server, alice, bob;

before(async () => {
  server = await startPostern({ users: { alice: { admin: true }, bob: {} }, config });
  [alice, bob] = await Promise.all([signIn(server, 'alice'), signIn(server, 'bob')]);
});
after(() => server.stop());

async function reconfigure(changed) {
  const from = server.stderr.length;
  server.writeConfig(changed);
  process.kill(server.pid, 'SIGHUP');
  await server.waitFor('stderr', /reloaded/, from);
}

/** The consent page of a newly registered client. */
async function firstConsent(metadata, parameters, browser = alice) {
  const client = await registerClient(server, metadata);
  return browser.open(authorizationRequest(server, client, parameters).url);
}

/** A new app's read-only tokens, with its `metadata`, just after its write was refused. */
async function refusedApp(browser = alice, uri = REDIRECT_URI) {
  const metadata = { client_name: randomUUID(), redirect_uris: [uri] };
  const client = await registerClient(server, metadata);
  const tokens = await obtainTokens(server, { browser, client, scope: READ });
  assert.equal(await writeStatus(server, tokens), 403);
  return { ...tokens, metadata };
}

/** The fields of each button that the page offers for the app, newest first. */
async function offers({ metadata }, browser = alice, path = '/account') {
  const forms = (await browser.get(path)).html.split('action="/account/allow"').slice(1);
  return forms
    .map((form) => form.slice(0, form.indexOf('</form>')))
    .filter((form) => form.includes(metadata.client_name))
    .map((form) => [...form.matchAll(/name="(\w+)" value="([^"]*)"/g)])
    .map((fields) => Object.fromEntries(fields.map(([, name, value]) => [name, value])));
}

describe('the hint on the consent page', () => {
  test('follows a new registration with the same name and address, and no other', async () => {
    const { metadata } = await refusedApp();
    const page = await firstConsent({ ...metadata, redirect_uris: ['http://127.0.0.1:7/callback'] });
    assert.deepEqual(page.ticked, [READ, WRITE]);
    assert.match(page.text, /An app with this name and address was just refused notes_write/);
    assert.doesNotMatch(page.text, /Allowed before/);

    for (const other of [
      { client_name: 'Another' },
      { client_name: undefined },
      { redirect_uris: ['http://127.0.0.1:9/other'] },
      { redirect_uris: ['https://app.example/callback'] },
    ]) {
      assert.deepEqual((await firstConsent({ ...metadata, ...other })).ticked, [READ]);
    }
    assert.deepEqual((await firstConsent(metadata, {}, bob)).ticked, [READ]);
    const elsewhere = await firstConsent(metadata, { resource: server.urls[1] });
    assert.deepEqual(elsewhere.ticked, ['diary:read']);
  });

  test('outlives the old registration, and never stands in for consent', async () => {
    const { metadata, client } = await refusedApp(alice, 'https://app.example/callback');
    assert.deepEqual((await firstConsent(metadata)).ticked, [READ, WRITE]);
    await server.sql(`DELETE FROM clients WHERE client_id = '${client.client_id}'`);
    assert.deepEqual((await firstConsent(metadata)).ticked, [READ, WRITE]);
  });

  test('ends with any answer, which leaves the refused grant as it was', async () => {
    for (const answer of [
      { decision: 'allow', scope: WRITE },
      { decision: 'allow', scope: READ },
      { decision: 'deny' },
    ]) {
      const app = await refusedApp();
      await alice.submit(await firstConsent(app.metadata), answer);
      assert.deepEqual((await firstConsent(app.metadata)).ticked, [READ]);
      assert.deepEqual(await offers(app), []);
      assert.equal(await writeStatus(server, app), 403);
    }
  });
});

describe('the button', () => {
  test('is at the address that the 403 gives, if there is a user to ask', async () => {
    const reply = await callTool(server, await refusedApp(), 'notes_write');
    const { error_description: description } = await reply.json();
    assert.ok(description.endsWith(` ${server.url}/account`), description);
    assert.ok(reply.headers.get('www-authenticate').endsWith(`error_description="${description}"`));

    const personal = { access_token: await server.token('alice', 'notes', READ) };
    const refusal = await (await callTool(server, personal, 'notes_write')).json();
    assert.equal(refusal.error_description, `the access token lacks ${WRITE}`);
  });

  test('widens one grant, its present token and its refreshes, once', async () => {
    const app = await refusedApp();
    const { client } = app;
    const [fields] = await offers(app);
    assert.deepEqual(await offers(app, alice, '/'), [fields]);
    assert.deepEqual(await offers(app, bob), []);
    const send = () => alice.post('/account/allow', fields);
    for (const page of [...(await Promise.all([send(), send()])), await send()]) {
      assert.match(page.text, /needs no new login.*notes:read notes:write/);
    }
    const audited = `event = 'grant.widened' AND client_id = '${client.client_id}'`;
    assert.deepEqual(await auditLines(server, audited), [
      `grant.widened grant ${fields.refused_grant}: ${WRITE}, by alice`,
    ]);
    assert.deepEqual(await offers(app), []);
    assert.equal(await writeStatus(server, app), 200);

    let tokens = app;
    for (const scope of [undefined, READ]) {
      tokens = { ...accepted(await refresh(server, tokens, { scope })), client };
      assert.equal(tokens.scope, `${READ} ${WRITE}`);
      assert.equal(await writeStatus(server, tokens), 200);
    }
    assert.equal((await callTool(server, tokens, 'notes_delete')).status, 403);
  });

  test('allows what it showed and no more, to that grant and no other', async () => {
    const app = await refusedApp();
    const [fields] = await offers(app);
    const sibling = await obtainTokens(server, { browser: bob, client: app.client });
    const url = authorizationRequest(server, app.client).url;
    await server.sql('UPDATE refusal_record SET at = at - 600');
    assert.deepEqual((await alice.open(url)).ticked, [READ]);
    const second = await obtainTokens(server, { browser: alice, client: app.client });

    for (const [browser, changed, status] of [
      [alice, { missing: ADMIN }, 404],
      [alice, { missing: `${WRITE} ${ADMIN}` }, 404],
      [alice, { missing: undefined }, 403],
      [alice, { missing: 'diary:write', refused_service: 'diary' }, 404],
      [alice, { refused_grant: Number(fields.refused_grant) + 2 }, 404],
      [alice, { csrf: bob.csrf }, 403],
      [bob, { csrf: bob.csrf }, 404],
    ]) {
      assert.equal((await browser.post('/account/allow', { ...fields, ...changed })).status, status);
    }
    assert.equal(await writeStatus(server, app), 403);

    assert.equal((await callTool(server, app, 'notes_delete')).status, 403);
    assert.equal((await alice.post('/account/allow', fields)).status, 200);
    assert.deepEqual((await offers(app)).map(({ missing }) => missing), [ADMIN]);
    const statuses = [app, second, sibling].map((tokens) => writeStatus(server, tokens));
    assert.deepEqual(await Promise.all(statuses), [200, 403, 403]);
  });

  test('is gone once the policy, the client or the grant no longer permits it', async (t) => {
    const app = await refusedApp(bob);
    const [fields] = await offers(app, bob);
    const assertGone = async (status) => {
      assert.deepEqual(await offers(app, bob), []);
      assert.equal((await bob.post('/account/allow', fields)).status, status);
    };
    t.after(() => reconfigure(config));
    await reconfigure({ mcpServers: { notes: { ...notes, scopeAllow: { [WRITE]: ['alice'] } } } });
    await assertGone(403);
    await reconfigure(config);

    const ofClient = `WHERE client_id = '${app.client.client_id}'`;
    await server.sql(`UPDATE clients SET disabled = 1 ${ofClient}`);
    await assertGone(404);
    await server.sql(`UPDATE clients SET disabled = 0 ${ofClient}`);
    assert.equal(await writeStatus(server, app), 403);
    accepted(await post(server, '/revoke', { client_id: app.client.client_id, token: app.refresh_token }));
    await assertGone(404);
  });
});

describe('the first consent', () => {
  test('has write ticked, with the reason, for a client known not to ask later', async () => {
    for (const name of ['Codex', 'OpenCode', 'MCP Inspector']) {
      const page = await firstConsent({ client_name: name }, { scope: READ });
      assert.deepEqual(page.ticked, [READ, WRITE], name);
      assert.match(page.text, /cannot ask for it later/);
    }
    assert.deepEqual((await firstConsent({ client_name: 'Codex fan' })).ticked, [READ]);
  });

  test('of such a client decides what its later ones suggest', async () => {
    for (const scope of [[READ], [READ, WRITE]]) {
      const client = await registerClient(server, { client_name: 'Codex' });
      await obtainTokens(server, { browser: alice, client });
      const ofClient = `WHERE client_id = '${client.client_id}'`;
      const { url } = authorizationRequest(server, client);
      await alice.authorize(url, { scope });
      assert.deepEqual(await server.sql(`SELECT scope FROM grants ${ofClient}`), [
        { scope: scope.join(' ') },
      ]);
      assert.deepEqual((await alice.open(url)).ticked, scope);
    }
  });

  test('is read-first for a client that asks for every scope of the server', async (t) => {
    const everything = async () => ({ scope: (await discover(server)).scopes_supported.join(' ') });
    const page = await firstConsent({}, await everything());
    assert.deepEqual(page.ticked, [READ]);
    assert.match(page.text, /asked for everything/);
    assert.doesNotMatch(page.text, /Not requested/);

    t.after(() => reconfigure(config));
    await reconfigure({ mcpServers: { notes } });
    assert.deepEqual((await firstConsent({}, await everything())).ticked, [READ, WRITE, ADMIN]);
    const gemini = await firstConsent({ client_name: 'Gemini CLI MCP Client' }, await everything());
    assert.ok(gemini.ticked.includes(READ) && !gemini.ticked.includes(ADMIN));
  });

  test('follows the top level’s allow and initialScopes where a service has none', async (t) => {
    t.after(() => reconfigure(config));
    const diary = { builtin: 'notes', allow: ['bob'], initialScopes: ['diary:read'] };
    await reconfigure({ mcpServers: { notes, diary }, allow: ['alice'], initialScopes: ['read', 'write'] });
    assert.match((await fetch(server.urls[0])).headers.get('www-authenticate'), /scope="notes:read notes:write"/);
    assert.deepEqual((await firstConsent()).ticked, [READ, WRITE]);
    assert.equal((await firstConsent({}, {}, bob)).status, 403);
    const resource = server.urls[1];
    assert.deepEqual((await firstConsent({}, { resource }, bob)).ticked, ['diary:read']);
    assert.equal((await firstConsent({}, { resource })).status, 403);

    await reconfigure({ allow: [] });
    assert.equal((await firstConsent({}, { resource: undefined })).status, 403);
  });
});

test('a wrong default is an error that says what is right', async () => {
  for (const [wrong, message] of [
    [{ initialScopes: [WRITE] }, /:1:\d+: at the top level, "initialScopes" is \["read"\] or/],
    [{ initialScopes: [] }, /"initialScopes" is/],
    [{ allow: ['a b'] }, /not a user, an @group/],
    [{ allow: null }, /"allow"/],
  ]) {
    const postern = new Postern({ config: wrong });
    const { status, stderr } = await postern.command(['check', '--config', postern.configFile]);
    assert.notEqual(status, 0);
    assert.match(stderr, message);
  }
});
