-- Views for people who write SQL. They give the same numbers as `hotline report`.

-- What each binary is called in a report. Copies of one build are one module, and different
-- builds with one name are numbered.
CREATE VIEW modules AS
WITH
  builds AS (
    SELECT id, name, kind, kind IN ('python', 'r', 'octave') AS is_script FROM binaries),
  grouped AS (
    SELECT builds.*, min(id) OVER (
      PARTITION BY builds.name, iif(is_script, builds.kind, ''), build_id,
                   iif(build_id IS NULL, iif(builds.kind = 'elf', id, 0), detail)
    ) AS module_id
    FROM builds JOIN binaries USING (id)),
  numbered AS (
    SELECT *, dense_rank() OVER (PARTITION BY name, is_script ORDER BY module_id) AS number
    FROM grouped)
SELECT id AS binary_id, module_id,
       name || iif(max(number) OVER (PARTITION BY name, is_script) > 1, ' #' || number, '')
         AS module,
       iif(is_script OR kind IN ('kernel', 'jit'), kind, 'native') AS language
FROM numbered;

-- The sampled nodes that are an interpreter's own work for a script frame. Their cost goes to
-- `own_id`, their nearest caller that is not the interpreter.
CREATE VIEW folded_nodes AS
WITH RECURSIVE
  callers (node_id, next_id, own_id, has_script) AS (
    SELECT nodes.id, parent_id, NULL, 0
    FROM binaries CROSS JOIN frames ON binary_id = binaries.id JOIN nodes ON frame_id = frames.id
    WHERE is_interpreter AND nodes.id IN (SELECT node_id FROM samples)
    UNION ALL
    SELECT node_id, parent_id,
           coalesce(own_id, iif(is_interpreter OR kind = 'missed', NULL, nodes.id)),
           kind IN ('python', 'r', 'octave')
    FROM callers
    JOIN nodes ON nodes.id = next_id
    JOIN frames ON frames.id = frame_id
    JOIN binaries ON binaries.id = binary_id
    WHERE NOT has_script AND coalesce(parent_id, 0) < nodes.id)
SELECT node_id, own_id FROM callers WHERE has_script;

-- The views below leave out a CPI whose relative error is above 0.2, as `cpi_ratio` in
-- query/profile/cost.c does.

-- Self cost by the innermost function and line of each sampled address. Samples and weight are
-- the first event's.
CREATE VIEW self_costs AS
SELECT frames.binary_id, locations.function_id, locations.file_id, locations.line,
       locations.is_inlined,
       sum(count * (event_id = 1)) AS samples,
       sum(samples.weight * (event_id = 1)) AS weight,
       sum(count * (events.name = 'cycles')) AS cycle_samples,
       sum(samples.weight * (events.name = 'cycles')) AS cycle_weight,
       sum(count * (events.name = 'instructions')) AS instruction_samples,
       sum(samples.weight * (events.name = 'instructions')) AS instruction_weight
FROM samples
JOIN events ON events.id = event_id
LEFT JOIN folded_nodes USING (node_id)
JOIN nodes ON nodes.id = coalesce(own_id, node_id)
JOIN frames ON frames.id = nodes.frame_id
LEFT JOIN locations ON locations.frame_id = frames.id AND depth = 0
WHERE event_id = 1 OR measure_id IS NULL
GROUP BY 1, 2, 3, 4, 5;

CREATE VIEW hot_functions AS
SELECT coalesce(functions.name, '[unknown]') AS function,
       module,
       coalesce(min(is_inlined), 0) AS inlined,
       sum(samples) AS self_samples,
       100.0 * sum(weight) / (SELECT weight FROM events WHERE id = 1) AS self_pct,
       iif('cycles' IN (SELECT name FROM events), sum(cycle_weight), NULL) AS cycles,
       iif('instructions' IN (SELECT name FROM events), sum(instruction_weight), NULL)
         AS instructions,
       iif(1.0 / sum(cycle_samples) + 1.0 / sum(instruction_samples) <= 0.04,
           1.0 * sum(cycle_weight) / sum(instruction_weight), NULL) AS cpi,
       language
FROM self_costs
JOIN modules ON modules.binary_id = self_costs.binary_id
LEFT JOIN functions ON functions.id = function_id
LEFT JOIN files ON files.id = functions.file_id
GROUP BY module_id, functions.name, symbol, files.path, functions.line
ORDER BY sum(weight) DESC, function;

CREATE VIEW hot_lines AS
SELECT files.path AS file,
       self_costs.line AS line,
       functions.name AS function,
       module,
       sum(samples) AS self_samples,
       100.0 * sum(weight) / (SELECT weight FROM events WHERE id = 1) AS self_pct,
       iif('cycles' IN (SELECT name FROM events), sum(cycle_weight), NULL) AS cycles,
       iif('instructions' IN (SELECT name FROM events), sum(instruction_weight), NULL)
         AS instructions,
       iif(1.0 / sum(cycle_samples) + 1.0 / sum(instruction_samples) <= 0.04,
           1.0 * sum(cycle_weight) / sum(instruction_weight), NULL) AS cpi,
       max(source_lines.text) AS source,
       language
