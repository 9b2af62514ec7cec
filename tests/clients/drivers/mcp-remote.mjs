// mcp-remote, the bridge for clients that speak only stdio.
import { HANDSHAKE } from '../../e2e/support/clients/mcp.mjs';
import { installed } from '../support/desk.mjs';
import { RpcPeer } from '../support/program.mjs';

export const npmPackage = 'mcp-remote';

export async function open(desk, headless) {
  const words = [installed('.bin/mcp-remote'), desk.service.url];
  const bridge = new RpcPeer(desk.watch(desk.start(words, { terminal: false, headless })));
  const clientInfo = { name: 'driver', version: '1' };
  await bridge.request('initialize', { protocolVersion: HANDSHAKE, capabilities: {}, clientInfo });
  bridge.notify('notifications/initialized');
  return {
    tools: async () => (await bridge.request('tools/list')).result.tools.map(({ name }) => name),
    call: async (name, args) => JSON.stringify(await bridge.request('tools/call', { name, arguments: args })),
    close: () => bridge.program.stop(),
  };
}

export const login = async (desk, { headless }) => (await open(desk, headless)).close();
