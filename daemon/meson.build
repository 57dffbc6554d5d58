daemon_libraries = [storage, microhttpd, dependency('inih')]
daemon_libraries += [dependency('libcurl', version: '>=7.85'), dependency('libsystemd')]

daemon_sources = files(
  'attempt.c', 'catalog.c', 'main.c', 'pool.c', 'scheduler.c', 'settings.c', 'spawn.c', 'worker.c')
daemon_sources += files('setting.c', 'setting_table.c', 'settings_print.c')
daemon_sources += files('account.c', 'activity.c', 'admission.c', 'dispatch.c', 'health.c', 'kernel_figures.c')
daemon_sources += files('line.c', 'scratch.c', 'supervision.c')
daemon_sources += files('cluster.c', 'hostfile.c')

launcher_sources = files('launcher/hearing.c', 'launcher/launch.c', 'launcher/main.c')
loopback_sources = files('launcher/loopback.c')
daemon_sources += files('fetch.c')
