// For `node --import`: adds BEARER_TOKEN to the program's requests to BEARER_ORIGIN, and to no
// others. The official conformance suite has no option for a token.
import { subscribe } from 'node:diagnostics_channel';
import http from 'node:http';

const origin = process.env.BEARER_ORIGIN;
const authorization = `Bearer ${process.env.BEARER_TOKEN}`;

// Both fetch() and the undici package announce their requests here.
subscribe('undici:request:create', ({ request }) => {
  if (new URL(request.origin).origin === origin) request.addHeader('authorization', authorization);
});

const { request } = http;
http.request = (options, ...rest) => {
  const outgoing = request(options, ...rest);
  if (`http://${options.hostname}:${options.port}` === origin) {
    outgoing.setHeader('authorization', authorization);
  }
  return outgoing;
};
