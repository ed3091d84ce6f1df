-- A walk by frame pointers cannot tell a root from a break in the chain. Once names are known,
-- a stack counts as whole if it begins in the code that starts a program or a thread.
WITH named_frames AS MATERIALIZED (
  SELECT frame_id, name FROM locations JOIN functions ON functions.id = function_id
  WHERE NOT is_inlined
    AND name IN ('main', '_start', '__libc_start_main', '__libc_start_call_main', 'start_thread',
                 'clone', 'clone3', '__clone3', 'thread_start', 'runtime.goexit'))
UPDATE nodes SET truncation_id = NULL
WHERE truncation_id IN (SELECT id FROM truncations WHERE name = 'frame-pointers')
  AND (frame_id IN (SELECT frame_id FROM named_frames WHERE name != 'main')
       -- In a stripped C library the function that calls main() has no name.
       OR id IN (SELECT parent_id FROM nodes JOIN named_frames USING (frame_id)
                 WHERE name = 'main'));
