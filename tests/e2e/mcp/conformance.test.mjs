// The official conformance suite, through the bearer gate, for each pairing of eras and transports.
import assert from 'node:assert/strict';
import { readFileSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { POLLING, RUNS } from '../../requirements/official.mjs';
import { startHttpFixture, stdioFixture } from '../support/servers/fixture.mjs';
import { ROOT, execute, packageProgram, scratch, startPostern } from '../support/postern.mjs';
import { proves } from '../support/proves.mjs';
import { startBundleShim } from '../support/servers/bundle-shim.mjs';
import { connect } from '../support/clients/sdk-client.mjs';

const PRELOAD = new URL('../support/clients/bearer-preload.mjs', import.meta.url).href;
const REQUIREMENTS = join(
  ROOT,
  'tests/node_modules/@modelcontextprotocol/conformance/requirements',
);

/** The scenarios that the suite's own file requires of a server. */
function requiredScenarios(revision) {
  const text = readFileSync(join(REQUIREMENTS, `${revision}.yaml`), 'utf8');
  return text.match(/^server:\n((?: {2}- .*\n)+)/m)[1].match(/(?<=- )\S+/g);
}

/** Serves the fixture with these settings: { url, token }. */
async function serve(t, transport, era, settings) {
  const upstream = transport === 'HTTP' ? await startHttpFixture(era) : undefined;
  const backend = upstream ? { url: upstream.url } : stdioFixture(era);
  const config = { mcpServers: { fixture: { ...backend, relayRoots: true, ...settings } } };
  const server = await startPostern({ config });
  t.after(() => server.stop().finally(() => upstream?.stop()));
  return { url: server.urls[0], token: await server.token('alice', 'fixture') };
}

/** The same as the one member of a bundle, behind a shim that gives it its own names back. */
async function serveBundled(t, era, { streamAfterMs }) {
  const [upstream, shim] = [await startHttpFixture(era), await startBundleShim('fixture')];
  const mcpServers = { fixture: { url: upstream.url, relayRoots: true }, all: { bundle: '*', streamAfterMs } };
  const server = await startPostern({ config: { publicUrl: shim.url, mcpServers } });
  t.after(() => server.stop().finally(() => Promise.all([shim.stop(), upstream.stop()])));
  shim.target = server.url;
  return { url: `${shim.url}/all/mcp`, token: await server.token('alice', 'all', 'fixture:write') };
}

/** For each scenario that ran: how many checks passed, and what the others said. */
async function runSuite({ url, token }, args) {
  const output = scratch();
  const { status, stderr } = await execute(
    process.execPath,
    [
      '--import',
      PRELOAD,
      packageProgram('conformance'),
      'server',
      '--url',
      url,
      '-o',
      output,
      ...args,
    ],
    { env: { BEARER_ORIGIN: new URL(url).origin, BEARER_TOKEN: token } },
  );
  const scenarios = {};
  for (const folder of readdirSync(output)) {
    const checks = JSON.parse(readFileSync(join(output, folder, 'checks.json')));
    scenarios[folder.match(/^server-(.*)-\d{4}-\d\d-\d\dT/)[1]] = {
      passed: checks.filter((check) => check.status === 'SUCCESS').length,
      problems: checks
        .filter((check) => check.status === 'FAILURE' || check.status === 'WARNING')
        .map((check) => `${check.id}: ${check.errorMessage}`),
    };
  }
  assert.notDeepEqual(scenarios, {}, stderr);
  return { status, scenarios };
}

/**
 * A handshake backend has a child for each set of client capabilities, and the suite gives some
 * calls half a second, which is less than Node needs to start on a busy machine.
 */
async function startChildren(t, service) {
  for (const capabilities of [{}, { elicitation: {} }]) {
    const client = await connect(t, service, 'per-request', { capabilities });
    await client.callTool({ name: 'test_simple_text' });
  }
}

function assertResults({ status, scenarios }, run) {
  const required = requiredScenarios(run.revision);
  assert.equal(required.length, run.required);
  const expressible = required.filter((name) => !(name in run.inexpressible));
  const failures = [...expressible, ...Object.keys(run.unscored)].flatMap((name) =>
    scenarios[name].problems.map((problem) => `${name}: ${problem}`),
  );
  assert.deepEqual(failures, []);
  const checks = expressible.reduce((sum, name) => sum + scenarios[name].passed, 0);
  assert.equal(checks, run.checks);
  for (const [name, count] of Object.entries(run.unscored)) {
    assert.equal(scenarios[name].passed, count, name);
  }
  for (const name of Object.keys(run.inexpressible)) {
    assert.notDeepEqual(scenarios[name].problems, [], `${name} passes, so take it off the list`);
  }
  if (expressible.length === required.length) assert.equal(status, 0);
}

for (const transport of ['stdio', 'HTTP']) {
  for (const run of RUNS) {
    test(`the ${run.revision} suite passes over ${run.era} ${transport}`, async (t) => {
      proves(t, run.id);
      const handshake = run.revision === '2025-11-25';
      const service = await serve(t, transport, run.era, handshake ? { streamAfterMs: 0 } : {});
      if (!handshake) await startChildren(t, service);
      assertResults(await runSuite(service, ['--requirements', run.revision]), run);
    });
  }

  for (const era of ['handshake', 'per-request']) {
    test(`the suite resumes a hung-up call to a ${era} backend on ${transport}`, async (t) => {
      const { scenario, checks, pollAfterMs } = POLLING;
      const service = await serve(t, transport, era, { streamAfterMs: 0, pollAfterMs });
      const { scenarios } = await runSuite(service, ['--scenario', scenario]);
      assert.deepEqual(scenarios, { [scenario]: { passed: checks, problems: [] } });
    });
  }
}

// A bundle has no part in translating eras, and bundles/pairings.test.mjs has all four pairings.
for (const run of RUNS.filter(({ revision, era }) => (revision === '2025-11-25') === (era === 'handshake'))) {
  test(`the ${run.revision} suite passes through a bundle, over ${run.era} HTTP`, async (t) => {
    const handshake = run.revision === '2025-11-25';
    const service = await serveBundled(t, run.era, handshake ? { streamAfterMs: 0 } : {});
    if (!handshake) await startChildren(t, service);
    assertResults(await runSuite(service, ['--requirements', run.revision]), run);
  });
}
