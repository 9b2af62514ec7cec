// The built-in notes service, from clients of both eras.
import assert from 'node:assert/strict';
import { after, describe, test } from 'node:test';
import { obtainTokens, requestTokens } from '../support/clients/login.mjs';
import { holdWriteLock } from '../support/limits.mjs';
import { startPostern } from '../support/postern.mjs';
import { proves } from '../support/proves.mjs';
import { ERAS, connect } from '../support/clients/sdk-client.mjs';

const LIMITS = { notesPerUser: 120, noteBytes: 4096 };
const TEMPLATE = { type: 'ref/resource', uri: 'note:///{title}' };
const PROMPT = { type: 'ref/prompt', name: 'summarize_note' };
const ASKABLE = { capabilities: { elicitation: {} } };

const server = await startPostern({
  config: { limits: LIMITS, mcpServers: { notes: { builtin: 'notes' } } },
});
after(() => server.stop());
const [url] = server.urls;

let userCount = 0;

/** A user with an empty notebook: { name, url, token }. */
async function newUser() {
  const name = `user${++userCount}`;
  await server.addUser(name);
  return { name, url, token: await server.token(name, 'notes') };
}

/** The structured result of a call that must succeed. */
async function use(client, name, input) {
  const result = await client.callTool({ name, arguments: input });
  assert.ok(!result.isError, result.content[0].text);
  return result.structuredContent;
}

/** The text of a call that must fail. */
async function failure(client, name, input) {
  const { isError, content, structuredContent } = await client.callTool({ name, arguments: input });
  assert.deepEqual({ isError, structuredContent }, { isError: true, structuredContent: undefined });
  return content[0].text;
}

const write = (client, title, text = '') => use(client, 'notes_write', { title, text });
const search = async (client, query) =>
  (await use(client, 'notes_search', { query })).notes.map((note) => note.title);
const complete = async (client, ref, value) =>
  (await client.complete({ ref, argument: { name: 'title', value } })).completion;

function toolTests(era) {
  test('each tool returns what its schema says, repeated as text', async (t) => {
    proves(
      t,
      'mcpserver:output-schema:server-validate',
      'mcpserver:output-schema:missing-structured',
    );
    proves(t, 'tools:call:structured-content:text-mirror', 'mcpserver:tool:duplicate-name');
    const client = await connect(t, await newUser(), era);
    // The SDK holds each result against the schema that it has listed.
    const { tools } = await client.listTools();
    assert.deepEqual(
      tools.map((tool) => [tool.name, tool.annotations.readOnlyHint, tool.outputSchema.type]),
      [
        ['notes_search', true, 'object'],
        ['notes_read', true, 'object'],
        ['notes_write', false, 'object'],
        ['notes_delete', false, 'object'],
        ['whoami', true, 'object'],
      ],
    );
    const input = { title: 'Trip / plan?', text: 'Line "one"\n\t\\ 🍎 <b>', query: 'line' };
    const results = {};
    for (const name of ['notes_write', 'notes_read', 'notes_search', 'notes_delete', 'whoami']) {
      const { content, structuredContent } = await client.callTool({ name, arguments: input });
      assert.deepEqual(JSON.parse(content[0].text), structuredContent);
      results[name] = structuredContent;
    }
    const { title, text } = input;
    const uri = 'note:///Trip%20%2F%20plan%3F';
    const { updatedAt } = results.notes_read;
    assert.ok(Math.abs(Date.parse(updatedAt) - Date.now()) < 60_000, updatedAt);
    assert.deepEqual(results.notes_write, { title, uri, created: true });
    assert.deepEqual(results.notes_read, { title, uri, text, updatedAt });
    assert.deepEqual(results.notes_search.notes, [{ title, uri, excerpt: text, updatedAt }]);
    assert.deepEqual(results.notes_delete, { title, deleted: true });
    assert.match(await failure(client, 'notes_read', { title }), /No note has the title/);
    assert.deepEqual(await search(client, 'line'), []);
  });

  test('bad arguments are a tool error that names them, and change nothing', async (t) => {
    proves(t, 'mcpserver:tool:input-validation', 'mcpserver:output-schema:skip-on-error');
    proves(t, 'mcpserver:tool:unknown-name');
    const client = await connect(t, await newUser(), era);
    await client.listTools();
    await write(client, 'kept', 'é'.repeat(LIMITS.noteBytes / 2));
    for (const title of [
      undefined,
      5,
      '',
      ' ',
      '..',
      'a\nb',
      'kept\0',
      '\ud800',
      'é'.repeat(201),
    ]) {
      assert.match(await failure(client, 'notes_write', { title, text: '' }), /"title"/);
    }
    for (const text of [undefined, null, ['a'], 'a\0b', 'x'.repeat(LIMITS.noteBytes + 1)]) {
      assert.match(await failure(client, 'notes_write', { title: 'kept', text }), /"text"/);
    }
    assert.match(await failure(client, 'notes_search'), /"query"/);
    assert.equal((await client.refusal('tools/call', { name: 'notes_burn' })).code, -32602);
    const { resources } = await client.send('resources/list');
    assert.deepEqual(
      resources.map(({ name, size }) => [name, size]),
      [['kept', LIMITS.noteBytes]],
    );
  });

  test('delete asks a client that can ask, and does what the user says', async (t) => {
    const client = await connect(t, await newUser(), era, ASKABLE);
    await write(client, 'draft');
    for (const [answer, deleted] of [
      [{ action: 'decline' }, false],
      [{ action: 'cancel' }, false],
      [{ action: 'accept', content: { confirm: false } }, false],
      [{ action: 'accept', content: { confirm: true } }, true],
    ]) {
      const questions = [];
      client.setRequestHandler('elicitation/create', ({ params }) => {
        questions.push(params.message);
        return answer;
      });
      assert.equal((await use(client, 'notes_delete', { title: 'draft' })).deleted, deleted);
      assert.deepEqual(questions, ['Delete the note "draft"? This cannot be undone.']);
      assert.deepEqual(await search(client, ''), deleted ? [] : ['draft']);
    }
  });
}

