protoc = find_program('protoc-c', native: true)

client_dependencies += protobuf
client_sources += custom_target(
  input: 'pprof.proto',
  output: ['pprof.pb-c.c', 'pprof.pb-c.h'],
  command: [protoc, '--proto_path', meson.current_source_dir(), '--c_out=@OUTDIR@',
            meson.current_source_dir() / 'pprof.proto'],
)
client_sources += custom_target(
  input: ['flamegraph.css', 'flamegraph.js'],
  output: 'flamegraph_assets.h',
  command: [embed, '@OUTPUT@', '@INPUT@'],
)
