daemon_sources = files(
  'attempt.c', 'catalog.c', 'main.c', 'pool.c', 'scheduler.c', 'settings.c', 'spawn.c', 'worker.c')
