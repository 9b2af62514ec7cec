// Codex. Its app server calls a tool on request, so it needs no model.
import { installed } from '../support/desk.mjs';
import { RpcPeer } from '../support/program.mjs';

export const npmPackage = '@openai/codex';
const codex = installed('.bin/codex');

export async function login(desk, { headless }) {
  const { name, url } = desk.service;
  if (!headless) return desk.run([codex, 'mcp', 'add', name, '--url', url]);
  // `mcp add` would begin a login in the browser.
  desk.write('.codex/config.toml', `[mcp_servers.${name}]\nurl = "${url}"\n`);
  return desk.paste(desk.start([codex, 'mcp', 'login', name, '--no-browser'], { headless }));
}

export async function open(desk) {
  const app = new RpcPeer(desk.start([codex, 'app-server'], { terminal: false }));
  await app.request('initialize', {
    clientInfo: { name: 'driver', version: '1' },
    capabilities: { experimentalApi: true },
  });
  app.notify('initialized');
  const { thread } = (await app.request('thread/start')).result;
  const server = desk.service.name;
  return {
    async tools() {
      const { data } = (await app.request('mcpServerStatus/list')).result;
      return Object.keys(data.find(({ name }) => name === server).tools);
    },
    async call(tool, args) {
      const params = { threadId: thread.id, server, tool, arguments: args };
      return JSON.stringify(await app.request('mcpServer/tool/call', params));
    },
    close: () => app.program.stop(),
  };
}
