-- Sums the samples of a part of a series as it is sealed. A part that is sealed again, as after
-- `symbolize`, has its sums already.
INSERT INTO stack_sums
SELECT thread_id, event_id, node_id, sum(count), sum(weight) FROM session CROSS JOIN samples
WHERE keep_s IS NOT NULL AND NOT EXISTS (SELECT * FROM time_sums)
GROUP BY node_id, thread_id, event_id;

INSERT INTO time_sums
SELECT time_ns, event_id, sum(count), sum(weight) FROM session CROSS JOIN samples
WHERE keep_s IS NOT NULL AND NOT EXISTS (SELECT * FROM time_sums)
GROUP BY time_ns, event_id;
