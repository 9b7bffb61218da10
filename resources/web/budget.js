// @ts-check
// Draws the chosen stage's budget, which divides its period so that each nanosecond is in one part.

/**
 * @typedef {{part: string, title: string, ns: number, share: number}} BudgetPart
 * @typedef {object} BudgetStage
 * @property {number} steps
 * @property {boolean} outside_steps
 * @property {?number} period_ns
 * @property {?number} unprofiled_ns
 * @property {?number} workload_share
 * @property {?number} not_judged_ns
 * @property {BudgetPart[]} budget
 * @property {?number} floor_ns
 * @property {?{summary: string}} bound
 * @property {Record<string, number>} gemm_roles
 */

/**
 * @param {{data: object, scope: {stage: BudgetStage}}} shown
 * @returns {unknown}
 */
function budgetSection({data, scope: {stage}}) {
  if (stage.outside_steps) return absent('These kernels belong to no step, so they have no period.');
  const period = stage.period_ns;
  if (!period) return absent('Not known: the trace has neither steps nor GPU events.');
  const unprofiled = stage.unprofiled_ns;
  const figures = [
    [stage.steps > 0 ? 'Period' : 'The recording', duration(period)],
    ['Without the profiler', unprofiled === null ? 'not known' : duration(unprofiled)],
    ['Share of the workload', stage.workload_share === null ? null : percent(stage.workload_share)],
    ['Not checked', percent((stage.not_judged_ns ?? 0) / period)],
    ['Floor', stage.floor_ns && duration(stage.floor_ns)],
  ];
  const gemms = Object.entries(stage.gemm_roles).map(([role, ns]) => `${role} ${percent(ns / period)}`);
  return [
    facts(figures, 'tiles large'),
    stage.bound && el('p', null, stage.bound.summary),
    shareBar(stage.budget.map(({part, ns}) => [part, ns])),
    gemms.length > 0 && note('Of the GEMMs: ', gemms.join(', '), '.'),
    el('details', null, el('summary', null, 'Each part'), table('Budget', declaredColumns(data, 'budget'), stage.budget)),
  ];
}
