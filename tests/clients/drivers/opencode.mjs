// opencode.
import { installed } from '../support/desk.mjs';

export const npmPackage = 'opencode-ai';
const opencode = installed(`opencode-linux-${process.arch}/bin/opencode`);
const env = {
  OPENCODE_DISABLE_AUTOUPDATE: '1',
  OPENCODE_DISABLE_DEFAULT_PLUGINS: '1',
  OPENCODE_DISABLE_MODELS_FETCH: '1',
};

export async function login(desk, { headless }) {
  const { name, url } = desk.service;
  const options = { baseURL: `${desk.model.url}/v1`, apiKey: 'none' };
  desk.write('opencode.json', {
    mcp: { [name]: { type: 'remote', url } },
    provider: { scripted: { npm: '@ai-sdk/openai-compatible', options, models: { model: {} } } },
    model: 'scripted/model',
  });
  const program = desk.start([opencode, 'mcp', 'auth', name], { env, headless });
  if (headless) desk.watch(program);
  await program.finished();
}

export const open = (desk) => desk.model.sessionOf(desk.start([opencode, 'run', 'Begin.'], { env }));
