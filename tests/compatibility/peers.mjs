// The other servers that a fixture's site knows. Its data is bound to their URLs, so they have
// fixed names, and postern reaches them through a proxy on loopback that leads nowhere else.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { connect } from 'node:net';
import { pipeline } from 'node:stream';
import { TLSSocket } from 'node:tls';

import { issueCertificate } from '../e2e/support/deployed.mjs';
import { OAuthUpstream } from '../e2e/support/servers/oauth-upstream.mjs';
import { ScriptedProvider } from '../e2e/support/servers/openid.mjs';

export const UPSTREAM = 'https://upstream.example';
export const PROVIDER = 'https://id.example';
export const AUTHORITY = 'https://acme.example';

const names = [UPSTREAM, PROVIDER, AUTHORITY].map((url) => `DNS:${new URL(url).host}`).join();
const certificate = await issueCertificate({ names });

export class Peers {
  /** By origin, a function that connects to the server. */
  routes = {};
  /** The origin of each tunnel that postern has asked for. */
  asked = [];

  async start() {
    this.upstream = await new OAuthUpstream().start();
    this.provider = await new ScriptedProvider().start();
    this.upstreamAddress = this.upstream.origin;
    for (const [origin, url] of [[UPSTREAM, this.upstream.origin], [PROVIDER, this.provider.url]]) {
      this.routes[origin] = () => connect(new URL(url).port, '127.0.0.1');
    }
    Object.assign(this.upstream, { origin: UPSTREAM, url: `${UPSTREAM}/mcp` });
    this.provider.url = PROVIDER;

    this.proxy = createServer().on('connect', (request, socket) => this.#tunnel(request, socket));
    await once(this.proxy.listen(0, '127.0.0.1'), 'listening');
    const proxy = `http://127.0.0.1:${this.proxy.address().port}`;
    this.env = { https_proxy: proxy, no_proxy: '', NO_PROXY: '', SSL_CERT_FILE: certificate.file };
    return this;
  }

  #tunnel(request, socket) {
    const { origin } = new URL(`https://${request.url}`);
    this.asked.push(origin);
    if (!this.routes[origin]) return socket.destroy();
    socket.write('HTTP/1.1 200 OK\r\n\r\n');
    const secured = new TLSSocket(socket, { isServer: true, key: certificate.key, cert: certificate.cert });
    pipeline(secured, this.routes[origin](), secured, () => {});
  }

  /** `config`, with the way to the peers. */
  configure(config) {
    const trusting = (key) => config[key] && { [key]: { ...config[key], caFile: certificate.file } };
    const outbound = { proxy: this.env.https_proxy, proxyResolves: ['*.example'] };
    return { ...config, outbound, ...trusting('sso'), ...trusting('acme') };
  }

  stop() {
    this.proxy.close();
    this.upstream.stop();
    this.provider.close();
  }
}
