// Runs the WebAuthn ceremony of the form that has data-passkey, and posts the answer.
// authz/login/passkey.c writes the options, with base64url in place of bytes.
'use strict';
const form = document.querySelector('form[data-passkey]');
const problem = form.querySelector('[role=alert]');
let busy = false;

const decode = (text) =>
  Uint8Array.from(atob(text.replaceAll('-', '+').replaceAll('_', '/')), (c) => c.charCodeAt(0));
const encode = (bytes) =>
  btoa(String.fromCharCode(...new Uint8Array(bytes)))
    .replaceAll('+', '-').replaceAll('/', '_').replaceAll('=', '');

async function answer() {
  const publicKey = JSON.parse(form.dataset.passkey);
  const { user, allowCredentials, excludeCredentials } = publicKey;
  publicKey.challenge = decode(publicKey.challenge);
  for (const item of user ? [user, ...excludeCredentials] : allowCredentials) item.id = decode(item.id);
  const { rawId, response } = await navigator.credentials[user ? 'create' : 'get']({ publicKey });
  return {
    credential_id: rawId,
    client_data: response.clientDataJSON,
    authenticator_data: response.authenticatorData ?? response.getAuthenticatorData(),
    public_key: response.getPublicKey?.(),
    signature: response.signature,
    user_handle: response.userHandle,
  };
}

function explain(error) {
  if (!window.PublicKeyCredential) return 'This browser has no passkeys.';
  if (error.name === 'InvalidStateError') return 'This device holds a passkey for your account already.';
  if (error.name === 'NotAllowedError') return 'No passkey was used: the request was cancelled or timed out, or none fits.';
  return `The browser could not use a passkey: ${error.message}`;
}

form.addEventListener('submit', async (event) => {
  event.preventDefault();
  if (busy) return;
  busy = true;
  problem.hidden = true;
  try {
    for (const [name, bytes] of Object.entries(await answer())) {
      const input = form.elements[name] ?? form.appendChild(document.createElement('input'));
      Object.assign(input, { type: 'hidden', name, value: encode(bytes) });
    }
    form.submit();
  } catch (error) {
    Object.assign(problem, { textContent: explain(error), hidden: false });
    busy = false;
  }
});
window.addEventListener('pageshow', () => (busy = false));
