// A server whose disk and clock the test controls, through fixture/faults.c.
import { writeFileSync } from 'node:fs';
import { globalAgent } from 'node:http';
import { constants } from 'node:os';
import { join } from 'node:path';

import { compileFixture, scratch, startPostern } from './postern.mjs';

const library = await compileFixture('faults', '-shared', '-fPIC');

/**
 * As startPostern(), and stopped when the test ends. `server.injectFaults(faults)` replaces the faults
 * in force: `read`, `write` and `sync` name an errno, and `jumped` is the clock's error in seconds.
 * `server.advanceClock(seconds)` makes that much time go by at once.
 */
export async function startWithFaults(t, options) {
  const file = join(scratch(), 'orders');
  const orders = new BigInt64Array(5);
  writeFileSync(file, orders);
  const env = { LD_PRELOAD: library, FAULTS_FILE: file, ASAN_OPTIONS: 'verify_asan_link_order=0' };
  const server = await startPostern({ ...options, env: { ...options?.env, ...env } });
  server.injectFaults = ({ read, write, sync, jumped = 0 } = {}) => {
    const errors = [read, write, sync].map((name) => constants.errno[name] ?? 0);
    orders.set([...errors, jumped].map(BigInt));
    writeFileSync(file, orders, { flag: 'r+' });
  };
  server.advanceClock = (seconds) => {
    orders[4] += BigInt(seconds);
    for (const idle of Object.values(globalAgent.freeSockets).flat()) idle.destroy(); // or they time out in use
    writeFileSync(file, orders, { flag: 'r+' });
  };
  t.after(() => {
    server.injectFaults();
    return server.stop();
  });
  return server;
}
