// postern as process 1, in a PID namespace of its own.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';

import { BINARY, execute, Postern, scratch } from '../support/postern.mjs';
import { childrenOf, eventually } from '../support/process.mjs';

const UNSHARE = ['--map-root-user', '--pid', '--fork', '--kill-child', '--mount-proc'];
const skip = (await execute('unshare', [...UNSHARE, 'true'])).status !== 0 && 'needs a PID namespace';

/** A program that becomes postern as process 1, with a child that postern did not start. */
function asFirstProcess() {
  const path = join(scratch(), 'first');
  const line = `exec unshare ${UNSHARE.join(' ')} sh -c 'sleep 600 & exec "$@"' sh '${BINARY}' "$@"`;
  writeFileSync(path, `#!/bin/sh\n${line}\n`, { mode: 0o700 });
  return path;
}

test('process 1 reaps orphans, passes signals on, and leaves the server its children', { skip }, async (t) => {
  const config = { mcpServers: { brief: { command: 'sh', args: ['-c', 'exit 7'] } } };
  const server = await new Postern({ binary: asFirstProcess(), config }).start();
  t.after(() => server.kill());
  const [first] = childrenOf(server.pid);
  const [orphan, command] = childrenOf(first);
  process.kill(orphan, 'SIGKILL');
  await eventually(() => childrenOf(first).join() === `${command}`);
  await server.waitFor('stderr', /exited with status 7/);

  process.kill(first, 'SIGHUP');
  await server.waitFor('stderr', /the configuration was reloaded/);
  process.kill(first, 'SIGTERM');
  assert.deepEqual(await server.kill(0), [0, null], server.stderr);
});

test("process 1 ends with the command's status", { skip }, async () => {
  assert.equal((await execute(asFirstProcess(), ['serve', '--nonsense'])).status, 2);
});
