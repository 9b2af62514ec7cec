// For tests of what a configuration file means.
import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';

import { connect, PER_REQUEST } from './clients/mcp.mjs';
import { ROOT, run, scratch } from './postern.mjs';

export const BASE = 'http://127.0.0.1:8750';

/** An entry for a server whose `report` tool tells how it was started. */
export const reporter = (settings = {}) => ({
  command: process.execPath,
  ...settings,
  args: [join(ROOT, 'tests/e2e/fixture/self-report.mjs'), ...(settings.args ?? [])],
});

export const service = (settings) => ({ mcpServers: { files: { command: 'cat', ...settings } } });

/** A new folder with these files. Each is an object, or the text or bytes of a file. */
export function folderWith(files) {
  const folder = scratch();
  for (const [name, contents] of Object.entries(files)) {
    const isRaw = typeof contents === 'string' || Buffer.isBuffer(contents);
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), isRaw ? contents : JSON.stringify(contents));
  }
  return folder;
}

/** Runs `postern check` on a file with these contents, which has `others` beside it. */
export function check(contents, env = {}, others = {}) {
  const cwd = folderWith({ 'postern.json': contents, ...others });
  return run(['check', '--config', 'postern.json', '--data', scratch()], { cwd, env });
}

export async function clientOf(server, name, user = 'alice') {
  const token = await server.token(user, name);
  return connect(`${server.url}/${name}/mcp`, { token, version: PER_REQUEST });
}

export const report = async (client) => (await (await client.call('report')).result()).structuredContent;
