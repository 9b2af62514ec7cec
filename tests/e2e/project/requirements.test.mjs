// The check of the requirements manifest can fail, and only a test that passed proves anything.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { readManifest } from '../../requirements/manifest.mjs';
import { ROOT, execute, scratch } from '../support/postern.mjs';

function check(ids) {
  const proofs = join(scratch(), 'proofs');
  writeFileSync(proofs, ids.join('\n'));
  return execute(process.execPath, [join(ROOT, 'tests/requirements/check.mjs'), proofs]);
}

test('the check wants each entry that has no divergence, and no unknown id', async () => {
  const ids = readManifest().flatMap((entry) => (entry.divergence ? [] : [entry.id]));
  const complete = await check(ids);
  assert.equal(complete.status, 0, complete.stderr);
  const { status, stderr } = await check([...ids.slice(1), 'made:up']);
  assert.equal(status, 1);
  assert.match(stderr, new RegExp(`^no passing test proves ${ids[0]} .*\na test names made:up,`));
});

test('failed, skipped and unfinished tests prove nothing', async () => {
  const file = join(scratch(), 'sample.test.mjs');
  writeFileSync(
    file,
    `import { describe, test } from 'node:test';
    import { proves } from '${new URL('../support/proves.mjs', import.meta.url)}';
    for (const id of ['first', 'failed', 'second']) {
      test(id, (t) => { proves(t, id); if (id === 'failed') throw new Error(); });
    }
    test('skipped', (t) => { proves(t, 'skipped'); t.skip(); });
    test('unfinished', { todo: true }, (t) => proves(t, 'unfinished'));
    test('parent', (t) => { proves(t, 'parent'); return t.test('child', () => { throw 1; }); });
    describe('suite', () => test('nested', (t) => proves(t, 'third', 'fourth')));`,
  );
  const reporter = `--test-reporter=${join(ROOT, 'tests/requirements/reporter.mjs')}`;
  const env = { NODE_TEST_CONTEXT: undefined };
  const { stdout } = await execute(process.execPath, ['--test', reporter, file], { env });
  assert.equal(stdout, 'first\nsecond\nthird\nfourth\n');
});
