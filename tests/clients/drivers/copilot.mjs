// GitHub Copilot CLI. Each call is a prompt of its own, as when a user returns to an idle session.
import { setTimeout as pause } from 'node:timers/promises';

import { installed } from '../support/desk.mjs';

export const npmPackage = '@github/copilot';
const copilot = installed('.bin/copilot');
const SETTLE_MS = 3000;

async function start(desk, headless) {
  const env = {
    COPILOT_OFFLINE: 'true',
    COPILOT_MODEL: 'gpt-4.1',
    COPILOT_PROVIDER_BASE_URL: `${desk.model.url}/v1`,
    COPILOT_PROVIDER_API_KEY: 'none',
  };
  const words = [copilot, '--disable-builtin-mcps', '--allow-tool', desk.service.name];
  const program = desk.start(words, { env, headless });
  await program.shows(/trust/i);
  await program.enter();
  await pause(SETTLE_MS);
  return program;
}

export async function login(desk, { headless, loggedIn }) {
  const { name, url } = desk.service;
  await desk.run([copilot, 'mcp', 'add', '--transport', 'http', name, url]);
  const program = await start(desk, headless);
  if (headless) await desk.watch(program).enter(`/mcp auth ${name}`);
  await loggedIn();
  await pause(SETTLE_MS);
  await program.stop();
}

export async function open(desk) {
  const program = await start(desk);
  async function inTurn(act) {
    await program.enter('Go on.');
    const outcome = await act();
    await desk.model.endTurn();
    await pause(SETTLE_MS);
    return outcome;
  }
  return {
    tools: () => inTurn(() => desk.model.tools()),
    call: (tool, args) => inTurn(() => desk.model.call(tool, args)),
    close: () => program.stop(),
  };
}
