-- A hotline session. docs/reference/session-format.md describes every column.
-- Ids run 1, 2, 3... without gaps. Times are nanoseconds from the start of the recording.

CREATE TABLE session (
  id INTEGER PRIMARY KEY,
  number INTEGER NOT NULL,
  name TEXT,
  state TEXT NOT NULL,
  mode TEXT NOT NULL,
  target TEXT NOT NULL,
  started_ns INTEGER NOT NULL,
  duration_ns INTEGER NOT NULL,
  bucket_ns INTEGER NOT NULL,
  cpu_time_ns INTEGER,
  frequency INTEGER NOT NULL,
  unwind TEXT NOT NULL,
  stores_source INTEGER NOT NULL,
  cpus TEXT NOT NULL,
  host TEXT NOT NULL,
  kernel TEXT NOT NULL,
  architecture TEXT NOT NULL,
  cpu_model TEXT,
  version TEXT NOT NULL,
  lost_switches INTEGER,
  keep_s INTEGER,
  peak_rss_kib INTEGER DEFAULT NULL,
  lost_mapping_records INTEGER NOT NULL DEFAULT 0,
  left_out_children INTEGER NOT NULL DEFAULT 0
) STRICT;

CREATE TABLE measures (
  id INTEGER PRIMARY KEY,
  title TEXT NOT NULL,
  unit TEXT NOT NULL,
  combination TEXT NOT NULL,
  noise TEXT NOT NULL
) STRICT;

CREATE TABLE events (
  id INTEGER PRIMARY KEY,
  name TEXT NOT NULL,
  period INTEGER,
  samples INTEGER NOT NULL,
  weight INTEGER NOT NULL,
  lost INTEGER NOT NULL,
  exact_total INTEGER,
  measure_id INTEGER DEFAULT NULL REFERENCES measures,
  lost_frees INTEGER NOT NULL DEFAULT 0,
  mean_sampled INTEGER NOT NULL DEFAULT 0,
  mean_by_kernel INTEGER NOT NULL DEFAULT 0
) STRICT;

CREATE TABLE gaps (
  id INTEGER PRIMARY KEY,
  start_ns INTEGER NOT NULL,
  end_ns INTEGER NOT NULL
) STRICT;

CREATE TABLE notes (
  id INTEGER PRIMARY KEY,
  text TEXT NOT NULL
) STRICT;

CREATE TABLE runs (
  id INTEGER PRIMARY KEY,
  start_ns INTEGER NOT NULL,
  end_ns INTEGER,
  cpu_time_ns INTEGER,
  exit_status INTEGER
) STRICT;

CREATE TABLE run_totals (
  run_id INTEGER NOT NULL REFERENCES runs,
  event_id INTEGER NOT NULL REFERENCES events,
  total INTEGER,
  PRIMARY KEY (run_id, event_id)
) STRICT, WITHOUT ROWID;

CREATE TABLE processes (
  id INTEGER PRIMARY KEY,
  pid INTEGER NOT NULL,
  parent_pid INTEGER NOT NULL,
  name TEXT NOT NULL,
  arguments TEXT,
  start_ns INTEGER,
  end_ns INTEGER,
  host TEXT,
  first_id INTEGER DEFAULT NULL REFERENCES processes,
  run_id INTEGER DEFAULT NULL REFERENCES runs
) STRICT;

CREATE TABLE cgroups (
  id INTEGER PRIMARY KEY,
  path TEXT NOT NULL,
  unit TEXT,
  container TEXT
) STRICT;

CREATE TABLE threads (
  id INTEGER PRIMARY KEY,
  process_id INTEGER NOT NULL REFERENCES processes,
  tid INTEGER NOT NULL,
  name TEXT NOT NULL,
  cgroup_id INTEGER REFERENCES cgroups
) STRICT;

