// The two official TypeScript clients, each with no more around it than an application must bring:
// storage in memory, and a "browser" that hands the callback to the SDK unexamined.
import * as v2 from '@modelcontextprotocol/client';
import * as v1Machines from '@modelcontextprotocol/sdk/client/auth-extensions.js';
import * as v1Client from '@modelcontextprotocol/sdk/client/index.js';
import * as v1Http from '@modelcontextprotocol/sdk/client/streamableHttp.js';

import { MemoryProvider } from '../support/clients/login.mjs';

const LOGINS_PER_STEP = 2;

/** Discovery is kept from the redirect to the callback only, so a new issuer can be noticed. */
class Provider extends MemoryProvider {
  constructor({ client_metadata_url: clientMetadataUrl, client_id, client_secret, issuer }) {
    super({ clientMetadataUrl });
    if (!client_id) return;
    this.saved.client = { client_id, client_secret, issuer };
    this.saveClientInformation = undefined;
  }

  saveTokens = (tokens) => void Object.assign(this.saved, { tokens, discovery: undefined });
}

function providerFor(sdk, context) {
  const { client_id: clientId, client_secret: clientSecret, issuer: expectedIssuer } = context;
  const { private_key_pem: privateKey, signing_algorithm: algorithm } = context;
  if (privateKey) {
    return new sdk.PrivateKeyJwtProvider({ clientId, privateKey, algorithm, expectedIssuer });
  }
  if (context.idp_id_token && sdk.CrossAppAccessProvider) {
    const assertion = async ({ authorizationServerUrl: audience, resourceUrl: resource, scope }) => {
      const { idp_token_endpoint: tokenEndpoint, idp_id_token: idToken, idp_client_id: id } = context;
      const request = { tokenEndpoint, audience, resource, idToken, clientId: id, scope };
      return (await sdk.requestJwtAuthorizationGrant(request)).jwtAuthGrant;
    };
    return new sdk.CrossAppAccessProvider({ clientId, clientSecret, expectedIssuer, assertion });
  }
  if (context.grant_type) {
    return new sdk.ClientCredentialsProvider({ clientId, clientSecret, expectedIssuer });
  }
  return new Provider(context);
}

class Application {
  constructor(sdk, url, context, extras) {
    Object.assign(this, { sdk, url, provider: Object.assign(providerFor(sdk, context), extras) });
  }

  /** The SDK opens its GET stream unawaited. Waiting for that keeps every run in one order. */
  async connect() {
    await this.client?.close();
    const settled = Promise.withResolvers();
    this.transport = new this.sdk.StreamableHTTPClientTransport(new URL(this.url), {
      authProvider: this.provider,
      fetch: async (target, init) => {
        const response = await fetch(target, init);
        const isStream = String(target) === this.url && init.method === 'GET';
        if (isStream && response.ok) settled.resolve();
        return response;
      },
    });
    this.client = new this.sdk.Client({ name: 'sdk-client', version: '1' });
    this.client.onerror = settled.reject;
    settled.promise.catch(() => {});
    await this.client.connect(this.transport);
    await settled.promise;
  }

  /** Takes the step, and takes it again whenever the SDK has sent the user to log in. */
  async attempt(step) {
    for (let logins = 0; ; logins++) {
      try {
        return await step();
      } catch (error) {
        const url = this.provider.authorizationUrl;
        if (!url || logins === LOGINS_PER_STEP) throw error;
        this.provider.authorizationUrl = undefined;
        const page = await fetch(url, { redirect: 'manual' });
        if (!page.headers.has('location')) throw new Error(await page.text(), { cause: error });
        await this.sdk.finish(this.transport, new URL(page.headers.get('location')).searchParams);
      }
    }
  }

  async work() {
    try {
      await this.attempt(() => this.connect());
      await this.attempt(() => this.client.listTools());
      const call = () => this.client.callTool({ name: 'whoami' });
      await this.attempt(call);
      await this.attempt(call);
    } finally {
      await this.client.close();
    }
  }
}

/** `extras` are further members of the provider. */
const runner = (sdk) => (url, context, extras) => new Application(sdk, url, context, extras).work();

export const SDK_CLIENTS = {
  '@modelcontextprotocol/client': runner({
    ...v2,
    finish: (transport, callback) => transport.finishAuth(callback),
  }),
  '@modelcontextprotocol/sdk': runner({
    ...v1Machines,
    ...v1Client,
    ...v1Http,
    // This version takes the code alone, which leaves an error for the application to report.
    finish(transport, callback) {
      if (!callback.has('code')) throw new Error(`the login failed: ${callback.get('error')}`);
      return transport.finishAuth(callback.get('code'));
    },
  }),
};
