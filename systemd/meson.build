# systemd looks under lib/ of both /usr and /usr/local.
units = get_option('systemd_units')

configure_file(input: 'hotlined.service.in', output: 'hotlined.service', install_dir: units,
               configuration: {'sbindir': get_option('prefix') / get_option('sbindir')})
install_data('hotlined.socket', install_dir: units)
install_data('hotline.sysusers', rename: 'hotline.conf', install_dir: 'lib/sysusers.d')
install_data('hotline.tmpfiles', rename: 'hotline.conf', install_dir: 'lib/tmpfiles.d')

# It is only an example, so that installing again leaves the administrator's file alone.
install_data('hotlined.conf', install_dir: get_option('datadir') / 'doc/hotline/examples')
