// What works at a member's own URL works through a bundle, in each pairing of eras.
import assert from 'node:assert/strict';
import { after, afterEach, before, test } from 'node:test';
import { ERAS, HANDSHAKE, PER_REQUEST, reserved } from '../support/clients/mcp.mjs';
import { tool } from '../support/servers/scripted.mjs';
import { Conversation, KINDS, PAIRINGS, wantLogs } from '../support/testbed.mjs';
import { BundleSite, errorOf, hear, pages, toolNames } from './site.mjs';

const APPS = { extensions: { [reserved('ui')]: { mimeTypes: ['text/html;profile=mcp-app'] } } };
const site = new BundleSite();

before(async () => {
  for (const [name, [version, transport]] of Object.entries(KINDS)) {
    const backend = await site.member(name, version, transport, {
      instructions: `Use "${name}" well.`,
      resources: [`${name}://listed`],
      templates: [`${name}://items/{id}`],
      prompts: ['greet', 'plan a trip'],
    });
    Object.assign(backend.capabilities, APPS);
    backend.tools.push(tool(`${name}-app`, { _meta: { ui: { resourceUri: `ui://${name}/app` } } }));
  }
  await site.start();
});
afterEach(() => site.reset());
after(() => site.stop());

const sentTo = (name, text) => site.backends[name].log.some(({ raw }) => raw?.includes(text));

