// The figures of each run, kept in a file as they come, and the table that sums them up.
import { appendFileSync, mkdirSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

const FOLDER = join(import.meta.dirname, '../../build-test/bench');
export const FILE = join(FOLDER, `${new Date().toISOString().replace(/:|\..*/g, '')}.jsonl`);

export const sum = (values) => values.reduce((a, b) => a + b, 0);

export function median(values) {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

let place;

/** Adds a line to this invocation's file. */
export function keep(record) {
  mkdirSync(FOLDER, { recursive: true });
  appendFileSync(FILE, `${JSON.stringify({ ...place, ...record })}\n`);
}

/** Names the run and the section that later records belong to. */
export function beginSection(run, section) {
  place = { run, section };
  keep({ begun: new Date() });
}

/** A tag for the text beside a figure. A value is a number, or a load's total, which shows as its rate. */
export const measured = (texts, ...values) => ({
  texts,
  values: values.map((value) => (typeof value === 'number' ? { number: value } : { number: value.rate, busy: value.busy })),
});

/** `work` names the figure, and must be the same in every run. With no `atLeast` or `atMost`, it only informs. */
export function report(work, value, unit, { atLeast, atMost, detail = measured`` } = {}) {
  keep({ work, value, unit, atLeast, atMost, detail });
}

const shown = (value) => value.toLocaleString('en', { maximumSignificantDigits: 3 });

function detailCell(details) {
  const values = details[0].values.map((_, i) => {
    const middle = (key) => median(details.map((detail) => detail.values[i][key]));
    if (details[0].values[i].busy === undefined) return shown(middle('number'));
    return `${shown(middle('number'))}/s${middle('busy') < 90 ? ` (${Math.round(middle('busy'))}% busy)` : ''}`;
  });
  return String.raw({ raw: details[0].texts }, ...values);
}

function targetCells({ atLeast, atMost }, value) {
  if (atLeast === undefined && atMost === undefined) return ['', ''];
  const [target, met] = atMost === undefined ? [`at least ${atLeast}`, value >= atLeast] : [`at most ${atMost}`, value <= atMost];
  return [target, met ? 'met' : '**missed**'];
}

function row(records, runs) {
  const values = records.map(({ value }) => value);
  const range = `${shown(Math.min(...values))} to ${shown(Math.max(...values))}`;
  const cells = [
    records[0].work,
    detailCell(records.map(({ detail }) => detail)),
    `${shown(median(values))} ${records[0].unit}`,
    values.length === runs ? range : `${range}, in ${values.length} of ${runs} runs`,
    ...targetCells(records[0], median(values)),
  ];
  return `| ${cells.join(' | ')} |`;
}

export const newestFile = () => join(FOLDER, readdirSync(FOLDER).sort().at(-1));

/** A Markdown table of the figures in these files. */
export function summary(files) {
  const lines = files.flatMap((file) => readFileSync(file, 'utf8').trim().split('\n'));
  const figures = lines.map((line) => JSON.parse(line)).filter(({ work }) => work);
  const groups = [...Map.groupBy(figures, ({ work }) => work).values()];
  const runs = Math.max(0, ...groups.map(({ length }) => length));
  const head = [`| Work | Measured | Median of ${runs} | Range | Target | |`, '|---|---|---|---|---|---|'];
  return [...head, ...groups.map((records) => row(records, runs))].join('\n');
}
