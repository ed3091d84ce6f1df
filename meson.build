project(
  'hotline', 'c',
  version: '0.1.0',
  license: 'GPL-2.0-or-later',
  meson_version: '>= 1.0',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized'],
)

cc = meson.get_compiler('c')
add_project_arguments('-D_GNU_SOURCE', '-Wno-missing-field-initializers', '-Wshadow',
                      '-Wstrict-prototypes', '-Wmissing-prototypes', language: 'c')
add_project_link_arguments('-Wl,--as-needed', language: 'c')

libexecdir = get_option('libexecdir') / 'hotline'
# As the store and the socket do, the configuration keeps its place under the default prefix.
sysconfdir = get_option('sysconfdir') == 'etc' ? '/etc' : get_option('prefix') / get_option('sysconfdir')
configure_file(output: 'config.h', configuration: {
  'HOTLINE_VERSION': '"@0@"'.format(meson.project_version()),
  'HOTLINE_SBINDIR': '"@0@"'.format(get_option('prefix') / get_option('sbindir')),
  'HOTLINE_SYSCONFDIR': '"@0@"'.format(sysconfdir),
  'HOTLINE_LIBEXECDIR': '"@0@"'.format(get_option('prefix') / libexecdir),
})

root = include_directories('.')
embed = find_program('scripts/embed.py')

# The least version of each is the oldest that is tested, which is Debian 12's. libbpf comes first,
# since it is what an older release most surely lacks.
libbpf = dependency('libbpf', version: '>= 1.1')
acl = dependency('libacl', version: '>= 2.3')
capstone = dependency('capstone', version: '>= 4.0', include_type: 'system')
curl = dependency('libcurl', version: '>= 7.88')
deflate = dependency('libdeflate', version: '>= 1.14')
inih = dependency('inih', version: '>= 55')
jansson = dependency('jansson', version: '>= 2.14')
libdw = dependency('libdw', version: '>= 0.188')
libelf = dependency('libelf', version: '>= 0.188')
lzma = dependency('liblzma', version: '>= 5.4')
ncurses = dependency('ncursesw', version: '>= 6.4')
protobuf = dependency('libprotobuf-c', version: '>= 1.4')
seccomp = dependency('libseccomp', version: '>= 2.5')
sqlite = dependency('sqlite3', version: '>= 3.40')
systemd = dependency('libsystemd', version: '>= 252')
xxhash = dependency('libxxhash', version: '>= 0.8').partial_dependency(compile_args: true)
zlib = dependency('zlib', version: '>= 1.2.13')

# These have no pkg-config file, and libiberty has no version at all.
libm = cc.find_library('m')
iberty = cc.find_library('iberty', has_headers: 'libiberty/demangle.h')
zydis = cc.find_library('Zydis', has_headers: 'Zydis/Zydis.h')
if not cc.has_header_symbol('Zydis/Zydis.h', 'ZydisDecoderDecodeFull')
  error('need Zydis >= 4.0, and found an older one')
endif

# Each folder gives the logic of its program as a library, which the unit tests link too.
subdir('schema')
subdir('lib')
subdir('bpf')
subdir('query')
subdir('client')
subdir('daemon')
subdir('worker')
subdir('agent')

# The programs lie side by side in the build folder, where they find each other. Each links its
# library whole, since from an archive the linker silently takes one of two functions of one name.
worker = executable('hotline-worker', 'worker/main.c', 'worker/elf/files.c',
                    dependencies: worker_dep.as_link_whole(), export_dynamic: true,
                    install: true, install_dir: libexecdir)
daemon = executable('hotlined', 'daemon/main.c', dependencies: daemon_dep.as_link_whole(),
                    install: true, install_dir: get_option('sbindir'))
client = executable('hotline', 'client/main.c', dependencies: client_dep.as_link_whole(),
                    install: true)
agent = shared_module('hotline-agent', agent_sources, name_prefix: '', c_args: agent_arguments,
                      link_args: '-Wl,-z,separate-code', gnu_symbol_visibility: 'hidden',
                      override_options: ['b_sanitize=none', 'optimization=2'],
                      install: true, install_dir: libexecdir, install_mode: 'rwxr-xr-x')
patcher = shared_module('hotline-patcher', patcher_sources, name_prefix: '',
                        c_args: patcher_arguments, link_args: patcher_link_arguments,
                        gnu_symbol_visibility: 'hidden',
                        override_options: ['b_sanitize=none', 'b_lto=false', 'optimization=2'],
                        install: true, install_dir: libexecdir, install_mode: 'rwxr-xr-x')

subdir('completions')
subdir('man')
subdir('systemd')

if get_option('tests')
  subdir('tests/unit')
  foreach name, logic : unit_tests
    program = executable(name, 'tests/unit' / name + '.c',
                         dependencies: [logic, dependency('cmocka')])
    test(name, program, depends: worker, timeout: 600,
         suite: name in unit_tests_for_root ? 'root' : [])
  endforeach

  # The benchmarks' own programs.
  executable('floor', 'bench/floor.c', dependencies: libbpf)
  executable('replay', 'bench/replay.c', dependencies: daemon_dep)
  # Static, because perf 6.1 unwinds a forked child with the libraries that it had before its exec.
  executable('stopwatch', 'bench/stopwatch.c', link_args: '-static',
             override_options: ['b_sanitize=none'])
endif