CREATE TABLE binaries (
  id INTEGER PRIMARY KEY,
  kind TEXT NOT NULL,
  name TEXT NOT NULL,
  path TEXT,
  build_id TEXT,
  size INTEGER,
  modified_ns INTEGER,
  loaded_ns INTEGER NOT NULL,
  detail TEXT,
  problem TEXT,
  is_interpreter INTEGER NOT NULL DEFAULT 0,
  root_id INTEGER DEFAULT NULL
) STRICT;

CREATE TABLE segments (
  id INTEGER PRIMARY KEY,
  binary_id INTEGER NOT NULL REFERENCES binaries,
  file_offset INTEGER NOT NULL,
  address INTEGER NOT NULL,
  size INTEGER NOT NULL
) STRICT;

CREATE TABLE files (
  id INTEGER PRIMARY KEY,
  binary_id INTEGER NOT NULL REFERENCES binaries,
  path TEXT NOT NULL,
  is_newer INTEGER NOT NULL,
  guessed_path TEXT DEFAULT NULL
) STRICT;

CREATE TABLE functions (
  id INTEGER PRIMARY KEY,
  binary_id INTEGER NOT NULL REFERENCES binaries,
  name TEXT NOT NULL,
  symbol TEXT,
  is_named INTEGER NOT NULL,
  file_id INTEGER REFERENCES files,
  line INTEGER,
  aliases TEXT DEFAULT NULL,
  is_folded INTEGER NOT NULL DEFAULT 0,
  build_flags INTEGER NOT NULL DEFAULT 0
) STRICT;

CREATE TABLE frames (
  id INTEGER PRIMARY KEY,
  binary_id INTEGER NOT NULL REFERENCES binaries,
  file_offset INTEGER NOT NULL
) STRICT;

CREATE TABLE locations (
  frame_id INTEGER NOT NULL REFERENCES frames,
  depth INTEGER NOT NULL,
  is_inlined INTEGER NOT NULL,
  function_id INTEGER NOT NULL REFERENCES functions,
  file_id INTEGER REFERENCES files,
  line INTEGER,
  PRIMARY KEY (frame_id, depth)
) STRICT, WITHOUT ROWID;

CREATE TABLE truncations (
  id INTEGER PRIMARY KEY,
  name TEXT NOT NULL,
  reason TEXT NOT NULL
) STRICT;

CREATE TABLE nodes (
  id INTEGER PRIMARY KEY,
  parent_id INTEGER REFERENCES nodes,
  frame_id INTEGER NOT NULL REFERENCES frames,
  truncation_id INTEGER REFERENCES truncations
) STRICT;

CREATE TABLE samples (
  time_ns INTEGER NOT NULL,
  thread_id INTEGER NOT NULL REFERENCES threads,
  cpu INTEGER NOT NULL,
  event_id INTEGER NOT NULL REFERENCES events,
  node_id INTEGER NOT NULL REFERENCES nodes,
  count INTEGER NOT NULL,
  weight INTEGER NOT NULL
) STRICT;

CREATE TABLE source_lines (
  file_id INTEGER NOT NULL REFERENCES files,
  line INTEGER NOT NULL,
  text TEXT NOT NULL,
  PRIMARY KEY (file_id, line)
) STRICT, WITHOUT ROWID;

CREATE TABLE code (
  id INTEGER PRIMARY KEY,
  binary_id INTEGER NOT NULL REFERENCES binaries,
  file_offset INTEGER NOT NULL,
  size INTEGER NOT NULL,
  deflated BLOB NOT NULL
) STRICT;

-- The two tables below are sums of `samples`, so that a long range of time is quick to read. They
-- have rows only in a sealed part of a series.

CREATE TABLE stack_sums (
  thread_id INTEGER NOT NULL REFERENCES threads,
  event_id INTEGER NOT NULL REFERENCES events,
  node_id INTEGER NOT NULL REFERENCES nodes,
  count INTEGER NOT NULL,
  weight INTEGER NOT NULL
) STRICT;

