// What a valid token may do: the scope of each method and tool, step-up, and the tool policy.
import assert from 'node:assert/strict';
import { after, before, test } from 'node:test';

import { authorizationRequest, Browser, obtainTokens } from '../support/clients/login.mjs';
import { connect, ERAS, McpClient } from '../support/clients/mcp.mjs';
import { startPostern } from '../support/postern.mjs';
import { proves } from '../support/proves.mjs';
import { startScripted, textResult, tool } from '../support/servers/scripted.mjs';

const BATCHING = '2025-03-26';
let server, backend, url, reader, writer, bob;

before(async () => {
  backend = await startScripted({
    tools: [
      tool('look', { readOnlyHint: true }),
      tool('change'),
      { name: 'unmarked', inputSchema: { type: 'object' } },
      tool('truthy', { readOnlyHint: 'true' }),
      tool('move_secret', { readOnlyHint: true }),
      tool('erase'),
    ],
  });
  const policy = {
    toolScopes: { 'move_*': 'files:admin', '*_secret': 'files:secrets' },
    scopeAllow: { 'files:secrets': ['alice', 'bob'] },
    excludeTools: ['erase'],
  };
  server = await startPostern({
    users: { alice: { admin: true }, bob: {} },
    config: {
      mcpServers: {
        files: { ...backend.entry, ...policy },
        few: { ...backend.entry, includeTools: ['look'] },
        plain: backend.entry,
      },
    },
  });
  [url] = server.urls;
  reader = await server.token('alice', 'files', 'files:read');
  writer = await server.token('alice', 'files', 'files:write');
  bob = await server.token('bob', 'files', 'files:write');
});
after(() => server.stop());

const callOf = (name, id = 1) => ({ jsonrpc: '2.0', id, method: 'tools/call', params: { name } });
const listed = async (client) => (await client.result('tools/list')).tools.map(({ name }) => name);

