# Only its headers: the library is loaded on first use.
client_dependencies += curl.partial_dependency(compile_args: true)
client_dependencies += libelf
client_sources += files('../control/preload.c', '../control/program_traits.c')
