# It is embedded, so that no packager strips it, and is built the same way whatever the options.
known_work = executable(
  'known_work', 'known_work.c',
  include_directories: root,
  c_args: ['-g', '-O2', '-fomit-frame-pointer'],
  override_options: ['b_sanitize=none', 'b_lto=false', 'b_coverage=false'],
)

client_sources += custom_target(
  input: known_work,
  output: 'known_work_image.h',
  command: [embed, '@OUTPUT@', '@INPUT@'],
)
