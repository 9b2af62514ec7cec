// The part of fetch that the lab's reference clients use, at a fraction of the processor time. The
// lab's tests make thousands of requests. No redirect is followed.
import { once } from 'node:events';
import { request } from 'node:http';

async function readText(reply) {
  let text = '';
  await once(reply.setEncoding('utf8').on('data', (part) => (text += part)), 'end');
  return text;
}

export async function leanFetch(url, { method, headers, body, signal } = {}) {
  const sent = request(url, { method, headers, signal });
  if (body instanceof URLSearchParams) {
    sent.setHeader('content-type', 'application/x-www-form-urlencoded');
  }
  const [reply] = await once(sent.end(body?.toString()), 'response').catch((cause) => {
    throw new TypeError('fetch failed', { cause });
  });
  const isStream = reply.headers['content-type'] === 'text/event-stream';
  const text = isStream && method === 'GET' ? undefined : await readText(reply);
  return {
    url: String(url),
    status: reply.statusCode,
    ok: reply.statusCode < 300,
    headers: { has: (name) => name in reply.headers, get: (name) => reply.headers[name] ?? null },
    body: { cancel: () => void reply.destroy() },
    text: async () => text,
    json: async () => JSON.parse(text),
  };
}