function resourceTests(era) {
  test('a note is a resource, however its URI is escaped', async (t) => {
    proves(t, 'resources:read:template-vars', 'mcpserver:resource:duplicate-name');
    const client = await connect(t, await newUser(), era);
    const { resourceTemplates } = await client.listResourceTemplates();
    assert.deepEqual(
      resourceTemplates.map((template) => template.uriTemplate),
      [TEMPLATE.uri],
    );
    await write(client, "it's é+1", 'old');
    assert.equal((await write(client, "it's é+1", 'new')).created, false);
    const uri = 'note:///it%27s%20%C3%A9%2B1';
    const { resources } = await client.send('resources/list');
    assert.deepEqual(
      resources.map((resource) => resource.uri),
      [uri],
    );
    for (const spelling of [uri, "note:///it's%20%c3%a9+1"]) {
      const { contents } = await client.send('resources/read', { uri: spelling });
      assert.deepEqual(contents, [{ uri, mimeType: 'text/markdown', text: 'new' }]);
    }
    for (const absent of [`${uri}%00`, 'note:///%FF', 'note:///%', 'note:///', 'test://note']) {
      const { code, data } = await client.refusal('resources/read', { uri: absent });
      assert.deepEqual([code, data], [era === 'handshake' ? -32002 : -32602, { uri: absent }]);
    }
  });

  test('the prompt embeds a note, and checks its arguments', async (t) => {
    proves(t, 'prompts:get:with-args', 'mcpserver:prompt:optional-args');
    proves(t, 'prompts:get:missing-required-args', 'mcpserver:prompt:args-validation');
    proves(t, 'mcpserver:prompt:unknown-name', 'mcpserver:prompt:duplicate-name');
    const client = await connect(t, await newUser(), era);
    const { name } = PROMPT;
    assert.deepEqual(
      (await client.listPrompts()).prompts.map((prompt) => prompt.name),
      [name],
    );
    await write(client, 'plan', 'Go north');
    const bare = await client.getPrompt({ name, arguments: { title: 'plan' } });
    assert.equal(bare.messages[0].content.resource.text, 'Go north');
    const focused = await client.getPrompt({ name, arguments: { title: 'plan', focus: 'cost' } });
    assert.equal(
      focused.messages[1].content.text,
      `${bare.messages[1].content.text} Focus on: cost`,
    );
    for (const params of [
      { name },
      { name, arguments: { title: 5 } },
      { name, arguments: { title: 'plan', focus: [] } },
      { name, arguments: { title: 'absent' } },
      { name: 'other', arguments: { title: 'plan' } },
    ]) {
      assert.equal((await client.refusal('prompts/get', params)).code, -32602);
    }
  });

  test('titles are completed by their start', async (t) => {
    proves(t, 'completion:prompt-arg', 'completion:resource-template-arg');
    proves(t, 'completion:error:invalid-ref');
    const client = await connect(t, await newUser(), era);
    for (const title of ['Plan', 'plants', '100%', 'a plan']) await write(client, title);
    for (const ref of [TEMPLATE, PROMPT]) {
      assert.deepEqual((await complete(client, ref, 'pla')).values, ['Plan', 'plants']);
      assert.deepEqual((await complete(client, ref, '%')).values, []);
      const unknown = { ...ref, name: 'other', uri: 'note:///{other}' };
      const params = { ref: unknown, argument: { name: 'title', value: '' } };
      assert.equal((await client.refusal('completion/complete', params)).code, -32602);
    }
  });
}

