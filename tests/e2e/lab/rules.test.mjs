// Walks the lab's own table of rules, in both profiles: each can pass, can fail, and does not pass a
// client that breaks off. The manual's results are those of today's clients.
import assert from 'node:assert/strict';
import { copyFileSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { after, before, describe, test } from 'node:test';

import { referenceClient, SHOWN_BY } from './reference-clients.mjs';
import { SDK_CLIENTS } from './sdk-clients.mjs';
import { leanFetch } from '../support/clients/lean-fetch.mjs';
import { LabPool, rulesWith } from '../support/lab.mjs';
import { ROOT, run, scratch } from '../support/postern.mjs';

const MANUAL = ['scenarios', 'results'].map((page) => readFileSync(join(ROOT, `docs/lab-${page}.md`), 'utf8')).join('');
const TOGETHER = { concurrency: true };

/** As a shell reports them. Only a stop with an error, which is not among them, may pass. */
const BAD_ENDINGS = {
  crashes: { status: 139, output: 'Segmentation fault' },
  hangs: { status: 124, output: 'waiting' },
  'does nothing': { status: 0, output: '' },
};

/** How many more requests the client of each lab may make, by the lab's origin. */
const allowances = new Map();
const realFetch = globalThis.fetch;
globalThis.fetch = (target, options) => {
  const allowance = allowances.get(new URL(target).origin);
  const isCut = allowance && allowance.requests-- <= 0;
  return isCut ? Promise.reject(new Error('cut off')) : leanFetch(target, options);
};

/** A client that waits before its next request need not, if that will fail. */
globalThis.fetch.isCutOff = (url) => allowances.get(new URL(url).origin)?.requests <= 0;

async function loadProfile(name, labCount) {
  const list = await run(['lab', '--profile', name, '--list', '--json']);
  const scenarios = JSON.parse(list.stdout);
  const rules = new Map(scenarios.flatMap(({ rules: own }) => own).map((r) => [r.rule, r]));
  const owning = (wanted) =>
    scenarios.filter(({ rules: own }) => own.some((r) => r.rule === wanted)).map((s) => s.name);
  const client = (defect) => referenceClient(name, defect);
  const labs = new LabPool();
  // --strict only refuses more, so a client that is correct there is correct without it.
  const strict = new LabPool();
  const introduce = async (lab) => {
    for (const control of ['correct', 'authorize-error']) await lab.judge(control, client());
  };
  const start = () =>
    Promise.all([
      labs.start(labCount, { args: ['--profile', name] }, introduce),
      strict.start(Math.ceil(labCount / 2), { args: ['--profile', name, '--strict'] }, introduce),
    ]);
  return { name, scenarios, rules, owning, client, labs, strict, start };
}

const PROFILES = await Promise.all([loadProfile('mcp', 4), loadProfile('oauth', 1)]);
const [MCP, OAUTH] = PROFILES;
before(() => Promise.all(PROFILES.map(({ start }) => start())));
after(() => Promise.all(PROFILES.flatMap(({ labs, strict }) => [labs.stop(), strict.stop()])));

/** The client, but for every request after the first few. */
const cutAfter = (requests, client) => (url, context) => {
  const { origin } = new URL(url);
  allowances.set(origin, { requests });
  return client(url, context).finally(() => allowances.delete(origin));
};

const unpassed = (verdicts) =>
  verdicts.filter(({ result, own }) => result === 'fail' || (own && result !== 'pass'));

for (const { name: profile, scenarios, rules, owning, client, labs, strict } of PROFILES) {
  const correctRuns = new Map();

  describe(`${profile}: a correct client passes, also under --strict:`, TOGETHER, () => {
    for (const { name, rules: own } of scenarios) {
      test(name, () =>
        strict.use(async (lab) => {
          const verdicts = await lab.judge(name, client());
          const transcript = await lab.api('transcript');
          correctRuns.set(name, { verdicts, stopped: lab.lastEnding.status !== 0, transcript });
          assert.deepEqual(unpassed(verdicts), [], lab.lastEnding.output);
          assert.equal(verdicts.filter((verdict) => verdict.own).length, own.length);
          assert.doesNotMatch(JSON.stringify(transcript), /--strict/);
        }),
      );
    }
  });

  describe(`${profile}: a client with one defect fails exactly`, TOGETHER, () => {
    // OAuth alone leaves a client free to give up at these.
    const allowed = profile === 'oauth' ? ['registers', 'lost-reply-recovered'] : [];
    for (const rule of [...rules.keys()].filter((name) => !allowed.includes(name))) {
      test(rule, () =>
        labs.use(async (lab) => {
          for (const scenario of SHOWN_BY[rule] ?? owning(rule)) {
            const verdicts = await lab.judge(scenario, client(rule));
            assert.deepEqual(rulesWith(verdicts, 'fail'), [rule], scenario);
            assert.ok(verdicts.find((verdict) => verdict.rule === rule).requests.length > 0);
          }
          if (rule === 'authorization-error-reported') await lab.judge('authorize-error', client());
        }),
      );
    }
  });

  // The point is just before the request that earned the correct client its pass or, if it earned
  // that by stopping, where it stopped.
  describe(`${profile}: a client that crashes, hangs or does nothing does not pass`, TOGETHER, () => {
    for (const rule of rules.keys()) {
      test(rule, () =>
        labs.use(async (lab) => {
          const [scenario] = SHOWN_BY[rule] ?? owning(rule);
          const { verdicts, stopped, transcript } = correctRuns.get(scenario);
          const { requests } = verdicts.find((verdict) => verdict.rule === rule);
          const point = stopped && requests.length === 1 ? transcript.length : requests.at(-1) - 1;
          for (const [how, ending] of Object.entries(BAD_ENDINGS)) {
            const found = await lab.judge(scenario, cutAfter(point, client()), ending);
            assert.ok(!rulesWith(found, 'pass').includes(rule), `${scenario}: it ${how}`);
            if (how === 'hangs') assert.deepEqual(rulesWith(found, 'fail'), [], 'it may be slow');
          }
          if (scenario === 'authorize-error') await lab.judge(scenario, client());
        }),
      );
    }
  });

  test(`${profile}: a client that makes no request gets no verdict`, () =>
    labs.use(async (lab) => {
      for (const { name, optional } of scenarios) {
        const verdicts = await lab.judge(name, () => Promise.reject(new Error('out of order')));
        assert.equal(rulesWith(verdicts, 'not exercised').length, verdicts.length, name);
        assert.ok(optional || (await lab.api('state')).incomplete, name);
      }
    }));
}

/** The rows of the table under a heading of the manual, each as its cells with no markup. */
function manualTable(heading) {
  const section = MANUAL.split(/^#+ /m).find((text) => text.startsWith(`${heading}\n`));
  const rows = section.split('\n').filter((line) => line.startsWith('|'));
  const cells = (row) => row.split('|').slice(1, -1);
  return rows.slice(2).map((row) => cells(row).map((cell) => cell.replaceAll('`', '').trim()));
}

test('the manual lists every scenario and every rule', () => {
  const scenarios = MCP.scenarios.map(({ name, lab: does, client, rules, optional }) => {
    const marked = optional ? `${name} (optional)` : name;
    return [marked, does, client, rules.map(({ rule }) => rule).join(', ')];
  });
  assert.deepEqual(manualTable('Scenarios'), scenarios);
  const rules = [...MCP.rules.values()].map(({ rule, level, section, url }) => {
    const plain = OAUTH.rules.get(rule)?.section ?? '';
    return [rule, level, `[${section}](${url})`, plain === section ? 'The same' : plain];
  });
  assert.deepEqual(manualTable('Rules'), rules);
});

/** Scenarios for an optional feature that the client does not use are left out. */
async function checkResults({ scenarios, labs }, name, client) {
  globalThis.fetch = realFetch;
  const manifest = readFileSync(join(ROOT, 'tests/node_modules', name, 'package.json'));
  const heading = `${name} ${JSON.parse(manifest).version}`;
  const runs = await Promise.all(
    scenarios.map(async ({ name: scenario }) => {
      return { scenario, verdicts: await labs.use((lab) => lab.judge(scenario, client)) };
    }),
  );
  const taken = runs.filter(({ verdicts }) => !verdicts.every((v) => /optional$/.test(v.detail)));
  const found = new Map();
  for (const { scenario, verdicts } of taken) {
    for (const { rule, level, result } of unpassed(verdicts)) {
      const key = `${rule}|${result === 'fail' ? `fails a ${level}` : result}`;
      found.set(key, [...(found.get(key) ?? []), scenario]);
    }
  }
  const rows = [...found].map(([key, names]) => {
    return [...key.split('|'), names.length > 4 ? `${names.length} scenarios` : names.join(', ')];
  });
  assert.deepEqual(manualTable(heading).map((row) => row.slice(0, 3)), rows);
  const clean = taken.filter(({ verdicts }) => unpassed(verdicts).length === 0).length;
  const summary = `Passes ${clean} of ${taken.length} `;
  assert.ok(MANUAL.includes(`${heading}\n\n${summary}`), summary);
}

for (const [name, client] of Object.entries(SDK_CLIENTS)) {
  test(`the manual has the results of ${name}`, (t) => {
    t.mock.method(console, 'warn', () => {});
    return checkResults(MCP, name, client);
  });
}

test('the manual has the results of openid-client', async () => {
  const folder = scratch();
  symlinkSync(join(ROOT, 'tests/node_modules'), join(folder, 'node_modules'));
  copyFileSync(join(ROOT, 'contrib/lab/openid-client.mjs'), join(folder, 'adapter.mjs'));
  const adapter = await import(join(folder, 'adapter.mjs'));
  await checkResults(OAUTH, 'openid-client', adapter.run);
});
