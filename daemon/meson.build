daemon_dependencies = [common_dep, dependency('libacl'), dependency('libbpf'), dependency('threads'), libm]

daemon_dep = declare_dependency(
  dependencies: daemon_dependencies,
  link_with: static_library(
    'daemon',
    'capture/capture.c',
    'capture/counters.c',
    'capture/cpu_events.c',
    'capture/drain.c',
    'capture/machine.c',
    'capture/plan.c',
    'capture/sampler.c',
    'capture/sideband.c',
    'track/address_space.c',
    'track/binaries.c',
    'track/kernel_symbols.c',
    'track/process.c',
    'track/procfs.c',
    'track/tracker.c',
    sampler_skeleton,
    dependencies: daemon_dependencies,
  ),
)
