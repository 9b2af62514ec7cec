// A database of 1,000,000 tokens, beside one of 1,000.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { createHash, randomBytes } from 'node:crypto';
import { rmSync } from 'node:fs';
import { join } from 'node:path';

import { scratch } from '../../e2e/support/postern.mjs';
import { measured, median, report } from '../figures.mjs';
import { compare, load, total } from '../load.mjs';
import { callPlan, WHOAMI } from '../plans.mjs';
import { atEnd, startServer } from '../servers.mjs';

const STORED = 1000000;
const IN_USE = 1000;
const EXPIRED = 100000;
const DAY = 86400;

/** A stopped server with clients, each with a grant, and tokens. The `known` ones are spread evenly, and last longer. */
async function populated(clients, count) {
  const server = await startServer();
  await server.stop();
  const known = Array.from({ length: IN_USE }, () => randomBytes(32).toString('hex'));
  const values = known.map((token, i) => `(${(i * count) / IN_USE},x'${createHash('sha256').update(token).digest('hex')}')`);
  await server.sql(`PRAGMA cache_size = -500000; BEGIN;
    CREATE TEMP TABLE known (n INTEGER PRIMARY KEY, hash); INSERT INTO known VALUES ${values};
    INSERT INTO client_record (client_id, kind, used, created_at, metadata)
      SELECT lower(hex(randomblob(16))), 'dynamic', 1, unixepoch(), '{}' FROM generate_series(1, ${clients});
    INSERT INTO grant_record (user_id, client_id, service, binding, scope, created_at)
      SELECT u.id, client_id, s.name, binding, 'notes:read', unixepoch()
      FROM client_record, user_record u, service_record s WHERE s.name = 'notes';
    INSERT INTO token_record (hash, kind, grant_id, scope, issued_at, expires_at)
      SELECT coalesce(hash, randomblob(32)), 'access',
        (SELECT min(id) FROM grant_record) + (value + value / ${clients}) % ${clients},
        'notes:read', unixepoch(), unixepoch() + iif(hash IS NULL, ${DAY}, ${2 * DAY})
      FROM generate_series(0, ${count - 1}) LEFT JOIN known ON n = value;
    COMMIT;`);
  return { server, known };
}

let original;

/** The large database is built once, and each run gets a copy. */
async function largeSite() {
  if (!original) {
    original = { ...(await populated(STORED / 10, STORED)), copy: join(scratch(), 'data') };
    execFileSync('cp', ['-a', original.server.data, original.copy]);
  } else {
    rmSync(original.server.data, { recursive: true });
    execFileSync('cp', ['-a', original.copy, original.server.data]);
    atEnd(() => original.server.stop());
  }
  // Otherwise the server's first commits would wait for the copy.
  execFileSync('sync', ['-f', original.copy]);
  return original;
}

/** Starts a site: [calls with one token, calls with all in turn]. */
async function plansOf({ server, known }) {
  await server.restart();
  const plan = await callPlan(server.urls[0], { tokens: known, ...WHOAMI });
  return [{ ...plan, tokens: [known[IN_USE / 2]] }, plan];
}

async function startUp(server) {
  const times = [];
  while (times.length < 5) {
    await server.stop();
    const start = performance.now();
    await server.restart();
    times.push(performance.now() - start);
  }
  report('Start-up on the large database', median(times), 'ms', { atMost: 100 });
}

async function sweep(server, plan, quiet) {
  await server.stop();
  await server.sql(`PRAGMA cache_size = -500000; UPDATE token_record SET expires_at = 1
    WHERE id IN (SELECT id FROM token_record WHERE expires_at - issued_at = ${DAY} ORDER BY id LIMIT ${EXPIRED})`);
  await server.restart();
  const { p99, max } = total([await load(plan, 3)]);
  await server.stop();
  const [{ remaining }] = await server.sql('SELECT count(*) AS remaining FROM token_record WHERE expires_at = 1');
  assert.ok(remaining > 0 && remaining < EXPIRED, 'the clean-up was not under way throughout');
  const detail = measured`${EXPIRED - remaining} in 3 s; the slowest call ${max} ms; otherwise p99 ${quiet.p99} and ${quiet.max} ms`;
  report('p99 of calls while expired tokens are removed', p99, 'ms', { detail });
}

export async function scale() {
  const large = await largeSite();
  const [oneOfMany, allOfMany] = await plansOf(large);
  const [oneOfFew, allOfFew] = await plansOf(await populated(IN_USE, IN_USE));
  const results = await compare([oneOfMany, oneOfFew, allOfMany, allOfFew]);
  for (const [use, [many, few], atMost] of [['one token', results, 1.3], ['1,000 tokens in turn', results.slice(2), 1.2]]) {
    const detail = measured`${many}; among 1,000 ${few}`;
    report(`\`whoami\` with ${use}, among 1,000,000`, few.rate / many.rate, '× as slow', { atMost, detail });
  }
  await startUp(large.server);
  await sweep(large.server, allOfMany, results[2]);
}