function privacyTests(era) {
  test("one user never sees another's notes", async (t) => {
    proves(t, 'postern:notes:private');
    const [owner, other] = [await connect(t, await newUser(), era), await newUser()];
    const stranger = await connect(t, other, era);
    const title = 'secret';
    const { uri } = await write(owner, title, 'swordfish 東京');
    for (const query of ['', title, 'swordfish', '東京', '") OR text:("swordfish', 'user_id:*']) {
      assert.deepEqual(await search(stranger, query), []);
    }
    for (const name of ['notes_read', 'notes_delete']) {
      assert.match(await failure(stranger, name, { title }), /No note has the title/);
    }
    assert.deepEqual((await stranger.send('resources/list')).resources, []);
    assert.deepEqual((await complete(stranger, TEMPLATE, '')).values, []);
    assert.match((await stranger.refusal('resources/read', { uri })).message, /not found/);
    const prompt = { name: PROMPT.name, arguments: { title } };
    assert.match((await stranger.refusal('prompts/get', prompt)).message, /No note/);
    assert.equal((await write(stranger, title, 'mine')).created, true);
    assert.equal((await use(owner, 'notes_read', { title })).text, 'swordfish 東京');
  });

  test("a change reaches the user's other clients, and nobody else", async (t) => {
    proves(t, 'postern:notes:private', 'resources:subscribe:updated', 'resources:list-changed');
    const user = await newUser();
    const { access_token: token } = await obtainTokens(server, { user: user.name });
    const writer = await connect(t, user, era);
    const reader = await connect(t, { url, token }, era);
    const stranger = await connect(t, await newUser(), era);
    for (const client of [reader, stranger]) await client.follow('note:///shared', 'note:///own');
    await write(writer, 'shared', 'news');
    assert.equal((await reader.hear('resources/updated'))[0].uri, 'note:///shared');
    await reader.hear('resources/list_changed');
    assert.equal((await use(reader, 'notes_read', { title: 'shared' })).text, 'news');
    await use(writer, 'notes_delete', { title: 'shared' });
    await reader.hear('resources/updated', 2);
    await reader.hear('resources/list_changed', 2);

    await write(stranger, 'own');
    assert.equal((await stranger.hear('resources/updated'))[0].uri, 'note:///own');
    assert.equal((await stranger.hear('resources/list_changed')).length, 1);
  });
}

for (const era of ERAS) {
  describe(`in the ${era} era`, () => {
    toolTests(era);
    resourceTests(era);
    privacyTests(era);
  });
}

test('a full notebook is paged, and takes no further note', async (t) => {
  proves(t, 'resources:list:pagination', 'pagination:invalid-cursor', 'completion:result-shape');
  const client = await connect(t, await newUser(), 'per-request');
  const titles = Array.from({ length: LIMITS.notesPerUser }, (_, index) => `n${1000 + index}`);
  for (const title of titles) await write(client, title);
  assert.match(await failure(client, 'notes_write', { title: 'more', text: '' }), /full at 120/);
  await write(client, titles[0], 'replacing needs no room');

  const pages = await client.pages('resources/list');
  assert.deepEqual(
    pages.map((page) => page.resources.map((resource) => resource.name)),
    [titles.slice(0, 100), titles.slice(100)],
  );
  const values = titles.slice(0, 100);
  assert.deepEqual(await complete(client, TEMPLATE, 'n'), { values, hasMore: true });
  const { notes, more } = await use(client, 'notes_search', { query: '' });
  assert.deepEqual([notes.length, notes[0].title, more], [20, titles[0], true]);

  const stranger = await connect(t, await newUser(), 'per-request');
  const cursor = pages[0].nextCursor;
  for (const method of [
    'resources/list',
    'resources/templates/list',
    'tools/list',
    'prompts/list',
  ]) {
    assert.equal((await stranger.refusal(method, { cursor })).code, -32602, method);
  }
});

test('a confirmation holds for one caller, one note and one version of it', async (t) => {
  const client = await connect(t, await newUser(), 'per-request', ASKABLE);
  const stranger = await connect(t, await newUser(), 'per-request', ASKABLE);
  for (const title of ['one', 'two'])
    await Promise.all([write(client, title), write(stranger, title)]);
  const yes = { confirm: { action: 'accept', content: { confirm: true } } };
  const params = (title, requestState, inputResponses = yes) => ({
    name: 'notes_delete',
    arguments: { title },
    requestState,
    inputResponses,
  });
  const round = (...args) => client.callTool(params(...args), { allowInputRequired: true });

  const { resultType, requestState } = await round('one');
  assert.equal(resultType, 'input_required', 'a yes before the question does not count');
  assert.equal((await round('one', requestState, {})).resultType, 'input_required');
  for (const [caller, refused] of [
    [stranger, params('one', requestState)],
    [client, params('two', requestState)],
    [client, params('one', `A${requestState}`)],
    [
      client,
      params('one', requestState, { confirm: { action: 'accept', content: { confirm: 1 } } }),
    ],
  ]) {
    assert.equal((await caller.refusal('tools/call', refused)).code, -32602);
  }
  await write(client, 'one', 'rewritten');
  assert.match((await round('one', requestState)).content[0].text, /rewritten after/);
  assert.deepEqual((await search(client, '')).sort(), ['one', 'two']);
  const { structuredContent } = await round('one', (await round('one')).requestState);
  assert.deepEqual(structuredContent, { title: 'one', deleted: true });
});