/** The scopes that a 403 asks for. */
function stepUp(reply) {
  assert.equal(reply.status, 403);
  const pattern =
    /^Bearer error="insufficient_scope", resource_metadata="([^"]+)", scope="([^"]+)", error_desc/;
  const [, metadata, scope] = reply.headers['www-authenticate'].match(pattern);
  assert.ok(metadata.startsWith(`${server.url}/.well-known/oauth-protected-resource/`));
  return scope.split(' ').sort();
}

/** Runs `attempts`, and asserts that the backend got no tool call from them. */
async function assertNothingRuns(token, attempts) {
  const from = backend.called.length;
  await attempts();
  await (await new McpClient(url, { token }).call('look')).result();
  assert.deepEqual(backend.called.slice(from), ['look']);
}

test('read covers the tools marked read-only, and any other needs a step-up', async (t) => {
  proves(t, 'hosting:auth:scope-403');
  for (const version of ERAS) {
    const client = await connect(url, { token: reader, version });
    await assertNothingRuns(reader, async () => {
      for (const name of ['change', 'unmarked', 'truthy']) {
        assert.deepEqual(stepUp(await client.call(name)), ['files:read', 'files:write']);
      }
    });
    client.token = writer;
    for (const name of ['look', 'change']) {
      assert.deepEqual(
        (await (await client.call(name)).result()).content,
        textResult(`ran ${name}`).content,
      );
    }
  }
});

test('read covers the other known methods, and an unknown one needs write', async () => {
  const client = await connect(url, { token: reader });
  const reply = { result: { relayed: true } };
  const methods = 'resources/list resources/read resources/templates/list prompts/list prompts/get';
  for (const method of [...methods.split(' '), 'completion/complete']) {
    assert.deepEqual(await client.result(method, { reply }), reply.result);
  }
  assert.deepEqual(stepUp(await client.request('vendor/act', { reply })), [
    'files:read',
    'files:write',
  ]);
  stepUp(await client.notify('notifications/vendor/act'));
  client.token = writer;
  assert.deepEqual(await client.result('vendor/act', { reply }), reply.result);
  assert.equal((await client.notify('notifications/vendor/act')).status, 202);
  await backend.seen(({ method }) => method === 'notifications/vendor/act');
});

test('one challenge names the scopes held and every scope that the call needs', async (t) => {
  proves(t, 'postern:scope:aggregate');
  const reply = await new McpClient(url, { token: writer }).call('move_secret');
  assert.deepEqual(stepUp(reply), ['files:admin', 'files:read', 'files:secrets', 'files:write']);

  const token = await server.token('alice', 'files', 'files:admin files:secrets');
  const client = new McpClient(url, { token });
  await (await client.call('move_secret')).result();
  await (await client.call('look')).result();
  assert.ok(stepUp(await client.call('change')).includes('files:write'));
});

test('a tool that one can never call is hidden, and refused with no 403', async () => {
  const common = ['look', 'change', 'unmarked', 'truthy'];
  for (const version of ERAS) {
    assert.deepEqual(await listed(new McpClient(url, { token: reader, version })), [
      ...common,
      'move_secret',
    ]);
    const client = new McpClient(url, { token: bob, version });
    assert.deepEqual(await listed(client), common);
    await assertNothingRuns(bob, async () => {
      for (const name of ['move_secret', 'erase', 'never_heard_of']) {
        const reply = await client.call(name);
        assert.equal(reply.headers['www-authenticate'], undefined);
        assert.deepEqual((await reply.answer()).error, {
          code: -32602,
          message: `Unknown tool: ${name}`,
        });
      }
    });
  }
});

test('includeTools leaves out every other tool', async () => {
  const client = new McpClient(server.urls[1], { token: await server.token('alice', 'few') });
  assert.deepEqual(await listed(client), ['look']);
  assert.deepEqual(await (await client.call('change')).failure(), [200, -32602]);
});

test('with no tool policy, a tool that is not listed is relayed and needs write', async () => {
  const token = await server.token('alice', 'plain', 'plain:read');
  const client = new McpClient(server.urls[2], { token });
  assert.deepEqual(stepUp(await client.call('unlisted')), ['plain:read', 'plain:write']);
  client.token = await server.token('alice', 'plain');
  assert.deepEqual(await (await client.call('unlisted')).result(), textResult('ran unlisted'));
});

test('repeated and case-folded keys cannot hide a tool from the gate', async () => {
  const client = new McpClient(url, { token: writer });
  const bodies = [
    '"method":"tools/call","params":{"name":"look","name":"erase"}',
    '"method":"tools/call","params":{"name":"erase","name":"look"}',
    '"method":"tools/call","params":{"name":"look","n\\u0061me":"erase"}',
    '"method":"tools/call","params":{"name":"look","Name":"erase"}',
    '"method":"tools/call","params":{"name":"look","name\\u0000":"erase"}',
    '"method":"tools/call","params":{"name":"look"},"param\\u017f":{"name":"erase"}',
    '"method":"tools/list","Method":"tools/call","params":{"name":"erase"}',
    '"method":"tools/call","method":"tools/list","params":{"name":"erase"}',
  ];
  await assertNothingRuns(writer, async () => {
    for (const body of bodies) {
      const reply = await client.post(`{"jsonrpc":"2.0","id":1,${body}}`);
      assert.deepEqual(await reply.failure(), [400, -32600], body);
    }
  });
});

test('no other spelling of a tool or of tools/call gets past the policy', async () => {
  const client = new McpClient(url, { token: writer });
  await assertNothingRuns(writer, async () => {
    for (const name of ['ERASE', 'erase ', 'look\0erase', 'MOVE_SECRET', ['erase'], null]) {
      assert.deepEqual(await (await client.call(name)).failure(), [200, -32602], String(name));
    }
    for (const method of ['Tools/Call', 'tools/call ', 'tools/call\n', 'toolſ/call']) {
      const reply = await client.request(method, { name: 'erase' });
      assert.deepEqual(await reply.failure(), [200, -32601], method);
    }
    const escaped =
      '{"jsonrpc":"2.0","id":1,"method":"tools\\/c\\u0061ll","params":{"name":"er\\u0061se"}}';
    assert.deepEqual(await (await client.post(escaped)).failure(), [200, -32602]);
    assert.equal((await client.notify('tools/call', { name: 'erase' })).status, 202);
  });
});

test('an odd Content-Type is refused, not read another way', async () => {
  const client = new McpClient(url, { token: writer });
  await assertNothingRuns(writer, async () => {
    for (const type of ['application/json; charset=utf-7', 'text/plain; x=application/json']) {
      const reply = await client.post(callOf('change'), { headers: { 'content-type': type } });
      assert.equal(reply.status, 415, type);
    }
  });
});

test('each element of a batch passes the gate, and a step-up stops them all', async () => {
  const client = new McpClient(url, { token: reader, version: BATCHING });
  await assertNothingRuns(reader, async () => {
    const reply = await client.post([
      callOf('look', 1),
      callOf('change', 2),
      callOf('move_secret', 3),
    ]);
    assert.deepEqual(stepUp(reply), ['files:admin', 'files:read', 'files:secrets', 'files:write']);
  });
  const answers = await (await client.post([callOf('erase', 1), callOf('look', 2)])).answer();
  assert.deepEqual(
    answers.map(({ id, error, result }) => [id, error?.code ?? result]),
    [
      [1, -32602],
      [2, textResult('ran look')],
    ],
  );
  assert.ok(!backend.called.includes('erase'));
});

test('after a refusal the consent page selects the missing scope and names the tool', async () => {
  const browser = new Browser();
  const { access_token: token, client } = await obtainTokens(server, { browser });
  stepUp(await new McpClient(url, { token }).call('unmarked'));
  const page = await browser.visit(
    authorizationRequest(server, client, { scope: 'files:read' }).url,
  );
  assert.ok(page.ticked.includes('files:write'), page.text);
  assert.match(page.text, /unmarked/);
});

test('calls and refusals are audited without arguments, and mark the grant used', async () => {
  await server.addUser('carol');
  const token = await server.token('carol', 'files', 'files:read');
  const client = new McpClient(url, { token });
  for (const reply of [
    { result: textResult('confidential') },
    { result: { ...textResult('confidential'), isError: true } },
    { error: { code: 7, message: 'confidential' } },
  ]) {
    await (await client.call('look', { reply })).answer();
  }
  await (await client.call('change')).answer();
  await (await client.call('erase')).answer();
  await (await new McpClient(server.urls[1], { token }).call('look')).answer();
  await server.restart(); // commits what was queued

  const rows = await server.sql(`SELECT event, service, detail FROM audit WHERE user = 'carol'
    AND event IN ('tool.called', 'call.refused', 'access.refused') ORDER BY id`);
  assert.deepEqual(
    rows.map((row) =>
      Object.values(row)
        .join(' ')
        .replace(/("ms":|"grant":|grant )\d+/g, '$1N'),
    ),
    [
      'tool.called files {"tool":"look","outcome":"ok","ms":N,"grant":N}',
      'tool.called files {"tool":"look","outcome":"tool_error","ms":N,"grant":N}',
      'tool.called files {"tool":"look","outcome":"error","ms":N,"grant":N}',
      'call.refused files change needs files:write (grant N, personal token)',
      'call.refused files erase is not allowed by the policy (grant N, personal token)',
      'access.refused few the access token was issued for another service (grant N, personal token)',
    ],
  );
  const used = `SELECT last_used_at > datetime('now', '-1 minute') AS recent FROM grants`;
  assert.deepEqual(await server.sql(`${used} WHERE user = 'carol'`), [{ recent: 1 }]);
});
