// Gemini CLI.
import { setTimeout as pause } from 'node:timers/promises';

import { installed } from '../support/desk.mjs';

export const npmPackage = '@google/gemini-cli';
const gemini = installed('.bin/gemini');
const envFor = (desk) => ({ GEMINI_API_KEY: 'none', GOOGLE_GEMINI_BASE_URL: desk.model.url });

export async function login(desk, { headless }) {
  const { name, url } = desk.service;
  desk.write('.gemini/settings.json', {
    mcpServers: { [name]: { httpUrl: url, trust: true } },
    model: { name: 'gemini-2.5-flash' },
    general: { enableAutoUpdate: false },
    privacy: { usageStatisticsEnabled: false },
    security: { auth: { selectedType: 'gemini-api-key' }, folderTrust: { enabled: false } },
  });
  const program = desk.start([gemini], { env: envFor(desk), headless });
  if (headless) desk.watch(program);
  await program.shows(/Type your message/);
  await pause(4000);
  // The space closes the list of completions.
  await program.enter(`/mcp auth ${name} `);
  await program.shows(/Do you want to continue/);
  await program.enter();
  await program.shows(/Successfully authenticated/);
  await program.stop();
}

export const open = (desk) =>
  desk.model.sessionOf(desk.start([gemini, '--prompt', 'Begin.'], { env: envFor(desk) }));
