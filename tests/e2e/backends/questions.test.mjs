// Elicitation, sampling and roots, asked by a backend of either era of a client of either era.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { HANDSHAKE, PER_REQUEST } from '../support/clients/mcp.mjs';
import { proves } from '../support/proves.mjs';
import { textResult } from '../support/servers/scripted.mjs';
import { Conversation, KINDS, PAIRINGS } from '../support/testbed.mjs';
import {
  ABLE,
  ACCEPT,
  assistant,
  BASIC,
  begin,
  COMPLETION,
  ELICIT,
  FORM,
  LINK,
  outcome,
  prompt,
  ROOTS,
  SAMPLE,
  serve,
  testbed,
  use,
  user,
  words,
  WORK,
} from './questions.mjs';

serve({ notes: { builtin: 'notes' } });

/** Plays one call in which each [method, params, answer] must cross unchanged, in turn. */
async function exchange(service, version, ...turns) {
  const { conversation, call } = await begin(service, { version });
  for (const [method, params, answer] of turns) {
    const asked = call.ask(method, params);
    const question = await conversation.question();
    assert.deepEqual([question.method, question.params], [method, params]);
    await conversation.answer(answer);
    assert.deepEqual((await asked).result, answer);
  }
  call.reply(textResult('done'));
  assert.equal(await conversation.text(), 'done');
}

/** Has the backend ask what must not reach the client, and returns the error that stopped it. */
async function refusal(service, options, method, params) {
  const { conversation, call, backend } = await begin(service, options);
  const asked = call.ask(method, params);
  if (backend.version === PER_REQUEST) {
    const { error, status } = await conversation.ending();
    return { ...error, status };
  }
  const { error } = await asked;
  call.reply(textResult('did without'));
  assert.equal(await conversation.text(), 'did without');
  return error;
}

