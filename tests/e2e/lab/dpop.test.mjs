// DPoP and pushed requests in the lab, beyond the walk of rules.test.mjs. LAB_EVERY_SCENARIO=1 runs
// the first test in all scenarios.
import assert from 'node:assert/strict';
import { after, test } from 'node:test';

import { DpopSession } from '@modelcontextprotocol/client';

import { DPOP_CLIENTS } from './dpop-client.mjs';
import { SDK_CLIENTS } from './sdk-clients.mjs';
import { startLab } from '../support/lab.mjs';
import { run } from '../support/postern.mjs';

const lab = await startLab({ args: ['--strict'] });
after(() => lab.stop());
const scenarios = JSON.parse((await run(['lab', '--list', '--json'])).stdout);
const unpassed = (verdicts) => verdicts.filter(({ result, own }) => result === 'fail' || (own && result !== 'pass'));

test('a client that uses both unasked passes the other scenarios', async () => {
  const chosen = process.env.LAB_EVERY_SCENARIO
    ? scenarios.filter(({ optional }) => !optional).map(({ name }) => name)
    : ['resource-metadata-in-header', 'server-metadata-oauth', 'iss-wrong', 'scope-in-challenge', 'step-up', 'issuer-change'];
  for (const name of ['correct', 'authorize-error', ...chosen]) {
    assert.deepEqual(unpassed(await lab.judge(name, DPOP_CLIENTS.mcp)), [], `${name}: ${lab.lastEnding.output}`);
  }
});

test('the transcript shows what a proof says, and holds no proof, token or request_uri', async () => {
  await lab.judge('dpop', DPOP_CLIENTS.mcp);
  const transcript = await lab.api('transcript');
  const { request } = transcript.find(({ step }) => step === 'token');
  assert.deepEqual([request.dpop.htm, request.dpop.htu], ['POST', `${lab.url}/token`]);
  assert.doesNotMatch(JSON.stringify(transcript), /eyJ|WyJ/);
});

test('proofs stay valid when the lab skips an hour', async () => {
  const verdicts = await lab.judge('dpop', async (url, context) => {
    await lab.api('clock', { seconds: 3600 });
    await DPOP_CLIENTS.mcp(url, context);
  });
  assert.deepEqual(unpassed(verdicts), []);
});

test('the official 2.x client passes every DPoP scenario once it has a key', async () => {
  for (const { name } of scenarios.filter((scenario) => scenario.name.startsWith('dpop'))) {
    const session = await DpopSession.create();
    const client = (url, context) => SDK_CLIENTS['@modelcontextprotocol/client'](url, context, { dpop: () => session });
    const found = unpassed(await lab.judge(name, client));
    assert.deepEqual(found, [], `${name}: ${lab.lastEnding.output}`);
  }
});
