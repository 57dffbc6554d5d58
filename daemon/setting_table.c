/* Every setting and option. After a change, run scripts/document_settings. */
#include "base/common.h"
#include "daemon/setting.h"

#define AT(field) offsetof(struct settings, field)

const struct section section_table[] = {
    {"server", "The server as a whole. Each key is an option too."},
    {"quota", "Limits that hold for each user."},
    {SECTION_DATA, "A read-only folder, served as /data/NAME. Write one such section for each folder."},
    {"cluster", "Jobs that run on several machines."},
};

/* clang-format off */
const struct setting setting_table[] = {
    {"server", "state", SETTING_PATH, AT(state), "DIR", NULL,
     .help = "The job database and admin.token; keep it on a local disk. Unset, it is systemd's "
             "$STATE_DIRECTORY, or else swathd in $XDG_STATE_HOME or ~/.local/state."},
    {"server", "store", SETTING_PATH, AT(store), "DIR", NULL,
     .help = "Users' files and results. Unset, it is store in the state folder."},
    {"server", "listen", SETTING_ENDPOINT, AT(api.listen), "HOST:PORT", "127.0.0.1:8642",
     .help = "The address to serve. Port 0 picks a free one. Write an IPv6 host as [::1]."},
    {"server", "gpus", SETTING_TEXT, AT(gpus), "all|none|LIST", "all",
     .help = "The GPUs to use, by nvidia-smi's numbers or UUIDs, as in 0,2. all respects "
             "CUDA_VISIBLE_DEVICES."},

    {"server", "slots", SETTING_NUMBER, AT(slots), "N", NULL, .least = 1, .most = 64,
     .help = "Jobs that run at once on each device. Unset, 4 on the CPU and 8 on a GPU."},
    {"server", "idle", SETTING_SECONDS, AT(idle_seconds), "TIME", "10m", .least = 1,
     .help = "How long an unused worker stays, holding its memory."},
    {"server", "threads", SETTING_NUMBER, AT(threads), "N", "none",
     .help = "The most CPU threads that all jobs together use."},
    {"server", "memory", SETTING_BYTES, AT(memory_bytes), "SIZE", "none",
     .help = "The most host memory that all jobs together use. With none, 90% of the machine's."},
    {"server", "timeout", SETTING_SECONDS, AT(timeout_seconds), "TIME", "none",
     .help = "The longest that a job may run."},
    {"server", "outage", SETTING_SECONDS, AT(outage_seconds), "TIME", "5m",
     .help = "How long jobs wait for a broken device before they fail."},
    {"server", "drain", SETTING_SECONDS, AT(drain_seconds), "TIME", "30s",
     .help = "How long running jobs get to finish after SIGTERM."},

    {"server", "expiry", SETTING_SECONDS, AT(expiry_seconds), "TIME", "none",
     .help = "How long an ended job is kept, with its results. Uploads and saved outputs never expire."},

    {"server", "tls_certificate", SETTING_PATH, AT(api.tls_certificate), "FILE", NULL,
     .help = "A PEM certificate, followed by its chain. With it the server speaks HTTPS only."},
    {"server", "tls_key", SETTING_PATH, AT(api.tls_key), "FILE", NULL,
     .help = "That certificate's private key, as PEM with no passphrase."},
    {"server", "cors_origins", SETTING_LIST, AT(api.cors_origins), "LIST", NULL, .check = api_check_origin,
     .help = "The origins whose web pages may call the API, as in https://maps.example.org."},
    {"server", "heartbeat", SETTING_SECONDS, AT(api.heartbeat_seconds), "TIME", "15s", .least = 1,
     .help = "The longest that an event stream stays silent."},
    {"server", "link_expiry", SETTING_SECONDS, AT(api.link_seconds), "TIME", "1h", .least = 1,
     .help = "How long a signed link to a file works."},
    {"server", "allowed_hosts", SETTING_LIST, AT(api.allowed_hosts), "LIST", NULL, .check = api_check_host,
     .help = "The hosts that callbacks and http(s) inputs may reach, as HOST or HOST:PORT. Unset, none."},
    {"server", "ca_certificates", SETTING_PATH, AT(api.ca_certificates), "FILE", NULL,
     .help = "PEM certificates of authorities to trust for those hosts, such as a lab's own."},
    {"server", "fetch_size", SETTING_BYTES, AT(api.fetch_bytes), "SIZE", "100G",
     .help = "The largest http(s) input."},
    {"server", "fetch_timeout", SETTING_SECONDS, AT(api.fetch_seconds), "TIME", "6h",
     .help = "The longest that one may take to download."},

    {"quota", "running", SETTING_NUMBER, AT(quota_running), "N", "none",
     .help = "Jobs that run at once."},
    {"quota", "queued", SETTING_NUMBER, AT(quota_queued), "N", "none",
     .help = "Jobs that wait."},

    {"quota", "disk", SETTING_BYTES, AT(quota_disk_bytes), "SIZE", "none",
     .help = "Uploads, saved outputs and results together."},

    {SECTION_DATA, "path", SETTING_FOLDER, offsetof(struct data_folder, path), "DIR", NULL,
     .help = "The folder. The option --data NAME=DIR sets it too."},
    {SECTION_DATA, "users", SETTING_LIST, offsetof(struct data_folder, users), "LIST", NULL,
     .help = "The users who may read it, beside the administrator. Unset, all may."},

    {"cluster", "launcher", SETTING_TEXT, AT(cluster_launcher), "COMMAND", "mpirun",
     .help = "Open MPI's mpirun or Slurm's srun, then any arguments of your own. It is split at spaces, and "
             "no shell reads it."},
    {"cluster", "hostfile", SETTING_PATH, AT(cluster_hostfile), "FILE", NULL,
     .help = "For mpirun, lines of NAME slots=N. Ranks fill the hosts in that order. Unset, all run here."},
    {"cluster", "ranks", SETTING_NUMBER, AT(cluster_ranks), "N", NULL, .least = 1, .most = 1024,
     .help = "The most ranks that a job may ask for. Unset, it is the host file's slots, or else 16."},
    {"cluster", "devices", SETTING_LIST, AT(cluster_devices), "LIST", NULL,
     .help = "Each rank's device, as cpu or cuda:N; the list repeats. Unset, a host's ranks take its GPUs "
             "in turn."},
    {"cluster", "threads", SETTING_LIST, AT(cluster_threads), "LIST", NULL,
     .help = "Each rank's OpenMP threads, or auto; the list repeats. Unset, a host's ranks share its cores."},
    {"cluster", "start", SETTING_SECONDS, AT(cluster_start_seconds), "TIME", "5m",
     .help = "How long the ranks may take to start, with any wait in Slurm's queue."},
    {"cluster", "node", SETTING_FLAG, AT(cluster_node), "yes|no", "yes",
     .help = "Whether srun may put ranks on this host. If so, a job holds the devices here that they would "
             "use."},
};

const struct action action_table[] = {
    {"config", "FILE", COMMAND_SERVE, AT(config), "Read the settings from FILE. Options override it."},
    {"check", NULL, COMMAND_CHECK, 0, "Run a kernel on each device, inside the sandbox, and report."},
    {"backup", "DIR", COMMAND_BACKUP, AT(backup), "Copy the server, running or not, into a new or empty DIR."},
    {"print-config", NULL, COMMAND_PRINT_CONFIG, 0, "Print a settings file, with each default in a comment."},
    {"print-reference", NULL, COMMAND_PRINT_REFERENCE, 0, "Print the settings' reference, as Markdown."},
    {"help", NULL, COMMAND_HELP, 0, "Print this text."},
    {"version", NULL, COMMAND_VERSION, 0, "Print the version."},
};
/* clang-format on */

const int setting_count = COUNT_OF(setting_table), action_count = COUNT_OF(action_table),
          section_count = COUNT_OF(section_table);
