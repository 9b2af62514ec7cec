// A bundle gives what its members would, and no more.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { keyed, echoKey, setKey } from '../connections/site.mjs';
import { signIn } from '../support/clients/console.mjs';
import { Browser, authorizationRequest, obtainTokens, registerClient } from '../support/clients/login.mjs';
import { connect, HANDSHAKE, McpClient, PER_REQUEST } from '../support/clients/mcp.mjs';
import { accepted, addClient, gateStatus, post, refresh } from '../support/clients/oauth.mjs';
import { check } from '../support/configuration.mjs';
import { startPostern } from '../support/postern.mjs';
import { tool } from '../support/servers/scripted.mjs';
import { chooser } from '../support/workload.mjs';
import { errorOf, hear, siteFor, toolNames } from './site.mjs';

const NOTES = { builtin: 'notes' };
const scopesOf = ({ scope }) => scope.split(' ');

/** "ran", "step-up" or "refused". */
async function outcome(client, method, params) {
  const reply = await client.request(method, params);
  const { result } = (await reply.answer()) ?? {};
  if (reply.status === 403) return 'step-up';
  return result ? 'ran' : 'refused';
}

test('for random users, scopes and policies, a bundle lists and runs exactly what its members do', async (t) => {
  const choose = chooser(16);
  const some = (list) => list.filter(() => choose(2));
  const maybe = (value) => (choose(3) ? undefined : value);
  const site = siteFor(t);
  const members = ['one', 'two', 'three'];
  const tools = [tool('look', { readOnlyHint: true }), tool('work'), tool('drop'), tool('drop.all')];
  for (const name of members) {
    const backend = await site.member(name, PER_REQUEST, 'http', { tools, prompts: ['greet'], resources: [`${name}://it`] });
    backend.handlers['tools/call'] = (call) => call.replyText('ran');
    site.services[name].toolScopes = { nothing: `${name}:admin` };
  }
  await site.start({ users: { alice: { admin: true }, bob: {} } });
  await site.server.admin(['user', 'groups', 'bob', '--join', 'staff']);
  const holders = [];
  for (const user of ['alice', 'bob', 'alice', 'bob']) {
    const scopes = members.map((name) => some(['read', 'write', 'admin']).map((word) => `${name}:${word}`));
    scopes[0].push('one:read');
    const own = await Promise.all(members.map((name, i) => scopes[i].length && site.server.token(user, name, scopes[i].join(' '))));
    holders.push({ own, token: await site.server.token(user, 'all', scopes.flat().join(' ')) });
  }

  const seen = new Set();
  const people = () => choose([['*'], ['*'], ['@staff'], ['alice'], undefined]);
  for (let round = 0; round < 6; round++) {
    for (const name of members) {
      Object.assign(site.services[name], {
        allow: people(),
        toolScopes: { [choose(['drop*', 'look', 'nothing'])]: `${name}:admin` },
        scopeAllow: maybe({ [`${name}:${choose(['read', 'write', 'admin'])}`]: people() ?? [] }),
        excludeTools: maybe([choose(['work', '*.all', 'l*'])]),
        includeTools: maybe(['look', 'drop*']),
        requireDpop: choose(8) === 0,
      });
    }
    await site.reload();
    for (const { own, token } of holders) {
      const bundle = new McpClient(site.url('all'), { token, version: PER_REQUEST });
      const listOf = async (client) => (await (await client.request('tools/list')).answer()).result?.tools.map(({ name }) => name) ?? [];
      const listed = await listOf(bundle);
      for (const [i, name] of members.entries()) {
        const direct = new McpClient(site.url(name), { token: own[i] || 'none', version: PER_REQUEST });
        const context = `round ${round}: ${JSON.stringify(site.services[name])}`;
        const bundled = listed.filter((each) => each.startsWith(`${name}__`));
        const directly = await listOf(direct);
        assert.deepEqual(bundled.map((each) => each.replace(/^\w+?__/, '').replace(/_all_\w{8}$/, '.all')), directly.sort(), context);
        const calls = ['look', 'work', 'drop', 'drop.all', 'DROP'].map((each) => ['tools/call', { name: each }]);
        for (const [method, params] of [...calls, ['prompts/get', { name: 'greet' }], ['resources/read', { uri: `${name}://it` }]]) {
          const shown = params.name === 'drop.all' ? bundled.find((each) => each.includes('_all_')) : undefined;
          const renamed = params.name ? { name: shown ?? `${name}__${params.name}` } : params;
          const [expected, actual] = [await outcome(direct, method, params), await outcome(bundle, method, renamed)];
          seen.add(expected);
          assert.equal(actual === 'ran', expected === 'ran', `${method} ${JSON.stringify(params)}, ${context}`);
          if (expected === 'step-up') assert.equal(actual, expected, context);
        }
      }
    }
  }
  assert.equal(seen.size, 3);
});

