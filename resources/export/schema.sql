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
  saving_ns INTEGER NOT NULL,  -- An upper bound for one step.
  gain REAL NOT NULL,  -- The saving as a share of the workload's time, from 0 to 1.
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
