// The requests that load.mjs sends.
import { obtainTokens } from '../e2e/support/clients/login.mjs';
import { envelope, HANDSHAKE, McpClient, PER_REQUEST } from '../e2e/support/clients/mcp.mjs';
import { addClient } from '../e2e/support/clients/oauth.mjs';

export const ERA_NAMES = { [HANDSHAKE]: 'handshake', [PER_REQUEST]: 'per-request' };
export const FORM = { 'Content-Type': 'application/x-www-form-urlencoded' };
export const WHOAMI = { tool: 'whoami', expect: 'alice' };

/** Calls a tool in one era. With `tokens`, calls take turns among them. */
export async function callPlan(url, { version = PER_REQUEST, token, tokens, tool = 'echo', expect = 'pong' } = {}) {
  const { session } = await new McpClient(url, { token: token ?? tokens?.[0], version }).connect();
  const _meta = version === PER_REQUEST ? envelope() : undefined;
  const params = JSON.stringify({ name: tool, arguments: {}, _meta });
  const headers = {
    'Content-Type': 'application/json',
    Accept: 'application/json, text/event-stream',
    'MCP-Protocol-Version': version,
    ...((token || tokens) && { Authorization: `Bearer ${token ?? '@TOKEN@'}` }),
    ...(session && { 'Mcp-Session-Id': session }),
    ...(version !== HANDSHAKE && { 'Mcp-Method': 'tools/call', 'Mcp-Name': tool }),
  };
  const body = `{"jsonrpc":"2.0","id":@ID@,"method":"tools/call","params":${params}}`;
  return { url, headers, body, expect, tokens };
}

/** Calls one of postern's services, with a token from a real login. */
export async function servicePlan(server, service, options) {
  const url = `${server.url}/${service}/mcp`;
  const { access_token: token } = await obtainTokens(server, { resource: url });
  return callPlan(url, { token, ...options });
}

export const credentialsPlan = (url, { client_id, client_secret }) => ({
  url,
  headers: { ...FORM, Authorization: `Basic ${btoa(`${client_id}:${client_secret}`)}` },
  body: 'grant_type=client_credentials',
  expect: '"access_token":"ey',
});

/** Asks postern for a new machine client's tokens. */
export async function machinePlan(server) {
  const client = await addClient(server, 'bench', '--service', 'notes', '--scope', 'notes:read');
  return credentialsPlan(`${server.url}/token`, client);
}
