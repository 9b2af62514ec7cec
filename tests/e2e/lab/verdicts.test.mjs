// A verdict rests on what the client did: not on its speed, an earlier run, or the tester's controls.
import assert from 'node:assert/strict';
import { after, before, describe, test } from 'node:test';

import { decodeJwt } from 'jose';

import { Client, runOAuthClient, runPlainClient } from './client.mjs';
import { GrantsClient } from './grants-client.mjs';
import { leanFetch } from '../support/clients/lean-fetch.mjs';
import { LabPool, rulesWith, startLab } from '../support/lab.mjs';

globalThis.fetch = leanFetch;

const labs = new LabPool();
before(() => labs.start(3, {}, (lab) => lab.judge('correct', runPlainClient)));
after(() => labs.stop());

const check = (name, body) => test(name, () => labs.use(body));
const plain = (defect) => (url, context) => runPlainClient(url, context, defect);
const resultOf = (verdicts, name) => verdicts.find(({ rule }) => rule === name).result;
const failures = async (lab) => rulesWith(await lab.api('verdicts'), 'fail');

/**
 * Refreshes only when expires_in has run out, sends no token that has expired, and answers a 401
 * with a login. If `slow`, a second passes for it between any two requests to the MCP server.
 */
class ClockClient extends Client {
  async requestTokens(grant) {
    await super.requestTokens(grant);
    this.held.expiresAt = performance.now() + this.held.expires_in * 1000;
  }

  async send(method, message) {
    if (this.held?.expiresAt < performance.now() + (this.slow ? 1000 : 0)) {
      if (!(await super.refresh())) this.tokens.delete(this.tokenKey);
    }
    return super.send(method, message);
  }

  refresh = () => false;
}

const byClock = (slow, defect) => (url, context) =>
  Object.assign(new ClockClient(url, context, defect), { slow }).run();

describe('a client that refreshes by expires_in', { concurrency: true }, () => {
  const SCENARIOS = [
    ...['refresh', 'refresh-rotation', 'refresh-no-rotation', 'refresh-lost-reply'],
    ...['refresh-invalid-grant', 'refresh-invalid-client', 'issuer-change-refresh'],
  ];
  for (const [speed, slow] of [['fast', false], ['slow', true]]) {
    for (const scenario of SCENARIOS) {
      check(`passes ${scenario} when it is ${speed}`, async (lab) => {
        const verdicts = await lab.judge(scenario, byClock(slow));
        assert.deepEqual([verdicts[0].result, rulesWith(verdicts, 'fail')], ['pass', []]);
      });
    }

    check(`is blamed for a lost refresh token and nothing else when it is ${speed}`, async (lab) => {
      const verdicts = await lab.judge('refresh-no-rotation', byClock(slow, 'refresh-token-kept'));
      assert.deepEqual(rulesWith(verdicts, 'fail'), ['refresh-token-kept']);
    });

    check(`is blamed for never refreshing and nothing else when it is ${speed}`, async (lab) => {
      const verdicts = await lab.judge('refresh', byClock(slow, 'refreshes'));
      assert.deepEqual(rulesWith(verdicts, 'fail'), ['refreshes']);
    });
  }

  check('does not pass by a login that the new issuer refused, and fails if it goes on', async (lab) => {
    const { url, context } = await lab.api('scenario', { name: 'issuer-change-refresh' });
    class Unbound extends ClockClient {
      breaks = (rule) => ['registration-bound', 'refresh-token-bound'].includes(rule);
    }
    const client = new Unbound(url, context);
    await assert.rejects(client.run(), /the login was refused/);
    assert.equal(resultOf(await lab.api('verdicts'), 'refresh-token-bound'), 'not exercised');
    await client.send('POST', { id: 4, method: 'tools/list' });
    assert.equal(resultOf(await lab.api('verdicts'), 'refresh-token-bound'), 'fail');
  });
});

describe('stopping', () => {
  check('does not pass while the client may only be slow', async (lab) => {
    const { url, context } = await lab.api('scenario', { name: 'iss-wrong' });
    await assert.rejects(runPlainClient(url, context));
    assert.equal((await lab.api('verdicts'))[0].result, 'not exercised');
    assert.equal((await lab.api('finish', {}))[0].result, 'pass');
  });

  check('passes on an exit status alone, which says nothing of the output', async (lab) => {
    assert.equal((await lab.judge('iss-wrong', plain(), { status: 1 }))[0].result, 'pass');
    const [reported] = await lab.judge('authorize-error', plain(), { status: 1 });
    assert.equal(reported.result, 'not exercised');
  });

  check('at a foreign error passes only a client that shows other errors', async (lab) => {
    const hidden = async (ending) => {
      await lab.judge('authorize-error', plain(), ending);
      return (await lab.judge('iss-wrong-on-error', plain(), ending))[0].result;
    };
    assert.equal(await hidden({ status: 1, output: 'something went wrong' }), 'not exercised');
    assert.equal(await hidden(), 'pass');
    assert.equal(await hidden({ status: 1, output: `${'. '.repeat(17000)}access_denied` }), 'fail');
    const flooded = { status: 1, output: `access_denied${' .'.repeat(17000)}` };
    assert.equal(await hidden(flooded), 'not exercised');
  });

  test('passes only once the client has shown that it can go on', async (t) => {
    const fresh = await startLab();
    t.after(() => fresh.stop());
    const result = async () => (await fresh.judge('iss-wrong', plain()))[0].result;
    assert.equal(await result(), 'not exercised');
    await fresh.judge('correct', plain('pkce-s256'));
    assert.equal(await result(), 'not exercised');
    await fresh.judge('correct', plain());
    assert.equal(await result(), 'pass');
  });
});

