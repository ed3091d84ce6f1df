scdoc = find_program('scdoc', native: true, required: get_option('man'))
if not scdoc.found()
  subdir_done()
endif

foreach page : ['hotline.1', 'hotlined.8', 'hotlined.conf.5']
  describes_commands = page == 'hotline.1' and meson.can_run_host_binaries()
  custom_target(
    input: page + '.scd',
    output: page,
    command: [find_program('render.py'), scdoc, '@INPUT@', describes_commands ? client : []],
    capture: true,
    install: true,
    install_dir: get_option('mandir') / 'man' + page.split('.')[-1],
  )
endforeach
