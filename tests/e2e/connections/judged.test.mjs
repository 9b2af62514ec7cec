// postern as an OAuth client, judged by the official conformance suite and by its own lab.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { readFileSync, readdirSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { after, before, test } from 'node:test';

import { HANDSHAKE, PER_REQUEST } from '../support/clients/mcp.mjs';
import { rulesWith, startLab } from '../support/lab.mjs';
import { execute, packageProgram, scratch } from '../support/postern.mjs';
import { proves } from '../support/proves.mjs';
import { JudgedClient } from './judged-client.mjs';

const client = new JudgedClient();
before(() => client.start());
after(() => client.server.stop());

// The suite starts this for each scenario, all at once. It hands the scenario to the test.
const COMMAND = `case $MCP_CONFORMANCE_SCENARIO in auth/*) ;; *) exit 0 ;; esac
exec '${process.execPath}' -e '
  const { MCP_CONFORMANCE_SCENARIO: scenario, MCP_CONFORMANCE_CONTEXT: context } = process.env;
  const headers = { scenario, server: process.argv[2] };
  http.request(process.argv[1], { method: "POST", headers }, () => process.exit()).end(context);
' "$@"`;
const MUST_STOP = /mismatch|retry-limit|iss-(supported-missing|wrong-issuer|unexpected|normalized)/;
const EXTENSIONS = /client-credentials|enterprise-managed|dpop|wif-/;

/** For each scenario of a user's login: how many checks passed, and what the others said. */
async function runSuite(t, version, args) {
  const errors = {};
  let turn = Promise.resolve();
  const desk = createServer(async (request, response) => {
    const context = JSON.parse((await text(request)) || '{}');
    const { scenario, server } = request.headers;
    if (EXTENSIONS.test(scenario)) return response.end();
    // The suite knows one document only, so that stands in for postern's own.
    if (scenario === 'auth/basic-cimd') context.client_id = 'https://conformance-test.local/client-metadata.json';
    turn = turn
      .then(() => client.run(server, context, { tool: 'test-tool', version }))
      .catch((error) => (errors[scenario] = error.message))
      .then(() => response.end());
  });
  await once(desk.listen(0, '127.0.0.1'), 'listening');
  t.after(() => desk.close());
  const [output, script] = [scratch(), join(scratch(), 'client.sh')];
  writeFileSync(script, COMMAND);
  const command = `sh ${script} http://127.0.0.1:${desk.address().port}/`;
  const { stdout } = await execute(process.execPath, [
    ...[packageProgram('conformance'), 'client', '--command', command],
    ...['--timeout', '170000', '-o', output, ...args],
  ]);
  const scenarios = {};
  for (const folder of readdirSync(join(output, 'auth')).filter((name) => !EXTENSIONS.test(name))) {
    const checks = JSON.parse(readFileSync(join(output, 'auth', folder, 'checks.json')));
    const problems = checks.filter(({ status }) => status === 'FAILURE' || status === 'WARNING');
    assert.deepEqual(problems.map(({ id, description }) => `${folder} ${id}: ${description}`), [], stdout);
    const passed = new Set(checks.filter(({ status }) => status === 'SUCCESS').map(({ id }) => id));
    const name = `auth/${folder.replace(/-\d{4}-\d\d-\d\dT.*/, '')}`;
    assert.equal(name in errors, MUST_STOP.test(name), `${name}: ${errors[name]}`);
    scenarios[name] = passed.size;
  }
  return scenarios;
}

const judged = new Set();

for (const [name, version, args, scenarios, checks] of [
  ['2026-07-28', PER_REQUEST, ['--requirements', '2026-07-28'], 25, 296],
  ['2025-11-25', HANDSHAKE, ['--requirements', '2025-11-25'], 14, 183],
  ['2025-03-26', HANDSHAKE, ['--suite', 'backcompat'], 2, 13],
]) {
  test(`postern passes the official suite's auth scenarios for a client of ${name}`, async (t) => {
    proves(t, 'postern:upstream-login:judged');
    const passed = await runSuite(t, version, args);
    for (const scenario of Object.keys(passed)) judged.add(scenario);
    const counts = Object.values(passed);
    assert.deepEqual([counts.length, counts.reduce((sum, count) => sum + count)], [scenarios, checks]);
  });
}

test('those are all of its auth scenarios but the extensions', async () => {
  const { stdout } = await execute(process.execPath, [packageProgram('conformance'), 'list']);
  const listed = [...stdout.matchAll(/- (auth\/\S+) \[\d/g)].map(([, name]) => name);
  assert.deepEqual([...judged].sort(), listed.sort());
  assert.equal(listed.length, 27);
});

test("postern passes every rule of the lab that applies to a user's login", async (t) => {
  const lab = await startLab({ args: ['--strict', '--redirect-uri', `${client.server.url}/connect/callback`] });
  t.after(() => lab.stop());
  const rules = new Set();
  const shortfalls = [];
  let count = 0;
  for (const { name } of await lab.api('scenarios')) {
    if (/client-credentials|private-key-jwt/.test(name)) continue;
    const verdicts = await lab.judge(name, (url, context) => client.run(url, context, { tool: 'whoami' }));
    // Such a scenario is about an extension that MCP does not ask for, such as DPoP.
    if (verdicts.every(({ detail }) => detail.endsWith('which is optional'))) continue;
    for (const { rule, result, own, detail } of verdicts) {
      if (result === 'fail' || (own && result !== 'pass')) {
        shortfalls.push(`${name}: ${rule}: ${detail} (${lab.lastEnding.output})`);
      }
    }
    for (const rule of rulesWith(verdicts, 'pass')) rules.add(rule);
    count++;
  }
  assert.deepEqual(shortfalls, []);
  assert.deepEqual({ scenarios: count, rules: rules.size }, { scenarios: 58, rules: 49 });
});