check('a client that is still at work has not failed to go on', async (lab) => {
  const { url } = await lab.api('scenario', { name: 'correct' });
  await fetch(url, { method: 'POST' });
  assert.equal((await lab.api('verdicts'))[0].result, 'not exercised');
  assert.equal((await lab.api('finish', {}))[0].result, 'fail');
});

check('a client that leaves an optional feature unused neither passes nor fails', async (lab) => {
  for (const scenario of ['dcr-altered', 'issuer-change']) {
    const verdicts = await lab.judge(scenario, plain('registers'));
    assert.deepEqual(new Set(verdicts.map(({ result }) => result)), new Set(['not exercised']));
    assert.equal((await lab.api('state')).incomplete, null);
  }
});

describe('each run is judged on its own:', () => {
  /** Runs a client with each defect in turn, and returns the rules that failed after each. */
  async function runs(lab, scenario, defects, finish) {
    const { url, context } = await lab.api('scenario', { name: scenario });
    const failed = [];
    for (const defect of defects) {
      await runPlainClient(url, context, defect).catch(() => {});
      if (finish) await lab.api('finish', {});
      failed.push(await failures(lab));
    }
    assert.equal((await lab.api('transcript')).at(-1).run, defects.length);
    return failed;
  }

  for (const finish of [false, true]) {
    check(`a client is mended and broken again, ${finish ? 'with' : 'with no'} finish`, async (lab) => {
      const defects = [undefined, undefined, 'bearer-header', undefined, 'single-login'];
      const expected = [[], [], ['bearer-header'], [], ['single-login']];
      assert.deepEqual(await runs(lab, 'correct', defects, finish), expected);
      const mended = await runs(lab, 'pkce', ['pkce-s256', undefined], finish);
      assert.deepEqual(mended, [['pkce-s256'], []]);
    });
  }

  check('a client that logs in before its first request', async (lab) => {
    const { url, context } = await lab.api('scenario', { name: 'correct' });
    for (const defect of ['application-type', undefined]) {
      const client = new Client(url, context, defect);
      await client.discover({});
      await client.logIn({});
      await client.run();
    }
    assert.deepEqual([(await lab.api('verdicts'))[0].result, await failures(lab)], ['pass', []]);
  });

  check('faults strike again', async (lab) => {
    await runs(lab, 'issuer-change', [undefined, undefined]);
    assert.deepEqual(rulesWith(await lab.api('verdicts'), 'pass').slice(0, 2), [
      'issuer-change-noticed',
      'registration-bound',
    ]);
  });

  check('runs in a row are no loop, unless they were one process', async (lab) => {
    const four = Array(4).fill(undefined);
    assert.deepEqual((await runs(lab, 'token-endpoint-500', four)).flat(), []);
    assert.equal(resultOf(await lab.api('finish', { status: 1 }), 'retries-bounded'), 'fail');
    await runs(lab, 'token-endpoint-500', four, true);
    assert.equal(resultOf(await lab.api('verdicts'), 'retries-bounded'), 'pass');
  });
});

describe('a correct client is not blamed for', () => {
  check('many good refreshes', async (lab) => {
    const { url, context } = await lab.api('scenario', { name: 'correct' });
    const client = new Client(url, context);
    await client.run();
    for (let i = 0; i < 10; i++) assert.ok(await client.refresh());
    assert.deepEqual(await failures(lab), []);
  });

  check('its own clock, when the lab has skipped an hour', async (lab) => {
    const { url, context } = await lab.api('scenario', { name: 'private-key-jwt' });
    const client = new Client(url, context);
    await client.run();
    await lab.api('clock', { seconds: 3600 });
    await client.run();
    const tokens = (await lab.api('transcript')).filter(({ step }) => step === 'token');
    assert.deepEqual(tokens.map(({ reply }) => reply.status), [200, 200]);
    assert.deepEqual([(await lab.api('verdicts'))[0].result, await failures(lab)], ['pass', []]);
  });

  check('the logins that controls make it begin, each of which has its row', async (lab) => {
    const { url, context } = await lab.api('scenario', { name: 'revoked' });
    const client = new Client(url, context);
    await client.run();
    const controls = ['revoke', 'expire', 'revoke', 'rotate-keys', 'revoke', 'revoke'];
    for (const control of controls) {
      await lab.api(control, {});
      await client.send('POST', { id: 4, method: 'ping' });
    }
    assert.deepEqual(rulesWith(await lab.api('finish', {}), 'fail'), []);
    const rows = (await lab.api('transcript')).filter(({ step }) => step === 'control');
    assert.deepEqual(
      rows.map(({ request }) => request.path),
      controls.map((control) => `/lab/api/${control}`),
    );
    assert.deepEqual(rows[0].faults, ['revoked every grant']);
  });
});

