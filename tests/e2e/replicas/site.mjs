// Two replicas on one database, with a public URL that is neither's own address.
import { cpSync } from 'node:fs';
import { join } from 'node:path';

import { McpClient, PER_REQUEST } from '../support/clients/mcp.mjs';
import { Postern, scratch, startPostern } from '../support/postern.mjs';

/** Starts a replica of `first`, on a copy of its data directory. */
export function startReplica(first, config) {
  const data = join(scratch(), 'data');
  cpSync(first.data, data, { recursive: true, filter: (path) => !path.endsWith('/control') });
  return new Postern({ config, data, database: first.database }).start();
}

export async function startReplicas(cluster, config, users) {
  const first = await startPostern({ config, users, database: await cluster.createDatabase() });
  return [first, await startReplica(first, config)];
}

/** A client of the notes that passes the balancer by, and asks this replica. */
export function directClient(replica, token) {
  const client = new McpClient(`${replica.url}/notes/mcp`, { token, version: PER_REQUEST });
  const host = new URL(replica.urls[0]).host;
  const send = client.send.bind(client);
  client.send = (options) => send({ ...options, headers: { host, ...options.headers } });
  return client;
}
