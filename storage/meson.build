sqlite = dependency('sqlite3', version: '>=3.38')

storage = declare_dependency(
  dependencies: [base, sqlite, sodium],
  link_with: static_library('storage',
    'address.c', 'change.c', 'committer.c', 'database.c', 'disk.c', 'job.c', 'queue.c', 'schema.c',
    'storage.c', 'upload.c',
    dependencies: [base, sqlite, sodium]))
