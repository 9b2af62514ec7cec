// Second factors: oathtool as the app, and authenticators in software and in Chromium.
import assert from 'node:assert/strict';
import { createHash, generateKeyPairSync, randomBytes, sign } from 'node:crypto';

import { execute } from '../postern.mjs';

/** The code that an app shows, `ahead` seconds from now. */
export async function oathtool(secret, ahead = 0) {
  const now = `--now=@${Math.floor(Date.now() / 1000) + ahead}`;
  const { status, stdout, stderr } = await execute('oathtool', ['--totp', '--base32', now, secret]);
  assert.equal(status, 0, stderr);
  return stdout.trim();
}

export const secretOn = (page) =>
  new URL(page.text.match(/otpauth:\S+/)[0]).searchParams.get('secret');

export const recoveryCodesOn = (page) => page.text.match(/\b(\w{4}-){3}\w{4}\b/g);

/** The options of the ceremony that a page offers, or undefined. */
export function passkeyOptions(page) {
  const [, json] = page.html.match(/data-passkey="([^"]*)"/) ?? [];
  return json && JSON.parse(json.replaceAll('&quot;', '"'));
}

const sha256 = (bytes) => createHash('sha256').update(bytes).digest();
const base64url = (bytes) => Buffer.from(bytes).toString('base64url');

export const FLAGS = { present: 1, verified: 4, eligible: 8, backedUp: 16, credential: 64 };

/** One passkey, with the browser's part. Its methods return a form's fields, with any `flaws`. */
export class SoftPasskey {
  id = randomBytes(32);

  constructor(type = 'ec', options = { namedCurve: 'P-256' }) {
    Object.assign(this, generateKeyPairSync(type, options), { digest: type === 'ed25519' ? null : 'sha256' });
  }

  #ceremony(page, type, usualFlags, { client, rpId = page.url.hostname, flags = usualFlags, counter = 0 }) {
    const { challenge } = passkeyOptions(page);
    const head = Buffer.concat([sha256(rpId), Buffer.from([flags, 0, 0, 0, 0])]);
    head.writeUInt32BE(counter, 33);
    return [JSON.stringify({ type, challenge, origin: page.url.origin, ...client }), head];
  }

  create(page, flaws = {}) {
    const flags = FLAGS.present | FLAGS.verified | FLAGS.credential;
    const [clientData, head] = this.#ceremony(page, 'webauthn.create', flags, flaws);
    const { id = this.id } = flaws;
    const length = Buffer.from([id.length >> 8, id.length & 255]);
    this.handle ??= passkeyOptions(page).user.id;
    return {
      client_data: base64url(clientData),
      authenticator_data: base64url(Buffer.concat([head, Buffer.alloc(16), length, id])),
      public_key: base64url(this.publicKey.export({ type: 'spki', format: 'der' })),
      ...flaws.fields,
    };
  }

  get(page, flaws = {}) {
    const [clientData, head] = this.#ceremony(page, 'webauthn.get', FLAGS.present | FLAGS.verified, flaws);
    const signed = Buffer.concat([head, sha256(clientData)]);
    return {
      credential_id: base64url(this.id),
      client_data: base64url(clientData),
      authenticator_data: base64url(head),
      signature: base64url(sign(this.digest, signed, flaws.key ?? this.privateKey)),
      user_handle: this.handle,
      ...flaws.fields,
    };
  }
}

/** Chromium's own authenticator, which by default keeps passkeys and verifies its user. */
export async function addVirtualAuthenticator(devTools, options) {
  await devTools.send('WebAuthn.enable');
  const abilities = { hasResidentKey: true, hasUserVerification: true, isUserVerified: true };
  return devTools.send('WebAuthn.addVirtualAuthenticator', {
    options: { protocol: 'ctap2', transport: 'usb', ...abilities, ...options },
  });
}
