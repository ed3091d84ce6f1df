worker_dependencies = [common_dep, iberty, libdw, libelf, lzma, seccomp]

worker_sources = files(
  'elf/debug_files.c',
  'elf/elf_file.c',
  'elf/frame_index.c',
  'elf/go_table.c',
  'elf/inflated_dwarf.c',
  'elf/loaded_binary.c',
  'elf/plt.c',
  'elf/symbols.c',
  'names/debug_info.c',
  'names/demangle.c',
  'names/die_name.c',
  'names/name_cache.c',
  'names/names.c',
  'names/names_outline.c',
  'names/names_reply.c',
  'names/perf_map.c',
  'names/variables.c',
  'probes/probe_flow.c',
  'probes/probe_match.c',
  'probes/probe_plans.c',
  'probes/probe_sites.c',
  'probes/probe_traits.c',
  'sandbox.c',
  'unwind/cfi_plain.c',
  'unwind/cfi_rule.c',
  'unwind/go_rows.c',
  'unwind/known_code.c',
  'unwind/page_rows.c',
  'unwind/page_rules.c',
)

worker_dep = declare_dependency(
  dependencies: worker_dependencies,
  link_with: static_library('worker', worker_sources, dependencies: worker_dependencies),
)
