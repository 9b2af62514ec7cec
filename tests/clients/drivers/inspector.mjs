// The MCP Inspector's command line, which makes one request in each run.
import { installed } from '../support/desk.mjs';

export const npmPackage = '@modelcontextprotocol/inspector';

async function inspect(desk, args, headless) {
  const words = [installed('.bin/mcp-inspector'), '--cli', desk.service.url, '--method', ...args];
  const program = desk.watch(desk.start(words, { env: { MCP_INSPECTOR_SECRET_STORE: 'file' }, headless }));
  program.shows(/\[y\/n\]/i).then(() => program.enter('y'), () => {});
  return program.finished();
}

export const login = (desk, { headless }) => inspect(desk, ['tools/list'], headless);

export const open = (desk) => ({
  tools: async () => (await inspect(desk, ['tools/list'])).match(/(?<="name": ")[^"]+/g) ?? [],
  call(tool, args) {
    const pairs = Object.entries(args).flatMap((pair) => ['--tool-arg', pair.join('=')]);
    return inspect(desk, ['tools/call', '--tool-name', tool, ...pairs]);
  },
  close() {},
});