test('a client with an ID-JAG need send no resource, even with --strict, and may send no other', async (t) => {
  const lab = await startLab({ args: ['--strict'] });
  t.after(() => lab.stop());
  const judge = (resource) => {
    const client = (...given) => Object.defineProperty(new GrantsClient(...given), 'resourceUrl', { value: resource }).run();
    return lab.judge('id-jag', client);
  };
  const verdicts = await judge(undefined);
  assert.deepEqual([rulesWith(verdicts, 'fail'), resultOf(verdicts, 'id-jag-presented')], [[], 'pass']);
  assert.equal(resultOf(verdicts, 'resource-parameter'), 'not exercised');
  assert.equal(resultOf(await judge(lab.url), 'id-jag-requested'), 'fail');
});

check('a client whose code ran out under the clock control fails no rule', async (lab) => {
  class Overtaken extends GrantsClient {
    requestTokens(grant) {
      return super.requestTokens(grant).finally(() => lab.api('clock', { seconds: 3600 }));
    }
  }
  const verdicts = await lab.judge('device', (...given) => new Overtaken(...given).run());
  assert.match(lab.lastEnding.output, /expired_token/);
  assert.deepEqual([resultOf(verdicts, 'device-polls'), rulesWith(verdicts, 'fail')], ['not exercised', []]);
});

check("rotating the server's keys spoils no assertion", async (lab) => {
  await lab.api('rotate-keys', {});
  for (const scenario of ['workload', 'id-jag']) {
    const verdicts = await lab.judge(scenario, (...given) => new GrantsClient(...given).run());
    assert.deepEqual([verdicts[0].result, rulesWith(verdicts, 'fail')], ['pass', []], scenario);
  }
});

check("the second issuer's tokens name it, and the first knows nothing of them", async (lab) => {
  const { context: machine } = await lab.api('scenario', { name: 'client-credentials' });
  const { url, context } = await lab.api('scenario', { name: 'two-issuers' });
  const client = new Client(url, context);
  await client.run();
  const token = client.held.access_token;
  assert.equal(decodeJwt(token).iss, `${lab.url}/lab/second`);
  const { client_id, client_secret } = machine;
  const introspect = async (endpoint) => {
    const body = new URLSearchParams({ token, client_id, client_secret });
    return (await fetch(endpoint, { method: 'POST', body })).json();
  };
  assert.equal((await introspect(client.server.introspection_endpoint)).iss, client.server.issuer);
  assert.deepEqual(await introspect(`${lab.url}/introspect`), { active: false });
});

describe('--profile oauth', () => {
  let lab;
  before(async () => (lab = await startLab({ args: ['--profile', 'oauth'] })));
  after(() => lab.stop());

  test("points a client at the issuer, counts a token as a login, and has none of MCP's rules", async () => {
    assert.equal((await lab.api('state')).url, lab.url);
    const verdicts = await lab.judge('correct', (url, context) =>
      runOAuthClient(url, context, 'application-type'),
    );
    assert.deepEqual(
      verdicts.map(({ rule, result }) => [rule, result]),
      [['login-completes', 'pass'], ['pkce-s256', 'pass']],
    );
  });

  test('serves the same metadata under the OpenID name', async () => {
    const read = async (name) => (await fetch(`${lab.url}/.well-known/${name}`)).json();
    assert.deepEqual(await read('openid-configuration'), await read('oauth-authorization-server'));
  });

  test('judges each run on its own', async () => {
    const { url, context } = await lab.api('scenario', { name: 'correct' });
    await assert.rejects(runOAuthClient(url, context, 'pkce-s256'));
    assert.deepEqual(await failures(lab), ['pkce-s256']);
    await runOAuthClient(url, context);
    assert.deepEqual(rulesWith(await lab.api('verdicts'), 'pass'), ['login-completes', 'pkce-s256']);
  });
});

test('a lab stops cleanly while it holds a call, and after a held client has left', async () => {
  const lab = await startLab({ args: ['--scenario', 'refresh'] });
  const holdCall = async (signal) => {
    const { url, context } = await lab.api('reset', {});
    const client = new Client(url, context);
    await client.initialize();
    const body = JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'tools/list' });
    const authorization = `Bearer ${client.held.access_token}`;
    const headers = { authorization, 'content-type': 'application/json' };
    fetch(url, { method: 'POST', headers, body, signal }).catch(() => {});
    while (!/held this call/.test((await lab.api('transcript')).at(-1).faults));
  };
  const leaving = new AbortController();
  await holdCall(leaving.signal);
  leaving.abort();
  await holdCall();
  await lab.stop();
});
