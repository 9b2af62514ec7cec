// A per-request client gets a backend's questions as input_required, and answers by calling again.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { obtainTokens } from '../support/clients/login.mjs';
import { HANDSHAKE, PER_REQUEST } from '../support/clients/mcp.mjs';
import { packageProgram } from '../support/postern.mjs';
import { proves } from '../support/proves.mjs';
import { textResult } from '../support/servers/scripted.mjs';
import { connect } from '../support/clients/sdk-client.mjs';
import { Conversation } from '../support/testbed.mjs';
import {
  ABLE,
  ACCEPT,
  BASIC,
  begin,
  COMPLETION,
  ELICIT,
  FORM,
  LINK,
  prompt,
  ROOTS,
  SAMPLE,
  serve,
  testbed,
  user,
  words,
  WORK,
} from './questions.mjs';

serve({ everything: { command: packageProgram('mcp-server-everything') } });

describe('a per-request client', () => {
  const version = PER_REQUEST;

  /** A call that has ended in input_required: { retry(changes, client), result, asked, call }. */
  async function paused(service, params = { name: 'work', arguments: { a: 1, b: { c: 2, d: 3 } } }) {
    const client = await testbed.client(service, { version, capabilities: ABLE });
    const reply = client.request('tools/call', params);
    const call = await testbed.backends[service].call();
    const asked = call.ask(ELICIT, FORM);
    const result = await (await reply).result();
    const [key] = Object.keys(result.inputRequests);
    const whole = { ...params, requestState: result.requestState, inputResponses: { [key]: ACCEPT } };
    const retry = (changes, by = client, method = 'tools/call') => by.request(method, { ...whole, ...changes });
    return { retry, result, key, asked, call };
  }

  async function complete({ retry, asked, call }, changes) {
    const reply = retry(changes);
    assert.deepEqual((await asked).result, ACCEPT);
    call.reply(textResult('done'));
    assert.equal((await (await reply).result()).content[0].text, 'done');
  }

  for (const service of ['handshake-stdio', 'per-request-stdio']) {
    test(`is asked by ${service} in calls, reads and prompts, and in nothing else`, async (t) => {
      proves(t, 'postern:mrtr:origins');
      for (const [method, params] of [['resources/read', { uri: 'a:b' }], ['prompts/get', { name: 'p' }]]) {
        const { conversation, call } = await begin(service, { version }, method, params);
        const asked = call.ask(ELICIT, FORM);
        await conversation.question();
        await conversation.answer(ACCEPT);
        await asked;
        call.reply({ contents: [], messages: [] });
        assert.equal((await conversation.ending()).result.resultType, 'complete');
      }
      const { conversation, call, backend } = await begin(service, { version }, 'prompts/list', {});
      const asked = call.ask(ELICIT, FORM);
      if (backend.version === HANDSHAKE) call.finish({ id: call.id, error: (await asked).error });
      assert.ok((await conversation.ending()).error);
    });

    test(`gets from ${service} a state that serves no other caller or request`, async (t) => {
      proves(t, 'postern:mrtr:state');
      const pause = await paused(service);
      const state = pause.result.requestState;
      const options = { resource: testbed.url(service), scope: `${service}:write` };
      const { access_token: token } = await obtainTokens(testbed.server, options);
      const others = [
        await testbed.client(service, { version, user: 'bob' }),
        await testbed.client(service, { version, token }),
        await testbed.client('handshake-http', { version }),
      ];
      for (const reply of [
        ...others.map((other) => pause.retry({}, other)),
        pause.retry({ requestState: `${state}A` }),
        pause.retry({ requestState: `f${state.slice(1)}` }),
        pause.retry({ requestState: 5 }),
        pause.retry({ name: 'echo' }),
        pause.retry({ arguments: { a: 1, b: { c: 3, d: 2 } } }),
        pause.retry({}, undefined, 'prompts/get'),
      ]) {
        // A retry that got through would answer the backend's question.
        const refusal = reply.then((arrived) => arrived.failure());
        assert.deepEqual(await Promise.race([refusal, pause.asked]), [400, -32602]);
      }
      await complete(pause, { arguments: { b: { d: 3, c: 2 }, a: 1 } });
    });

    test(`has malformed answers to ${service} refused, and unknown ones ignored`, async (t) => {
      proves(t, 'postern:mrtr:responses');
      const pause = await paused(service);
      for (const inputResponses of [null, [], { [pause.key]: 12345 }]) {
        assert.deepEqual(await (await pause.retry({ inputResponses })).failure(), [400, -32602]);
      }
      await complete(pause, { inputResponses: { [pause.key]: ACCEPT, other: { action: 'cancel' } } });
    });
  }

  test('is asked again for what it left out, and each parked state serves once', async (t) => {
    proves(t, 'postern:mrtr:responses');
    const pause = await paused('handshake-stdio');
    const misfit = await pause.retry({ inputResponses: { [pause.key]: { action: 'maybe' } } });
    assert.deepEqual(await misfit.failure(), [400, -32602]);
    const again = await (await pause.retry({ inputResponses: {} })).result();
    assert.deepEqual(again.inputRequests, pause.result.inputRequests);
    assert.deepEqual(await (await pause.retry()).failure(), [400, -32602]);
    await complete(pause, { requestState: again.requestState });
  });

  test('gets questions that were asked together in one result', async () => {
    const client = await testbed.client('handshake-stdio', { version, capabilities: ABLE });
    const reply = client.request('tools/call', WORK);
    const call = await testbed.backends['handshake-stdio'].call();
    call.send(JSON.stringify([ROOTS, ROOTS].map((method, id) => ({ jsonrpc: '2.0', id, method }))));
    const { inputRequests, requestState } = await (await reply).result();
    assert.equal(Object.keys(inputRequests).length, 2);
    call.reply(textResult('did not wait'));
    const retry = await client.request('tools/call', { ...WORK, requestState, inputResponses: {} });
    const result = await retry.result();
    const last = result.requestState ? client.result('tools/call', { ...WORK, requestState: result.requestState }) : result;
    assert.equal((await last).content[0].text, 'did not wait');
  });

  test('that never comes back has its call cancelled and its state expire', async (t) => {
    proves(t, 'postern:mrtr:state');
    const pause = await paused('hasty');
    await pause.call.cancelled();
    assert.ok((await pause.asked).error);
    assert.deepEqual(await (await pause.retry()).failure(), [400, -32602]);
  });

  test('may park only so many calls', async () => {
    const pauses = [];
    for (let i = 0; i < 3; i++) pauses.push(await paused('handshake-http'));
    for (let i = 0; i < 30; i++) {
      const { conversation, call } = await begin('handshake-http', { version });
      const asked = call.ask(ELICIT, FORM);
      assert.match((await conversation.ending()).error.message, /limits\.parkedCalls/);
      assert.ok((await asked).error);
    }
    for (const pause of pauses) await complete(pause);
  });

  test('is told what it lacked if a handshake backend fails for want of it', async (t) => {
    proves(t, 'postern:mrtr:capability-gate');
    for (const service of ['handshake-stdio', 'handshake-http']) {
      const { conversation, call } = await begin(service, { version, capabilities: {} });
      await call.ask(SAMPLE, prompt(user(words)));
      call.reply({ ...textResult('no model'), isError: true });
      const { status, error } = await conversation.ending();
      assert.deepEqual([status, error.code], [400, -32021]);
      assert.deepEqual(error.data, { requiredCapabilities: { sampling: {} } });
    }
  });

  test('takes required URL steps as input requests', async (t) => {
    proves(t, 'postern:direction');
    for (const action of ['accept', 'decline']) {
      const { conversation, call, backend } = await begin('handshake-stdio', { version });
      call.fail(-32042, 'Sign in first', { elicitations: [LINK] });
      assert.deepEqual(await conversation.question(), { method: ELICIT, params: LINK });
      await conversation.answer({ action });
      if (action === 'accept') (await backend.call()).reply(textResult('signed in'));
      const { result, error } = await conversation.ending();
      assert.equal(result?.content[0].text ?? error.code, action === 'accept' ? 'signed in' : -1);
    }
    const { conversation, call } = await begin('handshake-stdio', { version, capabilities: BASIC });
    call.fail(-32042, 'Sign in first', { elicitations: [LINK] });
    assert.equal((await conversation.ending()).error.code, -32021);
  });

  test('answers, in its first call, what the backend asked as it started', async () => {
    const backend = testbed.backends['handshake-stdio'];
    const client = await testbed.client('handshake-stdio', { version, user: 'bob', capabilities: { roots: {} } });
    const conversation = new Conversation(client, 'tools/call', { name: 'look', arguments: {} });
    const { response } = (await backend.take('notifications/initialized')).peer.request(ROOTS);
    assert.equal((await conversation.question()).method, ROOTS);
    await conversation.answer({ roots: [] });
    assert.deepEqual((await response).result, { roots: [] });
    (await backend.call('look')).reply(textResult('done'));
    assert.equal(await conversation.text(), 'done');
  });

  test('completes the elicitation and sampling tools of the real server-everything', async (t) => {
    const target = { url: testbed.url('everything'), token: await testbed.server.token('alice', 'everything') };
    const client = await connect(t, target, 'per-request', { capabilities: BASIC });
    client.setRequestHandler(ELICIT, () => ({ action: 'accept', content: { name: 'Ada Lovelace' } }));
    client.setRequestHandler(SAMPLE, () => ({ ...COMPLETION, content: { type: 'text', text: 'Forty-two' } }));
    const elicited = await client.callTool({ name: 'trigger-elicitation-request', arguments: {} });
    assert.match(JSON.stringify(elicited.content), /Ada Lovelace/);
    const sampled = await client.callTool({ name: 'trigger-sampling-request', arguments: { prompt: 'Why?' } });
    assert.match(JSON.stringify(sampled.content), /Forty-two/);
    assert.ok(client.wire.every((message) => !(message.method && 'id' in message)));
  });
});