CREATE TABLE time_sums (
  time_ns INTEGER NOT NULL,
  event_id INTEGER NOT NULL REFERENCES events,
  count INTEGER NOT NULL,
  weight INTEGER NOT NULL
) STRICT;

-- The five tables below have rows only if threads were recorded.

CREATE TABLE lifetimes (
  id INTEGER PRIMARY KEY,
  thread_id INTEGER NOT NULL REFERENCES threads,
  start_ns INTEGER NOT NULL,
  end_ns INTEGER,
  called_exit INTEGER NOT NULL
) STRICT;

CREATE TABLE objects (
  id INTEGER PRIMARY KEY,
  kind TEXT NOT NULL,
  process_id INTEGER REFERENCES processes,
  address INTEGER NOT NULL,
  name TEXT,
  futex_operation INTEGER,
  futex_value INTEGER
) STRICT;

CREATE TABLE outsiders (
  id INTEGER PRIMARY KEY,
  pid INTEGER,
  name TEXT NOT NULL
) STRICT;

CREATE TABLE system_calls (
  id INTEGER PRIMARY KEY,
  name TEXT NOT NULL
) STRICT;

CREATE TABLE waits (
  id INTEGER PRIMARY KEY,
  lifetime_id INTEGER NOT NULL REFERENCES lifetimes,
  kind INTEGER NOT NULL,
  start_ns INTEGER NOT NULL,
  waiting_ns INTEGER NOT NULL,
  runnable_ns INTEGER NOT NULL,
  node_id INTEGER REFERENCES nodes,
  object_id INTEGER REFERENCES objects,
  waker_id INTEGER REFERENCES lifetimes,
  waker_node_id INTEGER REFERENCES nodes,
  outsider_id INTEGER REFERENCES outsiders,
  is_throttled INTEGER DEFAULT NULL,
  thread_id INTEGER DEFAULT NULL REFERENCES threads,
  system_call_id INTEGER DEFAULT NULL REFERENCES system_calls
) STRICT;

-- The five tables below hold exact counts; docs/reference/counts.md describes them. A frame
-- stands for its outermost location.

CREATE TABLE count_sources (
  id INTEGER PRIMARY KEY,
  kind TEXT NOT NULL,
  name TEXT,
  digest TEXT,
  probe_hits INTEGER,
  probe_ns INTEGER
) STRICT;

CREATE TABLE function_counts (
  source_id INTEGER NOT NULL REFERENCES count_sources,
  frame_id INTEGER NOT NULL REFERENCES frames,
  calls INTEGER,
  is_partial INTEGER NOT NULL,
  omits_inlined INTEGER NOT NULL,
  alias TEXT,
  PRIMARY KEY (source_id, frame_id)
) STRICT, WITHOUT ROWID;

CREATE TABLE call_counts (
  source_id INTEGER NOT NULL REFERENCES count_sources,
  frame_id INTEGER NOT NULL REFERENCES frames,
  caller_frame_id INTEGER NOT NULL REFERENCES frames,
  calls INTEGER NOT NULL,
  PRIMARY KEY (source_id, frame_id, caller_frame_id)
) STRICT, WITHOUT ROWID;

CREATE TABLE line_counts (
  source_id INTEGER NOT NULL REFERENCES count_sources,
  frame_id INTEGER NOT NULL REFERENCES frames,
  executions INTEGER NOT NULL,
  PRIMARY KEY (source_id, frame_id)
) STRICT, WITHOUT ROWID;

CREATE TABLE branch_counts (
  source_id INTEGER NOT NULL REFERENCES count_sources,
  frame_id INTEGER NOT NULL REFERENCES frames,
  number INTEGER NOT NULL,
  executions INTEGER NOT NULL,
  taken INTEGER NOT NULL,
  PRIMARY KEY (source_id, frame_id, number)
) STRICT, WITHOUT ROWID;
