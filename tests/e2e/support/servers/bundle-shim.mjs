// A proxy that shows one member of a bundle under that member's own names for its tools and prompts.
// It changes nothing else, so a client that knows only those names can test the bundle.
import { once } from 'node:events';
import { createServer, request as httpRequest } from 'node:http';
import { text } from 'node:stream/consumers';

const NAMED = ['tools/call', 'prompts/get'];

function parse(body) {
  try {
    return JSON.parse(body);
  } catch {
    return undefined;
  }
}

/** Mcp-Name gets the prefix too, in whichever form it has, so that a mismatch stays one. */
function prefixedHeader(value, prefix) {
  const [, encoded] = value.match(/^=\?base64\?(.*)\?=$/) ?? [];
  return encoded === undefined ? prefix + value : `=?base64?${btoa(prefix + atob(encoded))}?=`;
}

/** { url, target, stop }. Set `target` to the URL at which postern listens. */
export async function startBundleShim(member) {
  const prefix = `${member}__`;
  const shim = {};
  const server = createServer(async (request, response) => {
    let body = await text(request);
    const [message, headers] = [parse(body), { ...request.headers }];
    const named = NAMED.includes(message?.method) ? message.params : message?.params?.ref;
    if (typeof named?.name === 'string') {
      named.name = prefix + named.name;
      body = JSON.stringify(message);
      headers['content-length'] = Buffer.byteLength(body);
      delete headers['transfer-encoding'];
      if (headers['mcp-name']) headers['mcp-name'] = prefixedHeader(headers['mcp-name'], prefix);
    }
    const onward = httpRequest(shim.target + request.url, { method: request.method, headers }, async (reply) => {
      const lists = /^(tools|prompts)\/list$/.test(message?.method);
      if (lists) delete reply.headers['content-length'];
      response.writeHead(reply.statusCode, reply.headers).flushHeaders();
      if (lists) response.end((await text(reply)).replaceAll(`"name":"${prefix}`, '"name":"'));
      else reply.on('error', () => response.destroy()).pipe(response);
    });
    response.on('close', () => response.writableFinished || onward.destroy());
    onward.on('error', () => response.destroy()).end(body);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  shim.url = `http://127.0.0.1:${server.address().port}`;
  shim.stop = () => server.close().closeAllConnections();
  return shim;
}
