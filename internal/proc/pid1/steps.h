// What the C files of this package share. They run before the Go runtime, and never return to it.

#include <linux/filter.h>
#include <signal.h>
#include <sys/types.h>

#include "pid1.h"

struct command {
	struct header h;
	struct sock_fprog filter;
	gid_t *groups;
	char *name, *cwd, *id_map, **args, **env, **sockets, **output_paths;
};

// command.c
extern int pid1_caller, pid1_client;
void pid1_die(int status, const char *format, ...) __attribute__((noreturn, format(printf, 2, 3)));
void pid1_check(long result, const char *step);
const char *pid1_errno(void);
void pid1_read(int fd, struct command *c);
void pid1_send(int socket, const void *data, size_t size, int fd);
void pid1_report(int client, int kind, int value, const char *step);

// enter.c
void pid1_confine(const struct command *c);
void pid1_limit(uint64_t capabilities);
void pid1_drop(const struct command *c);
void pid1_execute(const struct command *c) __attribute__((noreturn));
void pid1_redirect_stderr(const struct command *c);
void pid1_prefer_as_victim(void);
void pid1_enter(int config) __attribute__((noreturn));

// leftovers.c
bool pid1_leftovers_done(bool patient);
bool pid1_name_leftover(void);

// output.c
void pid1_use_files(const struct command *c);
void pid1_close_files(const struct command *c);

// setgid.c
int pid1_filter_setgid(const struct command *c, bool serve);
void pid1_serve_setgid(int listener);

// sockets.c
void pid1_fence_sockets(const struct command *c);

// exec.c
int pid1_open_terminal(const struct command *c, int *master);
void pid1_send_terminal(int console, int master);
void pid1_exec(int client) __attribute__((noreturn));
