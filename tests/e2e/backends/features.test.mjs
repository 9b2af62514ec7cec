// Tools, resources, prompts and completion through the relay, in all four pairings of eras.
import assert from 'node:assert/strict';
import { after, describe, test } from 'node:test';
import { fileURLToPath } from 'node:url';
import { BLOCKS, CONTENTS, GALLERY, ITEMS, LISTS, PAGE_SIZE } from '../fixture/catalog.mjs';
import { say } from '../fixture/samples.mjs';
import { stdioFixture } from '../support/servers/fixture.mjs';
import { startPostern } from '../support/postern.mjs';
import { proves } from '../support/proves.mjs';
import { ERAS, connect } from '../support/clients/sdk-client.mjs';

const CATALOG_SERVER = fileURLToPath(new URL('../fixture/catalog-server.mjs', import.meta.url));
const catalogServer = (...args) => ({ command: process.execPath, args: [CATALOG_SERVER, ...args] });

const mcpServers = Object.fromEntries(
  ERAS.flatMap((era) => [
    [`full-${era}`, catalogServer(era)],
    [`plain-${era}`, catalogServer(era, 'plain')],
    [`sdk-${era}`, stdioFixture(era)],
  ]),
);
const server = await startPostern({ config: { mcpServers } });
after(() => server.stop());

const services = {};
for (const name of Object.keys(mcpServers)) {
  services[name] = { url: `${server.url}/${name}/mcp`, token: await server.token('alice', name) };
}

const call = (client, name, input = {}, options = {}) =>
  client.callTool({ name, arguments: input }, options);

const listed = async (client, method) =>
  (await client.pages(method)).flatMap((page) => page[LISTS[method]]);

function listingTests(open) {
  test('the capabilities are those of the backend', async (t) => {
    proves(t, 'tools:capability:declared', 'resources:capability:declared');
    proves(t, 'prompts:capability:declared', 'completion:capability:declared');
    assert.deepEqual((await open(t)).getServerCapabilities(), {
      tools: { listChanged: true },
      prompts: { listChanged: true },
      resources: { listChanged: true, subscribe: true },
      completions: {},
    });
  });

  test('every list arrives whole and unchanged, page by page', async (t) => {
    proves(t, 'tools:list:basic', 'tools:list:metadata', 'tools:list:pagination');
    proves(t, 'tools:input-schema:preserve-defs', 'tools:input-schema:preserve-schema-dialect');
    proves(t, 'tools:input-schema:preserve-additional-properties');
    proves(t, 'resources:list:basic', 'resources:list:pagination', 'resources:annotations');
    proves(t, 'resources:templates:list', 'resources:templates:pagination');
    proves(t, 'prompts:list:basic', 'prompts:list:pagination');
    proves(t, 'pagination:exhaustion', 'postern:lists:stable');
    for (const client of [await open(t), await open(t)]) {
      await client.send('prompts/list'); // or the tools may come from the warm-up, as one page
      for (const [method, member] of Object.entries(LISTS)) {
        const pages = await client.pages(method);
        assert.equal(pages.length, Math.ceil(ITEMS[member].length / PAGE_SIZE), method);
        assert.deepEqual(
          pages.flatMap((page) => page[member]),
          ITEMS[member],
        );
      }
    }
  });

  test('an unknown cursor, tool or prompt is invalid params', async (t) => {
    proves(t, 'pagination:invalid-cursor', 'tools:call:unknown-name', 'prompts:get:unknown-name');
    const client = await open(t);
    for (const method of Object.keys(LISTS)) {
      assert.equal((await client.refusal(method, { cursor: 'made up' })).code, -32602, method);
    }
    for (const method of ['tools/call', 'prompts/get']) {
      assert.equal((await client.refusal(method, { name: 'absent' })).code, -32602, method);
    }
  });
}