for (const version of ERAS) {
  test(`a ${version} client gets every member's instructions and lists, in the members' order`, async () => {
    const client = await site.open({ version });
    const described = version === HANDSHAKE ? client.server : await client.result('server/discover');
    const names = Object.keys(KINDS);
    const sections = names.map((name) => `## ${name}\n\nIts tools are named ${name}__NAME.\n\nUse "${name}" well.`);
    assert.equal(described.instructions, sections.join('\n\n'));
    assert.deepEqual(described.capabilities.extensions, APPS.extensions);
    assert.deepEqual(
      await toolNames(client),
      names.flatMap((name) => ['echo', `${name}-app`, 'look', 'work'].sort().map((own) => `${name}__${own}`)),
    );
    const [{ resources }] = await pages(client, 'resources/list');
    assert.deepEqual(resources.map(({ uri }) => uri), names.map((name) => `${name}://listed`));
    const [{ resourceTemplates }] = await pages(client, 'resources/templates/list');
    assert.deepEqual(resourceTemplates.map(({ name }) => name), names);
  });

  test(`a ${version} client's unknown names reach no member`, async () => {
    const client = await site.open({ version });
    const missing = version === HANDSHAKE ? -32002 : -32602;
    assert.equal((await errorOf(client, 'resources/read', { uri: 'private://nowhere' })).code, missing);
    assert.equal((await errorOf(client, 'tools/call', { name: 'nowhere__echo' })).message, 'Unknown tool: nowhere__echo');
    assert.equal((await errorOf(client, 'tools/call', { name: 'echo' })).message, 'Unknown tool: echo');
    assert.equal((await errorOf(client, 'prompts/get', { name: 'nowhere' })).code, -32602);
    assert.equal((await errorOf(client, 'prompts/get', { name: 7 })).code, -32602);
    assert.equal((await errorOf(client, 'tools/list', { cursor: 'nowhere/x' })).code, -32602);
    assert.match((await errorOf(client, 'nowhere/custom')).message, /that service's own URL/);
    for (const name of Object.keys(KINDS)) assert.ok(!sentTo(name, 'nowhere'), name);
  });
}

for (const [name, version] of PAIRINGS) {
  const title = (what) => `${what}, from a ${version} client to ${name}`;
  const work = { name: `${name}__work`, arguments: {} };

  test(title('arguments and results pass byte for byte'), async () => {
    const exact = '{"b":0.10,"a":[1e400,"\\ud800",12345678901234567890123],"taskId":"mine"}';
    const client = await site.open({ version });
    const post = client.post.bind(client);
    client.post = (body, options) => post(JSON.stringify(body).replace('"EXACT"', exact), options);
    const reply = client.call(work.name, 'EXACT');
    const call = await site.backends[name].call('work');
    assert.ok(call.raw.includes(`"arguments":${exact}`), call.raw);
    call.finish(`{"jsonrpc":"2.0","id":${call.id},"result":{"content":[],"structuredContent":${exact},"taskId":"x"}}`);
    assert.ok((await (await reply).text()).includes(`"structuredContent":${exact},"taskId":"x"`));
  });

  test(title('progress, logs, elicitation and sampling'), async () => {
    const client = await site.open({ version, capabilities: { elicitation: {}, sampling: {} } });
    const _meta = { progressToken: 'mine', ...(await wantLogs(client, 'info')) };
    const conversation = new Conversation(client, 'tools/call', { ...work, _meta });
    const call = await site.backends[name].call('work');
    call.progress(1);
    call.notify('message', { level: 'error', data: 'logged' });
    const questions = [
      ['elicitation/create', { message: 'Sure?', requestedSchema: { type: 'object', properties: {} } }, { action: 'decline' }],
      ['sampling/createMessage', { messages: [], maxTokens: 1 }, { role: 'assistant', model: 'm', content: { type: 'text', text: 'hi' } }],
    ];
    for (const [method, params, answer] of questions) {
      const asked = call.ask(method, params);
      assert.equal((await conversation.question()).method, method);
      await conversation.answer(answer);
      assert.deepEqual((await asked).result, answer);
    }
    call.replyText('done');
    assert.equal(await conversation.text(), 'done');
    assert.deepEqual(conversation.heard.map(({ params }) => params), [
      { progressToken: 'mine', progress: 1 },
      { level: 'error', data: 'logged' },
    ]);
  });

  test(title('a cancellation'), async () => {
    const client = await site.open({ version });
    const leaving = new AbortController();
    client.request('tools/call', work, { id: 'doomed', signal: leaving.signal }).catch(() => {});
    const call = await site.backends[name].call('work');
    if (version === PER_REQUEST) leaving.abort();
    else await client.notify('notifications/cancelled', { requestId: 'doomed' });
    await call.cancelled();
  });

  test(title('prompts, resources, templates and completion'), async () => {
    const client = await site.open({ version });
    const [{ prompts }] = await pages(client, 'prompts/list');
    const [plain, shortened] = prompts.map((prompt) => prompt.name).filter((prompt) => prompt.startsWith(name));
    assert.equal(plain, `${name}__greet`);
    assert.match(shortened, new RegExp(`^${name}__plan_a_trip_[0-9a-f]{8}$`));
    assert.equal((await client.result('prompts/get', { name: plain })).description, `${name} greet`);
    assert.equal((await client.result('prompts/get', { name: shortened })).description, `${name} plan a trip`);
    for (const uri of [`${name}://listed`, `${name}://items/7`, `${name}://items/a/b`]) {
      assert.deepEqual((await client.result('resources/read', { uri })).contents, [{ uri, text: name }]);
    }
    const complete = async (ref) => (await client.result('completion/complete', { ref })).completion.values;
    assert.deepEqual(await complete({ type: 'ref/prompt', name: shortened }), [name, 'plan a trip']);
    assert.deepEqual(await complete({ type: 'ref/resource', uri: `${name}://items/{id}` }), [name, `${name}://items/{id}`]);
  });

  test(title('a resource that only a result linked to'), async () => {
    const client = await site.open({ version });
    const uri = `linked://${name}/${version}`;
    const reply = { result: { content: [{ type: 'resource_link', uri, name }] } };
    await (await client.call(work.name, { reply })).result();
    assert.equal((await client.result('resources/read', { uri })).contents[0].text, name);
  });

  test(title("an MCP App's unlisted resource, and its call by the bare name"), async () => {
    const client = await site.open({ version, capabilities: APPS });
    assert.equal((await client.result('resources/read', { uri: `ui://${name}/app` })).contents[0].text, name);
    const reply = client.call(`${name}-app`);
    (await site.backends[name].call(`${name}-app`)).replyText('shown');
    assert.equal((await (await reply).result()).content[0].text, 'shown');
    assert.equal((await errorOf(client, 'tools/call', { name: 'echo' })).message, 'Unknown tool: echo');
  });

  test(title('a subscription and a change of a list'), async () => {
    const backend = site.backends[name];
    const client = await site.open({ version });
    const uri = `${name}://items/${version}`;
    const stream = await site.follow(client, uri);
    const subscribed = await backend.seen(({ method, raw }) => /subscri/.test(method) && raw.includes(uri));
    if (backend.version === HANDSHAKE && backend.transport === 'http' && !subscribed.peer.write) {
      await subscribed.peer.seen('GET');
    }
    backend.announce(subscribed.peer, 'resources/updated', { uri });
    assert.equal((await hear(stream, 'resources/updated')).uri, uri);
    backend.announce(subscribed.peer, 'prompts/list_changed');
    await hear(stream, 'prompts/list_changed');
    for (const other of Object.keys(KINDS)) assert.equal(sentTo(other, uri), other === name);
    if (version === HANDSHAKE) await client.delete();
  });
}