for (const [service, version] of PAIRINGS) {
  describe(`a ${service} backend asks a ${version} client`, () => {
    const fromRounds = KINDS[service][0] === PER_REQUEST;

    test('forms and their three answers cross unchanged, several in one call', async (t) => {
      proves(t, 'elicitation:form:basic', 'elicitation:form:action:accept');
      proves(t, 'elicitation:form:action:decline', 'elicitation:form:action:cancel');
      proves(t, 'elicitation:form:schema:primitives', 'elicitation:form:schema:enum-variants');
      proves(t, 'flow:elicitation:multi-step-form', 'tools:call:elicitation-roundtrip');
      const answers = [ACCEPT, { action: 'decline' }, { action: 'cancel' }];
      await exchange(service, version, ...answers.map((answer) => [ELICIT, FORM, answer]));
    });

    test('a URL step and its three answers cross unchanged', async (t) => {
      proves(t, 'elicitation:url:basic', 'elicitation:url:action:accept-no-content');
      proves(t, 'elicitation:url:decline', 'elicitation:url:cancel');
      const actions = ['accept', 'decline', 'cancel'];
      await exchange(service, version, ...actions.map((action) => [ELICIT, LINK, { action }]));
    });

    test('sampling crosses unchanged, with media, hints and tools', async (t) => {
      proves(t, 'sampling:create:basic', 'sampling:create:include-context');
      proves(t, 'sampling:create:model-preferences', 'sampling:create:system-prompt');
      proves(t, 'sampling:create:tools', 'sampling:message:content-cardinality');
      proves(t, 'sampling:create-message:image-content', 'sampling:create-message:audio-content');
      proves(t, 'tools:call:sampling-roundtrip');
      const image = { type: 'image', data: 'AAEC', mimeType: 'image/png' };
      const audio = { type: 'audio', data: 'AAED', mimeType: 'audio/wav' };
      const rich = {
        ...prompt(user(image), user([words, audio])),
        systemPrompt: 'Be brief',
        includeContext: 'thisServer',
        modelPreferences: { hints: [{ name: 'small' }], costPriority: 0.1 },
      };
      const tools = { tools: [{ name: 'weather', inputSchema: { type: 'object' } }], toolChoice: { mode: 'auto' } };
      await exchange(
        service,
        version,
        [SAMPLE, rich, COMPLETION],
        [SAMPLE, { ...prompt(user(words)), ...tools }, { ...assistant([use]), model: 'm', stopReason: 'toolUse' }],
        [SAMPLE, { ...prompt(user(words), assistant([use]), user([outcome])), ...tools }, COMPLETION],
      );
    });

    test('roots cross where the service relays them', async (t) => {
      proves(t, 'roots:list:basic', 'roots:list:empty');
      const some = { roots: [{ uri: 'file:///home', name: 'Home' }] };
      await exchange(service, version, [ROOTS, undefined, some], [ROOTS, {}, { roots: [] }]);
    });

    test('nothing is asked that the client did not declare', async (t) => {
      proves(t, 'sampling:create-message:not-supported', 'sampling:tools:server-gated-by-capability');
      proves(t, 'elicitation:capability:server-respects-mode', 'postern:mrtr:capability-gate');
      const cases = [
        [{}, SAMPLE, prompt(user(words)), { sampling: {} }],
        [{}, ELICIT, FORM, { elicitation: { form: {} } }],
        [{}, ROOTS, {}, { roots: {} }],
        [BASIC, SAMPLE, { ...prompt(user(words)), tools: [] }, { sampling: { tools: {} } }],
        [BASIC, ELICIT, LINK, { elicitation: { url: {} } }],
        [{ elicitation: { url: {} } }, ELICIT, FORM, { elicitation: { form: {} } }],
      ];
      for (const [capabilities, method, params, requiredCapabilities] of cases) {
        const error = await refusal(service, { version, capabilities }, method, params);
        if (fromRounds && version === PER_REQUEST) {
          assert.deepEqual([error.status, error.code, error.data], [400, -32021, { requiredCapabilities }]);
        } else {
          assert.equal(error.code, fromRounds ? -32600 : -32601);
        }
      }
    });

    test('a bare capability means forms, and sampling without context', async (t) => {
      proves(t, 'elicitation:capability:empty-is-form', 'sampling:context:server-gated-by-capability');
      const { conversation, call } = await begin(service, { version, capabilities: BASIC });
      let asked = call.ask(ELICIT, FORM);
      assert.deepEqual((await conversation.question()).params, FORM);
      await conversation.answer(ACCEPT);
      await asked;
      asked = call.ask(SAMPLE, { ...prompt(user(words)), includeContext: 'allServers' });
      assert.deepEqual((await conversation.question()).params, prompt(user(words)));
      await conversation.answer(COMPLETION);
      await asked;
      call.reply(textResult('done'));
      assert.equal(await conversation.text(), 'done');
    });

    test('tool uses and results that do not pair up are never sent', async (t) => {
      proves(t, 'sampling:tool-result:no-mixed-content', 'sampling:tool-use:result-balance');
      proves(t, 'sampling:tool-use:server-preflight');
      for (const params of [
        prompt(assistant(use), user([outcome, words])),
        prompt(assistant([use, { ...use, id: 'u2' }]), user(outcome)),
        prompt(assistant(use), user(words), user(outcome)),
        prompt(user(outcome)),
        prompt(user(words), assistant(use)),
      ]) {
        assert.equal((await refusal(service, { version }, SAMPLE, params)).code, -32602);
      }
    });

    test('parallel calls each get their own question and answer', async (t) => {
      proves(t, 'postern:mrtr:rounds');
      const open = [await begin(service, { version }), await begin(service, { version })];
      const asked = open.map(({ call }, n) => call.ask(ELICIT, { ...FORM, message: `call ${n}` }));
      for (const [n, { conversation, call }] of [...open.entries()].reverse()) {
        assert.equal((await conversation.question()).params.message, `call ${n}`);
        await conversation.answer({ action: 'accept', content: { age: n } });
        call.reply(textResult(`age ${(await asked[n]).result.content.age}`));
        assert.equal(await conversation.text(), `age ${n}`);
      }
    });
  });
}

