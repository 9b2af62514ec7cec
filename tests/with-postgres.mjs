// node tests/with-postgres.mjs COMMAND [ARG...]: runs tests on PostgreSQL, all in one cluster.
import { spawn } from 'node:child_process';
import { once } from 'node:events';

import { BINARY } from './e2e/support/postern.mjs';
import { createTemplate, startCluster } from './e2e/support/servers/postgres.mjs';

process.on('SIGINT', () => process.exit(1));
const { origin } = await startCluster();
await createTemplate(origin, BINARY);
const [command, ...args] = process.argv.slice(2);
const env = { ...process.env, POSTERN_TEST_DATABASE: 'postgresql', POSTERN_TEST_CLUSTER: origin };
const [status] = await once(spawn(command, args, { env, stdio: 'inherit' }), 'exit');
process.exit(status ?? 1);
