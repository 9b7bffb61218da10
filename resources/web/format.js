// Figures as people read them. They round as the text reports do, and null is a dash.

const DASH = '–';
const sum = (values) => values.reduce((total, value) => total + value, 0);
const largest = (values) => values.reduce((most, value) => Math.max(most, value), -Infinity);
const smallest = (values) => values.reduce((least, value) => Math.min(least, value), Infinity);
const distinct = (values) => [...new Set(values)];
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
const words = (name) => name.replaceAll('_', ' ');
const fileName = (path) => path.split('/').filter(Boolean).pop() ?? path;
const moduleTail = (path) => path?.split('/').slice(-2).join('/');

function duration(ns) {
  if (ns == null) return DASH;
  if (ns === 0) return '0';
  const units = ['ns', 'µs', 'ms', 's'];
  let unit = 0;
  for (; Math.abs(ns) >= 999.5 && unit < 3; ++unit) ns /= 1000;
  return `${ns.toFixed(unit === 0 || Math.abs(ns) >= 99.95 ? 0 : Math.abs(ns) >= 9.995 ? 1 : 2)} ${units[unit]}`;
}

function figure(value) {
  if (value == null) return DASH;
  const digits = Math.abs(value) >= 100 ? {maximumFractionDigits: 0} : {maximumSignificantDigits: 3};
  return value.toLocaleString('en-US', digits);
}

const percent = (share) => (Number.isFinite(share) ? `${(share * 100).toFixed(1)}%` : DASH);
const signed = (format) => (value) => (value > 0 && Number.isFinite(value) ? '+' : '') + format(value);
const counted = (count, noun) => `${figure(count)} ${noun}${count === 1 ? '' : noun.endsWith('ch') ? 'es' : 's'}`;
const stageTitle = (stage) => ({mixed: 'Mixed', other: 'Stage not known'})[stage] ?? capital(stage);