describe('a handshake client', () => {
  for (const service of Object.keys(KINDS)) {
    test(`that refuses has its error returned by way of ${service}`, async (t) => {
      proves(t, 'sampling:error:user-rejected', 'roots:list:client-error');
      for (const [method, params, code] of [[SAMPLE, prompt(user(words)), -1], [ROOTS, {}, -32603]]) {
        const { client, conversation, call, backend } = await begin(service);
        const asked = call.ask(method, params);
        const error = { code, message: 'No' };
        await client.post({ jsonrpc: '2.0', id: (await conversation.question()).id, error });
        if (backend.version === HANDSHAKE) call.finish({ id: call.id, error: (await asked).error });
        assert.deepEqual((await conversation.ending()).error, error);
      }
    });

    test(`that takes only JSON cannot be asked by ${service}, which learns so at once`, async () => {
      const client = await testbed.client(service, { capabilities: ABLE });
      const reply = client.call('work', {}, { headers: { accept: 'application/json' } });
      const call = await testbed.backends[service].call();
      const asked = call.ask(ELICIT, FORM);
      if (KINDS[service][0] === HANDSHAKE) call.finish({ id: call.id, error: (await asked).error });
      assert.equal((await (await reply).answer()).error.code, -32600);
    });
  }

  test('is told when the backend withdraws a question, and may report progress on one', async (t) => {
    proves(t, 'protocol:cancel:server-to-client', 'protocol:progress:client-to-server');
    const { client, conversation, call, backend } = await begin('handshake-stdio');
    const { id } = call.peer.request(SAMPLE, { ...prompt(user(words)), _meta: { progressToken: 'own' } });
    const question = await conversation.question();
    const { progressToken } = question.params._meta;
    await client.notify('notifications/progress', { progressToken, progress: 5 });
    const progress = await backend.take('notifications/progress');
    assert.deepEqual(progress.params, { progressToken: 'own', progress: 5 });

    call.notify('cancelled', { requestId: id });
    call.reply(textResult('gave up'));
    assert.equal(await conversation.text(), 'gave up');
    assert.deepEqual(conversation.heard.map(({ params }) => params.requestId), [question.id]);
    await client.respond(question.id, COMPLETION);
    await client.call('echo');
    assert.ok(!backend.log.some((seen) => seen.id === id));
  });

  test('that cancels its call leaves no question of the backend unanswered', async () => {
    const { client, conversation, call } = await begin('handshake-stdio');
    const asked = call.ask(ELICIT, FORM);
    await conversation.question();
    await client.notify('notifications/cancelled', { requestId: 2 });
    assert.equal((await asked).error.code, -32800);
  });

  test('that does not answer in time has the question withdrawn', async () => {
    const { conversation, call } = await begin('hasty');
    const asked = call.ask(ELICIT, FORM);
    await conversation.question();
    assert.match((await asked).error.message, /did not answer in time/);
    call.reply(textResult('done'));
    assert.equal(await conversation.text(), 'done');
    assert.equal(conversation.heard[0].method, 'notifications/cancelled');
  });

  test("gets a backend's ping and unknown requests, which no other client does", async (t) => {
    proves(t, 'ping:server-to-client');
    await exchange('handshake-stdio', HANDSHAKE, ['ping', undefined, {}], ['example/ask', { a: 1 }, { b: 2 }]);
    const { conversation, call } = await begin('handshake-stdio', { version: PER_REQUEST });
    assert.deepEqual((await call.ask('ping')).result, {});
    assert.ok((await call.ask('example/ask')).error);
    call.reply(textResult('done'));
    assert.equal(await conversation.text(), 'done');
  });

  test('gets an id with a URL step that came without one', async () => {
    const { conversation, call } = await begin('per-request-stdio');
    call.ask(ELICIT, { ...LINK, elicitationId: undefined });
    assert.match((await conversation.question()).params.elicitationId, /^\w{16,}$/);
  });

  test('takes a required URL step, hears that it is done, and calls again', async (t) => {
    proves(t, 'elicitation:url:required-error', 'mcpserver:tool:url-elicitation-error');
    proves(t, 'elicitation:url:complete-notification', 'flow:elicitation:url-required-then-retry');
    const { client, conversation, call } = await begin('handshake-http');
    const stream = await testbed.follow(client);
    call.fail(-32042, 'Sign in first', { elicitations: [LINK] });
    const { error } = await conversation.ending();
    assert.deepEqual(error, { code: -32042, message: 'Sign in first', data: { elicitations: [LINK] } });
    call.peer.notify('elicitation/complete', { elicitationId: 'e1' });
    assert.deepEqual((await stream.next()).params, { elicitationId: 'e1' });
    assert.deepEqual(await (await client.call('echo')).result(), textResult('echo'));
  });

  test('is asked on its GET stream for a step that follows the handshake', async (t) => {
    proves(t, 'flow:elicitation:url-at-session-init');
    const backend = testbed.backends['handshake-stdio'];
    const client = await testbed.client('handshake-stdio', { user: 'bob', capabilities: ABLE });
    const stream = await testbed.follow(client, 'file:///starts-the-child');
    const { peer } = await backend.take('notifications/initialized');
    const { response } = peer.request(ELICIT, LINK);
    const question = await stream.next();
    assert.deepEqual(question.params, LINK);
    await client.respond(question.id, { action: 'accept' });
    assert.deepEqual((await response).result, { action: 'accept' });
  });

  test('tells the backend that its roots changed, if they are relayed', async (t) => {
    proves(t, 'roots:list-changed');
    for (const service of ['handshake-stdio', 'rootless-handshake']) {
      const client = await testbed.client(service, { capabilities: ABLE });
      await client.call('echo');
      await client.notify('notifications/roots/list_changed');
      await client.call('echo');
      const told = testbed.backends[service].log.some(({ method }) => method.includes('roots'));
      assert.equal(told, service === 'handshake-stdio');
    }
  });

  test('is taken through a round with state alone, but not through rounds without end', async (t) => {
    proves(t, 'postern:mrtr:rounds');
    const { conversation, call, backend } = await begin('per-request-stdio');
    call.reply({ resultType: 'input_required', requestState: 'wait' });
    const again = await backend.take(({ params }) => params?.requestState === 'wait');
    assert.equal(again.params.inputResponses, undefined);
    let asked = again.ask(ROOTS, {});
    for (let round = 2; round <= 64; round++) {
      await conversation.question();
      await conversation.answer({ roots: [] });
      asked = asked.then(() => again.ask(ROOTS, {}));
    }
    assert.match((await conversation.ending()).error.message, /keeps asking/);
  });

  test('cannot hand a per-request backend a state of its own making', async () => {
    const forged = { ...WORK, requestState: 'forged', inputResponses: { only: ACCEPT } };
    const { conversation, call } = await begin('per-request-stdio', {}, 'tools/call', forged);
    assert.deepEqual(Object.keys(call.params).sort(), ['_meta', 'arguments', 'name']);
    call.reply(textResult('done'));
    await conversation.ending();
  });
});