function changeTests(open) {
  test('items that come and go are announced, listed and callable', async (t) => {
    proves(t, 'tools:list-changed', 'resources:list-changed', 'prompts:list-changed');
    proves(t, 'mcpserver:register:post-connect');
    const client = await open(t);
    await client.follow();
    const item = { name: 'late', uri: 'test://late', inputSchema: { type: 'object' } };
    for (const member of ['tools', 'resources', 'prompts']) {
      await call(client, 'add', { member, item });
      await client.hear(`${member}/list_changed`);
      assert.equal((await listed(client, `${member}/list`)).at(-1).name, 'late');
      if (member === 'tools') assert.deepEqual((await call(client, 'late')).structuredContent, {});
      await call(client, 'remove', { member });
      await client.hear(`${member}/list_changed`, 2);
      assert.deepEqual(await listed(client, `${member}/list`), ITEMS[member]);
    }
  });

  test('a burst of changes is folded, kind by kind', async (t) => {
    proves(t, 'mcpserver:list-changed:debounce');
    const client = await open(t);
    await client.follow();
    const burst = Array(50).fill(['tools/list_changed']);
    await call(client, 'announce', { notifications: [...burst, ['prompts/list_changed']] });
    await client.hear('tools/list_changed');
    await client.hear('prompts/list_changed');
    await call(client, 'announce', { notifications: [['resources/list_changed']] });
    await client.hear('resources/list_changed');
    assert.ok(client.heard('tools/list_changed').length <= 2);
  });

  test('a subscriber hears of its resource and no other', async (t) => {
    proves(t, 'resources:subscribe:updated', 'resources:updated-notification');
    const client = await open(t);
    await client.follow('test://text');
    const notifications = ['test://blob', 'test://text'].map((uri) => [
      'resources/updated',
      { uri },
    ]);
    await call(client, 'announce', { notifications });
    assert.equal((await client.hear('resources/updated'))[0].uri, 'test://text');
  });
}

function contentTests(open, era) {
  test('a tool with a 2020-12 schema gets its arguments and returns both forms', async (t) => {
    proves(t, 'tools:input-schema:json-schema-2020-12', 'tools:call:content:text');
    proves(t, 'tools:call:structured-content');
    const input = { from: { x: 0.1 } };
    const { content, structuredContent } = await call(await open(t), 'echo', input);
    assert.deepEqual(structuredContent, input);
    assert.deepEqual(content, say(JSON.stringify(input)).content);
  });

  test('every kind of block arrives in order, and a link can be read', async (t) => {
    proves(t, 'tools:call:content:image', 'tools:call:content:audio', 'tools:call:content:mixed');
    proves(t, 'tools:call:content:embedded-resource', 'tools:call:content:resource-link');
    proves(t, 'flow:tool-result:resource-link-follow');
    const client = await open(t);
    const { content } = await call(client, 'reply', { content: BLOCKS });
    assert.deepEqual(content, BLOCKS);
    const { uri } = content.find((block) => block.type === 'resource_link');
    assert.deepEqual((await client.readResource({ uri })).contents, [CONTENTS[uri]]);
  });

  test('calls overlap, and each gets its own result', async (t) => {
    proves(t, 'tools:call:concurrent');
    const client = await open(t);
    const names = ['a', 'b', 'c', 'd', 'e'];
    const texts = names.map(async (name) => {
      return (await call(client, 'meet', { name, count: names.length })).content[0].text;
    });
    assert.deepEqual(await Promise.all(texts), names);
  });

  test('resources are read as text or blob, and failures have the code of the era', async (t) => {
    proves(t, 'resources:read:text', 'resources:read:blob');
    proves(
      t,
      era === 'handshake' ? 'resources:read:unknown-uri' : 'mcpserver:resource:unknown-uri',
    );
    const client = await open(t);
    for (const [uri, contents] of Object.entries(CONTENTS)) {
      assert.deepEqual((await client.readResource({ uri })).contents, [contents]);
    }
    const { code, data } = await client.refusal('resources/read', { uri: 'test://absent' });
    assert.equal(code, era === 'handshake' ? -32002 : -32602);
    assert.deepEqual(data, { uri: 'test://absent' });
    assert.equal((await client.refusal('resources/read', { uri: 'test://broken' })).code, -32603);
  });

  test("a prompt's messages keep their roles, order and content", async (t) => {
    proves(t, 'prompts:get:no-args', 'prompts:get:multi-message', 'prompts:get:content:image');
    proves(t, 'prompts:get:content:audio', 'prompts:get:content:embedded-resource');
    assert.deepEqual((await (await open(t)).getPrompt({ name: 'gallery' })).messages, GALLERY);
  });

  test('completion carries its reference and context there, and its totals back', async (t) => {
    proves(t, 'completion:context-arguments', 'completion:result-shape');
    const params = {
      ref: { type: 'ref/resource', uri: 'test://a/{id}' },
      argument: { name: 'id', value: '1' },
      context: { arguments: { owner: 'me' } },
    };
    const { values, ...totals } = (await (await open(t)).complete(params)).completion;
    assert.deepEqual(JSON.parse(values[0]), params);
    assert.deepEqual(totals, { total: 9, hasMore: true });
  });

  test('a backend with no completion neither declares nor serves it', async (t) => {
    proves(t, 'completion:complete:not-supported');
    const client = await open(t, 'plain');
    assert.equal(client.getServerCapabilities().completions, undefined);
    const params = {
      ref: { type: 'ref/prompt', name: 'gallery' },
      argument: { name: 'a', value: '' },
    };
    assert.equal((await client.refusal('completion/complete', params)).code, -32601);
  });
}

