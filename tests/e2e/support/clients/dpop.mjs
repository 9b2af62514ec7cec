// A DPoP key (RFC 9449) whose proofs a test can spoil, and requests that carry them.
import { createHash, randomUUID } from 'node:crypto';

import { SignJWT, calculateJwkThumbprint } from 'jose';

import { McpClient, PER_REQUEST } from './mcp.mjs';
import { post, signingKey } from './oauth.mjs';

export const now = () => Math.floor(Date.now() / 1000);
export const hashOf = (token) => createHash('sha256').update(token).digest('base64url');

export async function dpopKey(alg) {
  const key = await signingKey(alg);
  return { ...key, jkt: await calculateJwkThumbprint(key.jwk) };
}

/** A valid proof for a POST to `htu`, unless `claims` or `header` spoil it. */
export function proof(key, htu, claims, header) {
  return new SignJWT({ jti: randomUUID(), htm: 'POST', htu, iat: now(), ...claims })
    .setProtectedHeader({ typ: 'dpop+jwt', alg: key.alg, jwk: key.jwk, ...header })
    .sign(key.privateKey, { crit: { unknown: true } });
}

/** Posts a form with a proof of `key`, or with none if there is no key. */
export async function postWithKey(server, path, fields, key, claims) {
  return post(server, path, fields, key && { dpop: await proof(key, server.url + path, claims) });
}

/** Calls `whoami` with this DPoP header: { status, headers, body }, as send() in oauth.mjs. */
export async function callWithProof(url, token, dpop, scheme = 'DPoP') {
  const headers = { authorization: `${scheme} ${token}`, dpop };
  const reply = await new McpClient(url, { version: PER_REQUEST }).call('whoami', {}, { headers });
  return { status: reply.status, headers: reply.headers, body: await reply.answer() };
}

export async function callWithKey(url, token, key, claims) {
  return callWithProof(url, token, await proof(key, url, { ath: hashOf(token), ...claims }));
}
