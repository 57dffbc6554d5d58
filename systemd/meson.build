# The unit names no prefix: systemd looks for `swathd` in /usr/local/bin and /usr/bin.
install_data('swathd.service', install_dir: 'lib/systemd/system')
install_data('swathd.sysusers', rename: 'swathd.conf', install_dir: 'lib/sysusers.d')