function runningToolTests(open) {
  const kinds = (client) => client.wire.map(({ method }) => method ?? 'result');

  test('progress comes before the result', async (t) => {
    proves(t, 'tools:call:progress');
    const client = await open(t, 'sdk');
    await call(client, 'test_tool_with_progress', {}, { onprogress: () => {} });
    assert.deepEqual(kinds(client), [...Array(3).fill('notifications/progress'), 'result']);
  });

  test('logs come before the result', async (t) => {
    proves(t, 'tools:call:logging-mid-execution');
    const client = await open(t, 'sdk');
    const _meta =
      client.era === 'per-request' ? { 'io.modelcontextprotocol/logLevel': 'info' } : {};
    await client.callTool({ name: 'test_tool_with_logging', _meta });
    assert.deepEqual(kinds(client), [...Array(3).fill('notifications/message'), 'result']);
  });

  test('a tool that throws gives isError', async (t) => {
    proves(t, 'tools:call:is-error');
    const { isError, content } = await call(await open(t, 'sdk'), 'test_error_handling');
    assert.equal(isError, true);
    assert.match(content[0].text, /intentionally/);
  });

  test("a tool uses the answers of the client's model and of its user", async (t) => {
    proves(t, 'tools:call:sampling-roundtrip', 'tools:call:elicitation-roundtrip');
    const client = await open(t, 'sdk', { capabilities: { sampling: {}, elicitation: {} } });
    client.setRequestHandler('sampling/createMessage', ({ params }) => ({
      role: 'assistant',
      model: 'test',
      content: { type: 'text', text: params.messages[0].content.text.toUpperCase() },
    }));
    client.setRequestHandler('elicitation/create', () => ({
      action: 'accept',
      content: { name: 'Ada' },
    }));
    const sampled = await call(client, 'test_sampling', { prompt: 'shout' });
    assert.deepEqual(sampled.content, say('LLM response: SHOUT').content);
    const elicited = await call(client, 'test_input_required_result_elicitation');
    assert.deepEqual(elicited.content, say('Hello, Ada!').content);
  });
}

function handshakeTests(open) {
  test('updates stop after unsubscribing', async (t) => {
    proves(
      t,
      'resources:subscribe',
      'resources:unsubscribe',
      'resources:unsubscribe:stops-updates',
    );
    const client = await open(t);
    const uris = ['test://text', 'test://blob'];
    for (const uri of uris) assert.deepEqual(await client.subscribeResource({ uri }), {});
    assert.deepEqual(await client.unsubscribeResource({ uri: uris[0] }), {});
    const notifications = uris.map((uri) => ['resources/updated', { uri }]);
    await call(client, 'announce', { notifications });
    assert.deepEqual(await client.hear('resources/updated'), [{ uri: uris[1] }]);
  });

  test('subscribing fails where the backend does not offer it', async (t) => {
    proves(t, 'resources:subscribe:capability-required');
    const client = await open(t, 'plain');
    assert.equal(client.getServerCapabilities().resources.subscribe, undefined);
    assert.equal(
      (await client.refusal('resources/subscribe', { uri: 'test://text' })).code,
      -32601,
    );
  });
}

function perRequestTests(open) {
  test('structured content may be any value, or absent', async (t) => {
    proves(t, 'postern:structured:any');
    const client = await open(t);
    for (const structuredContent of [null, false, 0, '', [1, [2]], undefined]) {
      await call(client, 'reply', { content: [], structuredContent });
      assert.deepEqual(client.wire.at(-1).result.structuredContent, structuredContent);
    }
  });
}

for (const era of ERAS) {
  for (const backendEra of ERAS) {
    describe(`a ${era} client and a ${backendEra} backend`, () => {
      const open = (t, kind = 'full', options = {}) =>
        connect(t, services[`${kind}-${backendEra}`], era, options);
      listingTests(open);
      contentTests(open, era);
      runningToolTests(open);
      changeTests(open);
      (era === 'handshake' ? handshakeTests : perRequestTests)(open);
    });
  }
}

test('a tool that a backend lists twice needs the write scope', async (t) => {
  proves(t, 'mcpserver:tool:duplicate-name');
  const name = 'plain-handshake';
  const writer = await connect(t, services[name], 'handshake');
  const twin = { name: 'twin', inputSchema: { type: 'object' } };
  for (const readOnlyHint of [true, false]) {
    await call(writer, 'add', {
      member: 'tools',
      item: { ...twin, annotations: { readOnlyHint } },
    });
  }
  const token = await server.token('alice', name, `${name}:read`);
  const reader = await connect(t, { ...services[name], token }, 'handshake');
  assert.deepEqual((await call(reader, 'echo')).structuredContent, {});
  await assert.rejects(call(reader, 'twin'), /scope/i);
});
