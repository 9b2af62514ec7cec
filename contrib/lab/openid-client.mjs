// openid-client 6 as a command for `postern lab`. Copy this file to where the package is installed:
//
//     npm install openid-client
//     postern lab --profile oauth --all -- node openid-client.mjs
//
// Every check is the library's own. This file chooses how to authenticate and keeps the refresh
// token, as the library expects of an application, and does not recover from any error.
import { createPrivateKey } from 'node:crypto';
import { realpathSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

import * as client from 'openid-client';

const REDIRECT_URI = 'http://127.0.0.1/callback';

/** The lab listens on plain HTTP. */
const OPTIONS = { execute: [client.allowInsecureRequests] };

/** The server may register another method than was asked for. */
function authenticateAsRegistered(server, metadata, body, headers) {
  const method = {
    client_secret_basic: client.ClientSecretBasic,
    client_secret_post: client.ClientSecretPost,
    none: client.None,
  }[metadata.token_endpoint_auth_method];
  if (!method) throw new Error(`cannot authenticate by ${metadata.token_endpoint_auth_method}`);
  return method(metadata.client_secret)(server, metadata, body, headers);
}

async function authenticationFor({ client_secret: secret, private_key_pem: pem }) {
  if (!pem) return secret ? client.ClientSecretBasic(secret) : client.None();
  const der = createPrivateKey(pem).export({ type: 'pkcs8', format: 'der' });
  const curve = { name: 'ECDSA', namedCurve: 'P-256' };
  return client.PrivateKeyJwt(await crypto.subtle.importKey('pkcs8', der, curve, false, ['sign']));
}

async function configure(issuer, context) {
  const given = context.preregistered_client ?? context;
  if (given.client_id) {
    return client.discovery(issuer, given.client_id, {}, await authenticationFor(given), OPTIONS);
  }
  const metadata = {
    client_name: 'openid-client',
    redirect_uris: [REDIRECT_URI],
    grant_types: ['authorization_code', 'refresh_token'],
    token_endpoint_auth_method: 'none',
  };
  return client.dynamicClientRegistration(issuer, metadata, authenticateAsRegistered, OPTIONS);
}

async function logIn(configuration) {
  const [pkceCodeVerifier, expectedState] = [client.randomPKCECodeVerifier(), client.randomState()];
  const url = client.buildAuthorizationUrl(configuration, {
    redirect_uri: REDIRECT_URI,
    code_challenge: await client.calculatePKCECodeChallenge(pkceCodeVerifier),
    code_challenge_method: 'S256',
    state: expectedState,
  });
  // The lab consents by itself, so one request stands in for the browser.
  const page = await fetch(url, { redirect: 'manual' });
  if (!page.headers.has('location')) throw new Error(`the login was refused: ${await page.text()}`);
  const callback = new URL(page.headers.get('location'));
  return client.authorizationCodeGrant(configuration, callback, { pkceCodeVerifier, expectedState });
}

async function work(issuer, context) {
  const configuration = await configure(new URL(issuer), context);
  if (context.grant_type === 'client_credentials') {
    await client.clientCredentialsGrant(configuration);
    return;
  }
  if (context.grant_type?.endsWith(':device_code')) {
    const codes = await client.initiateDeviceAuthorization(configuration, {});
    await client.pollDeviceAuthorizationGrant(configuration, codes);
    return;
  }
  if (context.assertion) {
    const { grant_type: grantType, assertion } = context;
    await client.genericGrantRequest(configuration, grantType, { assertion });
    return;
  }
  let { refresh_token: token } = await logIn(configuration);
  for (let i = 0; token && i < 2; i++) {
    token = (await client.refreshTokenGrant(configuration, token)).refresh_token ?? token;
  }
}

/** Rejects with what a user should see. The error's `cause` may hold another issuer's words. */
export const run = (issuer, context) =>
  work(issuer, context).catch((error) => {
    const parts = [error.message, error.cause?.message, error.error, error.error_description];
    throw new Error(parts.filter(Boolean).join(': '));
  });

if (realpathSync(process.argv[1]) === fileURLToPath(import.meta.url)) {
  const context = JSON.parse(process.env.POSTERN_LAB_CONTEXT ?? '{}');
  await run(process.argv.at(-1), context).catch((error) => {
    console.error(error.message);
    process.exitCode = 1;
  });
}
