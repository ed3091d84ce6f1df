worker_dependencies = [
  common_dep,
  cc.find_library('iberty'),
  dependency('libdw'),
  dependency('libelf'),
  dependency('liblzma'),
  dependency('libseccomp'),
]

worker_sources = files(
  'binary.c',
  'canvas.c',
  'cfi_rule.c',
  'debug_files.c',
  'debug_info.c',
  'demangle.c',
  'die_name.c',
  'elf_file.c',
  'frame_index.c',
  'go_rows.c',
  'go_table.c',
  'known_code.c',
  'names.c',
  'names_outline.c',
  'names_reply.c',
  'perf_map.c',
  'plt.c',
  'probe_flow.c',
  'probe_match.c',
  'probe_plans.c',
  'probe_sites.c',
  'probe_traits.c',
  'rows.c',
  'sandbox.c',
  'symbols.c',
  'variables.c',
)

worker_dep = declare_dependency(
  dependencies: worker_dependencies,
  link_with: static_library('worker', worker_sources, dependencies: worker_dependencies),
)
