-- SQLite keeps the comments inside a table, so `.schema` shows them. The version is in src/report/exporter/sqlite.cc.
-- Add new columns at the end of their table, so that `SELECT *` keeps its order.

CREATE TABLE meta (
  key TEXT PRIMARY KEY,  -- schema, stepscope_version, origin_ns
  value TEXT NOT NULL
);

CREATE TABLE warnings (
  code TEXT NOT NULL,
  message TEXT NOT NULL,
  count INTEGER NOT NULL
);

CREATE TABLE ranks (  -- One row for each rank and file.
  trace INTEGER PRIMARY KEY,
  rank INTEGER NOT NULL,
  recording INTEGER NOT NULL,  -- Traces with the same number were recorded together.
  path TEXT NOT NULL,
  engine TEXT,
  device TEXT,
  host TEXT,
  world_size INTEGER,
  tp INTEGER,
  dp INTEGER,
  pp INTEGER,
  ep INTEGER,
  step_source TEXT NOT NULL,
  partial INTEGER NOT NULL,  -- 1 if the file was cut short.
  clock_offset_ns INTEGER NOT NULL,  -- How far its clock was ahead. This has already been subtracted.
  shift_ns INTEGER NOT NULL,  -- A time in this database is the file's own time plus this.
  server TEXT NOT NULL  -- Each server counts its own ranks, so group by trace if there are several.
);

CREATE TABLE stages (  -- These rows describe whole traces, whatever --steps and --stage select.
  trace INTEGER NOT NULL REFERENCES ranks,
  rank INTEGER NOT NULL,
  stage TEXT NOT NULL,
  steps INTEGER,  -- NULL if no steps were found.
  period_ns INTEGER,  -- As triage reports it. This is not always the plain median of the steps' periods.
  PRIMARY KEY (trace, stage)
);

CREATE TABLE findings (  -- What triage reports for the whole traces of the lowest exported rank.
  position INTEGER PRIMARY KEY,  -- From 1, with the largest gain first.
  trace INTEGER REFERENCES ranks,  -- NULL if the selection left that trace out.
  rank INTEGER NOT NULL,
  stage TEXT NOT NULL,
  kind TEXT NOT NULL,
  title TEXT NOT NULL,
  evidence TEXT NOT NULL,
  action TEXT NOT NULL,
  saving_ns INTEGER,  -- An upper bound for one step. NULL for a trade-off, whose cost may outweigh it.
  gain REAL,  -- The saving as a share of the workload's time, from 0 to 1. NULL for a trade-off.
  unconfirmed INTEGER NOT NULL,  -- 1 if it rests on host time that no unprofiled measurement confirms.
  may_cost_accuracy INTEGER NOT NULL,
  kernels TEXT NOT NULL,  -- A JSON array of values of gpu_events.name.
  server TEXT NOT NULL
);

CREATE TABLE steps (
  trace INTEGER NOT NULL REFERENCES ranks,
  rank INTEGER NOT NULL,
  step INTEGER NOT NULL,  -- Counts from 0 in each trace. If ranks.step_source is none, step 0 is the whole recording.
  stage TEXT NOT NULL,  -- prefill, decode, mixed or other
  speculative INTEGER NOT NULL,
  batch INTEGER,
  tokens INTEGER,
  host_start_ns INTEGER,
  host_end_ns INTEGER,
  start_ns INTEGER,  -- This and the times below are on the device.
  end_ns INTEGER,
  span_ns INTEGER NOT NULL,  -- From start_ns to end_ns, but at least busy_ns.
  gpu_events INTEGER NOT NULL,
  total_ns INTEGER NOT NULL,  -- The sum of its GPU events' durations.
  busy_ns INTEGER NOT NULL,  -- The union of its GPU events.
  idle_host_ns INTEGER NOT NULL,
  idle_sync_ns INTEGER NOT NULL,
  idle_launch_ns INTEGER NOT NULL,
  idle_unrecorded_ns INTEGER NOT NULL,
  idle_before_ns INTEGER NOT NULL,  -- The gap before its first event.
  period_ns INTEGER NOT NULL,  -- From the end of the previous step to its own end, if the engine had work between them.
  PRIMARY KEY (trace, step)
);

CREATE TABLE operators (
  id INTEGER PRIMARY KEY,
  trace INTEGER NOT NULL REFERENCES ranks,
  rank INTEGER NOT NULL,
  step INTEGER,  -- NULL outside every step's range on the host.
  thread TEXT NOT NULL,
  name TEXT NOT NULL,
  start_ns INTEGER NOT NULL,
  duration_ns INTEGER NOT NULL,
  parent_id INTEGER REFERENCES operators,
  external_id INTEGER,
  input_dims TEXT,  -- JSON
  input_types TEXT  -- JSON
);

