// Starts postern and the echo servers. Whatever a section starts is stopped at its end.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';

import { BINARY, startPostern } from '../e2e/support/postern.mjs';

const stops = [];

export const atEnd = (stop) => stops.push(stop);

export async function stopServers() {
  const errors = [];
  while (stops.length) await stops.pop()().catch((error) => errors.push(error));
  if (errors.length) throw new AggregateError(errors, 'a server did not stop cleanly');
}

/** A program of this folder, which tests/bench/run builds beside postern. */
export const tool = (name) => join(BINARY, '..', name);

export function startProgram(program, args, stdio = 'ignore') {
  const child = spawn(program, args, { stdio });
  const closed = once(child, 'close');
  const end = () => child.kill();
  process.on('exit', end);
  atEnd(async () => {
    process.off('exit', end);
    end();
    await closed;
  });
  return child;
}

export const stdioEcho = (era) => ({ command: tool('echo'), args: [era] });

/** Unless `config` names others, the services are the notebook and a stdio echo server of each era. */
export async function startServer(config = {}, database = undefined) {
  const mcpServers = { notes: { builtin: 'notes' }, handshake: stdioEcho('handshake'), 'per-request': stdioEcho('per-request') };
  const server = await startPostern({ config: { mcpServers, ...config }, database });
  atEnd(() => server.stop());
  return server;
}

/** Its origin, which is https if there is a `tls` of { cert, key }. */
export async function startHttpEcho(tls) {
  const child = startProgram(tool('http_echo'), tls ? [tls.cert, tls.key] : [], ['ignore', 'pipe', 'inherit']);
  const [port] = await once(child.stdout, 'data');
  return `${tls ? 'https' : 'http'}://127.0.0.1:${Number(port)}`;
}
