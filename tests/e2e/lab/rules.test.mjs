// Every rule of the lab can pass and can fail, and the manual's results are those of today's SDKs.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, before, describe, test } from 'node:test';

import { runPlainClient } from './client.mjs';
import { SDK_CLIENTS } from './sdk-clients.mjs';
import { rulesWith, startLab } from '../support/lab.mjs';
import { ROOT, run } from '../support/postern.mjs';

const SCENARIOS = JSON.parse((await run(['lab', '--list', '--json'])).stdout);
const RULES = new Map(SCENARIOS.flatMap(({ rules }) => rules).map((rule) => [rule.rule, rule]));
const MANUAL = readFileSync(join(ROOT, 'docs/lab.md'), 'utf8');

const plain = (defect) => (url, context) => runPlainClient(url, context, defect);
const owning = (name) => SCENARIOS.filter(({ rules }) => rules.some(({ rule }) => rule === name));

/** The rows of the table under a heading of the manual, each as its cells with no markup. */
function manualTable(heading) {
  const section = MANUAL.split(/^#+ /m).find((text) => text.startsWith(`${heading}\n`));
  const rows = section.split('\n').filter((line) => line.startsWith('|'));
  const cells = (row) => row.split('|').slice(1, -1);
  return rows.slice(2).map((row) => cells(row).map((cell) => cell.replaceAll('`', '').trim()));
}

let lab;
before(async () => {
  lab = await startLab();
  await lab.judge('correct', plain());
});
after(() => lab.stop());

describe('a correct client passes', () => {
  for (const { name, rules } of SCENARIOS) {
    test(name, async () => {
      const verdicts = await lab.judge(name, plain());
      const unpassed = verdicts.filter(
        ({ result, own }) => result === 'fail' || (own && result !== 'pass'),
      );
      assert.deepEqual(unpassed, [], lab.lastEnding.output);
      assert.equal(verdicts.filter(({ own }) => own).length, rules.length);
    });
  }
});

describe('a client with one defect fails exactly', () => {
  // A defect shows only where the server gives it the chance.
  const SHOWN_BY = {
    'resource-parameter': ['refresh'],
    'resource-metadata-order': ['resource-metadata-at-path', 'resource-metadata-at-root'],
    'retries-bounded': ['token-refused-for-ever', 'step-up-for-ever'],
    'scope-selection': ['scope-in-challenge'],
    'token-auth-method': ['token-auth-basic'],
  };
  for (const rule of RULES.keys()) {
    test(rule, async () => {
      for (const scenario of SHOWN_BY[rule] ?? owning(rule).map(({ name }) => name)) {
        const verdicts = await lab.judge(scenario, plain(rule));
        assert.deepEqual(rulesWith(verdicts, 'fail'), [rule], scenario);
        const { requests } = verdicts.find((verdict) => verdict.rule === rule);
        const { length } = await lab.api('transcript');
        assert.ok(requests.length > 0 && requests.every((number) => number <= length));
      }
    });
  }
});

test('a client that does nothing passes no rule', async () => {
  for (const { name } of SCENARIOS) {
    const verdicts = await lab.judge(name, () => Promise.reject(new Error('out of order')));
    assert.equal(rulesWith(verdicts, 'not exercised').length, verdicts.length, name);
  }
});

test('stopping passes only once the client has shown that it can go on', async (t) => {
  const fresh = await startLab();
  t.after(() => fresh.stop());
  const result = async () => (await fresh.judge('iss-wrong', plain()))[0].result;
  assert.equal(await result(), 'not exercised');
  await fresh.judge('correct', plain('pkce-s256'));
  assert.equal(await result(), 'not exercised');
  await fresh.judge('correct', plain());
  assert.equal(await result(), 'pass');
});

test('a client that is still at work has not failed to go on', async () => {
  const { url } = await lab.api('scenario', { name: 'correct' });
  await fetch(url, { method: 'POST' });
  assert.equal((await lab.api('verdicts'))[0].result, 'not exercised');
  assert.equal((await lab.api('finish', {}))[0].result, 'fail');
});

test('a correct client gets through --strict in every scenario', async (t) => {
  const strict = await startLab({ args: ['--strict'] });
  t.after(() => strict.stop());
  for (const { name } of SCENARIOS) {
    const verdicts = await strict.judge(name, plain());
    assert.deepEqual(rulesWith(verdicts, 'fail'), [], name);
    assert.doesNotMatch(JSON.stringify(await strict.api('transcript')), /--strict/, name);
  }
});

test('the manual lists every scenario and every rule', () => {
  const scenarios = SCENARIOS.map(({ name, lab: does, client, rules }) => {
    return [name, does, client, rules.map(({ rule }) => rule).join(', ')];
  });
  assert.deepEqual(manualTable('Scenarios'), scenarios);
  const rules = [...RULES.values()].map(({ rule, level, section, url }) => {
    return [rule, level, `[${section}](${url})`];
  });
  assert.deepEqual(manualTable('Rules'), rules);
});

for (const [name, client] of Object.entries(SDK_CLIENTS)) {
  test(`the manual has the results of ${name}`, async (t) => {
    t.mock.method(console, 'warn', () => {});
    const manifest = readFileSync(join(ROOT, 'tests/node_modules', name, 'package.json'));
    const heading = `${name} ${JSON.parse(manifest).version}`;
    const found = new Map();
    let clean = 0;
    for (const scenario of SCENARIOS) {
      const verdicts = await lab.judge(scenario.name, client);
      const remarks = verdicts.filter((v) => v.result === 'fail' || (v.own && v.result !== 'pass'));
      clean += remarks.length === 0;
      for (const { rule, level, result } of remarks) {
        const key = `${rule}|${result === 'fail' ? `fails a ${level}` : result}`;
        found.set(key, [...(found.get(key) ?? []), scenario.name]);
      }
    }
    const rows = [...found].map(([key, names]) => {
      return [...key.split('|'), names.length > 4 ? `${names.length} scenarios` : names.join(', ')];
    });
    assert.deepEqual(manualTable(heading).map((row) => row.slice(0, 3)), rows);
    assert.ok(MANUAL.includes(`${heading}\n\nPasses ${clean} of ${SCENARIOS.length} `), `${clean}`);
  });
}
