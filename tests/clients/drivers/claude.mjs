// Claude Code.
import assert from 'node:assert/strict';

import { installed } from '../support/desk.mjs';

export const npmPackage = '@anthropic-ai/claude-code';
const claude = installed(`${npmPackage}-linux-${process.arch}/claude`);
const env = { CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: '1' };

export async function login(desk, { headless }) {
  const { name, url } = desk.service;
  await desk.run([claude, 'mcp', 'add', '--transport', 'http', name, url], { env });
  const words = [claude, 'mcp', 'login', name];
  if (headless) await desk.paste(desk.start([...words, '--no-browser'], { env, headless }));
  else await desk.run(words, { env });
}

export function open(desk) {
  const model = { ANTHROPIC_BASE_URL: desk.model.url, ANTHROPIC_API_KEY: 'none', ENABLE_TOOL_SEARCH: 'false' };
  const words = [claude, '--print', 'Begin.', '--allowedTools', `mcp__${desk.service.name}`];
  return desk.model.sessionOf(desk.start(words, { env: { ...env, ...model } }));
}

export async function reauthenticate(desk, said) {
  assert.match(said, /needs additional permissions.*re-authenticate/);
  await desk.run([claude, 'mcp', 'login', desk.service.name], { env });
}