for (const version of [HANDSHAKE, PER_REQUEST]) {
  test(`without relayRoots no backend learns the roots of a ${version} client`, async () => {
    for (const service of ['rootless-handshake', 'rootless-per-request']) {
      assert.ok((await refusal(service, { version }, ROOTS, {})).code < 0);
      const inputResponses = { a: { roots: [{ uri: 'file:///' }] }, b: { Roots: [] }, c: ACCEPT };
      const { conversation, call, backend } = await begin(service, { version }, 'tools/call', { ...WORK, inputResponses });
      call.reply(textResult('done'));
      await conversation.ending();
      const forwarded = version === PER_REQUEST && backend.version === PER_REQUEST;
      assert.deepEqual(call.params.inputResponses, forwarded ? { c: ACCEPT } : undefined);
      assert.ok(!backend.log.some(({ raw }) => /"roots"/i.test(raw)));
    }
  });

  test(`the built-in service asks a ${version} client a flat form, and checks the answer`, async (t) => {
    proves(t, 'elicitation:form:schema:restricted-subset', 'elicitation:form:response-validation');
    const client = await testbed.client('notes', { version, capabilities: BASIC });
    await (await client.call('notes_write', { title: 'kept', text: 'x' })).result();
    const removal = { name: 'notes_delete', arguments: { title: 'kept' } };
    for (const confirm of ['yes', true]) {
      const conversation = new Conversation(client, 'tools/call', removal);
      const { properties } = (await conversation.question()).params.requestedSchema;
      assert.deepEqual(Object.values(properties).map(({ type }) => type), ['boolean']);
      await conversation.answer({ action: 'accept', content: { confirm } });
      assert.equal((await conversation.ending()).error?.code, confirm === true ? undefined : -32602);
      const read = await (await client.call('notes_read', { title: 'kept' })).result();
      assert.equal(Boolean(read.isError), confirm === true);
    }
  });
}