FROM self_costs
JOIN modules ON modules.binary_id = self_costs.binary_id
JOIN functions ON functions.id = function_id
JOIN files ON files.id = self_costs.file_id
LEFT JOIN source_lines ON source_lines.file_id = files.id AND source_lines.line = self_costs.line
GROUP BY module_id, files.path, self_costs.line, functions.name, symbol, functions.line
ORDER BY sum(weight) DESC, file, line;

-- The stack that ends at each node, from the root to the leaf.
CREATE VIEW node_stacks AS
WITH RECURSIVE
  -- From the outermost function of each frame to its innermost inlined one.
  inlines (frame_id, depth, text) AS (
    SELECT frame_id, depth, name
    FROM locations JOIN functions ON functions.id = function_id WHERE NOT is_inlined
    UNION ALL
    SELECT locations.frame_id, locations.depth, text || ';' || name
    FROM inlines
    JOIN locations ON locations.frame_id = inlines.frame_id AND locations.depth = inlines.depth - 1
    JOIN functions ON functions.id = function_id),
    labels (frame_id, text, is_script, is_interpreter, is_missed) AS MATERIALIZED (
    SELECT frames.id, ';' || coalesce(text, '[unknown]') || iif(kind = 'kernel', '_[k]', ''),
           kind IN ('python', 'r', 'octave'), is_interpreter, kind = 'missed'
    FROM frames
    JOIN binaries ON binaries.id = binary_id
    LEFT JOIN inlines ON frame_id = frames.id AND depth = 0),
  paths (node_id, text, truncation_id, has_script) AS (
    SELECT id, iif(truncation_id IS NULL, '', ';[truncated]') || iif(is_missed, '', text),
           truncation_id, is_script
    FROM nodes JOIN labels USING (frame_id) WHERE parent_id IS NULL
    UNION ALL
    SELECT id, paths.text || iif(is_missed OR has_script AND is_interpreter, '', labels.text),
           paths.truncation_id, has_script OR is_script
    FROM paths JOIN nodes ON parent_id = node_id JOIN labels USING (frame_id))
SELECT node_id, substr(text, 2) AS stack, truncation_id IS NULL AS complete FROM paths;

-- A level, such as memory held, does not add up over time. Each of its rows holds from `from_ns`
-- until its thread and node have another, which the last never has.
CREATE VIEW level_spans AS
SELECT event_id, thread_id, node_id, time_ns AS from_ns, lead(time_ns) OVER by_time AS until_ns,
       count, weight, weight - lag(weight, 1, 0) OVER by_time AS change
FROM samples
WHERE event_id IN (SELECT events.id FROM events JOIN measures ON measures.id = measure_id
                   WHERE combination <> 'flow')
WINDOW by_time AS (PARTITION BY event_id, thread_id, node_id ORDER BY time_ns, samples.rowid);

-- The sum of each level, from each time at which it changes.
CREATE VIEW level_totals AS
SELECT events.name AS event, from_ns AS time_ns,
       sum(sum(change)) OVER (PARTITION BY event_id ORDER BY from_ns) AS weight
FROM level_spans JOIN events ON events.id = event_id
GROUP BY event_id, from_ns;

-- What each thread and stack held, and when.
CREATE VIEW levels AS
SELECT processes.name AS process, pid, threads.name AS thread, tid, events.name AS event,
       stack, complete, from_ns, until_ns, count AS samples, level_spans.weight AS weight
FROM level_spans
JOIN node_stacks USING (node_id)
JOIN events ON events.id = event_id
JOIN threads ON threads.id = thread_id
JOIN processes ON processes.id = process_id
WHERE count > 0;

-- One row for each thread, event and stack. A level is taken at its end, or at its peak.
CREATE VIEW stacks AS
WITH
  moments (event_id, at_ns) AS MATERIALIZED (
    SELECT DISTINCT events.id, first_value(time_ns) OVER (
      PARTITION BY events.id
      ORDER BY iif(combination = 'peak', level_totals.weight, time_ns) DESC, time_ns)
    FROM level_totals JOIN events ON name = event JOIN measures ON measures.id = measure_id),
  amounts AS (
    SELECT thread_id, event_id, node_id, count, weight FROM samples
    WHERE event_id NOT IN (SELECT event_id FROM moments)
    UNION ALL
    SELECT thread_id, event_id, node_id, count, weight FROM moments JOIN level_spans USING (event_id)
    WHERE count > 0 AND from_ns <= at_ns AND (until_ns IS NULL OR until_ns > at_ns))
SELECT processes.name AS process, pid, threads.name AS thread, tid, events.name AS event,
       stack, complete, sum(count) AS samples, sum(amounts.weight) AS weight
FROM node_stacks
JOIN amounts USING (node_id)
JOIN events ON events.id = event_id
JOIN threads ON threads.id = thread_id
JOIN processes ON processes.id = process_id
GROUP BY thread_id, event_id, stack
ORDER BY sum(amounts.weight) DESC;
