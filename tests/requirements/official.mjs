// What the official conformance suite must report. tests/e2e/mcp/conformance.test.mjs asserts all of
// it, over a stdio and an HTTP backend, and docs/conformance.md repeats it.

const HANDSHAKE = {
  id: 'postern:suite:handshake',
  revision: '2025-11-25',
  required: 30,
  checks: 70,
  unscored: { 'server-session-lifecycle': 3, 'json-schema-2020-12': 8 },
  inexpressible: {},
};

const PER_REQUEST = {
  id: 'postern:suite:per-request',
  revision: '2026-07-28',
  required: 37,
  checks: 120,
  unscored: {
    'json-schema-2020-12': 8,
    'http-header-validation': 14,
    'http-custom-header-server-validation': 10,
  },
  inexpressible: {},
};

/** The tasks extension, which only a backend of the same era can serve. */
export const TASKS = {
  'tasks-lifecycle': 9,
  'tasks-capability-negotiation': 5,
  'tasks-wire-fields': 4,
  'tasks-request-state-removal': 3,
  'tasks-mrtr-input': 4,
  'tasks-request-headers': 5,
  'tasks-dispatch-and-envelope': 9,
  'tasks-required-task-error': 3,
  'tasks-mrtr-composition': 2,
};

/**
 * `era` is what the fixture speaks. `checks` counts those of the required scenarios that pass.
 * `inexpressible` gives the reason for each scenario that no backend of that era could pass.
 */
export const RUNS = [
  { ...HANDSHAKE, era: 'handshake' },
  { ...HANDSHAKE, era: 'per-request' },
  { ...PER_REQUEST, era: 'per-request', unscored: { ...PER_REQUEST.unscored, ...TASKS } },
  {
    ...PER_REQUEST,
    era: 'handshake',
    checks: 115,
    inexpressible: {
      'input-required-result-basic-elicitation':
        'It wants the question under the key `user_name`, and a handshake request has no key. ' +
        'The scenarios that read the key from the result pass.',
      'input-required-result-ignore-extra-params':
        'It answers `user_name` in its first request, before anything was asked, and a handshake ' +
        'server can be answered only after it asks.',
    },
  },
];

/** Run alone, since the setting that it needs hangs up every slow stream. */
export const POLLING = { scenario: 'server-sse-polling', checks: 3, pollAfterMs: 100 };
