sqlite = dependency('sqlite3', version: '>=3.38')

storage = declare_dependency(
  dependencies: [base, sqlite, sodium],
  link_with: static_library('storage',
    'address.c', 'change.c', 'committer.c', 'database.c', 'disk.c', 'job.c', 'queue.c', 'schema.c',
    'backup.c', 'dismissal.c', 'expiry.c', 'holds.c', 'quota.c', 'reserve.c', 'results.c', 'submission.c',
    'users.c',
    'storage.c', 'upload.c',
    dependencies: [base, sqlite, sodium]))
