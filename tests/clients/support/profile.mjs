// What a client does on the wire, in the form that tests/e2e/oauth/real-clients.test.mjs replays.
import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

import { ROOT } from '../../e2e/support/postern.mjs';

const FILE = join(ROOT, 'tests/e2e/fixture/real-clients.json');
const FRESH = ['client_id', 'code_challenge', 'nonce', 'redirect_uri', 'refresh_token', 'state'];

const lasting = (fields) => Object.fromEntries([...fields].filter(([name]) => !FRESH.includes(name)));
const isRefresh = ({ body }) => body.includes('grant_type=refresh_token');
const isCallOf = (method) => ({ body }) => body.includes(`"method":"${method}"`);

/** How the client registered, logged in, refreshed and listened. */
export function describeLogin({ exchanges, url }) {
  const at = (wanted) => exchanges.find(({ path }) => path === wanted);
  const listen = exchanges.find(isCallOf('subscriptions/listen'));
  const stated = exchanges.find(isCallOf('tools/call')).headers['mcp-protocol-version'];
  const profile = {
    registration: JSON.parse(at('/register').body),
    authorization: lasting(Object.entries(at('/authorize').query)),
    refresh: lasting(new URLSearchParams(exchanges.find(isRefresh).body)),
    protocol: stated ?? JSON.parse(exchanges.find(isCallOf('initialize')).body).params.protocolVersion,
    omitsVersionHeader: stated ? undefined : true,
    listen: listen && JSON.parse(listen.body).params.notifications,
  };
  const text = JSON.stringify(profile).replaceAll(url, 'ISSUER');
  return JSON.parse(text.replace(/(\/\/(localhost|127\.0\.0\.1)):\d+/g, '$1:9'));
}

/** What the client did about the first 403 among these exchanges. */
export function describeStepUp(exchanges) {
  const refused = exchanges.findIndex(({ status }) => status === 403);
  assert.ok(refused >= 0, 'nothing was refused');
  const later = exchanges.slice(refused);
  const authorization = later.find(({ path }) => path === '/authorize');
  const refresh = later.find(isRefresh);
  if (!authorization) {
    const scope = refresh && (new URLSearchParams(refresh.body).get('scope') ?? undefined);
    return { does: refresh ? 'refresh' : 'nothing', ...(scope && { scope }) };
  }
  const registersAnew = later.some(({ path }) => path === '/register');
  return { does: 'authorize', scope: authorization.query.scope, registersAnew };
}

export function assertRecorded(client, profile) {
  const profiles = JSON.parse(readFileSync(FILE));
  if (process.env.RECORD) writeFileSync(FILE, `${JSON.stringify({ ...profiles, [client]: profile }, null, 2)}\n`);
  else assert.deepEqual(profile, profiles[client]);
}
