-- Comments inside a table are kept by SQLite, so `.schema` shows them. Raise user_version when a column changes its
-- meaning or goes.
PRAGMA user_version = 1;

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
  clock_offset_ns INTEGER NOT NULL,  -- How far its clock was ahead; already taken off.
  shift_ns INTEGER NOT NULL  -- A time here is the file's own plus this.
);

CREATE TABLE steps (
  trace INTEGER NOT NULL REFERENCES ranks,
  rank INTEGER NOT NULL,
  step INTEGER NOT NULL,  -- From 0 in each trace.
  stage TEXT NOT NULL,  -- prefill, decode, mixed or other
  speculative INTEGER NOT NULL,
  batch INTEGER,
  tokens INTEGER,
  host_start_ns INTEGER,
  host_end_ns INTEGER,
  start_ns INTEGER,  -- On the device.
  end_ns INTEGER,
  span_ns INTEGER NOT NULL,  -- Start to end, less idle_unrecorded_ns.
  gpu_events INTEGER NOT NULL,
  total_ns INTEGER NOT NULL,  -- Their sum.
  busy_ns INTEGER NOT NULL,  -- Their union.
  idle_host_ns INTEGER NOT NULL,
  idle_sync_ns INTEGER NOT NULL,
  idle_launch_ns INTEGER NOT NULL,
  idle_unrecorded_ns INTEGER NOT NULL,
  idle_before_ns INTEGER NOT NULL,  -- The gap before its first event.
  PRIMARY KEY (trace, step)
);

CREATE TABLE operators (
  id INTEGER PRIMARY KEY,
  trace INTEGER NOT NULL REFERENCES ranks,
  rank INTEGER NOT NULL,
  step INTEGER,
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
  step INTEGER,
  thread TEXT NOT NULL,
  name TEXT NOT NULL,
  start_ns INTEGER NOT NULL,
  duration_ns INTEGER NOT NULL,
  kind TEXT NOT NULL,  -- kernel, graph, memcpy, memset, synchronize or other
  correlation INTEGER,
  gpu_events INTEGER NOT NULL,
  operator_id INTEGER REFERENCES operators,  -- The innermost.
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
  step INTEGER,
  stage TEXT NOT NULL,
  kind TEXT NOT NULL,  -- kernel, memcpy or memset
  name TEXT NOT NULL,  -- As the trace spells it.
  label TEXT NOT NULL,  -- Short and demangled.
  category TEXT NOT NULL,
  device INTEGER NOT NULL,
  stream INTEGER NOT NULL,
  start_ns INTEGER NOT NULL,
  duration_ns INTEGER NOT NULL,
  bytes INTEGER,
  correlation INTEGER,
  launch_id INTEGER REFERENCES launches,
  in_graph INTEGER NOT NULL,
  operator TEXT,
  module TEXT,
  location TEXT,
  attribution TEXT NOT NULL,  -- How it got its source: launch, position, alignment, name or none
  collective TEXT,
  process_group TEXT
);
