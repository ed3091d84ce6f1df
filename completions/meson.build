install_data('hotline.bash', rename: 'hotline',
             install_dir: get_option('datadir') / 'bash-completion/completions')

# Debian's zsh looks in one folder for what packages bring, and in another under /usr/local.
zsh_folder = get_option('zsh_completions')
install_data('hotline.zsh', rename: '_hotline',
             install_dir: zsh_folder != '' ? zsh_folder : get_option('datadir') / 'zsh/site-functions')