test("a token for a bundle opens no member's own URL, nor the reverse, and an unheld member is never asked", async (t) => {
  const site = siteFor(t);
  await site.member('held', HANDSHAKE, 'stdio');
  const other = await site.member('other', HANDSHAKE, 'stdio', { settings: { env: { WHO: '${user}' } } });
  await site.start({ bundle: { excludeTools: ['held__work'] } });
  const client = await site.open({ scope: 'held:write' });
  assert.equal(await gateStatus(site.server, client.token, site.url('held')), 401);
  assert.equal(await gateStatus(site.server, await site.server.token('alice', 'held'), site.url('all')), 401);

  assert.deepEqual(await toolNames(client), ['held__echo', 'held__look']);
  for (const name of ['held__work', 'held__WORK']) {
    assert.equal((await errorOf(client, 'tools/call', { name })).message, `Unknown tool: ${name}`);
  }
  const reply = await client.call('other__look');
  assert.equal(reply.status, 403);
  assert.match(reply.headers['www-authenticate'], /scope="held:read held:write other:read"/);
  assert.deepEqual(other.peers, []);
});

test('one login covers the members; each can be stepped up, added later, or taken back', async (t) => {
  const site = siteFor(t);
  const files = await site.member('files', HANDSHAKE, 'stdio');
  await site.member('wiki', HANDSHAKE, 'stdio');
  await site.start();
  const { server } = site;
  const browser = await signIn(server, 'alice');
  const registration = await registerClient(server);
  const login = (scope) => obtainTokens(server, { browser, client: registration, resource: site.url('all'), scope });
  const consent = (scope) => browser.open(authorizationRequest(server, registration, { resource: site.url('all'), scope }).url);
  const page = await consent();
  assert.deepEqual(page.offered, ['files:read', 'files:write', 'wiki:read', 'wiki:write']);
  assert.deepEqual(page.ticked, ['files:read', 'wiki:read']);

  const tokens = await login('files:read');
  assert.deepEqual(scopesOf(tokens), ['files:read']);
  const client = await site.open({ token: tokens.access_token });
  const stream = await site.follow(client);
  assert.equal((await client.call('files__echo')).status, 403);
  assert.deepEqual(scopesOf(await login('files:write')), ['files:read', 'files:write']);
  await server.sql('DELETE FROM grants WHERE id > 1');
  assert.doesNotMatch((await browser.get('/')).text, /which now also has/, 'the user has declined wiki');

  for (const name of ['later', 'unwanted']) await site.member(name, HANDSHAKE, 'stdio');
  await site.reload();
  const home = await browser.get('/');
  assert.match(home.text, /uses all, which now also has later.*uses all, which now also has unwanted/);
  const offer = { ...home.hidden, missing: 'later:read' };
  assert.equal((await browser.post('/account/allow', { ...offer, missing: 'later:write' })).status, 404);
  assert.equal((await browser.post('/account/allow', { ...offer, missing: 'wiki:read' })).status, 404);
  assert.match((await browser.post('/account/allow', offer)).text, /needs no new login/);
  const rest = await browser.post('/account/allow', { ...offer, missing: 'unwanted:read', decline: '1' });
  assert.doesNotMatch(rest.text, /which now also has/);
  await hear(stream, 'tools/list_changed');
  assert.ok((await toolNames(client)).includes('later__look'));
  assert.deepEqual(scopesOf(accepted(await refresh(server, tokens, { scope: 'files:read' }))), ['files:read', 'later:read']);

  const open = client.call('files__look');
  const { peer } = await files.call('look');
  const again = await consent('files:read later:read');
  await browser.submit(again, { decision: 'allow', scope: ['later:read'] });
  assert.equal((await (await open).answer()).error.code, -32800);
  await peer.closed;
  assert.deepEqual(await toolNames(client), ['later__echo', 'later__look', 'later__work']);
  stream.close();
});

