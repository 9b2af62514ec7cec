// The peers. Each is a function that starts it, runs `use(plan, pid)`, and ends it.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { exportJWK, generateKeyPair, SignJWT } from 'jose';

import { HANDSHAKE, PER_REQUEST } from '../e2e/support/clients/mcp.mjs';
import { BINARY, scratch } from '../e2e/support/postern.mjs';
import { callPlan, credentialsPlan, withPeer } from './load.mjs';

const here = (path) => join(import.meta.dirname, path);

/** A program of this folder, which tests/bench/run builds beside postern. */
export const tool = (name) => join(BINARY, '..', name);

const peer = (commandFor, planFor) => (use) =>
  withPeer(commandFor, async (url, pid) => use(await planFor(url), pid));

export const mcpProxy = peer(
  (port) => [process.execPath, here('node_modules/.bin/mcp-proxy'), '--host', '127.0.0.1', '--port', port, '--', tool('echo'), 'handshake'],
  (url) => callPlan(`${url}/mcp`, { version: HANDSHAKE }),
);

const keys = await generateKeyPair('ES256');
const publicKey = JSON.stringify(await exportJWK(keys.publicKey));
const token = await new SignJWT({ aud: 'bench' })
  .setProtectedHeader({ alg: 'ES256' })
  .setExpirationTime('1h')
  .sign(keys.privateKey);

export const sdkServer = peer(
  (port) => [process.execPath, here('peers/sdk-server.mjs'), port, publicKey],
  (url) => callPlan(`${url}/mcp`, { version: PER_REQUEST, token }),
);

export const provider = peer(
  (port) => [process.execPath, here('peers/provider.mjs'), port],
  (url) => credentialsPlan(`${url}/token`, { client_id: 'bench', client_secret: 'bench' }),
);

export const nginx = peer(
  (port) => {
    const folder = scratch();
    const paths = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map((name) => `${name}_temp_path .;`);
    writeFileSync(
      join(folder, 'nginx.conf'),
      `daemon off; master_process off; pid nginx.pid; events {}
       http { access_log off; keepalive_requests 100000000; ${paths.join(' ')}
              server { listen 127.0.0.1:${port}; return 200 pong; } }`,
    );
    return [tool('../nginx/usr/sbin/nginx'), '-e', 'stderr', '-p', folder, '-c', 'nginx.conf'];
  },
  (url) => ({ url, method: 'GET', expect: 'pong' }),
);
