microhttpd = dependency('libmicrohttpd', version: '>=0.9.75')

api_sources = files(
  'pipeline.c', 'users.c',
  'range.c',
  'description.c', 'discovery.c', 'dismissed.c', 'download.c', 'execution.c', 'files.c', 'connections.c', 'inputs.c',
  'job_list.c', 'jobs.c', 'listener.c', 'multipart.c', 'openapi.c', 'order.c', 'page.c', 'reply.c',
  'request.c', 'results.c', 'routes.c', 'server.c')
api_sources += files('order_ranks.c')
api_sources += files('cors.c', 'events.c', 'metrics.c', 'tls.c', 'transfer.c')
api_sources += files('callbacks.c', 'errands.c', 'outbound.c', 'remote_input.c', 'waiting.c')
api_sources += [files('console.c', 'definition.c', 'links.c'), console_table]
api_sources += files('status.c')
api_sources += files('drain.c')
