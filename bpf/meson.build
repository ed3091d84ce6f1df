clang = find_program('clang', version: '>= 14', native: true)
bpftool = find_program('bpftool', '/usr/sbin/bpftool', native: true)

architectures = {
  'x86_64': ['x86', 'x86_64-linux-gnu'],
  'aarch64': ['arm64', 'aarch64-linux-gnu'],
}
architecture = architectures[host_machine.cpu_family()]
system_headers = meson.get_external_property('sys_root', '') + '/usr/include'

bpf_flags = [
  '-O2', '-g', '-target', 'bpf', '-mcpu=v3', '-std=gnu11', '-D__TARGET_ARCH_' + architecture[0],
  '-Wall', '-Wextra', '-Wno-unused-parameter', '-I' + meson.project_source_root(),
  '-isystem', system_headers, '-isystem', system_headers / architecture[1],
] + (get_option('werror') ? ['-Werror'] : [])

skeletons = []
foreach name : ['sampler', 'probes']
  object = custom_target(
    input: name + '.bpf.c',
    output: name + '.bpf.o',
    depfile: name + '.bpf.d',
    command: [clang, bpf_flags, '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@'],
  )

  # Linking leaves out the DWARF, which the kernel has no use for.
  linked = custom_target(
    input: object,
    output: name + '.linked.o',
    command: [bpftool, 'gen', 'object', '@OUTPUT@', '@INPUT@'],
  )

  skeletons += custom_target(
    input: linked,
    output: name + '.skel.h',
    command: [bpftool, 'gen', 'skeleton', '@INPUT@', 'name', name + '_bpf'],
    capture: true,
  )
endforeach
