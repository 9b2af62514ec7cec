// For each scenario, the client that passes its rules. Given the name of one as `defect`, it breaks
// that rule and no other. It makes its requests with the global fetch, one at a time, and uses no
// more of that than lean-fetch.mjs has.
import { runOAuthClient, runPlainClient } from './client.mjs';
import { DPOP_CLIENTS } from './dpop-client.mjs';
import { GRANTS_CLIENTS } from './grants-client.mjs';

/** The first row whose pattern matches the scenario's name has its client, for each profile. */
const CLIENTS = [
  [/^(dpop|pushed-request)/, DPOP_CLIENTS],
  [/^(device|workload|id-jag)/, GRANTS_CLIENTS],
  [/./, { mcp: runPlainClient, oauth: runOAuthClient }],
];

/** Where the scenarios that own a rule do not all give a defect the chance to show: those that do. */
export const SHOWN_BY = {
  'resource-parameter': ['refresh'],
  'resource-metadata-order': ['resource-metadata-at-path', 'resource-metadata-at-root'],
  'retries-bounded': ['token-refused-for-ever', 'step-up-for-ever'],
  'scope-selection': ['scope-in-challenge'],
  'token-auth-method': ['token-auth-basic'],
};

export const referenceClient = (profile, defect) => (url, context) =>
  CLIENTS.find(([pattern]) => pattern.test(context.scenario))[1][profile](url, context, defect);
