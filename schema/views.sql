-- Views for people who write SQL. They give the same numbers as `hotline report`.

-- What each binary is called in a report. Copies of one build are one module, and different
-- builds with one name are numbered.
CREATE VIEW modules AS
WITH
  builds AS (
    SELECT id, name, min(id) OVER (
      PARTITION BY name, build_id, iif(build_id IS NULL, iif(kind = 'elf', id, 0), detail)
    ) AS module_id
    FROM binaries),
  numbered AS (
    SELECT *, dense_rank() OVER (PARTITION BY name ORDER BY module_id) AS number FROM builds)
SELECT id AS binary_id, module_id,
       name || iif(max(number) OVER (PARTITION BY name) > 1, ' #' || number, '') AS module
FROM numbered;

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
JOIN nodes ON nodes.id = node_id
JOIN frames ON frames.id = nodes.frame_id
LEFT JOIN locations ON locations.frame_id = frames.id AND depth = 0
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
           1.0 * sum(cycle_weight) / sum(instruction_weight), NULL) AS cpi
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
       max(source_lines.text) AS source
FROM self_costs
JOIN modules ON modules.binary_id = self_costs.binary_id
JOIN functions ON functions.id = function_id
JOIN files ON files.id = self_costs.file_id
LEFT JOIN source_lines ON source_lines.file_id = files.id AND source_lines.line = self_costs.line
GROUP BY module_id, files.path, self_costs.line, functions.name, symbol, functions.line
ORDER BY sum(weight) DESC, file, line;

-- One row for each thread, event and stack. A stack reads from the root to the leaf.
CREATE VIEW stacks AS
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
  labels (frame_id, text) AS MATERIALIZED (
    SELECT frames.id, coalesce(text, '[unknown]') || iif(kind = 'kernel', '_[k]', '')
    FROM frames
    JOIN binaries ON binaries.id = binary_id
    LEFT JOIN inlines ON frame_id = frames.id AND depth = 0),
  paths (node_id, text, truncation_id) AS (
    SELECT id, iif(truncation_id IS NULL, '', '[truncated];') || text, truncation_id
    FROM nodes JOIN labels USING (frame_id) WHERE parent_id IS NULL
    UNION ALL
    SELECT id, paths.text || ';' || labels.text, paths.truncation_id
    FROM paths JOIN nodes ON parent_id = node_id JOIN labels USING (frame_id))
SELECT processes.name AS process, pid, threads.name AS thread, tid, events.name AS event,
       text AS stack, truncation_id IS NULL AS complete,
       sum(count) AS samples, sum(samples.weight) AS weight
FROM paths
JOIN samples USING (node_id)
JOIN events ON events.id = event_id
JOIN threads ON threads.id = thread_id
JOIN processes ON processes.id = process_id
GROUP BY thread_id, event_id, text
ORDER BY sum(samples.weight) DESC;