CREATE TABLE launches (  -- Every CUDA or HIP call, waits included.
  id INTEGER PRIMARY KEY,
  trace INTEGER NOT NULL REFERENCES ranks,
  rank INTEGER NOT NULL,
  step INTEGER,  -- The step of its GPU events. If it has none, the step whose range on the host contains it.
  thread TEXT NOT NULL,
  name TEXT NOT NULL,
  start_ns INTEGER NOT NULL,
  duration_ns INTEGER NOT NULL,
  kind TEXT NOT NULL,  -- kernel, graph, memcpy, memset, synchronize or other
  correlation INTEGER,
  gpu_events INTEGER NOT NULL,  -- How many it launched.
  operator_id INTEGER REFERENCES operators,  -- The innermost operator around the call.
  module TEXT,
  location TEXT
);

CREATE TABLE annotations (  -- record_function ranges.
  id INTEGER PRIMARY KEY,
  trace INTEGER NOT NULL REFERENCES ranks,
  rank INTEGER NOT NULL,
  thread TEXT NOT NULL,
  name TEXT NOT NULL,
  start_ns INTEGER NOT NULL,
  duration_ns INTEGER NOT NULL
);

CREATE TABLE gpu_events (  -- One row for each kernel, copy and memset.
  id INTEGER PRIMARY KEY,
  trace INTEGER NOT NULL REFERENCES ranks,
  rank INTEGER NOT NULL,
  step INTEGER,  -- NULL for an event outside all steps, whose stage is then 'other'.
  stage TEXT NOT NULL,
  kind TEXT NOT NULL,  -- kernel, memcpy or memset
  name TEXT NOT NULL,  -- As the trace spells it.
  label TEXT NOT NULL,  -- The name, demangled and shortened.
  category TEXT NOT NULL,
  device INTEGER NOT NULL,
  stream INTEGER NOT NULL,
  start_ns INTEGER NOT NULL,
  duration_ns INTEGER NOT NULL,  -- As recorded. It includes any wait for the previous kernel, so rank by own_ns.
  bytes INTEGER,
  correlation INTEGER,
  launch_id INTEGER REFERENCES launches,
  in_graph INTEGER NOT NULL,
  operator TEXT,
  module TEXT,
  location TEXT,
  attribution TEXT NOT NULL,  -- How it got its source: launch, position, alignment, name or none
  collective TEXT,
  process_group TEXT,
  own_ns INTEGER NOT NULL,  -- The part of its duration after all earlier events on its stream have ended.
  role TEXT,  -- Its job in the model, such as qkv or attention.
  layer INTEGER  -- Counts from 0 on each rank. NULL outside the passes that explain measures.
);

CREATE TABLE loads (  -- One row for each table of requests, such as one run of a benchmark.
  load INTEGER PRIMARY KEY,
  server TEXT NOT NULL,
  name TEXT,  -- Which run it is, if its server has several.
  path TEXT NOT NULL,  -- If several files hold its server's requests, this lists them.
  timed_by TEXT NOT NULL,  -- client or engine
  profiled INTEGER NOT NULL,  -- 1 if a profiler ran during some or all of it, which distorts its times.
  same_clock INTEGER NOT NULL  -- 1 if it is placed by the wall clock. Otherwise it starts when the export does.
);

CREATE TABLE requests (
  request INTEGER PRIMARY KEY,
  load INTEGER NOT NULL REFERENCES loads,
  id TEXT NOT NULL,  -- As the reports name it. It is distinct only within its load.
  server_id TEXT,  -- The server's own id for a client's request.
  start_ns INTEGER NOT NULL,
  duration_ns INTEGER NOT NULL,
  ttft_ns INTEGER,
  longest_gap_ns INTEGER,  -- The longest time between two chunks of the reply.
  input_tokens INTEGER,
  cached_tokens INTEGER,
  output_tokens INTEGER,
  preemptions INTEGER,
  cut_off INTEGER NOT NULL  -- 1 if it was still open when the recording ended.
);

CREATE TABLE request_spans (  -- A request's spans follow one another, and add up to its duration.
  request INTEGER NOT NULL REFERENCES requests,
  position INTEGER NOT NULL,  -- From 0. Where two parts were interleaved, their times are right but their order is not.
  part TEXT NOT NULL,  -- Such as queue, behind_prefill, prefill, decode or not_known.
  start_ns INTEGER NOT NULL,
  duration_ns INTEGER NOT NULL,
  culprit INTEGER REFERENCES requests,  -- The request whose prefill it waited for, if the evidence supports one.
  PRIMARY KEY (request, position)
) WITHOUT ROWID;

CREATE VIEW holdups AS  -- Who held up whom, and for how long in all.
  SELECT request, culprit, sum(duration_ns) AS duration_ns
  FROM request_spans WHERE culprit IS NOT NULL GROUP BY request, culprit;

CREATE TABLE request_waits (  -- The steps that ended while a profiled request waited, whatever --steps selects.
  request INTEGER NOT NULL REFERENCES requests,
  kind TEXT NOT NULL,  -- first_token, pause, or reply if the time of the first token is not known
  start_ns INTEGER NOT NULL,
  duration_ns INTEGER NOT NULL,
  trace INTEGER NOT NULL REFERENCES ranks,
  first_step INTEGER NOT NULL,
  last_step INTEGER NOT NULL,
  main_step INTEGER NOT NULL,  -- The step that took most of the wait.
  traced_ns INTEGER NOT NULL  -- The part of the wait that lies in these steps' periods.
);