test('missing connections follow the consent on one page, and an unconnected member hides no other', async (t) => {
  const site = siteFor(t);
  for (const name of ['one', 'two', 'declined']) echoKey(await site.member(name, HANDSHAKE, 'http', { settings: keyed('http') }));
  await site.member('open', HANDSHAKE, 'http');
  await site.start();
  const browser = new Browser();
  const { url } = authorizationRequest(site.server, await registerClient(site.server), { resource: site.url('all') });
  const page = await browser.submit(await browser.visit(url), { decision: 'allow', scope: ['one:read', 'two:read', 'open:read'] });
  assert.deepEqual(page.html.match(/(?<=action="\/connect\/)\w+/g), ['one', 'two']);

  const client = await site.open({ scope: 'one:write open:read' });
  const stream = await site.follow(client);
  assert.deepEqual(await toolNames(client), ['one__connect', 'open__echo', 'open__look', 'open__work']);
  assert.match((await (await client.call('one__connect')).result()).content[0].text, /\/connect\/one /);
  const key = await setKey(site.server, 'alice', 'one');
  await hear(stream, 'tools/list_changed');
  assert.equal((await (await client.call('one__echo')).result()).content[0].text, key);
  stream.close();
});

test('--bundle serves every service at /mcp, to machine clients and personal tokens too', async (t) => {
  const config = { mcpServers: { notes: NOTES, more: NOTES, off: { ...NOTES, disabled: true } } };
  const server = await startPostern({ config, args: ['--bundle'] });
  t.after(() => server.stop());
  const url = `${server.url}/mcp`;
  assert.ok(server.urls.includes(url));
  const metadata = await (await fetch(`${server.url}/.well-known/oauth-protected-resource/mcp`)).json();
  assert.deepEqual(metadata.scopes_supported, ['notes:read', 'more:read']);
  const whoami = async (token, member) => JSON.stringify(await (await (await connect(url, { token })).call(`${member}__whoami`)).result());

  const machine = await addClient(server, 'robot', '--service', 'all', '--scope', 'more:write');
  const issued = accepted(await post(server, '/token', { grant_type: 'client_credentials', ...machine }));
  assert.equal(issued.scope, 'more:read more:write');
  assert.match(await whoami(issued.access_token, 'more'), /more:write/);
  const token = await server.admin(['token', 'create', '--user', 'alice', '--service', 'all']);
  assert.doesNotMatch(await whoami(token, 'notes'), /more:/);
  assert.match(await whoami(token, 'more'), /alice/);

  const alice = await signIn(server, 'alice');
  assert.equal((await alice.post('/account/token', { service: 'all', days: 7 })).status, 400);
  await alice.post('/account/token', { service: 'all', days: 7, label: 'one', scope: 'more:write' });
  assert.deepEqual(await server.sql("SELECT scope FROM grants WHERE label = 'one'"), [{ scope: 'more:read more:write' }]);
});

test('a faulty bundle is a configuration error that names the cause', async () => {
  const many = (count, name) => Object.fromEntries(Array.from({ length: count }, (_, i) => [`${name}${i}`, NOTES]));
  const resources = { api: { url: 'https://api.example.com/mcp' } };
  const faults = [
    [{ all: { bundle: ['notes', 'nots'] } }, /postern.json:1:\d+: the bundle "all" cannot have "nots": there is no such service/],
    [{ all: { bundle: ['api'] } }, /cannot have "api": it is hosted elsewhere/],
    [{ all: { bundle: ['inner'] }, inner: { bundle: '*' } }, /cannot have "inner": it is a bundle itself/],
    [{ all: { bundle: ['all'] } }, /cannot have "all": it is a bundle itself/],
    [{ all: { bundle: [] } }, /one or more services' names/],
    [{ all: { bundle: ['*', 'notes'] } }, /"\*" alone/],
    [{ all: { bundle: '*', command: 'cat' } }, /a bundle has no "command"/],
    [{ all: { bundle: '*', toolScopes: {} } }, /a bundle has no "toolScopes"; that belongs in a member's own entry/],
    [{ all: { bundel: '*' } }, /did you mean "bundle"/],
    [{ ...many(64, 's'), all: { bundle: '*' } }, /has 65 members with 130 scopes; a bundle has at most 64 members/],
    [{ ...many(30, 'n'.repeat(60)), all: { bundle: '*' } }, /give its members shorter names/],
  ];
  for (const [entries, message] of faults) {
    const { status, stderr } = await check({ mcpServers: { notes: NOTES, ...entries }, resources });
    assert.equal(status, 2, stderr);
    assert.match(stderr, message);
  }
  const mcpServers = { 'my notes': NOTES, off: { disabled: true }, ...many(63, 's'), all: { bundle: '*' }, few: { bundle: ['off', 'my notes'] } };
  const { status, stdout, stderr } = await check({ mcpServers, resources });
  assert.equal(status, 0, stderr);
  assert.match(stdout, /few: .*\n {2}bundle of: my-notes\n/);
});

test("a bundle's excludeTools holds for a name that is shortened, and on the consent page", async (t) => {
  const site = siteFor(t);
  await site.member('files', HANDSHAKE, 'stdio', { tools: [tool('drop.all'), tool('keep')] });
  await site.start({ bundle: { excludeTools: ['files__drop.*'] } });
  const client = await site.open();
  assert.equal((await errorOf(client, 'tools/call', { name: 'files__drop.all' })).message, 'Unknown tool: files__drop.all');
  assert.deepEqual(await toolNames(client), ['files__keep']);
  const { url } = authorizationRequest(site.server, await registerClient(site.server), { resource: site.url('all') });
  const { html } = await new Browser().visit(url);
  assert.match(html, /<li>keep<\/li>/);
  assert.doesNotMatch(html, /drop\.all/);
});

test('postern stdio serves a bundle with its members', async (t) => {
  const server = await startPostern({ config: { mcpServers: { notes: NOTES, apart: NOTES, some: { bundle: ['notes'] } } } });
  t.after(() => server.stop());
  const clientInfo = { name: 'test', version: '1' };
  const requests = [
    { method: 'initialize', params: { protocolVersion: HANDSHAKE, capabilities: {}, clientInfo } },
    { method: 'tools/list' },
    { method: 'tools/call', params: { name: 'notes__whoami' } },
  ];
  const input = requests.map((request, id) => `${JSON.stringify({ jsonrpc: '2.0', id, ...request })}\n`).join('');
  const output = await server.admin(['stdio', 'some', '--user', 'alice', '--config', server.configFile], { input });
  const answers = output.trim().split('\n').map((line) => JSON.parse(line));
  const resultOf = (wanted) => answers.find(({ id }) => id === wanted).result;
  assert.deepEqual([...new Set(resultOf(1).tools.map(({ name }) => name.split('__')[0]))], ['notes']);
  assert.match(JSON.stringify(resultOf(2)), /alice/);
});
