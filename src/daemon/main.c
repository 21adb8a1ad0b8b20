/* llmd: reads its options, opens the service, and runs until it is told to stop. */
#include <getopt.h>
#include <sodium.h>
#include <stdio.h>
#include <unistd.h>

#include "base/log.h"
#include "base/systemd.h"
#include "base/tcp.h"
#include "daemon/api/http/server.h"
#include "daemon/api/reload.h"
#include "daemon/core/hangup.h"
#include "daemon/lifetime.h"
#include "daemon/sections.h"
#include "daemon/signals.h"
#include "daemon/startup.h"
#include "daemon/wiring.h"

static const char usage[] = "Usage: llmd [OPTION...]\n"
                            "Serves language models to the users of this machine. See llmd(8).\n"
                            "\n"
                            "      --listen HOST:PORT  Also serve HTTP on TCP; port 0 takes any free one\n"
                            "      --private           Go into the background, and exit when idle; libllm does this\n"
                            "      --check             Only check the configuration\n"
                            "  -h, --help              Show this text\n"
                            "      --version           Show the version\n";

typedef struct Options {
    const char *listen;
    bool private, check;
} Options;

/* Returns 1 if there is nothing more to do. */
static int parse_options(int argc, char **argv, Options *ret, Error *error)
{
    static const struct option options[] = {
        {"listen", required_argument, NULL, 'l'}, {"private", no_argument, NULL, 'p'},
        {"check", no_argument, NULL, 'c'},        {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'v'},      {0},
    };

    /* In the middle of a word such as -listen, optind has not moved on yet. */
    for (int option, at = optind; (option = getopt_long(argc, argv, "+:h", options, NULL)) >= 0; at = optind)
        switch (option) {
        case 'l':
            if (tcp_check_listen_address(optarg, error) < 0)
                return -EINVAL;
            ret->listen = optarg;
            break;
        case 'p':
            ret->private = true;
            break;
        case 'c':
            ret->check = true;
            break;
        case 'h':
        case 'v':
            fputs(option == 'h' ? usage : "llmd " LLMD_VERSION "\n", stdout);
            return 1;
        default:
            return error_set(error, -EINVAL, "%s '%s'; see 'llmd --help'",
                             option == ':' ? "a value must follow" : "unknown option", argv[at]);
        }
    if (optind < argc)
        return error_set(error, -EINVAL, "unexpected argument '%s'; llmctl is the program with commands", argv[optind]);
    return 0;
}

static void run_until_stopped(Service *service, const Signals *signals, bool is_private)
{
    Lifetime *lifetime = lifetime_new(service, is_private);

    startup_announce_ready(&service->home);
    log_info("version " LLMD_VERSION " is listening in %s%s%s", service->home.run_dir,
             service->listen ? " and on " : "", service->listen ?: "");
    loop_run();
    systemd_notify("STOPPING=1");
    if (signals_allow_draining(signals))
        service_drain(service);
    lifetime_free(lifetime);
}

static int serve(Service *service, bool is_private, Error *error)
{
    loop_init();
    hangup_init();

    Signals *signals = signals_new(service);
    int r = service_open(service, error);

    if (r == 0)
        run_until_stopped(service, signals, is_private);
    service_close(service);
    signals_free(signals);
    return r;
}

static int run(int argc, char **argv, Error *error)
{
    g_autoptr(Config) config = NULL;
    Options options = {0};
    Service service = {0};
    Home *home = &service.home;
    int r;

    if ((r = parse_options(argc, argv, &options, error)) != 0 || (r = home_locate(home, error)) < 0 ||
        (r = config_load(home->config_dir, part_sections, &config, error)) < 0)
        return r;
    config->http.listen = options.listen ?: config->http.listen;
    if (options.check) {
        warn_of_rules(config, NULL);
        return http_server_check(config, error);
    }
    if (sodium_init() < 0)
        return error_set(error, -EIO, "cannot start libsodium");

    /* A private daemon must not keep open what the program that started it had, or speak for it to systemd. */
    if (options.private) {
        closefrom(STDERR_FILENO + 1);
        unsetenv("NOTIFY_SOCKET");
    }
    r = startup_claim_home(home, options.private, error);
    if (r < 0)
        return options.private && r == -EEXIST ? 0 : r;
    if (options.private && (r = startup_detach(error)) < 0)
        return r;

    service_configure(&service, config);
    return serve(&service, options.private, error);
}

int main(int argc, char **argv)
{
    Error error;

    startup_prepare_process();
    subprocess_init(argv[0]);
    if (run(argc, argv, &error) >= 0)
        return EXIT_SUCCESS;
    log_error("%s", error.message);
    return EXIT_FAILURE;
}
