// Calls to an HTTP server, beside nginx as a proxy to the same one.
import { join } from 'node:path';
import { setDefaultCACertificates } from 'node:tls';

import { ERAS, PER_REQUEST } from '../../e2e/support/clients/mcp.mjs';
import { makeCertificate } from '../../e2e/support/servers/https-host.mjs';
import { measured, report } from '../figures.mjs';
import { compare } from '../load.mjs';
import { startNginxProxy } from '../peers.mjs';
import { callPlan, ERA_NAMES, servicePlan } from '../plans.mjs';
import { startHttpEcho, startServer } from '../servers.mjs';
import { withPeak } from '../usage.mjs';

/** The files of a new certificate, which this process trusts: { cert, key }. */
async function trustedCertificate() {
  const { cert, file } = await makeCertificate();
  setDefaultCACertificates([cert]);
  return { cert: file, key: join(file, '../key.pem') };
}

/** `front` and `back` are the certificates of the proxy and of the echo server, if they speak TLS. */
async function besideNginx(work, { versions = [PER_REQUEST], front, back, atLeast }) {
  const echo = await startHttpEcho(back);
  const services = Object.values(ERA_NAMES).map((era) => [era, { url: `${echo}/${era}`, caFile: back?.cert }]);
  const server = await startServer({ mcpServers: Object.fromEntries(services), tls: front });
  const plans = [await callPlan(`${await startNginxProxy(echo, front)}/per-request`)];
  for (const version of versions) plans.push(await servicePlan(server, ERA_NAMES[version], { version }));
  const [rss, [nginx, ...results]] = await withPeak(server.pid, () => compare(plans));
  for (const [i, ours] of results.entries()) {
    const detail = measured`${ours}, in ${rss} MB; nginx ${nginx}`;
    report(`${work}, ${ERA_NAMES[versions[i]]} era`, ours.rate / nginx.rate, '× nginx as a proxy', { atLeast, detail });
  }
}

export const upstream = () => besideNginx('Call to an HTTP upstream', { versions: ERAS, atLeast: 0.5 });
export const https = async () => besideNginx('Call to an https upstream', { back: await trustedCertificate() });
export const tls = async () => besideNginx('Call through built-in TLS to an HTTP upstream', { front: await trustedCertificate() });
