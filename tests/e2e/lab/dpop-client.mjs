// The clients of client.mjs, with DPoP and pushed requests between them and the network.
import { Client, OAuthClient, oauthReply } from './client.mjs';
import { dpopKey, hashOf, proof } from '../support/clients/dpop.mjs';

const key = await dpopKey();

const withDpop = (Base) =>
  class extends Base {
    async fetchWithProof(url, { method, headers, body }) {
      const token = headers.authorization?.match(/^Bearer (.*)/)?.[1];
      const claims = { htm: method, ath: token && hashOf(token), nonce: this.nonce };
      if (this.breaks('dpop-proof-valid')) claims.htu = this.url;
      if (this.breaks('dpop-proof-fresh')) claims.jti = this.jti ??= crypto.randomUUID();
      headers = { ...headers, dpop: await proof(key, url, claims) };
      if (token && !this.breaks('dpop-scheme')) headers.authorization = `DPoP ${token}`;
      if (this.breaks('dpop-key-kept') && body?.has?.('refresh_token')) delete headers.dpop;
      const response = await fetch(url, { method, headers, body });
      if (!response.ok || !this.breaks('dpop-new-nonce-used')) {
        this.nonce = response.headers.get('dpop-nonce') ?? this.nonce;
      }
      return response;
    }

    async fetchProtected(url, options) {
      const isResource = url === this.url;
      const needsProof = isResource ? options.headers.authorization : url === this.server.token_endpoint;
      if (!needsProof) return fetch(url, options);
      const response = await this.fetchWithProof(url, options);
      if (response.ok || !response.headers.has('dpop-nonce')) return response;
      if (this.breaks(`dpop-${isResource ? 'resource' : 'token'}-nonce-used`)) throw new Error('refused');
      await response.text();
      return this.fetchWithProof(url, options);
    }

    async openLogin(query) {
      const { pushed_authorization_request_endpoint: endpoint } = this.server;
      const client = await this.identify();
      const { request_uri } = await this.post(endpoint, client, Object.fromEntries(query))
        .then(oauthReply)
        .catch((error) => {
          throw this.breaks('push-error-reported') ? new Error('no login') : error;
        });
      const named = this.breaks('request-uri-used') ? {} : { client_id: client.client_id };
      return super.openLogin(new URLSearchParams({ ...named, request_uri }));
    }
  };

const runner = (Base) => (url, context, defect) => new (withDpop(Base))(url, context, defect).run();

export const DPOP_CLIENTS = { mcp: runner(Client), oauth: runner(OAuthClient) };
