// Prints the table of the figures that are kept so far in these files, or else in the newest.
//
//   summary.mjs [FILE...]
import { newestFile, summary } from './figures.mjs';

const files = process.argv.slice(2);
console.log(summary(files.length ? files : [newestFile()]));
