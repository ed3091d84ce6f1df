# It runs inside other people's programs, so it is never sanitized, and needs nothing but libc: not
# even the loader, as other kinds of thread-local storage and arm64's stack protector would. With frame
# pointers, `--unwind fp` can walk through it.
agent_sources = files(
  'c_allocator.c',
  'cxx_allocator.c',
  'heap_sampler.c',
  'markers.c',
  'real_allocator.c',
  'sampled_blocks.c',
)
agent_arguments = [
  '-fno-builtin', '-fno-plt', '-fno-omit-frame-pointer', '-fasynchronous-unwind-tables',
  '-ftls-model=initial-exec', '-fno-stack-protector',
]
