# systemd looks under lib/ of both /usr and /usr/local.
units = get_option('systemd_units')

configure_file(input: 'hotlined.service.in', output: 'hotlined.service', install_dir: units,
               configuration: {'sbindir': get_option('prefix') / get_option('sbindir')})
configure_file(input: 'hotline-push.service.in', output: 'hotline-push.service', install_dir: units,
               configuration: {'bindir': get_option('prefix') / get_option('bindir'),
                               'sysconfdir': sysconfdir})
install_data('hotlined.socket', install_dir: units)
install_data('hotline.sysusers', rename: 'hotline.conf', install_dir: 'lib/sysusers.d')
install_data('hotline.tmpfiles', rename: 'hotline.conf', install_dir: 'lib/tmpfiles.d')

# They are only examples, so that installing again leaves the administrator's files alone.
install_data('hotlined.conf', 'push.conf', install_dir: get_option('datadir') / 'doc/hotline/examples')
