// The server of tests/e2e/fixture as a backend. `era` is 'both', 'handshake' or 'per-request'.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';

export const FIXTURE = fileURLToPath(new URL('../../fixture/server.mjs', import.meta.url));

/** An entry of mcpServers. */
export const stdioFixture = (era = 'both') => ({
  command: process.execPath,
  args: [FIXTURE, '--era', era],
  env: { NODE_COMPILE_CACHE: process.env.NODE_COMPILE_CACHE },
});

/** Starts it on HTTP: { url, stop }. */
export async function startHttpFixture(era = 'both') {
  const child = spawn(process.execPath, [FIXTURE, '--era', era, '--http'], {
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  const closed = once(child, 'close');
  process.once('exit', () => child.kill());
  const { value: url } = await createInterface(child.stdout)[Symbol.asyncIterator]().next();
  assert.ok(url, 'the fixture ended before it listened');
  return {
    url,
    stop: () => {
      child.kill();
      return closed;
    },
  };
}
