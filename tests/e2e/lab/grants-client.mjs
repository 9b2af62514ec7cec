// The reference client for the device grant, for workloads and for ID-JAGs.
import { setTimeout } from 'node:timers/promises';

import { Client } from './client.mjs';

const URN = 'urn:ietf:params:oauth:';

async function post(url, fields) {
  const body = new URLSearchParams(Object.entries(fields).filter(([, value]) => value));
  const reply = await (await fetch(url, { method: 'POST', body })).json();
  if (reply.error) throw new Error(`${reply.error}: ${reply.error_description}`);
  return reply;
}

export class GrantsClient extends Client {
  async identify() {
    const method = this.context.client_secret ? 'client_secret_basic' : 'none';
    return { ...this.context, token_endpoint_auth_method: method };
  }

  async pollForDevice(asked) {
    const { client_id, grant_type } = this.context;
    const codes = await post(this.server.device_authorization_endpoint, { client_id, ...asked });
    const poll = () => this.requestTokens({ grant_type, device_code: codes.device_code });
    for (let { interval } = codes; ; ) {
      try {
        return await poll();
      } catch (error) {
        const waits = ['authorization_pending', 'slow_down'].includes(error.code);
        if (!waits && this.breaks('device-stops')) await poll();
        if (!waits || this.breaks('device-polls')) throw error;
        if (error.code === 'slow_down' && !this.breaks('device-slows-down')) interval += 5;
      }
      if (!this.breaks('device-interval') && !fetch.isCutOff?.(this.url)) await setTimeout(interval * 1000);
    }
  }

  async exchange(asked) {
    const { access_token } = await post(this.context.idp_token_endpoint, {
      grant_type: `${URN}grant-type:token-exchange`,
      requested_token_type: `${URN}token-type:id-jag`,
      subject_token_type: `${URN}token-type:id_token`,
      subject_token: this.context.idp_id_token,
      client_id: this.context.idp_client_id,
      audience: this.breaks('id-jag-requested') ? `${this.url}/other` : this.server.issuer,
      ...asked,
    });
    return this.breaks('id-jag-presented') ? this.context.idp_id_token : access_token;
  }

  async logIn(challenge) {
    const asked = { scope: this.chooseScopes(challenge).scope, resource: this.resourceUrl };
    const { grant_type, assertion: given } = this.context;
    if (grant_type.endsWith('device_code')) return this.pollForDevice(asked);
    let assertion = given ?? (await this.exchange(asked));
    if (this.breaks('workload-token-presented')) assertion = btoa(assertion);
    const present = () => this.requestTokens({ grant_type, assertion, scope: asked.scope });
    return this.breaks('assertion-not-repeated') ? present().catch(present) : present();
  }
}

class PlainGrantsClient extends GrantsClient {
  get resourceUrl() {
    return undefined;
  }

  async work() {
    await this.discoverServer(this.url);
    await this.logIn({});
  }
}

export const GRANTS_CLIENTS = {
  mcp: (...given) => new GrantsClient(...given).run(),
  oauth: (...given) => new PlainGrantsClient(...given).run(),
};
