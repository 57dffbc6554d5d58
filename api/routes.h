/* The one table of routes, from which requests are dispatched and the OpenAPI document is made. */
#pragma once
#include "api/request.h"

struct route {
    const char *method;  /* a GET route also answers HEAD */
    const char *pattern; /* {name} stands for one segment; {path} for all the rest */
    handler *handle;
    /* For a route that streams its body: called with the announced size, before any of it. */
    bool (*begin)(struct request *request, uint64_t size, struct error *err);
    bool open; /* needs no token */

    const char *operation, *summary;
    const char *parameters; /* of the query, separated by spaces */
    const char *replies; /* "STATUS:KIND" or, for a problem, "STATUS"; beyond those that any route may give */
};

/* Ended by a route with no method. */
extern const struct route routes[];

/* Also sets the request's `names`. */
const struct route *route_find(struct request *request, const char *method, struct error *err);

/* Copies the next word of a route's list and steps past it; false at the end. */
enum { ROUTE_WORD_SIZE = 32 };
bool route_next_word(const char **list, char word[ROUTE_WORD_SIZE]);

/* A route that takes query parameters refuses others, so that a misspelt filter is not passed over. */
bool route_check_query(const struct route *route, const struct request *request, struct error *err);

/* discovery.c */
handler discovery_landing, discovery_conformance, discovery_health, discovery_devices, discovery_processes,
    discovery_process;
/* The declaration of the process that the path names. */
const json_t *discovery_find_process(struct request *request, struct error *err);

/* openapi.c, page.c */
handler openapi_get, page_get;
json_t *openapi_document(const struct request *request);

/* files.c */
handler files_get, files_put, files_delete, files_list_data;
bool files_begin_put(struct request *request, uint64_t size, struct error *err);

/* execution.c */
handler execution_post;

/* jobs.c, job_list.c */
handler jobs_get, jobs_get_log, jobs_delete, job_list_get, job_list_delete;
/* Reads the job of that id into the request: one of the user's own or, for the administrator, anyone's. */
bool jobs_find(struct request *request, const char *id, struct error *err);

/* drain.c */
handler drain_get, drain_post, drain_delete;

/* events.c, metrics.c */
handler events_get, events_get_job, metrics_get;
/* Suspends the request, and gives `next` the outcome as its `state`. */
struct dismissal;
bool jobs_dismiss(struct request *request, const struct dismissal *choice, handler *next, struct error *err);

/* users.c */
handler users_get_me, users_get_all, users_get_one, users_post, users_post_token, users_delete;
bool users_check_administrator(const struct request *request, struct error *err);
/* Whose jobs the query's `owner` asks for: the user's own if it is absent. */
bool users_read_owner(const struct request *request, int64_t *owner, struct error *err);

/* console.c, definition.c, links.c */
handler console_get_page, console_get_file, definition_get, links_post, links_get;

/* results.c */
handler results_get, results_get_output;
/* The results of the request's job, in the form that it was submitted for; or why there are none. */
handler results_reply;
/* The results document of the request's successful job, which the request owns. */
char *results_document(struct request *request, struct error *err);
