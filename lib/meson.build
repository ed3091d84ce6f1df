base_dep = declare_dependency(
  include_directories: root,
  link_with: static_library(
    'base',
    'base/arena.c',
    'base/error.c',
    'base/file.c',
    'base/file_view.c',
    'base/hashmap.c',
    'base/interner.c',
    'base/parse.c',
    'base/spawn.c',
    'base/text.c',
    'base/vector.c',
    include_directories: root,
    dependencies: xxhash,
  ),
)

common_dependencies = [base_dep, sqlite, systemd, xxhash, zlib]
common_dep = declare_dependency(
  dependencies: common_dependencies,
  link_with: static_library(
    'common',
    'control/events.c',
    'control/protocol.c',
    'control/request.c',
    'control/socket.c',
    'store/layout.c',
    'store/reader.c',
    'store/schema.c',
    'store/writer.c',
    'symbols/catalog.c',
    'symbols/namer.c',
    'symbols/protocol.c',
    'symbols/reply.c',
    'symbols/source_text.c',
    'symbols/worker.c',
    schema_sql,
    dependencies: common_dependencies,
  ),
)
