// Requests to the OAuth endpoints that return errors as values, and keys for private_key_jwt.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';

import { SignJWT, exportJWK, generateKeyPair } from 'jose';

export const FORM = 'application/x-www-form-urlencoded';
export const ASSERTION_TYPE = 'urn:ietf:params:oauth:client-assertion-type:jwt-bearer';

/** { status, headers, body }, where the body is parsed JSON. */
export async function send(url, options) {
  const response = await fetch(url, options);
  const text = await response.text();
  return { status: response.status, headers: response.headers, body: text && JSON.parse(text) };
}

/** Posts a form. An array repeats its name, and undefined leaves it out. */
export function post(server, path, fields, headers) {
  const pairs = Object.entries(fields).flatMap(([name, values]) =>
    [values ?? []].flat().map((value) => [name, value]),
  );
  return send(server.url + path, { method: 'POST', headers, body: new URLSearchParams(pairs) });
}

export function register(server, metadata) {
  const body = typeof metadata === 'string' ? metadata : JSON.stringify(metadata);
  const headers = { 'content-type': 'application/json' };
  return send(`${server.url}/register`, { method: 'POST', headers, body });
}

/** Refreshes what obtainTokens() returned; `fields` override the request's. */
export function refresh(server, { client, refresh_token }, fields) {
  const request = { grant_type: 'refresh_token', client_id: client.client_id, refresh_token };
  return post(server, '/token', { ...request, ...fields });
}

export const basic = (id, secret) => ({ authorization: `Basic ${btoa(`${id}:${secret}`)}` });

export const discover = async (server) =>
  (await send(`${server.url}/.well-known/oauth-authorization-server`)).body;

/** The body of a reply that must have this status. */
export function accepted({ status, body }, expected = 200) {
  assert.equal(status, expected, JSON.stringify(body));
  return body;
}

export function assertRefused({ status, body }, expectedStatus, error, description = /./) {
  assert.deepEqual([status, body.error], [expectedStatus, error], JSON.stringify(body));
  assert.match(body.error_description, description);
}

/** The HTTP status with which a notes service answers a call that carries `token`. */
export async function gateStatus(server, token, url = server.urls[0]) {
  const response = await fetch(url, {
    method: 'POST',
    headers: {
      authorization: `Bearer ${token}`,
      accept: 'application/json',
      'content-type': 'application/json',
    },
    body: JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'tools/list' }),
  });
  await response.arrayBuffer();
  return response.status;
}

/** Runs `postern client add`: { client_id, client_secret }. */
export const addClient = async (server, name, ...flags) =>
  JSON.parse(await server.admin(['client', 'add', name, '--json', ...flags]));

export async function signingKey(alg = 'ES256', kid = randomUUID()) {
  const { privateKey, publicKey } = await generateKeyPair(alg, { extractable: true });
  return { alg, kid, privateKey, publicKey, jwk: { ...(await exportJWK(publicKey)), kid } };
}

/** The form fields of a valid assertion, unless `claims` or `header` spoil it. */
export async function assertion(server, clientId, key, claims, header) {
  const exp = Math.floor(Date.now() / 1000) + 60;
  const standard = { iss: clientId, sub: clientId, aud: server.url, jti: randomUUID(), exp };
  const jwt = await new SignJWT({ ...standard, ...claims })
    .setProtectedHeader({ alg: key.alg, kid: key.kid, ...header })
    .sign(key.privateKey);
  return { client_assertion_type: ASSERTION_TYPE, client_assertion: jwt };
}
