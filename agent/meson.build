# It runs inside other people's programs, so it is never sanitized, and needs nothing but libc: not
# even the loader, as other kinds of thread-local storage and arm64's stack protector would. With frame
# pointers, `--unwind fp` can walk through it.
agent_sources = files(
  'c_allocator.c',
  'cxx_allocator.c',
  'heap_sampler.c',
  'markers.c',
  'own_symbols.c',
  'real_allocator.c',
  'sampled_blocks.c',
)
agent_arguments = [
  '-fno-builtin', '-fno-plt', '-fno-omit-frame-pointer', '-fasynchronous-unwind-tables',
  '-ftls-model=initial-exec', '-fno-stack-protector',
]

# The patcher is a library of its own, since it has to be initialised before every other, even libc,
# and takes over no function. It runs in the middle of calls, so it leaves the vector registers alone.
patcher_sources = files(
  'patcher/caller_ranges.c',
  'patcher/code_writer.c',
  'patcher/compiler_support.c',
  'patcher/loaded_objects.c',
  'patcher/miss_handler.c',
  'patcher/recorder_link.c',
  'patcher/thread_counters.c',
)
patcher_arguments = agent_arguments + ['-mgeneral-regs-only', '-U_FORTIFY_SOURCE']
patcher_arguments += architecture == 'arm64' ? ['-mno-outline-atomics'] : []
patcher_link_arguments = ['-nostartfiles', '-Wl,-z,initfirst', '-Wl,-z,now']
