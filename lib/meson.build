base_dep = declare_dependency(
  include_directories: root,
  link_with: static_library(
    'base',
    'base/arena.c',
    'base/error.c',
    'base/fd_passing.c',
    'base/file.c',
    'base/hashmap.c',
    'base/interner.c',
    'base/log.c',
    'base/numbers.c',
    'base/parse.c',
    'base/pattern.c',
    'base/priority.c',
    'base/quantity.c',
    'base/radix_sort.c',
    'base/spawn.c',
    'base/text.c',
    'base/vector.c',
    include_directories: root,
    dependencies: [libm, xxhash],
  ),
)

# With --as-needed, only a program that decodes instructions loads these.
decoders = [zydis, capstone]

common_dependencies = [base_dep, decoders, deflate, sqlite, systemd, xxhash, zlib]
common_dep = declare_dependency(
  dependencies: common_dependencies,
  link_with: static_library(
    'common',
    'control/events.c',
    'control/protocol.c',
    'control/request.c',
    'control/socket.c',
    'disassembly/arm64.c',
    'disassembly/disassembler.c',
    'disassembly/x86_64.c',
    'naming/catalog.c',
    'naming/namer.c',
    'naming/outlines.c',
    'naming/source_text.c',
    'store/layout.c',
    'store/reader.c',
    'store/schema.c',
    'store/session_rows.c',
    'store/writer.c',
    'worker/probe_plan.c',
    'worker/reply.c',
    'worker/worker.c',
    'worker/worker_protocol.c',
    schema_sql,
    dependencies: common_dependencies,
  ),
)
