// What Go tells the code that runs inside a sandbox, and what that answers. Both sides are one binary.

#include <stdbool.h>
#include <stdint.h>

enum {
	// Exit statuses, as in a shell.
	STATUS_FAILED = 125,
	STATUS_NOT_EXECUTABLE = 126,
	STATUS_NOT_FOUND = 127,

	// USERNS_FD is where PID 1 holds the nested user namespace.
	USERNS_FD = 63,

	// OUTPUTS are standard output and standard error.
	OUTPUTS = 2,

	// What PID 1 writes to its caller.
	TELL_READY = 'r',
	TELL_SUSPENDED = 'z',
};

// An output is a file of the caller's that the command's pipe leads to.
struct output {
	// fd is 0 if there is none.
	int fd;
	// may_append says that the command will not seek in it, and alone that nobody else writes it.
	bool may_append, alone;
};

// A header begins a command. Its body follows: the filter, the groups, and then texts that each
// end in a zero byte. Those are the name for messages, the directory, the id map, the
// arguments, the variables, the places for sockets and the paths of the outputs.
struct header {
	uint64_t capabilities;
	// Sets of signals, in which bit n is signal n.
	uint64_t forwarded, ignored;
	// locks is the soft limit on file locks, or 0.
	uint64_t locks;
	uint32_t body_size, filter_size, groups, args, variables, sockets;
	uint32_t uid, gid;
	// These are descriptors, or 0.
	int stderr_fd, caller_fd, exit_fd, listener_fd, userns_fd, side_fd;
	struct output outputs[OUTPUTS];
	uint16_t rows, columns;
	bool terminal, detach, idle, in_image, many_users, changes_user, side_is_stdin, allows_set_id;
};

// The client of an exec that PID 1 forks gets these in this order, or REPORT_FAILED in place of one.
enum { REPORT_FORKED = 1, REPORT_STARTED, REPORT_EXITED, REPORT_FAILED };

struct report {
	int32_t kind;
	// value is a wait status, or an errno.
	int32_t value;
	// step is what failed.
	char step[56];
};
