// Measures postern beside its peers, and prints the figures for docs/performance.md.
//
//   bench.mjs [--runs N] [SECTION...]
import assert from 'node:assert/strict';
import { parseArgs } from 'node:util';

import { beginSection, FILE, summary } from './figures.mjs';
import { idle, large } from './sections/memory.mjs';
import { postgres } from './sections/postgres.mjs';
import { bundle, dpop, relay, whoami } from './sections/relay.mjs';
import { scale } from './sections/scale.mjs';
import { flood, tokens } from './sections/tokens.mjs';
import { https, tls, upstream } from './sections/upstream.mjs';
import { stopServers } from './servers.mjs';

const SECTIONS = { relay, upstream, https, tls, dpop, bundle, whoami, tokens, flood, scale, large, idle, postgres };

const { values, positionals } = parseArgs({ options: { runs: { type: 'string', default: '1' } }, allowPositionals: true });
const chosen = positionals.length ? positionals : Object.keys(SECTIONS);
assert.match(values.runs, /^[1-9]\d*$/, '--runs takes a number');
assert.ok(chosen.every((name) => Object.hasOwn(SECTIONS, name)), `the sections are ${Object.keys(SECTIONS).join(', ')}`);

// A section that fails costs only its own figures.
for (let run = 1; run <= Number(values.runs); run++) {
  for (const name of chosen) {
    console.error(`== run ${run}: ${name} (after ${Math.round(process.uptime())} s)`);
    beginSection(run, name);
    for (const step of [SECTIONS[name], stopServers]) {
      await step().catch((error) => {
        console.error(error);
        process.exitCode = 1;
      });
    }
  }
}
console.log(summary([FILE]));
console.error(`== ${process.exitCode ? 'a section FAILED' : 'done'} in ${Math.round(process.uptime())} s`);