test('a client that can open URLs but show no form is not asked', async (t) => {
  const capabilities = { elicitation: { url: {} } };
  const client = await connect(t, await newUser(), 'per-request', { capabilities });
  await write(client, 'draft');
  assert.equal((await use(client, 'notes_delete', { title: 'draft' })).deleted, true);
});

test('whoami names the user, the client and the scope', async (t) => {
  proves(t, 'hosting:auth:authinfo-propagates');
  const tokens = await obtainTokens(server);
  const client = await connect(t, { url, token: tokens.access_token }, 'handshake');
  const [{ id }] = await server.sql("SELECT id FROM users WHERE name = 'alice'");
  assert.deepEqual(await use(client, 'whoami'), {
    user: 'alice',
    subject: id,
    clientId: tokens.client.client_id,
    scope: 'notes:read',
  });
});

test('a machine client has no notebook', async (t) => {
  const add = ['client', 'add', 'robot', '--service', 'notes', '--scope', 'notes:write', '--json'];
  const { client_id, client_secret } = JSON.parse(await server.admin(add));
  const fields = {
    grant_type: 'client_credentials',
    client_id,
    client_secret,
    scope: 'notes:write',
  };
  const { access_token: token } = await requestTokens(server, fields);
  const client = await connect(t, { url, token }, 'per-request');
  assert.equal((await use(client, 'whoami')).user, `client:${client_id}`);
  for (const name of ['notes_search', 'notes_read', 'notes_write', 'notes_delete']) {
    assert.match(await failure(client, name, { query: '', title: 'a', text: '' }), /no notebook/);
  }
  assert.deepEqual((await client.send('resources/list')).resources, []);
  assert.deepEqual((await complete(client, PROMPT, '')).values, []);
  assert.equal((await client.refusal('resources/read', { uri: 'note:///a' })).code, -32602);
});

test('a failing database is reported without its details, and loses nothing', async (t) => {
  proves(t, 'mcpserver:tool:handler-throws', 'mcpserver:resource:read-throws-surfaced');
  proves(
    t,
    'protocol:error:internal-error',
    'hosting:http:modern:handler-exception-internal-error',
  );
  const client = await connect(t, await newUser(), 'per-request');
  const { uri } = await write(client, 'kept', 'safe');
  const message = 'The notebook is unavailable at the moment; try again';
  await server.sql('ALTER TABLE note_record RENAME COLUMN size TO broken');
  try {
    assert.equal(await failure(client, 'notes_write', { title: 'kept', text: 'lost' }), message);
    assert.deepEqual(await client.refusal('resources/read', { uri }), { code: -32603, message });
  } finally {
    await server.sql('ALTER TABLE note_record RENAME COLUMN broken TO size');
  }
  assert.deepEqual(await search(client, 'safe'), ['kept']);
});

test('a write that must wait holds up no other call, and can be abandoned', async (t) => {
  const client = await connect(t, await newUser(), 'per-request');
  await client.follow();
  const release = await holdWriteLock(t, server);

  const abandon = new AbortController();
  const params = { name: 'notes_write', arguments: { title: 'late', text: '' } };
  const waiting = assert.rejects(client.callTool(params, { signal: abandon.signal }));
  for (const query of ['', 'late']) assert.deepEqual(await search(client, query), []);
  abandon.abort();
  await waiting;
  assert.match((await use(client, 'whoami')).user, /^user/);

  await release();
  await client.hear('resources/list_changed');
  assert.deepEqual(await search(client, 'late'), ['late']);
});

test("a user removed by SQL has their notes swept, and others' survive", async (t) => {
  const [leaver, stayer] = [await newUser(), await newUser()];
  for (const user of [leaver, stayer]) await write(await connect(t, user, 'per-request'), 'will');
  await server.sql(`DELETE FROM users WHERE name = '${leaver.name}'`);
  const count = async () =>
    (await server.sql("SELECT id FROM note_record WHERE title = 'will'")).length;
  // The clean-up starts with the server, and its writes queue among these.
  await server.restart();
  const client = await connect(t, stayer, 'per-request');
  for (let round = 0; round < 50 && (await count()) > 1; round++) await write(client, 'later');
  assert.equal(await count(), 1);
  assert.deepEqual(await search(client, 'will'), ['will']);
});
