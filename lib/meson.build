base_dep = declare_dependency(
  include_directories: root,
  link_with: static_library(
    'base',
    'base/arena.c',
    'base/error.c',
    'base/file.c',
    'base/hashmap.c',
    'base/heap.c',
    'base/interner.c',
    'base/parse.c',
    'base/pattern.c',
    'base/quantity.c',
    'base/radix_sort.c',
    'base/socket.c',
    'base/spawn.c',
    'base/text.c',
    'base/vector.c',
    include_directories: root,
    dependencies: xxhash,
  ),
)

# With --as-needed, only a program that decodes instructions loads these.
decoders = [cc.find_library('Zydis'), dependency('capstone', include_type: 'system')]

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
    'store/layout.c',
    'store/pages.c',
    'store/reader.c',
    'store/schema.c',
    'store/session_rows.c',
    'store/writer.c',
    'symbols/catalog.c',
    'symbols/namer.c',
    'symbols/outlines.c',
    'symbols/probe_plan.c',
    'symbols/protocol.c',
    'symbols/reply.c',
    'symbols/source_text.c',
    'symbols/worker.c',
    schema_sql,
    dependencies: common_dependencies,
  ),
)
